"""What a crawl says about itself."""

from dataclasses import dataclass, field
from typing import Any

from bombyx.http.request import Request
from bombyx.http.response import Response

MAX_LISTED = 20_000


def counted(count: int, noun: str) -> str:
    """A count with its noun, such as "1,200 pages"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


@dataclass(frozen=True)
class Failure:
    """One request or item that went wrong. An errback also gets the `request`, and any `response`.

    Attributes:
        url: The request's URL; for an item, that of its page.
        reason: A short fixed name, such as "timeout", "http_403" or "callback".
        message: What happened, in a sentence.
        traceback: The lines of your own code that led to it, if any did.
        item: The item that a pipeline failed. A report holds the first 8 MB of these, and the job all.
    """

    url: str
    reason: str
    message: str
    traceback: str = field(default="", repr=False)
    item: Any = None
    request: Request | None = field(default=None, repr=False)
    response: Response | None = field(default=None, repr=False)

    @property
    def status(self) -> int | None:
        """The HTTP status, if that is why the request failed."""
        return int(self.reason[5:]) if self.reason.startswith("http_") else None


@dataclass(frozen=True)
class FailureGroup:
    """Failures with one cause: their `count`, and the first as an `example`."""

    count: int
    example: Failure


@dataclass(frozen=True)
class Report:
    """The totals of a job, over all its runs.

    Every request is in exactly one count:
    `requests == pages + sum(skipped.values()) + missing_count + failed_requests + pending`.
    So is every item that a finished page yielded: `items`, `dropped`, `failed_items` or `held_items`.
    """

    ok: bool
    """Whether the data is whole, as far as the run was asked to go. If not, `problems` says why."""
    reason: str
    """Why the run ended: "finished", a limit such as "max_items", "interrupted", "error", or a StopCrawl's."""
    finished: bool
    """Whether nothing is left to resume."""
    pages: int
    items: int
    elapsed: float
    requests: int = 0
    retries: int = 0
    pending: int = 0
    skipped: dict[str, int] = field(default_factory=dict)
    missing_count: int = 0
    failed_requests: int = 0
    dropped: int = 0
    failed_items: int = 0
    held_items: int = 0
    new: int = 0
    """With `history`: how many items it lacks. Likewise `changed` and `unchanged`."""
    changed: int = 0
    unchanged: int = 0
    gone: int = 0
    """How many of the history's items the crawl did not bring. It is 0 unless the crawl has finished ok."""
    files: dict[str, int] = field(default_factory=dict)
    """For a Markdown folder: how many files are "new", "changed", "unchanged" and "gone", and pages "duplicate"."""
    problems: list[str] = field(default_factory=list)
    """Why the crawl is not ok, in sentences."""
    failures: list[Failure] = field(default_factory=list, repr=False)
    """The first 20,000 failed requests and items. The job keeps them all."""
    missing: list[Failure] = field(default_factory=list, repr=False)
    """The first 20,000 followed links that answered 404 or 410."""
    failure_groups: list[FailureGroup] = field(default_factory=list, repr=False)
    """Each cause of failure, with a count and an example."""
    fields: dict[str, int] = field(default_factory=dict)
    """For each field, how many items have it filled."""
    unmatched_selectors: dict[str, str] = field(default_factory=dict)
    """The selectors that never matched, each with its file and line."""
    likely_causes: dict[str, str] = field(default_factory=dict)
    """For those of `unmatched_selectors` where a page told why: the cause, and what to try."""
    unreadable: dict[str, int] = field(default_factory=dict)
    """Parts of pages that could not be read: "json_ld" blocks, a rendered page's "page_resource"."""
    hints: dict[str, str] = field(default_factory=dict)
    """Advice, one sentence for each subject: what a rule has guessed, and how to overrule it."""
    counters: dict[str, float] = field(default_factory=dict)
    """What the spider has added up with `count`."""
    statuses: dict[int, int] = field(default_factory=dict)
    """How many answers the sites gave with each status, redirects and robots.txt included."""
    bytes: int = 0
    """The size of those answers' bodies, after decompression."""
    latency: dict[str, float] = field(default_factory=dict)
    """The seconds within which half, 90% and 99% of those answers came: "p50", "p90" and "p99"."""
    job: str | None = None
    signal: int | None = None

    @property
    def exit_code(self) -> int:
        """0 ok, 1 something failed, 130 or 143 stopped by a signal."""
        return 128 + self.signal if self.signal else int(not self.ok)
