"""The items in the job, as JSON Lines: numbered batches for the outputs, and items held for a resume.

A set of outputs is a bit mask. Each batch carries the mask of the outputs that it is for.
"""

from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

from bombyx.base import database
from bombyx.job.schema import JOB
from bombyx.job.sql import Sql
from bombyx.job.state import State, Totals

FINAL = 1
"""The bit of the rows that passed every pipeline."""
STREAM = 2
"""The bit of the rows for the reader of `stream`."""
FIRST_OUTPUT = 4
MAX_OUTPUTS = 60
CHANGES = FIRST_OUTPUT << MAX_OUTPUTS
"""The bit of the rows that say what has changed since the history's crawl."""
EVERY_OUTPUT = 2 * CHANGES - 1


def final_batches(path: Path, state: State) -> Iterator[tuple[int, bytes]]:
    """The number and lines of each batch that passed every pipeline. The job is only read."""
    with closing(database.connect(path, JOB, create=False, upgrade=False)) as db:
        is_format_1 = db.execute("PRAGMA user_version").fetchone()[0] == 1
        bit = 1 << len(state.outputs or ()) >> 1 if is_format_1 else FINAL  # that of its last output
        yield from db.execute("SELECT id, lines FROM batch WHERE outputs & ? ORDER BY id", (bit,))


class Rows:
    """Owns the batches and the held items, and keeps the count of the latter in the totals."""

    def __init__(self, sql: Sql, totals: Totals) -> None:
        self._sql, self._totals = sql, totals
        self._unwritten: dict[int, list[bytes]] = {}
        self.sieves: dict[int, Callable[[bytes], bytes]] = {}
        """For an output that cannot hold every row, by its bit: what takes the others out of new lines."""
        self.uncommitted_bytes = 0
        self.committed()
        self.has_all: bool = sql.rows(
            "SELECT coalesce((SELECT min(id) = 1 FROM batch), count(*) = 0) FROM sqlite_sequence WHERE name = 'batch'"
        )[0][0]
        """Whether the job has every batch from its first. One of format 1 dropped those that were written."""
        sql.before_commit.append(self._flush)

    def add(self, outputs: int, lines: bytes) -> None:
        """Enter lines for these outputs. They join the batches of the next commit."""
        if outputs and lines:
            self.uncommitted_bytes += len(lines)
            self._unwritten.setdefault(outputs, []).append(lines)

    def _flush(self) -> None:
        batches = [(outputs, b"".join(lines)) for outputs, lines in self._unwritten.items()]
        for bit, sieve in self.sieves.items():
            for place, (outputs, lines) in enumerate(batches.copy()):
                if outputs & bit and (kept := sieve(lines)) != lines:
                    batches[place] = (outputs & ~bit, lines)
                    batches.append((bit, kept))
        self._sql.many("INSERT INTO batch VALUES (NULL, ?, ?)", filter(all, batches))
        self._unwritten.clear()
        self.uncommitted_bytes = 0

    def committed(self) -> None:
        """Take note that every batch so far is safe."""
        self.last: int = self._sql.rows("SELECT coalesce(max(id), 0) FROM batch")[0][0]

    def after(self, number: int, output: int) -> tuple[int, bytes] | None:
        """The number and lines of the output's next committed batch, if there is one."""
        query = "SELECT id, lines FROM batch WHERE id > ? AND id <= ? AND outputs & ? ORDER BY id LIMIT 1"
        return next(iter(self._sql.rows(query, number, self.last, output)), None)

    def replace(self, number: int, output: int, lines: bytes) -> None:
        """Take a batch from an output that has not saved it, and give it these lines in a later one."""
        self._sql.run("UPDATE batch SET outputs = outputs & ~? WHERE id = ?", output, number)
        self.add(output, lines)

    def sizes_after(self, number: int, output: int, most: int) -> list[int]:
        """The bytes in each of the output's next few batches."""
        query = "SELECT length(lines) FROM batch WHERE id > ? AND outputs & ? ORDER BY id LIMIT ?"
        return [size for (size,) in self._sql.rows(query, number, output, most)]

    def forget(self, through: int) -> None:
        """Drop the batches up to this number, but for the changes, which the history takes at the end."""
        self._sql.run("DELETE FROM batch WHERE id <= ? AND NOT outputs & ?", through, CHANGES)

    @property
    def suspects(self) -> int:
        """How many items were in a flush that failed, if the last run ended so."""
        return sum(count for (count,) in self._sql.rows("SELECT value FROM shelf WHERE kind = 'suspects'"))

    def set_suspects(self, count: int, *, commit: bool = False) -> None:
        """Note that number. With `commit`, just after a rollback, the note alone is made safe."""
        self._sql.run("INSERT OR REPLACE INTO shelf VALUES ('suspects', '', ?)", count)
        if commit:
            self._sql.run("COMMIT")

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
