"""Which selectors have matched: a crawl reports those that never did."""

import os
import sys
from collections.abc import Callable

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_MAX_SELECTORS = 1000
_MAX_CAUSES = 50  # each takes a search of the page


def is_own_file(path: str) -> bool:
    """Whether this source file is Bombyx's, and so of no interest to someone mending a spider."""
    return path.startswith(_PACKAGE) and not path.startswith(_PACKAGE + "demo")


def _users_line() -> str:
    """The file and line of the nearest caller that is not Bombyx, or "" if the selector came from a flag."""
    frame = sys._getframe(1)
    while frame.f_back is not None and is_own_file(frame.f_code.co_filename):
        if frame.f_code.co_filename.startswith((_PACKAGE + "cli", _PACKAGE + "engine")):
            return ""
        frame = frame.f_back
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"


class SelectorUsage:
    """Owns one worker's record of the selectors that have matched, missed or been invalid."""

    def __init__(self, reports: bool = True) -> None:
        self._reports = reports
        """False outside a crawl, where nobody reads of the misses."""
        self.matched: set[str] = set()
        self.places: dict[str, str] = {}
        """Where each selector stood when it first matched nothing. A second line gives the likely cause."""
        self.invalid: set[str] = set()
        self._reported = (0, 0)

    def miss(self, selector: str, cause: Callable[[], str]) -> None:
        """Note that a selector matched nothing: the line of the user's code that asked, and the likely cause."""
        if self._reports and selector not in self.places and len(self.places) < _MAX_SELECTORS:
            why = cause() if len(self.places) < _MAX_CAUSES else ""
            self.places[selector] = _users_line() + (f"\n{why}" if why else "")

    def news(self) -> dict[str, str | None] | None:
        """Each selector's place, or None if it has matched; nothing if unchanged since the last call."""
        if self._reported == (len(self.matched), len(self.places)):
            return None
        news = {**self.places, **dict.fromkeys(self.matched)}
        if len(self.matched) >= _MAX_SELECTORS:  # selectors built from data would fill the memory
            self.matched.clear()
        self._reported = (len(self.matched), len(self.places))
        return news
