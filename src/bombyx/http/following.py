"""The requests that follow from a response: its links and its forms."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Unpack

from bombyx import meta_keys
from bombyx.base import urls
from bombyx.base.errors import SelectorError
from bombyx.base.headers import Headers
from bombyx.html import forms, xpath
from bombyx.html.element import Selectable
from bombyx.http import hrefs
from bombyx.http.links import Link, Links
from bombyx.http.request import Request, RequestFields

_ALL_LINKS = "a[href]"
_links_below = xpath.compiled("descendant::a/@href")
_UNCHANGING_FIELDS = frozenset({"callback", "errback", "priority", "dont_filter", "session", "render"})


class Following:
    """The part of `Response` that makes requests from links."""

    url: str
    request: Request
    _own_proxy: str | None
    _followed: tuple[RequestFields, Request] | None = None
    """The keywords of the last `follow`, and the template that they gave."""
    _resolver: hrefs.Resolver | None = None

    @property
    def encoding(self) -> str:
        raise NotImplementedError

    @property
    def text(self) -> str:
        raise NotImplementedError

    @property
    def content_type(self) -> str:
        raise NotImplementedError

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


class PageFollowing(Following, Selectable):
    """The part of `HtmlResponse` that finds links and forms in the page."""

    _base_url: str | None = None

    def _base(self) -> str:
        if self._base_url is None:
            base = None if "json" in self.content_type else self._node.select_one("base[href]")
            declared = None if base is None else urls.join(self.url, base.attr("href") or "", self.encoding)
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
        sent = forms.submission(self._page.document, self.text, form, self.encoding, values or {}, click)
        url = self.urljoin(sent.action) if sent.action else self.url
        if sent.method == "GET":
            return self._linked(f"{url.partition('#')[0].partition('?')[0]}?{sent.body.decode()}", fields)
        headers = Headers({"Content-Type": sent.content_type, "Origin": urls.origin_of(self.url)})
        headers.update(Headers(fields.pop("headers", None)))
        return self._linked(url, {"method": "POST", "data": sent.body, "headers": headers, **fields})
