"""All the outputs of one crawl."""

from collections.abc import Callable, Iterable
from contextlib import AsyncExitStack

from bombyx.base.errors import BombyxError, ConfigError
from bombyx.config import RunConfig
from bombyx.job.job import Job
from bombyx.job.rows import FIRST_OUTPUT, MAX_OUTPUTS, STREAM
from bombyx.job.state import OutputState
from bombyx.outputs.clashes import Use, database_uses, refuse_clashes
from bombyx.outputs.delivery import Delivery
from bombyx.outputs.file import FileOutput
from bombyx.outputs.markdown_folder import MarkdownFolder
from bombyx.outputs.output import Output
from bombyx.outputs.pipeline import FilePipeline
from bombyx.outputs.stream import Reader, StreamOutput

_MAX_BACKLOG = 8


class Outputs:
    """Owns a delivery for each output, by its bit.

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
        self._needs_items = bool(given) and config.min_items is None
        is_alone = len(config.item_pipelines) + len(config.output) == 1 and reader is None
        outputs = [
            each if isinstance(each, Output) else FileOutput(each, job, state, index, is_alone)
            for index, each in enumerate(given)
        ]
        self._files = [output for output in outputs if isinstance(output, FileOutput)]
        for file in self._files:
            stack.callback(file.release)
        if len(outputs) > MAX_OUTPUTS:
            raise ConfigError(f"a crawl takes at most {MAX_OUTPUTS} outputs.")
        own = [*database_uses("the job", job.path), *database_uses("the cache", config.cache)]
        refuse_clashes([*own, *other_files, *(("an output", file.path) for file in self._files)])
        formats = [each.format if isinstance(each, FileOutput) else type(each).__name__ for each in outputs]
        if state.outputs is None:
            state.outputs = [OutputState(name) for name in formats]
        elif (before := [each.format for each in state.outputs]) != formats:
            raise ConfigError(
                f"the job's outputs are {before or 'none'}, and this run's are {formats or 'none'}. Resume "
                f"with the same outputs, or write its rows in any format with: bombyx export {config.job} -o FILE"
            )
        by_bit = {FIRST_OUTPUT << index: output for index, output in enumerate(outputs)}
        if reader is not None:
            by_bit[STREAM] = StreamOutput(reader, state.stream)
        self._deliveries = {bit: Delivery(output, job.rows, bit, fail) for bit, output in by_bit.items()}

    def check(self) -> None:
        """Raise ConfigError if any output cannot be used."""
        for delivery in self._deliveries.values():
            delivery.output.check()

    async def open(self) -> None:
        """Open each output in turn."""
        for delivery in self._deliveries.values():
            await delivery.open(self._state.id)

    def deliver(self) -> None:
        """Call after each commit. A temporary job cannot be resumed, so it drops what every output has."""
        for delivery in self._deliveries.values():
            delivery.wake()
        if not self._job.durable:
            self._rows.forget(min((each.done for each in self._deliveries.values()), default=self._rows.last))

    @property
    def are_behind(self) -> bool:
        """Whether the crawl should wait for a slow output, or for the reader of `stream`."""
        return any(delivery.backlog > _MAX_BACKLOG for delivery in self._deliveries.values())

    def abandon_reader(self) -> None:
        """Stop waiting for the reader of `stream`."""
        if STREAM in self._deliveries:
            self._deliveries[STREAM].abandon()

    def verdict(self, is_finished: bool) -> list[str]:
        """What the rows have against a crawl that is otherwise ok."""
        if self._needs_items and not self._state.totals.items:
            return ["the crawl has no items. If that is as it should be, set min_items=0"]
        return []

    async def close(self, ok: Callable[[], bool], bits: int = -1) -> None:
        """Complete and close the outputs with these bits, by default all."""
        for bit, delivery in self._deliveries.items():
            if bit & bits:
                await delivery.close(ok)

    async def conclude(self, ok: Callable[[], bool], is_finished: bool) -> None:
        """Call last. Only now, with every output whole, can a crawl that finished ok let the earlier exports go."""
        hints = self._state.totals.hints
        for index, file in enumerate(self._files):
            if is_finished and ok():
                file.discard_earlier()
            hints.pop(f"output {index}", None)
            hints |= {f"output {index}": hint} if (hint := file.hint()) else {}
        hints.pop("export", None)
        if self._job.durable and self._state.totals.items and any(file.has_failed for file in self._files):
            hints["export"] = "The job has every row: `bombyx export JOB -o FILE` writes them in any format."

    @property
    def written(self) -> list[str]:
        """The files and folders that this run has written, as the user named them."""
        outputs = (delivery.output for delivery in self._deliveries.values())
        folders = [str(each) for each in outputs if isinstance(each, MarkdownFolder) and each.is_written]
        return folders + [
            str(file) for file in self._files if file.is_written and not file.has_failed and str(file) != "-"
        ]
