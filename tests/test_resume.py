"""Jobs: kills, signals, and every way in which a resume could go wrong."""

import asyncio
import json
import os
import random
import shutil
import signal
import sqlite3
import stat
import subprocess
import time
from contextlib import closing, nullcontext
from functools import partial
from pathlib import Path

import pytest
from helpers import (
    BOMBYX,
    IS_WINDOWS,
    IS_WINE,
    KILLED,
    ROOT,
    SLOWNESS,
    Titles,
    assert_balanced,
    bombyx,
    interrupt,
    multiset,
    posix_only,
    reasons,
    rows,
    running,
    wait_until,
)
from killing import dies_at, workers_dying
from server import Reply, page, tree

from bombyx import CallbackPipeline, ConfigError, JsonLinesPipeline, Request, crawl, run_spider
from bombyx.job.schema import FORMAT_VERSION

SPIDER = """
from bombyx import Request, Spider

class Rows(Spider):
    def __init__(self, site: str):
        self.site = site

    def start_requests(self):
        yield Request(self.site + "/0")
        yield from [Request(self.site + "/seed", callback=self.seed, dont_filter=True)] * 3

    def seed(self, response):
        return {"id": "seed"}

    def parse(self, response):
        number = int(response.text_from("h1"))
        for k in range(5):
            yield {"id": f"{number}-{k}", "text": 'é,"\\n' * 9, f"late{number // 97}": "x"}
        yield response.follow_css("a")
"""
STATUS_CONTROL_C_EXIT = 0xC000013A
OUTPUTS = ["o.jsonl", "o.csv", "o.xml", "o.jsonl.gz", "o.json", "o.sqlite"]


def command(site, folder, *more, outputs=OUTPUTS):
    Path("spider.py").write_text(SPIDER, "utf-8")
    flags = [flag for output in outputs for flag in ("-o", f"{folder}/{output}")]
    return ["run", "spider.py", "-a", f"site={site.url}", "--job", f"{folder}/job", *flags, *map(str, more)]


def assert_same_files(outputs=OUTPUTS):
    for output in outputs:
        assert multiset(rows(f"killed/{output}")) == multiset(rows(f"whole/{output}")), output
    assert sorted(os.listdir("killed")) == sorted(os.listdir("whole"))


@pytest.mark.timeout(3600)
def test_killed_over_and_over_every_file_ends_as_if_it_never_was(serve, mode, request):
    wanted, rng = request.config.getoption("kills"), random.Random(4)
    site = serve(tree(1200))
    assert bombyx(*command(site, "whole")).returncode == 0
    assert len(rows("whole/o.csv")) == 1200 * 5 + 3
    site.routes = tree(1200, wait=0.02)
    flags = [f"--{name}={value}" for name, value in mode.items()]
    cluster = request.getfixturevalue("cluster") if "cluster" in mode else None
    kills, process = 0, None
    with (
        workers_dying(site, lambda: process and process.pid, cluster, 3 if cluster else 1)
        if mode and not IS_WINE  # there, a worker takes longer to start than it would be let live
        else nullcontext()
    ):
        while kills < wanted:
            shutil.rmtree("killed", ignore_errors=True)
            status = None
            while status != 0:
                asked = len(site.log)
                with running(*BOMBYX, *command(site, "killed", *flags), stderr=subprocess.PIPE) as process:
                    # Some kills land in the start and the recovery, some in the crawl, and some in the close.
                    if rng.random() < 0.75:
                        wait_until(lambda: len(site.log) > asked or process.poll() is not None, 60)  # noqa: B023
                    time.sleep(rng.uniform(0.1, 1.2) * SLOWNESS)
                    if rng.random() < 0.3:
                        rng.choice([interrupt, subprocess.Popen.terminate])(process)
                        time.sleep(rng.uniform(0, 0.25))
                    process.kill()
                    status = process.wait()
                    said = process.stderr.read()
                    assert status in (0, 130, 143, -2, -15, KILLED, STATUS_CONTROL_C_EXIT), said
                    assert b"Not ok" not in said
                kills += status == KILLED
            assert_same_files()
    print(f"{kills} kills")


