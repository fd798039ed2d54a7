"""Finding the elements of a list from some of its rows."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from statistics import fmean
from typing import NamedTuple

from bombyx.html.examples.places import Specimen
from bombyx.html.examples.values import Known
from bombyx.html.records import hooks
from bombyx.html.records.outline import Box

Row = dict[str, Known]
_HIGHEST = 8
"""How far above one of its values a row's element may be."""


class Anchor(NamedTuple):
    """A box that holds the value by which a row is told from the others."""

    specimen: Specimen
    box: Box
    row: Row


class Cut(NamedTuple):
    """A selector for the rows, its cost, and the element of each known row that was found."""

    each: str
    cost: float
    rows: dict[Box, Row]


def _anchors(pages: Sequence[tuple[Specimen, Sequence[Row]]]) -> list[Anchor]:
    """The places of the column that best tells the rows apart."""
    by_column: dict[str, list[Anchor]] = defaultdict(list)
    merits: dict[str, float] = defaultdict(float)
    for specimen, rows in pages:
        counts = Counter((name, known.key) for row in rows for name, known in row.items())
        for row in rows:
            for name, known in row.items():
                if counts[name, known.key] == 1 and (places := specimen.whole(known)):
                    by_column[name] += [Anchor(specimen, place.box, row) for place in places[:8]]
                    # A short value is easily found by chance, and a common one in the wrong row.
                    merits[name] += min(len(known.key), 8) / (1 + len(places) / 10)
    return by_column[max(merits, key=merits.__getitem__)] if merits else []


def _line(box: Box) -> list[Box]:
    return [box, *box.ancestors()]


def _names(box: Box) -> set[str]:
    return {name for cost, name in hooks.named_hooks(box) if cost < 4}


def _peers(anchors: Sequence[Anchor], height: int, specimen: Specimen) -> list[Box]:
    """The boxes that stand as the anchors' rows do, and hold something that stands as the anchors do."""
    lines = [_line(anchor.box) for anchor in hooks.sample(anchors, 20)]
    names = cache(_names)
    level = specimen.boxes[:1]
    for above in range(len(lines[0]) - 2, -1, -1):
        models = [line[above] for line in lines]
        seen = set.union(*map(names, models))
        is_named, weight = all(map(names, models)), min(model.weight for model in models)
        level = [
            child
            for box in level
            for child in box.children
            if child.tag == models[0].tag
            and child.weight >= weight
            # A row's own classes may tell of its state, as "sold-out" does.
            and (
                not is_named
                or seen & names(child)
                or above == height
                or (above > height and not names(child))
            )
        ]
    own = (anchor.box for anchor in anchors if anchor.specimen is specimen)
    return [_line(box)[height] for box in (*level, *own)]


def _held(box: Box, anchor: Anchor) -> int:
    """How many of the row's values the box holds."""
    places = map(anchor.specimen.whole, anchor.row.values())
    return sum(any(box.holds(place.box) for place in some) for some in places)


def _near(anchor: Anchor) -> int:
    return _held(_line(anchor.box)[:4][-1], anchor)


def _merit(group: list[Anchor]) -> float:
    """A menu may list the same titles as the list, but not the rest of its rows."""
    return fmean(anchor.box.weight + _near(anchor) for anchor in group[:20]) * len(group)


def _height_like(model: Box, anchor: Anchor) -> int | None:
    """For a row that stands elsewhere in the tree, as a featured post or a reply does: how far up its element is."""
    for height, box in enumerate(_line(anchor.box)[:_HIGHEST]):
        if box.holds(model) and anchor.specimen.box_of.get(model.node):
            break
        if _names(box) & _names(model) or (box.tag == model.tag != "div" and _held(box, anchor) > 1):
            return height
    return None


def _cut(parts: list[tuple[list[Anchor], int]]) -> Cut | None:
    """The selector for rows that are this high above these anchors; None if two would share an element."""
    rows = {_line(anchor.box)[height]: anchor.row for anchors, height in parts for anchor in anchors}
    if len(rows) < sum(len(anchors) for anchors, _ in parts):
        return None
    offers = []
    for specimen in list(dict.fromkeys(anchor.specimen for anchor in parts[0][0]))[:3]:
        boxes = {box for anchors, height in parts for box in _peers(anchors, height, specimen)}
        offers.append(hooks.selector_for(sorted(boxes, key=lambda box: box.start), specimen.page.document))
    cost, each = min(offers, key=lambda offer: (-sum(box.node.matches(offer[1]) for box in rows), offer))
    return Cut(each, cost, rows)


def cuts(pages: Sequence[tuple[Specimen, Sequence[Row]]]) -> Iterator[Cut]:
    """Each way to cut the pages into rows."""
    alike: dict[tuple[str, ...], dict[int, Anchor]] = defaultdict(dict)
    for anchor in _anchors(pages):
        same = alike[tuple(box.tag for box in _line(anchor.box))]
        if (first := same.setdefault(id(anchor.row), anchor)) is not anchor:
            same[id(anchor.row)] = max(first, anchor, key=_near)
    groups = sorted((list(group.values()) for group in alike.values()), key=_merit, reverse=True)
    seen = set()
    for group in groups[:2]:
        for height, model in enumerate(_line(group[0].box)[:-2][:_HIGHEST]):
            if model in seen:
                continue
            seen.add(model)
            parts, placed = [(group, height)], {id(anchor.row) for anchor in group}
            for other in groups:
                strays = [anchor for anchor in other if id(anchor.row) not in placed]
                if strays and (own := _height_like(model, strays[0])) is not None:
                    parts.append((strays, own))
                    placed.update(id(anchor.row) for anchor in strays)
            if cut := _cut(parts) or _cut(parts[:1]):
                yield cut
