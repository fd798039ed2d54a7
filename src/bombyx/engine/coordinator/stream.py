"""The items that wait for the reader of `stream`."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Callable

_MAX_WAITING = 1000


class Feed:
    """A line stays here, and so in each commit, until the reader comes back for the next."""

    def __init__(self) -> None:
        self.lines: deque[bytes] = deque()
        self.changed = asyncio.Event()
        self.on_room: Callable[[], None] = lambda: None
        self.abandoned = False

    @property
    def is_full(self) -> bool:
        return len(self.lines) >= _MAX_WAITING and not self.abandoned

    def add(self, rows: bytes) -> None:
        self.lines.extend(rows.splitlines())
        self.changed.set()

    def taken(self) -> None:
        self.lines.popleft()
        if len(self.lines) in (0, _MAX_WAITING // 2):
            self.on_room()
