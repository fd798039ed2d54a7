"""Formats whose columns have types, and which can so be written only once every item is known."""

from __future__ import annotations

import importlib.util
import sqlite3
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import msgspec

from bombyx.items import decode_lines, unique_name
from bombyx.pipelines.csv import scalar_text
from bombyx.pipelines.document import Document
from bombyx.pipelines.file import FilePipeline

_CHUNK_BYTES = 4 * 2**20


class SqlitePipeline(FilePipeline):
    """Writes a database with one table, `items`. Lists and objects are JSON text."""

    def document(self, path: Path) -> Document:
        return Database(path)


class ParquetPipeline(FilePipeline):
    """Writes Parquet. A column with objects or mixed types holds each value as JSON text."""

    def document(self, path: Path) -> Document:
        return Parquet(path)


def _records(lines: bytes) -> list[dict[str, Any]]:
    return [item if type(item) is dict else {"value": item} for item in decode_lines(lines)]


class Spooled(Document):
    """Keeps the items in an unnamed file beside the output, and builds the output at the end."""

    def open(self) -> None:
        super().open()
        self._resources = ExitStack()
        self._spool = self._resources.enter_context(tempfile.TemporaryFile(dir=self.spare.parent))  # noqa: SIM115

    def write(self, lines: bytes) -> None:
        self._spool.write(lines)

    def chunks(self) -> Iterator[list[dict[str, Any]]]:
        self._spool.seek(0)
        while lines := self._spool.read(_CHUNK_BYTES):
            yield _records(lines + self._spool.readline())

    def build(self, path: Path) -> None:
        raise NotImplementedError

    def finish(self) -> None:
        self.spare.unlink(missing_ok=True)
        self.build(self.spare)
        self.publish_spare()

    def close(self) -> None:
        if self.descriptor >= 0:
            super().close()
            self._resources.close()


def _fits(number: int, bits: int) -> bool:
    return -(1 << bits) <= number < 1 << bits


class Database(Spooled):
    format = "sqlite"

    def check(self) -> None:
        if not self.path.is_file() or not self.path.stat().st_size:
            return
        try:
            with closing(sqlite3.connect(f"{self.path.resolve().as_uri()}?mode=ro", uri=True)) as db:
                others = db.execute("SELECT name FROM sqlite_schema WHERE tbl_name != 'items'").fetchone()
        except sqlite3.Error as error:
            raise ValueError(f"it exists, and SQLite says: {error}") from None
        if others:
            raise ValueError(f"it holds {others[0]!r}, which replacing it would destroy. Choose another file")

    def build(self, path: Path) -> None:
        keys = dict.fromkeys(key for records in self.chunks() for record in records for key in record)
        taken: set[str] = set()
        columns = []
        for key in keys or ["value"]:
            name = key.replace("\0", "_")
            unique = unique_name(name.lower(), taken)  # SQLite's names ignore case
            taken.add(unique)
            columns.append('"' + (name + unique[len(name.lower()) :]).replace('"', '""') + '"')

        def cell(value: Any) -> Any:
            kind = type(value)
            return (
                scalar_text(value)
                if kind in (dict, list) or (kind is int and not _fits(value, 63))
                else value
            )

        with closing(sqlite3.connect(path)) as db, db:
            db.execute("PRAGMA journal_mode = OFF")
            db.execute(f"CREATE TABLE items ({', '.join(columns)})")
            insert = f"INSERT INTO items VALUES ({', '.join('?' * len(columns))})"
            for records in self.chunks():
                db.executemany(
                    insert, ([cell(record.get(key)) for key in keys or ["value"]] for record in records)
                )


def _kind(value: Any) -> str:
    if type(value) is int and not _fits(value, 53):
        return (
            "long" if _fits(value, 63) else "huge"
        )  # a float cannot hold the first, nor an int64 the second
    return type(value).__name__


class Parquet(Spooled):
    format = "parquet"

    def check(self) -> None:
        if importlib.util.find_spec("pyarrow") is None:
            raise ValueError("Parquet needs pyarrow. Install Bombyx with its 'parquet' extra")

    def _types(self) -> dict[str, Any]:
        """Each column's Arrow type, or None where no one type holds all its values."""
        import pyarrow as pa

        kinds: defaultdict[str, set[str]] = defaultdict(set)
        members: defaultdict[str, set[str]] = defaultdict(set)
        for records in self.chunks():
            for record in records:
                for key, value in record.items():
                    kinds[key].add(_kind(value))
                    if type(value) is list:
                        members[key].update(map(_kind, value))
        scalars = (
            ({"str"}, pa.string()),
            ({"bool"}, pa.bool_()),
            ({"int", "long"}, pa.int64()),
            ({"int", "float"}, pa.float64()),
        )

        def scalar(found: set[str]) -> Any:
            return next((arrow for holds, arrow in scalars if found - {"NoneType"} <= holds), None)

        types = {}
        for key, found in kinds.items():
            member = scalar(members[key]) if found - {"NoneType"} == {"list"} else None
            types[key] = scalar(found) if member is None else pa.list_(member)
        return types or {"value": pa.string()}

    def build(self, path: Path) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        types = self._types()
        schema = pa.schema([(key, pa.string() if arrow is None else arrow) for key, arrow in types.items()])
        with pq.ParquetWriter(path, schema) as writer:
            for records in self.chunks():
                columns = {key: [record.get(key) for record in records] for key in types}
                for key in (key for key, arrow in types.items() if arrow is None):
                    columns[key] = [
                        None if v is None else msgspec.json.encode(v).decode() for v in columns[key]
                    ]
                writer.write_table(pa.table(columns, schema))
