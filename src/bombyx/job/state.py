"""The small part of a job: saved whole with every commit. A change here is a new job format."""

from __future__ import annotations

from typing import Any

from msgspec import Struct, field


class OutputState(Struct):
    format: str
    written: int = 0
    """The last batch that is known to be safe in the file."""
    start: int = 0
    end: int = 0
    checksum: int = 0
    """For a file that is appended to: the CRC-32 of its bytes from `start` to `end`."""
    ahead: int = 0
    """How many bytes of the batches after `written` lie before `end`."""
    stamp: tuple[int, int] | None = None
    """For a file that is owned: its size and time when it was last known to be replaceable."""


class Totals(Struct):
    requests: int = 0
    pages: int = 0
    pending: int = 0
    retries: int = 0
    skipped: dict[str, int] = {}
    missing: int = 0
    failed_requests: int = 0
    items: int = 0
    dropped: int = 0
    failed_items: int = 0
    held_items: int = 0
    elapsed: float = 0
    fields: dict[str, int] = {}
    selectors: dict[str, str | None] = {}
    """Where each selector stands, or None once it has matched."""
    unreadable: dict[str, int] = {}

    def skip(self, reason: str, count: int = 1) -> None:
        if count:
            self.skipped[reason] = self.skipped.get(reason, 0) + count
            if not self.skipped[reason]:
                del self.skipped[reason]


class Command(Struct):
    """How `bombyx resume` starts the job again."""

    directory: str
    name: str
    arguments: dict[str, Any]
    flags: dict[str, Any]
    """The settings, as they were typed."""


class State(Struct):
    spider: str
    created: str
    """What `{time}` stands for in output paths."""
    finished: bool = False
    reason: str = ""
    problems: list[str] = []
    last_id: int = 0
    seeds_read: int = 0
    seeds_done: bool = False
    any_redirect: bool = False
    callbacks: set[str] = set()
    paused_hosts: dict[str, float] = {}
    outputs: list[OutputState] | None = None
    unread: list[bytes] = []
    """Items that were ready for `stream`, and that its reader has not taken."""
    totals: Totals = field(default_factory=Totals)
    command: Command | None = None
