import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from helpers import Doing, Titles, collect, reasons, titles
from server import Reply, in_turn, page, redirect

from bombyx import ConfigError, PipelineError, Request, Response, Retry
from bombyx.testing import make_response, run_callback, run_offline


class Saver(Titles):
    def open(self):
        self.folder = Path("files").absolute()

    async def parse(self, response):
        yield await self.download(
            [response.urljoin(href) for href in response.select_attrs("a", "href")], self.folder
        )


def test_mending_a_selector_costs_the_site_nothing(serve, mode):
    site = serve({"/": page("home", "/hop", "/b"), "/hop": redirect("/a"), "/a": page("a"), "/b": page("b")})
    collect(Doing(lambda _, r: r.follow_css("a") or 1 / 0, site.url), cache="cache")
    site.log.clear()
    assert titles(Titles(site.url), cache="cache", delay=60, **mode)[1] == ["a", "b", "home"]
    assert not site.log


def test_offline_a_miss_is_a_failure_and_a_dead_link_stays_one(serve):
    site = serve({"/": page("home", "/gone", "/error"), "/error": Reply("", 500)})
    collect(Titles(site.url), cache="cache", retries=0)
    site.log.clear()
    result = run_offline(Titles(site.url), cache="cache")
    assert (result.items, reasons(result.report), result.report.missing_count) == (
        [{"title": "home"}],
        ["offline"],
        1,
    )
    assert not site.log
    collect(Titles(site.url), cache="cache", retries=0)
    assert set(site.targets) - {"/"} == {"/error", "/gone"}  # the home page may be probed for a wall
    with pytest.raises(ConfigError, match="no cache at"):
        run_offline(Titles(site.url), cache="other")


def test_an_answer_refused_with_retry_is_not_cached(serve):
    def parse(_, response):
        if response.text == "captcha":
            raise Retry("captcha")
        return response.text

    spider = Doing(parse, serve({"/": in_turn("captcha", "good", "never asked")}).url)
    assert [collect(spider, cache="cache", retries=0)[1] for _ in range(3)] == [[], ["good"], ["good"]]


@pytest.mark.parametrize(
    ("validator", "condition"), [("ETag", "if-none-match"), ("Last-Modified", "if-modified-since")]
)
def test_a_stale_entry_is_revalidated(serve, validator, condition):
    site = serve({"/": in_turn(Reply(page("old"), headers={validator: "v1"}), Reply("", 304), page("new"))})
    found = [titles(Titles(site.url), cache="cache", cache_max_age=age)[1] for age in (0, 3600, 0, 0, 3600)]
    assert found == [["old"], ["old"], ["old"], ["new"], ["new"]]
    assert [hit.headers.get(condition) for hit in site.hits] == [None, "v1", "v1"]


def test_a_304_brings_its_headers_but_does_not_describe_the_body(serve):
    def parse(_, response):
        yield {"type": response.content_type, "rows": response.json(), "kept": response.headers.get("x-kept")}
        if link := response.headers.get("link"):
            yield response.follow(link[1 : link.index(">")])

    first = Reply("[1]", headers={"ETag": "v1", "Content-Type": "application/json", "X-Kept": "yes"})
    site = serve({"/": in_turn(first, Reply("", 304, {"Link": '</2>; rel="next"'})), "/2": [2]})
    runs = [collect(Doing(parse, site.url), cache="cache", cache_max_age=age)[1] for age in (0, 0, 3600)]
    assert [[row["rows"] for row in rows] for rows in runs] == [[[1]], [[1], [2]], [[1], [2]]]
    assert (runs[1][0], site.targets) == (runs[0][0], ["/", "/", "/2"])


@pytest.mark.parametrize(
    ("fields", "headers"),
    [({"data": "q"}, {}), ({}, {"Cache-Control": "private, No-Store"}), ({"headers": {"If-Match": "*"}}, {})],
    ids=["post", "no-store", "own condition"],
)
def test_what_cannot_be_revalidated_is_replayed_until_stale_and_then_sent_plainly(serve, fields, headers):
    validators = {"ETag": "v1", "Last-Modified": "Mon, 01 Jan 2024 00:00:00 GMT"}
    site = serve({"/": lambda hit: Reply(page(hit.nth), headers=validators | headers)})
    spider = Titles(Request(site.url, **fields))
    assert [titles(spider, cache="cache", cache_max_age=age)[1] for age in (0, 3600, 0)] == [
        ["1"],
        ["1"],
        ["2"],
    ]
    assert site.hits[1].headers == site.hits[0].headers


@pytest.mark.parametrize("given_as", ["setting", "header"])
def test_each_agent_gets_its_own_variant(serve, given_as):
    vary = {"Vary": "Accept-Encoding, User-Agent"}
    site = serve({"/": lambda hit: Reply(page(hit.headers["user-agent"]), headers=vary)})

    def run(agent, **settings):
        request = Request(site.url, headers={"User-Agent": agent} if given_as == "header" else {})
        return titles(
            Titles(request), cache="cache", user_agent=agent if given_as == "setting" else None, **settings
        )

    assert [run(agent)[1] for agent in ("phone", "desk", "phone")] == [["phone"], ["desk"], ["phone"]]
    assert (run("phone", offline=True)[1], len(site.hits)) == (["phone"], 2)
    # An agent of the request's own may have been drawn by lot.
    assert run("watch", offline=True)[1] == ([] if given_as == "setting" else ["desk"])


