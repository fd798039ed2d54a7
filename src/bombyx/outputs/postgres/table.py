"""Putting rows in the user's table."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import psycopg
from psycopg import errors
from psycopg.sql import SQL, Composable, Identifier, Literal

from bombyx.outputs.document import records
from bombyx.outputs.postgres.columns import Column, column_name, kinds_in, note_for, type_for

_ROWS_FAULT = (
    psycopg.DataError,
    psycopg.IntegrityError,
    errors.CardinalityViolation,
    errors.ProgramLimitExceeded,
    errors.TooManyColumns,
    errors.RaiseException,
    errors.WithCheckOptionViolation,
)
_COLUMNS = """
    SELECT attname::text, format_type(atttypid, atttypmod), coalesce(col_description(attrelid, attnum), '')
    FROM pg_attribute WHERE attrelid = to_regclass(%s) AND attnum > 0 AND NOT attisdropped ORDER BY attnum"""
_UNIQUE = """
    SELECT ARRAY(SELECT attname::text FROM pg_attribute
                 WHERE attrelid = indrelid AND attnum = ANY((indkey::int2[])[0 : indnkeyatts - 1]))
    FROM pg_index WHERE indrelid = to_regclass(%s) AND indisunique AND indimmediate AND indisvalid
    AND indpred IS NULL AND indexprs IS NULL"""


def _listed(template: str, names: Sequence[str], between: str = ", ") -> Composable:
    return SQL(between).join(SQL(template).format(Identifier(name)) for name in names)


class Table:
    """Owns nothing but the table's name and key: its columns are read anew for each batch, as others may change them.

    The job's JSON Lines go to a temporary table by COPY as they are, and the server makes typed rows of them.
    Every name in a statement is a quoted identifier.
    """

    def __init__(
        self, db: psycopg.Connection[Any], name: Sequence[str], key: Sequence[str], job: str
    ) -> None:
        self._db, self._name, self._job = db, Identifier(*name), job
        self._quoted, self._key = self._name.as_string(db), [column_name(field) for field in key]

    def _run(self, statement: str, **parts: Composable) -> None:
        self._db.execute(SQL(statement).format(table=self._name, **parts))

    def exists(self) -> bool:
        """Whether it has been made."""
        return self._db.execute("SELECT to_regclass(%s)", [self._quoted]).fetchall()[0][0] is not None

    def try_out(self) -> None:
        """Raise if the role may not write it. The caller rolls back."""
        self._stage(b"")
        self._run("INSERT INTO {table} SELECT WHERE false" if self.exists() else "CREATE TABLE {table} ()")

    def save(self, lines: bytes, first: int = 0) -> Iterator[tuple[int, str]]:
        """Save the rows that the database takes, and yield the place of each other with its reason."""
        try:
            with self._db.transaction():
                self._save_all(lines)
        except _ROWS_FAULT as error:
            reason = error.diag.message_primary or str(error)
            if isinstance(error, psycopg.DataError) and error.diag.message_detail:
                reason += f": {error.diag.message_detail}"
        else:
            return
        rows = lines.splitlines(keepends=True)
        if half := len(rows) // 2:
            yield from self.save(b"".join(rows[:half]), first)
            yield from self.save(b"".join(rows[half:]), first + half)
        else:
            yield first, reason

    def _save_all(self, lines: bytes) -> None:
        items = records(lines)
        kinds = kinds_in(items, lines)
        names = {field: column_name(field) for field in kinds}
        columns = self._make_room({names[field]: found for field, found in kinds.items()})
        ours = [name for name, column in columns.items() if column.is_ours]
        theirs = [field for field, name in names.items() if not columns[name].is_ours]
        # A column of the user's keeps its default, or its value, for a row that lacks the field.
        groups: dict[tuple[str, ...], list[dict[str, Any]]] = {} if theirs else {(): items}
        for item in items if theirs else ():
            groups.setdefault(tuple([names[field] for field in theirs if field in item]), []).append(item)
        as_they_are = len(groups) == 1 and list(names) == list(names.values()) and "value" not in names
        for present, some in groups.items():
            renamed = ({names[field]: value for field, value in item.items()} for item in some)
            self._stage(lines if as_they_are else msgspec.json.Encoder().encode_lines(renamed))
            self._put({name: columns[name].type for name in (*ours, *present)})

    def _columns(self) -> dict[str, Column]:
        return {name: Column(*rest) for name, *rest in self._db.execute(_COLUMNS, [self._quoted])}

    def _make_room(self, kinds: dict[str, set[str]]) -> dict[str, Column]:
        """Make the table, and add and widen columns, as these kinds of value need."""
        columns = self._columns()
        if is_new := not columns and not self.exists():
            self._run("CREATE TABLE {table} ()")
        for name, found in kinds.items():
            old = columns.get(name)
            wanted = old.widened(self._job, found) if old else (type_for(found), note_for(self._job, found))
            if wanted is None or wanted == old:
                continue
            columns[name] = new = Column(*wanted)
            parts = {"column": Identifier(name), "type": SQL(new.type), "note": Literal(new.comment)}
            if old is None:
                self._run("ALTER TABLE {table} ADD {column} {type}", **parts)
            elif old.type != new.type:
                using = "to_jsonb({column})" if new.type == "jsonb" else "{column}::{type}"
                self._run("ALTER TABLE {table} ALTER {column} TYPE {type} USING " + using, **parts)
            self._run("COMMENT ON COLUMN {table}.{column} IS {note}", **parts)
        if is_new and self._key:
            self._run("ALTER TABLE {table} ADD PRIMARY KEY ({key})", key=_listed("{}", self._key))
        return columns

    def _stage(self, lines: bytes) -> None:
        self._db.execute(
            "CREATE TEMP TABLE IF NOT EXISTS bombyx_stage (item jsonb); TRUNCATE pg_temp.bombyx_stage"
        )
        with self._db.cursor().copy("COPY pg_temp.bombyx_stage FROM STDIN") as copy:
            copy.write(lines.replace(b"\\", b"\\\\"))  # JSON has no other byte that COPY would act on

    def _put(self, types: dict[str, str]) -> None:
        """Move the staged rows into these columns. With a key, a row that has not changed is not touched."""
        if not types:
            return self._run("INSERT INTO {table} SELECT FROM pg_temp.bombyx_stage")
        typed = SQL(", ").join(
            SQL("{} {}").format(Identifier(name), SQL(kind)) for name, kind in types.items()
        )
        names = list(types)
        parts = {
            "rows": SQL("pg_temp.bombyx_stage AS s, jsonb_to_record(s.item) AS excluded ({})").format(typed),
            "columns": _listed("{}", names),
            "key": _listed("{}", self._key),
            "set": _listed("{0} = excluded.{0}", names),
            "same": _listed("t.{0} = excluded.{0}", self._key, " AND "),
            "differs": SQL("ROW({})::text <> ROW({})::text").format(
                _listed("t.{}", names), _listed("excluded.{}", names)
            ),
        }
        insert = "INSERT INTO {table} AS t ({columns}) SELECT excluded.* FROM {rows}"
        if not self._key:
            return self._run(insert, **parts)
        if any(set(unique) == set(self._key) for (unique,) in self._db.execute(_UNIQUE, [self._quoted])):
            return self._run(insert + " ON CONFLICT ({key}) DO UPDATE SET {set} WHERE {differs}", **parts)
        self._run("UPDATE {table} AS t SET {set} FROM {rows} WHERE {same} AND {differs}", **parts)
        return self._run(insert + " WHERE NOT EXISTS (SELECT FROM {table} AS t WHERE {same})", **parts)
