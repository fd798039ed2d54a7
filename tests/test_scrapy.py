"""What a Scrapy spider gains on Bombyx, how its project's settings are read, and what is refused."""

import asyncio
import base64
import dataclasses
import io
import json
import os
import random
import subprocess
import sys
import time
import urllib.parse
from pathlib import Path

import pytest
import scrapy
import scrapy_spiders
from helpers import (
    BOMBYX,
    IS_WINDOWS,
    KILLED,
    ROOT,
    SLOWNESS,
    assert_balanced,
    bombyx,
    multiset,
    program,
    reasons,
    rows,
    running,
    wait_until,
)
from hypothesis import given
from hypothesis import strategies as st
from scrapy import signals
from scrapy_site import ROUTES
from scrapy_spiders import Base, Closing, Crawling, Links, Listening, Loading, Mapped, Piped, Sharing, Shop
from server import Reply, in_turn, page, redirect

from bombyx import BombyxError, ConfigError, Spider, SpiderError, run_spider, stream
from bombyx.scrapy_adapter import scraper, shortcuts
from bombyx.scrapy_adapter.spider import ScrapySpider

pytestmark = pytest.mark.filterwarnings("ignore::scrapy.exceptions.ScrapyDeprecationWarning")


def variant(base=Loading, **attributes):
    return type("Variant", (base,), {"name": "variant", **attributes})


def too_deep(count):
    """The oldest Scrapy keeps no count of the links that are beyond its depth limit."""
    return {"depth": count} if scrapy.version_info >= (2, 14) else {}


def run(spider_class, site, **settings):
    report = run_spider(ScrapySpider(spider_class, site=site.url), **settings)
    assert_balanced(report)
    return report


@pytest.fixture
def site(serve):
    return serve(ROUTES)


# Walls

BOT_CHECK = "<title>One moment</title><p>Verify you are human</p>"
WALLS = {
    "login": lambda hit: redirect(f"/login?next={hit.path}"),
    "home": lambda hit: redirect("/"),
    "sorry": lambda hit: redirect("/sorry"),
    "403": lambda hit: Reply("No", 403),
    "404": lambda hit: Reply("No", 404),
    "500": lambda hit: Reply("No", 500),
    "empty": lambda hit: "<title>Busy</title>",
    "bot check": lambda hit: BOT_CHECK,
}
NAMES = sorted(f"Member {number} " + "of long standing " * 9 for number in range(60))


def walled(serve, wall, seconds):
    """A site that serves 20 of its 60 members, and then shows a wall for `site.seconds`."""
    served, since = [], []

    def member(hit):
        if len(served) >= 20:
            since.append(time.monotonic())
            if since[-1] < since[0] + site.seconds:
                return WALLS[wall](hit)
        served.append(hit)
        return f"<p>{NAMES[int(hit.path.rpartition('/')[2])]}</p>"

    home = "".join(f"<a href=/member/{number}>member</a>" for number in range(60))
    # Bare text would be a member's name with the lxml for Windows, whose older libxml2 puts it in a <p>.
    site = serve({"/": home, "/login": "<form><input type=password>", "/sorry": "<h1>Sorry", "*": member})
    site.seconds = seconds * SLOWNESS
    return site


def members(**settings):
    feeds = {"FEEDS": {"out.jsonl": {"format": "jsonl"}}, "RETRY_TIMES": 1, "ROBOTSTXT_OBEY": False}
    return variant(scrapy_spiders.Members, custom_settings=feeds | settings)


def names():
    return sorted(row["name"] or "" for row in rows("out.jsonl"))


@pytest.mark.parametrize(
    ("wall", "settings"),
    [
        *((wall, {}) for wall in WALLS),
        ("empty", {"KEEPS_EMPTY": True}),
        ("403", {"HTTPCACHE_ENABLED": True}),
    ],
)
def test_a_wall_that_lifts_loses_no_row(wall, settings, serve):
    report = run(members(**settings), walled(serve, wall, 0.8))
    assert (report.ok, names()) == (True, NAMES)


@pytest.mark.parametrize("wall", WALLS)
def test_a_wall_for_good_is_not_ok_and_a_resume_gives_every_row(wall, serve):
    site = walled(serve, wall, 1000)
    report = run(members(), site, job="job", patience=0.1)
    assert (report.ok, report.items, report.reason) == (False, 20, "wall")
    site.seconds = 0
    assert (run(members(), site, job="job").ok, names()) == (True, NAMES)


