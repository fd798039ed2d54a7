"""Tables as rows of dicts: those of <table>, and those that only their ARIA roles make one."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import islice, zip_longest

from turbohtml import Element

from bombyx.base.errors import SelectorError
from bombyx.base.items import unique_name
from bombyx.html.text import MAYBE_HIDDEN, is_hidden, reader_text

TABLES = "table, [role=table], [role=grid], [role=treegrid]"
MAX_FILLED_CELLS = 4_000_000
"""How many cells a table may gain from its spans and from the padding of its short rows."""
_MAX_FILLED_FOR_EACH = 100
"""The same for each real cell, from its `rowspan`. So the time cannot grow with the square of the page."""

_ARIA_CELLS = "[role=cell], [role=gridcell], [role=columnheader], [role=rowheader]"
_CELLS = f"td, th, {_ARIA_CELLS}"
_SPANS = "[colspan], [rowspan], [aria-colspan], [aria-rowspan]"
LINK = "a[href]:not([href=''], [href^='#']:not([href^='#/'], [href^='#!']), [href^='javascript:' i], sup a)"
_DIGITS = re.compile(r"\s*\+?(\d{1,9})")
_QUANTITY = re.compile(r"[^\w\s(]{0,2} ?\d[\d,.]*(?![\w+-])")
"""The start of a text such as "40 g" or "$1,200"."""
_YEAR = re.compile(r"(?:19|20)\d\d")
_NO_VALUE = re.compile(r"(?i)\W*|n/?a|none|unknown|free|tb[acd]|sold out")
_SORT_MARKS = " ▲▼△▽▴▾↑↓↕⇅⬆⬇"
_BLANK = Element("td")

Section = list[list[Element]]
"""The cells of each row of a <thead>, <tbody> or <tfoot>."""


class Table:
    """A table's records: the rows below its heading, but for those that only part one group from the next."""

    def __init__(self, table: Element) -> None:
        self._table = table
        heads, bodies = _sections(table) if table.tag == "table" else ([], [_aria_rows(table)])
        cells = [row for section in (*heads, *bodies) for row in section]
        if table.select_one(MAYBE_HIDDEN) is not None:
            _move_hidden_cells_last(cells)
        lines = cells if table.select_one(_SPANS) is None else _spread([*heads, *bodies])
        in_head = sum(map(bool, lines[: sum(map(len, heads))]))
        cells, lines = (
            [row for row, line in zip(cells, lines, strict=True) if line],
            list(filter(None, lines)),
        )
        width = max(map(len, lines), default=0)
        _check_size(width * len(lines) - sum(map(len, cells)))
        start, end = _heading(cells, lines, in_head, width)
        heading = [list(map(reader_text, line)) for line in lines[start:end]]
        self.names = _names(heading, width)
        self.has_heading = bool(heading)

        def is_record(own: list[Element], line: list[Element]) -> bool:
            if len(own) == 1 < width and line[0] is own[0] and (len(line) == width or _is_header(own[0])):
                return line[-1] is not own[0]
            return not (
                own[-1].tag != "td" and _is_header(own[-1]) and list(map(reader_text, line)) in heading
            )

        kept = [pair for pair in zip(cells[end:], lines[end:], strict=True) if pair[0] and is_record(*pair)]
        self._own = [own for own, _ in kept]
        self.lines = [line for _, line in kept]
        """For each record, the cell that covers each column."""
        self.passed_over = sum(map(bool, cells[end:])) - len(kept)

    @property
    def rows(self) -> list[Element]:
        """Each record's element."""
        if self._table.tag == "table":
            return [own[0].parent for own in self._own]  # type: ignore[misc]
        cells = (next(cell for cell in own if cell is not _BLANK) for own in self._own)
        return [cell.closest("[role=row]") or cell for cell in cells]

    def records(self, absolute: Callable[[str], str] | None = None) -> list[dict[str, str]]:
        """Each record by the columns' names. With `absolute`, a column with links has them beside it."""
        texts = [list(map(reader_text, line)) for line in self.lines]
        names = list(self.names)
        links: dict[Element | None, str] = {}
        for link in self._table.select(LINK) if absolute else ():
            if (cell := link.closest(_CELLS)) not in links and absolute:
                links[cell] = absolute(link.attr("href") or "")
        for column in reversed(range(len(names) if links else 0)):
            targets = [links.get(line[column], "") if column < len(line) else "" for line in self.lines]
            if any(targets):
                names.insert(column + 1, unique_name(f"{names[column]}_url", names))
                for line, target in zip(texts, targets, strict=True):
                    line.insert(column + 1, target)
        return [dict(zip_longest(names, line, fillvalue="")) for line in texts]

    def column(self, name: str) -> list[Element | None]:
        """Each record's cell under the heading `name`, whatever its case and spacing; or [] if there is none."""
        names = [each.casefold() for each in self.names]
        if (name := " ".join(name.casefold().split())) not in names:
            return []
        place = names.index(name)
        return [
            line[place] if place < len(line) and line[place] is not _BLANK else None for line in self.lines
        ]


