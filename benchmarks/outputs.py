"""Reading what a crawler wrote, so that all can be held to the same items."""

import csv
import gzip
import hashlib
import json
import sqlite3
from contextlib import closing
from pathlib import Path
from xml.etree import ElementTree


def _items(path: Path):
    if path.suffix in (".jsonl", ".gz"):
        with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
            yield from map(json.loads, file)
    elif path.suffix == ".json":
        yield from json.loads(path.read_bytes())
    elif path.suffix == ".csv":
        with path.open(newline="", encoding="utf-8-sig") as file:
            yield from csv.DictReader(file)
    elif path.suffix == ".xml":
        for item in ElementTree.parse(path).getroot():
            yield {field.tag: "".join(field.itertext()) for field in item}
    elif path.suffix == ".xlsx":
        from python_calamine import CalamineWorkbook

        names, *rows = CalamineWorkbook.from_path(path).get_sheet_by_index(0).to_python() or [[]]
        yield from (dict(zip(names, row, strict=True)) for row in rows)
    elif path.suffix == ".sqlite":
        with closing(sqlite3.connect(path)) as db:
            db.row_factory = sqlite3.Row
            for row in map(dict, db.execute("SELECT * FROM items")):  # silkworm-rs keeps an item in one cell
                yield json.loads(row["data"]) if "data" in row else row | {"tags": json.loads(row["tags"])}
    else:
        import pyarrow.parquet

        yield from pyarrow.parquet.read_table(path).to_pylist()


def digests(path: Path) -> list[bytes]:
    """One for each item, sorted. Parsers differ in where they put white space, so that is left out.

    So is the punctuation of lists in CSV and XML, which each framework spells in its own way, and
    the "^" by which Bombyx keeps an exponent apart from its base.
    """
    ignored = str.maketrans("", "", "[]'\"," if path.suffix in (".csv", ".xml", ".xlsx") else "^")

    def digest(item):
        plain = {
            name: "".join(value.translate(ignored).split()) if isinstance(value, str) else value
            for name, value in item.items()
        }
        return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).digest()

    return sorted(map(digest, _items(path))) if path.exists() else []
