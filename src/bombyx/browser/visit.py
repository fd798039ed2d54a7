"""One page in a tab, from its first byte to its last take."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from typing import Any

from bombyx.base import urls
from bombyx.base.errors import HttpError, SelectorError, SpiderError
from bombyx.base.secrets import redact
from bombyx.browser import taking
from bombyx.browser.assets import Assets
from bombyx.browser.crawl import Crawl
from bombyx.browser.protocol import CRASHED, Gone, Refused
from bombyx.browser.settling import QUIET_SECONDS, Settler
from bombyx.browser.sockets import Sockets
from bombyx.browser.state import Held, State
from bombyx.browser.tab import Tab
from bombyx.browser.tasks import Tasks
from bombyx.browser.traffic import Traffic
from bombyx.http.render import Render
from bombyx.http.response import HtmlResponse

_STEPS_IN_ALL = 10
"""`timeout` bounds each click, scroll and take, and this many times `timeout` bounds them all."""
_TAKE_GRACE_SECONDS = 0.3
_LEAVE_SECONDS = 10

_HINTS = {
    "unsettled": "{url} was taken while it was still loading or changing. Check that its rows are whole.",
    "dead_end": "On {url}, next={selector!r} led to a missing page, which ended the list.",
    "no_news": "On {url}, clicking {name}={selector!r} showed nothing new, which ended the list.",
    "no_match": "On {url}, nothing matched {name}={selector!r}.",
    "no_more": "On {url}, clicking more={selector!r} changed the page but added nothing. "
    "If it turns pages, use next=.",
    "restored": "A list on {url} keeps only the rows in view, so those that were scrolled past were put back. "
    "To take each screen as it is, scroll in actions= and yield.",
    "removed": "{url} removed rows while it was scrolled, and they are missing. "
    "Scroll in actions= and yield after each screen, or read the page's answers with capture=.",
}


@dataclass
class Rendered:
    """What became of a page."""

    takes: list[HtmlResponse] = field(default_factory=list)
    hints: dict[str, str] = field(default_factory=dict)
    """What the summary should say about it, by kind."""
    unloaded: int = 0
    """How many resources it had to do without."""
    has_own_url: bool = True
    """Whether the last take's URL would bring the same page, so that two requests which end there are one."""


