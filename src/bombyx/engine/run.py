"""The ways to run a spider."""

from __future__ import annotations

import asyncio
import os
import signal
import threading
from collections.abc import AsyncGenerator, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import msgspec

from bombyx.base.errors import BombyxError, ConfigError, SpiderError
from bombyx.base.items import Item
from bombyx.base.logs import log
from bombyx.base.system import run_loop
from bombyx.config import RunConfig, layered
from bombyx.engine.main_guard import refuse_unguarded
from bombyx.report import Report
from bombyx.spiders.spider import Spider

if TYPE_CHECKING:
    from bombyx.engine.coordinator.crawl import Coordinator


def coordinator_for(
    spider: Spider | type[Spider], config: RunConfig | None, settings: Mapping[str, Any], **parts: Any
) -> Coordinator:
    from bombyx.engine.coordinator.crawl import Coordinator  # only now, so that `import bombyx` stays quick

    refuse_unguarded()
    spider = spider() if isinstance(spider, type) and issubclass(spider, Spider) else spider
    if not isinstance(spider, Spider):
        raise ConfigError(f"a crawl needs a Spider, not {spider!r}.")
    if spider.start_urls is Spider.start_urls and type(spider).start_requests is Spider.start_requests:
        raise ConfigError(
            f"{type(spider).__name__} has nowhere to start. Give it start_urls or start_requests()."
        )
    return Coordinator(spider, layered(spider.config, config, settings), **parts)


async def drive(coordinator: Coordinator) -> Report:
    """Run it to its end. If this is cancelled, the crawl still closes cleanly first."""
    task = asyncio.create_task(coordinator.run())
    cancelled = None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancelled = error
            coordinator.cancel()
    report = task.result()
    if cancelled is not None:
        raise cancelled
    return report


def concluded(coordinator: Coordinator, report: Report) -> Report:
    """Log what went wrong, and raise what the caller must not miss."""
    error = coordinator.stopping.error
    if error is not None and (coordinator.config.fail_fast or isinstance(error, ConfigError | SpiderError)):
        raise error
    for group in report.failure_groups:
        example = group.example
        log.error(
            "failed", count=group.count, reason=example.reason, error=example.message, example=example.url
        )
    fields: dict[str, Any] = {"pages": report.pages, "items": report.items, "reason": report.reason}
    if report.job and not report.finished:
        fields["resume"] = f"run it again with job={report.job!r}"
    if report.ok:
        log.info("crawl ended", **fields)
    else:
        log.warning(f"crawl not ok: {'; '.join(report.problems)}", **fields)
    for selector, place in report.unmatched_selectors.items():
        log.info("a selector never matched", selector=selector, at=place)
    return report


async def crawl(spider: Spider | type[Spider], config: RunConfig | None = None, **settings: Any) -> Report:
    """Run a spider in the running event loop. Keywords are `RunConfig` settings."""
    coordinator = coordinator_for(spider, config, settings)
    return concluded(coordinator, await drive(coordinator))


async def stream(
    spider: Spider | type[Spider], config: RunConfig | None = None, **settings: Any
) -> AsyncGenerator[Item, None]:
    """Yield a spider's items as they come. At the end, raises `BombyxError` if the crawl was not ok."""
    from bombyx.engine.coordinator.stream import Feed

    feed = Feed()
    coordinator = coordinator_for(spider, config, settings, feed=feed)
    task = asyncio.create_task(drive(coordinator))
    task.add_done_callback(lambda _: feed.changed.set())
    try:
        while feed.lines or not task.done():
            if feed.lines:
                try:
                    yield msgspec.json.decode(feed.lines[0])
                finally:
                    feed.taken()
            else:
                feed.changed.clear()
                await feed.changed.wait()
    finally:
        if not task.done():
            coordinator.cancel()
            await asyncio.wait([task])
    report = concluded(coordinator, task.result())
    if not report.ok:
        examples = [f"{group.example.url}: {group.example.message}" for group in report.failure_groups[:1]]
        raise BombyxError(f"the crawl was not ok: {'; '.join(report.problems + examples)}")


@contextmanager
def _stopped_by_signals(coordinator: Coordinator) -> Iterator[None]:
    loop, heard = asyncio.get_running_loop(), False

    # Not the loop's own handlers: a second Ctrl-C must work even while a callback blocks the loop.
    def handle(number: int, _: object) -> None:
        nonlocal heard
        if heard:
            coordinator.abandon()
            os._exit(128 + number)
        heard = True
        loop.call_soon_threadsafe(coordinator.stopping.by_signal, number)

    in_main = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM) if in_main}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def run_blocking(coordinator: Coordinator) -> Report:
    """Run it on a loop of its own, stopping at Ctrl-C or SIGTERM."""

    async def main() -> Report:
        with _stopped_by_signals(coordinator):
            return await drive(coordinator)

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        raise ConfigError(
            "run_spider() cannot be used inside a running event loop. Use `await crawl(spider)`."
        )
    return run_loop(main())


def run_spider(spider: Spider | type[Spider], config: RunConfig | None = None, **settings: Any) -> Report:
    """Run a spider to its end, or to the first Ctrl-C or SIGTERM. Keywords are `RunConfig` settings."""
    coordinator = coordinator_for(spider, config, settings)
    return concluded(coordinator, run_blocking(coordinator))
