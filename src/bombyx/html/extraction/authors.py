"""Who wrote an article."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from bombyx.html.extraction.declared import Declared, Thing, plain
from bombyx.html.extraction.shown import Shown, likeness, vocabulary, words

_BY_IN = {
    "de": "von|autor(?:in)?:",
    "fr": "par|auteur ?:",
    "es": "por|autora?:",
    "pt": "por|autora?:",
    "it": "di|autore:",
    "nl": "door|auteur:",
    "sv": "av",
    "nb": "av",
    "da": "af",
    "pl": "autor:",
    "ru": "автор:?",
}
_OTHER_ROLE = re.compile(
    r"(?i)(?:review|edit|check|photo|illustrat|image|design|power|sponsor|updat|verifi|approv|translat|sort|filter)"
    r"\w*(?: by)?:?$"
)
_BETWEEN_NAMES = re.compile(r"\s*(?:[,;]|\s(?:and|&|und|et|y|with)\s)\s*(?:and\s)?")
_JOINER = re.compile(r",? ?(?:and|&|und|et|y)?")
_AFTER_NAMES = re.compile(
    r"\s*(?:[|•·(/]|\s[-–—]\s|\s(?:on|in|at|from|is|am|le|el)\s|\b(?:Last )?(?:Updated|Published|Posted)\b|\b\d).*"
)
_PARTICLES = vocabulary("for de del della der den di da dos du la le van von bin al el ter the of")
_NO_NAME = vocabulary(
    """admin administrator webmaster undefined null author authors user unknown anonymous guest by about share follow
    read more view all posts profile bio comments updated published posted written reviewed min home blog subscribe
    contact us our your you how what why january february july september october november december"""
)
_JOB = vocabulary(
    """editor writer director manager founder ceo cto president senior sr specialist expert contributor reporter
    correspondent analyst head lead chief officer engineer consultant professor coach phd md jr inc llc ltd"""
)
_NAMED = frozenset({"author", "authors", "byline", "writer", "contributor", "contributors", "vcard"})
_ELSEWHERE = vocabulary(
    """comment comments related recommended sidebar nav menu testimonial testimonials quote blockquote figcaption
    reviewer reviewed recent popular"""
)
_NOT_THE_NAME = frozenset(
    {"avatar", "role", "job", "position", "bio", "description", "date", "time", "category"}
)
_AUTHOR_LINK = "a[rel~=author],a[href*='/author/'],a[href*='/authors/']"
_AUTHOR_BOX = f"{_AUTHOR_LINK},[class*=author][class*=name],[class*=author] .name"
_SIGNED = re.compile(r"\n(?:(?:Written|Posted|Words) [Bb]y|Authors?(?=:|\n))")
_TAGS = ("author", "article:author", "parsely-author", "sailthru.author", "dc.creator", "dcterms.creator")
_SURNAME_FIRST = re.compile(r"([^\s,]+), ([A-Z][a-z]+(?: [A-Z]\.?)?)")


@lru_cache(maxsize=64)
def _by(language: str) -> re.Pattern[str]:
    """The words that lead a byline. Those of other languages would cut names such as "Di Wang"."""
    own = _BY_IN.get(language[:2].lower(), "by")
    return re.compile(
        r"(?i)(?:^|(?<=[|•·,.–—\d-] ))(?:(?:written|posted|published|authored|story|words|text|reporting) )?"
        rf"(?:by:?|authors?(?::|$)|{own})(?: |$)"
    )


def _is_name(text: str) -> bool:
    parts = text.split()
    return (
        0 < len(parts) <= 5
        and 1 < len(text) < 60
        and not re.search(r"[\d@:/?!{}<>=]", text)
        and any(map(str.isalpha, text))
        and not words(text) <= _NO_NAME
    )


def _is_capitalised(text: str) -> bool:
    return (
        not any(part[0].islower() and part not in _PARTICLES for part in text.split())
        and not text[0].islower()
    )


def _names_in(text: str) -> list[str]:
    """The names in a byline such as "By Ann Lee, PhD and Bo Ek | 3 May", without titles, jobs and dates."""
    if by := _by("en").match(text):
        text = text[by.end() :]
    if (turned := _SURNAME_FIRST.fullmatch(text)) and words(text).isdisjoint(_JOB):
        text = f"{turned[2]} {turned[1]}"
    first, *others = (part.strip(" -–—") for part in _BETWEEN_NAMES.split(_AFTER_NAMES.sub("", text[:300])))
    if not _is_name(first):
        return []
    names = [first]
    for other in others:
        if not words(other).isdisjoint(_JOB - {"phd", "md", "jr"}):
            break  # what follows a job is an employer
        if (
            _is_name(other)
            and (" " in other or " " not in first)
            and _is_capitalised(other)
            and not other.isupper()
        ):
            names.append(other)
    return names


def _unique(names: Iterable[str]) -> list[str]:
    return list({name.casefold(): name for name in names}.values())


def _names_of(person: Any) -> list[str]:
    """An organisation's name is kept whole. Sites put several people, or a job, into one person's."""
    name = plain(person) or ""
    if isinstance(person, dict) and "Organization" in str(person.get("@type")) and _is_name(name):
        return [name]
    return _names_in(name)


def _declared(declared: Declared, articles: list[Thing]) -> Iterator[list[str]]:
    for article in articles:
        people = [*declared.values(article, "author"), *declared.values(article, "creator")]
        yield _unique(name for person in people for name in _names_of(person))
    cited = (" ".join(reversed(each.split(", ", 1))) for each in declared.metas("citation_author"))
    yield _unique(name for each in cited for name in _names_in(each))
    for tag in _TAGS:
        yield _unique(name for each in declared.metas(tag) for name in _names_in(plain(each) or ""))


def _is_author_link(shown: Shown, line: int) -> bool:
    return shown.elements[line].closest(_AUTHOR_LINK) is not None


def _byline(shown: Shown, number: int, language: str) -> list[str]:
    """The names on this line, if it has a "By" or its element is called an author's."""
    line = shown.lines[number]
    if len(line) > 150:
        return []
    by = _by(language).search(line)
    is_linked = _is_author_link(shown, number)
    is_named = shown.is_within(number, _NAMED, 3) and not shown.is_within(number, _NOT_THE_NAME, 1)
    if not (by or is_linked or is_named) or shown.is_within(number, _ELSEWHERE, 6):
        return []
    if (not by or line.startswith("by")) and _OTHER_ROLE.search(shown.lines[number - 1]):
        return []
    text = line[by.end() :] if by else line
    for later in range(number + 1, min(number + 12, len(shown.lines))):
        if not text or _JOINER.fullmatch(shown.lines[later - 1]) or _is_author_link(shown, later):
            text += f", {shown.lines[later]}" if text else shown.lines[later]
        elif not _JOINER.fullmatch(shown.lines[later]):
            break
    names = _names_in(text)
    if not names or not words(names[0]).isdisjoint(_NO_NAME - {"min", "you", "guest"}):
        return []
    if re.match(r"\w+(?:\.? \d|, [a-z].*\.$)", text):  # a date, or a sentence
        return []
    is_full_name = " " in names[0] and words(names[0]).isdisjoint(_JOB)
    return _unique(names) if is_linked or (_is_capitalised(names[0]) and (by or is_full_name)) else []


def authors(declared: Declared, articles: list[Thing], shown: Shown) -> list[str]:
    """The declared authors, unless the byline names others: a site often declares itself, or whoever uploaded."""
    stated = next(filter(None, _declared(declared, articles)), [])
    byline = next(
        filter(None, (_byline(shown, line, declared.language) for line in shown.lines_near_headline())), []
    )
    if not stated and not byline:
        # Far from the headline a name may be another article's, so a byline counts only if it has no rival.
        lines = {*shown.lines_in(_AUTHOR_BOX), *shown.lines_with(_SIGNED)}
        signed = [_byline(shown, line, declared.language) for line in sorted(lines)]
        fullest = max(signed, key=len, default=[])
        return fullest if all(set(names) <= set(fullest) for names in signed) else []
    if stated and byline and " " in byline[0]:
        agree = any(likeness(one, other) >= 0.5 for one in stated for other in byline)
        return stated if agree and likeness(stated[0], shown.site) < 0.9 else byline
    return stated or byline
