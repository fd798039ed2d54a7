"""Scrapy's own `Crawler`, made in two steps, and with signals whose handlers' errors are noticed."""

from __future__ import annotations

import pickle
from collections import Counter
from collections.abc import Callable
from typing import Any

import scrapy
from pydispatch.dispatcher import getAllReceivers, liveReceivers
from scrapy.crawler import Crawler
from scrapy.exceptions import StopDownload
from scrapy.settings import Settings
from scrapy.signalmanager import SignalManager
from scrapy.utils.log import get_scrapy_root_handler, install_scrapy_root_handler
from twisted.python.failure import Failure

from bombyx.base.errors import SpiderError
from bombyx.scrapy_adapter.project import project_settings
from bombyx.scrapy_adapter.settings import for_worker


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
        return {**vars(self), "attributes": sent, "frozen": False}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if unsent := [name for name, each in self.attributes.items() if each is None]:
            project = project_settings()
            for name in unsent:
                if name not in project:
                    raise SpiderError(f"the setting {name} cannot be sent to a worker.")
                self.attributes[name] = project.attributes[name]


class Signals(SignalManager):
    """Scrapy only logs a handler's error, though the data may be short for it. This tells `on_error` too."""

    def __init__(self, sender: Crawler) -> None:
        super().__init__(sender)
        self.on_error: Callable[[str], None] = lambda _: None
        self.taps: dict[object, Callable[..., None]] = {}
        """What hears of an async signal before its handlers do."""

    def receivers(self, signal: object) -> list[Any]:
        """The handlers that are connected to a signal."""
        return list(liveReceivers(getAllReceivers(self.sender, signal)))

    def send_catch_log(self, signal: Any, **kwargs: Any) -> Any:
        """As Scrapy's."""
        return self._noted(super().send_catch_log(signal, **kwargs), kwargs)

    async def send_catch_log_async(self, signal: Any, **kwargs: Any) -> Any:
        """As Scrapy's."""
        if signal in self.taps:
            self.taps[signal](**kwargs)
        return self._noted(await super().send_catch_log_async(signal, **kwargs), kwargs)

    def send_catch_log_deferred(self, signal: Any, **kwargs: Any) -> Any:
        """As Scrapy's."""
        if signal in self.taps:
            self.taps[signal](**kwargs)
        return super().send_catch_log_deferred(signal, **kwargs).addCallback(self._noted, kwargs)

    def _noted(self, results: list[Any], arguments: dict[str, Any]) -> list[Any]:
        for pair in results:
            receiver, result = pair if isinstance(pair, tuple) else (None, pair)
            error = result.value if isinstance(result, Failure) else result
            if isinstance(error, Exception) and not isinstance(
                error, (StopDownload, arguments.get("dont_log", ()))
            ):
                self.on_error(f"{getattr(receiver, '__qualname__', 'a signal handler')} raised {error!r}")
        return results


class AdaptedCrawler(Crawler):
    """Owns one process's settings, signals and stats. A copy for a worker has the settings alone.

    The settings are needed before there is an event loop, and the components are made once there is one.
    """

    signals: Signals
    scheduler: Any = None
    """What the engine is to use."""

    def __init__(self, spidercls: type[scrapy.Spider], settings: Settings | None = None) -> None:
        super().__init__(spidercls, settings)
        self.settings.__class__ = _PortableSettings
        self.signals = Signals(self)
        self._sent: Counter[str] = Counter()

    def __reduce__(self) -> tuple[Any, ...]:
        return AdaptedCrawler, (self.spidercls,), {"settings": self.settings}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        for_worker(self.settings)

    def create_spider(self, arguments: dict[str, Any], instance: scrapy.Spider | None) -> scrapy.Spider:
        """Make the spider, or pass an `instance` through its `from_crawler`. Then the add-ons have their say."""
        kind = self.spidercls
        if instance is not None:

            def existing(_: type, *args: Any, **kwargs: Any) -> scrapy.Spider:
                if args or kwargs:
                    raise TypeError("its from_crawler() makes the spider, so give the class, not an instance")
                return instance

            kind = type(kind.__name__, (kind,), {"__new__": existing})
        self.spider = kind.from_crawler(self, **arguments)
        self.addons.load_settings(self.settings)
        if get_scrapy_root_handler() is not None:
            install_scrapy_root_handler(self.settings)
        return self.spider

    def make_extensions(self) -> None:
        """Make the stats and the extensions, and freeze the settings."""
        self.addons.load_settings = lambda settings: None  # type: ignore[method-assign]
        self.crawling = self._started = True
        self._apply_settings()

    def new_counts(self) -> dict[str, int]:
        """By how much each whole number in the stats has grown since the last call."""
        now = Counter({name: n for name, n in self.stats.get_stats().items() if type(n) is int})
        now.pop("request_depth_max", None)  # it is no sum
        grown, self._sent = now - self._sent, now
        return grown
