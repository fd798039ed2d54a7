"""One parsed document, and what its elements share."""

import copy
import re
from functools import cached_property
from typing import Any

from turbohtml import Document, Element, Node, Text

from bombyx.base import urls
from bombyx.html import links, parsing, xml, xpath
from bombyx.html.decoding import Source
from bombyx.html.text import collapse_whitespace, reader_text, reader_texts, xml_text
from bombyx.html.usage import SelectorUsage
from bombyx.html.values import reader

_STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_OWN_PSEUDO = re.compile(
    rf"""\\.|{_STRING}|(?P<empty>:empty\b)|:(?:(?P<column>column)|(?:-soup-)?contains)"""
    rf"""\(\s*(?P<text>{_STRING}|[^"'()]*?)\s*\)"""
)
_CSS_ESCAPE = re.compile(r"\\(?:([0-9a-fA-F]{1,5})\s?|(.))")


def needs_text(selector: str) -> bool:
    """Whether this CSS selector may be one that only `Page.select_by_text` reads rightly."""
    return ":empty" in selector or "contains(" in selector or ":column(" in selector


class _Twin:
    """A second tree with the same elements in the same order, and the way from each tree to the other."""

    def __init__(self, original: Document, twin: Document) -> None:
        self.document = twin
        self.of: dict[Node, Node] = {original: twin}
        self.of.update(zip(original.iter_elements(), twin.iter_elements(), strict=True))
        self.original: dict[Any, Any] = {other: node for node, other in self.of.items()}


