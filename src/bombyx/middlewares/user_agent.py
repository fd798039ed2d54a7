"""Rotating the User-Agent."""

import zlib
from collections.abc import Iterable
from typing import Any

from bombyx.base.errors import ConfigError
from bombyx.http.request import Request
from bombyx.middlewares.middleware import Middleware


class UserAgentMiddleware(Middleware):
    """Gives requests these agents in turn. A session keeps one, and a request's own header wins."""

    def __init__(self, agents: str | Iterable[str]) -> None:
        self.agents = [agents] if isinstance(agents, str) else list(agents)
        if not self.agents:
            raise ConfigError("UserAgentMiddleware needs at least one agent.")
        self._turn = -1

    def process_request(self, request: Request, spider: Any) -> None:
        """Give the request the next agent, unless it has one."""
        if "user-agent" not in request.headers:
            self._turn += 1
            pick = zlib.crc32(request.session.encode()) if request.session else self._turn
            request.headers["User-Agent"] = self.agents[pick % len(self.agents)]
