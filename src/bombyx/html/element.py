"""Elements, and the selector methods that they share with responses."""

from __future__ import annotations

import copy
import re
from collections.abc import Callable
from functools import partial
from re import Pattern
from typing import TYPE_CHECKING, Any, Literal, NoReturn, TypeVar, overload

import turbohtml

from bombyx.base.errors import SelectorError
from bombyx.base.logs import log
from bombyx.html import habits
from bombyx.html.causes import likely_cause
from bombyx.html.page import Page, needs_text
from bombyx.html.values import reader

if TYPE_CHECKING:
    from bombyx.html.tables import Table

T = TypeVar("T")
_STRUCK_OUT = "del, s, strike"


def _regex(pattern: str | Pattern[str]) -> Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        raise SelectorError(f"{pattern!r} is not a valid regular expression: {error}") from None


class Selection(list[T]):
    """A plain list of matches, which answers Scrapy's `.get()` with what to write in its place."""

    __slots__ = ()


class XPathSelection(list[Any]):
    """The same for the results of an XPath expression, where the advice differs."""

    __slots__ = ()


class Selectable:
    """CSS and XPath selection below one node. An invalid selector raises `SelectorError`."""

    __slots__ = ()
    _node: turbohtml.Node
    _page: Page

    @property
    def text(self) -> str:
        """What `re` and `re_first` search."""
        raise NotImplementedError

    def _query(self, selector: str) -> list[turbohtml.Element]:
        try:
            if ":" in selector and needs_text(selector):
                return self._page.select_by_text(self._node, selector)
            return self._node.select(selector)
        except (ValueError, RecursionError) as error:
            raise habits.invalid_selector(selector, error) from None

    def _missed(self, selector: str, find: Callable[[str], Any]) -> None:
        page = self._page
        if selector not in page.usage.matched:
            kind = page.source.content_type
            page.usage.miss(selector, lambda: likely_cause(page.document, kind, selector, find))

    def _all(self, selector: str) -> list[turbohtml.Element]:
        if nodes := self._query(selector):
            self._page.usage.matched.add(selector)
        else:
            self._missed(selector, self._query)
        return nodes

    def _first(self, selector: str, required: bool = False) -> turbohtml.Element | None:
        try:
            if ":" in selector and needs_text(selector):
                node = next(iter(self._page.select_by_text(self._node, selector)), None)
            else:
                node = self._node.select_one(selector)
        except (ValueError, RecursionError) as error:
            raise habits.invalid_selector(selector, error) from None
        if node is not None:
            self._page.usage.matched.add(selector)
            return node
        self._missed(selector, self._query)
        if required:
            cause = likely_cause(self._page.document, self._page.source.content_type, selector, self._query)
            raise SelectorError(f"{selector!r} is required, and matches nothing" + (cause and f"; {cause}"))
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

    def number_from(self, selector: str) -> int | float | None:
        """The `number()` of the first element that matches the CSS `selector`, or None if none does."""
        return element.number() if (element := self.select_first(selector)) else None

    def date_from(self, selector: str) -> str | None:
        """The `date()` of the first element that matches the CSS `selector`, or None if none does."""
        return element.date() if (element := self.select_first(selector)) else None

    def select_texts(self, selector: str) -> list[str]:
        """The text of every element that matches the CSS `selector`, as a reader sees it."""
        return self._page.texts_of(self._all(selector))

    def select_attrs(self, selector: str, name: str) -> list[str]:
        """The attribute `name` of every element that matches the CSS `selector` and has it."""
        return [value for node in self._all(selector) if (value := node.attr(name)) is not None]

    def _evaluated(
        self, expression: str, namespaces: dict[str, str] | None, variables: dict[str, Any]
    ) -> list[Any]:
        page, node = self._page, self._node
        try:
            found = page.evaluate(node, expression, namespaces, variables)
            if found == []:
                self._missed(
                    expression, partial(page.evaluate, node, namespaces=namespaces, variables=variables)
                )
            else:
                page.usage.matched.add(expression)
        except (ValueError, TypeError) as error:
            raise SelectorError(f"{expression!r} is not a valid XPath expression: {error}") from None
        return found if type(found) is list else [found]

    def _wrapped(self, found: Any) -> Any:
        if not isinstance(found, turbohtml.Node):
            return found
        if type(found) is turbohtml.Element:
            return HtmlElement(found, self._page)
        return getattr(found, "data", found.text)

    def xpath(
        self, expression: str, namespaces: dict[str, str] | None = None, **variables: str | float | bool
    ) -> list[Any]:
        """Elements, or strings for text and attribute nodes. A number or boolean comes as a list of one.

        Args:
            expression: XPath 1.0, with `has-class()`. On an element, start it with `./`.
            namespaces: A URI for each prefix in the expression, if the prefixes are not the document's own.
            **variables: A value for each `$name` in the expression.
        """
        return XPathSelection(
            [self._wrapped(found) for found in self._evaluated(expression, namespaces, variables)]
        )

    def xpath_first(
        self, expression: str, namespaces: dict[str, str] | None = None, **variables: str | float | bool
    ) -> Any:
        """The first of what `xpath` gives for this `expression`, `namespaces` and `variables`, or None."""
        found = self._evaluated(expression, namespaces, variables)
        return self._wrapped(found[0]) if found else None

    def re(self, pattern: str | Pattern[str]) -> list[str]:
        """Every match of the regular expression `pattern` in `text`. If it has groups, they come in its place."""
        found = _regex(pattern).findall(self.text)
        return [group for groups in found for group in groups] if found and type(found[0]) is tuple else found

    @overload
    def re_first(self, pattern: str | Pattern[str]) -> str | None: ...
    @overload
    def re_first(self, pattern: str | Pattern[str], default: T) -> str | T: ...
    def re_first(self, pattern: str | Pattern[str], default: Any = None) -> Any:
        """The first match of a regular expression in `text`, or the first of its groups that took part.

        Args:
            pattern: The regular expression, as text or compiled.
            default: What to give if it does not match.
        """
        found = _regex(pattern).search(self.text)
        return default if found is None else next((g for g in found.groups() if g is not None), found[0])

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

    def __getitem__(self, name: NoReturn) -> NoReturn:
        raise SelectorError(f"element[{name!r}] is BeautifulSoup's. Use element.attr({name!r}).")

    __iter__ = None  # or Python would try to iterate by `__getitem__`

    @property
    def tag(self) -> str:
        """The element's name, such as "a"."""
        return self._node.tag

    @property
    def html(self) -> str:
        """The element's markup, its own tags included."""
        node = self._node
        # In the parser's own tree, the text in a <noscript> would be written with no escapes.
        in_noscript = node.tag == "noscript" or node.select_one("noscript") is not None
        return (copy.copy(node) if in_noscript else node).serialize()

    @property
    def text(self) -> str:
        """The text as a reader sees it: nothing unseen, and white space collapsed except in <pre>."""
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

    def number(self) -> int | float | None:
        """The number that a person reads here, as in "£1,003.25" or "1,2 Mio. €". Struck-out text is passed over.

        A text with no number, or with several to choose from, gives None and is counted in the report.
        """
        node, text_of = self._node, self._page.text_of
        text = text_of(node)
        if node.select_one(_STRUCK_OUT) is not None:
            node = copy.copy(node)
            for old in node.select(_STRUCK_OUT):
                old.extract()
            text = text_of(node) or text
        return self._page.typed("number", text, self._language())  # type: ignore[no-any-return]

    def date(self) -> str | None:
        """The date here in ISO 8601, read in the page's language, or from the `datetime` of a <time>.

        A text with no whole date, or whose day and month cannot be told apart, gives None and is counted.
        """
        times = [self._node] if self.tag == "time" else self._node.select("time")
        stated = times[0].attr("datetime") if len(times) == 1 else None
        text = stated if stated and reader("date")(stated, "") else self.text
        return self._page.typed("date", text, self._language())  # type: ignore[no-any-return]

    def _language(self) -> str | None:
        holder = self._node.closest("[lang]")
        return None if holder is None else holder.attr("lang")

    def markdown(self, *, links: bool = True, images: bool = True) -> str:
        """The element and all that it holds as Markdown. `links` and `images` are as for a response."""
        return self._page.markdown(self._node, False, links, images)

    def table(self, links: bool = False) -> list[dict[str, str]]:
        """The rows of this table, or of the first one inside, as dicts with spans filled in.

        A table is a <table>, or has the role "table" or "grid". Its heading names the columns. With none they
        are "column_1", "column_2" and so on. A row across the whole width, such as a pager, is only counted.

        Args:
            links: Give the links of a column such as "Filing" beside it, as "Filing_url".
        """
        return self._table().records(self._page.urljoin if links else None)

    def _table(self) -> Table:
        from bombyx.html.tables import TABLES, Table  # most crawls never need it

        node = self._node if self._node.matches(TABLES) else self._node.select_one(TABLES)
        if node is None:
            raise SelectorError(f"table() needs a <table>, and this <{self.tag}> holds none")
        if node.tag != "table" and node.select_one("[role=row]") is None:  # a wrapper of a real one
            node = node.select_one("table") or node
        table = Table(node)
        if table.passed_over:
            unreadable = self._page.unreadable
            unreadable["full_width_row"] = unreadable.get("full_width_row", 0) + table.passed_over
        return table


habits.advise(HtmlElement, habits.ON_ELEMENTS)
habits.advise(Selection, habits.ON_CSS_MATCHES)
habits.advise(XPathSelection, habits.ON_XPATH_MATCHES)
