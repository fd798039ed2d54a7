"""What the examples teach: which pages they describe and how, and the options that scrape the like."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from bombyx.base.errors import ConfigError, HttpError
from bombyx.cli.examples import file
from bombyx.cli.examples.file import Examples
from bombyx.cli.examples.pages import Pages
from bombyx.cli.scrape_options import Options
from bombyx.html.examples import learning
from bombyx.html.examples.choice import Choice
from bombyx.html.examples.learning import Learned
from bombyx.html.examples.places import Specimen
from bombyx.html.examples.rows import Row
from bombyx.html.records.hooks import sample
from bombyx.http.link_rules import site_of
from bombyx.http.response import HtmlResponse
from bombyx.spiders import url_lists

_KNOWN_PAGES = 20
_OTHER_PAGES = 20
_LIST_PAGES = 3
FEW_URLS = 10
"""As many as a printed command spells out."""


@dataclass(frozen=True)
class Lesson:
    """The options that were learned, and the evidence for them."""

    examples: Examples
    options: Options
    rows: Learned
    details: Learned | None
    """For the columns that are on each row's own page."""
    response: HtmlResponse
    """The first page that has examples."""
    unfetched: dict[str, str]
    """Each example page that could not be had, with the reason."""

    @property
    def choices(self) -> list[Choice]:
        return [*self.rows.choices, *(self.details.choices if self.details else ())]


def _telling(by_url: dict[str, list[Row]], names: list[str], most: int) -> list[str]:
    """Pages from all through the file, and more where a column would else have too few values."""
    filled = [url for url, rows in by_url.items() if rows]
    chosen = dict.fromkeys(sample(filled, most))
    for name in names:
        having = [url for url in filled if any(name in row for row in by_url[url])]
        if sum(url in chosen for url in having) < 3:
            chosen.update(dict.fromkeys(sample(having, 3)))
    return list(chosen)


