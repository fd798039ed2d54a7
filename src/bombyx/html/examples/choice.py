"""Choosing one field's selector: the one that gives back the most, and is then least likely to fail."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any, NamedTuple

from bombyx.html.element import HtmlElement
from bombyx.html.examples.paths import FIRST_TEXT, Path, paths, said
from bombyx.html.examples.places import Place, Specimen
from bombyx.html.examples.values import Known, key
from bombyx.html.records.fields import Field, matches
from bombyx.html.records.hooks import sample
from bombyx.html.records.outline import Box

_SEARCHED = 5
"""How many examples are searched for places. Each path from those is then tried on the others."""
_MOST_PLACES = 12
_MOST_FITS = 40
_CLOSE = {False: 1.0, True: 2.0}
"""How much more than the best a selector may cost and yet be the one meant, by whether it reads another element."""
_NUMBER = re.compile(r"\d[\d.,]*")


class Scope(NamedTuple):
    """What one row is read from, and the values that it is known to have. With none, it is only tried."""

    specimen: Specimen
    box: Box
    known: dict[str, Known]


class Miss(NamedTuple):
    """An example that the chosen selector does not give back."""

    url: str
    value: str
    got: Any
    is_on_page: bool


class Doubt(NamedTuple):
    """A second selector that gives back the same examples, and what the two give on another page."""

    rival: str
    url: str
    ours: Any
    theirs: Any


@dataclass(frozen=True)
class Choice:
    """The selector for one column, and how it did."""

    name: str
    mark: str
    source: str | None
    """None if no example was found."""
    known: int
    misses: list[Miss]
    doubt: Doubt | None = None
    cost: float = 0

    @property
    def right(self) -> int:
        return self.known - len(self.misses)

    @property
    def share(self) -> float:
        return self.right / (self.known or 1)

    @property
    def field(self) -> str:
        """As `--field` takes it."""
        return f"{self.name}{self.mark}={self.source}"

    def read(self, scope: Scope) -> Any:
        """Its value there."""
        if self.source is None:
            return None
        return scope.specimen.read(Field.parse(f"_{self.mark}={self.source}"), scope.box.node)


class _Trial:
    """A path, and what it has given so far."""

    def __init__(self, path: Path, cost: float) -> None:
        self.path, self.cost = path, cost
        self._field = Field.parse(f"_{path.mark}={path.source}")
        self._got: dict[Box, Any] = {}
        self.right: set[Box] = set()

    def read(self, scope: Scope) -> Any:
        if scope.box not in self._got:
            self._got[scope.box] = scope.specimen.read(self._field, scope.box.node)
        return self._got[scope.box]

    def _matches(self, scope: Scope) -> list[Any]:
        element = HtmlElement(scope.box.node, scope.specimen.page)
        selector = re.sub(r"/+text\(\)\[normalize-space\(\)\](?:\[\d+\])?$", "", self.path.selector)
        return matches(element, selector) if selector else [element]

    def overlaps(self, other: _Trial, scope: Scope) -> bool:
        """Whether the two read one element there, or one inside the other."""
        nodes = [
            found._node
            for t in (self, other)
            for found in t._matches(scope)[:1]
            if type(found) is HtmlElement
        ]
        boxes = list(filter(None, map(scope.specimen.box_of.get, nodes)))
        return len(boxes) == 2 and (boxes[0].holds(boxes[1]) or boxes[1].holds(boxes[0]))

    def drops_a_number(self, scope: Scope) -> bool:
        """Whether it takes an element's first text where a number follows, as a new price follows the old."""
        if not self.path.selector.endswith(FIRST_TEXT) or (got := self.read(scope)) is None:
            return False
        return len(_NUMBER.findall(self._matches(scope)[0].text)) > len(_NUMBER.findall(got))

    def is_first_of_many(self, scope: Scope) -> bool:
        """Whether it gives its value there only by coming before other matches, which is a position too."""
        found, name = [] if self.path.mark == "[]" else self._matches(scope)[:4], self.path.attribute
        texts = {each if isinstance(each, str) else each.attr(name) if name else each.text for each in found}
        return len(texts) > 1


def _plain(value: Any) -> Any:
    return key(value) if isinstance(value, str) else tuple(value) if isinstance(value, list) else value