@pytest.mark.timeout(600 * SLOWNESS)
def test_a_death_at_each_write_sync_rename_and_commit_and_again_in_the_resume(serve):
    site = serve(tree(100))
    assert bombyx(*command(site, "whole")).returncode == 0

    step, arguments = 1, command(site, "killed")
    while dies_at(step, *arguments):
        if dies_at(1 + step * 7 % 23, *arguments):
            assert bombyx(*arguments).returncode == 0
        assert_same_files()
        shutil.rmtree("killed")
        step += 1
    assert step > 20


@pytest.mark.parametrize("number", [signal.SIGINT, pytest.param(signal.SIGTERM, marks=posix_only)])
def test_a_signal_closes_the_files_and_says_how_to_resume(serve, number):
    site = serve(tree(300, wait=0.05))
    with running(*BOMBYX, *command(site, "out"), stderr=subprocess.PIPE, text=True) as process:
        wait_until(lambda: len(site.hits) > 20)
        interrupt(process) if number == signal.SIGINT else process.terminate()
        assert f"Next: bombyx resume {Path('out/job')}" in process.stderr.read()
        assert process.wait() == 128 + number
    assert len({len(rows(f"out/{output}")) for output in OUTPUTS}) == 1
    assert bombyx("resume", "out/job").returncode == 0
    assert len(rows("out/o.xml")) == 1503
    assert len(site.hits) == 303


def test_ctrl_c_stops_a_crawl_with_workers_whose_every_request_hangs(serve):
    site = serve({"*": Reply(wait=600)})
    arguments = command(site, "out", "--workers=2", "--no-obey-robots", "--timeout=600", outputs=["o.csv"])
    with running(*BOMBYX, *arguments, stderr=subprocess.PIPE, text=True) as process:
        wait_until(lambda: len(site.hits) == 4)
        interrupt(process)
        said = process.stderr.read()
        assert (process.wait(), "Next: bombyx resume" in said, "Traceback" in said) == (130, True, False), (
            said
        )
    site.routes = tree(5)
    assert (bombyx("resume", "out/job", "--workers=1").returncode, len(rows("out/o.csv"))) == (0, 28)


def test_a_second_signal_leaves_at_once_even_from_a_stuck_callback(serve):
    Path("stuck.py").write_text(
        f"""
import os, time, bombyx
class Stuck(bombyx.Spider):
    start_urls = ["{serve({"/": ""}).url}"]
    def parse(self, response):
        if not os.path.exists("stuck"):
            open("stuck", "w").close()
            time.sleep(600)
        return {{"a": 1}}
"""
    )
    with running(*BOMBYX, "run", "stuck.py", "-o", "o.csv") as process:
        wait_until(Path("stuck").exists)
        for _ in range(2):
            interrupt(process)
            time.sleep(0.2)
        assert process.wait(20) == 130
    assert bombyx("resume").returncode == 0
    assert rows("o.csv") == [{"a": "1"}]


def test_a_finished_job_does_nothing_and_says_so(serve, caplog):
    site = serve(tree(5))
    run_spider(Titles(f"{site.url}/0"), job="job", output=["o.csv", "o.jsonl"])
    before = files()
    report = run_spider(Titles(f"{site.url}/0"), job="job", output=["o.csv", "o.jsonl"])
    assert (report.ok, report.reason, report.items, len(site.hits)) == (True, "already_finished", 5, 5)
    assert "already finished" in caplog.text
    assert files() == before
    assert sorted(before) == ["job", "o.csv", "o.jsonl"]
    assert stat.S_IMODE(os.stat("job").st_mode) == (0o666 if IS_WINDOWS else 0o600)


