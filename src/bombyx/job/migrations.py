"""Bringing a job that an earlier release wrote to the newest format, one version at a time."""

import sqlite3

from msgspec import msgpack

from bombyx.base import urls


def _rekeyed(key: str) -> str:
    url, space, rest = key.partition(" ")
    return urls.canonical(url) + space + rest


def to_format_2(db: sqlite3.Connection) -> None:
    """Format 2 keeps the rows for `export` and `stream` among the batches, under the two lowest bits.

    It also leaves session ids out of dedupe keys.
    """
    db.create_function("rekeyed", 1, _rekeyed, deterministic=True)
    for table in ("seen", "landed", "seed", "deep"):
        may_have_one = "key LIKE 'http%' AND (instr(key, ';') OR instr(key, '?') OR instr(key, '('))"
        db.execute(
            f"UPDATE OR IGNORE {table} SET key = rekeyed(key) WHERE {may_have_one} AND key != rekeyed(key)"
        )
    db.execute("CREATE TABLE row_key (key TEXT PRIMARY KEY) WITHOUT ROWID")
    for (blob,) in db.execute("SELECT value FROM state").fetchall():
        state = msgpack.decode(blob)
        last_output = 1 << len(state["outputs"] or ()) >> 1
        db.execute("UPDATE batch SET outputs = (outputs << 2) | (outputs & ? > 0)", (last_output,))
        for table in ("held", "failure"):
            db.execute(f"UPDATE {table} SET written = written << 2")
        if unread := state.pop("unread"):
            db.execute("INSERT INTO batch VALUES (NULL, 2, ?)", (b"\n".join([*unread, b""]),))
        db.execute("UPDATE state SET value = ?", (msgpack.encode(state),))
