"""Scrapy's requests, responses and download errors, to and from what Bombyx sends and receives."""

import base64
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

import scrapy
from scrapy import exceptions
from scrapy.http import Headers as ScrapyHeaders
from scrapy.http import Response as ScrapyResponse
from scrapy.responsetypes import responsetypes
from scrapy.utils.python import to_unicode

from bombyx import meta_keys
from bombyx.base.errors import HttpError
from bombyx.base.headers import Headers
from bombyx.http.request import Request
from bombyx.http.response import Response
from bombyx.scrapy_adapter.requests import check_supported, routed

_ERRORS: dict[str, type[Exception]] = {
    "connect": exceptions.DownloadConnectionRefusedError,
    "proxy": exceptions.DownloadConnectionRefusedError,
    "dns": exceptions.CannotResolveHostError,
    "timeout": exceptions.DownloadTimeoutError,
    "too_large": exceptions.DownloadCancelledError,
    "cut_body": exceptions.ResponseDataLossError,
    "decoding": exceptions.DecompressionError,
}


def _text(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _cookie_lines(request: scrapy.Request) -> Iterator[str]:
    """`request.cookies` as Set-Cookie lines, which is how Scrapy's jar takes them."""
    given: Any = request.cookies
    for cookie in [{"name": k, "value": v} for k, v in given.items()] if isinstance(given, dict) else given:
        if cookie.get("name") is not None and cookie.get("value") is not None:
            parts = [f"{_text(cookie['name'])}={_text(cookie['value'])}"]
            parts += [f"{key}={_text(cookie[key])}" for key in ("path", "domain") if cookie.get(key)]
            parts += ["Secure"] * bool(cookie.get("secure", request.url.startswith("https:")))
            yield "; ".join(parts)


def _with_credentials(proxy: str, authorization: str) -> str:
    user, _, password = base64.b64decode(authorization.split()[-1]).decode("latin-1").partition(":")
    scheme, slashes, rest = proxy.rpartition("://")
    return f"{scheme}{slashes}{quote(user, safe='')}:{quote(password, safe='')}@{rest.rpartition('@')[2]}"


def fill(wire: Request, request: scrapy.Request, uses_jar: bool) -> None:
    """Make `wire` send what Scrapy would send for `request`."""
    check_supported(request)
    meta = request.meta
    wire.url, wire.method, wire.data = request.url, request.method, request.body or None
    wire.timeout = float(meta.get("download_timeout") or 0) or None
    wire.headers = Headers(
        [(to_unicode(name), ", ".join(map(_text, lines))) for name, lines in request.headers.items() if lines]
    )
    wire.meta.pop(meta_keys.PROXY, None)
    routed(request, wire)
    if (authorization := wire.headers.pop("Proxy-Authorization", None)) and wire.proxy:
        wire.meta[meta_keys.PROXY] = _with_credentials(wire.proxy, authorization)
    wire.meta[meta_keys.SENT_COOKIES] = ""
    if not uses_jar or meta.get("dont_merge_cookies"):
        wire.meta[meta_keys.NO_COOKIE_JAR] = True
    elif request.cookies:
        wire.meta[meta_keys.SET_COOKIES] = list(_cookie_lines(request))


def response_for(response: Response, request: scrapy.Request) -> ScrapyResponse:
    """The response of the class that Scrapy would pick."""
    if cookies := response.meta.get(meta_keys.SENT_COOKIES):
        request.headers[b"Cookie"] = cookies
    url, body = request.url.partition("#")[0], response.body
    if 0 < (request.meta.get("download_maxsize") or 0) < len(body):
        raise HttpError("the body is larger than meta['download_maxsize']", "too_large")
    headers = ScrapyHeaders([(name.title(), value) for name, value in response.headers.pairs])
    kind = responsetypes.from_args(headers=headers, url=url, body=body)
    return kind(url, status=response.status, headers=headers, body=body)


def exception_for(reason: str, message: str) -> Exception:
    """The exception that Scrapy's downloader raises for a fault of this kind."""
    return _ERRORS.get(reason, exceptions.DownloadFailedError)(message)
