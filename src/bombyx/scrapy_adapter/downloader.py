"""Scrapy's downloader: its own middlewares, slots and signals, around Bombyx's wire.

Scrapy's middlewares decide on redirects and retries. A redirect then joins the queue as a request of its
own, as it does in Scrapy, while a retry waits for Bombyx's backoff and the host's Retry-After.
"""

import asyncio
import inspect
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import scrapy
import scrapy.core.downloader
from scrapy import signals
from scrapy.downloadermiddlewares.stats import DownloaderStats
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response as ScrapyResponse
from scrapy.http.request import NO_CALLBACK
from scrapy.utils.httpobj import urlparse_cached
from twisted.internet.defer import Deferred

from bombyx import meta_keys
from bombyx.base.calls import cancel_all
from bombyx.base.errors import HttpError, SkipRequest
from bombyx.engine.failures import fault_from
from bombyx.engine.messages import FailedDownload
from bombyx.engine.worker.fetcher import Exchange
from bombyx.http.request import Request
from bombyx.http.response import Response
from bombyx.scrapy_adapter import versions
from bombyx.scrapy_adapter.crawler import AdaptedCrawler
from bombyx.scrapy_adapter.plan import Plan
from bombyx.scrapy_adapter.requests import ignores_robots
from bombyx.scrapy_adapter.trips import TRIP, Trip
from bombyx.scrapy_adapter.wire import JarInUse, Wire

_clock: Callable[[], float] = getattr(scrapy.core.downloader, "monotonic", time.time)
"""The one by which Scrapy tells a slot's age."""
_STAMP = getattr(scrapy.core.downloader, "_STAMPED_SLOT_META_KEY", None)


