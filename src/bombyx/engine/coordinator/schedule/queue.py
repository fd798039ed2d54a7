"""The queued requests: all of them in the job, and the first few of each host in memory."""

from bisect import insort
from collections import deque
from contextlib import closing
from operator import attrgetter

from bombyx.engine.coordinator.schedule.hosts import Host
from bombyx.job.entries import Entry
from bombyx.job.queue import QueueTable

_IN_MEMORY_ENTRIES = 4096
_IN_MEMORY_BYTES = 4 * 2**20

_order = attrgetter("rank", "id")


def _weight(entry: Entry) -> int:
    return 600 + len(entry.url) + len(entry.recipe.fields)


class Queue:
    """Owns the entries in memory, in equal shares for `hosts`, and knows which are leased.

    An entry stays in the job while it is leased, so a crash loses none.
    """

    def __init__(self, table: QueueTable, hosts: dict[str, Host]) -> None:
        self._table, self._hosts = table, hosts
        self.leased: dict[int, Entry] = {}
        self._in_memory = 0

    def _is_full(self, waiting: deque[Entry], most: int) -> bool:
        return (
            len(waiting) > min(most, 1 + _IN_MEMORY_ENTRIES // len(self._hosts))
            or self._in_memory > _IN_MEMORY_BYTES
        )

    def push(self, host: Host, entry: Entry) -> None:
        """Queue an entry."""
        self._table.add(host.name, entry)
        order = (entry.rank, entry.id)
        if host.beyond is not None and order > host.beyond:
            return
        waiting = host.waiting or deque()
        if waiting and order < _order(waiting[-1]):
            insort(waiting, entry, key=_order)
        else:
            waiting.append(entry)
        self._in_memory += _weight(entry)
        if self._is_full(waiting, _IN_MEMORY_ENTRIES):
            self._in_memory -= _weight(last := waiting.pop())
            host.beyond = _order(last)
        host.waiting = waiting or None

    def first(self, host: Host) -> Entry:
        """The host's next entry. If none is in memory, some are read from the job."""
        if not host.waiting:
            assert host.beyond is not None
            with closing(self._table.entries(host.name, host.beyond)) as entries:
                host.waiting, host.beyond = deque(), None
                for entry in (entry for entry in entries if entry.id not in self.leased):
                    if host.waiting and self._is_full(host.waiting, 255):
                        host.beyond = _order(entry)
                        break
                    host.waiting.append(entry)
                    self._in_memory += _weight(entry)
        return host.waiting[0]

    def lease(self, host: Host) -> Entry:
        """Mark the entry that `first` gave as leased, and return it."""
        assert host.waiting
        entry = host.waiting.popleft()
        host.waiting = host.waiting or None
        self._in_memory -= _weight(entry)
        self.leased[entry.id] = entry
        return entry
