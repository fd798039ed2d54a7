"""The price in the data of a page's scripts, for shops that draw it in the browser."""

from __future__ import annotations

import re
from typing import Any

from bombyx.html.extraction.currencies import code_of
from bombyx.html.extraction.offers import Offer, number
from bombyx.html.extraction.shown import likeness
from bombyx.html.page import Page
from bombyx.html.scripts.data import script_data
from bombyx.html.values.numbers import CURRENCY

_NAMES = ("name", "title", "productName", "productTitle", "product_name", "product_title", "displayName")
_PRICE = re.compile(
    r"(?i)(?:formatted_?)?(?:(?:current|sale|selling|final|min|minVariant)_?)?price(?:s|_?range|_?info)?"
)
_INSIDE_PRICE = re.compile(r"(?i)amount|value|current|formatted")
_WAY_TO_PRICE = frozenset({"variants", "selectedVariant", "offers", "pricing", "edges", "node", "nodes"})
_IN_WHOLE_UNITS = re.compile(rf"\d[.,]\d\d?$|^{CURRENCY} ?\d|\d ?{CURRENCY}$")
"""A bare 1999 may be in cents, so only an amount with a fraction or a currency's sign is believed."""
_DEPTH = 6


def in_scripts(page: Page, title: str) -> Offer | None:
    """The lowest price of the objects that bear the page's title."""
    data = script_data(page.document)[0]
    data.pop("json_ld", None)
    found: list[Offer] = []
    waiting: list[Any] = [data]
    seen: set[int] = set()
    for value in waiting:
        if id(value) in seen:
            continue
        seen.add(id(value))
        if type(value) is dict and (_is_named(value, title) or _is_named(value.get("product"), title)):
            found += _offers(value, page.language)
        members = value.values() if type(value) is dict else value
        waiting += [member for member in members if type(member) in (dict, list)]
    return min(found, key=lambda offer: offer.price or 0, default=None)


def _is_named(value: Any, title: str) -> bool:
    names = map(value.get, _NAMES) if type(value) is dict else ()
    return any(type(name) is str and len(name) < 300 and likeness(name, title) > 0.85 for name in names)


def _offers(value: Any, language: str, in_price: bool = False, depth: int = 0) -> list[Offer]:
    """The prices that an object holds as its own or its variants'."""
    if depth > _DEPTH or type(value) not in (dict, list):
        return []
    if type(value) is list:
        return [offer for member in value for offer in _offers(member, language, in_price, depth + 1)]
    found = []
    for key, member in value.items():
        is_price = bool(_PRICE.fullmatch(key) or (in_price and _INSIDE_PRICE.fullmatch(key)))
        if is_price and type(member) in (str, float):
            if _IN_WHOLE_UNITS.search(str(member)) and (price := number(member, language)):
                currency = code_of(str(value.get("currencyCode") or value.get("currency") or ""))
                found.append(Offer(price, currency=currency))
        elif is_price or key in _WAY_TO_PRICE:
            found += _offers(member, language, is_price, depth + 1)
    return found
