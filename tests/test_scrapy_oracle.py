"""Each spider runs under Scrapy and under Bombyx. The items, and the requests that the server saw, are equal."""

import json
import subprocess
import sys

import pytest
import scrapy_spiders
from helpers import ROOT, assert_balanced, multiset, rows
from scrapy_site import ROUTES
from server import Site

from bombyx import __version__, run_spider
from bombyx.scrapy_adapter.spider import ScrapySpider

pytestmark = pytest.mark.filterwarnings("ignore::scrapy.exceptions.ScrapyDeprecationWarning")

# Each spider, and the failures that its crawl is meant to end with.
SPIDERS = {
    **dict.fromkeys(["Links", "Crawling", "Mapped", "Xml", "Csv", "Kinds", "Awaiting", "Redirected"], ()),
    **dict.fromkeys(["NoRedirects", "Cookies", "NoCookies", "Polite", "Rude", "Loading", "Sharing"], ()),
    **dict.fromkeys(["Piped", "Middled", "Listening", "Closing", "Local"], ()),
    "Failing": ("cut_body", "http_404", "http_500", "http_500", "http_502", "redirect_loop", "timeout"),
}
UNCOMPARED = ("host", "accept-encoding", "connection")


def seen(site):
    """All of each request, with the site's own address taken out. No Accept header means the same as */*."""
    requests = []
    for hit in site.hits:
        headers = {"accept": "*/*"} | {k: v for k, v in hit.headers.items() if k not in UNCOMPARED}
        requests.append([hit.method, hit.target, hit.body.hex(), headers])
    return [line.replace(site.url, "") for line in multiset(requests)]


def items(path, site):
    """In each item the order of the fields counts."""
    return sorted(json.dumps(row).replace(f":{site.port}", "") for row in rows(path))


@pytest.fixture(scope="module")
def under_scrapy(tmp_path_factory):
    folder, sites = tmp_path_factory.mktemp("oracle"), {name: Site(ROUTES) for name in SPIDERS}
    try:
        arguments = [f"bombyx/{__version__}", *(f"{name}={site.url}" for name, site in sites.items())]
        command = [sys.executable, ROOT / "tests/scrapy_oracle.py", *arguments]
        subprocess.run(command, cwd=folder, check=True, timeout=100, env={})
    finally:
        for site in sites.values():
            site.close()

    def results(name):
        file = folder / getattr(scrapy_spiders, name).name
        heard = json.loads(file.with_suffix(".heard").read_text())
        return items(file.with_suffix(".jsonl"), sites[name]), seen(sites[name]), sorted(heard)

    return results


def assert_same(name, under_scrapy, site, **settings):
    spider = ScrapySpider(getattr(scrapy_spiders, name), site=site.url)
    report = run_spider(spider, output="out.jsonl", **settings)
    assert_balanced(report)
    assert tuple(sorted(failure.reason for failure in report.failures)) == SPIDERS[name]
    their_items, their_requests, heard = under_scrapy(name)
    assert their_items
    assert items("out.jsonl", site) == their_items
    assert seen(site) == their_requests
    assert sorted(getattr(spider.__wrapped__, "heard", [])) == heard


@pytest.mark.parametrize("name", SPIDERS)
def test_a_spider_does_what_it_does_under_scrapy(name, under_scrapy, serve):
    assert_same(name, under_scrapy, serve(ROUTES))


@pytest.mark.parametrize("name", ["Crawling", "Middled"])
def test_so_it_does_with_two_workers(name, under_scrapy, serve):
    assert_same(name, under_scrapy, serve(ROUTES), workers=2)
