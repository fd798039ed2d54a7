"""The spider behind `bombyx scrape`."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain
from typing import Any

from bombyx.base import urls
from bombyx.base.errors import ConfigError, HttpError
from bombyx.base.items import unique_name
from bombyx.cli.corpus import Corpus
from bombyx.cli.paging import paged
from bombyx.cli.readers import Columns, Found, count_unreadable, reader_for
from bombyx.cli.scrape_options import Options
from bombyx.cli.subjects import Subject
from bombyx.config import RunConfig
from bombyx.html.records.fields import Field
from bombyx.http.links import Links
from bombyx.http.request import Request
from bombyx.http.response import HtmlResponse
from bombyx.spiders import url_lists
from bombyx.spiders.context import current_fetch
from bombyx.spiders.sitemap import SitemapSpider

_GONE = frozenset(
    {"http_404", "http_410", "soft_404", "gate", "robots", "offsite", "private_address", "unusable_link"}
)
"""Why a detail page may be out of reach for good. Its row is then given without it."""


class Scrape(SitemapSpider):
    """Starts where the options say, and joins each row that its reader finds to its detail page and its list row."""

    def __init__(self, **arguments: Any) -> None:
        self.options = options = Options(**arguments)
        options.check()
        self.reader = reader_for(options)
        self.details = Columns(list(map(Field.parse, options.detail_field)))
        self.subject = Subject(options) if options.product or options.article else None
        self.render = options.rendering()
        self.allow, self.deny = options.allowed(), options.deny
        self.corpus = Corpus(options) if options.files() else None

    def configure(self, config: RunConfig) -> RunConfig:
        if self.options.download_to:
            from bombyx.spiders.downloads import check_folder  # most crawls never need it

            check_folder(self.options.download_to)
        return self.corpus.configure(config) if self.corpus else config

    def start_requests(self) -> Iterator[Request]:
        given = (url_lists.Listed(url, {}) for url in url_lists.read_lines(self.options.url))
        url = None
        listed = (each for each in self.options.listed() if not self.options.denies(each.url))
        for url, columns in chain(given, listed):
            if self.options.sitemap:
                yield self._sitemap_request(url)
            elif columns:  # two rows of a list may share a URL, and each must come out
                yield Request(url, render=self.render, cb_kwargs={"listed": columns}, dont_filter=True)
            else:
                yield Request(url, render=self.render)
        if url is None:
            raise ConfigError(f"the URL list {self.options.urls} is empty.")

    def _sitemap_request(self, url: str) -> Request:
        if re.search(
            r"(?i)sitemap|\b(?:feeds?|rss|atom)\b|\.(?:xml|gz|txt)$", re.sub(r"^\w+://[^/]*", "", url)
        ):
            return Request(url, callback=self.parse_sitemap).with_allow_non_html()
        robots = urls.join(url, "/robots.txt") or url
        return Request(robots, callback=self.parse_robots, allow_status=range(400, 500)).with_allow_non_html()

    def parse_robots(self, response: HtmlResponse) -> Iterator[Any]:
        if response.status_ok and re.search(r"(?im)^\s*sitemap\s*:\s*\S", response.text):
            yield from self.parse_sitemap(response)
        else:
            yield response.follow("/sitemap.xml", callback=self.parse_sitemap).with_allow_non_html()

    def parse_sitemap(self, response: HtmlResponse) -> Iterator[Any]:
        for found in super().parse_sitemap(response):
            is_pages = self.render and isinstance(found, Links)
            yield [request.replace(render=self.render) for request in found] if is_pages else found

    def parse(self, response: HtmlResponse, listed: dict[str, Any] | None = None) -> Any:
        if self.corpus and self.corpus.is_document(response):
            return self._document(self.corpus, response, listed)
        found = paged(self.options, response, self.reader.read(response))
        if self.subject and not self.options.detail:
            rows = self.subject.rows(response, found.rows[0] if self.options.field else {})
            found = found._replace(rows=rows, files=list(found.files) * len(rows))
        if self.corpus:
            found.onward.extend(self.corpus.links(response, bool(found.rows)))
        return (self._with_files if found.files else self._results)(response, found, listed)

    async def _document(self, corpus: Corpus, response: HtmlResponse, listed: dict[str, Any] | None) -> Any:
        return [_joined(row, listed) for row in await corpus.rows(response)]

    async def _with_files(self, response: HtmlResponse, found: Found, listed: dict[str, Any] | None) -> Any:
        from bombyx.cli.downloading import with_files

        found = await with_files(response, found, self.options, self.parse_files, listed)
        return self._results(response, found, listed)

    async def parse_files(
        self, response: HtmlResponse, waiting: list[Any], listed: dict[str, Any] | None
    ) -> Any:
        from bombyx.cli.downloading import once_more

        return self._results(response, await once_more(response, waiting, self.options), listed)

    def _results(self, response: HtmlResponse, found: Found, listed: dict[str, Any] | None) -> Any:
        if self.options.detail:
            return self._with_details(response, found, listed)
        return chain([_joined(row, listed) for row in found.rows] if listed else found.rows, found.onward)

    async def _with_details(
        self, response: HtmlResponse, found: Found, listed: dict[str, Any] | None
    ) -> list[Any]:
        # `fetch`, and not a request for each: the engine may skip a request, and its row would go with it.
        pages = {url: row for url, row in zip(found.details, found.rows, strict=True) if url}
        tasks = [asyncio.ensure_future(self._detail(response, url, row)) for url, row in pages.items()]
        try:
            details = dict(zip(pages, await asyncio.gather(*tasks), strict=True))
        finally:
            for task in tasks:
                task.cancel()
        results: list[Any] = []
        for row, url in zip(found.rows, found.details, strict=True):
            detail = details.get(url or "")
            if isinstance(detail, Request):  # it now fails alone, and --retry-failed can bring its row
                results.append(detail.replace(cb_kwargs={"row": row, "listed": listed}))
            else:
                results.append(self._whole(response, row, detail, listed))
        return results + found.onward

    def _whole(
        self,
        response: HtmlResponse,
        row: dict[str, Any],
        detail: dict[str, Any] | None,
        listed: dict[str, Any] | None,
    ) -> dict[str, Any]:
        if detail is None:
            count_unreadable(response, "detail_page")
            detail = dict.fromkeys([*(self.subject.names if self.subject else ()), *self.details.names])
        if self.subject and self.options.each and not self.options.field:
            row = {}  # the list's URL and the card's text would only take the names of better columns
        return _joined(_joined(row, detail), listed)

    def _read_detail(self, page: HtmlResponse) -> dict[str, Any] | None:
        """The page's fields, or None if it says that it is not found."""
        fields = self.reader.detail(page, self.details) if self.details.names else {}
        try:
            return self.subject.columns(page) | fields if self.subject else fields
        except HttpError as error:
            if error.reason not in _GONE:
                raise
            return None

    async def _detail(
        self, response: HtmlResponse, url: str, row: dict[str, Any]
    ) -> dict[str, Any] | Request | None:
        """The fields of the row's own page; None if it is gone; or a request to try it with, if it failed."""
        request = response.follow(url, render=bool(self.render))
        read = lru_cache(1)(self._read_detail)
        try:
            page = await current_fetch.get()(
                request,
                is_blank=lambda page: _is_blank(read(page), page, row),
            )
        except HttpError as error:
            if error.reason in _GONE:
                return None
            return request.replace(callback=self.parse_detail, dont_filter=True, allow_status=(404, 410))
        values = read(page)
        for reason, count in page.unreadable.items():
            count_unreadable(response, reason, count)
        return values

    def parse_detail(self, response: HtmlResponse, row: dict[str, Any], listed: dict[str, Any] | None) -> Any:
        detail = self._read_detail(response) if response.status_ok else None
        return self._whole(response, row, detail, listed)


def _is_blank(detail: dict[str, Any] | None, page: HtmlResponse, row: dict[str, Any]) -> bool:
    """Whether a detail page gave no value, and does not even name its row, as a page with nothing to add does."""
    if any(value not in (None, "", []) for name, value in (detail or {}).items() if name != "url"):
        return False
    return not any(type(value) is str and len(value) > 8 and value in page.text for value in row.values())


def _joined(row: dict[str, Any], more: dict[str, Any] | None) -> dict[str, Any]:
    """The row, and after it more columns. Where names clash, the later gets a number."""
    row = dict(row)
    for name, value in (more or {}).items():
        row[unique_name(name, row)] = value
    return row
