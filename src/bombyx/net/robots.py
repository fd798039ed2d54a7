"""robots.txt by RFC 9309."""

from bombyx.html.decoding import decode

MAX_ROBOTS_BYTES = 512 * 1024
MAX_CRAWL_DELAY = 600.0


def text_of(body: bytes) -> str:
    """The text of a robots.txt, without the last line if the size limit cut it."""
    if len(body) >= MAX_ROBOTS_BYTES:
        body = body.rpartition(b"\n")[0]  # half a rule would be another rule
    return decode(body, "text/plain; charset=utf-8")[0]


class Rules:
    """What one robots.txt asks of one user agent: which URLs to leave alone, and `delay`, in seconds."""

    def __init__(self, text: str, agent: str) -> None:
        self._agent = agent
        self._parsed = None
        self.delay = 0.0
        if text:
            from protego import Protego

            self._parsed = Protego.parse(text)
            self.delay = min(max(0.0, self._parsed.crawl_delay(agent) or 0.0), MAX_CRAWL_DELAY)

    def allow(self, url: str) -> bool:
        """Whether the agent may fetch this URL."""
        return self._parsed is None or self._parsed.can_fetch(url, self._agent)
