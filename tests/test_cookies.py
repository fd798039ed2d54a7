from datetime import datetime

import msgspec
import pytest
from helpers import Doing, Titles, collect
from server import Reply, page, redirect

from bombyx import Request
from bombyx.net.cookies import Cookie, Jars


def setting(*cookies, body=""):
    return Reply(body, headers=[("Set-Cookie", cookie) for cookie in cookies])


def test_a_cookie_from_one_request_goes_with_the_next_in_any_worker(serve, mode):
    site = serve({"/": setting("a=1", body=page("home", *(f"/{n}" for n in range(20)))), "*": page("a")})
    collect(Titles(site.url), **mode)
    assert [hit.headers.get("cookie") for hit in site.hits] == [None] + ["a=1"] * 20


def test_sessions_have_jars_of_their_own(serve):
    site = serve(
        {"/in": lambda hit: setting(f"who={hit.target[-1]}", body=page("in", "/me")), "/me": page("me")}
    )
    collect(Titles(*(Request(f"{site.url}/in?{name}", session=name) for name in "ab"), f"{site.url}/in?c"))
    assert sorted(hit.headers["cookie"] for hit in site.hits if hit.path == "/me") == [
        "who=a",
        "who=b",
        "who=c",
    ]


def test_a_pasted_header_is_merged_with_the_jar_and_given_cookies_last(serve):
    site = serve({"/": setting("jar=1", "rotated=new", body=page("", "/next")), "/next": ""})
    collect(Titles(Request(site.url, cookies={"hand": "2"})), headers={"Cookie": "pasted=3; rotated=old"})
    assert sorted(site.hit("/next").headers["cookie"].split("; ")) == [
        "hand=2",
        "jar=1",
        "pasted=3",
        "rotated=new",
    ]


def test_a_redirect_replaces_a_cookie_that_was_set_by_hand(serve):
    site = serve({"/": redirect("/next", Set_Cookie="a=new"), "/next": ""})
    collect(Titles(Request(site.url, headers={"Cookie": "a=old; b=1"})))
    assert sorted(site.hit("/next").headers["cookie"].split("; ")) == ["a=new", "b=1"]


@pytest.mark.parametrize(
    ("source", "cookies", "target", "sent"),
    [
        ("shop.example.co.uk/", ["a=1; Domain=co.uk"], "other.co.uk/", None),
        ("shop.example.co.uk/", ["a=1; Domain=co.uk"], "shop.example.co.uk/x", None),
        ("shop.example.co.uk/", ["a=1; Domain=.Example.co.uk"], "www.example.co.uk/", "a=1"),
        ("shop.example.com/", ["a=1"], "www.example.com/", None),
        ("example.com/", ["a=1"], "www.example.com/", None),
        ("example.com/", ["a=1; Domain=other.com"], "other.com/", None),
        ("me.github.io/", ["a=1; Domain=github.io"], "you.github.io/", None),
        ("localhost/", ["a=1; Domain=localhost", "b=2; Secure"], "localhost/x", "a=1; b=2"),
        ("127.0.0.1/", ["a=1", "b=2; Domain=0.0.1"], "127.0.0.1/x", "a=1"),
        ("example.com/", ["a=1; Secure"], "example.com/x", None),
        ("example.com/d/x", ["a=1", "b=2; Path=/", "c=3; Path=/d/y"], "example.com/d/yes", "a=1; b=2"),
        ("example.com/", ["a=1; Path=/d/", "b=2; Path=/d"], "example.com/d", "b=2"),
        ("example.com/", ["a=new", "a=; Domain=example.com; Max-Age=0"], "example.com/x", "a=new"),
        ("localhost/", ["a=old", "a=new; Domain=localhost"], "localhost/x", "a=new"),
        ("example.com/", ["a=1; Domain=example.com; Domain="], "www.example.com/", "a=1"),
        (
            "example.com/",
            ["a=1; Max-Age=0; Max-Age=x", "b=2; Max-Age=0_0", "c=x\ty"],
            "example.com/x",
            "b=2; c=x\ty",
        ),
        (
            "example.com/",
            ["a=1", "a=; Max-Age=0", "b=1; Expires=Thu, 01-Jan-1970 00:00:01 GMT"],
            "example.com/x",
            None,
        ),
        (
            "example.com/",
            ["a=1; Expires=Fri, 01 Jan 2100 00:00:00 GMT; Max-Age=soon"],
            "example.com/x",
            "a=1",
        ),
    ],
)
def test_which_cookies_go_where(serve, source, cookies, target, sent):
    # The test's server stands in as the proxy, so these names are never looked up.
    proxy = serve({"*": lambda hit: setting(*cookies, body=page("a"))})

    def parse(_, response):
        return {"title": "a"} if response.meta else Request(f"http://{target}", meta={"last": True})

    collect(Doing(parse, f"http://{source}"), proxy=proxy.url, obey_robots=False)
    assert [hit.headers.get("cookie") for hit in proxy.log] == [None, sent]


