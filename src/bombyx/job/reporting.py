"""The report, as it is drawn from a job."""

from __future__ import annotations

import sqlite3
from typing import Any

import msgspec

from bombyx.config import RunConfig
from bombyx.job.state import State
from bombyx.report import MAX_LISTED, Failure, FailureGroup, Report, counted

_MAX_GROUPS = 50
_FAILURE_COLUMNS = "url, reason, message, traceback, item"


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
            problems.append(f"{counted(count, what)} failed")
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
