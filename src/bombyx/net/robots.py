"""robots.txt by RFC 9309."""

from __future__ import annotations

import re

from bombyx.html.decoding import decode

MAX_ROBOTS_BYTES = 512 * 1024
MAX_CRAWL_DELAY = 600.0

_HAS_RULE = re.compile(r"^[ \t]*(?:dis\w*|crawl[ -]?delay)[ \t:]+[^\s#:]", re.I | re.M)


def text_of(body: bytes) -> str:
    """The file's text, or "" if it asks nothing of anyone."""
    if len(body) >= MAX_ROBOTS_BYTES:
        body = body.rpartition(b"\n")[0]  # half a rule would be another rule
    text = decode(body, "text/plain; charset=utf-8")[0].replace("\r", "\n")
    return text if _HAS_RULE.search(text) else ""


class Rules:
    """What one robots.txt asks of one user agent."""

    def __init__(self, text: str, agent: str) -> None:
        self._agent = agent
        self._parsed = None
        self.delay = 0.0
        if text:
            from protego import Protego

            self._parsed = Protego.parse(text)
            self.delay = min(max(0.0, self._parsed.crawl_delay(agent) or 0.0), MAX_CRAWL_DELAY)

    def allow(self, url: str) -> bool:
        return self._parsed is None or self._parsed.can_fetch(url, self._agent)
