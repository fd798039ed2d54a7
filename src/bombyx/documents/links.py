"""The links and images in a document's Markdown, under the rules for those of a page."""

import re

from bombyx.base import urls

_CODE = r"(?P<ticks>`++)(?:(?:[^`]++|(?!(?P=ticks)(?!`))`++){0,100}+(?P=ticks))?"
_TARGET = r"\((?:<(?P<wrapped>(?:\\.|[^<>\\\n])*+)>|(?P<bare>(?:\\.|[^\s()\\])*+))\)"
_TEXT = r"(?:\\.|`++[^`\n]{1,500}+`++|[^\[\]\\]|!?\[(?:\\.|[^\[\]\\])*+\])*+"
_LINK = re.compile(rf"\\.|{_CODE}|(?P<image>!?)\[(?P<text>{_TEXT})\]{_TARGET}", re.S)
"""Escapes and code are matched to be skipped."""


def tidy(markdown: str, base: str, links: bool, images: bool) -> str:
    """Each target is made absolute. A link that is not wanted, or leads to a script or a local file, is text."""

    def rewritten(found: re.Match[str]) -> str:
        if found["text"] is None:
            return found[0]
        text, href = _LINK.sub(rewritten, found["text"]), found["wrapped"] or found["bare"] or ""
        url = href if href.startswith("#") else urls.join(base, href) or ""
        if found["image"] and not images:
            return ""
        if not (links or found["image"]) or not url.startswith(("http:", "https:", "mailto:", "tel:", "#")):
            return text
        return f"{found['image']}[{text}]({f'<{url}>' if found['wrapped'] else url})"

    return _LINK.sub(rewritten, markdown) if "](" in markdown else markdown
