"""Rotating proxies."""

import hashlib
import time
from collections.abc import Collection, Iterable
from typing import Any

from bombyx import meta_keys
from bombyx.base.errors import ConfigError, HttpError, Retry, StopCrawl
from bombyx.base.logs import log
from bombyx.base.urls import proxy_url
from bombyx.http.request import Request
from bombyx.http.response import Response
from bombyx.middlewares.middleware import Middleware

_STRIKES = 5


class ProxyMiddleware(Middleware):
    """Sends requests through these proxies in turn. A session keeps one, and a request's own proxy wins.

    A proxy is benched for `bench_seconds` if it cannot be reached, if it is refused a page that
    another proxy then gets, or if it is refused or gets no answer on five pages in a row. When none is
    left the crawl stops; it never goes direct.

    Args:
        proxies: HTTP, HTTPS or SOCKS5 URLs, as an iterable or as one string with spaces between them.
        ban_statuses: The statuses with which a site refuses a proxy.
        bench_seconds: How long a benched proxy stays out of use.
    """

    def __init__(
        self,
        proxies: str | Iterable[str],
        *,
        ban_statuses: Collection[int] = (403,),
        bench_seconds: float = 300,
    ) -> None:
        listed = proxies.split() if isinstance(proxies, str) else [line.strip() for line in proxies]
        self.proxies = list(dict.fromkeys(filter(None, listed)))
        if not self.proxies:
            raise ConfigError("ProxyMiddleware needs at least one proxy.")
        for number, proxy in enumerate(self.proxies, 1):
            if proxy_url(proxy) is None:
                raise ConfigError(f"proxy number {number} is no http, https or socks5 URL.")
        self.ban_statuses = frozenset(ban_statuses)
        self.bench_seconds = bench_seconds
        self._turn = -1
        self._benched: dict[str, float] = {}
        self._strikes: dict[str, set[str]] = {proxy: set() for proxy in self.proxies}
        self._refused: dict[str, set[str]] = {}
        """For each URL that is being retried, the proxies that were refused it."""

    def _live(self) -> list[str]:
        now = time.monotonic()
        return [proxy for proxy in self.proxies if self._benched.get(proxy, 0) <= now]

    def _bench(self, proxy: str, why: object) -> None:
        if proxy in self._live():
            log.warning("proxy benched", proxy=proxy_url(proxy), why=why)
            self._benched[proxy] = time.monotonic() + self.bench_seconds
            self._strikes[proxy].clear()

    def _strike(self, proxy: str, url: str) -> None:
        self._strikes[proxy].add(url)
        if len(self._strikes[proxy]) >= _STRIKES:
            self._bench(proxy, f"it failed on {_STRIKES} pages in a row")

    def process_request(self, request: Request, spider: Any) -> None:
        """Give `request` a proxy, unless it has its own. Raises `StopCrawl` if all are benched."""
        if request.proxy is not None:
            return
        if not (live := self._live()):
            raise StopCrawl("no proxy is left: every one is dead or banned")
        live = [proxy for proxy in live if proxy not in self._refused.get(request.url, ())] or live
        if request.session:  # by hash, so that every worker and every resume makes the same choice
            proxy = max(
                live, key=lambda proxy: hashlib.sha256(f"{request.session} {proxy}".encode()).digest()
            )
        else:
            self._turn += 1
            proxy = live[self._turn % len(live)]
        request.meta[meta_keys.PROXY] = proxy

    def process_response(self, response: Response, spider: Any) -> None:
        """If `response` has one of `ban_statuses`, try its request again through another proxy."""
        request, proxy = response.request, response.request.proxy
        if proxy is None or proxy not in self._strikes:
            return
        refused = self._refused.pop(request.url, set())
        if response.status in self.ban_statuses and response.status not in request.allow_status:
            self._strike(proxy, request.url)
            refused.add(proxy)
            live = set(self._live())
            if not live or (len(refused) <= 3 and live - refused):
                self._refused[request.url] = refused
                raise Retry(delay=0, counted=False) from response.status_error()
        elif response.status_ok:
            self._strikes[proxy].clear()
            for banned in refused - {proxy}:
                self._bench(banned, "it was refused a page that another proxy got")

    def process_error(self, error: HttpError, request: Request, spider: Any) -> None:
        """Count `error` against the proxy of `request`. If the proxy is dead, try another."""
        if request.proxy is None or request.proxy not in self._strikes:
            return
        if error.reason == "proxy":
            self._bench(request.proxy, error)
            raise Retry(delay=0, counted=False) from error
        if error.reason in ("timeout", "dropped", "tunnel"):
            self._strike(request.proxy, request.url)
