"""XPath 1.0, with `has-class()`."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from turbohtml import Axis, Node, XPath

_LITERAL = r""""[^"]*"|'[^']*'"""
_ARGUMENT = re.compile(rf"{_LITERAL}|\$[\w-]+")
_HAS_CLASS = re.compile(rf"{_LITERAL}|has-class\s*\(((?:\s*(?:{_ARGUMENT.pattern})\s*,?)+)\)")

_ATTRIBUTE = re.compile(rf"{_LITERAL}|@([\w.:-]+)")

_AXES = {
    "following-sibling": Axis.NEXT_SIBLINGS,
    "preceding-sibling": Axis.PREVIOUS_SIBLINGS,
    "following": Axis.FOLLOWING,
    "preceding": Axis.PRECEDING,
}
_NEIGHBOUR = re.compile(
    rf"{_LITERAL}|\[|\]|(?P<before>^|[(,|])\s*"
    r"(?P<start>(?:(?:\.\.?|parent::[\w*]+|ancestor::[\w*]+\[\d+\])/)*)"
    rf"(?P<axis>{'|'.join(_AXES)})::(?P<tag>[a-z][a-z\d]*|\*)"
    r"""(?:\[@(?P<attribute>[a-z][a-z\d-]*) ?= ?(?P<value>"[^"]+"|'[^']+')\])?\[(?P<place>[1-9])\]"""
)
"""A path from the context node to one node near it, such as `../following-sibling::tr[1]`."""


def _spelled_out(found: re.Match[str]) -> str:
    if found[1] is None:
        return found[0]
    classes = "concat(' ', normalize-space(@class), ' ')"
    tests = [f"contains({classes}, concat(' ', {name}, ' '))" for name in _ARGUMENT.findall(found[1])]
    return f"(@class and {' and '.join(tests)})"


def _by_name(found: re.Match[str]) -> str:
    """turbohtml's `@name` finds no attribute whose name is not ASCII."""
    return found[0] if found[1] is None or found[1].isascii() else f"@*[name() = '{found[1]}']"


def _finder(path: re.Match[str]) -> Callable[[Node], list[Node]]:
    start, axis, steps = XPath(path["start"] + "."), _AXES[path["axis"]], range(int(path["place"]))
    # Given as a string, a name would also match an SVG tag that differs in case.
    tag = None if path["tag"] == "*" else path["tag"].__eq__
    attrs = {path["attribute"]: path["value"][1:-1]} if path["attribute"] else {}

    def find(node: Node) -> list[Node]:
        nodes: Any = start(node)
        for _ in steps:
            nodes = [found for near in nodes if (found := near.find(tag, axis=axis, attrs=attrs)) is not None]
        return nodes  # type: ignore[no-any-return]

    return find


def _without_neighbours(expression: str) -> tuple[str, dict[str, Callable[[Node], list[Node]]]]:
    """The expression with a variable for each neighbour, and how to find each variable's value.

    turbohtml lists a whole axis before it takes one node, so asking each row of a table is quadratic.
    """
    finders: dict[str, Callable[[Node], list[Node]]] = {}
    open_predicates = 0

    def replace(found: re.Match[str]) -> str:
        nonlocal open_predicates
        open_predicates += (found[0] == "[") - (found[0] == "]")
        # The second of the nodes that follow may lie inside the first, so it is not the first after that.
        if open_predicates or not found["axis"] or (found["place"] != "1" and "-" not in found["axis"]):
            return found[0]
        name = f"bombyx-neighbour-{len(finders)}"
        finders[name] = _finder(found)
        return f"{found['before']}${name} "

    return _NEIGHBOUR.sub(replace, expression), finders


@lru_cache(maxsize=512)
def compiled(expression: str, namespaces: tuple[tuple[str, str], ...] = ()) -> Callable[..., Any]:
    """A function of a node and the expression's variables. Either step raises ValueError if it is invalid."""
    plain, finders = _without_neighbours(_HAS_CLASS.sub(_spelled_out, _ATTRIBUTE.sub(_by_name, expression)))

    def with_namespaces(node: Node, /, **variables: Any) -> Any:
        return node.xpath(plain, namespaces=dict(namespaces), **variables)

    evaluate: Callable[..., Any] = with_namespaces if namespaces else XPath(plain)

    def with_neighbours(node: Node, /, **variables: Any) -> Any:
        return evaluate(node, **variables, **{name: find(node) for name, find in finders.items()})

    return with_neighbours if finders else evaluate
