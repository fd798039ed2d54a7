"""The spider's callbacks inside its spider middlewares, and what they yield as Bombyx's items and requests."""

from collections.abc import AsyncIterator, Callable
from typing import Any

import scrapy
from scrapy import signals
from scrapy.core.spidermw import SpiderMiddlewareManager
from scrapy.exceptions import CloseSpider, IgnoreRequest
from scrapy.http import Response
from scrapy.utils.misc import arg_to_iter
from scrapy.utils.request import RequestFingerprinter
from twisted.python.failure import Failure

from bombyx.base.errors import ConfigError, HttpError, SkipRequest, SpiderError, StopCrawl
from bombyx.http.links import leave_out
from bombyx.http.request import Request
from bombyx.scrapy_adapter.components import awaited, is_scrapys
from bombyx.scrapy_adapter.crawler import AdaptedCrawler
from bombyx.scrapy_adapter.downloader import Visit, is_ignored, is_redirected_start
from bombyx.scrapy_adapter.items import Items
from bombyx.scrapy_adapter.requests import START_ITEM, Packer
from bombyx.scrapy_adapter.sharing import Sharing

MAX_KNOWN = 100_000

# What Scrapy's spider middlewares drop, by the name in its stats and in Bombyx's report.
_DROPPED = {"depth/request_ignored_count": "depth", "urllength/request_ignored_count": "url_length"}


async def _each(result: Any) -> AsyncIterator[Any]:
    """The members of what a callback returned."""
    result = await awaited(result)
    if hasattr(result, "__aiter__"):
        async for value in result:
            yield value
    else:
        for value in arg_to_iter(result):
            yield value


def _starts(spider: scrapy.Spider) -> AsyncIterator[Any]:
    """From `start` or `start_requests`, whichever the spider's classes define last."""
    names = (
        name for kind in type(spider).__mro__ for name in ("start", "start_requests") if name in vars(kind)
    )
    return _each(getattr(spider, next(names))())


def _is_plain(request: scrapy.Request) -> bool:
    """Whether its URL alone decides if it is a duplicate."""
    if request.method != "GET" or request.dont_filter or request.body:
        return False
    return not (meta := request.meta) or not ("skip_dupefilter_once" in meta or "verbatim_url" in meta)


