"""A Scrapy spider's start requests, read no faster than the crawl needs them."""

import asyncio
import logging
from collections.abc import AsyncIterator
from typing import Any

import scrapy
from scrapy import signals
from scrapy.exceptions import CloseSpider
from twisted.python.failure import Failure

from bombyx.base.errors import StopCrawl
from bombyx.engine.coordinator.control import Control
from bombyx.http.request import Request
from bombyx.scrapy_adapter.crawler import AdaptedCrawler
from bombyx.scrapy_adapter.requests import START_ITEM, Packer, carrier
from bombyx.scrapy_adapter.scraper import each
from bombyx.scrapy_adapter.trips import Yields, current_yields


def keep_start_requests(spider: Any) -> None:
    """Have `start` read `start_requests`, if the spider has only that and its Scrapy no longer calls it."""
    has_only_that = type(spider).start.__module__.startswith("scrapy.") and hasattr(spider, "start_requests")
    if has_only_that and not hasattr(scrapy.Spider, "start_requests"):
        spider.start = lambda: each(spider.start_requests())


async def read(
    crawler: AdaptedCrawler, source: AsyncIterator[Any], packer: Packer, control: Control, early: Yields
) -> AsyncIterator[list[Request]]:
    """Those of `source`, after the `early` ones that were scheduled while the spider opened."""
    yield packer.pack(early.requests)
    stats = crawler.stats
    try:
        async for value in source:
            current_yields.set(yields := Yields())
            if isinstance(value, scrapy.Request):
                offsite = stats.get_value("offsite/filtered")
                crawler.engine.crawl(value)
                if (
                    stats.get_value("offsite/filtered") != offsite
                ):  # it is to fail by name when its turn comes
                    yields.requests.append((value, True))
            elif value is not None:
                yields.requests.append((carrier(START_ITEM, value), True))
            yields.is_open = False
            yield packer.pack(yields.requests)
    except CloseSpider as close:
        raise StopCrawl(close.reason) from None
    except Exception as error:
        logging.getLogger("scrapy.core.engine").exception("Error while reading start items and requests")
        crawler.signals.send_catch_log(
            signals.spider_error, failure=Failure(), response=None, spider=crawler.spider
        )
        stats.inc_value("spider_exceptions/count")
        stats.inc_value(f"spider_exceptions/{type(error).__name__}")
        while control.pending:  # as in Scrapy, the crawl goes on with those that it has
            await asyncio.sleep(0.05)
        raise
