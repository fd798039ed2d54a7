"""The history file: the rows and pages of a spider's last ok crawl, and a few nights' totals.

A change here is a new format.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from msgspec import DecodeError, Struct, json

from bombyx.base import database
from bombyx.base.errors import ConfigError, PipelineError
from bombyx.job import files
from bombyx.outputs.history.pages import Pages

_PAGES = "CREATE TABLE page (page INTEGER, parent INTEGER, size INTEGER, failed INTEGER, keys BLOB)"
_KEYS_AT_ONCE = 500


def _to_format_2(db: sqlite3.Connection) -> None:
    """Format 1 had no pages, and the totals of one night."""
    db.execute(_PAGES)
    for (blob,) in db.execute("SELECT value FROM crawl").fetchall():
        last = json.decode(blob)
        last["nights"] = [{name: last.pop(name) for name in ("items", "fields", "matched")}]
        db.execute("UPDATE crawl SET value = ?", (json.encode(last),))


HISTORY = database.Kind(
    "history",
    application_id=0x42584831,
    version=2,
    schema=f"""
    CREATE TABLE crawl (id INTEGER PRIMARY KEY CHECK (id = 1), value BLOB);
    CREATE TABLE item (key TEXT PRIMARY KEY, line BLOB);
    {_PAGES}""",
    migrations=(_to_format_2,),
)


class Night(Struct):
    """What the alarm knows of one ok crawl."""

    items: int
    fields: dict[str, int]
    matched: list[str]
    """The selectors that matched."""


class Baseline(Struct):
    """What the next crawl is compared with."""

    spider: str
    key: list[str]
    job: str = ""
    """That of the last ok crawl."""
    batch: int = 0
    """The last of that job's batches whose changes the file has."""
    rows: int = 0
    nights: list[Night] = []
    """The latest first."""


def rows_of(path: Path) -> list[bytes]:
    """Every row of a history, as JSON. The file is left as it is."""
    with closing(database.connect(path, HISTORY, create=False, upgrade=False)) as db:
        return [line for (line,) in db.execute("SELECT line FROM item")]


class HistoryFile:
    """Owns the file and its lock. It is only read, until `moving_on`."""

    def __init__(self, path: Path, spider: str, key: list[str]) -> None:
        self._path = path
        with ExitStack() as stack:
            stack.enter_context(files.locked(path, "history"))
            self._db = db = database.connect(path, HISTORY, create=True, upgrade=False)
            stack.callback(db.close)
            try:
                db.executescript(
                    "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA cache_size = -10000; BEGIN"
                )
                database.migrate(db, HISTORY)  # uncommitted, so that one that is refused stays as it was
                found = [
                    json.decode(blob, type=Baseline) for (blob,) in db.execute("SELECT value FROM crawl")
                ]
                self.last = last = found[0] if found else Baseline(spider, key)
                if (last.spider, last.key) != (spider, key):
                    raise ConfigError(
                        f"the history {path} is of the spider {last.spider!r} with the key {', '.join(last.key)}, "
                        f"not {spider!r} with {', '.join(key)}. Choose another history."
                    )
                db.commit()
            except (sqlite3.DatabaseError, DecodeError) as error:
                raise ConfigError(f"the history {path} is damaged: {error}.") from None
            self.pages = Pages(db)
            self.close = stack.pop_all().close

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turns an error of SQLite's into one that names the file."""
        try:
            yield
        except sqlite3.Error as error:
            raise PipelineError(f"cannot use the history {self._path}: {error}") from None

    def lines(self, keys: list[str]) -> dict[str, bytes]:
        """The rows that it has with these keys."""
        found: dict[str, bytes] = {}
        with self.explained():
            for start in range(0, len(keys) if self.last.rows else 0, _KEYS_AT_ONCE):
                some = keys[start : start + _KEYS_AT_ONCE]
                query = f"SELECT key, line FROM item WHERE key IN ({','.join('?' * len(some))})"
                found.update(self._db.execute(query, some))
        return found

    def keys_after(self, key: str) -> list[str]:
        """The next few keys, in order."""
        with self.explained():
            query = "SELECT key FROM item WHERE key > ? ORDER BY key LIMIT ?"
            return [found for (found,) in self._db.execute(query, (key, _KEYS_AT_ONCE))]

    def line(self, key: str) -> bytes:
        """The row with this key."""
        return self.lines([key])[key]

    @contextmanager
    def moving_on(self) -> Iterator[None]:
        """The one transaction for `change` and `commit`. Without the latter, it is undone."""
        with self.explained():
            self._db.execute("BEGIN IMMEDIATE")
            try:
                yield
            finally:
                self._db.rollback()

    def change(self, rows: list[tuple[str, bytes]], gone: list[str]) -> None:
        """Put in these keys with their lines, and take out those that are gone."""
        self._db.executemany("INSERT OR REPLACE INTO item VALUES (?, ?)", rows)
        self._db.executemany("DELETE FROM item WHERE key = ?", zip(gone))

    def commit(self, baseline: Baseline) -> None:
        """Make this the last ok crawl, with the pages as they were surveyed."""
        self.pages.save()
        baseline.rows = self._db.execute("SELECT count(*) FROM item").fetchone()[0]
        self._db.execute("INSERT OR REPLACE INTO crawl VALUES (1, ?)", (json.encode(baseline),))
        self._db.execute("COMMIT")
        self.last = baseline
