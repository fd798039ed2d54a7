"""Carrying a page's WebSockets. Chromium cannot hand those over, so scripts/sockets.js stands in for them."""

import asyncio
import base64
import json
from contextlib import suppress

from bombyx.base import urls
from bombyx.base.errors import HttpError, SkipRequest
from bombyx.browser.backend import Backend
from bombyx.browser.protocol import Event, Refused
from bombyx.browser.state import State
from bombyx.browser.tab import BINDING, Tab
from bombyx.browser.tasks import Tasks
from bombyx.browser.traffic import Traffic
from bombyx.http.request import Request
from bombyx.net.cookies import are_same_site
from bombyx.net.transport import INITIATOR
from bombyx.net.websocket import Closed, WebSocket

_Outbox = asyncio.Queue[str | bytes | Closed]
_News = tuple[str | int, ...]
_MAX_WAITING = 100
_MAX_SOCKETS = 255  # as in Chromium


class Sockets:
    """Owns the WebSockets of one page."""

    def __init__(self, tab: Tab, state: State, traffic: Traffic, backend: Backend, tasks: Tasks) -> None:
        self._tab, self._state, self._traffic = tab, state, traffic
        self._backend, self._tasks = backend, tasks
        self._outboxes: dict[tuple[int, int], _Outbox] = {}
        self._carriers: list[asyncio.Task[None]] = []

    def called(self, event: Event) -> None:
        """Act on a message from the stand-in. The page can forge one, so it is trusted with nothing."""
        context = event["executionContextId"]
        with suppress(ValueError, KeyError):
            match json.loads(event["payload"]) if event["name"] == BINDING else None:
                case [int(number), "open", str(url), list(protocols)] if len(self._outboxes) < _MAX_SOCKETS:
                    outbox = self._outboxes[context, number] = _Outbox()
                    carrying = self._carry(context, number, url, list(map(str, protocols)), outbox)
                    self._carriers = [
                        *(task for task in self._carriers if not task.done()),
                        self._tasks.start(carrying),
                    ]
                case [int(number), "text", str(text)]:
                    self._outboxes[context, number].put_nowait(text.encode(errors="replace").decode())
                case [int(number), "binary", str(encoded)]:
                    self._outboxes[context, number].put_nowait(base64.b64decode(encoded))
                case [int(number), "close", int(code), str(reason)] if code == 1000 or 3000 <= code < 5000:
                    self._outboxes[context, number].put_nowait(Closed(code, reason))

    def navigated(self, event: Event) -> None:
        """Drop the sockets of a page that has been left."""
        if "parentId" not in event["frame"]:
            for task in self._carriers:
                task.cancel()

    async def _carry(
        self, context: int, number: int, url: str, protocols: list[str], outbox: _Outbox
    ) -> None:
        async def tell(*news: _News) -> None:
            await self._tab.evaluate(
                f"this[Symbol.for('bombyx')].hear({number}, {json.dumps(news)})", context
            )

        with suppress(Refused):  # its frame has gone
            try:
                request, same_origin = await self._handshake(context, url)
                async with self._backend.connect(request, protocols, same_origin) as socket:
                    await tell(("open", socket.protocol))
                    inbox = asyncio.Queue[_News](_MAX_WAITING)
                    pumps = [
                        self._tasks.start(_write_all(outbox, socket)),
                        self._tasks.start(_read_all(socket, inbox)),
                    ]
                    try:
                        while True:  # all that has come goes in one call, or a burst would take seconds
                            news = [await inbox.get(), *(inbox.get_nowait() for _ in range(inbox.qsize()))]
                            await tell(*news)
                            if news[-1][0] == "close":
                                break
                    finally:
                        for pump in pumps:
                            pump.cancel()
            except (HttpError, SkipRequest) as error:
                self._traffic.note_unloaded(url, error)
                await tell(("close", 1006, ""))
            finally:
                self._outboxes.pop((context, number), None)

    async def _handshake(self, context: int, address: str) -> tuple[Request, bool]:
        """The request as Chromium would make it, and whether it goes to the origin that makes it."""
        origins = {frame.context: frame.origin for frame in self._tab.frames.values()}
        origin, top = origins.get(context, ""), self._tab.frames[self._tab.main].origin
        if (url := urls.normalize(f"http{address.removeprefix('ws')}")) is None:
            raise SkipRequest("unusable_link")
        await self._state.bring_cookies(url)
        same_site = are_same_site(origin + "/", top + "/", url)
        found = (await self._tab.send("Network.getCookies", urls=[url]))["cookies"]
        pairs = [
            f"{each['name']}={each['value']}" for each in found if same_site or each.get("sameSite") == "None"
        ]
        headers = {"origin": origin if origin.startswith("http") else "null"}
        if cookies := self._state.cookie_header("; ".join(pairs), url):
            headers["cookie"] = cookies
        meta = {INITIATOR: (origin, "websocket", "")}
        return Request(url, headers=headers, meta=meta), origin == urls.origin_of(url)


async def _write_all(outbox: _Outbox, socket: WebSocket) -> None:
    while True:
        await socket.write(await outbox.get())


async def _read_all(socket: WebSocket, inbox: asyncio.Queue[_News]) -> None:
    while not isinstance(message := await socket.read(), Closed):
        await inbox.put(
            ("text", message) if isinstance(message, str) else ("binary", base64.b64encode(message).decode())
        )
    await inbox.put(("close", *message))
