"""Lists of start URLs: plain lines, or a column of a CSV, TSV or Excel file."""

from __future__ import annotations

import csv
import datetime
import io
import os
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from bombyx.base import urls
from bombyx.base.errors import ConfigError
from bombyx.base.items import unique_name
from bombyx.base.logs import log
from bombyx.html.decoding import decode

_BLANKS = "\ufeff\u200b\xa0\x1a \t\r\n"
_URL = re.compile(r"https?://\S.*", re.I)
_BARE_URL = re.compile(r"(?:(?:[\w-]+\.)+[a-z]{2,}|localhost|\d+(?:\.\d+){3})(?::\d+)?(?:[/?#]\S*)?")
_URL_HEADING = re.compile(r"(?:(?:start|page|product)[ _-]?)?(?:url|link)s?|web ?site|address|href", re.I)
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_SAMPLE_ROWS = 1000

Row = Sequence[Any]


class Listed(NamedTuple):
    """A start URL, and the other cells of its row by their headings."""

    url: str
    columns: dict[str, Any]


class _Link(str):
    """The target of a cell that shows other text."""

    __slots__ = ("shown",)
    shown: Any


class _NoUrls(ConfigError):
    """A table has no column of URLs, or none of the name that was given."""


def read_urls(source: str | os.PathLike[str] | Iterable[str]) -> Iterator[str]:
    """The URLs in a list, in the lines of a string, or in a file (given as a `Path`) that `read_file` takes."""
    if isinstance(source, os.PathLike):
        return (listed.url for listed in read_file(Path(source)))
    return read_lines(source.splitlines() if isinstance(source, str) else source)


def read_lines(lines: Iterable[str]) -> Iterator[str]:
    """One URL a line. Blank lines and lines that start with # are passed over, and a missing scheme is added."""
    for line in lines:
        if not isinstance(line, str):
            raise ConfigError(
                f"a start URL must be a string, not {line!r}. Yield requests from start_requests()."
            )
        url = line.strip(_BLANKS)
        if len(url) > 1 and url[0] == url[-1] == '"':  # as a spreadsheet saves a URL that holds a comma
            url = url[1:-1].replace('""', '"')
        if url and not url.startswith("#"):
            yield urls.with_scheme(url)


def read_bytes(path: Path) -> bytes:
    """The content of a URL list. The path - is standard input."""
    try:
        return sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()
    except OSError as error:
        raise ConfigError(f"cannot read the URL list {path}: {error.strerror}") from None


def read_file(path: Path, column: str | None = None) -> Iterator[Listed]:
    """The URLs of a text, CSV, TSV or Excel file. The content says which it is, where the suffix does not.

    Args:
        path: The file.
        column: The heading of the column of URLs, or its number from 1. It is needed only if that is in doubt.
    """
    data = read_bytes(path)
    if data.startswith(_WORKBOOKS):
        return _workbook(data, path, column)
    text = decode(data, "json")[0]
    rows = _delimited(text, path, is_table=bool(column) or path.suffix.lower() in (".csv", ".tsv"))
    if rows is None:
        return (Listed(url, {}) for url in read_lines(text.splitlines()))
    return _table(rows, str(path), column)


def _is_url(cell: Any) -> bool:
    return isinstance(cell, str) and bool(_URL.fullmatch(cell) or _BARE_URL.fullmatch(cell))


def _delimited(text: str, path: Path, is_table: bool) -> Iterator[Row] | None:
    """The rows of a table, or None if the text is one URL a line. A URL may hold commas, so this takes care."""
    text = re.sub(r'\A"?sep=."?\s*', "", text)
    head = [line for line in text[:200_000].splitlines()[:_SAMPLE_ROWS] if line.strip(_BLANKS)]
    head = [line for line in head if not re.match(r"#(?![,;\t|])", line)] or head

    def fit(delimiter: str) -> tuple[int, int]:
        """How many lines it cuts into the same number of cells, and that number."""
        widths = Counter(
            len(row) for row in csv.reader((line[:100_000] for line in head), delimiter=delimiter)
        )
        return max(((count, width) for width, count in widths.items() if width > 1), default=(0, 1))

    delimiter = max("\t;,|", key=fit)
    count, _ = fit(delimiter)
    sample = list(csv.reader((line[:100_000] for line in head), delimiter=delimiter))
    first = next(
        (place for place, row in enumerate(sample) if any(_is_url(cell.strip(_BLANKS)) for cell in row)), 0
    )
    has_headings = any(len(row) > 1 for row in sample[:first])
    is_even = count >= len(sample) - first
    starts_with_urls = all(_is_url(row[0].strip(_BLANKS)) for row in sample[first:])
    is_cut = has_headings or (is_even and (is_table or delimiter == "\t" or not starts_with_urls))
    if not head or not (is_cut or is_table):
        return None
    if not is_cut and starts_with_urls:
        delimiter = "\0"  # one column

    def rows() -> Iterator[Row]:
        # Strict, because one stray quote would make a single cell of all the lines after it.
        reader = csv.reader(
            io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True
        )
        try:
            yield from reader
        except csv.Error as error:
            raise ConfigError(
                f"cannot read the URL list {path}: {error}. Look for a stray quote up to line {reader.line_num}."
            ) from None

    return rows()


