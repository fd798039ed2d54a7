"""Two things that wreq's API withholds, got by having it talk to a socket of this process on loopback."""

import asyncio
from contextlib import suppress
from typing import Any

import wreq


async def _reflect(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Answer with the request's head as the body, and with its body as a `cookie` header."""
    with suppress(OSError, EOFError, asyncio.LimitOverrunError):
        head = await reader.readuntil(b"\r\n\r\n")
        cookie = await reader.readexactly(int(head.split(b" ")[1][1:]))
        writer.write(b"HTTP/1.0 200 OK\r\ncookie: %s\r\n\r\n%s" % (cookie, head))
    writer.close()


async def _ask(runtime: wreq.Runtime, cookie: bytes, **options: Any) -> tuple[wreq.HeaderMap, bytes]:
    server = await asyncio.start_server(_reflect, "127.0.0.1", 0)
    try:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/{len(cookie)}"
        async with wreq.Client(runtime=runtime, no_proxy=True, **options) as client:
            answer = await client.post(url, body=cookie)
            return answer.headers, bytes(await answer.bytes())
    finally:
        server.close()


async def cookie_header(runtime: wreq.Runtime, cookie: bytes) -> wreq.HeaderMap:
    """A header map with just this Cookie. wreq makes headers only from UTF-8, but receives any bytes."""
    return (await _ask(runtime, cookie))[0]


async def profile_headers(runtime: wreq.Runtime, profile: Any) -> dict[str, str]:
    """The headers that wreq sends for a browser profile, in order."""
    lines = (await _ask(runtime, b"", emulation=profile))[1].decode().strip().split("\r\n")[1:]
    pairs = (line.split(": ", 1) for line in lines)
    return {name.lower(): value for name, value in pairs if name.lower() not in ("host", "content-length")}
