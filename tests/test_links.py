import copy
import random
from pathlib import Path

import pytest
from helpers import Doing, Titles, collect, reasons, titles
from server import Reply, page, redirect

from bombyx import ConfigError, HtmlResponse, Request, Spider, run_spider
from bombyx.testing import make_response, run_offline


class Listed(Titles):
    start_requests = Spider.start_requests

    def __init__(self, start_urls):
        self.start_urls = start_urls


def test_the_base_is_the_first_in_the_parsed_tree():
    markup = f'<!-- <base href="/no/"> -->{" " * 5000}<base href="/yes/"><base href="/late/"><a href="x"></a>'
    answer = make_response(markup + '<form action="f"></form>', "http://a.test/here/")
    assert [request.url for request in answer.follow_css("a")] == ["http://a.test/yes/x"]
    assert answer.follow("x").url == answer.follow_url("x").url == "http://a.test/yes/x"
    assert answer.submit().url == "http://a.test/yes/f?"


@pytest.mark.parametrize(
    "follow",
    [
        lambda response: response.follow_css("a"),
        lambda response: list(response.follow_css("a")),
        lambda response: response.follow_css("a")[:],
        lambda response: [response.follow(link.attr("href")) for link in response.select("a")],
    ],
)
def test_bad_links_are_counted_and_good_ones_followed(serve, follow):
    hrefs = [
        "http://[bad",
        " /spaced",
        "mailto:a@a.test",
        "javascript:void(0)",
        "#top",
        "",
        "/" + "x" * 20_000,
    ]
    site = serve({"/": page("", *hrefs), "/spaced": ""})
    report, _ = collect(Doing(lambda _, response: follow(response), site.url))
    assert set(site.targets) == {"/", "/spaced"}
    assert (report.ok, report.skipped) == (True, {"unusable_link": 4, "duplicate": 2})


def test_escapes_are_sent_as_written(serve):
    hrefs = ["/a%23b", "/sale-50%25", "/x%252Fy", "/%7euser?b=%2f&a", "/a|b[c]"]
    site = serve({"/": page("", *hrefs), "*": ""})
    collect(Titles(site.url))
    assert set(site.targets) == {"/", *hrefs}


def test_spellings_of_one_url_are_one_fetch():
    hrefs = [
        "/p?a=1&b=2",
        "/p?b=2&a=1",
        "HTTP://A.TEST/p?a=1&b=2",
        "http://a.test:80/p?a=1&b=2#x",
        "/%70?a=1&b=2",
    ]
    spider = Titles("http://a.test/", Request("http://a.test/p", params={"b": 2, "a": 1}))
    report = run_offline(spider, {"http://a.test/": page("", *hrefs), "http://a.test/p?a=1&b=2": ""}).report
    assert (report.pages, report.skipped) == (2, {"duplicate": 5})


def test_method_body_and_session_tell_requests_apart(serve):
    url = (site := serve({"/": ""})).url
    distinct = [Request(url), Request(url, session="s"), Request(url, data="a"), Request(url, data="b")]
    distinct += [Request(url, data="a", method="PUT"), Request(url, json={"a": 1, "b": 2})]
    again = [Request(url, data="a"), Request(url, json={"b": 2, "a": 1}), Request(url, dont_filter=True)]
    report, _ = collect(Titles(*distinct, *again))
    assert (len(site.hits), report.skipped) == (7, {"duplicate": 2})


def test_a_query_is_encoded_in_the_pages_charset(serve):
    body = '<a href="/é?q=é"></a><a href="/x?q=я"></a>'.encode("cp1252", "xmlcharrefreplace")
    site = serve({"/": Reply(body, headers={"Content-Type": "text/html; charset=windows-1252"}), "*": ""})
    collect(Titles(site.url))
    assert set(site.targets) == {"/", "/%C3%A9?q=%E9", "/x?q=%26%231103%3B"}


