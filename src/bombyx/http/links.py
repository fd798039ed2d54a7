"""The requests for many links at once, and the notes on the links that were left out."""

from collections import UserList
from contextvars import ContextVar
from functools import cached_property
from typing import Any, Self

from msgspec import Struct

from bombyx.http.request import Request

PLAIN_FIELDS = frozenset({"callback", "errback", "priority", "dont_filter", "session"})
"""The keywords that `Request` stores as they are, and that hold nothing which can change in place."""
BARE_LINK = PLAIN_FIELDS | {"url", "_normal_url", "referer", "referrer_policy"}
"""All that a request for an ordinary link holds. `_normal_url` is its URL, known to be normalized."""


class Notes(Struct, gc=False):
    """What there is to report of the links that one callback has met."""

    skipped: dict[str, int] = {}
    """How many links got no request, by reason."""
    hints: dict[str, str] = {}
    """Sentences for the summary. A crawl shows one for each key."""
    counters: dict[str, float] = {}
    """What to add to the job's counters."""
    is_repeat: bool = False
    """Whether the page only repeats an earlier one of its list, so that its items are not wanted."""
    unyielded: bool = False
    """Whether `follow` or its kin made a request, and the callback has not looked into a list of them since."""


notes: ContextVar[Notes] = ContextVar("notes")
"""Those of the running callback; the engine sets it for each.

So links are counted whichever response they stood on, and whatever becomes of the list of the others.
"""


def leave_out(reason: str, count: int = 1) -> None:
    """Count links for which no request is made. Outside a callback, nobody is counting."""
    if count and (noted := notes.get(None)):
        noted.skipped[reason] = noted.skipped.get(reason, 0) + count


def add_up(name: str, amount: int) -> None:
    """Add to one of the job's counters, as `Spider.count` does."""
    if amount and (noted := notes.get(None)):
        noted.counters[name] = noted.counters.get(name, 0) + amount


def note_made(unyielded: bool = True) -> None:
    """Record that the callback was handed requests which it has yet to yield."""
    if noted := notes.get(None):
        noted.unyielded = unyielded


def hint(key: str, sentence: str) -> None:
    """Have the summary say this, as its one sentence under `key`."""
    if noted := notes.get(None):
        noted.hints.setdefault(key, sentence)


def _bare(attributes: dict[str, Any], url: str) -> Request:
    request = object.__new__(Request)
    request.__dict__ = {**attributes, "url": url, "_normal_url": url}
    return request


def _copies(template: Request, urls: list[str]) -> list[Request]:
    """The template for each URL. Bare copies are much quicker to make and to collect, where they will do."""
    attributes = {name: value for name, value in vars(template).items() if name in BARE_LINK}
    if len(urls) > 2 and _bare(attributes, template.url) == template:
        return [_bare(attributes, url) for url in urls]
    return [template.replace(url) for url in urls]


class Links(UserList[Request]):
    """A list of requests, as `follow_css` and `follow_links` return it.

    Most links of a page were seen before, so a list that is yielded untouched reaches the engine
    as bare URLs. The requests are only made for code that looks at them.
    """

    runs: list[tuple[Request, list[str]]] | None = None
    """Each a request, and the normalized URLs that get a copy of it. None once the copies have been made."""

    @classmethod
    def of(cls, runs: list[tuple[Request, list[str]]]) -> Self:
        """The requests for these `runs`, each a template and the normalized URLs that get a copy of it."""
        links = cls.__new__(cls)
        links.runs = runs
        for _, urls in runs:
            if urls:
                note_made()
        return links

    @classmethod
    def like(cls, template: Request, urls: list[str], unusable: int) -> Self:
        """A copy of `template` for each of the normalized `urls`. `unusable` more links had no URL."""
        leave_out("unusable_link", unusable)
        return cls.of([(template, urls)])

    @cached_property
    def data(self) -> list[Request]:  # type: ignore[override]
        """The requests, as a plain list."""
        runs, self.runs = self.runs or [], None
        note_made(False)  # a callback that picks among them may rightly yield none
        return [request for template, urls in runs for request in _copies(template, urls)]

    def __copy__(self) -> Self:
        return self.copy()

    def __len__(self) -> int:
        return len(self.data) if self.runs is None else sum(len(urls) for _, urls in self.runs)

    def __iter__(self) -> Any:
        return iter(self.data)
