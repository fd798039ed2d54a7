"""A response whose body is a document: its Markdown, or the error that says why it has none."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, Protocol

from bombyx.base.errors import ConfigError, HttpError
from bombyx.base.secrets import redact
from bombyx.documents import kinds, links, pool
from bombyx.documents.converter import Converted
from bombyx.html.decoding import decode
from bombyx.http.links import hint


class Response(Protocol):
    """What is used here of a response, whose own module imports this one."""

    url: str
    unreadable: dict[str, int]
    _body: bytes | memoryview
    _converted: Any

    @property
    def content_type(self) -> str: ...


_WHY = {
    kinds.NO_EXTRA: kinds.NEEDS_EXTRA,
    "scanned_document": "the document is a scan with no text, and Bombyx does no OCR",
    "encrypted_document": "the document needs a password",
    "broken_document": "the document is damaged",
    "empty_document": "the document has no text",
    "not_a_document": "the file is of no kind that Bombyx can read",
    "oversized_document": f"the document is past a limit of its reader, such as {pool.CPU_SECONDS} s of CPU "
    f"or {pool.MEMORY // 2**30} GB of memory",
}
_MOST_NAMED = 20

_was_late = False
"""Whether `markdown` has had to convert a document itself, and so has held up the event loop."""


def _says_markdown(function: Any) -> bool:
    return inspect.isroutine(function) and "markdown" in getattr(
        getattr(function, "__code__", None), "co_names", ()
    )


def is_wanted(spider: object, callback: Callable[..., Any] | None) -> bool:
    """Whether the spider seems to call `markdown()`. One that only keeps the bytes pays for no conversion."""
    methods = (each for base in type(spider).__mro__ for each in vars(base).values())
    return _was_late or any(map(_says_markdown, (callback, *methods)))


async def read_ahead(response: Response) -> None:
    """Convert the document now. `markdown` is no coroutine, so every other page would have to wait for it."""
    if response._converted is None and kinds.have_readers():
        response._converted = await pool.Conversion("markdown", response._body).result()


def checked(converted: Converted, response: Response) -> Converted:
    """Raises HttpError if the conversion gave nothing."""
    if converted.reason in _WHY:
        detail = f" ({converted.detail})" * bool(converted.detail)
        raise kinds.UnreadableDocument(_WHY[converted.reason] + detail, converted.reason, response=response)
    if converted.reason:  # no fault of the document's, so it is a failure that can be retried
        raise HttpError(f"the process that reads documents failed: {converted.detail}", converted.reason)
    return converted


async def table_rows(response: Response) -> list[dict[str, Any]]:
    """The rows of a CSV file or a workbook. Raises `UnreadableDocument`."""
    from bombyx.documents import sheets, tables

    if sheets.is_workbook(bytes(response._body[:4])):
        return checked(await pool.Conversion("rows", response._body).result(), response).rows
    if kinds.is_document(response._body, response.content_type):
        raise kinds.UnreadableDocument(
            "--table reads CSV files and workbooks alone", "not_a_table", response=response
        )
    data = bytes(response._body)
    try:
        return tables.read_rows(
            decode(data, response.content_type)[0].encode() if "charset" in response.content_type else data
        )
    except ConfigError as error:
        raise HttpError(str(error), "not_csv") from None


def markdown(response: Response, with_links: bool, with_images: bool) -> str:
    """`response.markdown()` for a document."""
    global _was_late
    if not kinds.have_readers():
        response._converted = Converted(reason=kinds.NO_EXTRA)
    elif response._converted is None:
        _was_late, response._converted = True, pool.Conversion("markdown", response._body).wait()
    converted = checked(response._converted, response)
    text = links.tidy(converted.markdown, response.url, with_links, with_images)
    if not (scanned := converted.scanned):
        return text
    response.unreadable["scanned_page"] = len(scanned)
    pages = ", ".join(map(str, scanned[:_MOST_NAMED])) + " and more" * (len(scanned) > _MOST_NAMED)
    hint(
        "scanned_page",
        f"Scans and pictures in documents were not read, such as in {redact(response.url)}: page {pages}.",
    )
    return f"{text}\n\n<!-- Not read, as scans or pictures: page {pages} -->"
