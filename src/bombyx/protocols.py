"""The interfaces that users implement, and the one that the engine fills in for them."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from bombyx.items import Item
from bombyx.request import Request
from bombyx.response import HtmlResponse

if TYPE_CHECKING:
    from bombyx.spider import Spider


class ItemPipeline:
    """A stage that every item passes, one item at a time. Any method may be plain or async.

    Any object with a `process_item` method does as well as a subclass.
    """

    def open(self, spider: Spider) -> Awaitable[None] | None:
        """Runs before the first item."""
        return None

    def process_item(self, item: Item, spider: Spider) -> Any:
        """Return the item for the next stage, or raise `DropItem`. None passes on the same item."""
        return item

    def flush(self) -> Awaitable[None] | None:
        """Runs before each commit. Make the items so far safe: a resume will not bring them again."""
        return None

    def close(self, spider: Spider) -> Awaitable[None] | None:
        """Runs at the end, however the crawl ends."""
        return None


class Middleware:
    """Hooks around each try of a request. Define any of these, plain or async:

    - `process_request(request, spider)` returns None, a changed request, or a response to use
      in place of fetching.
    - `process_response(response, spider)` returns None, a changed response, or a request to try
      in place of this one.
    - `process_error(error, request, spider)` returns None, a response, or a request to try.

    Any of them may raise `Retry`, `SkipRequest` or `StopCrawl`. Any object with one of these
    methods does as well as a subclass.
    """


class Fetch(Protocol):
    async def __call__(self, request: Request, save_to: Path | None = None) -> HtmlResponse: ...


current_fetch: ContextVar[Fetch] = ContextVar("bombyx_fetch")
"""How `Spider.fetch` reaches the crawl that it runs in, so that a spider holds no engine."""


async def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a user's function, which may be plain or async."""
    result = function(*arguments)
    return await result if inspect.isawaitable(result) else result