class _Teacher:
    """Owns the examples and the pages, while it finds which way they are meant."""

    def __init__(self, examples: Examples, given: Options, settings: dict[str, Any]) -> None:
        self.by_url = examples.by_url()
        if given.sitemap and not (given.url or given.urls):
            given = dataclasses.replace(given, url=list(self.by_url)[:1])
        self.examples, self.given, self.pages = examples, given, Pages(given, settings)
        listed = (each.url for each in given.listed()) if given.urls != "-" else iter(())
        self.starts = list(islice(chain(url_lists.read_lines(given.url), listed), 100_000))
        self.names = [name for name in examples.names if name != examples.url_name]
        self.unfetched: dict[str, str] = {}

    def lesson(self, is_trial: bool) -> Lesson:
        start = None if self.given.sitemap else next(iter(self.starts), None)
        if start and not self.by_url.get(start) and (lesson := self._list_at(start)):
            return lesson
        path = self.examples.path
        if self.examples.url_name is None:
            raise ConfigError(
                f"no row of {path} is on {start}. If that page's scripts make its list, add --render."
                if start
                else f"{path} has no column of URLs. Add one, or give the URL of a page that lists its rows."
            )
        counts = [len(rows) for rows in self.by_url.values()]
        if not any(counts):
            raise ConfigError(
                f"{path} has URLs but no values. Fill in the other columns for two or three of them."
            )
        is_list = 2 * counts.count(1) <= sum(counts)
        known = self._known(self.names, _LIST_PAGES if is_list else _KNOWN_PAGES)
        if is_trial and (self.by_url.get(start or "") or sum(counts) > FEW_URLS):
            # An export, and the URL is only where its crawl began.
            self.given, self.starts = dataclasses.replace(self.given, url=()), []
        return self._lists(known) if is_list else self._one_row_a_page(known)

    def _known(self, names: list[str], most: int) -> dict[str, Specimen]:
        wanted = _telling(self.by_url, names, most)
        found = self.pages.get(wanted)
        self.unfetched |= {url: self.pages.failures[url] for url in wanted if url not in found}
        if not found:
            raise HttpError(
                f"no page of the examples could be read. {wanted[0]}: {self.unfetched[wanted[0]]}", "examples"
            )
        return found

    def _others(self, known: dict[str, Specimen], most: int) -> list[Specimen]:
        """Some of the pages that are to be scraped, as far as they are of the examples' kind."""
        wanted = [url for url in dict.fromkeys([*self.starts, *self.by_url]) if not self.by_url.get(url)]
        reached = self.pages.onward()
        found = reached or list(self.pages.get(sample(wanted, most)).values())
        examples = list(known.values())
        taken = {specimen.url for specimen in examples}
        share = 0.8 if reached else 0.5
        return [page for page in found if page.url not in taken and learning.is_like(page, examples, share)]

    def _one_row_a_page(self, known: dict[str, Specimen]) -> Lesson:
        pages = [(page, self.by_url[url]) for url, page in known.items()]
        learned = learning.of_pages(
            self.names, pages + [(page, []) for page in self._others(known, _OTHER_PAGES)]
        )
        return self._made(self._with_own_urls(), learned, None, next(iter(known)))

    def _lists(self, known: dict[str, Specimen]) -> Lesson:
        first = next(iter(known))
        following = self.pages.get(self._next(first)).values()
        others = {page.url: page for page in (*following, *self._others(known, _LIST_PAGES))}
        pages = [(page, self.by_url[url]) for url, page in known.items()]
        pages += [(page, []) for url, page in others.items() if url not in known]
        if (learned := learning.of_list(self.names, pages)) is None:
            value = next(iter(self.by_url[first][0].values())).text
            raise ConfigError(
                f"{self.examples.path} has several rows for {first}, but no list there has them. "
                f"It has no row with {value[:80]!r}. If the page's scripts make its list, add --render."
            )
        return self._made(self._with_own_urls(), learned, None, first)

    def _list_at(self, start: str) -> Lesson | None:
        """The lesson if the rows are a list on this page. Their URLs are then its links."""
        examples, link = self.examples, self.examples.url_name
        if (page := self.pages.get([start]).get(start)) is None:
            if link is None:
                raise HttpError(f"{start}: {self.pages.failures[start]}", "examples")
            return None
        rows = [row for row in examples.rows if row.keys() != {link}]
        if link and sum(bool(page.holding(row[link].key)) for row in rows if link in row) < min(2, len(rows)):
            return None
        pages = [page, *self.pages.get(self._next(start)).values()]
        if (learned := learning.of_list(examples.names, [(each, rows) for each in pages])) is None:
            return None
        own = [url for url, some in self.by_url.items() if some and site_of(url) == site_of(start)]
        some = list(self.pages.get(sample(own, 3)).values())
        if some and learning.is_on_every_page(learned, page, some):
            return None
        if len(rows) > FEW_URLS:  # an export, most of whose rows are on later pages
            learned = dataclasses.replace(learned, unplaced=[])
        lacking = [choice.name for choice in learned.choices if 2 * choice.right <= choice.known]
        if link in lacking or not (lacking and some):
            return self._made(self.given, learned, None, start)
        return self._with_details(learned, lacking, start)

    def _with_details(self, learned: Learned, lacking: list[str], start: str) -> Lesson:
        """Look on each row's own page for the columns that the list does not give."""
        listed = {choice.name: choice for choice in learned.choices}
        link = listed[self.examples.url_name or ""]
        known = self._known(lacking, _KNOWN_PAGES)
        links = [url for url in map(link.read, learned.scopes) if url and not self.by_url.get(url)]
        pages = [(page, self.by_url[url]) for url, page in known.items()]
        pages += [(page, []) for page in self.pages.get(sample(links, _OTHER_PAGES)).values()]
        details = learning.of_pages(lacking, pages)
        better = [choice for choice in details.choices if choice.share > listed[choice.name].share]
        if not better:
            return self._made(self.given, learned, None, start)
        for choice in better:
            del listed[choice.name]
        options = dataclasses.replace(
            self.given, detail=link.source, detail_field=[each.field for each in better]
        )
        learned = dataclasses.replace(learned, choices=list(listed.values()))
        return self._made(options, learned, dataclasses.replace(details, choices=better), start)

    def _next(self, url: str) -> list[str]:
        request = self.pages.responses[url].follow_next()
        return [request.url] if request and request.method == "GET" else []

    def _with_own_urls(self) -> Options:
        """The given options, with the file's URLs if there are no others or if some are there to be filled."""
        given, own = self.given, list(self.by_url)
        if given.urls or given.sitemap or (given.url and all(self.by_url.values())):
            return given
        if len(own) > FEW_URLS and self.examples.is_sheet:
            return dataclasses.replace(
                given, urls=self.examples.path, url_column=self.examples.url_name, urls_only=True
            )
        return dataclasses.replace(given, url=list(dict.fromkeys([*given.url, *own])), url_column=None)

    def _made(self, options: Options, learned: Learned, details: Learned | None, first: str) -> Lesson:
        fields = [choice.field for choice in learned.choices if choice.source is not None]
        is_paged = learned.each and not (options.follow or options.next) and self._next(first)
        options = dataclasses.replace(
            options,
            each=learned.each,
            field=[*fields, *options.field],
            all_pages=options.all_pages or bool(is_paged),
            url_column=options.urls and options.url_column,
        )
        return Lesson(self.examples, options, learned, details, self.pages.responses[first], self.unfetched)


def learn(path: str, given: Options, settings: dict[str, Any], *, is_trial: bool = False) -> Lesson:
    """Read the examples, fetch their pages and some others, and find the selectors.

    In a trial on an export, a given URL is left out unless it lists the rows.
    """
    examples = file.read(path, None if given.urls else given.url_column)
    return _Teacher(examples, given, settings).lesson(is_trial)
