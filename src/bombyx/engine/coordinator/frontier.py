"""Which host is next: priority, then FIFO, among those that may be asked now."""

from __future__ import annotations

import heapq
import math
import time
from itertools import count

from bombyx.base import urls
from bombyx.engine.coordinator.hosts import Host
from bombyx.engine.coordinator.queue import Queue
from bombyx.engine.messages import Entry
from bombyx.job.job import Job

_FORGET_AFTER = 1024


class Frontier:
    """A host with work and a free slot holds one ticket in a heap. An outdated ticket is dropped
    when it comes up, and a host that must wait moves to a heap of alarms."""

    def __init__(self, job: Job, per_host: int) -> None:
        self.queue = Queue(job)
        self.hosts: dict[str, Host] = {}
        self._state = job.state
        self._per_host = per_host
        self._tickets: list[tuple[float, int, Host]] = []
        self._alarms: list[tuple[float, str]] = []
        self._arrivals = count()
        self._forget_at = _FORGET_AFTER
        for name, head in self.queue.heads():
            (host := self.host(name)).beyond = head
            self.place(host)
        for name, until in job.state.paused_hosts.items():
            self.host(name).paused_until = until - time.time() + time.monotonic()
        job.before_commit.append(self._drop_old_pauses)

    def _drop_old_pauses(self) -> None:
        now = time.time()
        self._state.paused_hosts = {
            name: until for name, until in self._state.paused_hosts.items() if until > now
        }

    def host(self, name: str) -> Host:
        if (host := self.hosts.get(name)) is None:
            if len(self.hosts) >= self._forget_at:
                self._forget_idle()
            host = self.hosts[name] = Host(name)
        return host

    def _forget_idle(self) -> None:
        now = time.monotonic()
        for name in [
            name for name, host in self.hosts.items() if not (host.head() or host.active or host.asks)
        ]:
            host = self.hosts[name]
            if not host.held and host.free_at() + (60 if host.throttle else 0) < now:
                del self.hosts[name]
        self._forget_at = len(self.hosts) + max(_FORGET_AFTER, len(self.hosts) // 4)

    def push(self, entry: Entry) -> None:
        host = self.host(urls.host_of(entry.url))
        self.queue.push(host, entry, len(self.hosts))
        if host.ticket is None or (entry.rank, entry.id) < host.ticket[:2]:
            self.place(host)

    def place(self, host: Host) -> None:
        """Call after any change to what a host has to do."""
        order: tuple[float, int] | None = None
        if host.active < self._per_host and host.starting is None:
            if host.asks:
                order = (-math.inf, next(self._arrivals))
            elif not host.held:
                order = host.head()
        if order is None:
            host.ticket = None
        elif host.ticket is None or host.ticket[:2] != order:
            host.ticket = (*order, host)
            heapq.heappush(self._tickets, host.ticket)

    def next_host(self, now: float, entries_too: bool) -> Host | None:
        """Take the best host that may be asked now. The caller must `place` it again."""
        if self.queue.next_due is not None and self.queue.next_due <= time.time():
            for entry in self.queue.take_due():
                self.push(entry)
        while self._alarms and self._alarms[0][0] <= now:
            if host := self.hosts.get(heapq.heappop(self._alarms)[1]):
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
        if self.queue.next_due is not None:
            waits.append(self.queue.next_due - time.time())
        return min(waits, default=None)

    @property
    def is_empty(self) -> bool:
        """Whether nothing is queued, delayed or leased."""
        if self.queue.leased or self.queue.next_due is not None:
            return False
        if any(self.hosts[name].head() for _, name in self._alarms[:1] if name in self.hosts):
            return False  # the usual answer while every host waits, without a look at them all
        return not any(host.head() for host in self.hosts.values())
