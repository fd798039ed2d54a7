"""XPath 1.0, with `has-class()`."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from turbohtml import Axis, Node, XPath

_LITERAL = r""""[^"]*"|'[^']*'"""
_ARGUMENT = re.compile(rf"{_LITERAL}|\$[\w-]+")
_HAS_CLASS = re.compile(rf"{_LITERAL}|has-class\s*\(((?:\s*(?:{_ARGUMENT.pattern})\s*,?)+)\)")
_NEAREST_SIBLING = re.compile(
    r"(?:\./)?(following|preceding)-sibling::([a-z][a-z\d]*|\*)\[1\]((?://?[\w@()]+)*)"
)


def _spelled_out(found: re.Match[str]) -> str:
    if found[1] is None:
        return found[0]
    classes = "concat(' ', normalize-space(@class), ' ')"
    tests = [f"contains({classes}, concat(' ', {name}, ' '))" for name in _ARGUMENT.findall(found[1])]
    return f"(@class and {' and '.join(tests)})"


@lru_cache(maxsize=512)
def compiled(expression: str, namespaces: tuple[tuple[str, str], ...] = ()) -> Callable[..., Any]:
    """A function of a node and the expression's variables. Either step raises ValueError if it is invalid."""
    if sibling := _NEAREST_SIBLING.fullmatch(expression):
        # turbohtml lists every sibling before it takes the first, so asking each row of a table is quadratic.
        axis = Axis.NEXT_SIBLINGS if sibling[1] == "following" else Axis.PREVIOUS_SIBLINGS
        tag, rest = None if sibling[2] == "*" else sibling[2], XPath("." + sibling[3])

        def from_nearest(node: Node, /, **_: Any) -> Any:
            nearest = node.find(tag, axis=axis)
            return [] if nearest is None else rest(nearest)

        return from_nearest
    plain = _HAS_CLASS.sub(_spelled_out, expression)
    if namespaces:
        return lambda node, /, **variables: node.xpath(plain, namespaces=dict(namespaces), **variables)
    return XPath(plain)
