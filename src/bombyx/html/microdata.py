"""Microdata items, shaped like JSON-LD."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from turbohtml import Document, Element

from bombyx.base.errors import SelectorError
from bombyx.html.text import reader_text

MAX_REPEATS = 100_000
"""How many values `itemref` may repeat. Items that each refer twice to the next would double without end."""

_URL_IN = {
    **dict.fromkeys(("a", "area", "link"), "href"),
    **dict.fromkeys(("audio", "embed", "iframe", "img", "source", "track", "video"), "src"),
    "object": "data",
}
_VALUE_IN = {"data": "value", "meter": "value", "time": "datetime"}


def items(document: Document, absolute: Callable[[str], str]) -> list[dict[str, Any]]:
    """Every item that is not a property of another. `absolute` resolves a URL."""
    scopes = document.select("[itemscope]:not(template *)")
    try:
        return _Reader(document, absolute).top_level(scopes) if scopes else []
    except RecursionError:
        raise SelectorError("this page's Microdata items nest too deeply to be read") from None


def _scope_around(element: Element) -> Element | None:
    parent = element.parent
    return parent.closest("[itemscope]") if type(parent) is Element else None


class _Reader:
    """Owns the properties of one page, sorted by the item that each stands in."""

    def __init__(self, document: Document, absolute: Callable[[str], str]) -> None:
        self._absolute = absolute
        properties = document.select("[itemprop]:not(template *)")
        self._order = {element: number for number, element in enumerate(properties)}
        self._inside: dict[Element | None, list[Element]] = defaultdict(list)
        for element in properties:
            self._inside[_scope_around(element)].append(element)
        named = document.select("[id]") if document.select_one("[itemref]") else []
        self._by_id = {element.attr("id"): element for element in reversed(named)}
        self._values_left = 10 * len(properties) + MAX_REPEATS
        self._read: set[Element] = set()

    def top_level(self, scopes: list[Element]) -> list[dict[str, Any]]:
        """The items with no `itemprop`, and those that have one but that no other item took."""
        found = {scope: self._item(scope, ()) for scope in scopes if not scope.attr("itemprop", "").split()}  # type: ignore[union-attr]
        found.update((scope, self._item(scope, ())) for scope in scopes if scope not in self._read)
        return [found[scope] for scope in scopes if scope in found]

    def _properties(self, scope: Element) -> list[Element]:
        found = set(self._inside[scope])
        for root in filter(None, map(self._by_id.get, (scope.attr("itemref") or "").split())):
            around = _scope_around(root)
            below = [root, *root.select("[itemprop]")]
            found.update(each for each in below if each in self._order and _scope_around(each) == around)
        return sorted(found, key=self._order.__getitem__)

    def _item(self, scope: Element, within: tuple[Element, ...]) -> dict[str, Any]:
        self._read.add(scope)
        within = (*within, scope)
        values: dict[str, list[Any]] = {}
        if types := (scope.attr("itemtype") or "").split():
            values["@type"] = types
        if name := (scope.attr("itemid") or "").strip():
            values["@id"] = [name]
        for element in self._properties(scope):
            names = dict.fromkeys((element.attr("itemprop") or "").split())
            if not names or element in within:  # an item that refers to itself would never end
                continue
            self._values_left -= len(names)
            if self._values_left < 0:
                raise SelectorError(f"this page's Microdata repeats more than {MAX_REPEATS:,} values")
            for name in names:
                value = (
                    self._value(element) if element.attr("itemscope") is None else self._item(element, within)
                )
                values.setdefault(name, []).append(value)
        return {name: each[0] if len(each) == 1 else each for name, each in values.items()}

    def _value(self, element: Element) -> str:
        value = element.attr("content")
        if (
            value is None
            and element.tag in _URL_IN
            and (url := element.attr(_URL_IN[element.tag])) is not None
        ):
            return self._absolute(url.strip())
        if value is None and element.tag in _VALUE_IN:
            value = element.attr(_VALUE_IN[element.tag])
        return " ".join((reader_text(element) if value is None else value).split())