def test_a_wall_for_good_is_exit_status_1_with_workers_too(serve):
    site, target = walled(serve, "empty", 1000), f"{ROOT}/tests/scrapy_spiders.py:Members"
    flags = ["-a", f"site={site.url}", "-s", "KEEPS_EMPTY=1", "-O", "out.jsonl", "--patience=0.1"]
    assert (bombyx("run", target, *flags, "--workers=2").returncode, len(names())) == (1, 20)


def test_an_item_that_has_passed_a_pipeline_does_not_pass_again_after_a_wall(serve):
    spider = members(KEEPS_EMPTY=True, ITEM_PIPELINES={Writing: 1})
    report = run(spider, walled(serve, "empty", 0.8))
    assert len(Path("own.txt").read_text().split()) == 60
    assert (report.ok, set(reasons(report))) == (False, {"blank"})


def withholding(serve, *replies):
    """Three of its members give these replies in turn. A polite crawl meets a short ban so: too few for a wall."""
    site = walled(serve, "empty", 0)
    for number in (30, 31, 32):
        site.routes[f"/member/{number}"] = in_turn(*replies, f"<p>{NAMES[number]}</p>")
    return site


@pytest.mark.parametrize("is_ban", [True, False])
def test_a_few_blanks_whose_items_have_passed_a_pipeline_fail_if_their_pages_come_back(serve, is_ban):
    later = [f"<title>Busy</title><!-- a token that changes: {'x' * 30} -->"] * (not is_ban)
    site = withholding(serve, "<title>Busy</title>", *later)
    report = run(members(KEEPS_EMPTY=True, ITEM_PIPELINES={Writing: 1}), site, concurrency=1)
    assert (report.ok, reasons(report)) == (not is_ban, ["blank"] * 3 * is_ban)
    assert (len(Path("own.txt").read_text().split()), len(names())) == (60, 60 - 3 * is_ban)


def test_a_blank_is_asked_again_of_the_site_and_not_of_scrapys_cache(serve):
    report = run(members(HTTPCACHE_ENABLED=True), withholding(serve, Reply("No", 403)), concurrency=1)
    assert (report.ok, names()) == (True, NAMES)


def test_files_behind_a_wall_that_lifts_are_all_saved(serve):
    site = walled(serve, "404", 0.8)

    def parse(self, response):
        if not response.meta["depth"]:
            yield from response.follow_all(f"/member/{number}" for number in range(20))
        elif response.url.endswith("/19"):
            yield from ({"file_urls": [response.urljoin(str(number))]} for number in range(20, 60))
        else:
            yield {"name": response.css("p::text").get()}

    assert run(variant(scrapy_spiders.Filing, parse=parse), site, concurrency=1).ok
    assert len(list(Path("files/full").iterdir())) == 40


# The ways in

PROJECT = {
    "scrapy.cfg": "[settings]\ndefault = store.settings",
    "store/__init__.py": "",
    "titles/notes.txt": "a folder that has the spider's name",
    "store/settings.py": """
SPIDER_MODULES = ["store.spiders"]
ITEM_PIPELINES = {"store.parts.Shout": 1}
FEEDS = {"%(name)s-%(tag)s.csv": {"format": "csv", "fields": ["tag", "title"], "overwrite": True}}
LOG_LEVEL = "INFO"
UNPICKLABLE = lambda: "read again"
""",
    "store/parts.py": """
class Shout:
    def process_item(self, item, spider=None):
        return {**item, "title": item["title"].upper()}
""",
    "store/spiders/__init__.py": "",
    "store/spiders/titles.py": """
import scrapy
import store.parts
from twisted.internet import reactor

class Titles(scrapy.Spider):
    name = "titles"

    def start_requests(self):
        yield scrapy.Request(self.url)

    def parse(self, response):
        assert self.settings["UNPICKLABLE"]() == "read again"
        self.logger.error("my own line")
        yield {"title": response.css("h1::text").get(), "tag": self.tag}
""",
}


