"""Two things that wreq's API withholds, got by having it talk to a socket of this process on loopback."""

import asyncio
import re
from contextlib import suppress
from typing import Any

import wreq

from bombyx.net.received import exact_bytes

_FORBIDDEN = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


async def _reflect(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Answer with the request's head as the body, and with its body as header lines."""
    with suppress(OSError, EOFError, asyncio.LimitOverrunError):
        head = await reader.readuntil(b"\r\n\r\n")
        lines = await reader.readexactly(int(head.split(b" ")[1][1:]))
        writer.write(b"HTTP/1.0 200 OK\r\n%s\r\n%s" % (lines, head))
    writer.close()


async def _ask(runtime: wreq.Runtime, lines: bytes, **options: Any) -> tuple[wreq.HeaderMap, bytes]:
    server = await asyncio.start_server(_reflect, "127.0.0.1", 0)
    try:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/{len(lines)}"
        async with wreq.Client(runtime=runtime, no_proxy=True, **options) as client:
            answer = await client.post(url, body=lines)
            return answer.headers, bytes(await answer.bytes())
    finally:
        server.close()


async def exact_headers(runtime: wreq.Runtime, headers: dict[str, str]) -> dict[str, str] | wreq.HeaderMap:
    """The headers with any bytes that `exact_text` has kept. wreq makes only UTF-8 ones, but receives any."""
    odd = {name: raw for name, value in headers.items() if (raw := exact_bytes(value)) != value.encode()}
    # A forbidden character must not reach the mirror. wreq refuses it with the usual error.
    if not odd or _FORBIDDEN.search("".join([*headers, *headers.values()])):
        return headers
    exact = (
        await _ask(runtime, b"".join(b"%s: %s\r\n" % (name.encode(), raw) for name, raw in odd.items()))
    )[0]
    for name, value in headers.items():
        if name not in odd:
            exact.insert(name, value)
    return exact


async def profile_headers(runtime: wreq.Runtime, profile: Any) -> dict[str, str]:
    """The headers that wreq sends for a browser profile, in order."""
    lines = (await _ask(runtime, b"", emulation=profile))[1].decode().strip().split("\r\n")[1:]
    pairs = (line.split(": ", 1) for line in lines)
    return {name.lower(): value for name, value in pairs if name.lower() not in ("host", "content-length")}
