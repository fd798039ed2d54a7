"""Undoing Content-Encoding, a bounded piece at a time.

wreq can do this too, but it knows each coding by one spelling, undoes only one of several, and
hides both the header and the length on the wire.
"""

import sys
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from bombyx.base.errors import HttpError

ACCEPTED = "gzip, deflate, br, zstd"
GZIP_MAGIC = b"\x1f\x8b"

_PIECE = 2**20
_MAX_CODINGS = 4
_UNSUPPORTED = frozenset({"compress", "aes128gcm", "dcb", "dcz", "exi", "pack200-gzip"})

Bytes = bytes | memoryview


def cut_short(cause: str = "") -> HttpError:
    """The error for a body that ended early."""
    return HttpError(f"the body was cut short{cause}", "cut_body", transient=True)


def too_large(limit: int) -> HttpError:
    """The error for a body of more than `limit` bytes."""
    return HttpError(f"the body is larger than max_body_bytes ({limit:,})", "too_large")


def _undecodable() -> HttpError:
    return HttpError("the body's Content-Encoding cannot be undone", "decoding", transient=True)


@lru_cache(maxsize=64)
def codings_in(header: str) -> tuple[str, ...]:
    """The codings to undo, outermost first. As in browsers, a word such as "binary" or "utf-8" means none."""
    names = [name.strip().lower().removeprefix("x-") for name in reversed(header.split(","))]
    codings = tuple(name for name in names if name in _LAYERS)
    if _UNSUPPORTED.intersection(names) or len(codings) > _MAX_CODINGS:
        raise HttpError(f"the body has a Content-Encoding that is not supported: {header[:80]}", "decoding")
    return codings


class _Layer:
    """One coding. Where a stream ends, another may begin; any other bytes there are ignored."""

    magic: tuple[bytes, ...] = ()
    """How a further stream starts."""

    def __init__(self) -> None:
        self._stream: Any = None
        self._error: Any = None
        """What the library raises. It is imported only when its coding is met."""
        self._head = b""
        self._streams = 0
        self._is_over = False

    def feed(self, data: Bytes) -> Iterator[bytes]:
        """What these bytes unpack to."""
        while data and not self._is_over:
            if self._stream is None:
                if self._head or len(data) < 2:  # two bytes tell what follows
                    data, self._head = self._head + data, b""
                    if len(data) < 2:
                        self._head = data
                        return
                start = bytes(data[:2])
                if self._streams and start not in self.magic:
                    self._is_over = True
                    return
                self._stream = self._open(start)
                self._streams += 1
            yield from self._unpack(data)
            if not self._stream.eof:
                return
            data, self._stream = self._stream.unused_data, None

    def finish(self) -> None:
        """Raise if the bytes ended within a stream."""
        if self._stream is not None or (self._head and not self._streams):
            raise cut_short()

    def _open(self, start: bytes) -> Any:
        raise NotImplementedError

    def _unpack(self, data: Bytes) -> Iterator[bytes]:
        raise NotImplementedError


class _Gzip(_Layer):
    magic: tuple[bytes, ...] = (GZIP_MAGIC,)

    def _window_bits(self, start: bytes) -> int:
        return 31

    def _open(self, start: bytes) -> Any:
        from zlib_ng import zlib_ng  # twice as fast as zlib

        self._error = zlib_ng.error
        return zlib_ng.decompressobj(self._window_bits(start))

    def _unpack(self, data: Bytes) -> Iterator[bytes]:
        try:
            while piece := self._stream.decompress(data, _PIECE):
                yield piece
                if self._stream.eof:
                    return
                data = self._stream.unconsumed_tail
        except self._error:
            raise _undecodable() from None


class _Deflate(_Gzip):
    magic = ()

    def _window_bits(self, start: bytes) -> int:
        """The standard wants a zlib header, and many servers send none."""
        return 15 if start[0] & 0x8F == 8 and int.from_bytes(start) % 31 == 0 else -15


class _Zstd(_Layer):
    magic = (b"\x28\xb5", *(bytes([first, 0x2A]) for first in range(0x50, 0x60)))  # or a skippable frame

    def _open(self, start: bytes) -> Any:
        if sys.version_info >= (3, 14):
            from compression import zstd
        else:
            from backports import zstd

        self._error = zstd.ZstdError
        return zstd.ZstdDecompressor()

    def _unpack(self, data: Bytes) -> Iterator[bytes]:
        try:
            yield self._stream.decompress(data, _PIECE)
            while not (self._stream.eof or self._stream.needs_input):
                yield self._stream.decompress(b"", _PIECE)
        except self._error:
            raise _undecodable() from None


class _Brotli(_Layer):
    """The library cannot say where a stream ends, so this one is fed as it comes."""

    def feed(self, data: Bytes) -> Iterator[bytes]:
        import brotli

        if not data or self._is_over:
            return
        self._stream = self._stream or brotli.Decompressor()
        try:
            while piece := self._stream.process(data, output_buffer_limit=_PIECE):
                yield piece
                data = b""
        except brotli.error:
            raise _undecodable() from None
        if self._stream.is_finished():
            self._stream, self._is_over = None, True


_LAYERS: dict[str, type[_Layer]] = {"gzip": _Gzip, "deflate": _Deflate, "zstd": _Zstd, "br": _Brotli}


class Unpacker:
    """Undoes the `codings` of one body. What passes from one coding to the next may not exceed `limit`."""

    def __init__(self, codings: Iterable[str], limit: int) -> None:
        self._layers = [_LAYERS[name]() for name in codings]
        self._limit = self._room = limit

    def feed(self, data: Bytes) -> Iterable[Bytes]:
        """The pieces that these bytes unpack to, made one at a time."""
        pieces: Iterable[Bytes] = self._layers[0].feed(data) if self._layers else (data,)
        for layer in self._layers[1:]:
            pieces = self._through(layer, pieces)
        return pieces

    def finish(self) -> None:
        """Raise if the body ended before its codings did."""
        for layer in self._layers:
            layer.finish()

    def _through(self, layer: _Layer, pieces: Iterable[Bytes]) -> Iterator[bytes]:
        for piece in pieces:
            self._room -= len(piece)
            if self._room < 0:
                raise too_large(self._limit)
            yield from layer.feed(piece)