@pytest.fixture
def project():
    for name, text in PROJECT.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def test_a_cron_line_has_scrapys_meaning(project, site):
    line = [
        "run",
        "titles",
        "-a",
        f"url={site.url}/",
        "-a",
        "tag=7",
        "-s",
        "USER_AGENT=cron",
        "-s",
        "FEEDS={}",
    ]
    Path("out.csv").write_bytes(b"earlier\r\n")
    assert bombyx(*line, "-o", "out.csv", "-o", "out.sqlite", "-L", "ERROR").returncode == 0
    assert Path("out.csv").read_bytes() == b"earlier\r\ntitle,tag\r\nHOME,7\r\n"
    assert Path("out.sqlite").exists()
    done = bombyx(*line, "-O", "out.csv:jsonl", "--logfile", "log")
    assert Path("out.csv").read_text() == '{"title": "HOME", "tag": "7"}\n'
    assert {hit.headers["user-agent"] for hit in site.log} == {"cron"}
    for text in ("[titles] ERROR: my own line", "'log_count/ERROR': 1", "'finish_reason': 'finished'"):
        assert (text in Path("log").read_text(), text in done.stderr) == (True, False)


def test_list_and_check_load_every_spider(project):
    Path("store/spiders/far.py").write_text(
        "import scrapy\nclass Far(scrapy.Spider):\n name = 'far'\n custom_settings = {'SCHEDULER': 'far.Queue'}"
    )
    assert bombyx("list").stdout == "far\ntitles\n"
    Path("store/spiders/broken.py").write_text("import no_such_module")
    done = bombyx("check")
    assert done.returncode == 1
    assert done.stdout.splitlines() == [
        "store.spiders.broken: it cannot be imported: ModuleNotFoundError(\"No module named 'no_such_module'\")",
        "far: the Scrapy setting SCHEDULER is far.Queue, but Bombyx keeps the queue",
        "1 of 2 spiders can run.",
    ]


def test_the_command_runs_a_projects_spider_by_name_or_by_file(project, site):
    arguments = ["-a", f"url={site.url}/", "-a", "tag=007"]
    done = bombyx("run", "titles", *arguments, "--workers=2")
    assert done.returncode == 0, done.stderr
    assert Path("titles-007.csv").read_text().split() == ["tag,title", "007,HOME"]
    done = bombyx("run", "titles.py", *arguments, "-o", "own.json", cwd="store/spiders")
    assert rows("store/spiders/own.json") == [{"title": "HOME", "tag": "007"}], done.stderr
    done = bombyx("run", "title")
    assert done.returncode == 2
    assert "Did you mean 'titles'?" in done.stderr


def test_python_takes_a_class_or_an_instance(site):
    async def streamed(spider):
        return [item async for item in stream(spider)]

    fixed = variant(scrapy.Spider, start_urls=[site.url], parse=lambda self, response: {"ok": True})
    run_loop = asyncio.run
    if IS_WINDOWS:
        with pytest.raises(ConfigError, match=r"winloop\.run in place of asyncio\.run"):
            asyncio.run(streamed(fixed))
        from winloop import run as run_loop
    assert run_loop(streamed(fixed)) == [{"ok": True}]
    assert len(run_loop(streamed(Crawling(site.url)))) == 6


def test_other_crawls_do_not_import_scrapy():
    code = "import sys, bombyx.api, bombyx.cli.loading; sys.exit('scrapy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_spider_runs_on_a_cluster(site, cluster):
    assert run(Piped, site, cluster=cluster.address, output="out.json").items == 4


# Resuming, and the report


@pytest.mark.parametrize("spider", [Piped, Crawling])
def test_a_resumed_crawl_gives_the_same_rows_with_items_in_meta_and_cb_kwargs(spider, site):
    run(spider, site, output="whole.jsonl")
    for limit in ({"max_pages": 1}, {"max_items": 1}, {}):
        report = run(spider, site, output="parts.jsonl", job="job", **limit)
        assert report.finished == (not limit)
    assert multiset(rows("parts.jsonl")) == multiset(rows("whole.jsonl"))


class Writing:
    def open_spider(self, spider=None):
        self.file = Path("own.txt").open("w")  # noqa: SIM115

    def process_item(self, item, spider=None):
        self.file.write("row\n")
        return item

    def close_spider(self, spider=None):
        self.file.close()


def test_a_resume_that_would_replace_a_pipelines_file_is_refused(site):
    spider = variant(custom_settings={"ITEM_PIPELINES": {Writing: 1}})
    run(spider, site, job="job", max_items=1)
    written = Path("own.txt").read_text()
    with pytest.raises(ConfigError, match=r"Writing\.open_spider replaces a file"):
        run(spider, site, job="job")
    assert Path("own.txt").read_text() == written != ""


