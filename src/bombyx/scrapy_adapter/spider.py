"""A Scrapy spider as a Bombyx spider."""

from __future__ import annotations

import asyncio
import datetime
import logging
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import scrapy
from scrapy import signals
from scrapy.exceptions import CloseSpider
from scrapy.http import Response as ScrapyResponse
from scrapy.http.request import _active_crawler
from scrapy.spiders import SitemapSpider
from scrapy.utils.misc import load_object

from bombyx.base.errors import ConfigError, HttpError, SpiderError, StopCrawl
from bombyx.base.headers import Headers
from bombyx.base.logs import log
from bombyx.config import RunConfig
from bombyx.engine.remote.copies import Watch
from bombyx.http.request import Request
from bombyx.http.response import Response
from bombyx.middlewares.retry import RetryMiddleware
from bombyx.report import Failure, Report
from bombyx.scrapy_adapter import components, feeds, hazards, settings, shortcuts, wire
from bombyx.scrapy_adapter.attributes import Attributes
from bombyx.scrapy_adapter.choices import Choices
from bombyx.scrapy_adapter.crawler import AdaptedCrawler, Engine
from bombyx.scrapy_adapter.downloader import VISIT, Downloader, current_visit
from bombyx.scrapy_adapter.items import Items
from bombyx.scrapy_adapter.project import project_settings
from bombyx.scrapy_adapter.requests import Packer
from bombyx.scrapy_adapter.scraper import Scraper
from bombyx.spiders.spider import Spider

_CLOSE_REASONS = {
    "max_items": "closespider_itemcount",
    "max_pages": "closespider_pagecount",
    "max_seconds": "closespider_timeout",
    "interrupted": "shutdown",
    "cancelled": "shutdown",
}


class _Middleware(RetryMiddleware):
    """Hands each try to this process's `Downloader`. Being a RetryMiddleware, it replaces the default one."""

    async def process_request(self, request: Request, spider: ScrapySpider) -> Response | None:
        return await (await spider.downloader()).process_request(request)

    async def process_response(self, response: Response, spider: ScrapySpider) -> None:  # type: ignore[override]
        await (await spider.downloader()).process_response(response)

    async def process_error(self, error: HttpError, request: Request, spider: ScrapySpider) -> Any:  # type: ignore[override]
        return await (await spider.downloader()).process_error(error, request)


class _Pipeline:
    """Hands each item to the project's pipelines."""

    def process_item(self, item: Any, spider: ScrapySpider) -> Any:
        return spider.items.process(item)


