"""What is particular to workers and clusters. The engine's other tests run on them through `mode`."""

import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from dask_cluster import DaskCluster
from helpers import (
    BOMBYX,
    SLOWNESS,
    Titles,
    bombyx,
    collect,
    posix_only,
    reasons,
    rows,
    running,
    titles,
    wait_until,
)
from killing import worker_processes
from server import Reply, free_port, page

from bombyx import CallbackPipeline, ConfigError, Spider, SpiderError, run_spider


def flat(count, wait=0):
    return {
        "/": page("home", *(f"/{n}" for n in range(count))),
        "*": lambda hit: Reply(page(hit.path), wait=wait),
    }


class Pids(Titles):
    def parse(self, response):
        return [{"pid": os.getpid()}, response.follow_css("a")]


def test_callbacks_run_in_every_worker_and_never_here(serve, remote):
    pids = {item["pid"] for item in collect(Pids(serve(flat(400, 0.05)).url), **remote)[1]}
    assert len(pids - {os.getpid()}) == len(pids) == 2


def test_the_proxy_in_the_coordinators_environment_holds_for_every_worker(serve, remote, monkeypatch):
    origin, proxy = serve(), serve({"*": page("via")})
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    assert (titles(Titles(origin.url), **remote)[1], origin.connections) == (["via"], 0)


class Listed(Titles):
    start_requests = Spider.start_requests


def test_start_urls_may_be_a_generator(serve, remote):
    spider = Listed()
    spider.start_urls = (url for url in [serve({"/": page("one")}).url])
    assert titles(spider, **remote)[1] == ["one"]


@posix_only
def test_auto_respects_cpu_affinity(serve):
    Path("pids.py").write_text(SCRIPT.format(url=serve(flat(100, 0.05)).url, settings="", guard="False"))
    one_core = {min(os.sched_getaffinity(0))}
    bombyx(
        "run", "pids.py", "--workers=auto", "-oo.csv", preexec_fn=lambda: os.sched_setaffinity(0, one_core)
    )
    assert len({row["pid"] for row in rows("o.csv")}) == 1


class Counting(Titles):
    seen = []

    def open(self):
        self.count = 0

    def parse(self, response):
        if response.url.endswith("count"):
            self.count += 1
        else:
            self.seen.append(response.url)


@pytest.mark.parametrize("attribute", ["count", "seen"])
def test_changing_the_spiders_copy_fails_the_run_by_name(serve, remote, attribute):
    with pytest.raises(SpiderError, match=f"changed the spider's attribute '{attribute}'"):
        run_spider(Counting(f"{serve({'*': ''}).url}/{attribute}"), **remote)


def test_an_attribute_that_cannot_be_copied_is_named(serve, remote):
    spider = Titles(serve().url)
    spider.lock = threading.Lock()
    with pytest.raises(SpiderError, match="attribute 'lock' cannot be copied"):
        run_spider(spider, **remote)


class Deadly(Titles):
    def parse(self, response):
        if response.url.endswith("/7"):
            os.kill(os.getpid(), 9)
        return super().parse(response)


def test_a_page_that_kills_its_worker_three_times_fails_alone(serve):
    site = serve(flat(60))
    report, found = titles(Deadly(site.url), workers=2)
    assert (reasons(report), report.failures[0].url) == (["worker"], f"{site.url}/7")
    assert (len(found), len(set(found)), site.targets.count("/7")) == (60, 60, 3)


class Sleepy(Titles):
    def parse(self, response):
        if response.text_from("h1") == "hang":
            time.sleep(7)
        return super().parse(response)


def test_a_hung_workers_pages_go_to_another_and_its_late_answer_is_ignored(serve, remote):
    routes = flat(30) | {"/3": lambda hit: page("hang" if hit.nth == 1 else "second try")}
    linger = CallbackPipeline(lambda item, _: time.sleep(2.5 * (item["title"] == "second try")))
    report, found = titles(Sleepy(serve(routes).url), timeout=1, item_pipelines=[linger], **remote)
    assert (report.ok, len(found), "second try" in found, "hang" in found) == (True, 31, True, False)


