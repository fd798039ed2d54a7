"""Numbers as pages write them. price-parser finds the amount; this adds what a price never has, such as a sign."""

from __future__ import annotations

import re
from functools import lru_cache

from price_parser import Price

_POINT_LANGUAGES = frozenset({"", "en", "ja", "zh", "ko", "he", "th", "hi", "ms", "tl"})
_RAISED_CENTS = re.compile(r"(?<=\d)[.,]?\^[.,]?(?=\d\d(?!\d))")
_MINUS = re.compile(r"(?:^|[\s(:])(?:[-−–][^\w\s]?|[-−–]?[^\w\s]\s?[-−]|[-−][A-Z]{0,3}[^\w\s]?\s?)$")
_SCALES = {"k": 10**3, "K": 10**3, "M": 10**6, "B": 10**9}
_SCALE = re.compile(r"[kKMB](?!\w)")
_THREE_PLACES = re.compile(r"(\d+)([.,])\d{3}")
_SCIENTIFIC = re.compile(r"-?\d(?:\.\d+)?[eE][-+]?\d{1,2}")


@lru_cache(maxsize=4096)
def number_in(text: str, language: str = "") -> int | float | None:
    """The amount in a text such as "£1,003.25", "1.250,00 €", "-3.5%" or "1.2k views"; None if it has none.

    `language` is the page's, as in "de-AT". It settles whether a bare "1.250" is near one or over a thousand.
    """
    if _SCIENTIFIC.fullmatch(text):
        return float(text)
    text = " ".join(text[:500].replace("’", "").replace("'", "").split())
    if Price.fromstring(text).currency:
        text = _RAISED_CENTS.sub(".", text)
    price = Price.fromstring(text)
    if price.amount is None or ("%" in text and not price.currency):
        price = Price.fromstring(text := text.replace("%", " %").replace("%", "pc"))
    if price.amount is None or price.amount_text is None:
        return None
    amount, (before, _, after) = price.amount, text.partition(price.amount_text)
    if after.startswith("^"):  # a power
        return None
    if (parts := _THREE_PLACES.fullmatch(price.amount_text)) and _is_fraction(
        parts, price.currency, language
    ):
        amount /= 1000
    if scale := _SCALE.match(after):
        amount *= _SCALES[scale[0]]
    if _MINUS.search(before):
        amount = amount.copy_negate()
    return int(amount) if amount.as_tuple().exponent == 0 or (scale and amount % 1 == 0) else float(amount)


def _is_fraction(parts: re.Match[str], currency: str | None, language: str) -> bool:
    """Whether the one mark before three digits is a decimal mark. price-parser never takes it for one."""
    whole, mark = parts.groups()
    if whole.startswith("0") or len(whole) > 3:
        return True
    uses_point = language.lower().replace("_", "-").partition("-")[0] in _POINT_LANGUAGES
    if currency:  # fuel and shares have prices with three places
        return mark == "." and uses_point and currency in ("$", "£", "US$")
    return uses_point == (mark == ".")