def test_start_urls_as_people_write_them(serve):
    site = serve({"*": ""})
    bare = site.url.removeprefix("http://")
    Path("urls.txt").write_bytes(
        f'\ufeff{site.url}/1\r\n\r\n# note\r\n {bare}/2 \r\n"{site.url}/3,4"\r\n'.encode()
    )
    Path("wide.txt").write_text(f"{site.url}/5\r\n", "utf-16")
    with open("urls.txt", encoding="utf-8") as lines:
        for source in (f"{site.url}/0", Path("urls.txt"), lines, Path("wide.txt")):
            assert run_spider(Listed(source)).ok
    assert sorted(site.targets) == ["/0", "/1", "/1", "/2", "/2", "/3,4", "/3,4", "/5"]
    assert run_offline(Listed(["a.test/x"]), {"https://a.test/x": ""}).report.pages == 1


def test_a_start_url_that_is_none_fails_by_name():
    report = run_spider(Listed(["not a url", "ftp://a.test/"]))
    assert [failure.url for failure in report.failures] == ["not a url", "ftp://a.test/"]
    assert "must be an HTTP or HTTPS URL" in report.failures[0].message
    with pytest.raises(ConfigError, match="nowhere to start"):
        run_spider(Spider())


def test_a_relative_request_is_an_error_that_names_follow(serve):
    report, _ = collect(Doing(lambda *_: Request("/next"), serve({"/": ""}).url))
    assert "response.follow" in report.failures[0].message


@pytest.mark.parametrize(
    "domains", [["example.com"], ["https://Example.COM/x"], ["example.com:8080"], "example.com"]
)
def test_allowed_domains_take_subdomains_and_no_lookalikes(domains):
    hosts = ["example.com", "www.example.com", "notexample.com", "example.com.evil.test"]
    pages = {f"http://{host}/": page(host, *(f"http://{other}/" for other in hosts)) for host in hosts}
    result = run_offline(Titles("http://example.com/", allowed_domains=domains), pages)
    assert sorted(item["title"] for item in result.items) == hosts[:2]
    assert result.report.skipped["offsite"] == 4


def test_follow_keeps_session_and_callback_but_not_meta():
    fields = {"callback": print, "cb_kwargs": {"a": 1}, "session": "s", "meta": {"m": 1}, "render": True}
    answer = make_response('<a href="/x"></a>', **fields)
    for request in (answer.follow("/x"), answer.follow_css("a")[0], answer.follow_links()[0]):
        assert (request.callback, request.cb_kwargs, request.session, request.meta) == (
            print,
            {"a": 1},
            "s",
            {},
        )
        assert request.render
    assert answer.follow("/x", callback=len).cb_kwargs == {}


def test_follow_links_takes_distinct_pages_of_the_same_host():
    hrefs = [
        "/a",
        "/a#x",
        "/b.html",
        "/c.JPG?v=1",
        "/d.tar.gz",
        "//other.test/e",
        "/private/f",
        "/g?file=x.zip",
    ]
    answer = make_response(page("", *hrefs) + '<nav><a href="/n"></a></nav>', "http://a.test/")

    def paths(*selector, **options):
        return [request.url.split("/", 3)[3] for request in answer.follow_links(*selector, **options)]

    assert paths() == ["a", "b.html", "private/f", "g?file=x.zip", "n"]
    assert paths(allow=[r"\.html$", "/private/"], deny="/f") == ["b.html"]
    assert paths(same_host=False, allow="other") == ["e"]
    assert paths("nav") == ["n"]


def test_links_behave_as_a_list_and_changes_to_them_count(serve):
    def parse(_, response):
        links = response.follow_css("a")
        for request in links:
            request.headers["X"] = "changed"
        return [] if not links else links[:1] + [response.follow("/c")]  # noqa: RUF005

    site = serve({"/": page("", "/a", "/b"), "*": ""})
    collect(Doing(parse, site.url))
    assert set(site.targets) == {"/", "/a", "/c"}
    assert site.hit("/a").headers["x"] == "changed"


