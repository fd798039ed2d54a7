"""Reading the body of a wreq response: whole, unpacked, and in bounded memory."""

import asyncio
import re
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import IO

import wreq

from bombyx.base import urls
from bombyx.base.errors import HttpError
from bombyx.base.headers import Headers
from bombyx.http.response import Response
from bombyx.net.codings import GZIP_MAGIC, Bytes, Unpacker, cut_short, too_large
from bombyx.net.transport import Hop

MEMORY_FOR_BODIES = 256 * 2**20
"""For the whole crawl. Each request that may be in flight has an equal share."""

SNIFF_AT = 64 * 1024  # to read less than this costs less than to lose the connection
_GZIP_FILE = r"(?i)\.(gz|tgz|svgz)([\"';\s]|$)|^application/(x-)?g(un)?zip"


class _Body:
    """A body as it arrives. Past `in_memory` bytes it moves to a temporary file.

    To make large bodies wait for each other would bound memory too, but a callback that holds one
    and fetches another could then deadlock, and servers hang up on a client that stops reading.
    """

    def __init__(self, hop: Hop, in_memory: int) -> None:
        self.size = 0
        self._hop, self._in_memory = hop, in_memory
        self._pieces: list[Bytes] = []
        self._file: IO[bytes] | None = None

    def add(self, piece: Bytes) -> bool:
        """Returns whether more is wanted."""
        room = self._hop.max_bytes - self.size
        if len(piece) > room and not self._hop.truncate:
            raise too_large(self._hop.max_bytes)
        self._pieces.append(piece[:room])
        self.size += len(piece)
        if self.size > self._in_memory:
            self._spill()
        return len(piece) <= room

    def _spill(self) -> None:
        import tempfile

        try:
            self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
            self._file.writelines(self._pieces)
            self._file.flush()
        except OSError as error:
            message = f"a large body cannot be kept in the temporary folder (TMPDIR): {error.strerror}"
            raise HttpError(message, "too_large", transient=True) from None
        self._pieces.clear()

    def content(self) -> Bytes:
        """All that was added. A file is mapped, so it takes memory only while it is being read."""
        if self._file is None:
            return b"".join(self._pieces)
        import mmap

        return memoryview(mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ))

    def close(self) -> None:
        self._pieces.clear()
        if self._file is not None:
            self._file.close()


async def _chunks(answer: wreq.Response) -> AsyncGenerator[memoryview]:
    missing = answer.content_length or 0
    async with answer.stream() as stream:
        async for chunk in stream:
            if type(chunk) is memoryview:  # the stream also yields trailers, as a HeaderMap
                missing -= len(chunk)
                yield chunk
    if missing > 0:
        raise cut_short()


def unpacked(packed: Bytes, codings: tuple[str, ...], hop: Hop, in_memory: int) -> Bytes:
    """A body that is already here, with its codings undone."""
    unpacker, body = Unpacker(codings, hop.max_bytes), _Body(hop, in_memory)
    try:
        if all(map(body.add, unpacker.feed(packed))):
            unpacker.finish()
        return body.content()
    finally:
        body.close()


async def streamed(
    answer: wreq.Response, headers: Headers, codings: tuple[str, ...], hop: Hop, in_memory: int
) -> Bytes:
    """A body of large or unknown length, with its codings undone."""
    if not (codings or hop.truncate or hop.html_only) and (answer.content_length or 0) > hop.max_bytes:
        async with answer:
            raise too_large(hop.max_bytes)
    unpacker, body = Unpacker(codings, hop.max_bytes), _Body(hop, in_memory)
    must_sniff = hop.html_only and answer.status.is_success()
    try:
        async with aclosing(_chunks(answer)) as chunks:
            async for chunk in chunks:
                for piece in unpacker.feed(chunk):
                    if must_sniff and body.size + len(piece) > min(SNIFF_AT, hop.max_bytes):
                        must_sniff, start = False, b"".join([body.content(), piece[:SNIFF_AT]])
                        if not Response(hop.url, 200, headers, start, hop.request).looks_like_html:
                            return start
                    if not body.add(piece):
                        return body.content()
        unpacker.finish()
        return body.content()
    finally:
        body.close()


def is_gzip_file(url: str, headers: Headers) -> bool:
    """Whether the name or type of a download says that the file itself is gzipped."""
    names = [urls.path_of(url), headers.get("content-disposition", ""), headers.get("content-type", "")]
    return any(re.search(_GZIP_FILE, name) for name in names)


async def save(
    answer: wreq.Response,
    file: IO[bytes],
    codings: tuple[str, ...],
    keep_gzip: bool,
    heard: Callable[[], object],
) -> None:
    """Write the body to `file`, and call `heard` whenever some of it arrives.

    Servers often label a .tar.gz with Content-Encoding: gzip, though they have packed nothing. With
    `keep_gzip`, that coding is undone only if a gzip file lies within it.
    """
    unpacker, start = Unpacker(codings, 2**40), b""
    undecided = keep_gzip and codings == ("gzip",)
    async with aclosing(_chunks(answer)) as chunks:
        async for chunk in chunks:
            data: Bytes = chunk
            if undecided:
                data = start = start + chunk
                inner = _start_within(start)
                if len(inner) < 2 and len(start) < SNIFF_AT:
                    continue
                undecided = False
                if inner != GZIP_MAGIC:
                    unpacker = Unpacker((), 0)
            for piece in unpacker.feed(data):
                file.write(piece)
                heard()
                await asyncio.sleep(0)  # a small chunk can unpack to gigabytes
    if undecided:
        file.write(start)
    unpacker.finish()


def _start_within(packed: bytes) -> bytes:
    return bytes(next(iter(Unpacker(("gzip",), 0).feed(packed)), b"")[:2])
