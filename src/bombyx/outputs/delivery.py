"""Handing an output the job's committed batches, in order."""

import asyncio
import inspect
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from bombyx.base.errors import BombyxError, PipelineError
from bombyx.job.rows import Rows
from bombyx.outputs.output import Batch, Output

_MAX_BATCHES = 8
_MAX_BYTES = 4 * 2**20
"""What may wait in the job for an output, besides the batch that it is writing."""


def batches(rows: Rows, bit: int, after: int) -> Iterator[Batch]:
    """The committed batches for the output with this bit, from the one after this number."""
    while found := rows.after(after, bit):
        after = found[0]
        yield Batch(*found)


class Delivery:
    """Owns one output's thread, and its place among the batches. Its first error goes to `fail` and ends it.

    `heard` is called each time that the output has said which batches it has.

    It runs on callbacks rather than in a task. A loop that shuts down cancels every task, and the files
    must still be completed then.
    """

    def __init__(
        self,
        output: Output,
        rows: Rows,
        bit: int,
        fail: Callable[[BombyxError], None],
        heard: Callable[[], None],
    ) -> None:
        self._heard = heard
        self.output, self._rows, self._bit, self._fail = output, rows, bit, fail
        self._thread = ThreadPoolExecutor(1, "bombyx-output")
        self._call: asyncio.Future[Any] | None = None
        self._is_open = self._has_ended = self._is_far_behind = self.has_written = False
        self.waits = False
        """While it does, its batches stay in the job."""
        self.done = 0
        """The output has every batch up to this number."""

    def _start(self, then: Callable[[Any], None], method: Callable[..., Any], *arguments: Any) -> None:
        self._call = (
            asyncio.ensure_future(method(*arguments))
            if inspect.iscoroutinefunction(method)
            else asyncio.get_running_loop().run_in_executor(self._thread, method, *arguments)
        )
        self._call.add_done_callback(partial(self._returned, then))

    def _returned(self, then: Callable[[Any], None], call: asyncio.Future[Any]) -> None:
        self._call = None
        try:
            then(call.result())
        except BaseException as cause:
            if not self._has_ended:
                self._has_ended = True
                why = getattr(cause, "strerror", None) or f"{type(cause).__name__}: {cause}"
                error = PipelineError(f"cannot write {self.output}: {why}")
                error.__cause__ = cause
                self._fail(cause if isinstance(cause, BombyxError) else error)

    async def open(self, job: str) -> None:
        """Open the output, and begin to send it the batches that it lacks."""
        self._start(self._advance, self.output.open, job)
        await asyncio.wait([self._call])  # type: ignore[type-var]

    def _advance(self, number: int) -> None:
        self._is_open = True
        self._heard()
        self.done = int(number or 0)
        self.wake()

    def wake(self) -> None:
        """Send the next batch, unless a call is under way. Each that is written sends the one after it."""
        if self._is_open and self._call is None and not (self._has_ended or self.waits):
            if batch := next(batches(self._rows, self._bit, self.done), None):
                self._start(partial(self._wrote, batch.number), self.output.write, batch)
            else:
                self.done = self._rows.last
        waiting = self._rows.sizes_after(self.done, self._bit, _MAX_BATCHES + 1) if self._call else []
        self._is_far_behind = len(waiting) > _MAX_BATCHES or sum(waiting[1:]) > _MAX_BYTES

    def _wrote(self, number: int, _: object) -> None:
        self.has_written = True
        self._advance(number)

    @property
    def is_behind(self) -> bool:
        """Whether the job is so far ahead that the crawl should wait."""
        return self._is_far_behind and not self._has_ended

    def abandon(self) -> None:
        """Send no more, and cancel the call that is under way."""
        self._has_ended = True
        if self._call is not None:
            self._call.cancel()

    async def _idle(self) -> None:
        while self._call is not None:
            await asyncio.wait([self._call])

    async def close(self, ok: Callable[[], bool]) -> None:
        """Send the rest and close the output. `ok` is asked last, as a write may still fail."""
        self.wake()
        await self._idle()
        if self._is_open:
            self._is_open = False
            self._start(lambda _: None, self.output.close, ok())
            await self._idle()
        self._thread.shutdown(wait=False)
