"""Records in JSON: an API's answer, or the data that a page carries in its scripts."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from bombyx.html.records.suggestion import Suggestion

_NEXT_KEY = re.compile(r"(?i)[@_]?(?:odata\.)?next[_-]?(?:page)?[_-]?(?:url|uri|link|href|cursor|token)?")
_MAX_DEPTH = 12


def _below(path: str, key: str) -> str:
    name = key if re.fullmatch(r"[A-Za-z_]\w*", key, re.A) else json.dumps(key)
    return f"{path}.{name}" if path else name


def _walk(value: Any, path: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Values and their JMESPath. Of a long list only the first members are entered: they are records."""
    yield path, value
    if depth < _MAX_DEPTH and isinstance(value, dict):
        for key, member in value.items():
            yield from _walk(member, _below(path, key), depth + 1)
    elif depth < _MAX_DEPTH and isinstance(value, list):
        for place, member in enumerate(value[:10]):
            yield from _walk(member, f"{path}[{place}]", depth + 1)


def lists(document: Any) -> list[Suggestion]:
    """The lists of objects in a JSON value, best first. Each one's `each` is its JMESPath."""
    scored = []
    for path, value in _walk(document):
        if isinstance(value, list) and value and all(isinstance(member, dict) for member in value):
            shared = set(value[0]).intersection(*value[:50]) - {"@type", "@context"}
            if shared:
                words = sum(text.count(" ") for text in value[0].values() if isinstance(text, str))
                score = (
                    len(value)
                    * min(len(shared), 8)
                    * (1 + min(words, 100)) ** 0.5
                    / (1 + 2 * path.count("["))
                )
                scored.append((score, Suggestion(path or "@", {}, value, "json")))
    return [suggestion for _, suggestion in sorted(scored, key=lambda pair: -pair[0])]


def next_value(document: Any) -> tuple[str, Any] | None:
    """The JMESPath and the value of what an API says comes next: a URL, a cursor or a page number."""
    for path, value in _walk(document):
        names = [name.strip('"') for name in re.findall(r'"[^"]*"|\w+', path)]
        if names[-1:] in (["href"], ["url"]):
            names.pop()
        if (
            value
            and type(value) in (str, int)
            and "[" not in path
            and names
            and _NEXT_KEY.fullmatch(names[-1])
        ):
            return path, value
    return None


def is_link(value: Any) -> bool:
    """Whether a JSON value is a URL, whole or relative, as opposed to a cursor or a page number."""
    return (
        isinstance(value, str)
        and re.match(r"https?://|\.{0,2}/|[\w./-]*\?|[\w/-]+\.(?:json|php)$", value) is not None
    )
