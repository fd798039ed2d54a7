"""The spider behind `bombyx scrape`."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from bombyx.base.errors import ConfigError, SelectorError
from bombyx.html.element import HtmlElement
from bombyx.http.request import Request
from bombyx.http.response import HtmlResponse
from bombyx.spiders.spider import Spider, read_urls

_FIELD = re.compile(r"(?P<name>[^=\[]+)(?P<many>\[\])?=(?P<selector>.*?)(?:@(?P<attr>[\w:-]+))?", re.S)
_URL_ATTRIBUTES = frozenset({"href", "src", "action", "poster", "data-src"})


@dataclass(frozen=True)
class Field:
    name: str
    many: bool
    selector: str
    attr: str | None

    @classmethod
    def parse(cls, text: str) -> Field:
        if (parts := _FIELD.fullmatch(text)) is None:
            raise ConfigError(f"--field takes name=CSS or name=CSS@attribute, not {text!r}.")
        return cls(parts["name"].strip(), bool(parts["many"]), parts["selector"].strip(), parts["attr"])

    def read(self, scope: HtmlResponse | HtmlElement, response: HtmlResponse) -> Any:
        if self.many:
            values = (
                scope.select_attrs(self.selector, self.attr)
                if self.attr
                else scope.select_texts(self.selector)
            )
            return [response.urljoin(value) for value in values] if self.attr in _URL_ATTRIBUTES else values
        element = scope.select_first(self.selector) if self.selector else scope
        if not isinstance(element, HtmlElement):
            return None
        value = element.attr(self.attr) if self.attr else element.text
        return response.urljoin(value) if value and self.attr in _URL_ATTRIBUTES else value


class Scrape(Spider):
    def __init__(
        self,
        url: Sequence[str],
        urls: str | None,
        each: str | None,
        field: Sequence[str],
        follow: Sequence[str],
        markdown: bool,
        render: bool,
    ) -> None:
        if not url and urls is None:
            raise ConfigError("give a URL to start from, or --urls FILE.")
        self.given, self.file, self.each, self.follow = list(url), urls, each, list(follow)
        self.fields, self.markdown, self.render = [Field.parse(text) for text in field], markdown, render
        self._check()

    def _check(self) -> None:
        if self.markdown and self.each:
            raise ConfigError("--markdown gives one row for each page, so it cannot go with --each.")
        if len({field.name for field in self.fields}) < len(self.fields):
            raise ConfigError("two --field options have the same name.")
        if any(not field.selector and (field.many or not self.each) for field in self.fields):
            raise ConfigError("a --field needs a selector, unless it reads the --each element itself.")
        blank = HtmlResponse("http://localhost/")
        for selector in filter(None, [self.each, *self.follow, *(field.selector for field in self.fields)]):
            try:
                blank.select(selector)
            except SelectorError as error:
                advice = " Here, write name=CSS for text and name=CSS@href for an attribute." * (
                    "::" in selector
                )
                raise ConfigError(
                    f"{str(error).partition(' Use ')[0] if advice else error}{advice}"
                ) from None

    def start_requests(self) -> Iterator[Request]:
        source = () if self.file is None else sys.stdin if self.file == "-" else Path(self.file)
        url = None
        for url in chain(read_urls(self.given), read_urls(source)):
            yield Request(url, render=self.render)
        if url is None:
            raise ConfigError(f"the URL list {self.file} is empty.")

    def parse(self, response: HtmlResponse) -> Iterator[Any]:
        if self.each:
            for element in response.select(self.each):
                yield self._row(element, response) or {"url": response.url, "text": element.text}
        elif self.markdown or not self.fields:
            page = {
                "url": response.url,
                "title": response.text_from("title"),
                **self._row(response, response),
            }
            yield page | {"markdown": response.markdown()} if self.markdown else page
        else:
            yield {"url": response.url, **self._row(response, response)}
        for selector in self.follow:
            yield response.follow_links(selector)

    def _row(self, scope: HtmlResponse | HtmlElement, response: HtmlResponse) -> dict[str, Any]:
        return {field.name: field.read(scope, response) for field in self.fields}
