"""What a page says about itself: JSON-LD, Microdata and Open Graph; and the page as Markdown."""

from __future__ import annotations

import copy
import json
import re
from collections.abc import Callable
from html import unescape
from typing import Any

from turbohtml import Document, MicrodataItem

_WRAPPER = re.compile(r"<!--|-->|<!\[CDATA\[|\]\]>|/\*.*?\*/|//[^\n<\]]*", re.S)
_STRING_OR_NOISE = re.compile(rf'("(?:[^"\\]|\\.)*+")|{_WRAPPER.pattern}|,(?=\s*[\]}}])|;', re.S)
_BAD_ESCAPE = re.compile(r'(\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})|\\')


def _lenient_json(source: str) -> Any:
    try:
        return json.loads(source, strict=False)
    except ValueError:
        if '"' not in source:
            source = unescape(source)
        source = _STRING_OR_NOISE.sub(lambda found: found[1] or "", source)
        return json.loads(_BAD_ESCAPE.sub(lambda found: found[1] or "", source), strict=False)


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


def microdata(document: Document, url: str) -> list[dict[str, Any]]:
    """The top-level items, shaped like JSON-LD, with URLs resolved against `url`."""

    def plain(value: MicrodataItem | str) -> Any:
        if isinstance(value, str):
            return " ".join(value.split())
        item: dict[str, Any] = {
            key: known for key, known in (("@type", value.type), ("@id", value.id)) if known
        }
        for name, values in value.properties.items():
            item[name] = plain(values[0]) if len(values) == 1 else [plain(each) for each in values]
        return item

    return [plain(item) for item in document.microdata(url)]


def markdown(document: Document, absolute: Callable[[str], str], main: bool) -> str:
    content = (document.main_content() if main else None) or document.select_one("body") or document.root
    if content is None:
        return ""
    content = copy.copy(content)
    for node in content.select("a[href],img[src]"):
        name = "href" if node.tag == "a" else "src"
        node.attrs[name] = absolute(node.attr(name) or "")
    return content.to_markdown()
