"""Many requests that differ in their URL alone, and the filters that pick them."""

from __future__ import annotations

import re
from collections import UserList
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from bombyx import urls
from bombyx.request import Request

Patterns = str | re.Pattern[str] | Iterable[str | re.Pattern[str]] | None

_NOT_PAGES = frozenset(
    """
    7z apk bz2 deb dmg exe gz iso jar msi rar rpm tar tgz whl xz zip zst
    avif bmp eps gif heic ico jpeg jpg png psd svg tif tiff webp
    aac flac m4a mid mp3 oga ogg opus wav wma 3gp avi flv m4v mkv mov mp4 mpeg mpg ogv webm wmv
    doc docx epub odp ods odt pdf ppt pptx xls xlsx css eot otf ttf woff woff2
    """.split()  # noqa: SIM905
)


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
        links.urls = [url for url in resolved if url] if "" in resolved else resolved
        links.unusable = len(resolved) - len(links.urls)
        return links

    def __getattr__(self, name: str) -> Any:
        if name != "data" or self.template is None:
            raise AttributeError(name)
        self.data = [self.template.replace(url) for url in self.urls]
        self.template = None
        return self.data

    def __len__(self) -> int:
        return len(self.data if self.template is None else self.urls)

    def __iter__(self) -> Any:
        return iter(self.data)


@lru_cache(maxsize=8192)
def _page_host(url: str) -> str | None:
    """The URL's host, or None if its name says that it is a media, office or archive file."""
    return None if urls.path_of(url).rpartition(".")[2].lower() in _NOT_PAGES else urls.host_of(url)


def pages(candidates: list[str], host: str | None, allow: Patterns, deny: Patterns) -> list[str]:
    """The distinct URLs that look like pages, on `host` if one is given, and pass the patterns."""
    distinct = dict.fromkeys(candidates)
    if host is None:
        return matching(list(filter(_page_host, distinct)), allow, deny)
    return matching([url for url in distinct if _page_host(url) == host], allow, deny)


def matching(candidates: list[str], allow: Patterns, deny: Patterns) -> list[str]:
    """The URLs in which an `allow` pattern (if there is one) is found, and no `deny` pattern."""
    for patterns, wanted in ((allow, True), (deny, False)):
        if patterns:
            listed = [patterns] if isinstance(patterns, str | re.Pattern) else patterns
            found = {url for pattern in listed for url in filter(re.compile(pattern).search, candidates)}
            candidates = [url for url in candidates if (url in found) is wanted]
    return candidates
