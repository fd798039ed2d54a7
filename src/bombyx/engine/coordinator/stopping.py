"""Why and how soon a crawl is to stop."""

from __future__ import annotations

import math
import time
from collections.abc import Callable

from bombyx.base.errors import BombyxError

GRACE_SECONDS = 3.0


class Stopping:
    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake = wake
        self.reason: str | None = None
        self.problems: list[str] = []
        self.error: BombyxError | None = None
        """The first error that ended the crawl."""
        self.signal: int | None = None
        self.deadline = math.inf
        """When the work still in flight is given up."""

    def request(self, reason: str, problem: str | None = None, grace: float = GRACE_SECONDS) -> None:
        """Take no new work. The first reason stands; any `problem` makes the crawl not ok."""
        self.reason = self.reason or reason
        if problem is not None and problem not in self.problems:
            self.problems.append(problem)
        self.deadline = min(self.deadline, time.monotonic() + grace)
        self._wake()

    def is_overdue(self) -> bool:
        return time.monotonic() >= self.deadline

    def by_spider(self, reason: str) -> None:
        self.request(reason or "stopped", f"it was stopped: {reason or 'StopCrawl'}")

    def by_signal(self, number: int) -> None:
        self.signal = number
        self.request("interrupted", "it was interrupted")

    def by_error(self, error: BombyxError) -> None:
        self.error = self.error or error
        self.request("error", str(error), grace=0)

    def by_failure(self, error: BombyxError) -> None:
        self.error = self.error or error
        self.request("fail_fast", "it stopped at the first failure", grace=0)
