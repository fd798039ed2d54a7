"""What the frontier knows of one host."""

from __future__ import annotations

import asyncio
import math
from collections import deque

from bombyx.engine.coordinator.schedule.pace import Pace, Throttle
from bombyx.engine.messages import Ask, Permit, Refusal, Release
from bombyx.job.entries import Entry
from bombyx.job.queue import Order

_LONGEST_DELAY = 2.0
_MOST_REFUSED = 100
_LATELY = 120.0


class Host:
    """Owns a host's next requests, and the times that decide how soon it may be asked."""

    __slots__ = (
        "active", "alarm", "answered_at", "answers", "asks", "beyond", "closed", "delay", "holds", "name", "pace",
        "paused_until", "refused", "relented_at", "sent_at", "starting", "throttle", "ticket", "usual_gap",
        "waited_out", "waiting",
    )  # fmt: skip

    def __init__(self, name: str, pace: Pace) -> None:
        self.name, self.pace = name, pace
        self.waiting: deque[Entry] | None = None
        """The host's first entries, in order."""
        self.beyond: Order | None = None
        """The first of the entries that are on disk alone. It comes after all of `waiting`."""
        self.asks: deque[tuple[Ask, asyncio.Future[Permit | Refusal]]] | None = None
        """Redirects and fetches, which go ahead of entries."""
        self.ticket: tuple[float, int, Host] | None = None
        self.alarm = 0.0
        """Its one valid place in each of the frontier's two heaps."""
        self.holds = 0
        """For how many reasons its entries must wait: a robots.txt, or a wall."""
        self.closed = ""
        """If this run has given up on it: why, in a sentence."""
        self.waited_out = 0.0
        self.answers = 0
        """When a wall last went away by being waited for, and how many pages the host has served since."""
        self.starting: int | None = None
        """A permit that has yet to be sent. The delay runs from then, so no other is granted meanwhile."""
        self.active = 0
        self.sent_at = self.answered_at = -math.inf
        self.paused_until = self.delay = self.usual_gap = 0.0
        self.throttle: Throttle | None = None
        self.refused: deque[str] | None = None
        self.relented_at = -math.inf
        """The last URLs that it answered with 429 or 503, and when it last served one of them after all."""

    def __lt__(self, other: Host) -> bool:
        """For the heap, where an outdated ticket may tie with another host's."""
        return self.name < other.name

    def head(self) -> Order | None:
        """The order of its next entry, if it has any."""
        return (self.waiting[0].rank, self.waiting[0].id) if self.waiting else self.beyond

    def free_at(self, spaced: bool = True) -> float:
        """When the next request may go. A page's own resources are not `spaced` by the fixed delays."""
        gap = max(self.delay, self.pace.crawl_delay) if spaced else 0.0
        return max(self.paused_until, self.sent_at + (max(gap, self.throttle.gap) if self.throttle else gap))

    def send(self, now: float) -> bool:
        """Take up a slot. Returns whether a delay must pass before the next request."""
        if self.sent_at > -math.inf:
            self.usual_gap += (min(now - self.sent_at, 1.0) - self.usual_gap) / 16
        self.active += 1
        self.sent_at, self.delay = now, self.pace.draw_delay()
        return bool(self.delay or self.pace.crawl_delay)

    def hear(self, release: Release, url: str, sent_at: float, now: float) -> None:
        """Slow down or speed up by what became of a hop."""
        if release.status in (429, 503):
            self.throttle = self.throttle or Throttle(self.usual_gap)
            self.throttle.refused(sent_at, now)
            self.refused = self.refused or deque(maxlen=_MOST_REFUSED)
            self.refused.append(url)
            self.paused_until = max(self.paused_until, now + release.retry_after)
        elif release.status:
            self.answered_at = now
            if release.status < 400:
                self.answers += 1
                if self.refused and url in self.refused:
                    self.refused.remove(url)
                    self.relented_at = now
            if self.throttle and not self.throttle.served():
                self.throttle = None

    def slow_down(self, now: float) -> None:
        """A wall has gone by itself, so it may be a rate limit. From the second on, keep to the rate between two."""
        pace = self.pace
        gap = min((now - self.waited_out) / (self.answers + 1), _LONGEST_DELAY) if self.waited_out else 0
        delays = max(pace.least_delay, gap), max(pace.most_delay, gap)
        self.pace = Pace(max(pace.concurrency // 2, 1), *delays, pace.crawl_delay)
        self.waited_out, self.answers = now, 0

    def is_rationing(self, url: str, now: float) -> bool:
        """Whether it serves some requests and refuses others, so that a refusal is not this URL's fault."""
        if not self.throttle or not self.refused or self.refused[-1] == url:
            return now - self.relented_at < _LATELY
        return now - self.answered_at < _LATELY