def sent_after(serve, *cookies, path="/next", **fields):
    """The Cookie header that goes to `path` once the site has set these."""
    site = serve({"/": setting(*cookies), path: ""})
    report, _ = collect(
        Doing(lambda _, r: None if r.meta else Request(site.url + path, meta={"last": 1}, **fields), site.url)
    )
    assert report.ok
    return site.hit(path).headers.get("cookie")


def test_the_oldest_cookie_goes_when_a_site_has_too_many(serve):
    many = [f"c{n}=1" for n in range(299)]
    sent = sent_after(serve, "old=1", "deep=1; Path=/next", *many)
    assert sent.split("; ") == ["deep=1", *many]


def test_name_prefixes_are_checked_as_chromium_checks_them(serve):
    good = ["__Host-a=1; Secure; Path=/", "__Secure-b=1; Secure", "nameless"]
    bad = ["__Host-c=1; Path=/", "__host-d=1; Secure", "__Host-e=1; Secure; Path=/; Domain=127.0.0.1"]
    assert (
        sent_after(serve, *good, *bad, "__SECURE-f=1", "=__Host-g=1") == "__Host-a=1; __Secure-b=1; nameless"
    )


class MemoryStore(dict):
    is_empty = False
    put = dict.__setitem__


def test_jars_list_and_take_whole_cookies():
    jars, url = Jars(MemoryStore()), "https://www.shop.test/a/b"
    jars.receive("s", url, ["a=1; HttpOnly; SameSite=lax", "b=2; Domain=shop.test; Path=/"], {})
    first, second = jars.cookies("s", "https://cdn.shop.test/")
    assert first == Cookie("a", "1", "www.shop.test", "/a", http_only=True, same_site="Lax")
    jars.take("s", [msgspec.structs.replace(second, expires=0), Cookie("c", "3", "www.shop.test")])
    assert (jars.header("s", url), jars.cookies(None, url)) == ("a=1; c=3", [])


def test_a_secure_cookie_cannot_be_set_without_tls():
    jars = Jars(MemoryStore())
    jars.receive(None, "http://shop.test/", ["a=1; Secure", "__Secure-b=1; Secure", "c=1"], {})
    assert jars.header(None, "https://shop.test/") == "c=1"


def test_a_secure_cookie_cannot_be_replaced_without_tls():
    jars = Jars(MemoryStore())
    jars.receive(None, "https://shop.test/", ["sid=real; Secure"], {})
    jars.receive(None, "http://shop.test/", ["sid=anonymous", "sid=wide; Domain=shop.test; Path=/a"], {})
    assert jars.header(None, "https://shop.test/a") == "sid=real"


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("Wed, 09 Jun 2060 10:18:14 GMT", "2060-06-09 10:18:14"),
        ("Wednesday, 09-Jun-69 10:18:14 GMT", "2069-06-09 10:18:14"),
        ("Wed Jun  9 1:2:3 2060", "2060-06-09 01:02:03"),
        ("Wed Jun 09 2060 10:18:14 GMT+0200 (Central European Summer Time)", "2060-06-09 10:18:14"),
        ("Wed, 09 Jun 2060 10:18:14 -0800", "2060-06-09 10:18:14"),
        ('"2060 JUNE 9th 10:18:14.500"', "2060-06-09 10:18:14"),
        ("10:18:14 9/Jun/2060", "2060-06-09 10:18:14"),
        ("Fri, 31 Dec 9999 23:59:59 GMT", "9999-12-31 23:59:59"),
        ("1/Jan/70 0:0:0", "past"),
        ("Mon, 01 Jan 1601 00:00:00 GMT", "past"),
        ("Sat, 01 Jan 1600 00:00:00 GMT", "session"),
        ("Mon, 31 Feb 2000 00:00:00 GMT", "session"),
        ("Sat, 01 Jan 2000 24:00:00 GMT", "session"),
        ("Sat, 01 Jan 2000 00:00 GMT", "session"),
        ("2000-01-01T00:00:00Z", "session"),
    ],
)
def test_a_cookie_s_date_is_read_as_rfc_6265_says(text, moment):
    jars = Jars(MemoryStore())
    jars.receive(None, "https://shop.test/", [f"a=1; Expires={text}"], {})
    expected = {"past": [], "session": [None]}.get(moment)
    assert [cookie.expires for cookie in jars.cookies(None, "https://shop.test/")] == (
        [datetime.fromisoformat(f"{moment}Z").timestamp()] if expected is None else expected
    )
