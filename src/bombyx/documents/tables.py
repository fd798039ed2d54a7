"""The rows of a CSV file or a workbook, named by their headings."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from bombyx.base.errors import ConfigError
from bombyx.base.items import unique_name
from bombyx.documents.sheets import Link, Row, read_sheets

_TOP = 30
"""The headings are within so many rows of the top."""
_MAX_SPARSENESS = 50
_AMOUNT = re.compile(r"(?!(?:19|20)\d\d$)[-+]?\d[\d.,]*")
"""A number that is no year, and so no heading."""


def _shown(cell: Any) -> Any:
    return cell.shown if type(cell) is Link else cell


def _filled(row: Row) -> int:
    return sum(cell != "" for cell in row)


def _heading_row(top: list[Row]) -> int:
    """The first row to fill most of the table's width, as a title or a note above it does not."""
    widths = [len(row) for row in top if len(row) > 1] or [1]
    usual = max(widths, key=lambda width: (widths.count(width), width))
    # Headings may have an empty corner, but then they reach the last column.
    return next((at for at, row in enumerate(top) if _filled(row) * 2 + (len(row) >= usual) > usual), 0)


def _records(rows: Iterator[Row]) -> Iterator[dict[str, Any]]:
    if not (top := list(islice(rows, _TOP))):
        return
    first = top[place := _heading_row(top)]
    is_data = _is_data(first)
    headings = [] if is_data else [" ".join(str(_shown(cell)).split()) for cell in first]
    body = list(chain(top[place + (not is_data) :], rows))
    used = {column for row in (headings, *body) for column, cell in enumerate(row) if cell != ""}
    if len(used) * len(body) > _MAX_SPARSENESS * sum(map(len, body)) + 10**6:
        raise ConfigError(f"the table has {len(used):,} columns, of which most rows have very few")
    names: dict[str, int] = {}
    for column in sorted(used):
        names[unique_name("".join(headings[column : column + 1]) or f"column_{column + 1}", names)] = column
    for row in body:
        if is_data or row != first:  # the headings repeat where a report was cut into pages
            yield {name: _shown(row[column]) if column < len(row) else "" for name, column in names.items()}


def _is_data(row: Row) -> bool:
    """Whether it has amounts in it. A run of 1, 2, 3 and so on is headings, as for weeks or questions."""
    numbers = [str(cell) for cell in row if _AMOUNT.fullmatch(str(cell))]
    return bool(numbers) and numbers != [str(number + 1) for number in range(max(len(numbers), 3))]


def read_rows(data: bytes) -> list[dict[str, Any]]:
    """Those of every visible sheet. If several have some, each row names its `sheet`. Raises `ConfigError`."""
    sheets = [
        (title, found) for title, rows in read_sheets(data, "the file") if (found := list(_records(rows)))
    ]
    if len(sheets) == 1:
        return sheets[0][1]
    return [{unique_name("sheet", row): title, **row} for title, rows in sheets for row in rows]
