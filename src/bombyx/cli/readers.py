"""How `bombyx scrape` reads one response: its rows, and the links to go on by."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from bombyx.base import urls
from bombyx.base.errors import ConfigError, HttpError, SelectorError
from bombyx.cli.scrape_options import Options
from bombyx.html import tables
from bombyx.html.element import HtmlElement, Selectable
from bombyx.html.records import json_data
from bombyx.html.records.fields import Field, is_xpath, matches
from bombyx.html.values import reader
from bombyx.http.gates import is_soft_404
from bombyx.http.link_rules import site_of
from bombyx.http.links import leave_out
from bombyx.http.paging.steps import document_of
from bombyx.http.request import Request
from bombyx.http.response import HtmlResponse

_PARAMETER = re.compile(r"([\w.\[\]$-]+)=(?!=)(.+)", re.S)
_SHORT_TEXT = 2000
_JSON = "application/json"
_NAMES = re.compile(r"[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)*", re.A)


class Found(NamedTuple):
    """What one response gave."""

    rows: list[dict[str, Any]]
    details: list[str | None]
    """With --detail, the URL of each row's own page."""
    onward: list[Any]
    """The requests that follow from it."""
    records: Sequence[Any] | None = None
    """The elements or JSON values that the rows were read from, if the page is a list."""
    data: Any = None
    """The JSON in which those values stand."""
    files: Sequence[list[str]] = ()
    """With --download, the URLs of each row's files."""


def count_unreadable(response: HtmlResponse, reason: str, count: int = 1) -> None:
    """Have the summary say that something on this page could not be read."""
    response.unreadable[reason] = response.unreadable.get(reason, 0) + count


def refuse_soft_404(response: HtmlResponse, text: str) -> None:
    """Raise if the page only says that there is no such page. One that gave a long `text` needs no check."""
    if len(text) < _SHORT_TEXT and is_soft_404(response):
        raise HttpError("the page says that it is not found, though its status is 200", "soft_404")


class Columns:
    """A list of fields, read from an element or from a JSON value."""

    def __init__(self, fields: Sequence[Field]) -> None:
        self.fields = fields
        self.names = [field.name for field in fields]
        self._typed = [field for field in fields if field.kind]

    def of_element(self, scope: Selectable, response: HtmlResponse) -> dict[str, Any]:
        absolute = response.urljoin
        return {field.name: field.read(scope, absolute) for field in self.fields}

    def of_json(self, value: Any, response: HtmlResponse) -> dict[str, Any]:
        row = {field.name: _search(field.source)(value) for field in self.fields}
        for field in self._typed:
            row[field.name] = _typed(field.kind, row[field.name], response)
        return row


def _typed(kind: str, value: Any, response: HtmlResponse) -> Any:
    """The number or the date in a JSON value, or in each member of a list."""
    if isinstance(value, list):
        return [_typed(kind, member, response) for member in value]
    if value is None or (kind == "number" and type(value) in (int, float)):
        return value
    typed = reader(kind)(value, "") if isinstance(value, str) else None
    if typed is None and value != "":
        count_unreadable(response, kind)
    return typed


@lru_cache(maxsize=256)
def _search(expression: str) -> Callable[[Any], Any]:
    """A JMESPath expression as a function. A plain path such as `a.b` skips the interpreter, which is slow."""
    if not _NAMES.fullmatch(expression):
        import jmespath

        return jmespath.compile(expression).search  # type: ignore[no-any-return]
    names = expression.split(".")

    def search(value: Any) -> Any:
        for name in names:
            value = value.get(name) if type(value) is dict else None
        return value

    return search


def _check_selector(selector: str) -> None:
    try:
        matches(HtmlResponse("http://localhost/"), selector)
    except SelectorError as error:
        if "::" not in selector or is_xpath(selector):
            raise ConfigError(str(error)) from None
        advice = "Here, write name=CSS for text and name=CSS@href for an attribute."
        raise ConfigError(f"{str(error).partition(' Use ')[0]} {advice}") from None


def _links(scope: Selectable, field: Field, response: HtmlResponse) -> Iterator[str]:
    """The URL of each match: the attribute that was named, its own link, or the links inside it."""
    for found in matches(scope, field.selector) if field.selector else [scope]:
        if not isinstance(found, HtmlElement):
            hrefs = [str(found).strip()]
        elif (href := found.attr(field.attribute or "href")) is not None:
            hrefs = [href]
        else:
            hrefs = [] if field.attribute else found.xpath("descendant::a/@href")
        yield from map(response.urljoin, hrefs)


