"""The requests that gave nothing: those that await a verdict, and those that ended at a gate or a redirect."""

from collections.abc import Iterator

from bombyx.job.entries import Entry, decode_entry, encode_entry
from bombyx.job.sql import Sql
from bombyx.job.state import Totals


class BlankTable:
    """Owns both tables. A blank counts as pending, unless it `is_entered` in the totals already."""

    def __init__(self, sql: Sql, totals: Totals) -> None:
        self._sql, self._totals = sql, totals
        self.pending: int = sql.rows("SELECT count(*) FROM blank WHERE NOT is_entered")[0][0]

    def add(self, entry: Entry, outcome: bytes, is_entered: bool) -> None:
        """Keep a blank with its outcome."""
        self._sql.run(
            "INSERT OR REPLACE INTO blank VALUES (?, ?, ?, ?)",
            entry.id,
            encode_entry(entry),
            outcome,
            is_entered,
        )
        self._count(not is_entered)

    def _count(self, change: int) -> None:
        self.pending += change
        self._totals.pending += change

    def get(self, number: int) -> tuple[Entry, bytes]:
        """The entry with this id, and its outcome."""
        ((entry, outcome),) = self._sql.rows("SELECT entry, outcome FROM blank WHERE id = ?", number)
        return decode_entry(entry), outcome

    def remove(self, number: int, is_entered: bool) -> None:
        """Undo `add`."""
        self._sql.run("DELETE FROM blank WHERE id = ?", number)
        self._count(-(not is_entered))

    def all(self) -> Iterator[tuple[Entry, bytes, bool]]:
        """Each as it was given to `add`."""
        for entry, outcome, is_entered in self._sql.scan("SELECT entry, outcome, is_entered FROM blank"):
            yield decode_entry(entry), outcome, bool(is_entered)

    def add_dead_end(self, entry: Entry, target: str, counted_as: str) -> None:
        """Keep a request that ended at `target` in place of its page, and the count that it is in."""
        row = (entry.recipe.label or entry.recipe.callback, target, counted_as, encode_entry(entry))
        self._sql.run("INSERT INTO dead_end VALUES (?, ?, ?, ?)", *row)

    def dead_ends(self, least: int) -> list[tuple[str, str, int]]:
        """Each callback and target with at least so many requests, and how many."""
        return self._sql.rows(
            "SELECT callback, target, count(*) FROM dead_end GROUP BY 1, 2 HAVING count(*) >= ?", least
        )

    def take_dead_ends(self, callback: str, target: str) -> Iterator[tuple[Entry, str]]:
        """Remove and return those requests, each with its count."""
        where = "FROM dead_end WHERE callback = ? AND target = ?"
        for entry, counted_as in self._sql.scan(f"SELECT entry, counted_as {where}", (callback, target)):
            yield decode_entry(entry), counted_as
        self._sql.run(f"DELETE {where}", callback, target)
