"""What a page shows: its texts in reading order, its headline, and what its elements are called."""

from __future__ import annotations

import re
from bisect import bisect
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate, islice

from turbohtml import Element, Node, Text
from turbohtml._html import collapse_whitespace

from bombyx.html.extraction.declared import Declared
from bombyx.html.page import Page
from bombyx.html.text import reader_text

_UNSEEN = frozenset({"script", "style", "title", "desc", "textarea", "iframe", "noframes"})
_NAMING = ("class", "id", "data-testid", "data-test-id", "data-test", "data-qa", "data-hook", "role")
_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_UNSPACED = r"\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
"""Thai, Japanese and Chinese have no spaces, so each of their characters counts as a word."""
_WORD = re.compile(rf"[^\W{_UNSPACED}]+|[{_UNSPACED}]")
_SEPARATOR = re.compile(r"\s+(?:[-–—·•»>/~]|::?)\s+|\s*[|｜]\s*")
_LONGEST_HEADLINE = 300
_MOST_MATCHES = 40


def vocabulary(text: str) -> frozenset[str]:
    return frozenset(text.split())


def words(text: str | None) -> set[str]:
    return set(_WORD.findall((text or "").casefold()))


def likeness(one: str | None, other: str | None) -> float:
    """The share of their words that two texts have in common, from 0 to 1."""
    ours, theirs = words(one), words(other)
    return 2 * len(ours & theirs) / (len(ours) + len(theirs) or 1)


def _logo_text(page: Page) -> str | None:
    """The text of a first <h1> that leads to the home page, which is the site's name."""
    link = page.document.select_one("h1 a[href], a[href]>h1")
    href = link and (link.closest("a") or link).attr("href")
    is_home = href and re.fullmatch(r"(?:(?:https?:)?//[^/]+)?/?(?:index\.html)?|(?:\.\./)+", href)
    return reader_text(link) if link and is_home else None


