"""An element's text as a reader sees it."""

from __future__ import annotations

import copy

from turbohtml import Element, Text, XPath

_UNSEEN = frozenset("script style template iframe title desc head datalist noembed noframes rp".split())  # noqa: SIM905
_PREFORMATTED = frozenset({"pre", "textarea"})
_VERBATIM = "pre,textarea,script,style"
_MORE_THAN_PHRASING = ":not(a,span,b,i,em,strong,code,small,sup,sub,img,time,abbr,u,s,font,del,ins,mark)"

_PLAIN_BLOCKS = frozenset(
    """
    div p h1 h2 h3 h4 h5 h6 hr li dl dt dd body main section article header footer nav aside
    figure figcaption address details summary
    """.split()  # noqa: SIM905
)
"""`to_text` puts these on lines of their own, and adds nothing."""

_OTHER_BLOCKS = frozenset(
    """
    ul ol menu dir table caption thead tbody tfoot tr td th blockquote select optgroup option
    legend dialog center hgroup search form fieldset xmp listing
    """.split()  # noqa: SIM905
)
"""`to_text` adds bullets, padding or indents to these, or runs their words together, so they become <div>."""

_NEED_CARE = _UNSEEN | _PREFORMATTED | _PLAIN_BLOCKS | _OTHER_BLOCKS
_MARK = "\0"  # safe as a marker, since the HTML parser lets no NUL into a text

_normalize_space = XPath("normalize-space($text)")
_SPACES_THAT_XPATH_KEEPS = "\v\f\x1c\x1d\x1e\x1f\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(
    map(chr, range(0x2000, 0x200B))
)


def reader_text(node: Element) -> str:
    """No script or style, words kept apart at <br> and block edges, white space collapsed but in <pre>."""
    if (len(node) == 1 and type(node[0]) is Text) or node.select_one(_MORE_THAN_PHRASING) is None:
        text = node.text
        collapsed = text.strip()
        if "  " in collapsed or not collapsed.isprintable():
            collapsed = " ".join(collapsed.split())
        return collapsed if collapsed == text or node.closest(_VERBATIM) is None else text
    if node.closest(_VERBATIM) is not None:
        return _verbatim(copy.copy(node))
    node = copy.copy(node)
    kept = _make_plain(node)
    parts = _collapsed(node).split(_MARK)
    parts[1::2] = [kept[int(number)] for number in parts[1::2]]
    return "".join(parts)


def _make_plain(node: Element) -> list[str]:
    """Leave only what `to_text` gets right. Returns the preformatted texts, for which numbered marks now stand."""
    node.tag = "div"
    kept: list[str] = []
    for element in list(node.iter_elements(_NEED_CARE)):
        tag, parent = element.tag, element.parent
        if type(parent) is not Element:  # it is a <template>'s content, which nobody sees
            continue
        if tag not in _PLAIN_BLOCKS:
            if tag in _UNSEEN:
                element.extract()
                continue
            if tag in _PREFORMATTED:
                if parent.closest("pre") is None:
                    element.replace_with(Text(f" {_MARK}{len(kept)}{_MARK} "))
                    kept.append(_verbatim(element))
                continue
            element.tag = "div"
        # Inside an inline element, as in <a><h3>Name</h3>Price</a>, `to_text` does not end a block's line.
        if parent.tag not in _PLAIN_BLOCKS:
            element.insert_after(Text(" "))
    return kept


def _collapsed(node: Element) -> str:
    """The same as joining `split()`, but with no object for each word of a long text."""
    text = node.to_text()
    if len(text) < 500:
        return " ".join(text.split())
    for space in _SPACES_THAT_XPATH_KEEPS:
        if space in text:
            text = text.replace(space, " ")
    return str(_normalize_space(node, text=text))


def _verbatim(node: Element) -> str:
    """The text with its white space kept. It changes the node."""
    for element in list(node.iter_elements(("br", *_UNSEEN))):
        element.replace_with(Text("\n" if element.tag == "br" else ""))
    return node.text


def xml_text(node: Element) -> str:
    """The text nodes, set apart by one space."""
    return " ".join(" ".join(node.strings).split())
