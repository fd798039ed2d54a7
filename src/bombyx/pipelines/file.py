"""What all file pipelines share."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from bombyx.base.errors import PipelineError
from bombyx.base.items import Item, encode_item
from bombyx.outputs.document import Document
from bombyx.pipelines.pipeline import ItemPipeline
from bombyx.pipelines.writer import After, Writer


class FilePipeline(ItemPipeline):
    """Writes items to one file. In a crawl, the engine drives its `document` from the job's rows."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self._writer: Writer | None = None

    def document(self, path: Path) -> Document:
        raise NotImplementedError

    async def open(self, spider: Any = None) -> None:
        if self._writer is not None and not self._writer.finished:
            raise PipelineError(f"{self.path} is already open, or still closing.")
        document = self.document(self.path)
        try:
            document.check()
        except ValueError as error:
            raise PipelineError(f"cannot write {self.path}: {error}") from None
        self._writer = Writer(document)
        await self._writer.opened()

    async def _command(self, lines: bytes, after: After | None = None) -> None:
        if (writer := self._writer) is None:
            raise PipelineError(f"{self.path} is not open. Await open() first.")
        await (await writer.admit(lines, after))
        if writer.error is not None:
            raise writer.error

    async def process_item(self, item: Item, spider: Any = None) -> Item:
        await self._command(encode_item(item) + b"\n")
        return item

    async def flush(self) -> None:
        """Write out what is buffered."""
        await self._command(b"", lambda: None)

    async def close(self, spider: Any = None) -> None:
        if self._writer is not None:
            await self._writer.close()
