"""From a page's hrefs to the URLs that are worth following."""

import re
from collections.abc import Iterable

from bombyx.base import urls

Patterns = str | re.Pattern[str] | Iterable[str | re.Pattern[str]] | None
Table = dict[str, str]

UNUSABLE = "unusable"
_UNWANTED = "unwanted"
_MAX_REMEMBERED_BYTES = 8 * 2**20
_BLANK = "".join(map(chr, range(33)))
_NOT_PAGES = frozenset(
    """
    7z apk bz2 deb dmg exe gz iso jar msi rar rpm tar tgz whl xz zip zst
    avif bmp eps gif heic ico jpeg jpg png psd svg tif tiff webp
    aac flac m4a mid mp3 oga ogg opus wav wma 3gp avi flv m4v mkv mov mp4 mpeg mpg ogv webm wmv
    doc docx epub odp ods odt pdf ppt pptx xls xlsx css eot otf ttf woff woff2
    """.split()  # noqa: SIM905
)


class _Memo:
    """Links already resolved and judged, by the part of the base URL that they depend on."""

    def __init__(self) -> None:
        self._tables: dict[tuple[str, str, str | None], tuple[Table, Table]] = {}
        self.size = 0

    def tables(self, folder: str, encoding: str, pages_on: str | None) -> tuple[Table, Table]:
        """Two tables from href to URL: one for every page of the site, and one for the pages in `folder`."""
        if self.size > _MAX_REMEMBERED_BYTES:
            self._tables, self.size = {}, 0
        if (tables := self._tables.get((folder, encoding, pages_on))) is None:
            site = folder[: folder.find("/", 8)]
            by_site = self._tables.setdefault((site, encoding, pages_on), ({}, {}))[0]
            tables = self._tables[folder, encoding, pages_on] = (by_site, {})
            self.size += 2 * len(folder) + 800
        return tables


_memo = _Memo()


class Resolver:
    """Makes each href of one page a URL with no fragment, or UNUSABLE.

    Most links on a page also stand on the pages around it, so most are one dictionary look-up.
    With `pages_on`, a host or "*", what is no page of that host is _UNWANTED.
    """

    __slots__ = ("_base", "_by_folder", "_by_page", "_by_site", "_encoding", "_pages_on")

    def __init__(self, base: str, encoding: str, pages_on: str | None = None) -> None:
        self._base, self._encoding, self._pages_on = base, encoding, pages_on
        # Written in full, so that the last slash is one of the path: a base may be given as "https://a.test".
        path = (urls.join(base, "") or "").partition("?")[0]
        self._by_site, self._by_folder = _memo.tables(path[: path.rfind("/") + 1], encoding, pages_on)
        self._by_page: Table = {}

    def one(self, href: str) -> str:
        """The URL for one href, which must have no fragment."""
        return self._by_folder.get(href) or self._by_site.get(href) or self._new(href)

    def all(self, hrefs: list[str]) -> list[str]:
        """The URL for each href."""
        if "#" in "".join(hrefs):
            # Links that differ in their fragment alone share an entry. The "#" itself stays for now:
            # in "a #b" the space is part of the path, where in "a " it would be trimmed.
            hrefs = [href[: href.find("#") + 1] or href for href in hrefs]
        by_folder, by_site = self._by_folder, self._by_site
        return [by_folder.get(href) or by_site.get(href) or self._new(href) for href in hrefs]

    def _new(self, href: str) -> str:
        if href in self._by_page:
            return self._by_page[href]
        url = urls.usable((urls.join(self._base, href, self._encoding) or "").removesuffix("#")) or UNUSABLE
        if self._pages_on and url is not UNUSABLE and not _is_page(url, self._pages_on):
            url = _UNWANTED
        if href.startswith(("/", "http://", "https://")):
            self._by_site[href] = url
        elif ":" in href or href.lstrip(_BLANK)[:1] in "?#":
            # "", "?a" and "http:?a" keep the page's own path, so no other page can use the result.
            self._by_page[href] = url
        else:
            self._by_folder[href] = url
        _memo.size += len(href) + len(url) + 150
        return url


def _is_page(url: str, host: str) -> bool:
    """Whether it is on the host, and by its name no media, office or archive file."""
    # If the last segment has no dot, this takes in a slash, and so is none of the listed suffixes.
    suffix = url.partition("?")[0].rpartition(".")[2]
    return suffix.lower() not in _NOT_PAGES and (host == "*" or host == urls.host_of(url))


def pages(base: str, hrefs: list[str], encoding: str, host: str) -> tuple[list[str], int]:
    """The distinct pages of `host`, or of any for "*", that the hrefs lead to; and how many are unusable."""
    distinct = dict.fromkeys(resolved := Resolver(base, encoding, host).all(hrefs))
    distinct.pop(_UNWANTED, None)
    unusable = resolved.count(UNUSABLE) if distinct.pop(UNUSABLE, 0) is None else 0
    return list(distinct), unusable


def usable(resolved: list[str]) -> tuple[list[str], int]:
    """Those that are not UNUSABLE, and how many are."""
    unusable = resolved.count(UNUSABLE)
    return [url for url in resolved if url != UNUSABLE] if unusable else resolved, unusable


def matching(candidates: list[str], allow: Patterns, deny: Patterns) -> list[str]:
    """The URLs in which an `allow` pattern (if there is one) is found, and no `deny` pattern."""
    for patterns, wanted in ((allow, True), (deny, False)):
        if patterns:
            listed = [patterns] if isinstance(patterns, str | re.Pattern) else patterns
            found = {url for pattern in listed for url in filter(re.compile(pattern).search, candidates)}
            candidates = [url for url in candidates if (url in found) is wanted]
    return candidates
