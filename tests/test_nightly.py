"""The nightly job: keys, history, changes and the alarm."""

import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from helpers import BOMBYX, ROOT, SLOWNESS, Doing, Titles, bombyx, collect, rows, running
from hypothesis import given, settings
from hypothesis import strategies as st
from killing import dies_at
from server import Reply, Site, page, tree
from test_exports import export

from bombyx import CallbackPipeline, ConfigError, RunConfig, run_spider
from bombyx.demo import PracticeSite
from bombyx.testing import run_offline


def night(prices, *more, output=None, **settings):
    items = [{"sku": sku, "price": price} for sku, price in prices.items()]
    settings = {"key": "sku", "history": "h", "changes": "c.json", **settings}
    return export([*items, *more], *filter(None, [output]), **settings)


def counts(report):
    return report.new, report.changed, report.unchanged, report.gone


def changes(path="c.json"):
    return sorted((row["change"], row["key"]) for row in rows(path))


def test_a_second_row_with_a_key_is_dropped_and_one_without_fails_alone():
    good = [{"k": 7}, {"k": 0}, {"k": False}, {"k": "a", "n": 1}]
    items = [*good, {"k": "7"}, {"k": "a", "n": 2}, {"n": 1}, {"k": None}, {"k": ""}, "bare"]
    report = export(items, "o.jsonl", key="k")
    assert (rows("o.jsonl"), report.items, report.dropped) == (good, 4, 2)
    assert [failure.item for failure in report.failures] == items[6:]
    assert "has no 'k'" in report.failures[0].message


@given(
    st.lists(
        st.fixed_dictionaries({}, optional={"k": st.sampled_from([1, "1", "a", 0, None, [2]])}), max_size=6
    )
)
@settings(max_examples=25)
def test_property_keys_are_the_same_in_bulk_as_one_by_one(items):
    def run(*pipelines):
        spider = Doing(lambda *_: items, site.url)
        report, found = collect(spider, key="k", item_pipelines=pipelines, obey_robots=False)
        return found, report.items, report.dropped, report.failed_items

    with closing(Site({"/": ""})) as site:
        assert run() == run(CallbackPipeline(lambda item, _: item))


def test_keys_of_several_fields_are_remembered_across_resumes(monkeypatch):
    monkeypatch.setattr("bombyx.job.job._KEY_BYTES", 500)
    items = [{"a": n % 10, "b": n % 7} for n in range(200)]
    for limit in (5, 40, None):
        report = export(items, "o.jsonl", key=["a", "b"], job="job", max_items=limit)
    assert (rows("o.jsonl"), report.dropped) == (items[:70], 130)
    with pytest.raises(ConfigError, match="same key"):
        export(items, "o.jsonl", key="a", job="job")


def test_a_pipeline_may_make_the_key():
    upper = CallbackPipeline(lambda item, _: {"k": item["name"].upper()})
    export([{"name": "a"}, {"name": "A"}], "o.jsonl", key="k", item_pipelines=[upper])
    assert rows("o.jsonl") == [{"k": "A"}]


def shop(prices, price_class="price"):
    """A page for each product, which answers 304 while it is unchanged."""

    def product(hit):
        body = f'<h1>{hit.path[1:]}</h1><p class="{price_class}">{prices[hit.path[1:]]}</p>'
        tag = f'"{hash(body)}"'
        return (
            Reply("", 304) if hit.headers.get("if-none-match") == tag else Reply(body, headers={"ETag": tag})
        )

    return {"/": page("", *prices), "*": product}


SHOP = """
import os
from bombyx import Spider

class Shop(Spider):
    start_urls = [os.environ["SITE"]]

    def parse(self, response):
        return response.follow_css("a", callback=self.product)

    def product(self, response):
        return {"sku": response.text_from("h1"), "price": response.text_from(".price")}
"""


