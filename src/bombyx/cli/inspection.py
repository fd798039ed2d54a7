"""What can be had from a page, and the `scrape` options that get the best of it."""

from __future__ import annotations

import dataclasses
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from bombyx.base import urls
from bombyx.base.errors import BombyxError, ConfigError, HttpError
from bombyx.base.system import run_loop
from bombyx.cli.readers import asking_for_json
from bombyx.cli.scrape_options import Options
from bombyx.html import pagers
from bombyx.html.records import json_data
from bombyx.html.records.paging import selector_of
from bombyx.html.records.suggestion import Suggestion
from bombyx.html.records.survey import MOST, Survey, better, in_json
from bombyx.http.paging.steps import Step, document_of
from bombyx.http.render import Render
from bombyx.http.response import HtmlResponse
from bombyx.notebook import fetch

UNKNOWN_URL = "http://localhost/"
"""That of a saved page which names none."""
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
    """What `--follow` would take to reach the next page."""
    next_url: str | None = None
    needs_follow: bool = False
    """Whether the API refuses a parameter that `--all-pages` would try before the right one."""
    button: tuple[str, str] | None = None
    """Where a script brings the rest of the list: the option `more` or `next`, and its selector."""
    total: int | None = None
    """How many rows the page says that the list has."""
    cursor: str | None = None
    """The JMESPath of an API's cursor or page number, where it is not known which parameter takes it."""
    is_json: bool = False
    needs_rendering: bool = False
    calls: list[Call] = dataclasses.field(default_factory=list)

    @cached_property
    def best(self) -> Suggestion | None:
        return better(next(iter([*self.records, *self.tables]), None), self.in_scripts)

    @property
    def doubts(self) -> list[str]:
        """Why the best suggestion may not be what a person wants."""
        doubts = [self.best and self.best.doubt]
        if self.best and self.best.option != "json" and self.needs_rendering:
            doubts.append("the page's scripts may make its real list. Try --render.")
        return [doubt for doubt in doubts if doubt]

    def options(self, suggestion: Suggestion, given: Options) -> Options:
        """The given options, with those added that scrape this suggestion from this page and the next ones."""
        chosen: dict[str, Any] = {
            suggestion.option: suggestion.each,
            "field": [*(f"{name}={source}" for name, source in suggestion.fields.items()), *given.field],
        }
        if self.needs_follow and not given.follow:
            chosen["follow"] = [self.next]
        elif not (given.follow or given.under):
            chosen["all_pages"] = True
        if self.button and self.response.request.render and not (given.more or given.next):
            chosen[self.button[0]] = self.button[1]
        return dataclasses.replace(given, **chosen)


def saved(path: Path) -> HtmlResponse:
    """A page or an API's answer from a file. Its URL is the one that it names as its own, if any."""
    try:
        body = path.read_bytes()
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    page = HtmlResponse(UNKNOWN_URL, body=body)
    noted = re.search(rb"<!-- saved from url=\(\d+\)(\S+)", body[:2000])
    named = (
        noted and noted[1].decode(errors="replace"),
        page.attr_from("link[rel=canonical]", "href"),
        page.attr_from("meta[property='og:url']", "content"),
    )
    return HtmlResponse(
        next((url for each in named if (url := urls.normalize(each or ""))), UNKNOWN_URL), body=body
    )


def get(url: str, render: Render | None, settings: dict[str, Any]) -> HtmlResponse:
    """The page. Of a rendered one it is the first take, with every answer to its scripts captured."""
    return run_loop(
        fetch(url, render=render and dataclasses.replace(render, capture=".", next=None), **settings)
    )


def look_at(response: HtmlResponse, like: str | None, settings: dict[str, Any] | None) -> Findings:
    """Search a response. With `like`, only records, tables and lists that hold that text count.

    With `settings`, an API's next page is fetched, to learn which parameter takes its cursor.
    """
    if (document := document_of(response)) is not None:
        found = Findings(response, list(islice(in_json(document, like), MOST)), is_json=True)
        return _with_json_paging(found, document, settings)
    if b"\0" in response.body[:1024] and not response.looks_like_html and "xml" not in response.content_type:
        raise HttpError(
            f"this is no page, but a file ({response.content_type or 'of no stated type'}).", "not_html"
        )
    survey = Survey(response.body, response.content_type, response.url)
    records = list(islice(survey.records(like), MOST))
    found = Findings(
        response,
        records,
        list(islice(survey.tables(like), MOST)),
        survey.scripts,
        list(islice(survey.in_scripts(like), MOST)),
        needs_rendering=_needs_rendering(response, records, like),
        calls=list(filter(None, map(_call, response.captured))),
    )
    # An API may show browsers a page of its own, as Django REST framework does.
    if settings is not None and (request := asking_for_json(response)):
        shows_json = any('": ' in block for block in response.select_texts("pre"))
        settings = settings | {"headers": dict(request.headers), "retries": 0}
        with suppress(BombyxError):
            if shows_json or not found.best or found.best.doubt:
                api = look_at(get(response.url, None, settings), like, settings)
                if api.is_json and api.best:
                    return api
    return _with_paging(found)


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


def _with_paging(found: Findings) -> Findings:
    response, best, page = found.response, found.best, found.response._page
    step = (
        Step(response, best.rows, found.scripts)
        if best and best.option == "json"
        else Step(response, best.rows if best else None)
    )
    ways, total = step.ways()[0], step.total(loosely=True)
    link, button = pagers.next_link(page), None if ways else pagers.next_button(page)
    clicked = button and selector_of(button[0], page)
    return dataclasses.replace(
        found,
        next=link and selector_of(link[0], page),
        next_url=ways[0][0] if ways else None,
        button=("more" if button[1] else "next", clicked) if button and clicked else None,
        total=total and total.rows,
    )


def _with_json_paging(found: Findings, document: Any, settings: dict[str, Any] | None) -> Findings:
    if (best := found.best) is None:
        return found
    step = Step(found.response, best.rows, document)
    (ways, is_sure), total = step.ways(), step.total(loosely=True)
    found, asked = dataclasses.replace(found, total=total and total.rows), _parameters(found.response.url)
    if step.facts and (link := step.facts.link()):
        return dataclasses.replace(found, next=json_data.path_of(document, link), next_url=ways[0][0])
    path, is_strict = None, False
    # An answer does not say which parameter takes its cursor, so see which of the usual ones gives other rows.
    for url, _ in ways:
        name, value = next(iter(_parameters(url) - asked), ("", ""))
        path = json_data.path_of(document, value) or (
            json_data.path_of(document, int(value)) if value.isdecimal() else None
        )
        rows = [{}] if settings is None or len(ways) == 1 else _rows_at(url, best.each, settings)
        is_strict |= rows is None
        if rows and rows[0] not in best.rows:
            follow = path and f"{name}={path}"
            return dataclasses.replace(
                found, next=follow, next_url=url, needs_follow=is_strict and bool(follow)
            )
    return dataclasses.replace(found, cursor=path if is_sure else None)


def _parameters(url: str) -> set[tuple[str, str]]:
    return set(parse_qsl(urlsplit(url).query))


def _rows_at(url: str, path: str, settings: dict[str, Any]) -> list[dict[str, Any]] | None:
    """None if the API refuses the request."""
    try:
        lists = json_data.lists(document_of(get(url, None, settings | {"retries": 0})))
    except BombyxError:
        return None
    return next((other.rows for other in lists if other.each == path), [])


def _call(answer: HtmlResponse) -> Call | None:
    if (document := document_of(answer)) is None:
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
