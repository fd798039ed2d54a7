"""The time that a rendering may take."""

import asyncio
from collections.abc import Callable

from bombyx.base.errors import HttpError

_STEPS_IN_ALL = 10


class Clock:
    """Owns a page's deadlines: `timeout` for each click, scroll or yield, and ten times that for them all."""

    def __init__(self, timeout: float, explain: Callable[[], list[str]]) -> None:
        self._timeout, self._explain = timeout, explain
        self.steps = 0
        self._doing = ""
        self._stepped = asyncio.Event()

    def step(self, doing: str) -> None:
        """Begin a step, which an error will name thus."""
        self._doing = doing
        self.steps += 1
        self._stepped.set()

    async def run(self) -> None:
        """Raise once the time is up. A page that has no end would have none on a retry either."""
        seconds = self._timeout * _STEPS_IN_ALL
        try:
            async with asyncio.timeout(seconds) as in_all:
                while True:
                    async with asyncio.timeout(self._timeout):
                        await self._stepped.wait()
                    self._stepped.clear()
        except TimeoutError:
            if in_all.expired():
                message = f"the page had not ended after {self.steps} steps and {seconds:g} s: {self._doing}"
                raise HttpError(f"{message}. If it has an end, raise timeout", "timeout") from None
            detail = "; ".join(filter(None, [self._doing, *self._explain()])) or "its scripts never rested"
            message = f"the page was not rendered within {self._timeout:g} s: {detail}"
            raise HttpError(message, "timeout", transient=True) from None
