"""Each way of doing a thing gives what the usual way gives."""

import asyncio
import collections
import contextlib
import json
import os
import re
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import IS_WINDOWS, SLOWNESS, Doing, Titles, collect, posix_only, reasons, rows, titles
from server import Reply, page, redirect, tree

from bombyx import (
    CallbackPipeline,
    ConfigError,
    CsvPipeline,
    ItemPipeline,
    Output,
    Request,
    RunConfig,
    SpiderError,
    crawl,
    run_spider,
    stream,
)


class Shouting(CsvPipeline):
    async def process_item(self, item, spider):
        return await super().process_item({"title": item["title"] + "!"}, spider)


class Uploading(CsvPipeline):
    async def close(self, spider):
        await super().close(spider)
        self.uploaded = rows(self.path)


class Buffering(CsvPipeline):
    waiting = ()

    def process_item(self, item, spider):
        self.waiting += (item,)

    async def flush(self):
        waiting, self.waiting = self.waiting, ()
        for item in waiting:
            await super().process_item(item)


@pytest.mark.parametrize("subclass", [Shouting, Uploading, Buffering])
def test_a_subclass_of_a_file_pipeline_resumes_with_every_row_once(serve, subclass):
    spider = Titles(f"{serve(tree(100)).url}/0")
    for limit in (90, None):
        pipeline = subclass("out.csv")
        assert run_spider(spider, job="job", item_pipelines=[pipeline], max_pages=limit).ok
    assert sorted(int(row["title"].rstrip("!")) for row in rows("out.csv")) == list(range(100))
    assert getattr(pipeline, "uploaded", rows("out.csv")) == rows("out.csv")


def test_a_file_pipeline_inside_another_may_not_erase_the_earlier_runs_rows(serve):
    class Wrapper:
        def __init__(self):
            inner = CsvPipeline("out.csv")
            self.open, self.process_item, self.close = inner.open, inner.process_item, inner.close

    spider = Titles(f"{serve(tree(20)).url}/0")
    assert run_spider(spider, job="job", item_pipelines=[Wrapper()], max_pages=10).ok
    assert "would erase" in run_spider(spider, job="job", item_pipelines=[Wrapper()]).problems[0]
    assert len(rows("out.csv")) == 10


class Table(Output):
    """It fails after saving a batch of its second run, as if the answer to its commit were lost."""

    def __init__(self):
        self.saved, self.last, self.endings = [], {}, []

    def open(self, job):
        self.job = job
        return self.last.get(job, 0)

    def write(self, batch):
        self.saved += [item["title"] for item in batch.items]
        self.last[self.job] = batch.number
        if len(self.endings) == 1:
            raise OSError("connection lost")

    def close(self, ok):
        self.endings.append(ok)


class AsyncTable(Table):
    async def write(self, batch):
        super().write(batch)


@pytest.mark.parametrize("kind", [Table, AsyncTable])
def test_a_users_own_output_gets_each_row_once(serve, kind):
    table, spider = kind(), Titles(f"{serve(tree(60)).url}/0")
    reports = [run_spider(spider, job="job", output=table, max_pages=limit) for limit in (20, 40, None)]
    assert [report.ok for report in reports] == table.endings == [True, False, True]
    assert reports[1].problems == [f"cannot write {kind.__name__}: OSError: connection lost"]
    assert sorted(map(int, table.saved)) == list(range(60))


@pytest.mark.parametrize("gateway_redirects", [False, True])
def test_pages_fetched_through_a_gateway_are_not_one_page(serve, gateway_redirects):
    def rendered(hit):
        return page(json.loads(hit.body)["url"])

    gateway = serve({"/render": redirect("/v2", 307) if gateway_redirects else rendered, "/v2": rendered})

    class Through:
        def process_request(self, request, spider):
            return Request(f"{gateway.url}/render", json={"url": request.url})

    pages = [f"{gateway.url}/page/{n}" for n in range(20)]
    assert titles(Titles(*pages), middlewares=[Through()], obey_robots=False)[1] == sorted(pages)


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
async def test_the_item_that_a_streams_reader_was_saving_comes_again(serve, error):
    spider, saved = Titles(f"{serve(tree(30)).url}/0"), []
    with contextlib.suppress(error):
        async with contextlib.aclosing(stream(spider, job="job")) as items:
            async for item in items:
                if len(saved) == 10:
                    raise error
                saved.append(item)
    saved += [item async for item in stream(spider, job="job")]
    assert sorted(int(item["title"]) for item in saved) == list(range(30))


def cancelled(*_):
    raise asyncio.CancelledError


