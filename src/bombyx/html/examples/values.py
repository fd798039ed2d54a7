"""A value as someone typed or exported it, and whether what a page gives is that value."""

from __future__ import annotations

import csv
import re
import unicodedata
from functools import cached_property
from typing import Any

from bombyx.html.records.suggestion import squeezed
from bombyx.html.values.dates import date_in
from bombyx.html.values.numbers import number_in

_TYPED = str.maketrans("‘’“”–—−", "''\"\"---", "\u200b\u200e\u200f\xad")
_AMOUNT = re.compile(r"(?:[^\w\s]|[A-Z]{3})*\s?[-+]?\d[\d\s.,'’]*(?:[^\w\s]|[A-Z]{3})*")
_TYPED_DATE = re.compile(r"(?=.*\d{4})\w+[-/., ]+\w+[-/., ]+\d+")
_DAY = re.compile(r"(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d).*)?")


def key(text: str) -> str:
    """The text without what people type in their own way: case, spacing, quotes and dashes."""
    return squeezed(text if text.isascii() else unicodedata.normalize("NFKC", text).translate(_TYPED))


class Known:
    """One filled cell of the examples, in each of the ways that it can be meant."""

    def __init__(self, value: Any) -> None:
        self.value = value
        self.text = ", ".join(map(str, value)) if isinstance(value, list) else str(value)
        self.key = key(self.text)

    @cached_property
    def numbers(self) -> set[float]:
        """Two for "1.299", whose writer's language is not known. The page settles it."""
        if type(self.value) in (int, float):
            return {self.value}
        if not _AMOUNT.fullmatch(self.text) or _DAY.fullmatch(self.text):
            return set()
        return {number for language in ("en", "de") if (number := number_in(self.text, language)) is not None}

    @cached_property
    def moment(self) -> str | None:
        """How the ISO 8601 form of its date begins. A spreadsheet adds midnight to a plain day."""
        iso = date_in(self.text) if _TYPED_DATE.fullmatch(self.text) else self.text
        if (parts := _DAY.fullmatch(iso or "")) is None:
            return None
        return parts[1] if parts[2] in (None, "00:00") else f"{parts[1]}T{parts[2]}"

    @cached_property
    def members(self) -> list[str]:
        """The cell as a list, which an export joins with commas and a person may join with semicolons."""
        if isinstance(self.value, list):
            return list(map(str, self.value))
        if len(self.text) > 10_000:
            return [self.text]
        delimiter = ";" if ";" in self.text and "," not in self.text else ","
        return next(csv.reader([" ".join(self.text.split())], delimiter=delimiter, skipinitialspace=True), [])

    def is_given(self, got: Any, mark: str) -> bool:
        """Whether a field with this mark, such as ":number", has given the value."""
        if got is None:
            return False
        if mark == ":number":
            return got in self.numbers
        if mark == ":date":
            return self.moment is not None and got.startswith(self.moment)
        if mark == "[]":
            return list(map(key, got)) == list(map(key, self.members))
        return not isinstance(self.value, list) and key(got) == self.key
