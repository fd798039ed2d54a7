"""How many rows a page says that its list has."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from turbohtml import Element

from bombyx.html.page import Page

_N = r"(\d{1,3}(?:[,.\u202f\xa0]\d{3})+|\d+)"
_OF_WORDS = ("of", "von", "sur", "de", "di", "van", "av", "af", "z", "из")
_OF = f"(?:(?:out )?{'|'.join(_OF_WORDS)})"
_THINGS = (
    r"(?:results?|items|products|entries|records|rows|listings|jobs|ergebnisse|treffer|résultats|resultados)"
)
_OF_A_NUMBER = [re.compile(rf"{word} \d") for word in _OF_WORDS]
"""One pattern for each, since a fixed start is much the quickest to search for."""
_MAY_BE_ALL = re.compile(rf" (?<=\d ){_THINGS}", re.I)
_RANGE = re.compile(
    rf"(?<![\d.,:/-]){_N} ?(?:[-–—]|to|bis|à|a) ?{_N} (?:[^\W\d]+ )?\(?{_OF} {_N}(?![\d+%]|[.,]\d| ?(?:[kK]|pages)\b)",
    re.I,
)
_SOME = re.compile(
    rf"(?:showing|viewed|displaying) {_N} (?:[^\W\d]+ )?{_OF} {_N}(?![\d+]|[.,]\d)|{_N} {_OF} {_N} {_THINGS}\b",
    re.I,
)
_ALL = re.compile(
    rf"\W*(?:showing all |found |we found |total:? )?{_N} {_THINGS}(?: found| in total| for .*)?\W*", re.I
)
_ASIDE = (
    "a, label, button, option, nav, aside, footer, template, [hidden], [class*=cart i], [class*=basket i]"
)


class Total(NamedTuple):
    """What a page states of its list."""

    rows: int
    before: int | None = None
    """How many are on earlier pages, where it says so."""
    here: int | None = None
    """How many are on this page, where it says so."""


def _count(digits: str) -> int:
    return int(re.sub(r"\D", "", digits)[:15])


def of_grid(grid: Element, rows: int) -> Total | None:
    """What `aria-rowcount` says, less the rows of the heading, which it counts too, if `rows` are its rows."""
    if not (stated := grid.attr("aria-rowcount") or "").isdecimal():
        return None
    headings = grid.select("[role=row]:has([role=columnheader]), thead tr, tr:has(th):not(:has(td))")
    heading, shown = (
        len({row.attr("aria-rowindex") or row for row in some})
        for some in (headings, grid.select("[role=row], tr"))
    )
    # Group headings count as its rows too, so a grid that is all there is whole.
    return (
        Total(_count(stated) - heading)
        if shown < _count(stated) and rows >= 0.8 * (shown - heading)
        else None
    )


def in_text(page: Page, rows: int | None, loosely: bool) -> Total | None:
    """From "Showing 1-10 of 87", if that is about as many as the page's `rows`, and so is said of them.

    With `loosely`, also from "87 results", if the page has one such text.
    """
    places = [found.start() for word in _OF_A_NUMBER for found in word.finditer(page.words)]
    stated = []
    for found in _around(places, _RANGE, page.words):
        first, last, total = map(_count, found.groups())
        if 0 < first <= last <= total:
            stated.append(Total(total, first - 1, last - first + 1))
    for found in () if stated else _around(places, _SOME, page.words):
        here, total = map(_count, filter(None, found.groups()))
        if here <= total:
            stated.append(Total(total, None, here))
    if stated or not loosely:
        fitting = {each for each in stated if rows is None or 0.8 * rows <= (each.here or 0) <= 1.2 * rows}
        return fitting.pop() if len(fitting) == 1 else None
    if rows is None or not _MAY_BE_ALL.search(page.words):
        return None
    short = (node for node in page.document.select("body :not(:has(div, p, li))") if len(node.text) < 120)
    texts = ((node, _ALL.fullmatch(" ".join(node.text.split()))) for node in short)
    counts = {
        _count(found[1])
        for node, found in texts
        if found and not (node.closest(_ASIDE) or node.select_one(_ASIDE))
    }
    return Total(counts.pop()) if len(counts) == 1 else None


def _around(places: list[int], pattern: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    """The pattern's matches that cover one of these places."""
    for place in places:
        found = pattern.finditer(text, text.rfind(" ", 0, max(0, place - 40)) + 1, place + 60)
        yield from (each for each in found if each.start() < place < each.end())