def is_for_data(table: Element) -> bool:
    """Whether a table is not plainly there to lay the page out."""
    if table.attr("role") in ("presentation", "none"):
        return False
    # A table in a table with headings is a pager, or one cell's value.
    return table.select_one(TABLES) is None or bool(table.xpath("*/tr[th[2]]"))


def largest(tables: list[Element]) -> Element | None:
    """The table of data that has the most cells with a value."""
    found = list(filter(is_for_data, tables))

    def size(table: Element) -> int:
        return sum(bool(cell.text.strip()) for line in Table(table).lines for cell in line)

    return max(found, key=size) if len(found) > 1 else next(iter(found), None)


def _sections(table: Element) -> tuple[list[Section], list[Section]]:
    # Only XHTML can have rows directly in a table.
    bodies = [table, *children(table, "tbody"), *children(table, "tfoot")]
    return list(map(_cells, children(table, "thead"))), list(map(_cells, bodies))


def _aria_rows(table: Element) -> Section:
    """The rows in the order that they state. A grid with fixed columns keeps each row in several pieces."""
    rows: defaultdict[int, list[Element]] = defaultdict(list)
    pieces = [
        row for row in table.select("[role=row]") if row.closest(TABLES.removeprefix("table,")) == table
    ]
    is_numbered = all(_stated(row, "aria-rowindex") for row in pieces)
    for number, row in enumerate(pieces):
        own = [cell for cell in row.select(_ARIA_CELLS) if cell.closest("[role=row]") == row]
        rows[_stated(row, "aria-rowindex") if is_numbered else number] += own
    found = [cells for _, cells in sorted(rows.items()) if any(cell.text.strip() for cell in cells)]
    if not all(_stated(cell, "aria-colindex") for cells in found for cell in cells):
        return found
    placed = [{_stated(cell, "aria-colindex"): cell for cell in cells} for cells in found]
    columns = sorted({column for cells in placed for column in cells})
    _check_size(len(columns) * len(placed) - sum(map(len, placed)))
    lines = []
    for by_column in placed:
        covered = {
            first + step
            for first, cell in by_column.items()
            for step in range(1, min(span(cell, "colspan"), 1000))
        }
        lines.append([by_column.get(column, _BLANK) for column in columns if column not in covered])
    return lines


def _is_header(cell: Element) -> bool:
    return cell.tag == "th" or cell.attr("role") in ("columnheader", "rowheader")


def children(node: Element, *tags: str) -> list[Element]:
    """The node's own children with these tags."""
    return [child for child in node if type(child) is Element and child.tag in tags]


def _cells(section: Element) -> Section:
    return [children(row, "td", "th") for row in children(section, "tr")]


def _check_size(filled: int, most: int = MAX_FILLED_CELLS) -> None:
    for limit in (MAX_FILLED_CELLS, most):
        if filled > limit:
            raise SelectorError(f"this table's spans and short rows would add over {limit:,} cells")


def _move_hidden_cells_last(rows: Section) -> None:
    """A hidden cell takes no place on the screen. Unless it is in every row, it must not shift the others."""
    if len({sum(map(is_hidden, row)) for row in rows if len(row) > 1}) > 1:
        for row in rows:
            row.sort(key=is_hidden)


def _stated(element: Element, name: str, default: int = 0) -> int:
    digits = _DIGITS.match(value) if (value := element.attr(name)) else None
    return int(digits[1]) if digits else default


def span(cell: Element, name: str) -> int:
    """The cell's `colspan` or `rowspan`, read as a browser reads it."""
    return _stated(cell, name if cell.tag in ("td", "th") else f"aria-{name}", 1)


