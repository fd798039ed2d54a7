"""Batches into PostgreSQL exactly once, across kills and lost connections."""

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.sql import SQL, Identifier
from psycopg.types.json import Jsonb

from bombyx.base.errors import ConfigError, PipelineError
from bombyx.outputs.held import Transactional
from bombyx.outputs.output import Batch, RefusedRow
from bombyx.outputs.postgres.address import Address
from bombyx.outputs.postgres.table import Table

T = TypeVar("T")

_RECONNECT_SECONDS = 20.0
_DEFAULTS = {"connect_timeout": 10, "keepalives_idle": 30, "tcp_user_timeout": 60_000}
_LEDGER = "bombyx_batches"
_SETTINGS = """
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    SET CONSTRAINTS ALL IMMEDIATE; -- so that a row fails by itself, and not the commit
    SET LOCAL extra_float_digits = 3; -- a role's own setting may round a float's text
    SET LOCAL idle_in_transaction_session_timeout = '60s' -- frees a lost connection's lock"""
_SCHEMA = """
    SELECT coalesce((SELECT nspname FROM pg_class JOIN pg_namespace AS n ON n.oid = relnamespace
                     WHERE pg_class.oid = to_regclass(%s)), current_schema())::text"""


class _Undo(Exception):
    """Leaves a transaction, which is thereby rolled back."""