@pytest.mark.parametrize(("vary", "asked"), [("Cookie", 2), ("Referer", 2), ("*", 3)])
def test_a_page_that_varies_is_not_replayed_for_another_request(serve, vary, asked):
    def price(hit):
        return Reply(page(hit.headers["cookie"]), headers={"Vary": vary})

    def choose(hit):
        return Reply(page("", "/price"), headers={"Set-Cookie": f"currency={hit.path[1:]}"})

    site = serve({"/price": price, "*": choose})
    for currency in ("eur", "usd", "usd"):
        assert titles(Titles(f"{site.url}/{currency}"), cache="cache")[1] == ["", f"currency={currency}"]
    assert titles(Titles(f"{site.url}/usd"), cache="cache", offline=True)[1] == ["", "currency=usd"]
    assert site.targets.count("/price") == asked


def test_a_page_that_varies_with_a_cookie_that_is_new_each_night_is_asked_for_by_its_etag_alone(serve):
    def price(hit):
        headers = {"Vary": "Cookie", "ETag": "v1", "Last-Modified": "Mon, 01 Jan 2024 00:00:00 GMT"}
        return Reply("", 304) if "if-none-match" in hit.headers else Reply(page("9"), headers=headers)

    site = serve(
        {"/": lambda hit: Reply(page("", "/p"), headers={"Set-Cookie": f"a={hit.nth}"}), "/p": price}
    )
    for _ in range(2):
        report, found = titles(Titles(site.url), cache="cache", cache_max_age=0)
    assert (found, report.statuses[304], "if-modified-since" in site.hits[-1].headers) == (
        ["", "9"],
        1,
        False,
    )


def test_a_post_outdates_its_own_url_and_the_one_that_it_redirects_to(serve):
    state = []

    def search(hit):
        state.append(hit.body.decode())
        return redirect("/results", 303) if hit.method == "POST" else page(state[-2:-1])

    async def parse(spider, _):
        for word in words:
            yield {"title": (await spider.fetch(Request(f"{site.url}/search", data=word))).text_from("h1")}
        yield {"title": (await spider.fetch(f"{site.url}/search")).text_from("h1")}

    site = serve({"/": "", "/search": search, "/results": lambda _: page(state[-1])})
    for words in ("ab", "ab", "c"):
        assert titles(Doing(parse, site.url), cache="cache")[1] == [f"['{words[-1]}']", *words]
    assert site.targets.count("/results") == 3


@pytest.mark.parametrize(
    "gate",
    [Reply(page("wait"), headers={"cf-mitigated": "challenge"}), redirect("/consent?to=/a")],
    ids=["bot check", "redirect"],
)
def test_a_gate_is_not_replayed_once_the_site_serves_again(serve, gate):
    site = serve({"/a": gate, "/consent": page("consent")})
    assert not collect(Titles(f"{site.url}/a"), cache="cache")[0].ok
    site.routes["/a"] = page("a")
    assert titles(Titles(f"{site.url}/a"), cache="cache")[1] == ["a"]


def test_a_cached_robots_txt_lasts_a_day(serve):
    site = serve(
        {"/robots.txt": in_turn("", "User-agent: *\nDisallow: /a"), "/": page("", "/a"), "/a": page("a")}
    )
    assert titles(Titles(site.url), cache="cache")[1] == ["", "a"]
    with closing(sqlite3.connect("cache", isolation_level=None)) as db:
        db.execute("UPDATE answer SET stored = stored - 25 * 3600")
    assert (titles(Titles(site.url), cache="cache")[1], len(site.hits)) == ([""], 2)


def test_the_cache_tells_bodies_and_users_apart(serve):
    site = serve({"/": lambda hit: page(hit.body.decode() + hit.headers["authorization"])})
    for body, user in ("ax", "bx", "ay", "ax"):
        request = Request(site.url, data=body, headers={"Authorization": user})
        assert titles(Titles(request), cache="cache")[1] == [body + user]
    assert len(site.hits) == 3


def test_run_callback_on_a_saved_page():
    Path("saved.html").write_bytes(("<meta charset=koi8-r>" + page("я", "/next")).encode("koi8-r"))
    result = run_callback(Titles().parse, make_response(Path("saved.html"), "https://a.test/"))
    assert (result.items, [request.url for request in result.requests]) == (
        [{"title": "я"}],
        ["https://a.test/next"],
    )
    with pytest.raises(PipelineError):
        run_callback(lambda response: {"a": response}, make_response(""))


def test_run_offline_serves_redirects_json_and_files():
    pages = {
        "a.test/": Response("", 302, {"Location": "/x"}),
        "a.test/x": page("", "/f"),
        "a.test/f": {"a": 1},
    }
    (saved,) = run_offline(Saver("a.test"), pages).items
    assert Path(saved["path"]).read_text() == '{"a":1}'
