"""Each spider runs under Scrapy and under Bombyx. Its feeds, requests, signals and stats are equal."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import scrapy_spiders
from helpers import ROOT, assert_balanced, multiset, rows
from scrapy.settings import Settings
from scrapy_site import ROUTES
from server import Site

from bombyx import run_spider
from bombyx.engine.coordinator.blocking.rule import Rule
from bombyx.scrapy_adapter.spider import ScrapySpider

pytestmark = pytest.mark.filterwarnings("ignore::scrapy.exceptions.ScrapyDeprecationWarning")

# Each spider, and the failures that its crawl is meant to end with.
SPIDERS = {
    **dict.fromkeys(["Links", "Crawling", "Mapped", "Xml", "Csv", "Kinds", "Awaiting", "Redirected"], ()),
    **dict.fromkeys(["NoRedirects", "Cookies", "NoCookies", "Polite", "Rude", "Loading", "Sharing"], ()),
    **dict.fromkeys(
        ["Piped", "Middled", "Listening", "Closing", "Local", "Idling", "Twisting", "Cutting"], ()
    ),
    **dict.fromkeys(["Handled", "Nesting", "Retrying", "Exporting"], ()),
    "Signalled": ("callback", "pipeline"),
    "Filing": ("http_403",),
    "Failing": ("cut_body", "http_404", "http_500", "http_500", "http_502", "redirect_loop", "timeout"),
}
UNCOMPARED = ("host", "connection")
# These count time, memory or the bytes on the wire, or every crawl of the process at once.
UNCOMPARED_STATS = re.compile(r".*(time|minute|bytes|seconds|memusage|httpcompression|log_count|event_loop)")


def seen(site):
    """All of each request, with the site's own address taken out. No Accept header means the same as */*."""
    requests = []
    for hit in site.hits:
        headers = {"accept": "*/*"} | {k: v for k, v in hit.headers.items() if k not in UNCOMPARED}
        requests.append([hit.method, hit.target, hit.body.hex(), headers])
    return [line.replace(site.url, "") for line in multiset(requests)]


def items(path, site):
    """In each item the order of the fields counts."""
    lines = (json.dumps(row).replace(f":{site.port}", "") for row in rows(path))
    return sorted(re.sub(r"full/\w+", "", line) for line in lines)  # a file's name has the port in its hash


def counts(stats):
    return {name: value for name, value in stats.items() if not UNCOMPARED_STATS.match(name)}


@pytest.fixture(scope="module")
def under_scrapy(tmp_path_factory):
    folder, sites = tmp_path_factory.mktemp("oracle"), {name: Site(ROUTES) for name in SPIDERS}
    try:
        arguments = [f"{name}={site.url}" for name, site in sites.items()]
        command = [sys.executable, ROOT / "tests/scrapy_oracle.py", *arguments]
        subprocess.run(
            command, cwd=folder, check=True, timeout=100, env={"PYTHONPATH": os.getenv("PYTHONPATH", "")}
        )
    finally:
        for site in sites.values():
            site.close()

    def results(name):
        file = folder / getattr(scrapy_spiders, name).name
        heard, stats = json.loads(file.with_suffix(".heard").read_text())
        return items(file.with_suffix(".jsonl"), sites[name]), seen(sites[name]), sorted(heard), counts(stats)

    results.folder = folder
    return results


def run(name, site, **settings):
    spider = ScrapySpider(getattr(scrapy_spiders, name), Settings(scrapy_spiders.SETTINGS), site=site.url)
    report = run_spider(spider, **settings)
    assert_balanced(report)
    assert tuple(sorted(failure.reason for failure in report.failures)) == SPIDERS[name]
    return spider.__wrapped__


@pytest.mark.parametrize("name", SPIDERS)
def test_a_spider_does_what_it_does_under_scrapy(name, under_scrapy, serve, monkeypatch):
    monkeypatch.setattr(Rule, "can_afford", lambda *_: False)  # no blank is asked again, so counts are equal
    spider = run(name, site := serve(ROUTES))
    their_items, their_requests, heard, stats = under_scrapy(name)
    assert their_items
    assert items(f"{spider.name}.jsonl", site) == their_items
    assert seen(site) == their_requests
    assert sorted(getattr(spider, "heard", [])) == heard
    assert counts(spider.crawler.stats.get_stats()) == stats


@pytest.mark.parametrize("name", ["Awaiting", "Redirected", "Cookies", "Sharing", "Filing", "Failing"])
def test_the_checks_on_blanks_change_no_item_and_call_no_errback_twice(name, under_scrapy, serve):
    spider = run(name, site := serve(ROUTES))
    their_items, their_requests, heard, _ = under_scrapy(name)
    assert len(seen(site)) > len(their_requests)
    assert items(f"{spider.name}.jsonl", site) == their_items
    assert sorted(getattr(spider, "heard", [])) == heard


@pytest.mark.parametrize("name", ["Crawling", "Middled"])
def test_so_it_does_with_two_workers(name, under_scrapy, serve, monkeypatch):
    monkeypatch.setattr(Rule, "can_afford", lambda *_: False)
    spider = run(name, site := serve(ROUTES), workers=2)
    assert (items(f"{spider.name}.jsonl", site), seen(site)) == under_scrapy(name)[:2]


@pytest.mark.parametrize("limits", [[], [1, 3]], ids=["in one run", "resumed"])
def test_feeds_have_scrapys_bytes(limits, under_scrapy, serve):
    site = serve(ROUTES)
    for limit in [*limits, None]:
        run("Exporting", site, job="job", max_pages=limit)

    def contents(folder):
        return {path.name: path.read_bytes() for path in folder.glob("feeds/*")}

    assert contents(Path()) == contents(under_scrapy.folder)
    assert len(contents(Path())) == 10
