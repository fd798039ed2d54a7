"""A spider that takes its URLs from sitemaps."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import UTC, date, datetime
from typing import Any

from bombyx import meta_keys
from bombyx.base import urls
from bombyx.base.errors import ConfigError, Retry
from bombyx.html import sitemaps
from bombyx.http import hrefs
from bombyx.http.links import Links, leave_out
from bombyx.http.request import Request, RequestFields
from bombyx.http.response import HtmlResponse
from bombyx.spiders.spider import Spider
from bombyx.spiders.url_lists import read_urls

# Below any page's, so that pages are fetched before the next sitemap adds more of them.
_SITEMAP_PRIORITY = -1


class SitemapSpider(Spider):
    """Calls `parse` for each page that its sitemaps list."""

    sitemap_urls: Iterable[str] = ()
    """Sitemaps, sitemap indexes, feeds, plain URL lists, or robots.txt files that name sitemaps."""

    sitemap_rules: Mapping[str, str | Callable[..., Any]] = {}
    """A callback, or a method's name, for each regular expression. The first that is found in a URL decides.

    A page that matches none goes to `parse`. If the spider has no `parse`, it is skipped as `no_sitemap_rule`.
    """

    allow: hrefs.Patterns = None
    """Regular expressions. If there are any, a page's URL must match one."""
    deny: hrefs.Patterns = None
    """Regular expressions. A page whose URL matches one is left out."""
    since: datetime | date | str | None = None
    """Leave out pages last changed before this. Pages with no date are kept."""

    def start_requests(self) -> Iterator[Request | str]:
        """A request for each of `sitemap_urls`, and then for each of `start_urls`."""
        self._moment()  # these two raise for a bad value, before anything is fetched
        self._rules()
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

    def _rules(self) -> list[tuple[re.Pattern[str], Callable[..., Any]]]:
        rules = []
        try:
            for pattern, target in dict(self.sitemap_rules).items():  # Scrapy's list of pairs does as well
                name = target if isinstance(target, str) else getattr(target, "__name__", "")
                # A function named in the class's body is a method, and has yet to be bound.
                is_method = isinstance(target, str) or getattr(type(self), name, None) is target
                callback = getattr(self, name, None) if is_method else target
                if not callable(callback):
                    raise ConfigError(f"sitemap_rules: {target!r} is no method of {type(self).__name__}.")
                rules.append((re.compile(pattern), callback))
        except (TypeError, ValueError, re.error) as error:
            raise ConfigError(f"sitemap_rules must map regular expressions to callbacks: {error}") from None
        return rules

    def parse_sitemap(self, response: HtmlResponse) -> Iterator[Any]:
        """The callback for a sitemap: it follows the sitemaps and the wanted pages that `response` lists."""
        moment, pages = self._moment(), []
        entries, is_cut_short = sitemaps.read(response.body, response.content_type, response.url)
        if is_cut_short:  # to fail here would lose the entries that did come
            yield response.request.replace(callback=self._parse_whole_sitemap, dont_filter=True)
        for entry in entries:
            url = (entry.url and urls.join(response.url, entry.url)) or ""
            if entry.is_sitemap:
                yield response.follow(url or None, **self._as_sitemap())
            elif moment is None or not entry.older_than(moment):
                pages.append(urls.usable(url) or hrefs.UNUSABLE)
            else:
                leave_out("not_modified")
        template = Request(response.url, session=response.request.session)
        template.referer = response.url
        pages, unusable = hrefs.usable(pages)
        pages = hrefs.matching(pages, self.allow, self.deny)
        for pattern, callback in (rules := self._rules()):
            yield Links.like(template.with_callback(callback), list(filter(pattern.search, pages)), 0)
            pages = [url for url in pages if not pattern.search(url)]
        if rules and type(self).parse is Spider.parse:
            leave_out("no_sitemap_rule", len(pages))
            pages = []
        yield Links.like(template, pages, unusable)

    def _parse_whole_sitemap(self, response: HtmlResponse) -> Iterator[Any]:
        if sitemaps.read(response.body, response.content_type, response.url).is_cut_short:
            raise Retry("the sitemap breaks off in the middle, so pages are missing")
        return self.parse_sitemap(response)