def test_a_resume_that_loses_an_attribute_is_never_ok(site):
    spider = variant(scrapy_spiders.Remembering, paths=["/a", "/b"])
    assert not run(spider, site, job="job", max_pages=1).problems
    for _ in range(2):
        report = run(spider, site, job="job")
        assert (report.ok, report.pages, "'heard' began anew" in report.problems[0]) == (False, 2, True)


@pytest.mark.parametrize("owner", [lambda spider: spider, type], ids=["self", "class"])
def test_a_page_counter_goes_on_after_a_resume(serve, owner):
    def parse(self, response):
        yield {"page": int(response.text), "is_first": self.is_first}
        self.is_first = False
        if self.page < self.last:
            owner(self).page += 1
            yield response.follow(f"/{self.page}")

    site = serve({"*": lambda hit: hit.path[1:]})
    spider = variant(scrapy.Spider, start_urls=[f"{site.url}/1"], parse=parse, page=1, last=5, is_first=True)
    for pages in (2, 4):
        run(spider, site, job="job", output="out.jsonl", max_pages=pages)
    spider.page, spider.last = 1, 9  # as in a new process, after an edit
    report = run(spider, site, job="job", output="out.jsonl")
    assert (report.ok, report.finished, report.counters) == (True, True, {})
    assert rows("out.jsonl") == [{"page": page, "is_first": page == 1} for page in range(1, 10)]


