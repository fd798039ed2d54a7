"""The hooks and `meta` keys by which a spider overrules the engine for one run or one request."""

import datetime
from collections import Counter, OrderedDict
from zoneinfo import ZoneInfo

from helpers import Doing, Titles, collect, titles
from server import Reply, page, redirect, tree

from bombyx import Request, meta_keys, run_spider


class Stopping(Titles):
    def parse(self, response):
        self.stop("enough")
        yield from super().parse(response)


class Limited(Titles):
    def configure(self, config):
        return config.replace(max_pages=config.max_pages + 1)


def test_stop_keeps_the_page_in_hand_and_leaves_the_rest_queued(serve, mode):
    report = run_spider(Stopping(f"{serve(tree(9)).url}/0"), **mode)
    assert (report.reason, report.ok, report.items, report.pending) == ("enough", False, 1, 3)


def test_configure_has_the_last_word(serve):
    assert run_spider(Limited(f"{serve(tree(9)).url}/0"), max_pages=1).pages == 2


def test_a_request_may_ignore_robots_txt_but_its_redirect_does_not(serve):
    site = serve({"/robots.txt": "User-agent: *\nDisallow: /", "/a": page("a", "/b"), "/r": redirect("/b")})
    starts = [Request(site.url + path, meta={meta_keys.IGNORE_ROBOTS: True}) for path in ("/a", "/r")]
    assert titles(Titles(*starts))[1] == ["a"]
    assert set(site.targets) == {"/a", "/r"}


def test_a_request_may_fill_the_jar_or_do_without_it(serve):
    site = serve({"/off": Reply(headers={"Set-Cookie": "off=1"}), "*": ""})

    async def parse(spider, response):
        await spider.fetch(Request(f"{site.url}/off", meta={meta_keys.NO_COOKIE_JAR: True}))
        last = await spider.fetch(Request(f"{site.url}/in/b", meta={meta_keys.SENT_COOKIES: ""}))
        return {"sent": last.meta[meta_keys.SENT_COOKIES]}

    start = Request(f"{site.url}/a", meta={meta_keys.SET_COOKIES: ["all=1; Path=/", "in=1; Path=/in"]})
    assert collect(Doing(parse, start))[1] == [{"sent": "in=1; all=1"}]
    assert [hit.headers.get("cookie") for hit in site.hits] == ["all=1", None, "in=1; all=1"]


def test_mappings_and_time_zones_are_stored_as_what_they_are(serve):
    moment = datetime.datetime(2026, 1, 2, tzinfo=ZoneInfo("Europe/Oslo"))
    meta = {"counts": Counter("aab"), "ordered": OrderedDict(b=1), "moment": moment}
    spider = Doing(
        lambda _, response: {"meta": repr(response.meta)}, Request(serve({"/": ""}).url, meta=meta)
    )
    assert collect(spider, job="job")[1] == [{"meta": repr(meta)}]
