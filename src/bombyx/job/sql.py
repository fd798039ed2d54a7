"""The job's connection, as its tables use it."""

import sqlite3
from collections.abc import Callable, Iterable
from itertools import chain, islice
from typing import Any


class Sql:
    """Owns the open transaction's cursor, and the list of writes that wait in memory for a commit."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._cursor = db.cursor()
        self.scan = db.execute
        """Run a query on a cursor of its own, which other statements leave alone."""
        self.close = self._cursor.close
        self.before_commit: list[Callable[[], None]] = []

    def rows(self, query: str, *values: object) -> list[Any]:
        """All the rows of a query."""
        return self._cursor.execute(query, values).fetchall()

    def run(self, statement: str, *values: object) -> int:
        """Run a statement, and return how many rows it changed."""
        return self._cursor.execute(statement, values).rowcount

    def many(self, statement: str, rows: Iterable[tuple[object, ...]]) -> None:
        """Run a statement once for each row."""
        self._cursor.executemany(statement, rows)

    def insert(self, into: str, width: int, rows: Iterable[tuple[object, ...]]) -> None:
        """Insert many rows to a statement, which is quicker. `into` is the statement before VALUES."""
        rows, marks = iter(rows), f"({','.join('?' * width)})"
        while len(some := list(islice(rows, 64))) == 64:
            self.run(f"{into} VALUES {','.join([marks] * 64)}", *chain.from_iterable(some))
        self.many(f"{into} VALUES {marks}", some)
