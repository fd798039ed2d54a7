"""From fields to columns: their names and types."""

import hashlib
import re
from typing import Any, NamedTuple

from bombyx.outputs.spooled import kind_of

_SYSTEM_NAME = re.compile(r"(tableoid|ctid|[xc]min|[xc]max)_*")
_LONG_NUMBER = re.compile(rb"[:-]\d{16}")
_NOTE = re.compile(r"Made by Bombyx in job (\w+), for: ([\w ]*)")
_NUMBERS = {"int", "long", "huge", "float"}
_TYPES = (
    ({"str"}, "text"),
    ({"bool"}, "boolean"),
    ({"int", "long"}, "bigint"),
    ({"int", "float"}, "double precision"),
    (_NUMBERS, "numeric"),
    ({"str", "bool", *_NUMBERS}, "text"),
)


def column_name(field: str) -> str:
    """The field's own name, unless PostgreSQL would refuse it or cut it short."""
    if not 0 < len(field.encode()) < 64 or "\0" in field:
        start = field.replace("\0", "").encode()[:54].decode(errors="ignore")
        return f"{start}_{hashlib.sha256(field.encode()).hexdigest()[:8]}"
    return f"{field}_" if _SYSTEM_NAME.fullmatch(field) else field


def kinds_in(items: list[dict[str, Any]], lines: bytes) -> dict[str, set[str]]:
    """The kinds of value that each field has, null aside. `lines` is the items' JSON."""
    kind: Any = kind_of if _LONG_NUMBER.search(lines) else type
    kinds: dict[str, set[str]] = {}
    for shape in dict.fromkeys([(*item, *map(kind, item.values())) for item in items]):
        for field, found in zip(shape, shape[len(shape) // 2 :], strict=False):
            kinds.setdefault(field, set()).add(getattr(found, "__name__", found))
    return {field: found - {"NoneType"} for field, found in kinds.items()}


def type_for(kinds: set[str]) -> str:
    """The narrowest type that holds all these kinds whole."""
    return next((name for holds, name in _TYPES if kinds <= holds), "jsonb")


def note_for(job: str, kinds: set[str]) -> str:
    """The comment by which a later batch knows a column for Bombyx's, and knows what it holds."""
    return f"Made by Bombyx in job {job}, for: {' '.join(sorted(kinds))}"


class Column(NamedTuple):
    """A column as the database describes it."""

    type: str
    comment: str

    @property
    def is_ours(self) -> bool:
        """Whether Bombyx made it."""
        return bool(_NOTE.fullmatch(self.comment))

    def widened(self, job: str, kinds: set[str]) -> tuple[str, str] | None:
        """Its new type and comment, if it must and may change to hold these kinds.

        The job that made a column may change it freely. By a later night queries rely on it, so a number
        stays a number.
        """
        if (note := _NOTE.fullmatch(self.comment)) is None:
            return None
        held = set(note[2].split())
        if kinds <= held or self.type != type_for(held):
            return None
        if held and note[1] != job:
            kinds = kinds & _NUMBERS if held <= _NUMBERS else set()
        return type_for(held | kinds), note_for(note[1] if held else job, held | kinds)
