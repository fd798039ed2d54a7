"""A page's article: who wrote it and when, and its text."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from bombyx.html.extraction.authors import authors
from bombyx.html.extraction.declared import Declared, Thing, plain
from bombyx.html.extraction.shown import Shown, likeness
from bombyx.html.page import Page
from bombyx.html.values.dates import date_in

FIELDS = ("title", "authors", "published", "modified", "language", "markdown")
_ARTICLE = re.compile(r"\w*(?:Article|Posting)|Report|Review|Recipe|HowTo")
_WEB_PAGE = re.compile(r"\w*Page")
_PUBLISHED_TAGS = """
    article:published_time og:article:published_time og:published_time article:published datepublished
    citation_publication_date citation_date parsely-pub-date sailthru.date pubdate publishdate publish-date publish_date
    dcterms.issued dc.date.issued dcterms.created dcterms.date dc.date date published
""".split()  # noqa: SIM905
_MODIFIED_TAGS = ("article:modified_time", "og:updated_time", "datemodified", "dcterms.modified")
_DATE_LABEL = re.compile(
    r"\n(?:(?:First |Date |Last )?(?:[Pp]ublished|[Pp]osted|[Uu]pdated)|Publish date)(?: [Oo]n)?:?\s"
)
_YEAR = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)")
_UPDATED = re.compile(
    r"(?i)updat|modifi|revis|reviewed|edited|aktualis|mis à jour|actualiz|aggiorn|bijgewerkt"
)
_ELSEWHERE = frozenset({"comment", "comments", "related", "recent", "sidebar", "nav", "figcaption", "table"})
_DATE_IN_URL = re.compile(r"/((?:19|20)\d\d)[/-](\d\d)[/-](\d\d)(?!\d)")
_LANGUAGE = re.compile(r"[a-zA-Z]{2,3}(?:-\w{2,8})*")


def article(page: Page) -> dict[str, Any]:
    """The fields of the page's article."""
    declared = Declared(page)
    things = declared.things(_ARTICLE)
    shown = Shown(page, declared, _headline(things[0]) if len(things) == 1 else None)
    if len({_headline(thing) for thing in things} - {None}) > 1:  # it also declares its neighbours
        titles = [shown.title, *shown.titles]
        things = [each for each in things if max(likeness(_headline(each), title) for title in titles) > 0.6]
    things += declared.things(_WEB_PAGE)
    language = declared.language or plain([thing.get("inLanguage") for thing in things]) or ""

    def stated(name: str, *tags: str) -> str | None:
        texts = [*(plain(thing.get(name)) for thing in things), *map(declared.meta, tags)]
        return next(filter(None, (date_in(text, language) for text in texts if text)), None)

    dates = {
        "published": stated("datePublished", *_PUBLISHED_TAGS),
        "modified": stated("dateModified", *_MODIFIED_TAGS),
    }
    if not all(dates.values()):
        for kind, date in _shown_dates(shown, language):
            dates[kind] = dates[kind] or date
    if not dates["published"] and (in_url := _DATE_IN_URL.search(page.url)):
        dates["published"] = date_in("-".join(in_url.groups()), language)
    return {
        "title": shown.title,
        "authors": authors(declared, things, shown) or None,
        **dates,
        "language": language if _LANGUAGE.fullmatch(language) else None,
        "markdown": page.markdown(None, main=True, links=True, images=True) or None,
    }


def _headline(thing: Thing) -> str | None:
    return plain(thing.get("headline") or thing.get("name"))


def _shown_dates(shown: Shown, language: str) -> Iterator[tuple[str, str]]:
    """The dates near the headline, as "published" or "modified". Then one from further off, if it has no rival."""
    yield from filter(None, (_dated(shown, line, language) for line in shown.lines_near_headline()))
    lines = {*shown.lines_in("time"), *shown.lines_with(_DATE_LABEL)}
    further = set(filter(None, (_dated(shown, line, language) for line in lines)))
    kinds = [kind for kind, _ in further]
    yield from (each for each in further if kinds.count(each[0]) == 1)


def _dated(shown: Shown, number: int, language: str) -> tuple[str, str] | None:
    line, time = shown.lines[number], shown.elements[number].closest("time")
    stamp = time and time.attr("datetime")
    if (not stamp and (len(line) > 90 or not _YEAR.search(line))) or shown.is_within(number, _ELSEWHERE):
        return None
    if not (date := (stamp and date_in(stamp, language)) or date_in(line, language)):
        return None
    label = shown.lines[number - 1] if len(shown.lines[number - 1]) < 30 else ""
    is_update = _UPDATED.search(line) or (_UPDATED.search(label) and not _YEAR.search(label))
    return "modified" if is_update else "published", date