class Reader:
    """What every kind of reader owns: the options, the fields, and the rule for which links are followed."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.columns = Columns(list(map(Field.parse, options.field)))
        self.allow = options.allowed()
        self._choice: dict[str, Any] = {"allow": self.allow, "deny": options.deny, "files": options.files()}

    def read(self, response: HtmlResponse) -> Found:
        """The response's rows, and the requests that follow from it."""
        raise NotImplementedError

    def detail(self, response: HtmlResponse, columns: Columns) -> dict[str, Any]:
        """What a row gains from its detail page."""
        raise NotImplementedError

    def _requests(self, response: HtmlResponse, found: Iterator[str], any_host: bool = False) -> list[Any]:
        """A request for each of these URLs that is under --under."""
        kept = []
        for url in found:
            if not any_host and urls.usable(url) and site_of(url) != site_of(response.url):
                leave_out("other_host")
            elif self.options.denies(url):
                leave_out("filtered")
            elif self.allow is None or any(re.match(pattern, url) for pattern in self.allow):
                kept.append(response.follow(url))
        return kept


class PageReader(Reader):
    """Reads HTML or XML, by CSS and XPath."""

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._follow = [Field("", source, many=True) for source in options.follow]
        self._detail = Field("", options.detail, many=True) if options.detail else None
        self._download = Field("", options.download, many=True) if options.download else None
        self._dressing = {"links": not options.plain, "images": not options.plain}
        on_detail_page = list(map(Field.parse, options.detail_field))
        for field in (*self.columns.fields, *on_detail_page, *self._follow):
            if not field.selector and (field.many or not options.each or field in on_detail_page):
                raise ConfigError("a field needs a selector, unless it reads the --each element itself.")
        fields = [*self.columns.fields, *on_detail_page, *self._follow, *filter(None, [self._detail])]
        if options.table is not None and self._detail is not None:  # it may be a heading
            fields.pop()
        fields += filter(None, [self._download])
        for selector in filter(None, [options.each, options.table, *(field.selector for field in fields)]):
            _check_selector(selector)

    def read(self, response: HtmlResponse) -> Found:
        options, details, elements = self.options, [], None
        if options.each:
            elements = _elements(response, options.each)
            is_plain = self.columns.fields and not options.markdown
            read = self.columns.of_element if is_plain else self._element_row
            rows = [read(element, response) for element in elements]
            if self._detail is not None:
                details = [_detail_link(element, self._detail, response) for element in elements]
        elif options.table is not None:
            of_page = self.columns.of_element(response, response)
            rows, elements = [], []
            for table in self._tables(response):
                rows += [row | of_page for row in table.records(response.urljoin)]
                elements += (own := [HtmlElement(row, response._page) for row in table.rows])
                if self._detail is not None:
                    details += _table_links(table, own, self._detail, response)
        else:
            rows = [self._page_row(response)]
        files = []
        if self._download is not None:
            scopes = [response] if elements is None else elements
            files = [_file_links(scope, self._download, response) for scope in scopes]
        return Found(rows, details, self._onward(response), elements, files=files)

    def detail(self, response: HtmlResponse, columns: Columns) -> dict[str, Any]:
        return columns.of_element(response, response)

    def _element_row(self, element: HtmlElement, response: HtmlResponse) -> dict[str, Any]:
        if not self.options.markdown:
            return {"url": response.url, "text": element.text}
        page = {"url": response.url, "title": response.text_from("title")}
        return (
            page
            | self.columns.of_element(element, response)
            | {"markdown": element.markdown(**self._dressing)}
        )

    def _tables(self, response: HtmlResponse) -> list[tables.Table]:
        if self.options.table:
            return [element._table() for element in _elements(response, self.options.table)]
        largest = tables.largest([element._node for element in response.select(tables.TABLES)])
        return [] if largest is None else [HtmlElement(largest, response._page)._table()]

    def _page_row(self, response: HtmlResponse) -> dict[str, Any]:
        row = self.columns.of_element(response, response)
        if (row and not self.options.markdown) or self.options.product or self.options.article:
            return {"url": response.url, **row}
        row = {"url": response.url, "title": response.text_from("title"), **row}
        if self.options.markdown:
            row["markdown"] = response.markdown(main=True, **self._dressing)
            refuse_soft_404(response, row["markdown"])
        return row

    def _onward(self, response: HtmlResponse) -> list[Any]:
        if self.allow and not self._follow and not self.options.sitemap:
            return [response.follow_links(**self._choice)]
        found: list[Any] = []
        for field in self._follow:
            if field.attribute or is_xpath(field.selector):
                found += self._requests(response, _links(response, field, response))
            else:
                found.append(response.follow_links(field.selector, nofollow=True, **self._choice))
        return found


def _detail_link(row: HtmlElement, field: Field, response: HtmlResponse) -> str | None:
    own = row.attr("href") if row.tag == "a" else None  # a card is often itself the link
    return next(_links(row, field, response), own and response.urljoin(own))


def _table_links(
    table: tables.Table, rows: list[HtmlElement], field: Field, response: HtmlResponse
) -> list[str | None]:
    """Each row's link: that under the heading which --detail names, or else that which it selects."""
    if not (cells := table.column(field.source)):
        return [_detail_link(row, field, response) for row in rows]
    links = (None if cell is None else cell.select_one(tables.LINK) for cell in cells)
    return [None if link is None else response.urljoin(link.attr("href") or "") for link in links]


