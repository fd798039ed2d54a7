"""The history file: the rows and totals of a spider's last ok crawl. A change here is a new format."""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from msgspec import DecodeError, Struct, json

from bombyx.base import database
from bombyx.base.errors import ConfigError, PipelineError
from bombyx.job import files

HISTORY = database.Kind(
    "history",
    application_id=0x42584831,
    version=1,
    schema="""
    CREATE TABLE crawl (id INTEGER PRIMARY KEY CHECK (id = 1), value BLOB);
    CREATE TABLE item (key TEXT PRIMARY KEY, line BLOB)""",
)

_KEYS_AT_ONCE = 500


class Crawl(Struct):
    """The last ok crawl."""

    spider: str
    key: list[str]
    job: str = ""
    batch: int = 0
    """The last of that job's batches whose changes the file has."""
    rows: int = 0
    items: int = 0
    fields: dict[str, int] = {}
    matched: list[str] = []
    """The selectors that matched."""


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
            self._db = db = stack.enter_context(closing(database.connect(path, HISTORY, create=True)))
            try:
                db.executescript(
                    "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA cache_size = -10000"
                )
                found = [json.decode(blob, type=Crawl) for (blob,) in db.execute("SELECT value FROM crawl")]
            except (sqlite3.DatabaseError, DecodeError) as error:
                raise ConfigError(f"the history {path} is damaged: {error}.") from None
            self.last = last = found[0] if found else Crawl(spider, key)
            if (last.spider, last.key) != (spider, key):
                raise ConfigError(
                    f"the history {path} is of the spider {last.spider!r} with the key {', '.join(last.key)}, "
                    f"not {spider!r} with {', '.join(key)}. Choose another history."
                )
            self.close = stack.pop_all().close

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise PipelineError(f"cannot use the history {self._path}: {error}") from None

    def lines(self, keys: list[str]) -> dict[str, bytes]:
        """The rows that it has with these keys."""
        found: dict[str, bytes] = {}
        with self._explained():
            for start in range(0, len(keys) if self.last.rows else 0, _KEYS_AT_ONCE):
                some = keys[start : start + _KEYS_AT_ONCE]
                query = f"SELECT key, line FROM item WHERE key IN ({','.join('?' * len(some))})"
                found.update(self._db.execute(query, some))
        return found

    def keys_after(self, key: str) -> list[str]:
        """The next few keys, in order."""
        with self._explained():
            query = "SELECT key FROM item WHERE key > ? ORDER BY key LIMIT ?"
            return [found for (found,) in self._db.execute(query, (key, _KEYS_AT_ONCE))]

    def line(self, key: str) -> bytes:
        """The row with this key."""
        return self.lines([key])[key]

    @contextmanager
    def moving_on(self) -> Iterator[None]:
        """The one transaction for `change` and `commit`. Without the latter, it is undone."""
        with self._explained():
            self._db.execute("BEGIN IMMEDIATE")
            try:
                yield
            finally:
                self._db.rollback()

    def change(self, rows: list[tuple[str, bytes]], gone: list[str]) -> None:
        """Put in these keys with their lines, and take out those that are gone."""
        self._db.executemany("INSERT OR REPLACE INTO item VALUES (?, ?)", rows)
        self._db.executemany("DELETE FROM item WHERE key = ?", zip(gone))

    def commit(self, crawl: Crawl) -> None:
        """Make this the last ok crawl."""
        crawl.rows = self._db.execute("SELECT count(*) FROM item").fetchone()[0]
        self._db.execute("INSERT OR REPLACE INTO crawl VALUES (1, ?)", (json.encode(crawl),))
        self._db.execute("COMMIT")
        self.last = crawl
