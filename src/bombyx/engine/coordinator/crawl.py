"""The one owner of a crawl's state: it opens everything, settles outcomes, commits, and closes."""

from __future__ import annotations

import asyncio
import sqlite3
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from bombyx.base.calls import call
from bombyx.base.errors import BombyxError, ConfigError, SpiderError, StopCrawl
from bombyx.base.logs import log
from bombyx.config import RunConfig
from bombyx.engine.coordinator.admission import Intake
from bombyx.engine.coordinator.dispatcher import Dispatcher
from bombyx.engine.coordinator.ledger import Ledger
from bombyx.engine.coordinator.pipelines import Chain, is_output
from bombyx.engine.coordinator.results import Settler
from bombyx.engine.coordinator.scope import Scope, allowed_domains
from bombyx.engine.coordinator.seeds import Seeds
from bombyx.engine.coordinator.stopping import Stopping
from bombyx.engine.coordinator.stream import Feed
from bombyx.engine.faults import fault_from
from bombyx.engine.messages import Terms, Workers
from bombyx.engine.worker.worker import Worker
from bombyx.job import reporting
from bombyx.job.job import Job
from bombyx.job.state import Command, Totals
from bombyx.net import proxies
from bombyx.net.transport import Transport
from bombyx.outputs.delivery import Outputs
from bombyx.pipelines.formats import pipeline_for
from bombyx.report import Report
from bombyx.spiders.context import current_fetch
from bombyx.spiders.spider import Spider

_COMMIT_SECONDS = 0.5
_COMMIT_BYTES = 2**20
_TICK_SECONDS = 0.1


class Progress(NamedTuple):
    totals: Totals
    slowed_hosts: list[str]
    latest_item: str
    stopping: str | None


