"""What a Scrapy spider gains on Bombyx, how its project's settings are read, and what is refused."""

import base64
import logging
import random
import subprocess
import sys
import time
import urllib.parse
from pathlib import Path

import pytest
import scrapy
import scrapy_spiders
from helpers import BOMBYX, ROOT, assert_balanced, bombyx, multiset, reasons, rows, running, wait_until
from hypothesis import given
from hypothesis import strategies as st
from scrapy import signals
from scrapy_site import ROUTES
from scrapy_spiders import Base, Closing, Crawling, Links, Listening, Loading, Mapped, Piped, Sharing, Shop
from server import Reply, in_turn, redirect

from bombyx import ConfigError, Spider, SpiderError, run_spider, stream
from bombyx.scrapy_adapter import scraper, shortcuts
from bombyx.scrapy_adapter.spider import ScrapySpider

pytestmark = pytest.mark.filterwarnings("ignore::scrapy.exceptions.ScrapyDeprecationWarning")


def variant(base=Loading, **attributes):
    return type("Variant", (base,), {"name": "variant", **attributes})


def run(spider_class, site, **settings):
    report = run_spider(ScrapySpider(spider_class, site=site.url), **settings)
    assert_balanced(report)
    return report


@pytest.fixture
def site(serve):
    return serve(ROUTES)


@pytest.mark.parametrize("wall", [redirect("/login"), redirect("/"), redirect("/sorry"), Reply("", 404)])
def test_a_wall_stops_the_crawl_and_a_resume_gives_every_page(serve, wall):
    left = [20]

    def member_page(hit):
        left[0] -= 1
        return "<p>member" if left[0] >= 0 else wall

    def parse(self, response):
        yield from response.follow_all(css="a")
        if response.css("p"):
            yield {"url": response.url}

    home = "".join(f"<a href=/{n}>n</a>" for n in range(60))
    site = serve({"/": home, "/login": "<form>", "/sorry": "Sorry", "*": member_page})
    members = variant(scrapy.Spider, start_urls=[site.url], parse=parse)
    report = run(members, site, job="job", patience=0.1)
    assert (report.ok, report.reason, report.items) == (False, "wall", 20)
    left[0] = 1000
    assert ((report := run(members, site, job="job")).ok, report.items) == (True, 60)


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
    def process_item(self, item):
        return {**item, "title": item["title"].upper()}
""",
    "store/spiders/__init__.py": "",
    "store/spiders/titles.py": """
import scrapy
import store.parts

class Titles(scrapy.Spider):
    name = "titles"

    def start_requests(self):
        yield scrapy.Request(self.url)

    def parse(self, response):
        assert self.settings["UNPICKLABLE"]() == "read again"
        yield {"title": response.css("h1::text").get(), "tag": self.tag}
