"""One Scrapy request on Bombyx's wire: by its HTTP client, its browser, or a download handler of Scrapy's."""

import base64
import time
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import quote, unquote, urlsplit

import scrapy
from msgspec.structs import replace
from scrapy import signals
from scrapy.core.downloader.handlers import DownloadHandlers
from scrapy.downloadermiddlewares.httpproxy import HttpProxyMiddleware
from scrapy.exceptions import IgnoreRequest, NotConfigured
from scrapy.http import Headers as ScrapyHeaders
from scrapy.http import HtmlResponse as ScrapyHtmlResponse
from scrapy.http import Response as ScrapyResponse
from scrapy.responsetypes import responsetypes
from scrapy.utils.python import to_unicode
from w3lib.http import basic_auth_header

from bombyx import meta_keys
from bombyx.base import urls
from bombyx.base.errors import HttpError, Signal, SpiderError
from bombyx.base.headers import Headers
from bombyx.engine.messages import Cookies
from bombyx.http.request import Request
from bombyx.http.response import REDIRECT_STATUSES, HtmlResponse, Response
from bombyx.http.steering import Steering
from bombyx.net.addresses import PublicNames
from bombyx.net.transport import Hop
from bombyx.scrapy_adapter import playwright, versions
from bombyx.scrapy_adapter.crawler import AdaptedCrawler
from bombyx.scrapy_adapter.plan import Plan
from bombyx.scrapy_adapter.requests import HTTP, ignores_robots, routed
from bombyx.scrapy_adapter.settings import is_changed, is_set
from bombyx.scrapy_adapter.trips import Trip

_NOT_FOLLOWED = REDIRECT_STATUSES | {200}
"""With these statuses allowed, the engine leaves redirects and meta refreshes to Scrapy's middlewares."""

# What only Scrapy's own HTTP client can do. A request that needs any of it is sent by that.
_CLIENT_META = frozenset({"bindaddress", "body_file", "download_handler", "proxy_headers"})
_CLIENT_SETTINGS = (
    *("DOWNLOAD_BIND_ADDRESS", "DOWNLOAD_TLS_MIN_VERSION", "DOWNLOAD_TLS_MAX_VERSION"),
    *("DOWNLOADER_CLIENTCONTEXTFACTORY", "DOWNLOADER_CLIENT_TLS_CIPHERS", "DOWNLOADER_CLIENT_TLS_METHOD"),
)
_CLIENT_SWITCHES = ("DOWNLOAD_FAIL_ON_DATALOSS", "DOWNLOAD_VERIFY_CERTIFICATES")
_METHODS = frozenset({"GET", "HEAD", "POST", "PUT", "DELETE", "OPTIONS", "TRACE", "PATCH"})


class JarInUse:
    """Stands where Scrapy's cookie middleware would, for Bombyx's jar, which survives a resume."""

    heard: Callable[[scrapy.Request, ScrapyResponse], None]

    @classmethod
    def from_crawler(cls, crawler: AdaptedCrawler) -> "JarInUse":
        """Raises NotConfigured if cookies are off."""
        if not crawler.settings.getbool("COOKIES_ENABLED"):
            raise NotConfigured
        return cls()

    def process_request(self, request: scrapy.Request, spider: Any = None) -> None:
        """As in Scrapy, the jar's cookies take the place of a Cookie header."""
        if not request.meta.get("dont_merge_cookies"):
            request.headers.pop(b"Cookie", None)

    def process_response(self, request: scrapy.Request, response: ScrapyResponse, spider: Any = None) -> Any:
        """Let the jar hear of it, should it not have come over the wire."""
        self.heard(request, response)
        return response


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


def ours(response: ScrapyResponse, wire: Request, url: str) -> HtmlResponse:
    """A response of Scrapy's, for the engine."""
    pairs = [(_text(name), _text(line)) for name, lines in response.headers.items() for line in lines]
    body = b"" if hasattr(response, "body_file") else response.body
    return HtmlResponse(url, response.status, Headers(pairs), body, wire)


