"""Records in JSON: an API's answer, or the data that a page carries in its scripts."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from bombyx.html.records.suggestion import Suggestion

_NUXT_KEY = re.compile(r"""__NUXT_DATA__\.data\.(?:"[^"]*"|\w+)((?:\.\w+)*)""")
"""Nuxt keeps each answer under a hash of its request."""
_FURNITURE = re.compile(
    r"(?i)nav|menu|footer|header|filter|facet|breadcrumb|countr|locale|currenc|variants|^json_ld$"
)
_NAMED = re.compile(r"(?i)name|title|headline")
_DESCRIBED = re.compile(
    r"(?i)price|date|publish|author|descr|excerpt|summary|sku|salary|rating|address|image|slug|\burl"
)
_MAX_DEPTH = 12
_MOST_MEMBERS = 200


def _below(path: str, key: str) -> str:
    name = key if key.isidentifier() and key.isascii() else json.dumps(key)
    return f"{path}.{name}" if path else name


def _walk(value: Any, with_leaves: bool = False, path: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Objects and lists with their JMESPath, and `with_leaves` the other values too.

    Of a long list only the first members are entered: they are records.
    """
    yield path, value
    if depth < _MAX_DEPTH and isinstance(value, dict):
        for key, member in value.items():
            if with_leaves or isinstance(member, dict | list):
                yield from _walk(member, with_leaves, _below(path, key), depth + 1)
    elif depth < _MAX_DEPTH and isinstance(value, list):
        for place, member in enumerate(value[:10]):
            if with_leaves or isinstance(member, dict | list):
                yield from _walk(member, with_leaves, f"{path}[{place}]", depth + 1)


def _candidates(document: Any) -> Iterator[tuple[str, Any]]:
    """Values and their paths. A path must also hold on the list's next page."""
    scripts = document if type(document) is dict else {}
    for path, value in _walk({**scripts, "__next_f": None} if "__next_f" in scripts else document):
        if _is_rows(value) and (hashed := _NUXT_KEY.fullmatch(path)):
            yield f"__NUXT_DATA__.data.*{hashed[1]} | [?type(@) == 'array'] | []", None
        else:
            yield path, value
    # The order of Next.js's components varies, so each list is asked of them all.
    paths = [
        path for props in scripts.get("__next_f") or () for path, value in _walk(props) if _is_rows(value)
    ]
    names = (
        _below("", name)
        for props in scripts.get("__next_f") or ()
        if type(props) is dict
        for name, value in props.items()
        if type(value) is dict
    )
    for path in list(dict.fromkeys([*(f"{path}[]" for path in paths if "[" not in path and path), *names]))[
        :_MOST_MEMBERS
    ]:
        yield f"__next_f[].{path}", None


def _is_rows(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(member, dict) for member in value)


def lists(document: Any) -> list[Suggestion]:
    """The lists of objects in a JSON value, best first. Each one's `each` is its JMESPath."""
    scored = []
    for path, value in _candidates(document):
        if value is None and path.startswith(("__next_f[", "__NUXT_DATA__.data.*")):
            import jmespath

            value = jmespath.search(path, document)
        if _is_rows(value) and (shared := set(value[0]).intersection(*value[:50]) - {"@type", "@context"}):
            words = sum(text.count(" ") for text in value[0].values() if isinstance(text, str))
            score = len(value) * min(len(shared), 8) * (1 + min(words, 100)) ** 0.5
            scored.append(
                (score / (1 + 2 * len(re.findall(r"\[\d", path))), Suggestion(path or "@", {}, value, "json"))
            )
    if table := _with_columns(document):
        scored.append((10.0 * len(table.rows) * len(table.fields), table))
    return [suggestion for _, suggestion in sorted(scored, key=lambda pair: -pair[0])]


def _with_columns(document: Any) -> Suggestion | None:
    """Rows that are arrays, beside the names of their columns."""
    holder = document if type(document) is dict else {}
    names = holder.get("columns") or holder.get("fields") or holder.get("headers")
    if type(names) is list and all(type(name) is str and re.fullmatch(r"\w[\w -]*", name) for name in names):
        for key, rows in holder.items():
            if (
                type(rows) is list
                and rows
                and all(type(row) is list and len(row) == len(names) for row in rows)
            ):
                fields = {name: f"[{names.index(name)}]" for name in names}
                named = [{name: row[names.index(name)] for name in fields} for row in rows]
                return Suggestion(_below("", key), fields, named, "json")
    return None


def is_content(found: Suggestion) -> bool:
    """Whether a list in a script looks like products, posts or the like, and not like a menu or settings."""
    if _FURNITURE.search(found.each):
        return False
    row = found.rows[0]
    keys = " ".join([*row, *(key for value in row.values() if type(value) is dict for key in value)])
    return bool(_NAMED.search(keys) and _DESCRIBED.search(keys))


def located(document: Any, rows: Sequence[Any] | None) -> tuple[list[Any], list[dict[str, Any]]]:
    """The list from which these rows were taken, or else the best one; and the objects around it, inmost first."""

    def search(value: Any, fits: Callable[[list[Any]], bool], depth: int = _MAX_DEPTH) -> Any:
        if type(value) is list and fits(value):
            return value, []
        members = (
            value.values() if type(value) is dict else value[:_MOST_MEMBERS] if type(value) is list else ()
        )
        for member in members if depth else ():
            if type(member) in (dict, list) and (found := search(member, fits, depth - 1)):
                return found[0], found[1] + [value] * (type(value) is dict)
        return None

    found = rows is not None and search(
        document, lambda value: value is rows or (bool(value) and value == rows)
    )
    if not found and rows:  # they were picked from it, or unwrapped, as GraphQL's are from `edges[].node`
        first = rows[0]
        found = search(
            document,
            lambda value: first in value or any(type(m) is dict and first in m.values() for m in value),
        )
    if not found:
        plain = (value for _, value in _walk(document) if type(value) is list)
        best = next((each.rows for each in lists(document)), None) or max(plain, key=len, default=None)
        found = search(document, lambda value: value is best)
    return found or ([], [document] * (type(document) is dict))


def path_of(document: Any, wanted: Any) -> str | None:
    """The JMESPath of a cursor or a link in an answer."""
    paths = [path for path, value in _walk(document, True) if value == wanted and "[" not in path]
    return next(
        (path for path in paths if "next" in path.lower()),
        paths[0] if paths and type(wanted) is str else None,
    )


def is_link(value: Any) -> bool:
    """Whether a JSON value is a URL, whole or relative, as opposed to a cursor or a page number."""
    return (
        isinstance(value, str)
        and re.match(r"https?://|\.{0,2}/|[\w./-]*\?|[\w/-]+\.(?:json|php)$", value) is not None
    )
