"""Lists of start URLs: plain lines, or a column of a CSV, TSV or Excel file."""

from __future__ import annotations

import os
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from bombyx.base import urls
from bombyx.base.errors import ConfigError
from bombyx.base.items import unique_name
from bombyx.base.logs import log
from bombyx.documents import sheets
from bombyx.documents.sheets import BLANKS, Link, Row

_URL = re.compile(r"https?://\S.*", re.I)
_BARE_URL = re.compile(
    r"(?:(?:[\w-]+\.)+(?:[^\W\d_]{2,}|xn--\w+)|localhost|\d+(?:\.\d+){3})(?::\d+)?(?:[/?#]\S*)?"
)
_URL_HEADING = re.compile(r"(?:(?:start|page|product)[ _-]?)?(?:url|link)s?|web ?site|address|href", re.I)
_QUOTES = frozenset({'""', "''", "<>", "“”", "‘’"})
_SAMPLE_ROWS = 1000


class Listed(NamedTuple):
    """A start URL, and the other cells of its row by their headings."""

    url: str
    columns: dict[str, Any]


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
        if (url := _unquoted(line.strip(BLANKS))) and not url.startswith("#"):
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
    data, name = read_bytes(path), f"the URL list {path}"
    if sheets.is_workbook(data):
        found = [_Table(rows, f"{name}, sheet {title!r},") for title, rows in sheets.read_sheets(data, name)]
    else:
        text = sheets.text_of(data)
        delimiter = sheets.delimiter_of(text)
        is_table = bool(column) or delimiter == "\t" or path.suffix.lower() in (".csv", ".tsv")
        if not _has_columns(sheets.first_lines(text), delimiter, is_table):
            found = [_Table(([line] for each in text.splitlines() if (line := each.strip(BLANKS))), name)]
        else:
            found = [_Table(sheets.delimited(text, delimiter, name), name)]
    # The columns are chosen now, so that a wrong file is refused before anything is fetched.
    tables = [table for table in found if table.sample]
    lists = [table.listed(place) for table in tables if (place := table.url_column(column)) is not None]
    if tables and not lists:
        headings = ", ".join(filter(None, tables[0].headings))
        if len(tables[0].sample) == 1 and column is None:
            raise ConfigError(f"{tables[0].name} has no URL. Its only row is: {headings}.")
        raise ConfigError(
            f"{tables[0].name} has no column {'of URLs' if column is None else repr(column)}. "
            + (f"Its headings are: {headings}." if headings else "It has no headings.")
        )
    return chain.from_iterable(lists)


def _unquoted(text: str) -> str:
    is_quoted = len(text) > 1 and text[0] + text[-1] in _QUOTES
    return text[1:-1].replace('""', '"').strip() if is_quoted else text


def _url_in(cell: Any) -> str:
    """What a cell says its URL is. One that was typed over a link may still have the old link behind it."""
    is_typed = type(cell) is Link and _URL.match(str(cell.shown))
    return _unquoted(str(cell.shown if is_typed else cell).strip(BLANKS))


def _is_url(cell: Any) -> bool:
    return bool(_URL.fullmatch(url := _url_in(cell)) or _BARE_URL.fullmatch(url))


def _has_columns(lines: list[str], delimiter: str, is_table: bool) -> bool:
    """A URL may hold commas. So they part columns only if a heading has them too, or every line does."""
    cut = [delimiter in line for line in lines]
    are_whole = [_is_url(line) or _is_url(line.partition(delimiter)[0]) for line in lines]
    if True not in are_whole:
        return any(cut)
    first = are_whole.index(True)
    return (first > 0 and cut[first - 1]) or (all(cut) and (is_table or not all(are_whole)))


class _Table:
    """Rows with their headings. The headings are above the first URL, so no row with a URL is passed over."""

    def __init__(self, rows: Iterator[Row], name: str) -> None:
        self.name, self.sample = name, list(islice(rows, _SAMPLE_ROWS))
        self._counts = Counter(
            place for row in self.sample for place, cell in enumerate(row) if _is_url(cell)
        )
        self._places = [
            place for place, count in self._counts.items() if count >= 0.3 * max(self._counts.values())
        ]
        has_url = (
            any(_is_url(row[place]) for place in self._places if place < len(row)) for row in self.sample
        )
        above = self.sample[: next((number for number, has in enumerate(has_url) if has), 1)]
        filled = [sum(cell != "" for cell in row) for row in above]
        # Among titles, the headings fill the most cells. In a list of one column they come last.
        top = filled.index(max(filled)) if max(filled, default=0) > 1 else len(above) - 1
        self.headings = [" ".join(str(cell).split()) for cell in above[top]] if above else []
        self._rows = chain(self.sample[top + 1 :], rows)

    def url_column(self, column: str | None) -> int | None:
        """The place of the column of that name or number, or with None that of the URLs."""
        if column is not None:
            folded = [heading.casefold() for heading in self.headings]
            if (wanted := column.strip().casefold()) in folded:
                return folded.index(wanted)
            return int(wanted) - 1 if wanted.isdecimal() and int(wanted) else None
        whole = {place for row in self.sample for place, cell in enumerate(row) if _URL.match(_url_in(cell))}
        places = sorted(whole.intersection(self._places) or self._places)
        called = {place: "".join(self.headings[place : place + 1]) for place in places}
        likely = [place for place in places if _URL_HEADING.fullmatch(called[place])] or places
        if len(likely) > 1:
            names = ", ".join(heading or str(place + 1) for place, heading in called.items())
            raise ConfigError(
                f"{self.name} has URLs in several columns: {names}. "
                "Name one with --url-column, or for start_urls give it the heading url."
            )
        return likely[0] if likely else None

    def listed(self, place: int) -> Iterator[Listed]:
        names: dict[str, int] = {}
        for number, heading in enumerate(self.headings):
            if heading:
                names[unique_name(heading, names)] = number
        by_place, without = {number: heading for heading, number in names.items()}, 0
        for row in self._rows:
            url = _url_in(row[place]) if place < len(row) else ""
            # Headings repeat where two lists were pasted together, and a chat puts a list between fences.
            if row == self.headings or row == ["```"]:
                continue
            if not url or url.startswith("#"):  # a comment, or a formula that failed and shows as #N/A
                without += not re.match(r"#(?![A-Z/0]+[!?]?$)", str(row[0]))
                continue
            columns = dict.fromkeys(names, "")
            for number, cell in enumerate(row):
                if cell != "" or number in by_place:
                    heading = by_place.get(number) or unique_name(f"column_{number + 1}", names)
                    columns[heading] = cell.shown if type(cell) is Link else cell
                    if number == place and _url_in(columns[heading]) == url:
                        del columns[heading]
            yield Listed(urls.with_scheme(url), columns)
        if without:
            log.warning("rows with no URL were left out", file=self.name.rstrip(","), rows=without)
