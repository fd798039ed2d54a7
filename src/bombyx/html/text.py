"""An element's text as a reader sees it."""

from __future__ import annotations

import copy

from turbohtml import Element, PlainText, Text

_UNSEEN = ("script", "style", "template", "iframe", "title", "desc")
_PREFORMATTED = ("pre", "textarea")

# `to_text` lays these out with markers, padding and indents, or runs them together. As plain
# blocks they only keep words apart.
_AS_BLOCKS = frozenset(
    """
    ul ol menu dir li table caption thead tbody tfoot tr td th blockquote select optgroup option
    legend dialog center hgroup search form fieldset xmp listing
    """.split()  # noqa: SIM905
)
_PLAIN = PlainText(layout="strict")
_MARK = "\0"  # the HTML parser lets none through


def reader_text(node: Element) -> str:
    """No script or style, words kept apart at <br> and block edges, white space collapsed but in <pre>."""
    verbatim = node.closest("pre,textarea,script,style") is not None
    if node.select_one("*") is None:
        return node.text if verbatim else " ".join(node.text.split())
    node = copy.copy(node)
    node.tag = "div"
    for unseen in list(node.iter_elements(_UNSEEN)):
        unseen.extract()
    if verbatim:
        return _with_breaks(node)
    kept = []
    for block in list(node.iter_elements(_PREFORMATTED)):
        if block.parent is not None and block.parent.closest("pre") is None:
            kept.append(block)
    texts = [_with_breaks(block) for block in kept]
    for block in kept:
        block.replace_with(Text(f" {_MARK} "))
    for block in list(node.iter_elements(_AS_BLOCKS)):
        block.tag = "div"
    parts = " ".join(node.to_text(_PLAIN).split()).split(_MARK)
    return "".join(part + text for part, text in zip(parts, [*texts, ""], strict=True))


def _with_breaks(node: Element) -> str:
    for line_break in list(node.iter_elements("br")):
        line_break.replace_with(Text("\n"))
    return node.text


def xml_text(node: Element) -> str:
    return " ".join(" ".join(node.strings).split())