SCRIPT = """
import dataclasses, os
import bombyx

@dataclasses.dataclass
class Row:
    pid: int

def detail(response, row):
    return Row(os.getpid())

class Pids(bombyx.Spider):
    start_urls = ["{url}"]

    def parse(self, response):
        return response.follow_css("a", callback=detail, cb_kwargs={{"row": Row(0)}})

if {guard}:
    raise SystemExit(bombyx.run_spider(Pids(), output="o.csv", {settings}).exit_code)
"""


@pytest.mark.parametrize("guard", ["__name__ == '__main__'", "True"])
def test_a_script_works_and_a_missing_guard_is_named(serve, remote, guard):
    Path("script.py").write_text(SCRIPT.format(url=serve(flat(5)).url, settings=f"**{remote}", guard=guard))
    done = subprocess.run(
        [sys.executable, "script.py"], capture_output=True, text=True, timeout=60 * SLOWNESS
    )
    if guard == "True":
        assert (done.returncode, 'if __name__ == "__main__"' in done.stderr.splitlines()[-1]) == (1, True)
    else:
        assert (done.returncode, done.stderr, len(rows("o.csv"))) == (0, "", 5)


def test_a_killed_coordinator_leaves_no_worker_and_resumes_with_any_number(serve):
    site = serve(flat(300, 0.03))
    Path("pids.py").write_text(SCRIPT.format(url=site.url, settings="", guard="False"))
    with running(*BOMBYX, "run", "pids.py", "--workers=3", "-oo.csv") as process:
        wait_until(lambda: len(site.hits) > 200)
        workers = worker_processes(process.pid)

    def is_alive(pid):
        with suppress(psutil.NoSuchProcess):
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE

    assert len(workers) == 3
    wait_until(lambda: not any(map(is_alive, workers)))
    assert bombyx("resume", "--workers=1").returncode == 0
    assert len(rows("o.csv")) == 300


def test_a_cluster_uses_workers_that_join_and_gets_the_spiders_own_modules(serve, tmp_path_factory):
    site = serve(flat(10**4, 0.05))
    Path("words.py").write_text("WORD = 'shipped'")
    source = SCRIPT.format(url=site.url, settings="", guard="False")
    Path("pids.py").write_text(
        "import words\n" + source.replace("Row(os.getpid())", "[Row(os.getpid()), words.WORD]")
    )
    with DaskCluster(tmp_path_factory.mktemp("own")) as cluster:
        first = cluster.add_worker()
        with running(*BOMBYX, "run", "pids.py", "--cluster", cluster.address, "-oo.jsonl"):
            wait_until(lambda: len(site.hits) > 5)
            second = cluster.add_worker()
            wait_until(lambda: f":{second.pid}}}" in Path("o.jsonl").read_text())
    assert f':{first.pid}}}\n"shipped"' in Path("o.jsonl").read_text()


def test_a_cluster_may_be_given_as_a_client(serve, cluster):
    script = f"""
import bombyx, distributed
class Cell(bombyx.Spider):  # like a notebook's, this class has no file
    start_urls = ["{serve({"/": page("hi")}).url}"]
    def parse(self, response):
        return response.text_from("h1")
with distributed.Client("{cluster.address}") as client:
    bombyx.run_spider(Cell(), cluster=client, output="-")
"""
    assert (
        subprocess.run(
            [sys.executable, "-c", script], capture_output=True, text=True, timeout=60 * SLOWNESS
        ).stdout
        == '"hi"\n'
    )


def test_a_cluster_of_another_version_or_none_at_all_is_a_clear_error(serve, cluster, monkeypatch):
    monkeypatch.setattr("bombyx.engine.remote.cluster.__version__", "99")
    with pytest.raises(ConfigError, match=r"has Bombyx .* this machine has Bombyx 99"):
        run_spider(Titles(serve().url), cluster=cluster.address)
    monkeypatch.setenv("DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT", "1s")
    done = bombyx("scrape", serve().url, "--cluster", f"tcp://127.0.0.1:{free_port()}")
    assert (done.returncode, "cannot reach the Dask scheduler" in done.stderr) == (2, True)
