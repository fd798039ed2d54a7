"""Doing to an open page what its `Render` asks: waiting, clicking, scrolling, and the spider's actions."""

import inspect
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import Any

from bombyx.base.errors import HttpError, SpiderError
from bombyx.browser.calls import Calls
from bombyx.browser.clock import Clock
from bombyx.browser.protocol import Refused
from bombyx.browser.rendered import Rendered
from bombyx.browser.settling import QUIET_SECONDS, Settler
from bombyx.browser.tab import Tab
from bombyx.browser.taking import Taker
from bombyx.browser.traffic import Traffic
from bombyx.http.render import Render
from bombyx.http.response import HtmlResponse

_TAKE_GRACE_SECONDS = 0.3
_TEXTS_OF_ROWS = 3
"""So many texts that go at one click were rows. Fewer may be the button's label and a count."""


class Steps:
    """Owns the way through one `Render`, and adds each take to the result."""

    def __init__(
        self,
        how: Render,
        tab: Tab,
        traffic: Traffic,
        calls: Calls,
        settler: Settler,
        clock: Clock,
        taker: Taker,
        result: Rendered,
    ) -> None:
        self._how, self._tab, self._traffic, self._settler = how, tab, traffic, settler
        self._calls, self._clock, self._taker, self._result = calls, clock, taker, result
        self._to_click, self._to_await = how.click, how.wait_for

    async def run(self) -> None:
        """Do it all. `wait_for` may name what the actions need or what they bring, so either will do."""
        await self._settle(insist=self._how.actions is None)
        if self._how.actions is not None:
            await self._act(self._how.actions)
        if not self._result.takes:
            await self._take_all()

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
        await self._begin_step(f"it was clicking {selector!r}")
        with suppress(Refused):  # the click has begun a navigation
            await self._tab.call(next(iter(frames)), "click", selector)
        return True

    async def _begin_step(self, doing: str) -> None:
        """Give the next action its own time, and tell what it starts from what the page was already running."""
        self._clock.step(doing)
        self._settler.restart()
        self._traffic.begin_step()
        await self._tab.call_all("mark")

    async def _act(self, actions: Any) -> None:
        from bombyx.browser.playwright import judging_actions

        doing = f"it was running {getattr(actions, '__qualname__', 'the actions')}"
        self._traffic.stay()
        await self._begin_step(doing)
        with judging_actions():
            running = actions(self._tab.page)
            if isinstance(running, AsyncGenerator):
                async with aclosing(running):
                    async for _ in running:
                        self._settler.restart()
                        await self._settle(grace=_TAKE_GRACE_SECONDS)
                        await self._take_all()
                        await self._begin_step(doing)
            elif inspect.isawaitable(running):
                await running
            else:
                raise SpiderError(f"Render's actions must be an async function, and {actions!r} is not.")
        self._clock.step("")
        self._settler.restart()
        await self._settle()

    async def _take_all(self) -> None:
        """Take the page, and each that `next` leads to."""
        selector, seen = self._how.next, set[int]()
        while True:
            await self._expand()
            if self._how.more or self._how.next or self._how.scroll:
                self._calls.check_list()
            take = await self._take()
            if seen and take.status in (404, 410):
                self._result.hint("dead_end", selector=selector)
                return
            self._result.takes.append(take)
            if not (selector and take.status_ok):
                return
            is_first = not seen
            seen.add(content := await self._content())
            if not await self._press("next", selector, is_first):
                return
            if await self._news(selector, content, seen, _TAKE_GRACE_SECONDS) is None:
                self._result.hint("no_news", name="next", selector=selector)
                return

    async def _press(self, name: str, selector: str, is_first: bool) -> bool:
        """Click `more` or `next`. One that seems to be gone may only be hidden while the page works."""
        if not await self._click(selector):
            await self._settle()
            if not await self._click(selector):
                if is_first and not await self._tab.call_all("has", selector):
                    self._result.hint("no_match", name=name, selector=selector)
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
        seen = {content := await self._content()}
        elements, texts = self._settler.size[0], await self._texts("someTexts")
        while await self._press("more", selector, is_first and len(seen) == 1):
            if (news := await self._news(selector, content, seen, grace=0)) is None:
                self._result.hint("no_news", name="more", selector=selector)
                break
            if self._settler.size[0] <= elements:
                await self._check_kept(texts, selector)
            content, elements, texts = news, self._settler.size[0], await self._texts("someTexts")
        return len(seen) > 1

    async def _texts(self, function: str, *arguments: object) -> set[str]:
        return set().union(*(await self._tab.call_all(function, *arguments)).values())

    async def _check_kept(self, texts: set[str], selector: str) -> None:
        """Raise if a click on `more` has taken the earlier rows away, since no take would have them."""
        gone = texts - await self._texts("textsAmong", list(texts))
        if len(gone) >= _TEXTS_OF_ROWS:
            raise HttpError(
                f"clicking more={selector!r} replaced rows instead of adding some. For a pager, use next=",
                "rows_replaced",
            )
        if gone and await self._tab.call_all("offers", selector):
            self._result.hint("no_more", selector=selector)

    async def _scroll(self) -> None:
        rounds, has_grown = 0, True
        while has_grown and (self._how.scroll is True or rounds < self._how.scroll):
            rounds += 1
            await self._tab.call_all("beginRound")
            while await self._scroll_on():
                self._settler.restart()
                self._clock.step("it was scrolling")
                await self._settle(grace=0)
            if not (has_grown := bool(await self._tab.call_all("hasGrown"))):
                await self._settle()
                has_grown = bool(await self._tab.call_all("hasGrown"))
        await self._settle()

    async def _scroll_on(self) -> bool:
        self._traffic.begin_step()
        return bool(await self._tab.call_all("scrollOn"))

    async def _news(self, selector: str, before: int, seen: set[int], grace: float) -> int | None:
        """Settle after a click. If the page then shows something new, add that to `seen` and return it.

        No news is given the full wait. Some pages ignore a script's clicks, so one that has not changed at
        all is clicked once more with the real mouse, which is slower and cannot reach a covered button.
        """
        content = await self._settled_content(grace)
        if content in seen:
            content = await self._settled_content(QUIET_SECONDS)
        if content in seen:
            self._calls.check_list(click_was_vain=True)
        if content == before and await self._click_by_mouse(selector):
            content = await self._settled_content(QUIET_SECONDS)
        if content in seen:
            return None
        seen.add(content)
        return content

    async def _settled_content(self, grace: float) -> int:
        await self._settle(grace=grace)
        return await self._content()

    async def _click_by_mouse(self, selector: str) -> bool:
        if self._traffic.open:  # the first click may have been heard after all
            return False
        with suppress(Refused):
            if point := await self._tab.call(self._tab.main, "aim", selector):
                await self._begin_step(f"it was clicking {selector!r}")
                await self._tab.click_at(**point)
                return True
        return False

    async def _content(self) -> int:
        """A digest of the page's text and links."""
        return hash(tuple((await self._tab.call_all("digest")).values()))

    async def _take(self) -> HtmlResponse:
        while (take := await self._taker.take()) is None:
            await self._settle()
        return take
