"""HTML to a tree, however deeply it nests."""

from __future__ import annotations

from collections import Counter

import turbohtml

from bombyx.html.decoding import Source, parse

_DEEP, _AT_THE_CAP = (turbohtml.XPath("/*" * levels) for levels in (64, 500))
_MAX_OPEN = 100
_NEED_NO_END = frozenset(
    """
    area base br col embed hr img input link meta source track wbr
    html head body p li dt dd option optgroup caption colgroup thead tbody tfoot tr td th rt rp
    """.split()  # noqa: SIM905
)


def tree(source: Source) -> turbohtml.Document:
    """turbohtml stops nesting at 512 levels, and from there on leaves each element's text outside it.

    A page that forgets one end tag in each row gets there, so such a page is parsed again, flattened.
    """
    document = source.tree
    # Each step of a path has a cost even where it finds nothing, so the short path is tried first.
    return parse(flattened(source.text)) if _DEEP(document) and _AT_THE_CAP(document) else document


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
