"""An element's text as a reader sees it."""

import copy
import re

from turbohtml import Element, Node, Text, XPath
from turbohtml._html import (
    collapse_whitespace as collapse_whitespace,  # `" ".join(text.split())`, but quicker
)

_UNSEEN = frozenset(
    "script style template noscript iframe title desc head datalist noembed noframes rp".split()  # noqa: SIM905
)
_PREFORMATTED = frozenset({"pre", "textarea"})
_VERBATIM = "pre,textarea,script,style"
_MORE_THAN_PHRASING = (
    ":not(a,span,b,i,em,strong,code,small,sub,img,time,abbr,u,s,font,del,ins,mark),[style],[hidden]"
)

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

_BLOCKS = _PLAIN_BLOCKS | _OTHER_BLOCKS | {"pre"}
_NEED_CARE = _UNSEEN | _PREFORMATTED | _BLOCKS
_READ_APART = ",".join(_UNSEEN | _PREFORMATTED)
_INLINE_IN_XML = frozenset("a b i u em strong span sub sup italic bold sc".split())  # noqa: SIM905
_MARK = "\0"  # safe as a marker, since the HTML parser lets no NUL into a text

MAYBE_HIDDEN = "[hidden],[style*=none i],[style*=hidden i]"
"""A selector that matches every element for which `is_hidden` is true, and some others."""

_DECLARATION = re.compile(r"(?:^|;)\s*(display|visibility)\s*:\s*([\w-]+)")
_EXPONENT = re.compile(r"\s*(?:[-+\u2212\u2013]?\d|[nxk]\b)")
_MANY = 50


def is_hidden(element: Element) -> bool:
    """Whether the element's own `hidden` or `style` attribute hides it. Style sheets are not read."""
    style = dict(_DECLARATION.findall((element.attr("style") or "").lower()))
    display = style.get("display", "" if element.attr("hidden") in (None, "until-found") else "none")
    return display == "none" or style.get("visibility") == "hidden"


def apply_reading_rules(node: Element) -> None:
    """Drop the hidden inline elements below `node`, and put a ^ before each exponent. Give it a copy.

    Hidden inline text is a sort key or a decoy, which would fuse with the value beside it.
    A hidden block is a tab or a fold, which a reader can open, so it stays.
    """
    found = node.select(f"{MAYBE_HIDDEN},sup")  # one walk for both rules
    for element in found:
        if is_hidden(element) and next(element.iter_elements(_BLOCKS, include_self=True), None) is None:
            element.extract()
    for element in found:
        if element.tag == "sup" and _is_exponent(element):
            element.insert_before(Text("^"))


def _drop_note_marks(node: Element) -> None:
    """Drop each raised link, such as the [a] after a name. It leads to a footnote, and is no part of the value."""
    for raised in node.select("sup"):
        text, link = raised.text.strip(), raised.select_one("a") or raised.closest("a[href^='#']")
        if link is not None and len(text) < 20 and link.text.strip(" []") == text.strip(" []"):
            raised.extract()


def _is_exponent(raised: Element) -> bool:
    return bool(_EXPONENT.match(raised.text)) and (
        (base := _character_before(raised)).isalnum() or base == ")"
    )


def _character_before(node: Node) -> str:
    """The last character before the node on its line, or ""."""
    while True:
        for before in node.previous_siblings:
            if type(before) is Text and before.data:
                return before.data[-1]
            if type(before) is Element and before.tag not in _UNSEEN:
                if before.tag == "br" or before.tag in _BLOCKS:
                    return ""
                if text := before.text:
                    return text[-1]
        if type(parent := node.parent) is not Element or parent.tag in _BLOCKS:
            return ""
        node = parent


def reader_text(node: Element) -> str:
    """Nothing unseen, words kept apart at <br> and block edges, white space collapsed but in <pre>."""
    if (len(node) == 1 and type(node[0]) is Text) or node.select_one(_MORE_THAN_PHRASING) is None:
        text = node.text
        collapsed = collapse_whitespace(text)
        return collapsed if collapsed == text or node.closest(_VERBATIM) is None else text
    is_verbatim, node = node.closest(_VERBATIM) is not None, copy.copy(node)
    if node.tag == "template":  # its content hangs from a fragment, which is no element
        node = Element("div", children=list(node[0]))
    if is_verbatim:
        apply_reading_rules(node)
        return _verbatim(node)
    kept = _make_plain(node)
    return _restored(collapse_whitespace(node.to_text()), kept)


def reader_texts(nodes: list[Element]) -> list[str]:
    """`reader_text` of each node, for nodes in document order. Blocks that nest are read only once."""
    if len(nodes) < _MANY:
        return [reader_text(node) for node in nodes]
    blocks = {node for node in nodes if node.tag in _BLOCKS}
    tags, known = {node.tag for node in blocks}, {}
    for node in nodes:
        if node not in known and node in blocks and not blocks.isdisjoint(node.iter_elements(tags)):
            known.update(_nested_texts(node, blocks, tags))
    return [known[node] if node in known else reader_text(node) for node in nodes]


def _nested_texts(outer: Element, wanted: set[Element], tags: set[str]) -> dict[Element, str]:
    """The texts of `outer` and of the wanted blocks in it. Each, once read, is one text to its parent."""
    whole = copy.copy(outer)
    twins = zip(outer.iter_elements(tags, True), whole.iter_elements(tags, True), strict=True)
    pairs = [(node, twin) for node, twin in twins if node in wanted and node.closest(_READ_APART) is None]
    kept, texts = _make_plain(whole), {}
    for node, twin in reversed(pairs):
        twin.text = text = collapse_whitespace(twin.to_text())
        texts[node] = _restored(text, kept)
    return texts


def _make_plain(node: Element) -> list[str]:
    """Leave only what `to_text` gets right. Returns the preformatted texts, for which numbered marks now stand."""
    _drop_note_marks(node)
    apply_reading_rules(node)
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


def _restored(text: str, kept: list[str]) -> str:
    """The text with each numbered mark replaced by the preformatted text that it stands for."""
    if not kept:
        return text
    parts = text.split(_MARK)
    parts[1::2] = [kept[int(number)] for number in parts[1::2]]
    return "".join(parts)


def _verbatim(node: Element) -> str:
    """The text with its white space kept. It changes the node."""
    for element in list(node.iter_elements(("br", *_UNSEEN))):
        element.replace_with(Text("\n" if element.tag == "br" else ""))
    return node.text


_has_own_text = XPath("boolean(text()[normalize-space()])")


def xml_text(node: Element) -> str:
    """Fields are kept apart by a space. An element that stands within running text, as <sub> does, is not."""
    if next(node.iter_elements(), None) is not None:
        node = copy.copy(node)
        for parent in list(node.iter_elements(include_self=True)):
            children = [child for child in parent if type(child) is Element]
            is_running = bool(children) and _has_own_text(parent)
            for child in children:
                name = child.tag.rpartition(":")[2]
                if name == "br" or name in _BLOCKS or not (is_running or name in _INLINE_IN_XML):
                    child.insert_before(Text(" "))
                    child.insert_after(Text(" "))
        apply_reading_rules(node)
    return collapse_whitespace(node.text)
