"""Formats whose columns have types, and which can so be written only once every item is known."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bombyx.outputs.document import Document, records

_CHUNK_BYTES = 4 * 2**20


class Spooled(Document):
    """Keeps the items in an unnamed file beside the output, and builds the output at the end."""

    def open(self) -> None:
        super().open()
        self._spool = tempfile.TemporaryFile(dir=self.spare.parent)  # noqa: SIM115

    def write(self, lines: bytes) -> None:
        self._spool.write(lines)

    def chunks(self) -> Iterator[list[dict[str, Any]]]:
        self._spool.seek(0)
        while lines := self._spool.read(_CHUNK_BYTES):
            yield records(lines + self._spool.readline())

    def build(self, path: Path) -> None:
        raise NotImplementedError

    def finish(self) -> None:
        self.spare.unlink(missing_ok=True)
        self.build(self.spare)
        self.publish_spare()

    def close(self) -> None:
        if self.descriptor >= 0:
            super().close()
            self._spool.close()


def fits(number: int, bits: int) -> bool:
    return -(1 << bits) <= number < 1 << bits
