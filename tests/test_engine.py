"""The engine's behaviour. A test that takes `mode` runs in one process, in child processes and on Dask."""

import asyncio
import dataclasses
import datetime
import decimal
import enum
import gc
import itertools
import logging
import os
import random
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import pydantic
import pytest
from helpers import IS_WINDOWS, SLOWNESS, Doing, Titles, collect, posix_only, reasons, rows, titles
from server import Reply, in_turn, page, redirect, tree

from bombyx import (
    BombyxError,
    CallbackPipeline,
    ConfigError,
    HttpError,
    Request,
    Response,
    Retry,
    SkipNonHtmlMiddleware,
    SkipRequest,
    SpiderError,
    StopCrawl,
    UserAgentMiddleware,
    crawl,
    run_spider,
    stream,
)


def test_a_site_is_crawled_once_to_every_format(serve, mode):
    site = serve(tree(200))
    report = run_spider(Titles(f"{site.url}/0"), output=["o.jsonl", "o.csv", "o.xml"], **mode)
    assert (report.ok, report.reason, report.pages, report.items, len(site.hits)) == (
        True,
        "finished",
        200,
        200,
        200,
    )
    for output in ("o.jsonl", "o.csv", "o.xml"):
        assert sorted(int(row["title"]) for row in rows(output)) == list(range(200))


class Shapes(Titles):
    def parse(self, response):
        names = ("plain", "coroutine", "generator", "nothing")
        return [response.follow(f"/{name}", callback=getattr(self, name)) for name in names] + [
            response.follow("/function", callback=top_level, cb_kwargs={"word": "function"})
        ]

    def plain(self, response):
        return {"title": "plain"}

    async def coroutine(self, response):
        return [{"title": "coroutine"}, [{"title": "nested"}]]

    async def generator(self, response):
        item = {}
        for item["title"] in ("first", "second"):
            yield item
        yield None

    def nothing(self, response):
        pass


def top_level(response, word):
    yield {"title": word}


def test_callbacks_take_any_shape_and_items_are_copied_at_the_yield(serve, mode):
    _, found = titles(Shapes(serve({"*": ""}).url), **mode)
    assert found == ["coroutine", "first", "function", "nested", "plain", "second"]


class Colour(enum.Enum):
    RED = 1


@dataclasses.dataclass(frozen=True)
class Point:
    x: int


class Model(pydantic.BaseModel):
    day: datetime.date


def carried():
    return {
        "values": [
            (1, 2),
            {3},
            {4: b"\xff"},
            2**80,
            decimal.Decimal("1.0"),
            "\ud800",
            Path("a"),
            float("inf"),
        ],
        "times": [datetime.datetime(2026, 1, 2, tzinfo=datetime.UTC), datetime.timedelta(1, 2, 3)],
        "records": [Colour.RED, Point(1), Model(day=datetime.date(2026, 1, 2))],
    }


class Carrier(Titles):
    def parse(self, response):
        values = carried()
        yield response.follow("/next", callback=self.check, meta=values, cb_kwargs=values)
        values["values"].clear()

    def check(self, response, **values):
        return {"same": repr(values) == repr(response.meta) == repr(carried())}


def test_meta_and_cb_kwargs_are_copied_with_their_types(serve, mode):
    assert collect(Carrier(serve({"*": ""}).url), job="job", **mode)[1] == [{"same": True}]


class Closing(Titles):
    def parse(self, response):
        lock = threading.Lock()
        yield response.follow(
            "/next", callback=lambda r: {"same": r.meta["lock"] is lock}, meta={"lock": lock}
        )


def test_closures_and_live_objects_work_without_a_job(serve):
    site = serve({"/": "", "/next": in_turn(Reply("", 500), "")})
    assert collect(Closing(site.url))[1] == [{"same": True}]


def test_closures_with_a_job_or_workers_point_to_cb_kwargs(serve, mode):
    report, _ = collect(Closing(serve({"*": ""}).url), **(mode or {"job": "job"}))
    assert "SpiderError" in report.failures[0].message
    assert "cb_kwargs" in report.failures[0].message