@pytest.mark.parametrize("raises", [cancelled, lambda *_: pytest.fail("no"), lambda *_: sys.exit(0)])
def test_what_is_no_exception_still_fails_its_request_or_item_or_hook(serve, raises):
    site = serve({"/": ""})
    assert reasons(collect(Doing(raises, site.url))[0]) == ["callback"]
    assert reasons(collect(Titles(Request(f"{site.url}/404", errback=raises)))[0]) == ["errback"]
    assert reasons(collect(Titles(site.url), item_pipelines=[CallbackPipeline(raises)])[0]) == ["pipeline"]
    middleware = type("Raising", (), {"process_request": raises})()
    assert reasons(collect(Titles(site.url), middlewares=[middleware])[0]) == ["middleware"]
    for hook in ("open", "start_requests", "close"):
        with pytest.raises(SpiderError, match=hook):
            run_spider(type("Hooked", (Titles,), {hook: raises})(site.url))


@pytest.mark.parametrize("way", ["follow", "fetch", "download"])
def test_a_host_that_rations_requests_gives_every_file_by_any_way(serve, way):
    served = collections.Counter()

    def rationed(hit):
        served[window := hit.at // (0.5 * SLOWNESS)] += 1
        return Reply(page("file"), 200 if served[window] <= 20 else 429)

    site = serve({"/": page("", *(f"/{n}" for n in range(96))), "*": rationed})

    async def parse(spider, response):
        links = response.follow_css("a", callback=lambda file: {"got": True})
        if way == "download":
            return [{"got": bool(file.path)} for file in await spider.download(links, "files")]
        return (
            [{"got": True} for _ in await asyncio.gather(*map(spider.fetch, links))]
            if way == "fetch"
            else links
        )

    report, items = collect(Doing(parse, site.url), retries=1)
    assert (report.ok, items) == (True, [{"got": True}] * 96)
    assert max(served.values()) > 20


Selection = collections.namedtuple("Selection", "size colour")


class Choosing(Titles):
    def parse(self, response):
        chosen = {"mine": Selection("S", "red"), "texts": response.xpath("//h1/text()")}
        return response.follow("/next", callback=self.check, cb_kwargs=chosen)

    def check(self, response, mine, texts):
        return {"size": mine.size, "texts": texts}


def test_a_named_tuple_arrives_as_itself_whatever_its_name(serve):
    assert collect(Choosing(serve({"*": page("x")}).url), job="job")[1] == [{"size": "S", "texts": ["x"]}]


class Parent(Titles):
    def parse(self, response):
        with subprocess.Popen([sys.executable, "-c", "import time; time.sleep(200)"]) as child:
            child.terminate()
            return {"status": child.wait()}


def test_a_callback_in_a_worker_can_end_its_own_subprocess(serve):
    assert collect(Parent(serve({"/": ""}).url), workers=2)[1] == [{"status": 1 if IS_WINDOWS else -15}]


async def test_two_crawls_side_by_side_may_not_share_a_pipeline(serve):
    class Base(Titles):
        config = RunConfig(item_pipelines=[ItemPipeline()])

    first, second = serve({"/": Reply(wait=0.2)}), serve({"/": ""})
    ran, refused = await asyncio.gather(
        crawl(Base(first.url)), crawl(Base(second.url)), return_exceptions=True
    )
    assert (ran.ok, type(refused), second.log) == (True, ConfigError, [])
    assert (await crawl(Base(second.url))).ok


def test_a_subclasss_config_overrides_only_what_it_sets(serve):
    seen, site = [], serve({"/": page("x")})

    class Base(Titles):
        config = RunConfig(
            item_pipelines=[CallbackPipeline(lambda item, _: seen.append(item))], user_agent="a"
        )

    class Gentle(Base):
        config = RunConfig(delay=0.01, user_agent="b")

    assert run_spider(Gentle(site.url)).ok
    assert (seen, site.hit("/").headers["user-agent"]) == ([{"title": "x"}], "b")


def test_no_statement_needs_an_sqlite_newer_than_3_31(serve, monkeypatch):
    statements, connect = [], sqlite3.connect

    def traced(*arguments, **options):
        (db := connect(*arguments, **options)).set_trace_callback(statements.append)
        return db

    monkeypatch.setattr(sqlite3, "connect", traced)
    spider = Titles(Request(f"{serve(tree(9)).url}/0", dont_filter=True))
    for job in ("first", "second"):
        assert run_spider(spider, job=job, cache="cache", output="o.sqlite").ok
    assert any("ON CONFLICT" in statement for statement in statements)
    newer = re.compile(r"sqlite_schema|ON CONFLICT DO|RETURNING|DROP COLUMN|\bIIF\(|\bSTRICT\b|->>", re.I)
    assert list(filter(newer.search, statements)) == []


@posix_only
def test_where_fsync_leaves_bytes_in_the_drive_outputs_are_synced_fully(serve, monkeypatch):
    import fcntl

    synced = set()
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(
        fcntl, "fcntl", lambda fd, _: synced.add(Path(os.readlink(f"/proc/self/fd/{fd}")).name)
    )
    monkeypatch.setattr(os, "fsync", lambda _: pytest.fail("plain fsync"))
    assert run_spider(Titles(serve({"/": ""}).url), job="job", output=["o.jsonl", "o.csv", "o.sqlite"]).ok
    assert {"o.jsonl", "o.csv", "o.sqlite", Path.cwd().name} <= synced
