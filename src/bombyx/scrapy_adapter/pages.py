"""One queued request from its lease to its outcome, and what the engine is told of it.

What Scrapy only logs is a failed or missing page in the report.
"""

import asyncio
import hashlib
import logging
import traceback
from collections.abc import AsyncIterator, Callable
from typing import Any

import scrapy
from scrapy import signals
from scrapy.exceptions import CloseSpider, IgnoreRequest
from scrapy.http import Response as ScrapyResponse
from scrapy.spidermiddlewares.httperror import HttpError as UnhandledStatus
from scrapy.spidermiddlewares.httperror import HttpErrorMiddleware
from scrapy.utils.log import logformatter_adapter

from bombyx.base.errors import HttpError, Retry, SkipRequest, StopCrawl
from bombyx.engine.worker.fetcher import Exchange
from bombyx.engine.worker.retry import Replace
from bombyx.http.request import Request
from bombyx.http.response import Response
from bombyx.report import Failure
from bombyx.scrapy_adapter import versions, wire
from bombyx.scrapy_adapter.crawler import AdaptedCrawler
from bombyx.scrapy_adapter.requests import LOOSE_ROW, START_ITEM, Packer
from bombyx.scrapy_adapter.scraper import Scraper
from bombyx.scrapy_adapter.trips import TRIP, Trip, current_yields

_log = logging.getLogger("scrapy.core.engine")
_IS_RETRY = "_bombyx_retry"
GAVE, SHARED_CHANGED = "_gave ", "_shared changed"
"""Counters in the job: how much a page had yielded when its callback raised; and as in `Sharing`."""

_AS_WITNESS = {
    "dont_retry": True,
    "dont_cache": True,
    "playwright_page_methods": (),  # no click is made twice
    "playwright_include_page": False,
}
_FAULTS = {"offsite": "offsite", "redirect": "redirect_loop", "httpcache": "offline"}
"""The reason for a failure, by the middleware of Scrapy's that raises IgnoreRequest for it."""


def _raiser(error: Exception) -> str:
    """The name of the downloader middleware of Scrapy's own that raised it, if one did."""
    modules = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__)]
    return "".join(modules[-1:]).partition("scrapy.downloadermiddlewares.")[2]


def _is_redirected_start(request: scrapy.Request) -> bool:
    meta = request.meta
    return bool(meta.get("is_start_request") and meta.get("redirect_times") and not meta.get("depth"))


