"""Answering a page's requests. They are taken below Chromium's own rules, so CORS and SameSite hold."""

import asyncio
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from bombyx.base import urls
from bombyx.base.errors import HttpError, Signal, SkipRequest, StopCrawl
from bombyx.base.logs import log
from bombyx.base.secrets import redact
from bombyx.browser import paused
from bombyx.browser.assets import Assets
from bombyx.browser.backend import Backend, Role
from bombyx.browser.calls import Calls
from bombyx.browser.protocol import Event, Refused
from bombyx.browser.script_headers import ScriptHeaders
from bombyx.browser.state import State
from bombyx.browser.tab import Tab
from bombyx.browser.tasks import Tasks
from bombyx.http.response import HtmlResponse
from bombyx.net.cookies import site_of

_CODE = frozenset({"Script", "Stylesheet"})


@dataclass(frozen=True)
class Asked:
    """A request that the page is waiting for."""

    url: str
    is_repeat: bool
    """Whether the page sends the very same again and again by itself, as one that polls does."""
    id: str | None
    """The Network domain's id. None for a navigation of the page, which must not be dropped with its document."""


class Traffic:
    """Owns the requests of one page, and the answers that its responses are made from."""

    def __init__(
        self,
        tab: Tab,
        state: State,
        backend: Backend,
        assets: Assets,
        tasks: Tasks,
        calls: Calls,
        session: str | None,
        capture: str | None,
    ) -> None:
        self._tab, self._state, self._backend, self._assets, self._tasks = tab, state, backend, assets, tasks
        self._calls, self._session, self._capture = calls, session, capture
        self.open: dict[asyncio.Task[None], Asked] = {}
        self.answered: set[str] = set()
        """Each address that has been dealt with, without its query."""
        self.documents: dict[str, HtmlResponse] = {}
        """The answer behind each document, by loader."""
        self._arriving: dict[str, str] = {}
        """For a frame that has been given a new document, its loader."""
        self._captured: list[HtmlResponse] = []
        self.unloaded: list[str] = []
        """Each resource that could not be loaded, with the cause."""
        self._outgoing: list[asyncio.Task[None]] = []
        """The open requests of a document that is about to be replaced."""
        self._stays = False
        self._ready: HtmlResponse | None = None
        """The answer for the navigation that `show` has begun."""
        self._sent: dict[int, str] = {}
        """What has been asked since the last click or scroll, with the request that first asked it."""
        self._polled: set[int] = set()
        """What has been asked twice with no click or scroll between."""
        self._capturing: set[str] = set()
        """The requests that match `capture`, or did before a redirect."""
        self._site = ""
        self._headers = ScriptHeaders(tab)
        self.told = self._headers.told

    async def show(
        self, answer: HtmlResponse, url: str, referrer: str, storage: dict[str, str] | None
    ) -> None:
        """Open a document that has been fetched already, once its origin has this local storage."""
        if storage is not None:
            await self._state.write(urls.origin_of(url), storage)
        self._ready, self._site = answer, site_of(urls.hostname_of(url))
        await self._tab.navigate(url, referrer)

    def take_captured(self) -> list[HtmlResponse]:
        """The answers that were captured since the last call."""
        captured, self._captured = self._captured, []
        return captured

    def stay(self) -> None:
        """From now on, a navigation that a rule forbids leaves the page as it is, and does not end it."""
        self._stays = True

    def begin_step(self) -> None:
        """A click or scroll is coming. What it asks for is no poll, even if the last one asked the very same."""
        self._sent.clear()
        self._calls.begin_step()

    def paused(self, event: Event) -> None:
        """Take on a request that Chromium has made."""
        if paused.is_needless(event, headers := paused.headers_of(event)):
            self._refuse(event)
            return
        url, kind = event["request"]["url"], event["resourceType"]
        is_page = kind == "Document" and event["frameId"] == self._tab.main
        identity, chain = _identity(event), _chain(event)
        if self._sent.setdefault(identity, chain) != chain:
            self._polled.add(identity)
        task = self._tasks.start(
            self._serve(event, headers, "page" if is_page else "code" if kind in _CODE else "data")
        )
        self.open[task] = Asked(url, identity in self._polled, None if is_page else event.get("networkId"))
        task.add_done_callback(self._served)

    def _served(self, task: asyncio.Task[None]) -> None:
        self.answered.add(self.open.pop(task).url.partition("?")[0])

    def dropped(self, event: Event) -> None:
        """Give up a request that the page has aborted."""
        for task, asked in self.open.items():
            if asked.id == event["requestId"]:
                task.cancel()

    def navigated(self, event: Event) -> None:
        """Give up the requests of a document that the page has left."""
        if "parentId" not in event["frame"]:
            while self._outgoing:
                self._outgoing.pop().cancel()

    async def _serve(self, event: Event, headers: dict[str, str], role: Role) -> None:
        url = event["request"]["url"]
        try:
            await self._answer(event, url, headers, role)
        except (HttpError, Signal) as error:
            if self._cannot_do_without(url, headers, role, error):
                raise
            self.note_unloaded(url, error)
            if isinstance(error, HttpError):
                self._note_call(event, url, error)
            self._refuse(event, "Aborted" if role == "page" else "Failed")

    def _cannot_do_without(self, url: str, headers: dict[str, str], role: Role, error: Exception) -> bool:
        if role == "page":
            return not (self._stays and isinstance(error, SkipRequest))
        if isinstance(error, HttpError):
            return error.transient and self._is_home(url) and not paused.is_prefetch(headers)
        return isinstance(error, StopCrawl)

    def _is_home(self, url: str) -> bool:
        return site_of(urls.hostname_of(url)) == self._site

    def _note_call(self, event: Event, url: str, result: HtmlResponse | HttpError) -> None:
        is_call = event["resourceType"] in ("Fetch", "XHR") and event["request"]["method"] != "OPTIONS"
        if is_call and not paused.is_prefetch(paused.headers_of(event)):
            self._calls.hear(_identity(event), url, result, self._is_home(url))

    def note_unloaded(self, url: str, cause: Exception) -> None:
        """Count a resource that the page must do without."""
        self.unloaded.append(f"{redact(url)[:200]} ({cause})")
        log.debug("a resource of a rendered page was not loaded", url=url, cause=cause)

    async def _answer(self, event: Event, url: str, headers: dict[str, str], role: Role) -> None:
        if role == "page" and self._ready is not None:
            answer, self._ready = self._ready, None
            return await self._fulfil(event, answer)
        if headers.get("accept") == "text/event-stream" and "content-type" not in headers:
            raise SkipRequest("event streams are not loaded")
        if await self._state.bring_cookies(url) and "access-control-request-method" not in headers:
            return await self._fulfil(event, paused.ask_again(url, headers.get("origin")))
        answer = await self._fetch(event, await self._headers.exact(event, headers), role)
        self._note_call(event, url, answer)
        if role != "page" and answer.status >= (400 if role == "code" else 500):
            self.note_unloaded(url, answer.status_error())
        if role == "page" and paused.is_shown(answer):
            self._outgoing = [task for task, asked in self.open.items() if asked.id]
            self._site = site_of(urls.hostname_of(url))
            if (storage := await self._state.missing_storage(urls.origin_of(url))) is not None:
                self._refuse(event)
                whole = url + event["request"].get("urlFragment", "")
                return await self.show(answer, whole, headers.get("referer", ""), storage)
        chain = _chain(event)
        if role != "page" and self._capture and (chain in self._capturing or re.search(self._capture, url)):
            self._capturing.add(chain)
            if not answer.is_redirect and "access-control-request-method" not in headers:
                self._captured.append(answer)
        return await self._fulfil(event, answer)

    async def _fetch(self, event: Event, sent: dict[str, str], role: Role) -> HtmlResponse:
        url, is_document = event["request"]["url"], event["resourceType"] == "Document"
        if cookies := self._state.cookie_header(sent.pop("cookie", ""), url):
            sent["cookie"] = cookies
        if role == "code":  # a whole answer can be shared and cached, and a 304 cannot
            sent = {name: value for name, value in sent.items() if not name.startswith("if-")}
        asker = await self._origin_of_asker(event)
        same_origin = asker == urls.origin_of(url) == sent.get("origin", asker)
        is_top = role == "page" or (is_document and "asker" in event)  # a popup is kept in scope as a page is
        request = paused.request_of(event, sent, asker, is_top, same_origin)
        fetch = partial(self._backend.fetch, request, "page" if is_top else role, same_origin)
        if role != "code":
            return await fetch()
        return await self._assets.get((self._session, self._site, url, sent.get("origin")), fetch)

    async def _origin_of_asker(self, event: Event) -> str:
        if event["resourceType"] == "Document":  # a new frame has no origin yet, so its page is taken to ask
            frame = self._tab.main
        elif "asker" in event:
            url = urls.normalize(event["asker"]["url"].removeprefix("blob:"))
            return urls.origin_of(url) if url else ""
        else:
            frame = event["frameId"]
        origin = await self._tab.origin_of(frame, loader := self._arriving.get(frame))
        if loader and self._arriving.get(frame) == loader:
            del self._arriving[frame]
        return origin

    async def _fulfil(self, event: Event, answer: HtmlResponse) -> None:
        replaced = {}
        if event["resourceType"] == "Document":
            self.documents[event.get("networkId", "")] = answer
            if paused.is_shown(answer):
                self._arriving[event["frameId"]] = event.get("networkId", "")
            if answer.content_type.startswith("text/html"):  # to be decoded as it would be without a browser
                replaced = {"content-type": f"text/html; charset={answer.encoding}"}
        elif event.get("networkId") in self._capturing:  # the next page must ask again, to capture it too
            replaced = {"cache-control": "no-store"}
        try:
            await self._tab.reply(event, "Fetch.fulfillRequest", **paused.reply_of(event, answer, replaced))
        except Refused:  # the page no longer wants it, or it is malformed
            with suppress(Refused):
                await self._tab.reply(event, "Fetch.failRequest", errorReason="Failed")
                self.note_unloaded(answer.url, HttpError("the browser cannot read the answer"))

    def _refuse(self, event: Event, reason: str = "Aborted") -> None:
        self._tab.reply(event, "Fetch.failRequest", errorReason=reason)


def _identity(event: Event) -> int:
    """What is the same for two requests that ask the very same."""
    return hash((event["request"]["url"], event["request"].get("postData")))


def _chain(event: Event) -> str:
    """A name for the request that stays the same through its redirects."""
    return str(event.get("networkId") or event["requestId"])
