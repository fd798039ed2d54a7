"""Sets and maps that live in the job, with a bounded part of each in memory."""

from __future__ import annotations

from typing import Any, Generic, TypeVar

import msgspec

from bombyx.job.job import Job

T = TypeVar("T")

_RECENT_KEY_BYTES = 16 * 2**20
_SHELF_BYTES = 2 * 2**20


class KeySet:
    """An exact set of strings. The keys themselves are stored: they cannot collide as hashes can,
    and those of one site lie together on disk."""

    def __init__(self, job: Job, table: str, memory_share: float) -> None:
        self._job, self._cursor = job, job.cursor
        self._max_recent_bytes = memory_share * _RECENT_KEY_BYTES
        self._into = f"INSERT OR IGNORE INTO {table}"
        self._insert = f"{self._into} VALUES (?)"
        self._select = f"SELECT 1 FROM {table} WHERE key = ?"
        self.recent: set[str] = set()
        """Some of the members. Looking here first spares most trips to the file."""
        self._recent_bytes = 0
        self._all_are_recent = not self._cursor.execute(f"SELECT 1 FROM {table} LIMIT 1").fetchall()
        self._unwritten: set[str] = set()
        job.before_commit.append(self._flush)

    def add(self, key: str) -> bool:
        """Whether the key is new."""
        if key in self.recent:
            return False
        self._remember(key)
        if self._all_are_recent:
            self._unwritten.add(key)
            return True
        return self._cursor.execute(self._insert, (key,)).rowcount == 1

    def put(self, key: str) -> None:
        """For a set that is never asked whether a key is new. The key is written with others."""
        self._unwritten.add(key)
        if self._all_are_recent:
            self._remember(key)

    def _flush(self) -> None:
        self._job.insert(self._into, zip(sorted(self._unwritten)))
        self._unwritten.clear()

    def _remember(self, key: str) -> None:
        self._recent_bytes += len(key) + 100
        if self._recent_bytes > self._max_recent_bytes:
            self._flush()
            self.recent.clear()
            self._recent_bytes, self._all_are_recent = 0, False
        self.recent.add(key)

    def __contains__(self, key: str) -> bool:
        if key in self.recent or key in self._unwritten:
            return True
        return not self._all_are_recent and bool(self._cursor.execute(self._select, (key,)).fetchall())


class Shelf(Generic[T]):
    """A map from strings to values of one type."""

    def __init__(self, job: Job, kind: str, value_type: Any) -> None:
        self._db, self._kind = job.db, kind
        self._decode = msgspec.msgpack.Decoder(value_type).decode
        self._recent: dict[str, T | None] = {}
        self._recent_bytes = 0
        self._changed: dict[str, T] = {}
        self.is_empty = not self._db.execute("SELECT 1 FROM shelf WHERE kind = ? LIMIT 1", (kind,)).fetchall()
        job.before_commit.append(self._flush)

    def get(self, key: str) -> T | None:
        if key in self._changed:
            return self._changed[key]
        if key not in self._recent:
            rows = self._db.execute(
                "SELECT value FROM shelf WHERE kind = ? AND key = ?", (self._kind, key)
            ).fetchall()
            self._recent_bytes += 200 + (len(rows[0][0]) if rows else 0)
            if self._recent_bytes > _SHELF_BYTES:
                self._recent, self._recent_bytes = {}, 0
            self._recent[key] = self._decode(rows[0][0]) if rows else None
        return self._recent[key]

    def put(self, key: str, value: T) -> None:
        self.is_empty = False
        self._changed[key] = value
        self._recent.pop(key, None)
        if len(self._changed) > 1000:
            self._flush()

    def _flush(self) -> None:
        rows = [(self._kind, key, msgspec.msgpack.encode(value)) for key, value in self._changed.items()]
        self._db.executemany("INSERT OR REPLACE INTO shelf VALUES (?, ?, ?)", rows)
        self._changed.clear()
