"""The parts that a group's records have in common, and the selector for each."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from statistics import fmean

from bombyx.html.records import hooks
from bombyx.html.records.outline import Box, words
from bombyx.html.records.values import HEADINGS
from bombyx.html.text import reader_text

_MOST_BOXES = 600
"""Of one record. What lies further in is the body of a long text, not a field."""


class Part:
    """The boxes that play the same part in each record."""

    def __init__(self, outer: Part | None, records: int) -> None:
        self.outer = outer
        self._records = records
        self.boxes: dict[Box, Box] = {}
        """By their record."""

    @cached_property
    def first(self) -> Box:
        return next(iter(self.boxes.values()))

    @cached_property
    def texts(self) -> list[str]:
        return [text for box in self.boxes.values() if box.size and (text := reader_text(box.node))]

    @cached_property
    def size(self) -> float:
        return fmean(box.size for box in self.boxes.values())

    @cached_property
    def names(self) -> str:
        """The words of its tag, classes and naming attributes."""
        given = [self.first.node.attr(name) or "" for name in hooks.NAMING_ATTRIBUTES]
        flags = [name for name in self.first.node.attrs if "strike" in name]
        return " ".join(map(words, [self.first.tag, *self.first.classes, *given, *flags]))

    def lineage(self, most: int = 1000) -> Iterator[Part]:
        """This part and those around it, but for the record itself."""
        part: Part | None = self
        while part is not None and part.outer is not None and (most := most - 1) >= 0:
            yield part
            part = part.outer

    @property
    def share(self) -> float:
        """The share of the records that have it."""
        return len(self.boxes) / self._records

    def variety(self, attribute: str | None = None) -> float:
        """How many different texts it has, or values of an attribute, for each record."""
        return len(set(self.values(attribute) if attribute else self.texts)) / self._records

    @cached_property
    def in_body(self) -> bool:
        """Whether it is a link, quotation or picture within a long text."""
        return any(outer.size > 100 and outer.is_text for outer in list(self.lineage())[1:])

    @cached_property
    def is_one_of_many(self) -> bool:
        """Whether it is a link in a row of like links, as a tag is."""

        def like(box: Box) -> int:
            row = box.parent.children if box.parent else ()
            return sum(other.tag == "a" and other.classes == box.classes for other in row)

        return self.outer is not None and self.first.tag == "a" and fmean(map(like, self.boxes.values())) > 4

    @cached_property
    def leads(self) -> bool:
        """Whether most records begin with it."""
        starts = (
            record.node.text.lstrip().startswith(box.node.text.strip()) for record, box in self.boxes.items()
        )
        return fmean(starts) > 0.7

    def is_called(self, pattern: re.Pattern[str], height: int = 1) -> bool:
        """Whether its names match, or those of a part around it, up to `height` parts in all."""
        return any(pattern.search(part.names) for part in self.lineage(height))

    def reads_as(self, pattern: re.Pattern[str], longest: int) -> bool:
        """Whether its texts are short, and most of them match."""
        if not 0 < self.size <= longest:
            return False
        return sum(pattern.search(text) is not None for text in self.texts) > 0.6 * len(self.texts)

    def values(self, attribute: str) -> list[str]:
        """The attribute's values, without those that only hold a place."""
        found = (box.node.attr(attribute) or "" for box in self.boxes.values())
        return [
            value
            for value in found
            if value and not value.startswith(("data:", "javascript:")) and value != "#"
        ]

    def follows(self, other: Part) -> bool:
        """Whether it comes after the other in some record."""
        return any(
            box.start > other.boxes[record].start
            for record, box in self.boxes.items()
            if record in other.boxes
        )

    def overlaps(self, other: Part) -> bool:
        """Whether, in most records that have both, one lies inside the other."""
        pairs = [(box, other.boxes[record]) for record, box in self.boxes.items() if record in other.boxes]
        return 2 * sum(a.holds(b) or b.holds(a) for a, b in pairs) > len(pairs)

    @cached_property
    def is_text(self) -> bool:
        """Whether it is one run of text, or a body of paragraphs, rather than a holder of other parts."""
        boxes = [box for box in self.boxes.values() if box.size]
        if not boxes or self.first.tag in HEADINGS:
            return bool(boxes)
        paragraphs = [[child for child in box.children if child.tag == "p"] for box in boxes]
        if self.outer is not None and any(len(some) > 1 for some in paragraphs):
            is_uniform = len({len(some) for some in paragraphs}) == 1 and self.size < 300
            kinds = {tuple(child.classes) for some in paragraphs for child in some}
            has_parts = all(any(c.tag in HEADINGS or c.tag == "time" for c in box.children) for box in boxes)
            if not is_uniform and not has_parts and (len(kinds) <= 2 or self.size > 300):
                return True
        return fmean(box.own / box.size for box in boxes) > 0.35


