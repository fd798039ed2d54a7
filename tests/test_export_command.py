"""`bombyx export`."""

import json
import shutil
import sqlite3
from contextlib import closing

from helpers import (
    ROOT,
    bombyx,
    rows,
)
from test_exports import export
from test_safe_exports import GOOD, files


def test_rows_that_an_output_cannot_take_can_be_exported_to_any_other():
    export(GOOD, "o.sqlite")
    wide = [{f"f{n}": "x"} for n in range(3000)]
    report = export(wide, "o.sqlite", job="job")
    assert (report.ok, rows("o.sqlite"), "bombyx export" in str(report.hints)) == (False, GOOD, True)
    before, done = files()["job"], bombyx("export", "job", "-oa.jsonl", "-oa.xml", "-o-")
    assert (done.returncode, "3,000 rows" in done.stderr, files()["job"]) == (0, True, before)
    assert rows("a.jsonl") == rows("a.xml") == list(map(json.loads, done.stdout.splitlines())) == wide
    assert (bombyx("export", "job", "-oo.sqlite").returncode, rows("o.sqlite")) == (1, GOOD)


def test_export_reads_a_job_of_format_1_and_says_if_it_has_dropped_rows():
    shutil.copytree(ROOT / "tests/fixtures/format-1", ".", dirs_exist_ok=True)
    done = bombyx("export", "job", "-oall.jsonl")
    assert (done.returncode, "has not finished" in done.stderr) == (0, True)
    assert rows("all.jsonl") == rows("o.jsonl")
    with closing(sqlite3.connect("job")) as db, db:
        assert db.execute("PRAGMA user_version").fetchone() == (1,)
        db.execute("DELETE FROM batch")  # as that format did once JSON Lines had them
    before, done = files(), bombyx("export", "job", "-oo.csv")
    assert (done.returncode, "lacks 7 rows" in done.stderr, files()) == (1, True, before)