def shop(hit):
    number = int(hit.path[1:])
    links = [0, number // 2, *range(3 * number + 1, min(3 * number + 4, 300))]
    card = f'<article class=product data-id="{number}"><h3><a>tie</a></h3><p class=price>1</article>'
    return Reply(card * 2 + "".join(f'<a href="{link}">on</a>' for link in links), wait=0.02)


@pytest.mark.parametrize("workers", [1, 2])
def test_killed_over_and_over_the_shop_spider_writes_each_row_once(workers, serve, request):
    site, rng, kills = serve({"*": shop}), random.Random(workers), 0
    run_spider(ScrapySpider(Shop, url=f"{site.url}/0"), output="whole.csv", concurrency_per_host=64)
    assert len(rows("whole.csv")) == 600
    target = f"{ROOT}/tests/scrapy_spiders.py:Shop"
    while kills < request.config.getoption("kills") // 5:
        folder, status = f"after-{kills}", None
        flags = [
            f"--job={folder}/job",
            "-o",
            f"{folder}/o.csv",
            "-o",
            f"{folder}/o.jsonl",
            f"--workers={workers}",
        ]
        while status != 0:
            enough = len(site.log) + rng.randrange(60, 280)  # short of the end, so each folder has a kill
            with running(*BOMBYX, "run", target, "-a", f"url={site.url}/0", *flags) as process:
                wait_until(lambda: len(site.log) >= enough or process.poll() is not None, 60)  # noqa: B023
                time.sleep(rng.uniform(0, 0.1))
                process.kill()
                status = process.wait()
            assert status in (0, KILLED)
            kills += status == KILLED
        assert multiset(rows(f"{folder}/o.csv")) == multiset(rows("whole.csv"))
        assert sorted(row["id"] for row in rows(f"{folder}/o.jsonl")) == sorted(map(str, [*range(300)] * 2))


def test_what_is_left_out_is_counted_and_remembering_links_changes_nothing(site, monkeypatch):
    def counts(spider):
        report = run(spider, site, output="out.json")
        return report.pages, report.skipped, multiset(rows("out.json"))

    with_shortcut = [counts(Links), counts(Crawling)]
    assert with_shortcut[0][1] == {"duplicate": 12, "offsite": 2}
    assert with_shortcut[1][1] == too_deep(4)
    monkeypatch.setattr(scraper, "_is_plain", lambda request: False)
    without = [counts(Links), counts(Crawling)]
    assert without == with_shortcut


PIECES = st.sampled_from([*"/?#;:.@\\ \t%é[", "//", "..", "../", "./", "a", "b.html", "http:", "x=1"])


@given(st.sampled_from(["http://h", "https://h:1/", "http://h/a/", "ftp://h/", ""]), *[st.lists(PIECES)] * 2)
def test_a_remembered_join_equals_the_plain_one(start, rest, link):
    def outcome(join):
        try:
            return join(start + "".join(rest), "".join(link))
        except ValueError:
            return None

    assert outcome(shortcuts.urljoin) == outcome(urllib.parse.urljoin)


@pytest.mark.parametrize(
    ("path", "reason"),
    [("/status/404", "http_404"), ("/to/302/status/404", "start_redirect"), ("/away", "offsite")],
)
def test_a_start_url_that_gives_no_page_fails_the_crawl(path, reason, site):
    report = run(variant(Links, start_requests=lambda self: [scrapy.Request(site.url + path)]), site)
    assert (report.ok, reasons(report)) == (False, [reason])


def test_a_dead_link_is_missing_and_a_callbacks_error_reaches_no_errback(site):
    def parse(self, response):
        yield response.follow("/status/404")
        yield response.follow("/item/1", lambda response: 1 / 0, errback=lambda failure: [{"heard": True}])

    report = run(variant(parse=parse), site)
    assert (report.missing_count, reasons(report), report.items) == (1, ["callback"], 0)


def test_failures_run_again_with_all_their_retries(serve):
    site = serve({"/": in_turn(*[Reply("", 500)] * 3, "fine")})
    spider = variant(Links, custom_settings={"RETRY_TIMES": 1})
    assert reasons(run(spider, site, job="job")) == ["http_500"]
    assert run(spider, site, job="job", retry_failed=True).items == 1


def test_close_spider_keeps_the_pages_items_and_the_crawl_is_not_ok(site):
    report = run(Closing, site)
    assert (report.items, report.reason, report.ok) == (1, "enough", False)


def test_a_limit_of_the_projects_lets_the_pages_in_hand_finish_and_is_ok(site):
    settings = {"CLOSESPIDER_ITEMCOUNT": 1, "CONCURRENT_REQUESTS": 1, "MARK": 0}
    report = run_spider(spider := ScrapySpider(variant(Listening, custom_settings=settings), site=site.url))
    assert (report.items, report.reason, report.ok) == (2, "max_items", True)
    assert spider.__wrapped__.heard[-1].startswith("closed closespider_itemcount")


def test_what_a_callback_yields_before_it_raises_stands_and_a_retry_adds_the_rest(site):
    def parse(self, response):
        yield {"n": 1}
        yield {"n": 2 / len(site.hits[1:])}

    spider = variant(Base, parse=parse)
    assert reasons(run(spider, site, job="job", output="out.jsonl")) == ["callback"]
    assert rows("out.jsonl") == [{"n": 1}]
    assert run(spider, site, job="job", output="out.jsonl", retry_failed=True).ok
    assert rows("out.jsonl") == [{"n": 1}, {"n": 2}]


class Breaking:
    """It raises in the method or handler that the setting BREAKS names."""

    @classmethod
    def from_crawler(cls, crawler):
        (self := cls()).breaks = crawler.settings["BREAKS"]
        crawler.signals.connect(self.item_scraped, signals.item_scraped)
        crawler.signals.connect(self.spider_closed, signals.spider_closed)
        return self

    def item_scraped(self):
        assert self.breaks != "item_scraped", "broken"

    def close_spider(self, spider=None):
        assert self.breaks != "close_spider", "broken"

    def spider_closed(self):
        assert self.breaks != "spider_closed", "broken"


@pytest.mark.parametrize("where", ["item_scraped", "close_spider", "spider_closed"])
def test_an_error_that_scrapy_only_logs_makes_the_crawl_not_ok(where, site):
    spider = variant(custom_settings={"ITEM_PIPELINES": {Breaking: 1}, "BREAKS": where})
    with pytest.raises(BombyxError, match=f"{where} raised .*broken"):
        raise BombyxError(run(spider, site).problems)


def test_after_an_error_in_start_the_crawl_goes_on_and_is_not_ok(site):
    async def start(self):
        yield scrapy.Request(f"{site.url}/list/0")
        raise ValueError("no more")

    with pytest.raises(SpiderError, match="no more"):
        run(variant(start=start), site, output="out.jsonl")
    assert len(rows("out.jsonl")) == 6


def test_a_second_run_with_a_finished_jobdir_takes_only_what_is_new(serve):
    links = ["/1", "/2"]
    site = serve({"/": lambda hit: page("home", *links), "*": page("page")})
    settings = {"JOBDIR": "state", "FEEDS": {"out.jsonl": {"format": "jsonl"}}}
    for more, limit in (([], 2), ([], None), (["/3"], None), (["/4"], None)):
        links += more
        assert run(variant(Links, custom_settings=settings), site, max_pages=limit).ok
    paths = [row["url"].removeprefix(site.url) for row in rows("out.jsonl")]
    assert sorted(paths) == ["/", "/", "/", "/1", "/2", "/3", "/4"]


def test_a_change_that_other_processes_or_runs_cannot_see_is_an_error(site):
    report = run_spider(spider := ScrapySpider(Sharing, site=site.url), workers=2)
    assert "several requests share" in report.failures[0].message
    assert spider.__wrapped__.crawler.stats.get_value("downloader/request_count") >= 1  # from a worker
    run(Sharing, site, job="job", max_pages=2)
    assert "several requests share" in run(Sharing, site, job="job").failures[0].message
    with pytest.raises(SpiderError, match="attribute 'heard'"):
        run(scrapy_spiders.Remembering, site, workers=2)


def test_the_files_of_many_items_are_downloaded_side_by_side(serve):
    site = serve({"/": "home", "*": Reply("file", wait=0.2)})
    parse = lambda self, response: [{"file_urls": [f"{site.url}/{n}.txt"]} for n in range(8)]  # noqa: E731
    run(variant(scrapy_spiders.Filing, parse=parse), site, output="out.json")
    assert [Path("files", row["files"][0]["path"]).read_text() for row in rows("out.json")] == ["file"] * 8
    assert max(hit.concurrent for hit in site.hits) > 1


# Settings


def test_the_projects_settings_hold_and_keywords_win(site):
    settings = {"USER_AGENT": "theirs", "DOWNLOAD_DELAY": 0.1, "RANDOMIZE_DOWNLOAD_DELAY": False}
    run(spider := variant(custom_settings=settings), site)
    assert {hit.headers["user-agent"] for hit in site.log} == {"theirs"}
    assert site.hits[-1].at - site.hits[0].at > 0.25
    site.log.clear()
    report = run(spider, site, user_agent="mine", headers={"Accept-Language": "de"}, max_depth=0, delay=0)
    assert report.skipped == too_deep(3)
    assert {(hit.headers["user-agent"], hit.headers["accept-language"]) for hit in site.log} == {
        ("mine", "de")
    }


def test_robots_txt_is_obeyed_unless_the_project_or_a_keyword_says_otherwise(site):
    def pages(settings, **keywords):
        return run(variant(scrapy_spiders.Polite, custom_settings=settings), site, **keywords).pages

    obeying = {"ROBOTSTXT_OBEY": True}
    assert [pages({}), pages(obeying)] == [2, 2]
    assert [pages({"ROBOTSTXT_OBEY": False}), pages(obeying, obey_robots=False)] == [3, 3]


@pytest.mark.parametrize(
    "settings",
    [
        {"AUTOTHROTTLE_ENABLED": True, "AUTOTHROTTLE_START_DELAY": 0.8},
        {"DOWNLOAD_SLOTS": {"127.0.0.1": {"delay": 0.1}}},
    ],
)
def test_a_slots_delays_are_kept(settings, site):
    run(variant(custom_settings=settings | {"RANDOMIZE_DOWNLOAD_DELAY": False}), site)
    assert site.hits[-1].at - site.hits[0].at > 0.25


def test_a_request_whose_proxy_is_none_goes_direct(serve, monkeypatch):
    proxy, site = serve({"*": "by proxy"}), serve({"*": "direct"})
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.setenv("no_proxy", "")

    async def start(self):
        yield scrapy.Request(f"{site.url}/usual")
        yield scrapy.Request(f"{site.url}/none", meta={"proxy": None})

    run(variant(start=start, parse=lambda self, response: None), site, obey_robots=False)
    assert [[hit.target[-4:] for hit in each.log] for each in (proxy, site)] == [["sual"], ["none"]]


def test_the_cookies_of_a_cached_response_reach_the_jar(site):
    def parse(self, response):
        yield response.follow("/echo", meta={"dont_cache": True})

    spider = variant(Base, paths=["/login?user=me"], parse=parse, custom_settings={"HTTPCACHE_ENABLED": True})
    run(spider, site), run(spider, site)
    assert [hit.headers.get("cookie") for hit in site.hits] == [None, "user=me", "user=me"]


def test_a_proxy_gets_its_password_from_a_middleware(serve):
    proxy = serve({"*": "<h1>by proxy</h1>"})

    class Proxied:
        def process_request(self, request, spider=None):
            request.meta["proxy"] = proxy.url
            request.headers["Proxy-Authorization"] = b"Basic " + base64.b64encode(b"me:p@ss")

    site = serve()
    assert run(variant(Links, custom_settings={"DOWNLOADER_MIDDLEWARES": {Proxied: 350}}), site).items == 1
    assert not site.log
    assert [hit.headers["proxy-authorization"] for hit in proxy.log] == ["Basic bWU6cEBzcw=="] * 2


def test_a_private_address_is_reached_only_if_allowed_domains_names_it(serve):
    other = serve({"*": "<h1>other</h1>"}, host="127.0.0.2")
    site = serve({"/": redirect(other.url)})
    assert run(variant(Links, allowed_domains=[]), site).skipped == {"private_address": 1}
    assert run(variant(Links, allowed_domains=["127.0.0.1", "127.0.0.2"]), site).items == 1


def test_a_sitemap_spider_reads_robots_txt_beside_a_sitemap(site):
    assert run_spider(Mapped(site.url, ["/robots.txt", "/more.xml"])).items == 2


def test_feeds_add_to_a_file_or_replace_it_as_they_say(site):
    feeds = {"added.jl": {"format": "jsonlines"}, "replaced.jl": {"format": "jsonlines", "overwrite": True}}
    for _ in range(2):
        run(variant(custom_settings={"FEEDS": feeds, "HTTPCACHE_ENABLED": True}), site)
    assert [len(Path(name).read_text().splitlines()) for name in feeds] == [12, 6]
    assert len(site.hits) == 4


def feeding(**options):
    return variant(custom_settings={"FEEDS": {"out.jsonl": {"format": "jsonl", **options}}})


def test_a_replaced_feed_stays_until_a_crawl_has_finished_ok(site):
    Path("out.jsonl").write_text("earlier")
    run(feeding(overwrite=True), site, job="job", max_items=1)
    assert Path("out.jsonl.last-good").read_text() == "earlier"
    run(feeding(overwrite=True), site, job="job")
    assert (len(rows("out.jsonl")), Path("out.jsonl.last-good").exists()) == (6, False)


def test_a_resume_spares_what_another_crawl_has_added_to_its_feed(site):
    run(feeding(), site, job="job", max_items=1)
    with open("out.jsonl", "a") as file:
        file.write('{"other": true}\n')
    before = Path("out.jsonl").read_text()
    assert not run(feeding(), site, job="job").ok
    assert Path("out.jsonl").read_text() == before
    Path("out.jsonl").rename("moved")
    assert (run(feeding(), site, job="job").ok, len(rows("out.jsonl"))) == (True, 6)


class Remote:
    """A feed storage that gets its file at the close, as those for S3 and FTP do."""

    stored = [OSError("it is down")]

    def __init__(self, uri, *, feed_options):
        pass

    def open(self, spider):
        return io.BytesIO()

    def store(self, file):
        if isinstance(self.stored[0], OSError):
            raise self.stored.pop()
        self.stored.append(file.getvalue())


def test_a_feed_that_was_not_stored_is_stored_by_a_resume(site, monkeypatch):
    settings = {"FEED_STORAGES": {"far": Remote}, "FEEDS": {"far://key:secret@/a": {"format": "json"}}}
    monkeypatch.setattr(Remote, "stored", stored := [OSError("it is down")])
    report = run(variant(custom_settings=settings), site, job="job")
    assert (report.ok, "far:///a" in report.problems[0]) == (False, True)
    stored.append(b"")
    assert run(variant(custom_settings=settings), site, job="job").ok
    assert (len(json.loads(stored[1])), len(site.hits)) == (6, 4)


def test_an_item_that_a_feed_cannot_take_fails_alone(site):
    parse = lambda self, response: [{"a": 1}, {"a": object()}, {"a": 2}]  # noqa: E731
    report = run(variant(feeding(), parse=parse), site)
    assert (reasons(report), rows("out.jsonl")) == (["output"], [{"a": 1}, {"a": 2}])


def test_a_key_applies_to_the_feeds(site):
    parse = lambda self, response: [{"a": 1}, {"a": 1}]  # noqa: E731
    run(variant(feeding(), parse=parse), site, key="a")
    assert rows("out.jsonl") == [{"a": 1}]


# scrapy-playwright


@dataclasses.dataclass
class PageMethod:
    method: str
    args: tuple
    kwargs: dict = dataclasses.field(default_factory=dict)
    result: object = None


def test_requests_for_scrapy_playwright_are_rendered(serve, monkeypatch):
    monkeypatch.setenv("BOMBYX_BROWSER", program(os.environ.get("BOMBYX_BROWSER", "chromium-headless-shell")))
    script = "<h1 id=h></h1><button onclick='h.innerText += 1'>more</button><script>h.innerText = 0</script>"
    site = serve({"/moved": redirect("/plain"), "*": script})

    async def start(self):
        steps = [PageMethod("click", ("button",)), PageMethod("evaluate", ("6 * 7",))]
        yield scrapy.Request(f"{site.url}/moved", meta={"playwright": True})
        yield scrapy.Request(f"{site.url}/steps", meta={"playwright": True, "playwright_page_methods": steps})
        yield scrapy.Request(f"{site.url}/lent", meta={"playwright": True, "playwright_include_page": True})

    async def parse(self, response):
        found = [step.result for step in response.meta.get("playwright_page_methods", ())]
        if page := response.meta.get("playwright_page"):
            await page.click("button")
            found = [await page.inner_text("h1")]
            await page.close()
        yield {
            "path": response.url.removeprefix(site.url),
            "h1": response.css("h1::text").get(),
            "found": found,
        }

    handlers = {"http": "scrapy_playwright.handler.ScrapyPlaywrightDownloadHandler"}
    spider = variant(start=start, parse=parse, custom_settings={"DOWNLOAD_HANDLERS": handlers})
    assert run(spider, site, output="out.json", job="job").ok
    assert sorted(map(list, map(dict.values, rows("out.json")))) == [
        ["/lent", "0", ["01"]],
        ["/plain", "0", []],
        ["/steps", "01", [None, 42]],
    ]


# What is refused


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"SCHEDULER": "scrapy_redis.scheduler.Scheduler"}, "SCHEDULER is scrapy_redis"),
        ({"DOWNLOAD_HANDLERS": {"https": "no.Handler"}}, "no.Handler"),
        ({"ITEM_PIPELINES": {"no.Such": 1}}, "no.Such"),
        ({"FEEDS": {"store://key:secret@/a.csv": {"format": "csv"}}}, "feeds store:///a.csv"),
        ({"FEEDS": {"old.csv": {"format": "tsv", "overwrite": True}}}, "feeds old.csv"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name_before_any_fetch(settings, named, site):
    Path("old.csv").write_text("kept")
    with pytest.raises(ConfigError, match=named):
        run(variant(custom_settings=settings), site)
    assert (site.log, Path("old.csv").read_text()) == ([], "kept")


def test_a_handler_that_a_worker_cannot_call_is_refused(site):
    with pytest.raises(ConfigError, match=r"Cutting\.headers waits for the signal headers_received"):
        run(scrapy_spiders.Cutting, site, workers=2)


@pytest.mark.parametrize(
    ("made", "named"),
    [
        (lambda url: scrapy.Request(Path(__file__).as_uri()), "only a start request"),
        (lambda url: scrapy.Request(url, meta={"playwright": 1, "playwright_page_init_callback": 1}), "init"),
        (lambda url: "text", "not a str"),
    ],
)
def test_a_page_that_yields_what_cannot_be_honoured_fails(made, named, site):
    report = run(variant(Base, parse=lambda self, response: [made(f"{site.url}/next")]), site)
    assert named in report.failures[0].message


def test_start_may_wait_until_the_queue_is_empty(site):
    async def start(self):
        for number in range(2):
            yield scrapy.Request(f"{site.url}/item/{number}")
            await self.crawler.signals.wait_for(signals.scheduler_empty)

    assert run(variant(Links, start=start), site).items == 2


@pytest.mark.parametrize("attribute", ["custom_settings", "download_delay", "user_agent"])
def test_scrapys_attributes_are_refused_on_a_bombyx_spider(attribute, site):
    with pytest.raises(ConfigError, match=f"{attribute} is Scrapy's"):
        run_spider(type("Ported", (Spider,), {"start_urls": [site.url], attribute: 2}))
