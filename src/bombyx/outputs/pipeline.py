"""What all file pipelines share."""

from __future__ import annotations

import os
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Protocol

from bombyx.base import bucket, system
from bombyx.base.errors import PipelineError
from bombyx.base.items import Item, encode_item
from bombyx.outputs.document import Document
from bombyx.outputs.writer import Writer
from bombyx.pipelines.pipeline import ItemPipeline


class Sink(Protocol):
    """Where a file pipeline's rows go: to its own writer, or in a crawl to the job."""

    async def add(self, lines: bytes, flush: bool = False) -> None:
        """Take rows as JSON Lines."""

    async def close(self) -> None:
        """Complete the file."""


class Sinks(Protocol):
    """What the running crawl offers its file pipelines."""

    def sink_for(self, pipeline: FilePipeline) -> Sink | None:
        """The way into the job, if the pipeline is one of the crawl's outputs."""


current_crawl: ContextVar[Sinks | None] = ContextVar("bombyx_crawl", default=None)


class FilePipeline(ItemPipeline):
    """Writes items to the file at `path`, which in a crawl may be an s3://, gs:// or az:// URL.

    Among a crawl's `item_pipelines` it is an output: its rows reach the file from the job, exactly
    once. So do those that a subclass passes on to `super().process_item`.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self.url = os.fspath(path) if bucket.is_url(path) else None
        if self.url:
            bucket.check_url(self.url)
        self._sink: Sink | None = None

    def document(self, path: Path) -> Document:
        """The pipeline's format, for a file at this path."""
        raise NotImplementedError

    async def open(self, spider: Any = None) -> None:
        """Open the file. Outside a crawl, this truncates a format that is not appended to."""
        if isinstance(self._sink, Writer) and not self._sink.finished:
            raise PipelineError(f"{self.path} is already open, or still closing.")
        if (crawl := current_crawl.get()) and (sink := crawl.sink_for(self)):
            self._sink = sink
            return
        if self.url:
            raise PipelineError(f"only a crawl can write {self.url}. List the pipeline in item_pipelines.")
        document = self.document(self.path)
        try:
            system.check_name(self.path)
            document.check()
        except (OSError, ValueError) as error:
            raise PipelineError(f"cannot write {self.path}: {getattr(error, 'strerror', error)}") from None
        self._sink = writer = Writer(document)
        await writer.opened()

    def _opened(self) -> Sink:
        if self._sink is None:
            raise PipelineError(f"{self.path} is not open. Await open() first.")
        return self._sink

    async def process_item(self, item: Item, spider: Any = None) -> Item:
        """Buffer the item for the file, and return it."""
        await self._opened().add(encode_item(item) + b"\n")
        return item

    async def flush(self) -> None:
        """Write out what is buffered."""
        await self._opened().add(b"", flush=True)

    async def close(self, spider: Any = None) -> None:
        """Write the rest and complete the file."""
        if self._sink is not None:
            await self._sink.close()
