"""What the frontier knows of one host: its next requests, and how soon it may be asked."""

from __future__ import annotations

import asyncio
import math
from collections import deque
from typing import Any

from bombyx.engine.messages import Entry, Release

Order = tuple[int, int]

_MIN_GAP, _MAX_GAP = 0.002, 60.0
_RECOVERY = 1.04
_MAX_BLIND_CUTS = 5
_OUTAGE_STREAK, _OUTAGE_PAUSES = 16, 5


class Throttle:
    """The least time between requests to a host that has answered 429 or 503.

    Each refusal widens it, and each other answer narrows it by 4%, so it settles near the rate that
    the host accepts, and a stray refusal in twenty does not add up.
    """

    __slots__ = ("cut_at", "cuts_in_a_row", "gap", "last_url", "lifted_below")

    def __init__(self, usual_gap: float) -> None:
        self.gap = max(usual_gap, _MIN_GAP)
        self.lifted_below = self.gap / 2
        self.cut_at = -math.inf
        self.cuts_in_a_row = 0
        self.last_url = ""

    def refused(self, url: str, sent_at: float, now: float) -> None:
        # Requests sent before the last cut say nothing about it. And if five cuts have not helped,
        # the rate is not the trouble.
        if sent_at > self.cut_at and self.cuts_in_a_row < _MAX_BLIND_CUTS:
            self.gap = min(self.gap * (2 if self.cuts_in_a_row else 1.4), _MAX_GAP)
            self.cut_at = now
            self.cuts_in_a_row += 1
        self.last_url = url


class Host:
    __slots__ = (
        "active", "alarm", "answered_at", "asks", "beyond", "crawl_delay", "delay", "held", "name", "outage",
        "pace", "paused_until", "sent_at", "starting", "throttle", "ticket", "waiting",
    )  # fmt: skip

    def __init__(self, name: str) -> None:
        self.name = name
        self.waiting: deque[Entry] | None = None
        """The host's first entries, in order."""
        self.beyond: Order | None = None
        """The first of those that are on disk alone. It comes after all of `waiting`."""
        self.asks: deque[tuple[Any, asyncio.Future[Any]]] | None = None
        """Redirects and fetches, which go ahead of entries."""
        self.ticket: tuple[float, int, Host] | None = None
        self.alarm = 0.0
        self.held = False
        """Whether its entries wait for a robots.txt."""
        self.starting: int | None = None
        """The permit from whose send the host's delay will run."""
        self.active = 0
        self.sent_at = self.answered_at = -math.inf
        self.paused_until = self.delay = self.crawl_delay = self.pace = 0.0
        self.throttle: Throttle | None = None
        self.outage = 0

    def __lt__(self, other: Host) -> bool:
        """For the heap, where an outdated ticket may tie with another host's."""
        return self.name < other.name

    def head(self) -> Order | None:
        return (self.waiting[0].rank, self.waiting[0].id) if self.waiting else self.beyond

    def free_at(self, spaced: bool = True) -> float:
        """When the next request may go. A page's own resources are not `spaced` by the fixed delays."""
        gap = max(self.delay, self.crawl_delay) if spaced else 0.0
        return max(self.paused_until, self.sent_at + (max(gap, self.throttle.gap) if self.throttle else gap))

    def send(self, now: float, delay: float) -> None:
        if self.sent_at > -math.inf:
            self.pace += (min(now - self.sent_at, 1.0) - self.pace) / 16
        self.active += 1
        self.sent_at, self.delay = now, delay

    def hear(self, release: Release, url: str, sent_at: float, now: float, patient: bool) -> None:
        if release.status in (429, 503):
            self.throttle = self.throttle or Throttle(self.pace)
            self.throttle.refused(url, sent_at, now)
            self.paused_until = max(self.paused_until, now + release.retry_after)
        elif release.status:
            self.answered_at, self.outage = now, 0
            if throttle := self.throttle:
                throttle.cuts_in_a_row = 0
                throttle.gap /= _RECOVERY
                if throttle.gap < throttle.lifted_below:
                    self.throttle = None
        elif release.fault == "unreachable" and patient and now >= self.paused_until:
            # A host that is restarting gets half a minute, rather than its whole queue burnt at once.
            self.outage += 1
            if _OUTAGE_STREAK <= self.outage < _OUTAGE_STREAK + _OUTAGE_PAUSES:
                self.paused_until = now + 2 ** (self.outage - _OUTAGE_STREAK)

    def is_rationing(self, url: str, now: float) -> bool:
        """Whether it serves some requests and refuses others, so that a refusal is not this URL's fault."""
        return self.throttle is not None and self.throttle.last_url != url and now - self.answered_at < 120
