"""The requests that follow from a response: its links and its forms."""

from collections.abc import Mapping
from typing import Any, Unpack

from bombyx import meta_keys
from bombyx.base import urls
from bombyx.base.errors import SelectorError
from bombyx.base.headers import Headers
from bombyx.html import forms, xpath
from bombyx.html.element import Selectable
from bombyx.http import hrefs
from bombyx.http.links import Links
from bombyx.http.request import Request, RequestFields

_ALL_LINKS = "a[href]"
_links_below = xpath.compiled("descendant::a/@href")
PLAIN_FIELDS = frozenset({"callback", "errback", "priority", "dont_filter", "session"})
"""The keywords that `Request` stores as they are, and that hold nothing which can change in place."""


class Following:
    """The part of `Response` that makes requests from links."""

    url: str
    request: Request
    _own_proxy: str | None
    # Properties of `Response`, which mypy would not let override a plain attribute.
    encoding: Any
    text: Any
    content_type: Any
    _resolver: hrefs.Resolver | None = None

    def _base(self) -> str:
        return self.url

    def _resolved(self, href: str) -> str | None:
        return urls.join(self._base(), href, "UTF-8" if href.isascii() else self.encoding)

    def urljoin(self, href: str) -> str:
        """The link `href` made absolute, as a browser would. What is no URL comes back unchanged."""
        return self._resolved(href) or href

    def follow(self, href: str | None, **fields: Unpack[RequestFields]) -> Request:
        """A request for a link of this page.

        It keeps this request's session, rendering and own proxy, and its callback and `cb_kwargs`
        unless another callback is given. It does not keep `meta`.

        Args:
            href: The link, relative or absolute. The engine counts an unusable one, or None, and skips it.
            **fields: Any keyword of `Request`, such as `callback`.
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
        source = self.request
        if source.cb_kwargs or source.render or self._own_proxy or (fields and fields.keys() - PLAIN_FIELDS):
            return self._linked(url, fields)
        # What `_linked` would give, for a tenth of the cost. `_normal_url` spares the collector a second parse.
        request = object.__new__(Request)
        request.__dict__ = {"url": url, "_normal_url": url, "session": source.session, **fields}
        request.referer = self.url
        request.callback = fields.get("callback") or source.callback
        return request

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
        """A request for the link in each element that matches. They inherit what `follow` says.

        Args:
            selector: A CSS selector.
            attr: The attribute that holds the link.
            **fields: Any keyword of `Request`, such as `callback`.
        """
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

        Args:
            selector: A CSS selector for links, or for a region such as "nav" to take the links inside it.
            allow: Regular expressions, of which one must be found in the absolute URL.
            deny: Regular expressions, of which none may be found in it.
            same_host: False takes links to other hosts too.
            **fields: Any keyword of `Request`, such as `callback`. They inherit what `follow` says.
        """
        if selector == _ALL_LINKS:
            found = _links_below(self._node)
        elif not (found := self.select_attrs(selector, "href")):
            found = [href for node in self._node.select(selector) for href in _links_below(node)]
        if not found:
            return Links()
        host = urls.host_of(self.url) if same_host else "*"
        targets, unusable = hrefs.pages(self._base(), found, self.encoding, host)
        return Links.like(self._linked(self.url, fields), hrefs.matching(targets, allow, deny), unusable)

    def submit(
        self,
        selector: str = "form",
        values: Mapping[str, Any] | None = None,
        click: str | bool | None = None,
        **fields: Unpack[RequestFields],
    ) -> Request:
        """The request that a browser would send for a form, with `values` filled in.

        Args:
            selector: A CSS selector for the form, or for an element inside or around it.
            values: Fields to replace or add. A list repeats a name, None leaves it out, True or False
                sets a checkbox, and a `Path` or `Upload` fills a file input.
            click: The submit button, by name, value, id, label or CSS selector. The default is the
                first, as for the Enter key; False is none.
            **fields: Any keyword of `Request`, such as `callback`. It inherits what `follow` says.
        """
        match = next((node for node in self._all(selector) if not node.matches("template *")), None)
        form = None if match is None else match.closest("form") or match.select_one("form:not(template *)")
        if form is None:
            raise SelectorError(f"{selector!r} matches no form on this page")
        sent = forms.submission(self._page.document, self.text, form, self.encoding, values or {}, click)
        url = self.urljoin(sent.action) if sent.action else self.url
        if sent.method == "GET":
            return self._linked(f"{url.partition('#')[0].partition('?')[0]}?{sent.body.decode()}", fields)
        headers = Headers({"Content-Type": sent.content_type, "Origin": urls.origin_of(self.url)})
        headers.update(Headers(fields.pop("headers", None)))
        return self._linked(url, {"method": "POST", "data": sent.body, "headers": headers, **fields})
