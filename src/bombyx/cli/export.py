"""`bombyx export`: a job's rows in any format, so that none is stranded there."""

import asyncio
import os
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from bombyx.base.calls import call
from bombyx.base.errors import PipelineError
from bombyx.base.logs import printable
from bombyx.cli import jobs
from bombyx.cli.display import show, terminal
from bombyx.job import job
from bombyx.job.rows import final_batches
from bombyx.job.state import OutputState, State
from bombyx.outputs.clashes import database_uses, refuse_clashes
from bombyx.outputs.file import FileOutput, output_of
from bombyx.outputs.formats import output_for
from bombyx.outputs.output import Batch, Output
from bombyx.outputs.upload import ObjectOutput, Upload
from bombyx.report import counted


def export(given: str | None, names: tuple[str, ...], escape_formulas: bool) -> int:
    """Write the rows that passed every pipeline. The job is only read, so a crawl may be running it."""
    path = Path(given) if given else jobs.latest()
    state = job.read(path)[0]
    with ExitStack() as stack:
        outputs = _outputs(names or ("-",), state, escape_formulas, stack)
        files = [output for output in outputs if isinstance(output, FileOutput)]
        refuse_clashes([*database_uses("the job", path), *(("an output", file.path) for file in files)])
        for output in outputs:
            output.check()
        reasons: dict[Output, list[str]] = {output: [] for output in outputs}
        try:
            written = asyncio.run(_write(path, state, reasons))
        except BrokenPipeError:
            return 0
        except (OSError, ValueError) as error:
            why = getattr(error, "strerror", None) or error
            raise PipelineError(f"cannot write {', '.join(map(str, outputs))}: {why}") from None
        problems = _problems(written, state)
        for output, refused in reasons.items():
            if refused:
                problems.append(
                    f"{output} refused {counted(len(refused), 'row')}. The first: {printable(refused[0])}"
                )
        if state.finished and not state.problems and not problems:
            for file in files:
                file.discard_earlier()
        notes = [
            *_notes(state),
            *filter(None, (each.hint() for each in outputs if isinstance(each, FileOutput | ObjectOutput))),
        ]
    headline = f"{counted(written, 'row')} written to {', '.join(map(str, outputs))}"
    lines = [("bold red", f"Not ok: {headline}") if problems else ("bold green", f"Done: {headline}")]
    lines += [("red", f"  {text}") for text in problems] + [("yellow", f"  {text}") for text in notes]
    show(terminal(), lines)
    return int(bool(problems))


def _outputs(names: tuple[str, ...], state: State, escape_formulas: bool, stack: ExitStack) -> list[Output]:
    scratch = stack.enter_context(closing(job.Job(None, state.spider)))  # a file keeps its place in a job
    places = State(state.spider, state.created, outputs=[OutputState("") for _ in names])
    outputs: list[Output] = []
    for index, name in enumerate(names):
        if not isinstance(output := output_for(name, state.spider, state.key, escape_formulas), Output):
            output = output_of(output, scratch, places, index, "end" if len(names) == 1 else "go on")
        if isinstance(output, FileOutput):
            stack.callback(output.release)
        elif isinstance(output, Upload):
            output.is_finished = state.finished and not state.problems
        outputs.append(output)
    return outputs


async def _write(path: Path, state: State, outputs: dict[Output, list[str]]) -> int:
    """How many rows were written. Each output's list gets the reason for each row that it refuses."""
    written, opened = 0, []
    try:
        for output in outputs:
            await call(output.open, os.urandom(16).hex())
            opened.append(output)
        for batch in map(Batch._make, final_batches(path, state)):
            for output, reasons in outputs.items():
                lines = batch.lines
                if isinstance(output, FileOutput | ObjectOutput) and (refused := dict(output.refused(lines))):
                    reasons += refused.values()
                    lines = b"".join(row for n, row in enumerate(lines.splitlines(True)) if n not in refused)
                await call(output.write, Batch(batch.number, lines))
                reasons += [reason for _, _, reason in output.take_refused()]
            written += batch.lines.count(b"\n")
        while opened:
            await call(opened.pop(0).close, not _problems(written, state))
    finally:
        for output in opened:
            with suppress(Exception):  # the first error is the one to show
                await call(output.close, False)
    return written


def _problems(written: int, state: State) -> list[str]:
    if written < state.totals.items:
        return [
            f"The job lacks {counted(state.totals.items - written, 'row')} of its {state.totals.items:,}. "
            "Bombyx 0.1 kept no row that had gone only to JSON Lines, standard output or a pipeline."
        ]
    return [] if written else ["The job has no rows, so nothing was replaced."]


def _notes(state: State) -> list[str]:
    notes = [f"The crawl was not ok: {'; '.join(state.problems)}."] if state.problems else []
    if not state.finished:
        notes.append("The crawl has not finished, so these are its rows so far.")
    if waiting := state.totals.held_items + state.totals.failed_items:
        notes.append(f"Left out: {counted(waiting, 'item')} that failed or that a limit held back.")
    return notes
