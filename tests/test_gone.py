"""Gone means looked for: a history keeps the rows that a crawl had no chance to find."""

import random
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from helpers import ROOT, Doing, rows
from server import Reply

from bombyx import CallbackPipeline, ConfigError, Request, run_spider

FAILS = None


@pytest.fixture
def night(serve):
    """Crawls a site given as {path: "rows and /links"}. Returns the keys that are gone."""
    site = serve()

    def parse(_, response):
        for word in response.text.split():
            yield Request(site.url + word) if word.startswith("/") else {"sku": word}

    def crawl(pages, **more):
        site.routes = {path: Reply("", 500) if text is FAILS else Reply(text) for path, text in pages.items()}
        settings = {"key": "sku", "history": "h", "changes": "c.json", "max_failures": 10, "max_drop": 1}
        crawl.report = run_spider(Doing(parse, site.url + "/"), retries=0, patience=0, **settings | more)
        assert crawl.report.ok
        return sorted(row["key"] for row in rows("c.json") if row["change"] == "gone")

    return crawl


def shop(numbers):
    return {"/": " ".join(["home", *(f"/p{n}" for n in numbers)])} | {f"/p{n}": f"p{n}" for n in numbers}


def test_the_rows_of_failed_pages_are_not_gone_and_not_new_when_they_return(night):
    night(shop(range(200)))
    assert night(shop(range(200)) | {f"/p{n}": FAILS for n in (3, 50, 51, 199)}) == []
    assert "keeps 4 rows" in night.report.hints["kept"]
    assert (night(shop(range(200))), night.report.new, night.report.hints) == ([], 0, {})


def test_the_rows_beyond_a_depth_limit_are_not_gone(night):
    pages = {"/": "home old /a /b", "/a": "a /c", "/b": "b", "/c": "c"}
    night(pages)
    assert night(pages | {"/": "home /a /b"}, max_depth=0) == ["old"]
    assert night(pages | {"/": "home /a"}, max_depth=1) == ["b"]
    assert night(pages | {"/": "home /a", "/a": "a"}) == ["c"]


def test_beside_a_page_that_fails_every_night_rows_are_still_gone(night):
    night(shop(range(9)))
    for last in (8, 7, 6):
        assert night(shop(range(last)) | {"/p0": FAILS}) == [f"p{last}"]
    assert night(shop([*range(5), 9]) | {"/p0": FAILS}) == ["p5"]
    assert night(shop([*range(1, 5), 9])) == ["p0"]


def test_the_pages_behind_a_failed_one_are_kept_whichever_of_them_fails_next(night):
    pages = {"/": "a /2", "/2": "b /3", "/3": "c /4 /d", "/4": "e", "/d": "d"}
    night(pages)
    for failing in ("/2", "/2", "/3", "/", "/4"):
        assert night(pages | {failing: FAILS}, min_items=0) == []
    assert (night.report.new, night(pages | {"/3": "c"})) == (0, ["d", "e"])


def test_a_page_that_is_not_found_is_gone_and_one_that_robots_txt_forbids_is_not(night):
    night(pages := shop(range(3)))
    del pages["/p1"]
    assert night(pages | {"/robots.txt": "User-agent: *\nDisallow: /p2"}) == ["p1"]


def test_a_row_that_was_pushed_on_to_a_failed_page_of_a_list_is_not_gone(night):
    night({"/": "a b /2", "/2": "c d /3", "/3": "e"})
    assert night({"/": "new a /2", "/2": FAILS}) == []
    assert (night({"/": "new a /2", "/2": "b c /3", "/3": "d"}), night.report.new) == (["e"], 0)


def test_a_list_whose_cursors_are_new_each_night_keeps_the_rows_behind_a_failure(night):
    night({"/": "a /x1", "/x1": "b /x2", "/x2": "c /x3", "/x3": "d"})
    for c in "yz":
        assert night({"/": f"a /{c}1", f"/{c}1": f"b /{c}2", f"/{c}2": FAILS}) == []
    assert night({"/": "a /w1", "/w1": "b /w2", "/w2": "c"}) == ["d"]


def test_the_rows_behind_a_cursor_that_does_not_move_are_not_gone(serve):
    def parse(_, response):
        yield {"sku": response.request.data}
        if cursor := response.json()["next"]:
            yield Request(site.url, data=cursor)

    site = serve({"/": lambda hit: {"next": cursors.get(hit.body.decode())}})
    spider, settings = (
        Doing(parse, Request(site.url, data="a")),
        {"key": "sku", "history": "h", "max_drop": 1},
    )
    cursors = {"a": "b", "b": "c", "c": "d"}
    assert run_spider(spider, **settings).new == 4
    cursors["b"] = "b"
    report = run_spider(spider, max_failures=1, **settings)
    assert (report.ok, report.failed_requests, report.gone) == (True, 1, 0)


def test_a_row_that_a_pipeline_fails_is_not_gone(night):
    night({"/": "a b c /2", "/2": "d e"})
    failing = [CallbackPipeline(lambda item, _: item if item["sku"] != "b" else 1 / 0)]
    for gone in (["e"], []):
        assert night({"/": "a b c /2", "/2": "d"}, item_pipelines=failing) == gone


def test_the_pages_of_a_resumed_crawl_are_known(night):
    pages = {"/": "a /2", "/2": "b c d /3", "/3": "e"}
    for more in ({"max_items": 2}, {}):
        night(pages | {"/3": FAILS}, job="job", **more)
    night(pages, job="job", retry_failed=True)
    for _ in range(2):
        assert night(pages | {"/2": FAILS}) == []


def test_a_history_of_format_1_knows_no_pages_so_a_failure_keeps_all_its_rows(night):
    shutil.copy(ROOT / "tests/fixtures/history-1", "h")
    before = Path("h").read_bytes()
    with pytest.raises(ConfigError, match="with the key sku"):
        night({}, key="other")
    assert Path("h").read_bytes() == before
    assert night({"/": "a /2", "/2": FAILS}) == []
    assert night({"/": "a /2", "/2": "b c"}) == ["d"]
    with closing(sqlite3.connect("h")) as db:
        assert db.execute("PRAGMA user_version").fetchall() == [(2,)]


def test_on_any_site_whatever_fails_a_row_is_gone_only_if_it_is_and_in_the_end_always(night):
    rng = random.Random(1)
    links = {f"/{n or ''}": [f"/{rng.randrange(1, 25)}" for _ in range(3)] for n in range(25)}
    stock = {path: {f"r{rng.randrange(90)}" for _ in range(3)} for path in links}

    def crawl(failing=(), **more):
        pages = {path: " ".join([*sorted(stock[path]), *links[path]]) for path in links}
        return night(pages | dict.fromkeys(failing, FAILS), min_items=0, **more)

    crawl()
    first, sold, gone = {row["key"] for row in rows("c.json")}, [], []
    for _ in range(15):
        sold.append(rng.choice(sorted(first - set(sold))))
        stock = {path: skus - set(sold) for path, skus in stock.items()}
        gone += crawl(rng.sample(sorted(links), 4), max_depth=rng.choice([None, None, 1, 2]))
        assert (set(gone) <= set(sold), night.report.new) == (True, 0)
    assert gone
    assert sorted(gone + crawl()) == sorted(sold)
