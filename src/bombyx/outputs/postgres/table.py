"""Putting rows in the user's table."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import psycopg
from psycopg import errors
from psycopg.sql import SQL, Composable, Identifier, Literal
from psycopg.types.json import Json

from bombyx.outputs.document import records
from bombyx.outputs.postgres.columns import Column, column_name, kinds_in
from bombyx.outputs.spooled import kind_of

_SERVERS_FAULT = ("08", "25", "40", "53", "55", "57", "58", "XX")
"""The classes of SQLSTATE that are about the connection, the transaction or the server, and never a row."""
_COLUMNS = """
    SELECT attname::text, format_type(atttypid, atttypmod), coalesce(col_description(attrelid, attnum), '')
    FROM pg_attribute WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped ORDER BY attnum"""


def _listed(template: str, names: Sequence[str], between: str = ", ") -> Composable:
    return SQL(between).join(SQL(template).format(Identifier(name)) for name in names)


def _is_rows_fault(error: psycopg.Error) -> bool:
    """Whether other rows may fare better. A trigger can raise any code, so the exceptions are what is listed."""
    if isinstance(error, errors.InsufficientPrivilege):  # row security has the code of a missing grant
        return error.diag.source_function in ("ExecWithCheckOptions", "exec_stmt_raise")
    return error.sqlstate is not None and not error.sqlstate.startswith(_SERVERS_FAULT)


def _reason(error: psycopg.Error) -> str:
    # A constraint's detail quotes the whole row, which the failure has anyway.
    detail = None if isinstance(error, psycopg.IntegrityError) else error.diag.message_detail
    return ": ".join(filter(None, [error.diag.message_primary or str(error), detail]))


def _misfits(items: list[dict[str, Any]], field: str, kinds: set[str], column: Column) -> dict[int, str]:
    """The places of the items whose value the column would alter, each with the reason."""
    if not (wrong := column.misfits(kinds)):
        return {}
    values = ((place, item.get(field)) for place, item in enumerate(items))
    return {
        place: why for place, value in values if kind_of(value) in wrong and (why := column.objection(value))
    }


class Table:
    """Owns nothing but the table's name and key: its columns are read anew for each batch, as others may change them.

    The job's JSON goes to the server as one parameter, of which the server makes typed rows. Nothing is left in
    the session, which a pooler may hand to someone else. Every name in a statement is a quoted identifier.
    """

    def __init__(
        self, db: psycopg.Connection[Any], name: Sequence[str], key: Sequence[str], job: str
    ) -> None:
        self._db, self._name, self._job = db, Identifier(*name), job
        self._quoted, self._key = self._name.as_string(db), [column_name(field) for field in key]

    def _run(self, statement: str, *values: Any, **parts: Composable) -> psycopg.RawCursor[Any]:
        query = SQL(statement).format(table=self._name, **parts)
        # The usual cursor would take a % in a name for a placeholder.
        return psycopg.RawCursor(self._db).execute(query, values)

    def _ask(self, question: str) -> Any:
        return self._run(f"SELECT {question}", self._quoted).fetchall()[0][0]

    def exists(self) -> bool:
        """Whether it has been made."""
        return self._ask("to_regclass($1)") is not None

    def try_out(self) -> None:
        """Raise if the role may not write it. The caller rolls back."""
        self._run("INSERT INTO {table} SELECT WHERE false" if self.exists() else "CREATE TABLE {table} ()")
        for right in ("SELECT", "UPDATE") if self._key else ():
            if not self._ask(f"has_any_column_privilege($1::text, '{right}')"):
                raise errors.InsufficientPrivilege(f"with a key, the role needs {right} on the table")

    def save(self, lines: bytes, first: int = 0) -> Iterator[tuple[int, str]]:
        """Save the rows that the database takes, and yield the place of each other with its reason.

        Rows that fail together, or that take longer than the role's `statement_timeout`, are tried in halves.
        """
        try:
            with self._db.transaction():
                misfits = self._save_all(lines)
        except psycopg.Error as error:
            rows = lines.splitlines(keepends=True)
            half = len(rows) // 2
            is_too_many = half and isinstance(error, errors.QueryCanceled)
            if self._db.closed or not (_is_rows_fault(error) or is_too_many):
                raise
            reason = _reason(error)
        else:
            yield from ((first + place, misfits[place]) for place in sorted(misfits))
            return
        if half:
            yield from self.save(b"".join(rows[:half]), first)
            yield from self.save(b"".join(rows[half:]), first + half)
        else:
            yield first, reason

    def _save_all(self, lines: bytes) -> dict[int, str]:
        """Save all but the rows that a column of Bombyx's would alter. Returns their places and reasons."""
        items = records(lines)
        # The job's own bytes are sent if each line is an object, and no row or name has to change.
        if not (as_they_are := lines.count(b"\n{") + lines.startswith(b"{") == len(items)):
            lines = msgspec.json.encode(items)
        kinds = kinds_in(items, lines)
        names = {field: column_name(field) for field in kinds}
        columns = self._make_room({names[field]: found for field, found in kinds.items()})
        misfits: dict[int, str] = {}
        for field, name in names.items():
            misfits = _misfits(items, field, kinds[field], columns[name]) | misfits
        if misfits:
            items = [item for place, item in enumerate(items) if place not in misfits]
        ours = [name for name, column in columns.items() if column.is_ours]
        theirs = [field for field, name in names.items() if not columns[name].is_ours]
        # A column of the user's keeps its default, or its value, for a row that lacks the field.
        groups: dict[tuple[str, ...], list[dict[str, Any]]] = {} if theirs else {(): items}
        for item in items if theirs else ():
            groups.setdefault(tuple([names[field] for field in theirs if field in item]), []).append(item)
        as_they_are &= len(groups) == 1 and not misfits and list(names) == list(names.values())
        for present, some in groups.items():
            if as_they_are:
                array = b"[%b]" % lines[:-1].replace(b"\n", b",")
            else:
                array = msgspec.json.encode([{names[field]: item[field] for field in item} for item in some])
            self._put(Json(array, bytes), {name: columns[name].type for name in (*ours, *present)})
        return misfits

    def _make_room(self, kinds: dict[str, set[str]]) -> dict[str, Column]:
        """Make the table, and add and widen columns, as these kinds of value need."""
        found = self._run(_COLUMNS, self._quoted)
        columns = {name: Column(name, name in self._key, *rest) for name, *rest in found}
        if is_new := not columns and not self.exists():
            self._run("CREATE TABLE {table} ()")
        for name, some in kinds.items():
            old = columns.get(name)
            new = (
                old.widened(self._job, some)
                if old
                else Column(name, name in self._key).holding(self._job, some)
            )
            if new == old:
                continue
            columns[name] = new
            parts = {"column": Identifier(name), "type": SQL(new.type), "note": Literal(new.comment)}
            if old is None:
                self._run("ALTER TABLE {table} ADD {column} {type}", **parts)
            elif old.type != new.type:
                # The direct cast from double precision to numeric keeps 15 digits. Its text has them all.
                value = "{column}::text::numeric" if old.type == "double precision" else "{column}"
                using = f"to_jsonb({value})" if new.type == "jsonb" else value + "::text::{type}"
                self._run("ALTER TABLE {table} ALTER {column} TYPE {type} USING " + using, **parts)
            self._run("COMMENT ON COLUMN {table}.{column} IS {note}", **parts)
        if is_new and self._key:
            self._run("ALTER TABLE {table} ADD PRIMARY KEY ({key})", key=_listed("{}", self._key))
        return columns

    def _put(self, array: Json, types: dict[str, str]) -> None:
        """Put the rows in these columns. With a key, a row that has not changed is not touched.

        ON CONFLICT would first build each row as if it were new: it would use up a sequence, fire the
        triggers of an insert, and object to a NOT NULL column that the stored row has filled.
        """
        if not types:
            self._run("INSERT INTO {table} SELECT FROM json_array_elements($1)", array)
            return
        typed = (SQL("{} {}").format(Identifier(name), SQL(kind)) for name, kind in types.items())
        others = [name for name in types if name not in self._key]
        parts = {
            "rows": SQL("json_to_recordset($1) AS scraped ({})").format(SQL(", ").join(typed)),
            "columns": _listed("{}", list(types)),
            "set": _listed("{0} = scraped.{0}", others),
            "same": _listed("t.{0} = scraped.{0}", self._key, " AND "),
            "differs": SQL("ROW({})::text <> ROW({})::text").format(
                _listed("t.{}", others), _listed("scraped.{}", others)
            ),
        }
        insert = "INSERT INTO {table} ({columns}) SELECT * FROM {rows}"
        if self._key:
            insert += " WHERE NOT EXISTS (SELECT FROM {table} AS t WHERE {same})"
        if self._key and others:
            # Under row security an UPDATE passes over rows in silence, so those that it owes are counted first.
            due = 0
            if self._ask("row_security_active($1::text)"):
                count = "SELECT count(*) FROM {table} AS t, {rows} WHERE {same} AND {differs}"
                due = self._run(count, array, **parts).fetchall()[0][0]
            update = "UPDATE {table} AS t SET {set} FROM {rows} WHERE {same} AND {differs}"
            if self._run(update, array, **parts).rowcount < due:
                raise errors.WithCheckOptionViolation("row security does not let the role update this row")
        self._run(insert, array, **parts)
