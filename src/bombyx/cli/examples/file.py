"""Reading examples: a spreadsheet that someone filled in, an export, or a history."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median_low
from typing import Any

import msgspec

from bombyx.base import urls
from bombyx.base.errors import ConfigError
from bombyx.base.items import unique_name
from bombyx.documents import sheets
from bombyx.html.examples.rows import Row
from bombyx.html.examples.values import Known
from bombyx.outputs.history.file import rows_of

_URL = re.compile(r"https?://\S", re.I)
_URL_HEADING = re.compile(r"(?:\w+[ _-])?(?:url|link|page|address|href)s?", re.I)
_PICTURES = re.compile("image|img|photo|picture|thumb|logo|avatar", re.I)
_ESCAPED_FORMULA = re.compile(r"\A'(?=[=+@-])")


@dataclass(frozen=True)
class Examples:
    """The columns' names, and each row's filled cells."""

    path: str
    names: list[str]
    rows: list[Row]
    url_name: str | None
    """The column of the pages' URLs, if there is one."""
    is_sheet: bool
    """Whether `--urls` can read the file too."""

    def by_url(self) -> dict[str, list[Row]]:
        """Each page's different rows, without the URL. A row that has no URL is on the page of the row above."""
        found: dict[str, dict[tuple[tuple[str, str], ...], Row]] = {}
        page = None
        for row in self.rows:
            rest = {name: known for name, known in row.items() if name != self.url_name}
            if self.url_name in row:
                page = found.setdefault(urls.with_scheme(row[self.url_name].text), {})
            if rest and page is not None:
                page.setdefault(tuple((name, known.key) for name, known in rest.items()), rest)
        return {url: list(rows.values()) for url, rows in found.items()}


def read(path: str, url_column: str | None = None) -> Examples:
    """The examples in a file. Its content says what kind it is, since an export may end in .last-good."""
    try:
        data = Path(path).read_bytes()
    except OSError as error:
        raise ConfigError(f"cannot read the examples {path}: {error.strerror}") from None
    items = _items(data, path)
    cells = list(_sheet_rows(data, path)) if items is None else items
    names = {heading: "" for row in cells for heading in row}
    for heading in names:  # `--field` gives = and [ a meaning
        plain = re.sub(r"(?::number|:date|\[\])+$", "", heading).translate(str.maketrans("=[]", "-()"))
        names[heading] = unique_name(plain or "value", names.values())
    rows = [
        {names[heading]: Known(value) for heading, value in row.items() if value not in (None, "", [])}
        for row in cells
    ]
    if not any(rows):
        raise ConfigError(f"{path} has no examples. It needs a row of headings, and values below them.")
    url_name = _url_name([*names.values()], rows, url_column, path)
    return Examples(path, [*names.values()], list(filter(None, rows)), url_name, items is None)


def _items(data: bytes, path: str) -> list[dict[str, Any]] | None:
    """The rows of a history, or of a JSON or JSON Lines export. None for any other file."""
    try:
        if data.startswith(b"SQLite format 3\0"):
            return list(map(msgspec.json.decode, rows_of(Path(path))))
        if re.match(rb"\s*\[\s*[{\]]", data):
            return msgspec.json.decode(data, type=list[dict[str, Any]])
        if re.match(rb'\s*\{\s*"', data):
            return msgspec.json.Decoder(dict[str, Any]).decode_lines(data)
    except msgspec.DecodeError as error:
        raise ConfigError(f"cannot read the examples {path} as JSON: {error}.") from None
    if not sheets.is_workbook(data) and re.match(rb"PAR1|\x1f\x8b|<\?xml|%PDF", data):
        raise ConfigError(f"cannot read the examples {path}. Give CSV, .xlsx, JSON, JSON Lines or a history.")
    return None


def _sheet_rows(data: bytes, path: str) -> Iterator[dict[str, Any]]:
    """The rows of the first sheet that has URLs, or else of the fullest."""
    tables = [list(rows) for _, rows in sheets.read_sheets(data, f"the examples {path}")]
    with_urls = (rows for rows in tables if any(_URL.match(str(cell)) for row in rows[:50] for cell in row))
    rows = next(with_urls, max(tables, key=len, default=[]))
    # A title above the headings is narrower than the table.
    width = median_low([len(row) for row in rows[:50] if len(row) > 1] or [1])
    top = next(
        (row for row in rows if len(row) >= width and sum(cell != "" for cell in row) >= min(width, 2)), []
    )
    if any(_URL.match(str(cell)) for cell in top):
        raise ConfigError(
            f"{path} has no headings. Add a first row that names each column, as in: url,name,price"
        )
    headings: dict[int, str] = {}
    for place, cell in enumerate(top):
        if cell != "":
            headings[place] = unique_name(" ".join(str(cell).split()), headings.values())
    for row in rows[rows.index(top) + 1 :] if top else ():
        if stray := [cell for place, cell in enumerate(row) if cell != "" and place >= len(top)]:
            raise ConfigError(
                f"{path} has {str(stray[0])!r} in a column with no heading. If a value holds a comma, put it in quotes."
            )
        if row != top and not (len(row) == 1 < len(top) and str(row[0]).startswith("#")):
            yield {
                name: _cell(row[place], name) if place < len(row) else "" for place, name in headings.items()
            }


def _cell(cell: Any, heading: str) -> Any:
    if type(cell) is sheets.Link:  # text that is pasted from a page brings its link along
        is_address = _URL_HEADING.fullmatch(heading) and not _URL.match(str(cell.shown))
        cell = str(cell) if is_address else cell.shown
    return _ESCAPED_FORMULA.sub("", cell) if isinstance(cell, str) else cell


def _url_name(names: list[str], rows: list[Row], asked: str | None, path: str) -> str | None:
    if asked is not None:
        folded = {key: name for place, name in enumerate(names, 1) for key in (str(place), name.casefold())}
        if (name := folded.get(asked.strip().casefold())) is None:
            raise ConfigError(f"{path} has no column {asked!r}. Its headings are: {', '.join(names)}.")
        return name

    def holds_urls(name: str) -> bool:
        texts = [row[name].text for row in rows[:200] if name in row]
        start = (
            r"(?i)https?://|(?:[\w-]+\.)+\w+(?::\d+)?/|localhost[:/]"
            if _URL_HEADING.fullmatch(name)
            else _URL
        )
        return 2 * sum(bool(re.match(start, text)) for text in texts) > len(texts)

    found = [name for name in names if not _PICTURES.search(name) and holds_urls(name)]
    return min(
        found, key=lambda name: (name.lower() != "url", not _URL_HEADING.fullmatch(name)), default=None
    )
