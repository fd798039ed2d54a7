"""Why and how soon a crawl is to stop."""

import asyncio
import math
import threading
import time
from collections.abc import Callable

from bombyx.base.errors import BombyxError
from bombyx.base.logs import log
from bombyx.base.system import exit_at_once

GRACE_SECONDS = 3.0
_EXIT_SECONDS = 15


class Stopping:
    """Owns the reasons to stop, and the event that wakes the crawl loop. It is a caller's handle on a crawl."""

    def __init__(self) -> None:
        self._woken = asyncio.Event()
        self.wake = self._woken.set
        self.last_steps: list[Callable[[], None]] = []
        self.at_exit = self.last_steps.append
        """Have a function run even if the process leaves at once."""
        self.is_cancelled = False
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
        self.wake()

    async def sleep(self) -> None:
        """Wait until something has changed since the last call."""
        await self._woken.wait()
        self._woken.clear()

    def is_overdue(self) -> bool:
        """Whether the time for finishing what is in flight has run out."""
        return time.monotonic() >= self.deadline

    def by_spider(self, reason: str) -> None:
        """The user's code has raised `StopCrawl`."""
        self.request(reason or "stopped", f"it was stopped: {reason or 'StopCrawl'}")

    def by_signal(self, number: int) -> None:
        """Ctrl-C or SIGTERM has come."""
        self.signal = number
        self.request("interrupted", "it was interrupted")

    def by_error(self, error: BombyxError) -> None:
        """The crawl cannot go on."""
        self.error = self.error or error
        self.request("error", str(error), grace=0)

    def by_failure(self, error: BombyxError) -> None:
        """A request or item has failed under `fail_fast`."""
        self.error = self.error or error
        self.request("fail_fast", "it stopped at the first failure", grace=0)

    def cancel(self) -> None:
        """The caller has left, and with it any reader of `stream`."""
        self.is_cancelled = True
        self.request("cancelled", "it was cancelled", grace=0)


def exit_now(stoppings: list[Stopping], signal: int) -> None:
    """End the process without closing anything. The last commit of each crawl's job stands."""
    for step in (step for stopping in stoppings for step in stopping.last_steps):
        step()
    exit_at_once(128 + signal)


def exit_soon(stoppings: list[Stopping], signal: int) -> threading.Timer:
    """Start the timer that ends the process, should the user's code block the event loop for good."""

    def leave() -> None:
        log.error(
            f"the crawl has not closed {_EXIT_SECONDS} s after the signal, so it ends here. It can be resumed"
        )
        exit_now(stoppings, signal)

    timer = threading.Timer(_EXIT_SECONDS, leave)
    timer.daemon = True
    timer.start()
    return timer
