"""Which blocks of a page might be furniture, and what is known about each of them."""

from __future__ import annotations

import copy
from bisect import bisect
from collections.abc import Iterator
from functools import cached_property

from turbohtml import Document, Element

from bombyx.html.main_content.blocks import Block, Outline
from bombyx.html.main_content.roles import page_kind, roles
from bombyx.html.noscript import show_fallback

Feature = tuple[str | int, ...]
"""A name, then the values that it has for one block. Each feature has a weight."""

_TELLING_TAGS = frozenset(
    """
    a article aside button dl figure footer form h1 h2 h3 h4 header li main nav ol p pre section span table ul
    """.split()  # noqa: SIM905
)
_TEXT = frozenset({"p", "h1", "h2", "h3", "h4", "h5", "h6", "pre", "blockquote"})
_LISTS = frozenset({"ul", "ol", "table"})
_ITEMS = frozenset({"li", "dl", "dt", "dd", "figure", "figcaption"})
_INLINE = frozenset("a span b i u s em strong code small sub sup time abbr cite q mark font".split())  # noqa: SIM905
_SUBSECTION = "section>section:not([class]),section>section:not([class])>*"
_NOTES = "nav.contents,aside.topic,[class*=footnote],.note,.admonition,[role=note],[role^=doc-]"
"""Parts of a document that look like furniture, as they are often a <nav> or an <aside>."""
_MAIN = "main,[role=main]"
_SHORT_PAGE = 3000
"""In characters of text."""
_SMALL_BLOCK = 60
"""A block with fewer characters is not picked apart, unless it is much of the page."""
_MENU_LINKS = 5
_MENU_LABEL = 30
"""A menu has at least so many links, of at most so many characters on average."""
_MENUS = frozenset({"menu", "sidebar", "footer"})
_CONTENT = frozenset({"content"})


def _is_believable(main: Element, document: Document) -> bool:
    """Whether what the page marks as main has the headline, and three paragraphs or half of all there are."""
    paragraphs = len(main.select("p"))
    has_enough = paragraphs >= 3 or (paragraphs > 0 and paragraphs * 2 >= len(document.select("p")))
    return has_enough and main.select_one("h1") is not None


def _body(document: Document) -> Element:
    """A copy of the part of the page that is worth searching, without text that nobody reads."""
    main = document.select_one(_MAIN)
    if main is None or not _is_believable(main, document):
        main = document.select_one("body") or document.root or Element("body")
    body = copy.copy(main)
    body.remove("script,style,template,svg,select,textarea")
    show_fallback(body)
    for fallback in body.select("noscript"):
        if fallback.text.strip():  # one with only an image may stand for a lazy one
            fallback.extract()
    return body


def _bulk(block: Block) -> int:
    return block.prose * 4 + block.size


def _style(block: Block) -> tuple[str, str | None]:
    return block.elements[-1].tag, block.elements[-1].attr("class")


def _place(block: Block, landmark: Block | None) -> str:
    if landmark is None:
        return "none"
    if block.holds(landmark):
        return "around"
    return "before" if block.start < landmark.start else "in" if landmark.holds(block) else "after"


def _is_text(block: Block) -> bool:
    """Whether the block is one piece of a text: a paragraph, item, figure, plain list or part of a subsection."""
    outer = block.elements[-1]
    tag = outer.tag
    if tag in _ITEMS or outer.matches(_SUBSECTION):
        return True
    return not block.parts and (tag in _TEXT or (tag in _LISTS and block.links * 2 < block.size))


def _block_of(element: Element | None, root: Block) -> Block | None:
    """The block that `element` is or wraps, if it has any text."""
    if element is None:
        return None
    path = {element, *element.ancestors}
    block: Block | None = root
    while block is not None and block.parts and element not in block.elements:
        block = next((part for part in block.parts if part.elements[-1] in path), None)
    return block


