"""A page's callback inside the spider middlewares, and what it yields as Bombyx's rows and requests."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import scrapy
from scrapy import signals
from scrapy.exceptions import CloseSpider, IgnoreRequest
from scrapy.http import Response
from scrapy.utils.log import failure_to_exc_info, logformatter_adapter
from scrapy.utils.misc import arg_to_iter
from scrapy.utils.request import RequestFingerprinter
from twisted.python.failure import Failure

from bombyx.http.links import leave_out
from bombyx.scrapy_adapter import versions
from bombyx.scrapy_adapter.crawler import AdaptedCrawler
from bombyx.scrapy_adapter.items import Items
from bombyx.scrapy_adapter.requests import LOOSE_ROW, START_ITEM
from bombyx.scrapy_adapter.trips import Trip

MAX_KNOWN = 100_000

# What Scrapy leaves out, by the name in its stats and in Bombyx's report.
_LEFT_OUT = {
    "depth/request_ignored_count": "depth",
    "urllength/request_ignored_count": "url_length",
}
_log = logging.getLogger("scrapy.core.scraper")


async def each(values: Any) -> AsyncIterator[Any]:
    """The members of what a callback or a middleware gave."""
    if hasattr(values, "__aiter__"):
        async for value in values:
            yield value
    else:
        for value in arg_to_iter(values):
            yield value


def _is_plain(request: scrapy.Request) -> bool:
    """Whether its URL alone decides if it is a duplicate."""
    if request.method != "GET" or request.dont_filter or request.body:
        return False
    return not (meta := request.meta) or not ("skip_dupefilter_once" in meta or "verbatim_url" in meta)


def _is_scrapys(thing: Any) -> bool:
    return type(getattr(thing, "__self__", thing)).__module__.startswith("scrapy.")


class Scraper:
    """Owns the URLs that this process has already had queued. With `for_coordinator`, items are only packed."""

    def __init__(self, crawler: AdaptedCrawler, items: Items, for_coordinator: bool) -> None:
        self._crawler, self._items, self._for_coordinator = crawler, items, for_coordinator
        self._engine, self._manager, settings = (
            crawler.engine,
            crawler.engine.scraper.spidermw,
            crawler.settings,
        )
        self._spider: Any = crawler.spider
        self._is_stock = all(map(_is_scrapys, self._manager.middlewares))
        self._remembers = (
            self._is_stock
            and crawler.scheduler.is_stock
            and type(crawler.request_fingerprinter) is RequestFingerprinter
            and not settings.getint("DEPTH_LIMIT")
            and not (settings.getbool("DEPTH_STATS_VERBOSE") or settings.getbool("DUPEFILTER_DEBUG"))
        )
        self._known: set[str] = set()
        """Most links of a page were queued before, and dropping those here saves most of the work."""
        self._left_out = dict.fromkeys(_LEFT_OUT, 0)

    async def run(self, trip: Trip, skip: int) -> Exception | None:
        """Run the callback or errback and the items' pipelines, but for the first `skip` things that it yields.

        Returns the error that ended it, if any. What it has yielded until then stands, as in Scrapy.
        """
        request, result, trip.outputs = trip.request, trip.result, []
        given = Failure(result) if isinstance(result, Exception) else result
        if LOOSE_ROW in request.meta:
            trip.yields.rows.append(request.meta[LOOSE_ROW])
        elif isinstance(result, scrapy.Request):
            trip.outputs.append(result)
        else:
            taking = _Taking(self._crawler, self._items, trip, given, self._for_coordinator, skip)
            try:
                await self._take_all(trip, given, taking.take)
            except Exception as error:
                return self._logged(error, request, given)
            except BaseException:
                taking.cancel()
                raise
            finally:
                await taking.finish()
        return None

    async def _take_all(self, trip: Trip, given: Any, take: Callable[[Any], Any]) -> None:
        request, manager = trip.request, self._manager

        async def call(given: Any, request: scrapy.Request) -> Any:
            values = await versions.awaited(self._call(given, request))
            if self._is_stock:
                return self._new_requests(values, take)
            return values if hasattr(values, "__aiter__") else arg_to_iter(values)

        if START_ITEM in request.meta:
            values: Any = [request.meta[START_ITEM]]
        elif isinstance(given, Response):
            values = await versions.call(
                manager, "scrape_response", versions.for_manager(call), given, request, spider=self._spider
            )
        elif hasattr(manager, "_scrape_failure_async"):
            values = await manager._scrape_failure_async(call, given, request)
        else:
            values = await call(given, request)
        async for value in each(values):
            if (waiting := take(value)) is not None:
                await waiting

    def _call(self, given: Any, request: scrapy.Request) -> Any:
        if isinstance(given, Response):
            assert given.request is not None
            return (given.request.callback or self._spider._parse)(given, **given.request.cb_kwargs)
        given.request = request
        output = request.errback(given) if request.errback else given
        if isinstance(output, Failure):
            output.raiseException()
        return output

    async def _new_requests(self, values: Any, take: Callable[[Any], Any]) -> AsyncIterator[Any]:
        """Scrapy's own middlewares do nothing to an item, and nothing that counts to a second duplicate."""
        receivers = self._crawler.signals.receivers
        watchers = receivers(signals.request_scheduled) + receivers(signals.request_dropped)
        known, duplicates = self._known if all(map(_is_scrapys, watchers)) else (), 0
        try:
            async for value in each(values):
                if not isinstance(value, scrapy.Request):
                    if (waiting := take(value)) is not None:
                        await waiting
                elif not (value.url in known and _is_plain(value) and (duplicates := duplicates + 1) > 1):
                    yield value
        finally:
            if duplicates > 1:
                self._crawler.stats.inc_value("dupefilter/filtered", duplicates - 1)
                leave_out("duplicate", duplicates - 1)

    def _logged(self, error: Exception, request: scrapy.Request, given: Any) -> Exception | None:
        """Log it as Scrapy does. Returns it if it is the spider's own."""
        if isinstance(given, Failure) and not given.check(IgnoreRequest):
            line = self._engine.logformatter.download_error(given, request, self._spider)
            _log.log(
                *logformatter_adapter(line),
                extra={"spider": self._spider},
                exc_info=failure_to_exc_info(given),
            )
        if error is getattr(given, "value", None):
            return None
        versions.log_spider_error(self._engine.scraper, error, request, given)
        return None if isinstance(error, CloseSpider) else error

    def schedule(self, requests: list[scrapy.Request]) -> bool:
        """Give a page's requests to Scrapy's engine, and count those left out. True if any was offsite.

        Nothing may wait between this and the page's outcome. Then outcomes reach the job in the order in
        which the dupe filter saw them, so the job never has a page that left a link out without the page
        that queued it.
        """
        scheduler, stats = self._crawler.scheduler, self._crawler.stats
        if len(self._known) > MAX_KNOWN:
            self._known.clear()
        taken, duplicates, offsite = (
            scheduler.taken,
            scheduler.duplicates,
            stats.get_value("offsite/filtered", 0),
        )
        for request in requests:
            is_plain, before = self._remembers and _is_plain(request), scheduler.taken + scheduler.duplicates
            self._engine.crawl(request)
            if is_plain and scheduler.taken + scheduler.duplicates > before:
                self._known.add(request.url)
        duplicates, offsite = (
            scheduler.duplicates - duplicates,
            stats.get_value("offsite/filtered", 0) - offsite,
        )
        leave_out("duplicate", duplicates)
        leave_out("ignored", max(len(requests) - (scheduler.taken - taken) - duplicates - offsite, 0))
        leave_out("offsite", offsite)
        for stat, reason in _LEFT_OUT.items():
            total = stats.get_value(stat, 0)
            leave_out(reason, total - self._left_out[stat])
            self._left_out[stat] = total
        return bool(offsite)


