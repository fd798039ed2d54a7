"""What stands against a lesson, in sentences."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from bombyx.cli.examples.lesson import Lesson
from bombyx.html.examples.choice import Choice, Miss

_ENOUGH = 3
"""With this many values given back, and most, the rest are taken to have changed since they were noted."""
_MOST_NAMED = 3


class Problem(NamedTuple):
    text: str
    is_grave: bool
    """Whether nothing should be scraped until it is settled."""


def _shown(value: Any) -> str:
    text = " ".join(str(value).split())
    return "nothing" if value is None else repr(text if len(text) < 80 else f"{text[:50]}…{text[-25:]}")


def _missed(choice: Choice, miss: Miss) -> str:
    where = f"{_shown(miss.value)} is {'on' if miss.is_on_page else 'not on'} {miss.url}"
    if choice.source is None:
        return where
    return f"{where}{', but' if miss.is_on_page else ';'} the selector gives {_shown(miss.got)} there"


def _of_column(choice: Choice, lesson: Lesson) -> Iterator[Problem]:
    if not choice.known:
        yield Problem(
            f"{choice.name}: no row on these pages has a value for it. Fill one in, or remove the column.",
            True,
        )
    is_grave = choice.right < _ENOUGH or choice.share <= 0.5
    for miss in choice.misses[:_MOST_NAMED]:
        yield Problem(f"{choice.name}: {_missed(choice, miss)}.", is_grave)
    if (more := len(choice.misses) - _MOST_NAMED) > 0:
        yield Problem(f"{choice.name}: and {more:,} more like that.", is_grave)
    if doubt := choice.doubt:
        text = (
            f"{choice.name}: two selectors give the examples, and differ on {doubt.url}. There {choice.source} gives "
            f"{_shown(doubt.ours)}, and {doubt.rival} gives {_shown(doubt.theirs)}. "
            f"Add the right value to {lesson.examples.path} as one more example."
        )
        yield Problem(text, True)


def problems(lesson: Lesson) -> list[Problem]:
    """Each example that could not be used or was not given back, and each doubt that another would settle."""
    is_grave = sum(bool(scope.known) for scope in (lesson.details or lesson.rows).scopes) < _ENOUGH
    found = [Problem(f"{url}: {why}", is_grave) for url, why in lesson.unfetched.items()][:_MOST_NAMED]
    for url, row in lesson.rows.unplaced[:_MOST_NAMED]:
        cells = ", ".join(_shown(known.text) for known in list(row.values())[:3])
        found.append(Problem(f"The list on {url} has no row with {cells}.", is_grave))
    found += [problem for choice in lesson.choices for problem in _of_column(choice, lesson)]
    response = lesson.response
    is_lost = any(choice.known and choice.source is None for choice in lesson.choices)
    if is_lost and not response.request.render and response.select_first("script"):
        found.append(Problem("If the page's scripts put a value there, add --render.", False))
    return found
