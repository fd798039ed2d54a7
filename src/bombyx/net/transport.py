"""The interface that sends one request: real HTTP implements it, and so does the test double."""

from pathlib import Path
from typing import Protocol

import msgspec

from bombyx.http.request import Request
from bombyx.http.response import HtmlResponse

INITIATOR = "initiator"
"""In the `meta` of a rendered page's request: the origin that asks, and the Fetch mode and destination."""


class Hop(msgspec.Struct):
    """One exchange on the wire. Redirects, cookies and retries are decided above it."""

    request: Request
    url: str
    method: str
    headers: dict[str, str]
    """With names in lower case."""
    body: bytes | None
    timeout: float
    proxy: str | None
    public_only: bool
    """Refuse a name that resolves to a private address."""
    max_bytes: int
    truncate: bool = False
    """Cut the body at `max_bytes` rather than fail."""
    save_to: Path | None = None
    """Where a 2xx body goes, whatever its size. `timeout` then bounds each silence."""
    html_only: bool = False
    """A 2xx body that is not HTML will be skipped, so its start is enough."""
    userinfo: str = ""
    """The "user:password" for this origin. It is kept out of `url`, which callbacks and rows will see."""
    proxy_authorization: str | None = None
    """For the proxy alone."""
    set_cookies: list[str] | None = None
    """The transport may put the answer's Set-Cookie lines here, in the lossless form of `exact_text`."""
    size: int = 0
    """The transport may put the size of the body here, whether it was read or saved."""

    def url_with_password(self) -> str:
        """The URL with `userinfo` in it."""
        return self.url.replace("//", f"//{self.userinfo}@", 1) if self.userinfo else self.url


class Transport(Protocol):
    """Makes one hop, and follows no redirect."""

    async def send(self, hop: Hop) -> HtmlResponse:
        """The whole answer, whatever its status. Raises `HttpError` if there is none."""
