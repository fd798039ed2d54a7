"""Many requests that differ in their URL alone, and the filters that pick them."""

from __future__ import annotations

import re
from collections import UserList
from collections.abc import Iterable
from typing import Any, SupportsIndex

from bombyx import urls
from bombyx.request import Request

Patterns = str | re.Pattern[str] | Iterable[str | re.Pattern[str]] | None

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


class Link(Request):
    """What `follow` returns: a URL, and a template for the rest. It becomes a plain request once looked at."""

    def __init__(self, template: Request, url: str) -> None:
        self.url = self._resolved = url
        self.referer = template.referer
        self._template = template

    def untouched_template(self) -> Request | None:
        """The template, unless an attribute has been set since."""
        is_same = (
            len(self.__dict__) == 4 and self.url is self._resolved and self.referer is self._template.referer
        )
        return self._template if is_same else None

    def _become_plain(self) -> None:
        own = self.__dict__
        del own["_resolved"]
        own.update(vars(own.pop("_template").replace()) | own)
        self.__class__ = Request  # type: ignore[assignment]

    def __getattr__(self, name: str) -> Any:
        self._become_plain()
        return getattr(self, name)

    def __eq__(self, other: object) -> bool:
        self._become_plain()
        return self == other

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        self._become_plain()
        return self.__reduce_ex__(protocol)


class Links(UserList[Request]):
    """A list of requests, as `follow_css` and `follow_links` return it.

    Most links of a page were seen before, so a list that is yielded untouched reaches the engine
    as bare URLs. The requests are only made for code that looks at them.
    """

    template: Request | None = None
    """What the requests share; None once they have been made."""
    urls: list[str]
    unusable = 0

    @classmethod
    def like(cls, template: Request, resolved: list[str]) -> Links:
        links = cls.__new__(cls)
        links.template = template
        links.unusable = resolved.count(UNUSABLE)
        links.urls = [url for url in resolved if url != UNUSABLE] if links.unusable else resolved
        return links

    def __getattr__(self, name: str) -> Any:
        if name != "data" or self.template is None:
            raise AttributeError(name)
        self.data = [self.template.replace(url) for url in self.urls]
        self.template = None
        return self.data

    def __copy__(self) -> Links:
        return self.copy()

    def __len__(self) -> int:
        return len(self.data if self.template is None else self.urls)

    def __iter__(self) -> Any:
        return iter(self.data)


class _Memo:
    """Links already resolved and judged, by the part of the base URL that they depend on.

    Most links on a page also stand on the pages around it, so most are one dictionary look-up.
    """

    def __init__(self) -> None:
        self._tables: dict[tuple[str, str, str | None], dict[str, str]] = {}
        self._size = 0

    def resolve(self, base: str, hrefs: list[str], encoding: str, pages_on: str | None = None) -> list[str]:
        """Each href as a URL with no fragment, or UNUSABLE.

        With `pages_on`, a host or "*", what is no page of that host is _UNWANTED.
        """
        if self._size > _MAX_REMEMBERED_BYTES:
            self._tables, self._size = {}, 0
        base = base.partition("#")[0]
        path = base.partition("?")[0]
        by_site = self._table(path[: path.find("/", 8)], encoding, pages_on)
        by_folder = self._table(path[: path.rfind("/") + 1], encoding, pages_on)
        by_page: dict[str, str] = {}

        def resolve_new(href: str) -> str:
            if "#" in href:  # the mark stays, or white space before it would be trimmed away
                href = href[: href.index("#") + 1]
                if known := by_site.get(href) or by_folder.get(href):
                    return known
            if href in by_page:
                return by_page[href]
            url = urls.usable((urls.join(base, href, encoding) or "").removesuffix("#")) or UNUSABLE
            if pages_on and url is not UNUSABLE and not _is_page(url, pages_on):
                url = _UNWANTED
            if href.startswith(("/", "http://", "https://")):
                by_site[href] = url
            elif ":" in href or href.lstrip(_BLANK)[:1] in "?#":
                # "", "?a" and "http:?a" keep the page's path.
                by_page[href] = url
            else:
                by_folder[href] = url
            self._size += len(href) + len(url) + 150
            return url

        return [by_site.get(href) or by_folder.get(href) or resolve_new(href) for href in hrefs]

    def _table(self, *key: Any) -> dict[str, str]:
        if (table := self._tables.get(key)) is None:
            table = self._tables[key] = {}
            self._size += len(key[0]) + 400
        return table


resolve = _Memo().resolve


def _is_page(url: str, host: str) -> bool:
    """Whether it is on the host, and by its name no media, office or archive file."""
    name = url.partition("?")[0].rpartition("/")[2]
    is_file = "." in name and name.rpartition(".")[2].lower() in _NOT_PAGES
    return not is_file and host in ("*", urls.host_of(url))


def pages(base: str, hrefs: list[str], encoding: str, host: str) -> list[str]:
    """The distinct pages of `host`, or of any for "*", that the hrefs lead to, with every UNUSABLE."""
    distinct = dict.fromkeys(resolved := resolve(base, hrefs, encoding, host))
    distinct.pop(_UNWANTED, None)
    return (
        [*distinct, *[UNUSABLE] * (resolved.count(UNUSABLE) - 1)] if UNUSABLE in distinct else list(distinct)
    )


def matching(candidates: list[str], allow: Patterns, deny: Patterns) -> list[str]:
    """The URLs in which an `allow` pattern (if there is one) is found, and no `deny` pattern."""
    for patterns, wanted in ((allow, True), (deny, False)):
        if patterns:
            listed = [patterns] if isinstance(patterns, str | re.Pattern) else patterns
            found = {url for pattern in listed for url in filter(re.compile(pattern).search, candidates)}
            candidates = [url for url in candidates if (url in found) is wanted]
    return candidates
