"""A file as a crawl's output: locked while the crawl runs, and made whole again after a crash."""

import os
from pathlib import Path

from bombyx.base import system
from bombyx.base.errors import ConfigError
from bombyx.job.files import file_name
from bombyx.job.job import Job
from bombyx.job.rows import FIRST_OUTPUT
from bombyx.job.state import OutputState, State
from bombyx.outputs import recovery
from bombyx.outputs.delivery import batches
from bombyx.outputs.document import STANDARD_OUTPUT
from bombyx.outputs.output import Batch, Output
from bombyx.outputs.pipeline import FilePipeline


class FileOutput(Output):
    """Owns one file and its lock. It writes the pipeline's format, as the job's output number `index`.

    A file that is appended to goes on from its last whole batch. Any other is written afresh in each run.
    """

    def __init__(self, pipeline: FilePipeline, job: Job, state: State, index: int) -> None:
        self._pipeline, self._job, self._job_state, self._index = pipeline, job, state, index
        name = str(pipeline.path).replace("{name}", file_name(state.spider)).replace("{time}", state.created)
        self._shown = path = Path(name)
        self.path = path if path == STANDARD_OUTPUT else path.absolute()
        self._document = pipeline.document(self.path)
        self.format = self._document.format
        self._is_file = path != STANDARD_OUTPUT and (path.is_file() or path.is_dir() or not path.exists())
        self._is_kept = self._is_file and job.durable
        """Whether a resume may come back to it, so that it must be synced and vouched for."""
        self._lock: int | None = None
        self._mend: recovery.Mend | None = None
        self._created = self._failed = self.is_written = False

    def __str__(self) -> str:
        return str(self._shown)

    @property
    def _state(self) -> OutputState:
        return (self._job_state.outputs or [])[self._index]

    def _set_state(self, state: OutputState) -> None:
        # One assignment, because the output's thread does it while a commit may be reading.
        (self._job_state.outputs or [])[self._index] = state

    def check(self) -> None:
        """Make sure that the file can be written and is as the job left it. This changes no byte."""
        try:
            self._document.check()
            if self._is_file:
                self._take_lock()
            if self._is_kept:
                self._examine()
        except recovery.Changed as error:
            way_out = "Move it away, and the job will write it afresh"
            if self._document.appends:
                way_out = "Put it back as it was, or start a new job"
            raise ConfigError(f"{self} has changed since the job wrote it: {error}. {way_out}.") from None
        except (OSError, ValueError) as error:
            raise ConfigError(f"cannot write {self}: {getattr(error, 'strerror', None) or error}.") from None

    def _take_lock(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        existed = self.path.exists()
        self._lock = os.open(self.path, os.O_RDWR | os.O_CREAT, 0o666)
        if not system.try_lock(self._lock):
            raise ConfigError(f"another crawl is writing {self}. Stop it, or choose another output.")
        self._created = not existed

    def _examine(self) -> None:
        document, state = self._document, self._state
        owed = batches(self._job.rows, FIRST_OUTPUT << self._index, state.written if document.appends else 0)
        if document.appends:
            if self._job.is_new:
                state.start = state.end = self.path.stat().st_size
            pending = [(number, document.encode(lines)) for number, lines in owed]
            self._mend = recovery.examine_appended(document, state, pending)
        else:
            if not self._job.is_new and state.stamp != recovery.stamp(self.path):
                twin = self._pipeline.document(document.spare.with_suffix(".check"))
                recovery.examine_replaced(self.path, twin, (batch.lines for batch in owed))
            state.stamp = recovery.stamp(self.path)

    async def open(self, job: str) -> int:
        """Complete what a crash left half written. It is async so as to run in the job's own thread."""
        if self._mend is not None:
            for state in self._mend():
                self._set_state(state)
                self._job.commit()
            system.sync_path(self.path)
        return self._state.written if self._document.appends else 0

    def _begin(self) -> None:
        # Not in `open`: a run that fails before its first row leaves the last export alone.
        if not self.is_written:
            self.is_written = True
            self._document.open()

    def write(self, batch: Batch) -> None:
        """Write the batch. An appended file is synced before the job may record that it has the rows."""
        self._failed = True
        self._begin()
        self._document.write(batch.lines)
        if self._document.appends and self._is_kept:
            system.sync(self._document.descriptor)
            self._set_state(recovery.advanced(self.path, self._state, written=batch.number))
        else:
            self._state.written = batch.number
        self._failed = False

    def close(self, ok: bool) -> None:
        """End the document, unless a write has failed. An ok crawl with no rows writes an empty one."""
        try:
            if ok:
                self._begin()
            if self.is_written and not self._failed:
                self._document.finish()
                if self._is_kept and not self._document.appends:
                    system.sync_path(self.path)
                    self._state.stamp = recovery.stamp(self.path)
        finally:
            self._document.close()

    def release(self) -> None:
        """Drop the lock, and the file too if it was made only to be locked."""
        if self._lock is not None:
            if self._created and not self.is_written and not os.fstat(self._lock).st_size:
                self.path.unlink(missing_ok=True)
            os.close(self._lock)
