"""What is known of one page while a worker has it."""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import scrapy
from scrapy.http import Response as ScrapyResponse

from bombyx.base.errors import HttpError
from bombyx.engine.worker.fetcher import Exchange
from bombyx.http.request import Request
from bombyx.http.response import Response
from bombyx.scrapy_adapter.sharing import Held

TRIP = "scrapy_trip"
"""The key of `meta` under which a try carries its `Trip` from the download to the callback."""


@dataclass(slots=True)
class Yields:
    """What the project's code gives for one page. It enters the job whole, with that page."""

    is_open: bool = True
    rows: list[Any] = field(default_factory=list)
    requests: list[tuple[scrapy.Request, bool]] = field(default_factory=list)
    """Those that the scheduler took, each with whether it may repeat an earlier one."""


current_yields: ContextVar[Yields] = ContextVar("bombyx_scrapy_yields")


def open_yields() -> Yields | None:
    """Those of the page that the running code works for, unless that page is over."""
    found = current_yields.get(None)
    return found if found and found.is_open else None


@dataclass(slots=True)
class Trip:
    """One try of a Scrapy request: down the downloader middlewares, over the wire, and back."""

    request: scrapy.Request
    held: Held | None = None
    """None for a request that was never queued: the project's code awaits its result."""
    yields: Yields = field(default_factory=Yields)
    result: ScrapyResponse | scrapy.Request | Exception | None = None

    task: Any = field(default_factory=asyncio.current_task)
    """The page's own. Scrapy 2.13 makes the download in another."""
    wire: Request = field(init=False)
    exchange: Exchange = field(init=False)
    answer: Response | None = None
    """As it came from the wire."""
    error: HttpError | None = None
    """As it came from the wire, in place of an answer."""
    signal: BaseException | None = None
    """What the engine raised for its own ends, which is none of the middlewares' business."""
    close_page: Callable[[], Awaitable[None]] | None = None
    """For a browser's page that stays open for the callback."""

    is_gate: bool = False
    """The answer is a bot check. The callback may get past it with a request, but its items are not data."""
    outputs: list[scrapy.Request] | None = None
    """The requests that the callback or errback yielded, once it has run."""
    count: int = 0
    """How many items it yielded, and requests that may repeat."""
    is_entered: bool = False
    """What it yielded has gone to the engine."""

    def has_acted(self) -> None:
        """Tell the engine that the callback has done what cannot be undone, so that it does not run twice."""
        if hasattr(self, "exchange"):
            self.exchange.attempt.errands.has_acted = True
