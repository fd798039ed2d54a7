"""All the outputs of one crawl."""

from collections.abc import Callable
from contextlib import AsyncExitStack

from bombyx.base.errors import BombyxError, ConfigError
from bombyx.job.job import Job
from bombyx.job.rows import FIRST_OUTPUT, MAX_OUTPUTS, STREAM
from bombyx.job.state import OutputState
from bombyx.outputs.delivery import Delivery
from bombyx.outputs.file import FileOutput
from bombyx.outputs.output import Output
from bombyx.outputs.pipeline import FilePipeline
from bombyx.outputs.stream import Reader, StreamOutput

_MAX_BACKLOG = 8


class Outputs:
    """Owns a delivery for each output, by its bit. `given` is in the order that the job knows them in."""

    def __init__(
        self,
        given: list[FilePipeline | Output],
        reader: Reader | None,
        job: Job,
        fail: Callable[[BombyxError], None],
        stack: AsyncExitStack,
    ) -> None:
        self._job, self._rows, state = job, job.rows, job.state
        self._id = state.id
        outputs = [
            each if isinstance(each, Output) else FileOutput(each, job, state, index)
            for index, each in enumerate(given)
        ]
        self._files = [output for output in outputs if isinstance(output, FileOutput)]
        for file in self._files:
            stack.callback(file.release)
        paths = {file.path.resolve() for file in self._files}
        if len(paths) < len(self._files) or len(outputs) > MAX_OUTPUTS:
            raise ConfigError(f"a crawl takes at most {MAX_OUTPUTS} outputs, and none of them twice.")
        if job.path.resolve() in paths:
            raise ConfigError(f"{job.path} cannot be both the job and an output.")
        formats = [each.format if isinstance(each, FileOutput) else type(each).__name__ for each in outputs]
        if state.outputs is None:
            state.outputs = [OutputState(name) for name in formats]
        elif (before := [each.format for each in state.outputs]) != formats:
            raise ConfigError(
                f"the job's outputs are {before or 'none'}, and this run's are {formats or 'none'}. "
                "Resume with the same outputs, or start a new job."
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
            await delivery.open(self._id)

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

    async def close(self, ok: Callable[[], bool], bits: int = -1) -> None:
        """Complete and close the outputs with these bits, by default all."""
        for bit, delivery in self._deliveries.items():
            if bit & bits:
                await delivery.close(ok)

    @property
    def written(self) -> list[str]:
        """The files that this run has written, as the user named them."""
        return [str(file) for file in self._files if file.is_written and str(file) != "-"]