def _placed(section: Section) -> Iterator[list[tuple[int, int, int, Element]]]:
    """For each row, the cells that reach it: first column, column after, row after, and the cell."""
    reaching: list[tuple[int, int, int, Element]] = []
    for number, row in enumerate(section):
        reaching = sorted((cell for cell in reaching if cell[2] > number), key=lambda cell: cell[0])
        above, column = reaching[::-1], 0
        for cell in row:
            while above and above[-1][0] <= column:
                column = max(column, above.pop()[1])
            end = column + min(span(cell, "colspan") or 1, 1000)
            reaching.append((column, end, number + (span(cell, "rowspan") or len(section)), cell))
            column = end
        yield reaching


def _spread(sections: list[Section]) -> Section:
    """Each row with a cell in every place that it covers.

    A column in which no cell starts has no width in a browser, and is left out. So colspan=1000 adds none.
    """
    below = [
        min(span(cell, "rowspan") or len(section), len(section) - number) - 1
        for section in sections
        for number, row in enumerate(section)
        for cell in row
    ]
    _check_size(sum(below), _MAX_FILLED_FOR_EACH * (len(below) + 100))
    rows = [row for section in sections for row in _placed(section)]
    starts = sorted({cell[0] for row in rows for cell in row})
    _check_size(len(starts) * len(rows) - len(below))
    lines = []
    for row in rows:
        line = [_BLANK] * bisect_left(starts, max((cell[1] for cell in row), default=0))
        for start, end, _, cell in row:
            first, after = bisect_left(starts, start), bisect_left(starts, end)
            line[first:after] = [cell] * (after - first)
        lines.append(line)
    return lines


def _heading(cells: Section, lines: Section, in_head: int, width: int) -> tuple[int, int]:
    """The range of the rows that name the columns. The rows before it are titles, and the rest are data."""

    def is_banner(number: int) -> bool:
        return width > 1 and len(cells[number]) == 1 and len({*map(reader_text, lines[number])} - {""}) <= 1

    def is_heading(number: int) -> bool:
        row = cells[number]
        return number < in_head or (
            any(map(_is_header, row))
            and all(_is_header(cell) or not reader_text(cell) for cell in row)
            and (_is_header(row[-1]) or not _is_header(row[0]))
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
    first = list(islice((cells[number] for number in range(start, count) if not is_banner(number)), 20))
    if first and _reads_as_names(first[0], first[1:]):
        return start, start + 1
    titles = next((number for number in range(start) if not is_heading(number)), start)
    return titles, titles


def _is_label(cell: Element) -> bool:
    text = reader_text(cell)
    bold = cell.select_one("b,strong")
    return bool(text) and (
        _is_header(cell) or text[-1] == ":" or (bold is not None and reader_text(bold) == text)
    )


def _reads_as_names(first: list[Element], others: Section) -> bool:
    """Whether a first row that is not marked as a heading names the columns: it must differ from the others."""
    if not first or not others:
        return False
    if _is_label(first[-1]):
        return not all(row and _is_label(row[-1]) for row in others[:2])
    texts = list(map(reader_text, first))
    has_values = any(_QUANTITY.match(text) and not _YEAR.fullmatch(text) for text in texts)
    if has_values or all(row and _is_label(row[0]) for row in (first, others[0])):
        return False
    for column, name in enumerate(texts):
        below = [text for row in others for cell in row[column : column + 1] if (text := reader_text(cell))]
        is_alike = _NO_VALUE.fullmatch(name) or (
            name.isdigit() and any(len(text) in (3, 4) for text in below)
        )
        if below and not is_alike and all(map(_QUANTITY.match, below)):
            return True
    return False


def _names(heading: list[list[str]], width: int) -> list[str]:
    """Each column's heading texts joined. A name that is taken gets _2, _3 and so on."""
    uses: dict[str, int] = {}
    for column in range(width):
        parts = dict.fromkeys(line[column].strip(_SORT_MARKS) for line in heading if column < len(line))
        name = wanted = " ".join(filter(None, parts)) or f"column_{column + 1}"
        while name in uses:
            uses[wanted] += 1
            name = f"{wanted}_{uses[wanted]}"
        uses[name] = 1
    return list(uses)