def _workbook(data: bytes, path: Path, column: str | None) -> Iterator[Listed]:
    """The URLs of every visible sheet that has some."""
    try:
        import python_calamine as calamine
    except ImportError:
        raise ConfigError(
            f"reading {path} needs python-calamine. Install Bombyx with its 'excel' extra."
        ) from None
    tables, problems = [], []
    try:
        book = calamine.load_workbook(io.BytesIO(data))
        for about in book.sheets_metadata:
            if about.visible == calamine.SheetVisibleEnum.Visible:
                try:
                    tables.append(
                        _table(iter(_cells(book, about.name)), f"{path}, sheet {about.name!r},", column)
                    )
                except _NoUrls as problem:
                    problems.append(problem)
    except calamine.CalamineError as error:
        raise ConfigError(
            f"cannot read the URL list {path} as a workbook: {error}. Save it as .xlsx or CSV."
        ) from None
    if problems and not tables:
        raise problems[0]
    return chain.from_iterable(tables)


def _cells(book: Any, name: str) -> list[list[Any]]:
    from python_calamine import HyperlinksNotSupported

    try:
        sheet = book.get_sheet_by_name(name, load_hyperlinks=True, load_merged_cells=False)
        links = sheet.hyperlinks
    except HyperlinksNotSupported:
        sheet, links = book.get_sheet_by_name(name, load_merged_cells=False), []
    rows = [[_plain(cell) for cell in row] for row in sheet.to_python(skip_empty_area=False)]
    for link in links:
        line, place = link.range[0]
        if _URL.match(link.target or "") and line < len(rows) and place < len(rows[line]):
            shown = rows[line][place]
            if not _URL.match(str(shown)):  # a URL that was typed over may still have the link of the old one
                rows[line][place] = cell = _Link(link.target)
                cell.shown = shown
    return rows


def _plain(cell: Any) -> Any:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return int(cell)
    if isinstance(cell, datetime.date | datetime.time | datetime.timedelta):
        return str(cell)
    return cell


def _trimmed(row: Row) -> list[Any]:
    cells = [cell.strip(_BLANKS) if type(cell) is str else cell for cell in row]
    while cells and cells[-1] == "":
        cells.pop()
    return cells


def _table(source: Iterator[Row], name: str, column: str | None) -> Iterator[Listed]:
    """Find the headings and the column now, so that a wrong file is refused before anything is fetched."""
    rows = filter(None, map(_trimmed, source))
    sample = list(islice(rows, _SAMPLE_ROWS))
    if not sample:
        return iter(())
    whole = Counter(place for row in sample for place, cell in enumerate(row) if _URL.fullmatch(str(cell)))
    bare = Counter(place for row in sample for place, cell in enumerate(row) if _is_url(cell))
    found = [place for place, count in bare.items() if count >= 0.3 * max(bare.values())]
    top = _heading_row(sample, found)
    headings = [" ".join(str(cell).split()) for cell in sample[top]] if top >= 0 else []
    place = _chosen(headings, [p for p in found if whole[p]] or found, name, column)
    return _listed(chain(sample[top + 1 :], rows), headings, place, name)


def _heading_row(sample: list[list[Any]], found: list[int]) -> int:
    """The number of the row of headings, or -1. Above the first URL may also stand a title, and rows with no URL."""
    has_url = (any(_is_url(row[place]) for place in found if place < len(row)) for row in sample)
    above = sample[: next((number for number, has in enumerate(has_url) if has), 1)]
    filled = [sum(cell != "" for cell in row) for row in above]
    # The headings fill the most cells. In a list of one column that tells nothing, and they come last.
    return filled.index(max(filled)) if max(filled, default=0) > 1 else len(above) - 1


def _chosen(headings: list[str], found: list[int], name: str, column: str | None) -> int:
    """The place of the column of URLs, among those `found` to hold some."""
    known = f" Its headings are: {', '.join(filter(None, headings))}." if headings else " It has no headings."
    if column is not None:
        folded = [heading.casefold() for heading in headings]
        if (wanted := column.strip().casefold()) in folded:
            return folded.index(wanted)
        if wanted.isdecimal() and int(wanted):
            return int(wanted) - 1
        raise _NoUrls(f"the URL list {name} has no column {column!r}.{known}")
    if not found:
        raise _NoUrls(f"the URL list {name} has no column of URLs.{known}")
    called = {place: headings[place] if place < len(headings) else "" for place in sorted(found)}
    likely = found if len(found) == 1 else [place for place in found if _URL_HEADING.fullmatch(called[place])]
    if len(likely) != 1:
        names = ", ".join(heading or str(place + 1) for place, heading in called.items())
        raise ConfigError(
            f"the URL list {name} has URLs in several columns: {names}. "
            "Name one with --url-column, or for start_urls give it the heading url."
        )
    return likely[0]


def _listed(rows: Iterable[Row], headings: list[str], place: int, name: str) -> Iterator[Listed]:
    names: dict[str, int] = {}
    for number, heading in enumerate(headings):
        if heading:
            names[unique_name(heading, names)] = number
    by_place, without = {number: heading for heading, number in names.items()}, 0
    for row in rows:
        url = row[place] if place < len(row) else ""
        is_comment = (place == 0 or len(row) == 1) and re.match(r"#(?![A-Z/0]+[!?]?$)", str(row[0]))
        if is_comment or list(row) == headings:  # the headings repeat where two lists were pasted together
            continue
        if url == "" or str(url).startswith("#"):  # a formula that failed shows as #N/A or the like
            without += 1
            continue
        columns = dict.fromkeys(names, "")
        for number, cell in enumerate(row):
            if cell != "" or number in by_place:
                heading = by_place.get(number) or unique_name(f"column_{number + 1}", names)
                columns[heading] = cell.shown if type(cell) is _Link else cell
                if number == place and type(cell) is not _Link:
                    del columns[heading]
        yield Listed(urls.with_scheme(str(url)), columns)
    if without:
        log.warning("rows with no URL were left out", file=name.rstrip(","), rows=without)
