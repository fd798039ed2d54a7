"""The values of JavaScript literals. tree-sitter parses the script, and nothing is run."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from typing import Any

import tree_sitter_javascript
from tree_sitter import Language, Node, Parser

_JAVASCRIPT = Language(tree_sitter_javascript.language())
_ESCAPE = re.compile(r"\\(?:x(\w\w)|u\{(\w+)\}|u(\w{4})|(\r\n|.))", re.S)
_LETTERS = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f", "v": "\v", "0": "\0", "\n": "", "\r\n": ""}
_CONSTANTS = {"true": True, "false": False}


class Script:
    """One script's syntax tree."""

    def __init__(self, source: str) -> None:
        self._source, self._bytes = source, source.encode(errors="replace")
        self._root = Parser(_JAVASCRIPT).parse(self._bytes).root_node

    def value_at(self, position: int) -> tuple[Any, int]:
        """The value of the literal that starts here, and where it ends. What needs running is None in it."""
        start = len(self._source[:position].encode(errors="replace"))
        first = self._root.descendant_for_byte_range(start, start + 1)
        node = first and first.parent  # of the bracket, or of the name `JSON`
        while (
            node and node.parent and node.parent.type == "call_expression" and node.parent.start_byte == start
        ):
            node = node.parent
        if node is None or node.start_byte != start or node.has_error:  # as in a comment or a string
            return None, position
        return _value(node, {}), position + len(_text(node))


def _text(node: Node) -> str:
    return (node.text or b"").decode()


def _parts(node: Node) -> list[Node]:
    return [part for part in node.named_children if not part.is_extra]


def _string(node: Node) -> str:
    def character(escape: re.Match[str]) -> str:
        code = escape[1] or escape[2] or escape[3]
        return chr(int(code, 16)) if code else _LETTERS.get(escape[4], escape[4])

    text = _text(node)[1:-1]
    if "\\" not in text:
        return text
    return _ESCAPE.sub(character, text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _value(node: Node, names: dict[str, Any]) -> Any:
    match node.type:
        case "string":
            return _string(node)
        case "number":
            for read in (lambda text: int(text.removesuffix("n"), 0), float):
                with suppress(ValueError):
                    return read(_text(node))
        case "object":
            return dict(filter(None, (_member(part, names) for part in _parts(node))))
        case "array":
            return [_value(part, names) for part in _parts(node)]
        case "identifier":
            return names.get(_text(node))
        case "template_string" if all(part.type != "template_substitution" for part in _parts(node)):
            return _string(node)
        case "parenthesized_expression":
            return _value(_parts(node)[0], names)
        case "unary_expression" if type(operand := _value(_parts(node)[0], names)) in (int, float):
            return {"!": not operand, "-": -operand, "+": operand}.get(node.children[0].type)
        case "binary_expression" if node.children[1].type == "+":
            left, right = (_value(part, names) for part in _parts(node))
            return left + right if type(left) is type(right) is str else None
        case "call_expression" | "new_expression" if len(parts := _parts(node)) == 2:
            return _call(parts[0], [_value(part, names) for part in _parts(parts[1])])
    return _CONSTANTS.get(node.type)


def _member(node: Node, names: dict[str, Any]) -> tuple[str, Any] | None:
    if node.type == "shorthand_property_identifier":
        return _text(node), names.get(_text(node))
    if node.type != "pair":
        return None
    key, value = _parts(node)
    if key.type == "computed_property_name":
        return None
    return _string(key) if key.type == "string" else _text(key), _value(value, names)


def _call(function: Node, arguments: list[Any]) -> Any:
    """The calls in which pages wrap their data."""
    if function.type == "parenthesized_expression":
        function = _parts(function)[0]
    if function.type == "function_expression":
        return _returned(function, arguments)
    name, only = _text(function), arguments[0] if len(arguments) == 1 else None
    if name == "JSON.parse" and type(only) is str:
        with suppress(ValueError):
            return json.loads(only, strict=False)
    if name == "Array" and type(only) is int:
        return []
    return only if name == "Date" else None


def _returned(function: Node, arguments: list[Any]) -> Any:
    """Nuxt 2 writes `(function(a, b) { a.x = b; return {...} }({}, 1))`, so that a value is written once."""
    *_, parameters, body = _parts(function)
    names = dict(zip(map(_text, _parts(parameters)), arguments, strict=False))
    for statement in _parts(body):
        inner = next(iter(_parts(statement)), None)
        if inner and statement.type == "return_statement":
            return _value(inner, names)
        if not inner or inner.type != "assignment_expression":
            return None
        target, value = _parts(inner)
        if len(place := _parts(target)) != 2:
            return None
        holder = _value(place[0], names)
        key = _text(place[1]) if target.type == "member_expression" else _value(place[1], names)
        if type(holder) is dict:
            holder[str(key)] = _value(value, names)
        elif type(holder) is list and type(key) is int:
            holder[key : key + 1] = [_value(value, names)]
    return None
