"""One file in one format. The methods block, so they run in a thread."""

import os
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any, ClassVar

import msgspec

from bombyx.base import system
from bombyx.base.items import decode_lines

STANDARD_OUTPUT = Path("-")


def scalar_text(value: Any) -> str:
    """Text as it is, null as nothing, and anything else as JSON."""
    return value if type(value) is str else "" if value is None else msgspec.json.encode(value).decode()


def records(lines: bytes) -> list[dict[str, Any]]:
    """The items as a format with columns takes them."""
    return [item if type(item) is dict else {"value": item} for item in decode_lines(lines)]


def write_all(descriptor: int, data: bytes) -> None:
    view = memoryview(data)
    while view:
        view = view[system.write(descriptor, view) :]


class Document:
    """Takes items as JSON Lines, which is how a job keeps them.

    The bytes written must follow from the items alone: a resume tells its own file from a changed
    one by writing it again.
    """

    format: ClassVar[str]
    appends: ClassVar[bool] = False
    """Whether the format adds to an existing file. The others own theirs, and truncate it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.descriptor = -1
        self.size = 0
        """How long the file is, unless someone else has changed it."""
        self.before_replacing: Callable[[], None] = lambda: None
        """Runs when a finished file is about to take the place of `path`."""

    def check(self) -> None:
        """Raise ValueError if the format cannot be written here."""

    def refused(self, lines: bytes) -> list[tuple[int, str]]:
        """The place of each row that `encode` would have to alter, with the reason. A crawl fails those."""
        return []

    def header(self) -> bytes:
        return b""

    def encode(self, lines: bytes) -> bytes:
        return lines

    def footer(self) -> bytes:
        return b""

    def memo(self) -> bytes:
        """All that `encode` and `finish` depend on besides the rows to come."""
        return b""

    def restore(self, memo: bytes) -> bool:
        """Go on from a `memo`. False if it was made under other options."""
        return memo == self.memo()

    def as_in_format_1(self) -> "Document | None":
        """The document as a job of format 1 wrote it, if those bytes differ."""
        return None

    def count_rows(self, end: int) -> int:
        """For a format that appends: how many rows stand before this byte."""
        raise NotImplementedError

    def reopen(self, end: int) -> None:
        """Open a file that has its header and first rows, to go on at this byte."""
        self.descriptor = os.open(self.path, os.O_WRONLY | os.O_APPEND | system.BINARY)
        os.ftruncate(self.descriptor, end)
        self.size = end

    def open(self) -> None:
        if self.path == STANDARD_OUTPUT:
            self.descriptor = os.dup(1)
        else:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            mode = os.O_APPEND if self.appends else os.O_TRUNC
            self.descriptor = os.open(self.path, os.O_WRONLY | os.O_CREAT | system.BINARY | mode, 0o666)
        write_all(self.descriptor, self.header())
        self.size = os.fstat(self.descriptor).st_size

    def write(self, lines: bytes) -> None:
        write_all(self.descriptor, data := self.encode(lines))
        self.size += len(data)

    def finish(self) -> None:
        write_all(self.descriptor, self.footer())

    def close(self) -> None:
        if self.descriptor >= 0:
            descriptor, self.descriptor = self.descriptor, -1
            os.close(descriptor)

    @property
    def spare(self) -> Path:
        """Where a finished file is built before it takes the place of `path`."""
        real = self.path.resolve()
        return real.with_name(f".{real.name}.tmp")

    def publish_spare(self) -> None:
        """Put the spare file in the place of the output."""
        system.sync_path(self.spare)
        if self.path.exists():
            self.spare.chmod(self.path.stat().st_mode)
        Document.close(self)
        try:
            self.make_way()
            system.replace(self.spare, self.path.resolve())
        except system.FileInUse as error:
            # Without a job, this file is the only place that has the rows.
            names = (self.path.with_stem(f"{self.path.stem}-{n}") for n in count(2))
            system.replace(self.spare, kept := next(name for name in names if not name.exists()))
            raise OSError(error.errno, f"{error.strerror}. Its rows are in {kept.name}") from None

    def make_way(self) -> None:
        """Get the file at `path` ready to be replaced."""
        self.before_replacing()