class Breaking(Titles):
    def parse(self, response):
        yield from super().parse(response)
        if response.text_from("h1") == "bad":
            yield {}["key"]


def test_a_callback_that_raises_contributes_nothing(serve, mode):
    site = serve({"/": page("good", "/bad"), "/bad": page("bad", "/never")})
    report, found = titles(Breaking(site.url), **mode)
    (failure,) = report.failures
    assert (found, set(site.targets), report.exit_code) == (["good"], {"/", "/bad"}, 1)
    assert (failure.url, failure.reason) == (f"{site.url}/bad", "callback")
    assert failure.message.startswith("KeyError: 'key' (test_engine.py:")
    assert '{}["key"]' in failure.traceback
    assert "harvest" not in failure.traceback
    assert collect(Breaking(site.url), max_failures=1, **mode)[0].ok
    with pytest.raises(SpiderError, match="KeyError"):
        run_spider(Breaking(site.url), fail_fast=True, **mode)


def test_a_trial_run_shows_an_error_that_came_just_before_its_limit(serve):
    site = serve({"/": page("good", "/bad", *"abcdef"), "/bad": page("bad"), "*": page("good")})
    assert reasons(collect(Breaking(site.url), max_items=3, concurrency=1)[0]) == ["callback"]


def test_a_callback_that_lets_a_cancellation_out_fails_alone(serve):
    async def parse(*_):
        raise asyncio.CancelledError

    assert reasons(collect(Doing(parse, serve({"/": ""}).url))[0]) == ["callback"]


def test_too_few_items_is_not_ok(serve):
    report, _ = collect(Titles(serve({"/": ""}).url), min_items=2)
    assert (report.ok, report.problems) == (False, ["min_items is 2, and the crawl has 1"])


@pytest.mark.parametrize("seed", range(4))
def test_property_the_frontier_goes_by_priority_then_fifo(serve, seed, monkeypatch):
    monkeypatch.setattr(
        "bombyx.engine.coordinator.schedule.queue._IN_MEMORY_ENTRIES", 100
    )  # so that most wait on disk
    rng, sites = random.Random(seed), [serve({"*": ""}) for _ in range(seed + 1)]
    children = {n: [] for n in range(900)}
    for n in range(1, 900):
        children[rng.randrange(n) if n > 600 else 0].append((n, rng.choice([0, 0, 0, 1, -1, 5])))
    visited = []

    def parse(_, response):
        visited.append(number := int(response.url.rpartition("/")[2]))
        return [
            Request(f"{sites[n % len(sites)].url}/{n}", priority=priority) for n, priority in children[number]
        ]

    collect(
        Doing(parse, f"{sites[0].url}/0", allowed_domains=["127.0.0.1"]), concurrency=1, obey_robots=False
    )
    queue, expected = [(0, 0)], []
    while queue:
        queue.sort(key=lambda pair: -pair[1])
        expected.append(number := queue.pop(0)[0])
        queue += children[number]
    assert visited == expected


def test_start_requests_are_read_lazily(serve):
    site, read = serve({"*": ""}), itertools.count()
    spider = Titles()
    spider.starts = (f"{site.url}/{n}" for n in read)
    report = run_spider(spider, max_pages=20)
    assert (report.ok, report.reason, report.pages, len(site.hits)) == (True, "max_pages", 20, 20)
    assert next(read) < 1000


class Hooked(Titles):
    async def open(self):
        self.word = (await self.fetch(f"{self.starts[0]}/word")).text
        Path("events").write_text(f"open {os.getpid()}\n")

    async def start_requests(self):
        yield self.starts[0]

    async def parse(self, response):
        details = await asyncio.gather(*(self.fetch(response.follow("/detail")) for _ in range(3)))
        self.log.warning("fetched", count=len(details))
        try:
            await self.fetch(response.follow("/gone"))
        except HttpError as error:
            yield {"word": self.word, "details": [detail.text for detail in details], "status": error.status}

    def close(self):
        with open("events", "a") as events:
            events.write(f"close {os.getpid()}\n")


