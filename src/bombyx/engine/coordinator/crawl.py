"""The crawl loop: it opens everything, enters outcomes, commits, and closes."""

import asyncio
import dataclasses
import sqlite3
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, closing
from functools import partial
from typing import Any

from msgspec.structs import replace

from bombyx.base.calls import cancel_all
from bombyx.base.errors import BombyxError, ConfigError, SpiderError, StopCrawl
from bombyx.base.logs import log
from bombyx.engine.coordinator.commit.pipelines import Pipelines, reserved
from bombyx.engine.coordinator.commit.results import Results
from bombyx.engine.coordinator.control import Control, current_control
from bombyx.engine.coordinator.fetching import Fetching
from bombyx.engine.coordinator.intake.admission import Admission
from bombyx.engine.coordinator.intake.scope import Scope, allowed_domains
from bombyx.engine.coordinator.intake.seeds import Seeds
from bombyx.engine.coordinator.intake.traps import Traps
from bombyx.engine.coordinator.observe.stats import Stats
from bombyx.engine.coordinator.plan import Ending, Plan, Progress
from bombyx.engine.coordinator.schedule.frontier import Frontier
from bombyx.engine.coordinator.schedule.pace import Paces
from bombyx.engine.coordinator.stopping import Stopping
from bombyx.engine.failures import run_hook
from bombyx.engine.messages import RunInfo
from bombyx.job import reports
from bombyx.job.files import with_name
from bombyx.job.job import Job
from bombyx.net import proxies
from bombyx.outputs.formats import output_for
from bombyx.outputs.outputs import Outputs
from bombyx.outputs.pipeline import current_crawl
from bombyx.spiders.context import current_counters, current_fetch, current_stop
from bombyx.spiders.spider import optional_hook

_COMMIT_SECONDS = 0.5
_STREAM_COMMIT_SECONDS = 0.05
_COMMIT_BYTES = 2**20
_TICK_SECONDS = 0.1
_HOOK_SECONDS = 3


