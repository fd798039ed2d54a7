"""What passes between the coordinator and a worker, by direct call or as a message.

Jobs store `Recipe` and `Entry`, so a change to either is a new job format.
"""

from __future__ import annotations

from collections.abc import Awaitable
from typing import Any, Literal, NamedTuple, Protocol

from msgspec import Struct

Purpose = Literal["start", "link", "asset", "robots"]
"""Why a hop is made, which decides the rules that apply to it."""


class Terms(NamedTuple):
    """What every worker of a run must agree on, wherever it runs."""

    began: float
    proxies: dict[str, str]
    """From the coordinator's environment."""
    allow_live: bool
    """Whether requests may hold objects that cannot be stored."""


class Message(Struct, array_like=True, tag=True, gc=False):
    pass


class Recipe(Struct, array_like=True, frozen=True, gc=False):
    """All of a request but its URL, with the parts that the coordinator needs left in the open."""

    fields: bytes = b""
    callback: str = ""
    errback: str = ""
    variant: str = ""
    """What the dedupe key has besides the URL; nothing for a plain GET."""
    is_get: bool = True
    dont_filter: bool = False
    priority: int = 0
    session: str | None = None
    proxy: str | None = None
    referer: str | None = None


class Entry(Struct, array_like=True, gc=False):
    """A request in the frontier."""

    rank: int
    """The priority, negated, so that the least (rank, id) goes first."""
    id: int
    url: str
    recipe: Recipe
    depth: int = 0
    """0 for a start request."""
    tries: int = 0
    excused: int = 0
    """Retries that were not held against it."""
    errback_done: bool = False
    only: list[int] | None = None
    """On a rerun for items that could not be encoded: their places among the page's items."""


class Batch(Struct, array_like=True, gc=False):
    """New requests that share a recipe."""

    recipe: Recipe
    urls: list[str]
    canonical: list[str] | None = None
    """The canonical URLs, if any differs."""
    live: list[Any] | None = None
    """Objects that the recipe refers to and that cannot be stored."""


class Refusal(Message):
    """Why a hop may not be made: a rule (then it is a skip), or the error in `message`."""

    reason: str
    message: str = ""


class Ask(Struct, array_like=True, gc=False):
    url: str
    purpose: Purpose
    session: str | None = None
    proxy: str | None = None


class Permit(Message):
    """Leave to make one hop now. It holds one of the host's slots until its `Release`."""

    token: int
    cookies: str = ""
    proxy: str | None = None
    """The session's proxy."""
    trusted: bool = False
    """Whether the origin is one that the user named, and so may see the `headers` setting's credentials."""
    public_only: bool = True
    spaced: bool = False
    """The host has a delay. That runs from the real send, which the worker must announce."""


class Lease(Message):
    entry: Entry
    permit: Permit | Refusal | None
    """For the first hop. With None, the worker asks."""
    excuse_throttling: bool = False
    live: list[Any] | None = None


class Release(Message):
    token: int
    status: int = 0
    retry_after: float = 0
    fault: Literal["", "unsent", "unreachable"] = "unsent"


class Cookies(Message):
    session: str | None
    url: str
    lines: list[str]
    by_hand: dict[str, str]


class Fault(Struct, array_like=True, gc=False):
    reason: str
    message: str
    cause: str
    """What like faults have in common."""
    traceback: str = ""
    place: int | None = None
    """For an item that could not be encoded: its place among the page's items."""


class Outcome(Message):
    """What became of a lease. It counts whole or not at all."""

    id: int
    kind: Literal["done", "skipped", "missing", "failed", "retry", "stop"]
    reason: str = ""
    rows: bytes = b""
    """The items, as JSON Lines."""
    count: int = 0
    batches: list[Batch] = []
    unusable_links: int = 0
    bad_items: list[Fault] = []
    fault: Fault | None = None
    landing: str = ""
    """The final URL's key and the callback, where a second delivery would be a duplicate."""
    redirected: bool = False
    delay: float = 0
    counted: bool = True
    replacement: Batch | None = None
    unreadable: dict[str, int] | None = None
    selectors: dict[str, str | None] | None = None


def landing(canonical_url: str, recipe: Recipe) -> str:
    """The key under which a delivery is remembered, or "" if this request may be delivered twice."""
    return (
        f"{canonical_url}{recipe.variant} {recipe.callback}"
        if recipe.is_get and not recipe.dont_filter
        else ""
    )


class Channel(Protocol):
    """The coordinator, as a worker sees it."""

    def permit(self, ask: Ask) -> Awaitable[Permit | Refusal]: ...
    async def has_landed(self, key: str) -> bool: ...
    def sending(self, token: int) -> None: ...
    def keep(self, cookies: Cookies) -> None: ...
    def release(self, release: Release) -> None: ...
    def finish(self, outcome: Outcome, error: BaseException | None = None) -> None: ...


class Workers(Protocol):
    """The workers, as the coordinator sees them."""

    def start(self, lease: Lease) -> None: ...

    async def halt(self) -> None:
        """Abandon every lease."""
