"""Project code that would lose data in a resume or with workers, found before any of it runs."""

import inspect
from collections.abc import Iterator
from types import CodeType
from typing import Any

from scrapy import signals

from bombyx.base.errors import ConfigError
from bombyx.scrapy_adapter.crawler import AdaptedCrawler

_PAGE_SIGNALS = (
    *("request_scheduled", "request_dropped", "request_reached_downloader", "request_left_downloader"),
    *("headers_received", "bytes_received", "response_downloaded", "response_received", "spider_error"),
)
_CRAWL_SIGNALS = (
    "item_scraped",
    "item_dropped",
    "item_error",
    "spider_idle",
    "spider_closed",
    "engine_stopped",
)
_ONCE_A_RUN = {"__init__", "open_spider", "close_spider", "spider_opened", "spider_closed", "closed"}
_REPLACING_MODES = {"w", "wb", "wt", "w+", "w+b", "wb+"}


def _methods(kind: Any) -> Iterator[CodeType]:
    """The code of the methods that do not come from Scrapy."""
    for base in getattr(kind, "__mro__", ()):
        for member in () if base.__module__.startswith("scrapy.") else vars(base).values():
            function = getattr(member, "__func__", member)
            if inspect.isfunction(function) and inspect.isfunction(function := inspect.unwrap(function)):
                yield function.__code__


def refuse_resume(kind: Any) -> None:
    """Raise ConfigError if a class writes a file anew in each run, which would lose the earlier rows."""
    for code in _methods(kind):
        if code.co_name in _ONCE_A_RUN and "open" in code.co_names and _REPLACING_MODES & set(code.co_consts):
            raise ConfigError(
                f"cannot resume: {kind.__name__}.{code.co_name} replaces a file, which would then have this "
                "run's rows alone. Have it add to the file, or start afresh."
            )


def refuse_split_signals(crawler: AdaptedCrawler) -> None:
    """Raise ConfigError for a handler that would not be called where its state is, were there workers."""
    engine = crawler.engine
    in_workers = set(
        map(id, (*engine.downloader.middleware.middlewares, *engine.scraper.spidermw.middlewares))
    )
    for name in _PAGE_SIGNALS + _CRAWL_SIGNALS:
        for receiver in crawler.signals.receivers(getattr(signals, name)):
            owner = getattr(receiver, "__self__", None)
            only_counts = type(owner).__name__ in ("CoreStats", "RobotsTxtMiddleware")
            if (name in _PAGE_SIGNALS) != (id(owner) in in_workers) and not only_counts:
                raise ConfigError(
                    f"{getattr(receiver, '__qualname__', receiver)} waits for the signal {name}, which would "
                    "be sent in another process. Run it without workers."
                )
