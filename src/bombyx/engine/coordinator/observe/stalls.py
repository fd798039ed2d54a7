"""The callbacks that workers say have been waiting for long."""

import time

from bombyx.base.logs import log, printable
from bombyx.engine.coordinator.schedule.frontier import Frontier
from bombyx.engine.messages import Stalled


class Stalls:
    """Owns the line at which each such lease waits, for as long as it is out."""

    def __init__(self, frontier: Frontier) -> None:
        self._leased, self._leased_at = frontier.leased, frontier.leased_at
        self._lines: dict[int, str] = {}

    def hear(self, stalled: Stalled) -> None:
        """Take a worker's word. The first for each line is logged."""
        if stalled.line not in self._lines.values():
            log.warning("a callback is still waiting", url=self._leased[stalled.id].url, at=stalled.line)
        self._lines[stalled.id] = stalled.line

    def sentences(self) -> list[str]:
        """One for each that is waiting still."""
        self._lines = {number: line for number, line in self._lines.items() if number in self._leased}
        now = time.monotonic()
        return [
            f"{printable(self._leased[number].url)} has been at {line} for {now - self._leased_at[number]:.0f} s"
            for number, line in self._lines.items()
        ]
