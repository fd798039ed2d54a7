"""What a page needs from the crawl that it is part of."""

from contextlib import AbstractAsyncContextManager
from typing import Literal, Protocol

from bombyx.http.request import Request
from bombyx.http.response import HtmlResponse
from bombyx.net.cookies import Cookie
from bombyx.net.websocket import WebSocket

Role = Literal["page", "code", "data"]
"""What a request is for: a navigation of the page itself, a script or style sheet, or anything else."""


class Backend(Protocol):
    """The crawl's network, and the state of one session, as one page sees them."""

    async def fetch(self, request: Request, role: Role, same_origin: bool) -> HtmlResponse:
        """Make one hop, with no cookies but the request's own. Only a `same_origin` one gets credentials."""

    def connect(
        self, request: Request, protocols: list[str], same_origin: bool
    ) -> AbstractAsyncContextManager[WebSocket]:
        """Open a WebSocket, under the same rules. The request's URL begins with http or https."""

    async def cookies(self, url: str) -> list[Cookie]:
        """The session's cookies for this URL's site."""

    async def storage(self, origin: str) -> dict[str, str]:
        """The session's local storage for this origin."""

    def keep(self, cookies: list[Cookie], storage: dict[str, dict[str, str | None]]) -> None:
        """Store what the page changed. An expired cookie, or None for a key, stands for a deletion."""
