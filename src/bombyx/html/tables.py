"""HTML tables as rows of dicts."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import zip_longest

from turbohtml import Element

from bombyx.base.errors import SelectorError
from bombyx.base.items import unique_name
from bombyx.html.text import reader_text

MAX_SPANNED_CELLS = 4_000_000
_DIGITS = re.compile(r"\s*\+?(\d{1,9})")


def _children(node: Element, *tags: str) -> list[Element]:
    return [child for child in node if type(child) is Element and child.tag in tags]


def _span(cell: Element, name: str) -> int:
    value = cell.attr(name)
    digits = _DIGITS.match(value) if value else None
    return int(digits[1]) if digits else 1


def _rows(table: Element) -> Iterator[tuple[list[str], bool]]:
    """Each row's texts, and whether it is a heading row."""
    spans = None if table.select_one("[colspan],[rowspan]") is None else _Spans()
    for section in _children(table, "thead") + _children(table, "tbody") + _children(table, "tfoot"):
        rows, is_head = _children(section, "tr"), section.tag == "thead"
        for number, row in enumerate(rows):
            cells = _children(row, "td", "th")
            texts = [reader_text(cell) for cell in cells]
            if spans is not None:
                texts = spans.filled(cells, texts, len(rows) - number)
            if texts:
                yield texts, is_head or "td" not in [cell.tag for cell in cells]


class _Spans:
    """Repeats each cell's text in every place that it covers."""

    def __init__(self) -> None:
        self._from_above: dict[int, dict[int, str]] = {}
        """The cells that reach down into a later row, by column. The key counts rows from the section's end."""
        self._covered = 0

    def filled(self, cells: list[Element], texts: list[str], left: int) -> list[str]:
        places, column = self._from_above.pop(left, {}), 0
        for cell, text in zip(cells, texts, strict=True):
            while column in places:
                column += 1
            places[column] = text
            if cell.attr("colspan") or cell.attr("rowspan"):
                width = min(_span(cell, "colspan") or 1, 1000)
                height = min(_span(cell, "rowspan") or left, left)
                self._covered += width * height
                if self._covered > MAX_SPANNED_CELLS:
                    raise SelectorError(f"this table's spans cover more than {MAX_SPANNED_CELLS:,} cells")
                places.update(block := dict.fromkeys(range(column, column + width), text))
                for below in range(1, height):
                    self._from_above.setdefault(left - below, {}).update(block)
        return [places.get(index, "") for index in range(max(places, default=-1) + 1)]


def records(table: Element) -> list[dict[str, str]]:
    """The leading heading rows name the columns. Without any, the first row does."""
    rows = list(_rows(table))
    top = max(next((number for number, row in enumerate(rows) if not row[1]), 1), 1)
    if all(heading for _, heading in rows) and table.select_one("thead") is not None:
        top = len(rows)
    width = max((len(texts) for texts, _ in rows), default=0)
    names: dict[str, None] = {}
    for column in range(width):
        parts = dict.fromkeys(texts[column] for texts, _ in rows[:top] if column < len(texts))
        names[unique_name(" ".join(filter(None, parts)) or f"column_{column + 1}", names)] = None
    return [dict(zip_longest(names, texts, fillvalue="")) for texts, _ in rows[top:]]
