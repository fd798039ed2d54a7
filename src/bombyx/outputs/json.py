"""JSON Lines, plain or gzipped, and JSON arrays."""

import gzip
import os
import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from bombyx.outputs.document import STANDARD_OUTPUT, Document
from bombyx.outputs.pipeline import FilePipeline

_C1_CONTROLS = re.compile(rb"\x7f|\xc2[\x80-\x9f]")


class JsonLinesPipeline(FilePipeline):
    """Appends one line of JSON for each item. A path that ends in .gz is compressed."""

    def document(self, path: Path) -> Document:
        """The format's encoder, for a file at `path`."""
        return GzipLines(path) if self.path.suffix.lower() == ".gz" else Lines(path)


class JsonPipeline(FilePipeline):
    """Writes one JSON array."""

    def document(self, path: Path) -> Document:
        """The format's encoder, for a file at `path`."""
        return Array(path)


def _count_lines(path: Path, end: int, unpack: Callable[[Any], Any] = lambda file: file) -> int:
    lines, last = 0, b"\n"
    with path.open("rb") as file, suppress(EOFError, zlib.error, gzip.BadGzipFile):
        start = unpack(SimpleNamespace(read=lambda size: file.read(min(size, end - file.tell()))))
        while chunk := start.read(2**20):
            lines, last = lines + chunk.count(b"\n"), chunk[-1:]
    return lines + (last != b"\n")


class Lines(Document):
    """The job's lines, as they are."""

    format = "jsonl"
    appends = True

    def encode(self, lines: bytes) -> bytes:
        if self.path == STANDARD_OUTPUT and os.isatty(1):  # JSON lets these control codes stand bare
            return _C1_CONTROLS.sub(lambda found: b"\\u%04x" % found[0][-1], lines)
        return lines

    def count_rows(self, end: int) -> int:
        return _count_lines(self.path, end)

    def header(self) -> bytes:
        """A newline, if the file's last line lacks one."""
        if self.path == STANDARD_OUTPUT or not self.path.is_file() or not (size := self.path.stat().st_size):
            return b""
        with self.path.open("rb") as file:
            file.seek(size - 1)
            return b"" if file.read() == b"\n" else b"\n"


class GzipLines(Document):
    """Each write is one gzip member; readers take a row of members as one stream."""

    format = "jsonl.gz"
    appends = True

    def check(self) -> None:
        if self.path.is_file():
            with self.path.open("rb") as file:
                if not b"\x1f\x8b".startswith(file.read(2)):
                    raise ValueError("it exists and is not a gzip file")

    def encode(self, lines: bytes) -> bytes:
        return gzip.compress(lines, compresslevel=6, mtime=0)

    def count_rows(self, end: int) -> int:
        return _count_lines(self.path, end, lambda file: gzip.GzipFile(fileobj=file, mode="rb"))


class Array(Document):
    """The job's lines, between brackets and with commas."""

    format = "json"
    _started = False

    def header(self) -> bytes:
        return b"["

    def restore(self, memo: bytes) -> bool:
        self._started = True  # a memo is taken only after a row
        return True

    def encode(self, lines: bytes) -> bytes:
        lead = b",\n" if self._started else b"\n"
        self._started = True
        return lead + lines[:-1].replace(b"\n", b",\n")

    def footer(self) -> bytes:
        return b"\n]\n"