class Scraper:
    """Owns the chain of spider middlewares, and the URLs that this process has already had queued."""

    def __init__(
        self,
        crawler: AdaptedCrawler,
        middlewares: list[Any],
        packer: Packer,
        items: Items,
        has_workers: bool,
        stop: Callable[[str], None],
    ) -> None:
        assert crawler.spider is not None
        self._crawler, self._spider = crawler, crawler.spider
        self._packer, self._items, self._stop = packer, items, stop
        try:
            self._manager = SpiderMiddlewareManager(*middlewares, crawler=crawler)
        except TypeError as error:
            raise ConfigError(str(error)) from None
        for each in middlewares:
            if hasattr(each, "process_start_requests") and not hasattr(each, "process_start"):
                raise ConfigError(f"{type(each).__name__}.process_start_requests must become process_start.")
        self._is_stock = all(map(is_scrapys, middlewares))
        self._sharing = Sharing(lambda value: packer.encode(value)[0], has_workers)
        self._remembers = packer.filters and type(crawler.request_fingerprinter) is RequestFingerprinter
        self._known: set[str] = set()
        """Most links of a page were queued before, and dropping those here saves most of the work.

        A URL enters only as a good page's outcome is made, and those reach the job in order. So the job
        never has a page that left a link out without the page that queued it.
        """
        self._dropped = dict.fromkeys(_DROPPED, 0)

    async def start(self, scheduled: list[scrapy.Request]) -> AsyncIterator[Request | None]:
        """The start requests, with those that `crawler.engine.crawl` adds to `scheduled` meanwhile."""
        starts = _starts(self._spider)
        for hook in self._manager.methods["process_start"]:
            starts = await awaited(hook(starts))  # type: ignore[misc]
        try:
            async for start in starts:
                if isinstance(start, scrapy.Request):
                    scheduled.append(start)
                elif start is not None:
                    carrier = scrapy.Request("data:,", meta={START_ITEM: start}, dont_filter=True)
                    yield self._packer.pack(carrier, [])
                while scheduled:
                    yield self._start(scheduled.pop(0))
        except CloseSpider as close:
            raise StopCrawl(close.reason) from None
        while scheduled:
            yield self._start(scheduled.pop(0))

    def _start(self, request: scrapy.Request) -> Request | None:
        # One that is offsite is queued, so that it fails by name when its turn comes.
        return None if self._refusal(request) == "ignored" else self._packer.pack(request, [])

    def _refusal(self, request: scrapy.Request) -> str | None:
        """Why a handler of `request_scheduled`, such as Scrapy's offsite middleware, will not have it."""
        for receiver, result in self._crawler.signals.send_catch_log(
            signals.request_scheduled, request=request, spider=self._spider, dont_log=Exception
        ):
            if isinstance(result, Failure):
                if not result.check(IgnoreRequest):
                    result.raiseException()
                return "offsite" if "Offsite" in getattr(receiver, "__qualname__", "") else "ignored"
        return None

    async def scrape(self, visit: Visit, in_envelopes: bool) -> AsyncIterator[Any]:
        """What the callback or errback yields for a visit's result."""
        visit.is_scraped = True
        held = self._sharing.restore(visit.request, visit.shared)
        result, items = visit.result, self._items
        is_watched = items.is_watched()
        found: list[Any] = []
        take = items.packed if in_envelopes else items.exported
        if START_ITEM in visit.request.meta:
            found.append(take(visit.request.meta[START_ITEM]))
        elif isinstance(result, scrapy.Request):
            visit.scheduled.append(result)
        else:
            try:
                await self._run(visit, lambda item: found.append(take(item)))
            except CloseSpider as close:
                self._stop(close.reason)
        if found and is_watched and not in_envelopes:
            raise SpiderError(
                "a handler was connected to an item signal too late. Do that in from_crawler()."
            )
        self._sharing.keep_changed(held)
        if is_ignored(result) and not (found or visit.scheduled):
            raise SkipRequest("ignored")
        requests, visit.is_over = self._admitted(visit.scheduled), True
        response = result if isinstance(result, Response) else None
        if in_envelopes:
            kept = Response(response.url) if response and not is_watched else response
            found = [items.envelope(packed, live, kept) for packed, live in found]
        elif found:
            self._crawler.stats.inc_value("item_scraped_count", len(found))
        yield found
        plain = [request.url for request in requests if self._remembers and _is_plain(request)]
        for request, shared in zip(requests, self._sharing.places(requests, held), strict=True):
            yield self._packer.pack(request, shared)
        if len(self._known) > MAX_KNOWN:
            self._known.clear()
        if not (visit.has_failed or isinstance(result, scrapy.Request)):  # a wall may yet undo those
            self._known.update(plain)

    def _admitted(self, requests: list[scrapy.Request]) -> list[scrapy.Request]:
        admitted = []
        for request in requests:
            reason = self._refusal(request)
            if reason == "offsite" and is_redirected_start(request):
                raise HttpError(f"it leads to {request.url}, outside allowed_domains", reason)
            if reason or (request.url in self._known and _is_plain(request)):
                leave_out(reason or "duplicate")
            else:
                admitted.append(request)
        for stat, reason in _DROPPED.items():
            total = self._crawler.stats.get_value(stat, 0)
            leave_out(reason, total - self._dropped[stat])
            self._dropped[stat] = total
        return admitted

    async def _run(self, visit: Visit, take: Callable[[Any], None]) -> None:
        """Run the callback or errback to its end: items go to `take`, and requests to the visit."""
        result, crawler = visit.result, self._crawler
        # Scrapy's own middlewares do nothing to an item, and nothing that counts to a duplicate.
        is_direct = self._is_stock and len(crawler.receivers(signals.request_scheduled)) <= 1

        async def call(given: Any, request: scrapy.Request) -> AsyncIterator[Any]:
            values = _each(await self._call(given, request))
            return self._new_requests(values, take) if is_direct else values

        try:
            if isinstance(result, Response):
                values = await self._manager.scrape_response_async(call, result, visit.request)
            else:
                values = await self._manager._scrape_failure_async(call, Failure(result), visit.request)
            async for value in values:
                if isinstance(value, scrapy.Request):
                    visit.scheduled.append(value)
                elif value is not None:
                    take(value)
        except CloseSpider:
            raise
        except Exception as error:
            if error is not result:
                crawler.stats.inc_value("spider_exceptions/count")
                crawler.stats.inc_value(f"spider_exceptions/{type(error).__name__}")
                response = result if isinstance(result, Response) else None
                await crawler.announce(signals.spider_error, failure=Failure(), response=response)
                raise

    async def _call(self, given: Any, request: scrapy.Request) -> Any:
        if isinstance(given, Response):
            assert given.request is not None
            return (given.request.callback or self._spider._parse)(given, **given.request.cb_kwargs)
        given.request = request
        output = request.errback(given) if request.errback else given
        if isinstance(output, Failure):
            output.raiseException()
        return output

    async def _new_requests(
        self, values: AsyncIterator[Any], take: Callable[[Any], None]
    ) -> AsyncIterator[Any]:
        known, duplicates = self._known, 0
        async for value in values:
            if not isinstance(value, scrapy.Request):
                if value is not None:
                    take(value)
            elif value.url in known and _is_plain(value):
                duplicates += 1
            else:
                yield value
        leave_out("duplicate", duplicates)
