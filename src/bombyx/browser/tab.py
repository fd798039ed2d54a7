"""One tab, which shows one page after another."""

import asyncio
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from bombyx.base.errors import HttpError
from bombyx.browser.protocol import CRASHED, Event, Refused, Reply, Target

Handlers = Mapping[str, Callable[[Event], object]]

BINDING = "__bombyx"
"""The function by which the page's WebSockets call out."""

_BLANK_PATH = "/.bombyx-blank"
_EVENTS = [
    *(f"Network.{name}" for name in ("requestWillBeSent", "loadingFinished", "loadingFailed")),
    *(f"Page.frame{name}" for name in ("Navigated", "Detached", "StartedLoading", "StoppedLoading")),
    *(f"Page.frame{name}Navigation" for name in ("Requested", "Scheduled", "ClearedScheduled")),
    *(f"Runtime.{name}" for name in ("executionContextCreated", "exceptionThrown", "bindingCalled")),
    "Fetch.requestPaused",
]
_SOON_SECONDS = 3


@cache
def _script() -> str:
    """What runs in each document before its own scripts: the files in scripts/, in one scope."""
    folder = Path(__file__).with_name("scripts")
    names = ("activity", "images", "sockets", "reading", "scrolling", "columns", "api")
    parts = [(folder / f"{name}.js").read_text("utf-8") for name in names]
    return f"if (location.pathname !== '{_BLANK_PATH}') (() => {{'use strict';{''.join(parts)}}})()"


@dataclass
class Frame:
    """The document that a frame now shows."""

    loader: str = ""
    """The id of the request that brought it."""
    origin: str = ""
    context: int | None = None


