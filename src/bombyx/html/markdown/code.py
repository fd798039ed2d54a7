"""Highlighted code as a plain <pre> that names its language."""

from __future__ import annotations

import re
from functools import cache

from turbohtml import Element

_LINE_NUMBERS = (
    ".linenos,.lineno,.linenodiv,.line-number,.line-numbers-rows,.ln,.lnt,"
    ".hljs-ln-numbers,.rouge-gutter,.gutter"
)
_LANGUAGE = re.compile(
    r"(?:^|\s)(?:language-|lang-|highlight-(?:source-|text-)?|brush:\s*|sourceCode\s+)([\w+#.-]+)", re.ASCII
)
_NAME = re.compile(r"[\w+#.-]+", re.ASCII)
_NO_LANGUAGE = frozenset({"default", "none", "text", "plain", "plaintext", "txt", "rouge", "wrapper"})
_WRAPPER = """:not(pre):is([class*="language-"],[class*="highlight-"])"""


def _declared(element: Element) -> str | None:
    name = _NAME.fullmatch(element.attr("data-lang") or element.attr("data-language") or "")
    if name is not None:
        return name[0]
    found = _LANGUAGE.search(element.attr("class") or "")
    return found[1] if found else None


def _declared_around(wrapper: Element | None) -> str | None:
    """Around prose, "language-en" and "highlight-box" mean something else."""
    if wrapper is None or wrapper.tag in ("html", "body") or wrapper.select_one("p,h1,h2") is not None:
        return None
    is_code = wrapper.matches('.highlight,[class*="language-"],:has(>[class^=highlight])')
    return _declared(wrapper) if is_code else None


def _is_numbering(element: Element) -> bool:
    return all(word.isdigit() for word in element.text.split())


def _drop_gutter(pre: Element) -> None:
    """Line numbers may have a cell of their own, to the left of the code."""
    cell = pre.closest("td")
    if cell is None:
        return
    left = next((node for node in cell.previous_siblings if type(node) is Element), None)
    if (
        left is not None
        and left.matches(f":first-child:is({_LINE_NUMBERS},:has(pre))")
        and _is_numbering(left)
    ):
        left.extract()


def tidy_code(root: Element, original: Element) -> None:
    """Rewrites each <pre> in `root`, a copy of `original`, whose wrappers may name the language."""
    declared_around = cache(_declared_around)
    sources = original.iter_elements("pre", include_self=True)
    for pre, source in zip(list(root.iter_elements("pre", include_self=True)), sources, strict=True):
        _drop_gutter(pre)
        for number in pre.select(_LINE_NUMBERS):
            if _is_numbering(number):
                number.extract()
        pre.remove("button").strip_tags("code,table,tbody,tr,td")
        name = _declared(source.select_one("code") or source) or _declared(source)
        name = name or declared_around(source.closest(_WRAPPER))
        pre.attrs["class"] = f"language-{name}" if name and name.lower() not in _NO_LANGUAGE else ""
