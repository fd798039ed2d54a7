"""The name of a column that has no role: a word that a person would use, or none."""

from __future__ import annotations

import re
from collections.abc import Container

from bombyx.html.records import hooks, roles
from bombyx.html.records.outline import words
from bombyx.html.records.parts import Part
from bombyx.html.records.values import PRICE

_BY_TEXT = {
    name: re.compile(pattern, re.I)
    for name, pattern in {
        "rating": r"^(?:rated |rating:? )?\d(?:[.,]\d+)? ?(?:out of \d|/ ?(?:5|10)\b|stars?)|^[★☆]+$",
        "reviews": r"^\(?[\d,.]+k? (?:reviews?|ratings?)\)?$",
        "comments": r"^[\d,.]+k? (?:comments?|repl(?:y|ies))$",
        "rank": r"^#\d+$|^\d+\.$",
        "discount": r"^\(?(?:[-−–] ?\d+ ?%|(?:you )?save \D?\d|\d+ ?% (?:off|savings))",
        "availability": r"^(?:in stock|out of stock|sold out|available)\b",
        "reading_time": r"^\d+ min\w* read$",
        "byline": r"^by \w",
    }.items()
}
_SPELLED_OUT = {
    "addr": "address", "avail": "availability", "bdg": "badge", "cat": "category", "cats": "categories",
    "copy": "description", "dek": "description", "desc": "description", "excerpt": "description",
    "eyebrow": "category", "kicker": "category", "lang": "language", "loc": "location", "mfr": "maker",
    "num": "number", "pos": "position", "qty": "quantity", "rubric": "category", "subcopy": "description",
    "swatch": "color",
}  # fmt: skip
_MEANINGFUL = frozenset(
    """
    address age availability badge brand category city code comments company condition country department
    difficulty discount duration email genre industry language level location maker manufacturer material model
    phone promo rank rating region replies reviews role salary score seller series shipping sku source status stock
    subtitle summary tag tags topic venue vendor views votes weight year
    """.split()  # noqa: SIM905
)
_VAGUE = frozenset({"count", "name", "label", "number", "type", "info", *roles.KNOWN})
_OF_LAYOUT = frozenset(
    """
    additional align alt anchor attribution avatar bar base between blend block body bold bottom box caption card
    cell center class color column component concealed container content dark data default detail details div
    element end entry field first flex footer generic gray grey grid group head header holder hook html icon inner
    item itemprop items large last left light line link links list long low main match medium meta mini module more
    mui muted none normal nowrap offscreen opposite outer pairs panel parent placeholder post pre primary product
    regular relative right root row sans second secondary section select serif short size slot small span stack
    start strong style styles sub test testid text tile top transparent typography underline value visible widget
    wrap wrapper
    """.split()  # noqa: SIM905
)


def name(part: Part, taken: Container[str]) -> str | None:
    """By its label, as in "Weight: 2 kg"; by what its texts look like; or by a class that says what it is."""
    labels = {text.partition(": ")[0] if ": " in text else "" for text in part.texts}
    if part.first.tag == "dd":
        terms = (box.node.xpath("string(preceding-sibling::dt[1])") for box in part.boxes.values())
        labels = set(map(str, terms))
    if len(labels) == 1 and 0 < len(label := re.findall(r"[^\W\d]+", labels.pop().lower())) < 4:
        return "_".join(label)
    if found := next((name for name, pattern in _BY_TEXT.items() if part.reads_as(pattern, 40)), None):
        return found
    if part.reads_as(PRICE, 25):
        return "old_price" if part.is_called(roles.OLD_PRICE, 3) else "other_price"
    for height, named in enumerate(part.lineage(3)):
        for cost, selector in hooks.shared_hooks(list(named.boxes.values()), 3):
            if cost < 3.1 and selector[0] in ".[" and (found := _in_class(selector, taken, not height)):
                return None if found in roles.KNOWN else found
    return None


def _in_class(selector: str, taken: Container[str], is_own: bool) -> str | None:
    said = words(selector.rpartition("=")[2]).split()
    telling = [_SPELLED_OUT.get(word, word) for word in said if word not in _OF_LAYOUT]
    telling = [word for word in telling if _is_a_word(word)]
    if not telling:
        return None
    if telling[-1] in taken or telling[-1] in _VAGUE:
        return "_".join(telling[-2:])
    meaningful = [word for word in telling if word in _MEANINGFUL or word in _SPELLED_OUT.values()]
    # In a long class, an unknown word is more likely the name of a component than of the value.
    is_plain = (is_own or len(said) == 1) and len(said) <= 3 and said[-1] == telling[-1]
    return meaningful[-1] if meaningful else telling[-1] if is_plain else None


def _is_a_word(word: str) -> bool:
    """Abbreviations are short or lack vowels, and run-together names are long."""
    is_shaped = (
        3 < len(word) < 12
        and re.search("[aeiouy]", word)
        and not re.search("[^aeiouy]{5}|text|header|link", word)
    )
    return bool(is_shaped) or word in _MEANINGFUL or word in _SPELLED_OUT.values()
