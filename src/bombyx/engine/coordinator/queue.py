"""The queued requests: all of them in the job, and the first few of each host in memory."""

from __future__ import annotations

import time
from bisect import insort
from collections import deque
from collections.abc import Iterator
from contextlib import closing
from itertools import zip_longest
from operator import attrgetter

from bombyx.engine.coordinator.hosts import Host, Order
from bombyx.engine.messages import Entry
from bombyx.job.job import Job, decode_entry, encode_entry

_IN_MEMORY_ENTRIES = 4096
_IN_MEMORY_BYTES = 4 * 2**20

Key = tuple[str, int, int]
"""Host, rank and id."""

_order = attrgetter("rank", "id")


def _share(hosts: int) -> int:
    """How many entries each of that many hosts may keep in memory."""
    return 1 + _IN_MEMORY_ENTRIES // hosts


def _weight(entry: Entry) -> int:
    return 600 + len(entry.url) + len(entry.recipe.fields)


def _runs(keys: list[Key]) -> Iterator[tuple[str, int, int, int]]:
    """The keys as ranges of ids. A host's entries mostly end in the order in which they came."""
    keys.sort()
    first = None
    for (host, rank, number), following in zip_longest(keys, keys[1:]):
        first = number if first is None else first
        if following != (host, rank, number + 1):
            yield host, rank, first, number
            first = None


class Queue:
    """An entry stays in the job while it is leased, so a crash loses none. `remove` ends it."""

    def __init__(self, job: Job) -> None:
        self._job, self._db = job, job.db
        self.leased: dict[int, Entry] = {}
        self._unwritten: dict[int, tuple[str, int, int, bytes]] = {}
        self._removed: list[Key] = []
        self._in_memory = 0
        self.next_due = self._first_due()
        """When the first delayed entry is due, on the wall clock."""
        job.before_commit.append(self._flush)

    def _flush(self) -> None:
        query = "DELETE FROM queue WHERE host = ? AND rank = ? AND id BETWEEN ? AND ?"
        self._db.executemany(query, _runs(self._removed))
        self._job.insert("INSERT INTO queue", self._unwritten.values())
        self._removed.clear()
        self._unwritten.clear()

    def heads(self) -> Iterator[tuple[str, Order]]:
        query, host = "SELECT host, rank, id FROM queue WHERE host > ? ORDER BY host, rank, id LIMIT 1", ""
        while rows := self._db.execute(query, (host,)).fetchall():
            host, rank, number = rows[0]
            yield host, (rank, number)

    def needs(self, callback: str) -> bool:
        """Whether a queued or delayed request names this callback."""
        self._flush()
        with closing(self._db.execute("SELECT entry FROM queue UNION ALL SELECT entry FROM delayed")) as rows:
            recipes = (decode_entry(blob).recipe for (blob,) in rows)
            return any(callback in (recipe.callback, recipe.errback) for recipe in recipes)

    def push(self, host: Host, entry: Entry, hosts: int) -> None:
        """`hosts` is how many share the memory."""
        self._unwritten[entry.id] = (host.name, entry.rank, entry.id, encode_entry(entry))
        if len(self._unwritten) >= 4096:
            self._flush()
        order = (entry.rank, entry.id)
        if host.beyond is not None and order > host.beyond:
            return
        waiting = host.waiting or deque()
        if waiting and order < _order(waiting[-1]):
            insort(waiting, entry, key=_order)
        else:
            waiting.append(entry)
        self._in_memory += _weight(entry)
        if len(waiting) > _share(hosts) or self._in_memory > _IN_MEMORY_BYTES:
            last = waiting.pop()
            self._in_memory -= _weight(last)
            host.beyond = _order(last)
        host.waiting = waiting or None

    def first(self, host: Host, hosts: int) -> Entry:
        """The host's next entry."""
        if not host.waiting:
            self._refill(host, min(256, _share(hosts)))
        assert host.waiting
        return host.waiting[0]

    def _refill(self, host: Host, count: int) -> None:
        assert host.beyond is not None
        self._flush()
        query = "SELECT rank, id, entry FROM queue WHERE host = ? AND (rank, id) >= (?, ?) ORDER BY rank, id"
        rows = self._db.execute(query, (host.name, *host.beyond))
        host.waiting, host.beyond = deque(), None
        for rank, number, blob in rows:
            if number in self.leased:
                continue
            if host.waiting and (len(host.waiting) >= count or self._in_memory > _IN_MEMORY_BYTES):
                host.beyond = (rank, number)
                break
            host.waiting.append(entry := decode_entry(blob))
            self._in_memory += _weight(entry)
        rows.close()

    def lease(self, host: Host) -> None:
        assert host.waiting
        entry = host.waiting.popleft()
        host.waiting = host.waiting or None
        self._in_memory -= _weight(entry)
        self.leased[entry.id] = entry

    def remove(self, entry: Entry, host_name: str) -> None:
        del self.leased[entry.id]
        if self._unwritten.pop(entry.id, None) is None:
            self._removed.append((host_name, entry.rank, entry.id))

    def delay(self, entry: Entry, seconds: float) -> None:
        due = time.time() + seconds
        self._db.execute("INSERT INTO delayed VALUES (?, ?, ?)", (due, entry.id, encode_entry(entry)))
        self.next_due = min(due, self.next_due or due)

    def take_due(self) -> list[Entry]:
        query = "SELECT due, id, entry FROM delayed WHERE due <= ? ORDER BY due LIMIT 1000"
        rows = self._db.execute(query, (time.time(),)).fetchall()
        self._db.executemany("DELETE FROM delayed WHERE due = ? AND id = ?", [row[:2] for row in rows])
        self.next_due = self._first_due()
        return [decode_entry(row[2]) for row in rows]

    def _first_due(self) -> float | None:
        due: float | None = self._db.execute("SELECT min(due) FROM delayed").fetchall()[0][0]
        return due