def _theirs(answer: Response, request: scrapy.Request) -> ScrapyResponse:
    """The response of the class that Scrapy would pick."""
    url, body = answer.url if answer.request.render else request.url.partition("#")[0], answer.body
    headers = ScrapyHeaders([(name.title(), value) for name, value in answer.headers.pairs])
    if answer.request.render and answer.looks_like_html:
        return ScrapyHtmlResponse(url, answer.status, headers, answer.text, ["playwright"], encoding="utf-8")
    kind = responsetypes.from_args(headers=headers, url=url, body=body)
    return kind(url, status=answer.status, headers=headers, body=body)


class _ByHandler:
    """The transport for one request that a download handler makes. Scope, cookies and pace still apply."""

    def __init__(self, owner: "Wire", request: scrapy.Request) -> None:
        self._owner, self._request = owner, request
        self.result: ScrapyResponse | Exception | None = None

    async def send(self, hop: Hop) -> HtmlResponse:
        request = self._request
        if hop.proxy and not request.meta.get("proxy"):  # Bombyx's own, which no middleware has seen
            proxy = urlsplit(hop.proxy)
            request.meta["proxy"] = f"{proxy.scheme}://{proxy.netloc.rpartition('@')[2]}"
            if proxy.username:
                credentials = unquote(proxy.username), unquote(proxy.password or "")
                request.headers[b"Proxy-Authorization"] = basic_auth_header(*credentials)
                request.meta["_auth_proxy"] = request.meta["proxy"]
        if cookie := hop.headers.get("cookie"):
            request.headers[b"Cookie"] = cookie
        if hop.public_only and not hop.proxy:
            await self._owner.refuse_private(hop.url)
        try:
            self.result = response = await self._owner.by_handler(request)
        except Exception as error:
            self.result = error
            raise HttpError(f"{type(error).__name__}: {error}", "download", transient=True) from error
        return ours(response, hop.request, hop.url)


