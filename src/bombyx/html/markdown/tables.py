"""Tables as Markdown can hold them: a plain grid for data, and running text for layout."""

from __future__ import annotations

import copy
from functools import cache

from turbohtml import Element, Text

from bombyx.html.tables import children, span

_MAX_REPEATED = 500
"""The longest markup that is repeated in each place that its cell spans."""
_MAX_SPARSENESS = 20
"""A grid with more places than this for each real cell is written as text, so that spans cannot blow it up."""


def _is_layout(table: Element, rows: list[list[Element]]) -> bool:
    if table.attr("role") in ("presentation", "none") or table.select_one("table") is not None:
        return True
    if not rows:
        return True
    if max(map(len, rows)) < 2 and table.select_one("pre,p,div,ul,ol") is not None:
        return True
    if table.select_one("th") is not None:
        return False
    if len(rows) < 2 or max(map(len, rows)) < 2:
        return True
    return table.select_one("h1,h2,h3,pre,form,nav,blockquote,p~p~p") is not None


def _grid(sections: list[list[list[Element]]], limit: int) -> list[list[Element | None]] | None:
    """The cell that covers each place, or None if there are more than `limit` places."""
    grid: list[dict[int, Element]] = []
    covered = 0
    for rows in sections:
        places: list[dict[int, Element]] = [{} for _ in rows]
        for number, cells in enumerate(rows):
            column = 0
            for cell in cells:
                while column in places[number]:
                    column += 1
                below = places[number : number + (span(cell, "rowspan") or len(rows))]
                block = dict.fromkeys(range(column, column + min(span(cell, "colspan") or 1, 1000)), cell)
                if (covered := covered + len(below) * len(block)) > limit:
                    return None
                for row in below:
                    row.update(block)
        grid += places
    width = max((max(row) + 1 for row in grid if row), default=0)
    if width * len(grid) > limit:
        return None
    return [[row.get(column) for column in range(width)] for row in grid if row]


def _as_text(table: Element, sections: list[Element]) -> None:
    """Each cell becomes a block. A row of short texts stays one line."""
    for section in sections:
        for row in children(section, "tr"):
            cells = children(row, "td", "th")
            is_line = row.select_one("div,p,br,table,ul,ol,pre,h1,h2,h3,h4") is None
            for cell in cells:
                cell.tag = "span" if is_line else "div"
                cell.append(Text(" "))
            row.tag = "div"
        section.tag = "div"
    table.tag = "div"


def _as_grid(grid: list[list[Element | None]]) -> Element:
    """A cell's text stands in each place that it covers, unless it is long or runs across the table."""
    table, written = Element("table"), set()
    is_long = cache(lambda cell: len(cell.html) > _MAX_REPEATED)
    for places in grid:
        row = Element("tr")
        table.append(row)
        for cell in places:
            row.append(place := Element("td"))
            if cell is not None and not (cell in written and (places[0] == places[-1] or is_long(cell))):
                written.add(cell)
                place.extend(map(copy.copy, cell))
    return table


def _tidy(table: Element) -> None:
    for caption in children(table, "caption"):
        caption.tag = "p"
        table.insert_before(caption)
    sections = children(table, "thead") + children(table, "tbody") + children(table, "tfoot")
    cells = [[children(row, "td", "th") for row in children(section, "tr")] for section in sections]
    rows = [row for section in cells for row in section if row]
    if _is_layout(table, rows):
        _as_text(table, sections)
        return
    for pre in table.select("pre"):
        pre.tag = "code"  # a cell is one line
    if (grid := _grid(cells, _MAX_SPARSENESS * sum(map(len, rows)) + 1000)) is None:
        _as_text(table, sections)
        return
    first = rows[0]
    if first[0].tag == "th" and first[-1].tag == "td" and first[0].closest("thead") is None:
        grid.insert(0, [None] * len(grid[0]))  # the headings run down the side, so this row holds values
    table.replace_with(_as_grid(grid))


def tidy_tables(root: Element) -> None:
    """Rewrites each table under `root`, which turbohtml would write as HTML if it had spans or blocks."""
    for table in root.select("table"):
        _tidy(table)