def test_cookies_retry_counts_and_robots_rules_outlast_a_restart(serve):
    site = serve({"/": Reply(page("", "/bad"), headers={"Set-Cookie": "a=1"}), "/bad": Reply("", 500)})
    assert run_spider(Titles(site.url), job="job", max_seconds=0.15).pending == 1
    report = run_spider(Titles(site.url), job="job", retries=2)
    assert [hit.headers["cookie"] for hit in site.hits if hit.path == "/bad"] == ["a=1"] * 3
    assert (report.pages, report.retries, len(site.log) - len(site.hits)) == (1, 2, 1)


def test_start_requests_may_come_in_another_order_on_resume(serve):
    site = serve({"*": ""})
    starts = [Request(f"{site.url}/{n % 500}", dont_filter=n % 2 == 0) for n in range(1000)]
    assert not run_spider(Titles(*starts), job="job", max_pages=10, concurrency=2).finished
    assert_balanced(report := run_spider(Titles(*reversed(starts)), job="job"))
    assert sorted(site.targets) == sorted(f"/{n}" for n in range(500) for _ in range(2 - n % 2))
    assert (report.requests, report.skipped) == (1000, {"duplicate": 250})


def files():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()}


def half_done(site, *outputs):
    run_spider(Titles(f"{site.url}/0"), job="job", output=outputs, max_pages=10)
    return lambda spider=Titles, **more: run_spider(
        spider(f"{site.url}/0"), **{"job": "job", "output": outputs, **more}
    )


@pytest.mark.parametrize("output", ["o.jsonl", "o.jsonl.gz"])
def test_rows_that_another_run_appended_are_kept(serve, output):
    resume = half_done(serve(tree(40)), output)
    run_spider(Titles(serve({"/": page("other")}).url), output=output)
    assert resume().ok
    assert sorted(row["title"] for row in rows(output)) == sorted([*map(str, range(40)), "other"])


@pytest.mark.parametrize("damage", ["torn", "torn then appended", 16, 512, 2**17])
def test_a_half_written_batch_is_completed(serve, damage):
    """A number stands for so many zeros, within the batch or past its end."""
    site = serve(tree(30))
    arguments = command(site, "out", outputs=["o.jsonl"])
    assert dies_at("the first batch", *arguments)
    assert Path("out/o.jsonl").read_bytes()[-1:] not in b"\n"
    if isinstance(damage, int):
        with open("out/o.jsonl", "ab") as file:
            file.write(bytes(damage))
    elif damage != "torn":
        run_spider(Titles(serve({"/": page("other")}).url), output="out/o.jsonl")
    assert bombyx(*arguments).returncode == 0
    found = rows("out/o.jsonl")
    assert len(set(multiset(found))) + 2 == len(found) == 153 + (damage == "torn then appended")


@pytest.mark.parametrize(
    ("output", "change"),
    [
        ("o.jsonl", lambda data: data[:-5]),
        ("o.jsonl", lambda data: data.replace(b"1", b"7")),
        ("o.jsonl", lambda data: data + b"my notes\n"),
        ("o.jsonl", lambda data: data + b"my notes"),
        ("o.csv", lambda data: data + b"mine\r\n"),
        ("o.xml", lambda data: data.replace(b">1<", b">7<")),
    ],
)
def test_a_changed_output_is_an_error_and_nothing_is_touched(serve, output, change):
    resume = half_done(serve(tree(40)), "o.json", output)
    Path(output).write_bytes(change(Path(output).read_bytes()))
    before = files()
    with pytest.raises(ConfigError, match=f"{output} has changed"):
        resume()
    assert files() == before


def test_an_owned_output_that_was_deleted_or_copied_is_written_afresh(serve):
    resume = half_done(serve(tree(40)), "o.csv", "o.sqlite", "o.parquet")
    os.remove("o.csv")
    for copied in ("o.sqlite", "o.parquet"):
        os.utime(copied, (0, 0))
    assert resume().ok
    assert len(rows("o.csv")) == len(rows("o.sqlite")) == len(rows("o.parquet")) == 40


