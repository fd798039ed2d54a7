"""Why a selector matches nothing, where the page tells."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from turbohtml import Document

from bombyx.html.text import reader_text

_ROW_OF_TABLE = re.compile(r"([>/]\s*)tr\b")
_NAME = re.compile(
    r"""(?:(?P<by_class>\.(?=[^\W\d])|(?:@class\s*[=,]|has-class\()\s*["'])|#|@id\s*=\s*["'])(?P<name>[\w-]+)"""
)
_RUNS = "script:is(:not([type]),[type=module],[type*=javascript])"
_NEARLY_EMPTY = 80
"""A page with less text than this says "Loading", or asks for JavaScript."""


def likely_cause(document: Document, content_type: str, selector: str, find: Callable[[str], Any]) -> str:
    """A sentence, or "". `find` tries another selector where this one missed; none that misses is offered."""
    if "json" in content_type:
        return "the body is JSON: read it with json()"
    for cause, mended in _mended(document, selector):
        if find(mended):
            return f"{cause}: try {mended!r}"
    body = document.select_one("body")
    if body is not None and document.select_one(_RUNS) and len(reader_text(body)) < _NEARLY_EMPTY:
        return "the page is almost empty until its scripts run: try render=True"
    return ""


def _mended(document: Document, selector: str) -> Iterator[tuple[str, str]]:
    """What may be wrong, each with the selector that would be right."""
    import difflib

    for row in _ROW_OF_TABLE.finditer(selector):
        mended = f"{selector[: row.start()]}{row[1]}tbody{row[1] if '/' in row[1] else ' > '}{selector[row.end(1) :]}"
        yield "the parser puts a table's rows in a tbody, as a browser does", mended
    for used in _NAME.finditer(selector):
        kind, name = "class" if used["by_class"] else "id", used["name"]
        values = " ".join({node.attr(kind) or "" for node in document.select(f"[{kind}]")}).split()
        if name not in values:
            # Only plain names are offered, since the sentence goes to a terminal.
            known = {_simple(value): value for value in sorted(set(values)) if re.fullmatch(r"[\w-]+", value)}
            for near in difflib.get_close_matches(_simple(name), known, cutoff=0.8):
                mended = selector[: used.start("name")] + known[near] + selector[used.end() :]
                yield f"the page has no {kind} {name!r}, but has {known[near]!r}", mended


def _simple(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "")
