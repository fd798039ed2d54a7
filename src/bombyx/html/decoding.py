"""Bytes to text: BOM, HTTP charset, declaration in the document, UTF-8, detection, lossy UTF-8."""

from __future__ import annotations

import codecs
import re
from functools import lru_cache

import turbohtml
from turbohtml import detect

_BOMS = {codecs.BOM_UTF8: "UTF-8", codecs.BOM_UTF16_LE: "UTF-16LE", codecs.BOM_UTF16_BE: "UTF-16BE"}
_ANY_BOM = re.compile(b"|".join(_BOMS))
_HTTP_CHARSET = re.compile(r"""charset\s*=\s*["']?\s*([\w.:-]+)""", re.I | re.A)
_XML_DECLARATION = re.compile(rb"""\s*<\?xml[^>]*?encoding\s*=\s*["']([\w.:-]+)""")
_META = re.compile(rb"<(?:meta\b[^<>]*?charset\s*=[\s\"']*([\w.:-]+)|!--.*?(?:-->|\Z)|body\b)", re.I | re.S)
_META_WINDOW = 65_536


@lru_cache(maxsize=256)
def encoding_named(label: str) -> str | None:
    """The WHATWG name of the encoding that a label stands for, or None for an unknown label."""
    try:
        return turbohtml.parse(b"", encoding=label).encoding
    except LookupError:
        return None


@lru_cache(maxsize=256)
def _from_header(content_type: str) -> str | None:
    found = _HTTP_CHARSET.search(content_type)
    return encoding_named(found[1]) if found else None


def _from_document(body: bytes | memoryview) -> str | None:
    found = _XML_DECLARATION.match(body) or _META.search(body, 0, _META_WINDOW)
    while found is not None:
        if found[1] and (name := _declared(found[1])):
            return name
        if found.start() > 1024 and found[0].lower() == b"<body":
            break
        found = _META.search(body, found.end(), _META_WINDOW)
    return None


@lru_cache(maxsize=256)
def _declared(label: bytes) -> str | None:
    name = encoding_named(label.decode())
    # A declaration that could be read as ASCII is not in UTF-16, whatever it says.
    return "UTF-8" if name and name.startswith("UTF-16") else name


def _as(name: str, body: bytes | memoryview) -> tuple[str, str]:
    return str(body, "utf-8" if name == "UTF-8" else f"whatwg-{name}", "replace"), name


def decode(body: bytes | memoryview, content_type: str) -> tuple[str, str]:
    """The text, and the WHATWG name of its encoding."""
    if bom := _ANY_BOM.match(body):
        return _as(_BOMS[bom[0]], body[bom.end() :])
    if declared := _from_header(content_type) or ("json" not in content_type and _from_document(body)):
        return _as(declared, body)
    try:
        return str(body, "utf-8"), "UTF-8"
    except UnicodeDecodeError:
        lossy = str(body, "utf-8", "replace")
    broken = lossy.count("\ufffd")
    sound = len(lossy) - len(lossy.encode("ascii", "ignore")) - broken
    # Legacy text seldom forms UTF-8 sequences by chance, so where most do, it is damaged UTF-8.
    if sound >= 2 * broken or sound == broken == 1:
        return lossy, "UTF-8"
    guess = encoding_named(detect.detect(bytes(body)).encoding or "")
    return _as(guess, body) if guess else (lossy, "UTF-8")
