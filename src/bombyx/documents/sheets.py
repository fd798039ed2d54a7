"""The cells of CSV, TSV and Excel files. The content says which a file is."""

from __future__ import annotations

import csv
import datetime
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from bombyx.base.errors import ConfigError
from bombyx.html.decoding import decode

BLANKS = "\ufeff\u200b\xa0\x1a \t\r\n"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_SAMPLE_LINES = 1000

Row = list[Any]


class Link(str):
    """A cell with a link behind it: the link's target, which also has what the cell `shown`."""

    __slots__ = ("shown",)
    shown: Any


def is_workbook(data: bytes) -> bool:
    """Whether the bytes begin as an Excel or OpenDocument file does."""
    return data.startswith(_WORKBOOKS)


def read_sheets(data: bytes, name: str) -> list[tuple[str, Iterator[Row]]]:
    """Each visible sheet's title and its rows that are not empty. A text file is one sheet with no title.

    Cells are trimmed, and so are a row's empty last ones. Raises `ConfigError`, which calls the file `name`.
    """
    if is_workbook(data):
        return [(title, _trimmed(rows)) for title, rows in _workbook(data, name)]
    text = text_of(data)
    return [("", delimited(text, delimiter_of(text), name))]


def text_of(data: bytes) -> str:
    """A text file's content, without the first line by which some tell Excel their delimiter."""
    return re.sub(r'\A"?sep=."?\s*', "", decode(data, "json")[0])


def first_lines(text: str) -> list[str]:
    """A sample of the lines that are neither blank nor a comment."""
    lines = (line.strip(BLANKS.replace("\t", "")) for line in text[:100_000].splitlines()[:_SAMPLE_LINES])
    return [line for line in lines if line and not re.match(r"#(?![,;\t|])", line)]


def delimiter_of(text: str) -> str:
    """The one that cuts the most lines into the same number of cells."""
    lines = first_lines(text)

    def fit(delimiter: str) -> tuple[int, int]:
        widths = Counter(map(len, csv.reader(lines, delimiter=delimiter)))
        return max(((count, width) for width, count in widths.items() if width > 1), default=(0, 1))

    return max("\t;,|", key=fit)


def delimited(text: str, delimiter: str, name: str) -> Iterator[Row]:
    """The rows of a text, as `read_sheets` gives them."""
    # Strict, because one stray quote would make a single cell of all the lines after it.
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    try:
        yield from _trimmed(reader)
    except csv.Error as error:
        raise ConfigError(
            f"cannot read {name}: {error}. Look for a stray quote up to line {reader.line_num}."
        ) from None


def _trimmed(rows: Iterable[Row]) -> Iterator[Row]:
    for row in rows:
        cells = [cell.strip(BLANKS) if type(cell) is str else cell for cell in row]
        while cells and cells[-1] == "":
            cells.pop()
        if cells:
            yield cells


def _workbook(data: bytes, name: str) -> list[tuple[str, list[Row]]]:
    try:
        import python_calamine as calamine
    except ImportError:
        raise ConfigError(
            f"reading {name} needs python-calamine. Install Bombyx with its 'excel' extra."
        ) from None
    try:
        book = calamine.load_workbook(io.BytesIO(data))
        shown = (each for each in book.sheets_metadata if each.visible == calamine.SheetVisibleEnum.Visible)
        return [(sheet.name, _cells(book, sheet.name)) for sheet in shown]
    except calamine.CalamineError as error:
        raise ConfigError(f"cannot read {name} as a workbook: {error}. Save it as .xlsx or CSV.") from None


def _cells(book: Any, title: str) -> list[Row]:
    from python_calamine import HyperlinksNotSupported

    try:
        sheet = book.get_sheet_by_name(title, load_hyperlinks=True, load_merged_cells=False)
        links = sheet.hyperlinks
    except HyperlinksNotSupported:
        sheet, links = book.get_sheet_by_name(title, load_merged_cells=False), []
    rows = [[_plain(cell) for cell in row] for row in sheet.to_python(skip_empty_area=False)]
    for link in links:
        line, place = link.range[0]
        if re.match("(?i)https?://", link.target or "") and line < len(rows) and place < len(rows[line]):
            # Excel keeps a link's fragment apart, as its location.
            cell = Link(f"{link.target}#{link.location}" if link.location else link.target)
            cell.shown, rows[line][place] = rows[line][place], cell
    return rows


def _plain(cell: Any) -> Any:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return int(cell)
    if isinstance(cell, datetime.date | datetime.time | datetime.timedelta):
        return str(cell)
    return cell
