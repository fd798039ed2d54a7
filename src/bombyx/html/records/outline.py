"""A page's visible elements, with the measures by which its records are found."""

from __future__ import annotations

import re
from functools import lru_cache

from turbohtml import Document, Element, Text

from bombyx.html.text import collapse_whitespace

LANDMARK = 0.05
"""The weight of what lies in a <nav>, a <footer> or the like."""

_UNSEEN = frozenset(
    {"head", "script", "style", "template", "svg", "iframe", "select", "textarea", "datalist"}
)
_MAX_DEPTH = 200
_LANDMARKS = frozenset({"nav", "footer", "aside", "header", "dialog"})
_ROLES = re.compile("navigation|menu|banner|contentinfo|complementary|dialog|search|listbox")
_FURNITURE = re.compile(
    r"\b(?:(?:sub|top|main|mega|site)?(?:nav(?:bar|igation)?|menus?)|footer|header|masthead|sidebar|breadcrumbs?"
    r"|cookies?|consent|modal|popup|drawer|flyout|dropdown|filters?|facets?|refinements?|pagination"
    r"|announcement bar|promo bar|toc)\b"
)
_EXTRAS = re.compile(
    r"\b(?:related|similar|recommend\w*|suggest\w*|recently|faqs?|accordion|testimonials?)\b"
)
_ABOUT_NEIGHBOURS = re.compile(r"\b(?:with|has|no|without)\b")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


@lru_cache(maxsize=4096)
def words(name: str) -> str:
    """The words of a class or id, in lower case: "productCard__title" gives "product card title"."""
    return " ".join(_WORD.findall(name)).lower()


class Box:
    """One visible element. In a list of boxes, its descendants are `boxes[start + 1 : end]`."""

    __slots__ = (
        "children",
        "classes",
        "end",
        "hooks",
        "linked",
        "node",
        "own",
        "parent",
        "size",
        "start",
        "tag",
        "weight",
    )

    def __init__(self, node: Element, parent: Box | None, start: int) -> None:
        self.node, self.parent, self.tag = node, parent, node.tag
        self.classes = (node.attr("class") or "").split()
        self.children: list[Box] = []
        self.start = self.end = start
        self.size = self.own = self.linked = 0
        """Characters of text: in all, outside any child, and inside links."""
        self.weight = 1.0
        """Below 1 in menus, footers and the like."""
        self.hooks: list[tuple[float, str]] | None = None
        """Where `hooks.named_hooks` keeps its answer."""

    def holds(self, other: Box) -> bool:
        """Whether `other` is this box or lies inside it."""
        return self.start <= other.start < self.end

    def ancestors(self) -> list[Box]:
        """The boxes around this one, nearest first."""
        found, box = [], self.parent
        while box is not None:
            found.append(box)
            box = box.parent
        return found


def outline(document: Document) -> list[Box]:
    """Every visible element, in document order."""
    boxes: list[Box] = []

    def add(node: Element, parent: Box | None, depth: int) -> Box:
        boxes.append(box := Box(node, parent, len(boxes)))
        for child in node:
            if type(child) is Text:
                box.own += len(collapse_whitespace(child.data))
            elif type(child) is Element and child.tag not in _UNSEEN and depth < _MAX_DEPTH:
                # Some sites put their whole content in <noscript>. Most put a plea or a picture there.
                if child.tag == "noscript" and len(child.select("p, a")) < 6:
                    continue
                box.children.append(inner := add(child, box, depth + 1))
                box.size += inner.size
                box.linked += inner.linked
        box.size += box.own
        if box.tag == "a":
            box.linked = box.size
        box.end = len(boxes)
        return box

    if document.root is not None:
        add(document.root, None, 0)
        _weigh(boxes)
    return boxes


def _weigh(boxes: list[Box]) -> None:
    main = next(
        (box for box in boxes if box.size and (box.tag == "main" or box.node.attr("role") == "main")), None
    )
    heading = next(
        (box for box in (boxes[main.start :] if main else boxes) if box.tag == "h1" and box.size), None
    )
    prose = boxes[0].size - boxes[0].linked
    for box in boxes[1:]:
        assert box.parent is not None
        box.weight = box.parent.weight
        if not box.size or not box.children or (main and box.holds(main)):
            continue
        # A wrapper of the whole page is often named for its furniture, as in "has-sidebar".
        is_wrapper = box.size - box.linked > 0.6 * prose or (
            heading and box.holds(heading) and box.size > 0.3 * boxes[0].size
        )
        if not is_wrapper or box.tag in ("nav", "footer"):
            box.weight = min(box.weight, _own_weight(box))
        if main and main.size > max(200, 0.2 * boxes[0].size) and not main.holds(box):
            box.weight = min(box.weight, 0.3)


def _own_weight(box: Box) -> float:
    node = box.node
    if box.tag in _LANDMARKS or _ROLES.match(node.attr("role") or ""):
        return LANDMARK
    name = node.attr("id") or ""
    # React streams each late part of a page in a hidden element, and then moves it to its place.
    is_hidden = node.attr("hidden") is not None and not name.startswith("S:")
    return min(0.3 if is_hidden else 1, *map(_weight_of_name, (*box.classes, box.tag, name)))


@lru_cache(maxsize=4096)
def _weight_of_name(name: str) -> float:
    if "[" in name or _ABOUT_NEIGHBOURS.search(said := words(name)):
        return 1
    return 0.15 if _FURNITURE.search(said) else 0.3 if _EXTRAS.search(said) else 1
