"""Outputs in object storage. Their rows wait in the job, and go up only when the crawl has ended ok."""

import shutil
from contextlib import suppress
from pathlib import Path

from bombyx.base.bucket import Bucket
from bombyx.base.errors import ConfigError
from bombyx.job.files import upload_folder, with_name
from bombyx.job.job import Job
from bombyx.job.state import State
from bombyx.outputs.earlier import kept_path
from bombyx.outputs.output import Batch, Output
from bombyx.outputs.pipeline import FilePipeline


class Upload(Output):
    """Keeps no place among the batches: it takes them all from the first, so sending it twice does no harm."""

    is_sent = False
    is_finished = False
    """Whether the rows are those of a whole crawl. It is set before `close`."""


class ObjectOutput(Upload):
    """One object, in the pipeline's format. It is built beside the job, as its output number `index`."""

    def __init__(self, pipeline: FilePipeline, job: Job, state: State, index: int) -> None:
        self._url = with_name(pipeline.url or "", state.spider).replace("{time}", state.created)
        folder, _, self._name = self._url.rpartition("/")
        if folder.endswith(":/"):
            raise ConfigError(f"{self._url} names a bucket, and no file in it.")
        self._bucket, self._kept = Bucket(folder), kept_path(Path(self._name)).name
        self._folder = upload_folder(job.path)
        self._document = pipeline.document(self._folder / str(index))
        self.format, self.refused = f"{self._document.format} object", self._document.refused
        self._has_begun = self._has_kept = False

    def __str__(self) -> str:
        return self._url

    def check(self) -> None:
        try:
            self._document.check()
            self._bucket.check()
        except (OSError, ValueError) as error:
            raise ConfigError(f"cannot write {self}: {getattr(error, 'strerror', error)}.") from None

    def open(self, job: str) -> int:
        return 0

    def _begin(self) -> None:
        if not self._has_begun:
            self._has_begun = True
            self._folder.mkdir(mode=0o700, exist_ok=True)
            self._document.path.unlink(missing_ok=True)  # a kill may have left it
            self._document.open()

    def write(self, batch: Batch) -> None:
        self._begin()
        self._document.write(batch.lines)

    def close(self, ok: bool) -> None:
        try:
            if ok:
                self._begin()
                self._document.finish()
                self._document.close()
                self._send()
        finally:
            self._document.close()
            shutil.rmtree(self._folder, ignore_errors=True)

    def _send(self) -> None:
        bucket, name, kept = self._bucket, self._name, self._kept
        if not self.is_finished and bucket.notes(name) is not None:
            if bucket.notes(kept) is None:
                bucket.copy(name, kept)
            self._has_kept = True
        bucket.put(name, self._document.path)
        self.is_sent = True
        with suppress(OSError):  # a nightly job may have no right but to write
            if self.is_finished and bucket.notes(kept) is not None:
                bucket.remove(kept)

    def hint(self) -> str:
        """What the user should know about the object, or nothing."""
        return f"The earlier {self} is kept as {self._kept} until a crawl finishes ok." * self._has_kept
