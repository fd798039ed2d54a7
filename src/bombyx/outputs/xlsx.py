"""An Excel workbook. Its few parts are written here, as the libraries take far longer for each cell."""

import re
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from bombyx.base.items import unique_name
from bombyx.outputs.csv import joined
from bombyx.outputs.document import Document
from bombyx.outputs.pipeline import FilePipeline
from bombyx.outputs.spooled import Spooled

MAX_ROWS = 1_048_576
MAX_COLUMNS = 16_384
MAX_CELL = 32_767
"""In UTF-16 code units."""

_MAX_SHEET_BYTES = 2**31 - 2**27
"""A larger part would need ZIP64, which not every spreadsheet reads."""
_EXACT = 10**15
"""Excel keeps 15 digits, so a longer whole number is written as text."""

_NEEDS_CARE = re.compile(r"[&<>\x00-\x08\x0b-\x1f\ufffe\uffff]|_x")
_NOT_XML = re.compile(
    r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}[_\x00-\x1f\ufffe\uffff])"
)
_CONTROLS = bytes(set(range(32)) - set(b"\t\n\r"))
_TEXT = '" t="inlineStr"><is><t xml:space="preserve">'
_XML = '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n'
_SCHEMAS = "http://schemas.openxmlformats.org"
_MAIN = f'xmlns="{_SCHEMAS}/spreadsheetml/2006/main"'
_RELATIONS = f"{_SCHEMAS}/officeDocument/2006/relationships"
_STYLES = (
    f'<styleSheet {_MAIN}><fonts count="2"><font><sz val="11"/><name val="Calibri"/></font>'
    '<font><b/><sz val="11"/><name val="Calibri"/></font></fonts><fills count="2">'
    '<fill><patternFill patternType="none"/></fill><fill><patternFill patternType="gray125"/></fill></fills>'
    '<borders count="1"><border/></borders><cellStyleXfs count="1"><xf/></cellStyleXfs><cellXfs count="2">'
    '<xf xfId="0"/><xf fontId="1" xfId="0" applyFont="1"/></cellXfs>'
    '<cellStyles count="1"><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles></styleSheet>'
)


class XlsxPipeline(FilePipeline):
    """Writes an Excel workbook, in which text stays text and numbers are numbers.

    Rows past Excel's limit go on in further sheets, and text past a cell's limit in further columns.
    """

    def document(self, path: Path) -> Document:
        """The format's encoder, for a file at `path`."""
        return Workbook(path)


def _escaped(text: str) -> str:
    data = text.encode()  # on a long text, these tests take a tenth of the time of the search
    if b"_x" in data or b"\xef\xbf" in data or len(data.translate(None, _CONTROLS)) < len(data):
        text = _NOT_XML.sub(lambda found: f"_x{ord(found[0]):04X}_", text)
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;").replace("\r", "&#13;")


