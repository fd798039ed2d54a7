"""Items on their way through the pipelines. Nothing here touches the job."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from inspect import isawaitable
from typing import Any

import msgspec

from bombyx.base.calls import call
from bombyx.base.errors import DropItem, PipelineError, StopCrawl
from bombyx.base.items import encode_item
from bombyx.engine.faults import fault_from
from bombyx.pipelines.file import FilePipeline
from bombyx.spiders.spider import Spider


def is_output(pipeline: Any) -> bool:
    """Whether the engine writes this pipeline's file itself. A subclass with its own hooks is called instead."""
    hooks = ("open", "process_item", "flush", "close")
    return all(getattr(type(pipeline), hook, None) is getattr(FilePipeline, hook) for hook in hooks)


class Passage(msgspec.Struct):
    """What became of one page's items. Sets of outputs are bit masks."""

    rows: list[tuple[int, bytes]] = []
    """Lines, each with the outputs that they are for."""
    final: bytes = b""
    """The items that reached the end."""
    count: int = 0
    dropped: int = 0
    failed: list[tuple[bytes, int, Exception]] = []
    held: list[tuple[bytes, int]] = []
    """Lines that must wait for a resume, each with the outputs that already have them."""
    stop: str | None = None


class Chain:
    def __init__(self, pipelines: list[Any], spider: Spider, needs_final: bool) -> None:
        self._spider, self._needs_final = spider, needs_final
        self.custom = [pipeline for pipeline in pipelines if not is_output(pipeline)]
        self._stages: list[tuple[int, Any]] = []
        """Each custom pipeline, after the outputs that stand right before it."""
        self._last_outputs, bit = 0, 1
        for pipeline in pipelines:
            if is_output(pipeline):
                self._last_outputs |= bit
                bit <<= 1
            else:
                self._stages.append((self._last_outputs, pipeline))
                self._last_outputs = 0
        self._open: list[Any] = []
        self.in_doubt = False
        """A flush failed, or a call was cut short: the pipeline may have lost items that it had taken."""

    async def _hook(self, pipeline: Any, name: str, *arguments: Any) -> None:
        try:
            if hook := getattr(pipeline, name, None):
                await call(hook, *arguments)
        except Exception as error:
            message = fault_from(error, "pipeline").message
            raise PipelineError(f"{type(pipeline).__name__}.{name}() failed: {message}") from error

    async def open(self) -> None:
        for pipeline in self.custom:
            await self._hook(pipeline, "open", self._spider)
            self._open.append(pipeline)

    async def flush(self) -> None:
        try:
            for pipeline in self._open:
                await self._hook(pipeline, "flush")
        except BaseException:
            self.in_doubt = True
            raise

    async def close(self) -> None:
        """Close each in turn, whatever those before it raise."""
        if self._open:
            try:
                await self._hook(self._open.pop(0), "close", self._spider)
            finally:
                await self.close()

    def pass_plainly(self, rows: bytes, count: int, written: int, room: int | None) -> Passage:
        """With no custom pipeline, lines need not even be decoded."""
        held = []
        if room is not None and count > room:
            rest = rows.split(b"\n", room)[-1]
            rows, count, held = rows[: -len(rest)], room, [(rest, written)]
        return Passage([(self._last_outputs & ~written, rows)], rows, count, held=held)

    async def pass_through(
        self, rows: bytes, written: int, room: int | None, fail_fast: bool, halted: Callable[[], bool]
    ) -> Passage:
        passage, final = Passage(), []
        lines = rows.splitlines(keepends=True)
        for index, line in enumerate(lines):
            if (
                passage.count == room
                or passage.stop is not None
                or (fail_fast and passage.failed)
                or halted()
            ):
                passage.held.append((b"".join(lines[index:]), written))
                break
            item, reached = msgspec.json.decode(line), written
            try:
                for outputs, pipeline in self._stages:
                    if outputs & ~written:
                        passage.rows.append((outputs & ~written, encode_item(item) + b"\n"))
                        reached |= outputs
                    result = pipeline.process_item(item, self._spider)
                    if type(result) is not dict and isawaitable(result):
                        result = await result
                    item = item if result is None else result
                final.append(self._final_line(item))
                passage.count += 1
            except asyncio.CancelledError:
                self.in_doubt = True
                raise
            except DropItem:
                passage.dropped += 1
            except StopCrawl as stop:
                passage.stop = stop.reason
                passage.held.append((line, reached))
            except Exception as error:
                passage.failed.append((line, reached, error))
        passage.final = b"".join(final)
        passage.rows.append((self._last_outputs & ~written, passage.final))
        return passage

    def _final_line(self, item: Any) -> bytes:
        try:
            return encode_item(item) + b"\n"
        except PipelineError:
            if self._last_outputs or self._needs_final:
                raise
            return b""  # the last pipeline may return what it likes, if nothing is to write it
