"""Memory and work stay bounded when items, fields and failures are large or many.

Each crawl runs in a process of its own, under a cap on its CPU time. The sizes are a fifth of
those that are usual, which GROWTH=1 tries. GROWTH=10 tries ten times those, and needs 20 GB of disk.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import need_module, rows
from server import Reply
from test_exports import export

from bombyx.outputs.document import Document

SCALE = float(os.environ.get("GROWTH", 0.2))
pytestmark = pytest.mark.timeout(300 * max(SCALE, 1))

PRELUDE = """
import asyncio, atexit, json, os, re, sys, time, bombyx
def proc(file, name):
    return int(re.search(name + r":\\s+(\\d+)", open(f"/proc/self/{file}").read())[1])
said = {}
@atexit.register
def say():
    json.dump(said | {"mb": proc("status", "VmHWM") / 1024, "cpu": time.process_time()}, open("said", "w"))
class Pages(bombyx.Spider):
    def __init__(self, pages, items):
        self.start_urls, self.items = (f"{sys.argv[1]}/{n}" for n in range(pages)), items
    def parse(self, response):
        return self.items(int(response.url.rpartition("/")[2]))
"""


@pytest.fixture
def measured(serve):
    if not Path("/proc/self/io").exists():
        pytest.skip("it reads /proc")
    import resource

    site = serve({"*": ""})

    def run(script, seconds):
        def cap():
            resource.setrlimit(resource.RLIMIT_CPU, (int(seconds * max(SCALE, 1)),) * 2)

        command = [sys.executable, "-c", PRELUDE + script, site.url]
        done = subprocess.run(command, capture_output=True, text=True, preexec_fn=cap)
        assert done.returncode == 0, done.stderr[-3000:]
        print(said := json.loads(Path("said").read_text()))
        return said

    run.site = site
    return run


def test_a_slow_reader_of_large_items_holds_the_crawl_back_and_each_is_written_once(measured):
    read = int(100 * max(SCALE, 0.4))
    said = measured(
        f"""
async def main():
    said["read"] = 0
    async for item in bombyx.stream(Pages(5000, lambda n: {{"text": "x" * 100_000}}), job="job"):
        await asyncio.sleep(0.05)
        said["read"] += 1
        if said["read"] == {read}:
            said["written"] = proc("io", "wchar")
            break
asyncio.run(main())
""",
        seconds=20,
    )
    fetched = len(measured.site.hits)
    assert fetched < read + 200
    assert said["written"] < fetched * 100_000 * 2.5 + 5e6  # to SQLite's log, and from there to the job
    assert said["mb"] < 150


def test_parquet_over_sparse_fields_is_bounded_by_a_row_group(measured):
    need_module("pyarrow")
    import pyarrow.parquet

    pages = int(150 * SCALE)
    said = measured(
        f"""
items = lambda page: [{{"n": n, f"f{{n % 3000}}": f"v{{n}}"}} for n in range(1000 * page, 1000 * page + 1000)]
assert bombyx.run_spider(Pages({pages}, items), output="o.parquet").ok
""",
        seconds=40,
    )
    assert said["mb"] < (300 if pages <= 30 else 800)
    table = pyarrow.parquet.read_table("o.parquet", columns=["n", "f7"])
    assert table.num_rows == 1000 * pages
    assert {row["n"]: row["f7"] for row in table.drop_null().to_pylist()} == {
        n: f"v{n}" for n in range(7, 1000 * pages, 3000)
    }


def test_many_large_failed_items_take_no_more_memory_than_a_few(measured):
    count = int(3000 * SCALE)
    crawl = f"""
def picky(item, spider):
    if not said.get("mended"):
        raise ValueError(item)
def run(**more):
    spider = Pages({count}, lambda n: {{"text": str(n) + "x" * 300_000}})
    return bombyx.run_spider(spider, job="job", item_pipelines=[bombyx.CallbackPipeline(picky)], **more)
"""
    failing = (
        f"r = run(); assert (r.failed_items, len(r.failures[0].item['text']) > 300_000) == ({count}, True)"
    )
    status = "from bombyx.cli.main import main; main(['status', 'job'])"
    mended = f"said['mended'] = True; assert run(retry_failed=True).items == {count}"
    for script in (failing, status, mended):
        assert measured(crawl + script, seconds=30)["mb"] < 170


@pytest.mark.parametrize("name", ["o.csv", "o.xml", "o.json"])
def test_a_resume_encodes_only_the_rows_that_it_adds(name, monkeypatch):
    items = [{"a": str(n), "late": "x"} if n > 1002 else {"a": str(n)} for n in range(1005)]
    export(items, name, job="job", max_items=1000)
    written, write = [], Document.write
    monkeypatch.setattr(Document, "write", lambda self, lines: written.append(lines) or write(self, lines))
    assert export(items, name, job="job", max_items=1002).ok
    assert export(items, name, job="job").ok
    assert b"".join(written).count(b"\n") == 5
    assert [{key: value for key, value in row.items() if value} for row in rows(name)] == items


@pytest.mark.skipif(SCALE < 1, reason="the test above stands for it")
@pytest.mark.parametrize("name", ["o.csv", "o.xml", "o.json"])
def test_resuming_a_million_rows_to_add_five_pages_takes_seconds(measured, name):
    pages = int(1000 * SCALE)
    crawl = f"""
items = lambda page: [{{"n": n, "name": "silk tie", "tags": ["a", "b"]}} for n in range(page, page + 1000)]
def run(**more):
    return bombyx.run_spider(Pages({pages + 5}, items), job="job", output="{name}", **more)
"""
    measured(crawl + f"assert not run(max_items={1000 * pages}).finished", seconds=30)
    assert measured(crawl + f"assert run().items == {1000 * (pages + 5)}", seconds=3)["mb"] < 120


@pytest.mark.parametrize(("ids", "size"), [(4000, 60_000), (100_000, 600)])
def test_dead_links_wait_in_the_job_and_not_in_memory(measured, ids, size):
    ids, dead = int(ids * SCALE), Reply("x" * size, status=404)
    measured.site.routes["*"] = lambda hit: dead if hit.path.startswith("/id") else "<h1>Ids</h1>"
    said = measured(
        f"""
class Ids(bombyx.Spider):
    start_urls = [sys.argv[1]]
    def parse(self, response):
        yield {{"url": response.url}}
        yield (response.follow(f"/id/{{n}}") for n in range({ids}))
report = bombyx.run_spider(Ids(), job="job")
said.update(ok=report.ok, missing=report.missing_count)
""",
        seconds=120,
    )
    assert (said["ok"], said["missing"], said["mb"] < 150) == (True, ids, True)
