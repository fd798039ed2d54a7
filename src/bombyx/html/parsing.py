"""HTML to a tree, however deeply it nests."""

from __future__ import annotations

import re
from collections import Counter

import turbohtml

TAG = re.compile(
    r"<!--.*?(?:-->|\Z)"
    r"|<(?P<raw>script|style|template|title|iframe|xmp|textarea)(?=[\s/>]).*?(?:</(?P=raw)|\Z)"
    r"""|<(?P<end>/?)(?P<name>[a-z][^\s/>]*)(?:=\s*"[^"]*"|=\s*'[^']*'|[^>])*+>?""",
    re.I | re.S,
)
"""One tag; or a comment, or a whole element whose content is not markup."""

_DEEP, _AT_THE_CAP = (turbohtml.XPath("/*" * levels) for levels in (64, 500))
_MAX_OPEN = 100
_NEED_NO_END = frozenset(
    """
    area base br col embed hr img input link meta source track wbr
    html head body p li dt dd option optgroup caption colgroup thead tbody tfoot tr td th rt rp
    """.split()  # noqa: SIM905
)


def parse(text: str) -> turbohtml.Document:
    """turbohtml stops nesting at 512 levels, and from there on leaves each element's text outside it.

    A template that forgets one end tag in each row gets there, so such a page is parsed again, flattened.
    """
    document = turbohtml.parse(text, positions=False, allow_declarative_shadow_roots=False)
    if len(text) > 1500 and _DEEP(document) and _AT_THE_CAP(document):
        return turbohtml.parse(_flattened(text), positions=False, allow_declarative_shadow_roots=False)
    return document


def _row_start(stack: list[str]) -> str | None:
    """The first of the tags that pile up. A cut just before it falls between two rows."""
    return next((name for name, count in Counter(stack).items() if count > 10), None)


def _flattened(text: str) -> str:
    stack: list[str] = []
    closed_early: Counter[str] = Counter()

    def rewrite(tag: re.Match[str]) -> str:
        name = (tag["name"] or "").lower()
        if not name or name in _NEED_NO_END:
            return tag[0]
        if tag["end"]:
            if closed_early[name] and name not in stack[_MAX_OPEN // 2 :]:
                closed_early[name] -= 1
                return ""
            if name in stack:
                del stack[len(stack) - 1 - stack[::-1].index(name) :]
            return tag[0]
        ends = ""
        if len(stack) >= _MAX_OPEN and (name == _row_start(stack) or len(stack) > _MAX_OPEN + 20):
            closed_early.update(cut := stack[_MAX_OPEN // 2 :])
            ends = "".join(f"</{open_name}>" for open_name in reversed(cut))
            del stack[_MAX_OPEN // 2 :]
        stack.append(name)
        return ends + tag[0]

    return TAG.sub(rewrite, text)
