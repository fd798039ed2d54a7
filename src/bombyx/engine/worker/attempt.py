"""What is known of one try of one request."""

from pathlib import Path
from typing import Literal

from msgspec import Struct

from bombyx.base.errors import HttpError
from bombyx.engine.messages import FailedDownload, Permit, Purpose, Refusal
from bombyx.http.request import Request
from bombyx.http.response import HtmlResponse
from bombyx.net.transport import Transport


class Attempt(Struct):
    """It passes through the worker, the fetcher and the redirects, and each fills in its part."""

    purpose: Purpose
    tries: int = 0
    excused: int = 0
    """The retries so far, as in `Entry`."""
    retrying: bool = False
    """Whether this or the page that fetches it has been tried before, so that the cache must not answer."""
    permit: Permit | Refusal | None = None
    """The lease's permit, until it is used."""
    permit_for: tuple[str, str | None] | None = None
    """The URL and session that the lease's permit is good for."""
    save_to: Path | None = None
    request: Request | None = None
    """As the middlewares have left it."""
    own_proxy: str | None = None
    """The proxy that the spider itself gave the request, as opposed to a middleware."""
    ungated: bool = False
    """As in `Ask`."""
    login: int = 0
    """As the first hop's permit said."""
    asked_site: bool = False
    """Whether any hop went over the wire, as opposed to being answered by the cache or a middleware."""
    moved_to: str = ""
    """Where the last redirect led, whether or not it could be followed."""
    was_rendered: bool = False
    refused_data: HttpError | None = None
    """What a rendered page fails with, unless `logged_out` explains it."""
    takes: list[HtmlResponse] = []
    """For a rendered page that was taken several times: all but the last take."""
    fetching: int = 0
    """How many fetches and downloads its callback is waiting for."""
    rationed: bool = False
    """As the last hop's permit said."""
    cookies: str = ""
    """The Cookie header of the last hop."""
    browser: Literal["", "home", "away"] = ""
    """Set if Chromium asks, and so decides on cookies itself. Only "home" gets the user's credentials."""
    transport: Transport | None = None
    """A WebSocket, if this is its handshake. It stands in for the crawl's transport and cache."""
    hints: dict[str, str] | None = None
    """What rendering has to say in the summary."""
    has_own_url: bool = True
    """False for a rendered page whose URL others share, so that ending there makes it no duplicate."""
    failed_downloads: tuple[FailedDownload, ...] = ()
    to_cache: list[tuple[object, ...]] = []
    """Answers to store, unless someone refuses them with `Retry`."""
