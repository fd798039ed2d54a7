"""Which elements of a page are its records: groups of boxes that are built alike, ranked."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from statistics import fmean, median

from bombyx.html.records.hooks import class_hook, named_hooks, sample
from bombyx.html.records.outline import LANDMARK, Box
from bombyx.html.records.values import HEADINGS, PRICE

_PROSE = frozenset({"p", "h1", "h2", "h3", "h4", "h5", "h6", "b", "strong", "em", "i", "pre", "code", "span"})
_NO_RECORDS = frozenset({"td", "th", "tbody", "thead", "button", "label", "body"})
_MOST_STEPS = 4
"""From the best-scoring group to the records inside it: section, grid row, card."""
_JUDGED = 60
"""How many of the largest groups get a closer look."""


@dataclass
class Group:
    """Boxes that may be the rows of one table."""

    members: Sequence[Box]
    score: float
    parts: int
    """How many kinds of text, link or picture most members hold."""
    links_and_images: int
    likeness: float
    """From 0 to 1: how alike the members are built."""

    @cached_property
    def _end(self) -> int:
        return max(box.end for box in self.members)

    def holds(self, other: Group) -> list[Box]:
        """The other group's members that lie inside this one's."""
        if other.members[0].start >= self._end or other.members[-1].start < self.members[0].start:
            return []
        found, outer = [], iter(self.members)
        around = next(outer, None)
        for box in other.members:
            while around is not None and around.end <= box.start:
                around = next(outer, None)
            if around is not None and around.holds(box):
                found.append(box)
        return found


def _kind(box: Box) -> str:
    """The tag and the best class: what stays the same from one record to the next."""
    return box.tag + min(filter(None, map(class_hook, box.classes)), default=(0, ""))[1]


def _candidates(boxes: list[Box], kinds: list[str], least_weight: float) -> set[tuple[Box, ...]]:
    """Boxes with a tag or a name in common: under one parent, under parents of one kind, or anywhere."""
    found: defaultdict[object, list[Box]] = defaultdict(list)
    for box in boxes:
        parent = box.parent
        if parent is None or box.size < 2 or box.tag in _NO_RECORDS or box.weight <= least_weight:
            continue
        if box.tag == "tr" and all(cell.tag == "th" for cell in box.children):
            continue
        place = (kinds[parent.start], parent.parent and kinds[parent.parent.start], box.weight)
        for name in ("", *dict.fromkeys(selector for _, selector in named_hooks(box))):
            found[box.tag, name, parent].append(box)
            found[box.tag, name, place].append(box)
            if name or box.tag == "article" or "-" in box.tag:
                found[box.tag, name, box.weight].append(box)
    return {tuple(members) for members in found.values() if len(members) > 1}


def _bulk(members: Sequence[Box]) -> float:
    """Grows with the text, but less than in step with it, so that many rows beat a few long blocks."""
    usual = median(box.size for box in members)
    return sum(box.weight * min(box.size, 3 * usual, 2000) ** 0.7 for box in members)


def _takes_turns(shapes: list[set[str]]) -> bool:
    """Whether two kinds of member alternate, as a headline and its byline do."""

    def overlap(apart: int) -> float:
        return fmean(len(a & b) / len(a | b) for a, b in zip(shapes, shapes[apart:], strict=False))

    return overlap(1) < 0.6 * overlap(2)


def _likeness(counts: Counter[str], members: int) -> float:
    """The overlap of two members' shapes, on average, from how many members hold each kind of box.

    What few members have, such as a badge, counts for little. Members that are bare text get a middling value.
    """
    usual = [count for count in counts.values() if count >= max(2, 0.3 * members)]
    if not usual:
        return 0.4 if counts else 0.7
    both = sum(count * (count - 1) for count in usual)
    either = sum(2 * count * (members - 1) for count in usual) - both
    return both / (either + 0.3 * (counts.total() - sum(usual)) * (members - 1))


def _are_lists(members: Sequence[Box], boxes: list[Box]) -> bool:
    """Whether they are little but lists of varying length, as the letters of an index are."""
    items = [
        [inner for inner in boxes[box.start + 1 : box.end][:400] if inner.tag == "li"] for box in members
    ]
    listed = sum(inner.size for some in items for inner in some)
    return len(set(map(len, items))) > 3 and listed > 0.8 * sum(box.size for box in members)


def _judged(members: Sequence[Box], boxes: list[Box], kinds: list[str]) -> Group:
    """Score a group by its bulk, and by each sign that it is data. The weights were tuned on `benchmarks.records`."""
    some = sample(members, 16)
    counts = Counter(kind for box in some for kind in set(kinds[box.start + 1 : box.end][:400]))
    template = {kind for kind, count in counts.items() if count >= max(2, 0.6 * len(some))}
    likeness = _likeness(counts, len(some))
    filled = {
        kinds[inner.start]: inner
        for box in some
        for inner in boxes[box.start + 1 : box.end][:400]
        if (inner.own or inner.tag in ("img", "a") or inner.tag in HEADINGS)
        and kinds[inner.start] in template
    }
    first = members[0]
    parts = max(len(filled), len(first.children) * (first.tag == "tr")) + (first.tag == "a")
    score = _bulk(members) * likeness**1.5 * (0.15, 0.3, 0.6, 0.85, 1, 1.1, 1.2)[min(parts, 6)]
    texts = [" ".join(box.node.text[:5000].split()) for box in some]
    score *= (len(set(texts)) / len(some)) ** 1.5
    if parts > 1 and sum(PRICE.search(text) is not None for text in texts) > 0.7 * len(some):
        score *= 1.5
    if first.tag == "a" or any(box.tag == "a" for box in filled.values()):
        score *= 1.4
    if first.tag == "tr" and first.node.xpath("ancestor::table[1]/*/tr[th[2] and not(td)]"):
        score *= 2  # its maker has said that it is data
    if first.tag in _PROSE and parts < 3:
        score *= 0.3
    if len(members) > 5 and _takes_turns([set(kinds[box.start : box.end][:400]) for box in members[:14]]):
        score *= 0.3
    if _are_lists(some, boxes):
        score *= 0.2
    if len(members) == 2:
        score *= 0.3
    nested = sum(outer.holds(inner) for outer, inner in pairwise(members))
    held = sum(box.tag in ("a", "img") for box in boxes[first.start : first.end][:400])
    return Group(members, score * (1 - nested / len(members)) ** 2, parts, held, likeness)


def _is_shelf(outer: Group, inner: Group) -> bool:
    """Whether each member of `outer` is no record, but a row of a grid or a section full of them."""
    return (
        inner.parts >= max(2, 0.55 * outer.parts)
        and inner.likeness > 0.8 * outer.likeness
        and inner.score > 0.4 * outer.score
        and len(held := outer.holds(inner)) >= 1.5 * len(outer.members)
        and sum(box.size for box in held) > 0.7 * sum(box.size for box in outer.members)
    )


def _is_core(whole: Group, core: Group) -> bool:
    """Whether `core` is `whole` without a few slight strangers, such as a heading or a pager among the rows."""
    return (
        core.likeness > whole.likeness + 0.15
        and 0.6 * len(whole.members) < len(core.members) < len(whole.members)
        and set(core.members) < set(whole.members)
        and sum(box.size for box in core.members) > 0.9 * sum(box.size for box in whole.members)
    )


def _is_fuller(inner: Group, outer: Group) -> bool:
    """Whether `outer` is the same records with more of their parts, such as the picture above a name and price."""
    return (
        outer.links_and_images > inner.links_and_images
        and outer.score > 0.7 * inner.score
        and outer.likeness > 0.7 * inner.likeness
        and len(outer.members) == len(inner.members)
        and all(a is not b and a.holds(b) for a, b in zip(outer.members, inner.members, strict=True))
    )


def _is_twin(best: Group, other: Group) -> bool:
    return (
        other is not best
        and len(other.members) == len(best.members)
        and other.links_and_images == best.links_and_images
        and all(
            a.size == b.size and (a.holds(b) or b.holds(a))
            for a, b in zip(best.members, other.members, strict=True)
        )
    )


def _is_plausible(group: Group) -> bool:
    is_nest = group.members[0].holds(group.members[-1])
    return not is_nest and group.likeness >= 0.3 and (len(group.members) > 2 or group.parts > 1)


class Ranking:
    """The page's groups, best first. With `holding`, only groups in which one of those boxes lies."""

    def __init__(self, boxes: list[Box], holding: Sequence[Box] = ()) -> None:
        self._groups = _plausible(boxes, holding)

    @property
    def best_score(self) -> float:
        return self._groups[0].score if self._groups else 0

    def take(self) -> list[Group]:
        """The best group that is left, in the ways to cut it, or [].

        A record and its plain wrappers hold the same, but one may be easier to select.
        """
        if not (groups := self._groups):
            return []
        best = groups[0]
        for _ in range(_MOST_STEPS):
            best = next((group for group in groups if _is_shelf(best, group) or _is_core(best, group)), best)
        best = next((group for group in groups if _is_fuller(best, group)), best)
        cuts = [best, *(group for group in groups if _is_twin(best, group))]
        self._groups = [group for group in groups[1:] if not any(group is cut for cut in cuts)]
        return cuts[:5]

    def drop_repeats(self, best: Group) -> None:
        """Leave out the groups that are parts of these records, or wrappers of them."""
        self._groups = [
            group
            for group in self._groups
            if 2 * len(best.holds(group)) < len(group.members)
            and 2 * len(group.holds(best)) < len(best.members)
        ]


def _plausible(boxes: list[Box], holding: Sequence[Box]) -> list[Group]:
    kinds = [_kind(box) for box in boxes]
    found = _candidates(boxes, kinds, 0 if holding else LANDMARK)
    if holding:
        around = {outer for box in holding for outer in (box, *box.ancestors())}
        found = {members for members in found if not around.isdisjoint(members)}
    largest = sorted(found, key=lambda members: (-_bulk(members), members[0].start, members[-1].start))
    groups = sorted((_judged(members, boxes, kinds) for members in largest[:_JUDGED]), key=lambda g: -g.score)
    return [group for group in groups if holding or _is_plausible(group)]
