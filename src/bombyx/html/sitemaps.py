"""The URLs in a sitemap, a sitemap index, a feed, a robots.txt or a plain list."""

from __future__ import annotations

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from datetime import UTC, datetime
from html import unescape
from typing import NamedTuple

from bombyx.base.errors import HttpError
from bombyx.html import xml
from bombyx.html.decoding import decode

MAX_SITEMAP_BYTES = 64 * 2**20

_ROOT = re.compile(r"<(\w+:)?(?:urlset|sitemapindex|(?P<feed>rss|feed|RDF))[\s/>]", re.I)
_FEED_ENTRY = re.compile(r"<(item|entry)[\s>](.*?)(?:</\1\s*>|\Z)", re.S | re.I)
_FEED_LINK = re.compile(r"<link(\s[^<>]*)?>([^<]*)", re.I)
_ATTRIBUTE = re.compile(r"""(\w+)\s*=\s*["']([^"']*)""")
_GUID = re.compile(r"<guid(?![^<>]*false)[^<>]*>\s*(http[^<]*)", re.I)
_DATE = re.compile(r"<(?:\w+:)?(?:lastmod|updated|pubDate|date)\s*>([^<]*)", re.I)
_ROBOTS_LINE = re.compile(r"^[ \t]*sitemap[ \t]*:[ \t]*(\S+)", re.I | re.M)
_URL_LINE = re.compile(r"^[ \t]*(https?://.*)", re.I | re.M)


class Listed(NamedTuple):
    """One entry: its URL, whether that is another sitemap, and its date of change as written."""

    url: str
    is_sitemap: bool = False
    changed: str = ""

    def older_than(self, moment: datetime) -> bool:
        """True only if the date is known, and even its latest reading lies before `moment`."""
        from email.utils import parsedate_to_datetime

        text = self.changed.strip()
        if len(text) <= 10 and text[:4].isdigit():  # a year, month or day
            return text < moment.isoformat()[: len(text)]
        try:
            changed = datetime.fromisoformat(text) if text[4:5] == "-" else parsedate_to_datetime(text)
        except ValueError:
            return False
        return changed.replace(tzinfo=changed.tzinfo or UTC) < moment


def read(body: bytes, content_type: str) -> Iterator[Listed]:
    """The entries of a body, which may be gzipped. Raises HttpError if it is no kind of list."""
    text = decode(_unzipped(body), content_type)[0]
    if root := _ROOT.search(text, 0, 65_536):
        text = xml.tidy(text)
        return _feed(text) if root["feed"] else _sitemap(text, root[1] or "")
    text = "" if text.lstrip().startswith("<") else text.replace("\r", "\n")
    if sitemaps := _ROBOTS_LINE.findall(text):
        return (Listed(url, is_sitemap=True) for url in sitemaps)
    if _URL_LINE.search(text):
        return (Listed(line[1].strip()) for line in _URL_LINE.finditer(text))
    raise HttpError("this is no sitemap, feed or URL list, and it names no sitemap", "not_sitemap")


def _unzipped(body: bytes) -> bytes:
    if not body.startswith(b"\x1f\x8b"):
        return body
    try:
        body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(MAX_SITEMAP_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise HttpError(f"the sitemap's gzip data is damaged: {error}", "decoding") from None
    if len(body) > MAX_SITEMAP_BYTES:
        raise HttpError(f"the sitemap unpacks to more than {MAX_SITEMAP_BYTES:,} bytes", "too_large")
    return body


def _changed(entry: str) -> str:
    date = _DATE.search(entry)
    return date[1] if date else ""


def _sitemap(text: str, prefix: str) -> Iterator[Listed]:
    # An entry runs to the start of the next, so that a missing end tag loses nothing.
    start = rf"<{prefix}(url|sitemap)[\s>]"
    location = re.compile(rf"<{prefix}loc(?:\s[^<>]*)?>([^<]*)", re.I)
    for entry in re.finditer(rf"{start}(?:[^<]++|(?!{start})<)*+", text, re.I):
        for url in location.findall(entry[0]):
            if url := unescape(url).strip():
                yield Listed(url, entry[1].lower() == "sitemap", _changed(entry[0]))


def _feed(text: str) -> Iterator[Listed]:
    for entry in _FEED_ENTRY.finditer(text):
        links = [(dict(_ATTRIBUTE.findall(fields)), inner) for fields, inner in _FEED_LINK.findall(entry[2])]
        found = [
            link.get("href", inner) for link, inner in links if link.get("rel", "alternate") == "alternate"
        ]
        if url := next(filter(str.strip, found + _GUID.findall(entry[2])), None):
            yield Listed(unescape(url).strip(), changed=_changed(entry[2]))
