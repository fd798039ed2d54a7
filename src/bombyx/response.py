"""What a server answered, and the requests that follow from it."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any, Unpack

import msgspec

from bombyx import hrefs, meta_keys, urls
from bombyx.errors import HttpError, SelectorError
from bombyx.headers import HeaderFields, Headers
from bombyx.html import data, decoding, forms, xpath
from bombyx.html.element import Page, Selectable
from bombyx.html.usage import SelectorUsage
from bombyx.links import Link, Links
from bombyx.request import Request, RequestFields

REDIRECT_STATUSES = frozenset({301, 302, 303, 307, 308})

_ALL_LINKS = "a[href]"
_links_below = xpath.compiled("descendant::a/@href")
_UNCHANGING_FIELDS = frozenset({"callback", "errback", "priority", "dont_filter", "session", "render"})
_HTML_START = re.compile(
    r"(?:\s|<\?xml[^>]*>|<!--.*?-->)*+<(?:!doctype\s+html|html|head|body|title|meta|script|div|table|h1|p|a)[\s>]",
    re.I | re.S,
)


class Response:
    """An HTTP answer. Its body is decoded once, on first use."""

    _followed: tuple[RequestFields, Request] | None = None
    """The keywords of the last `follow`, and the template that they gave."""
    _resolver: hrefs.Resolver | None = None

    _noted: Mapping[str, int] = {}
    """What could not be read on this page, by reason, for the report."""

    captured: Sequence[HtmlResponse] = ()
    """For a rendered page, the answers that `Render(capture=...)` asked for."""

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
        self._decoded: tuple[str, str] | None = None
        self._content_type: str | None = None
        self._own_proxy: str | None = None
        """The proxy that the spider itself gave the request, as opposed to a middleware."""

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_body": self.body}

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.status} {urls.redact(self.url)}>"

    @property
    def body(self) -> bytes:
        """It is copied out of the transport's buffer only if asked for: text and JSON are read from there."""
        self._body = body = bytes(self._body)
        return body

    @body.setter
    def body(self, body: bytes) -> None:
        self._body = body

    @property
    def meta(self) -> dict[str, Any]:
        return self.request.meta

    @property
    def status_ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def is_redirect(self) -> bool:
        return self.status in REDIRECT_STATUSES

    def status_error(self) -> HttpError:
        """The error that stands for this answer's status."""
        phrase = next((f" {known.phrase}" for known in HTTPStatus if known == self.status), "")
        return HttpError(f"the server answered {self.status}{phrase}", f"http_{self.status}", response=self)

    def _raise_unless_allowed(self) -> None:
        if not self.status_ok and self.status not in self.request.allow_status:
            raise self.status_error()

    def header(self, name: str, default: str | None = None) -> str | None:
        return self.headers.get(name, default)

    @property
    def content_type(self) -> str:
        """The Content-Type header in lower case, or ""."""
        if self._content_type is None:
            values = self.headers.get_all("content-type")
            self._content_type = values[-1].lower() if values else ""
        return self._content_type

    @property
    def cookies(self) -> dict[str, str]:
        """The cookies that this answer, or a redirect on the way to it, set."""
        lines = [line for answer in (*self.history, self) for line in answer.headers.get_all("set-cookie")]
        pairs = [line.partition(";")[0].partition("=") for line in lines]
        return {name.strip(): value.strip() for name, equals, value in pairs if equals}

    @property
    def text(self) -> str:
        return (self._decoded or self._decode())[0]

    @property
    def encoding(self) -> str:
        """The WHATWG name of the encoding of `text`, such as "UTF-8" or "windows-1252"."""
        return (self._decoded or self._decode())[1]

    def _decode(self) -> tuple[str, str]:
        self._decoded = decoding.decode(self._body, self.content_type)
        return self._decoded

    def json(self) -> Any:
        is_utf8 = "charset" not in self.content_type or "utf-8" in self.content_type
        try:
            return msgspec.json.decode(self._body if is_utf8 else self.text)
        except (ValueError, RecursionError):
            try:
                return json.loads(self.text, strict=False)  # it also takes NaN, lone surrogates and a BOM
            except (ValueError, RecursionError) as error:
                kind = self.content_type or "no Content-Type"
                raise HttpError(f"the body ({kind}) is not JSON: {error}", "not_json") from None

    @property
    def looks_like_html(self) -> bool:
        """Whether the Content-Type, or else the start of the body, says HTML."""
        if "html" in self.content_type:
            return True
        return _HTML_START.match(decoding.decode(self._body[:2048], self.content_type)[0]) is not None

    def _base(self) -> str:
        return self.url

    def _resolved(self, href: str) -> str | None:
        return urls.join(self._base(), href, "UTF-8" if href.isascii() else self.encoding)

    def urljoin(self, href: str) -> str:
        """`href` made absolute, as a browser would. What is no URL comes back unchanged."""
        return self._resolved(href) or href

    def follow(self, href: str | None, **fields: Unpack[RequestFields]) -> Request:
        """A request for a link of this page. The engine counts an unusable one, or None, and skips it.

        It keeps this request's session, rendering and own proxy, and its callback and `cb_kwargs`
        unless another callback is given.
        """
        if href is None:
            return self._linked("", fields)
        if "#" in href or not href.isascii():
            url = urls.usable(self._resolved(href) or "") or hrefs.UNUSABLE
        else:
            self._resolver = self._resolver or hrefs.Resolver(self._base(), "UTF-8")
            url = self._resolver.one(href)
        if url is hrefs.UNUSABLE:
            return self._linked(self.urljoin(href), fields)
        if self._followed is None or self._followed[0] != fields:
            if not fields.keys() <= _UNCHANGING_FIELDS:
                return self._linked(url, fields)
            self._followed = (fields.copy(), self._linked(self.url, fields))
        return Link(self._followed[1], url)

    follow_url = follow

    def _linked(self, url: str, fields: RequestFields) -> Request:
        source = self.request
        fields.setdefault("session", source.session)
        fields.setdefault("render", source.render)
        if fields.get("callback") is None:
            fields["callback"] = source.callback
            fields.setdefault("cb_kwargs", source.cb_kwargs)
        request = Request(url, **fields)
        request.referer = self.url
        if self._own_proxy:
            request.meta.setdefault(meta_keys.PROXY, self._own_proxy)
        return request


