"""A page as a tree of measured blocks of text, which is what the choice of main content works on."""

from __future__ import annotations

from collections.abc import Sequence

from turbohtml import Element, Text
from turbohtml._html import collapse_whitespace

_STRUCTURE = (
    "div,p,section,article,main,ul,ol,dl,table,pre,h1,h2,h3,h4,h5,h6,"
    "form,header,footer,aside,nav,blockquote,figure"
)
_NEVER_SPLIT = frozenset({"p", "h1", "h2", "h3", "h4", "h5", "h6", "pre", "button", "label"})
_LANDMARKS = frozenset({"nav", "a", "header", "footer", "aside", "figure"})
"""These are one block each, unless an end tag is missing and they have swallowed the content."""
_MAX_DEPTH = 100
"""A deeper block is not split, which bounds both the recursion and the time."""
_LABEL_LENGTH = 40
"""A text counts as prose from this many characters on, so that many short labels do not add up to an article."""


class Block:
    """An element that holds text, with the wrappers that hold nothing else. Lengths are in characters."""

    __slots__ = (
        "elements",
        "has_own_text",
        "links",
        "parts",
        "prose",
        "prose_before",
        "repeated",
        "size",
        "start",
    )

    def __init__(self, element: Element, start: int, prose_before: int) -> None:
        self.elements = [element]
        """The element, then its wrappers from the inside out."""
        self.parts: Sequence[Block] = ()
        self.has_own_text = False
        """Whether text stands between the parts."""
        self.start = start
        """The length of the page's text before this block."""
        self.prose_before = prose_before
        self.size = self.links = self.prose = 0
        self.repeated = 0
        """The length of the text that the page has already shown."""

    def holds(self, other: Block) -> bool:
        """Whether `other` is this block or lies within it."""
        return self.start <= other.start < self.start + self.size and self.size >= other.size


class Outline:
    """Owns the blocks of one page: `root` is the whole, and `headlines` are its <h1> elements."""

    def __init__(self, body: Element) -> None:
        self._seen: set[str] = set()
        self._size = self._prose = 0
        self.headlines: list[Block] = []
        self.root = self._branch(body, 0) or Block(body, 0, 0)

    def _branch(self, element: Element, depth: int) -> Block | None:
        start, prose_before, loose = self._size, self._prose, 0
        parts = []
        for child in element:
            if type(child) is Element:
                if not len(child):
                    continue
                tag = child.tag
                if tag in _NEVER_SPLIT or depth > _MAX_DEPTH or _is_whole(child, tag):
                    part = self._leaf(child, tag)
                else:
                    part = self._branch(child, depth + 1)
                if part is not None:
                    parts.append(part)
            elif type(child) is Text and not (text := child.data).isspace():
                length = len(text.strip())
                loose += length
                self._size += length
                self._prose += max(length - _LABEL_LENGTH, 0)
        if not loose:
            if not parts:
                return None
            if len(parts) == 1:
                parts[0].elements.append(element)
                return parts[0]
        block = Block(element, start, prose_before)
        block.parts, block.size, block.prose = parts, self._size - start, self._prose - prose_before
        block.has_own_text = loose > 0
        for part in parts:
            block.links += part.links
            block.repeated += part.repeated
        return block

    def _leaf(self, element: Element, tag: str) -> Block | None:
        text = collapse_whitespace(element.text)
        if not text:
            return None
        block = Block(element, self._size, self._prose)
        block.size = size = len(text)
        self._size += size
        if tag == "nav" or (tag == "a" and element.attr("href") is not None):
            block.links = size
        elif links := element.select("a[href]"):
            block.links = min(size, sum([len(link.text.strip()) for link in links]))
        if text in self._seen:
            block.repeated = size
        else:
            self._seen.add(text)
            if block.links * 2 < size and size - block.links > _LABEL_LENGTH:
                block.prose = size - block.links - _LABEL_LENGTH
                self._prose += block.prose
        if tag == "h1":
            self.headlines.append(block)
        return block


def _is_whole(element: Element, tag: str) -> bool:
    """Whether the element is kept or dropped as one: running text, a plain list, a menu or a table of data."""
    if element.select_one(_STRUCTURE) is None:
        return True
    if tag in _LANDMARKS:
        return element.select_one("h1,main,article,[role=main]") is None
    if tag == "ul":
        return element.select_one("p,h2,h3,h4,article") is None
    if tag != "table" or element.select_one("table") is not None:
        return False
    # To lose one cell of a table of data would shift the others into the wrong columns.
    has_rows = element.select_one("tr+tr") is not None and element.select_one("h1,nav") is None
    return has_rows or element.select_one("th") is not None