def _file_links(scope: Selectable, field: Field, response: HtmlResponse) -> list[str]:
    """The links of the matches, or else their images; or the row's own link, if it is itself the match."""
    found = list(_links(scope, field, response))
    if not found and not field.attribute:
        found = list(_links(scope, Field("", f"{field.source}@src", many=True), response))
    own = scope.attr("href") if isinstance(scope, HtmlElement) and scope.tag == "a" else None
    return found or ([response.urljoin(own)] if own else [])


def _elements(response: HtmlResponse, selector: str) -> list[HtmlElement]:
    found = matches(response, selector)
    if found and not isinstance(found[0], HtmlElement):
        raise SelectorError(f"{selector!r} must find elements, and it gives values such as {found[0]!r}")
    return found


class JsonReader(Reader):
    """Reads an API's answer, or the JSON in a page's scripts, by JMESPath."""

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._follow = [
            (parts[1], parts[2]) if (parts := _PARAMETER.fullmatch(text)) else (None, text)
            for text in options.follow
        ]
        sources = [Field.parse(text).source for text in (*options.field, *options.detail_field)]
        detail = filter(None, [options.detail, options.download])
        for expression in (options.json, *sources, *detail, *(expression for _, expression in self._follow)):
            try:
                _search(expression)
            except ValueError as error:
                reason = " ".join(str(error).partition("\n")[0].split()).rstrip(":")
                raise ConfigError(
                    f"with --json, {expression!r} must be JMESPath, such as data.items or @ for it all. {reason}."
                ) from None

    def read(self, response: HtmlResponse) -> Found:
        document = _document(response)
        found = _search(self.options.json)(document)
        if found is None and (request := asking_for_json(response)):
            return Found([], [], [request])
        if found is None:  # as when an API answers with an error, and status 200
            keys = (
                f" It has: {', '.join(list(document)[:20])}"
                if isinstance(document, dict) and document
                else ""
            )
            raise SelectorError(f"{self.options.json!r} finds nothing in this JSON.{keys}")
        values = found if isinstance(found, list) else [found]
        rows = [self._row(value, response) for value in values]
        links = map(_search(self.options.detail), values) if self.options.detail else ()
        details = [None if link in (None, "") else response.urljoin(str(link)) for link in links]
        # A page number can rise for ever, so an empty page is the last, unless a filter emptied it.
        # A cursor is different: some APIs send an empty page midway.
        is_last = not rows and "?" not in (self.options.json or "")
        # An API behind a gateway often names its next page by another host.
        onward = self._requests(response, self._onward(document, response, is_last), any_host=True)
        linked = map(_search(self.options.download), values) if self.options.download else ()
        lists = (each if isinstance(each, list) else [each] for each in linked)
        files = [[response.urljoin(str(link)) for link in each if link] for each in lists]
        return Found(rows, details, onward, values if values is found else None, document, files)

    def detail(self, response: HtmlResponse, columns: Columns) -> dict[str, Any]:
        return columns.of_json(_document(response), response)

    def _row(self, value: Any, response: HtmlResponse) -> dict[str, Any]:
        if self.columns.fields:
            return self.columns.of_json(value, response)
        return value if isinstance(value, dict) else {"value": value}

    def _onward(self, document: Any, response: HtmlResponse, is_last: bool) -> Iterator[str]:
        for parameter, expression in self._follow:
            found = _search(expression)(document)
            for value in found if isinstance(found, list) else [found]:
                if value is None or value is False or value == "" or (type(value) is int and is_last):
                    continue
                if parameter:
                    yield urls.with_params(response.url, {parameter: value})
                elif json_data.is_link(value):
                    yield response.urljoin(value)
                else:
                    raise SelectorError(
                        f"--follow {expression} gives {value!r}, which is no URL. For a cursor or a page number, "
                        f"name the query parameter that takes it, as in --follow cursor={expression}"
                    )


def asking_for_json(response: HtmlResponse) -> Request | None:
    """The request again, if it got HTML from a server that says it has other forms too."""
    varies = "accept" in re.split(r"\s*,\s*", (response.header("vary") or "").lower())
    request = response.request
    if not (varies and response.looks_like_html) or request.render or request.headers.get("accept") == _JSON:
        return None
    return request.replace(response.url, dont_filter=True).with_header("Accept", _JSON)


def _document(response: HtmlResponse) -> Any:
    if (document := document_of(response)) is not None:
        return document
    return response.script_data() if response.looks_like_html else response.json()  # which says what is wrong


def reader_for(options: Options) -> Reader:
    """The reader that the options ask for. It raises `ConfigError` for an invalid selector."""
    return PageReader(options) if options.json is None else JsonReader(options)