def test_hooks_run_once_and_fetch_works_with_one_slot(serve, mode, caplog):
    site = serve({"/": "", "/word": "w", "/detail": in_turn(Reply("", 503), "d")})
    _, items = collect(Hooked(site.url), concurrency=1, concurrency_per_host=1, **mode)
    assert items == [{"word": "w", "details": ["d"] * 3, "status": 404}]
    assert Path("events").read_text() == f"open {os.getpid()}\nclose {os.getpid()}\n"
    assert max(hit.concurrent for hit in site.log) == 1
    assert [record.fields for record in caplog.records] == [{"spider": "hooked", "count": 3}]


def test_a_middleware_may_fetch_with_one_slot(serve):
    site = serve({"/": page("in"), "/token": "t"})

    class Token:
        async def process_request(self, request, spider):
            if not request.url.endswith("/token"):
                request.headers["X-Token"] = (await spider.fetch(f"{site.url}/token")).text

    assert titles(Titles(site.url), middlewares=[Token()], concurrency=1, delay=0.01, max_seconds=5)[1] == [
        "in"
    ]
    assert site.hit("/").headers["x-token"] == "t"


def test_a_pipeline_may_fetch(serve):
    site = serve({"/": "", "/extra": "more"})

    async def enrich(item, spider):
        with pytest.raises(HttpError, match="private address"):
            await spider.fetch(serve(host="127.0.0.2").url)
        return {"extra": (await spider.fetch(f"{site.url}/extra")).text}

    items = collect(Titles(site.url), item_pipelines=[CallbackPipeline(enrich)], concurrency=1, delay=0.05)[1]
    assert items == [{"extra": "more"}]


@pytest.mark.parametrize("hook", ["open", "start_requests", "close"])
def test_a_failing_spider_hook_raises_with_its_line(serve, hook):
    spider = Titles(serve({"/": ""}).url)
    setattr(spider, hook, lambda: 1 / 0)
    with pytest.raises(SpiderError, match=rf"{hook}\(\) failed: ZeroDivisionError.*test_engine.py"):
        run_spider(spider)


class Picky(Titles):
    def parse(self, response):
        yield {"title": response.text, "retried": response.request.retry_times}
        if response.text == "captcha":
            raise Retry("a captcha", delay=0)
        if response.text == "stop":
            raise StopCrawl("banned")

    def heard(self, failure):
        yield {
            "title": f"{failure.reason} {failure.status} {failure.request.meta['n']} {failure.response.text}"
        }


def test_retry_refuses_an_answer_and_counts_against_retries(serve, mode):
    site = serve({"/ok": in_turn("captcha", "captcha", "fine"), "/never": "captcha"})
    report, items = collect(Picky(f"{site.url}/ok", f"{site.url}/never"), retries=2, **mode)
    assert (items, report.retries) == ([{"title": "fine", "retried": 2}], 4)
    assert report.failures[0].message == "a captcha (tried 3 times)"


def test_stop_crawl_stops_resumably(serve, mode):
    site = serve({"/": in_turn("stop", "fine")})
    report, items = collect(Picky(site.url), job="job", **mode)
    assert (report.ok, report.reason, report.pending, items) == (False, "banned", 1, [])
    report, found = titles(Picky(site.url), job="job", **mode)
    assert (report.ok, found) == (True, ["fine"])


class WithErrback(Picky):
    def start_requests(self):
        yield Request(f"{self.starts[0]}/403", errback=self.heard, meta={"n": 1})
        yield Request(f"{self.starts[0]}/500", allow_status=[500])


def test_errback_and_allow_status(serve, mode):
    site = serve({"/403": Reply("no", 403), "/500": Reply("allowed", 500)})
    report, found = titles(WithErrback(site.url), **mode)
    assert (found, reasons(report), len(site.hits)) == (["allowed", "http_403 403 1 no"], ["http_403"], 2)


