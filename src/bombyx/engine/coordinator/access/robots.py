"""Each origin's robots.txt: fetched once however many requests wait for it, and kept in the job."""

import asyncio
import time
from collections.abc import Callable
from functools import partial

from bombyx import meta_keys
from bombyx.base import urls
from bombyx.base.calls import cancel_all, is_interruption
from bombyx.base.errors import HttpError, Retry, SkipRequest, StopCrawl
from bombyx.base.headers import Headers
from bombyx.config import RunConfig
from bombyx.engine.coordinator.schedule.frontier import Frontier
from bombyx.engine.coordinator.stopping import Stopping
from bombyx.engine.failures import fault_from
from bombyx.engine.messages import NextTry, Refusal
from bombyx.engine.worker.attempt import Attempt, Terms
from bombyx.engine.worker.fetcher import Fetcher
from bombyx.engine.worker.retry import next_try
from bombyx.http.request import Request
from bombyx.job.job import Job
from bombyx.job.stores import Store
from bombyx.net import robots
from bombyx.net.http import USER_AGENT
from bombyx.spiders.context import current_fetch

_KEEP_SECONDS = 24 * 3600
_KEEP_REFUSAL_SECONDS = 60
_IN_MEMORY_BYTES = 2**20

Route = tuple[str, str | None]
"""An origin and the proxy that a request asked for. One dead proxy must not shut out the others."""


class Robots:
    """Owns each origin's rules, and the tasks that fetch them.

    `fetcher` is a function because the fetcher asks the dispatcher for permits, which asks this.
    """

    def __init__(
        self,
        job: Job,
        config: RunConfig,
        frontier: Frontier,
        stopping: Stopping,
        fetcher: Callable[[], Fetcher],
    ) -> None:
        self._retries, self._frontier, self._stopping, self._fetcher = (
            config.retries,
            frontier,
            stopping,
            fetcher,
        )
        self._agent = config.user_agent or Headers(config.headers).get("user-agent") or USER_AGENT
        self._texts: Store[tuple[float, str]] = job.store("robots", tuple[float, str])
        self._rules: dict[str, tuple[float, robots.Rules]] = {}
        self._rules_bytes = 0
        self._refusals: dict[Route, tuple[float, Refusal]] = {}
        self._tries: dict[Route, NextTry] = {}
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
        """Abandon the fetches that are under way."""
        await cancel_all(self.fetching.values())
        self.fetching.clear()

    async def _try(self, route: Route, session: str | None) -> None:
        origin, proxy = route
        attempt = Attempt(Terms("robots"), *self._tries.pop(route, (0, 0, 0))[1:])
        request = Request(
            f"{origin}/robots.txt", session=session, meta={meta_keys.PROXY: proxy} if proxy else {}
        )
        try:
            try:
                self._texts.put(origin, (time.time(), await self._text(request, attempt)))
                self._rules.pop(origin, None)
            except Retry as retry:
                self._tries[route] = later = next_try(retry, attempt, self._retries)
                host = self._frontier.host(urls.host_of(request.url))
                host.paused_until = max(host.paused_until, time.monotonic() + later.delay)
        except BaseException as error:
            if is_interruption(error):
                raise
            self._refuse(route, error)
        finally:
            del self.fetching[route]

    async def _text(self, request: Request, attempt: Attempt) -> str:
        fetcher = self._fetcher()
        # If a middleware fetches something on the way, that cannot wait for these very rules.
        current_fetch.set(partial(fetcher.fetch, "robots", attempt))
        try:
            response = await fetcher.attempt(request, attempt)
        except (SkipRequest, HttpError) as error:
            # A file that cannot be reached through its redirects counts as absent. So it does if a
            # middleware skips it, or the cache of an offline crawl lacks it.
            if isinstance(error, SkipRequest) or error.reason in ("redirect_loop", "offline"):
                return ""
            raise
        if response.status >= 500 or response.status in (408, 429):
            raise Retry() from response.status_error()
        fetcher.cache(attempt.to_cache)
        return robots.text_of(response.body) if response.status_ok else ""

    def _refuse(self, route: Route, error: BaseException) -> None:
        if isinstance(error, StopCrawl):
            self._stopping.by_spider(error.reason)
        fault = fault_from(error, "middleware")
        if len(self._refusals) > 10_000:
            del self._refusals[next(iter(self._refusals))]
        reason = "robots_unavailable" if fault.reason.startswith("http_") else fault.reason
        self._refusals[route] = (time.time(), Refusal(reason, f"{fault.message}, while fetching robots.txt"))
