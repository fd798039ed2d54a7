"""What is known of one try of one request, in parts that each have one writer."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Literal

from msgspec import Struct, field

from bombyx.engine.messages import FailedDownload, Permit, Purpose, Refusal
from bombyx.http.request import Request
from bombyx.net.transport import Transport

if TYPE_CHECKING:
    from bombyx.browser.rendered import Rendered


class Terms(Struct, frozen=True):
    """Why the request is made, and the rules that follow from that."""

    purpose: Purpose
    ungated: bool = False
    """As in `Ask`."""
    retrying: bool = False
    """Whether this or the page that fetches it has been tried before, so that the cache must not answer."""
    save_to: Path | None = None
    browser: Literal["", "home", "away"] = ""
    """Set if Chromium asks, and so decides on cookies itself. Only "home" gets the user's credentials."""
    transport: Transport | None = None
    """What stands in for the crawl's transport and cache, such as a WebSocket for its handshake."""


class Trail(Struct, gc=False):
    """What the hops left behind. `Redirects` writes it."""

    sent: int = 0
    """The token of the last hop that went over the wire; 0 if the cache or a middleware gave every answer."""
    hops: int = 0
    login: int = 0
    """Which of its session's logins the request is made under."""
    moved_to: str = ""
    """Where the last redirect led, whether or not it could be followed."""
    rationed: bool = False
    """As the last hop's permit said."""
    cookies: str = ""
    """The Cookie header of the last hop."""


class Errands(Struct, gc=False):
    """What was fetched on the request's behalf, by its callback, its middlewares or its browser."""

    waiting: int = 0
    """How many fetches and downloads are under way."""
    has_acted: bool = False
    """Whether one of them was no GET."""
    have_brought: bool = False
    """Whether one of them got its page or file. A row may then owe its values to that."""
    failed_downloads: tuple[FailedDownload, ...] = ()


class Attempt(Struct):
    """It passes through the worker, the fetcher and the redirects."""

    terms: Terms
    tries: int = 0
    excused: int = 0
    """The retries so far, as in `Entry`."""
    permit: Permit | Refusal | None = None
    """The lease's permit, until it is used."""
    permit_for: tuple[str, str | None] | None = None
    """The URL and session that the lease's permit is good for."""
    request: Request | None = None
    """As the middlewares have left it."""
    own_proxy: str | None = None
    """The proxy that the spider itself gave the request, as opposed to a middleware."""
    trail: Trail = field(default_factory=Trail)
    errands: Errands = field(default_factory=Errands)
    rendered: Rendered | None = None
    to_cache: list[tuple[object, ...]] = []
    """Answers to store, unless someone refuses them with `Retry`."""
