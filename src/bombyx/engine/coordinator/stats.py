"""Counting items, and how many of them have each field filled."""

from __future__ import annotations

import re
from collections import Counter
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from typing import Any

import msgspec

from bombyx.base.items import decode_lines
from bombyx.job.job import Job

_EMPTY_VALUE = re.compile(rb':(?:""|null|\[\]|\{\})')
_COUNT_AT_BYTES = 32 * 1024
_MAX_FIELDS = 200


class Tally:
    def __init__(self, job: Job) -> None:
        self._totals = job.state.totals
        self._uncounted = bytearray()
        self._latest = b""
        job.before_commit.append(self._count_fields)

    def add(self, rows: bytes, count: int) -> None:
        self._totals.items += count
        if rows:
            self._uncounted += rows
            self._latest = rows
            if len(self._uncounted) > _COUNT_AT_BYTES:
                self._count_fields()

    @property
    def latest_item(self) -> str:
        """Its start, to show."""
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
            if name in fields or len(fields) < _MAX_FIELDS:
                fields[name] = fields.get(name, 0) + filled[name]


@lru_cache(maxsize=4)
def _decoder_for(names: tuple[str, ...]) -> msgspec.json.Decoder[Any]:
    """It takes only objects with exactly these fields, and skips over their values."""
    renamed = {f"field{number}": name for number, name in enumerate(names)}
    fields = [(field, msgspec.Raw) for field in renamed]
    return msgspec.json.Decoder(
        msgspec.defstruct("Row", fields, rename=renamed, forbid_unknown_fields=True, gc=False)
    )
