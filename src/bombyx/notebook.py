"""One-line ways to get a page or a spider's items, for notebooks and other running event loops."""

from __future__ import annotations

from typing import Any

from bombyx.api import crawl, stream
from bombyx.base import urls
from bombyx.base.errors import HttpError
from bombyx.base.items import Item
from bombyx.base.secrets import redact
from bombyx.config import RunConfig
from bombyx.http.request import Request, RequestFields
from bombyx.http.response import HtmlResponse
from bombyx.spiders.spider import Spider


class _OnePage(Spider):
    """Keeps the answer to one request."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.answer: HtmlResponse | None = None

    def start_requests(self) -> list[Request]:
        return [self.request.replace(callback=None, errback=None, cb_kwargs=None)]

    def parse(self, response: HtmlResponse) -> None:
        self.answer = response


async def fetch(url: str | Request, **options: Any) -> HtmlResponse:
    """Fetch one page as a crawl would: with retries, and keeping to robots.txt.

    Args:
        url: A URL, or a `Request`.
        options: Any keyword of `Request`, such as `render` or `allow_status`, and any setting, such as `cache`.

    Raises:
        HttpError: There was no usable answer. For a status such as 404, its `response` has the page.
    """
    fields: Any = {name: options.pop(name) for name in RequestFields.__annotations__ if name in options}
    request = Request(urls.with_scheme(url), **fields) if isinstance(url, str) else url.replace(**fields)
    spider = _OnePage(request)
    report = await crawl(spider, **{**options, "fail_fast": True, "min_items": 0})
    if spider.answer is None:
        reason = next(iter(report.skipped), report.reason)
        raise HttpError(f"{redact(request.url)} was not fetched: {reason}", reason, sent=False)
    return spider.answer


async def collect(
    spider: Spider | type[Spider], config: RunConfig | None = None, **settings: Any
) -> list[Item]:
    """Run a spider, and return its items. The arguments are those of `run_spider`.

    Raises:
        BombyxError: The crawl was not ok, so the list would not be whole.
    """
    return [item async for item in stream(spider, config, **settings)]
