"""The channel's calls as messages, sent in batches."""

import asyncio
from collections.abc import Callable
from typing import Any, Protocol

import msgspec

from bombyx.engine.messages import Lease, Message, Notice, Permit, Query, Recalled, Refusal


class Question(Message):
    """A query, with the number that its reply will carry."""

    id: int
    query: Query


class Reply(Message):
    """The answer to a question."""

    id: int
    value: Permit | Refusal | Recalled | bool | int


class Log(Message):
    """A log record, for the coordinator's handlers."""

    record: dict[str, Any]


class Pulse(Message):
    """The worker is ready, and its event loop still turns."""


class Fatal(Message):
    """An error that ends the crawl."""

    message: str


class Quit(Message):
    """From the coordinator: stop. From a worker: it has."""


decode_for_worker = msgspec.msgpack.Decoder(list[Lease | Reply | Quit]).decode
decode_for_pool = msgspec.msgpack.Decoder(list[Notice | Question | Log | Pulse | Fatal | Quit]).decode
_encode = msgspec.msgpack.Encoder().encode


class Outbox:
    """Sends as one batch all that is posted in one turn of the event loop. `review` may change it first."""

    def __init__(self, send: Callable[[bytes], None], review: Callable[[Any], None] = lambda _: None) -> None:
        self._send, self._review = send, review
        self._messages: list[Message] = []
        self._loop = asyncio.get_running_loop()

    def post(self, message: Message) -> None:
        """Add a message to the next batch."""
        if not self._messages:
            self._loop.call_soon(self.flush)
        self._messages.append(message)

    def flush(self) -> None:
        """Send the batch now."""
        messages, self._messages = self._messages, []
        if messages:
            self._review(messages)
            self._send(_encode(messages))


class Line(Protocol):
    """The coordinator's end of the way to one worker."""

    def send(self, data: bytes) -> None: ...

    def cut(self) -> None:
        """End the worker, or at least stop hearing from it."""


class Listener(Protocol):
    """What takes the batches that come over a line, and hears when it ends."""

    def received(self, data: bytes) -> None: ...
    def lost(self) -> None: ...


class Carrier(Protocol):
    """What starts workers, and starts others when some are lost."""

    async def run(self, setup: bytes, join: Callable[[Line], Listener]) -> None:
        """Keep workers coming until cancelled, then leave none behind."""

    def pickle(self, value: object) -> bytes: ...