class Page:
    """Owns the tree of one body, and the second trees that some selectors need."""

    is_xml = False
    text_of = staticmethod(reader_text)
    _namespaces: tuple[tuple[str, str], ...] = ()

    def __init__(
        self, source: Source, usage: SelectorUsage, url: str = "", unreadable: dict[str, int] | None = None
    ) -> None:
        self.source, self.usage, self.url = source, usage, url
        self.unreadable = {} if unreadable is None else unreadable
        """How many values could not be read, by kind. A response shares its own count."""
        if xml.is_xml(source.body, source.content_type):
            self.document, self._namespaces = xml.parse(source.text)
            self.is_xml, self.text_of = True, xml_text
        else:
            self.document = parsing.tree(source)

    def texts_of(self, nodes: list[Element]) -> list[str]:
        """The text of each node, for nodes in document order."""
        return list(map(xml_text, nodes)) if self.is_xml else reader_texts(nodes)

    @cached_property
    def base_url(self) -> str:
        """What the page's links are relative to: its <base>, or else its own URL."""
        href = links.base_href(self.document)
        declared = None if href is None else urls.join(self.url, href, self.source.encoding)
        return (declared and urls.usable(declared)) or self.url

    @cached_property
    def language(self) -> str:
        """The language that the page declares, as in "de-AT", or ""."""
        root = self.document.root
        if declared := root and (root.attr("lang") or root.attr("xml:lang")):
            return declared.strip()
        meta = self.document.select_one("meta[http-equiv=content-language i], meta[property='og:locale']")
        return ((meta and meta.attr("content")) or "").strip()

    @cached_property
    def words(self) -> str:
        """Roughly what the page shows, on one line. It is quicker to make than the text that a reader sees."""
        body = self.document.select_one("body") or self.document.root
        return "" if body is None else collapse_whitespace(body.to_text())

    def typed(self, kind: str, text: str, language: str | None = None) -> Any:
        """The "number" or the "date" in a text. One that has none gives None, and is counted unless it is empty."""
        value = reader(kind)(text, language or self.language)
        if value is None and text:
            self.unreadable[kind] = self.unreadable.get(kind, 0) + 1
        return value

    def urljoin(self, href: str) -> str:
        """`href` made absolute. What is no URL comes back unchanged."""
        return urls.join(self.base_url, href, "UTF-8" if href.isascii() else self.source.encoding) or href

    def markdown(
        self, element: Element | None = None, main: bool = False, links: bool = True, images: bool = True
    ) -> str:
        """One element as Markdown; or else the whole page, or its main content."""
        # Imported here and in `main`, so that a crawl that wants neither does not load them.
        from bombyx.html.main_content.pruning import main_content
        from bombyx.html.markdown.writer import markdown

        if main:
            element = main_content(self.document)
        element = element or self.document.select_one("body") or self.document.root
        return "" if element is None else markdown(element, self.urljoin, links, images)

    @cached_property
    def main(self) -> tuple[Element, "Page"]:
        """The main content, in a page of its own, where selectors cannot reach the furniture."""
        from bombyx.html.main_content.pruning import main_content

        content = main_content(self.document)
        markup = f"<!doctype html><body>{content.html}".encode(errors="replace")
        page = Page(Source(markup, "text/html; charset=utf-8"), self.usage, self.base_url, self.unreadable)
        page.language = self.language
        body = page.document.select("body")[0]
        return next(body.iter_elements(content.tag, include_self=True), body), page

    def evaluate(
        self, node: Node, expression: str, namespaces: dict[str, str] | None, variables: dict[str, Any]
    ) -> Any:
        """What an XPath expression gives. With `namespaces`, names follow the XML standard's rules."""
        if not namespaces:
            return xpath.compiled(expression, self._namespaces)(node, **variables)
        evaluate = xpath.compiled(expression, (*self._namespaces, *namespaces.items()))
        if (twin := self._namespaced) is None:
            return evaluate(node, **variables)
        found = evaluate(twin.of[node], **variables)
        return [twin.original.get(each, each) for each in found] if type(found) is list else found

    @cached_property
    def _namespaced(self) -> _Twin | None:
        """The tree with the default namespaces that `document` has dropped, if the body is XML or XHTML."""
        if self.is_xml:
            return _Twin(self.document, xml.parse(self.source.text, keep_defaults=True)[0])
        strict = parsing.as_xhtml(self.source)
        return None if strict is None else _Twin(self.document, strict)

    def select_by_text(self, node: Node, selector: str) -> list[Element]:
        """`node.select`, with `:contains()`, `:column()`, and an `:empty` that does not match white space.

        The library has none of them. So each becomes a test for an attribute, which is set in a copy of the tree.
        """
        marked = _OWN_PSEUDO.sub(self._as_attribute, selector)
        if marked == selector:
            return node.select(selector)
        return [self._marked.original[found] for found in self._marked.of[node].select(marked)]

    @cached_property
    def _marked(self) -> _Twin:
        return _Twin(self.document, copy.copy(self.document))

    @cached_property
    def _marks(self) -> dict[str, str]:
        """The attribute that stands for each pseudo-class, as it was written."""
        return {}

    def _as_attribute(self, pseudo: re.Match[str]) -> str:
        if pseudo.lastgroup is None:  # a string or an escape, which is passed over
            return pseudo[0]
        if pseudo[0] not in self._marks:
            name = self._marks[pseudo[0]] = f"bombyx-mark-{len(self._marks)}"
            document = self._marked.document
            find = _in_column if pseudo["column"] else _containing
            for element in _empty(document) if pseudo["empty"] else find(document, _unquoted(pseudo["text"])):
                element.attrs[name] = ""
        return f"[{self._marks[pseudo[0]]}]"


def _empty(document: Document) -> list[Element]:
    return [found for found in document.select(":empty") if Text not in map(type, found)]


def _unquoted(argument: str) -> str:
    text = argument[1:-1] if argument.startswith(("'", '"')) else argument
    return _CSS_ESCAPE.sub(lambda escape: escape[2] or chr(int(escape[1], 16)), text)


def _in_column(document: Document, heading: str) -> list[Element]:
    """The cells under that heading, in any table."""
    from bombyx.html.tables import TABLES, Table, is_for_data

    tables = (Table(table) for table in document.select(TABLES) if is_for_data(table))
    return [cell for table in tables for cell in table.column(heading) if cell is not None]


def _containing(document: Document, text: str) -> list[Element]:
    """The elements whose raw text holds `text`. Only they need be searched further."""
    found: list[Any] = [document]
    for parent in found:
        found += [child for child in parent if type(child) is Element and text in child.text]
    return found[1:]
