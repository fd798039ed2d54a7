"""How a spider reaches the crawl that it runs in."""

from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path
from typing import Protocol

from bombyx.http.request import Request
from bombyx.http.response import HtmlResponse


class Fetch(Protocol):
    """Fetches a request with retries. With `save_to`, the body goes to that file.

    A page for which `is_blank` is true is judged as an empty one is, and so may be asked for again.
    """

    async def __call__(
        self,
        request: Request,
        save_to: Path | None = None,
        is_blank: Callable[[HtmlResponse], bool] | None = None,
    ) -> HtmlResponse: ...


current_fetch: ContextVar[Fetch] = ContextVar("bombyx_fetch")
"""How `Spider.fetch` reaches the crawl that it runs in, so that a spider holds no engine."""

current_counters: ContextVar[dict[str, float]] = ContextVar("bombyx_counters")
"""Where `Spider.count` adds up: in a worker the page's own counters, and elsewhere the job's."""

current_stop: ContextVar[Callable[[str], None]] = ContextVar("bombyx_stop")
"""How `Spider.stop` reaches the coordinator."""
