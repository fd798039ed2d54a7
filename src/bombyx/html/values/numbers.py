"""The number that a person reads in a text."""

from __future__ import annotations

import re
import unicodedata
from decimal import Decimal
from functools import lru_cache

_POINT_LANGUAGES = re.compile(
    r"$|(?:en|ja|zh|ko|he|th|hi|ms|tl|fil|ar|bn|ta|te|ur|sw|ga|cy|mt|(?:de|it)-(?:ch|li)|es-(?:mx|us|pr|do|gt|pe))\b"
)
"""The languages whose decimal mark is a point. A page that names none is taken for one of them."""

_THOUSANDTHS = "KWD|KD|BHD|BD|OMR|JOD|JD|TND|LYD|د\\.ك"
_NO_CENTS = "IDR|Rp|VND|CLP|COP|HUF|Ft|ISK|JPY|KRW|[₫đ¥円₩원]"
_CODES = "USD|EUR|GBP|CAD|AUD|NZD|CHF|SEK|NOK|DKK|PLN|CZK|RON|RUB|UAH|TRY|INR|PKR|CNY|HKD|SGD|MYR|THB|PHP"
CURRENCY = (
    rf"(?:[A-Z]{{0,3}}[$£€¢₠-₿฿元]|(?:{_CODES}|AED|SAR|ZAR|BRL|MXN|ARS|{_THOUSANDTHS}|{_NO_CENTS}"
    r"|R[sM]|[kK]r|zł|Kč|TL|lei|руб|грн|лв|[Ee]uros?)\.?)"
)
_CURRENCY_BEFORE = re.compile(rf"(?<![A-Za-z])({CURRENCY}) ?[-−]?$")
_CURRENCY_AFTER = re.compile(rf"(?:[.,][-–—])? ?({CURRENCY})(?![A-Za-z]| ?\d)")

_SCALES = {
    word: 10**power
    for power, words in {
        3: "k thousand tsd tausend tys тыс 千 천",
        4: "万 萬 만",
        5: "lakh lakhs lac",
        6: "mn million millions millionen mio mln miljoen millón millones milhão milhões milioni млн 百万",
        7: "crore crores 千万",
        8: "億 亿 억",
        9: "bn billion mrd milliarde milliarden milliard milliards mld miljard miliardi bilhão bilhões млрд",
        12: "tn trillion 兆",
    }.items()
    for word in words.split()
}
_LETTER_SCALES = {"m": 10**6, "b": 10**9, "t": 10**12}
"""After money these are scales. Elsewhere they may be metres, bytes or tonnes."""
_SCALE = re.compile(r" ?([百千]万|[千万萬億亿兆천만억]|[^\W\d_]+)\.?")
_OTHER_SCALE = re.compile(
    r"(?i)(?:mi|mil|md|mds|cr|mm|l|hundred|dozen|(?:mil+[ijhó]|bil+[ijhó]|тыся|милл)\w+)"
)

_DIGITS = r"\d+(?:[.,]\d+)*"
_NUMBER = re.compile(rf"(?<![\d.,])\d{{1,3}}(?:[ '’]\d{{3}}(?!\d))+(?:[.,]\d+)?|{_DIGITS}|(?<![\w.])\.\d+")
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:(?:\.\d{3})+|(?:,\d{3})+|(?:,\d\d)+,\d{3})")
"""Digits that one mark parts into thousands, or into lakhs."""
_RAISED_CENTS = re.compile(r"(?<=\d)[.,]?\^[.,]?(?=\d\d(?!\d))")
_SCIENTIFIC = re.compile(r"-?\d(?:\.\d+)?[eE][-+]?\d{1,2}")
_MINUS = re.compile(rf"(?:^[-−–] ?|[\s(:=][-−–]|− )(?:{CURRENCY} ?)?$|{CURRENCY} ?[-−]$")
_ASIDE = re.compile(
    r"\([^()]*\)|\[[^\[\]]*\]|(?<=\d)(?: ?/ ?(?:5|10|100)(?:\.0)?(?![\d/])| (?:out )?of \d.*)"
)
"""What a person reads past: brackets, and the top of a scale."""
_JOINED = re.compile(r"[\^⁄:]|\.\d| ?[-–—~〜] ?\D{0,4}\d| (?:to|bis|à) \D{0,4}\d")
"""What makes the number before it a part of something else: a power, a fraction, a time or a range."""
_JOINED_BEFORE = re.compile(r"\d(?:[\^⁄:/千万萬億亿만억]| ?(?:[-–—~〜]|to|bis|à) ?)$")
_FREE = re.compile(r"(?i)(?:free|gratis|gratuit|kostenlos)!?")


