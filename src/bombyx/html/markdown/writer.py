"""An element as Markdown."""

from __future__ import annotations

import copy
import re
from collections.abc import Callable
from functools import cache

import turbohtml
from turbohtml import Element, Text

from bombyx.html.markdown.code import tidy_code
from bombyx.html.markdown.tables import tidy_tables
from bombyx.html.noscript import show_fallback
from bombyx.html.text import apply_reading_rules

_UNSEEN = "script,style,template,svg,iframe,title,head,datalist,noembed,noframes,rp,rt,rtc,annotation,annotation-xml"
"""The reading above a ruby text goes too: in line, it would split each word from its ending."""
_CONTAINERS = frozenset({"body", "main", "article", "section", "div"})
_NESTED_EMPHASIS = ":is(b,strong)>:is(b,strong),:is(i,em)>:is(i,em)"
_HEADINGS = "h1,h2,h3,h4,h5,h6"
_RUN_TOGETHER = ("center", "form", "fieldset", "legend", "dialog", "hgroup", "search")
"""Blocks that turbohtml takes for inline elements."""
_CONTROLS = "label,button,option,textarea,[role=tab]"
_PERMALINK_SIGNS = " \t\n\xa0\u200b¶#§🔗⚓\ufe0e\ufe0f"
_IMAGE_SOURCES = ("data-src", "data-lazy-src", "data-original", "src", "data-srcset", "srcset")
"""A script that loads images lazily keeps the real address in a `data-` attribute, and a placeholder in `src`."""

_CODE_OR_HTML = re.compile(
    r"`(?P<ticks>`*+).*?(?<!`)`(?P=ticks)(?!`)|\\.|&#160;|<(?P<tag>strong|em)>(?P<inner>.{0,2000}?)</(?P=tag)>",
    re.S,
)
"""turbohtml falls back on HTML near a no-break space or a curly quote. Code and escapes are matched to be skipped."""


@cache
def _options() -> turbohtml.Markdown:
    return turbohtml.Markdown(tables=turbohtml.Markdown.Tables(cell_blocks="text"))


def _source(image: Element) -> str | None:
    for name in _IMAGE_SOURCES:
        if (value := image.attr(name)) and (value := value.strip()) and value[:5].lower() != "data:":
            return value.split()[0].rstrip(",") if name.endswith("srcset") else value
    return None


def _tidy_images(root: Element, absolute: Callable[[str], str]) -> None:
    for fallback in root.select("noscript"):
        # It holds the image that a placeholder stands for, or else a second copy, a tracker or a complaint.
        before = next((node for node in fallback.previous_siblings if type(node) is Element), None)
        image = fallback.select_one("img")
        if image is not None and before is not None and before.tag == "img" and _source(before) is None:
            before.attrs["src"] = image.attr("src")
    root.remove("noscript")
    for image in root.select("img"):
        if (source := _source(image)) is None:
            image.extract()
        else:
            image.attrs["src"] = absolute(source)


def _tidy_links(root: Element, absolute: Callable[[str], str], keep_targets: bool) -> None:
    for link in root.select("a[href]"):
        href, text = link.attr("href") or "", link.text
        is_sign = not text.strip(_PERMALINK_SIGNS) and not text.isspace()
        if "#" in href and is_sign and link.select_one("img") is None:
            link.extract()
            continue
        if (
            type(after := link.next_sibling) is Element
            and after.tag == "a"
            and link.closest("pre,code") is None
        ):
            link.insert_after(Text(" "))  # tabs and menus are set apart by their style alone
        if (
            not keep_targets
            or (url := absolute(href))[:11].lower().startswith(("javascript:", "vbscript:", "data:"))
            or (not text.strip() and link.select_one("img") is None)
        ):
            link.tag = "span"
        else:
            link.attrs["href"] = url


def _unlink_headings(root: Element) -> None:
    """A heading that is wholly a link to itself is just a heading."""
    for heading in root.select(_HEADINGS):
        link = heading.select_one('a[href^="#"]')
        if link is not None and link.text.strip() == heading.text.strip(_PERMALINK_SIGNS):
            link.tag = "span"


def _without_html(found: re.Match[str]) -> str:
    """A match of `_CODE_OR_HTML` as plain Markdown."""
    if found["tag"] is None:
        return "\xa0" if found[0] == "&#160;" else found[0]
    inner = _CODE_OR_HTML.sub(_without_html, found["inner"])
    text = inner.strip()
    beside = found.string[found.start() - 1 : found.start()] + found.string[found.end() : found.end() + 1]
    if not text or "*" in text + beside or any(map(str.isalnum, beside)):
        return inner  # asterisks would not be read as emphasis here
    mark = "**" if found["tag"] == "strong" else "*"
    return inner.replace(text, f"{mark}{text}{mark}", 1)


def markdown(
    element: Element, absolute: Callable[[str], str], links: bool = True, images: bool = True
) -> str:
    """`element` and all that it holds. `absolute` makes the address of each link and image absolute."""
    root = copy.copy(element)
    tidy_code(root, element)
    apply_reading_rules(root.remove(_UNSEEN))
    root.strip_tags(_NESTED_EMPHASIS)
    if root.tag == "noscript":
        root.tag = "div"  # it was asked for
    elif root.tag == "body":
        show_fallback(root)
    if root.tag not in _CONTAINERS:
        # Selectors find only what is below the root. Containers are spared this, as it is a slow second copy.
        root = root.wrap(Element("div"))
    if images:
        _tidy_images(root, absolute)
    else:
        root.remove("img,noscript")
    _unlink_headings(root)
    _tidy_links(root, absolute, links)
    for control in root.select(_CONTROLS):
        control.insert_before(Text(" "))
        control.insert_after(Text(" "))
    for block in list(root.iter_elements(_RUN_TOGETHER)):
        block.tag = "div"
    for block in root.select(f"li,{_HEADINGS}"):
        if not block.text.strip() and block.select_one("img") is None:
            block.extract()
    tidy_tables(root)
    text = root.to_markdown(_options() if root.select_one("table") else None)
    if "&#160;" in text or "</" in text:
        text = _CODE_OR_HTML.sub(_without_html, text)
    return text