class _Taking:
    """Owns the tasks in which one page's items pass the pipelines side by side, as they do in Scrapy."""

    def __init__(
        self, crawler: AdaptedCrawler, items: Items, trip: Trip, given: Any, for_coordinator: bool, skip: int
    ) -> None:
        self._crawler, self._items, self._trip, self._given, self._skip = crawler, items, trip, given, skip
        self._for_coordinator, self._is_direct = for_coordinator, items.are_unwatched()
        self._tasks: set[asyncio.Task[None]] = set()
        self._uncounted = 0

    def take(self, value: Any) -> Awaitable[None] | None:
        """Take one thing that was yielded. If it returns an awaitable, await that before the next."""
        trip = self._trip
        is_request = isinstance(value, scrapy.Request)
        if trip.is_gate and not is_request:
            return None
        if value is not None and (not is_request or value.dont_filter):  # a filter sees to the other requests
            trip.count += 1
            value = value if trip.count > self._skip else None
        if value is None:
            pass
        elif is_request:
            trip.outputs.append(value)  # type: ignore[union-attr]
        elif self._for_coordinator:
            trip.yields.rows.append(self._items.from_worker(value, self._given))
        elif self._is_direct:
            trip.yields.rows.append(self._items.line(value))
            self._uncounted += 1
        else:
            return self._start(value)
        return None

    async def _start(self, item: Any) -> None:
        if self._items.have_effects():
            self._trip.has_acted()
        if len(self._tasks) >= self._crawler.engine.scraper.concurrent_items:
            await asyncio.wait(self._tasks, return_when=asyncio.FIRST_COMPLETED)
        task = asyncio.create_task(self._items.process(item, self._given))
        self._tasks.add(task)
        task.add_done_callback(self._done)
        await asyncio.sleep(0)  # so that the pipelines have it before the callback can change it

    def _done(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self._crawler.signals.on_error(f"an item was lost to {error!r}")

    def cancel(self) -> None:
        """Give the items up."""
        for task in self._tasks:
            task.cancel()

    async def finish(self) -> None:
        """Wait for every item."""
        if self._uncounted:
            self._crawler.stats.inc_value("item_scraped_count", self._uncounted)
        if self._tasks:
            await asyncio.gather(*self._tasks, return_exceptions=True)
