"""A file as a crawl's output: locked while the crawl runs, and made whole again after a crash."""

from collections.abc import Iterator
from functools import partial
from itertools import count
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from bombyx.base import system
from bombyx.base.errors import ConfigError, PipelineError
from bombyx.job.files import with_name
from bombyx.job.job import Job
from bombyx.job.rows import FIRST_OUTPUT
from bombyx.job.state import OutputState, State
from bombyx.outputs import earlier, recovery
from bombyx.outputs.delivery import batches
from bombyx.outputs.document import STANDARD_OUTPUT
from bombyx.outputs.lock import FileLock
from bombyx.outputs.output import Batch, Output
from bombyx.outputs.pipeline import FilePipeline
from bombyx.outputs.spooled import Spooled
from bombyx.outputs.upload import ObjectOutput
from bombyx.report import counted

WhenReaderLeaves = Literal["end", "go on", "fail"]
"""What the crawl does if the reader of standard output leaves, as `head` does."""


class FileOutput(Output):
    """Owns one file and its lock. It writes the pipeline's format, as the job's output number `index`.

    On resume a file goes on from its last whole batch, unless its format is built at the end.
    """

    def __init__(
        self, pipeline: FilePipeline, job: Job, state: State, index: int, when_reader_leaves: WhenReaderLeaves
    ) -> None:
        self._pipeline, self._job, self._job_state, self._index = pipeline, job, state, index
        name = with_name(pipeline.path, state.spider).replace("{time}", state.created)
        self._shown = path = Path(name)
        self.path = path if path == STANDARD_OUTPUT else path.absolute()
        self._document = pipeline.document(self.path)
        self.format, self._when_reader_leaves = self._document.format, when_reader_leaves
        self.refused = self._document.refused
        self._is_file = path != STANDARD_OUTPUT and (path.is_file() or path.is_dir() or not path.exists())
        self._is_kept = self._is_file and job.durable
        """Whether a resume may come back to it, so that it must be synced and vouched for."""
        self._replaces = self._is_file and not self._document.appends
        self._grows = self._is_file and not isinstance(self._document, Spooled)
        """Whether the file gets each batch as it comes."""
        self._lock = FileLock(self.path, str(path))
        self._document.before_replacing = self._make_way
        self._mend: recovery.Mend | None = None
        self._size = self._rows_before = 0
        self._edited: Path | None = None
        """Where the file goes that someone changed under the last run."""
        self._is_ours = self._goes_on = False
        """Whether this job wrote the file that it is to replace, and whether it can add to it."""
        self._created = self.has_failed = self._reader_left = self.is_written = False

    def __str__(self) -> str:
        return str(self._shown)

    @property
    def _state(self) -> OutputState:
        return (self._job_state.outputs or [])[self._index]

    def _set_state(self, state: OutputState) -> None:
        # One assignment, because the output's thread does it while a commit may be reading.
        (self._job_state.outputs or [])[self._index] = state

    def _batches(self, after: int) -> Iterator[Batch]:
        return batches(self._job.rows, FIRST_OUTPUT << self._index, after)

    def check(self) -> None:
        """Make sure that the file can be written and is as the job left it. This changes no byte."""
        try:
            system.check_name(self._shown)
            self._document.check()
            if self._is_file:
                self._lock.take()
                (self._examine_appended if self._document.appends else self._examine_replaced)()
        except recovery.Changed as error:
            if self._can_heal:
                names = (Path(f"{self.path}.edited{f'-{n}' * (n > 1)}") for n in count(1))
                self._edited = next(name for name in names if not name.exists())
                return
            way_out = "Move it away, and the job will write its rows afresh"
            if not self._job.rows.has_all:
                way_out = "Put it back as it was, or start a new job"
            raise ConfigError(f"{self} has changed since the job wrote it: {error}. {way_out}.") from None
        except (OSError, ValueError) as error:
            raise ConfigError(f"cannot write {self}: {getattr(error, 'strerror', None) or error}.") from None

    @property
    def _can_heal(self) -> bool:
        """Whether the job saw the file change under it, and has all the rows that were in it."""
        return self._state.disturbed and not self._state.start and self._job.rows.has_all

    def _examine_appended(self) -> None:
        size = self.path.stat().st_size
        if self._job.is_new or (not size and self._job.rows.has_all):
            self._set_state(OutputState(self.format, start=size, end=size))
        if self._is_kept:
            state = self._state
            if state.disturbed and size != state.end:  # rows that were edited would pass for another run's
                raise recovery.Changed("it was edited while the crawl ran")
            self._mend = recovery.examine_appended(self._document, state, self._batches(state.written))

    def _examine_replaced(self) -> None:
        state, stamp = self._state, recovery.stamp(self.path)
        if not self._job.is_new and stamp[0]:
            self._is_ours = bool(state.end or (state.written and self._grows))
            owed = self._batches(state.written)
            self._goes_on = recovery.can_go_on(self._pipeline.document(self.path), state, owed)
            if not self._goes_on and state.stamp != stamp:
                if recovery.is_made_of(self.path, self._pipeline, state, partial(self._batches, 0)):
                    self._is_ours = True
                elif self._is_ours:
                    raise recovery.Changed("it holds something that the job did not write")
        if not self._is_ours:
            self._set_state(state := OutputState(self.format))
        state.stamp = stamp

    async def open(self, job: str) -> int:
        """Complete what a crash left half written. It is async so as to run in the job's own thread."""
        if self._edited is not None:
            system.replace(self.path.resolve(), self._edited)
            self._lock.take()
            self._set_state(OutputState(self.format))
            self._job.commit()
        if self._mend is not None:
            for state in self._mend():
                self._set_state(state)
                self._job.commit()
            system.sync_path(self.path)
        self._state.disturbed, self._size = False, self.path.stat().st_size if self._is_file else 0
        return self._state.written if self._document.appends or self._goes_on else 0

    def _keep_earlier(self) -> None:
        if self._replaces and not self._is_ours:
            earlier.keep(self.path)
            self._lock.take()

    def _make_way(self) -> None:
        if not self._grows:
            self._keep_earlier()
        self._lock.close()

    def _begin(self) -> None:
        # Not in `open`: a run that fails before its first row leaves the last export alone.
        if self.is_written:
            self._check_undisturbed()
            return
        if self._grows and (self._goes_on or self._document.appends):
            self._check_undisturbed()
        elif self._grows:
            self._keep_earlier()
            self._set_state(replace(self._state, end=0, checksum=0))
        self.is_written = True
        if self._goes_on:
            self._document.restore(self._state.memo)
            self._document.reopen(self._state.end)
        else:
            self._document.open()

    def _check_undisturbed(self) -> None:
        """After `sed -i`, an editor or `rm`, further rows would go to a file that no longer has a name."""
        if self._grows and not self._lock.holds(self._document.size if self.is_written else self._size):
            self._state.disturbed = True
            way_out = "Resuming will write it afresh" if self._can_heal else "Move it away, and resume"
            raise PipelineError(
                f"{self} was changed while the crawl was writing it, so it may lack rows. "
                + (way_out if self._is_kept else "Run the crawl again")
            )

    def write(self, batch: Batch) -> None:
        """Write the batch. The file is synced before the job may record that it has the rows."""
        if self._reader_left:
            return
        self.has_failed = True
        try:
            self._begin()
            self._document.write(batch.lines)
        except BrokenPipeError:
            if self.path != STANDARD_OUTPUT or self._when_reader_leaves == "fail":
                raise PipelineError(f"cannot write {self}: its reader has left") from None
            if self._when_reader_leaves == "end":
                raise
            self._reader_left = True
            return
        if self._is_kept and self._grows:
            system.sync(self._document.descriptor)
            try:
                state = recovery.advanced(self.path, self._state, written=batch.number)
            finally:
                self._check_undisturbed()
            self._set_state(replace(state, memo=self._document.memo()))
        else:
            self._state.written = batch.number
        self.has_failed = False

    def close(self, ok: bool) -> None:
        """End the document, unless a write has failed. An ok crawl with no rows writes an empty one."""
        try:
            if (ok or self.is_written or self._goes_on) and not self.has_failed:
                self.has_failed = True
                self._begin()
                self._finish()
                self.has_failed = False
        finally:
            self._document.close()

    def _finish(self) -> None:
        document = self._document
        document.finish()
        if document.appends and self._is_file:
            self._rows_before = document.count_rows(self._state.start)
        elif self._is_kept:
            system.sync_path(self.path)
            state = replace(self._state, stamp=recovery.stamp(self.path))
            if not self._grows or (state.end and state.memo != document.memo()):  # it is a new file
                state = replace(state, end=0, checksum=0, memo=document.memo())
                state = recovery.advanced(self.path, state, written=state.written)
            self._set_state(state)

    def discard_earlier(self) -> None:
        """The crawl has finished ok, so this file is now the last good export."""
        if self._replaces:
            earlier.discard(self.path)

    def hint(self) -> str:
        """What the user should know about the file, or nothing."""
        hints = []
        if self._replaces and earlier.kept_path(self.path).exists():
            hints += [
                f"The earlier {self} is kept as {earlier.kept_path(self._shown)} until a crawl finishes ok."
            ]
        if self._rows_before:
            hints += [f"The rows were appended to {self}, after {counted(self._rows_before, 'earlier row')}."]
        if self._edited:
            hints += [f"{self} was written afresh. The file that was changed is kept as {self._edited.name}."]
        return " ".join(hints)

    def release(self) -> None:
        """Drop the lock."""
        self._lock.release(keep_empty=self.is_written and self._grows)


def output_of(
    pipeline: FilePipeline, job: Job, state: State, index: int, when_reader_leaves: WhenReaderLeaves
) -> FileOutput | ObjectOutput:
    """What writes the pipeline's format to its path or URL."""
    if pipeline.url:
        return ObjectOutput(pipeline, job, state, index)
    return FileOutput(pipeline, job, state, index, when_reader_leaves)
