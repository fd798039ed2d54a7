"""The link from a page of a list to the next one."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, islice

from turbohtml import Element, Node, Text

from bombyx.base import urls
from bombyx.html.page import Page

_NEXT_WORD = (
    "next|older|weiter|nächste|ältere|suivante?s?|siguientes?|próxim[ao]|seguinte|successiv[ao]|avanti|volgende"
    "|nästa|næste|neste|seuraava|następna|další|sonraki|далее|впер[её]д|следующая|次へ|次のページ|下一?[页頁]|다음"
)
_LIST_WORD = (
    r"(?:pages?|página|pagina|seite|strona|страница|posts|entries|articles|beiträge|results|items|\d+)"
)
_NEXT = re.compile(
    rf"\W*(?:go to |view |see |zur )?(?:the )?(?:{_LIST_WORD} )?(?:{_NEXT_WORD})n?(?:[ ,]*{_LIST_WORD}){{0,2}}\W*",
    re.I,
)
_MORE = re.compile(r"(?i)\W*(?:(?:load|show|view|see) )?(?:\d+ )?more(?: \w+)?\W*")
_BACK = re.compile(r"(?i)prev|newer|first|last")
_ARROWS = ("›", ">", "→", "❯", "⟩", "▶", "»", ">>")
"""The double ones come last, since beside a single one they lead to the last page."""
_NUMBER = re.compile(r"(?i)\W*(?:(?:go to )?(?:page|seite) )?(\d{1,5})\W*")
_PAGED = re.compile(
    r"(?i)page|[?&](?:p|pg|\w*start|\w*offset|after|before|_?next|cursor|from|skip|n)=|\d(?:/|\.\w+)?$"
)
_PLACE = re.compile(
    r"(?i)(?:[?&](?:\w*_)?(?:page[a-z_]{0,7}(?<!size)(?<!per_page)|p|pg|seite)=|/(?:page|seite)[/_-]?|/index)(\d+)"
    r"|[?&](?:start|offset|skip|from)=(\d+)"
)
_PAGER = "[class*=pagin i], [class*=pager i], [class*=paging i], [class*=page-n i], [aria-label*=pagin i]"
_NOT_PAGES = ", ".join(f"[class*={name} i]" for name in ("carousel", "slider", "slick", "swiper", "calendar"))
_ABOUT_OTHERS = re.compile(r"(?i)month|year|day|week|thread|topic|post\b|article|gallery|chapter")
_NEXT_NAME = re.compile(r"(?<![a-zA-Z])[Nn]ext(?![a-z])|[a-z]Next")
_OFF = "[disabled], [aria-disabled=true], .disabled, [class*=-disabled], template *"
_CURRENT = (
    "[aria-current]:not([aria-current=false]), [class*=current i], [class*=selected i], strong, b, "
    "[class*=active i]:not([class*=inactive i], [class*=':active'], [class*='active:'])"
)
_LABELLED = {"aria-label": "a[aria-label], a > [aria-label]", "title": "a[title]", "alt": "a > [alt*=next i]"}
_TARGETS = ("href", "data-href", "data-url", "data-next", "data-next-url")


def place_in_list(url: str) -> int | None:
    """The page number or the offset that a URL seems to hold. An offset has 1 added, so each starts by 1."""
    found = _PLACE.search(url)
    return None if found is None else int(found[1][:9]) if found[1] else int(found[2][:9]) + 1


def next_link(page: Page) -> tuple[Element, str] | None:
    """The element that leads to the next page, and that page's URL."""
    here, host = page.url.partition("#")[0], urls.host_of(page.url).removeprefix("www.")
    place = place_in_list(here)
    for nodes in _candidates(page):
        found: dict[str, Element] = {}
        for node in nodes:
            href = next(filter(None, map(node.attr, _TARGETS)), "")
            url = urls.usable(page.urljoin(href).partition("#")[0]) if href else None
            if (
                url
                and url.removesuffix("?") != here
                and urls.host_of(url).removeprefix("www.") == host
                and not _is_off(node)
            ):
                there = place_in_list(url)
                if place is None or there is None or there > place or node.attr("rel"):
                    found.setdefault(url, node)
        # Several are the pagers of several lists, or each row's own "more".
        if (
            len(found := {url: node for url, node in found.items() if len(found) < 2 or node.closest(_PAGER)})
            == 1
        ):
            url, node = found.popitem()
            return node, url
    return None


def next_button(page: Page) -> tuple[Element, bool] | None:
    """A control that brings more of the list by a script; and whether it adds to the page, as "Load more" does."""
    for node in page.document.select(
        "button, [role=button], a:not([href]), a[href^='#'], a[href^=javascript]"
    ):
        for label in filter(_meaning, _labels(node)):
            adds = re.match(r"(?i)\W*load more|\W*(?:show|view) more (?:results|products|items|posts)", label)
            if (
                adds or (_NEXT.fullmatch(label) and (node.closest(_PAGER) or "page" in label.lower()))
            ) and not (_is_off(node) or node.closest(f"{_NOT_PAGES}, [hidden]")):
                return node, bool(adds)
    return None


def _is_off(node: Element) -> bool:
    return node.matches(_OFF) or (type(parent := node.parent) is Element and parent.matches(_OFF))


@lru_cache(maxsize=4096)
def _meaning(label: str) -> str | int | None:
    """ "next", "more", an arrow, or a page's number. Menus repeat on every page, so most labels are known."""
    label = " ".join(label.split())
    if number := _NUMBER.fullmatch(label):
        return int(number[1])
    return (
        "next"
        if _NEXT.fullmatch(label)
        else "more"
        if _MORE.fullmatch(label)
        else label
        if label in _ARROWS
        else None
    )


