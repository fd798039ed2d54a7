"""Joining the browser to the crawl: whatever a page asks for is fetched as the crawl's own request."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import NamedTuple

from msgspec.structs import replace

from bombyx import meta_keys
from bombyx.base import urls
from bombyx.base.errors import HttpError, Retry, SpiderError
from bombyx.browser.backend import Role
from bombyx.browser.browser import Browser, Died
from bombyx.browser.calls import Endpoints
from bombyx.config import RunConfig
from bombyx.engine.messages import Channel, Purpose, Recall, Remember
from bombyx.engine.worker.attempt import Attempt, Terms
from bombyx.http.render import Render
from bombyx.http.request import Request
from bombyx.http.response import HtmlResponse
from bombyx.net.cookies import Cookie, parse_header
from bombyx.net.http import HttpTransport
from bombyx.net.websocket import WebSocket

_EXCUSED_DEATHS = 5
"""A browser's death is seldom the fault of the pages in it, so this many cost a page none of its retries."""


class Network(NamedTuple):
    """The fetcher's means, as the renderer needs them."""

    obtain: Callable[[Request, Purpose, Attempt], Awaitable[HtmlResponse]]
    """Fetches a request with middlewares and retries, on behalf of an attempt."""
    cache: Callable[[list[tuple[object, ...]]], None]
    """Stores answers in the cache."""
    http: HttpTransport | None
    """For WebSockets. None if the crawl must not use the network."""


class Renderer:
    """Owns this process's browser."""

    def __init__(self, config: RunConfig, channel: Channel, network: Network) -> None:
        self._timeout, self._channel, self._network = config.timeout, channel, network
        self._retries = config.retries
        self._browser = Browser(config)
        self.close = self._browser.close
        self._endpoints = Endpoints()

    async def render(self, source: HtmlResponse, how: Render, attempt: Attempt) -> HtmlResponse:
        """The page that `source` becomes once its scripts have run. Earlier takes stay in `attempt.rendered`."""
        if how.if_needed and how.wait_for and source.select_first(how.wait_for) is not None:
            return source
        page = _PageBackend(source, attempt, self._channel, self._network)
        try:
            rendered = await self._browser.render(source, how, page, source.request.timeout or self._timeout)
        except Died as error:
            if self._retries and source.request.idempotent and attempt.excused < _EXCUSED_DEATHS:
                raise Retry(delay=0, counted=False) from error
            raise
        if len(rendered.takes) > 1 and attempt.permit_for is None:
            raise SpiderError(
                f"fetch() returns one response, and this page was taken {len(rendered.takes)} times. "
                "Yield the request with a callback, which runs for each take."
            )
        attempt.rendered, last = rendered, rendered.takes.pop()
        if rendered.unloaded:
            last.unreadable = {"page_resource": rendered.unloaded}
        return last

    def missing_data(self, attempt: Attempt, has_rows: bool, is_lenient: bool) -> HttpError | None:
        """Call after a rendered page's callback. The error, if the page gave no row because a call was refused.

        `is_lenient` excuses an endpoint of which no page has shown anything.
        """
        rendered, request = attempt.rendered, attempt.request
        assert rendered and request
        self._endpoints.learn(request.session, rendered.calls, has_rows)
        if has_rows or (request.render and request.render.wait_for):  # which says what the page needs
            return None
        call = self._endpoints.to_blame(request.session, rendered.calls, if_unknown=not is_lenient)
        return call and call.error(". If the page can do without, name what it needs in wait_for")


class _PageBackend:
    """The `Backend` of one page: its requests go with the page's session, proxy and headers."""

    def __init__(self, source: HtmlResponse, attempt: Attempt, channel: Channel, network: Network) -> None:
        self._page, self._attempt, self._channel, self._network = source.request, attempt, channel, network
        self._url, self._home = source.url, urls.origin_of(urls.normalize(source.request.url) or source.url)
        replaced = source.cookies
        self._sent = {
            name: value for name, value in parse_header(attempt.trail.cookies).items() if name not in replaced
        }

    async def fetch(self, request: Request, role: Role, same_origin: bool) -> HtmlResponse:
        attempt = self._prepare(request, same_origin)
        answer = await self._network.obtain(request, "link" if role == "page" else "asset", attempt)
        if role == "code":  # later pages get it from memory, so it must not go down with this one
            self._network.cache(attempt.to_cache)
        else:
            self._attempt.to_cache += attempt.to_cache
        return answer

    @asynccontextmanager
    async def connect(
        self, request: Request, protocols: list[str], same_origin: bool
    ) -> AsyncIterator[WebSocket]:
        if self._network.http is None:
            raise HttpError("a WebSocket cannot be cached, and the crawl is offline", "offline")
        attempt = self._prepare(request, same_origin)
        socket = WebSocket(self._network.http, protocols)
        attempt.terms = replace(attempt.terms, transport=socket)
        try:
            await self._network.obtain(request, "asset", attempt)
            if not socket.is_open:
                raise HttpError("a middleware answered in place of the WebSocket's server", "websocket")
            yield socket
        finally:
            await socket.close()

    def _prepare(self, request: Request, same_origin: bool) -> Attempt:
        request.session, request.timeout = self._page.session, self._page.timeout
        request.meta[meta_keys.ALLOW_NON_HTML] = True
        if self._attempt.own_proxy:
            request.meta[meta_keys.PROXY] = self._attempt.own_proxy
        is_home = same_origin and urls.origin_of(request.url) == self._home
        for name, value in self._page.headers.lowered().items():
            if name == "user-agent" or (is_home and name in ("authorization", "x-api-key")):
                request.headers.setdefault(name, value)
        terms = self._attempt.terms
        return Attempt(
            Terms("asset", terms.ungated, terms.retrying, browser="home" if same_origin else "away")
        )

    async def cookies(self, url: str) -> list[Cookie]:
        cookies: list[Cookie] = (await self._channel.ask(Recall(self._page.session, url, "cookies"))).cookies
        if (origin := urls.origin_of(url)) != urls.origin_of(self._url):
            return cookies
        # A Cookie header that the spider wrote itself is in no jar.
        kept, hostname = {cookie.name for cookie in cookies}, urls.hostname_of(url)
        pasted = [
            Cookie(name, value, hostname, origin=origin)
            for name, value in self._sent.items()
            if name not in kept
        ]
        return cookies + pasted

    async def storage(self, origin: str) -> dict[str, str]:
        return dict((await self._channel.ask(Recall(self._page.session, origin, "storage"))).storage)

    def keep(self, cookies: list[Cookie], storage: dict[str, dict[str, str | None]]) -> None:
        self._channel.tell(Remember(self._page.session, cookies, storage, self._attempt.trail.login))
