"""`cookies_file`: a cookies.txt as browsers' extensions, curl and wget save it."""

import subprocess
from pathlib import Path

import pytest
from helpers import Titles, bombyx, collect, program, titles
from rendering import chromium, scripted  # noqa: F401
from server import Reply, page, redirect

from bombyx import ConfigError, Request

HEAD = "# Netscape HTTP Cookie File\n# This is a generated file! Do not edit.\n\n"
LINES = [
    "#HttpOnly_.shop.test\tTRUE\t/\tFALSE\t4102444800\tsid\ts3cr3t==",
    'www.shop.test\tFALSE\t/\tFALSE\t0\tprefs\t{"a": "é"}',
    "www.shop.test\tFALSE\t/\tFALSE\t0\tempty\t",
    "shop.test\tFALSE\t/\tFALSE\t0\tbare_host\t1",
    "www.shop.test\tFALSE\t/admin\tFALSE\t0\tdeep\t1",
    "www.shop.test\tFALSE\t/\tTRUE\t0\ttls\t1",
    "www.shop.test\tFALSE\t/\tFALSE\t1000000000\told\t1",
    ".bank.test\tTRUE\t/\tFALSE\t0\tbank\tunrelated",
]
TEXT = HEAD + "\n".join(LINES) + "\n"


def save(value, *more, host="127.0.0.1"):
    Path("cookies.txt").write_text("\n".join([f"{host}\tFALSE\t/\tFALSE\t0\tsid\t{value}", *more]))


@pytest.mark.parametrize(
    "saved",
    [
        TEXT.encode(),
        TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        TEXT.replace("\n", "\r\n").encode("utf-16"),
        TEXT.replace("\t\n", "\n").encode(),
        TEXT.replace("\t", "    ").encode(),
        TEXT.replace("\t0\t", "\t\t").replace("TRUE", "true").replace("FALSE", "false").encode(),
        TEXT.replace("\t0\t", "\t-1\t").replace("800\t", "800.123\t").encode(),
        TEXT.replace("\t1000000000", "\t12644473600000000").encode(),
        TEXT.replace("\t1000000000", "\t1500000000000").encode(),
        (TEXT.replace("s3cr3t", "earlier") + TEXT).encode(),
    ],
    ids=[
        "plain",
        "windows",
        "utf-16",
        "trimmed",
        "pasted",
        "python",
        "playwright",
        "chrome-time",
        "milliseconds",
        "joined",
    ],
)
def test_each_cookie_goes_where_the_browser_would_send_it(serve, saved):
    Path("cookies.txt").write_bytes(saved)
    proxy = serve({"*": ""})  # so that the name is never looked up
    collect(Titles("http://www.shop.test/"), cookies_file="cookies.txt", proxy=proxy.url, job="job")
    assert (
        proxy.log[-1].headers["cookie"].encode("latin-1").decode() == 'sid=s3cr3t==; prefs={"a": "é"}; empty='
    )
    assert b"unrelated" not in Path("job").read_bytes()


@pytest.mark.parametrize(
    "command",
    [
        ["curl", "-sc", "cookies.txt"],
        ["wget", "-qO-", "--keep-session-cookies", "--save-cookies=cookies.txt"],
    ],
    ids=["curl", "wget"],
)
def test_a_login_by_curl_or_wget_carries_over(serve, command):
    lines = ["sid=a b; HttpOnly; Path=/", "lasting=1; Max-Age=999; Path=/", "blank=; Path=/"]
    site = serve({"/in": Reply(headers=[("Set-Cookie", line) for line in lines]), "*": ""})
    subprocess.run([program(command[0]), *command[1:], f"{site.url}/in"], check=True)
    collect(Titles(Request(f"{site.url}/me", session="named")), cookies_file="cookies.txt")
    assert sorted(site.hit("/me").headers["cookie"].split("; ")) == ["blank=", "lasting=1", "sid=a b"]


def test_the_browser_has_the_cookies_too(serve):
    save("1", "#HttpOnly_127.0.0.1\tFALSE\t/\tFALSE\t0\thidden\t2")
    site = serve({"/": scripted("fetch('/api').then(() => show(document.cookie))"), "/api": ""})
    assert titles(Titles(Request(site.url, render=True)), cookies_file="cookies.txt")[1] == ["sid=1"]
    assert sorted(site.hit("/api").headers["cookie"].split("; ")) == ["hidden=2", "sid=1"]


def test_a_resume_keeps_what_the_site_renewed_and_takes_a_fresh_file(serve):
    def chain(hit):
        number = int(hit.path[1:])
        renewed = {"Set-Cookie": "sid=renewed"} if number == 0 else {}
        return Reply(page(hit.headers["cookie"], *[f"/{number + 1}"] * (number < 2)), headers=renewed)

    spider, found = Titles(f"{serve({'*': chain}).url}/0"), []
    for pages, value in enumerate(["first", "first", "fresh"], 1):
        save(value)
        found += titles(spider, cookies_file="cookies.txt", job="job", max_pages=pages)[1]
    assert found == ["sid=first", "sid=renewed", "sid=fresh"]


def test_the_command_goes_on_after_a_lapse_and_shows_no_value(serve):
    def members(hit):
        if hit.headers.get("cookie") == "sid=SECRET2" or hit.path == "/":
            return page("in", "/a")
        return redirect("/login", Set_Cookie="sid=anonymous")

    site = serve({"/login": "<form><input type=password></form>", "*": members})
    Path("spider.py").write_text(
        "from bombyx import Spider\nclass S(Spider):\n"
        f"    start_urls = [{site.url!r}]\n"
        "    def logged_out(self, response): return response.url.endswith('/login')\n"
        "    def parse(self, response): yield {'url': response.url}; yield response.follow_css('a')\n"
    )
    save("SECRET1")
    flags = ["--cookies=cookies.txt", "--log-level=debug", "--report=report.json"]
    first = bombyx("run", "spider.py", "-orows.jsonl", *flags)
    shown = first.stderr + Path("report.json").read_text()
    save("SECRET2")
    second = bombyx("resume", *flags)
    assert (first.returncode, second.returncode, Path("rows.jsonl").read_text().count("\n")) == (1, 0, 2)
    assert "SECRET" not in shown + second.stderr


def test_each_file_s_user_gets_their_own_cached_pages(serve):
    site = serve({"*": lambda hit: page(hit.headers.get("cookie"))})
    for user in ("alice", "bob", "alice"):
        save(user)
        assert titles(Titles(site.url), cookies_file="cookies.txt", cache="cache")[1] == [f"sid={user}"]
    assert (titles(Titles(site.url), cache="cache")[1], len(site.hits)) == (["None"], 3)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "cannot read the cookies in cookies.txt: No such file"),
        (HEAD, "holds no cookies"),
        ('[{"name": "sid", "value": "SECRET"}]', "is JSON. Export it in the Netscape format"),
        ("Cookie: sid=SECRET; a=1", "no cookie on line 1"),
        (f"{TEXT}shop.test\tFALSE\t/\tSECRET", "no cookie on line 12"),
    ],
    ids=["missing", "empty", "json", "header", "cut"],
)
def test_a_file_that_is_no_cookies_txt_is_refused_before_a_fetch(serve, text, cause):
    if text is not None:
        Path("cookies.txt").write_text(text)
    site = serve({"*": ""})
    with pytest.raises(ConfigError, match=cause) as caught:
        collect(Titles(site.url), cookies_file="cookies.txt")
    assert ("SECRET" in str(caught.value), site.log) == (False, [])
