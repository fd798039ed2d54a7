"""Elements, and the selector methods that they share with responses."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, Literal, NoReturn, TypeVar, overload

import turbohtml

from bombyx.base.errors import SelectorError
from bombyx.base.logs import log
from bombyx.html import parsing, tables, xml, xpath
from bombyx.html.decoding import Source
from bombyx.html.text import reader_text, xml_text
from bombyx.html.usage import SelectorUsage

T = TypeVar("T")

_SCRAPY_PSEUDO = re.compile(r"(.*?)\s*::(?:text|attr\(\s*['\"]?([^)'\"]*)['\"]?\s*\))")
_SCRAPY_METHODS = {
    "get": "text_from(selector), attr_from(selector, name) or element.text",
    "extract_first": "text_from(selector) or attr_from(selector, name)",
    "getall": "select_texts(selector) or select_attrs(selector, name)",
    "extract": "select_texts(selector) or select_attrs(selector, name)",
    "attrib": "element.attr(name) or element.attrs",
    "re": "the re module on element.text",
    "re_first": "the re module on element.text",
}


class Page:
    """One parsed document, and what its elements share."""

    __slots__ = ("document", "namespaces", "text_of", "usage")

    def __init__(self, source: Source, usage: SelectorUsage) -> None:
        self.usage = usage
        self.namespaces: tuple[tuple[str, str], ...] = ()
        if xml.is_xml(source.body, source.content_type):
            self.document, self.namespaces = xml.parse(source.text)
            self.text_of = xml_text
        else:
            self.document = parsing.tree(source)
            self.text_of = reader_text


class ScrapyHabit(SelectorError, AttributeError):
    """An AttributeError too, so that `hasattr` keeps working."""


def _invalid(selector: str, error: Exception) -> SelectorError:
    if habit := _SCRAPY_PSEUDO.match(str(selector)):
        target = habit[1] or "*"
        use = f"attr_from({target!r}, {habit[2]!r})" if habit[2] else f"text_from({target!r})"
        return SelectorError(f"{selector!r} is Scrapy syntax. Use {use}.")
    if str(selector).startswith(("/", "./", "(")):
        return SelectorError(f"{selector!r} is not a CSS selector. For XPath, use xpath().")
    if ":contains(" in str(selector):
        return SelectorError(
            f"{selector!r}: CSS has no :contains(). Use xpath('.//*[contains(., \"...\")]')."
        )
    return SelectorError(f"{selector!r} is not a valid CSS selector: {error}")


class Selection(list[T]):
    """A plain list of matches, which answers Scrapy's `.get()` with what to write in its place."""

    __slots__ = ()


