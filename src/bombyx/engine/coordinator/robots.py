"""Each origin's robots.txt: fetched once however many requests wait for it, and kept in the job."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from functools import partial

from bombyx import meta_keys
from bombyx.base import urls
from bombyx.base.errors import HttpError, Retry, SkipRequest, StopCrawl
from bombyx.base.headers import Headers
from bombyx.config import RunConfig
from bombyx.engine.faults import fault_from
from bombyx.engine.messages import Refusal
from bombyx.engine.worker.fetcher import Fetcher, gave_up
from bombyx.engine.worker.redirects import Attempt
from bombyx.engine.worker.retry import backoff
from bombyx.http.request import Request
from bombyx.job.job import Job
from bombyx.job.stores import Shelf
from bombyx.net import robots
from bombyx.net.http import USER_AGENT
from bombyx.spiders.context import current_fetch

_KEEP_SECONDS = 24 * 3600
_KEEP_REFUSAL_SECONDS = 60
_IN_MEMORY_BYTES = 2**20

Route = tuple[str, str | None]
"""An origin and the proxy that a request asked for. One dead proxy must not shut out the others."""


class Robots:
    fetcher: Fetcher

    def __init__(
        self, job: Job, config: RunConfig, pause: Callable[[str, float], None], stop: Callable[[str], None]
    ) -> None:
        self._config, self._pause, self._stop = config, pause, stop
        self._agent = config.user_agent or Headers(config.headers).get("user-agent") or USER_AGENT
        self._texts: Shelf[tuple[float, str]] = Shelf(job, "robots", tuple[float, str])
        self._rules: dict[str, tuple[float, robots.Rules]] = {}
        self._rules_bytes = 0
        self._refusals: dict[Route, tuple[float, Refusal]] = {}
        self._tries: dict[Route, int] = {}
        self.fetching: dict[Route, asyncio.Task[None]] = {}

    def known(self, origin: str, proxy: str | None) -> robots.Rules | Refusal | None:
        """The rules; or why there are none to be had; or None if they must be fetched."""
        if (kept := self._rules.get(origin)) is None and (stored := self._texts.get(origin)):
            self._rules_bytes += 300 + len(stored[1])
            if self._rules_bytes > _IN_MEMORY_BYTES:
                self._rules, self._rules_bytes = {}, 0
            kept = self._rules[origin] = (stored[0], robots.Rules(stored[1], self._agent))
        if kept is not None and time.time() < kept[0] + _KEEP_SECONDS:
            return kept[1]
        when, refusal = self._refusals.get((origin, proxy), (0, None))
        return refusal if time.time() < when + _KEEP_REFUSAL_SECONDS else None

    def fetch(self, origin: str, proxy: str | None, session: str | None) -> asyncio.Task[None]:
        """One try. If it leaves the rules unknown, the host is paused until the next is due."""
        if (route := (origin, proxy)) not in self.fetching:
            self.fetching[route] = asyncio.create_task(self._try(route, session))
        return self.fetching[route]

    async def halt(self) -> None:
        tasks = list(self.fetching.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        self.fetching.clear()

    async def _try(self, route: Route, session: str | None) -> None:
        origin, proxy = route
        tries = self._tries.pop(route, 0)
        try:
            text = await self._text(origin, proxy, session)
        except Retry as retry:
            if retry.counted and tries >= self._config.retries:
                self._refuse(route, gave_up(retry, tries + 1))
            else:
                self._tries[route] = tries + retry.counted
                self._pause(
                    urls.host_of(origin + "/"), backoff(tries) if retry.delay is None else retry.delay
                )
        except StopCrawl as stop:
            self._refuse(route, stop)
            self._stop(stop.reason)
        except Exception as error:
            self._refuse(route, error)
        else:
            self._texts.put(origin, (time.time(), text))
            self._rules.pop(origin, None)
        finally:
            del self.fetching[route]

    async def _text(self, origin: str, proxy: str | None, session: str | None) -> str:
        request = Request(
            f"{origin}/robots.txt", session=session, meta={meta_keys.PROXY: proxy} if proxy else {}
        )
        attempt = Attempt("robots")
        # If a middleware fetches something on the way, that cannot wait for these very rules.
        current_fetch.set(partial(self.fetcher.fetch, "robots", attempt))
        try:
            response = await self.fetcher.attempt(request, attempt)
        except (SkipRequest, HttpError) as error:
            # A file that cannot be reached through its redirects counts as absent. So it does if a
            # middleware skips it, or the cache of an offline crawl lacks it.
            if isinstance(error, SkipRequest) or error.reason in ("redirect_loop", "offline"):
                return ""
            raise
        if response.status >= 500 or response.status in (408, 429):
            raise Retry() from response.status_error()
        self.fetcher.cache(attempt)
        return robots.text_of(response.body) if response.status_ok else ""

    def _refuse(self, route: Route, error: Exception) -> None:
        fault = fault_from(error, "middleware")
        if len(self._refusals) > 10_000:
            del self._refusals[next(iter(self._refusals))]
        reason = "robots_unavailable" if fault.reason.startswith("http_") else fault.reason
        self._refusals[route] = (time.time(), Refusal(reason, f"{fault.message}, while fetching robots.txt"))
