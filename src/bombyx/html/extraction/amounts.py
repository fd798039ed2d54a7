"""The amounts of money in a page's text, however its markup cuts them up."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from turbohtml import Element

from bombyx.html.extraction.currencies import SIGN, code_of, codes_of
from bombyx.html.extraction.offers import Offer
from bombyx.html.extraction.shown import Shown
from bombyx.html.values.numbers import number_in

_MOST = 80
"""Only so many amounts are read, the nearest to the headline."""

# A line break is the edge of an element, and shops give the sign, the whole and the cents one each.
_NUMBER = re.compile(
    r"\d(?<![\d.,]\d)(?:\d{0,2}(?:(?:,\d\d){0,3}[.,'’ ]\d{3}(?!\d)){1,4}|\d{0,9})"
    r"(?:\n?[.,]\n?\d{1,3}(?!\d)|[.,][-–]|(?P<cents>\n\d\d)(?![^\n]{3}))?"
)
_SIGN_BEFORE = re.compile(rf"(?<![A-Za-z])({SIGN}|R)\.?\s?\Z")
_SIGN_AFTER = re.compile(rf"\s?({SIGN})(?![A-Za-z])")
_SIGN_OF_NEXT = re.compile(rf"\n(?:{SIGN})\s?\d|\s(?:{SIGN})\d")
_SIGN_AS_MARK = re.compile(r"\n?(€)\n?(\d\d)(?![^\n])")
"""As in France's 12€99."""
_CENTS = frozenset({"sup", "cents", "cent", "fraction", "decimal", "decimals"})


@dataclass
class Amount:
    """An amount of money at one place in the page's text, and what `prices` makes of it."""

    value: int | float
    sign: str
    start: int
    end: int
    element: Element
    weight: float = 0.0
    words_around: int = 0
    """How many other characters its line has."""
    is_old: bool = False
    """It is crossed out, or called a former price."""
    is_fee: bool = False
    """It is a saving, an instalment, a threshold or the price of a unit."""
    is_neighbours: bool = False
    peers: int = 1
    """How many different amounts stand in boxes like this one's, as in a list of products."""

    @property
    def is_other(self) -> bool:
        return self.is_fee or self.is_neighbours

    def may_be_in(self, currency: str | None) -> bool:
        return not (currency and self.sign) or currency in codes_of(self.sign)

    def agrees_with(self, offer: Offer) -> bool:
        return self.value == offer.price and self.may_be_in(offer.currency)


def amounts(shown: Shown, language: str) -> list[Amount]:
    """The amounts above zero, in reading order."""
    nearest = sorted(_written(shown), key=lambda each: abs(each[0] - shown.top))[:_MOST]
    return [
        Amount(value, sign, start, end, shown.elements[shown.line_at(digits_at)])
        for start, end, digits_at, sign, text in sorted(nearest)
        if (value := number_in(text, language))
    ]


def _written(shown: Shown) -> Iterator[tuple[int, int, int, str, str]]:
    """Each number that has a currency, or stands alone as a price: its span, first digit, sign and plain form."""
    text, taken = shown.text, 0
    for number in _NUMBER.finditer(text):
        (start, end), digits = number.span(), number[0]
        if start < taken:
            continue
        line = shown.line_at(start)
        if number["cents"] and _are_cents(shown, line + 1):
            digits = digits.replace("\n", "^")
        elif number["cents"]:
            digits, end = digits[:-3], end - 3
        digits = digits.replace("\n", "")
        before = _SIGN_BEFORE.search(text, max(start - 6, taken), start)
        after = None if _SIGN_OF_NEXT.match(text, end) else _SIGN_AFTER.match(text, end)
        if before:
            is_code = after and after[1] != before[1] and after[1] in codes_of(before[1])  # as in "$40 CAD"
            sign, taken = (after[1], after.end()) if after and is_code else (before[1], end)
            yield before.start(), taken, start, sign, f"{before[1]} {digits}"
        elif re.match("[A-Za-z]", text[start - 1 : start]):
            continue
        elif (mark := _SIGN_AS_MARK.match(text, end)) and _is_raised(shown, mark):
            yield start, (taken := mark.end()), start, mark[1], f"{digits}^{mark[2]} {mark[1]}"
        elif after:
            yield start, (taken := after.end()), start, after[1], f"{digits} {code_of(after[1]) or after[1]}"
        elif (
            digits == shown.lines[line]
            and not digits.isdigit()
            and "price" in shown.names(shown.elements[line])
        ):
            yield start, (taken := end), start, "", digits


def _is_raised(shown: Shown, mark: re.Match[str]) -> bool:
    return "\n" not in mark[0] or _are_cents(shown, shown.line_at(mark.start(2)))


def _are_cents(shown: Shown, line: int) -> bool:
    """Whether the two digits on this line belong to the number that ends the line before."""
    element, whole = shown.elements[line], shown.elements[line - 1]
    if not shown.names(element).isdisjoint(_CENTS):
        return True
    return element.parent == whole and element.tag in ("span", "small") and len(whole.text.strip()) < 16
