"""The Chrome DevTools Protocol, over the pipe of a Chromium that was started for it."""

import asyncio
import json
from collections.abc import Callable
from itertools import count
from typing import Any, Protocol

Event = dict[str, Any]
Reply = asyncio.Future[Any]
Listener = Callable[[str, Event], None]
"""Gets each event's name and parameters."""

CRASHED = "Inspector.targetCrashed"
"""The last event of a tab, whether its own process or the whole browser has died."""


class Gone(Exception):
    """The tab or its browser has died."""


class Refused(Exception):
    """Chromium would not run a command, most often because the page has moved on since."""


class Target(Protocol):
    """One tab in a browser context of its own, which shares no cookies, storage or cache."""

    page: Any
    """The Playwright `Page`, if Playwright drives this tab."""

    def send(self, method: str, /, **params: Any) -> Reply:
        """Run a command. The reply need not be awaited."""

    def listen(self, events: list[str], listener: Listener) -> None:
        """Pass on these events, and `CRASHED`."""

    async def close(self) -> None:
        """Close the tab, and forget all that it held."""


def unwatched(reply: Reply) -> Reply:
    """The same future, which asyncio will not report if it fails while nobody awaits it."""
    reply.add_done_callback(lambda done: done.cancelled() or done.exception())
    return reply


class Connection:
    """Owns the pipe: it pairs replies with commands, and hands each event to its session's listener."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._writer = writer
        self._ids = count(1)
        self._replies: dict[int, tuple[str, Reply]] = {}
        self._listeners: dict[str, Listener] = {}
        self._reading = asyncio.create_task(self._read(reader))

    @property
    def is_open(self) -> bool:
        """Whether Chromium is still at the other end."""
        return not self._reading.done()

    def send(self, session: str, method: str, params: Event) -> Reply:
        """Run a command in a tab's session, or with "" in the browser itself."""
        reply = unwatched(asyncio.get_running_loop().create_future())
        if not self.is_open or self._writer.is_closing() or (session and session not in self._listeners):
            reply.set_exception(Gone())
            return reply
        number = next(self._ids)
        self._replies[number] = session, reply
        message = {"id": number, "method": method, "params": params}
        # Not msgspec: a page's strings may hold lone surrogates.
        self._writer.write(
            json.dumps(message | {"sessionId": session} if session else message).encode() + b"\0"
        )
        return reply

    def listen(self, session: str, listener: Listener) -> None:
        """Open a session for commands, and pass on its events."""
        self._listeners[session] = listener

    def end(self, session: str) -> None:
        """Fail whatever a session still awaits: a dead tab never answers."""
        for number, (owner, reply) in list(self._replies.items()):
            if owner == session:
                del self._replies[number]
                if not reply.done():
                    reply.set_exception(Gone())
        if listener := self._listeners.pop(session, None):
            listener(CRASHED, {})

    async def closed(self) -> None:
        """Wait until Chromium has closed its end."""
        await self._reading

    async def _read(self, reader: asyncio.StreamReader) -> None:
        try:
            while True:
                self._receive(json.loads((await reader.readuntil(b"\0"))[:-1].decode(errors="replace")))
        except (asyncio.IncompleteReadError, OSError):
            pass
        finally:
            for session in ["", *self._listeners]:
                self.end(session)

    def _receive(self, message: Event) -> None:
        session = message.get("sessionId", "")
        if "id" in message:
            _, reply = self._replies.pop(message["id"], ("", None))
            if reply is None or reply.done():
                return
            if "error" in message:
                reply.set_exception(Refused(message["error"]["message"]))
            else:
                reply.set_result(message["result"])
        elif message["method"] == CRASHED:
            self.end(session)
        elif message["method"] == "Target.detachedFromTarget":
            self.end(message["params"]["sessionId"])
        elif listener := self._listeners.get(session):
            listener(message["method"], message["params"])
