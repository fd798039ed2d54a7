"""Running a plan to its end: in the caller's event loop, or in one of its own."""

import asyncio
import signal
import threading
from collections.abc import Iterator, Mapping
from contextlib import AsyncExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from bombyx.base import system
from bombyx.base.errors import BombyxError, ConfigError
from bombyx.config import RunConfig, layered
from bombyx.engine.coordinator.crawl import Coordinator
from bombyx.engine.coordinator.plan import Ending, Plan
from bombyx.engine.coordinator.stopping import Stopping, exit_now, exit_soon
from bombyx.engine.main_guard import refuse_unguarded
from bombyx.spiders.scrapy_habits import refuse_scrapy_habits
from bombyx.spiders.spider import Spider, optional_hook, own_configs


def plan_for(
    spider: Spider | type[Spider],
    *layers: RunConfig | Mapping[str, Any] | None,
    below: Mapping[str, Any] | None = None,
) -> Plan:
    """The plan for a spider, with these settings laid over its own, and those over the ones `below`."""
    refuse_unguarded()
    spider = spider() if isinstance(spider, type) and issubclass(spider, Spider) else spider
    if not isinstance(spider, Spider):
        raise ConfigError(f"a crawl needs a Spider, not {spider!r}.")
    refuse_scrapy_habits(spider)
    if spider.start_urls is Spider.start_urls and type(spider).start_requests is Spider.start_requests:
        raise ConfigError(
            f"{type(spider).__name__} has nowhere to start. Give it start_urls or start_requests()."
        )
    config = layered(below, *own_configs(spider), *layers)
    configure = optional_hook(spider, "configure", "config")
    listed = spider.start_urls if isinstance(spider.start_urls, Path) else None
    return Plan(
        spider, layered(configure(config)) if configure else config, files=(("the URL list", listed),)
    )


async def drive(plan: Plan, stopping: Stopping) -> Ending:
    """Run it to its end. If this is cancelled, the crawl still closes cleanly first."""

    async def run() -> Ending:
        async with AsyncExitStack() as stack:
            return await Coordinator(plan, stopping, stack).run()

    task, cancelled = asyncio.create_task(run()), None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancelled = error
            stopping.cancel()
    ending = task.result()
    if cancelled is not None:
        raise cancelled
    return ending


@contextmanager
def _stopped_by_signals(stoppings: list[Stopping]) -> Iterator[None]:
    loop, timer = asyncio.get_running_loop(), None

    # Not the loop's own handlers: a second Ctrl-C must work even while a callback blocks the loop.
    def handle(number: int, _: object) -> None:
        nonlocal timer
        number = system.STOP_SIGNALS[signal.Signals(number)]
        if timer:
            exit_now(stoppings, number)
        timer = exit_soon(stoppings, number)
        for stopping in stoppings:
            loop.call_soon_threadsafe(stopping.by_signal, number)

    in_main = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, handle) for number in system.STOP_SIGNALS if in_main}
    try:
        yield
    finally:
        if timer:
            timer.cancel()
        for number, handler in before.items():
            signal.signal(number, handler)


def run_blocking(plan: Plan) -> Ending:
    """Run it on a loop of its own, stopping at Ctrl-C or SIGTERM."""
    (ending,) = run_side_by_side([plan])
    if isinstance(ending, BombyxError):
        raise ending
    return ending


def run_side_by_side(plans: list[Plan]) -> list[Ending | BombyxError]:
    """As `run_blocking`, for several at once. One that cannot start gives its error."""

    async def one(plan: Plan, stopping: Stopping) -> Ending | BombyxError:
        try:
            return await drive(plan, stopping)
        except BombyxError as error:
            return error

    async def main() -> list[Ending | BombyxError]:
        with _stopped_by_signals(stoppings := [Stopping() for _ in plans]):
            return await asyncio.gather(*map(one, plans, stoppings))

    with suppress(RuntimeError):
        asyncio.get_running_loop()
        raise ConfigError(
            "run_spider() cannot be used inside a running event loop. Use `await crawl(spider)`."
        )
    return system.run_loop(main())
