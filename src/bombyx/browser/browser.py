"""Rendering in Chromium, through Playwright.

The browser never touches the network: each request that it makes is handed to the crawl's own
fetcher, so proxies, cookies, robots.txt, the private-address rule and the cache all apply.
"""

from __future__ import annotations

import asyncio
import os
import re
import shutil
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from bombyx.base import urls
from bombyx.base.errors import HttpError, Signal, SpiderError, StopCrawl
from bombyx.base.headers import Headers
from bombyx.base.logs import log
from bombyx.http.render import Render
from bombyx.http.request import Request
from bombyx.http.response import HtmlResponse

try:
    from playwright import async_api as playwright
except ImportError:
    raise SpiderError("render=True needs Playwright. Install Bombyx with its 'browser' extra.") from None

Load = Callable[[Request, bool], Awaitable[HtmlResponse]]
"""Fetches a request of the page; the flag says that it is a navigation of the page itself."""
Keep = Callable[[str, list[str]], None]
"""Stores Set-Cookie lines for a URL."""

_QUIET_SECONDS = 0.3
_MAX_SETTLE_SECONDS = 5.0
_UNSEEN_RESOURCES = frozenset({"image", "media", "font", "ping", "manifest", "eventsource"})
_OURS_TO_SET = ("cookie", "host", "referer", "user-agent", "accept-encoding", "content-length", "sec-ch-ua")
_ABOUT_THE_WIRE = frozenset({"content-encoding", "content-length", "transfer-encoding", "connection"})
_NO_NETWORK = [
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-proxy-server",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
]


class Browser:
    """One Chromium, started on first use and again whenever it has died."""

    def __init__(self, tabs: int) -> None:
        self._tabs = asyncio.Semaphore(tabs)
        self._starting: asyncio.Task[playwright.Browser] | None = None
        self._driver: playwright.Playwright | None = None

    async def _launch(self) -> playwright.Browser:
        self._driver = self._driver or await playwright.async_playwright().start()
        own = self._driver.chromium.executable_path
        candidates = (os.environ.get("BOMBYX_BROWSER", own), "chromium", "chromium-browser", "google-chrome")
        program = next(filter(None, map(shutil.which, candidates)), None)
        if program is None:
            raise StopCrawl(
                "render=True needs Chromium. Install the system's, or run: playwright install chromium"
            )
        return await self._driver.chromium.launch(
            executable_path=program, args=_NO_NETWORK, handle_sigint=False
        )

    async def _running(self) -> playwright.Browser:
        task = self._starting
        if task is None or (task.done() and (task.exception() or not task.result().is_connected())):
            task = self._starting = asyncio.create_task(self._launch())
        return await asyncio.shield(task)

    async def close(self) -> None:
        if self._starting is not None:
            with suppress(Exception):
                await (await self._starting).close()
        if self._driver is not None:
            with suppress(Exception):
                await self._driver.stop()

    async def render(
        self,
        source: HtmlResponse,
        how: Render,
        cookies: dict[str, str],
        timeout: float,
        load: Load,
        keep: Keep,
    ) -> HtmlResponse:
        """The page that `source` becomes once its scripts have run."""
        async with self._tabs:
            context = None
            try:
                context = await (await self._running()).new_context(service_workers="block")
                tab = _Tab(context, source, how, load, keep)
                async with asyncio.timeout(timeout):
                    return await tab.render(cookies)
            except TimeoutError:
                awaited = f"; it waited for {how.wait_for!r}" if how.wait_for else ""
                message = f"the page was not rendered within {timeout:g} s{awaited}"
                raise HttpError(message, "timeout", transient=True) from None
            except playwright.Error as error:
                message = f"the browser failed: {error.message.splitlines()[0]}"
                raise HttpError(message, "browser", transient="selector" not in message) from None
            finally:
                if context is not None:
                    await tab.close()


