"""Joining the browser to the crawl: whatever a page asks for is fetched as the crawl's own request."""

from collections.abc import Awaitable, Callable

from bombyx import meta_keys
from bombyx.browser.browser import Browser
from bombyx.config import RunConfig
from bombyx.engine.messages import Channel, Cookies, Purpose
from bombyx.engine.worker.attempt import Attempt
from bombyx.http.render import Render
from bombyx.http.request import Request
from bombyx.http.response import HtmlResponse
from bombyx.net.cookies import parse_header

Obtain = Callable[[Request, Purpose, Attempt], Awaitable[HtmlResponse]]
"""Fetches a request with retries, on behalf of an attempt."""


class Renderer:
    """Owns this process's browser."""

    def __init__(self, config: RunConfig, channel: Channel, obtain: Obtain) -> None:
        self._timeout, self._channel, self._obtain = config.timeout, channel, obtain
        self._browser = Browser(config.browser_tabs)
        self.close = self._browser.close

    async def render(self, source: HtmlResponse, how: Render, attempt: Attempt) -> HtmlResponse:
        """The page that `source` becomes once its scripts have run."""
        page = source.request

        async def load(request: Request, navigates: bool) -> HtmlResponse:
            request.session = page.session
            request.meta = {meta_keys.ALLOW_NON_HTML: True}
            if attempt.own_proxy:
                request.meta[meta_keys.PROXY] = attempt.own_proxy
            if "user-agent" in page.headers:
                request.headers["User-Agent"] = page.headers["user-agent"]
            return await self._obtain(request, "link" if navigates else "asset", attempt)

        def keep(url: str, lines: list[str]) -> None:
            self._channel.tell(Cookies(page.session, url, lines, {}))

        cookies = parse_header(attempt.cookies)
        return await self._browser.render(source, how, cookies, page.timeout or self._timeout, load, keep)
