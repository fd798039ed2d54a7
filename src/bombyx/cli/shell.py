"""A Python prompt with a page at hand."""

from __future__ import annotations

import code
import sys
from typing import Any

import bombyx
from bombyx import HtmlResponse, Request, notebook
from bombyx.base import urls
from bombyx.base.logs import printable
from bombyx.base.system import complete_names, run_loop


def interact(url: str, render: bool, settings: dict[str, Any]) -> None:
    names: dict[str, Any] = {name: getattr(bombyx, name) for name in dir(bombyx)}

    def fetch(target: str | Request) -> HtmlResponse:
        """Fetch a URL, a link of the present page or a Request, and make it `response`."""
        if isinstance(target, str):
            absolute = names["response"].urljoin(target) if "response" in names else urls.with_scheme(target)
            target = Request(absolute, render=render)
        response = names["response"] = run_loop(
            notebook.fetch(target, allow_status=range(400, 600), **settings)
        )
        return response

    names["fetch"] = fetch
    banner = f"response = {fetch(url)!r}\nTry response.text_from('title'), or fetch(url) for another page."
    if sys.stdin.isatty():
        complete_names(names)
    code.interact(printable(banner, lines=True), local=names, exitmsg="")