class Layout:
    """Owns a copy of one page as blocks, and the landmarks against which each block is described."""

    def __init__(self, document: Document) -> None:
        body = _body(document)
        outline = Outline(body)
        self.root = core = outline.root
        self.title = next((block for block in outline.headlines if block.links * 2 < block.size), None)
        self._kind = page_kind(document)
        self._prose = prose = self.root.prose + 1
        while core.parts and (part := max(core.parts, key=_bulk)).parts and part.prose * 2 >= prose:
            core = part
        self._core = core
        """The smallest block that has half of the page's prose."""
        self._flatness = bisect((0.1, 0.3, 0.6), sum(p.prose for p in core.parts if not p.parts) / prose)
        """How much of the prose is paragraphs side by side, as in an article."""
        self._length = bisect((500, 1500, 4000, 10_000), prose)
        self._article = self.title and _block_of(self.title.elements[0].closest("article"), self.root)
        self._main = _block_of(body if body.matches(_MAIN) else body.select_one(_MAIN), self.root)

    def _is_safe(self, block: Block) -> bool:
        """Whether a block that nothing names as furniture is too likely to be content to be put at risk."""
        if _place(block, self._main) in ("before", "after"):
            return False
        links = block.links / block.size
        if links < 0.5 and self._flatness >= 2 and self._core.holds(block):
            return True
        if _place(block, self.title) == "before":
            return False
        if block.prose and block.repeated * 2 <= block.size:
            is_lead = self.title is not None and _place(block, self._core) == "before"
            if links < (0.5 if is_lead or _place(block, self._article) == "in" else 0.05):
                return True
        # On a short page the measures say little, and any block is much of the content.
        return self.root.size < _SHORT_PAGE

    @cached_property
    def _opening(self) -> Block | None:
        """On a short page with paragraphs: the first of them, or a heading before it."""
        body = self.root.elements[-1]
        if self.root.size >= _SHORT_PAGE or body.select_one("p") is None:
            return None
        texts = (each for each in body.iter_elements(_TEXT) if each.text.strip())
        return _block_of(next(texts, None), self.root)

    def _is_top_menu(self, block: Block) -> bool:
        """Whether the block is a run of short links above the text of a page too short for the scores to tell."""
        if block.links * 3 < block.size * 2 or _place(block, self._opening) != "before":
            return False
        links = len(block.elements[-1].select("a[href]"))
        return links >= _MENU_LINKS and block.links <= links * _MENU_LABEL

    def suspects(self, parent: Block) -> list[tuple[Block, list[Feature]]]:
        """Each part of `parent` that might be furniture, with its features. The others go with `parent`."""
        if parent.size < _SMALL_BLOCK and parent.size * 4 < self.root.size:
            return []
        found = []
        for block in parent.parts:
            if parent.has_own_text and block.elements[-1].tag in _INLINE:
                continue  # it is part of a sentence
            named = roles(block.elements)
            if self._is_top_menu(block):
                named.add("menu")
            if not named <= _CONTENT or not (_is_text(block) or self._is_safe(block)):
                found.append((block, named))
        return list(self._described(parent, found)) if found else []

    def _described(
        self, parent: Block, blocks: list[tuple[Block, set[str]]]
    ) -> Iterator[tuple[Block, list[Feature]]]:
        """Numbers are put into bands, and each band has a weight of its own."""
        kind, prose = self._kind, self._prose
        largest = max(parent.parts, key=_bulk)
        largest_style = _style(largest)
        dominance = bisect((0.3, 0.6, 0.85), largest.prose / (parent.prose + 1))
        parent_share = bisect((0.03, 0.15, 0.5, 0.85), parent.prose / prose)
        parent_links = bisect((0.05, 0.2, 0.5, 0.8), parent.links / parent.size)
        alike = [part for part in parent.parts if _style(part) == largest_style]
        # Sections, posts and cards come in runs, and one is never picked out from the others.
        run = set(alike) if len(alike) > 1 and (largest_style[1] or largest_style[0] == "section") else ()
        for block, named in blocks:
            is_named, to_main = not named <= _CONTENT, _place(block, self._main)
            if to_main == "around" or (block in run and not is_named):
                continue
            if to_main in ("in", "none") and any(element.matches(_NOTES) for element in block.elements):
                continue
            size = bisect((12, 30, 80, 200, 600, 2000), block.size)
            links = bisect((0.01, 0.25, 0.5, 0.9), block.links / block.size)
            share, shape = block.prose / prose, "branch" if block.parts else "leaf"
            to_core, to_title = _place(block, self._core), _place(block, self.title)
            if links >= 3 and named & _MENUS and "around" not in (to_core, to_title):
                yield block, [("menu",)]  # it is called a menu and is mostly links, so nothing else counts
                continue
            side = "is" if block is largest else "before" if block.start < largest.start else "after"
            prose_left = parent.prose_before + parent.prose - block.prose_before - block.prose
            features: list[Feature] = [
                ("size", size, links),
                ("repeated", bisect((0.1, 0.5, 0.9), block.repeated / block.size), min(size, 3)),
                ("kind", kind, links),
                ("length", self._length, links),
                ("parent", parent_links, links),
                ("largest", side, dominance, parent_share),
                ("title", to_title, to_core),
                ("core", to_core, self._flatness),
                ("main", to_main, links),
                ("position", bisect((0.001, 0.05, 0.3, 0.6, 0.85, 0.97), block.prose_before / prose), shape),
                ("left", bisect((0.0001, 0.03, 0.15, 0.5), prose_left / prose), parent_share),
            ]
            if is_named:
                features.append(("named", links))
            for role in named:
                features += ("role", role), ("role", role, bisect((0.15, 0.5), share)), ("role", role, kind)
            for tag in _TELLING_TAGS.intersection([element.tag for element in block.elements]):
                features.append(("tag", tag))
            yield block, features
