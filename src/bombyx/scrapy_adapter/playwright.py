"""Requests for scrapy-playwright, in Bombyx's browser."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from scrapy.settings import BaseSettings

from bombyx.base.errors import SpiderError
from bombyx.http.render import Render
from bombyx.http.request import Request
from bombyx.http.response import HtmlResponse
from bombyx.scrapy_adapter.settings import force, path_of
from bombyx.scrapy_adapter.versions import awaited

_HANDLER = "scrapy_playwright.handler.ScrapyPlaywrightDownloadHandler"
_METHODS = "playwright_page_methods"
_USUAL_META = {
    *("playwright", _METHODS, "playwright_include_page", "playwright_context", "playwright_page_goto_kwargs"),
    *("playwright_page", "playwright_security_details"),
}
_USUAL_SETTINGS = {
    *("BROWSER_TYPE", "LAUNCH_OPTIONS", "MAX_CONTEXTS", "MAX_PAGES_PER_CONTEXT", "ABORT_REQUEST"),
    *("DEFAULT_NAVIGATION_TIMEOUT", "RESTART_DISCONNECTED_BROWSER"),
}
_USUAL_LAUNCH_OPTIONS = {"headless", "timeout", "executable_path", "channel", "chromium_sandbox"}


def replace_handler(settings: BaseSettings) -> None:
    """Leave scrapy-playwright's handler out, unless the project asks of it what only it can do."""
    given = {name[11:] for name in settings if name.startswith("PLAYWRIGHT_") and settings[name]}
    launch = settings.getdict("PLAYWRIGHT_LAUNCH_OPTIONS").keys()
    is_chromium = settings.get("PLAYWRIGHT_BROWSER_TYPE", "chromium") == "chromium"
    if given <= _USUAL_SETTINGS and launch <= _USUAL_LAUNCH_OPTIONS and is_chromium:
        handlers = settings.getdict("DOWNLOAD_HANDLERS")
        force(settings, "DOWNLOAD_HANDLERS", {k: v for k, v in handlers.items() if path_of(v) != _HANDLER})


@dataclass
class PageMethod:
    """Stands for scrapy-playwright's in the job, which can store a dataclass."""

    method: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    result: Any = None


def storable(meta: dict[str, Any]) -> dict[str, Any]:
    """A copy of `meta` whose page methods can be stored."""

    def copy(each: Any) -> PageMethod:
        return PageMethod(each.method, each.args, each.kwargs)

    given = meta.get(_METHODS)
    if isinstance(given, dict):
        return meta | {_METHODS: {name: copy(each) for name, each in given.items()}}
    return meta | {_METHODS: list(map(copy, given))} if given else meta


class LentPage:
    """Playwright's page, while a callback has it. To close it hands the tab back to the browser."""

    def __init__(self) -> None:
        self._page: Any = None
        self._returned = asyncio.Event()

    def __getattr__(self, name: str) -> Any:
        if self._page is None:
            raise SpiderError("meta['playwright_page'] is open only during the callback of its own request.")
        return getattr(self._page, name)

    def is_closed(self) -> bool:
        """As Playwright's."""
        return self._page is None

    async def close(self, **_: Any) -> None:
        """As Playwright's."""
        self._page = None
        self._returned.set()


async def _act(meta: dict[str, Any], page: Any) -> None:
    given = meta.get(_METHODS) or ()
    for step in given.values() if isinstance(given, dict) else given:
        method = partial(step.method, page) if callable(step.method) else getattr(page, step.method)
        step.result = await awaited(method(*step.args, **step.kwargs))
        await page.wait_for_load_state()


async def render(
    meta: dict[str, Any],
    wire: Request,
    send: Callable[[Request], Awaitable[HtmlResponse]],
    owner: asyncio.Task[Any],
) -> tuple[HtmlResponse, Callable[[], Awaitable[None]] | None]:
    """The rendered page; and if it stays open for the callback, what to await after that."""
    for key in meta.keys() - _USUAL_META:
        if str(key).startswith("playwright_") and meta[key]:
            raise SpiderError(f"Bombyx's browser cannot honour meta[{key!r}].")
    if not meta.get("playwright_include_page"):
        wire.render = Render(actions=partial(_act, meta) if meta.get(_METHODS) else None)
        return await send(wire), None
    lent = meta["playwright_page"] = LentPage()
    taken: asyncio.Future[HtmlResponse] = asyncio.get_running_loop().create_future()

    async def act_and_lend(page: Any) -> None:
        await _act(meta, page)
        lent._page, headers = page, {"Content-Type": "text/html; charset=utf-8"}
        taken.set_result(HtmlResponse(page.url, 200, headers, (await page.content()).encode(), wire))
        await lent._returned.wait()

    async def close() -> None:
        await lent.close()
        await asyncio.wait([sending])

    wire.render = Render(actions=act_and_lend)
    sending = asyncio.ensure_future(send(wire))
    sending.add_done_callback(lambda _: sending.cancelled() or sending.exception())
    owner.add_done_callback(lambda _: sending.cancel())
    await asyncio.wait([sending, taken], return_when=asyncio.FIRST_COMPLETED)
    return (taken.result(), close) if taken.done() else (sending.result(), None)
