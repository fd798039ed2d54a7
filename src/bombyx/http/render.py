"""What a request asks of the browser."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Render:
    """How a browser loads a page.

    `wait_for` is a CSS selector to wait for. `scroll` scrolls to the bottom that many times, or with
    True until the page stops growing. `capture` is a regular expression: answers to the page's own
    requests whose URL it matches are kept in `response.captured`.
    """

    wait_for: str | None = None
    scroll: bool | int = False
    capture: str | None = None
