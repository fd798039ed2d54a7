"""Which request is next: priority, then first in, first out, among the hosts that may be asked now."""

import heapq
import math
import time
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

from bombyx.base import urls
from bombyx.engine.coordinator.schedule.hosts import Host
from bombyx.engine.coordinator.schedule.pace import Pace
from bombyx.engine.coordinator.schedule.queue import Queue
from bombyx.job.entries import Entry
from bombyx.job.queue import QueueTable
from bombyx.job.state import State

_FORGET_AFTER = 1024


class Frontier:
    """Owns the hosts and every pending request: queued, delayed or leased.

    A host with work and a free slot holds one ticket in a heap. An outdated ticket is dropped when it
    comes up, and a host that must wait moves to a heap of alarms.
    """

    def __init__(self, table: QueueTable, state: State, pace_of: Callable[[str], Pace]) -> None:
        self._table, self._state, self._totals, self._pace_of = table, state, state.totals, pace_of
        self._hosts: dict[str, Host] = {}
        self._queue = queue = Queue(table, self._hosts)
        self.leased, self.first = queue.leased, queue.first
        self.leased_at: dict[int, float] = {}
        self.live: dict[int, list[Any]] = {}
        """By an entry's id, the objects that it refers to and that cannot be stored."""
        self._tickets: list[tuple[float, int, Host]] = []
        self._alarms: list[tuple[float, str]] = []
        self._arrivals = count()
        self._forget_at = _FORGET_AFTER
        self._next_due = table.first_due()
        for name, head in table.heads():
            (host := self.host(name)).beyond = head
            self.place(host)
        for name, until in list(state.paused_hosts.items()):
            self.host(name).paused_until = until - time.time() + time.monotonic()

    def host(self, name: str) -> Host:
        """The host of this name, made if need be."""
        if (host := self._hosts.get(name)) is None:
            if len(self._hosts) >= self._forget_at:
                self._forget_idle()
            host = self._hosts[name] = Host(name, self._pace_of(name))
        return host

    def _forget_idle(self) -> None:
        now = time.monotonic()
        for host in [host for host in self._hosts.values() if not (host.head() or host.active or host.asks)]:
            if (
                not (host.holds or host.closed or host.waited_out)
                and host.free_at() + (60 if host.throttle else 0) < now
            ):
                del self._hosts[host.name]
        self._forget_at = len(self._hosts) + max(_FORGET_AFTER, len(self._hosts) // 4)

    def add(self, entry: Entry, live: list[Any] | None = None, delay: float = 0) -> None:
        """Make an entry pending, now or after `delay` seconds. Nothing is checked here."""
        self._totals.pending += 1
        if live:
            self.live[entry.id] = live
        if entry.recipe.callback or entry.recipe.errback:
            self._state.callbacks.update((entry.recipe.callback, entry.recipe.errback))
        if delay:
            self._table.delay(entry, due := time.time() + delay)
            self._next_due = min(due, self._next_due or due)
        else:
            self._push(entry)

    def _push(self, entry: Entry) -> None:
        host = self.host(urls.host_of(entry.url))
        self._queue.push(host, entry)
        if host.ticket is None or (entry.rank, entry.id) < host.ticket[:2]:
            self.place(host)

    def lease(self, host: Host, now: float) -> None:
        """Mark the entry that `first` gave as leased."""
        self.leased_at[self._queue.lease(host).id] = now

    def remove(self, entry: Entry) -> None:
        """End a leased entry. Its live objects stay."""
        del self.leased[entry.id], self.leased_at[entry.id]
        self._table.remove(urls.host_of(entry.url), entry)
        self._totals.pending -= 1

    def take_walled(self) -> Iterator[tuple[str, Entry]]:
        """Remove and return the entries of the hosts that have been given up, each with its host."""
        for host in [host for host in self._hosts.values() if host.closed]:
            while host.head():
                entry = self.first(host)
                self.lease(host, 0)
                self.remove(entry)
                yield host.name, entry

    def hold(self, name: str) -> None:
        """Keep the host's entries back until `unhold`. Its asks go on."""
        (host := self.host(name)).holds += 1
        self.place(host)

    def unhold(self, name: str) -> None:
        """Undo one `hold`."""
        (host := self.host(name)).holds -= 1
        self.place(host)

    def close(self, name: str, why: str) -> None:
        """Give up on the host for this run. Its entries stay queued, and its asks are refused."""
        (host := self.host(name)).closed = why
        host.paused_until = 0  # so that the asks come up; the job keeps the pause itself
        self.place(host)

    def paused_beyond(self, seconds: float) -> list[tuple[str, float]]:
        """The open hosts that have asked to be left alone for longer than this, and until when on the wall clock."""
        now = time.time()
        self._state.paused_hosts = paused = {
            name: at for name, at in self._state.paused_hosts.items() if at > now
        }
        return [
            (name, at) for name, at in paused.items() if at > now + seconds and not self.host(name).closed
        ]

    def place(self, host: Host) -> None:
        """Call after any change to what a host has to do."""
        order: tuple[float, int] | None = None
        if host.active < host.pace.concurrency and host.starting is None:
            if host.asks:
                order = (-math.inf, next(self._arrivals))
            elif not (host.holds or host.closed):
                order = host.head()
        if order is None:
            host.ticket = None
        elif host.ticket is None or host.ticket[:2] != order:
            host.ticket = (*order, host)
            heapq.heappush(self._tickets, host.ticket)

    def next_host(self, now: float, entries_too: bool) -> Host | None:
        """Take the best host that may be asked now. The caller must `place` it again."""
        if self._next_due is not None and self._next_due <= time.time():
            for entry in self._table.take_due(time.time()):
                self._push(entry)
            self._next_due = self._table.first_due()
        while self._alarms and self._alarms[0][0] <= now:
            if host := self._hosts.get(heapq.heappop(self._alarms)[1]):
                self.place(host)
        while self._tickets:
            ticket = self._tickets[0]
            host = ticket[2]
            if ticket is host.ticket and not (host.asks or entries_too):
                return None
            heapq.heappop(self._tickets)
            if ticket is host.ticket:
                host.ticket = None
                free_at = host.free_at(spaced=not (host.asks and host.asks[0][0].purpose == "asset"))
                if free_at <= now:
                    return host
                if not now < host.alarm <= free_at:
                    host.alarm = free_at
                    heapq.heappush(self._alarms, (free_at, host.name))
        return None

    def next_wake(self, now: float) -> float | None:
        """Seconds until a waiting host or a delayed entry is due."""
        waits = [self._alarms[0][0] - now] if self._alarms else []
        if self._next_due is not None:
            waits.append(self._next_due - time.time())
        return min(waits, default=None)

    def slowed(self) -> list[str]:
        """The hosts that are throttled or paused."""
        now = time.monotonic()
        return [host.name for host in self._hosts.values() if host.throttle or host.paused_until > now]

    @property
    def is_empty(self) -> bool:
        """Whether nothing is queued, delayed or leased."""
        return self._has_nothing(lambda host: host.head())

    @property
    def is_walled_in(self) -> bool:
        """Whether all that is left is for hosts that have been given up."""
        return self._has_nothing(lambda host: host.head() and not host.closed)

    def _has_nothing(self, has_work: Callable[[Host], object]) -> bool:
        if self.leased or self._next_due is not None:
            return False
        if any(has_work(self._hosts[name]) for _, name in self._alarms[:1] if name in self._hosts):
            return False  # the usual answer while every host waits, without a look at them all
        return not any(map(has_work, self._hosts.values()))