def run_shop(site, *flags):
    Path("shop.py").write_text(SHOP)
    nightly = ["--key=sku", "--history={name}.history", "--changes=c.json", "-oo.csv", "--report=r.json"]
    return bombyx("run", "shop.py", *nightly, *flags, env={**os.environ, "SITE": site.url})


def test_three_nights_report_exactly_the_edits_and_an_unchanged_page_costs_a_304(serve):
    prices = {f"p{n}": str(n) for n in range(20)}
    site, cached = serve(shop(prices)), ["--cache=cache", "--cache-max-age=0"]
    assert run_shop(site, *cached).returncode == 0
    assert changes() == sorted(("new", sku) for sku in prices)
    prices |= {"p1": "99", "extra": "5"}
    del prices["p2"]
    site.routes = shop(prices)
    assert "1 new, 1 changed, 18 unchanged, 1 gone" in run_shop(site, *cached).stderr
    assert sorted(rows("c.json"), key=str) == [
        {
            "change": "changed",
            "key": "p1",
            "item": {"sku": "p1", "price": "99"},
            "before": {"sku": "p1", "price": "1"},
        },
        {"change": "gone", "key": "p2", "item": None, "before": {"sku": "p2", "price": "2"}},
        {"change": "new", "key": "extra", "item": {"sku": "extra", "price": "5"}, "before": None},
    ]
    assert rows("r.json")["statuses"]["304"] == 18
    site.routes = shop(prices := prices | {"p2": "2", "p1": "1"})
    assert run_shop(site, *cached).returncode == 0
    assert changes() == [("changed", "p1"), ("new", "p2")]
    assert {row["sku"]: row["price"] for row in rows("o.csv")} == prices


def test_a_redesign_that_empties_a_field_exits_1_with_nothing_gone_until_it_is_accepted(serve):
    prices = {f"p{n}": str(n) for n in range(20)}
    run_shop(site := serve(shop(prices)))
    before = Path("shop.history").read_bytes()
    del prices["p0"]
    site.routes = shop(prices, "cost")
    done = run_shop(site)
    said = " ".join(done.stderr.split())
    assert (done.returncode, rows("r.json")["gone"], Path("shop.history").read_bytes()) == (1, 0, before)
    assert "'price' was filled in 100% of items, and now in 0%" in said
    assert "stopped matching: .price" in said
    assert ({change for change, _ in changes()}, os.path.exists("o.csv.last-good")) == ({"new"}, True)
    assert "Nothing was written to c.json" in said
    site.log.clear()
    assert bombyx("resume", "--max-drop=1", env={**os.environ, "SITE": site.url}).returncode == 0
    assert (changes()[19:], site.log, os.path.exists("o.csv.last-good")) == ([("gone", "p0")], [], False)


@pytest.mark.parametrize(("left", "ok"), [(70, True), (69, False)])
def test_the_alarm_sounds_when_the_items_fall_by_more_than_max_drop(left, ok):
    night(dict.fromkeys(range(100), 1))
    report = night(dict.fromkeys(range(left), 1))
    assert (report.ok, report.gone, len(rows("c.json")) if ok else 0) == (ok, 30 * ok, 30 * ok)
    assert ok or "fell from 100 to 69" in report.problems[0]


@pytest.mark.parametrize(
    ("before", "after", "ok"), [(20, 0, False), (100, 71, True), (100, 69, False), (3, 0, True)]
)
def test_the_alarm_weighs_a_field_against_its_own_fill_rate(before, after, ok):
    night({n: 1 if n < before else None for n in range(100)})
    assert night({n: 1 if n < after else None for n in range(100)}).ok == ok


