"""How fast a host may be asked: what the settings and robots.txt say, and what the host's answers say."""

from __future__ import annotations

import math
import random

from msgspec import Struct

from bombyx.base import urls
from bombyx.config import RunConfig

_MIN_GAP, _MAX_GAP = 0.002, 60.0
_RECOVERY = 1.04
_MAX_BLIND_CUTS = 5


class Pace(Struct, frozen=True, gc=False):
    """A host's pace settings. Hosts with the same settings share one."""

    concurrency: int
    least_delay: float
    most_delay: float
    crawl_delay: float = 0
    """What its robots.txt asks for."""

    def draw_delay(self) -> float:
        """The seconds from a request that goes now to the next."""
        return self.most_delay and random.uniform(self.least_delay, self.most_delay)


class Paces:
    """Owns the pace for each name in the `hosts` setting, and the one for all other hosts."""

    def __init__(self, config: RunConfig) -> None:
        def pace(settings: RunConfig) -> Pace:
            delay = settings.delay if isinstance(settings.delay, tuple) else (settings.delay, settings.delay)
            return Pace(min(settings.concurrency_per_host, config.concurrency), *delay)

        self._default = pace(config)
        self._named = {name: pace(config.replace(**own)) for name, own in config.by_host().items()}

    def of(self, host: str) -> Pace:
        """The pace for a host and port: by both, else by its name, else by its nearest parent domain."""
        if not self._named:
            return self._default
        labels = urls.hostname_of(f"//{host}").split(".")
        names = (host, *(".".join(labels[start:]) for start in range(len(labels))))
        return next((self._named[name] for name in names if name in self._named), self._default)


class Throttle:
    """Owns the least time between requests to a host that has answered 429 or 503.

    Each refusal widens it, and each other answer narrows it by 4%, so it settles near the rate that
    the host accepts, and a stray refusal in twenty does not add up.
    """

    __slots__ = ("_cut_at", "_cuts_in_a_row", "_lifted_below", "gap")

    def __init__(self, usual_gap: float) -> None:
        self.gap = max(usual_gap, _MIN_GAP)
        self._lifted_below = self.gap / 2
        self._cut_at = -math.inf
        self._cuts_in_a_row = 0

    def refused(self, sent_at: float, now: float) -> None:
        """The host has refused a request that left at `sent_at`."""
        # Requests sent before the last cut say nothing about it. And if five cuts have not helped,
        # the rate is not the trouble.
        if sent_at > self._cut_at and self._cuts_in_a_row < _MAX_BLIND_CUTS:
            self.gap = min(self.gap * (2 if self._cuts_in_a_row else 1.4), _MAX_GAP)
            self._cut_at = now
            self._cuts_in_a_row += 1

    def served(self) -> bool:
        """The host has served a request. Returns whether the throttle is still needed."""
        self._cuts_in_a_row = 0
        self.gap /= _RECOVERY
        return self.gap >= self._lifted_below
