"""The elements by which a page leads to other pages.

Each query here names one tag, which turbohtml answers from an index. A list of different tags walks the whole tree.
"""

import re
from itertools import repeat
from typing import Any

from turbohtml import Element, Node, XPath

# A template with `shadowrootmode` is no pattern for a script to fill in: browsers show it.
_TEMPLATE = "template:not([shadowrootmode])"
_FRAMES = ("frame", "iframe")
_HIDING_STYLE = re.compile(
    r"display\s*:\s*none|visibility\s*:\s*hidden|(?<![-\w])(width|height)\s*:\s*[01](px)?\s*(;|!|$)", re.I
)
_UNUSUAL_TAGS = ("template", "area", *_FRAMES)
_UNUSUAL = (
    r"a[rel],a[referrerpolicy],a[xlink\:href]",
    "meta[name=referrer i],meta[http-equiv=refresh i]",
)
_anchor_hrefs = XPath("descendant::a/@href")


def plain_hrefs(document: Node) -> list[str] | None:
    """The links of a page that has only plain anchors, and so needs nothing else in this module; else None."""
    if any(map(document.find, _UNUSUAL_TAGS)) or any(map(document.select_one, _UNUSUAL)):
        return None
    return _anchor_hrefs(document)  # type: ignore[return-value]


def outside_templates(document: Node, nodes: list[Element]) -> list[Element]:
    """Those of the nodes that are part of the page, as what a `<template>` holds is not."""
    if document.select_one(_TEMPLATE) is None:
        return nodes
    return [node for node in nodes if node.closest(_TEMPLATE) is None]


def base_href(document: Node) -> str | None:
    """The `href` of the page's first `<base>`."""
    bases = document.select("base[href]")
    bases = bases and outside_templates(document, bases)
    return bases[0].attr("href") if bases else None


def _is_hidden(frame: Element) -> bool:
    """Frames that nobody sees are trackers and the like."""
    return (
        frame.closest("noscript, [hidden]") is not None
        or not {frame.attr("width"), frame.attr("height")}.isdisjoint(("0", "1"))
        or _HIDING_STYLE.search(frame.attr("style") or "") is not None
    )


def below(root: Node) -> list[Element]:
    """The links inside a node: anchors, then the areas of image maps, then frames."""
    nodes = root.select("a") + root.select("area")
    if frames := root.select("frame") + root.select("iframe"):
        nodes += [frame for frame in frames if not _is_hidden(frame)]
    return nodes


def _other_target(node: Element) -> str | None:
    return (node.attr("src") or None) if node.tag in _FRAMES else node.attr("xlink:href")


def hrefs(nodes: list[Element]) -> list[str]:
    """Where each of these elements leads. Those that lead nowhere are left out."""
    found: list[Any] = list(map(Element.attr, nodes, repeat("href")))
    if None not in found:
        return found
    either = (_other_target(node) if href is None else href for node, href in zip(nodes, found, strict=True))
    return [href for href in either if href is not None]


def in_matches(nodes: list[Element]) -> list[Element]:
    """Each of a selector's matches that is a link, and the links inside each that is not."""
    is_link = "[href], a, frame, iframe"
    return [link for node in nodes for link in ([node] if node.matches(is_link) else below(node))]


def split_nofollow(document: Node, nodes: list[Element]) -> tuple[list[Element], list[Element]]:
    """The links without `rel=nofollow`, and those with it."""
    marked = document.select("a[rel~=nofollow i]") + document.select("area[rel~=nofollow i]")
    if not marked:
        return nodes, marked
    barred = set(marked)
    return [node for node in nodes if node not in barred], [node for node in nodes if node in barred]


def are_disabled(nodes: list[Element]) -> bool:
    """Whether all are marked as switched off, as "Next" is on the last page of a list."""
    return all(node.closest("[disabled], [aria-disabled=true], [class*=disabled]") for node in nodes)


def page_policies(document: Node) -> list[str]:
    """The referrer policies that the page's `<meta>` tags declare, in order."""
    tags = document.select("meta[name=referrer i]")
    return [tag.attr("content") or "" for tag in outside_templates(document, tags)] if tags else []


def own_policy(node: Element) -> str:
    """The referrer policy that one link or form declares, or ""."""
    return "no-referrer" if node.matches("[rel~=noreferrer i]") else node.attr("referrerpolicy") or ""


def with_own_policy(document: Node) -> list[Element]:
    """The links and frames that declare a referrer policy."""
    nodes = document.select("a[rel~=noreferrer i]") + document.select("a[referrerpolicy]")
    others = document.select("area") + document.select("iframe[referrerpolicy]")
    return nodes + [node for node in others if own_policy(node)] if others else nodes


def heading_ids(document: Node) -> list[str]:
    """The `id` of each heading that has one."""
    return [
        name for level in range(1, 7) for node in document.select(f"h{level}") if (name := node.attr("id"))
    ]