class Coordinator:
    job: Job
    dispatcher: Dispatcher

    def __init__(
        self,
        spider: Spider,
        config: RunConfig,
        *,
        feed: Feed | None = None,
        transport: Transport | None = None,
    ) -> None:
        self.spider, self.config, self._feed, self._transport = spider, config, feed, transport
        self.command: Command | None = None
        self.job_is_automatic = False
        """A job that the user did not ask for must not rule out closures."""
        self.on_tick: Callable[[], None] = lambda: None
        self._woken = asyncio.Event()
        self.stopping = Stopping(self._woken.set)
        self._workers: Workers | None = None
        self._seeding: asyncio.Task[None] | None = None
        self._job_in_doubt = False
        self.began = self._committed_at = time.monotonic()

    async def run(self) -> Report:
        """Raises ConfigError before anything is fetched or changed. Later errors end up in the report."""
        async with AsyncExitStack() as stack:
            self._assemble(stack)
            job, state = self.job, self.job.state
            if self._prepare():
                await self._crawl()
            else:
                log.warning("the job has already finished, so there is nothing to do", job=self.config.job)
                state.reason = "already_finished"
            named = str(self.config.job) if job.durable else None
            return reporting.report(job.db, state, self._problems(), job=named, signal=self.stopping.signal)

    def progress(self) -> Progress:
        hosts = self.dispatcher.frontier.hosts.values()
        now = time.monotonic()
        slowed = (host.name for host in hosts if host.throttle or host.paused_until > now)
        latest = self._settler.tally.latest_item
        return Progress(self.job.state.totals, list(islice(slowed, 100)), latest, self.stopping.reason)

    def cancel(self) -> None:
        self.stopping.request("cancelled", "it was cancelled", grace=0)
        if self._feed is not None:
            self._feed.abandoned = True

    def abandon(self) -> None:
        """The process is about to exit with no further ado."""
        if hasattr(self, "job"):
            self.job.discard()

    def _assemble(self, stack: AsyncExitStack) -> None:
        spider, config, stopping, wake = self.spider, self.config, self.stopping, self._woken.set
        pipelines = [*config.item_pipelines, *map(pipeline_for, config.output)]  # type: ignore[arg-type]
        domains = allowed_domains(spider.allowed_domains)
        allow_live = not config.distributed and (config.job is None or self.job_is_automatic)
        self._terms = Terms(time.time(), proxies.from_environment(), allow_live)
        self.job = job = Job(config.job, spider.name)
        stack.callback(job.close)
        self.outputs = Outputs(job, list(filter(is_output, pipelines)))
        for output in self.outputs.all:
            stack.callback(output.release)
        scope = Scope(job, domains)
        self.dispatcher = Dispatcher(job, config, scope, wake, stopping.by_spider)
        self._worker = Worker(spider, config, self.dispatcher, self._terms, self._transport)
        stack.push_async_callback(self._worker.fetcher.close)
        self.dispatcher.robots.fetcher = self._worker.fetcher
        stack.push_async_callback(self.dispatcher.close)
        ledger = Ledger(job, config, stopping.by_failure)
        self._intake = intake = Intake(job, scope, self.dispatcher, config.max_depth)
        self._chain = Chain(pipelines, spider, needs_final=self._feed is not None)
        self._seeds = Seeds(job.state, intake, self.dispatcher, ledger, 2 * config.concurrency, wake)
        self._settler = Settler(
            job, config, self.dispatcher, intake, ledger, self._chain, self.outputs, self._feed, stopping
        )
        self._elapsed_before = job.state.totals.elapsed

    def _prepare(self) -> bool:
        """Check all that can be checked, in a transaction that an error undoes. False if there is no work."""
        state = self.job.state
        self._intake.take_back_deep()
        if self.config.retry_failed:
            self._settler.revive_failures()
        if state.finished and self.dispatcher.frontier.is_empty and not state.totals.held_items:
            return False
        self._check_callbacks()
        for output in self.outputs.all:
            output.claim()
        state.finished, state.reason, state.problems = False, "", []
        state.command = self.command or state.command
        if self._feed is not None:
            self._feed.on_room = self._woken.set
            self._feed.add(b"\n".join(state.unread))
        return True

    def _check_callbacks(self) -> None:
        for name in filter(None, self.job.state.callbacks):
            try:
                self._worker.codec.names.find(name)
            except SpiderError as error:
                if self.dispatcher.frontier.queue.needs(name):
                    raise ConfigError(f"cannot resume: {error}. Restore it, or start afresh.") from None

    async def _crawl(self) -> None:
        current_fetch.set(partial(self._worker.fetcher.fetch, "start", None))
        self._opened = False
        body = asyncio.create_task(self._guarded(self._open_and_work))
        while not body.done():
            await self._guarded(partial(asyncio.wait, [body], timeout=_TICK_SECONDS))
            self._tick()
            if time.monotonic() > self.stopping.deadline + 2 * _TICK_SECONDS:
                body.cancel()  # it is stuck in a hook or a pipeline
        await self._close()

    def _tick(self) -> None:
        limit = self.config.max_seconds
        if limit is not None and time.monotonic() - self.began >= limit:
            self.stopping.request("max_seconds")
        if error := self.outputs.error:
            self.stopping.by_error(error)
        self._woken.set()
        self.on_tick()

    async def _guarded(self, step: Callable[[], Awaitable[Any]]) -> None:
        """Run a step. What it raises stops the crawl, and never keeps the steps after it from running."""
        try:
            await step()
        except asyncio.CancelledError:  # a loop that shuts down cancels every task, not only `crawl`
            if self.stopping.reason is None:
                self.cancel()
        except StopCrawl as stop:
            self.stopping.by_spider(stop.reason)
        except BombyxError as error:
            self.stopping.by_error(error)
        except Exception as error:
            self._job_in_doubt = True  # SQLite has undone the transaction, or a bug has left it half made
            what = "cannot write the job" if isinstance(error, sqlite3.Error) else "Bombyx itself failed"
            wrapped = BombyxError(f"{what}: {error}")
            wrapped.__cause__ = error
            self.stopping.by_error(wrapped)

    async def _spider_hook(self, name: str, hook: Callable[[], Any]) -> None:
        try:
            await call(hook)
        except (StopCrawl, ConfigError):
            raise
        except Exception as error:
            raise SpiderError(f"{name}() failed: {fault_from(error, 'callback').message}") from error

    async def _open_and_work(self) -> None:
        self.job.commit()
        for output in self.outputs.all:
            output.recover()
        await self._spider_hook("open", self.spider.open)
        self._opened = True
        await self._chain.open()
        if self.config.distributed:
            from bombyx.engine.remote.pool import Pool

            self._workers = pool = Pool(
                self.spider, self.config, self._terms, self.dispatcher, self.stopping.by_error
            )
            await pool.open()
        else:
            self._workers = self._worker
        if not self.job.state.seeds_done:
            self._seeding = asyncio.create_task(self._guarded(self._seed))
            self._seeding.add_done_callback(lambda _: self._woken.set())
        # What the spider's hooks fetch, the user has named. What a pipeline fetches comes from a page.
        current_fetch.set(partial(self._worker.fetcher.fetch, "link", None))
        await self._work()

    async def _seed(self) -> None:
        with suppress(asyncio.CancelledError):
            await self._spider_hook(
                "start_requests", partial(self._seeds.read, self.spider, self._worker.codec)
            )

    async def _work(self) -> None:
        dispatcher, stopping, totals, feed = self.dispatcher, self.stopping, self.job.state.totals, self._feed
        while True:
            self._woken.clear()
            while not (feed and feed.is_full) and self._check_limits():
                if totals.held_items and stopping.reason is None:
                    await self._settler.settle_held()
                elif dispatcher.outcomes:
                    await self._settler.settle(*dispatcher.outcomes.popleft())
                else:
                    break
                if self._chain.custom:  # they may be slow, and the network need not idle meanwhile
                    self._dispatch()
                    await self._commit_if_due()
            self._dispatch()
            await self._commit_if_due()
            leased = dispatcher.frontier.queue.leased
            if stopping.is_overdue() or (not leased and (stopping.reason is not None or self._is_finished())):
                return
            await self._woken.wait()

    def _dispatch(self) -> None:
        self._check_limits()
        self.dispatcher.workers = self._workers if self.stopping.reason is None else None
        self.dispatcher.dispatch()
        self._seeds.nudge()

    def _check_limits(self) -> bool:
        totals, config = self.job.state.totals, self.config
        if self.stopping.reason is None:
            if config.max_items is not None and totals.items >= config.max_items:
                self.stopping.request("max_items")
            elif config.max_pages is not None and totals.pages >= config.max_pages:
                self.stopping.request("max_pages")
        return not self.stopping.is_overdue()

    def _problems(self) -> list[str]:
        """Why the crawl is not ok."""
        return self.stopping.problems + reporting.verdict(self.job.state, self.config)

    def _is_finished(self) -> bool:
        state, unread = self.job.state, self._feed and self._feed.lines
        return (
            state.seeds_done
            and not state.totals.held_items
            and not unread
            and self.dispatcher.frontier.is_empty
        )

    async def _commit_if_due(self) -> None:
        if (
            time.monotonic() - self._committed_at >= _COMMIT_SECONDS
            or self.outputs.uncommitted_bytes >= _COMMIT_BYTES
        ):
            await self._commit()
            for output in self.outputs.all:
                await output.pump()

    @property
    def _may_commit(self) -> bool:
        """If not, the last commit stands, and the pages since then run again on resume."""
        return not (self._job_in_doubt or self._chain.in_doubt)

    async def _commit(self) -> None:
        if self._may_commit:
            await self._chain.flush()
            self._save()

    def _save(self) -> None:
        if self._may_commit:
            self._committed_at = time.monotonic()
            self.job.state.totals.elapsed = self._elapsed_before + self._committed_at - self.began
            if self._feed is not None:
                self.job.state.unread = list(self._feed.lines)
            self.job.commit()

    async def _let_reader_finish(self) -> None:
        while self._feed is not None and self._feed.lines and not self._feed.abandoned:
            self._woken.clear()
            await self._woken.wait()

    async def _close(self) -> None:
        state, stopping = self.job.state, self.stopping
        self.dispatcher.workers = None
        if self._seeding is not None:
            self._seeding.cancel()
            await self._guarded(partial(asyncio.wait, [self._seeding]))
        if self._workers is not None:
            await self._guarded(self._workers.halt)
        await self.dispatcher.robots.halt()
        self.dispatcher.release_all()
        await self._guarded(self._let_reader_finish)
        await self._guarded(self._commit)
        await self._guarded(self._chain.close)
        if self._opened:
            await self._guarded(partial(self._spider_hook, "close", self.spider.close))
        if not self._may_commit:
            self.job.roll_back()
        ok = not self._problems()
        for output in self.outputs.all:
            await self._guarded(partial(output.close, even_if_empty=ok))
        state.finished = stopping.error is None and self._may_commit and self._is_finished()
        state.reason = "finished" if state.finished and not stopping.problems else stopping.reason or "error"
        state.problems = self._problems()
        await self._guarded(partial(call, self._save))
