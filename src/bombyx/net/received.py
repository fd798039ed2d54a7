"""Response headers as text. On the wire they are bytes, and not always UTF-8."""

import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote_from_bytes

import wreq

from bombyx.base.headers import Headers

# A cookie, or a header that a page sets, must be sent byte for byte, yet be stored as valid text. So a value that
# is not UTF-8 has its high bytes kept as the private-use characters U+F780 to U+F7FF, as in "x-user-defined".
_TO_PRIVATE = {byte: 0xF700 + byte for byte in range(0x80, 0x100)}
_TO_SURROGATES = {0xF700 + byte: 0xDC00 + byte for byte in range(0x80, 0x100)}
_PRIVATE = re.compile("[\uf780-\uf7ff]")
_HIGH_BYTES = re.compile(rb"[\x80-\xff]+")


def header_text(name: str, raw: bytes | memoryview) -> str:
    """A header's value as UTF-8, or else Latin-1. A Location's bytes are escaped, as browsers send them on."""
    try:
        return str(raw, "utf-8")
    except UnicodeDecodeError:
        if name.lower() == "location":
            raw = _HIGH_BYTES.sub(lambda run: quote_from_bytes(run[0]).encode(), raw)
        return str(raw, "latin-1")


def exact_text(raw: bytes | memoryview) -> str:
    """A header's value as text from which `exact_bytes` can restore it."""
    text = str(raw, "utf-8", "replace")
    if text.isascii() or ("\ufffd" not in text and not _PRIVATE.search(text)):
        return text
    return str(raw, "latin-1").translate(_TO_PRIVATE)


def exact_bytes(text: str) -> bytes:
    """A header's value as it goes on the wire."""
    return text.translate(_TO_SURROGATES).encode("utf-8", "surrogateescape")


class ReceivedHeaders(Headers):
    """A response's headers, left in wreq's own map until `pairs` is read, since most callbacks read none."""

    __slots__ = ("_native", "_types", "non_ascii")
    non_ascii: dict[tuple[str, str], bytes]
    """Once `pairs` has been read: the bytes of each value that is not ASCII."""

    def __init__(self, native: wreq.HeaderMap) -> None:
        self._native: wreq.HeaderMap | None = native
        self._types: list[str] | None = None

    def __getattr__(self, name: str) -> Any:
        if name != "pairs" or self._native is None:
            raise AttributeError(name)
        self.pairs = [(key := str(raw, "ascii"), header_text(key, value)) for raw, value in self._native]
        self.non_ascii = {
            pair: bytes(value)
            for pair, (_, value) in zip(self.pairs, self._native, strict=True)
            if not pair[1].isascii()
        }
        self._native = None
        return self.pairs

    def get_all(self, name: str) -> list[str]:
        if self._native is None:
            return super().get_all(name)
        if name == "content-type" and self._types is not None:  # each page is asked for it several times
            return self._types.copy()
        values: list[Any] = self._native.get_all(name)
        values = values and [header_text(name, value) for value in values]
        if name == "content-type":
            self._types = values.copy()
        return values

    def _present(self, names: Iterable[str]) -> Iterable[str]:
        return super()._present(names) if self._native is None else filter(self._native.__contains__, names)

    def __reduce__(self) -> tuple[Any, ...]:
        return Headers, (self.pairs,)