class HtmlResponse(Response, Selectable):
    """A response with selectors. It is parsed on first use and once, as XML where the body is XML."""

    _parsed: Page | None = None
    _usage: SelectorUsage | None = None
    _base_url: str | None = None

    @property
    def _page(self) -> Page:  # type: ignore[override]
        if self._parsed is None:
            self._parsed = Page(self.text, self.content_type, self._usage or SelectorUsage())
        return self._parsed

    @property
    def _node(self) -> Any:  # type: ignore[override]
        return (self._parsed or self._page).document

    @property
    def html(self) -> str:
        return self.text

    def _base(self) -> str:
        if self._base_url is None:
            base = None if "json" in self.content_type else self._node.select_one("base[href]")
            declared = None if base is None else urls.join(self.url, base.attr("href"), self.encoding)
            self._base_url = (declared and urls.usable(declared)) or self.url
        return self._base_url

    def follow_css(self, selector: str, attr: str = "href", **fields: Unpack[RequestFields]) -> Links:
        """A request for the link in each match; see `follow`."""
        if not (found := self.select_attrs(selector, attr)):
            return Links()
        targets, unusable = hrefs.usable(hrefs.Resolver(self._base(), self.encoding).all(found))
        return Links.like(self._linked(self.url, fields), targets, unusable)

    def follow_links(
        self,
        selector: str = _ALL_LINKS,
        *,
        allow: hrefs.Patterns = None,
        deny: hrefs.Patterns = None,
        same_host: bool = True,
        **fields: Unpack[RequestFields],
    ) -> Links:
        """A request for each page that this one links to: on the same host, and no media or archives.

        `allow` and `deny` are regular expressions, searched for in the absolute URL. A selector
        may also name a region, such as "nav", to take the links inside it.
        """
        if selector == _ALL_LINKS:
            found = _links_below(self._node)
        elif not (found := self.select_attrs(selector, "href")):
            found = [href for node in self._node.select(selector) for href in _links_below(node)]
        if not found:
            return Links()
        host = urls.host_of(self.url) if same_host else "*"
        targets, unusable = hrefs.pages(self._base(), found, self.encoding, host)
        if allow or deny:
            targets = hrefs.matching(targets, allow, deny)
        return Links.like(self._linked(self.url, fields), targets, unusable)

    def submit(
        self,
        selector: str = "form",
        values: Mapping[str, Any] | None = None,
        click: str | bool | None = None,
        **fields: Unpack[RequestFields],
    ) -> Request:
        """The request that a browser would send for a form, with `values` filled in.

        `click` picks the submit button by name, value, id, label or CSS selector. The default is
        the first, as for the Enter key; False is none.
        """
        match = self._first(selector)
        form = None if match is None else match.closest("form") or match.select_one("form")
        if form is None:
            raise SelectorError(f"{selector!r} matches no form on this page")
        sent = forms.submission(self._node, self.text, form, self.encoding, values or {}, click)
        url = self.urljoin(sent.action) if sent.action else self.url
        if sent.method == "GET":
            return self._linked(f"{url.partition('#')[0].partition('?')[0]}?{sent.body.decode()}", fields)
        headers = Headers({"Content-Type": sent.content_type, "Origin": urls.origin_of(self.url)})
        headers.update(Headers(fields.pop("headers", None)))
        return self._linked(url, {"method": "POST", "data": sent.body, "headers": headers, **fields})

    def json_ld(self) -> list[dict[str, Any]]:
        """Every JSON-LD object, with lists and @graph opened. Unreadable blocks are counted in the report."""
        objects, unreadable = data.json_ld(self._node)
        if unreadable:
            self._noted = {"json_ld": unreadable}
        return objects

    def microdata(self) -> list[dict[str, Any]]:
        """Every top-level Microdata item, shaped like JSON-LD: a repeated property is a list."""
        return data.microdata(self._node, self.url)

    def opengraph(self) -> dict[str, str]:
        """The Open Graph properties, without their "og:" prefix."""
        return dict(self._node.opengraph(self.url))

    def markdown(self, main: bool = False) -> str:
        """The page as Markdown with absolute links; with `main`, its main content alone."""
        return data.markdown(self._node, self.urljoin, main)