def test_a_followed_request_is_an_ordinary_one(serve):
    def parse(_, response):
        plain, moved, urgent, marked = (
            response.follow(f"/{name}") for name in ("plain", "old", "urgent", "marked")
        )
        moved.url, urgent.priority = f"{site.url}/new", 1
        marked.headers["X"] = "1"
        assert (
            copy.deepcopy(response.follow("/a"))
            == response.follow("/a").with_priority(0)
            == response.follow("/a")
        )
        assert response.follow("/a") == response.follow("/a") != response.follow("/b")
        yield from (plain, moved, urgent, marked)
        marked.url, marked.headers["X"] = f"{site.url}/again", "2"
        yield marked

    site = serve({"*": ""})
    assert collect(Doing(parse, site.url), concurrency=1, max_depth=1)[0].ok
    sent = [(hit.path, hit.headers.get("x")) for hit in site.hits[1:]]
    assert sent == [("/urgent", None), ("/plain", None), ("/new", None), ("/marked", "1"), ("/again", "2")]


def test_a_wall_of_redirects_is_one_page_and_shows_in_the_report(serve, mode):
    site = serve(
        {"/": page("home", "/1", "/2", "/3", "/login"), "/login": page("login"), "*": redirect("/login")}
    )
    report, found = titles(Titles(site.url), **mode)
    assert (found, report.skipped) == (["home", "login"], {"redirect_duplicate": 3})


def test_a_dead_link_is_missing_and_a_dead_start_url_fails(serve, mode):
    site = serve({"/": page("", "/404", "/410"), "/410": Reply("", 410)})
    report, _ = collect(Titles(site.url), **mode)
    assert (report.ok, sorted(gone.status for gone in report.missing)) == (True, [404, 410])
    report, _ = collect(Titles(f"{site.url}/404"), **mode)
    assert (report.ok, reasons(report)) == (False, ["http_404"])


def test_each_link_gets_the_cb_kwargs_of_its_moment(serve):
    class Numbered(Titles):
        def parse(self, response, n=None):
            yield {"url": response.url[-1], "n": n}
            for number in range(3) if n is None else ():
                response.request.cb_kwargs["n"] = number
                yield response.follow(f"/{number}")

    _, items = collect(Numbered(serve({"*": ""}).url))
    assert {item["url"]: item["n"] for item in items} == {"/": None, "0": 0, "1": 1, "2": 2}


def test_a_response_whose_url_has_no_path_resolves_against_its_own_host():
    for host in ("a.test", "b.test"):
        assert HtmlResponse(f"https://{host}").follow("/x").url == f"https://{host}/x"


@pytest.mark.parametrize("seed", range(5))
def test_property_one_fetch_for_each_meaning_however_it_is_spelt(seed):
    rng = random.Random(seed)
    paths = ["/a", "/A", "/a/", "/a%2Fb", "/a/b", "/a%252Fb"]
    fields = [("a", "1"), ("b", ""), ("c", "%26"), ("d", "x")]
    meanings = {(rng.choice(paths), frozenset(rng.sample(fields, rng.randrange(4)))) for _ in range(60)}

    def spelt(path, query):
        pairs = [f"{name}={value}" for name, value in rng.sample(sorted(query), len(query))]
        path = rng.choice([path, path.replace("/a", "/%61"), path.replace("%2F", "%2f"), f"/x/..{path}"])
        host = rng.choice(["a.test", "A.Test", "a.test:80"])
        return f"http://{host}{path}{'?' * bool(pairs)}{'&'.join(pairs)}{rng.choice(['', '#x'])}"

    starts = [spelt(*meaning) for meaning in sorted(meanings, key=str) for _ in range(4)]
    report = run_offline(Titles(*starts), {}).report
    assert (report.failed_requests, report.skipped) == (len(meanings), {"duplicate": 3 * len(meanings)})


@pytest.mark.parametrize("selector", ["form", "body"])
def test_a_form_in_a_template_is_not_submitted(selector):
    markup = "<p><template><form><input name=t></template><form method=post><input name=a value=1>"
    assert make_response(markup).submit(selector).data == b"a=1"