@pytest.mark.parametrize("bad", [{"max_items": 9}, {"min_items": 99}, {"job": "job", "min_items": 99}])
def test_the_changes_of_a_night_that_is_bad_or_unfinished_come_on_the_next(bad):
    night(dict.fromkeys("abcdefghij", 1))
    tonight = dict.fromkeys("abcdefghik", 1) | {"a": 2}
    assert (night(tonight, **bad).gone, ("changed", "a") in changes()) == (0, "max_items" in bad)
    assert counts(night(tonight)) == (1, 1, 8, 1)
    assert changes() == [("changed", "a"), ("gone", "j"), ("new", "k")]
    assert (counts(night(tonight)), changes()) == ((0, 0, 10, 0), [])


def test_a_steady_fall_sounds_the_alarm_until_it_is_accepted():
    def rows_fall_to(count, **more):
        return night(dict.fromkeys(range(count), 1), **more)

    assert [rows_fall_to(count).ok for count in (1000, 750, 562, 562)] == [True, True, False, False]
    assert "fell from 1,000 to 560 over the last 2 crawls" in rows_fall_to(560, job="job").problems[0]
    assert rows_fall_to(560, job="job", max_drop=1).gone == 190
    assert [rows_fall_to(count).ok for count in (560, 420, 315)] == [True, True, False]


def test_the_alarm_forgets_a_peak_after_seven_ok_crawls():
    counts = [100, *[75] * 6, 60, 75, 60]
    assert [count for count in counts if not night(dict.fromkeys(range(count), 1)).ok] == [60]


@pytest.mark.parametrize(("filled", "ok"), [((200, 150, 112), False), ((22, 16, 13), True)])
def test_a_field_that_fades_sounds_the_alarm_and_a_rare_ones_lucky_night_does_not(filled, ok):
    nights = [night({n: 1 if n < count else None for n in range(200)}).ok for count in filled]
    assert nights == [True, True, ok]


def test_an_ignored_field_stays_in_the_row_and_is_no_change():
    def at(time, price):
        items = [{"sku": "a", "price": 1, "at": time}, {"sku": "b", "price": price, "at": time}]
        return counts(night({}, *items, output="o.json", ignore_changes="at"))

    assert [at(1, 1), at(2, 1), at(3, 2)] == [(2, 0, 0, 0), (0, 0, 2, 0), (0, 1, 1, 0)]
    assert ([row["at"] for row in rows("o.json")], rows("c.json")[0]["item"]["at"]) == ([3, 3], 3)
    assert "--ignore-changes" in bombyx("run", "--help").stdout


def test_the_order_of_fields_is_no_change_and_a_key_may_be_several():
    settings = {"key": ["a", "b"], "history": "h", "max_drop": 1}
    export([{"a": 1, "b": "x", "c": {"p": 1, "q": 2}}, {"a": 2, "b": "x"}], **settings)
    report = export([{"c": {"q": 2, "p": 1}, "b": "x", "a": 1}], changes="c.jsonl", **settings)
    assert (counts(report), changes("c.jsonl")) == ((0, 0, 1, 1), [("gone", [2, "x"])])


def test_nothing_is_gone_if_an_output_fails_at_the_end():
    night({"a": 1, "b": 1})
    wide = {"sku": "c"} | {f"f{n}": 1 for n in range(2100)}
    report = export([wide], "o.sqlite", key="sku", history="h", changes="c.json", max_drop=1)
    assert (report.ok, changes()) == (False, [("new", "a"), ("new", "b")])
    assert counts(night({"a": 1, "b": 1})) == (0, 0, 2, 0)