class Tab:
    """Owns a target, and knows its frames. Between pages it rests on an empty document."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self.send, self.close, self.page = target.send, target.close, target.page
        self.main = ""
        """The id of the top frame."""
        self.frames: dict[str, Frame] = {}
        self.loading: set[str] = set()
        """The frames that are on their way to a new document, or have not had its load event."""
        self.is_alive = True
        self._refreshing: set[str] = set()
        self._accepted: set[str] = set()
        self._blank: str | None = None
        self._agent: Event = {}
        self._has_news = asyncio.Event()
        self._handlers: tuple[Handlers, ...] = ()
        target.listen(_EVENTS, self._hear)

    async def start(self) -> None:
        """Take over the tab's network, and have it report what it does."""
        tree, *_ = await asyncio.gather(
            self.send("Page.getFrameTree"),
            self.send("Fetch.enable"),
            self.send("Page.enable"),
            self.send("Runtime.enable"),
            self.send("Runtime.setMaxCallStackSizeToCapture", size=0),
            self.send("Runtime.addBinding", name=BINDING),
            self.send("Network.enable", maxTotalBufferSize=0, maxResourceBufferSize=0, maxPostDataSize=1),
            self.send("Emulation.setFocusEmulationEnabled", enabled=True),
            self.send("Page.addScriptToEvaluateOnNewDocument", source=_script()),
        )
        self.main = tree["frameTree"]["frame"]["id"]

    def pose_as(self, agent: Event) -> None:
        """Have the next document's `navigator` say this. See `Agent`."""
        if agent != self._agent:
            self._agent = agent
            self.send("Emulation.setUserAgentOverride", **agent)

    def reply(self, paused: Event, method: str, **params: Any) -> Reply:
        """Answer a paused request, by the way that it came. See `Strays`."""
        return paused.get("via", self.send)(method, requestId=paused["requestId"], **params)

    @contextmanager
    def listening(self, *handlers: Handlers) -> Iterator[None]:
        """Pass events to these handlers, by name. While nobody hears of requests, they are refused."""
        self._handlers = handlers
        try:
            yield
        finally:
            self._handlers = ()

    @property
    def is_navigating(self) -> bool:
        """Whether a frame is loading, or is about to follow a Refresh."""
        return bool(self.loading or self._refreshing)

    async def navigate(self, url: str, referrer: str = "") -> None:
        """Go to a URL, and return once its document has replaced the last."""
        self._blank = url if url.endswith(_BLANK_PATH) else None
        self.loading.add(self.main)
        # A script of the last page may cut in with a navigation of its own.
        for _ in range(3):
            reply = await self.send("Page.navigate", url=url, referrer=referrer, referrerPolicy="unsafeUrl")
            if not (error := reply.get("errorText")) or error == "net::ERR_HTTP_RESPONSE_CODE_FAILURE":
                return
        raise HttpError(f"the browser would not open the page: {error}", "browser", transient=True)

    async def origin_of(self, frame: str, loader: str | None) -> str:
        """The origin of a frame's document. A new one, by this `loader`, asks for scripts before it is told of."""
        with suppress(TimeoutError):
            while loader and not (
                (shown := self.frames.get(frame)) and shown.loader == loader and shown.origin
            ):
                self._has_news.clear()
                await asyncio.wait_for(self._has_news.wait(), 1)
        return self.frames.get(frame, Frame()).origin

    async def rest(self, origin: str) -> None:
        """Show an empty document of this origin, from which its storage can be reached."""
        if self._blank != origin + _BLANK_PATH:
            await self.navigate(origin + _BLANK_PATH)

    async def evaluate(self, expression: str, context: int | None = None) -> Any:
        """The value of an expression in the top frame, or in the given context."""
        where = {} if context is None else {"contextId": context}
        reply = await self.send(
            "Runtime.evaluate", expression=expression, awaitPromise=True, returnByValue=True, **where
        )
        if "exceptionDetails" in reply:
            raise Refused(describe(reply["exceptionDetails"]))
        return reply["result"].get("value")

    async def call(self, frame: str, function: str, *arguments: object) -> Any:
        """Call a function of scripts/api.js in a frame. None if it has no document of a page."""
        context = None if frame == self.main else self.frames.get(frame, Frame()).context
        if context is None and frame != self.main:
            return None
        return await self.evaluate(
            f"this[Symbol.for('bombyx')]?.{function}(...{json.dumps(arguments)})", context
        )

    async def call_all(self, function: str, *arguments: object) -> dict[str, Any]:
        """What each frame answers, the top one first. One that has moved on or says no is left out."""
        answers = {}

        async def ask(frame: str) -> None:
            with suppress(Refused):
                answers[frame] = await self.call(frame, function, *arguments)

        frames = list(dict.fromkeys([self.main, *self.frames]))
        await (asyncio.gather(*map(ask, frames)) if len(frames) > 1 else ask(self.main))
        return {frame: answers[frame] for frame in frames if answers.get(frame)}

    async def click_at(self, x: float, y: float) -> None:
        """Click with the real mouse, at a point of the top frame's view."""
        for kind in ("mousePressed", "mouseReleased"):
            await self.send("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)

    async def accepts(self, selector: str) -> bool:
        """Whether this is a selector to the browser."""
        if selector not in self._accepted:
            try:
                await self.evaluate(f"new DocumentFragment().querySelector({json.dumps(selector)})")
            except Refused as error:
                return "SyntaxError" not in str(error)
            self._accepted.add(selector)
        return True

    def _hear(self, name: str, event: Event) -> None:
        handlers = [each[name] for each in self._handlers if name in each]
        if name == "Fetch.requestPaused":
            if event["request"]["url"] == self._blank:
                headers = [{"name": "content-type", "value": "text/html; charset=utf-8"}]
                reply = {"responseCode": 200, "responseHeaders": headers, "body": ""}
                self.reply(event, "Fetch.fulfillRequest", **reply)
                return
            if not handlers:
                self.reply(event, "Fetch.failRequest", errorReason="Aborted")
        else:
            self._follow(name, event)
        for handler in handlers:
            handler(event)

    def _follow(self, name: str, event: Event) -> None:
        match name:
            case "Page.frameNavigated":
                frame = event["frame"]
                if "parentId" not in frame:
                    self.frames.clear()
                    self.loading &= {frame["id"]}
                    self._refreshing.clear()
                self.frames[frame["id"]] = Frame(frame["loaderId"])
            case "Runtime.executionContextCreated" if event["context"].get("auxData", {}).get("isDefault"):
                context = event["context"]
                shown = self.frames.setdefault(context["auxData"]["frameId"], Frame())
                shown.context, shown.origin = context["id"], context["origin"]
                self._has_news.set()
            case "Page.frameStartedLoading":
                self.loading.add(event["frameId"])
            case "Page.frameRequestedNavigation":
                if event["disposition"] == "currentTab" and event["url"].startswith("http"):
                    self.loading.add(event["frameId"])
            case "Page.frameScheduledNavigation" if event["delay"] <= _SOON_SECONDS:
                self._refreshing.add(event["frameId"])
            case "Page.frameClearedScheduledNavigation":
                self._refreshing.discard(event["frameId"])
            case "Page.frameStoppedLoading":
                self.loading.discard(event["frameId"])
            case "Page.frameDetached":
                self.frames.pop(event["frameId"], None)
                self.loading.discard(event["frameId"])
                self._refreshing.discard(event["frameId"])
            case "Page.javascriptDialogOpening":  # Playwright answers those of its own tabs
                self.send("Page.handleJavaScriptDialog", accept=event["type"] == "beforeunload")
            case _ if name == CRASHED:
                self.is_alive = False


def describe(details: Event) -> str:
    """The first line of an exception in the page."""
    return str(details.get("exception", {}).get("description") or details["text"]).partition("\n")[0][:200]
