"""JSON Lines, plain or gzipped, and JSON arrays."""

import gzip
import os
import re
from pathlib import Path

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


class Lines(Document):
    """The job's lines, as they are."""

    format = "jsonl"
    appends = True

    def encode(self, lines: bytes) -> bytes:
        if self.path == STANDARD_OUTPUT and os.isatty(1):  # JSON lets these control codes stand bare
            return _C1_CONTROLS.sub(lambda found: b"\\u%04x" % found[0][-1], lines)
        return lines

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


class Array(Document):
    """The job's lines, between brackets and with commas."""

    format = "json"
    _started = False

    def header(self) -> bytes:
        return b"["

    def encode(self, lines: bytes) -> bytes:
        lead = b",\n" if self._started else b"\n"
        self._started = True
        return lead + lines[:-1].replace(b"\n", b",\n")

    def footer(self) -> bytes:
        return b"\n]\n"
