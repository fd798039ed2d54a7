"""What a server answered, and the requests that follow from it."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from http import HTTPStatus
from typing import Any, Unpack

import msgspec

from bombyx.base.errors import HttpError, SelectorError
from bombyx.base.headers import HeaderFields, Headers
from bombyx.base.secrets import redact
from bombyx.documents.kinds import is_document
from bombyx.html import decoding, habits
from bombyx.html.element import HtmlElement
from bombyx.html.page import Page
from bombyx.html.usage import SelectorUsage
from bombyx.http.following import Following, PageFollowing
from bombyx.http.request import Request, RequestFields

REDIRECT_STATUSES = frozenset({301, 302, 303, 307, 308})

_DERIVED = ("_converted", "_decoded", "_parsed", "_base_url", "_resolver", "_policies")
"""The attributes that hold what was worked out from the body. Each is None until it is needed."""

_JSON_GUARD = re.compile(rb"\s*(?:\)\]\}',?|while ?\(1\);|for ?\(;;\);|\{\} ?&&)")
"""What some APIs put before their JSON, so that another site cannot run it as a script."""

_TABLE_PART = re.compile(r"\s*<(?:t[rdh]|thead|tbody|tfoot|caption|colgroup)[\s>]", re.I)

_HTML_START = re.compile(
    r"(?:\s|<\?xml[^>]*>|<!--.*?-->)*+<(?:!doctype\s+html|html|head|body|title|meta|script|div|table|h1|p|a)[\s>]",
    re.I | re.S,
)


class Response(Following):
    """An HTTP answer. Its body is decoded once, on first use.

    Args:
        url: Where the answer came from, after any redirects.
        status: The HTTP status code.
        headers: A mapping, or pairs of name and value.
        body: The bytes, with any Content-Encoding undone.
        request: What was asked for. The default is a GET of `url`.
        history: The redirects that led here, oldest first.
    """

    captured: Sequence[HtmlResponse] = ()
    """For a rendered page, the answers that `Render(capture=...)` asked for."""

    frames: Sequence[HtmlResponse] = ()
    """For a rendered page, the document in each iframe that has any content, nested ones included."""

    _converted: Any = None
    _decoded: decoding.Source | None = None

    def __init__(
        self,
        url: str,
        status: int = 200,
        headers: HeaderFields | None = None,
        body: bytes | memoryview = b"",
        request: Request | None = None,
        history: Sequence[Response] = (),
    ) -> None:
        self.url = url
        self.status = status
        self.headers: Headers = headers if Headers in type(headers).__mro__ else Headers(headers)  # type: ignore[assignment]
        self._body = body
        self.request = Request(url) if request is None else request
        self.history = history
        """The redirects that led here, oldest first."""
        self.unreadable: dict[str, int] = {}
        """What could not be read on this page, by reason, for the report."""
        self._own_proxy: str | None = None
        """The proxy that the spider itself gave the request, as opposed to a middleware."""

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_body": self.body, **dict.fromkeys(_DERIVED)}

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.status} {redact(self.url)}>"

    @property
    def body(self) -> bytes:
        """The body's bytes. After you set it, `text`, the selectors and the links read the new body."""
        # Copied out of the transport's buffer only here: text, JSON and the tree are read from the buffer.
        self._body = body = bytes(self._body)
        return body

    @body.setter
    def body(self, body: bytes) -> None:
        vars(self).update(dict.fromkeys(_DERIVED), _body=body)

    @property
    def meta(self) -> dict[str, Any]:
        """The request's `meta`: your own values, carried from the request to its answer."""
        return self.request.meta

    @property
    def status_ok(self) -> bool:
        """Whether the status is 200 to 299."""
        return 200 <= self.status < 300

    @property
    def is_redirect(self) -> bool:
        """Whether the status is 301, 302, 303, 307 or 308."""
        return self.status in REDIRECT_STATUSES

    def status_error(self) -> HttpError:
        """The error that stands for this answer's status."""
        phrase = next((f" {known.phrase}" for known in HTTPStatus if known == self.status), "")
        return HttpError(f"the server answered {self.status}{phrase}", f"http_{self.status}", response=self)

    def raise_for_status(self) -> None:
        """Raise `HttpError` unless the status is 200 to 299, or is in the request's `allow_status`."""
        if not self.status_ok and self.status not in self.request.allow_status:
            raise self.status_error()

    def header(self, name: str, default: str | None = None) -> str | None:
        """The header `name`, in any case, or `default`. Repeated values are joined by commas."""
        return self.headers.get(name, default)

    @property
    def content_type(self) -> str:
        """The Content-Type header in lower case, or ""."""
        values = self.headers.get_all("content-type")
        return values[-1].lower() if values else ""

    @property
    def cookies(self) -> dict[str, str]:
        """The cookies that this answer, or a redirect on the way to it, set."""
        lines = [line for answer in (*self.history, self) for line in answer.headers.get_all("set-cookie")]
        pairs = [line.partition(";")[0].partition("=") for line in lines]
        return {name.strip(): value.strip() for name, equals, value in pairs if equals}

    @property
    def text(self) -> str:
        """The body as text, in the encoding that `encoding` names."""
        return self._source().text

    @property
    def encoding(self) -> str:
        """The WHATWG name of the encoding of `text`, such as "UTF-8" or "windows-1252"."""
        return self._source().encoding

    def _source(self) -> decoding.Source:
        if self._decoded is None:
            self._decoded = decoding.Source(self._body, self.content_type)
        return self._decoded

    def json(self) -> Any:
        """The body parsed as JSON. Raises `HttpError` if it is not JSON."""
        guard = _JSON_GUARD.match(self._body)
        body = self._body[guard.end() :] if guard else self._body
        try:  # valid UTF-8 is read as that, whatever the header says
            return msgspec.json.decode(body)
        except (ValueError, RecursionError):
            pass
        try:  # the standard library also takes NaN, lone surrogates and raw newlines
            return json.loads(decoding.decode(body, self.content_type)[0], strict=False)
        except (ValueError, RecursionError) as error:
            kind = self.content_type or "no Content-Type"
            raise HttpError(f"the body ({kind}) is not JSON: {error}", "not_json") from None

    @property
    def looks_like_html(self) -> bool:
        """Whether the Content-Type, or else the start of the body, says HTML."""
        return "html" in self.content_type or bool(_HTML_START.match(decoding.opening(self._body, 2048)))


