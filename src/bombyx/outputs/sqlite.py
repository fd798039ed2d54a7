"""An SQLite database with a column for each field."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from bombyx.base.items import unique_name
from bombyx.outputs.document import Document, scalar_text
from bombyx.outputs.pipeline import FilePipeline
from bombyx.outputs.spooled import Spooled, fits


class SqlitePipeline(FilePipeline):
    """Writes a database with one table, `items`. Lists and objects are JSON text."""

    def document(self, path: Path) -> Document:
        """The format's encoder, for a file at `path`."""
        return Database(path)


class Database(Spooled):
    """Reads the spool twice: for the columns' names, and for the rows."""

    format = "sqlite"

    def check(self) -> None:
        super().check()
        if not self.path.is_file() or not self.path.stat().st_size:
            return
        try:
            with closing(sqlite3.connect(f"{self.path.resolve().as_uri()}?mode=ro", uri=True)) as db:
                others = db.execute("SELECT name FROM sqlite_master WHERE tbl_name != 'items'").fetchone()
        except sqlite3.Error as error:
            raise ValueError(f"it exists, and SQLite says: {error}") from None
        if others:
            raise ValueError(f"it holds {others[0]!r}, which replacing it would destroy. Choose another file")

    def make_way(self) -> None:
        # SQLite would apply the old file's log to the new file. The old one needs those pages itself.
        logs = [Path(f"{self.path.resolve()}-{kind}") for kind in ("wal", "shm", "journal")]
        if any(log.exists() for log in logs):
            with suppress(sqlite3.DatabaseError), closing(sqlite3.connect(self.path)) as db:
                db.execute("SELECT 1 FROM sqlite_master").fetchall()
                db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        for log in logs:
            log.unlink(missing_ok=True)
        super().make_way()

    def build(self, path: Path) -> None:
        keys = dict.fromkeys(key for records in self.chunks() for record in records for key in record)
        keys = keys or {"value": None}
        taken: set[str] = set()
        columns = []
        for key in keys:
            name = key.replace("\0", "_")
            unique = unique_name(name.lower(), taken)  # SQLite's names ignore case
            taken.add(unique)
            columns.append('"' + (name + unique[len(name.lower()) :]).replace('"', '""') + '"')

        def cell(value: Any) -> Any:
            is_big = type(value) is int and not fits(value, 63)
            return scalar_text(value) if is_big or type(value) in (dict, list) else value

        with closing(sqlite3.connect(path)) as db, db:
            if len(keys) > (most := db.getlimit(sqlite3.SQLITE_LIMIT_COLUMN)):
                raise ValueError(f"the items have {len(keys):,} fields, and an SQLite table takes {most:,}")
            db.execute("PRAGMA journal_mode = OFF")
            db.execute(f"CREATE TABLE items ({', '.join(columns)})")
            insert = f"INSERT INTO items VALUES ({', '.join('?' * len(columns))})"
            for records in self.chunks():
                db.executemany(insert, ([cell(record.get(key)) for key in keys] for record in records))
