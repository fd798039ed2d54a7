"""Caches that earlier versions wrote. See fixtures/README.md."""

import shutil
import sys
from contextlib import ExitStack, closing
from dataclasses import replace
from urllib.parse import urlsplit

import pytest
from helpers import ROOT, Titles, titles
from server import Reply, Site, page, redirect
from test_cached_logins import Hooked, Members, Submitting

from bombyx import Request, Spider, run_spider

CACHES = sorted((ROOT / "tests/fixtures").glob("cache-*"))
SHOP = {
    "/": Reply(page("home", "/moved", "/gone", "/a?é=1"), headers={"Set-Cookie": "a=1", "ETag": "v1"}),
    "/moved": redirect("/varies"),
    "/varies": Reply(page("varies"), headers={"Vary": "User-Agent, Cookie"}),
    "/a": page("é"),
    "/search": lambda hit: page(hit.body.decode()),
}
TITLES = ["home", "q=1", "q=2", "varies", "é"]


def shopper():
    return Titles("http://shop.test/", *(Request("http://shop.test/search", data={"q": n}) for n in (1, 2)))


def logging_in(user):
    return [Submitting("http://form.test", user, 2), Hooked("http://hook.test", user, 2)]


def proxy(serve, shop):
    """Serves the three sites as a proxy, so that no port is part of a cache."""
    sites = {"shop.test": serve(shop), "form.test": Members(serve).site, "hook.test": Members(serve).site}

    def relay(hit):
        url = urlsplit(hit.target)
        return sites[url.hostname]._reply(replace(hit, target=url.path))

    return serve({"*": relay})


@pytest.fixture(params=CACHES, ids=lambda path: path.name)
def users(request):
    """Puts the cache in place. Format 1 is older than the `login` hook."""
    shutil.copy(request.param, "cache")
    return lambda user: logging_in(user)[: 1 if request.param.name == "cache-1" else 2]


def test_offline_it_gives_every_page(users):
    report, found = titles(shopper(), cache="cache", offline=True)
    assert (report.ok, report.missing_count, found) == (True, 1, TITLES)
    for spider in users("alice"):
        assert titles(spider, cache="cache", offline=True)[1] == ["alice"] * 2


def test_online_it_spares_the_site_and_gives_no_one_another_users_pages(serve, users):
    site = proxy(serve, {"*": page("asked")})  # for the dead link alone
    assert titles(shopper(), cache="cache", proxy=site.url)[1] == ["asked", *TITLES]
    for user in ("bob", "alice"):
        for spider in users(user):
            site.log.clear()
            assert titles(spider, cache="cache", proxy=site.url)[1] == [user] * 2
            is_replayed = not any(target.endswith("/p1") for target in site.targets)
            assert is_replayed == (user == "alice" and len(users(user)) == 2)


if __name__ == "__main__":
    with ExitStack() as stack:
        url = proxy(lambda routes: stack.enter_context(closing(Site(routes))), SHOP).url
        for spider in [shopper(), *logging_in("alice")[: 1 + hasattr(Spider, "login")]]:
            assert run_spider(spider, cache=sys.argv[1], proxy=url).ok
