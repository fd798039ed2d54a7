"""Callbacks and hooks that take long, or never end."""

import asyncio
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from helpers import (
    BOMBYX,
    IS_WINDOWS,
    Titles,
    bombyx,
    collect,
    interrupt,
    need_module,
    posix_only,
    running,
    wait_until,
)
from server import Reply

from bombyx import Request, run_spider


class Sleepy(Titles):
    def parse(self, response):
        time.sleep(0.4)
        return {"url": response.url}


def test_a_worker_whose_callbacks_are_slow_but_end_is_not_replaced(serve, caplog):
    site = serve({"*": ""})
    posts = [Request(f"{site.url}/{n}", data="x") for n in range(36)]  # 7 s for each worker; the limit is 5
    report, _ = collect(Sleepy(*posts), workers=2, timeout=2, concurrency_per_host=36)
    assert (report.ok, report.pages, len(site.hits), "lost" in caplog.text) == (True, 36, 36, False)


STUCK = """
import asyncio, bombyx
class Stuck(bombyx.Spider):
    start_urls = [{url!r}]
    async def parse(self, response):
        yield {{"a": 1}}
        await self.forever()
    async def forever(self):
        await asyncio.Event().wait()
"""


@pytest.mark.parametrize("workers", [1, 2])
def test_a_callback_that_awaits_for_ever_is_named_by_its_url_and_line(serve, workers):
    url = f"{serve({'*': ''}).url}/here"
    Path("stuck.py").write_text(STUCK.format(url=url))
    with (
        open("log", "w") as log,
        running(*BOMBYX, "run", "stuck.py", "--timeout=1", "--workers", workers, stderr=log),
    ):
        wait_until(lambda: f"{url} has been at stuck.py:9 for" in bombyx("status").stdout)
        if workers == 1:  # in a pipe, the display's first line comes after five seconds
            wait_until(lambda: f"waiting: {url} has been at stuck.py:9" in Path("log").read_text())
    assert f"a callback is still waiting url={url} at=stuck.py:9" in Path("log").read_text()


def test_a_callback_that_waits_for_its_fetches_is_not_named(serve, caplog):
    class Patient(Titles):
        async def parse(self, response):
            await asyncio.gather(*(self.fetch(response.url) for _ in range(2)))
            return {"page": (await self.fetch(response.url)).status}

    assert run_spider(Patient(serve({"/": ""}).url), delay=0.4, timeout=0.3, obey_robots=False).ok
    assert caplog.text == ""


HANGING = """
import asyncio, pathlib, time, bombyx
from bombyx.engine.coordinator import stopping
if {wait!r} == "time.sleep":
    stopping._EXIT_SECONDS = 1
class Hangs:
    def process_item(self, item, spider): pass
    async def {hook}(self, *_):
        pathlib.Path("hanging").touch()
        {wait}(600)
class One(bombyx.Spider):
    start_urls = [{url!r}]
    def parse(self, response): return {{"a": 1}}
raise SystemExit(bombyx.run_spider(One(), item_pipelines=[Hangs()]).exit_code)
"""


@pytest.mark.parametrize(
    ("hook", "wait", "number"),
    [
        ("flush", "await asyncio.sleep", signal.SIGINT),
        pytest.param("close", "await asyncio.sleep", signal.SIGTERM, marks=posix_only),
        ("close", "time.sleep", signal.SIGINT if IS_WINDOWS else signal.SIGTERM),
    ],
)
def test_one_signal_ends_a_crawl_whose_pipeline_hangs(serve, hook, wait, number):
    script = HANGING.format(hook=hook, wait=wait, url=serve({"/": ""}).url)
    with running(sys.executable, "-c", script, stderr=subprocess.PIPE, text=True) as process:
        wait_until(Path("hanging").exists)
        interrupt(process) if number == signal.SIGINT else process.terminate()
        assert process.wait(60) == 128 + number
        assert ("so it ends here" in process.stderr.read()) == (wait == "time.sleep")


ADAPTIVE = """
import bombyx, distributed
class One(bombyx.Spider):
    start_urls = [{url!r}]
    def parse(self, response): return {{"a": 1}}
if __name__ == "__main__":
    with distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None, processes=True) as cluster:
        cluster.adapt(minimum=0, maximum=1, interval="100ms")
        raise SystemExit(bombyx.run_spider(One(), cluster=cluster.scheduler_address, output="-").exit_code)
"""


def test_an_adaptive_cluster_with_no_workers_starts_one(serve):
    need_module("distributed")
    site = serve({"/": Reply(wait=1.5)})  # longer than the cluster waits before it retires an idle worker
    Path("adaptive.py").write_text(ADAPTIVE.format(url=site.url))
    done = subprocess.run([sys.executable, "adaptive.py"], capture_output=True, text=True, timeout=100)
    assert (done.returncode, done.stdout, len(site.hits)) == (0, '{"a":1}\n', 1), done.stderr