class _Tab:
    def __init__(
        self, context: playwright.BrowserContext, source: HtmlResponse, how: Render, load: Load, keep: Keep
    ):
        self._context, self._document, self._how, self._load, self._keep = context, source, how, load, keep
        self._source: HtmlResponse | None = source
        self._captured: list[HtmlResponse] = []
        self._loading: set[asyncio.Task[Any]] = set()
        self._last_activity = 0.0
        self._cookies: set[tuple[str, str]] = set()
        self._failed: asyncio.Future[HtmlResponse] = asyncio.get_running_loop().create_future()
        self._served_cookies: set[str] = set()
        self._unloaded = 0
        self._asked_for = source.url

    async def render(self, cookies: dict[str, str]) -> HtmlResponse:
        """Ends with the page, or as soon as something that it cannot do without has failed."""
        showing = asyncio.create_task(self._show(cookies))
        self._loading.add(showing)
        await asyncio.wait([showing, self._failed], return_when=asyncio.FIRST_COMPLETED)
        return (self._failed if self._failed.done() else showing).result()

    async def close(self) -> None:
        self._failed.cancel()
        for task in self._loading:
            task.cancel()
        await asyncio.gather(*self._loading, return_exceptions=True)
        with suppress(Exception):
            await asyncio.wait_for(self._context.close(), 10)

    async def _show(self, cookies: dict[str, str]) -> HtmlResponse:
        self._context.set_default_timeout(0)
        origin = urls.origin_of(self._document.url)
        for name, value in cookies.items():
            with suppress(playwright.Error):  # the browser is stricter about names than the jar
                await self._context.add_cookies([{"name": name, "value": value, "url": origin}])
        self._cookies = await self._browser_cookies()
        await self._context.route("**/*", self._route)
        await self._context.route_web_socket("**/*", lambda socket: socket.close())
        page = self._page = await self._context.new_page()
        await page.goto(self._document.url)
        if self._how.wait_for:
            await page.wait_for_selector(f"css={self._how.wait_for}", state="attached")
        await self._settle()
        rounds, size = 0, None
        while self._how.scroll is True or rounds < self._how.scroll:
            before, size = size, await page.evaluate(_SCROLL)
            if size == before:
                break
            await self._settle()
            rounds += 1
        await self._share_cookies()
        source = self._document
        headers = Headers(source.headers)
        headers["content-type"] = "text/html; charset=utf-8"
        url = source.url if self._asked_for == page.url.partition("#")[0] else urls.normalize(page.url)
        body = (await page.content()).encode(errors="replace")
        rendered = HtmlResponse(
            url or source.url, source.status, headers, body, source.request, source.history
        )
        rendered.captured = self._captured
        if self._unloaded:
            rendered._noted = {"page_resource": self._unloaded}
        return rendered

    async def _settle(self) -> None:
        """Wait until the page has asked for nothing for a moment. One that polls gets five seconds.

        A request that is still open is waited for beyond that, unless `wait_for` has said what matters.
        """
        began = self._last_activity = time.monotonic()
        while True:
            now, is_loading = time.monotonic(), len(self._loading) > 1
            if now > began + _MAX_SETTLE_SECONDS and (self._how.wait_for or not is_loading):
                return
            if not is_loading and now > self._last_activity + _QUIET_SECONDS:
                return
            await asyncio.sleep(0.03)

    async def _browser_cookies(self) -> set[tuple[str, str]]:
        return {
            (
                f"http://{cookie['domain'].lstrip('.')}/",
                f"{cookie['name']}={cookie['value']}; Path={cookie['path']}"
                + (f"; Domain={cookie['domain']}" if cookie["domain"].startswith(".") else "")
                + ("; Secure" if cookie["secure"] else ""),
            )
            for cookie in await self._context.cookies()
        }

    async def _share_cookies(self) -> None:
        """Hand the jar what the page's scripts have set."""
        now = await self._browser_cookies()
        for url, line in now - self._cookies:
            if line.partition(";")[0] not in self._served_cookies:
                self._keep(url, [line])
        self._cookies = now

    async def _route(self, route: playwright.Route) -> None:
        if self._failed.done():
            return
        task = asyncio.create_task(self._serve(route))
        self._loading.add(task)
        await asyncio.wait([task])
        self._loading.discard(task)
        self._last_activity = time.monotonic()
        error = None if task.cancelled() else task.exception()
        # Playwright's own errors here only say that the page has moved on.
        if error and not isinstance(error, playwright.Error) and not self._failed.done():
            self._failed.set_exception(error)

    async def _serve(self, route: playwright.Route) -> None:
        asked = route.request
        if asked.resource_type in _UNSEEN_RESOURCES:
            return await route.abort()
        navigates = asked.is_navigation_request() and asked.frame == self._page.main_frame
        if navigates and self._source is not None:
            answer, self._source = self._source, None
        else:
            try:
                answer = await self._fetch(asked, navigates)
            except (HttpError, Signal) as error:
                own = urls.origin_of(asked.url) == urls.origin_of(self._document.url)
                if navigates or isinstance(error, StopCrawl) or (own and getattr(error, "transient", False)):
                    raise
                self._unloaded += 1
                log.debug("a resource of a rendered page was not loaded", url=asked.url, cause=error)
                return await route.abort()
        headers = {
            name.lower(): "\n".join(answer.headers.get_all(name)) if name.lower() == "set-cookie" else value
            for name, value in answer.headers.items()
            if name.lower() not in _ABOUT_THE_WIRE
        }
        self._served_cookies.update(map("=".join, answer.cookies.items()))
        if navigates:
            self._document, self._asked_for = answer, asked.url.partition("#")[0]
            headers["content-type"] = (
                f"{answer.content_type.partition(';')[0] or 'text/html'}; charset={answer.encoding}"
            )
        elif self._how.capture and re.search(self._how.capture, asked.url):
            self._captured.append(answer)
        return await route.fulfill(status=answer.status, headers=headers, body=answer.body)

    async def _fetch(self, asked: playwright.Request, navigates: bool) -> HtmlResponse:
        await self._share_cookies()
        headers = {name: value for name, value in asked.headers.items() if not name.startswith(_OURS_TO_SET)}
        request = Request(asked.url, method=asked.method, headers=headers, data=asked.post_data_buffer)
        request.referer = self._document.url
        return await self._load(request, navigates)


_SCROLL = """() => {
    const page = document.scrollingElement || document.documentElement;
    window.scrollTo(0, page.scrollHeight);
    window.dispatchEvent(new Event("scroll"));
    return [page.scrollHeight, document.getElementsByTagName("*").length];
}"""
