"""A download that is not whole yet, and how to ask for the rest of it (RFC 9110, 13.1.5 and 14)."""

import os
import re
from pathlib import Path

import msgspec

from bombyx.base.errors import HttpError
from bombyx.base.headers import Headers

_PROGRESS = 64 * 1024
_LARGE = 2**20
"""After a kill, a smaller file is fetched again from its start. That spares most downloads their note."""

_CONTENT_RANGE = re.compile(r"\s*bytes[ =](\d{1,18})-\d+/(\d{1,18})\s*", re.I)


class _Note(msgspec.Struct):
    """Which version of a file the bytes are from."""

    header: str
    validator: str
    """The value of that header. It is empty if the bytes were packed, and so cannot be added to."""
    length: int | None


def _note_path(path: Path) -> Path:
    return Path(f"{path}.version")


def can_go_on(path: Path) -> bool:
    """Whether a later try could use what is in this file."""
    return os.path.exists(f"{path}.version")


def forget(path: Path) -> None:
    """Have the next try start afresh."""
    if can_go_on(path):
        _note_path(path).unlink()


class PartialFile:
    """Owns one try at the file in `path`. Bytes are only ever added to others of the same version."""

    def __init__(self, path: Path, method: str, asked: dict[str, str]) -> None:
        self.path, self.start = path, 0
        self._may_resume = method == "GET" and "range" not in asked
        self._note: _Note | None = None
        self._unwritten: _Note | None = None
        self.headers: dict[str, str] = {}
        """What to add to the request."""
        self.length: int | None = None
        """That of the whole file, if the answer is a part of it."""
        if self._may_resume and can_go_on(path):
            self.headers["accept-encoding"] = "identity"
            try:
                self._note = note = msgspec.json.decode(_note_path(path).read_bytes(), type=_Note)
            except msgspec.DecodeError:  # a kill has cut it
                return
            # The last byte is asked for again, since no server has an empty range for a file that is whole.
            if note.validator and (start := path.stat().st_size - 1) > 0:
                self.start = start
                self.headers |= {"range": f"bytes={start}-", "if-range": note.validator}

    def begin(self, status: int, headers: Headers, length: int | None, is_packed: bool) -> int:
        """Take the head of a 2xx or 416 answer. Returns the place in the file at which its body belongs."""
        if self.start and self._note and status in (206, 416):
            note, part = self._note, _CONTENT_RANGE.fullmatch(headers.get("content-range", ""))
            is_same = headers.get(note.header, note.validator) == note.validator and not is_packed
            if part and is_same and int(part[1]) <= self.start and note.length in (None, int(part[2])):
                self.length = int(part[2])
                return int(part[1])
            forget(self.path)
            raise HttpError("the server sent a part that does not fit the file", "bad_range", transient=True)
        if self.headers or not self._may_resume:
            forget(self.path)
        if self._may_resume and status == 200:
            header, validator = _validator(headers)
            if validator or is_packed:
                self._unwritten = _Note(header, "" if is_packed else validator, length)
            if length is None or length > _LARGE:
                self.path.write_bytes(b"")  # the old bytes must be gone before a note speaks of new ones
                self._write_note()
        return 0

    def _write_note(self) -> None:
        if self._unwritten is not None:
            _note_path(self.path).write_bytes(msgspec.json.encode(self._unwritten))
            self._unwritten = None

    def break_off(self) -> bool:
        """Keep what has come for the next try. Returns whether it is enough that this will be no mere repeat."""
        self._write_note()
        return PartialFile(self.path, "GET", {}).start >= self.start + _PROGRESS


def _validator(headers: Headers) -> tuple[str, str]:
    """The header that would change if any byte did, and its value. A file made this second has none."""
    if (tag := headers.get("etag", "")) and not tag.startswith("W/") and tag.isascii():
        return "etag", tag
    modified = headers.get("last-modified", "")
    return "last-modified", modified if modified.isascii() and modified != headers.get("date") else ""
