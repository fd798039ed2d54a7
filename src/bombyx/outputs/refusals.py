"""Rows that an output's store has refused, as failures of the job."""

from itertools import groupby

import msgspec

from bombyx.job.failures import Fault
from bombyx.job.job import Job
from bombyx.job.rows import EVERY_OUTPUT, FIRST_OUTPUT
from bombyx.outputs.output import Output


def enter_refused(job: Job, index: int, output: Output, *, are_items: bool) -> list[str]:
    """Fail each row that the job's output number `index` has refused since it was last heard. Returns the reasons.

    A failure names every other output as having the row, so `retry_failed` sends it to this one alone.
    """
    state, totals, bit, reasons = (job.state.outputs or [])[index], job.totals, FIRST_OUTPUT << index, []
    for number, refused in groupby(output.take_refused(), lambda row: row[0]):
        if number <= state.written or (batch := job.rows.after(number - 1, bit)) is None:
            continue
        lines, state.written = batch[1].splitlines(keepends=True), number
        for _, place, reason in refused:
            reasons.append(message := f"the row was refused: {reason}"[:2000])
            fault = Fault("output", message, reason.partition(":")[0])
            job.failures.add("item", str(output), fault, None, lines[place], EVERY_OUTPUT & ~bit)
            totals.items -= are_items
            item = msgspec.json.decode(lines[place])
            for name, value in item.items() if are_items and type(item) is dict else ():
                if name in totals.fields and (value or value == 0):
                    totals.fields[name] -= 1
    return reasons
