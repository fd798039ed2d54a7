"""The coordinator's end of the channel: it hands out leases and permits, and takes them back."""

from __future__ import annotations

import asyncio
import random
import time
from collections import deque
from collections.abc import Callable
from itertools import count
from typing import Any, Literal

from bombyx.base import urls
from bombyx.config import RunConfig
from bombyx.engine.coordinator.frontier import Frontier
from bombyx.engine.coordinator.hosts import Host
from bombyx.engine.coordinator.robots import Robots
from bombyx.engine.coordinator.scope import Scope
from bombyx.engine.messages import (
    Ask,
    Cookies,
    Entry,
    Lease,
    Outcome,
    Permit,
    Purpose,
    Refusal,
    Release,
    Workers,
    landing,
)
from bombyx.job.job import Job
from bombyx.job.stores import KeySet, Shelf
from bombyx.net.cookies import Cookie, Jars

_MAX_OVERBOOKING = 4


class Dispatcher:
    def __init__(
        self, job: Job, config: RunConfig, scope: Scope, wake: Callable[[], None], stop: Callable[[str], None]
    ) -> None:
        self._config, self._scope, self._state, self._wake = config, scope, job.state, wake
        self.frontier = Frontier(job, config.concurrency_per_host)
        self.robots = Robots(job, config, self._pause, stop)
        self.landed = KeySet(job, "landed", memory_share=0.25)
        self.live: dict[int, list[Any]] = {}
        self.workers: Workers | None = None
        """Who takes leases. While there is nobody, only asks are served."""
        self.outcomes: deque[tuple[Outcome, BaseException | None]] = deque()
        """Those that wait to be settled, each with its error if that arose in this process."""
        self._jars = Jars(Shelf(job, "cookies", list[Cookie]))
        self._session_proxies: Shelf[str] = Shelf(job, "proxy", str)
        self._delays = config.delay if isinstance(config.delay, tuple) else None
        self._tokens = count()
        self._on_wire: dict[int, tuple[Host, str, float, float]] = {}
        self._asks = 0
        self._timer: asyncio.TimerHandle | None = None
        self._timer_at = 0.0

    def room(self) -> int:
        """How many more leases may be out. One that waits for a slow host does not take up a place."""
        limit, config = self._config.concurrency, self._config
        if self._asks or self.robots.fetching:
            limit = min(limit + self._asks - len(self.robots.fetching), limit * _MAX_OVERBOOKING)
            if len(self.robots.fetching) >= config.concurrency * _MAX_OVERBOOKING:
                limit = 0
        if config.max_pages is not None:
            limit = min(limit, config.max_pages - self._state.totals.pages)
        return limit - len(self.frontier.queue.leased)

    def dispatch(self) -> None:
        """Start all that may start now, and see to it that this runs again when more may."""
        now, frontier = time.monotonic(), self.frontier
        while len(self._on_wire) < self._config.concurrency:
            host = frontier.next_host(now, self.workers is not None and self.room() > 0)
            if host is None:
                self._set_timer(now, frontier.next_wake(now))
                break
            if host.asks:
                self._answer(host, now)
            else:
                self._lease(host, now)
            frontier.place(host)

    def _set_timer(self, now: float, wait: float | None) -> None:
        if wait is not None and (self._timer is None or now + wait < self._timer_at - 0.001):
            if self._timer is not None:
                self._timer.cancel()
            self._timer_at = now + wait
            self._timer = asyncio.get_running_loop().call_later(max(wait, 0.001), self._on_timer)

    def _on_timer(self) -> None:
        self._timer = None
        self._resume()

    def _resume(self) -> None:
        # Asks cannot wait for the coordinator: it may be the one that is asking, from a pipeline.
        if self._asks:
            self.dispatch()
        self._wake()

    async def close(self) -> None:
        await self.robots.halt()
        if self._timer is not None:
            self._timer.cancel()

    def _lease(self, host: Host, now: float) -> None:
        assert self.workers is not None
        queue = self.frontier.queue
        entry = queue.first(host, len(self.frontier.hosts))
        url, recipe = entry.url, entry.recipe
        origin = urls.origin_of(url)
        proxy = self._proxy(recipe.session, recipe.proxy)
        verdict = self._robots_verdict(host, origin, url, proxy)
        if verdict is None:
            host.held = True
            self.robots.fetch(origin, proxy, recipe.session).add_done_callback(lambda _: self._unhold(host))
            return
        if verdict is True:
            if host.crawl_delay and host.free_at() > now:  # the delay has only just become known
                return
            if self._state.any_redirect and self._is_delivered(entry):
                verdict = Refusal("redirect_duplicate")
        queue.lease(host)
        permit = self._grant(host, url, origin, recipe.session, proxy, now) if verdict is True else verdict
        excuse = host.is_rationing(url, now) and self._config.retries > 0
        self.workers.start(Lease(entry, permit, excuse, self.live.get(entry.id)))

    def _is_delivered(self, entry: Entry) -> bool:
        return entry.only is None and landing(urls.canonical(entry.url), entry.recipe) in self.landed

    def _unhold(self, host: Host) -> None:
        host.held = False
        self.frontier.place(host)
        self._resume()

    def _pause(self, name: str, seconds: float) -> None:
        host = self.frontier.host(name)
        host.paused_until = max(host.paused_until, time.monotonic() + seconds)

    def _proxy(self, session: str | None, asked_for: str | None) -> str | None:
        """A session keeps the proxy that one of its requests was last given."""
        if session is None:
            return asked_for
        if asked_for is not None and asked_for != self._session_proxies.get(session):
            self._session_proxies.put(session, asked_for)
        return self._session_proxies.get(session)

    def _robots_verdict(
        self, host: Host, origin: str, url: str, proxy: str | None
    ) -> Literal[True] | Refusal | None:
        """True to go ahead, a Refusal, or None while the rules are unknown."""
        if not self._config.obey_robots:
            return True
        rules = self.robots.known(origin, proxy)
        if rules is None or isinstance(rules, Refusal):
            return rules
        host.crawl_delay = 0 if self._config.offline else rules.delay
        return True if rules.allow(url) else Refusal("robots")

    def _grant(
        self, host: Host, url: str, origin: str, session: str | None, proxy: str | None, now: float
    ) -> Permit:
        token = next(self._tokens)
        self._on_wire[token] = (host, url, now, host.sent_at)
        host.send(now, random.uniform(*self._delays) if self._delays else self._config.delay)  # type: ignore[arg-type]
        if host.delay or host.crawl_delay:
            host.starting = token
        standing, cookies = self._scope.standing(origin), self._jars.header(session, url)
        return Permit(
            token, cookies, proxy, standing.origin_named, not standing.host_named, host.starting == token
        )

    def sending(self, token: int) -> None:
        host = self._on_wire[token][0]
        host.starting, host.sent_at = None, time.monotonic()
        self.frontier.place(host)
        self._resume()

    async def permit(self, ask: Ask) -> Permit | Refusal:
        origin, name = urls.origin_of(ask.url), urls.host_of(ask.url)
        ask.proxy = self._proxy(ask.session, ask.proxy)
        if refusal := self._out_of_scope(ask.url, origin, ask.purpose):
            return refusal
        while ask.purpose != "robots":
            verdict = self._robots_verdict(self.frontier.host(name), origin, ask.url, ask.proxy)
            if verdict is True:
                break
            if verdict is not None:
                return verdict
            await asyncio.shield(self.robots.fetch(origin, ask.proxy, ask.session))
        return await self._wait_turn(self.frontier.host(name), ask)

    def _out_of_scope(self, url: str, origin: str, purpose: Purpose) -> Refusal | None:
        if purpose == "start":
            self._scope.add_start(url)
            return None
        # A page may need its scripts from a CDN, and a robots.txt may redirect anywhere.
        rule = self._scope.standing(origin).rule_broken(on_site_only=purpose == "link")
        return Refusal(rule) if rule else None

    async def _wait_turn(self, host: Host, ask: Ask) -> Permit:
        turn: asyncio.Future[Permit] = asyncio.get_running_loop().create_future()
        host.asks = host.asks or deque()
        (host.asks.appendleft if ask.purpose == "asset" else host.asks.append)((ask, turn))
        self._asks += 1
        self.frontier.place(host)
        self._resume()
        try:
            return await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.release(Release(turn.result().token))
            raise

    def _answer(self, host: Host, now: float) -> None:
        assert host.asks
        ask, turn = host.asks.popleft()
        host.asks = host.asks or None
        self._asks -= 1
        if not turn.cancelled():
            turn.set_result(self._grant(host, ask.url, urls.origin_of(ask.url), ask.session, ask.proxy, now))

    def keep(self, cookies: Cookies) -> None:
        self._jars.receive(cookies.session, cookies.url, cookies.lines, cookies.by_hand)

    def release(self, release: Release) -> None:
        host, url, sent_at, sent_before = self._on_wire.pop(release.token)
        host.active -= 1
        if host.starting == release.token:
            host.starting = None
        if release.fault != "unsent":
            host.hear(release, url, sent_at, time.monotonic(), patient=self._config.retries > 0)
        elif host.sent_at == sent_at:  # the host was not asked after all, so it is owed no delay
            host.sent_at = sent_before
        if release.retry_after:
            self._state.paused_hosts[host.name] = host.paused_until - time.monotonic() + time.time()
        self.frontier.place(host)
        self._resume()

    async def has_landed(self, key: str) -> bool:
        return key in self.landed

    def finish(self, outcome: Outcome, error: BaseException | None = None) -> None:
        self.outcomes.append((outcome, error))
        self._wake()

    def release_all(self) -> None:
        """Take back the permits of leases that were abandoned."""
        for token in list(self._on_wire):
            self.release(Release(token, fault=""))
