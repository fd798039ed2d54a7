"""Numbers and dates, as a page writes them in its language. Each reader gives the right value or None."""

from collections.abc import Callable
from functools import cache
from typing import Any


@cache
def reader(kind: str) -> Callable[[str, str], Any]:
    """The function that reads a "number" or a "date" from a text and a language. It is imported on first use."""
    if kind == "number":
        from bombyx.html.values.numbers import number_in

        return number_in
    from bombyx.html.values.dates import date_in

    return date_in
