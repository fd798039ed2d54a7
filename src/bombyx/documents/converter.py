"""The child process that converts documents, one at a time. A file that hangs or crashes a reader ends only this."""

import os
import re
import sys
from typing import IO, Any, Literal

from msgspec import Struct, msgpack

from bombyx.base import system

Task = Literal["markdown", "rows"]

_MAX_RESULT = 128 * 2**20


class Converted(Struct):
    """What a document gave, or else the `reason` why it gave nothing."""

    markdown: str = ""
    scanned: list[int] = []
    """The numbers of the pages that show something, and have no text that can be read."""
    rows: list[dict[str, Any]] = []
    reason: str = ""
    detail: str = ""


def send(pipe: IO[bytes], data: bytes | memoryview) -> None:
    """Write one message, behind its length."""
    pipe.writelines((len(data).to_bytes(8), data))
    pipe.flush()


def receive(pipe: IO[bytes]) -> bytes:
    """Read one message. Raises EOFError if the other end has gone."""
    size = int.from_bytes(header := pipe.read(8))
    if len(header) < 8 or len(data := pipe.read(size)) < size:
        raise EOFError
    return data


def _markdown(data: bytes) -> Converted:
    if not data.startswith((b"PK", b"\xd0")) and b"%PDF-" in data[:1024]:
        from bombyx.documents import pdf

        text, scanned = pdf.read(data[data.index(b"%PDF-") :])
    else:
        import anydoc

        # Without `ocr="hosted"`, which would upload the file, this is all local.
        text, scanned = anydoc.to_markdown_bytes(data.removeprefix(b"\xef\xbb\xbf").lstrip()), []
    if re.search(r"\w", text):
        return Converted(text.strip(), scanned)
    return Converted(reason="scanned_document" if scanned else "empty_document")


def _rows(data: bytes) -> Converted:
    from bombyx.documents.tables import read_rows

    return Converted(rows=read_rows(data))


def _refusal(error: BaseException, data: bytes) -> Converted:
    """The libraries share no class of error, and pdf-inspector has none of its own."""
    said = f"{type(error).__name__}: {error}"
    if isinstance(error.__context__ or error, ImportError):
        reason = "converter"
    elif re.search(r"(?i)encrypted|password", said) or "EncryptedPackage".encode("utf-16-le") in data:
        reason = "encrypted_document"
    elif re.match("MemoryError|ResourceLimitError", said):
        reason = "oversized_document"
    elif said.startswith("UnsupportedError") and b"PK\x05\x06" in data[-66_000:]:
        reason = "not_a_document"  # a zip file that has its end, and so was not cut
    else:
        reason = "broken_document"
    is_telling = reason in ("converter", "broken_document") and not said.startswith("UnsupportedError")
    return Converted(reason=reason, detail=str(error)[:200] * is_telling)


def _serve(seconds: float, memory: int) -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must not pass for an answer
    system.ignore_stop_signals()
    system.limit_memory(memory)
    while True:
        task, data = receive(sys.stdin.buffer), receive(sys.stdin.buffer)
        system.limit_time(seconds)
        try:
            result = _rows(data) if task == b"rows" else _markdown(data)
        except BaseException as error:  # a panic in Rust is no Exception
            result = _refusal(error, data)
        if len(answer := msgpack.encode(result)) > _MAX_RESULT:
            answer = msgpack.encode(Converted(reason="oversized_document"))
        system.limit_time(0)
        send(answers, answer)


if __name__ == "__main__":
    _serve(float(sys.argv[1]), int(sys.argv[2]))
