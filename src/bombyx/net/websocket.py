"""WebSockets on wreq. The handshake is a hop like any other, so the same rules hold for it."""

import asyncio
from contextlib import AsyncExitStack, suppress
from typing import NamedTuple

import wreq

from bombyx.base.errors import HttpError
from bombyx.http.response import HtmlResponse
from bombyx.net import errors
from bombyx.net.http import HttpTransport
from bombyx.net.transport import Hop

_NO_STATUS, _ABNORMAL = 1005, 1006


class Closed(NamedTuple):
    """The end of a conversation, with the code and reason of RFC 6455."""

    code: int
    reason: str = ""


class WebSocket:
    """Owns one socket. It is the transport of its own handshake, and can talk once that has been sent."""

    def __init__(self, transport: HttpTransport, protocols: list[str]) -> None:
        self._transport, self._protocols = transport, protocols
        self._held = AsyncExitStack()
        self._socket: wreq.WebSocket | None = None

    @property
    def is_open(self) -> bool:
        """Whether a handshake has succeeded."""
        return self._socket is not None

    @property
    def protocol(self) -> str:
        """The subprotocol that the server chose, or ""."""
        return (self._socket and self._socket.protocol) or ""

    async def send(self, hop: Hop) -> HtmlResponse:
        """Make the handshake. The hop's URL begins with http or https."""
        await self.close()
        try:
            async with asyncio.timeout(hop.timeout), AsyncExitStack() as held:
                client, options = await held.enter_async_context(self._transport.connection(hop))
                if self._protocols:
                    options["protocols"] = self._protocols
                url = f"ws{hop.url_with_password().removeprefix('http')}"
                try:
                    self._socket = await client.websocket(url, max_message_size=hop.max_bytes, **options)
                except (wreq.UpgradeError, wreq.WebSocketError):
                    raise HttpError("the server refused the WebSocket", "websocket") from None
                self._held = held.pop_all()
        except TimeoutError:
            raise errors.timed_out(hop) from None
        return HtmlResponse(hop.url, 101, request=hop.request)

    async def write(self, message: str | bytes | Closed) -> None:
        """Send a message. If the socket has died, `read` says so."""
        assert self._socket is not None
        with suppress(*errors.WREQ_ERRORS):
            if isinstance(message, Closed):
                await self._socket.send(wreq.Message.from_close(*message))
            elif isinstance(message, str):
                await self._socket.send(wreq.Message.from_text(message))
            else:
                await self._socket.send(wreq.Message.from_binary(message))

    async def read(self) -> str | bytes | Closed:
        """The next message, or how the socket ended."""
        assert self._socket is not None
        with suppress(*errors.WREQ_ERRORS):
            while (message := await self._socket.recv()) is not None:
                if message.text is not None:
                    return message.text
                if message.binary is not None:
                    return bytes(message.binary)
                if message.ping is None and message.pong is None:
                    code, reason = message.close or (_NO_STATUS, "")
                    return Closed(code, reason or "")
        return Closed(_ABNORMAL)

    async def close(self) -> None:
        """Drop the connection."""
        socket, self._socket = self._socket, None
        async with self._held:
            if socket is not None:
                with suppress(TimeoutError, *errors.WREQ_ERRORS):
                    async with asyncio.timeout(1):
                        await socket.close()
