"""Bringing a job that an earlier release wrote to the newest format, one version at a time."""

import re
import sqlite3
from pathlib import Path
from typing import Any

from msgspec import msgpack

from bombyx.base import urls
from bombyx.job.entries import Entry
from bombyx.job.kinds import Kind, Witness, kind_names

BLANK_TABLES = (
    "CREATE TABLE blank (id INTEGER PRIMARY KEY, entry BLOB, outcome BLOB, is_entered INTEGER)",
    "CREATE TABLE dead_end (callback TEXT, target TEXT, counted_as TEXT, entry BLOB)",
)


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


def respell_command(name: str, arguments: dict[str, Any], directory: str) -> None:
    """Put the arguments of a job of format 1 or 2 in today's words.

    To a `scrape` of 0.1, which has no "edition", Markdown is the whole page, no name has a type, and a list is lines.
    """
    if name != "scrape" or arguments.pop("edition", None):
        return
    if arguments.get("markdown") and not arguments.get("each"):
        arguments["each"] = ":root"
    arguments["field"] = [
        re.sub(r"^([^=]*:(?:number|date))(?=\[|=)", r"\1 ", each) for each in arguments["field"]
    ]
    arguments["urls_only"] = True
    path = Path(directory, arguments.get("urls") or "")
    if path.is_file() and re.search("[,;\t]", lines := path.read_text("utf-8-sig", "replace")):
        arguments |= {"url": [*arguments["url"], *lines.splitlines()], "urls": None}


def to_format_3(db: sqlite3.Connection) -> None:
    """Format 3 has tables for blanks, and keeps each host's witnesses with its kinds of page."""
    for table in BLANK_TABLES:
        db.execute(table)
    hosts: dict[str, dict[str, Kind]] = {}
    for (blob,) in db.execute("SELECT DISTINCT value FROM shelf WHERE kind = 'witness'"):
        entry, moved_to = msgpack.decode(blob, type=tuple[Entry, str])
        for name in kind_names(entry):
            kind = hosts.setdefault(urls.host_of(entry.url), {}).setdefault(name, Kind())
            kind.pages = kind.gave = kind.rows = kind.pages + 1
            if not (moved_to or entry.recipe.dont_filter):
                kind.witnesses = sorted(
                    [*kind.witnesses, Witness(entry, 1)], key=lambda each: -each.entry.id
                )[:2]
    db.execute("DELETE FROM shelf WHERE kind IN ('witness', 'walls', 'endpoint')")
    db.executemany(
        "INSERT INTO shelf VALUES ('kinds', ?, ?)",
        ((host, msgpack.encode(kinds)) for host, kinds in hosts.items()),
    )
    starts = [origin for (origin,) in db.execute("SELECT key FROM shelf WHERE kind = 'start' LIMIT 2")]
    for (blob,) in db.execute("SELECT value FROM state").fetchall():
        state = msgpack.decode(blob)
        state |= {"first_sites": starts, "uncounted_pages": state["totals"]["pages"]}
        if command := state.get("command"):
            respell_command(command["name"], command["arguments"], command["directory"])
        db.execute("UPDATE state SET value = ?", (msgpack.encode(state),))
