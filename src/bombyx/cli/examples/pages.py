"""Fetching the pages to learn from, as a crawl would."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

from bombyx.cli.scrape import Scrape
from bombyx.cli.scrape_options import Options
from bombyx.engine.run import plan_for, run_blocking
from bombyx.html.examples.places import Specimen
from bombyx.http.request import Request
from bombyx.http.response import HtmlResponse
from bombyx.report import Failure, Report
from bombyx.spiders.spider import Spider

_ONWARD_PAGES = 25


class _Each(Spider):
    """Keeps the answer to each URL, or why there was none."""

    def __init__(self, pages: Pages, wanted: list[str]) -> None:
        self.pages, self.wanted = pages, wanted

    def start_requests(self) -> Iterator[Request]:
        render = self.pages.given.rendering()
        for url in self.wanted:
            first_take = render and dataclasses.replace(render, next=None)
            yield Request(
                url, render=first_take, cb_kwargs={"url": url}, errback=self.failed, dont_filter=True
            )

    def parse(self, response: HtmlResponse, url: str = "") -> None:
        self.pages.responses[url] = response

    def failed(self, failure: Failure) -> None:
        assert failure.request is not None
        self.pages.failures[failure.request.cb_kwargs["url"]] = failure.message


class _Onward(Scrape):
    """Keeps the first pages that a sitemap or links lead to."""

    found: list[HtmlResponse]

    def parse(self, response: HtmlResponse, *arguments: Any, **named: Any) -> Any:
        self.found.append(response)
        return super().parse(response, *arguments, **named)


def _specimen(response: HtmlResponse) -> Specimen:
    return Specimen(response.body, response.content_type, response.url)


class Pages:
    """Owns the pages that have been fetched so far, by the URL that was asked for."""

    def __init__(self, given: Options, settings: dict[str, Any]) -> None:
        self.given = given
        self._settings: dict[str, Any] = settings | {"min_items": 0}
        self.responses: dict[str, HtmlResponse] = {}
        self.failures: dict[str, str] = {}
        self._specimens: dict[str, Specimen] = {}

    def _crawl(self, spider: Spider, **more: Any) -> Report:
        ending = run_blocking(plan_for(spider, None, self._settings | more))
        if ending.error:
            raise ending.error
        if ending.report.signal:
            raise KeyboardInterrupt
        return ending.report

    def get(self, wanted: Iterable[str]) -> dict[str, Specimen]:
        """Those of the pages that can be had. `failures` has the reason for each of the others."""
        wanted = list(dict.fromkeys(wanted))
        if new := [url for url in wanted if url not in self._specimens and url not in self.failures]:
            report = self._crawl(_Each(self, new))
            for url in new:
                if url in self.responses:
                    self._specimens[url] = _specimen(self.responses[url])
                else:
                    why = ", ".join(report.skipped) or next(iter(report.problems), report.reason)
                    self.failures.setdefault(url, f"it was not fetched ({why})")
        return {url: self._specimens[url] for url in wanted if url in self._specimens}

    def onward(self) -> list[Specimen]:
        """Some of the pages that the crawl will reach by itself."""
        given = self.given
        if (
            not (given.sitemap or given.follow or given.under)
            or not (given.url or given.urls)
            or given.urls == "-"
        ):
            return []
        spider = _Onward(**dataclasses.asdict(dataclasses.replace(given, field=())))
        spider.found = []
        self._crawl(spider, max_pages=_ONWARD_PAGES)
        return list(map(_specimen, sorted(spider.found, key=lambda response: response.url)))
