"""Timeouts that count only the time in which the event loop was listening."""

import asyncio
from typing import Any

_TICK = 0.05


class Timeouts:
    """Cancels the tasks that have waited too long. It owns the one timer that serves them all.

    Time is counted in ticks of that timer. While a callback blocks the loop, no answer can be read,
    and the timer cannot tick either, so the site is not blamed for the delay.
    """

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._now = 0.0
        self._due: dict[asyncio.Task[Any], float] = {}
        self._expired: set[asyncio.Task[Any]] = set()
        self._timer: asyncio.TimerHandle | None = None

    def start(self, seconds: float) -> asyncio.Task[Any]:
        """Give the current task this long from now, and return it. `stop` must follow."""
        task = asyncio.current_task(self._loop)
        assert task is not None
        self._due[task] = self._now + seconds + _TICK  # the tick that is under way may be nearly over
        if self._timer is None:
            self._timer = self._loop.call_later(_TICK, self._tick)
        return task

    def stop(self, task: asyncio.Task[Any]) -> bool:
        """Stop timing the task. True if it ran out of time, and nobody else has cancelled it."""
        if self._due.pop(task, None) is not None or task not in self._expired:
            return False
        self._expired.remove(task)
        return task.uncancel() == 0

    def close(self) -> None:
        """Stop the timer."""
        if self._timer is not None:
            self._timer.cancel()

    def _tick(self) -> None:
        self._now += _TICK
        for task in [task for task, due in self._due.items() if due <= self._now]:
            del self._due[task]
            self._expired.add(task)
            task.cancel()
        self._timer = self._loop.call_later(_TICK, self._tick) if self._due else None
