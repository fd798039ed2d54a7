"""Formats whose columns have types, and which can so be written only once every item is known."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from bombyx.outputs.document import Document, records

_CHUNK_BYTES = 4 * 2**20


class Spooled(Document):
    """Keeps the items in an unnamed file beside the output, and leaves the output alone until the end."""

    _spool: IO[bytes] | None = None

    def check(self) -> None:
        if self.path.exists() and not self.path.is_file():
            raise ValueError(f"the {self.format} format needs a regular file")

    def open(self) -> None:
        self.spare.parent.mkdir(parents=True, exist_ok=True)
        self._spool = tempfile.TemporaryFile(dir=self.spare.parent)  # noqa: SIM115

    def write(self, lines: bytes) -> None:
        assert self._spool is not None
        self._spool.write(lines)

    def chunks(self) -> Iterator[list[dict[str, Any]]]:
        """The items from the first, a few megabytes at a time."""
        assert self._spool is not None
        self._spool.seek(0)
        while lines := self._spool.read(_CHUNK_BYTES):
            yield records(lines + self._spool.readline())

    def build(self, path: Path) -> None:
        """Write the whole file at this path."""
        raise NotImplementedError

    def finish(self) -> None:
        """Build the file, and only then put it in the output's place."""
        self.spare.unlink(missing_ok=True)
        try:
            self.build(self.spare)
            self.publish_spare()
        finally:
            self.spare.unlink(missing_ok=True)

    def close(self) -> None:
        if self._spool is not None:
            self._spool.close()


def kind_of(value: Any) -> str:
    """The name of the value's type, with whole numbers told apart by their size."""
    if type(value) is int and not fits(value, 53):
        return "long" if fits(value, 63) else "huge"  # a float cannot hold the first, nor an int64 the second
    return type(value).__name__


def fits(number: int, bits: int) -> bool:
    return -(1 << bits) <= number < 1 << bits
