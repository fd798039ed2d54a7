"""Scrapy's own engine, without its loop. It opens and closes the components, and is what they talk to."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from scrapy import signals
from scrapy.core.engine import ExecutionEngine
from scrapy.exceptions import CloseSpider, DontCloseSpider
from twisted.internet.defer import succeed
from twisted.python.failure import Failure

from bombyx.scrapy_adapter import versions
from bombyx.scrapy_adapter.crawler import AdaptedCrawler


class Engine(ExecutionEngine):
    """Whoever asks it to close is passed on to `ask_to_stop`, since only Bombyx knows when that is safe."""

    crawler: AdaptedCrawler

    def __init__(self, crawler: AdaptedCrawler, ask_to_stop: Callable[[str], None]) -> None:
        super().__init__(crawler, *([] if hasattr(ExecutionEngine, "state") else [lambda _: None]))
        self._ask_to_stop = ask_to_stop
        self._has_started = asyncio.Event()
        self._until_stopped: asyncio.Future[None] | None = None
        self._asked: dict[str, Any] = {}
        """The arguments of the first call to close it."""
        self._idle_after = (-1, 0.0)
        self.idle_reason = "finished"
        """The reason for closing that a handler of `spider_idle` gave."""
        self.is_closing = False

    async def open(self, start: bool) -> None:
        """Open the spider and the components, and with `start` send `engine_started`."""
        await versions.call(self, "open_spider", spider=self.crawler.spider)
        if start:
            self._until_stopped = asyncio.ensure_future(versions.call(self, "start"))
            self._until_stopped.add_done_callback(lambda _: self._has_started.set())
            await self._has_started.wait()

    def _start_request_processing(self) -> Any:
        self._has_started.set()
        return None if versions.HAS_DEFERREDS else asyncio.sleep(0)

    def _start_scheduled_requests(self) -> None:
        pass

    def keeps_open(self, scheduled: int) -> bool:
        """Send `spider_idle`, as often as Scrapy does. `scheduled` is how many requests there have been."""
        if self.downloader.active or self.scraper.slot.itemproc_size:  # type: ignore[union-attr]
            return True
        if scheduled == self._idle_after[0] and time.monotonic() < self._idle_after[1]:
            return True
        self.signals.send_catch_log(signals.scheduler_empty)
        expected = (DontCloseSpider, CloseSpider)
        results = self.signals.send_catch_log(signals.spider_idle, spider=self.spider, dont_log=expected)
        raised = [result.value for _, result in results if isinstance(result, Failure)]
        if any(isinstance(each, DontCloseSpider) for each in raised):
            self._idle_after = (scheduled, time.monotonic() + self._SLOT_HEARTBEAT_INTERVAL)
            return True
        self.idle_reason = next((each.reason for each in raised if isinstance(each, CloseSpider)), "finished")
        return False

    async def shut(self, reason: str) -> None:
        """Close the components and send `spider_closed`. The `reason` stands unless the project gave one."""
        self.is_closing = True
        self._asked = self._asked or {"reason": reason}
        pipelines, name = (
            self.scraper.itemproc,
            "close_spider" if versions.HAS_DEFERREDS else "close_spider_async",
        )
        if close := getattr(pipelines, name, None):
            setattr(pipelines, name, versions.for_manager(partial(self._noting_errors, close)))
        await versions.call(self, "close")
        if self._until_stopped is not None:
            await self._until_stopped
        self.crawler.crawling = False

    async def _noting_errors(self, close: Callable[..., Any], *arguments: Any) -> None:
        """Scrapy only logs that a pipeline did not close, though that is where many save their items."""
        try:
            await versions.awaited(close(*arguments))
        except Exception as error:
            self.crawler.signals.on_error(f"a pipeline's close_spider raised {error!r}")
            raise

    def _ask(self, **arguments: Any) -> None:
        self._asked = self._asked or arguments
        self._ask_to_stop(arguments["reason"])

    if versions.HAS_DEFERREDS:

        def close_spider(self, spider: Any, reason: str = "cancelled") -> Any:  # type: ignore[override]
            """As Scrapy's, but it does not wait."""
            if self.is_closing:
                return super().close_spider(spider, **self._asked)
            return succeed(self._ask(reason=reason))  # type: ignore[func-returns-value]

        def stop(self) -> Any:  # type: ignore[override]
            """As Scrapy's, but it does not wait."""
            return super().stop() if self.is_closing else self.close_spider(self.spider, "shutdown")

    async def close_spider_async(self, *, reason: str = "cancelled", **more: Any) -> None:
        """As Scrapy's, but it does not wait."""
        if self.is_closing:
            await super().close_spider_async(**self._asked)
        else:
            self._ask(reason=reason, **more)

    async def stop_async(self, **more: Any) -> None:
        """As Scrapy's, but it does not wait."""
        if self.is_closing:
            await super().stop_async(**more)
        else:
            self._ask(reason="shutdown")
