"""A Scrapy spider as a Bombyx spider: the crawl's settings, its opening and its close."""

from __future__ import annotations

import asyncio
import logging
import math
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import scrapy
import scrapy.http.request
from scrapy import signals
from scrapy.settings import Settings
from scrapy.utils.log import get_scrapy_root_handler
from scrapy.utils.misc import load_object

from bombyx.base.errors import ConfigError, SpiderError
from bombyx.base.headers import Headers
from bombyx.base.logs import log
from bombyx.config import RunConfig
from bombyx.engine.coordinator.control import Control, current_control
from bombyx.engine.remote.copies import Watch
from bombyx.engine.worker.fetcher import Exchange
from bombyx.http.request import Request
from bombyx.http.response import Response
from bombyx.job.files import with_name
from bombyx.middlewares.retry import RetryMiddleware
from bombyx.report import Failure, Report
from bombyx.scrapy_adapter import (
    feeds,
    hazards,
    playwright,
    project,
    reactor,
    scheduler,
    settings,
    shortcuts,
    starts,
)
from bombyx.scrapy_adapter.attributes import Attributes
from bombyx.scrapy_adapter.crawler import AdaptedCrawler
from bombyx.scrapy_adapter.downloader import Downloader
from bombyx.scrapy_adapter.engine import Engine
from bombyx.scrapy_adapter.items import Items, row_of
from bombyx.scrapy_adapter.pages import GAVE, SHARED_CHANGED, Pages
from bombyx.scrapy_adapter.plan import Plan
from bombyx.scrapy_adapter.requests import Packer
from bombyx.scrapy_adapter.scraper import Scraper
from bombyx.scrapy_adapter.trips import TRIP, Yields, current_yields
from bombyx.scrapy_adapter.wire import JarInUse
from bombyx.spiders.context import current_counters, current_fetch
from bombyx.spiders.spider import Spider

_LIMITS = {
    "max_items": "closespider_itemcount",
    "max_pages": "closespider_pagecount",
    "max_seconds": "closespider_timeout",
}
_CLOSE_REASONS = _LIMITS | {"interrupted": "shutdown", "cancelled": "shutdown"}
_ERRORS = "scrapy_errors"
"""A counter of the errors that Scrapy only logs, and that belong to no page."""


class _NoRetries(RetryMiddleware):
    """Takes the place of Bombyx's own, since Scrapy's middleware decides."""

    def process_response(self, *_: Any) -> None:
        pass

    def process_error(self, *_: Any) -> None:
        pass


class _Passed:
    def process_item(self, line: Any, spider: ScrapySpider) -> Any:
        return spider.items.passed(line) if type(line) is dict and "token" in line else line


class _AsRow:
    def process_item(self, line: Any, spider: ScrapySpider) -> Any:
        return row_of(line)


