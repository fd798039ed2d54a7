"""The ways to run a spider."""

import asyncio
from collections.abc import AsyncGenerator
from typing import TYPE_CHECKING, Any, TypeAlias

import msgspec

from bombyx.base.errors import BombyxError, ConfigError, SpiderError
from bombyx.base.items import Item
from bombyx.base.logs import log
from bombyx.config import RunConfig
from bombyx.engine.coordinator.plan import Ending
from bombyx.engine.coordinator.stopping import Stopping
from bombyx.engine.run import drive, plan_for, run_blocking
from bombyx.outputs.stream import Reader
from bombyx.report import Report
from bombyx.scrapy_adapter import is_scrapy_spider
from bombyx.spiders.spider import Spider

if TYPE_CHECKING:
    import scrapy

AnySpider: TypeAlias = "Spider | type[Spider] | scrapy.Spider | type[scrapy.Spider]"


def run_spider(spider: AnySpider, config: RunConfig | None = None, **settings: Any) -> Report:
    """Run a spider to its end, or to the first Ctrl-C or SIGTERM, and return its report.

    Args:
        spider: A spider, or a class that makes one with no arguments. It may be a Scrapy spider.
        config: Settings to lay over the spider's own.
        settings: Any of `RunConfig`'s, which win over both.

    Raises:
        ConfigError: A setting, job or output is wrong. Nothing has been fetched.
        SpiderError: A hook of the spider raised, or the workers cannot go on.
    """
    return concluded(run_blocking(plan_for(_adapted(spider), config, settings)))


async def crawl(spider: AnySpider, config: RunConfig | None = None, **settings: Any) -> Report:
    """Run a spider in the running event loop. The arguments and errors are those of `run_spider`.

    Cancelling it stops the crawl cleanly.
    """
    return concluded(await drive(plan_for(_adapted(spider), config, settings), Stopping()))


async def stream(
    spider: AnySpider, config: RunConfig | None = None, **settings: Any
) -> AsyncGenerator[Item, None]:
    """Yield a spider's items as they come. The arguments are those of `run_spider`.

    At the end it raises `BombyxError` if the crawl was not ok. With a job, an item counts as read once
    you come back for the next, so the one in hand when you leave comes again on resume.
    """
    reader, stopping = Reader(), Stopping()
    task = asyncio.create_task(
        drive(plan_for(_adapted(spider), config, settings)._replace(reader=reader), stopping)
    )
    task.add_done_callback(lambda _: reader.put_nowait(iter(())))
    try:
        while not task.done():
            for line in await reader.get():
                yield msgspec.json.decode(line)
            reader.task_done()
    finally:
        if not task.done():
            stopping.cancel()
            await asyncio.wait([task])
    if not (report := concluded(task.result())).ok:
        examples = [f"{group.example.url}: {group.example.message}" for group in report.failure_groups[:1]]
        raise BombyxError(f"the crawl was not ok: {'; '.join(report.problems + examples)}")


def _adapted(spider: Any) -> Any:
    if not is_scrapy_spider(spider):
        return spider
    from bombyx.scrapy_adapter.spider import ScrapySpider

    return ScrapySpider(spider)


def concluded(ending: Ending) -> Report:
    """Log what went wrong, and raise what the caller must not miss."""
    report, error = ending.report, ending.error
    if error is not None and (ending.fail_fast or isinstance(error, ConfigError | SpiderError)):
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
    for sentence in report.hints.values():
        log.warning(sentence)
    for selector, place in report.unmatched_selectors.items():
        log.info("a selector never matched", selector=selector, at=place)
    return report
