"""The channel's calls as messages, sent in batches."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import Any, Protocol

import msgspec

from bombyx.engine.messages import Ask, Cookies, Lease, Message, Outcome, Permit, Refusal, Release


class Question(Message):
    """An ask for a permit, or whether a key has landed."""

    id: int
    about: Ask | str


class Reply(Message):
    id: int
    value: Permit | Refusal | bool


class Sending(Message):
    token: int


class Log(Message):
    record: dict[str, Any]


class Pulse(Message):
    """The worker is ready, and its event loop still turns."""


class Fatal(Message):
    message: str


class Quit(Message):
    pass


decode_for_worker = msgspec.msgpack.Decoder(list[Lease | Reply | Quit]).decode
decode_for_pool = msgspec.msgpack.Decoder(
    list[Outcome | Release | Cookies | Question | Sending | Log | Pulse | Fatal | Quit]
).decode
_encode = msgspec.msgpack.Encoder().encode


class Outbox:
    """Sends as one batch all that is posted in one turn of the event loop."""

    def __init__(
        self, send: Callable[[bytes], None], review: Callable[[list[Message]], None] | None = None
    ) -> None:
        self._send, self._review = send, review
        self._messages: list[Message] = []
        self._loop = asyncio.get_running_loop()

    def post(self, message: Message) -> None:
        if not self._messages:
            self._loop.call_soon(self.flush)
        self._messages.append(message)

    def flush(self) -> None:
        messages, self._messages = self._messages, []
        if messages:
            if self._review is not None:
                self._review(messages)
            self._send(_encode(messages))


class Line(Protocol):
    """The coordinator's end of the way to one worker."""

    def send(self, data: bytes) -> None: ...

    def cut(self) -> None:
        """End the worker, or at least stop hearing from it."""


class Listener(Protocol):
    def received(self, data: bytes) -> None: ...
    def lost(self) -> None: ...


class Carrier(Protocol):
    """What starts workers, and starts others when some are lost."""

    async def run(self, setup: bytes, join: Callable[[Line], Listener]) -> None:
        """Keep workers coming until cancelled, then leave none behind."""

    def pickle(self, value: object) -> bytes: ...
