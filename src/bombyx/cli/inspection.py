"""What can be had from a page, and the `scrape` options that get the best of it."""

from __future__ import annotations

import dataclasses
import re
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

from bombyx.base import urls
from bombyx.base.errors import BombyxError, HttpError
from bombyx.base.system import run_loop
from bombyx.cli.scrape_options import EDITION, Options
from bombyx.html.records import json_data
from bombyx.html.records.suggestion import Suggestion
from bombyx.html.records.survey import Survey, in_json
from bombyx.http.render import Render
from bombyx.http.response import HtmlResponse
from bombyx.notebook import fetch

_MOST = 5
_LITTLE_TEXT = 200
_APP_ROOTS = "#root, #app, #__next, #__nuxt, app-root"


@dataclass(frozen=True)
class Call:
    """A request that a rendered page made, and the best list in the JSON that it got."""

    method: str
    url: str
    best: Suggestion | None


@dataclass(frozen=True)
class Findings:
    """All that one look at a page has found."""

    response: HtmlResponse
    records: list[Suggestion]
    """Best first. For an API's answer, its lists."""
    tables: list[Suggestion] = dataclasses.field(default_factory=list)
    scripts: dict[str, Any] = dataclasses.field(default_factory=dict)
    """The JSON in the page's scripts, as `--json` sees it."""
    in_scripts: list[Suggestion] = dataclasses.field(default_factory=list)
    next: str | None = None
    """What `--follow` takes to reach the next page."""
    next_url: str | None = None
    cursor: str | None = None
    """The JMESPath of an API's cursor or page number, where it is not known which parameter takes it."""
    is_json: bool = False
    needs_rendering: bool = False
    calls: list[Call] = dataclasses.field(default_factory=list)

    @property
    def best(self) -> Suggestion | None:
        return next(iter([*self.records, *self.tables, *self.in_scripts]), None)

    def options(self, suggestion: Suggestion, given: Options) -> Options:
        """The given options, with those added that scrape this suggestion from this page and the next ones."""
        # The next link of a page is a selector, which --json has no use for.
        can_follow = self.next and (suggestion.option != "json" or self.is_json)
        chosen: dict[str, Any] = {
            suggestion.option: suggestion.each,
            "field": [*(f"{name}={source}" for name, source in suggestion.fields.items()), *given.field],
            "follow": given.follow or ([self.next] if can_follow and not given.next else []),
        }
        return dataclasses.replace(given, **chosen, edition=EDITION)


def get(url: str, render: Render | None, settings: dict[str, Any]) -> HtmlResponse:
    """The page. Of a rendered one it is the first take, with every answer to its scripts captured."""
    return run_loop(
        fetch(url, render=render and dataclasses.replace(render, capture=".", next=None), **settings)
    )


def look_at(response: HtmlResponse, like: str | None, settings: dict[str, Any]) -> Findings:
    """Search a response. With `like`, only records, tables and lists that hold that text count."""
    if (document := _json(response)) is not None:
        return _with_paging(
            Findings(response, list(islice(in_json(document, like), _MOST)), is_json=True), document, settings
        )
    if b"\0" in response.body[:1024] and not response.looks_like_html and "xml" not in response.content_type:
        raise HttpError(
            f"this is no page, but a file ({response.content_type or 'of no stated type'}).", "not_html"
        )
    survey = Survey(response.body, response.content_type, response.url)
    records = list(islice(survey.records(like), _MOST))
    following, next_url = survey.next_page() or (None, None)
    return Findings(
        response,
        records,
        list(islice(survey.tables(like), _MOST)),
        survey.scripts,
        list(islice(survey.in_scripts(like), _MOST)),
        following,
        next_url,
        needs_rendering=_needs_rendering(response, records, like),
        calls=list(filter(None, map(_call, response.captured))),
    )


def _json(response: HtmlResponse) -> Any:
    try:
        return response.json()
    except HttpError:
        return None


def _needs_rendering(response: HtmlResponse, records: list[Suggestion], like: str | None) -> bool:
    """Whether the page runs scripts, and lacks what a person would see there."""
    if response.request.render or not response.select_first("script:not([type*=json i])"):
        return False
    if records and (like or len(records[0].rows) > 4):
        return False
    is_bare = len(response.text_from("main, [role=main]") or response.text_from("body")) < _LITTLE_TEXT
    return (
        bool(like) or (is_bare and not records) or any(not root.text for root in response.select(_APP_ROOTS))
    )


def _with_paging(findings: Findings, document: Any, settings: dict[str, Any]) -> Findings:
    if findings.best is None or (found := json_data.next_value(document)) is None:
        return findings
    path, value = found
    if json_data.is_link(value):
        return dataclasses.replace(findings, next=path, next_url=findings.response.urljoin(value))
    # An answer does not say which parameter takes its cursor, so see which of the usual ones gives other rows.
    own = re.sub(r"(?i)^next_?", "", path.rpartition(".")[2])
    usual = ("cursor", "after", "page") if isinstance(value, str) else ("page", "offset", "cursor")
    for parameter in dict.fromkeys(filter(str.isidentifier, (own[:1].lower() + own[1:], *usual))):
        url = urls.with_params(findings.response.url, {parameter: value})
        with suppress(BombyxError):
            lists = json_data.lists(_json(get(url, None, settings | {"retries": 0})))
            rows = next((other.rows for other in lists if other.each == findings.best.each), None)
            if rows and rows[0] not in findings.best.rows:
                return dataclasses.replace(findings, next=f"{parameter}={path}", next_url=url)
    return dataclasses.replace(findings, cursor=path)


def _call(answer: HtmlResponse) -> Call | None:
    if (document := _json(answer)) is None:
        return None
    return Call(answer.request.method, answer.url, next(iter(json_data.lists(document)), None))


def sitemaps(response: HtmlResponse, settings: dict[str, Any]) -> list[str]:
    """The sitemaps that the site's robots.txt names, or else /sitemap.xml if that is one."""

    def text_at(path: str) -> str:
        try:
            return get(urls.join(response.url, path) or path, None, settings | {"retries": 0}).text
        except BombyxError:
            return ""

    if named := re.findall(r"(?im)^\s*sitemap\s*:\s*(\S+)", text_at("/robots.txt")):
        return [urls.join(response.url, url) or url for url in dict.fromkeys(named)]
    is_there = re.search(r"<(?:\w+:)?(?:urlset|sitemapindex)\b", text_at("/sitemap.xml")[:4096])
    return [urls.join(response.url, "/sitemap.xml") or ""] if is_there else []