class Shown:
    """Owns the text of one page, with a line for each text node, and the way from a place in it to its element."""

    def __init__(self, page: Page, declared: Declared, name: str | None = None) -> None:
        """`name` is what the structured data calls the page's subject."""
        document = page.document
        self.body = document.select_one("body") or document.root or Element("body")
        self.lines: list[str] = []
        self.elements: list[Element] = []
        for node in self.body.descendants:
            if type(node) is Text:
                parent = node.parent
                if (
                    type(parent) is Element
                    and parent.tag not in _UNSEEN
                    and (line := collapse_whitespace(node.data))
                ):
                    self.lines.append(line)
                    self.elements.append(parent)
        self.text = "\n".join(self.lines)
        self.starts = list(accumulate((len(line) + 1 for line in self.lines), initial=0))
        self._names: dict[Element, frozenset[str]] = {}

        title = document.select_one("title:not(svg *)")
        titles = [name, declared.meta("og:title", "twitter:title"), title and collapse_whitespace(title.text)]
        self.site = declared.meta("og:site_name", "application-name") or _logo_text(page)
        self.titles = [self._without_site(title[:_LONGEST_HEADLINE]) for title in titles if title]
        """What the page calls itself, most trusted first."""
        self.headline = self._headline()
        self.title = reader_text(self.headline) if self.headline else next(iter(self.titles), None)

    def _without_site(self, title: str) -> str:
        parts = _SEPARATOR.split(title)
        if len(parts) > 1 and self.site and likeness(parts[0], self.site) > 0.7:
            return title[len(parts[0]) :].lstrip(" |｜-–—·•»>/~:")
        if len(parts) > 1 and (len(parts[-1]) * 2 < len(title) or likeness(parts[-1], self.site) > 0.7):
            return title[: len(title) - len(parts[-1])].rstrip(" |｜-–—·•»>/~:")
        return title

    def _fit(self, text: str) -> float:
        """A title often goes on after the headline, with the site's name or a slogan."""
        if any(title.startswith(f"{text} ") and len(text) * 3 > len(title) for title in self.titles):
            return max(0.75, *(likeness(text, title) for title in self.titles))
        return max((likeness(text, title) for title in self.titles), default=0)

    def _headline(self) -> Element | None:
        """The <h1> that is most like the page's titles. Failing that, any text that is nearly one of them."""

        def rank(heading: Element) -> float:
            text = reader_text(heading)
            if not text or len(text) > _LONGEST_HEADLINE:
                return -1
            is_logo = likeness(text, self.site) > 0.9 or heading.matches(
                "[class*=logo],[class*=site-],[id*=logo],[id*=site-],nav *,footer *,[role=dialog] *"
            )
            return round(self._fit(text) * 4) / 4 - 0.6 * is_logo

        ranks = {heading: rank(heading) for heading in self.body.select("h1")[:_MOST_MATCHES]}
        best = max(ranks, key=ranks.__getitem__, default=None)
        if best is not None and ranks[best] > 0.25:
            return best
        longest = max(map(len, self.titles), default=0) * 3 // 2
        shortest = min(map(len, self.titles), default=0) // 3
        others = {
            element: round(fit * 4) / 4
            + element.matches("h2,h3,h2 *,h3 *")
            - element.matches("nav *,li,:is(a,a *):not([rel=bookmark])")
            for line, element in zip(self.lines[:2000], self.elements, strict=False)
            if shortest < len(line) < longest and (fit := self._fit(line)) >= 0.7
        }
        other = max(others, key=others.__getitem__, default=None)
        if other is not None and (
            best is None or ranks[best] < 0 or others[other] > (1 if len(ranks) == 1 else 0)
        ):
            return other
        return best if best is not None and ranks[best] >= 0 else None

    @cached_property
    def _first_lines(self) -> dict[Element, int]:
        return dict(zip(reversed(self.elements), range(len(self.elements) - 1, -1, -1), strict=True))

    def line_of(self, element: Element) -> int | None:
        """The number of the element's first line."""
        inside = map(self._first_lines.get, element.iter_elements(include_self=True))
        return min((line for line in inside if line is not None), default=None)

    def line_at(self, place: int) -> int:
        return bisect(self.starts, place) - 1

    @cached_property
    def top(self) -> int:
        """Where the headline starts in `text`."""
        return self.starts[(self.headline and self.line_of(self.headline)) or 0]

    def lines_near_headline(self) -> Iterator[int]:
        """The lines where a byline or a date may stand: those after the headline, and then the few before it."""
        top = self.line_at(self.top)
        after = range(top, min(self.line_at(self.top + 1200) + 1, top + 60, len(self.lines)))
        for number in (*after[:20], *range(top - 1, max(top - 8, -1), -1), *after[20:]):
            if self.headline is None or self.elements[number] != self.headline:
                yield number

    def lines_in(self, selector: str) -> list[int]:
        """The first line of each element that matches, for the first few."""
        lines = map(self.line_of, self.body.select(selector)[:_MOST_MATCHES])
        return [line for line in lines if line is not None]

    def lines_with(self, pattern: re.Pattern[str]) -> list[int]:
        """The lines in which the pattern's matches end, for the first few."""
        return [self.line_at(found.end()) for found in islice(pattern.finditer(self.text), _MOST_MATCHES)]

    def is_within(self, line: int, names: frozenset[str], steps: int | None = None) -> bool:
        """Whether one of these words names an element on the line's branch, or on its first steps."""
        branch = islice(self.branch(self.elements[line]), steps)
        return any(not self.names(each).isdisjoint(names) for each in branch)

    @cached_property
    def _trunk(self) -> set[Node]:
        start = self.headline or self.body
        return {start, *start.ancestors}

    def branch(self, element: Element) -> Iterator[Element]:
        """The element and those around it, up to the first that also holds the headline."""
        for each in (element, *element.ancestors):
            if each in self._trunk or type(each) is not Element:
                return
            yield each

    def names(self, element: Element) -> frozenset[str]:
        """The words in the element's tag, classes, id and test hooks."""
        if element not in self._names:
            naming = " ".join([element.tag, *filter(None, map(element.attr, _NAMING))])
            self._names[element] = frozenset(" ".join(_NAME_WORD.findall(naming)).lower().split())
        return self._names[element]
