"""The alarm: a crawl that brings much less than the best of the last few ok ones is not ok."""

import math

from bombyx.job.state import MAX_FIELDS, Totals
from bombyx.outputs.history.file import Night

NIGHTS = 7
"""How many ok crawls it remembers. Against the last alone, a steady decline would never sound it."""
_FEW_ROWS = 5
"""A rare field may lose fewer rows than this by chance, however large a share of its own that is."""
_DEVIATIONS = 4
"""The best of several nights is a lucky one, so a field must fall from it by more than chance explains."""


def alarms(nights: list[Night], totals: Totals, max_drop: float) -> list[str]:
    """What has fallen by more than `max_drop`, as a share of what it was on any of the nights, latest first."""
    problems, items = [], totals.items

    def fell(before: float, now: float) -> bool:
        return before - now > before * max_drop + 1e-9

    best = max(nights, key=lambda night: night.items, default=None)
    if best is not None and fell(best.items, items):
        since = (
            f"over the last {age + 1} crawls" if (age := nights.index(best)) else "since the last ok crawl"
        )
        problems.append(f"the items fell from {best.items:,} to {items:,} {since}")
    fields: dict[str, str] = {}
    for age, night in enumerate(nights):
        for name, filled in night.fields.items() if items and night.items else ():
            before, now = filled / night.items, totals.fields.get(name, 0) / items
            is_counted = name in totals.fields or len(totals.fields) < MAX_FIELDS
            lost = round((before - now) * items)
            is_chance = lost < _FEW_ROWS and before - now <= max_drop
            is_luck = age and lost < _DEVIATIONS * math.sqrt(items * before * max(1 - before, 0))
            if is_counted and fell(before, now) and not (is_chance or is_luck):
                fields.setdefault(name, f"{100 * before:.3g}% of items, and now in {100 * now:.3g}%")
    problems += [f"the field {name!r} was filled in {shares}" for name, shares in fields.items()]
    if problems:
        matched = dict.fromkeys(selector for night in nights for selector in night.matched)
        if stopped := [selector for selector in matched if totals.selectors.get(selector) is not None]:
            problems.append(f"these selectors have stopped matching: {', '.join(stopped)}")
        problems[-1] += ". To accept this crawl, resume it with --max-drop 1"
    return problems
