"""The `key` setting: the field or fields by which a row is known."""

from collections.abc import Sequence
from typing import Any

from bombyx.base.errors import PipelineError
from bombyx.base.items import decode_lines
from bombyx.outputs.document import scalar_text

_EMPTY: tuple[Any, ...] = (None, "", [], {})


class Key:
    """Reads keys from rows. A key's value is that of its field, or with several fields a list of theirs."""

    def __init__(self, fields: Sequence[str]) -> None:
        self._fields = fields

    def values(self, lines: bytes) -> list[Any]:
        """Each row's key. Raises PipelineError if any row has none."""
        items = decode_lines(lines)
        columns = [
            [item.get(field) if type(item) is dict else None for item in items] for field in self._fields
        ]
        for field, column in zip(self._fields, columns, strict=True):
            if not all(column) and any(value in _EMPTY for value in column):
                raise PipelineError(f"this item has no {field!r}, which is its key")
        return columns[0] if len(columns) == 1 else list(map(list, zip(*columns, strict=True)))

    def text(self, value: Any) -> str:
        """What equal keys have in common. 7 and "7" are equal, as they are in a CSV file or a column."""
        if type(value) is str:
            return value
        return scalar_text(value if len(self._fields) == 1 else list(map(scalar_text, value)))
