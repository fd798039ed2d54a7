"""Finding the link to the next page, by a selector that will find it on that page too."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

from turbohtml import Document, Element

from bombyx.base import urls
from bombyx.html.records import hooks
from bombyx.html.records.outline import Box, words

_NEXT_WORD = (
    "next|older|weiter|nächste|suivante?|siguiente|próxim[ao]|successiv[ao]"
    "|volgende|nästa|następna|далее|次へ|下一页"
)
_NEXT_TEXT = re.compile(
    rf"\W*(?:go to |page |página )?(?:{_NEXT_WORD})(?: (?:page|posts|entries|results|seite|\d+))?\W*"
    r"|(?:(?:load|show|view) )?more(?: results| products| posts)?",
    re.I,
)
_PAGED = re.compile(r"(?i)page|[?&](?:p|pg|start|offset|after|before|next|cursor|from|skip|n)=|/\d{1,4}/?$")
_NOT_PAGES = re.compile(r"\b(?:carousel|slider|slick|swiper|gallery|month|thread|topic|post|article)\b")
_CURRENT = ("[aria-current]", ".current", ".active", ".selected", ".is-active", ".is-current")


def _by_name(box: Box) -> Iterator[str]:
    """Selectors that say "next" in the markup."""
    for name in ("aria-label", "title"):
        if (
            _NEXT_TEXT.fullmatch(value := box.node.attr(name) or "")
            and value.isprintable()
            and not re.search(r'["\\\d]', value)
        ):
            yield f'a[{name}="{value}"]'
    for named, pattern in ((box, "a{}"), (box.parent, "{} a")):
        for _, selector in sorted(hooks.named_hooks(named)) if named else ():
            if "next" in (said := words(selector)).split() and not _NOT_PAGES.search(said):
                yield pattern.format(selector)


def _by_text(box: Box, url: str) -> Iterator[str]:
    text = " ".join(box.node.text.split()) if box.size < 30 else ""
    is_sure = re.search(_NEXT_WORD, text, re.I) or _PAGED.search(url)
    if (
        is_sure
        and (_NEXT_TEXT.fullmatch(text) or text in ("›", ">", "»", "→"))
        and text.isprintable()
        and '"' not in text
    ):
        yield f'//a[normalize-space()="{text}"]'


def _by_number(box: Box) -> Iterator[str]:
    """In a row of page numbers, the one after the present page's."""
    if box.size > 4 or not (number := box.node.text.strip()).isdecimal():
        return
    for holder, tail in ((box, "a"), (box.parent or box, "* a")):
        before = next((node for node in holder.node.previous_siblings if isinstance(node, Element)), None)
        if before is not None and before.text.strip() == str(int(number) - 1):
            marks = [f".{name}" for name in (before.attr("class") or "").split() if hooks.class_hook(name)]
            for mark in (*_CURRENT, *(mark for mark in marks if re.search("current|active|selected", mark))):
                if before.matches(mark):
                    yield f"{mark} + {tail}"
                elif before.select_one(mark):
                    yield f":has(> {mark}) + {tail}"


def next_page(
    document: Document, boxes: list[Box], url: str, absolute: Callable[[str], str]
) -> tuple[str, str] | None:
    """The selector and the URL of the link to the next page, if the page has one."""

    def target(node: Element) -> str | None:
        found = urls.usable(absolute(node.attr("href") or "").partition("#")[0])
        is_other_page = found and found != url.partition("#")[0] and urls.host_of(found) == urls.host_of(url)
        return found if is_other_page else None

    links = [box for box in boxes if box.tag == "a" and box.node.attr("href")]

    def choices() -> Iterator[str]:
        yield from ("a[rel~=next]", "link[rel~=next]")
        yield from (selector for box in links for selector in _by_name(box))
        yield from (selector for box in links for selector in _by_text(box, box.node.attr("href") or ""))
        yield from (selector for box in links for selector in _by_number(box))

    tried = set()
    for selector in choices():
        if selector not in tried:
            tried.add(selector)
            nodes = document.xpath(selector) if selector[0] == "/" else document.select(selector)
            targets = {target(node) for node in nodes if isinstance(node, Element)} - {None}  # type: ignore[union-attr]
            if len(targets) == 1 and (found := targets.pop()):
                return selector, found
    return None
