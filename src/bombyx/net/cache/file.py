"""The cache's SQLite file, and its earlier formats."""

import sqlite3
from pathlib import Path
from typing import NamedTuple

from bombyx.base import database
from bombyx.base.logs import log

UNKNOWN = "unknown"
"""Format 1 did not record an answer's user, nor format 2 its variant."""

_ANSWER = (
    "CREATE TABLE answer (key BLOB NOT NULL, user TEXT NOT NULL, forms TEXT NOT NULL, variant TEXT NOT NULL,"
    " context TEXT, stored REAL, status INTEGER, headers BLOB, body BLOB, UNIQUE (key, user, forms, variant))"
)
_SITES = "CREATE TABLE site_with_login (site TEXT PRIMARY KEY)"
_CHANGED = "CREATE TABLE changed (url TEXT PRIMARY KEY, time REAL) WITHOUT ROWID"


def _add_users(db: sqlite3.Connection) -> None:
    db.execute(f"ALTER TABLE answer ADD user TEXT DEFAULT '{UNKNOWN}'")
    db.execute("ALTER TABLE answer ADD guess TEXT DEFAULT ''")
    db.execute(_SITES)


def _add_variants(db: sqlite3.Connection) -> None:
    db.execute("ALTER TABLE answer RENAME TO old")
    db.execute(_ANSWER)
    db.execute(_CHANGED)
    db.execute(
        "INSERT INTO answer SELECT key, user, guess, ?, '', stored, status, headers, body FROM old",
        (UNKNOWN,),
    )
    db.execute("DROP TABLE old")


_KIND = database.Kind(
    "cache", 0x42584331, 3, ";".join((_ANSWER, _SITES, _CHANGED)), migrations=(_add_users, _add_variants)
)


class Entry(NamedTuple):
    """A stored answer, without its body."""

    rowid: int
    user: str
    """A digest of the session's logins, or ""."""
    forms: str
    """The same for the forms that may have been logins."""
    variant: str
    """Digests of the settings and of the request, as far as the answer varies with them. Each variant is kept."""
    context: str
    """The same for Cookie and Referer. They change often, so only the answer for the last of them is kept."""
    stored: float
    status: int
    headers: bytes


Row = tuple[object, ...]
"""The columns of `answer`."""


class File:
    """One process's connection."""

    def __init__(self, path: Path, create: bool) -> None:
        self._db = database.connect(path, _KIND, create=create)
        self._db.execute("PRAGMA synchronous = NORMAL")
        self.close = self._db.close

    def entries(self, key: bytes) -> list[Entry]:
        """What is stored under this key for anyone, newest first."""
        columns = ", ".join(Entry._fields)
        rows = self._db.execute(f"SELECT {columns} FROM answer WHERE key = ?", (key,))
        return sorted(map(Entry._make, rows), key=lambda entry: -entry.stored)

    def body(self, entry: Entry) -> bytes | None:
        """None if another process has just replaced the entry."""
        query = "SELECT body FROM answer WHERE rowid = ? AND stored = ?"
        return next(
            (body for (body,) in self._db.execute(query, (entry.rowid, entry.stored)).fetchall()), None
        )

    def store(self, rows: list[Row]) -> None:
        """Write answers."""
        self._write("INSERT OR REPLACE INTO answer VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)

    def has_login(self, site: str) -> bool:
        """Whether a crawl has ever logged in to this site."""
        return bool(self._db.execute("SELECT 1 FROM site_with_login WHERE site = ?", (site,)).fetchall())

    def note_login(self, site: str) -> None:
        """See `has_login`."""
        self._write("INSERT OR IGNORE INTO site_with_login VALUES (?)", [(site,)])

    def has_changed(self, url: str, since: float) -> bool:
        """Whether a request such as a POST has acted on this URL since then."""
        return bool(
            self._db.execute("SELECT 1 FROM changed WHERE url = ? AND time >= ?", (url, since)).fetchall()
        )

    def note_change(self, url: str, time: float) -> None:
        """See `has_changed`."""
        self._write("INSERT OR REPLACE INTO changed VALUES (?, ?)", [(url, time)])

    def _write(self, statement: str, rows: list[Row]) -> None:
        try:
            self._db.executemany(statement, rows)
        except sqlite3.Error as error:  # the crawl loses nothing by it
            log.warning("an answer could not be cached", error=error)
