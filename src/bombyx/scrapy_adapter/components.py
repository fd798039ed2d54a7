"""The project's middlewares, pipelines and extensions: making them, and refusing what cannot work."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import scrapy
from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.exceptions import NotConfigured
from scrapy.settings import BaseSettings
from scrapy.utils.conf import build_component_list
from scrapy.utils.defer import maybe_deferred_to_future
from scrapy.utils.deprecate import argument_is_required
from scrapy.utils.misc import build_from_crawler, load_object
from twisted.internet.defer import Deferred

from bombyx.base.errors import ConfigError
from bombyx.scrapy_adapter.hazards import refuse_reactor

# Scrapy's parts whose work Bombyx does, or which watch an engine that is not there.
_REPLACED = {
    "scrapy.downloadermiddlewares.httpcache.HttpCacheMiddleware",
    "scrapy.downloadermiddlewares.httpcompression.HttpCompressionMiddleware",
    "scrapy.downloadermiddlewares.httpproxy.HttpProxyMiddleware",
    "scrapy.downloadermiddlewares.robotstxt.RobotsTxtMiddleware",
    "scrapy.extensions.corestats.CoreStats",
    "scrapy.extensions.event_loop_lag.EventLoopLagMonitor",
    "scrapy.extensions.feedexport.FeedExporter",
    "scrapy.extensions.logstats.LogStats",
    "scrapy.extensions.memdebug.MemoryDebugger",
    "scrapy.extensions.memusage.MemoryUsage",
    "scrapy.extensions.remote_control.RemoteControl",
    "scrapy.extensions.telnet.TelnetConsole",
    "scrapy.extensions.throttle.AutoThrottle",
}
_COOKIES = "scrapy.downloadermiddlewares.cookies.CookiesMiddleware"

ITEM_SIGNALS = ("item_scraped", "item_dropped", "item_error")
_PAGE_SIGNALS = ("request_scheduled", "response_downloaded", "response_received", "spider_error")
_END_SIGNALS = ("spider_closed", "engine_stopped")
_UNSENT_SIGNALS = (
    *("spider_idle", "scheduler_empty", "request_dropped", "request_reached_downloader"),
    *("request_left_downloader", "headers_received", "bytes_received", "robots_parsed"),
    *("feed_slot_closed", "feed_exporter_closed", "feed_slots_initialized"),
)


class JarInUse:
    """Stands where Scrapy's cookie middleware would, for Bombyx's jar, which survives a resume."""

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> JarInUse:
        """Raises NotConfigured if cookies are off."""
        if not crawler.settings.getbool("COOKIES_ENABLED"):
            raise NotConfigured
        return cls()

    def process_request(self, request: scrapy.Request) -> None:
        """As in Scrapy, the jar's cookies take the place of a Cookie header."""
        if not request.meta.get("dont_merge_cookies"):
            request.headers.pop(b"Cookie", None)


class Components(NamedTuple):
    """One process's instances, each kind in the project's order."""

    downloader: list[Any]
    spider: list[Any]
    pipelines: list[Any]
    extensions: list[Any]


def is_scrapys(component: Any) -> bool:
    """Whether it comes with Scrapy, as opposed to the project or a plugin."""
    return type(component).__module__.startswith("scrapy.")


def enabled(settings: BaseSettings, setting: str) -> list[Any]:
    """The classes, or their paths, that a setting such as ITEM_PIPELINES turns on, in order."""
    try:
        return build_component_list(settings.get_component_priority_dict_with_base(setting))
    except Exception as error:
        raise ConfigError(f"cannot read {setting}: {error}") from error


def build(crawler: Crawler, in_worker: bool) -> Components:
    """Make the enabled components. Pipelines and extensions exist once in a crawl, so a worker has none."""

    def made(setting: str) -> Iterator[Any]:
        for path in enabled(crawler.settings, setting):
            name = f"{path.__module__}.{path.__name__}" if isinstance(path, type) else path
            if name not in _REPLACED:
                try:
                    refuse_reactor(kind := JarInUse if name == _COOKIES else load_object(path))
                    yield build_from_crawler(kind, crawler)
                except NotConfigured:
                    pass
                except ConfigError:
                    raise
                except Exception as error:
                    raise ConfigError(f"cannot make {name}, of {setting}: {error!r}") from error

    extensions = [] if in_worker else list(made("EXTENSIONS"))
    downloader, spider = list(made("DOWNLOADER_MIDDLEWARES")), list(made("SPIDER_MIDDLEWARES"))
    return Components(downloader, spider, [] if in_worker else list(made("ITEM_PIPELINES")), extensions)


def refuse_signals(
    receivers: Callable[[object], list[Any]], components: Components, has_workers: bool
) -> None:
    """Raise ConfigError for a handler that would never be called, or not where its state is."""
    middlewares = set(map(id, components.downloader + components.spider))
    for name in (*_UNSENT_SIGNALS, *((*_PAGE_SIGNALS, *ITEM_SIGNALS, *_END_SIGNALS) if has_workers else ())):
        for receiver in receivers(getattr(signals, name)):
            what = f"{getattr(receiver, '__qualname__', receiver)} waits for the signal {name}"
            if name in _UNSENT_SIGNALS:
                raise ConfigError(f"{what}, which Bombyx does not send. Run this spider with Scrapy.")
            if (name in _PAGE_SIGNALS) != (id(getattr(receiver, "__self__", None)) in middlewares):
                raise ConfigError(f"{what}, which would be sent in another process. Run it without workers.")


def hooks(components: list[Any], name: str, spider: scrapy.Spider) -> list[Callable[..., Any]]:
    """The components' methods of this name. One that still takes the spider is given it."""
    methods = [getattr(component, name) for component in components if hasattr(component, name)]
    return [_with_spider(each, spider) if argument_is_required(each, "spider") else each for each in methods]


def _with_spider(method: Callable[..., Any], spider: scrapy.Spider) -> Callable[..., Any]:
    return partial(method, spider=spider)


async def awaited(result: Any) -> Any:
    """What a hook's result stands for, be it a plain value, a coroutine or a Deferred."""
    if isinstance(result, Deferred):
        return await maybe_deferred_to_future(result)
    # To await a request would fetch it.
    return await result if inspect.isawaitable(result) and not isinstance(result, scrapy.Request) else result
