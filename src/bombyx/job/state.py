"""The small part of a job: saved whole with every commit. A change here is a new job format."""

import math
import os
from typing import Any

from msgspec import Struct, field

MAX_FIELDS = 200
"""How many fields have their fill rate counted."""


class OutputState(Struct):
    """How far one output has been written."""

    format: str
    written: int = 0
    """The last batch that is known to be safe in the file."""
    start: int = 0
    end: int = 0
    checksum: int = 0
    """For a file: the CRC-32 of its bytes from `start` to `end`."""
    ahead: int = 0
    """How much of the batches after `written` is there already: a file's bytes, or a stream's items."""
    stamp: tuple[int, int] | None = None
    """For a file that is replaced: its size and time when it was last known to be replaceable."""
    memo: bytes = b""
    """What the format needs to go on from `end`, such as a CSV file's columns."""
    disturbed: bool = False
    """Someone changed the file while the crawl was writing it."""


def latency_step(seconds: float) -> int:
    """The step that a time falls in. Each is 9% longer than the last, and step 0 ends at a microsecond."""
    return int(8 * math.log2(seconds * 1e6 + 1))


class Totals(Struct):
    """The counts behind a `Report`, over all runs of the job."""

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
    new: int = 0
    changed: int = 0
    unchanged: int = 0
    gone: int = 0
    files: dict[str, int] = {}
    elapsed: float = 0
    fields: dict[str, int] = {}
    selectors: dict[str, str | None] = {}
    """Where each selector stands, or None once it has matched."""
    unreadable: dict[str, int] = {}
    hints: dict[str, str] = {}
    counters: dict[str, float] = {}
    statuses: dict[int, int] = {}
    bytes: int = 0
    latency: dict[int, int] = {}
    """How many answers fell in each of the steps of time that `latency_step` gives."""

    def skip(self, reason: str, count: int = 1) -> None:
        """Count requests that were left out. A negative count takes some back."""
        if count:
            self.skipped[reason] = self.skipped.get(reason, 0) + count
            if not self.skipped[reason]:
                del self.skipped[reason]

    def shown_counters(self) -> dict[str, float]:
        """All but those that a spider keeps for itself."""
        return {name: amount for name, amount in self.counters.copy().items() if not name.startswith("_")}


class Command(Struct):
    """How `bombyx resume` starts the job again."""

    directory: str
    name: str
    arguments: dict[str, Any]
    flags: dict[str, Any]
    """The settings, as they were typed."""


class State(Struct):
    """All of a job that is not in a table of its own."""

    spider: str
    created: str
    """What `{time}` stands for in output paths."""
    id: str = field(default_factory=lambda: os.urandom(16).hex())
    """The name under which outputs know the job."""
    finished: bool = False
    reason: str = ""
    problems: list[str] = []
    last_id: int = 0
    seeds_read: int = 0
    seeds_done: bool = False
    starts: int = 0
    """A checksum of the start requests in any order, by which a folder knows a repeat of a crawl."""
    notices: list[str] = []
    """What the running crawl is waiting for, in sentences."""
    any_redirect: bool = False
    """Until a page has redirected, none can be a second delivery, so that need not be checked."""
    first_sites: list[str] = []
    """An origin of each of the first two sites that the crawl started on."""
    pages_by_callback: dict[str, int] = {}
    uncounted_pages: int = 0
    """Those that a job of an earlier format had, whose callbacks are not known."""
    callbacks: set[str] = set()
    """The names that queued requests have used, which a resume must find again."""
    paused_hosts: dict[str, float] = {}
    """Until when each host has asked not to be asked, on the wall clock."""
    outputs: list[OutputState] | None = None
    key: list[str] = []
    baseline: str | None = None
    """With a history: the id of the job whose crawl it held when this job began, or "" if it was empty."""
    compared: int = 0
    """The last batch that has been compared with the history."""
    gone_through: str = ""
    """The last of the history's keys that has been looked for in this crawl."""
    stream: OutputState = field(default_factory=lambda: OutputState("stream"))
    totals: Totals = field(default_factory=Totals)
    command: Command | None = None