def _shape(value: Any) -> int:
    """How many numbers a value has, if it is mostly digits."""
    text = str(value)
    is_numeric = len(re.findall(r"\d", text)) > len(re.findall(r"[^\W\d]", text))
    return is_numeric * len(_NUMBER.findall(text))


class _Search:
    """The search for one column."""

    def __init__(self, name: str, scopes: Sequence[Scope]) -> None:
        self.name = name
        self.examples = [scope for scope in scopes if name in scope.known]
        self.sample = sample(self.examples, 40)
        self.blank = sample([scope for scope in scopes if scope.known and name not in scope.known], 20)
        self.others = sample([scope for scope in scopes if not scope.known], 30)

    def places(self, scope: Scope) -> list[Place]:
        known, box = scope.known[self.name], scope.box
        found = scope.specimen.places(known, box)
        if self._is_list and not any(place.mark == "[]" for place in found):
            found += [place._replace(mark="[]") for place in scope.specimen.holding(known.key)]
        inside = [place for place in found if box.holds(place.box)]
        return inside or sorted(found, key=lambda place: abs(place.box.start - box.start))[:3]

    @cached_property
    def _is_list(self) -> bool:
        return any(len(scope.known[self.name].members) > 1 for scope in self.sample)

    def _trials(self) -> list[_Trial]:
        costs: dict[Path, float] = {}
        searched = 0
        for scope in self.sample:
            places = self.places(scope)
            places.sort(
                key=lambda place: scope.specimen.remoteness(place) + 4 * bool(place.before or place.after)
            )
            for place in places[:_MOST_PLACES]:
                for cost, path in paths(place, scope.box, scope.specimen, self.name):
                    costs[path] = min(cost + len(path.selector) / 200, costs.get(path, 99))
            if (searched := searched + bool(places)) == _SEARCHED:
                break
        for path in sorted(costs, key=costs.__getitem__)[:30]:  # for pages that add a note after the value
            if first := path.first_text():
                costs.setdefault(first, costs[path] + 1.5)
        return [_Trial(path, costs[path]) for path in sorted(costs, key=costs.__getitem__)]

    def _try(self, trial: _Trial, most_wrong: int) -> int:
        """How many examples it gives back; 0 as soon as it has given too many other values."""
        for scope in self.sample:
            if scope.known[self.name].is_given(got := trial.read(scope), trial.path.mark):
                trial.right.add(scope.box)
            elif got is not None and (most_wrong := most_wrong - 1) < 0:
                trial.right.clear()
                break
        return len(trial.right)

    def fits(self) -> list[_Trial]:
        """The cheapest trials among those that give back the most."""
        tried: list[_Trial] = []
        fits: list[_Trial] = []
        most, whole = 1, len(self.sample)
        for trial in self._trials():
            if most == whole and fits and (len(fits) >= _MOST_FITS or trial.cost > fits[0].cost + 8):
                break
            if (right := self._try(trial, whole - most)) > most:
                fits, most = [], right
            fits += [trial] * (right == most)
            tried += [trial] * bool(right)
        for _ in range(3):  # a site may have several layouts, each with its own selector
            joined = list(self._joined(fits[:4], tried)) if most < whole else []
            if (better := max((self._try(trial, whole - most) for trial in joined), default=0)) <= most:
                break
            fits, most = [trial for trial in joined if len(trial.right) == better], better
        return fits[:_MOST_FITS]

    def _joined(self, fits: list[_Trial], tried: list[_Trial]) -> Iterator[_Trial]:
        for fit in fits:
            gaps = {scope.box for scope in self.sample if fit.read(scope) is None}
            useful = sorted((t for t in tried if t.right & gaps), key=lambda t: -len(t.right & gaps))
            for other in useful[:12]:
                if path := fit.path.joined(other.path):
                    yield _Trial(path, fit.cost + other.cost / 2)

    def readings(self, fits: list[_Trial]) -> list[_Trial]:
        """The fits that give the cells in their own form: "£12" as text, and a spreadsheet's 12 as a number."""
        texts = [fit for fit in fits if not fit.path.is_typed]
        typed = [fit for fit in fits if fit.path.is_typed]
        if not texts or not typed:
            return fits
        if all(type(scope.known[self.name].value) is str for scope in self.sample):
            return [fit for fit in texts if not fit.path.cut] or fits
        # A code that is all digits in the examples may be "A-12" on another page.
        codes = (str(texts[0].read(scope)) for scope in self.others)
        return (
            texts
            if any(re.match(r"0\d|[^\W\d]+[-_/]?\d|\d+[-_/]?[^\W\d]+\d", code) for code in codes)
            else typed
        )

    def _given(self, trial: _Trial) -> list[tuple[Known, Any]]:
        return [
            (scope.known[self.name], trial.read(scope)) for scope in self.sample if scope.box in trial.right
        ]

    def _oddness(self, trial: _Trial) -> float:
        """The share of its values on the other pages that look unlike the examples."""
        shapes = {_shape(got) for _, got in self._given(trial)}
        odd = [_shape(value) not in shapes for value in map(trial.read, self.others) if value is not None]
        return fmean(odd or [0])

    def _overfills(self, trial: _Trial) -> int:
        """In how many examples it gives a value where the cell is empty."""
        return sum(trial.read(scope) is not None for scope in self.blank)

    def risk(self, trial: _Trial) -> float:
        """Its cost, with what the pages have shown."""
        given, oddness = self._given(trial), self._oddness(trial)
        values = [_plain(value) for value in map(trial.read, self.others) if value is not None]
        is_fixed = len(values) > 2 and len({*values, *(_plain(got) for _, got in given)}) == 1
        return (
            trial.cost
            + 3 * fmean(map(trial.is_first_of_many, [*self.sample[:4], *self.others[:6]]))
            + 4 * any(map(trial.drops_a_number, self.others))
            + 2 * self._overfills(trial)
            + 2 * is_fixed  # as a menu's entry is
            + (oddness and 1.5 + 3 * oddness)
            + (not trial.path.is_typed)
            * fmean(got not in (known.text, known.members) for known, got in given)
            / 2
        )

    def gaps(self, trial: _Trial) -> float:
        """The share of the other pages where it gives nothing."""
        return fmean([trial.read(scope) is None for scope in self.others] or [0])

    def doubt(self, best: _Trial, risks: dict[_Trial, float]) -> Doubt | None:
        """The likeliest selector that may be the one meant, and that gives something else on another page."""
        example = next(scope for scope in self.sample if scope.box in best.right)
        # Where the best often gives nothing, the examples may have been unusual.
        slack = 4 * self.gaps(best) * (not self.blank)
        for rival in sorted(risks, key=risks.__getitem__):
            is_elsewhere = not best.overlaps(rival, example)
            if (
                rival.path.mark != best.path.mark
                or risks[rival] >= risks[best] + _CLOSE[is_elsewhere] + slack
                or self._overfills(rival) > self._overfills(best)
                or (self._oddness(rival) and not self._oddness(best))
            ):
                continue
            # One that gives nothing has merely failed there, unless it is named more like the column.
            may_be_empty = said(rival.path.selector, self.name) > said(best.path.selector, self.name)
            for scope in self.others:
                ours, theirs = best.read(scope), rival.read(scope)
                if _plain(ours) != _plain(theirs) and (theirs is not None or may_be_empty):
                    return Doubt(rival.path.source, scope.specimen.url, ours, theirs)
        return None

    def misses(self, best: _Trial | None) -> Iterator[Miss]:
        for scope in self.examples:
            known, got = scope.known[self.name], best and best.read(scope)
            if best is None or not known.is_given(got, best.path.mark):
                is_there = any(scope.box.holds(place.box) for place in self.places(scope))
                yield Miss(scope.specimen.url, known.text, got, is_there)


def choose(name: str, scopes: Sequence[Scope]) -> Choice:
    """The best selector for the column of this name."""
    search = _Search(name, scopes)
    if not (fits := search.fits()):
        return Choice(name, "", None, len(search.examples), list(search.misses(None)))
    risks = {trial: search.risk(trial) for trial in search.readings(fits)}
    # A gap counts for little, as the value may truly be missing, and a looser selector then gives another.
    totals = {
        trial: risk + ((gaps := search.gaps(trial)) and 1.5 + gaps) - 1.5 * said(trial.path.selector, name)
        for trial, risk in risks.items()
    }
    best = min(totals, key=totals.__getitem__)
    misses, doubt = list(search.misses(best)), search.doubt(best, risks)
    return Choice(name, best.path.mark, best.path.source, len(search.examples), misses, doubt, totals[best])
