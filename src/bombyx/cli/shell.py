"""A Python prompt with a page at hand."""

from __future__ import annotations

import code
import sys
from typing import Any

import bombyx
from bombyx import HtmlResponse, HttpError, Request, Spider, run_spider, urls
from bombyx.logs import printable


class _OnePage(Spider):
    def __init__(self, request: Request) -> None:
        self.request = request
        self.result: HtmlResponse | HttpError = HttpError("the fetch was interrupted")

    def start_requests(self) -> list[Request]:
        return []

    async def open(self) -> None:
        try:
            self.result = await self.fetch(self.request)
        except HttpError as error:
            self.result = error


def interact(url: str, render: bool, settings: dict[str, Any]) -> None:
    names: dict[str, Any] = {name: getattr(bombyx, name) for name in bombyx.__all__}

    def fetch(target: str | Request) -> HtmlResponse:
        """Fetch a URL, a link of the present page or a Request, and make it `response`."""
        if isinstance(target, str):
            absolute = names["response"].urljoin(target) if "response" in names else urls.with_scheme(target)
            target = Request(absolute, render=render)
        run_spider(spider := _OnePage(target.replace(allow_status=range(400, 600))), **settings)
        if isinstance(spider.result, HttpError):
            raise spider.result
        names["response"] = spider.result
        return spider.result

    names["fetch"] = fetch
    banner = f"response = {fetch(url)!r}\nTry response.text_from('title'), or fetch(url) for another page."
    if sys.stdin.isatty():
        import readline
        import rlcompleter

        readline.set_completer(rlcompleter.Completer(names).complete)
        readline.parse_and_bind("tab: complete")
    code.interact(printable(banner, lines=True), local=names, exitmsg="")
