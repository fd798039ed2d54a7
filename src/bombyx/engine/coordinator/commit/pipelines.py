"""Items on their way through the pipelines."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from inspect import isawaitable
from itertools import compress
from typing import Any

import msgspec

from bombyx.base.calls import is_interruption
from bombyx.base.errors import ConfigError, DropItem, PipelineError, StopCrawl
from bombyx.base.items import encode_item
from bombyx.config import RunConfig
from bombyx.engine.coordinator.commit.suspects import Suspects
from bombyx.engine.coordinator.stopping import Stopping
from bombyx.engine.failures import run_hook
from bombyx.job.job import Job
from bombyx.job.rows import EVERY_OUTPUT, FINAL, FIRST_OUTPUT, STREAM
from bombyx.outputs.keys import Key
from bombyx.outputs.output import Output
from bombyx.outputs.pipeline import FilePipeline
from bombyx.pipelines.callback import CallbackPipeline
from bombyx.spiders.spider import Spider

_in_use: set[int] = set()


def _has_own_code(stage: Any) -> bool:
    """Whether it must be called for each item, as opposed to an output that only takes the rows."""
    hooks = ("open", "process_item", "flush", "close")
    is_plain_file = all(getattr(type(stage), hook, None) is getattr(FilePipeline, hook) for hook in hooks)
    return not (is_plain_file or isinstance(stage, Output))


@contextmanager
def reserved(stages: list[Any]) -> Iterator[None]:
    """Keep other crawls in this process from the stages that have state, where their items would mix."""
    stateful = {
        id(stage): stage
        for stage in stages
        if isinstance(stage, Output) or (_has_own_code(stage) and type(stage) is not CallbackPipeline)
    }
    for shared in stateful.keys() & _in_use:
        raise ConfigError(
            f"another crawl is using this {type(stateful[shared]).__name__}. Give each its own."
        )
    _in_use.update(stateful)
    try:
        yield
    finally:
        _in_use.difference_update(stateful)


class Passage(msgspec.Struct):
    """What became of one page's items. Sets of outputs are bit masks."""

    rows: list[tuple[int, bytes]] = []
    """Lines, each with the outputs that they are for."""
    final: bytes = b""
    """The items that reached the end."""
    count: int = 0
    dropped: int = 0
    keys: list[str] = []
    """Under `key`: those of the items that reached the end."""
    failed: list[tuple[bytes, int, BaseException]] = []
    held: list[tuple[bytes, int]] = []
    """Lines that must wait for a resume. These and the failed ones name the outputs that have them already."""


class _JobSink(msgspec.Struct):
    """Takes the rows of a file pipeline's subclass, which reach its file from the job like any others."""

    bit: int
    taken: list[tuple[int, bytes]]
    complete: Callable[[int], Awaitable[None]]

    async def add(self, lines: bytes, flush: bool = False) -> None:
        self.taken.append((self.bit, lines))

    async def close(self) -> None:
        await self.complete(self.bit)