class Meddler:
    async def process_request(self, request, spider):
        if request.url.endswith("/canned"):
            return Response(request.url, body=b"<h1>canned</h1>")
        if request.url.endswith("/unwanted"):
            raise SkipRequest("unwanted")
        return request.replace(request.url.replace("/old", "/new")).with_header("X-Meddled", "1")

    def process_response(self, response, spider):
        return response.request.replace(response.urljoin("/other")) if response.status == 418 else None

    def process_error(self, error, request, spider):
        return Response(request.url, body=f"<h1>{error.reason}</h1>".encode())


def test_middlewares_change_replace_and_skip(serve, mode):
    links = ["/canned", "/unwanted", "/old", "/teapot", "/loop", "/data"]
    routes = {
        "/": page("home", *links),
        "/teapot": Reply("", 418),
        "/loop": redirect("/loop"),
        "/data": {"a": 1},
    }
    site = serve(routes | {"/new": page("new"), "/other": page("other")})
    chain = [UserAgentMiddleware(["one", "two"]), SkipNonHtmlMiddleware(), Meddler()]
    report, found = titles(Titles(site.url), middlewares=chain, **mode)
    assert found == ["canned", "home", "new", "other", "redirect_loop"]
    assert report.skipped == {"unwanted": 1, "non_html": 1}
    assert {(hit.headers["x-meddled"], hit.headers["user-agent"]) for hit in site.log} == {
        ("1", "one"),
        ("1", "two"),
    }


def test_allow_non_html_gets_past_the_filter(serve):
    request = Request(serve({"/": {"a": 1}}).url).with_allow_non_html()
    assert collect(Doing(lambda _, r: r.json(), request), middlewares=[SkipNonHtmlMiddleware()])[1] == [
        {"a": 1}
    ]


class Tens(Titles):
    def parse(self, response):
        yield [{"title": f"{response.text_from('h1')}-{n}"} for n in range(10)]
        yield response.follow_css("a")


@pytest.mark.parametrize(
    ("limit", "items"), [({"max_items": 25}, 25), ({"max_pages": 7}, 70), ({"max_depth": 1}, 40)], ids=str
)
def test_a_limit_is_exact_and_the_job_goes_on_when_it_is_raised(serve, mode, limit, items):
    site = serve(tree(40))
    settings = {"job": "job", "output": ["o.jsonl", "o.csv"], **mode}
    for _ in range(2):
        assert run_spider(Tens(f"{site.url}/0"), **settings, **limit).ok
        assert len(rows("o.jsonl")) == len(rows("o.csv")) == items
    report = run_spider(Tens(f"{site.url}/0"), **settings)
    assert (report.finished, report.items, report.skipped) == (True, 400, {"duplicate": 40})
    assert len(rows("o.csv")) == len({row["title"] for row in rows("o.jsonl")}) == len(rows("o.jsonl")) == 400


def test_max_items_counts_what_passes_the_pipelines(serve):
    assert len(collect(Tens(serve(tree(40)).url), max_items=13)[1]) == 13


def test_max_seconds_stops_an_endless_crawl(serve):
    report, _ = collect(Titles(serve(tree(10**9)).url), max_seconds=0.3)
    assert (report.ok, report.reason, report.finished) == (True, "max_seconds", False)


class Health(Titles):
    def parse(self, response):
        response.json_ld()
        yield {"title": response.text_from("h1"), "price": response.text_from(".prize"), "zero": 0}
        yield response.follow_css("a")


def test_the_health_check(serve, mode):
    site = serve({"/": page("x", "/bare"), "/bare": '<script type="application/ld+json">{oops</script>'})
    report, _ = collect(Health(site.url), **mode)
    assert (report.fields, report.unreadable) == ({"title": 1, "price": 0, "zero": 2}, {"json_ld": 1})
    assert report.unmatched_selectors == {
        ".prize": f"test_engine.py:{Health.parse.__code__.co_firstlineno + 2}"
    }


