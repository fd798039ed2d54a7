"""All the outputs of one crawl."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from bombyx.base import system
from bombyx.base.errors import BombyxError, ConfigError
from bombyx.config import RunConfig
from bombyx.job.files import with_name
from bombyx.job.job import Job
from bombyx.job.rows import FIRST_OUTPUT, MAX_OUTPUTS, STREAM
from bombyx.job.state import OutputState
from bombyx.outputs.clashes import Use, database_uses, refuse_clashes
from bombyx.outputs.delivery import Delivery
from bombyx.outputs.file import FileOutput, WhenReaderLeaves, output_of
from bombyx.outputs.formats import output_for
from bombyx.outputs.held import HeldDelivery, Transactional
from bombyx.outputs.output import Output
from bombyx.outputs.pipeline import FilePipeline
from bombyx.outputs.refusals import Refusals
from bombyx.outputs.stream import Reader, StreamOutput
from bombyx.outputs.upload import ObjectOutput, Upload

if TYPE_CHECKING:
    from bombyx.outputs.history.changes import Changes


class Outputs:
    """Owns a delivery for each output, by its bit, and the comparison with the history.

    `given` is in the order that the job knows them in. `other_files` are those that no output may be.
    """

    def __init__(
        self,
        given: list[FilePipeline | Output],
        reader: Reader | None,
        other_files: Iterable[Use],
        config: RunConfig,
        job: Job,
        fail: Callable[[BombyxError], None],
        stack: AsyncExitStack,
    ) -> None:
        self._job, self._rows, self._state = job, job.rows, (state := job.state)
        self._needs_items = bool(given or config.history) and config.min_items is None
        self._config, self._fail, self._changes_bit = config, fail, 0
        history = Path(with_name(config.history, state.spider)).expanduser() if config.history else None
        is_alone = len(config.item_pipelines) + len(config.output) == 1 and not (reader or history)
        leaving: list[WhenReaderLeaves] = ["end" if is_alone else "go on" for _ in given]
        if config.changes is not None:
            leaving.append("fail")  # or the history would move on past changes that nobody has read
            self._changes_bit = FIRST_OUTPUT << len(given)
            given = [*given, output_for(config.changes, state.spider, (), config.escape_formulas)]
        outputs = [
            each if isinstance(each, Output) else output_of(each, job, state, index, leaving[index])
            for index, each in enumerate(given)
        ]
        self._files = [output for output in outputs if isinstance(output, FileOutput)]
        for file in self._files:
            stack.callback(file.release)
        if len(outputs) > MAX_OUTPUTS:
            raise ConfigError(f"a crawl takes at most {MAX_OUTPUTS} outputs.")
        own = [*database_uses("the job", job.path), *database_uses("the cache", config.cache)]
        own += database_uses("the history", history)
        refuse_clashes([*own, *other_files, *(("an output", file.path) for file in self._files)])
        self._uploads = [output for output in outputs if isinstance(output, Upload)]
        for url, times in Counter(map(str, self._uploads)).items():
            if times > 1:
                raise ConfigError(f"{url} is an output twice.")
        self._check_fit(outputs)
        self._changes = self._open_history(history, stack) if history else None
        self._deliveries = {FIRST_OUTPUT << n: self._delivery(n, each) for n, each in enumerate(outputs)}
        self._held = {bit: each for bit, each in self._deliveries.items() if isinstance(each, HeldDelivery)}
        if reader is not None:
            self._deliveries[STREAM] = Delivery(
                StreamOutput(reader, state.stream), job.rows, STREAM, fail, lambda: None
            )

    def _check_fit(self, outputs: list[Output]) -> None:
        """Raise ConfigError unless the job's earlier runs had the same key and the same kinds of output."""
        state, key = self._state, list(self._config.key)
        if self._job.is_new:
            state.key = key
        elif state.key != key:
            raise ConfigError(
                f"the job's key is {state.key or 'none'}. Resume with the same key, or start a new job."
            )
        elif (state.baseline is None) != (self._config.history is None):
            began = "with no history" if state.baseline is None else "with a history"
            raise ConfigError(f"the job began {began}. Resume it so, or start a new job.")
        formats = [
            each.format if isinstance(each, FileOutput | ObjectOutput) else type(each).__name__
            for each in outputs
        ]
        if state.outputs is None:
            state.outputs = [OutputState(name) for name in formats]
        elif (before := [each.format for each in state.outputs]) != formats:
            raise ConfigError(
                f"the job's outputs are {before or 'none'}, and this run's are {formats or 'none'}. Resume "
                "with the same outputs, or write its rows in any format with: "
                + system.bombyx_command("export", str(self._config.job), "-o", "FILE")
            )

    def _open_history(self, path: Path, stack: AsyncExitStack) -> "Changes":
        from bombyx.outputs.history.changes import Changes
        from bombyx.outputs.history.file import HistoryFile

        stack.callback((file := HistoryFile(path, self._state.spider, self._state.key)).close)
        return Changes(file, self._job, self._config, self._changes_bit)

    def _delivery(self, index: int, output: Output) -> Delivery:
        bit, fail = FIRST_OUTPUT << index, self._fail
        are_items = bit != self._changes_bit
        refusals = Refusals(self._job, index, output, are_items, fail if self._config.fail_fast else None)
        if isinstance(output, FileOutput | ObjectOutput):
            self._rows.sieves[bit] = lambda lines: refusals.enter(lines, output.refused(lines))
        if self._changes is not None and isinstance(output, Transactional):
            return HeldDelivery(output, self._rows, bit, fail, refusals)
        delivery = Delivery(output, self._rows, bit, fail, refusals.hear)
        # A bad night's false changes would never be taken back, nor an object that it has replaced.
        delivery.waits = not are_items or isinstance(output, Upload)
        return delivery

    def check(self) -> None:
        """Raise ConfigError if any output cannot be used."""
        if self._changes is not None:
            self._changes.check()
        for delivery in self._deliveries.values():
            delivery.output.check()

    async def open(self) -> None:
        """Open each output in turn."""
        for delivery in self._deliveries.values():
            await delivery.open(self._state.id)

    def deliver(self) -> None:
        """Call after each commit. A temporary job cannot be resumed, so it drops what every output has."""
        if self._changes is not None:
            self._changes.compare()
        for delivery in self._deliveries.values():
            delivery.wake()
        if not self._job.durable:
            self._rows.forget(min((each.done for each in self._deliveries.values()), default=self._rows.last))

    @property
    def are_behind(self) -> bool:
        """Whether the crawl should wait for a slow output, or for the reader of `stream`."""
        return any(delivery.is_behind for delivery in self._deliveries.values())

    def abandon_reader(self) -> None:
        """Stop waiting for the reader of `stream`."""
        if STREAM in self._deliveries:
            self._deliveries[STREAM].abandon()

    def verdict(self, is_finished: bool) -> list[str]:
        """What the rows have against a crawl that is otherwise ok."""
        if self._needs_items and not self._state.totals.items:
            return ["the crawl has no items. If that is as it should be, set min_items=0"]
        return self._changes.alarms() if self._changes and is_finished else []

    async def close(self, ok: Callable[[], bool], bits: int = -1) -> None:
        """Complete and close the outputs with these bits, but for those that wait for the verdict."""
        for bit, delivery in self._deliveries.items():
            if bit & bits and not delivery.waits:
                await delivery.close(ok)

    async def conclude(
        self, ok: Callable[[], bool], is_finished: bool, commit: Callable[[], Awaitable[None]]
    ) -> None:
        """Call after `close`: only with every output whole is it known that the crawl has finished ok.

        Then the tables get the night, rows are marked gone, objects are uploaded, the history moves on, and the
        earlier exports go.
        """
        for upload in self._uploads:
            upload.is_finished = is_finished
        try:
            if self._changes is not None:
                await self._conclude_changes(self._changes, lambda: is_finished and ok(), commit, ok)
            else:
                await self._close_waiting(ok)
            for file in self._files if is_finished and ok() else ():
                file.discard_earlier()
            for delivery in self._deliveries.values():
                if mirror := getattr(delivery.output, "remove_gone_files", None):  # a Markdown folder
                    mirror(self._job, is_finished and ok(), self._config.max_drop)
        finally:
            self._give_hints()

    async def _conclude_changes(
        self,
        changes: "Changes",
        is_done: Callable[[], bool],
        commit: Callable[[], Awaitable[None]],
        ok: Callable[[], bool],
    ) -> None:
        held = self._held
        try:
            # No two tables commit as one. So before the first does, learn what the others would refuse.
            for table in list(held.values())[1:]:
                await table.release(is_done, commit, keep=False)
            for bit in sorted(held.keys() - {self._changes_bit}):
                await held[bit].release(is_done, commit)
            for _ in changes.mark_gone() if is_done() else ():
                await (commit() if self._rows.uncommitted_bytes > 2**20 else asyncio.sleep(0))
                if not is_done():
                    break
            if self._changes_bit in held:
                await held[self._changes_bit].release(is_done, commit)
        finally:
            await commit()
            await self._close_waiting(ok)
        if is_done():
            await changes.move_on(ok)

    async def _close_waiting(self, ok: Callable[[], bool]) -> None:
        for bit, delivery in self._deliveries.items():
            if delivery.waits:
                delivery.waits = bit in self._held or not ok()
                await delivery.close(ok)

    def _give_hints(self) -> None:
        hints = self._state.totals.hints
        files: list[FileOutput | ObjectOutput] = [*self._files]
        files += [each for each in self._uploads if isinstance(each, ObjectOutput)]
        for index, file in enumerate(files):
            hints.pop(f"output {index}", None)
            hints |= {f"output {index}": hint} if (hint := file.hint()) else {}
        hints.pop("export", None)
        hints.pop("waiting", None)
        if waiting := [
            str(each.output) for each in self._deliveries.values() if each.waits and not each.has_written
        ]:
            hints["waiting"] = (
                f"Nothing was written to {' or '.join(waiting)}, as the crawl has not finished ok."
            )
            if self._job.durable and self._held.keys() - {self._changes_bit}:
                hints["waiting"] += " `bombyx export JOB -o URL` gives a table the rows as they are."
        if self._state.totals.items and not all(upload.is_sent for upload in self._uploads):
            job = "JOB" if self._job.durable else str(self._job.keep())
            export = system.bombyx_command("export", job, "-o", "URL")
            hints["export"] = f"The job has every row: `{export}` writes them as they are."
        elif self._job.durable and self._state.totals.items and any(file.has_failed for file in self._files):
            hints["export"] = "The job has every row: `bombyx export JOB -o FILE` writes them in any format."

    @property
    def written(self) -> list[str]:
        """The outputs that this run has written, as the user named them."""
        files = [file for file in self._files if file.is_written and not file.has_failed and str(file) != "-"]
        others = [
            each.output
            for bit, each in self._deliveries.items()
            if (each.output.is_sent if isinstance(each.output, Upload) else each.has_written)
            and bit != STREAM
            and each.output not in self._files
        ]
        return list(map(str, (*others, *files)))
