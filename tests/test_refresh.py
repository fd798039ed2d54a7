"""Pages that redirect by a meta refresh."""

import pytest
from helpers import Doing, Titles, collect, titles
from server import Reply, page

from bombyx import Request
from bombyx.testing import make_response

HOME = "http://a.test/"


def refresh(content):
    return f'<meta http-equiv=refresh content="{content}">'


ARTICLE = "<h1>first</h1>" + "<p>Silk is spun by moths." * 400


@pytest.mark.parametrize(
    "first",
    [
        refresh("0;url=/home"),
        refresh("0; URL='home'"),
        refresh("0,/home") + ARTICLE,
        "<META HTTP-EQUIV = 'Refresh' CONTENT='5; url=/home'>We have moved.",
        "<base href=/home><body>" + refresh("0;url=?"),
        f"<head><style>{'a{}' * 5000}</style>{refresh('0;url=/home')}</head><body>",
        Reply("", headers={"Refresh": "0;url=/home"}),
    ],
    ids=range(7),
)
def test_a_meta_refresh_is_a_redirect(serve, first):
    site = serve({"/": first, "/home": page("home")})
    spider = Doing(
        lambda _, response: {"title": response.text_from("h1"), "from": response.history[0].url}, site.url
    )
    assert collect(spider)[1] == [{"title": "home", "from": f"{site.url}/"}]


@pytest.mark.parametrize(
    "markup",
    [
        f"<noscript>{refresh('0;url=/home')}</noscript>",
        f"<template>{refresh('0;url=/home')}</template>",
        f"<!-- {refresh('0;url=/home')} -->",
        refresh("300"),
        refresh("1;url=/#top"),
        refresh("900;url=/home"),
        refresh("5;url=/home") + ARTICLE,
        refresh("0;url=app://open"),
        refresh("soon;url=/home"),
    ],
    ids=range(9),
)
def test_a_refresh_that_is_no_redirect_leaves_the_page(serve, markup):
    site = serve({"/": markup + "<h1>first</h1>"})
    assert (titles(Titles(site.url))[1], site.targets) == (["first"], ["/"])


def test_a_refresh_is_under_the_rules_for_redirects(serve):
    site = serve(
        {
            "/": page("home", "/again", "/away", "/secret-door", "/a"),
            "/robots.txt": "User-agent: *\nDisallow: /private",
            "/again": refresh("0;url=/"),
            "/away": refresh("0;url=http://other.test/"),
            "/secret-door": refresh("0;url=/private"),
            "/a": refresh("0;url=/b"),
            "/b": refresh("0;url=/a"),
            "/form": refresh("0;url=/thanks"),
            "/thanks": page("thanks"),
            "/raw": page("raw") + refresh("0;url=/"),
        }
    )
    starts = [site.url, Request(f"{site.url}/form", data="a"), Request(f"{site.url}/raw", allow_status=[200])]
    report, found = titles(Titles(*starts, allowed_domains=["127.0.0.1"]))
    assert (found, report.skipped) == (
        ["home", "raw", "thanks"],
        {"redirect_duplicate": 1, "offsite": 1, "robots": 1},
    )
    assert [failure.reason for failure in report.failures] == ["redirect_loop"]
    assert (site.hit("/thanks").method, site.hit("/thanks").body) == ("GET", b"")


def test_a_page_that_sets_a_cookie_and_reloads_is_asked_for_again(serve):
    check = Reply(refresh("0"), headers={"Set-Cookie": "seen=1"})
    site = serve({"/": lambda hit: page("in") if "cookie" in hit.headers else check})
    assert titles(Titles(site.url))[1] == ["in"]


def test_follow_links_takes_a_refresh_that_was_no_redirect():
    (request,) = make_response(ARTICLE + refresh("5;url=/next"), HOME).follow_links()
    assert request.url == f"{HOME}next"
