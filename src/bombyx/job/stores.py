"""Sets and maps that live in the job, with a bounded part of each in memory."""

from typing import Any, Generic, TypeVar

from msgspec import msgpack

from bombyx.job.sql import Sql

T = TypeVar("T")

_STORE_BYTES = 2 * 2**20


class KeySet:
    """An exact set of strings, of which about `memory` bytes are cached.

    The keys themselves are stored: they cannot collide as hashes can, and those of one site lie
    together on disk. Until they outgrow the cache, no look-up goes to the file.
    """

    def __init__(self, sql: Sql, table: str, memory: int) -> None:
        self._sql, self._memory = sql, memory
        self._into = f"INSERT OR IGNORE INTO {table}"
        self._insert, self._select = f"{self._into} VALUES (?)", f"SELECT 1 FROM {table} WHERE key = ?"
        self._cached: set[str] = set()
        self._cached_bytes = 0
        self._all_are_cached = not sql.rows(f"SELECT 1 FROM {table} LIMIT 1")
        self._unwritten: set[str] = set()
        sql.before_commit.append(self._flush)

    def perhaps_new(self, keys: list[str]) -> set[str]:
        """Those of the keys that the cache does not know. On most pages, that is few of the links or none."""
        return set(keys) - self._cached

    def add(self, key: str) -> bool:
        """Add the key, and return whether it is new."""
        if key in self._cached:
            return False
        self._cached_bytes += len(key) + 100
        if self._cached_bytes > self._memory:
            self._flush()
            self._cached.clear()
            self._cached_bytes, self._all_are_cached = 0, False
        self._cached.add(key)
        if self._all_are_cached:
            self._unwritten.add(key)
            return True
        return key not in self._unwritten and self._sql.run(self._insert, key) == 1

    def put(self, key: str) -> None:
        """Add the key without finding out whether it is new, which spares a statement of its own."""
        if self._all_are_cached:
            self.add(key)
        else:
            self._unwritten.add(key)

    def _flush(self) -> None:
        self._sql.insert(self._into, 1, zip(sorted(self._unwritten)))
        self._unwritten.clear()

    def __contains__(self, key: str) -> bool:
        if key in self._cached or key in self._unwritten:
            return True
        return not self._all_are_cached and bool(self._sql.rows(self._select, key))


class Store(Generic[T]):
    """A map from strings to values of one type."""

    def __init__(self, sql: Sql, kind: str, value_type: Any) -> None:
        self._sql, self._kind = sql, kind
        self._decode = msgpack.Decoder(value_type).decode
        self._cached: dict[str, T | None] = {}
        self._cached_bytes = 0
        self._changed: dict[str, T] = {}
        self.is_empty = not sql.rows("SELECT 1 FROM shelf WHERE kind = ? LIMIT 1", kind)
        sql.before_commit.append(self._flush)

    def get(self, key: str) -> T | None:
        """The value, or None if there is none."""
        if key in self._changed:
            return self._changed[key]
        if key not in self._cached:
            rows = self._sql.rows("SELECT value FROM shelf WHERE kind = ? AND key = ?", self._kind, key)
            self._cached_bytes += 200 + (len(rows[0][0]) if rows else 0)
            if self._cached_bytes > _STORE_BYTES:
                self._cached, self._cached_bytes = {}, 0
            self._cached[key] = self._decode(rows[0][0]) if rows else None
        return self._cached[key]

    def put(self, key: str, value: T) -> None:
        """Set the value."""
        self.is_empty = False
        self._changed[key] = value
        self._cached.pop(key, None)
        if len(self._changed) > 1000:
            self._flush()

    def _flush(self) -> None:
        rows = [(self._kind, key, msgpack.encode(value)) for key, value in self._changed.items()]
        self._sql.many("INSERT OR REPLACE INTO shelf VALUES (?, ?, ?)", rows)
        self._changed.clear()
