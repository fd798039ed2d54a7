"""What a request asks of the browser."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from bombyx.base.errors import SpiderError


@dataclass(frozen=True, kw_only=True)
class Render:
    """How a browser loads a page, and what it does there before the page is taken.

    Every selector is CSS, and reaches into open shadow roots and iframes.

    Args:
        wait_for: A selector that must match before the page is taken.
        scroll: Scroll to the bottom this many times, or with True until the page stops growing.
        capture: A regular expression. Answers to the page's own requests whose URL it matches are
            kept in `response.captured`.
        actions: An async function that gets the Playwright `Page` before the page is taken. If it is
            a generator, the page is taken at each `yield`, and the callback runs for each take.
        click: Click this once if it appears, as for a consent dialog.
        more: Click this until it is gone or disabled, then take the page.
        next: Take the page, click this, and repeat until it is gone or disabled. The callback runs
            for each take.
        if_needed: Start no browser where the plain HTML already has a match for `wait_for`.
    """

    wait_for: str | None = None
    scroll: bool | int = False
    capture: str | None = None
    actions: Callable[[Any], Awaitable[object] | AsyncIterator[object]] | None = None
    click: str | None = None
    more: str | None = None
    next: str | None = None
    if_needed: bool = False

    def __post_init__(self) -> None:
        for name in ("wait_for", "click", "more", "next"):
            if not isinstance(value := getattr(self, name), str | None):
                raise SpiderError(f"Render's {name} is a CSS selector, not {value!r}.")
        if not isinstance(self.scroll, int) or self.scroll < 0:
            raise SpiderError(f"Render's scroll is True or a number of times, not {self.scroll!r}.")
        if self.actions is not None and not callable(self.actions):
            raise SpiderError(f"Render's actions is an async function of the page, not {self.actions!r}.")
        if self.if_needed and not self.wait_for:
            raise SpiderError("Render(if_needed=True) needs wait_for, which says what the page must have.")
        try:
            re.compile(self.capture or "")
        except (re.error, TypeError) as error:
            raise SpiderError(f"Render's capture is no regular expression: {error}.") from None
