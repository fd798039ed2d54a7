"""Sockets, memory and time stay within their bounds, and a slow callback costs no other request anything."""

import json
import subprocess
import sys
import time

import pytest
from helpers import Doing, Titles, collect, posix_only, reasons
from server import Raw, Reply, free_port, page

from bombyx import Request, SkipNonHtmlMiddleware
from bombyx.net import bodies


def printed_by(script, *arguments):
    done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


WIDE = """
import asyncio, json, os, resource, sys, bombyx
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
class Wide(bombyx.Spider):
    start_urls = [f"{url}/{n}" for url in sys.argv[3:] for n in range(8)]
    def parse(self, response):
        yield {"open": len(os.listdir("/dev/fd"))}
settings = {"output": "o.jsonl", "retries": 0, "concurrency": int(sys.argv[2])}
report = getattr(bombyx, sys.argv[1])(Wide(), **settings)
report = asyncio.run(report) if sys.argv[1] == "crawl" else report
print(json.dumps([report.ok, report.pages, max(json.loads(line)["open"] for line in open("o.jsonl"))]))
"""


@posix_only
@pytest.mark.parametrize(("how", "concurrency"), [("run_spider", "64"), ("crawl", "400")])
def test_two_hundred_hosts_fit_in_256_open_files(serve, how, concurrency):
    site = serve({"*": Reply(wait=0.005)}, host=[f"127.0.0.{n}" for n in range(1, 201)], port=free_port())
    urls = [f"http://127.0.0.{n}:{site.port}" for n in range(1, 201)]
    ok, pages, most_open = printed_by(WIDE, how, concurrency, *urls)
    assert (ok, pages, most_open < 230) == (True, 1600, True)


def test_a_callback_that_blocks_makes_no_other_request_time_out(serve):
    site = serve({"/block": Reply(wait=0.05), "*": Reply("x" * 2**21, wait=0.1)})
    posts = [Request(f"{site.url}/{n}", data="pay") for n in range(4)]
    spider = Doing(lambda _, r: time.sleep(1.5) if "block" in r.url else None, f"{site.url}/block", *posts)
    report, _ = collect(spider, timeout=1, retries=0)
    assert (report.failures, report.pages, len(site.hits)) == ([], 5, 5)


def test_many_slow_callbacks_make_only_a_silent_site_time_out(serve):
    site = serve(
        {"/silent": Raw(then="stall"), "*": lambda hit: Reply("x" * 2**20, wait=0.01 * len(hit.path))}
    )
    posts = [Request(f"{site.url}/{'n' * n}", data="pay") for n in range(7)]
    report, _ = collect(
        Doing(lambda *_: time.sleep(0.2), f"{site.url}/silent", *posts), timeout=0.6, retries=0
    )
    assert (reasons(report), report.pages) == (["timeout"], 7)


HOLDING = """
import asyncio, json, re, sys, bombyx
class Holding(bombyx.Spider):
    start_urls = [f"{sys.argv[1]}/{n}" for n in range(24)]
    all_here = asyncio.Barrier(24)
    async def parse(self, response):
        await self.all_here.wait()
        yield {"html": response.looks_like_html}
report = bombyx.run_spider(Holding(), concurrency_per_host=64)
print(json.dumps([report.items, int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])]))
"""


@posix_only
def test_large_bodies_take_bounded_memory_even_while_callbacks_wait_for_each_other(serve):
    reply = Raw(b"HTTP/1.0 200 OK\r\nContent-Length: 16000000\r\n\r\n" + bytes(16_000_000))
    items, peak_kb = printed_by(HOLDING, serve({"*": reply}).url)
    assert (items, peak_kb < 250_000) == (24, True)


def test_a_body_that_was_kept_on_disk_reads_like_any_other(serve, monkeypatch):
    monkeypatch.setattr(bodies, "MEMORY_FOR_BODIES", 6400)
    site = serve({"/": page("é" * 99_999), "/json": list(range(999))})

    async def parse(spider, response):
        other = await spider.fetch(f"{site.url}/json")
        return {"title": response.text_from("h1"), "json": other.json(), "size": len(response.body)}

    size = len(page("é" * 99_999).encode())
    assert collect(Doing(parse, site.url))[1] == [
        {"title": "é" * 99_999, "json": list(range(999)), "size": size}
    ]


def test_a_body_that_will_be_skipped_is_not_read(serve):
    head = b"HTTP/1.1 200 OK\r\nContent-Type: application/octet-stream\r\nContent-Length: %d\r\n\r\n"
    mislabelled = Reply("<html>" + " " * 999_999 + "<h1>end", headers={"Content-Type": "text/plain"})
    site = serve(
        {"/page": mislabelled, "*": lambda hit: Raw(head % int(hit.path[1:]) + bytes(99_999), "stall")}
    )
    starts = [site.url + path for path in ("/page", "/1000000", "/50000000", "/900000000")]
    report, items = collect(Titles(*starts), middlewares=[SkipNonHtmlMiddleware()], retries=0, timeout=5)
    assert (report.skipped, items) == ({"non_html": 3}, [{"title": "end"}])
