"""The requests that wait in the job: queued, delayed, or too deep for now."""

from collections.abc import Generator, Iterator
from contextlib import closing

from bombyx.job.entries import Entry, decode_entry, encode_entry
from bombyx.job.sql import Sql

Order = tuple[int, int]
"""An entry's rank and id. The least goes first."""


class QueueTable:
    """Owns the tables of waiting requests. Changes to the queue gather in memory and are written in bulk."""

    def __init__(self, sql: Sql) -> None:
        self._sql = sql
        self._added: dict[int, tuple[str, int, int, bytes]] = {}
        self._removed: list[tuple[str, int, int]] = []
        sql.run("UPDATE seed SET met = 0")
        sql.before_commit.append(self._flush)

    def _flush(self) -> None:
        self._sql.many("DELETE FROM queue WHERE host = ? AND rank = ? AND id = ?", self._removed)
        self._sql.insert("INSERT INTO queue", 4, self._added.values())
        self._removed.clear()
        self._added.clear()

    def add(self, host: str, entry: Entry) -> None:
        """Queue an entry."""
        self._added[entry.id] = (host, entry.rank, entry.id, encode_entry(entry))
        if len(self._added) >= 4096:
            self._flush()

    def remove(self, host: str, entry: Entry) -> None:
        """Take an entry out for good."""
        if self._added.pop(entry.id, None) is None:
            self._removed.append((host, entry.rank, entry.id))

    def heads(self) -> Iterator[tuple[str, Order]]:
        """Each host that has entries, and the order of its first."""
        query, host = "SELECT host, rank, id FROM queue WHERE host > ? ORDER BY host, rank, id LIMIT 1", ""
        while rows := self._sql.rows(query, host):
            host, rank, number = rows[0]
            yield host, (rank, number)

    def entries(self, host: str, start: Order) -> Generator[Entry, None, None]:
        """The host's entries in order, from `start` on."""
        self._flush()
        query = "SELECT entry FROM queue WHERE host = ? AND (rank, id) >= (?, ?) ORDER BY rank, id"
        with closing(self._sql.scan(query, (host, *start))) as rows:
            yield from (decode_entry(blob) for (blob,) in rows)

    def needs(self, callback: str) -> bool:
        """Whether a queued or delayed request names this callback."""
        self._flush()
        with closing(self._sql.scan("SELECT entry FROM queue UNION ALL SELECT entry FROM delayed")) as rows:
            recipes = (decode_entry(blob).recipe for (blob,) in rows)
            return any(callback in (recipe.callback, recipe.errback) for recipe in recipes)

    def delay(self, entry: Entry, due: float) -> None:
        """Keep an entry out of the queue until `due`, on the wall clock."""
        self._sql.run("INSERT INTO delayed VALUES (?, ?, ?)", due, entry.id, encode_entry(entry))

    def take_due(self, now: float) -> list[Entry]:
        """Remove and return some of the delayed entries whose time has come."""
        rows = self._sql.rows(
            "SELECT due, id, entry FROM delayed WHERE due <= ? ORDER BY due LIMIT 1000", now
        )
        self._sql.many("DELETE FROM delayed WHERE due = ? AND id = ?", [row[:2] for row in rows])
        return [decode_entry(row[2]) for row in rows]

    def first_due(self) -> float | None:
        """When the first delayed entry is due, if there is one."""
        return self._sql.rows("SELECT min(due) FROM delayed")[0][0]  # type: ignore[no-any-return]

    def set_aside(self, key: str, entry: Entry) -> bool:
        """Keep an entry that is too deep. Returns whether its key is new among those."""
        return (
            self._sql.run(
                "INSERT OR IGNORE INTO deep VALUES (?, ?, ?)", key, entry.depth, encode_entry(entry)
            )
            > 0
        )

    def take_back(self, max_depth: int) -> Iterator[Entry]:
        """Remove and return the entries that were set aside and are no deeper than this."""
        for (blob,) in self._sql.scan("SELECT entry FROM deep WHERE depth <= ?", (max_depth,)):
            yield decode_entry(blob)
        self._sql.run("DELETE FROM deep WHERE depth <= ?", max_depth)

    def is_new_repeat(self, key: str) -> bool:
        """Count a start request that may repeat. True if this run has met it more often than any before."""
        self._sql.run("INSERT INTO seed VALUES (?, 1, 0) ON CONFLICT (key) DO UPDATE SET met = met + 1", key)
        return self._sql.run("UPDATE seed SET queued = met WHERE key = ? AND met > queued", key) > 0
