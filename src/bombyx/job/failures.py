"""The failed requests and items and the dead links, each with what it takes to run it again."""

from collections.abc import Iterator
from typing import Literal

import msgspec

from bombyx.job.entries import Entry, decode_entry, encode_entry
from bombyx.job.sql import Sql
from bombyx.job.state import Totals
from bombyx.report import MAX_LISTED, Failure, FailureGroup

Kind = Literal["request", "missing", "item"]

_MAX_GROUPS = 50
_COLUMNS = "url, reason, message, traceback, item"


class Fault(msgspec.Struct, array_like=True, gc=False):
    """An error, as text that can be stored and sent."""

    reason: str
    message: str
    cause: str
    """What like faults have in common, by which the report groups them."""
    traceback: str = ""
    place: int | None = None
    """For an item that could not be encoded: its place among the page's items."""


def _failure(url: str, reason: str, message: str, traceback: str, item: bytes | None) -> Failure:
    return Failure(url, reason, message, traceback, None if item is None else msgspec.json.decode(item))


class Failures:
    """Owns the table of failures, and keeps their counts in the totals."""

    def __init__(self, sql: Sql, totals: Totals) -> None:
        self._sql, self._totals = sql, totals

    def _count(self, kind: Kind, change: int) -> None:
        name = "missing" if kind == "missing" else f"failed_{kind}s"
        setattr(self._totals, name, getattr(self._totals, name) + change)

    def add(
        self, kind: Kind, url: str, fault: Fault, entry: Entry | None, item: bytes | None, written: int
    ) -> None:
        """Keep a failure with its request, or with its item and the outputs that have that already."""
        row = (
            kind,
            url,
            fault.reason,
            fault.cause,
            fault.message,
            fault.traceback,
            entry and encode_entry(entry),
        )
        self._sql.run("INSERT INTO failure VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)", *row, item, written)
        self._count(kind, 1)

    def take_all(self) -> Iterator[tuple[Kind, Entry | None, tuple[str, int, bytes]]]:
        """Remove and return each failure that can run again: its kind, and its entry or else what `Rows.hold` takes."""
        where = "FROM failure WHERE kind != 'missing' AND coalesce(entry, item) IS NOT NULL"
        for kind, entry, *held in self._sql.scan(
            f"SELECT kind, entry, url, written, item {where} ORDER BY id"
        ):
            self._count(kind, -1)
            yield kind, entry and decode_entry(entry), tuple(held)
        self._sql.run(f"DELETE {where}")

    def listed(self, *, missing: bool) -> list[Failure]:
        """The first of the dead links, or of the other failures."""
        texts: dict[str, str] = {}  # like failures share one copy of their message and traceback
        query = f"SELECT {_COLUMNS} FROM failure WHERE (kind = 'missing') = ? ORDER BY id LIMIT {MAX_LISTED}"
        return [
            _failure(url, reason, texts.setdefault(message, message), texts.setdefault(trace, trace), item)
            for url, reason, message, trace, item in self._sql.scan(query, (missing,))
        ]

    def groups(self) -> list[FailureGroup]:
        """The commonest causes, each with its first failure."""
        rows = self._sql.rows(
            f"SELECT n, {_COLUMNS} FROM failure JOIN (SELECT count(*) AS n, min(id) AS id FROM failure "
            f"WHERE kind != 'missing' GROUP BY reason, cause) USING (id) ORDER BY n DESC, id LIMIT {_MAX_GROUPS}"
        )
        return [FailureGroup(count, _failure(*example)) for count, *example in rows]
