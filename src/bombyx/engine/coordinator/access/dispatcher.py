"""Handing out leases and permits, and taking permits back."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from typing import Literal

from msgspec.structs import replace

from bombyx.base import urls
from bombyx.engine.coordinator.access.logins import Logins
from bombyx.engine.coordinator.access.robots import Robots
from bombyx.engine.coordinator.access.sessions import Sessions
from bombyx.engine.coordinator.commit.results import Results
from bombyx.engine.coordinator.intake.scope import Scope
from bombyx.engine.coordinator.plan import Plan
from bombyx.engine.coordinator.schedule.frontier import Frontier
from bombyx.engine.coordinator.schedule.hosts import Host
from bombyx.engine.messages import Ask, Lease, Permit, Refusal, Release, Sending, Workers
from bombyx.job.job import Job
from bombyx.job.reports import percentiles
from bombyx.job.state import latency_step

_MAX_OVERBOOKING, _MOST_HUNG = 4, 15
"""As multiples of `concurrency`."""
_LEAST_HANG_SECONDS = 2


class Dispatcher:
    """Owns the permits that are out. Every hop needs one, so scope, robots.txt and pace are decided here."""

    def __init__(
        self,
        plan: Plan,
        job: Job,
        frontier: Frontier,
        scope: Scope,
        robots: Robots,
        sessions: Sessions,
        logins: Logins,
        results: Results,
        wake: Callable[[], None],
    ) -> None:
        self._config, self._state, self._frontier, self._scope = plan.config, job.state, frontier, scope
        self._robots, self._sessions, self._results, self._wake = robots, sessions, results, wake
        self._logins, self._totals, self._blanks = logins, job.totals, job.blanks
        self.granted = 0
        """The token of the latest permit."""
        self._hung: set[int] = set()
        """The permits that take up no place in `concurrency`, since their hosts do not answer."""
        self._on_wire: dict[int, tuple[Host, str, float, float]] = {}
        """For each permit: its host and URL, when it was granted, and when the host was asked before."""
        self._shared, self._asks = plan.shared, 0
        self._timer: asyncio.TimerHandle | None = None
        self._timer_at = 0.0

    def room(self) -> int:
        """How many more leases may be out. One that waits for a slow host takes up no place."""
        limit, config, fetching = self._config.concurrency, self._config, len(self._robots.fetching)
        if self._asks or fetching:
            most = limit * _MAX_OVERBOOKING
            limit = min(limit + self._asks - fetching, most) if fetching < most else 0
        limit += len(self._hung)
        if config.max_pages is not None:  # a blank may yet count as a page
            limit = min(limit, config.max_pages - self._totals.pages - self._blanks.pending)
        return limit - len(self._frontier.leased)

    def find_hung(self) -> None:
        """Take note of the requests to hosts that have been silent for far longer than answers take."""
        now = time.monotonic()
        silences = {
            token: now - max(at, host.answered_at) for token, (host, _, at, _) in self._on_wire.items()
        }
        if max(silences.values(), default=0) > _LEAST_HANG_SECONDS:
            usual = percentiles(self._totals.latency).get("p90", self._config.timeout / 12)
            hung = [
                token for token, silence in silences.items() if silence > max(_LEAST_HANG_SECONDS, 4 * usual)
            ]
            self._hung = set(hung[: _MOST_HUNG * self._config.concurrency])

    def dispatch(self, workers: Workers | None, least: int = 0) -> None:
        """Start all that may start now, and set a timer for when more may. With no workers, serve only asks.

        So many leases as `least` may be out even if there is no room for them.
        """
        now, frontier = time.monotonic(), self._frontier
        while len(self._on_wire) < self._config.concurrency + len(self._hung):
            has_room = workers is not None and (self.room() > 0 or len(frontier.leased) < least)
            host = frontier.next_host(now, has_room)
            if host is None:
                self._set_timer(now, frontier.next_wake(now))
                break
            if self._shared and not self._shared.admits(host, now, self._look_again):
                continue
            if host.asks:
                self._answer(host, now)
            elif workers is not None and (lease := self._lease(host, now)):
                workers.start(lease)
            frontier.place(host)

    def _set_timer(self, now: float, wait: float | None) -> None:
        if wait is not None and (self._timer is None or now + wait < self._timer_at - 0.001):
            self.cancel_timer()
            self._timer_at = now + wait
            self._timer = asyncio.get_running_loop().call_later(max(wait, 0.001), self._on_timer)

    def cancel_timer(self) -> None:
        """Leave nothing behind in the event loop."""
        if self._timer is not None:
            self._timer.cancel()

    def _on_timer(self) -> None:
        self._timer = None
        self._changed(None)

    def _look_again(self, host: Host) -> None:
        asyncio.get_running_loop().call_soon(self._changed, host)

    def _changed(self, host: Host | None) -> None:
        if host is not None:
            self._frontier.place(host)
        # Asks cannot wait for the crawl loop: it may be the one that is asking, from a pipeline.
        if self._asks:
            self.dispatch(None)
        self._wake()

    def _lease(self, host: Host, now: float) -> Lease | None:
        """The host's next entry as a lease, or None if it must wait after all."""
        entry = self._frontier.first(host)
        url, session = entry.url, entry.recipe.session
        origin, proxy = urls.origin_of(url), self._sessions.proxy(session, entry.recipe.proxy)
        # The entry was in scope when it was queued, but an earlier run may have had wider allowed_domains.
        rule = self._scope.standing(origin).rule_broken() if entry.depth else None
        verdict = (
            Refusal(rule)
            if rule
            else entry.recipe.ignores_robots or self._robots_verdict(host, origin, url, proxy)
        )
        if verdict is None:
            self._frontier.hold(host.name)
            self._robots.fetch(origin, proxy, session).add_done_callback(lambda _: self._unhold(host))
            return None
        if verdict is True:
            if host.pace.crawl_delay and host.free_at() > now:  # the delay has only just become known
                return None
            if self._state.any_redirect and self._results.is_delivered(entry):
                verdict = Refusal("redirect_duplicate")
        self._frontier.lease(host, now)
        permit: Permit | Refusal | None = None if verdict is True else verdict
        if verdict is True and (not self._logins.in_use or self._logins.number(session)):
            permit = self._grant(host, url, origin, session, proxy, now, True)
        return Lease(entry, permit, self._frontier.live.get(entry.id))

    def _unhold(self, host: Host) -> None:
        self._frontier.unhold(host.name)
        self._changed(None)

    def _robots_verdict(
        self, host: Host, origin: str, url: str, proxy: str | None
    ) -> Literal[True] | Refusal | None:
        """True to go ahead, a Refusal, or None while the rules are unknown."""
        if not self._config.obey_robots:
            return True
        rules = self._robots.known(origin, proxy)
        if rules is None or isinstance(rules, Refusal):
            return rules
        if rules.delay != host.pace.crawl_delay and not self._config.offline:
            host.pace = replace(host.pace, crawl_delay=rules.delay)
        return True if rules.allow(url) else Refusal("robots")

    def _grant(
        self,
        host: Host,
        url: str,
        origin: str,
        session: str | None,
        proxy: str | None,
        now: float,
        is_gated: bool,
    ) -> Permit:
        self.granted = token = self.granted + 1
        self._on_wire[token] = (host, url, now, host.sent_at)
        if spaced := host.send(now):
            host.starting = token
        if self._shared:
            self._shared.update(host, now, 1)
        standing, cookies = self._scope.standing(origin), self._sessions.cookie_header(session, url)
        rationed = host.is_rationing(url, now)
        trusted, public_only = standing.origin_named, not standing.host_named
        userinfo, logins = self._sessions.identity(session, origin)
        permit = Permit(token, cookies, proxy, trusted, public_only, spaced, rationed, 0, userinfo, logins)
        if self._logins.in_use:
            permit.login = self._logins.number(session) if is_gated else 0
            permit.headers = self._logins.headers(session, origin)
        return permit

    async def permit(self, ask: Ask) -> Permit | Refusal:
        """Wait until the hop may be made. It goes ahead of the host's queue."""
        origin, name = urls.origin_of(ask.url), urls.host_of(ask.url)
        ask.proxy = self._sessions.proxy(ask.session, ask.proxy)
        if ask.purpose in ("start", "login"):
            self._scope.add_start(ask.url, is_crawled=ask.purpose == "start")
        # A page may need its scripts from a CDN, and a robots.txt may redirect anywhere.
        elif rule := self._scope.standing(origin).rule_broken(on_site_only=ask.purpose == "link"):
            return Refusal(rule)
        while ask.purpose != "robots" and not ask.ignores_robots:
            verdict = self._robots_verdict(self._frontier.host(name), origin, ask.url, ask.proxy)
            if verdict is True:
                break
            if verdict is not None:
                return verdict
            await asyncio.shield(self._robots.fetch(origin, ask.proxy, ask.session))
        if not self._logins.in_use or ask.ungated or ask.purpose == "robots":
            return await self._wait_turn(self._frontier.host(name), ask)
        while not (refusal := await self._logins.ready(ask.session)):
            permit = await self._wait_turn(self._frontier.host(name), ask)
            if isinstance(permit, Refusal) or permit.login:
                return permit
            self.release(Release(permit.token))  # a login has begun while it waited for its turn
        return refusal

    async def _wait_turn(self, host: Host, ask: Ask) -> Permit | Refusal:
        turn: asyncio.Future[Permit | Refusal] = asyncio.get_running_loop().create_future()
        host.asks = host.asks or deque()
        (host.asks.appendleft if ask.purpose in ("asset", "probe") else host.asks.append)((ask, turn))
        self._asks += 1
        self._changed(host)
        try:
            return await turn
        except asyncio.CancelledError:
            if not turn.cancelled() and isinstance(permit := turn.result(), Permit):
                self.release(Release(permit.token))
            raise

    def _answer(self, host: Host, now: float) -> None:
        assert host.asks
        ask, turn = host.asks.popleft()
        host.asks = host.asks or None
        self._asks -= 1
        if turn.cancelled():
            return
        if host.closed:
            turn.set_result(Refusal("wall", host.closed))
            return
        origin, is_gated = urls.origin_of(ask.url), not ask.ungated and ask.purpose != "robots"
        turn.set_result(self._grant(host, ask.url, origin, ask.session, ask.proxy, now, is_gated))

    def sending(self, sending: Sending) -> None:
        """Start the host's delay."""
        host = self._on_wire[sending.token][0]
        host.starting, host.sent_at = None, time.monotonic()
        if self._shared:
            self._shared.update(host, host.sent_at, 0)
        self._changed(host)

    def release(self, release: Release) -> None:
        """Free the permit's slot, and let the host's pace follow its answer."""
        host, url, sent_at, sent_before = self._on_wire.pop(release.token)
        self._hung.discard(release.token)
        host.active, now = host.active - 1, time.monotonic()
        if host.starting == release.token:
            host.starting = None
        if release.sent:
            host.hear(release, url, sent_at, now)
        elif host.sent_at == sent_at:  # the host was not asked after all, so it is owed no delay
            host.sent_at = sent_before
        if status := release.status:
            totals, step = self._totals, latency_step(now - sent_at)
            totals.statuses[status] = totals.statuses.get(status, 0) + 1
            totals.latency[step] = totals.latency.get(step, 0) + 1
            totals.bytes += release.size
        if release.retry_after:
            self._state.paused_hosts[host.name] = host.paused_until - now + time.time()
        if self._shared:
            self._shared.update(host, now, -1)
            self._look_again(host)  # after the crawls that were waiting for this slot
        else:
            self._changed(host)

    def release_all(self) -> None:
        """Take back the permits of leases that were abandoned."""
        for token in list(self._on_wire):
            self.release(Release(token, sent=True))
