"""Which selectors have matched: a crawl reports those that never did."""

from __future__ import annotations

import os
import sys

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_MAX_SELECTORS = 1000


def is_own_file(path: str) -> bool:
    """Whether this source file is Bombyx's, and so of no interest to someone mending a spider."""
    return path.startswith(_PACKAGE) and not path.startswith(_PACKAGE + "demo")


class SelectorUsage:
    """Owns one worker's record of the selectors that have matched, missed or been invalid."""

    def __init__(self) -> None:
        self.matched: set[str] = set()
        self.places: dict[str, str] = {}
        """Where each selector stood when it first matched nothing."""
        self.invalid: set[str] = set()
        self._reported = (0, 0)

    def miss(self, selector: str) -> None:
        """Note that a selector matched nothing, with the line of the user's code that asked."""
        if selector in self.matched or selector in self.places or len(self.places) >= _MAX_SELECTORS:
            return
        frame = sys._getframe(1)
        while frame.f_back is not None and is_own_file(frame.f_code.co_filename):
            if frame.f_code.co_filename.startswith((_PACKAGE + "cli", _PACKAGE + "engine")):
                self.places[selector] = ""
                return
            frame = frame.f_back
        self.places[selector] = f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"

    def news(self) -> dict[str, str | None] | None:
        """Each selector's place, or None if it has matched; nothing if unchanged since the last call."""
        if self._reported == (len(self.matched), len(self.places)):
            return None
        news = {**self.places, **dict.fromkeys(self.matched)}
        if len(self.matched) >= _MAX_SELECTORS:  # selectors built from data would fill the memory
            self.matched.clear()
        self._reported = (len(self.matched), len(self.places))
        return news
