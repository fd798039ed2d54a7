"""The job: one SQLite file with all that a crawl must not forget.

A transaction is always open, and every part of the coordinator writes into it. It is committed
only between outcomes, so the file always holds a state that the crawl really passed through.
"""

import os
import shutil
import sqlite3
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from msgspec import DecodeError, msgpack

from bombyx.base import database
from bombyx.base.errors import ConfigError
from bombyx.job import files
from bombyx.job.blanks import BlankTable
from bombyx.job.failures import Failures
from bombyx.job.migrations import respell_command
from bombyx.job.queue import QueueTable
from bombyx.job.reports import report
from bombyx.job.rows import Rows
from bombyx.job.schema import JOB
from bombyx.job.sql import Sql
from bombyx.job.state import State, Totals
from bombyx.job.stores import KeySet, Store
from bombyx.job.trail import Trail
from bombyx.report import Report

_KEY_BYTES = 4 * 2**20


def _state_in(sql: Sql, path: Path) -> State | None:
    try:
        return next(
            (msgpack.decode(blob, type=State) for (blob,) in sql.rows("SELECT value FROM state")), None
        )
    except (sqlite3.DatabaseError, DecodeError) as error:
        raise ConfigError(f"the job {path} is damaged: {error}.") from None


def read(path: Path) -> tuple[State, Report]:
    """The job as last committed, whether or not a crawl is running it. Nothing is written."""
    with closing(database.connect(path, JOB, create=False, upgrade=False)) as db, closing(Sql(db)) as sql:
        sql.run("BEGIN")
        if (state := _state_in(sql, path)) is None:
            raise ConfigError(f"the job {path} never started. Run the spider again.")
        if (command := state.command) and sql.rows("PRAGMA user_version")[0][0] < 3:
            respell_command(command.name, command.arguments, command.directory)
        return state, report(state, Failures(sql, state.totals), job=str(path))


def seen_keys(path: Path) -> Iterator[str]:
    """The dedupe key of each request that the job has had. Nothing is written."""
    with closing(database.connect(path, JOB, create=False, upgrade=False)) as db:
        yield from (key for (key,) in db.execute("SELECT key FROM seen"))


class Job:
    """Owns the file, its lock and its transaction. `named` is its path, or None for a temporary job."""

    def __init__(self, named: str | os.PathLike[str] | None, spider: str) -> None:
        self.durable = self._stays = named is not None
        with ExitStack() as stack:
            if named is None:
                self.path = Path(tempfile.mkdtemp(prefix="bombyx-"), "job")
                stack.callback(self.discard)
            else:
                self.path = Path(files.with_name(named, spider)).expanduser().absolute()
                stack.enter_context(files.locked(self.path))
            self._never_used = not self.path.exists()
            stack.callback(lambda: files.delete(self.path) if self._never_used else None)
            self._db = db = database.connect(self.path, JOB, create=True, upgrade=False)
            stack.callback(db.close)
            self._sql = sql = stack.enter_context(closing(Sql(db)))
            db.executescript(
                f"PRAGMA synchronous = {'FULL' if self.durable else 'OFF'}; PRAGMA fullfsync = ON;"
                "PRAGMA cache_size = -10000; PRAGMA wal_autocheckpoint = 8000;"
                "PRAGMA secure_delete = FAST"  # some builds would overwrite every batch of rows with zeros
            )
            db.isolation_level = "DEFERRED"
            self._begin()
            state = _state_in(sql, self.path)
            if state is not None and state.spider != spider:
                raise ConfigError(
                    f"the job {named} belongs to the spider {state.spider!r}, not {spider!r}. Choose another job."
                )
            database.migrate(
                db, JOB
            )  # uncommitted, so that a resume that is refused leaves the file as it was
            self.is_new = state is None
            self.state = state or State(spider, time.strftime("%Y-%m-%dT%H-%M-%S"))
            self.totals = self.state.totals
            self.queue, self.rows = QueueTable(sql), Rows(sql, self.totals)
            self.failures, self.blanks = Failures(sql, self.totals), BlankTable(sql, self.totals)
            self.seen, self.landed = KeySet(sql, "seen", 3 * _KEY_BYTES), KeySet(sql, "landed", _KEY_BYTES)
            self.keys = KeySet(sql, "row_key", 2 * _KEY_BYTES)
            """The keys of the rows, under the `key` setting."""
            self.unread: Store[str] = self.store("unread", str)
            """Why each page that was queued and then skipped gave nothing. Such a page is not gone."""
            self.trail = Trail(sql, self.state)
            self.before_commit: Callable[[Callable[[], None]], None] = sql.before_commit.append
            """Have a function run before each commit, to write what it holds in memory."""
            self.close = stack.pop_all().close

    def store(self, kind: str, value_type: Any) -> Store[Any]:
        """The map of this name, from strings to values of this type. Ask for each name once."""
        return Store(self._sql, kind, value_type)

    def commit(self) -> None:
        """Make all that has been entered so far safe, and begin the next transaction."""
        for flush in self._sql.before_commit:
            flush()
        self._sql.run("INSERT OR REPLACE INTO state VALUES (1, ?)", msgpack.encode(self.state))
        self._sql.run("RELEASE whole")
        self._sql.run("COMMIT")
        self.rows.committed()
        self._never_used = False
        self._begin()

    def _begin(self) -> None:
        # On a full disk SQLite may undo the transaction under any part of the crawl, and later writes
        # then open a new one. The savepoint is gone from that, so it can never be committed.
        self._sql.run("BEGIN")
        self._sql.run("SAVEPOINT whole")

    def roll_back(self) -> None:
        """Return to the last commit, so that the closing report tells what a resume will find."""
        self._db.rollback()
        committed = _state_in(self._sql, self.path)
        self.state.totals = Totals() if committed is None else committed.totals

    def keep(self) -> Path:
        """Let even a temporary job's file stay, since it has rows that are nowhere else. Returns its path."""
        self._stays = True
        return self.path

    def discard(self) -> None:
        """Remove a temporary job's files."""
        if not self._stays:
            shutil.rmtree(self.path.parent, ignore_errors=True)