class Downloader(scrapy.core.downloader.Downloader):
    """Owns the downloads that the project's code awaits. Call `attach` before it is used."""

    def attach(self, crawler: AdaptedCrawler, fetch: Callable[[Request], Awaitable[Any]], plan: Plan) -> None:
        """`fetch` makes a try that is no page's."""
        self._crawler, self._fetch = crawler, fetch
        self._wire = Wire(crawler, self.handlers, plan)
        self._usual_delay = self.settings.getfloat("DOWNLOAD_DELAY")
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._awaited: set[asyncio.Task[Any]] = set()
        self._trips: dict[scrapy.Request, Trip] = {}
        pipelines = crawler.engine.scraper.itemproc.middlewares
        self._has_media = any(hasattr(each, "media_downloaded") for each in pipelines)
        if jar := crawler.get_downloader_middleware(JarInUse):
            self._wire.uses_jar, jar.heard = True, self._heard

    def _heard(self, request: scrapy.Request, response: ScrapyResponse) -> None:
        if (trip := self._trips.get(request)) and trip.answer is None:
            self._wire.keep_cookies(trip, response)

    async def travel(self, trip: Trip, wire: Request, exchange: Exchange) -> None:
        """Take the request through the middlewares, and leave what they give or raise in `trip.result`."""
        request = trip.request
        trip.wire, trip.exchange, trip.answer, trip.error, trip.signal = wire, exchange, None, None, None
        transfer = versions.for_manager(partial(self._transfer, trip))
        self.active.add(request)
        self._trips[request] = trip
        try:
            trip.result = await versions.call(
                self.middleware, "download", transfer, request, spider=self._crawler.spider
            )
        except Exception as error:
            trip.result = error
        finally:
            self.active.discard(request)
            self._trips.pop(request, None)
        if trip.signal is not None:
            raise trip.signal

    async def _transfer(self, trip: Trip, request: scrapy.Request, *spider: scrapy.Spider) -> ScrapyResponse:
        """What Scrapy's downloader does between the middlewares and a handler, in the caller's own task."""
        meta, tell = (
            request.meta,
            partial(self.signals.send_catch_log, request=request, spider=self._crawler.spider),
        )
        if ("delay" in meta or "_delay_deadline" in meta) and hasattr(self, "_delay_request"):
            trip.exchange.give_back()
            await self._delay_request(request)
        key, slot = self._get_slot(request, *spider)
        if _STAMP and meta.get(self.DOWNLOAD_SLOT) == meta.get(_STAMP):
            meta[_STAMP] = key
        meta[self.DOWNLOAD_SLOT] = key
        slot.active.add(request)
        tell(signals.request_reached_downloader)
        try:
            # Bombyx keeps to each host's usual pace. A slot may ask for less, as AutoThrottle has it do.
            is_usual = slot.delay <= self._usual_delay and key not in self.per_slot_settings
            if not is_usual or key != (urlparse_cached(request).hostname or ""):
                trip.exchange.give_back()
                await self._wait_for_turn(key, slot)
            if trip.held is None:  # pages may wait for it in a middleware, with all the host's slots in hand
                for other in self._trips.values():
                    other.exchange.give_back()
            slot.transferring.add(request)
            slot.lastseen = _clock()
            response = await self._wire.send(trip, request)
            tell(signals.response_downloaded, response=response)
            return response
        finally:
            slot.transferring.discard(request)
            slot.active.discard(request)
            tell(signals.request_left_downloader)

    async def _wait_for_turn(self, key: str, slot: Any) -> None:
        async with self._turns.setdefault(key, asyncio.Lock()):
            while slot.concurrency > 0 >= slot.free_transfer_slots():
                await asyncio.sleep(0.005)
            await asyncio.sleep(slot.lastseen + slot.download_delay() - _clock())

    def fetch(self, request: scrapy.Request, spider: Any = None) -> Deferred[Any]:
        """One try of a request that the project's code awaits, such as a file's."""
        task = asyncio.create_task(self._fetch_now(request))
        self._awaited.add(task)
        task.add_done_callback(self._awaited.discard)
        return Deferred.fromFuture(task)

    async def _fetch_now(self, request: scrapy.Request) -> Any:
        trip = Trip(request)
        is_file = self._has_media and request.callback is NO_CALLBACK and not ignores_robots(request)
        meta = {TRIP: trip, meta_keys.ALLOW_NON_HTML: True, meta_keys.ALLOW_GATE: not is_file}
        try:
            await self._fetch(Request(request.url, method=request.method, meta=meta))
        except HttpError as error:
            if trip.signal:  # one of the engine's rules forbids it
                trip.result = IgnoreRequest(str(error))
            elif isinstance(trip.result, ScrapyResponse) and trip.result.status < 300:  # it is a gate
                trip.error, trip.result = error, versions.exception_for(error.reason, str(error))
        if is_file:
            self._count_if_failed(trip)
        if isinstance(trip.result, Exception):
            raise trip.result
        return trip.result

    def _count_if_failed(self, trip: Trip) -> None:
        """A media pipeline only logs a file that it did not get."""
        result = trip.result
        if isinstance(result, ScrapyResponse) and not 200 <= result.status < 300:
            result = Response(result.url, result.status).status_error()
        if isinstance(result, Exception) and not isinstance(result, IgnoreRequest):
            fault = fault_from(trip.error or result, "download")
            trip.exchange.channel.tell(FailedDownload(trip.request.url, fault, None))

    async def abandon(self) -> None:
        """Cancel the awaited downloads."""
        await cancel_all(list(self._awaited))

    async def for_engine(self, wire: Request, exchange: Exchange) -> Response:
        """Send a request of the engine's own. That for robots.txt or a witness goes as the middlewares choose."""
        if exchange.attempt.terms.purpose in ("robots", "probe"):
            meta = {"dont_obey_robotstxt": True, "allow_offsite": True, "dont_cache": True, **wire.meta}
            trip, session = Trip(scrapy.Request(wire.url, NO_CALLBACK, meta=meta)), wire.session
            trip.wire, trip.exchange = wire, exchange
            for hook in filter(None, self.middleware.methods["process_request"]):
                if not isinstance(getattr(hook, "__self__", None), DownloaderStats):
                    spider = inspect.signature(hook).parameters.get("spider")
                    needs_spider = versions.HAS_DEFERREDS or (spider and spider.default is spider.empty)
                    try:
                        await versions.awaited(
                            hook(
                                request=trip.request,
                                **{"spider": self._crawler.spider} if needs_spider else {},
                            )
                        )
                    except IgnoreRequest:
                        raise SkipRequest("ignored") from None
            self._wire.fill(trip, trip.request)
            wire.session = session
        return await exchange.send(wire)
