"""Reading `<meta http-equiv=refresh>`, and the Refresh header that it stands for."""

import re
from typing import NamedTuple

from turbohtml import Node

_AT_ONCE_SECONDS = 1
_SOON_SECONDS = 30
_SHORT_PAGE_BYTES = 8 * 1024
_MOST_HEAD_BYTES = 32 * 1024

_TAG = re.compile(rb"""-(?i:equiv\s*=\s*["']?refresh)""")
_BODY = re.compile(rb"<body")
_DIRECTIVE = re.compile(
    r"""\s*+(?=[\d.])(\d*+)[\d.]*+(?:$|[\s;,]\s*[;,]?\s*(?:url\s*=\s*)?(?:"([^"]*)|'([^']*)|(.*)))""",
    re.I | re.S | re.A,
)


class Refresh(NamedTuple):
    """A refresh that leads on soon. A slower one is a timer, which reloads the news or ends an idle session."""

    href: str
    """Where it leads; "" for the page itself."""
    at_once: bool
    """Whether it leaves no time to read the page."""


def may_be_in(body: bytes | memoryview) -> bool:
    """Whether a page is worth parsing for a refresh.

    Every page is asked, so a long one is searched only where the tag belongs, in its head.
    """
    end = len(body)
    if end > _SHORT_PAGE_BYTES:
        head_end = _BODY.search(body, 0, _MOST_HEAD_BYTES)
        end = head_end.end() + 512 if head_end else _MOST_HEAD_BYTES
    return _TAG.search(body, 0, end) is not None


def parse(directive: str) -> Refresh | None:
    """What a directive such as "0; url=/home" asks for, read as the HTML standard says."""
    found = _DIRECTIVE.match(directive)
    if found is None or (seconds := float(found[1] or 0)) > _SOON_SECONDS:
        return None
    return Refresh(found[2] or found[3] or found[4] or "", seconds <= _AT_ONCE_SECONDS)


def of_page(document: Node) -> Refresh | None:
    """The page's refresh, as a browser that runs scripts sees it."""
    for tag in document.select("meta[http-equiv=refresh i]"):
        if tag.closest("noscript, template") is None and _DIRECTIVE.match(
            content := tag.attr("content") or ""
        ):
            return parse(content)
    return None