class Visit:
    """Owns one rendering: it does what `Render` asks, step by step, and collects the takes."""

    def __init__(
        self, tab: Tab, held: Held, assets: Assets, crawl: Crawl, source: HtmlResponse, how: Render
    ) -> None:
        self._tab, self._source, self._how = tab, source, how
        self._tasks = Tasks()
        self._state = State(tab, held, crawl)
        self._traffic = Traffic(
            tab, self._state, crawl, assets, self._tasks, source.request.session, how.capture
        )
        self._sockets = Sockets(tab, self._state, self._traffic, crawl, self._tasks)
        self._settler = Settler(tab, self._traffic)
        self._result = Rendered()
        self._to_click, self._to_await = how.click, how.wait_for
        self._doing = ""
        self._steps = 0
        self._stepped = asyncio.Event()

    async def run(self, timeout: float) -> Rendered:
        """Render the page. The tab is fit for another only if this returns."""
        handlers = {
            "Fetch.requestPaused": self._traffic.paused,
            "Runtime.bindingCalled": self._sockets.called,
            "Page.frameNavigated": self._sockets.navigated,
            CRASHED: lambda _: self._tasks.fail(Gone()),
        }
        try:
            try:
                with self._tab.listening(handlers), self._tab.listening(self._settler.handlers):
                    self._tasks.start(self._watch_the_clock(timeout))
                    await self._tasks.run(self._perform())
            finally:
                await self._tasks.cancel()
        except Exception:
            with suppress(Gone, Refused, TimeoutError):  # a cookie that the server has replaced is dead
                await asyncio.wait_for(self._state.keep({}), _LEAVE_SECONDS)
            raise
        await asyncio.wait_for(self._state.leave(), max(timeout, _LEAVE_SECONDS))
        self._result.unloaded = len(self._traffic.unloaded)
        if self._settler.cut_short:
            self._hint("unsettled")
        return self._result

    async def _watch_the_clock(self, timeout: float) -> None:
        try:
            async with asyncio.timeout(timeout * _STEPS_IN_ALL) as in_all:
                while True:
                    await asyncio.wait_for(self._stepped.wait(), timeout)
                    self._stepped.clear()
        except TimeoutError:
            if in_all.expired():
                message = (
                    f"the page had not ended after {self._steps} steps and {timeout * _STEPS_IN_ALL:g} s"
                )
                raise HttpError(
                    f"{message}; {self._doing}. If it has an end, raise timeout", "timeout"
                ) from None
            clauses = [self._doing, *self._settler.explain()]
            detail = "; ".join(filter(None, clauses)) or "its scripts never stopped running"
            message = f"the page was not rendered within {timeout:g} s: {detail}"
            raise HttpError(message, "timeout", transient=True) from None

    def _step(self, doing: str) -> None:
        self._doing = doing
        self._steps += 1
        self._stepped.set()

    def _hint(self, kind: str, **values: str | None) -> None:
        self._result.hints[f"render_{kind}"] = _HINTS[kind].format(
            url=redact(self._source.url)[:200], **values
        )

    async def _perform(self) -> None:
        await self._open()
        await self._settle(insist=self._how.actions is None)
        if self._how.actions is not None:
            await self._act(self._how.actions)
        if not self._result.takes:
            await self._take_all()

    async def _open(self) -> None:
        source, url = self._source, taking.address(self._source)
        await self._check_selectors()
        await self._state.bring_cookies(url)
        # The jar has had this answer's cookies, and may have newer ones by now.
        headers = [pair for pair in source.headers.pairs if pair[0].lower() != "set-cookie"]
        first = HtmlResponse(source.url, source.status, headers, source.body)
        referrer = source.request.referer and urls.referer_for(source.request.referer, url)
        await self._traffic.show(
            first, url, referrer or "", await self._state.missing_storage(urls.origin_of(url))
        )

    async def _check_selectors(self) -> None:
        for name in ("wait_for", "click", "more", "next"):
            if (selector := getattr(self._how, name)) and not await self._tab.accepts(selector):
                raise SelectorError(
                    f"Render's {name} is {selector!r}, which is no CSS selector that a browser knows"
                )

    async def _settle(self, insist: bool = True, grace: float = QUIET_SECONDS) -> None:
        """Let the page settle, clicking `click` if it appears. To `insist` is to wait for `wait_for`."""
        while True:
            wanted = self._to_await if insist else None
            found = await self._settler.settle(wanted, self._to_click, grace, is_named=bool(self._to_await))
            if self._to_click and await self._click(self._to_click):
                self._to_click, grace = None, QUIET_SECONDS
            elif found or not wanted:
                break
        if self._to_await and (found or await self._tab.call_all("has", self._to_await)):
            self._to_await = None

    async def _click(self, selector: str) -> bool:
        """Click the first match that is shown and enabled, if there is one."""
        frames = await self._tab.call_all("offers", selector)
        if not frames:
            return False
        self._traffic.stay()
        self._step(f"it was clicking {selector!r}")
        await self._mark()
        with suppress(Refused):  # the click has begun a navigation
            await self._tab.call(next(iter(frames)), "click", selector)
        return True

    async def _mark(self) -> None:
        """Tell what the next action starts from what the page was already running."""
        self._settler.restart()
        await self._tab.call_all("mark")

    async def _act(self, actions: Any) -> None:
        from bombyx.browser.playwright import judging_actions

        doing = f"it was running {getattr(actions, '__qualname__', 'the actions')}"
        self._traffic.stay()
        self._step(doing)
        await self._mark()
        with judging_actions():
            running = actions(self._tab.page)
            if isinstance(running, AsyncGenerator):
                async with aclosing(running):
                    async for _ in running:
                        self._settler.restart()
                        await self._settle(grace=_TAKE_GRACE_SECONDS)
                        await self._take_all()
                        self._step(doing)
                        await self._mark()
            elif inspect.isawaitable(running):
                await running
            else:
                raise SpiderError(f"Render's actions must be an async function, and {actions!r} is not.")
        self._step("")
        self._settler.restart()
        await self._settle()

    async def _take_all(self) -> None:
        """Take the page, and each that `next` leads to."""
        selector, seen = self._how.next, set[int]()
        while True:
            await self._expand()
            take = await self._take()
            if seen and take.status in (404, 410):
                self._hint("dead_end", selector=selector)
                return
            self._result.takes.append(take)
            if not (selector and take.status_ok):
                return
            is_first = not seen
            seen.add(await self._content())
            if not await self._press("next", selector, is_first):
                return
            if not await self._shows_news(seen, _TAKE_GRACE_SECONDS):
                self._hint("no_news", name="next", selector=selector)
                return

    async def _press(self, name: str, selector: str, is_first: bool) -> bool:
        """Click `more` or `next`. One that seems to be gone may only be hidden while the page works."""
        if not await self._click(selector):
            await self._settle()
            if not await self._click(selector):
                if is_first and not await self._tab.call_all("has", selector):
                    self._hint("no_match", name=name, selector=selector)
                return False
        return True

    async def _expand(self) -> None:
        """Bring all that `more` and `scroll` reach into the page. Each may uncover more of the other."""
        how = self._how
        if how.more:
            await self._load_more(how.more, is_first=True)
        if how.scroll:
            await self._scroll()
        while how.more and how.scroll is True and await self._load_more(how.more, is_first=False):
            await self._scroll()

    async def _load_more(self, selector: str, is_first: bool) -> bool:
        """Whether a click has changed the page."""
        seen, size = {await self._content()}, self._settler.size
        while await self._press("more", selector, is_first and len(seen) == 1):
            if not await self._shows_news(seen, grace=0):
                self._hint("no_news", name="more", selector=selector)
                break
            if self._settler.size[0] <= size[0] and await self._tab.call_all("offers", selector):
                self._hint("no_more", selector=selector)
            size = self._settler.size
        return len(seen) > 1

    async def _scroll(self) -> None:
        rounds, has_grown = 0, True
        while has_grown and (self._how.scroll is True or rounds < self._how.scroll):
            rounds += 1
            await self._tab.call_all("beginRound")
            while await self._tab.call_all("scrollOn"):
                self._settler.restart()
                self._step("it was scrolling")
                await self._settle(grace=0)
            if not (has_grown := bool(await self._tab.call_all("hasGrown"))):
                await self._settle()
                has_grown = bool(await self._tab.call_all("hasGrown"))
        await self._settle()

    async def _shows_news(self, seen: set[int], grace: float) -> bool:
        """Settle after a click, and add what the page shows to `seen`. No news is given the full wait."""
        for quiet in (grace, QUIET_SECONDS):
            await self._settle(grace=quiet)
            if (content := await self._content()) not in seen:
                seen.add(content)
                return True
        return False

    async def _content(self) -> int:
        """A digest of the page's text and links."""
        return hash(tuple((await self._tab.call_all("digest")).values()))

    async def _take(self) -> HtmlResponse:
        tab, source, documents = self._tab, self._source, self._traffic.documents
        while tab.main not in (read := await tab.call_all("read")):  # it has just left for another
            await self._settle()
        answers = {frame: documents.get(shown.loader) for frame, shown in tab.frames.items()}
        if not read[tab.main]["url"].startswith("http"):
            raise HttpError(f"the page ended at {read[tab.main]['url'][:200]}", "browser", transient=True)
        take = taking.response(read[tab.main], answers.get(tab.main), source, source.url)
        take.history = source.history
        if answer := answers.get(tab.main):
            # After a click or a POST, or once a script has tidied the query away, many pages share one URL.
            is_tidied = urls.path_of(answer.url) == urls.path_of(take.url) and "?" in answer.url
            is_same = urls.canonical(answer.url) == urls.canonical(take.url)
            self._result.has_own_url = (
                not self._steps and answer.request.method == "GET" and (is_same or not is_tidied)
            )
        take.frames = [
            taking.response(each, answers.get(frame), source, take.url)
            for frame, each in read.items()
            if frame != tab.main and not each["isEmpty"]
        ]
        take.captured, self._traffic.captured[:] = self._traffic.captured[:], []
        if any(each["restored"] for each in read.values()):
            self._hint("restored")
        if any(each["lost"] for each in read.values()):
            self._hint("removed")
        return take
