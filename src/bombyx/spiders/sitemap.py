"""A spider that takes its URLs from sitemaps."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from datetime import UTC, date, datetime
from typing import Any

from bombyx import meta_keys
from bombyx.base import urls
from bombyx.base.errors import ConfigError
from bombyx.html import sitemaps
from bombyx.http import hrefs
from bombyx.http.links import Links
from bombyx.http.request import Request, RequestFields
from bombyx.http.response import HtmlResponse
from bombyx.spiders.spider import Spider, read_urls

# Below any page's, so that pages are fetched before the next sitemap adds more of them.
_SITEMAP_PRIORITY = -1


class SitemapSpider(Spider):
    """Calls `parse` for each page that its sitemaps list."""

    sitemap_urls: Iterable[str] = ()
    """Sitemaps, sitemap indexes, feeds, plain URL lists, or robots.txt files that name sitemaps."""

    allow: hrefs.Patterns = None
    """Regular expressions. If there are any, a page's URL must match one."""
    deny: hrefs.Patterns = None
    """Regular expressions. A page whose URL matches one is left out."""
    since: datetime | date | str | None = None
    """Leave out pages last changed before this. Pages with no date are kept."""

    def start_requests(self) -> Iterator[Request | str]:
        """A request for each of `sitemap_urls`, and then for each of `start_urls`."""
        self._moment()
        for url in read_urls(self.sitemap_urls):
            yield Request(url, **self._as_sitemap())
        yield from super().start_requests()

    def _as_sitemap(self) -> RequestFields:
        meta = {meta_keys.ALLOW_NON_HTML: True}
        return {"callback": self.parse_sitemap, "priority": _SITEMAP_PRIORITY, "meta": meta}

    def _moment(self) -> datetime | None:
        if self.since is None:
            return None
        try:
            moment = datetime.fromisoformat(str(self.since))
        except ValueError:
            raise ConfigError(f"since must be a date such as 2026-01-31, not {self.since!r}.") from None
        return moment.replace(tzinfo=moment.tzinfo or UTC)

    def parse_sitemap(self, response: HtmlResponse) -> Iterator[Any]:
        """The callback for a sitemap: it follows the sitemaps and the wanted pages that `response` lists."""
        moment, pages = self._moment(), []
        for entry in sitemaps.read(response.body, response.content_type):
            url = urls.join(response.url, entry.url) or ""
            if entry.is_sitemap:
                yield response.follow(url, **self._as_sitemap())
            elif moment is None or not entry.older_than(moment):
                pages.append(urls.usable(url) or hrefs.UNUSABLE)
        template = Request(response.url, session=response.request.session)
        template.referer = response.url
        pages, unusable = hrefs.usable(pages)
        yield Links.like(template, hrefs.matching(pages, self.allow, self.deny), unusable)
