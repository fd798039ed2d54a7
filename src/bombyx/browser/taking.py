"""Turning what a tab shows into a response."""

from __future__ import annotations

from bombyx.base import urls
from bombyx.base.headers import Headers
from bombyx.browser.protocol import Event
from bombyx.http.response import HtmlResponse


def address(source: HtmlResponse) -> str:
    """Where a browser would be after the same redirects: a fragment lasts until a Location has its own."""
    chain = [source.request.url, *(earlier.url for earlier in source.history), source.url]
    fragment = next((url[url.index("#") :] for url in reversed(chain) if "#" in url), "")
    return source.url.partition("#")[0] + fragment


def response(
    read: Event, answer: HtmlResponse | None, source: HtmlResponse, fallback_url: str
) -> HtmlResponse:
    """A frame's document as it now stands, with the status and headers of the answer that it came from."""
    url, request = urls.normalize(read["url"]) or fallback_url, source.request
    if answer is None:
        return HtmlResponse(url, 200, {"content-type": "text/html; charset=utf-8"}, _body(read), request)
    if not answer.looks_like_html:  # what Chromium shows for JSON or text is a page of its own making
        return HtmlResponse(url, answer.status, answer.headers, answer.body, request)
    headers = Headers(answer.headers)
    headers["content-type"] = "text/html; charset=utf-8"
    return HtmlResponse(url, answer.status, headers, _body(read), request)


def _body(read: Event) -> bytes:
    return str(read["html"]).encode(errors="replace")