""",
}


def test_the_command_runs_a_projects_spider_by_name_or_by_file(site):
    for name, text in PROJECT.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    arguments = ["-a", f"url={site.url}/", "-a", "tag=007"]
    done = bombyx("run", "titles", *arguments, "--workers=2")
    assert done.returncode == 0, done.stderr
    assert Path("titles-007.csv").read_text().split() == ["tag,title", "007,HOME"]
    assert done.stderr.count("LOG_LEVEL") == 1
    done = bombyx("run", "titles.py", *arguments, "-o", "own.json", cwd="store/spiders")
    assert rows("store/spiders/own.json") == [{"title": "HOME", "tag": "007"}], done.stderr
    done = bombyx("run", "title")
    assert done.returncode == 2
    assert "Did you mean 'titles'?" in done.stderr


async def test_python_takes_a_class_or_an_instance(site):
    fixed = variant(scrapy.Spider, start_urls=[site.url], parse=lambda self, response: {"ok": True})
    assert [item async for item in stream(fixed)] == [{"ok": True}]
    assert len([item async for item in stream(Crawling(site.url))]) == 6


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
    def open_spider(self):
        self.file = Path("own.txt").open("w")  # noqa: SIM115

    def process_item(self, item):
        self.file.write("row\n")
        return item

    def close_spider(self):
        self.file.close()


def test_a_resume_that_would_replace_a_pipelines_file_is_refused(site):
    spider = variant(custom_settings={"ITEM_PIPELINES": {Writing: 1}})
    run(spider, site, job="job", max_items=1)
    with pytest.raises(ConfigError, match=r"Writing\.open_spider replaces a file"):
        run(spider, site, job="job")
    assert Path("own.txt").read_text() == "row\n"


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
            assert status in (0, -9)
            kills += status == -9
        assert multiset(rows(f"{folder}/o.csv")) == multiset(rows("whole.csv"))
        assert sorted(row["id"] for row in rows(f"{folder}/o.jsonl")) == sorted(map(str, [*range(300)] * 2))


def test_what_is_left_out_is_counted_and_remembering_links_changes_nothing(site, monkeypatch):
    def counts(spider):
        report = run(spider, site, output="out.json")
        return report.pages, report.skipped, multiset(rows("out.json"))

    with_shortcut = [counts(Links), counts(Crawling)]
    assert with_shortcut[0][1] == {"duplicate": 12, "offsite": 2}
    assert with_shortcut[1][1] == {"depth": 4}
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


def test_closed_hears_of_a_limit(site):
    spider = ScrapySpider(
        variant(Listening, custom_settings={"CLOSESPIDER_ITEMCOUNT": 1, "MARK": 0}), site=site.url
    )
    assert run_spider(spider).items == 1
    assert spider.__wrapped__.heard[-1].startswith("closed closespider_itemcount")


def test_a_change_that_other_processes_or_runs_cannot_see_is_an_error(site):
    report = run_spider(spider := ScrapySpider(Sharing, site=site.url), workers=2)
    assert "several requests share" in report.failures[0].message
    assert spider.__wrapped__.crawler.stats["downloader/request_count"] >= 1  # from a worker
    run(Sharing, site, job="job", max_pages=2)
    assert "several requests share" in run(Sharing, site, job="job").failures[0].message
    with pytest.raises(SpiderError, match="attribute 'heard'"):
        run(scrapy_spiders.Remembering, site, workers=2)


def test_the_files_pipeline_downloads_through_the_crawl(site):
    settings = {"ITEM_PIPELINES": {"scrapy.pipelines.files.FilesPipeline": 1}, "FILES_STORE": "files"}
    parse = lambda self, response: {"file_urls": [f"{site.url}/feed.csv"]}  # noqa: E731
    run(variant(parse=parse, custom_settings=settings), site, output="out.json")
    assert Path("files", rows("out.json")[0]["files"][0]["path"]).read_text().startswith("id;name")


# Settings


def test_the_projects_settings_hold_and_keywords_win(site):
    settings = {"USER_AGENT": "theirs", "DOWNLOAD_DELAY": 0.1, "RANDOMIZE_DOWNLOAD_DELAY": False}
    run(spider := variant(custom_settings=settings), site)
    assert {hit.headers["user-agent"] for hit in site.log} == {"theirs"}
    assert site.hits[-1].at - site.hits[0].at > 0.25
    site.log.clear()
    report = run(spider, site, user_agent="mine", headers={"Accept-Language": "de"}, max_depth=0, delay=0)
    assert report.skipped == {"depth": 3}
    assert {(hit.headers["user-agent"], hit.headers["accept-language"]) for hit in site.log} == {
        ("mine", "de")
    }


@pytest.mark.parametrize(("settings", "tries"), [({}, 1), ({"RETRY_TIMES": 1}, 2)])
def test_a_post_is_sent_again_only_if_the_project_says_how_to_retry(settings, tries, site):
    start = lambda self: [scrapy.Request(f"{site.url}/status/500", method="POST")]  # noqa: E731
    run(variant(start_requests=start, custom_settings=settings), site)
    assert len(site.hits) == tries


def test_a_proxy_gets_its_password_from_a_middleware(serve):
    proxy = serve({"*": "<h1>by proxy</h1>"})

    class Proxied:
        def process_request(self, request):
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


def test_settings_that_are_not_needed_are_listed_once(site, caplog):
    caplog.set_level(logging.INFO, "bombyx")
    run(variant(custom_settings={"REACTOR_THREADPOOL_MAXSIZE": 30, "MY_OWN": 1}), site)
    assert caplog.text.count("REACTOR_THREADPOOL_MAXSIZE") == 1
    assert "MY_OWN" not in caplog.text


# What is refused


class Threaded:
    def process_item(self, item):
        from twisted.internet.threads import deferToThread

        return deferToThread(print, item)


class Idle:
    @classmethod
    def from_crawler(cls, crawler):
        crawler.signals.connect((extension := cls()).more, signals.spider_idle)
        return extension

    def more(self):
        pass


class Blocking:
    def process_spider_output(self, response, result):
        return result


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"DOWNLOAD_HANDLERS": {"https": "scrapy_playwright.handler.Handler"}}, "DOWNLOAD_HANDLERS"),
        ({"SCHEDULER": "scrapy_redis.scheduler.Scheduler"}, "SCHEDULER"),
        ({"DUPEFILTER_CLASS": Idle}, "DUPEFILTER_CLASS"),
        ({"ITEM_PIPELINES": {Threaded: 1}}, "Threaded.process_item uses deferToThread"),
        ({"ITEM_PIPELINES": {"no.Such": 1}}, "no.Such"),
        ({"EXTENSIONS": {Idle: 1}}, "Idle.more waits for the signal spider_idle"),
        ({"SPIDER_MIDDLEWARES": {Blocking: 1}}, "Blocking"),
        ({"FEEDS": {"store://key:secret@/a.csv": {"format": "csv"}}}, "feed store:///a.csv"),
        ({"FEEDS": {"a.csv": {"format": "csv", "item_classes": ["a.B"]}}}, "item_classes"),
        ({"FEEDS": {"a.csv": {"format": "csv", "encoding": "cp1252"}}}, "cp1252"),
        ({"FEEDS": {"a.pickle": {"format": "pickle"}}}, "format pickle"),
        ({"FEEDS": {"old.csv": {"format": "csv"}}}, "the file exists"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name_before_any_fetch(settings, named, site):
    Path("old.csv").write_text("kept")
    with pytest.raises(ConfigError, match=named):
        run(variant(custom_settings=settings), site)
    assert (site.log, Path("old.csv").read_text()) == ([], "kept")


@pytest.mark.parametrize(
    ("made", "named"),
    [
        (lambda url: scrapy.Request(Path(__file__).as_uri()), "only a start request"),
        (lambda url: scrapy.Request(url.replace("http", "ftp")), "does not fetch ftp"),
        (lambda url: scrapy.Request(url, meta={"bindaddress": "127.0.0.2"}), "bindaddress"),
        (lambda url: "text", "not a str"),
    ],
)
def test_a_page_that_yields_what_cannot_be_honoured_fails(made, named, site):
    report = run(variant(Base, parse=lambda self, response: [made(site.url)]), site)
    assert named in report.failures[0].message


def test_waiting_for_a_signal_that_never_comes_is_refused(site):
    async def start(self):
        await self.crawler.signals.wait_for(signals.scheduler_empty)
        yield scrapy.Request(site.url)

    with pytest.raises(ConfigError, match="scheduler_empty"):
        run(variant(start=start), site)


@pytest.mark.parametrize("attribute", ["custom_settings", "download_delay", "user_agent"])
def test_scrapys_attributes_are_refused_on_a_bombyx_spider(attribute, site):
    with pytest.raises(ConfigError, match=f"{attribute} is Scrapy's"):
        run_spider(type("Ported", (Spider,), {"start_urls": [site.url], attribute: 2}))
