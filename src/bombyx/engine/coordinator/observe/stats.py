"""The health check: how often each field is filled, and which selectors have matched."""

import re
from collections import Counter
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from typing import Any

import msgspec

from bombyx.base.items import decode_lines
from bombyx.engine.messages import Outcome
from bombyx.job.job import Job
from bombyx.job.state import MAX_FIELDS

_EMPTY_VALUE = re.compile(rb':(?:""|null|\[\]|\{\})')
_COUNT_AT_BYTES = 32 * 1024
_MAX_HINTS = 20
_MAX_SELECTORS = 2000


class Stats:
    """Owns the counts of items, fields and selectors in the job's totals."""

    def __init__(self, job: Job) -> None:
        self._totals = job.totals
        self._uncounted = bytearray()
        self._latest = b""
        job.before_commit(self._count_fields)

    def add_page(self, outcome: Outcome) -> None:
        """Count what a page left out or could not read, and take note of its selectors."""
        totals = self._totals
        for reason, count in outcome.skipped.items() if outcome.skipped else ():
            totals.requests += count
            totals.skip(reason, count)
        for key, sentence in outcome.hints.items() if outcome.hints else ():
            self.hint(key, sentence)
        for name, amount in outcome.counters.items() if outcome.counters else ():
            totals.counters[name] = totals.counters.get(name, 0) + amount
        for what, count in outcome.unreadable.items() if outcome.unreadable else ():
            totals.unreadable[what] = totals.unreadable.get(what, 0) + count
        if outcome.selectors:
            self.add_selectors(outcome)

    def add_selectors(self, outcome: Outcome) -> None:
        """Take note of the selectors that have been used, or have matched, for the first time."""
        totals = self._totals
        for selector, place in outcome.selectors.items() if outcome.selectors else ():
            if selector in totals.selectors:
                totals.selectors[selector] = place if place is None else totals.selectors[selector]
            elif len(totals.selectors) < _MAX_SELECTORS:
                totals.selectors[selector] = place

    def hint(self, key: str, sentence: str) -> None:
        """Keep advice for the summary. A later sentence replaces an earlier one with its key."""
        if key in self._totals.hints or len(self._totals.hints) < _MAX_HINTS:
            self._totals.hints[key] = sentence

    def add_items(self, rows: bytes, count: int) -> None:
        """Count items that have passed the pipelines. Their fields are counted in bulk, a little later."""
        self._totals.items += count
        if rows:
            self._uncounted += rows
            self._latest = rows
            if len(self._uncounted) > _COUNT_AT_BYTES:
                self._count_fields()

    @property
    def latest_item(self) -> str:
        """The start of the latest item, to show."""
        return self._latest.rstrip().rpartition(b"\n")[2][:1000].decode(errors="ignore")

    def _count_fields(self) -> None:
        fields, rows, self._uncounted = self._totals.fields, self._uncounted, bytearray()
        # Most crawls give every item the same fields, and fill them. That can be seen without building a value.
        if fields and not _EMPTY_VALUE.search(rows):
            with suppress(ValueError):
                count = len(_decoder_for(tuple(fields)).decode_lines(rows))
                fields.update({name: filled + count for name, filled in fields.items()})
                return
        items = [item for item in decode_lines(rows) if type(item) is dict]
        filled = Counter([name for item in items for name, value in item.items() if value or value == 0])
        for name in dict.fromkeys(chain.from_iterable(items)):
            if name in fields or len(fields) < MAX_FIELDS:
                fields[name] = fields.get(name, 0) + filled[name]


@lru_cache(maxsize=4)
def _decoder_for(names: tuple[str, ...]) -> msgspec.json.Decoder[Any]:
    """It takes only objects with exactly these fields, and skips over their values."""
    renamed = {f"field{number}": name for number, name in enumerate(names)}
    fields = [(field, msgspec.Raw) for field in renamed]
    return msgspec.json.Decoder(
        msgspec.defstruct("Row", fields, rename=renamed, forbid_unknown_fields=True, gc=False)
    )