class Selectable:
    """CSS and XPath selection below one node. An invalid selector raises `SelectorError`."""

    __slots__ = ()
    _node: turbohtml.Node
    _page: Page

    def _all(self, selector: str) -> list[turbohtml.Element]:
        try:
            nodes = self._node.select(selector)
        except (ValueError, RecursionError) as error:
            raise _invalid(selector, error) from None
        if nodes:
            self._page.usage.matched.add(selector)
        else:
            self._page.usage.miss(selector)
        return nodes

    def _first(self, selector: str, required: bool = False) -> turbohtml.Element | None:
        try:
            node = self._node.select_one(selector)
        except (ValueError, RecursionError) as error:
            raise _invalid(selector, error) from None
        if node is not None:
            self._page.usage.matched.add(selector)
            return node
        self._page.usage.miss(selector)
        if required:
            raise SelectorError(f"{selector!r} is required, and matches nothing")
        return None

    def select(self, selector: str) -> list[HtmlElement]:
        """Every element that matches the CSS `selector`, in document order."""
        page = self._page
        return Selection([HtmlElement(node, page) for node in self._all(selector)])

    def select_first(self, selector: str) -> HtmlElement | None:
        """The first element that matches the CSS `selector`, or None."""
        node = self._first(selector)
        return None if node is None else HtmlElement(node, self._page)

    css = select
    css_first = select_first

    def text_from(self, selector: str, *, required: bool = False) -> str:
        """The text of the first match, as a reader sees it, or "" if nothing matches.

        Args:
            selector: A CSS selector.
            required: Raise `SelectorError` if nothing matches, which fails the page.
        """
        node = self._first(selector, required)
        text_of = self._page.text_of
        return "" if node is None else text_of(node)

    @overload
    def attr_from(self, selector: str, name: str, *, required: Literal[True]) -> str: ...
    @overload
    def attr_from(self, selector: str, name: str, *, required: bool = False) -> str | None: ...
    def attr_from(self, selector: str, name: str, *, required: bool = False) -> str | None:
        """An attribute of the first match, or None if there is no match or it lacks the attribute.

        Args:
            selector: A CSS selector.
            name: The attribute, such as "href".
            required: Raise `SelectorError` in place of giving None, which fails the page.
        """
        node = self._first(selector, required)
        value = None if node is None else node.attr(name)
        if required and value is None:
            raise SelectorError(f"{name!r} is required, and the first match of {selector!r} has none")
        return value

    def select_texts(self, selector: str) -> list[str]:
        """The text of every element that matches the CSS `selector`, as a reader sees it."""
        text_of = self._page.text_of
        return [text_of(node) for node in self._all(selector)]

    def select_attrs(self, selector: str, name: str) -> list[str]:
        """The attribute `name` of every element that matches the CSS `selector` and has it."""
        return [value for node in self._all(selector) if (value := node.attr(name)) is not None]

    def _evaluated(self, expression: str, variables: dict[str, Any]) -> list[Any]:
        page = self._page
        try:
            found = xpath.compiled(expression, page.namespaces)(self._node, **variables)
        except (ValueError, TypeError) as error:
            raise SelectorError(f"{expression!r} is not a valid XPath expression: {error}") from None
        if found == []:
            page.usage.miss(expression)
        else:
            page.usage.matched.add(expression)
        return found if type(found) is list else [found]

    def _wrapped(self, found: Any) -> Any:
        if not isinstance(found, turbohtml.Node):
            return found
        if type(found) is turbohtml.Element:
            return HtmlElement(found, self._page)
        return getattr(found, "data", found.text)

    def xpath(self, expression: str, **variables: str | float | bool) -> list[Any]:
        """Elements, or strings for text and attribute nodes. A number or boolean comes as a list of one.

        Args:
            expression: XPath 1.0, with `has-class()`. On an element, start it with `./`.
            **variables: A value for each `$name` in the expression.
        """
        return Selection([self._wrapped(found) for found in self._evaluated(expression, variables)])

    def xpath_first(self, expression: str, **variables: str | float | bool) -> Any:
        """The first of what `xpath` gives for this `expression` and `variables`, or None."""
        found = self._evaluated(expression, variables)
        return self._wrapped(found[0]) if found else None

    def _forgiving(self, find: Callable[[str], T], selector: str, nothing: T) -> T:
        try:
            return find(selector)
        except SelectorError as error:
            if selector not in self._page.usage.invalid:
                self._page.usage.invalid.add(selector)
                log.warning(str(error))
            return nothing

    def select_or_empty(self, selector: str) -> list[HtmlElement]:
        """Like `select`, but an invalid `selector` is logged once and gives []."""
        return self._forgiving(self.select, selector, [])

    def select_first_or_none(self, selector: str) -> HtmlElement | None:
        """Like `select_first`, but an invalid `selector` is logged once and gives None."""
        return self._forgiving(self.select_first, selector, None)

    def xpath_or_empty(self, expression: str) -> list[Any]:
        """Like `xpath`, but an invalid `expression` is logged once and gives []."""
        return self._forgiving(self.xpath, expression, [])

    def xpath_first_or_none(self, expression: str) -> Any:
        """Like `xpath_first`, but an invalid `expression` is logged once and gives None."""
        return self._forgiving(self.xpath_first, expression, None)


class HtmlElement(Selectable):
    """One element of a page. It keeps the whole page in memory."""

    __slots__ = ("_node", "_page")
    _node: turbohtml.Element

    def __init__(self, node: turbohtml.Element, page: Page) -> None:
        self._node = node
        self._page = page

    def __repr__(self) -> str:
        return f"<HtmlElement {self.html[:60]!r}>"

    @property
    def tag(self) -> str:
        """The element's name, such as "a"."""
        return self._node.tag

    @property
    def html(self) -> str:
        """The element's markup, its own tags included."""
        return self._node.serialize()

    @property
    def text(self) -> str:
        """The text as a reader sees it: no script or style, and white space collapsed except in <pre>."""
        return self._page.text_of(self._node)

    @property
    def raw_text(self) -> str:
        """Every text node, untouched."""
        return self._node.text

    @property
    def attrs(self) -> dict[str, str]:
        """Every attribute, by name. One with no value gives ""."""
        return {name: self._node.attr(name) or "" for name in self._node.attrs}

    def attr(self, name: str, default: str | None = None) -> str | None:
        """The value of the attribute `name`, or `default` if the element lacks it."""
        return self._node.attr(name, default)

    def table(self) -> list[dict[str, str]]:
        """The rows of this <table>, or of the first one inside, keyed by the header, spans filled in."""
        table = self._node if self.tag == "table" else self._node.select_one("table")
        if table is None:
            raise SelectorError(f"table() needs a <table>, and this <{self.tag}> holds none")
        return tables.records(table)


def _scrapy_method(name: str, replacement: str) -> property:
    def explain(_: object) -> NoReturn:
        raise ScrapyHabit(f"'.{name}' is Scrapy's. Use {replacement}.")

    return property(explain)


# Properties, as a `__getattr__` would slow down every attribute of every element.
for _owner in (HtmlElement, Selection):
    for _name, _replacement in _SCRAPY_METHODS.items():
        setattr(_owner, _name, _scrapy_method(_name, _replacement))
