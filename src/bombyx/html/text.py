"""An element's text as a reader sees it."""

from __future__ import annotations

import copy

from turbohtml import Element, PlainText, Text

_UNSEEN = ("script", "style", "template", "iframe", "title", "desc")
_VERBATIM = "pre,textarea,script,style"
_SPACES = "\t\n\v\f\r\x1c\x1d\x1e\x1f\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(
    map(chr, range(0x2000, 0x200B))
)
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
    if node.select_one("*") is None:
        text = node.text
        # Most texts have nothing to collapse.
        if text.isprintable() and "  " not in text and text == text.strip():
            return text
        return " ".join(text.split()) if node.closest(_VERBATIM) is None else text
    verbatim = node.closest(_VERBATIM) is not None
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
    parts = _collapsed(node.to_text(_PLAIN)).split(_MARK)
    return "".join(part + text for part, text in zip(parts, [*texts, ""], strict=True))


def _collapsed(text: str) -> str:
    """The same as joining `split()`, but with no object for each word of a long text."""
    if len(text) < 500:
        return " ".join(text.split())
    text = text.replace("\n\n", " ")
    for space in _SPACES:
        if space in text:
            text = text.replace(space, " ")
    while len(text) > len(text := text.replace("  ", " ")):
        pass
    return text.strip()


def _with_breaks(node: Element) -> str:
    for line_break in list(node.iter_elements("br")):
        line_break.replace_with(Text("\n"))
    return node.text


def xml_text(node: Element) -> str:
    return " ".join(" ".join(node.strings).split())
