"""Bringing a job that an earlier release wrote to the newest format, one version at a time."""

import sqlite3

from msgspec import msgpack


def to_format_2(db: sqlite3.Connection) -> None:
    """Format 2 keeps the rows for `export` and `stream` among the batches, under the two lowest bits."""
    for (blob,) in db.execute("SELECT value FROM state").fetchall():
        state = msgpack.decode(blob)
        last_output = 1 << len(state["outputs"] or ()) >> 1
        db.execute("UPDATE batch SET outputs = (outputs << 2) | (outputs & ? > 0)", (last_output,))
        for table in ("held", "failure"):
            db.execute(f"UPDATE {table} SET written = written << 2")
        if unread := state.pop("unread"):
            db.execute("INSERT INTO batch VALUES (NULL, 2, ?)", (b"\n".join([*unread, b""]),))
        db.execute("UPDATE state SET value = ?", (msgpack.encode(state),))
