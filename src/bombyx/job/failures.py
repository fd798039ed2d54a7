"""The failed requests and items and the dead links, each with what it takes to run it again."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal

import msgspec

from bombyx.job.entries import Entry, decode_entry, encode_entry
from bombyx.job.sql import Sql
from bombyx.job.state import Totals
from bombyx.report import MAX_LISTED, Failure, FailureGroup

Kind = Literal["request", "missing", "item"]

_MAX_GROUPS = 50
_MAX_TRACEBACK = 20_000
_LISTED_BYTES = 8 * 2**20
"""For the items and tracebacks in one list of a report. Later failures are listed without theirs."""
_COLUMNS = "id, url, reason, message, traceback, length(item)"


class Fault(msgspec.Struct, array_like=True, gc=False):
    """An error, as text that can be stored and sent."""

    reason: str
    message: str
    cause: str
    """What like faults have in common, by which the report groups them."""
    traceback: str = ""
    place: int | None = None
    """For an item that could not be encoded: its place among the page's items."""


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
            fault.traceback[:_MAX_TRACEBACK],
            entry and encode_entry(entry),
        )
        self._sql.run("INSERT INTO failure VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)", *row, item, written)
        self._count(kind, 1)

    def take_all(
        self, reasons: tuple[str, ...] = ()
    ) -> Iterator[tuple[Kind, Entry | None, tuple[str, int, bytes]]]:
        """Remove and return each failure that can run again: its kind, and its entry or else what `Rows.hold` takes.

        With `reasons`, it takes only the failures that have one of those.
        """
        where = "FROM failure WHERE kind != 'missing' AND coalesce(entry, item) IS NOT NULL"
        where += f" AND reason IN {reasons}" if reasons else ""
        for kind, entry, *held in self._sql.scan(
            f"SELECT kind, entry, url, written, item {where} ORDER BY id"
        ):
            self._count(kind, -1)
            yield kind, entry and decode_entry(entry), tuple(held)
        self._sql.run(f"DELETE {where}")

    def _read(self, rows: Iterable[Sequence[Any]]) -> Iterator[Failure]:
        texts: dict[str, str] = {}  # like failures share one copy of their message and traceback
        room = _LISTED_BYTES
        for number, url, reason, message, trace, size in rows:
            if trace not in texts:
                trace = trace if len(trace) <= room else ""
                room -= len(trace)
            item = None
            if size and size <= room:
                room -= size
                item = msgspec.json.decode(
                    self._sql.rows("SELECT item FROM failure WHERE id = ?", number)[0][0]
                )
            yield Failure(
                url, reason, texts.setdefault(message, message), texts.setdefault(trace, trace), item
            )

    def listed(self, *, missing: bool) -> list[Failure]:
        """The first of the dead links, or of the other failures."""
        query = f"SELECT {_COLUMNS} FROM failure WHERE (kind = 'missing') = ? ORDER BY id LIMIT {MAX_LISTED}"
        return list(self._read(self._sql.scan(query, (missing,))))

    def groups(self) -> list[FailureGroup]:
        """The commonest causes, each with its first failure."""
        rows = self._sql.rows(
            f"SELECT n, {_COLUMNS} FROM failure JOIN (SELECT count(*) AS n, min(id) AS id FROM failure "
            f"WHERE kind != 'missing' GROUP BY reason, cause) USING (id) ORDER BY n DESC, id LIMIT {_MAX_GROUPS}"
        )
        return list(map(FailureGroup, (row[0] for row in rows), self._read(row[1:] for row in rows)))