def lined_up(records: Sequence[Box], boxes: list[Box]) -> list[Part]:
    """Line the records up. A box is known by the names that it shares with other records, or else by its place."""
    insides = [boxes[record.start + 1 : min(record.end, record.start + _MOST_BOXES)] for record in records]
    named = {box: hooks.named_hooks(box) for inside in insides for box in inside}
    counts = Counter(name for inside in insides for name in {name for box in inside for name in named[box]})
    least = min(len(records), max(2, len(records) // 4))
    parts: dict[object, Part] = {None: (whole := Part(None, len(records)))}
    for record, inside in zip(records, insides, strict=True):
        whole.boxes[record] = record
        part_of, seen = {record: whole}, Counter[object]()
        for box in inside:
            assert box.parent is not None
            shared = [name for name in named[box] if counts[name] >= least]
            name = min(shared, key=lambda name: (name[0] > 4, -counts[name], name), default=None)
            key: object = (part_of[box.parent], box.tag, name)
            if box.tag in HEADINGS or box.tag in ("img", "time"):
                key = box.tag
            elif name and name[0] < 4:
                key = name
            seen[key] += 1
            if (part := parts.get((key, seen[key]))) is None:
                part = parts[key, seen[key]] = Part(part_of[box.parent], len(records))
            part.boxes[record], part_of[box] = box, part
    return [part for part in parts.values() if len(part.boxes) >= least]


def choices(part: Part) -> list[hooks.Hook]:
    """Selectors that may find the part within a record, cheapest first."""
    own = hooks.shared_hooks(list(part.boxes.values()), 10)
    steps = {hooks.step(box) for box in part.boxes.values()}
    if len(steps) == 1:
        own.append((hooks.POSITION, steps.pop()))
    found = list(own)
    for height, outer in enumerate(list(part.lineage(5))[1:]):
        scopes = hooks.shared_hooks(list(outer.boxes.values()), 2)
        if len(steps := {hooks.step(box) for box in outer.boxes.values()}) == 1:
            scopes.append((hooks.POSITION, steps.pop()))
        for cost, scope in scopes:
            found += [(cost + more + height / 10, f"{scope} {selector}") for more, selector in own]
            found += [(cost + more + 0.5, f"{scope} > {selector}") for more, selector in own if not height]
    record, box = next(iter(part.boxes.items()))
    path = [box, *(outer for outer in box.ancestors() if outer.start > record.start)]
    whole = " > ".join(map(hooks.step, reversed(path)))
    return [*sorted(found)[:70], (hooks.POSITION * 2 + len(path), f":scope > {whole}")]


def selector_for(part: Part, records: Sequence[Box], parts: list[Part]) -> str | None:
    """The cheapest selector whose first match in each record is this part, and no other part where it is missing."""
    if part.outer is None:
        return ""
    lacking = [record for record in records if record not in part.boxes]
    others = {
        other.boxes[record].node
        for other in parts
        for record in lacking
        if record in other.boxes and not other.boxes.keys().isdisjoint(part.boxes)
    }
    best: tuple[float, str | None] = (40, None)
    for cost, selector in choices(part):
        if cost >= best[0]:
            break
        wrong = sum(record.node.select_one(selector) != box.node for record, box in part.boxes.items())
        wrong += sum(record.node.select_one(selector) in others for record in lacking)
        if (total := cost + (wrong and 8 + 100 * wrong / len(part.boxes))) < best[0]:
            best = (total, selector)
    return best[1]
