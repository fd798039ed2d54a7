"""The URLs in a sitemap, a sitemap index, a feed, a robots.txt or a plain list."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from datetime import UTC, datetime
from html import unescape
from typing import NamedTuple

from bombyx.base.errors import HttpError
from bombyx.html import feeds, xml
from bombyx.html.decoding import decode

MAX_SITEMAP_BYTES = 64 * 2**20

_ROOT = re.compile(r"<([\w.-]+:)?(urlset|(?P<index>sitemapindex)|(?P<feed>rss|feed|RDF))[\s/>]", re.I)
_WHOLE_ENTRY = re.compile(r"</(?:[\w.-]+:)?(?:url|sitemap|item|entry|channel)\s*>\s*\Z", re.I)
_BARE_URL = re.compile(r"<(?![\w.-]+:(?!url|sitemap|link))[^<>]*>\s*(https?://[^<]*)", re.I)
_DATE = re.compile(r"<(?:[\w.-]+:)?lastmod\s*>([^<]*)", re.I)
_DAY_OR_LONGER = re.compile(r"\d{4}(?:-\d\d){0,2}")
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
        is_period = _DAY_OR_LONGER.fullmatch(text)
        try:
            if text[:4].isdigit():
                changed = datetime.fromisoformat(f"{text}-01-01"[:10] if is_period else text)
            else:
                changed = parsedate_to_datetime(text)
        except (ValueError, OverflowError):
            return False
        if changed.year <= 1970:  # what programs write for a date that was never set
            return False
        if is_period:
            return text < moment.isoformat()[: len(text)]
        return changed.replace(tzinfo=changed.tzinfo or UTC) < moment


class Listing(NamedTuple):
    """The entries of one body, and whether it breaks off in the middle, as when its generator has crashed."""

    entries: Iterator[Listed]
    is_cut_short: bool = False


def read(body: bytes, content_type: str, url: str) -> Listing:
    """What the body at `url` lists. It may be gzipped. Raises HttpError if it is no kind of list."""
    text = decode(_unzipped(body), content_type)[0]
    if root := _ROOT.search(text, 0, 65_536):
        text = text[root.start() :]  # a browser that saves the file wraps it in a page
        if is_cut_short := _is_cut_short(text, (root[1] or "") + root[2]):  # half a URL names another page
            text = text[: text.rfind(">") + 1]
        if root["feed"]:
            entries = (Listed(link, changed=changed) for link, changed in feeds.entries(text, url))
            return Listing(entries, is_cut_short)
        return Listing(_sitemap(xml.tidy(text), root[1] or "", bool(root["index"])), is_cut_short)
    text = "" if text.lstrip().startswith("<") else text.replace("\r", "\n")
    if sitemaps := _ROBOTS_LINE.findall(text):
        return Listing(Listed(sitemap, is_sitemap=True) for sitemap in sitemaps)
    if _URL_LINE.search(text):
        return Listing(Listed(line[1].strip()) for line in _URL_LINE.finditer(text))
    raise HttpError("this is no sitemap, feed or URL list, and it names no sitemap", "not_sitemap")


def _is_cut_short(text: str, root: str) -> bool:
    """Whether the root neither ends nor is empty, and the text stops inside an entry."""
    end, tail = re.compile(rf"</{re.escape(root)}\s*>", re.I), text[-200:]
    # Nearly every sitemap is decided by its tail, which spares a search through it all.
    return not (
        end.search(tail) or _WHOLE_ENTRY.search(tail) or re.match(r"<[^>]*/>", text) or end.search(text)
    )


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


def _sitemap(text: str, prefix: str, is_index: bool) -> Iterator[Listed]:
    """Read with no tree, since a sitemap may be of 50 MB."""
    prefix = f"(?:{re.escape(prefix)})?"
    # An entry runs to the start of the next, so that a missing end tag loses nothing.
    start = rf"<{prefix}(url|sitemap)[\s>]"
    location = re.compile(rf"<{prefix}loc(?:\s[^<>]*)?>([^<]*)", re.I)
    for entry in re.finditer(rf"(?:{start}|\A<)(?:[^<]++|(?!{start})<)*+", text, re.I):
        date = _DATE.search(entry[0])
        is_sitemap = is_index or (entry[1] or "").lower() == "sitemap"
        for url in location.findall(entry[0]) or _BARE_URL.findall(entry[0])[:1]:
            if url := unescape(url).strip():
                yield Listed(url, is_sitemap, date[1] if date else "")
