"""With a history, a table gets a night's rows in one transaction, and only if the night is ok."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import suppress
from itertools import groupby

from bombyx.base.errors import BombyxError
from bombyx.job.rows import Rows
from bombyx.outputs.delivery import Delivery, batches
from bombyx.outputs.output import Batch, Output, RefusedRow
from bombyx.outputs.refusals import Refusals


class Transactional(Output):
    """An output that can save any number of batches in one step."""

    def write_all(self, batches: Callable[[int], Iterable[Batch]], keep: bool) -> list[RefusedRow]:
        """Save the `batches` after the last that the store has: all of their rows, or none.

        None is saved without `keep`, if `batches` raises, or if any is refused. Returns those found to be.
        """
        raise NotImplementedError


class _NoLongerOk(Exception):
    """The crawl was stopped while its rows were being written."""


class HeldDelivery(Delivery):
    """Leaves the output's batches in the job until `release`."""

    output: Transactional

    def __init__(
        self,
        output: Transactional,
        rows: Rows,
        bit: int,
        fail: Callable[[BombyxError], None],
        refusals: Refusals,
    ) -> None:
        super().__init__(output, rows, bit, fail, refusals.hear)
        self._refusals, self.waits = refusals, True

    async def release(
        self, is_ok: Callable[[], bool], commit: Callable[[], Awaitable[None]], *, keep: bool = True
    ) -> None:
        """Send all the batches, if the crawl is ok and stays so. Without `keep`, it is only a trial.

        Refused rows may be what makes a night bad. So they undo the transaction and become failures, and the
        other rows go again if the crawl is still ok then.
        """
        await commit()
        while is_ok() and (refused := await self._send(is_ok, keep)) is not None:
            if not refused:
                self.has_written = keep
                return
            for number, some in groupby(refused, lambda row: row.batch):
                lines = next(batches(self._rows, self._bit, number - 1)).lines
                self._rows.replace(number, self._bit, self._refusals.enter(lines, (row[1:] for row in some)))
                await commit()

    async def _send(self, is_ok: Callable[[], bool], keep: bool) -> list[RefusedRow] | None:
        """One try, in the output's thread. Returns the refused rows, or None if it did not get to the end."""
        loop, answers = asyncio.get_running_loop(), list[list[RefusedRow] | None]()

        async def next_batch(after: int) -> Batch | None:
            if not is_ok():
                raise _NoLongerOk
            return next(batches(self._rows, self._bit, after), None)

        def from_the_job(after: int) -> Iterator[Batch]:  # which only the loop's thread may read
            while batch := asyncio.run_coroutine_threadsafe(next_batch(after), loop).result():
                yield batch
                after = batch.number

        def write() -> list[RefusedRow] | None:
            with suppress(_NoLongerOk):
                return self.output.write_all(from_the_job, keep)
            return None

        self._start(answers.append, write)
        await self._idle()
        return answers[0] if answers else None
