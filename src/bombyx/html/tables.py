"""HTML tables as rows of dicts."""

from __future__ import annotations

import re
from collections.abc import Iterator

from turbohtml import Element

from bombyx.errors import SelectorError
from bombyx.html.text import reader_text
from bombyx.items import unique_name

MAX_SPANNED_CELLS = 4_000_000
_DIGITS = re.compile(r"\s*\+?(\d{1,9})")


def _children(node: Element, *tags: str) -> list[Element]:
    return [child for child in node if type(child) is Element and child.tag in tags]


def _span(cell: Element, name: str) -> int:
    value = cell.attr(name)
    digits = _DIGITS.match(value) if value else None
    return int(digits[1]) if digits else 1


def _rows(table: Element) -> Iterator[tuple[list[str], bool]]:
    """Each row's texts with the spans filled in, and whether it is a heading row."""
    spanned = 0
    for section in _children(table, "thead") + _children(table, "tbody") + _children(table, "tfoot"):
        rows = _children(section, "tr")
        from_above: dict[int, dict[int, str]] = {}
        for number, row in enumerate(rows):
            texts = from_above.pop(number, {})
            cells = _children(row, "td", "th")
            column = 0
            for cell in cells:
                while column in texts:
                    column += 1
                texts[column] = text = reader_text(cell)
                if cell.attr("colspan") or cell.attr("rowspan"):
                    left = len(rows) - number
                    width = min(_span(cell, "colspan") or 1, 1000)
                    height = min(_span(cell, "rowspan") or left, left)
                    spanned += width * height
                    if spanned > MAX_SPANNED_CELLS:
                        raise SelectorError(f"this table's spans cover more than {MAX_SPANNED_CELLS:,} cells")
                    block = dict.fromkeys(range(column, column + width), text)
                    texts.update(block)
                    for below in range(number + 1, number + height):
                        from_above.setdefault(below, {}).update(block)
            if texts:
                heading = section.tag == "thead" or all(cell.tag == "th" for cell in cells)
                yield [texts.get(index, "") for index in range(max(texts) + 1)], heading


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
    return [dict(zip(names, texts + [""] * (width - len(texts)), strict=True)) for texts, _ in rows[top:]]
