"""The date that a person reads in a text. dateparser knows each language's months, and its order of day and month."""

from __future__ import annotations

import re
import unicodedata
from contextlib import suppress
from datetime import date, datetime, time
from functools import lru_cache
from typing import Any

_COMMON_LANGUAGES = ["en", "de", "fr", "es", "it", "pt", "nl", "ru"]
"""What is tried on a page that names no language."""

_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|er|º|°|o|\.)?"
_NAME = r"(?P<name>[^\s\d.,/-]{3,})\.?"
_YEAR = r"(?P<year>[12]\d{3})"
_FORMS = [
    re.compile(rf"(?<![\d.]){form}(?!\d)", re.I)
    for form in (
        rf"{_YEAR} ?[-/.年년] ?(?P<month>\d\d?) ?[-/.月월] ?(?P<day>\d\d?)[日일]?",
        rf"{_DAY}[ /-]?(?:de |of )?{_NAME},?[ /-]?(?:del? )?{_YEAR}",
        rf"\b{_NAME} {_DAY}(?:, ?| ){_YEAR}",
        rf"{_YEAR}\.?[ -]{_NAME}[ -]{_DAY}",
        rf"(?P<day>\d\d?) tháng (?P<month>\d\d?),? (?:năm )?{_YEAR}",
        r"(?P<first>\d\d?)(?P<mark>[-/]|\. ?)(?P<second>\d\d?)(?P=mark)(?P<year>[12]\d{3}|\d\d(?![.:]\d))",
    )
]
_RANGE = re.compile(r"\d(?:st|nd|rd|th|\.)?(?: [^\W\d]+\.?)? ?(?:[-–—&]|to|bis|au|and) ?$")
_TIME = re.compile(
    r"(?:T|[^\d]{1,8})(\d\d?):(\d\d)(?::(\d\d)(?:\.\d+)?)?(?: ?([ap])\.?m\b\.?)?"
    r"(?: ?(Z\b|(?:UTC|GMT)(?![+-])|(?:UTC|GMT)?[+-]\d\d:?00|(?:UTC|GMT)?\+\d\d:?(?:30|45)))?",
    re.I,
)


@lru_cache(maxsize=4096)
def date_in(text: str, language: str = "") -> str | None:
    """The date in a text such as "Posted on 3. März 2026", in ISO 8601, with its time and zone if it has them.

    It is None without a day, a month and a year; for several dates; and where day and month cannot be told apart.
    `language` is the page's, as in "en-GB".
    """
    text = " ".join(unicodedata.normalize("NFKC", text[:500]).split())
    language = language.lower().replace("_", "-")
    found: dict[date | None, re.Match[str]] = {}
    for form in _FORMS:
        for match in form.finditer(text):
            month = _month(match["name"].lower(), language) if "name" in form.groupindex else 0
            if month is not None and not any(_overlap(match, other) for other in found.values()):
                found.setdefault(_day(match.groupdict(), month, language), match)
    if len(found) != 1:
        return None
    day, match = found.popitem()
    if day is None or _RANGE.search(text, 0, match.start()):
        return None
    return _with_time(day, text[match.end() :])


def _overlap(one: re.Match[str], other: re.Match[str]) -> bool:
    return one.start() < other.end() and other.start() < one.end()


def _day(parts: dict[str, str], month: int, language: str) -> date | None:
    year = int(parts["year"])
    if "first" in parts:
        first, second = int(parts["first"]), int(parts["second"])
        order = _order(language)
        if len(parts["year"]) == 2:
            if order is None:  # the year may be any of the three
                return None
            year += 2000 if year < 69 else 1900
        if max(first, second) > 12 or first == second:
            month, day = sorted((first, second))
        elif order is None or (order == "MDY" and "." in parts["mark"]):
            return None
        else:
            month, day = (first, second) if order == "MDY" else (second, first)
    else:
        month, day = month or int(parts["month"]), int(parts["day"])
    with suppress(ValueError):
        return date(year, month, day) if year < 2400 else None  # later years are the Buddhist era's
    return None


def _with_time(day: date, rest: str) -> str:
    if clock := _TIME.match(rest):
        hour, minute, second, half, zone = clock.groups("")
        hours = int(hour) % 12 + 12 * (half in "pP") if half else int(hour)
        offset = zone and (re.sub("(?i)UTC|GMT|Z", "", zone) or "Z")
        with suppress(ValueError):
            at = time.fromisoformat(f"{hours:02}:{minute}:{second or '00'}{offset}")
            return datetime.combine(day, at).isoformat()
    return day.isoformat()


def _locale(language: str) -> Any:
    """dateparser's locale for a language tag, or for its first part. None if it has neither."""
    from dateparser.languages.loader import default_loader  # slow to import, and digits often need none

    name, *regions = language.split("-")
    name = {"no": "nb", "iw": "he"}.get(name, name)
    for tag in (*(f"{name}-{region.upper()}" for region in regions), name):
        with suppress(ValueError):
            return default_loader.get_locale(tag)
    return None


@lru_cache(maxsize=64)
def _order(language: str) -> str | None:
    """ "DMY" or "MDY", if the language settles which comes first. English does only with its country."""
    locale = _locale(language) if language else None
    if locale is None or (locale.shortname == "en" and language != "en-us") or language == "es-us":
        return None
    return order if (order := locale.info["date_order"]) in ("DMY", "MDY") else None


@lru_cache(maxsize=1024)
def _month(word: str, language: str) -> int | None:
    """The month that a word names, in the page's language or else in English."""
    from dateparser.date import DateDataParser

    locale = _locale(language) if language else None
    languages = [locale.shortname.partition("-")[0], "en"] if locale else _COMMON_LANGUAGES
    settings = {"STRICT_PARSING": True, "PARSERS": ["absolute-time"]}
    parser = DateDataParser(languages, use_given_order=True, try_previous_locales=False, settings=settings)
    found = parser.get_date_data(f"15 {word} 2001").date_obj
    return found.month if found and (found.day, found.year) == (15, 2001) else None
