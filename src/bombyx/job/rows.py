"""The items in the job, as JSON Lines: numbered batches for the outputs, and items held for a resume.

A set of outputs is a bit mask. Each batch carries the mask of the outputs that it is for.
"""

from bombyx.job.sql import Sql
from bombyx.job.state import Totals

FINAL = 1
"""The bit of the rows that passed every pipeline."""
STREAM = 2
"""The bit of the rows for the reader of `stream`."""
FIRST_OUTPUT = 4
MAX_OUTPUTS = 60


class Rows:
    """Owns the batches and the held items, and keeps the count of the latter in the totals."""

    def __init__(self, sql: Sql, totals: Totals) -> None:
        self._sql, self._totals = sql, totals
        self._unwritten: dict[int, list[bytes]] = {}
        self.uncommitted_bytes = 0
        self.committed()
        sql.before_commit.append(self._flush)

    def add(self, outputs: int, lines: bytes) -> None:
        """Enter lines for these outputs. They join the batches of the next commit."""
        if outputs and lines:
            self.uncommitted_bytes += len(lines)
            self._unwritten.setdefault(outputs, []).append(lines)

    def _flush(self) -> None:
        batches = [(outputs, b"".join(lines)) for outputs, lines in self._unwritten.items()]
        self._sql.many("INSERT INTO batch VALUES (NULL, ?, ?)", batches)
        self._unwritten.clear()
        self.uncommitted_bytes = 0

    def committed(self) -> None:
        """Take note that every batch so far is safe."""
        self.last: int = self._sql.rows("SELECT coalesce(max(id), 0) FROM batch")[0][0]

    def after(self, number: int, output: int) -> tuple[int, bytes] | None:
        """The number and lines of the output's next committed batch, if there is one."""
        query = "SELECT id, lines FROM batch WHERE id > ? AND id <= ? AND outputs & ? ORDER BY id LIMIT 1"
        return next(iter(self._sql.rows(query, number, self.last, output)), None)

    def forget(self, through: int) -> None:
        """Drop the batches up to this number."""
        self._sql.run("DELETE FROM batch WHERE id <= ?", through)

    def hold(self, url: str, written: int, lines: bytes) -> None:
        """Keep items that have yet to pass the pipelines. The outputs in `written` have them already."""
        if lines:
            self._sql.run("INSERT INTO held VALUES (NULL, ?, ?, ?)", url, written, lines)
            self._totals.held_items += lines.count(b"\n")

    def first_held(self) -> tuple[int, str, int, bytes]:
        """The id of the oldest held items, and then what `hold` was given."""
        return self._sql.rows("SELECT * FROM held ORDER BY id LIMIT 1")[0]  # type: ignore[no-any-return]

    def release_held(self, number: int, count: int) -> None:
        """Drop the `count` held items with this id, which have now passed."""
        self._sql.run("DELETE FROM held WHERE id = ?", number)
        self._totals.held_items -= count
