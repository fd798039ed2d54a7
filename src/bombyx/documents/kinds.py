"""Telling a document by its bytes, and a link to one by its name."""

import re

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
INSTALL = "Install Bombyx with its 'documents' extra"

_START = re.compile(rb"PK\x03\x04|\xd0\xcf\x11\xe0|(?:\xef\xbb\xbf)?\s{0,1000}+(?:%PDF-|\{\\rtf)")


class UnreadableDocument(HttpError):
    """The body of `response` came whole, and gives no text. To ask for it again would not help."""


def is_document(body: bytes | memoryview, content_type: str) -> bool:
    """Whether the body starts as a document does. Any zip file does: only a reader can tell those apart."""
    # PDF allows other bytes before its header, such as the warning of a script that served it.
    return bool(_START.match(body)) or ("pdf" in content_type and b"%PDF-" in bytes(body[:1024]))


def suffix_of(url: str) -> str:
    """The suffix of a URL's last segment, in lower case and with no dot, or ""."""
    name = url.partition("#")[0].partition("?")[0].split("/", 3)[3:]
    _, dot, suffix = "".join(name).rpartition("/")[2].partition(";")[0].rpartition(".")
    return suffix.lower() if dot else ""
