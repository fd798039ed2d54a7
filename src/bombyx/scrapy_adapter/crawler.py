"""Scrapy's own `Crawler`, with the project's components, and with Bombyx where its engine would be."""

from __future__ import annotations

import pickle
from collections import Counter
from collections.abc import Awaitable, Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import scrapy
from pydispatch.dispatcher import getAllReceivers, liveReceivers
from scrapy.crawler import Crawler
from scrapy.extension import ExtensionManager
from scrapy.http import Response
from scrapy.settings import Settings
from scrapy.signalmanager import SignalManager
from scrapy.statscollectors import StatsCollector
from scrapy.utils.defer import deferred_from_coro
from scrapy.utils.misc import build_from_crawler, load_object
from twisted.internet.defer import Deferred, succeed
from twisted.python.failure import Failure

from bombyx.base.errors import SpiderError
from bombyx.scrapy_adapter.components import Components, refuse_signals
from bombyx.scrapy_adapter.project import project_settings


def _can_be_pickled(value: Any) -> bool:
    try:
        pickle.dumps(value)
    except Exception:
        return False
    return True


class _PortableSettings(Settings):
    """Settings for a worker. It reads again from the project what cannot be sent, such as a lambda."""

    def __getstate__(self) -> dict[str, Any]:
        sent = {name: each if _can_be_pickled(each) else None for name, each in self.attributes.items()}
        return {**vars(self), "attributes": sent}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if unsent := [name for name, each in self.attributes.items() if each is None]:
            project = project_settings()
            for name in unsent:
                if name not in project:
                    raise SpiderError(f"the setting {name} cannot be sent to a worker.")
                self.attributes[name] = project.attributes[name]


class _Signals(SignalManager):
    """Runs `check` when a handler is connected, since one that comes late might wait for ever."""

    check: Callable[[], None] | None = None

    def connect(self, receiver: Any, signal: Any, **kwargs: Any) -> None:
        super().connect(receiver, signal, **kwargs)
        if self.check is not None:
            self.check()


class Engine:
    """What `crawler.engine` can do without Scrapy's engine. Anything else is an error that names it."""

    def __init__(
        self,
        components: Components,
        download: Callable[[scrapy.Request], Awaitable[Response]],
        crawl: Callable[[scrapy.Request], None],
        stop: Callable[[str], None],
    ) -> None:
        self.download_async, self.crawl, self._stop = download, crawl, stop
        # `Crawler.get_item_pipeline` and its kin look here.
        self.downloader = SimpleNamespace(middleware=SimpleNamespace(middlewares=components.downloader))
        self.scraper = SimpleNamespace(
            spidermw=SimpleNamespace(middlewares=components.spider),
            itemproc=SimpleNamespace(middlewares=components.pipelines),
        )

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"crawler.engine.{name} is part of Scrapy's engine, which Bombyx does not run")

    def download(self, request: scrapy.Request) -> Deferred[Response]:
        """Fetch a request now."""
        return deferred_from_coro(self.download_async(request))

    def close_spider(self, spider: Any = None, reason: str = "cancelled", **_: Any) -> Deferred[None]:
        """Stop the crawl."""
        self._stop(reason)
        return succeed(None)

    async def close_spider_async(self, *, reason: str = "cancelled", **_: Any) -> None:
        """Stop the crawl."""
        self._stop(reason)


class AdaptedCrawler(Crawler):
    """Owns one process's settings, signals and stats. A copy for a worker has the settings alone."""

    def __init__(self, spidercls: type[scrapy.Spider], settings: Settings | None = None) -> None:
        super().__init__(spidercls, settings)
        self.settings.__class__ = _PortableSettings
        self.signals: _Signals = _Signals(self)
        self._sent: Counter[str] = Counter()

    def __reduce__(self) -> tuple[Any, ...]:
        return AdaptedCrawler, (self.spidercls,), {"settings": self.settings}

    def create_spider(self, arguments: dict[str, Any], instance: scrapy.Spider | None) -> scrapy.Spider:
        """Make the spider through its `from_crawler`, or pass an `instance` that exists through that."""
        kind = self.spidercls
        if instance is not None:

            def existing(_: type, *args: Any, **kwargs: Any) -> scrapy.Spider:
                if args or kwargs:
                    raise TypeError("its from_crawler() makes the spider, so give the class, not an instance")
                return instance

            kind = type(kind.__name__, (kind,), {"__new__": existing})
        self.spider = kind.from_crawler(self, **arguments)
        return self.spider

    def prepare(self) -> None:
        """Make what components expect to find, from settings that are now final."""
        self.stats: StatsCollector = load_object(self.settings["STATS_CLASS"])(self)
        for attribute, name in (
            ("logformatter", "LOG_FORMATTER"),
            ("request_fingerprinter", "REQUEST_FINGERPRINTER_CLASS"),
        ):
            setattr(self, attribute, build_from_crawler(load_object(self.settings[name]), self))

    def attach(self, components: Components, engine: Engine, has_workers: bool) -> None:
        """Let the project's code reach the components and the engine, and refuse handlers that cannot work."""
        self.signals.check = check = partial(refuse_signals, self.receivers, components, has_workers)
        check()
        self.extensions = ExtensionManager(*components.extensions, crawler=self)
        self.engine = engine  # type: ignore[assignment]
        self.settings.freeze()
        self.crawling = True

    def receivers(self, signal: object) -> list[Any]:
        """The handlers that are connected to a signal."""
        return list(liveReceivers(getAllReceivers(self, signal)))

    async def announce(self, signal: object, **arguments: Any) -> None:
        """Send a signal, and raise a handler's error: Scrapy only logs it, though the data may be short."""
        if self.receivers(signal):
            sent = await self.signals.send_catch_log_async(
                signal, spider=self.spider, dont_log=Exception, **arguments
            )
            for _, result in sent:
                if isinstance(error := result.value if isinstance(result, Failure) else result, Exception):
                    raise error

    def new_counts(self) -> dict[str, int]:
        """By how much each whole number in the stats has grown since the last call."""
        now = Counter({name: n for name, n in self.stats.get_stats().items() if type(n) is int})
        now.pop("request_depth_max", None)  # it is no sum
        grown, self._sent = now - self._sent, now
        return grown