def _letters(number: int) -> str:
    """The name of a column, from 1 for A."""
    return _letters((number - 1) // 26) + chr(65 + (number - 1) % 26) if number else ""


def _pieces(text: str) -> Iterator[str]:
    start = 0
    while start < len(text):
        units = text[start : start + MAX_CELL].encode("utf-16-le")[: 2 * MAX_CELL]
        yield (piece := units.decode("utf-16-le", "ignore"))  # without half of a pair at its end
        start += len(piece)


class _Rows:
    """Turns items into a sheet's rows. It owns the columns, which grow as fields appear."""

    def __init__(self) -> None:
        self.widths: dict[str, int] = {}
        """By each column's heading, in order."""
        self._columns: dict[Any, tuple[int, str]] = {}
        """By field: the column's number, and how its cells start."""

    def _column(self, key: Any, value: Any) -> tuple[int, str]:
        if len(self.widths) == MAX_COLUMNS:
            raise ValueError(
                f"the items have more than Excel's {MAX_COLUMNS:,} columns. Write another format"
            )
        name = unique_name(
            ("_".join(map(str, key)) if type(key) is tuple else key)[: MAX_CELL // 4], self.widths
        )
        self.widths[name] = min(max(len(name), len(str(value)), 8) + 3, 50)
        self._columns[key] = column = (len(self.widths), f'<c r="{_letters(len(self.widths))}')
        return column

    def _flat(self, item: dict[str, Any], parent: tuple[Any, ...] = ()) -> Iterator[tuple[Any, Any]]:
        """Each value that fits a cell, by its field. Objects are opened and lists joined, as in CSV."""
        for name, value in item.items():
            path = (*parent, name)
            if type(value) is dict and value:
                yield from self._flat(value, path)
                continue
            value = joined(value) if type(value) is list else None if value == {} else value
            pieces = list(_pieces(value)) if type(value) is str and len(value) > MAX_CELL // 2 else [value]
            yield path if parent else name, pieces[0]
            yield from (((*path, place), piece) for place, piece in enumerate(pieces[1:], 2))

    def row(self, item: dict[str, Any], number: int) -> str:
        """The XML of one row."""
        return self._row(item.items(), str(number), False) or self._row(self._flat(item), str(number), True)

    def _row(self, values: Iterable[tuple[Any, Any]], number: str, is_flat: bool) -> str:
        """The row, or "" if a value does not fit a cell as it is."""
        columns, cells, last, in_order = self._columns, [], 0, True
        for key, value in values:
            kind = type(value)
            if kind is list:
                value, kind = joined(value), str
            if not is_flat and (kind is dict or (kind is str and len(value) > MAX_CELL // 2)):
                return ""
            place, start = columns.get(key) or self._column(key, value)
            if kind is str:
                text = _escaped(value) if len(value) > 100 or _NEEDS_CARE.search(value) else value
                cells.append(f"{start}{number}{_TEXT}{text}</t></is></c>")
            elif kind is float or (kind is int and -_EXACT < value < _EXACT):
                cells.append(f'{start}{number}"><v>{value}</v></c>')
            elif kind is bool:
                cells.append(f'{start}{number}" t="b"><v>{int(value)}</v></c>')
            elif kind is int:
                cells.append(f"{start}{number}{_TEXT}{value}</t></is></c>")
            in_order, last = in_order and place > last, place
        if not in_order:  # Excel calls a file damaged if a row's cells are not from left to right
            cells.sort(key=lambda cell: (cell.index('"', 6), cell[:10]))
        return f'<row r="{number}">{"".join(cells)}</row>'

    def opening(self) -> str:
        """A sheet's start, with the headings in a bold row that stays in view."""
        sizes = [
            f'<col min="{n}" max="{n}" width="{w}" customWidth="1"/>'
            for n, w in enumerate(self.widths.values(), 1)
        ]
        cells = [
            f'<c r="{_letters(n)}1" s="1{_TEXT}{_escaped(name)}</t></is></c>'
            for n, name in enumerate(self.widths, 1)
        ]
        return (
            f'{_XML}<worksheet {_MAIN}><sheetViews><sheetView workbookViewId="0">'
            '<pane ySplit="1" topLeftCell="A2" activePane="bottomLeft" state="frozen"/></sheetView></sheetViews>'
            + f"<cols>{''.join(sizes)}</cols>" * bool(sizes)
            + f'<sheetData><row r="1">{"".join(cells)}</row>'
        )


class Workbook(Spooled):
    format = "xlsx"

    def build(self, path: Path) -> None:
        rows = _Rows()
        # The headings come first in a sheet and are known last, so the rows wait in a file of their own.
        with tempfile.TemporaryFile(dir=path.parent) as body:
            ends = self._write_rows(rows, body)
            body.seek(0)
            with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book:
                for name, content in _parts(len(ends)).items():
                    with book.open(name, "w") as part:  # unlike `writestr`, this stamps no time
                        part.write((_XML + content).encode())
                for number, end in enumerate(ends, 1):
                    with book.open(f"xl/worksheets/sheet{number}.xml", "w") as part:
                        part.write(rows.opening().encode())
                        while chunk := body.read(min(2**20, end - body.tell())):
                            part.write(chunk)
                        part.write(b"</sheetData></worksheet>")
                for member in book.infolist():
                    member.create_system = 3  # Unix, so that the bytes are the same on every system

    def _write_rows(self, rows: _Rows, body: IO[bytes]) -> list[int]:
        """Returns where in `body` each sheet ends."""
        ends, number, size, sheet_start = [], 1, 0, 0
        for items in self.chunks():
            for item in items:
                if number == MAX_ROWS or size - sheet_start > _MAX_SHEET_BYTES:
                    ends.append(size)
                    number, sheet_start = 1, size
                number += 1
                size += body.write(rows.row(item, number).encode())
        return [*ends, size]


def _parts(sheets: int) -> dict[str, str]:
    """What a workbook holds besides its sheets."""

    def relations(*targets: tuple[str, str]) -> str:
        members = (
            f'<Relationship Id="rId{number}" Type="{_RELATIONS}/{kind}" Target="{target}"/>'
            for number, (kind, target) in enumerate(targets, 1)
        )
        return (
            f'<Relationships xmlns="{_SCHEMAS}/package/2006/relationships">{"".join(members)}</Relationships>'
        )

    inner = [
        *(("worksheet", f"worksheets/sheet{n + 1}.xml") for n in range(sheets)),
        ("styles", "styles.xml"),
    ]
    types = "".join(
        f'<Override PartName="/xl/{target}" '
        f'ContentType="application/vnd.openxmlformats-officedocument.spreadsheetml.{kind}+xml"/>'
        for kind, target in [("sheet.main", "workbook.xml"), *inner]
    )
    names = "".join(
        f'<sheet name="items{f"_{n}" * (n > 1)}" sheetId="{n}" r:id="rId{n}"/>' for n in range(1, sheets + 1)
    )
    return {
        "[Content_Types].xml": (
            f'<Types xmlns="{_SCHEMAS}/package/2006/content-types">'
            '<Default Extension="xml" ContentType="application/xml"/>'
            '<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
            f"{types}</Types>"
        ),
        "_rels/.rels": relations(("officeDocument", "xl/workbook.xml")),
        "xl/workbook.xml": (
            f'<workbook {_MAIN} xmlns:r="{_RELATIONS}"><bookViews><workbookView/></bookViews>'
            f"<sheets>{names}</sheets></workbook>"
        ),
        "xl/_rels/workbook.xml.rels": relations(*inner),
        "xl/styles.xml": _STYLES,
    }