def test_a_job_that_does_not_fit_is_an_error_and_nothing_is_touched(serve):
    class Other(Titles):
        pass

    resume = half_done(serve(tree(40)), "o.csv")
    Path("text").write_text("my notes, which are no database")
    Path("byte").write_text("x")
    shutil.copy("job", "newer")
    for name, statement in (
        ("newer", f"PRAGMA user_version = {FORMAT_VERSION + 1}"),
        ("db", "CREATE TABLE a (b)"),
    ):
        with closing(sqlite3.connect(name)) as db:
            db.execute(statement)
    before = files()
    for message, arguments in {
        "belongs to the spider 'titles'": {"spider": Other},
        "same outputs": {"output": "o.xml"},
        "cannot use .*text as a Bombyx job": {"job": "text"},
        "byte (is not|as) a Bombyx job": {"job": "byte"},
        "db is not a Bombyx job": {"job": "db"},
        "Upgrade Bombyx": {"job": "newer"},
    }.items():
        with pytest.raises(ConfigError, match=message):
            resume(**arguments)
    assert files() == before


def test_a_callback_that_is_gone_is_an_error_and_nothing_is_touched(serve):
    class Before(Titles):
        name = "same"

        def parse(self, response):
            return response.follow_css("a", callback=self.detail)

        def detail(self, response):
            pass

    class After(Titles):
        name = "same"

    url = f"{serve(tree(9)).url}/0"
    run_spider(Before(url), job="job", max_pages=1)
    before = files()
    with pytest.raises(ConfigError, match="After has no 'detail'"):
        run_spider(After(url), job="job")
    assert files() == before


def test_a_job_or_output_in_use_is_an_error(serve):
    site = serve(tree(10**6, wait=0.05))
    with running(*BOMBYX, *command(site, "out")):
        wait_until(lambda: site.hits)
        with pytest.raises(ConfigError, match="another crawl is using the job"):
            run_spider(Titles(site.url), job="out/job")
        for output in ("out/o.csv", "out/o.jsonl"):
            with pytest.raises(ConfigError, match="another crawl is writing"):
                run_spider(Titles(site.url), output=output)


class Mendable(Titles):
    broken = True

    def start_requests(self):
        yield from self.starts
        yield Request(self.starts[0] + "/403", errback=self.heard)

    def heard(self, failure):
        return {"title": "errback"}

    def parse(self, response):
        title = response.text_from("h1")
        yield {"title": title}
        if title == "odd":
            yield {"title": object() if self.broken else "mended"}
        yield response.follow_css("a")
        if title == "raises" and self.broken:
            raise ValueError("oops")


def test_retry_failed_runs_just_the_failures_and_duplicates_nothing(serve, mode):
    pages = {f"/{name}": page(name) for name in ("odd", "piped", "child")}
    site = serve(
        pages | {"/": page("home", "/odd", "/piped", "/raises", "/gone"), "/raises": page("raises", "/child")}
    )
    site.routes["/403"] = lambda hit: Reply("", 403) if spider.broken else page("allowed")
    spider = Mendable(site.url)

    def run(**more):
        picky = CallbackPipeline(
            lambda item, _: 1 / 0 if spider.broken and item["title"] == "piped" else item
        )
        chain = [JsonLinesPipeline("early.jsonl"), picky]
        return run_spider(spider, job="job", item_pipelines=chain, output="late.csv", **mode, **more)

    for report in (run(), run(), run(retry_failed=True)):
        assert reasons(report) == ["callback", "http_403", "item", "pipeline"]
    assert "oops" in next(failure.traceback for failure in report.failures if failure.reason == "callback")
    spider.broken = False
    site.log.clear()
    report = run(retry_failed=True)
    assert (report.ok, report.pages, sorted(site.targets)) == (True, 6, ["/403", "/child", "/odd", "/raises"])
    expected = ["allowed", "child", "errback", "home", "mended", "odd", "piped", "raises"]
    assert [sorted(row["title"] for row in rows(name)) for name in ("early.jsonl", "late.csv")] == [
        expected
    ] * 2


