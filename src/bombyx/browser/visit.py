"""One page in a tab, from its first byte until the tab is clean again."""

import asyncio
from contextlib import suppress

from bombyx.base import urls
from bombyx.base.errors import SelectorError
from bombyx.browser.assets import Assets
from bombyx.browser.backend import Backend
from bombyx.browser.calls import Calls
from bombyx.browser.clock import Clock
from bombyx.browser.protocol import CRASHED, Gone, Refused
from bombyx.browser.rendered import Rendered
from bombyx.browser.settling import Settler
from bombyx.browser.sockets import Sockets
from bombyx.browser.state import Held, State
from bombyx.browser.steps import Steps
from bombyx.browser.tab import Tab
from bombyx.browser.taking import Taker
from bombyx.browser.tasks import Tasks
from bombyx.browser.traffic import Traffic
from bombyx.http.render import Render
from bombyx.http.response import HtmlResponse

_LEAVE_SECONDS = 30


class Visit:
    """Owns the parts of one rendering, and joins them to the tab's events for as long as it lasts."""

    def __init__(
        self,
        tab: Tab,
        held: Held,
        assets: Assets,
        backend: Backend,
        source: HtmlResponse,
        how: Render,
        timeout: float,
    ) -> None:
        self._tab, self._source, self._how = tab, source, how
        calls = Calls(_address(source))
        self._result = result = Rendered(source.url, calls)
        self._tasks = tasks = Tasks()
        self._state = state = State(tab, held, backend)
        self._traffic = traffic = Traffic(
            tab, state, backend, assets, tasks, calls, source.request.session, how.capture
        )
        self._sockets = Sockets(tab, state, traffic, backend, tasks)
        self._settler = settler = Settler(tab, traffic, timeout)
        self._clock = clock = Clock(timeout, settler.explain)
        self._steps = Steps(
            how, tab, traffic, calls, settler, clock, Taker(tab, traffic, source, result), result
        )

    async def run(self) -> Rendered:
        """Render the page. The tab is fit for another only if this returns."""
        try:
            await self._show()
        except Exception:
            # The server may have replaced a cookie, and then the jar's is dead.
            with suppress(Gone, Refused, TimeoutError):
                await asyncio.wait_for(self._state.keep({}), _LEAVE_SECONDS)
            raise
        await asyncio.wait_for(self._state.leave(), _LEAVE_SECONDS)
        self._result.unloaded = len(self._traffic.unloaded)
        if self._clock.steps:  # where clicks end says nothing of what they showed
            self._result.has_own_url = False
        if self._settler.cut_short:
            self._result.hint("unsettled")
        return self._result

    async def _show(self) -> None:
        handlers = {
            "Fetch.requestPaused": self._traffic.paused,
            "Network.requestWillBeSent": self._traffic.told,
            "Network.loadingFailed": self._traffic.dropped,
            "Page.frameNavigated": self._traffic.navigated,
            CRASHED: lambda _: self._tasks.fail(Gone()),
        }
        sockets = {
            "Runtime.bindingCalled": self._sockets.called,
            "Page.frameNavigated": self._sockets.navigated,
        }
        try:
            with self._tab.listening(handlers, sockets, self._settler.handlers):
                self._tasks.start(self._clock.run())
                await self._tasks.run(self._perform())
        finally:
            await self._tasks.cancel()

    async def _perform(self) -> None:
        for name in ("wait_for", "click", "more", "next"):
            if (selector := getattr(self._how, name)) and not await self._tab.accepts(selector):
                raise SelectorError(f"Render's {name} is {selector!r}, which is no CSS selector to a browser")
        source, url = self._source, _address(self._source)
        await self._state.bring_cookies(url)
        storage = await self._state.missing_storage(urls.origin_of(url))
        referrer = source.request.referer and urls.referer_for(
            source.request.referer, url, source.request.referrer_policy
        )
        await self._traffic.show(_as_page(source), url, referrer or "", storage)
        await self._steps.run()


def _as_page(source: HtmlResponse) -> HtmlResponse:
    """The spider asked to render this, so it is a page whatever its type says. Its cookies are in the jar."""
    dropped = ("set-cookie", "content-type", "content-disposition")
    headers = [pair for pair in source.headers.pairs if pair[0].lower() not in dropped]
    kind = "application/xhtml+xml" if "xhtml" in source.content_type else "text/html"
    headers.append(("content-type", f"{kind}; charset={source.encoding}"))
    return HtmlResponse(source.url, source.status, headers, source.body)


def _address(source: HtmlResponse) -> str:
    """Where a browser would be after the same redirects: a fragment lasts until a Location has its own."""
    chain = [source.request.url, *(earlier.url for earlier in source.history), source.url]
    fragment = next((url[url.index("#") :] for url in reversed(chain) if "#" in url), "")
    return source.url.partition("#")[0] + fragment
