"""Finding the values in a page's scripts: JSON blocks, assignments, and the payloads of Next.js and Nuxt."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from turbohtml import Document

from bombyx.base.items import unique_name
from bombyx.html.data import json_ld
from bombyx.html.scripts import payloads

if TYPE_CHECKING:
    from bombyx.html.scripts.literals import Script

_VALUE = re.compile(r"""=\s*(?=\{\s*(?:["'/]|[\w$]+\s*:)|\[\s*[\[{"'\d/]|JSON\.parse\(|\(function\()""")
_NAME = re.compile(r"""(?<![\w$])([A-Za-z_$][\w$]*)(?:["']\])?\s*$""")
_NEXT_CHUNK = re.compile(r"self\.__next_f\.push\(\s*\[\s*1\s*,\s*")
_JSONP = re.compile(
    r"\s*(?:/\*.*?\*/\s*)?(?:typeof [\w$.]+ ?===? ?.function. ?&& ?|[\w$.]+ ?&& ?)?[\w$.]+\s*\(\s*", re.S
)
_MOST_TRIES = 200
"""For one script. One with more assignments is a program, and each failure costs a scan of it."""
_MOST_GROWTH = 100
"""References let a small payload stand for a vast value. One that grows more than this is unreadable."""
_decode = json.JSONDecoder(strict=False).raw_decode


def script_data(document: Document) -> tuple[dict[str, Any], int]:
    """The values, by each script's id or variable's name; and how many blocks or payloads cannot be read."""
    linked, unreadable = json_ld(document)
    found: dict[str, Any] = {"json_ld": linked} if linked else {}
    chunks: list[str] = []
    for script in document.select("script"):
        kind, source = (script.attr("type") or "").lower(), script.text.strip()
        if not source or "ld+json" in kind:
            continue
        try:
            if "json" in kind:
                name, value = script.attr("id") or "script", _decode(source.removeprefix("<!--").lstrip())[0]
                if name == "__NUXT_DATA__":
                    value = _bounded(payloads.nuxt(value), len(source))
                found[unique_name(name, found)] = value
            elif pushes := list(_NEXT_CHUNK.finditer(source)):
                chunks += [_decode(source, push.end())[0] for push in pushes]
            elif not kind or "script" in kind or kind == "module":
                for name, value in assignments(source):
                    found[unique_name(name, found)] = value
        except (ValueError, LookupError, TypeError, RecursionError):
            unreadable += 1
    try:
        if chunks:
            found["__next_f"] = _bounded(payloads.next_js(flight := "".join(chunks)), len(flight))
    except (ValueError, LookupError, TypeError, RecursionError):
        unreadable += 1
    return found, unreadable


def assignments(source: str) -> Iterator[tuple[str, Any]]:
    """The name and the value of each object or array that a script assigns."""
    position, script = 0, None
    for _ in range(_MOST_TRIES):
        if (equals := _VALUE.search(source, position)) is None:
            return
        position = equals.end()
        if name := _NAME.search(source, max(0, equals.start() - 80), equals.start()):
            try:
                value, position = _decode(source, position)
            except ValueError:
                if source.startswith("(", position) and name[1] != "__NUXT__":
                    continue
                script = script or _parsed(source)
                value, position = script.value_at(position)
                value = _bounded(value, len(source))
            if isinstance(value, dict | list):
                yield name[1], value


def jsonp(source: str) -> Any:
    """The object or array in an answer such as `callback({...})`, or None if it is not one."""
    if (call := _JSONP.match(source)) is None or not source.startswith(("{", "["), call.end()):
        return None
    with suppress(ValueError, RecursionError):
        return _decode(source, call.end())[0]
    with suppress(RecursionError):
        return _parsed(source).value_at(call.end())[0]
    return None


def _parsed(source: str) -> Script:
    from bombyx.html.scripts.literals import Script  # most data is plain JSON, which needs no parser

    return Script(source)


def _bounded(value: Any, written: int) -> Any:
    """The value, unless it holds itself, or would be out of all proportion when written out."""
    sizes: dict[int, int] = {}

    def size(part: Any) -> int:
        if type(part) not in (dict, list):
            return 1 + len(part) // 100 if type(part) is str else 1
        if id(part) not in sizes:
            sizes[id(part)] = 1 + sum(map(size, part.values() if type(part) is dict else part))
        return sizes[id(part)]

    if size(value) > _MOST_GROWTH * written:
        raise ValueError("its references stand for too much")
    return value
