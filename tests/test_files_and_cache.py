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