class PostgresOutput(Transactional):
    """Owns one connection. With a `key`, rows are upserted.

    A batch commits with its number and its refused rows, in the table `bombyx_batches`. Every transaction
    first reads that number under a lock, so one whose answer was lost is not made twice.
    """

    def __init__(self, address: Address, key: Sequence[str]) -> None:
        self._address, self._key = address, key
        self._ledger = Identifier(*address.table[:-1], _LEDGER)
        self._name = address.table
        """With its schema, once the server has been asked which that is."""
        self._db: psycopg.Connection[Any] | None = None
        self._job, self._saved = "", 0
        self._refused: list[RefusedRow] = []

    def __str__(self) -> str:
        return self._address.shown

    @property
    def _connection(self) -> psycopg.Connection[Any]:
        """That of the present transaction, even if it is lost: the rest of its work must fail with it."""
        assert self._db is not None
        return self._db

    def _connect(self) -> psycopg.Connection[Any]:
        if self._db is None or self._db.closed:
            given = conninfo_to_dict(self._address.url)
            options: dict[str, Any] = {**_DEFAULTS, **given, "client_encoding": "UTF8"}
            self._db = psycopg.connect(
                autocommit=True, prepare_threshold=None, fallback_application_name="bombyx", **options
            )
        return self._db

    def _transaction(self, work: Callable[[Table], T], patience: float, *, keep: bool = True) -> T:
        """Do the work in one transaction, and all over again if the connection is lost.

        Only time without a connection uses up `patience`, since the work may be a whole night's.
        """
        pause, away_since = 0.05, time.monotonic()
        while True:
            try:
                db = self._connect()
                patience -= time.monotonic() - away_since
                away_since = 0
                with db.transaction(force_rollback=not keep):
                    db.execute(_SETTINGS)
                    self._find_schema()
                    self._lock(self._target)
                    return work(Table(db, self._name, self._key, self._job))
            except psycopg.Error as error:
                away_since = away_since or time.monotonic()
                if not self._may_pass(error) or time.monotonic() > away_since + patience:
                    why = error.diag.message_primary or str(error).partition("\n")[0]
                    raise PipelineError(f"cannot write {self}: {self._address.masked(why)}") from None
            time.sleep(pause)
            pause = min(2 * pause, 2)

    def _may_pass(self, error: psycopg.Error) -> bool:
        if isinstance(error, psycopg.ProgrammingError):  # such as a parameter that libpq does not know
            return False
        return self._db is None or self._db.closed or isinstance(error, psycopg.errors.DeadlockDetected)

    def _find_schema(self) -> None:
        """Add the schema to a bare name, so that two tables of one name are two in `bombyx_batches`."""
        if len(self._name) == 1:
            (schema,) = self._connection.execute(_SCHEMA, [self._target]).fetchall()[0]
            self._name = (schema, *self._name) if schema else self._name

    @property
    def _target(self) -> str:
        return Identifier(*self._name).as_string(self._connection)

    def _lock(self, name: str) -> None:
        self._connection.execute("SELECT pg_advisory_xact_lock(hashtext('bombyx'), hashtext(%s))", [name])

    def _in_ledger(self, statement: str, **values: Any) -> psycopg.Cursor[Any]:
        """Run a statement in which {ledger} is `bombyx_batches`, and {mine} picks this job's lines for this table."""
        # A job that Bombyx 0.2 began has its lines under the table's bare name.
        mine = SQL("job = %(job)s AND target IN (%(target)s, %(bare)s)")
        ledger = SQL(self._ledger.as_string(self._connection).replace("%", "%%"))
        values |= {"job": self._job, "target": self._target, "bare": self._name[-1]}
        return self._connection.execute(SQL(statement).format(ledger=ledger, mine=mine), values)

    def _make_ledger(self) -> None:
        db = self._connection
        if db.execute("SELECT to_regclass(%s)", [self._ledger.as_string(db)]).fetchall()[0][0] is None:
            self._lock(_LEDGER)
            columns = "job text, target text, number bigint, refused jsonb, PRIMARY KEY (job, target, number)"
            db.execute(SQL("CREATE TABLE IF NOT EXISTS {} ({})").format(self._ledger, SQL(columns)))

    def _read_ledger(self) -> tuple[int, list[RefusedRow]]:
        """The last batch that is saved, and the refused rows of those that this run has not heard of."""
        query = "SELECT number, refused FROM {ledger} WHERE {mine} AND number >= %(saved)s ORDER BY number"
        rows = self._in_ledger(query, saved=self._saved).fetchall()
        refused = [RefusedRow(number, *row) for number, some in rows if number > self._saved for row in some]
        return rows[-1][0] if rows else 0, refused

    def _last_saved(self) -> int:
        if (last := self._read_ledger()[0]) < self._saved:
            raise PipelineError(f"{self} has lost rows that it had taken. A resume sends them again")
        return last

    def _write_ledger(self, number: int, refused: Iterable[tuple[int, str]] = ()) -> None:
        rows = Jsonb(list(refused))
        self._in_ledger("DELETE FROM {ledger} WHERE {mine} AND refused = '[]'")
        insert = "INSERT INTO {ledger} VALUES (%(job)s, %(target)s, %(number)s, %(refused)s)"
        self._in_ledger(insert, number=number, refused=rows)

    def check(self) -> None:
        def try_out(table: Table) -> None:
            self._make_ledger()
            self._write_ledger(0)
            table.try_out()

        try:
            self._transaction(try_out, patience=0.5, keep=False)
        except PipelineError as error:
            raise ConfigError(f"{error}.") from None
        finally:
            self.close(False)

    def open(self, job: str) -> int:
        def find_place(table: Table) -> tuple[int, list[RefusedRow]]:
            self._make_ledger()
            if not table.exists():  # then it was dropped, with whatever this job had saved
                self._in_ledger("DELETE FROM {ledger} WHERE {mine}")
            return self._read_ledger()

        self._job, self._saved = job, 0
        self._saved, self._refused = self._transaction(find_place, _RECONNECT_SECONDS)
        return self._saved

    def write(self, batch: Batch) -> None:
        def save(table: Table) -> tuple[int, list[RefusedRow]]:
            if self._last_saved() < batch.number:
                self._write_ledger(batch.number, table.save(batch.lines))
            return self._read_ledger()

        self._saved, refused = self._transaction(save, _RECONNECT_SECONDS)
        self._refused += refused

    def write_all(self, batches: Callable[[int], Iterable[Batch]], keep: bool) -> list[RefusedRow]:
        refused: list[RefusedRow] = []

        def save(table: Table) -> None:
            if refused:  # by a try whose connection was lost. To find them again would be slow
                raise _Undo
            before = last = self._last_saved()
            for last, lines in batches(before):
                refused.extend(RefusedRow(last, *row) for row in table.save(lines))
            if refused:
                raise _Undo
            if last > before:
                self._write_ledger(last)

        with suppress(_Undo):
            self._transaction(save, _RECONNECT_SECONDS, keep=keep)
        return refused

    def take_refused(self) -> list[RefusedRow]:
        refused, self._refused = self._refused, []
        return refused

    def close(self, ok: bool) -> None:
        if self._db is not None:
            self._db.close()
