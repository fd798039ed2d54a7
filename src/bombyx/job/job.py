"""The job: one SQLite file with all that a crawl must not forget.

A transaction is always open, and every part of the coordinator writes into it. It is committed
only between outcomes, so the file always holds a state that the crawl really passed through.
"""

from __future__ import annotations

import fcntl
import os
import re
import shutil
import sqlite3
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import chain, islice
from pathlib import Path

import msgspec

from bombyx.base import database
from bombyx.base.errors import ConfigError
from bombyx.engine.messages import Entry
from bombyx.job.state import State, Totals

FORMAT_VERSION = 1

_KIND = database.Kind(
    "job",
    application_id=0x42584A31,
    version=FORMAT_VERSION,
    schema="""
    CREATE TABLE state (id INTEGER PRIMARY KEY CHECK (id = 1), value BLOB);
    CREATE TABLE seen (key TEXT PRIMARY KEY) WITHOUT ROWID;
    CREATE TABLE landed (key TEXT PRIMARY KEY) WITHOUT ROWID;
    CREATE TABLE seed (key TEXT PRIMARY KEY, met INTEGER, queued INTEGER) WITHOUT ROWID;
    CREATE TABLE queue (host TEXT, rank INTEGER, id INTEGER, entry BLOB, PRIMARY KEY (host, rank, id)) WITHOUT ROWID;
    CREATE TABLE delayed (due REAL, id INTEGER, entry BLOB, PRIMARY KEY (due, id)) WITHOUT ROWID;
    CREATE TABLE deep (key TEXT PRIMARY KEY, depth INTEGER, entry BLOB) WITHOUT ROWID;
    CREATE TABLE shelf (kind TEXT, key TEXT, value BLOB, PRIMARY KEY (kind, key));
    CREATE TABLE batch (id INTEGER PRIMARY KEY AUTOINCREMENT, outputs INTEGER, lines BLOB);
    CREATE TABLE held (id INTEGER PRIMARY KEY, url TEXT, written INTEGER, lines BLOB);
    CREATE TABLE failure (
        id INTEGER PRIMARY KEY, kind TEXT, url TEXT, reason TEXT, cause TEXT, message TEXT, traceback TEXT,
        entry BLOB, item BLOB, written INTEGER
    )""",
)

encode_entry = msgspec.msgpack.Encoder().encode
decode_entry = msgspec.msgpack.Decoder(Entry).decode


def file_name(spider: str) -> str:
    """A spider's name, made fit to stand in a path."""
    return re.sub(r"[^\w-]+", "_", spider)


def _lock_path(path: Path) -> Path:
    # Not the job itself: closing any descriptor of that would drop SQLite's own locks on it.
    return path.resolve().with_name(f"{path.resolve().name}-lock")


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold the job at `path` against every other crawl."""
    lock = _lock_path(path)
    try:
        lock.parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(lock, os.O_RDWR | os.O_CREAT, 0o600)
    except OSError as error:
        raise ConfigError(f"cannot open the job {path}: {error.strerror}") from None
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            mine = os.path.samestat(os.fstat(descriptor), lock.stat())
        except (BlockingIOError, FileNotFoundError):
            mine = False
        if not mine:
            raise ConfigError(f"another crawl is using the job {path}. Stop it, or choose another job.")
        try:
            yield
        finally:
            lock.unlink(missing_ok=True)
    finally:
        os.close(descriptor)


def is_running(path: Path) -> bool:
    try:
        with _lock_path(path).open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def delete(path: Path) -> None:
    for suffix in ("-wal", "-shm", ""):
        Path(f"{path}{suffix}").unlink(missing_ok=True)


def _state_in(db: sqlite3.Connection, path: Path) -> State | None:
    try:
        row = db.execute("SELECT value FROM state").fetchone()
        return None if row is None else msgspec.msgpack.decode(row[0], type=State)
    except (sqlite3.DatabaseError, msgspec.DecodeError) as error:
        raise ConfigError(f"the job {path} is damaged: {error}.") from None


@contextmanager
def reading(path: Path) -> Iterator[tuple[sqlite3.Connection, State]]:
    """The job as last committed, whether or not a crawl is running it."""
    with closing(database.connect(path, _KIND, create=False)) as db:
        db.execute("BEGIN")
        if (state := _state_in(db, path)) is None:
            raise ConfigError(f"the job {path} never started. Run the spider again.")
        yield db, state


def _marks(row: tuple[object, ...]) -> str:
    return f"({','.join('?' * len(row))})"


class Job:
    def __init__(self, named: str | os.PathLike[str] | None, spider: str) -> None:
        self.durable = named is not None
        self.before_commit: list[Callable[[], None]] = []
        """The parts that hold writes back in memory put their flush here."""
        with ExitStack() as stack:
            if named is None:
                self._folder = tempfile.mkdtemp(prefix="bombyx-")
                stack.callback(self.discard)
                self.path = Path(self._folder, "job")
            else:
                self.path = Path(named).expanduser().absolute()
                stack.enter_context(locked(self.path))
            self._never_used = not self.path.exists()
            stack.callback(lambda: delete(self.path) if self._never_used else None)
            self.db = stack.enter_context(closing(database.connect(self.path, _KIND, create=True)))
            # For the hottest statements. Left open, it would keep the file from closing.
            self.cursor = stack.enter_context(closing(self.db.cursor()))
            self.db.executescript(
                f"PRAGMA synchronous = {'FULL' if self.durable else 'OFF'}; PRAGMA fullfsync = ON;"
                "PRAGMA cache_size = -10000; PRAGMA wal_autocheckpoint = 8000;"
                "PRAGMA secure_delete = FAST"  # some builds would overwrite every batch of rows with zeros
            )
            self.db.isolation_level = "DEFERRED"
            self._begin()
            state = _state_in(self.db, self.path)
            if state is not None and state.spider != spider:
                raise ConfigError(
                    f"the job {named} belongs to the spider {state.spider!r}, not {spider!r}. Choose another job."
                )
            self.is_new = state is None
            self.state = state or State(spider, time.strftime("%Y-%m-%dT%H-%M-%S"))
            self.close = stack.pop_all().close

    def discard(self) -> None:
        """Remove a temporary job's files."""
        if not self.durable:
            shutil.rmtree(self._folder, ignore_errors=True)

    def insert(self, into: str, rows: Iterable[tuple[object, ...]]) -> None:
        """As `executemany` would, but many rows to a statement. `into` is the statement before VALUES."""
        rows = iter(rows)
        while len(some := list(islice(rows, 64))) == 64:
            values = ",".join([_marks(some[0])] * 64)
            self.cursor.execute(f"{into} VALUES {values}", list(chain.from_iterable(some)))
        if some:
            self.cursor.executemany(f"{into} VALUES {_marks(some[0])}", some)

    def roll_back(self) -> None:
        """Return to the last commit, for the last time: only the totals and the tables follow."""
        self.db.rollback()
        committed = _state_in(self.db, self.path)
        self.state.totals = Totals() if committed is None else committed.totals

    def commit(self) -> None:
        for flush in self.before_commit:
            flush()
        self.db.execute("INSERT OR REPLACE INTO state VALUES (1, ?)", (msgspec.msgpack.encode(self.state),))
        self.db.execute("RELEASE whole")
        self.db.execute("COMMIT")
        self._never_used = False
        self._begin()

    def _begin(self) -> None:
        # On a full disk SQLite may undo the transaction under any part of the crawl, and later writes
        # then open a new one. The savepoint is gone from that, so it can never be committed.
        self.db.execute("BEGIN")
        self.db.execute("SAVEPOINT whole")
