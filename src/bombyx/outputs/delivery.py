"""A crawl's files. Rows reach them only from the job, after their commit."""

from __future__ import annotations

import fcntl
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bombyx.base.errors import ConfigError, PipelineError
from bombyx.job.job import Job, file_name
from bombyx.job.state import OutputState
from bombyx.outputs import recovery
from bombyx.outputs.document import STANDARD_OUTPUT, sync_directory
from bombyx.pipelines.file import FilePipeline
from bombyx.pipelines.writer import Writer


class Output:
    def __init__(self, job: Job, pipeline: FilePipeline, index: int) -> None:
        self._job, self._pipeline, self._index = job, pipeline, index
        name = file_name(job.state.spider)
        path = Path(str(pipeline.path).replace("{name}", name).replace("{time}", job.state.created))
        self.shown = str(path)
        self.path = path if path == STANDARD_OUTPUT else path.absolute()
        self.document = pipeline.document(self.path)
        self._is_file = path != STANDARD_OUTPUT and (path.is_file() or path.is_dir() or not path.exists())
        self._lock: int | None = None
        self._created = False
        self._mend: recovery.Mend | None = None
        self._submitted: int | None = None
        """The last batch handed to the writer. None until the file has been recovered."""
        self.writer: Writer | None = None

    @property
    def state(self) -> OutputState:
        return (self._job.state.outputs or [])[self._index]

    def _set_state(self, state: OutputState) -> None:
        # One assignment, because the writer's thread does it while a commit may be reading.
        (self._job.state.outputs or [])[self._index] = state

    def _batches(self, after: int) -> Iterator[tuple[int, bytes]]:
        query = "SELECT id, lines FROM batch WHERE id > ? AND outputs & ? ORDER BY id LIMIT 1"
        while rows := self._job.db.execute(query, (after, 1 << self._index)).fetchall():
            after = rows[0][0]
            yield rows[0]

    def claim(self) -> None:
        """Make sure that the file can be written and is as the job left it. This changes no byte."""
        try:
            self.document.check()
            if self._is_file:
                self._take_lock()
                if self._job.durable:
                    self._examine()
        except BlockingIOError:
            raise ConfigError(
                f"another crawl is writing {self.shown}. Stop it, or choose another output."
            ) from None
        except recovery.Changed as error:
            way_out = "Move it away, and the job will write it afresh"
            if self.document.appends:
                way_out = "Put it back as it was, or start a new job"
            raise ConfigError(
                f"{self.shown} has changed since the job wrote it: {error}. {way_out}."
            ) from None
        except (OSError, ValueError) as error:
            raise ConfigError(
                f"cannot write {self.shown}: {getattr(error, 'strerror', None) or error}."
            ) from None

    def _take_lock(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        existed = self.path.exists()
        self._lock = os.open(self.path, os.O_RDWR | os.O_CREAT, 0o666)
        fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        self._created = not existed

    def _examine(self) -> None:
        if self.document.appends:
            if self._job.is_new:
                self.state.start = self.state.end = self.path.stat().st_size
            pending = [
                (number, self.document.encode(lines)) for number, lines in self._batches(self.state.written)
            ]
            self._mend = recovery.examine_appended(self.document, self.state, pending)
        else:
            if not self._job.is_new and self.state.stamp != recovery.stamp(self.path):
                twin = self._pipeline.document(self.document.spare.with_suffix(".check"))
                recovery.examine_owned(self.path, twin, (lines for _, lines in self._batches(0)))
            self.state.stamp = recovery.stamp(self.path)

    def recover(self) -> None:
        """Complete what a crash left half written."""
        if self._mend is not None:
            try:
                for state in self._mend():
                    self._set_state(state)
                    self._job.commit()
                sync_directory(self.path)
            except OSError as error:
                raise PipelineError(f"cannot write {self.shown}: {error.strerror}") from error
        self._submitted = self.state.written if self.document.appends else 0

    async def pump(self) -> None:
        """Hand the writer each committed batch that it has not had. Waits while its queue is full."""
        assert self._submitted is not None
        for number, lines in self._batches(self._submitted):
            self.writer = self.writer or Writer(self.document, supervised=True)
            await self.writer.admit(lines, partial(self._written, number))
            self._submitted = number

    def _written(self, number: int) -> None:
        if self.document.appends and self._is_file and self._job.durable:
            os.fsync(self.document.descriptor)
            self._set_state(recovery.advanced(self.path, self.state, written=number))
        else:
            self.state.written = number

    async def close(self, even_if_empty: bool) -> None:
        if self._submitted is None:
            return
        try:
            await self.pump()
        finally:
            if even_if_empty and self.writer is None:
                self.writer = Writer(self.document, supervised=True)
            if self.writer is not None:
                await self.writer.close()
        if self.writer is not None and self._is_file and self._job.durable and not self.document.appends:
            try:
                with self.path.open("rb") as file:
                    os.fsync(file.fileno())
                sync_directory(self.path)
                self.state.stamp = recovery.stamp(self.path)
            except OSError as error:
                raise PipelineError(f"cannot write {self.shown}: {error.strerror}") from error

    def release(self) -> None:
        if self._lock is not None:
            if self._created and self.writer is None and not os.fstat(self._lock).st_size:
                self.path.unlink(missing_ok=True)
            os.close(self._lock)


class Outputs:
    def __init__(self, job: Job, pipelines: list[FilePipeline]) -> None:
        self._job = job
        self.all = [Output(job, pipeline, index) for index, pipeline in enumerate(pipelines)]
        self._rows: dict[int, list[bytes]] = {}
        self.uncommitted_bytes = 0
        job.before_commit.append(self._store)
        if len({output.path.resolve() for output in self.all}) < len(self.all) or len(self.all) > 62:
            raise ConfigError("a crawl takes at most 62 outputs, and none of them twice.")
        if job.path.resolve() in {output.path.resolve() for output in self.all}:
            raise ConfigError(f"{job.path} cannot be both the job and an output.")
        formats = [output.document.format for output in self.all]
        if job.state.outputs is None:
            job.state.outputs = [OutputState(name) for name in formats]
        elif (before := [state.format for state in job.state.outputs]) != formats:
            raise ConfigError(
                f"the job's outputs are {before or 'none'}, and this run's are {formats or 'none'}. "
                "Resume with the same outputs, or start a new job."
            )

    def add(self, outputs: int, lines: bytes) -> None:
        self.uncommitted_bytes += len(lines)
        if outputs and lines:
            self._rows.setdefault(outputs, []).append(lines)

    def _store(self) -> None:
        rows = [(outputs, b"".join(lines)) for outputs, lines in self._rows.items()]
        self._job.db.executemany("INSERT INTO batch (outputs, lines) VALUES (?, ?)", rows)
        self._rows.clear()
        self.uncommitted_bytes = 0
        # A format that owns its file is written afresh on resume, so its rows must stay.
        if self.all and (not self._job.durable or all(output.document.appends for output in self.all)):
            self._job.db.execute("DELETE FROM batch WHERE id <= ?", (min(o.state.written for o in self.all),))

    @property
    def error(self) -> PipelineError | None:
        return next(
            (output.writer.error for output in self.all if output.writer and output.writer.error), None
        )
