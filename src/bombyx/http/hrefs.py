"""From a page's hrefs to the URLs that are worth following."""

import re
from collections.abc import Iterable

from bombyx.base import urls
from bombyx.http.link_rules import reason_to_leave

Patterns = str | re.Pattern[str] | Iterable[str | re.Pattern[str]] | None
Table = dict[str, str]

UNUSABLE = "unusable"
_MAX_REMEMBERED_BYTES = 8 * 2**20
_BLANK = "".join(map(chr, range(33)))
_PLAIN_FOLDER = re.compile(r"https?://[\w.:-]++(?:/[\w-][\w.%-]*+(?=/))*+/(?=(?:\w[\w.%-]*+)?(?:[?#]|\Z))")
"""It does not match where the text misleads, as in "https://a.test" or "https://a.test/b/.."."""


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


def _folder_of(base: str) -> str:
    """The URL up to the last slash of its path. Most pages have no new link, and so need no URL parsed."""
    if base.isascii() and (plain := _PLAIN_FOLDER.match(base)):
        return plain[0]
    path = (urls.join(base, "") or "").partition("?")[0]
    return path[: path.rfind("/") + 1]


class Resolver:
    """Makes each href of one page a URL with no fragment, or UNUSABLE.

    Most links on a page also stand on the pages around it, so most are one dictionary look-up.
    With `pages_on`, a site or "*", a link that `follow_links` leaves out on that site comes back
    as the reason, a space and the link. No URL has a space.
    """

    __slots__ = ("_base", "_by_folder", "_by_page", "_by_site", "_encoding", "_pages_on")

    def __init__(self, base: str, encoding: str, pages_on: str | None = None) -> None:
        self._base, self._encoding, self._pages_on = base, encoding, pages_on
        self._by_site, self._by_folder = _memo.tables(_folder_of(base), encoding, pages_on)
        self._by_page: Table = {}

    def one(self, href: str) -> str:
        """The URL for one href, which must have no fragment."""
        return self._by_folder.get(href) or self._by_site.get(href) or self._new(href)

    def all(self, hrefs: list[str], keep_routes: bool = False) -> list[str]:
        """The URL for each href. With `keep_routes`, a fragment such as "#/a" stays."""
        if "#" in "".join(hrefs):
            # Links that differ in their fragment alone share an entry. The "#" itself stays for now:
            # in "a #b" the space is part of the path, where in "a " it would be trimmed.
            hrefs = [
                href if keep_routes and urls.route_of(href) else href[: href.find("#") + 1] or href
                for href in hrefs
            ]
        by_folder, by_site = self._by_folder, self._by_site
        return [by_folder.get(href) or by_site.get(href) or self._new(href) for href in hrefs]

    def _new(self, href: str) -> str:
        if href in self._by_page:
            return self._by_page[href]
        url = urls.join(self._base, href, self._encoding) or ""
        url = urls.usable(url[:-1] if url.find("#") == len(url) - 1 else url) or UNUSABLE
        if self._pages_on and url is UNUSABLE:
            url = f"unusable_link {href}"
        elif self._pages_on and (reason := reason_to_leave(url, self._pages_on)):
            url = f"{reason} {url}"
        if href.startswith(("/", "http://", "https://")):
            self._by_site[href] = url
        elif ":" in href or href.lstrip(_BLANK)[:1] in "?#":
            # "", "?a" and "http:?a" keep the page's own path, so no other page can use the result.
            self._by_page[href] = url
        else:
            self._by_folder[href] = url
        _memo.size += len(href) + len(url) + 150
        return url


def sort_out(judged: list[str]) -> tuple[list[str], dict[str, list[str]]]:
    """What a resolver with `pages_on` gave, each once: the URLs to follow, and the others by reason."""
    distinct = list(dict.fromkeys(judged))
    others: dict[str, list[str]] = {}
    if " " not in "".join(distinct):
        return distinct, others
    for entry in distinct:
        reason, space, link = entry.partition(" ")
        others.setdefault(reason if space else "", []).append(link or entry)
    return others.pop("", []), others


def usable(resolved: list[str]) -> tuple[list[str], int]:
    """Those that are not UNUSABLE, and how many are."""
    unusable = resolved.count(UNUSABLE)
    return [url for url in resolved if url != UNUSABLE] if unusable else resolved, unusable


def compiled(patterns: Patterns) -> list[re.Pattern[str]]:
    """One regular expression or many, as a list."""
    if not patterns:
        return []
    return [re.compile(one) for one in ([patterns] if isinstance(patterns, str | re.Pattern) else patterns)]


def matching(candidates: list[str], allow: Patterns, deny: Patterns) -> list[str]:
    """The URLs in which an `allow` pattern (if there is one) is found, and no `deny` pattern."""
    for patterns, wanted in ((allow, True), (deny, False)):
        if patterns:
            found = {url for pattern in compiled(patterns) for url in filter(pattern.search, candidates)}
            candidates = [url for url in candidates if (url in found) is wanted]
    return candidates
