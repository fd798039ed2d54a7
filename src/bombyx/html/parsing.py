"""HTML to the tree that a browser builds, however deeply it nests."""

from collections import Counter

import turbohtml

from bombyx.html import xml
from bombyx.html.decoding import Source, parse

_DEEP, _AT_THE_CAP = (turbohtml.XPath("/*" * levels) for levels in (64, 500))
_TOO_SHORT_TO_BE_DEEP = 1000
"""In bytes. No markup opens a level in as few as two."""
_MAX_OPEN = 100
_NEED_NO_END = frozenset(
    """
    area base br col embed hr img input link meta source track wbr
    html head body p li dt dd option optgroup caption colgroup thead tbody tfoot tr td th rt rp
    """.split()  # noqa: SIM905
)


def tree(source: Source) -> turbohtml.Document:
    """The body's tree. Unlike a browser's, it has the content of each <noscript> as elements."""
    if (strict := as_xhtml(source)) is not None:
        document = parse("<!doctype html>")
        document[-1].replace_with(strict.root)  # type: ignore[arg-type]
        return document
    document = source.tree
    if len(source.body) > _TOO_SHORT_TO_BE_DEEP and reaches_depth_limit(document):
        document = parse(flattened(source.text))
    for noscript in document.select("noscript"):
        if len(noscript) == 1 and type(raw := noscript[0]) is turbohtml.Text:
            content = turbohtml.parse_fragment(raw.data, positions=False)
            noscript.replace_with(turbohtml.Element("noscript", noscript.attrs.copy(), list(content)))
    return document


def as_xhtml(source: Source) -> turbohtml.Document | None:
    """The body read by XML's rules, if its Content-Type asks for that and it is well formed.

    There <script/> and <title/> are empty elements. By HTML's rules they swallow the rest of the page.
    """
    return xml.well_formed(source.text) if "xml" in source.content_type else None


def reaches_depth_limit(document: turbohtml.Document) -> bool:
    """turbohtml stops nesting at 512 levels, and from there on leaves each element's text outside it.

    A page that forgets one end tag in each row gets there.
    """
    # Each step of a path has a cost even where it finds nothing, so the short path is tried first.
    return bool(_DEEP(document) and _AT_THE_CAP(document))


def _row_start(stack: list[str]) -> str | None:
    """The first of the tags that pile up. A cut just before it falls between two rows."""
    return next((name for name, count in Counter(stack).items() if count > 10), None)


def flattened(text: str) -> str:
    """The markup with end tags added wherever about `_MAX_OPEN` elements are open, to close half of them."""
    stack: list[str] = []
    closed_early: Counter[str] = Counter()

    def rewrite(token: turbohtml.Token) -> str:
        name, markup = token.tag, token.source or token.data or ""
        if name is None or name in _NEED_NO_END:
            return markup
        if token.type is turbohtml.TokenType.END_TAG:
            if closed_early[name] and name not in stack[_MAX_OPEN // 2 :]:
                closed_early[name] -= 1
                return ""
            if name in stack:
                del stack[len(stack) - 1 - stack[::-1].index(name) :]
            return markup
        if len(stack) >= _MAX_OPEN and (name == _row_start(stack) or len(stack) > _MAX_OPEN + 20):
            closed_early.update(cut := stack[_MAX_OPEN // 2 :])
            markup = "".join(f"</{open_name}>" for open_name in reversed(cut)) + markup
            del stack[_MAX_OPEN // 2 :]
        stack.append(name)
        return markup

    return "".join(map(rewrite, turbohtml.tokenize(text, resolve_references=False, capture_source=True)))
