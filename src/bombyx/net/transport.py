"""The interface that sends one request: real HTTP implements it, and so does the test double."""

from pathlib import Path
from typing import Protocol

import msgspec

from bombyx.http.request import Request
from bombyx.http.response import HtmlResponse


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


class Transport(Protocol):
    """Makes one hop, and follows no redirect."""

    async def send(self, hop: Hop) -> HtmlResponse:
        """The whole answer, whatever its status. Raises `HttpError` if there is none."""
