"""Entering failures, and what the selectors found, in the job."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

from bombyx.base.errors import BombyxError
from bombyx.base.logs import log, printable
from bombyx.config import RunConfig
from bombyx.engine.faults import error_from
from bombyx.engine.messages import Entry, Fault, Outcome
from bombyx.job.job import Job, encode_entry

Kind = Literal["request", "missing", "item"]

_MAX_SELECTORS = 2000


class Ledger:
    def __init__(self, job: Job, config: RunConfig, fail_fast: Callable[[BombyxError], None]) -> None:
        self._db, self._totals, self._config, self._fail_fast = job.db, job.state.totals, config, fail_fast
        self._causes: set[tuple[str, str]] = set()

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