class Coordinator:
    """Owns one run of a crawl, and every part of it. `stack` closes them.

    Making it raises ConfigError for whatever is wrong, before anything is fetched or changed.
    """

    def __init__(self, plan: Plan, stopping: Stopping, stack: AsyncExitStack) -> None:
        self._plan, self._stopping = plan, stopping
        self._spider, self._config = spider, config = plan.spider, plan.config
        stages = [
            *config.item_pipelines,
            *(output_for(each, spider.name, config.key, config.escape_formulas) for each in config.output),
        ]
        stack.enter_context(reserved(stages))
        self._job = job = Job(config.job, spider.name)
        stack.callback(job.close)
        stopping.at_exit(job.discard)
        self._state, self._totals, self._rows = job.state, job.totals, job.rows
        scope = Scope(job, allowed_domains(spider.allowed_domains))
        self._frontier = frontier = Frontier(job.queue, job.state, Paces(config).of)
        self._stats = Stats(job)
        self._admission = admission = Admission(
            job, scope, frontier, Traps(self._stats.hint), config.max_depth
        )
        streaming = plan.reader is not None
        self._pipelines = Pipelines(stages, spider, config, job, stopping, self._complete, streaming)
        self._outputs = Outputs(
            self._pipelines.outputs, plan.reader, plan.files, config, job, stopping.by_error, stack
        )
        self._results = results = Results(
            job, config, frontier, admission, self._pipelines, self._stats, stopping
        )
        allow_live = not config.distributed and (config.job is None or plan.job_is_automatic)
        info = RunInfo(time.time(), proxies.from_environment(), allow_live)
        self._fetching = fetching = Fetching(
            plan, info, job, frontier, scope, results, self._stats, stopping, self._spawn
        )
        stack.push_async_callback(fetching.close)
        self._codec, self._blanks = fetching.codec, fetching.blanks
        self._seeds = Seeds(
            job, admission, fetching.room, results.fail, 2 * config.concurrency, stopping.wake
        )
        self._control = Control(job.state, frontier, admission, fetching.codec, stopping)
        self._on_tick = [fetching.tick]
        if config.metrics is not None:
            from bombyx.engine.coordinator.observe.metrics import Metrics

            metrics = stack.enter_context(
                closing(Metrics(with_name(str(config.metrics), spider.name), job.state))
            )
            self._on_tick.append(metrics.tick)
        self._seeding: asyncio.Task[None] | None = None
        self._spider_is_open = self._job_in_doubt = False
        self._began = self._committed_at = time.monotonic()
        self._commit_seconds = _STREAM_COMMIT_SECONDS if streaming else _COMMIT_SECONDS
        self._elapsed_before = job.totals.elapsed

    async def run(self) -> Ending:
        """Crawl until the job is finished or the crawl is stopped. Errors from here on end up in the report."""
        job, state, stopping = self._job, self._state, self._stopping
        if has_work := self._prepare():
            current_fetch.set(partial(self._fetching.fetch, "start", None))
            current_stop.set(stopping.by_spider)
            current_crawl.set(self._pipelines)
            current_control.set(self._control)
            current_counters.set(self._totals.counters)
            self._tick()
            try:
                await self._step(self._open_and_work, patience=0)
                await self._close()
            finally:
                self._ticker.cancel()
        else:
            log.warning("the job has already finished, so there is nothing to do", job=self._config.job)
            state.reason, state.problems = "already_finished", self._problems()
        named = self._config.job and with_name(self._config.job, state.spider)
        report = reports.report(state, job.failures, job=named, signal=stopping.signal)
        if has_work and (finished := optional_hook(self._spider, "finished", "report")):
            await self._step(partial(run_hook, SpiderError, "finished", finished, report))
            if late := [problem for problem in stopping.problems if problem not in report.problems]:
                report = dataclasses.replace(report, ok=False, problems=report.problems + late)
        return Ending(report, stopping.error, self._outputs.written, self._config.fail_fast)

    def _prepare(self) -> bool:
        """Check all that can be checked, in a transaction that an error undoes. False if there is no work."""
        state, table = self._state, self._job.queue
        self._admission.take_back_deep()
        self._results.retry_failed(in_doubt_only=not self._config.retry_failed)
        # One that was not ok, and is under this run's limits, has yet to conclude its outputs.
        if state.finished and self._is_finished() and (not state.problems or self._problems()):
            return False
        for name in filter(None, state.callbacks):
            try:
                self._codec.find(name)
            except SpiderError as error:
                if table.needs(name):
                    raise ConfigError(f"cannot resume: {error}. Restore it, or start afresh.") from None
        self._outputs.check()
        state.finished, state.reason, state.problems = False, "", []
        state.command = self._plan.command or state.command
        return True

    def _tick(self) -> None:
        self._ticker = asyncio.get_running_loop().call_later(_TICK_SECONDS, self._tick)
        stopping, limit = self._stopping, self._config.max_seconds
        if limit is not None and time.monotonic() - self._began >= limit:
            stopping.request("max_seconds")
        if stopping.is_cancelled:
            self._outputs.abandon_reader()
        for tick in self._on_tick:
            tick()
        stopping.wake()
        self._plan.on_tick(self._progress, stopping.signal is not None)

    def _progress(self) -> Progress:
        slowed, notices = self._frontier.slowed()[:100], self._fetching.notices()
        return Progress(self._totals, slowed, notices, self._stats.latest_item, self._stopping.reason)

    def _spawn(self, step: Callable[[], Awaitable[Any]]) -> asyncio.Task[None]:
        return asyncio.create_task(self._guarded(step))

    async def _step(self, step: Callable[[], Awaitable[Any]], patience: float = _HOOK_SECONDS) -> None:
        """Run a step that may hang in the user's code, and cut it short if the crawl must not wait.

        With no `patience` that is at any stop's deadline. Else it is so many seconds after a signal's.
        """
        task, began, stopping = self._spawn(step), time.monotonic(), self._stopping
        while not task.done():
            await self._guarded(partial(asyncio.wait, [task], timeout=_TICK_SECONDS))
            is_urgent = not patience or stopping.signal or stopping.is_cancelled
            if is_urgent and time.monotonic() > max(stopping.deadline, began) + patience + 2 * _TICK_SECONDS:
                task.cancel()

    async def _guarded(self, step: Callable[[], Awaitable[Any]]) -> None:
        """Run a step. What it raises stops the crawl, and never keeps the steps after it from running."""
        try:
            await step()
        except asyncio.CancelledError:  # a loop that shuts down cancels every task, not only `crawl`
            if self._stopping.reason is None:
                self._stopping.cancel()
        except StopCrawl as stop:
            self._stopping.by_spider(stop.reason)
        except BombyxError as error:
            self._stopping.by_error(error)
        except Exception as error:
            self._job_in_doubt = True  # SQLite has undone the transaction, or a bug has left it half made
            what = "cannot write the job" if isinstance(error, sqlite3.Error) else "Bombyx itself failed"
            wrapped = BombyxError(f"{what}: {error}")
            wrapped.__cause__ = error
            self._stopping.by_error(wrapped)

    async def _open_and_work(self) -> None:
        spider, stopping = self._spider, self._stopping
        self._job.commit()
        await self._outputs.open()
        if stopping.error is not None:
            return
        await run_hook(SpiderError, "open", spider.open)
        self._spider_is_open = True
        await self._pipelines.open()
        await self._fetching.start_workers()
        self._blanks.resume()
        if not self._state.seeds_done:
            read = partial(run_hook, SpiderError, "start_requests", self._seeds.read, spider, self._codec)
            self._seeding = self._spawn(read)
            self._seeding.add_done_callback(lambda _: stopping.wake())
        # What the spider's hooks fetch, the user has named. What a pipeline fetches comes from a page.
        current_fetch.set(partial(self._fetching.fetch, "link", None))
        await self._work()

    async def _work(self) -> None:
        results, blanks, stopping = self._results, self._blanks, self._stopping
        while True:
            while self._may_go_on():
                if self._totals.held_items and stopping.reason is None:
                    await results.enter_held()
                elif blanks.waiting:
                    await blanks.enter_next()
                else:
                    break
                if self._pipelines.run_user_code:  # that may be slow, and the network need not idle meanwhile
                    await self._dispatch_and_commit()
            await self._dispatch_and_commit()
            if stopping.is_overdue() or (not (self._frontier.leased or blanks.waiting) and self._is_over()):
                break
            await stopping.sleep()
        if (stopping.reason or "").startswith("max_"):
            await blanks.enter_failed()

    async def _dispatch_and_commit(self) -> None:
        wanted = self._may_go_on() and self._stopping.reason is None and not self._outputs.are_behind
        self._fetching.dispatch(leases_too=wanted)
        self._seeds.nudge()
        is_due = time.monotonic() - self._committed_at >= self._commit_seconds
        if is_due or self._rows.uncommitted_bytes >= _COMMIT_BYTES:
            await self._commit()

    def _may_go_on(self) -> bool:
        """Ask for a stop if a limit is reached. False once the time for stopping has run out."""
        totals, config, stopping = self._totals, self._config, self._stopping
        if stopping.reason is None:
            if config.max_items is not None and totals.items >= config.max_items:
                stopping.request("max_items")
            elif config.max_pages is not None and totals.pages >= config.max_pages:
                stopping.request("max_pages")
        return not stopping.is_overdue()

    def _is_over(self) -> bool:
        """With no lease out: whether this run has nothing more to do."""
        if self._stopping.reason is not None:
            return True
        if self._blanks.rule.in_doubt:
            return False
        if self._blanks.walls and self._seeds.are_spent and self._frontier.is_walled_in:
            # What `max_failures` allows for becomes failures, so that the crawl can finish. Else it stays queued.
            totals = replace(
                self._totals, failed_requests=self._totals.failed_requests + self._totals.pending
            )
            if self._state.seeds_done and not reports.too_many_failures(totals, self._config):
                self._blanks.fail_walled()
            for sentence in list(self._blanks.walls.values())[: 5 * bool(self._totals.pending)]:
                self._stopping.request("wall", sentence)
        if self._is_finished() and not self._control.keeps_open() and self._is_finished():
            self._results.fail_dead_ends(self._blanks.moved.get)
            return True
        return self._stopping.reason is not None

    def _problems(self) -> list[str]:
        """Why the crawl is not ok."""
        problems = self._stopping.problems + reports.verdict(self._state.totals, self._config)
        return problems or self._outputs.verdict(self._is_finished())

    def _is_finished(self) -> bool:
        return (
            self._state.seeds_done
            and not (self._totals.held_items or self._job.blanks.pending)
            and self._frontier.is_empty
        )

    @property
    def _may_commit(self) -> bool:
        """If not, the last commit stands, and the pages since then run again on resume."""
        return not (self._job_in_doubt or self._pipelines.in_doubt)

    async def _commit(self) -> None:
        if self._may_commit:
            await self._pipelines.flush()
            self._committed_at = time.monotonic()
            self._totals.elapsed = self._elapsed_before + self._committed_at - self._began
            self._state.notices = self._fetching.notices() if self._stopping.reason is None else []
            self._job.commit()
            self._outputs.deliver()

    async def _complete(self, bits: int = -1) -> None:
        """Commit, and complete the outputs with these bits, by default all."""
        await self._guarded(self._commit)
        if not self._may_commit:
            self._job.roll_back()
        await self._outputs.close(lambda: not self._problems(), bits)

    async def _close(self) -> None:
        state, stopping = self._state, self._stopping
        if self._seeding is not None:
            await self._guarded(partial(cancel_all, [self._seeding]))
        await self._guarded(self._fetching.halt)
        await self._step(self._commit)
        await self._step(self._pipelines.close)
        if self._spider_is_open:
            await self._step(partial(run_hook, SpiderError, "close", self._spider.close))
        await self._guarded(self._complete)
        ok, commit = lambda: not self._problems(), partial(self._guarded, self._commit)
        await self._guarded(partial(self._outputs.conclude, ok, self._is_finished(), commit))
        is_whole = stopping.error is None and self._may_commit and not stopping.is_cancelled
        state.finished = is_whole and self._is_finished()
        state.reason = "finished" if state.finished and not stopping.problems else stopping.reason or "error"
        state.problems = self._problems()
        await self._guarded(self._commit)
        state.problems = self._problems()  # that commit may have failed
