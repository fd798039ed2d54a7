"""Where on a page a known value stands."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, cached_property
from typing import Any, NamedTuple

from turbohtml import Element, Text

from bombyx.html.decoding import Source
from bombyx.html.element import HtmlElement
from bombyx.html.examples.values import Known, key
from bombyx.html.page import Page
from bombyx.html.records.fields import URL_ATTRIBUTES, Field
from bombyx.html.records.outline import Box, outline
from bombyx.html.text import MAYBE_HIDDEN, is_hidden
from bombyx.html.usage import SelectorUsage

_SHORT = 120
"""The longest text that is read as a number or a date."""
_VALUE_ATTRIBUTE = re.compile(r"href|src|poster|content|datetime|title|alt|value|aria-label|id|data-[\w-]+")
_DIGIT = re.compile(r"\d")


class Place(NamedTuple):
    """An element's text, one of its attributes or one of its own text nodes; or a part of that."""

    box: Box
    text: str
    attribute: str | None = None
    node: Text | None = None
    mark: str = ""
    """What the field's name ends in, to turn the text into the value."""
    before: str = ""
    after: str = ""
    """The rest of the text, where the value is only a part of it."""


class Specimen:
    """One page to learn from. It has a tree of its own, so that the selectors tried stay out of any report."""

    def __init__(self, body: bytes, content_type: str, url: str) -> None:
        self.url = url
        self.page = page = Page(Source(body, content_type), SelectorUsage(reports=False), url)
        page.text_of = cache(page.text_of)  # hundreds of selectors lead to the same few elements
        self.root = page.document.root or Element("html")

    @cached_property
    def boxes(self) -> list[Box]:
        """Every visible element, in document order."""
        return outline(self.page.document) or [Box(self.root, None, 0)]

    @cached_property
    def box_of(self) -> dict[Element, Box]:
        return {box.node: box for box in self.boxes}

    @cached_property
    def names(self) -> set[str]:
        """Its tags with their classes, which pages from one template have in common."""
        return {f"{box.tag}.{name}" for box in self.boxes for name in box.classes or [""]}

    @cached_property
    def _hidden(self) -> set[Box]:
        found = (self.box_of.get(node) for node in self.root.select(MAYBE_HIDDEN) if is_hidden(node))
        return {inner for box in found if box for inner in self.boxes[box.start : box.end]}

    def _typed(self, place: Place, kind: str) -> Any:
        if place.attribute or place.node or place.box.parent is None:
            return self.page.typed(kind, place.text)
        return self.read(Field("", "", kind=kind), place.box.node)

    def read(self, field: Field, scope: Element) -> Any:
        """What `scrape` would give for the field in this element; None where that is empty."""
        got = field.read(HtmlElement(scope, self.page), self.page.urljoin)
        return None if got in ("", []) else got

    def remoteness(self, place: Place) -> float:
        """How unlikely it is that a person read the value there: 0 for plain text in the page's content."""
        box = place.box
        is_unseen = box.parent is None or box in self._hidden
        is_shown = place.attribute is None or place.attribute in URL_ATTRIBUTES
        return 3.0 * is_unseen + 2.5 * (not is_shown) + 2.5 * (box.weight < 1 and not box.node.closest("h1"))

    def _attributes(self, box: Box) -> Iterator[Place]:
        for name in box.node.attrs:
            if _VALUE_ATTRIBUTE.fullmatch(name) and (value := box.node.attr(name)):
                yield Place(box, self.page.urljoin(value) if name in URL_ATTRIBUTES else value, name)

    @cached_property
    def _texts(self) -> list[Place]:
        """Every place, but for elements with long texts, which are read only when a long value is wanted."""
        found = []
        for box in self.boxes[1:]:
            if 0 < box.size <= _SHORT:
                found.append(Place(box, self.page.text_of(box.node)))
            if box.own and box.children:
                nodes = (node for node in box.node if type(node) is Text and node.data.strip())
                found += [Place(box, node.data, node=node) for node in nodes]
            found += self._attributes(box)
        for node in self.root.select("head > :is(title, meta, link)"):
            box = Box(node, None, 0)
            found += [Place(box, node.text)] if node.tag == "title" else self._attributes(box)
        return found

    @cached_property
    def _by_key(self) -> dict[str, list[Place]]:
        found = defaultdict(list)
        for place in self._texts:
            found[key(place.text)].append(place)
        return found

    @cached_property
    def _with_digits(self) -> list[Place]:
        return [
            place
            for place in self._texts
            if len(place.text.strip()) <= _SHORT
            and place.attribute not in (*URL_ATTRIBUTES, "id")
            and (place.box.tag == "time" or _DIGIT.search(place.text))
        ]

    @cached_property
    def _by_number(self) -> dict[Any, list[Place]]:
        found = defaultdict(list)
        for place in self._with_digits:
            found[self._typed(place, "number")].append(place._replace(mark=":number"))
        return found

    @cached_property
    def _by_day(self) -> dict[str, list[tuple[Place, str]]]:
        found = defaultdict(list)
        for place in self._with_digits:
            if moment := self._typed(place, "date"):
                found[moment[:10]].append((place._replace(mark=":date"), moment))
        return found

    @cached_property
    def _long(self) -> dict[str, list[Box]]:
        """The elements with long texts, by how those begin."""
        found = defaultdict(list)
        for box in self.boxes[1:]:
            if box.size > _SHORT:
                found[key(self.page.text_of(box.node)[:200])[:40]].append(box)
        return found

    def holding(self, wanted: str) -> list[Place]:
        """The places whose whole text has this key."""
        boxes = self._long.get(wanted[:40], []) if len(wanted) > _SHORT / 2 else []
        texts = (Place(box, self.page.text_of(box.node)) for box in boxes)
        return [*self._by_key.get(wanted, ()), *(place for place in texts if key(place.text) == wanted)]

    def whole(self, known: Known) -> list[Place]:
        """The places whose text is the value, or reads as its number."""
        numbers = (place for number in known.numbers for place in self._by_number.get(number, ()))
        return [*self.holding(known.key), *numbers]

    def places(self, known: Known, within: Box) -> list[Place]:
        """Where the value may have been read. As a part of a text, it is looked for only within the box."""
        found = self.whole(known)
        if len(known.members) > 1 or isinstance(known.value, list):
            members = [self.holding(key(member)) for member in known.members[:5]]
            found += [place._replace(mark="[]") for place in members[0]] if all(members) else []
        if known.moment:
            dated = self._by_day.get(known.moment[:10], ())
            found += [place for place, moment in dated if known.is_given(moment, ":date")]
        return found + list(self._parts(known, within))

    def _parts(self, known: Known, within: Box) -> Iterator[Place]:
        """The places where the value is some of a text, as in "Brand: Canon"."""
        if len(known.text) > 300 or not (words := known.text.split()):
            return
        pattern = re.compile(r"(?<!\w)" + r"\s+".join(map(re.escape, words)) + r"(?![.,]?\w)", re.I)
        for place in self._texts:
            is_plain = place.attribute is None and (place.node or not place.box.children)
            if (
                is_plain
                and "://" not in place.text
                and within.holds(place.box)
                and (found := pattern.search(place.text))
            ):
                before, after = place.text[: found.start()], place.text[found.end() :]
                if before.strip() or after.strip():
                    yield place._replace(before=before, after=after)
