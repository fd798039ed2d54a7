"""From pages and the values known to be on them, to selectors: for a row a page, or for a list."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from bombyx.html.element import HtmlElement
from bombyx.html.examples import rows
from bombyx.html.examples.choice import Choice, Scope, choose
from bombyx.html.examples.places import Specimen
from bombyx.html.examples.rows import Row
from bombyx.html.records import hooks

Pages = Sequence[tuple[Specimen, Sequence[Row]]]
"""Each page with its known rows. One with none shows whether the selectors hold beyond the examples."""


@dataclass(frozen=True)
class Learned:
    """The selectors for some columns, and what they were tried on."""

    choices: list[Choice]
    scopes: list[Scope]
    each: str | None = None
    """The selector for the rows of a list."""
    unplaced: list[tuple[str, Row]] = field(default_factory=list)
    """The known rows that are not among those of the list, each after its page's URL."""


def of_pages(names: Sequence[str], pages: Pages) -> Learned:
    """Selectors that read one row from each page."""
    scopes = [Scope(specimen, specimen.boxes[0], known[0] if known else {}) for specimen, known in pages]
    return Learned([choose(name, scopes) for name in names], scopes)


def of_list(names: Sequence[str], pages: Pages) -> Learned | None:
    """Selectors for the list that holds the known rows, or None if the pages have none of them."""
    ways = []
    for each, cost, found in rows.cuts([page for page in pages if page[1]]):
        scopes = [
            Scope(specimen, box, found.get(box, {}))
            for specimen, _ in pages
            for node in specimen.page.document.select(each)
            if (box := specimen.box_of.get(node))
        ]
        if not (placed := {id(scope.known) for scope in scopes if scope.known}):
            continue
        choices = [choose(name, scopes) for name in names]
        if any(_reads_next_row(choice, each, scopes) for choice in choices):
            continue
        unplaced = [(page.url, row) for page, known in pages for row in known if id(row) not in placed]
        # A box that holds several rows gives back the examples too, if each comes first in its own.
        cost += sum(choice.cost for choice in choices) - 6 * math.log(len(scopes))
        ways.append((sum(choice.right for choice in choices), cost, Learned(choices, scopes, each, unplaced)))
    if not ways:
        return None
    ways.sort(key=lambda way: (-way[0], way[1]))
    most, least, _ = ways[0]
    close = (way for right, cost, way in ways if right == most and cost < least + 3)
    return _without_empty_rows(max(close, key=_full_rows))


def _reads_next_row(choice: Choice, each: str, scopes: list[Scope]) -> bool:
    """Whether a field lies in what `each` takes for another row, as it does if `each` is a table's cells."""
    step = re.match(r"following-sibling::[\w*-]+\[\d+\]", choice.source or "")
    example = next(scope for scope in scopes if scope.known)
    found = HtmlElement(example.box.node, example.specimen.page).xpath(step[0]) if step else []
    return any(element._node.matches(each) for element in found)


def _without_empty_rows(learned: Learned) -> Learned:
    """A list may have an advertisement or a spacer among its rows. Leave those out, if a plain selector can."""
    full = [
        scope for scope in learned.scopes if any(choice.read(scope) is not None for choice in learned.choices)
    ]
    if not 0 < len(full) < len(learned.scopes):
        return learned
    first = full[0].specimen
    cost, each = hooks.selector_for(
        [scope.box for scope in full if scope.specimen is first], first.page.document
    )
    is_good = cost < 2 * hooks.POSITION and all(scope.box.node.matches(each) for scope in full)
    return replace(learned, each=each, scopes=full) if is_good else learned


def _full_rows(learned: Learned) -> int:
    """How many rows have most of their fields. Of two selectors that are about as good, one may lose a few."""
    filled = (sum(choice.read(scope) is not None for choice in learned.choices) for scope in learned.scopes)
    return sum(2 * count > len(learned.choices) for count in filled)


def is_like(specimen: Specimen, examples: Sequence[Specimen], share: float) -> bool:
    """Whether the page has this share of the tags and classes that all the examples have."""
    common = set.intersection(*(example.names for example in examples))
    return len(common & specimen.names) >= share * len(common)


def is_on_every_page(learned: Learned, specimen: Specimen, examples: Sequence[Specimen]) -> bool:
    """Whether the page is one more like the examples, and its list only their menu or their related items."""
    own, *theirs = (len(page.root.select(learned.each or "*")) for page in (specimen, *examples))
    return 2 * min(theirs) > own and is_like(specimen, examples, 0.8)
