"""A column, as `--field` spells it. Suggested rows and scraped rows are both read by this, and so agree."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from bombyx.base.errors import ConfigError
from bombyx.html.element import HtmlElement, Selectable

URL_ATTRIBUTES = frozenset({"href", "src", "action", "poster", "data-src", "data-lazy-src", "data-original"})

_DOTS = ("...", "…")
_FIELD = re.compile(r"(?P<name>[^=\[]+?)(?P<marks>(?::number|:date|\[\])*)=(?P<source>.*)", re.S)
_ATTRIBUTE = re.compile(r"(.*?)(?:/?@([\w:-]+))?", re.S)
_AXIS = r"(?:ancestor|child|descendant|following|parent|preceding|self)[a-z-]*::"
_XPATH = re.compile(rf"\(|\.{{0,2}}/|\.\.?$|[a-z][a-z-]*\(|{_AXIS}|[\w*-]+(?:/|\[@|\[\d)")
_FROM_THE_ROOT = re.compile(r"""("[^"]*"|'[^']*')|((?:^|[(|,])\s*)//""")


@lru_cache(maxsize=256)
def is_xpath(selector: str) -> bool:
    """Whether it starts as no CSS selector can: with a slash, a bracket, a function, an axis or a step."""
    return _XPATH.match(selector) is not None


@lru_cache(maxsize=256)
def from_here(expression: str) -> str:
    """The XPath expression with each `//` that starts a path made to look within an element."""
    return _FROM_THE_ROOT.sub(lambda found: found[1] or f"{found[2]}.//", expression)


def matches(scope: Selectable, selector: str) -> list[Any]:
    """What a CSS selector or an XPath expression finds. In an element, `//` looks within that element."""
    if not is_xpath(selector):
        return scope.select(selector)
    return scope.xpath(from_here(selector) if isinstance(scope, HtmlElement) else selector)


def _whole(element: HtmlElement, text: str) -> str:
    """A text that the page has cut short, from a `title` on it, in it or around it that begins the same."""
    start = text.rstrip(".… ")
    nodes = (element._node, element._node.select_one("[title]"), element._node.closest("[title]"))
    titles = (" ".join((node.attr("title") or "").split()) for node in nodes if node is not None)
    return next(
        (title for title in titles if start and title.startswith(start) and len(title) > len(start)), text
    )


class Field:
    """One column: its name, and where its value is."""

    def __init__(self, name: str, source: str, *, many: bool = False, kind: str = "") -> None:
        self.name, self.many = name, many
        self.kind = kind
        """What it reads in place of text, if anything: a "number" or a "date"."""
        self.source = source
        """A selector, which may end in @attribute; or a JMESPath expression, for JSON."""
        parts = _ATTRIBUTE.fullmatch(source)
        assert parts is not None
        self.selector: str = parts[1].strip()
        """Empty for the row's own element."""
        self.attribute: str | None = parts[2]
        if self.attribute and self.selector.endswith("/"):  # as in //@href
            self.selector += f"/*[@{self.attribute}]"
        self._is_css = not is_xpath(self.selector)

    @classmethod
    def parse(cls, text: str) -> Field:
        """From `name=SOURCE`, where the name may end in `[]`, and in `:number` or `:date`."""
        if (parts := _FIELD.fullmatch(text)) is None:
            raise ConfigError(f"a field is name=CSS or name=CSS@attribute, not {text!r}.")
        marks = parts["marks"]
        kind = marks.replace("[]", "").rpartition(":")[2]
        return cls(parts["name"].strip(), parts["source"].strip(), many="[]" in marks, kind=kind)

    def read(self, scope: Selectable, absolute: Callable[[str], str]) -> Any:
        """The first match's value or None, or the list of every match's. `absolute` is the page's `urljoin`."""
        if self.kind:
            found = matches(scope, self.selector) if self.selector else [scope]
            typed = (self._typed(each, scope) for each in found if self._is_there(each))
            return list(typed) if self.many else next(typed, None)
        if self._is_css and not self.many:
            return self._value(scope.select_first(self.selector) if self.selector else scope, absolute)
        if self._is_css and self.attribute is None:
            return scope.select_texts(self.selector)
        values = (self._value(found, absolute) for found in matches(scope, self.selector))
        given = (value for value in values if value is not None)
        return list(given) if self.many else next(given, None)

    def _is_there(self, found: Any) -> bool:
        return not (self.attribute and type(found) is HtmlElement and found.attr(self.attribute) is None)

    def _typed(self, found: Any, scope: Selectable) -> Any:
        if type(found) is HtmlElement and self.attribute is None:
            return found.number() if self.kind == "number" else found.date()
        value = self._value(found, str)
        return scope._page.typed(self.kind, value) if isinstance(value, str) else value

    def _value(self, found: Any, absolute: Callable[[str], str]) -> Any:
        if type(found) is not HtmlElement:  # XPath also gives strings, numbers and booleans
            return (
                found.strip() if isinstance(found, str) else None if isinstance(found, Selectable) else found
            )
        if self.attribute is None:
            return _whole(found, text) if (text := found.text).endswith(_DOTS) else text
        value = found.attr(self.attribute)
        return absolute(value) if value and self.attribute in URL_ATTRIBUTES else value
