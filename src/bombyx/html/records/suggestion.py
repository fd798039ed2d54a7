"""What a search for records gives."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal


@dataclass(frozen=True)
class Suggestion:
    """Rows of a page, and the selectors that gave them."""

    each: str
    fields: dict[str, str]
    """Each column's name and source, as `--field` takes them. A table and a JSON list need none."""
    rows: list[dict[str, Any]]
    option: Literal["each", "table", "json"] = "each"
    """The option of `bombyx scrape` that takes `each`."""
    doubt: str | None = None
    """Why these may not be the rows that a person wants."""

    @property
    def names(self) -> list[str]:
        """The columns of all the rows."""
        return list(dict.fromkeys(name for row in self.rows for name in row))

    def holds(self, text: str) -> bool:
        """Whether some row has this text, whatever its case and spacing."""
        return squeezed(text) in self._text

    @cached_property
    def _text(self) -> str:
        return "\0".join(squeezed(str(value)) for row in self.rows for value in row.values())


def squeezed(text: str) -> str:
    """The text with no case and no white space, to compare what a person typed with what a page holds."""
    return "".join(text.casefold().split())
