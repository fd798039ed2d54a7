"""Gone means looked for: which of the history's rows a crawl had no chance to find.

The history notes each page with the page that led to it and the keys of its rows. A row is kept if its page was
not read whole tonight, or was not met and lies behind such a page or behind the depth limit. Kept pages stay in
the history, so this holds for any number of nights.

Rows also move: a new one on page 3 of a list pushes another on to page 4. So on the first night that a page fails,
if it may be a list, a row is also kept if its own page is as full as before. That lasts one night.
"""

import sqlite3
from collections.abc import Iterator

from msgspec import msgpack

from bombyx.job.stores import KeySet
from bombyx.job.trail import Trail

# `met` has tonight's pages. `maker` finds the page that queued a request, by the request's id. `carried` has the
# history's pages that stay in it, and `kept` the keys of the rows that do.
_BEGIN = """
    CREATE TEMP TABLE met (page, parent, size, failed, keys, is_whole, is_deepest);
    CREATE TEMP TABLE maker (last_id INTEGER PRIMARY KEY, page);
    CREATE TEMP TABLE carried (page, parent, size, failed, keys);
    CREATE TEMP TABLE kept (key TEXT PRIMARY KEY) WITHOUT ROWID"""
_MEET = """
    INSERT INTO met VALUES (
        ?1, coalesce((SELECT page FROM maker WHERE ?3 AND last_id >= ?2 ORDER BY last_id LIMIT 1), 0),
        ?5, {failed}, nullif(?7, x''), ?6, ?3 >= {max_depth})"""
# `known` has the history's pages, and `unmet` those of them that tonight's crawl did not come to.
_INDEX = """
    CREATE INDEX temp.met_page ON met (page);
    CREATE TEMP TABLE known AS SELECT page, max(size) AS size, max(failed) AS failed FROM page GROUP BY page;
    CREATE INDEX temp.known_page ON known (page);
    CREATE TEMP TABLE unmet AS SELECT page, parent FROM page WHERE page NOT IN (SELECT page FROM met);
    CREATE INDEX temp.unmet_parent ON unmet (parent)"""
# The pages of `start`, and the unmet ones that they led to, however indirectly.
_BEHIND = """behind (page) AS (
    SELECT * FROM start UNION SELECT unmet.page FROM behind JOIN unmet ON parent = behind.page)"""
# A URL with a cursor is new each night. If it fails, it stands for all that the nearest known page before it led to.
_NOT_LOOKED_AT = f"""
    WITH RECURSIVE
    failing (page) AS (
        SELECT page FROM met WHERE failed
        UNION SELECT parent FROM failing JOIN met USING (page) WHERE page NOT IN (SELECT page FROM known)),
    start AS (SELECT page FROM met WHERE is_deepest OR NOT is_whole UNION SELECT * FROM failing),
    {_BEHIND}
    SELECT *, page NOT IN (SELECT page FROM met) AS is_unmet FROM page
    WHERE page IN behind AND (is_unmet OR page IN (SELECT page FROM met WHERE NOT is_whole))"""
_A_LIST_MAY_HAVE_FAILED = """
    SELECT 1 FROM met LEFT JOIN known USING (page)
    WHERE met.failed AND coalesce(known.size > 1 AND NOT known.failed, 1)"""
_AS_FULL_AS_BEFORE = f"""
    WITH RECURSIVE start AS (SELECT page FROM met JOIN known USING (page) WHERE met.size >= known.size), {_BEHIND}
    SELECT keys FROM page WHERE page IN behind"""


class Pages:
    """Owns tonight's pages and the kept keys, in temporary tables of the history's connection."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db, self._keeps_all = db, False

    def survey(self, trail: Trail, max_depth: int | None, found: KeySet) -> Iterator[None]:
        """Work out what to keep, in short steps. `found` has the keys of tonight's rows."""
        db, limit = self._db, 2**62 if max_depth is None else max_depth
        db.executescript(_BEGIN)
        for steps in trail.steps():
            db.execute("BEGIN")
            db.executemany("INSERT OR IGNORE INTO maker VALUES (?, ?)", [(s.last_id, s.page) for s in steps])
            db.executemany(_MEET.format(failed=0, max_depth=limit), steps)
            db.execute("COMMIT")
            yield
        db.executemany(_MEET.format(failed=1, max_depth=limit), trail.failed())
        if not self._any("SELECT 1 FROM met WHERE is_deepest OR NOT is_whole"):
            return
        self._keeps_all = not self._any("SELECT 1 FROM page")  # a history of format 1 has no pages
        db.executescript(_INDEX)
        db.execute("BEGIN")
        for *page, keys, is_unmet in db.execute(_NOT_LOOKED_AT):
            if (missing := self._keep(keys, found)) or is_unmet:
                db.execute("INSERT INTO carried VALUES (?, ?, ?, ?, ?)", (*page, msgpack.encode(missing)))
            yield
        for (keys,) in db.execute(_AS_FULL_AS_BEFORE) if self._any(_A_LIST_MAY_HAVE_FAILED) else ():
            self._keep(keys, found)
            yield
        db.execute("COMMIT")

    def _any(self, query: str) -> bool:
        return bool(self._db.execute(f"SELECT EXISTS ({query})").fetchone()[0])

    def _keep(self, keys: bytes | None, found: KeySet) -> list[str]:
        missing = [key for key in msgpack.decode(keys) if key not in found] if keys else []
        self._db.executemany("INSERT OR IGNORE INTO kept VALUES (?)", zip(missing))
        return missing

    def keeps(self, key: str) -> bool:
        """After `survey`: whether a row that the crawl did not bring stays in the history."""
        return self._keeps_all or bool(
            self._db.execute("SELECT 1 FROM kept WHERE key = ?", (key,)).fetchall()
        )

    def save(self) -> None:
        """Make tonight's pages, and the kept ones, the history's. The caller has a transaction open."""
        self._db.execute("DELETE FROM page")
        self._db.execute(
            "INSERT INTO page SELECT page, parent, size, failed, keys FROM met UNION ALL SELECT * FROM carried"
        )