@pytest.mark.parametrize("full", ["the job", "an output"])
@posix_only
def test_a_full_disk_stops_the_crawl_and_it_resumes_once_there_is_room(serve, full):
    import resource

    site, limit = serve(tree(3000)), 600_000 if full == "the job" else 50_000_000
    Path("out").mkdir()
    old = b" " * (limit - 5000) * (full != "the job") + b'{"id": "old"}\n'
    Path("out/o.jsonl").write_bytes(old)
    arguments = command(site, "out", outputs=["o.jsonl", "o.csv"])
    done = bombyx(*arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)))
    assert (done.returncode, "cannot write" in done.stderr, "Traceback" in done.stderr) == (1, True, False)
    assert "Next: bombyx resume" in done.stderr
    assert bombyx(*arguments).returncode == 0
    assert len({row["id"] for row in rows("out/o.csv")}) + 2 == len(rows("out/o.jsonl")) - 1 == 15_003


@posix_only
def test_a_resume_onto_a_disk_that_is_still_full_does_no_harm(serve):
    import resource

    site, limit = serve(tree(300)), 50_000_000
    Path("out").mkdir()
    Path("out/o.jsonl").write_bytes(b" " * (limit - 5000) + b'{"id": "old"}\n')
    arguments = command(site, "out", outputs=["o.jsonl"])
    for room in (limit, limit + 3000):
        done = bombyx(*arguments, preexec_fn=partial(resource.setrlimit, resource.RLIMIT_FSIZE, (room, room)))
        assert (done.returncode, os.path.getsize("out/o.jsonl")) == (1, room)
    assert bombyx(*arguments).returncode == 0
    assert len(rows("out/o.jsonl")) == 1 + 1503


@pytest.mark.parametrize("stuck_in", ["flush", "process_item"])
async def test_items_in_a_pipeline_that_is_cut_short_come_again(serve, stuck_in):
    saved, stuck = [], asyncio.Event()

    class Bulk:
        waiting = ()

        async def process_item(self, item, spider):
            self.waiting += (item["title"],)
            if len(self.waiting) == 5 and stuck_in == "process_item":
                await self.flush()

        async def flush(self):
            batch, self.waiting = self.waiting, ()
            if batch and not stuck.is_set():
                stuck.set()
                await asyncio.sleep(60)
            saved.extend(batch)

    spider = Titles(f"{serve(tree(200, wait=0.03)).url}/0")
    task = asyncio.create_task(crawl(spider, job="job", item_pipelines=[Bulk()]))
    await stuck.wait()
    task.cancel()
    await asyncio.wait([task])
    assert (await crawl(spider, job="job", item_pipelines=[Bulk()])).ok
    assert set(saved) == set(map(str, range(200)))


@posix_only
def test_rows_are_synced_in_the_job_before_the_file_and_in_the_file_before_the_job_forgets_them(
    serve, monkeypatch
):
    checked = []

    def fsync(descriptor):
        if os.readlink(f"/proc/self/fd/{descriptor}").endswith("o.jsonl"):
            with closing(sqlite3.connect("job")) as db:
                kept = b"".join(lines for (lines,) in db.execute("SELECT lines FROM batch ORDER BY id"))
            unsynced = Path("o.jsonl").read_bytes()[sum(checked) :]
            assert unsynced in kept
            checked.append(len(unsynced))

    monkeypatch.setattr(os, "fsync", fsync)
    assert run_spider(Titles(f"{serve(tree(300, wait=0.04)).url}/0"), job="job", output="o.jsonl").ok
    assert len(list(filter(None, checked))) > 2
    assert sum(checked) == os.path.getsize("o.jsonl")


