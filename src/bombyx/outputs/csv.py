"""CSV, with nested items flattened and no field left out."""

import csv
import io
import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, Literal

from msgspec import msgpack

from bombyx.base.errors import ConfigError
from bombyx.base.items import unique_name
from bombyx.outputs.document import Document, records, scalar_text
from bombyx.outputs.pipeline import FilePipeline

_FORMULA_STARTS = frozenset("=+-@\t\r")
_PLAIN_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.A)
_NUMBER = re.compile(
    r"""[+-] ( \ ?[$¢-¥₠-₿]? [\ \xa0]? [.,]?\d+ ( [.,]\d+ | ['’\ \xa0\u202f]\d{3} )*+ \.? ([eE][+-]?\d+)?
    ( [\ \xa0\u202f]? [%‰°$¢-¥₠-₿] )? )?""",
    re.A | re.X,
)
"""A number as people write it, or a sign alone. With no letter, bracket or operator, it can name and run nothing."""
_NEEDS_QUOTES = re.compile(r'[,"\r\n]')

Key = str | tuple[Any, str]
"""A field: its name, or for a nested one its parent's key and its name."""


class CsvPipeline(FilePipeline):
    """Writes a row for each item. The columns are all fields, in order of first appearance.

    `fieldnames` fixes the columns: a list of names, or "first" for the fields of the first item.
    Text that a spreadsheet would run as a formula gets a leading ', unless `escape_formulas` is off.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        fieldnames: Sequence[str] | Literal["first"] | None = None,
        *,
        escape_formulas: bool = True,
    ) -> None:
        super().__init__(path)
        if isinstance(fieldnames, str) and fieldnames != "first":
            raise ConfigError(f'fieldnames must be a list of names or "first", not {fieldnames!r}.')
        self.fieldnames = fieldnames
        self.escape_formulas = escape_formulas

    def document(self, path: Path) -> Document:
        """The format's encoder, for a file at `path`."""
        return Table(path, self.fieldnames, self.escape_formulas)


def joined(values: list[Any]) -> str:
    """A list as one cell: its members with commas between, or JSON text if it holds objects or lists."""
    for value in values:
        if type(value) is dict or type(value) is list:
            return scalar_text(values)
    return _with_commas(values)


def _with_commas(values: list[Any]) -> str:
    texts = [value if type(value) is str else scalar_text(value) for value in values]
    if _NEEDS_QUOTES.search("".join(texts)):
        texts = [
            '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text for text in texts
        ]
    return ",".join(texts)


def _flatten(
    item: dict[str, Any], parent: Key | None, cells: dict[Key, str], join: Callable[[list[Any]], str]
) -> dict[Key, str]:
    for name, value in item.items():
        key = name if parent is None else (parent, name)
        if type(value) is str:
            cells[key] = value
        elif type(value) is dict and value:
            _flatten(value, key, cells, join)
        else:
            cells[key] = join(value) if type(value) is list else "" if value == {} else scalar_text(value)
    return cells


def _key(stored: Any) -> Key:
    return stored if isinstance(stored, str) else (_key(stored[0]), stored[1])


def _name(key: Key) -> str:
    return key if isinstance(key, str) else f"{_name(key[0])}_{key[1]}"


class Table(Document):
    """Rows are written as they come, as wide as the columns known so far.

    If columns came late, `finish` rewrites the file once, under the full header.
    """

    format = "csv"

    def __init__(self, path: Path, fieldnames: Sequence[str] | None, escape_formulas: bool) -> None:
        super().__init__(path)
        self._listed = [] if fieldnames is None or fieldnames == "first" else list(fieldnames)
        self._grows = not self._listed
        self._first_only = fieldnames == "first"
        self._escapes = escape_formulas
        self._join, self._is_number = joined, _NUMBER.fullmatch
        self._names = dict.fromkeys(self._listed)
        self._keys: dict[Key, str] = {}
        self._order: list[Key | None] = [None] * len(self._names)
        self._rows = 0
        self._widths: dict[int, int] = {0: len(self._names)}
        """From which row on the file has how many cells."""

    def as_in_format_1(self) -> Document:
        self._join, self._is_number = _with_commas, _PLAIN_NUMBER.fullmatch
        return self

    def memo(self) -> bytes:
        options = [self._listed, self._first_only, self._escapes]
        return msgpack.encode(
            [options, list(self._names), list(self._keys.items()), self._rows, self._widths]
        )

    def restore(self, memo: bytes) -> bool:
        options, names, keys, self._rows, widths = msgpack.decode(memo)
        self._names, self._keys = dict.fromkeys(names), {_key(key): name for key, name in keys}
        self._grows &= not self._first_only
        self._learn({})
        self._widths = widths
        return bool(options == [self._listed, self._first_only, self._escapes])

    def _escaped(self, cell: str) -> str:
        return cell if self._is_number(cell) else f"'{cell}"

    def _csv(self, rows: Iterable[list[str]]) -> bytes:
        if self._escapes:
            rows = (
                [self._escaped(cell) if cell[:1] in _FORMULA_STARTS else cell for cell in row] for row in rows
            )
        text = io.StringIO()
        csv.writer(text).writerows(rows)
        return text.getvalue().encode()

    def header(self) -> bytes:
        return self._csv([list(self._names)]) if self._listed else b""

    def _learn(self, cells: dict[Key, str]) -> None:
        taken = set(self._keys.values())
        for key in cells:
            if key not in self._keys:
                self._keys[key] = name = unique_name(_name(key), taken)
                taken.add(name)
                if self._grows:
                    self._names[name] = None
        by_name = {name: key for key, name in self._keys.items()}
        self._order = [by_name.get(name) for name in self._names]
        self._widths[self._rows] = len(self._order)

    def encode(self, lines: bytes) -> bytes:
        rows: list[list[str]] = []
        for item in records(lines):
            cells: dict[Any, str] = _flatten(item, None, {}, self._join)
            if not cells.keys() <= self._keys.keys():
                self._learn(cells)
            if self._rows == 0 and not self._listed:
                rows.append(list(self._names) or [""])
                self._grows = not self._first_only
            rows.append([cells.get(key, "") for key in self._order] or [""])
            self._rows += 1
        return self._csv(rows)

    def finish(self) -> None:
        if self._widths[0] == len(self._names):
            return
        if not self.path.is_file():
            raise ValueError(
                "some columns came after the header was written. Give CsvPipeline its fieldnames"
            )
        with self.path.open("rb") as old, self.spare.open("wb") as new:
            new.write(self._csv([list(self._names)]))
            row, quotes, padding = -1, 0, b""
            for line in old:
                if row in self._widths:
                    padding = b"," * (len(self._names) - max(self._widths[row], 1))
                quotes += line.count(b'"')
                ends_row = quotes % 2 == 0
                if row >= 0:
                    new.write(line[:-2] + padding + b"\r\n" if ends_row else line)
                row += ends_row
        self.publish_spare()
        self._widths = {0: len(self._names)}