class HtmlResponse(Response, PageFollowing):
    """A response with selectors. It is parsed on first use and once, as XML where the body is XML."""

    _parsed: Page | None = None
    _usage: SelectorUsage | None = None

    def attach(self, usage: SelectorUsage, own_proxy: str | None) -> None:
        """For the engine: selectors are to be recorded in `usage`, and links are to inherit `own_proxy`."""
        self._usage, self._own_proxy = usage, own_proxy
        if self._parsed is not None:  # a middleware has selected in it already
            self._parsed.usage = usage

    @property
    def _page(self) -> Page:  # type: ignore[override]
        if self._parsed is None:
            usage = self._usage or SelectorUsage(reports=False)
            self._parsed = Page(self._source(), usage, self.url, self.unreadable)
        return self._parsed

    @property
    def _node(self) -> Any:  # type: ignore[override]
        return (self._parsed or self._page).document

    @property
    def html(self) -> str:
        """The page's markup: the same as `text`."""
        return self.text

    def json_ld(self) -> list[dict[str, Any]]:
        """Every JSON-LD object, with lists and @graph opened. Unreadable blocks are counted in the report."""
        from bombyx.html import data  # these imports wait, so that a crawl loads only what it uses

        objects, unreadable = data.json_ld(self._node)
        if unreadable:
            self.unreadable["json_ld"] = unreadable
        return objects

    def script_data(self) -> dict[str, Any]:
        """What the page's scripts carry, by each script's id or variable's name. No script is run.

        It has JSON blocks, assigned objects and arrays, JSON-LD as "json_ld", Nuxt's "__NUXT_DATA__" with its
        indexes resolved, and the props of Next.js's components as the list "__next_f". In a literal, what
        would need running is None. Blocks that cannot be read are counted in the report.
        """
        from bombyx.html.scripts.data import script_data

        found, unreadable = script_data(self._node)
        if unreadable:
            self.unreadable["script_data"] = unreadable
        return found

    def records(self, like: str | None = None) -> list[dict[str, Any]]:
        """The page's repeating records, such as its products or posts, as `bombyx inspect` first suggests them.

        It is a guess that is made anew for each page, so a crawl is quicker and surer with the selectors
        that `inspect` prints. For JSON, it gives the main list of objects.

        Args:
            like: A text that you can see in one of the records that you want.
        """
        from bombyx.html.records import survey

        try:
            best = next(survey.in_json(self.json(), like), None)
        except HttpError:
            best = survey.Survey(self.body, self.content_type, self.url).best(like)
        return best.rows if best else []

    def product(self) -> dict[str, Any] | None:
        """The page's own product, or None if the page is no product's. A field that is not known is None.

        The fields are name, price, regular_price, currency, availability, sku, gtin, brand, image, description,
        rating and review_count. They come from the page's structured data, its scripts and what it shows.
        """
        from bombyx.html.extraction.product import product

        return product(self._page)

    def article(self) -> dict[str, Any]:
        """The page's title, authors, published, modified, language and markdown. One that is not known is None."""
        from bombyx.html.extraction.article import article

        return article(self._page)

    def follow_next(
        self, rows: Sequence[Any] | None = None, **fields: Unpack[RequestFields]
    ) -> Request | None:
        """The request for the next page of the list that this page shows, or None at its end.

        It knows next links, numbered pagers, the Link header, and JSON that pages by URL, number, offset
        or cursor. A page that repeats an earlier one ends the list, and its items are left out. If the list
        ends with fewer distinct rows than the site states, the crawl is not ok. Call it once for a page.

        Args:
            rows: All of the list's elements or JSON values on this page. They are found in JSON. In HTML
                they make a repeat surer, and let a total such as "87 results" be checked.
            **fields: Any keyword of `Request`. It inherits what `follow` says, and on this site the headers.
        """
        from bombyx.http.paging import steps, trail

        return trail.next_request(steps.Step(self, rows), fields)

    def microdata(self) -> list[dict[str, Any]]:
        """Every top-level Microdata item, shaped like JSON-LD: a repeated property is a list."""
        from bombyx.html import microdata

        return microdata.items(self._node, self.urljoin)

    def opengraph(self) -> dict[str, str]:
        """The Open Graph properties, without their "og:" prefix."""
        return dict(self._node.opengraph(self.url))

    def markdown(self, main: bool = False, *, links: bool = True, images: bool = True) -> str:
        """The page as Markdown with absolute links. With the `documents` extra, also a PDF or an office file.

        Args:
            main: True gives a page's main content alone.
            links: False keeps each link's text, and leaves out its target.
            images: False leaves out images.

        Raises:
            HttpError: The body is a document that gives no text. Its `reason` says why.
        """
        if is_document(self._body, self.content_type):
            from bombyx.http import documents

            return documents.markdown(self, links, images)
        return self._page.markdown(None, main, links, images)

    @property
    def main(self) -> HtmlElement:
        """A copy of the element that holds the main content, without menus, adverts and other furniture."""
        return HtmlElement(*self._page.main)


habits.advise(HtmlResponse, habits.ON_RESPONSES)


def parse_html(text: str, url: str | None = None) -> HtmlResponse:
    """Markup from JSON, an attribute or a file, as a page with all of a response's selectors.

    Args:
        text: A whole document or a piece of one. Rows or cells with no <table> around them are given one.
        url: What its links are relative to, usually `response.url`.
    """
    if not isinstance(text, str):
        raise SelectorError(f"parse_html() takes markup as a str, and was given {type(text).__name__}")
    body = (f"<table>{text}" if _TABLE_PART.match(text) else text).encode(errors="replace")
    return HtmlResponse(url or "", 200, {"Content-Type": "text/html; charset=utf-8"}, body)