class ScrapySpider(Spider):
    """A Scrapy spider, with its project's settings, middlewares and pipelines, for one run.

    `run_spider`, `crawl` and `stream` make one by themselves when they are given a Scrapy spider.

    Args:
        spider: A `scrapy.Spider` class, or an instance of one.
        arguments: What the class is made with, as from `-a name=value`.
    """

    items: Items
    """The way to the project's pipelines, from `configure` on."""

    def __init__(self, spider: type[scrapy.Spider] | scrapy.Spider, /, **arguments: Any) -> None:
        kind, instance = (spider, None) if isinstance(spider, type) else (type(spider), spider)
        hazards.refuse_reactor(kind)
        project = project_settings()
        try:
            self._crawler = crawler = AdaptedCrawler(kind, project)
            self.__wrapped__ = spider = crawler.create_spider(arguments, instance)
            crawler.addons.load_settings(crawler.settings)
        except Exception as error:
            raise SpiderError(f"{kind.__name__}() failed: {error!r}") from error
        if isinstance(spider, SitemapSpider):  # or it waits to hear of robots.txt from Scrapy's middleware
            crawler.signals.disconnect_all(signals.robots_parsed)
            spider._obey_robotstxt = False
        settings.take_attributes(crawler.settings, spider)
        self._not_needed = settings.audit(crawler.settings)
        self.name = spider.name
        # Scrapy's offsite middleware keeps the crawl on these. Bombyx only needs them to allow private hosts.
        self.allowed_domains = ["*", *settings.hosts_in(getattr(spider, "allowed_domains", None))]
        self._mapped = self.config = settings.to_config(crawler.settings, self.name)
        self._scheduled: list[scrapy.Request] | None = []
        self._opening: asyncio.Task[None] | None = None
        self._watch: Watch | None = None
        self._attributes: Attributes | None = None
        self._is_worker = self._is_open = self._resumes = False

    def __getstate__(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in ("__wrapped__", "_crawler", "_choices", "name")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(
            state, _scheduled=None, _opening=None, _attributes=None, _is_worker=True, _is_open=False
        )

    def configure(self, config: RunConfig) -> RunConfig:
        """Make the project's components for these settings, and put them first in the chains."""
        theirs = self._crawler.settings
        if theirs.frozen:
            raise ConfigError("a ScrapySpider serves one run. Make another.")
        fields = theirs.getdictorlist("FEED_EXPORT_FIELDS") or None
        files: list[Any] = []
        self._resumes = (job := Path(config.job or "")).is_file() and job.stat().st_size > 0
        if self._resumes:
            pipelines = map(load_object, components.enabled(theirs, "ITEM_PIPELINES"))
            for kind in (type(self.__wrapped__), *pipelines):
                hazards.refuse_resume(kind)
        if not config.output:
            files, fields = feeds.outputs(theirs, self.__wrapped__, self._resumes)
        elif feeds.declared(theirs):
            self._not_needed.append("FEEDS")
        config = settings.take_config(theirs, config, self._mapped)
        self._choices = Choices(
            has_workers=config.distributed,
            has_cache=config.cache is not None,
            has_outputs=bool(config.output or config.item_pipelines or files),
            fields=fields,
            accepts_anything=not config.impersonate and "accept" not in Headers(config.headers),
        )
        self._assemble()
        self._choices = self._choices._replace(in_envelopes=self.items.is_needed())
        return config.replace(
            middlewares=[_Middleware(), *config.middlewares],
            item_pipelines=[*[_Pipeline()] * self._choices.in_envelopes, *config.item_pipelines, *files],
        )

    def _assemble(self) -> None:
        crawler, choices = self._crawler, self._choices
        crawler.spider = self.__wrapped__
        crawler.prepare()
        shortcuts.install()
        self._components = made = components.build(crawler, self._is_worker)
        crawler.attach(made, Engine(made, self._download, self._schedule, self.stop), choices.has_workers)
        packer = Packer(crawler, self._failed)
        self.items = Items(crawler, made.pipelines, packer, choices)
        self._downloader = Downloader(crawler, made, packer, choices)
        self._scraper = Scraper(crawler, made.spider, packer, self.items, choices.has_workers, self.stop)

    async def open(self) -> None:
        """Open the pipelines, and send `spider_opened`."""
        if self._not_needed:
            log.warning("these Scrapy settings are not needed", settings=",".join(self._not_needed))
        if (logger := logging.getLogger(self.name)).level == logging.NOTSET:
            logger.setLevel(logging.getLogger("bombyx").level)  # `self.logger` is as loud as `self.log`
        crawler = self._crawler
        _active_crawler.set(crawler)  # by which `await Request(...)` finds it
        crawler.stats.set_value("start_time", datetime.datetime.now(datetime.UTC))
        try:
            await self.items.open()
            self._is_open = True
            await crawler.announce(signals.spider_opened)
            await crawler.announce(signals.engine_started)
        except CloseSpider as close:
            raise StopCrawl(close.reason) from None
        if self._choices.has_workers:
            self._watch = Watch(self)
        else:
            self._attributes = Attributes(self, self.__wrapped__)

    async def downloader(self) -> Downloader:
        """This process's own. A worker makes it, and its middlewares, on first use."""
        if not self._is_open and self._is_worker:
            self._opening = self._opening or asyncio.create_task(self._open_worker())
            await asyncio.shield(self._opening)
        _active_crawler.set(self._crawler)
        return self._downloader

    async def _open_worker(self) -> None:
        self._assemble()
        await self._crawler.announce(signals.spider_opened)
        self._is_open = True

    async def start_requests(self) -> AsyncIterator[Request | None]:
        """Those of the spider's `start` or `start_requests`."""
        assert self._scheduled is not None
        async for request in self._scraper.start(self._scheduled):
            self._after_start()
            yield request
        self._scheduled = None
        self._after_start(last_look=True)

    def _after_start(self, last_look: bool = False) -> None:
        if self._attributes:
            self._attributes.note_changes(keep=False)
        if self._watch and (name := self._watch.changed(last_look=last_look)):
            raise SpiderError(
                f"the spider's attribute {name!r} changed after the workers had got their copies. "
                "Set it in __init__, or run it without workers."
            )

    async def parse(self, response: Response, **_: Any) -> AsyncIterator[Any]:
        """Run the request's Scrapy callback."""
        async for value in self._scraper.scrape(response.meta[VISIT], self._choices.in_envelopes):
            yield value
        if self._attributes:
            self._attributes.note_changes(keep=True)
        if self._is_worker:
            for name, count in self._crawler.new_counts().items():
                self.count(name, count)

    async def _failed(self, failure: Failure) -> AsyncIterator[Any]:
        assert failure.request is not None
        visit = (await self.downloader()).visit(failure.request)
        if visit.is_scraped:  # it is the callback that failed, which Scrapy tells no errback
            return
        visit.has_failed = True
        if not isinstance(visit.result, ScrapyResponse | Exception):
            visit.result = wire.exception_for(failure.reason, failure.message)
        async for value in self.parse(Response(failure.url, request=failure.request)):
            yield value

    def _schedule(self, request: scrapy.Request) -> None:
        visit = current_visit.get(None)
        waiting = self._scheduled if visit is None or visit.is_over else visit.scheduled
        if waiting is None:
            raise SpiderError("crawler.engine.crawl() works only at the start, or while a page is handled.")
        waiting.append(request)

    async def _download(self, request: scrapy.Request) -> ScrapyResponse:
        return await self._downloader.download(request, self.fetch)

    async def close(self) -> None:
        """Close the pipelines."""
        if self._attributes and (name := self._attributes.unkept()) and self._resumes:
            self.stop(
                f"its attribute {name!r} began anew when the job was resumed, so rows may be missing or doubled. "
                "Start afresh, or keep such state in cb_kwargs or meta"
            )
        await self.items.close()

    async def finished(self, report: Report) -> None:
        """Send `spider_closed`, with the stats of the whole crawl."""
        if not self._is_open:
            return
        crawler, stats, now = self._crawler, self._crawler.stats, datetime.datetime.now(datetime.UTC)
        crawler.crawling = self._is_open = False
        if self._choices.has_workers:
            for name, count in report.counters.items():
                stats.inc_value(name, count)
        if self._resumes and self._components.pipelines:
            log.warning("the project's pipelines began anew in this run, and saw only its items")
        reason = _CLOSE_REASONS.get(report.reason, report.reason)
        elapsed = (now - stats.get_value("start_time", now)).total_seconds()
        stats.update(finish_time=now, finish_reason=reason, elapsed_time_seconds=elapsed)
        if report.items:
            stats.max_value("item_scraped_count", report.items)
        await crawler.announce(signals.spider_closed, reason=reason, error=not report.ok)
        await crawler.announce(signals.engine_stopped)