def test_like_failures_are_one_log_line(serve, caplog):
    site = serve({"*": Reply("", 403)})
    with caplog.at_level(logging.WARNING):
        report = run_spider(Titles(*(f"{site.url}/{n}" for n in range(10_000))))
    assert len(report.failures) == report.failure_groups[0].count == 10_000
    assert [record.event for record in caplog.records] == ["failed", "crawl not ok: 10,000 requests failed"]
    assert "count=10000" in caplog.text


def test_a_slow_pipeline_slows_the_crawl(serve):
    site, leads = serve(tree(300, fan=300)), []

    async def slow(item, _):
        leads.append(len(site.hits) - len(leads))
        await asyncio.sleep(0.002)

    collect(Titles(f"{site.url}/0"), item_pipelines=[CallbackPipeline(slow)], concurrency=10)
    assert max(leads) <= 10


async def test_crawls_run_beside_each_other_and_run_spider_says_to_await(serve):
    spider = Titles(f"{serve(tree(30)).url}/0")
    assert [report.pages for report in await asyncio.gather(crawl(spider), crawl(spider))] == [30, 30]
    with pytest.raises(ConfigError, match="await crawl"):
        run_spider(spider)


async def test_stream_gives_every_item_and_raises_if_the_crawl_was_not_ok(serve, mode):
    site, items = serve({"/": page("good", "/bad"), "/bad": page("bad")}), []
    with pytest.raises(BombyxError, match=r"1 request failed.*KeyError"):
        async for item in stream(Breaking(site.url), **mode):
            items.append(item)
    assert items == [{"title": "good"}]


async def test_a_stream_that_is_left_or_limited_resumes_with_each_item_once(serve):
    spider, seen = Tens(f"{serve(tree(300)).url}/0"), []
    items = stream(spider, job="job")
    seen += [await anext(items) for _ in range(15)]
    await items.aclose()
    seen.pop()  # the reader did not come back for the next, so this one comes again
    seen += [item async for item in stream(spider, job="job", max_items=2500)]
    assert len(seen) == 2500
    seen += [item async for item in stream(spider, job="job")]
    assert len(seen) == len({item["title"] for item in seen}) == 3000


def resources():
    gc.collect()
    sockets = [link for fd in Path("/proc/self/fd").iterdir() if fd.exists() and (link := os.readlink(fd))]
    return (
        len(asyncio.all_tasks()),
        len(os.listdir("/proc/self/task")),
        len(sockets),
        os.listdir(tempfile.gettempdir()),
    )


@pytest.mark.parametrize("how", ["cancel", "break"])
@posix_only
async def test_leaving_early_closes_the_files_and_leaks_nothing(serve, how, tmp_path, monkeypatch):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    site = serve(tree(10**9))
    await crawl(Titles(site.url), max_pages=1)  # wreq keeps one pair of sockets for each event loop
    await asyncio.sleep(0.3)
    before = resources()
    if how == "cancel":
        task = asyncio.create_task(crawl(Titles(site.url), output="o.xml"))
        while len(site.hits) < 50:
            await asyncio.sleep(0.01)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        del task
    else:
        async for _ in stream(Titles(site.url), output="o.xml"):
            break
    deadline = time.monotonic() + 10
    while (
        any(now > then for now, then in zip(resources(), before, strict=True)) and time.monotonic() < deadline
    ):
        await asyncio.sleep(0.05)
    assert all(now <= then for now, then in zip(resources(), before, strict=True))
    assert rows("o.xml")


def test_a_program_that_ends_in_the_middle_of_a_stream_ends_cleanly(serve):
    script = f"""
import asyncio, bombyx
class Endless(bombyx.Spider):
    start_urls = ["{serve(tree(10**9)).url}"]
    def parse(self, response):
        return [{{"a": 1}}, response.follow_links()]
async def main():
    async for item in bombyx.stream(Endless(), output="o.xml", job="job"):
        break
asyncio.run(main())
"""
    strict = ["-Werror", *["-Wignore:unclosed <socket.socket"] * IS_WINDOWS]  # conftest.py says why
    done = subprocess.run(
        [sys.executable, *strict, "-c", script], capture_output=True, text=True, timeout=30 * SLOWNESS
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert rows("o.xml")
