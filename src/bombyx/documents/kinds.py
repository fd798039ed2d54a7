"""Telling a document by its bytes, and a link to one by its name."""

import importlib.util
import re
from functools import cache

from bombyx.base.errors import HttpError

SHEET_SUFFIXES = frozenset({"xls", "xlsx", "xlsm", "xlsb", "ods"})
SUFFIXES = SHEET_SUFFIXES | {
    "pdf",
    "doc",
    "docx",
    "docm",
    "odt",
    "rtf",
    "epub",
    "ppt",
    "pptx",
    "pps",
    "ppsx",
    "odp",
}

NO_EXTRA = "document_without_extra"
NEEDS_EXTRA = "reading a document needs more libraries. Install Bombyx with its 'documents' extra"

_START = re.compile(rb"PK\x03\x04|\xd0\xcf\x11\xe0|(?:\xef\xbb\xbf)?\s{0,1000}+(?:%PDF-|\{\\rtf)")


class UnreadableDocument(HttpError):
    """The body of `response` came whole, and gives no text. To ask for it again would not help."""

    def is_about(self, request: object) -> bool:
        """Whether it is the answer to this request, as opposed to one that its callback has fetched."""
        return self.response is None or self.response.request is request


@cache
def have_readers() -> bool:
    """Whether the `documents` extra is installed."""
    return all(map(importlib.util.find_spec, ("pdf_inspector", "pypdfium2", "anydoc")))


def is_document(body: bytes | memoryview, content_type: str) -> bool:
    """Whether the body starts as a document does. Any zip file does: only a reader can tell those apart.

    What is sent as a PDF counts too, unless it is markup, so that a damaged one is not read as a page.
    """
    if _START.match(body):
        return True
    if not content_type.startswith(("application/pdf", "application/octet-stream")):
        return False
    # PDF allows other bytes before its header, such as the warning of a script that served it.
    start = bytes(body[:1024])
    return b"%PDF-" in start or ("pdf" in content_type and b"<" not in start[:64])


def suffix_of(url: str) -> str:
    """The suffix of a URL's last segment, in lower case and with no dot, or ""."""
    name = url.partition("#")[0].partition("?")[0].split("/", 3)[3:]
    _, dot, suffix = "".join(name).rpartition("/")[2].partition(";")[0].rpartition(".")
    return suffix.lower() if dot else ""
