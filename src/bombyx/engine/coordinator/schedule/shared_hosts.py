"""Keeping crawls that run side by side from adding up their load on a host."""

import math
from collections.abc import Callable

from bombyx.engine.coordinator.schedule.hosts import Host


class _Load:
    """Owns what all the crawls together are asking of one host."""

    def __init__(self) -> None:
        self.active = 0
        self.free_at: dict[Host, float] = {}
        """When each crawl's last request allows the next."""
        self.waiting: dict[Host, Callable[[Host], None]] = {}


class SharedHosts:
    """Owns the load on each host that is in use. Every crawl counts the others' requests as its own."""

    def __init__(self) -> None:
        self._loads: dict[str, _Load] = {}
        self._forget_at = 1024

    def admits(self, host: Host, now: float, changed: Callable[[Host], None]) -> bool:
        """Whether this crawl may ask the host now. If not, `changed` is called when it should look again."""
        if (load := self._loads.get(host.name)) is None:
            return True
        if load.active >= host.pace.concurrency:
            load.waiting[host] = changed
            return False
        free_at = max((at for other, at in load.free_at.items() if other is not host), default=-math.inf)
        if free_at > now and not host.closed:
            host.paused_until = max(host.paused_until, free_at)
            changed(host)
            return False
        return True

    def update(self, host: Host, now: float, change: int) -> None:
        """Call when a request of this crawl is granted (`change` 1), leaves (0) or has ended (-1)."""
        if len(self._loads) >= self._forget_at:
            self._loads = {
                name: load
                for name, load in self._loads.items()
                if load.active or max(load.free_at.values()) > now
            }
            self._forget_at = 2 * len(self._loads) + 1024
        load = self._loads.setdefault(host.name, _Load())
        load.active += change
        load.free_at[host] = host.free_at()
        waiting, load.waiting = (load.waiting, {}) if change < 0 else ({}, load.waiting)
        for other, changed in waiting.items():
            changed(other)