def _labels(node: Element) -> list[str]:
    said = (node.text, node.attr("aria-label"), node.attr("title"))
    return [" ".join(text.split()) for text in said if text and len(text) < 400]


def _candidates(page: Page) -> Iterator[list[Element]]:
    """For each way in which pages mark the link, surest first, the elements so marked."""
    document = page.document
    yield document.select("link[rel~=next i]")
    yield document.select("a[rel~=next i]")
    links = document.select("a[href], button:is([data-href], [data-url], [data-next], [data-next-url])")
    meant = [
        (said, node) for node in links if len(text := node.text.strip()) < 200 and (said := _meaning(text))
    ]
    for name, selector in _LABELLED.items():
        for node in document.select(selector):
            if said := _meaning((node.attr(name) or "")[:200]):
                meant.append((said, node.closest("a") or node))
    yield _of_pages([node for said, node in meant if said == "next"])
    yield _of_pages(
        [node for said, node in meant if type(said) is int and _follows_the_current(node, said, page)]
    )
    named = document.select("[class*=next i], [id*=next i]")
    linked = (link for node in named for link in (node, *node) if type(link) is Element and link.tag == "a")
    yield _of_pages([node for node in linked if _is_named_next(node)])
    paged = [
        (said, node)
        for said, node in meant
        if type(said) is str and _PAGED.search(node.attr("href") or "page")
    ]
    for arrow in _ARROWS if paged else ():
        yield _of_pages([node for said, node in paged if said == arrow])
    yield [node for said, node in paged if said == "more" and _leads_on(node, page.url)]


def _of_pages(nodes: list[Element]) -> list[Element]:
    return [node for node in nodes if node.closest(_PAGER) or not node.closest(_NOT_PAGES)]


def _is_named_next(node: Element) -> bool:
    holder = node.parent.attr("class") if type(node.parent) is Element else None
    names = " ".join(filter(None, (node.attr("class"), node.attr("id"), holder))).split()
    is_named = any(
        _NEXT_NAME.search(name) and not (_ABOUT_OTHERS.search(name) or _BACK.search(name)) for name in names
    )
    return is_named and len(node.text.strip()) < 30 and not any(map(_BACK.search, _labels(node)))


def _leads_on(node: Element, url: str) -> bool:
    """Whether a "more" link goes on with this list, and not to a row's own page or to another list."""
    href = next(filter(None, map(node.attr, _TARGETS)), "")
    path = (urls.join(url, href) or "").partition("?")[0]
    return path == url.partition("?")[0] or bool(re.search(r"/page/\d", path))


def _follows_the_current(link: Element, number: int, page: Page) -> bool:
    """Whether this is the page number after the present one: that of the URL, or one that is marked or no link."""
    href = link.attr("href") or ""
    before = _before(link)
    if before is None or re.findall(r"\d+", before.text)[-1:] != [str(number - 1)]:
        return False
    if type(before) is Element:
        inner = before if before.tag == "a" else before.select_one("a")
        target = inner.attr("href") if inner is not None else None
        if target and page.urljoin(target).partition("#")[0] != page.url.partition("#")[0]:
            # A router that ignores the query, as Vue's does, marks every link of the pager as the current one.
            is_marked = _is_current(before) and not _is_current(link)
            return is_marked or place_in_list(href) == number == (place_in_list(page.url) or 1) + 1
    if link.closest(_PAGER) or place_in_list(href):
        return True
    # Sizes, days and years stand in rows too.
    is_filter = re.search(r"(?i)size|rating|star|bed|room|qty|quantity|week|day", href)
    return not is_filter and (number == 2 or (number < 1900 and bool(re.search(r"\d\D*$", page.url[-20:]))))


def _is_current(node: Element) -> bool:
    return node.matches(_CURRENT) or node.select_one(_CURRENT) is not None


def _before(node: Node) -> Node | None:
    """What stands before a link in its row, past any separators, if that is short."""
    for holder in islice(chain([node], node.ancestors), 3):
        for sibling in islice(holder.previous_siblings, 6):
            if type(sibling) in (Element, Text) and re.search(r"\w", text := sibling.text):
                return sibling if len(" ".join(text.split())) < 45 else None
    return None


def identity(row: Element) -> str:
    """A row's text, and its first link or picture."""
    link = row if row.tag == "a" else row.select_one("a, img")
    return row.text if link is None else row.text + (link.attr("href") or link.attr("src") or "")


def without_pager(page: Page, link: Element | None) -> str:
    """What the page shows and links to, but for its pager and its number. Two pages with the same are one."""
    body = page.document.select_one("body") or page.document.root
    if body is None:
        return ""
    pager = link
    while pager is not None and type(outer := pager.parent) is Element and outer != body:
        if re.sub(rf"(?i){_NEXT_WORD}|previous|newer|first|last|page|of|[\W\d]", "", outer.text[:500]):
            break
        pager = outer
    text, own = page.words, set()
    if pager is not None:
        text = "".join(text.rsplit(" ".join(pager.to_text().split()) or "\0", 1))
        own = {node.attr("href") for node in pager.iter_elements("a", True)}
    # Links that sort or filter the list often carry the page's number.
    links = [
        href
        for node in body.iter_elements("a")
        if (href := node.attr("href")) and "?" not in href and "/page" not in href and href not in own
    ]
    pictures = [node.attr("src") or "" for node in body.iter_elements("img")]
    return " ".join([re.sub(r"[Pp]age \d+", "", text), *links, *pictures])
