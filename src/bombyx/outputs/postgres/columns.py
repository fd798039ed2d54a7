"""From fields to columns: their names and types."""

import hashlib
import re
from typing import Any, NamedTuple

from bombyx.outputs.document import scalar_text
from bombyx.outputs.spooled import kind_of

_SYSTEM_NAME = re.compile(r"(tableoid|ctid|[xc]min|[xc]max)_*")
_LONG_NUMBER = re.compile(rb"[:-]\d{16}")
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,14}")
_NOTE = re.compile(r"Made by Bombyx in job (\w+), for: ([\w ]*)")
_NUMBERS = {"int", "long", "huge", "float"}
_SCALARS = {"str", "bool", *_NUMBERS}
_TYPES = (
    ({"str"}, "text"),
    ({"bool"}, "boolean"),
    ({"int", "long"}, "bigint"),
    ({"int", "float"}, "double precision"),
    (_NUMBERS, "numeric"),
)
_WORDS = {"str": "text", "bool": "true or false", "list": "a list", "dict": "an object"}


def column_name(field: str) -> str:
    """The field's own name, unless PostgreSQL would refuse it or cut it short."""
    if not 0 < len(field.encode()) < 64 or "\0" in field:
        start = field.replace("\0", "").encode()[:54].decode(errors="ignore")
        return f"{start}_{hashlib.sha256(field.encode()).hexdigest()[:8]}"
    return f"{field}_" if _SYSTEM_NAME.fullmatch(field) else field


def kinds_in(items: list[dict[str, Any]], lines: bytes) -> dict[str, set[str]]:
    """The kinds of value that each field has, null aside. `lines` is the items' JSON."""
    kind: Any = kind_of if _LONG_NUMBER.search(lines) else type  # the two differ only for long whole numbers
    kinds: dict[str, set[str]] = {}
    # A shape is an item's names and then its kinds. A batch has few, so this is quicker than field by field.
    for shape in dict.fromkeys([(*item, *map(kind, item.values())) for item in items]):
        for field, found in zip(shape, shape[len(shape) // 2 :], strict=False):
            kinds.setdefault(field, set()).add(getattr(found, "__name__", found))
    return {field: found - {"NoneType"} for field, found in kinds.items()}


class Column(NamedTuple):
    """A column as the database describes it.

    The comment of one that Bombyx made names the job, and the kinds of value that the column has had.
    """

    name: str
    is_key: bool
    type: str = "text"
    comment: str = ""

    @property
    def is_ours(self) -> bool:
        """Whether Bombyx made it."""
        return bool(_NOTE.fullmatch(self.comment))

    def holding(self, job: str, kinds: set[str]) -> "Column":
        """The column with the narrowest type that gives back all these kinds as they were.

        A key alone may turn into text, since 7 and "7" are one key.
        """
        mixed = "text" if self.is_key and kinds <= _SCALARS else "jsonb"
        return self._replace(
            type=next((name for holds, name in _TYPES if kinds <= holds), mixed),
            comment=f"Made by Bombyx in job {job}, for: {' '.join(sorted(kinds))}",
        )

    def _origin(self) -> tuple[str, set[str]] | None:
        """The job that made it and the kinds that it has had; or None if its type is the user's choice."""
        if (note := _NOTE.fullmatch(self.comment)) is None:
            return None
        held = set(note[2].split())
        return (note[1], held) if self.holding("", held).type == self.type else None

    def widened(self, job: str, kinds: set[str]) -> "Column":
        """The column as it must and may be for these kinds.

        The job that made a column may change it freely. By a later night queries rely on it, so a number
        stays a number.
        """
        if (origin := self._origin()) is None:
            return self
        maker, held = origin
        if held and maker != job:
            kinds = kinds & _NUMBERS if held <= _NUMBERS else set()
        return self if kinds <= held else self.holding(maker if held else job, held | kinds)

    def misfits(self, kinds: set[str]) -> set[str]:
        """Those of the kinds that PostgreSQL would turn into something else, where the user has not asked for it."""
        origin = self._origin()
        if origin is None or self.type == "jsonb":
            return set()
        return kinds - (_SCALARS if self.is_key and self.type == "text" else origin[1])

    def objection(self, value: Any) -> str:
        """Why it cannot take a value whose kind is a misfit. It is empty for a key that spells a number."""
        is_for_numbers = self.type in ("bigint", "numeric")
        if self.is_key and is_for_numbers and type(value) is str and _WHOLE_NUMBER.fullmatch(value):
            return ""
        return (
            f"the column {self.name!r} is {self.type}, and cannot hold {_WORDS.get(kind_of(value), 'a number')} "
            f"as it is: {scalar_text(value)[:100]!r}. Convert the value in the spider, or change the column's type"
        )
