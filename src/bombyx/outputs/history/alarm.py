"""The alarm: a crawl that brings much less than the last ok one is not ok."""

from bombyx.job.state import MAX_FIELDS, Totals
from bombyx.outputs.history.file import Crawl

_FEW_ROWS = 5
"""A rare field may lose fewer rows than this by chance, however large a share of its own that is."""


def alarms(last: Crawl, totals: Totals, max_drop: float) -> list[str]:
    """What has fallen by more than `max_drop`, as a share of what it was."""
    problems, items = [], totals.items

    def fell(before: float, now: float) -> bool:
        return before - now > before * max_drop + 1e-9

    if fell(last.items, items):
        problems.append(f"the items fell from {last.items:,} to {items:,} since the last ok crawl")
    for name, filled in last.fields.items() if items and last.items else ():
        before, now = filled / last.items, totals.fields.get(name, 0) / items
        is_counted = name in totals.fields or len(totals.fields) < MAX_FIELDS
        is_chance = round((before - now) * items) < _FEW_ROWS and before - now <= max_drop
        if is_counted and fell(before, now) and not is_chance:
            problems.append(
                f"the field {name!r} was filled in {100 * before:.3g}% of items, and now in {100 * now:.3g}%"
            )
    if problems:
        if stopped := [selector for selector in last.matched if totals.selectors.get(selector) is not None]:
            problems.append(f"these selectors have stopped matching: {', '.join(stopped)}")
        problems[-1] += ". To accept this crawl, resume it with --max-drop 1"
    return problems