@lru_cache(maxsize=4096)
def number_in(text: str, language: str = "") -> int | float | None:
    """The number in a text such as "£1,003.25", "1.250,00 €", "-3.5%" or "$1.2m".

    It is None if there is none, or several that a person would have to choose from.
    `language` is the page's, as in "de-AT". It settles whether "1.250" is near one or over a thousand.
    """
    if _SCIENTIFIC.fullmatch(text):
        return float(text)
    text = text[:500]
    if (
        not text.isascii()
    ):  # full-width digits become plain ones; ½ and ² must not join the number before them
        text = re.sub("(?<=\\d)(?=[²³¹⁰-⁹])|(?=[¼-¾⅐-⅞])", "^", text).replace("٫", ".").replace("٬", ",")
        text = unicodedata.normalize("NFKC", text)
    text = " ".join(text.split())
    if "^" in text and re.search(CURRENCY, text):
        text = _RAISED_CENTS.sub(".", text)
    if found := _candidates(_ASIDE.sub(" ", text)) or _candidates(text):
        language = language.lower().replace("_", "-")
        money = [each for each in found if each.currency]
        values = {each.value(language) for each in money or found}
        return values.pop() if len(values) == 1 else None
    return 0 if _FREE.fullmatch(text) else None


def _candidates(text: str) -> list[_Written]:
    found = (_Written(match) for match in _NUMBER.finditer(text))
    # The digits of a name, as in "A4" or "m2", are no number.
    return [each for each in found if each.currency or not re.search(r"[A-Za-z]\^?$", each.before[-2:])]


class _Written:
    """One run of digits, and what stands around it."""

    def __init__(self, match: re.Match[str]) -> None:
        self.digits, self.before = match[0], match.string[max(0, match.start() - 12) : match.start()]
        self.after = rest = match.string[match.end() :]
        self.word = ""
        """The word after the digits, which may be a scale."""
        if word := _SCALE.match(rest):
            self.word = word[1]
            rest = rest[word.end() :] if self.word.lower() in (*_SCALES, *_LETTER_SCALES) else rest
        self.leading = _CURRENCY_BEFORE.search(self.before)
        currency = self.leading or _CURRENCY_AFTER.match(rest)
        self.currency = currency[1] if currency else ""

    def value(self, language: str) -> int | float | None:
        is_in_brackets = self.currency and "(" in self.before[-5:] and self.after[:1] == ")"  # a loss, or not
        if is_in_brackets or _JOINED.match(self.after) or _JOINED_BEFORE.search(self.before):
            return None
        scale, amount = self._scale(language), self._amount(language)
        if scale is None or amount is None:
            return None
        if _MINUS.search(self.before):
            amount = amount.copy_negate()
        if scale > 1:
            amount *= scale
            return int(amount) if amount % 1 == 0 else float(amount)
        return int(amount) if amount.as_tuple().exponent == 0 else float(amount)

    def _scale(self, language: str) -> int | None:
        word, is_attached = self.word.lower(), self.after[:1] != " "
        if word in _LETTER_SCALES:
            if self.currency or (is_attached and self.word in "MB"):
                return _LETTER_SCALES[word]
            return None if word == "m" and (is_attached or self.word == "M") else 1
        if word in _SCALES:
            is_long_scale = word in ("billion", "trillion") and language[:2] not in ("", "en")
            is_compound = re.match(r" ?\w\d", self.after)  # as in 3万5000
            return None if is_long_scale or is_compound else _SCALES[word]
        is_unit = word in ("mi", "mm", "l") and not self.currency
        return None if _OTHER_SCALE.fullmatch(word) and not is_unit else 1

    def _amount(self, language: str) -> Decimal | None:
        digits = re.sub("[ '’]", "", self.digits)
        whole, *rest = re.split("[.,]", digits)
        if not rest:
            return Decimal(whole)
        mark = digits[-len(rest[-1]) - 1]
        if len(rest) > 1:
            if digits.count(mark) > 1:
                return Decimal(whole + "".join(rest)) if _GROUPED.fullmatch(digits) else None
            whole, _, places = digits.rpartition(mark)
            return Decimal(f"{re.sub('[.,]', '', whole)}.{places}") if _GROUPED.fullmatch(whole) else None
        is_fraction = not _GROUPED.fullmatch(digits) or self._is_decimal_mark(mark, language)
        return None if is_fraction is None else Decimal(digits.replace(mark, "." if is_fraction else ""))

    def _is_decimal_mark(self, mark: str, language: str) -> bool | None:
        """Whether the one mark before three digits is a decimal mark. None if nothing tells."""
        by_language = bool(_POINT_LANGUAGES.match(language)) == (mark == ".")
        if not self.currency or self.word.lower() in _SCALES or re.match(_THOUSANDTHS, self.currency):
            return by_language
        # Fuel and shares have three places. Those who write a point put the currency first.
        if not by_language or re.match(_NO_CENTS, self.currency) or bool(self.leading) != (mark == "."):
            return False
        return True if language or self.currency[-1] in "$£" else None