def test_the_history_does_not_move_on_past_changes_whose_reader_has_left(serve):
    flags = ["--key=url", "--history=h", "--changes=-"]
    with running(*BOMBYX, "scrape", serve({"/": ""}).url, *flags, stdout=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.wait() == 1
    with closing(sqlite3.connect("h")) as db:
        assert db.execute("SELECT * FROM item").fetchall() == []


def test_history_works_the_same_in_every_mode(serve, mode):
    site = serve(tree(40))
    for size, expected in ((40, (40, 0, 0, 0)), (35, (0, 0, 35, 5))):
        site.routes = tree(size)
        assert counts(run_spider(Titles(f"{site.url}/0"), key="title", history="h", **mode)) == expected


def test_a_spiders_offline_test_leaves_its_history_alone():
    spider = Titles("http://a.test/")
    spider.config = RunConfig(key="title", history="h", changes="c.json")
    assert (run_offline(spider, {"http://a.test/": page("a")}).items, os.listdir()) == ([{"title": "a"}], [])


def test_a_history_that_does_not_fit_is_refused_untouched(serve):
    night({"a": 1})
    night({"a": 2, "b": 1}, job="old", max_items=1)
    night({"a": 3})
    shutil.copy("h", "newer")
    with closing(sqlite3.connect("newer")) as db:
        db.execute("PRAGMA user_version = 3")
    before = Path("h").read_bytes()
    for message, more in {
        "with the key sku": {"key": "price"},
        "history needs a key": {"key": ()},
        "changes needs a history": {"history": None},
        "a later crawl has moved it on": {"job": "old"},
        "with a history": {"job": "old", "history": None, "changes": None},
        "cannot be both": {"history": "c.json"},
        "not a Bombyx history": {"history": "old"},
        "Upgrade Bombyx": {"history": "newer"},
    }.items():
        with pytest.raises(ConfigError, match=message):
            night({"a": 4}, **more)
    with pytest.raises(ConfigError, match="of the spider 'doing'"):
        run_spider(Titles(serve().url), key="sku", history="h")
    assert Path("h").read_bytes() == before


@pytest.mark.timeout(600 * SLOWNESS)
def test_a_death_at_each_step_leaves_the_changes_and_the_history_right(serve):
    site = serve(tree(10))
    command = [
        "scrape",
        f"{site.url}/0",
        "--each=h1",
        "--field=title=",
        "--follow=a",
        "--key=title",
        "--history=h",
    ]
    spider, nightly = Titles(f"{site.url}/0"), {"key": "title", "history": "h"}
    spider.name = "scrape"
    assert run_spider(spider, **nightly).ok
    shutil.copy("h", "first")
    site.routes, step, has_died = tree(8) | {"/7": page("seven")}, 0, True
    command += ["--changes=c.jsonl", "--job=job", f"-o{os.devnull}"]
    while has_died:
        for name in ("job", "job-wal", "c.jsonl"):
            Path(name).unlink(missing_ok=True)
        shutil.copy("first", "h")
        has_died = dies_at(step := step + 1, *command)
        assert run_spider(spider, **nightly, changes="c.jsonl", job="job", output=os.devnull).ok
        assert changes("c.jsonl") == [("gone", "7"), ("gone", "8"), ("gone", "9"), ("new", "seven")]
        with closing(sqlite3.connect("h")) as db:
            assert sorted(key for (key,) in db.execute("SELECT key FROM item")) == [*"0123456", "seven"]
    assert step > 8


@pytest.mark.parametrize(
    "path", sorted((ROOT / "tests/fixtures").glob("history-*")), ids=lambda path: path.name
)
def test_a_history_of_every_format_version_still_works(path):
    """See fixtures/README.md."""
    shutil.copy(path, "h")
    assert "'price' was filled" in night(dict.fromkeys("abcd")).problems[0]
    assert counts(night({"a": 1, "b": 5, "c": 3, "e": 1})) == (1, 1, 2, 1)
    assert rows("c.json")[-1] == {
        "change": "gone",
        "key": "d",
        "item": None,
        "before": {"sku": "d", "price": 4},
    }


def test_the_example_for_cron_is_silent_unless_something_is_wrong():
    with PracticeSite() as site:
        command = ["run", ROOT / "examples/nightly.py", f"-asite={site.url}", "--quiet"]
        done = bombyx(*command)
        assert (done.returncode, done.stderr, len(rows("products.csv"))) == (0, "", 120)
        assert len(rows(*Path("changes").iterdir())) == 120
        assert "needs a look" in bombyx(*command, "--max-pages=1").stderr
