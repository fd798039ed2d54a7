"""Rows that an output has refused, as failures of the job."""

from collections.abc import Callable, Iterable
from itertools import groupby

import msgspec

from bombyx.base.errors import BombyxError, PipelineError
from bombyx.job.failures import Fault
from bombyx.job.job import Job
from bombyx.job.rows import EVERY_OUTPUT, FIRST_OUTPUT
from bombyx.job.state import MAX_FIELDS
from bombyx.outputs.output import Output


class Refusals:
    """Enters what the job's output number `index` refuses. `fail` is for `fail_fast`.

    A failure names every other output as having the row, so `retry_failed` sends it to this one alone.
    """

    def __init__(
        self,
        job: Job,
        index: int,
        output: Output,
        are_items: bool,
        fail: Callable[[BombyxError], None] | None,
    ) -> None:
        self._job, self._index, self._bit = job, index, FIRST_OUTPUT << index
        self._output, self._are_items, self._fail = output, are_items, fail

    def enter(self, lines: bytes, refused: Iterable[tuple[int, str]]) -> bytes:
        """Fail the rows in these places, each for its reason. Returns the other rows."""
        if not (refused := list(refused)):
            return lines
        rows, totals = lines.splitlines(keepends=True), self._job.totals
        for place, reason in refused:
            row, rows[place] = rows[place], b""
            fault = Fault("output", f"the row was refused: {reason}"[:2000], reason.partition(":")[0])
            self._job.failures.add("item", str(self._output), fault, None, row, EVERY_OUTPUT & ~self._bit)
            totals.items -= self._are_items
            item = msgspec.json.decode(row)
            for name, value in item.items() if self._are_items and type(item) is dict else ():
                if (name in totals.fields or len(totals.fields) < MAX_FIELDS) and (value or value == 0):
                    totals.fields[name] = totals.fields.get(name, 0) - 1
            if self._fail is not None:
                self._fail(PipelineError(f"{self._output}: {fault.message}"))
                self._fail = None
        return b"".join(rows)

    def hear(self) -> None:
        """Enter what the output has refused of the batches that it has saved, once each."""
        state = (self._job.state.outputs or [])[self._index]
        for number, refused in groupby(self._output.take_refused(), lambda row: row[0]):
            if number > state.written and (batch := self._job.rows.after(number - 1, self._bit)):
                state.written = number
                self.enter(batch[1], (row[1:] for row in refused))
