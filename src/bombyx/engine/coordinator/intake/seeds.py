"""Reading `start_requests`, no faster than the crawl needs them."""

import asyncio
import inspect
import time
from collections.abc import AsyncIterable, AsyncIterator, Callable
from contextlib import aclosing
from typing import Any

from bombyx.base import urls
from bombyx.base.errors import HttpError, SpiderError
from bombyx.base.logs import log
from bombyx.engine.coordinator.intake.admission import Admission
from bombyx.engine.failures import fault_from
from bombyx.engine.serialization.requests import Codec
from bombyx.http.links import Links
from bombyx.http.request import Request
from bombyx.job.job import Job
from bombyx.spiders.spider import Spider

_MAX_READ_AHEAD = 250_000


async def _flattened(source: Any) -> AsyncIterator[Any]:
    source = await source if inspect.isawaitable(source) else source
    async for value in source if isinstance(source, AsyncIterable) else _one_by_one(source):
        for member in value if isinstance(value, list | Links) else [value]:
            yield member


async def _one_by_one(source: Any) -> AsyncIterator[Any]:
    for value in [source] if isinstance(source, str | Request | None) else source:
        yield value


class Seeds:
    """Owns the reading of start requests. It pauses while more than `low_water` requests are pending."""

    def __init__(
        self,
        job: Job,
        admission: Admission,
        room: Callable[[], int],
        fail: Callable[..., None],
        low_water: int,
        wake: Callable[[], None],
    ) -> None:
        self._state, self._admission, self._room, self._fail = job.state, admission, room, fail
        self._low_water, self._wake, self._blanks = low_water, wake, job.blanks
        self._wanted = asyncio.Event()
        self._paused_at = time.monotonic()

    def _is_wanted(self) -> bool:
        pending = self._state.totals.pending - self._blanks.pending
        if pending < self._low_water:
            return True
        # The queue does not drain and there is room to spare: what is queued may all be for slow hosts.
        starved = time.monotonic() - self._paused_at > 1 and self._room() > 0
        return starved and pending < _MAX_READ_AHEAD

    @property
    def are_spent(self) -> bool:
        """Whether no more will be read until the queue drains."""
        return self._state.seeds_done or self._state.totals.pending >= _MAX_READ_AHEAD

    def nudge(self) -> None:
        """Go on reading, if the queue has run low."""
        if not self._wanted.is_set() and self._is_wanted():
            self._wanted.set()

    async def read(self, spider: Spider, codec: Codec) -> None:
        """Offer every start request of the spider."""
        position = 0
        async with aclosing(_flattened(spider.start_requests())) as seeds:  # type: ignore[type-var]
            async for seed in seeds:
                if seed is not None:
                    self._offer(seed, codec)
                    self._wake()
                position += 1
                if position % 256 == 0:
                    await self._pause()
        if not self._state.seeds_read:
            log.warning("the spider has no start request, so there is nothing to crawl")
        self._state.seeds_done = True

    async def _pause(self) -> None:
        await asyncio.sleep(0)
        if not self._is_wanted():
            self._paused_at = time.monotonic()
            self._wanted.clear()
            await self._wanted.wait()

    def _offer(self, seed: Any, codec: Codec) -> None:
        if not isinstance(seed, str | Request):
            raise SpiderError(f"start_requests() yields requests or URLs, not {seed!r}.")
        request = Request(seed) if isinstance(seed, str) else seed
        if "://" not in request.url:
            request = request.replace(urls.with_scheme(request.url))
        if batch := codec.batch(request):
            self._admission.offer_start(batch)
        elif self._admission.offer_unusable_start(request.url):
            limit = f"{urls.MAX_URL_LENGTH:,} characters"
            error = HttpError(f"a start URL must be an HTTP or HTTPS URL of at most {limit}", "unusable_link")
            self._fail("request", request.url[:500], fault_from(error, ""), error)