class ScrapySpider(Spider):
    """A Scrapy spider, with its project's settings and components, for one run.

    `run_spider`, `crawl` and `stream` make one by themselves when they are given a Scrapy spider.

    Args:
        spider: A `scrapy.Spider` class, or an instance of one.
        given: Its settings, if they are not the project's as they stand.
        arguments: What the class is made with, as from `-a name=value`.
    """

    items: Items
    _plan: Plan
    keeps_feeds = False
    """Whether the project's feeds are written even if the crawl has an `output`."""
    takes_items = False
    """Whether it has feeds, pipelines or extensions. Known after `configure`."""
    is_resumed = False
    """The user has asked to go on with a job, so a finished one stays finished."""

    def __init__(
        self, spider: type[scrapy.Spider] | scrapy.Spider, given: Settings | None = None, /, **arguments: Any
    ) -> None:
        kind, instance = (spider, None) if isinstance(spider, type) else (type(spider), spider)
        reactor.install()
        if given is None:
            given = project.project_settings()
            if not logging.root.handlers or get_scrapy_root_handler():
                project.start_log(given, "WARNING")
        try:
            self._crawler = crawler = AdaptedCrawler(kind, given)
            self.__wrapped__ = spider = crawler.create_spider(arguments, instance)
        except Exception as error:
            raise SpiderError(f"{kind.__name__}() failed: {error!r}") from error
        settings.take_attributes(crawler.settings, spider)
        playwright.replace_handler(crawler.settings)
        settings.refuse(crawler.settings)
        self.name = spider.name
        # Scrapy's offsite middleware keeps the crawl on these. Bombyx only needs them to allow private hosts.
        self.allowed_domains = ["*", *settings.hosts_in(getattr(spider, "allowed_domains", None))]
        self._mapped = self.config = settings.to_config(crawler.settings)
        self._set_up(is_worker=False)

    def _set_up(self, is_worker: bool) -> None:
        self._is_worker, self._resumes, self._has_reactor = is_worker, False, False
        self._opening: asyncio.Task[None] | None = None
        self._closing: asyncio.Task[None] | None = None
        self._engine: Engine | None = None
        self._control: Control | None = None
        self._feeds: feeds.Feeds | None = None
        self._watch: Watch | None = None
        self._attributes: Attributes | None = None
        self._ticker: asyncio.TimerHandle | None = None
        self._errors: list[str] = []
        self._problems: list[str] = []
        self._source: AsyncIterator[Any] | None = None
        self._has_read_starts = False

    def __getstate__(self) -> dict[str, Any]:
        sent = {name: vars(self)[name] for name in ("__wrapped__", "_crawler", "_plan", "name")}
        return {"_first": reactor.InstalledOnArrival(), **sent}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._set_up(is_worker=True)

    @property
    def log_level(self) -> str | None:
        """The project's LOG_LEVEL, if it gives one."""
        theirs = self._crawler.settings
        return theirs["LOG_LEVEL"] if settings.is_set(theirs, "LOG_LEVEL") else None

    def configure(self, config: RunConfig) -> RunConfig:
        """Settle Scrapy's settings and Bombyx's, and put the project's pipelines and feeds first."""
        theirs = self._crawler.settings
        if hasattr(self, "_plan"):
            raise ConfigError("a ScrapySpider serves one run. Make another.")
        job = Path(with_name(config.job, self.name)).expanduser() if config.job else None
        if job and job == self._mapped.job and not (config.retry_failed or self.is_resumed):
            scheduler.prepare_folder(job.parent, job)
        self._resumes = bool(job and job.is_file() and job.stat().st_size)
        self._refuse_lost_state(config)
        if config.output and not self.keeps_feeds:
            settings.force(theirs, "FEEDS", {})
            settings.force(theirs, "FEED_URI", None)
        config = settings.take_config(theirs, config, self._mapped)
        cookies = "scrapy.downloadermiddlewares.cookies.CookiesMiddleware"
        settings.swap(theirs, "DOWNLOADER_MIDDLEWARES", cookies, JarInUse)
        settings.force(theirs, "SCHEDULER", scheduler.Scheduler)
        settings.force(theirs, "DOWNLOADER", Downloader)
        if feeds.declared(theirs):
            self._feeds = feeds.Feeds(
                self._crawler, job, lambda line: self.items.for_feed(line), self.open, self._end
            )
        is_staged = bool(self._feeds or theirs.getdict("ITEM_PIPELINES") or theirs.getdict("EXTENSIONS"))
        is_last = bool(config.key or config.item_pipelines)  # then the feeds must have what those leave
        self._plan = Plan(
            has_workers=config.distributed,
            own_accept=bool(config.impersonate) or "accept" in Headers(config.headers),
            own_proxy=bool(config.proxy or config.middlewares),
            has_feeds=bool(self._feeds) and not is_last,
            is_staged=is_staged or config.distributed,
            is_exact=not is_staged or is_last or bool(config.output or config.history),
        )
        written: list[Any] = [self._feeds] if self._feeds else []
        stages = [_AsRow(), *config.item_pipelines, *written] if is_last else [*written, _AsRow()]
        self.takes_items = is_staged or bool(config.item_pipelines)
        return config.replace(
            middlewares=[_NoRetries(), *config.middlewares],
            item_pipelines=[_Passed(), *stages] if self._plan.is_staged else config.item_pipelines,
        )

    def _refuse_lost_state(self, config: RunConfig) -> None:
        theirs = self._crawler.settings
        if scheduler.has_own_filter(theirs) and (config.distributed or self._resumes):
            raise ConfigError(
                "a DUPEFILTER_CLASS of the project's own works neither with workers nor after a resume."
            )
        if self._resumes:
            for kind in (
                type(self.__wrapped__),
                *map(load_object, settings.enabled(theirs, "ITEM_PIPELINES")),
            ):
                hazards.refuse_resume(kind)

    async def open(self) -> None:
        """Make and open the project's components, once in each process."""
        self._opening = self._opening or asyncio.create_task(self._open())
        await self._opening
        self._activate()

    def _activate(self) -> None:
        if active := getattr(scrapy.http.request, "_active_crawler", None):
            active.set(self._crawler)  # by which `await Request(...)` finds it

    async def _open(self) -> None:
        crawler, plan, theirs = self._crawler, self._plan, self._crawler.settings
        self._has_reactor = reactor.join()
        self._counters, self._own_fetch = current_counters.get({}), current_fetch.get(None)
        if self._is_worker:
            if plan.has_log:
                project.start_log(theirs, theirs["LOG_LEVEL"])
        else:
            self._control = current_control.get()
            plan.has_log = get_scrapy_root_handler() in logging.root.handlers
            plan.earlier = {k: n for k, n in self._counters.items() if k.startswith((GAVE, SHARED_CHANGED))}
        shortcuts.install()
        crawler.spider, crawler.signals.on_error = self.__wrapped__, self._note_error
        self._activate()
        try:
            crawler.make_extensions()
            self._packer = packer = Packer(crawler, self._failed, plan.has_workers)
            crawler.scheduler = scheduler.Scheduler(crawler, packer, self._control)
            crawler.engine = self._engine = engine = Engine(crawler, self._ask_to_stop)
        except Exception as error:
            raise ConfigError(f"Scrapy cannot make the project's components: {error!r}") from error
        engine.downloader.attach(crawler, self._fetch, plan)  # type: ignore[attr-defined]
        self.items = Items(crawler, packer, plan)
        if self._feeds:
            self._feeds.take_over(self._resumes)
        if plan.has_workers and not self._is_worker:
            hazards.refuse_split_signals(crawler)
            plan.sends_items = not self.items.are_unwatched() or plan.has_feeds
        scraper = Scraper(crawler, self.items, self._is_worker and plan.sends_items)
        self._pages = Pages(crawler, packer, scraper, self.count, plan.earlier, self._is_worker)
        starts.keep_start_requests(crawler.spider)
        self._early = Yields()
        current_yields.set(self._early)
        try:
            await engine.open(start=not self._is_worker)
        finally:
            self._early.is_open = False
            vars(crawler.spider).pop("start", None)
        project.skip_unread_log_lines()
        if self._control is None:
            return
        self._source, engine._start = engine._start, None
        self._control.keeps_open = lambda: engine.keeps_open(crawler.scheduler.taken)
        self._tick()
        if plan.has_workers:
            self._watch = Watch(self)
        else:
            self._attributes = Attributes(self, self.__wrapped__, {"state"} if theirs["JOBDIR"] else set())

    def _tick(self) -> None:
        assert self._control is not None
        self._ticker = asyncio.get_running_loop().call_later(0.05, self._tick)
        if not self._control.waiting and self._control.stopping.reason is None:
            self._crawler.signals.send_catch_log(signals.scheduler_empty)

    def _fetch(self, request: Request) -> Any:
        fetch = current_fetch.get(self._own_fetch)  # a thread's or a timer's call may have no context
        assert fetch is not None
        return fetch(request)

    def _note_error(self, message: str) -> None:
        self._errors.append(message)
        if self._is_worker:
            self.count(_ERRORS)
        elif self._closing is None:  # one at the close is mended by a resume, which closes again
            self._counters[_ERRORS] = self._counters.get(_ERRORS, 0) + 1

    def _ask_to_stop(self, reason: str) -> None:
        """The project has closed the spider. As in Scrapy, the pages in hand are finished first."""
        if self._control is None:
            self.stop(reason)
        elif reason != "finished" or self._control.pending or not self._has_read_starts:
            ours = next((name for name, theirs in _LIMITS.items() if theirs == reason), None)
            self._control.stopping.request(
                ours or reason, None if ours else f"it was stopped: {reason}", math.inf
            )
        else:
            self._control.keeps_open = lambda: False

    async def start_requests(self) -> AsyncIterator[list[Request]]:
        """Those of the spider's `start`."""
        assert self._control is not None and self._source is not None
        self._activate()
        async for requests in starts.read(
            self._crawler, self._source, self._packer, self._control, self._early
        ):
            self._after_start()
            yield requests
        self._after_start(last_look=True)
        self._has_read_starts = True

    def _after_start(self, last_look: bool = False) -> None:
        if self._attributes:
            self._attributes.note_changes(keep=False)
        if self._watch and (name := self._watch.changed(last_look=last_look)):
            raise SpiderError(
                f"the spider's attribute {name!r} changed after the workers had got their copies. "
                "Set it in __init__, or run it without workers."
            )

    async def around_attempt(self, request: Request, exchange: Exchange) -> Response:
        """Each try goes through Scrapy's downloader."""
        if self._is_worker and not (self._opening and self._opening.done()):
            self._opening = self._opening or asyncio.create_task(self._open())
            await asyncio.shield(self._opening)
        self._activate()
        return await self._pages.download(request, exchange)

    def parse(self, response: Response, **_: Any) -> AsyncIterator[Any]:
        """Run the request's Scrapy callback."""
        return self._scrape(response.request, None)

    def _failed(self, failure: Failure) -> AsyncIterator[Any]:
        assert failure.request is not None
        return self._scrape(failure.request, failure)

    async def _scrape(self, request: Request, failure: Failure | None) -> AsyncIterator[Any]:
        if self._is_worker:
            await self.open()
        self._activate()
        async for value in self._pages.scrape(request, failure):
            yield value
        if self._attributes and self._attributes.note_changes(keep=True):
            request.meta[TRIP].has_acted()
        if self._is_worker:
            for name, count in self._crawler.new_counts().items():
                self.count(name, count)

    async def close(self) -> None:
        """Close the project's components, unless that must wait until the feeds have had the last row."""
        if self._attributes and (name := self._attributes.unkept()) and self._resumes:
            self._problems.append(
                f"its attribute {name!r} began anew when the job was resumed, so rows may be missing or doubled. "
                "Start afresh, or keep such state in cb_kwargs or meta"
            )
        if self._feeds is None:
            await self._end()

    async def _end(self) -> None:
        self._closing = self._closing or asyncio.create_task(self._close())
        await self._closing

    async def _close(self) -> None:
        engine, control = self._engine, self._control
        if self._ticker:
            self._ticker.cancel()
        try:
            if engine is not None and control is not None:
                await self._close_engine(engine, control)
        finally:
            if self._has_reactor:
                await reactor.leave()

    async def _close_engine(self, engine: Engine, control: Control) -> None:
        crawler, earlier_errors = self._crawler, len(self._errors)
        self._activate()
        reason = control.stopping.reason or engine.idle_reason
        await engine.downloader.abandon()  # type: ignore[attr-defined]
        if self._plan.has_workers:
            for name, count in self._counters.items():
                if not name.startswith("_"):
                    crawler.stats.inc_value(name, count)
        if self._resumes and engine.scraper.itemproc.middlewares:
            log.warning("the project's pipelines began anew in this run, and saw only its items")
        crawler.signals.taps.pop(signals.item_scraped, None)
        await engine.shut(_CLOSE_REASONS.get(reason, reason))
        if errors := self._counters.get(_ERRORS):
            first = self._errors[0] if earlier_errors else "see the log"
            self._problems.append(f"the project's code failed {errors:g} times outside any page: {first}")
        if (late := self._errors[earlier_errors:]) and self._source:  # or it never opened, and has said why
            raise SpiderError(f"the spider did not close well: {late[0]}")
        for problem in self._problems:
            control.stopping.request("error", problem)

    async def finished(self, report: Report) -> None:
        """Close what a failed start has left open. After a whole crawl, the earlier feeds go."""
        await asyncio.wait([self._closing]) if self._closing else await self._end()
        if self._feeds and report.ok and report.finished:
            self._feeds.discard_earlier()
