"""What a page says about itself: JSON-LD."""

import json
import re
from html import unescape
from typing import Any

import msgspec
from turbohtml import Document

_STRING = r'("(?:[^"\\]|\\.)*+"?)'
_NOISE = r"-->|(?://\s*)?(?:<!\[CDATA\[|\]\]>)|/\*.*?(?:\*/|\Z)|//[^\n]*|;"
# An HTML comment either stands beside the data or wraps it. Each pattern is one of these readings.
_WITH_COMMENTS = re.compile(rf"{_STRING}|<!--.*?(?:-->|\Z)|{_NOISE}", re.S)
_WITH_WRAPPERS = re.compile(rf"{_STRING}|<!--|{_NOISE}", re.S)
_TRAILING_COMMA = re.compile(rf"{_STRING}|,(?=\s*[\]}}])", re.S)
_MISSING_COMMA = re.compile(rf"{_STRING}|}}(?=\s*{{)", re.S)
_BAD_ESCAPE = re.compile(r'(\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})|\\')


def _lenient_json(source: str) -> Any:
    """JSON as pages write it: among comments, with stray or missing commas, or with HTML's escapes."""
    try:
        return msgspec.json.decode(source)
    except ValueError:
        source = source if '"' in source else unescape(source)
    bare = _WITH_COMMENTS.sub(r"\1", source)
    if "{" not in bare and "{" in source:
        bare = _WITH_WRAPPERS.sub(r"\1", source)
    bare = _TRAILING_COMMA.sub(r"\1", f"[{bare}]")
    bare = _MISSING_COMMA.sub(lambda found: found[1] or "},", bare)
    return json.loads(_BAD_ESCAPE.sub(r"\1", bare), strict=False)


def json_ld(document: Document) -> tuple[list[dict[str, Any]], int]:
    """The objects of every block, with lists and @graph opened; and how many blocks cannot be read."""
    objects: list[dict[str, Any]] = []
    unreadable = 0

    def add(value: Any) -> None:
        if isinstance(value, list):
            for member in value:
                add(member)
        elif isinstance(value, dict):
            graph = value.pop("@graph", None)
            if graph is None or value.keys() - {"@context", "@id"}:
                objects.append(value)
            add(graph)

    for script in document.select('script[type*="application/ld+json" i]'):
        try:
            add(_lenient_json(script.text.strip() or "[]"))
        except (ValueError, RecursionError):
            unreadable += 1
    return objects, unreadable