class Pipelines:
    """Owns the user's pipelines, and knows each output's place among them.

    `complete` commits, and completes the output with a given bit.
    """

    def __init__(
        self,
        stages: list[Any],
        spider: Spider,
        config: RunConfig,
        job: Job,
        stopping: Stopping,
        complete: Callable[[int], Awaitable[None]],
        streaming: bool,
    ) -> None:
        self._spider, self._config, self._job, self._stopping = spider, config, job, stopping
        self.outputs = [stage for stage in stages if isinstance(stage, FilePipeline | Output)]
        self._stages: list[tuple[int, Any]] = []
        """Each pipeline that is called, after the outputs that stand right before it."""
        self._sinks: dict[int, _JobSink] = {}
        self._taken: list[tuple[int, bytes]] = []
        before = 0
        for stage in stages:
            bit = FIRST_OUTPUT << self.outputs.index(stage) if isinstance(stage, FilePipeline | Output) else 0
            if _has_own_code(stage):
                self._stages.append((before, stage))
                self._sinks[id(stage)], before = _JobSink(bit, self._taken, complete), 0
            else:
                before |= bit
        self._last_outputs = before | FINAL | STREAM * streaming
        self.run_user_code = bool(self._stages)
        self._open: list[Any] = []
        self._reached = 0
        """The outputs that the item in hand has reached."""
        self._key = Key(config.key) if config.key else None
        self._suspects = Suspects(job)
        self._flush_failed = self.in_doubt = False
        """A flush failed, or a call was cut short: a pipeline may have lost items that it had taken."""

    def sink_for(self, pipeline: FilePipeline) -> _JobSink | None:
        """The way into the job, if the pipeline is one of the crawl's outputs."""
        path = pipeline.path
        is_replaced = path.is_file() and path.stat().st_size and not pipeline.document(path).appends
        if id(pipeline) not in self._sinks and is_replaced and not self._job.is_new:
            raise PipelineError(
                f"opening {path} would erase the earlier run's rows. List it in item_pipelines"
            )
        return self._sinks.get(id(pipeline))

    async def _hook(self, pipeline: Any, name: str, *arguments: Any) -> None:
        if hook := getattr(pipeline, name, None):
            await run_hook(PipelineError, f"{type(pipeline).__name__}.{name}", hook, *arguments)

    async def open(self) -> None:
        """Open each pipeline in turn."""
        for _, pipeline in self._stages:
            await self._hook(pipeline, "open", self._spider)
            self._open.append(pipeline)

    async def flush(self) -> None:
        """Have each pipeline make its items safe, and enter the rows that any has passed on meanwhile."""
        try:
            for pipeline in self._open:
                await self._hook(pipeline, "flush")
        except BaseException as error:
            self.in_doubt, self._flush_failed = True, isinstance(error, PipelineError)
            if self._flush_failed and self._job.durable:
                error.args = (f"{error}. If one item is the cause, a resume will find it and fail it alone",)
            raise
        self._suspects.flushed()
        for bit, lines in self._taken:
            self._job.rows.add(bit, lines)
        self._taken.clear()

    async def _flush_alone(self, pipeline: Any) -> None:
        """Flush one suspect item. What this raises fails that item."""
        try:
            await self._hook(pipeline, "flush")
        except PipelineError as error:
            if not (self._suspects.convicted() and await self._recovers(pipeline)):
                self._open.remove(pipeline)  # it holds no item but this one, so the others may commit
                with suppress(PipelineError):
                    await self._hook(pipeline, "close", self._spider)
                self._stopping.by_error(error)
            raise

    async def _recovers(self, pipeline: Any) -> bool:
        """Many a pipeline keeps the item in its buffer. Then it is opened anew, as it would be on resume."""
        with suppress(PipelineError):
            await self._hook(pipeline, "flush")
            return True
        with suppress(PipelineError):
            if not isinstance(pipeline, FilePipeline):
                with suppress(PipelineError):
                    await self._hook(pipeline, "close", self._spider)
                await self._hook(pipeline, "open", self._spider)
                await self._hook(pipeline, "flush")
                return True
        return False

    async def close(self) -> None:
        """Close each in turn, whatever those before it raise."""
        try:
            if self._open:
                await self._hook(self._open.pop(0), "close", self._spider)
        finally:
            if self._open:
                await self.close()
            elif self._flush_failed:
                self._suspects.leave_for_resume()

    async def take(self, rows: bytes, count: int, written: int) -> Passage:
        """Pass `count` items, given as JSON Lines. The outputs in `written` have them already."""
        if written & FINAL:  # it has passed before, and then one output refused it
            is_item = ~written & EVERY_OUTPUT < FIRST_OUTPUT << len(self.outputs)  # and no row of `changes`
            return Passage([(~written & EVERY_OUTPUT, rows)], rows * is_item, count * is_item)
        limit = self._config.max_items
        room = count if limit is None else max(limit - self._job.totals.items, 0)
        if not self._stages and count <= room:  # then the lines need not even be decoded
            if self._key is None:
                return Passage([(self._last_outputs & ~written, rows)], rows, count)
            with suppress(PipelineError):  # a row has no key, and must fail alone
                rows, keys = self._without_repeats(self._key, rows)
                return Passage(
                    [(self._last_outputs & ~written, rows)], rows, len(keys), count - len(keys), keys
                )
        passage, final, lines = Passage(), [], rows.splitlines(keepends=True)
        for index, line in enumerate(lines):
            if (
                passage.count == room
                or (passage.failed and self._config.fail_fast)
                or self._stopping.is_overdue()
            ):
                passage.held.append((b"".join(lines[index:]), written))
                break
            try:
                passed = await self._pass_one(line, written, passage.rows)
                if self._key is not None:
                    if not (keys := self._without_repeats(self._key, passed)[1]):
                        raise DropItem
                    passage.keys += keys
                final.append(passed)
                passage.count += 1
            except DropItem:
                passage.dropped += 1
            except StopCrawl as stop:
                self._stopping.by_spider(stop.reason)
                passage.held += [(line, written | self._reached), (b"".join(lines[index + 1 :]), written)]
                break
            except BaseException as error:
                if is_interruption(error):
                    self.in_doubt = True
                    raise
                passage.failed.append((line, written | self._reached, error))
        passage.final = b"".join(final)
        passage.rows.append((self._last_outputs & ~written, passage.final))
        return passage

    def _without_repeats(self, key: Key, rows: bytes) -> tuple[bytes, list[str]]:
        """The rows whose keys are new to the job, and those keys. If this raises, no key has been taken."""
        are_new = list(map(self._job.keys.add, keys := list(map(key.text, key.values(rows)))))
        if not all(are_new):
            rows = b"".join(compress(rows.splitlines(keepends=True), are_new))
            keys = list(compress(keys, are_new))
        return rows, keys

    async def _pass_one(self, line: bytes, written: int, rows: list[tuple[int, bytes]]) -> bytes:
        """The line as the last pipeline leaves it. What outputs get on the way is added to `rows`."""
        item, taken, earlier = msgspec.json.decode(line), self._taken, len(self._taken)
        is_suspect = self._suspects.includes_next()
        try:
            for outputs, pipeline in self._stages:
                if outputs:
                    taken.append((outputs, encode_item(item) + b"\n"))
                result = pipeline.process_item(item, self._spider)
                if type(result) is not dict and isawaitable(result):
                    result = await result
                item = item if result is None else result
                if is_suspect:
                    await self._flush_alone(pipeline)
            if is_suspect:
                self._suspects.cleared()
        finally:
            self._reached = sum({outputs for outputs, _ in taken[earlier:]})
            rows += [(outputs & ~written, lines) for outputs, lines in taken[earlier:]]
            del taken[earlier:]
        try:
            return encode_item(item) + b"\n"
        except PipelineError:
            if self._last_outputs != FINAL or self._key is not None:
                raise
            return line  # the last pipeline may return what it likes, if nothing is to write it
