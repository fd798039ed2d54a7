"""The books: failures, field counts, and the report that is drawn from them."""

from __future__ import annotations

import re
import sqlite3
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from typing import Any, Literal

import msgspec

from bombyx.config import RunConfig
from bombyx.engine.faults import error_from
from bombyx.engine.job import Job, encode_entry
from bombyx.engine.messages import Entry, Fault, Outcome
from bombyx.engine.state import State
from bombyx.errors import BombyxError
from bombyx.items import decode_lines
from bombyx.logs import log, printable
from bombyx.report import MAX_LISTED, Failure, FailureGroup, Report

Kind = Literal["request", "missing", "item"]

_EMPTY_VALUE = re.compile(rb':(?:""|null|\[\]|\{\})')
_COUNT_AT_BYTES = 32 * 1024
_MAX_FIELDS = 200
_MAX_SELECTORS = 2000
_MAX_GROUPS = 50
_FAILURE_COLUMNS = "url, reason, message, traceback, item"


class Ledger:
    def __init__(self, job: Job, config: RunConfig, fail_fast: Callable[[BombyxError], None]) -> None:
        self._db, self._totals, self._config, self._fail_fast = job.db, job.state.totals, config, fail_fast
        self._uncounted = bytearray()
        self._causes: set[tuple[str, str]] = set()
        self.latest_item = b""
        job.before_commit.append(self._count_fields)

    def fail(
        self,
        kind: Kind,
        url: str,
        fault: Fault,
        error: BaseException | None = None,
        entry: Entry | None = None,
        item: bytes | None = None,
        written: int = 0,
    ) -> None:
        """Keep a failure with what it takes to run it again: the request, or the item."""
        url, totals = printable(url), self._totals
        row = (kind, url, fault.reason, fault.cause, fault.message, fault.traceback)
        self._db.execute(
            "INSERT INTO failure VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (*row, entry and encode_entry(entry), item, written),
        )
        totals.missing += kind == "missing"
        totals.failed_requests += kind == "request"
        totals.failed_items += kind == "item"
        if (fault.reason, fault.cause) not in self._causes and kind != "missing":
            self._causes.add((fault.reason, fault.cause))
            log.info("first failure of its kind", url=url, reason=fault.reason, error=fault.message)
        if self._config.fail_fast and kind != "missing":
            self._fail_fast(error_from(fault, url, error))

    def note(self, outcome: Outcome) -> None:
        """Take in an outcome's share of the health check."""
        totals = self._totals
        for what, count in (outcome.unreadable or {}).items():
            totals.unreadable[what] = totals.unreadable.get(what, 0) + count
        for selector, place in (outcome.selectors or {}).items():
            if selector in totals.selectors:
                totals.selectors[selector] = place if place is None else totals.selectors[selector]
            elif len(totals.selectors) < _MAX_SELECTORS:
                totals.selectors[selector] = place

    def count_items(self, rows: bytes, count: int) -> None:
        self._totals.items += count
        if rows:
            self._uncounted += rows
            self.latest_item = rows
            if len(self._uncounted) > _COUNT_AT_BYTES:
                self._count_fields()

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


def _failure(url: str, reason: str, message: str, traceback: str, item: bytes | None) -> Failure:
    return Failure(url, reason, message, traceback, None if item is None else msgspec.json.decode(item))


def _listed(db: sqlite3.Connection, where: str) -> list[Failure]:
    texts: dict[str, str] = {}  # like failures share one copy of their message and traceback
    rows = db.execute(f"SELECT {_FAILURE_COLUMNS} FROM failure WHERE {where} ORDER BY id LIMIT {MAX_LISTED}")
    return [
        _failure(url, reason, texts.setdefault(message, message), texts.setdefault(trace, trace), item)
        for url, reason, message, trace, item in rows
    ]


def _groups(db: sqlite3.Connection) -> list[FailureGroup]:
    rows = db.execute(
        f"SELECT n, {_FAILURE_COLUMNS} FROM failure JOIN (SELECT count(*) AS n, min(id) AS id FROM failure "
        f"WHERE kind != 'missing' GROUP BY reason, cause) USING (id) ORDER BY n DESC, id LIMIT {_MAX_GROUPS}"
    )
    return [FailureGroup(count, _failure(*example)) for count, *example in rows]


def verdict(state: State, config: RunConfig) -> list[str]:
    """What the totals have against calling the crawl ok."""
    totals, problems = state.totals, []
    for count, what in ((totals.failed_requests, "request"), (totals.failed_items, "item")):
        if count and totals.failed_requests + totals.failed_items > config.max_failures:
            problems.append(f"{count:,} {what}{'s' * (count != 1)} failed")
    if totals.items < config.min_items:
        problems.append(f"min_items is {config.min_items:,}, and the crawl has {totals.items:,}")
    return problems


def report(db: sqlite3.Connection, state: State, problems: list[str], **more: Any) -> Report:
    totals = state.totals
    return Report(
        ok=not problems,
        reason=state.reason,
        finished=state.finished,
        pages=totals.pages,
        items=totals.items,
        elapsed=totals.elapsed,
        requests=totals.requests,
        retries=totals.retries,
        pending=totals.pending,
        skipped=dict(totals.skipped),
        missing_count=totals.missing,
        failed_requests=totals.failed_requests,
        dropped=totals.dropped,
        failed_items=totals.failed_items,
        held_items=totals.held_items,
        problems=problems,
        failures=_listed(db, "kind != 'missing'"),
        missing=_listed(db, "kind = 'missing'"),
        failure_groups=_groups(db),
        fields=dict(totals.fields),
        unmatched_selectors={
            selector: place for selector, place in totals.selectors.items() if place is not None
        },
        unreadable=dict(totals.unreadable),
        **more,
    )