@pytest.mark.parametrize("seed", range(4))
def test_property_each_page_comes_once_however_little_stays_in_memory(serve, seed, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr("bombyx.job.job._KEY_BYTES", rng.randrange(2000, 12_000))
    monkeypatch.setattr("bombyx.engine.coordinator.schedule.queue._IN_MEMORY_ENTRIES", rng.choice([1, 30]))
    monkeypatch.setattr("bombyx.engine.coordinator.crawl._COMMIT_BYTES", 10**6 if seed % 2 else 200)
    sites = [serve(), serve()]
    addresses = [f"{rng.choice(sites).url}/{n}" for n in range(400)]
    distinct = set(addresses)
    for n, address in enumerate(addresses):
        links = [
            *addresses[8 * n + 1 : 8 * n + 9],
            *rng.sample(addresses, 5),
            rng.choice(addresses) + "/moved",
        ]
        distinct.update(links)
        site = next(site for site in sites if address.startswith(site.url + "/"))
        site.routes[f"/{n}"] = page(n, *links)
        site.routes[f"/{n}/moved"] = Reply("", 302, {"Location": address})
    spider = Titles(addresses[0], allowed_domains=["127.0.0.1"])
    for limit in (*sorted(rng.sample(range(1, 400), 3)), None):
        report = run_spider(spider, job="job", output="o.jsonl", max_pages=limit)
        assert_balanced(report)
    assert report.finished
    assert report.requests - report.skipped["duplicate"] == len(distinct)
    assert sorted(int(row["title"]) for row in rows("o.jsonl")) == list(range(400))


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_job_and_a_cache_of_every_format_version_still_work(serve, version):
    """See fixtures/README.md. The site is reached through a proxy, so that its port is no part of the job."""
    shutil.copytree(ROOT / f"tests/fixtures/format-{version}", ".", dirs_exist_ok=True)
    pages = json.loads(Path("pages.json").read_text())
    site = serve({url: Reply(body, headers={"Set-Cookie": "a=1"}) for url, body in pages.items()})
    done = bombyx(
        "run",
        "stored.py",
        "--job=job",
        "-oo.jsonl",
        "-oo.csv",
        "-oo.xml",
        "--retry-failed",
        "--proxy",
        site.url,
    )
    assert done.returncode == 0, done.stderr
    assert {hit.headers["cookie"] for hit in site.log} == {"a=1"}
    assert len(site.log) < len(pages)
    assert (
        bombyx("run", "stored.py", "--cache=cache", "--offline", "-oc.jsonl", "-oc.csv", "-oc.xml").returncode
        == 0
    )
    for suffix in ("jsonl", "csv", "xml"):
        assert multiset(rows(f"o.{suffix}")) == multiset(rows(f"c.{suffix}"))
        assert len(rows(f"o.{suffix}")) == 2 * len(pages)


@pytest.mark.parametrize("still_shut", [0, 5, 40])
def test_a_job_that_an_earlier_release_stopped_at_a_wall_resumes_whole(serve, still_shut):
    def route(hit):
        name = hit.path.rpartition("/")[2]
        served = page(name or "home", *(f"/{n}" for n in range(100) if not name))
        return Reply("", 404) if len(site.log) <= still_shut else served

    shutil.copytree(ROOT / "tests/fixtures/wall-b9aa62b", ".", dirs_exist_ok=True)
    site = serve({"*": route})
    arguments = ["run", "walled.py", "--job=job", "-oo.csv", "--proxy", site.url, "--patience=0"]
    assert any(bombyx(*arguments).returncode == 0 for _ in range(1 + still_shut // 4))
    assert sorted(row["title"] for row in rows("o.csv")) == sorted(["home", *map(str, range(100))])
