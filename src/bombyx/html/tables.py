"""HTML tables as rows of dicts."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from itertools import islice, zip_longest

from turbohtml import Element

from bombyx.base.errors import SelectorError
from bombyx.html.text import MAYBE_HIDDEN, is_hidden, reader_text

MAX_FILLED_CELLS = 4_000_000
"""How many cells a table may gain from its spans and from the padding of its short rows."""

_DIGITS = re.compile(r"\s*\+?(\d{1,9})")
_QUANTITY = re.compile(r"(?!(?:19|20)\d\d\b)[^\w\s(]{0,2} ?\d[\d,.]*(?![\w+-])")
"""The start of a text such as "40 g" or "$1,200". A year is no quantity: it often heads a column."""

Section = list[list[Element]]
"""The cells of each row of a <thead>, <tbody> or <tfoot>."""


def records(table: Element) -> list[dict[str, str]]:
    """The rows below the heading, each keyed by the columns' names. With no heading, columns are numbered."""
    heads = [_cells(section) for section in children(table, "thead")]
    bodies = children(table, "tbody") + children(table, "tfoot")
    # Only XHTML can have rows directly in a table.
    sections = [*heads, *map(_cells, [table, *bodies])]
    cells = [row for section in sections for row in section]
    if table.select_one(MAYBE_HIDDEN) is not None:
        _move_hidden_cells_last(cells)
    if table.select_one("[colspan],[rowspan]") is None:
        texts = [[reader_text(cell) for cell in row] for row in cells]
    else:
        texts = _spread(sections)
    in_head = sum(map(bool, texts[: sum(map(len, heads))]))
    cells, texts = [row for row, line in zip(cells, texts, strict=True) if line], list(filter(None, texts))
    width = max(map(len, texts), default=0)
    _check_size(width * len(texts) - sum(map(len, cells)))
    start, end = _heading(cells, texts, in_head, width)
    names = _names(texts[start:end], width)
    return [dict(zip_longest(names, line, fillvalue="")) for line in texts[end:]]


def children(node: Element, *tags: str) -> list[Element]:
    """The node's own children with these tags."""
    return [child for child in node if type(child) is Element and child.tag in tags]


def _cells(section: Element) -> Section:
    return [children(row, "td", "th") for row in children(section, "tr")]


def _check_size(filled: int) -> None:
    if filled > MAX_FILLED_CELLS:
        raise SelectorError(f"this table's spans and short rows would add over {MAX_FILLED_CELLS:,} cells")


def _move_hidden_cells_last(rows: Section) -> None:
    """A hidden cell takes no place on the screen. Unless it is in every row, it must not shift the others."""
    if len({sum(map(is_hidden, row)) for row in rows if len(row) > 1}) > 1:
        for row in rows:
            row.sort(key=is_hidden)


def span(cell: Element, name: str) -> int:
    """The cell's `colspan` or `rowspan`, read as a browser reads it."""
    value = cell.attr(name)
    digits = _DIGITS.match(value) if value else None
    return int(digits[1]) if digits else 1


def _placed(section: Section) -> Iterator[list[tuple[int, int, int, str]]]:
    """For each row, the cells that reach it: first column, column after, row after, and text."""
    reaching: list[tuple[int, int, int, str]] = []
    for number, row in enumerate(section):
        reaching = sorted(cell for cell in reaching if cell[2] > number)
        above, column = reaching[::-1], 0
        for cell in row:
            while above and above[-1][0] <= column:
                column = max(column, above.pop()[1])
            end = column + min(span(cell, "colspan") or 1, 1000)
            reaching.append(
                (column, end, number + (span(cell, "rowspan") or len(section)), reader_text(cell))
            )
            column = end
        yield reaching


def _spread(sections: list[Section]) -> list[list[str]]:
    """Each row's texts, with a cell's text in every place that it covers.

    A column in which no cell starts has no width in a browser, and is left out. So colspan=1000 adds none.
    """
    rows, filled = [], 0
    for section in sections:
        for own, row in zip(section, _placed(section), strict=True):
            rows.append(row)
            _check_size(filled := filled + len(row) - len(own))
    starts = sorted({cell[0] for row in rows for cell in row})
    _check_size(len(starts) * len(rows) - sum(map(len, rows)) + filled)
    lines = []
    for row in rows:
        line = [""] * len(starts) if row else []
        for start, end, _, text in row:
            first, after = bisect_left(starts, start), bisect_left(starts, end)
            line[first:after] = [text] * (after - first)
        lines.append(line)
    return lines


def _heading(cells: Section, texts: list[list[str]], in_head: int, width: int) -> tuple[int, int]:
    """The range of the rows that name the columns. The rows before it are titles, and the rest are data."""

    def is_banner(number: int) -> bool:
        return width > 1 and len(cells[number]) == 1 and len({*texts[number]} - {""}) <= 1

    def is_heading(number: int) -> bool:
        row = cells[number]
        return number < in_head or (
            any(cell.tag == "th" for cell in row)
            and all(cell.tag == "th" or not reader_text(cell) for cell in row)
            and (row[-1].tag == "th" or row[0].tag == "td")
        )

    count = len(cells)
    start = end = next((number for number in range(count) if not is_banner(number)), 0)
    # Below the <thead> or the first heading row, a banner begins a group of data.
    while end < count and is_heading(end) and (end < in_head or not is_banner(end)):
        end += 1
        if end == in_head:
            break
    if end == count and not in_head:  # every cell is a <th>
        end = min(end, start + 1)
    if end > start:
        return start, end
    first_two = list(islice((cells[number] for number in range(start, count) if not is_banner(number)), 2))
    if first_two and _reads_as_names(first_two):
        return start, start + 1
    titles = next((number for number in range(start) if not is_heading(number)), start)
    return titles, titles


def _is_label(cell: Element) -> bool:
    text = reader_text(cell)
    bold = cell.select_one("b,strong")
    return bool(text) and (
        cell.tag == "th" or text[-1] == ":" or (bold is not None and reader_text(bold) == text)
    )


def _reads_as_names(rows: Section) -> bool:
    """Whether the first of these two rows, which is not marked as a heading, names the columns all the same."""
    first = rows[0]
    if first and _is_label(first[-1]):
        return True
    if all(row and _is_label(row[0]) for row in rows):
        return False
    return not any(_QUANTITY.match(reader_text(cell)) for cell in first)


def _names(heading: list[list[str]], width: int) -> list[str]:
    """Each column's heading texts joined. A name that is taken gets _2, _3 and so on."""
    uses: dict[str, int] = {}
    for column in range(width):
        parts = dict.fromkeys(line[column] for line in heading if column < len(line))
        name = wanted = " ".join(filter(None, parts)) or f"column_{column + 1}"
        while name in uses:
            uses[wanted] += 1
            name = f"{wanted}_{uses[wanted]}"
        uses[name] = 1
    return list(uses)