class Wire:
    """Owns the choice of what sends a request."""

    def __init__(self, crawler: AdaptedCrawler, handlers: DownloadHandlers, plan: Plan) -> None:
        self._crawler, self._handlers, self._plan = crawler, handlers, plan
        if plan.own_proxy and (by_environment := crawler.get_downloader_middleware(HttpProxyMiddleware)):
            by_environment.proxies = {}
        settings = crawler.settings
        self._handled = tuple(f"{scheme}:" for scheme in settings.getdict("DOWNLOAD_HANDLERS"))
        self._needs_client = any(is_changed(settings, name) for name in _CLIENT_SETTINGS) or any(
            is_set(settings, name) and not settings.getbool(name) for name in _CLIENT_SWITCHES
        )
        self._max_bytes = settings.getint("DOWNLOAD_MAXSIZE")
        self._names = PublicNames()
        self.uses_jar = False

    async def by_handler(self, request: scrapy.Request) -> ScrapyResponse:
        """What the project's download handler for it, or Scrapy's, answers."""
        return await versions.call(self._handlers, "download_request", request, spider=self._crawler.spider)  # type: ignore[no-any-return]

    async def refuse_private(self, url: str) -> None:
        """Raise SkipRequest for a private address. A name that does not resolve is left to the handler."""
        try:
            await self._names.addresses(urls.hostname_of(url))
        except HttpError:
            return

    def _is_for_handler(self, request: scrapy.Request) -> bool:
        meta, receivers = request.meta, self._crawler.signals.receivers
        if request.url.startswith(self._handled):
            return True
        return not meta.get("playwright") and bool(
            self._needs_client
            or request.method not in _METHODS
            or not _CLIENT_META.isdisjoint(meta)
            or meta.get("download_maxsize", self._max_bytes) != self._max_bytes
            or not meta.get("download_fail_on_dataloss", True)
            or receivers(signals.bytes_received)
            or receivers(signals.headers_received)
        )

    async def send(self, trip: Trip, request: scrapy.Request) -> ScrapyResponse:
        """The response, or the exception that Scrapy's own client would raise."""
        meta, wire, began = request.meta, trip.wire, time.monotonic()
        if not request.url.startswith(HTTP):
            if request.url.startswith("file:") and (meta.get("depth") or not meta.get("is_start_request")):
                raise SpiderError(f"only a start request may read a file, so that no page can: {request.url}")
            trip.exchange.give_back()
            return await self.by_handler(request)
        handler = self.fill(trip, request)
        try:
            if meta.get("playwright") and not handler:
                answer, trip.close_page = await playwright.render(meta, wire, trip.exchange.send, trip.task)
            else:
                wire.allow_status = _NOT_FOLLOWED
                answer = await trip.exchange.send(wire)
        except HttpError as error:
            trip.error = error
            if handler and isinstance(handler.result, Exception):
                raise handler.result from None
            raise versions.exception_for(error.reason, str(error)) from None
        except Signal as signal:
            trip.signal = signal
            raise IgnoreRequest(signal.reason) from None
        trip.answer = answer
        if handler and isinstance(handler.result, ScrapyResponse):
            return handler.result
        meta["download_latency"] = time.monotonic() - began
        if wire.sent_cookies:
            request.headers[b"Cookie"] = wire.sent_cookies
        return _theirs(answer, request)

    def fill(self, trip: Trip, request: scrapy.Request) -> _ByHandler | None:
        """Make the trip send what Scrapy would send for `request`. Returns the handler that will, if any."""
        meta, wire = request.meta, trip.wire
        wire.url, wire.method, wire.data = request.url, request.method, request.body or None
        wire.timeout = float(meta.get("download_timeout") or 0) or None
        wire.headers = Headers(
            [
                (to_unicode(name), ", ".join(map(_text, lines)))
                for name, lines in request.headers.items()
                if lines
            ]
        )
        if not self._plan.own_accept and b"Accept" not in request.headers:  # to send none means the same
            wire.headers.add("Accept", "*/*")
        wire.meta.pop(meta_keys.PROXY, None)
        routed(request, wire)
        if (authorization := wire.headers.pop("Proxy-Authorization", None)) and wire.proxy:
            wire.meta[meta_keys.PROXY] = _with_credentials(wire.proxy, authorization)
        if meta.get(meta_keys.ALLOW_GATE):
            wire.meta[meta_keys.ALLOW_GATE] = True
        uses_jar = self.uses_jar and not meta.get("dont_merge_cookies")
        wire.steering = Steering(
            ignores_robots=ignores_robots(request),
            uses_jar=uses_jar,
            set_cookies=tuple(_cookie_lines(request)) if uses_jar and request.cookies else (),
            follows_redirects=request.method == "GET" and not meta.get("dont_redirect"),
            # Whether the environment's proxy applies is for Scrapy's middleware to say, and it has.
            is_direct=not meta.get("proxy") and ("proxy" in meta or not self._plan.own_proxy),
        )
        handler = _ByHandler(self, request) if self._is_for_handler(request) else None
        if handler:
            attempt = trip.exchange.attempt
            attempt.terms = replace(attempt.terms, transport=handler)
        return handler

    def keep_cookies(self, trip: Trip, response: ScrapyResponse) -> None:
        """Give the jar the cookies of a response that did not come over the wire, as from Scrapy's cache."""
        request = trip.request
        lines = [*_cookie_lines(request), *map(_text, response.headers.getlist("Set-Cookie"))]
        if (
            lines
            and self.uses_jar
            and request.url.startswith(HTTP)
            and not request.meta.get("dont_merge_cookies")
        ):
            trip.exchange.channel.tell(Cookies(routed(request, trip.wire).session, request.url, lines, {}))
