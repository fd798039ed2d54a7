"""A Chromium that Playwright drives, for pages with `actions`. No other module imports Playwright."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, Self

from bombyx.base import system
from bombyx.base.errors import HttpError, SpiderError, StopCrawl
from bombyx.browser import program
from bombyx.browser.protocol import CRASHED, Gone, Listener, Refused, Reply, Target, unwatched
from bombyx.browser.strays import Strays

try:
    from playwright import async_api as api
except ImportError:
    _WHAT = "On Windows, rendering" if system.IS_WINDOWS else "Render(actions=...)"
    raise StopCrawl(f"{_WHAT} needs Playwright. Install Bombyx with its 'browser' extra") from None

_NOWHERE = api.ProxySettings(server="http://127.0.0.1:0")
"""Playwright's `page.request` connects from its driver, outside the crawl's rules. This leaves it no way out."""


class DrivenChromium:
    """Owns Playwright's driver process, and the Chromium that it started."""

    def __init__(self, driver: api.Playwright, browser: api.Browser, session: api.CDPSession) -> None:
        self._driver, self._browser = driver, browser
        self._strays = Strays(partial(_send, session))
        session.on("Fetch.requestPaused", partial(self._strays.hear, "Fetch.requestPaused"))

    @classmethod
    async def launch(cls, path: str, switches: list[str], sandbox: bool) -> Self:
        """Start the driver and the program."""
        driver = await api.async_playwright().start()
        try:
            browser = await driver.chromium.launch(
                executable_path=path, args=switches, chromium_sandbox=sandbox, handle_sigint=False
            )
            session = await browser.new_browser_cdp_session()
            chromium = cls(driver, browser, session)
            await session.send("Fetch.enable")
        except BaseException as error:
            await driver.stop()
            if not isinstance(error, api.Error):
                raise
            if "SIGKILL" in error.message or "exitCode=137" in error.message:
                raise Gone from None
            printed = "\n".join(line for line in error.message.splitlines() if "<launching>" not in line)
            raise program.failed_to_start(path, printed) from None
        return chromium

    @property
    def is_running(self) -> bool:
        """Whether it can still open tabs."""
        return self._browser.is_connected()

    async def open(self) -> Target:
        """A new tab."""
        try:
            size = api.ViewportSize(width=program.WIDTH, height=program.HEIGHT)
            page = await self._browser.new_page(viewport=size, accept_downloads=True, proxy=_NOWHERE)
            page.set_default_timeout(0)  # the rendering's own timeout bounds the actions
            session = await page.context.new_cdp_session(page)
            context = (await session.send("Target.getTargetInfo"))["targetInfo"]["browserContextId"]
            return _Target(page, session, context, self._strays)
        except api.Error:
            raise Gone from None

    async def close(self) -> None:
        """End the browser and the driver."""
        with suppress(Exception):
            await self._browser.close()
        with suppress(Exception):
            await self._driver.stop()


def _send(session: api.CDPSession, method: str, /, **params: Any) -> Reply:
    async def send() -> Any:
        try:
            return await session.send(method, params)
        except api.Error as error:
            raise (Gone() if _says_gone(error) else Refused(error.message)) from None

    return unwatched(asyncio.create_task(send()))


class _Target:
    def __init__(self, page: api.Page, session: api.CDPSession, context: str, strays: Strays) -> None:
        self.page, self._session, self._context, self._strays = page, session, context, strays

    def send(self, method: str, /, **params: Any) -> Reply:
        return _send(self._session, method, **params)

    def listen(self, events: list[str], listener: Listener) -> None:
        for event in events:
            self._session.on(event, partial(listener, event))
        self.page.on("crash", lambda _: listener(CRASHED, {}))
        self.page.on("close", lambda _: listener(CRASHED, {}))
        self._strays.tabs[self._context] = listener

    async def close(self) -> None:
        self._strays.tabs.pop(self._context, None)
        with suppress(api.Error):
            await self.page.context.close()


def _says_gone(error: api.Error) -> bool:
    return any(words in error.message for words in ("has been closed", "crashed", "Connection closed"))


@contextmanager
def judging_actions() -> Iterator[None]:
    """Turns what Playwright raises in a spider's actions into the crawl's own errors."""
    try:
        yield
    except api.TimeoutError as error:
        raise HttpError(
            f"an action timed out: {' '.join(error.message.split())}", "timeout", transient=True
        ) from None
    except api.Error as error:
        if _says_gone(error):
            raise Gone from None
        if error.message.startswith(("APIRequestContext.", "Route.fetch")):
            raise SpiderError("page.request and route.fetch() have no network. Use self.fetch().") from None
        raise