class Pages:
    """Owns nothing of a page: that is in its `Trip`. `earlier` has the job's counters as this run found them."""

    def __init__(
        self,
        crawler: AdaptedCrawler,
        packer: Packer,
        scraper: Scraper,
        count: Callable[[str, float], None],
        earlier: dict[str, float],
        in_worker: bool,
    ) -> None:
        self._crawler, self._packer, self._scraper = crawler, packer, scraper
        self._engine: Any = crawler.engine
        self._count, self._earlier, self._in_worker = count, earlier, in_worker
        self._statuses = crawler.get_spider_middleware(HttpErrorMiddleware)
        packer.sharing.copies_are_stale = SHARED_CHANGED in earlier

    def _trip(self, request: Request) -> Trip:
        if TRIP not in request.meta:
            request.meta[TRIP] = trip = Trip(*self._packer.unpack(request))
            trip.wire, trip.yields.is_open = request, self._in_worker
            if trip.request.meta.pop(_IS_RETRY, False) and not request.retry_times:
                trip.request.meta.pop("retry_times", None)  # it had failed, and `retry_failed` starts it anew
            current_yields.set(trip.yields)
        return request.meta[TRIP]  # type: ignore[no-any-return]

    async def download(self, request: Request, exchange: Exchange) -> Response:
        """One try. Returns the answer that the callback is to have, or raises what became of it."""
        if TRIP not in request.meta and not request.cb_kwargs:
            return await self._engine.downloader.for_engine(request, exchange)  # type: ignore[no-any-return]
        trip = self._trip(request)
        theirs = trip.request
        if START_ITEM in theirs.meta or LOOSE_ROW in theirs.meta:
            return Response(request.url, request=request)
        if trip.held is None or exchange.attempt.terms.purpose == "probe":
            return await self._without_callback(trip, request, exchange)
        self._crawler.scheduler.count("dequeued")
        while self._engine.paused:
            exchange.give_back()
            await asyncio.sleep(0.05)
        tries = theirs.meta.get("retry_times", 0)
        if exchange.attempt.terms.retrying:  # after a wall, whose page Scrapy's cache has kept
            theirs.meta["dont_cache"] = True
        await self._engine.downloader.travel(trip, request, exchange)
        result, answer = trip.result, self._answer(trip)
        if isinstance(result, ScrapyResponse):
            self._received(result, theirs)
            self._raise_for_status(result, answer, theirs)
        elif isinstance(result, scrapy.Request):
            if result.meta.get("retry_times", 0) > tries and not trip.yields.requests:
                trip.yields.is_open = True
                self._engine.crawl(result)
                raise self._retry(trip) from trip.error or (
                    None if answer.status_ok else answer.status_error()
                )
        elif isinstance(result, CloseSpider):
            raise StopCrawl(result.reason)
        elif isinstance(result, IgnoreRequest):
            if reason := _FAULTS.get(_raiser(result)):
                raise HttpError(str(result) or "it is outside allowed_domains", reason)
        elif result is not None:
            raise trip.error or result
        request.allow_status = (answer.status,)
        return answer

    async def _without_callback(self, trip: Trip, request: Request, exchange: Exchange) -> Response:
        """A try that the project's code awaits, or a witness. The engine may judge a bad answer that is final."""
        if exchange.attempt.terms.purpose == "probe":
            trip.request.meta.update(_AS_WITNESS)
        await self._engine.downloader.travel(trip, request, exchange)
        if trip.error and not isinstance(trip.result, ScrapyResponse | scrapy.Request):
            raise trip.error
        answer = (
            self._answer(trip)
            if trip.answer or not trip.error
            else Response(request.url, 502, request=request)
        )
        is_final = isinstance(trip.result, ScrapyResponse) and answer.status >= 400
        request.allow_status = () if is_final else (answer.status,)
        return answer

    @staticmethod
    def _answer(trip: Trip) -> Response:
        """For the engine: the response as the middlewares have left it, or else as it came."""
        result, answer, request = trip.result, trip.answer, trip.wire
        if isinstance(result, ScrapyResponse) and (
            answer is None or answer.status != result.status or answer.body is not result.body
        ):
            return wire.ours(result, request, answer.url if answer else request.url)
        answer = answer or Response(request.url)
        answer.request = request
        return answer

    def _received(self, response: ScrapyResponse, request: scrapy.Request) -> None:
        request = response.request = response.request or request
        spider = self._crawler.spider
        if (line := self._engine.logformatter.crawled(request, response, spider)) is not None:
            _log.log(*logformatter_adapter(line), extra={"spider": spider})
        self._crawler.signals.send_catch_log(
            signals.response_received, response=response, request=request, spider=spider
        )

    def _raise_for_status(self, response: ScrapyResponse, answer: Response, request: scrapy.Request) -> None:
        if self._statuses and not 200 <= response.status < 300:
            try:
                self._statuses.process_spider_input(
                    response, *[self._crawler.spider] * versions.HAS_DEFERREDS
                )
            except UnhandledStatus:
                error = answer.status_error()
                if _is_redirected_start(request):  # to the engine it is a link, which may be dead
                    raise HttpError(f"a start URL leads here, and {error}", "start_redirect") from None
                raise error from None

    def _retry(self, trip: Trip) -> Retry | SkipRequest:
        """Have the engine try the trip's one request in its place. Scrapy counts the tries, so it must not."""
        trip.yields.is_open = False
        if not trip.yields.requests:
            return SkipRequest("ignored")
        trip.yields.requests[0][0].meta[_IS_RETRY] = True
        retry = Replace(*self._packer.pack(trip.yields.requests[:1], trip.held))
        retry.counted = False
        return retry

    async def scrape(self, request: Request, failure: Failure | None = None) -> AsyncIterator[Any]:
        """The page's rows and requests. With a `failure`, the engine has called this as the errback.

        If the callback raises, so does this. The engine then calls the errback, and gets what was yielded.
        """
        trip = self._trip(request)
        assert trip.held is not None
        yields, theirs, sharing = trip.yields, trip.request, self._packer.sharing
        yields.is_open = True
        key = self._earlier and self._key(request)
        skip = int(self._earlier.get(key or "", 0))
        if trip.outputs is None:
            if failure and not isinstance(trip.result, ScrapyResponse | Exception):
                trip.result = versions.exception_for(failure.reason, failure.message)
            trip.is_gate = bool(
                failure and failure.reason == "bot_check" and trip.answer and trip.answer.status_ok
            )
            error = await self._scraper.run(trip, skip)
            if trip.close_page:
                await trip.close_page()
            if error:
                raise error
            if sharing.has_changed(trip.held):
                self._count(SHARED_CHANGED, 1)
                trip.has_acted()
            if skip:
                self._count(self._key(request), -self._earlier.pop(self._key(request)))
        elif not trip.is_entered:
            sharing.has_changed(trip.held)
            if trip.count > skip:
                self._count(self._key(request), trip.count - skip)
        else:
            return
        trip.is_entered, outputs = True, trip.outputs or []
        is_offsite = self._scraper.schedule(outputs)
        yields.is_open = False
        if (
            failure
            and not yields.rows
            and [(each.url, again) for each, again in yields.requests] == [(theirs.url, True)]
        ):
            raise self._retry(trip)  # the project's own way to retry
        if is_offsite and isinstance(trip.result, scrapy.Request) and _is_redirected_start(trip.result):
            raise HttpError(f"it leads to {trip.result.url}, outside allowed_domains", "offsite")
        if yields.rows or yields.requests or not trip.held.parts:
            sharing.release(trip.held)
        if isinstance(trip.result, IgnoreRequest) and not (failure or yields.rows or yields.requests):
            raise SkipRequest("robots" if _raiser(trip.result) == "robotstxt" else "ignored")
        yield yields.rows
        for packed in self._packer.pack(yields.requests, trip.held):
            yield packed

    @staticmethod
    def _key(request: Request) -> str:
        return GAVE + hashlib.blake2b(request.cb_kwargs["packed"], digest_size=8).hexdigest()
