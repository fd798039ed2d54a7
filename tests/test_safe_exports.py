"""No crawl costs its user the last good export, and no row is stranded."""

import json
import os
import re
import shutil
import sqlite3
import subprocess
import threading
from contextlib import closing
from pathlib import Path

import pytest
from helpers import (
    BOMBYX,
    IS_WINDOWS,
    Titles,
    bombyx,
    multiset,
    posix_only,
    rows,
    running,
    wait_until,
)
from msgspec import msgpack
from server import tree
from test_exports import export

from bombyx import CallbackPipeline, Output, run_spider

REPLACED = ["o.csv", "o.xml", "o.json", "o.sqlite", "o.parquet"]
GOOD, BAD = [{"a": "good"}], [{"a": "new"}, {"a": object()}]


def files(folder="."):
    return {str(path): path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


def scrape(site, *more):
    return ["scrape", f"{site.url}/0", "--field=title=h1", "--follow=a", *more]


def numbers(path):
    return sorted(int(row["title"]) for row in rows(path))


def test_a_crawl_with_no_items_replaces_nothing_and_is_not_ok():
    export(GOOD, *REPLACED)
    before, report = files(), export([], *REPLACED, "new.csv")
    assert (report.ok, files()) == (False, before)
    assert "min_items=0" in report.problems[0]
    assert export([]).ok  # with no output, it may have saved its data itself
    assert export([], *REPLACED, min_items=0).ok
    assert ([rows(name) for name in REPLACED], len(files())) == ([[]] * 5, 5)


def test_a_finished_job_concludes_when_it_is_resumed_under_a_kinder_limit():
    export(GOOD, "o.csv")
    assert not export(BAD, "o.csv", job="job").ok
    assert export(BAD, "o.csv", job="job", max_failures=1).ok
    assert (rows("o.csv"), sorted(files())) == ([{"a": "new"}], ["job", "o.csv"])


@pytest.mark.parametrize("name", REPLACED)
def test_the_last_good_export_outlasts_failing_nights_and_limits(name):
    export(GOOD, name)
    os.chmod(name, 0o640)
    good = Path(name).read_bytes()
    for night, settings in enumerate([{}, {"job": "1"}, {"max_items": 1, "max_failures": 1}]):
        report = export([{"a": f"{night}"}, *BAD], name, **settings)
        assert (rows(name)[0], Path(f"{name}.last-good").read_bytes()) == ({"a": f"{night}"}, good)
        assert f"{name}.last-good" in str(report.hints)
    assert report.ok
    assert not export(GOOD, name).hints
    assert (sorted(files()), os.stat(name).st_mode & 0o777) == (["1", name], 0o666 if IS_WINDOWS else 0o640)


def test_the_last_good_export_stays_if_a_later_output_fails_to_close():
    class Broken(Output):
        open = write = lambda *_: 0

        def close(self, ok):
            raise OSError("no")

    export(GOOD, "o.csv")
    assert not export(BAD[:1], "o.csv", Broken()).ok
    assert Path("o.csv.last-good").read_text() == "a\ngood\n"


@posix_only
def test_an_output_that_is_a_link_stays_one():
    export(GOOD, "real/o.csv")
    os.symlink("real/o.csv", "o.csv")
    export(BAD, "o.csv")
    assert (rows("real/o.csv"), Path("o.csv.last-good").read_text()) == (BAD[:1], "a\ngood\n")


def test_the_last_good_export_outlasts_kills_until_the_resume_has_finished(serve):
    site = serve(tree(300, wait=0.05))
    Path("o.csv").write_text("precious")
    for command in (scrape(site, "-oo.csv"), scrape(site, "-oo.csv", "--job=job")):
        before = Path("o.csv").stat().st_mtime_ns
        with running(*BOMBYX, *command) as process:
            wait_until(lambda: Path("o.csv.last-good").exists() and Path("o.csv").exists())
            wait_until(lambda: Path("o.csv").stat().st_mtime_ns != before and os.path.getsize("o.csv"))  # noqa: B023
            process.kill()
        assert Path("o.csv.last-good").read_text() == "precious"
    site.routes = tree(300)
    assert "o.csv.last-good" in bombyx("resume", "job", "--max-items=290").stderr
    assert bombyx("resume", "job", "--max-items=none").returncode == 0
    assert (numbers("o.csv"), sorted(files())) == (list(range(300)), ["job", "o.csv"])


@pytest.mark.parametrize("name", ["o.csv", "o.jsonl"])
@pytest.mark.parametrize("change", ["sed -i s/1/one/ {}", "rm {}", ": > {}"])
@posix_only
def test_an_output_that_is_changed_during_the_crawl_stops_it_and_the_resume_has_all_rows(
    serve, monkeypatch, name, change
):
    monkeypatch.setattr("bombyx.engine.coordinator.crawl._COMMIT_BYTES", 100)
    changed = []

    def meddle(item, _):
        if not changed and os.path.getsize(name) > 50:
            changed.append(subprocess.run(change.format(name), shell=True, check=True))

    spider, settings = Titles(f"{serve(tree(200)).url}/0"), {"job": "job", "output": name}
    report = run_spider(spider, item_pipelines=[CallbackPipeline(meddle)], **settings)
    assert (report.ok, report.finished) == (False, False)
    assert "was changed while the crawl was writing it" in report.problems[0]
    assert run_spider(spider, **settings).ok
    assert numbers(name) == list(range(200))
    assert not change.startswith("sed") or "one" in Path(f"{name}.edited").read_text()


def test_a_reader_that_leaves_standard_output_does_not_cut_the_other_outputs_short(serve):
    command = [*BOMBYX, *scrape(serve(tree(300, wait=0.02)), "-o-", "-oall.csv")]
    with running(*command, stdout=subprocess.PIPE) as process:
        assert json.loads(process.stdout.readline())["title"] == "0"
        process.stdout.close()
        assert process.wait() == 0
    assert numbers("all.csv") == list(range(300))


@posix_only
def test_a_fifo_whose_reader_leaves_is_a_failure_and_the_job_stays(serve):
    os.mkfifo("pipe.jsonl")
    threading.Thread(target=lambda: open("pipe.jsonl").close(), daemon=True).start()
    done = bombyx(*scrape(serve(tree(300, wait=0.02)), "-opipe.jsonl"))
    assert (done.returncode, "its reader has left" in done.stderr) == (1, True)
    assert len(list(Path(".bombyx").glob("*.job"))) == 1


@pytest.mark.parametrize("job", [[], ["--job=jobs/job"]])
def test_a_copy_of_the_folder_resumes_by_itself(serve, job):
    os.mkdir("a")
    outputs = ["-oo.csv", f"-o{Path.cwd()}/a/o.jsonl"]
    assert bombyx(*scrape(serve(tree(40)), *outputs, "--max-items=5", *job), cwd="a").returncode == 0
    shutil.copytree("a", "b", symlinks=True)
    before = {path: path.read_bytes() for path in Path("a").rglob("*") if path.is_file()}
    assert bombyx("resume", "--max-items=none", cwd="b").returncode == 0
    assert numbers("b/o.csv") == numbers("b/o.jsonl") == list(range(40))
    assert {path: path.read_bytes() for path in Path("a").rglob("*") if path.is_file()} == before


@pytest.mark.parametrize(
    "flags",
    [
        ["-oo.csv", "--report=./o.csv"],
        ["-oo.csv", "--job=job", "--report=job"],
        ["-ourls.csv"],
        ["-olinked.csv"],
        ["--report=urls.csv"],
        ["-oo.db", "--cache=o.db"],
        ["-ofifo.sqlite"],
    ],
)
@posix_only
def test_one_file_in_two_roles_is_refused(serve, flags):
    site = serve(tree(3))
    Path("urls.csv").write_text(site.url)
    os.link("urls.csv", "linked.csv")
    os.mkfifo("fifo.sqlite")
    before, done = files(), bombyx("scrape", "--urls=urls.csv", *flags)
    assert (done.returncode, files(), site.log) == (2, before, [])
    assert re.search("cannot be both|needs a regular file", done.stderr)


@pytest.mark.parametrize("ok", [True, False])
def test_an_old_databases_log_is_not_applied_to_the_new_one(ok):
    with closing(sqlite3.connect("live.db", isolation_level=None)) as db:
        db.executescript(
            "PRAGMA journal_mode = WAL; CREATE TABLE items (x); INSERT INTO items VALUES ('old')"
        )
        for suffix in ("", "-wal"):
            shutil.copy(f"live.db{suffix}", f"o.sqlite{suffix}")
    assert export([{"a": n} for n in range(2000)] + BAD[1:] * (not ok), "o.sqlite").ok == ok
    assert rows("o.sqlite") == [{"a": n} for n in range(2000)]
    assert ok or rows(Path("o.sqlite.last-good").rename("old.sqlite")) == [{"x": "old"}]


def test_a_csv_as_format_1_spelt_it_is_known_for_the_jobs_own(serve):
    items = [{"a": "-1.5%", "b": [{"k": "x"}, None]}, {"a": "1", "b": []}]
    export(items, "o.csv", job="job", max_items=1)
    with closing(sqlite3.connect("job")) as db, db:  # that format vouched for no byte of a CSV file
        state = msgpack.decode(db.execute("SELECT value FROM state").fetchone()[0])
        state["outputs"] = [{"format": "csv", "written": 1}]
        db.execute("UPDATE state SET value = ?", [msgpack.encode(state)])
    Path("o.csv").write_bytes(b'a,b\r\n\'-1.5%,"""{""""k"""":""""x""""}"","\r\n')
    assert export(items, "o.csv", job="job").ok
    assert rows("o.csv") == [{"a": "-1.5%", "b": '[{"k":"x"},null]'}, {"a": "1", "b": ""}]


@pytest.mark.parametrize("name", ["o.jsonl", "o.jsonl.gz"])
def test_a_second_run_says_after_how_many_rows_it_appended(name):
    assert not export(GOOD * 1200, name).hints
    for before, job in (("1,200", None), ("1,201", "job")):
        assert f"appended to {name}, after {before} earlier rows" in str(export(GOOD, name, job=job).hints)


def test_csv_leaves_numbers_as_people_write_them():
    plain = ["-1.5%", "-1,201.50", "-1.201,50 €", "-1 201", "-$5", "+1'000", "-.5", "-3°", "-"]
    risky = ["-1+1", "-5 A1", "-1%+cmd|x", "+1-555-0100", "-1,SUM(A1)", "-1\n=A1", "--1", "=1", "-1e5!A1"]
    items = [{"a": cell} for cell in plain + risky]
    export(items, "safe.csv")
    export(items, "raw.csv", escape_formulas=False)
    assert [row["a"] for row in rows("safe.csv")] == plain + [f"'{cell}" for cell in risky]
    assert rows("raw.csv") == items


def test_csv_holds_a_list_of_objects_as_json_text():
    item = {"objects": [{"size": 'S,"'}, None], "lists": [[1], [2]]}
    export([item], "o.csv")
    assert {name: json.loads(cell) for name, cell in rows("o.csv")[0].items()} == item


class Bulk:
    def __init__(self, saved, refuses, keeps):
        self.saved, self.refuses, self.keeps = saved, refuses, keeps

    def open(self, spider):
        self.waiting = []

    def process_item(self, item, spider):
        self.waiting.append(item["n"])

    def flush(self, spider=None):
        batch, self.waiting = self.waiting, self.waiting if self.keeps else []
        if self.refuses(batch):
            raise ValueError("refused")
        self.saved += batch
        self.waiting = []

    close = flush


@pytest.mark.parametrize("keeps", [True, False])
def test_a_row_that_makes_flush_raise_is_named_and_fails_alone_on_resume(keeps):
    saved, items = [], [{"n": n} for n in range(50)]

    def run(refuses, **more):
        return export(items, "o.jsonl", job="job", item_pipelines=[Bulk(saved, refuses, keeps)], **more)

    assert "a resume will find it" in run({7, 30}.intersection).problems[0]
    report = run({7, 30}.intersection)
    assert (report.finished, [failure.item for failure in report.failures]) == (True, [{"n": 7}, {"n": 30}])
    assert len(saved) == len(rows("o.jsonl")) == 48
    assert run(lambda _: False, retry_failed=True).ok
    assert (sorted(saved), multiset(rows("o.jsonl"))) == (list(range(50)), multiset(items))


def test_a_store_that_is_down_does_not_fail_every_row():
    def run():
        return export([{"n": n} for n in range(500)], job="job", item_pipelines=[Bulk([], bool, False)])

    run()
    report = run()
    assert (report.finished, report.failed_items, report.held_items) == (False, 20, 480)
