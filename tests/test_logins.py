"""The `login` and `logged_out` hooks."""

import collections
import secrets
from pathlib import Path

import pytest
from helpers import Titles, collect, reasons, titles
from server import Reply, page, redirect

from bombyx import Request, SpiderError, run_spider

FORM = "<form method=post action=/login><input name=user><input name=password type=password></form>"


class Members:
    """A site on which each login is good for `lasts` pages. As Django does, it deletes a dead cookie."""

    def __init__(self, pages=200, lasts=10**9, turned_away=None):
        self.pages, self.lasts, self.left, self.logins = pages, lasts, {}, collections.Counter()
        self.password, self.turned_away = "silk", turned_away or self.to_login
        self.routes = {"/login": self.login, "/public": page("public"), "*": self.private}

    def login(self, hit):
        form = dict(pair.split("=") for pair in hit.body.decode().split("&") if pair)
        if hit.method == "GET":
            return redirect("/") if self.left.get(hit.headers.get("cookie")) else FORM
        self.logins[form["user"]] += 1
        if form["password"] != self.password:
            return FORM
        self.left[cookie := f"sid={form['user']}-{secrets.token_hex(4)}"] = self.lasts
        return Reply("welcome", headers={"Set-Cookie": cookie})

    @staticmethod
    def to_login(hit):
        reply = redirect(f"/login?next={hit.path}", Set_Cookie="sid=; Max-Age=0")
        reply.wait = 0.05 * (len(hit.path) % 2)  # so that some of these come after the next login
        return reply

    def private(self, hit):
        if not self.left.get(cookie := hit.headers.get("cookie")):
            return self.turned_away(hit)
        self.left[cookie] -= 1
        links = [f"/{n}" for n in range(self.pages)] * (hit.path == "/")
        return FORM if hit.path == "/staff" else page(f"{cookie[4:-9]}{hit.path}", *links)


class Watchful(Titles):
    def logged_out(self, response):
        return response.select_first("[type=password]") is not None


class LoggingIn(Titles):
    async def login(self, session):
        form = await self.fetch(getattr(self.starts[0], "url", self.starts[0]).removesuffix("/") + "/login")
        await self.fetch(form.submit(values={"user": session or "ann", "password": "silk"}))


class Member(LoggingIn, Watchful):
    pass


def every_page(user="ann", pages=200):
    return [f"{user}/", *(f"{user}/{n}" for n in range(pages))]


@pytest.mark.parametrize(("lasts", "logins"), [(10**9, 1), (60, 4)])
def test_login_runs_once_for_each_lapse_and_no_retry_is_spent(serve, mode, lasts, logins):
    members = Members(lasts=lasts)
    report, found = titles(Member(serve(members.routes).url), retries=0, **mode)
    assert (report.ok, report.retries, found, members.logins) == (
        True,
        0,
        sorted(every_page()),
        {"ann": logins},
    )


def test_a_login_that_lasts_for_fewer_pages_than_are_in_flight(serve):
    members = Members(pages=30, lasts=3)
    report, found = titles(Member(serve(members.routes).url))
    assert (report.ok, found, members.logins) == (True, sorted(every_page(pages=30)), {"ann": 11})


def test_each_session_logs_in_by_itself(serve):
    members = Members(lasts=150)
    url = serve(members.routes).url
    _, found = titles(Member(Request(url, session="ann"), Request(url, session="bob")))
    assert (found, members.logins) == (sorted(every_page() + every_page("bob")), {"ann": 2, "bob": 2})


@pytest.mark.parametrize("turned_away", [None, lambda hit: Reply("", 404), lambda hit: Reply("", 403)])
def test_a_wall_calls_login_too(serve, turned_away):
    members = Members(lasts=120, turned_away=turned_away)
    report, found = titles(LoggingIn(serve(members.routes).url))
    assert (report.ok, found, members.logins) == (True, sorted(every_page()), {"ann": 2})


def test_fetch_and_download_wait_for_a_new_login(serve):
    class Saving(Member):
        async def parse(self, response):
            links = response.follow_css("a")
            yield [{"title": (await self.fetch(link)).text_from("h1")} for link in links]
            yield [
                {"title": Path(file.path).read_text()[7:10]} for file in await self.download(links, "files")
            ]

    members = Members(pages=20, lasts=15, turned_away=lambda hit: FORM)
    _, found = titles(Saving(serve(members.routes).url))
    assert found == sorted(every_page(pages=20)[1:] + ["ann"] * 20)


@pytest.mark.parametrize(("when", "logins"), [("at once", 1), ("midway", 2)])
def test_a_login_that_does_not_help_stops_the_crawl_resumably(serve, when, logins):
    members = Members(lasts=120)
    site = serve(members.routes)

    def private(hit):
        members.password = "changed"
        return members.private(hit)

    site.routes["*"], members.password = private, "changed" if when == "at once" else "silk"
    report, found = titles(Member(site.url), job="job")
    assert (report.ok, report.reason, report.failures, members.logins) == (
        False,
        "login",
        [],
        {"ann": logins},
    )
    assert len(report.problems) == 1
    assert "login() did not help" in report.problems[0]
    site.routes["*"], members.password = members.private, "silk"
    report, more = titles(Member(site.url), job="job")
    assert (report.ok, sorted(found + more)) == (True, sorted(every_page()))


def test_a_resume_with_a_session_that_is_still_good_logs_in_as_a_new_visitor(serve):
    spider = Member(serve(Members(pages=20).routes).url)
    assert run_spider(spider, job="job", max_pages=5).ok
    assert run_spider(spider, job="job").pages == 21


def test_public_pages_do_not_hide_a_wrong_password(serve):
    members = Members()
    members.password = "changed"
    url = serve(members.routes).url
    report, _ = collect(Member(url, *(f"{url}/public?{n}" for n in range(300))))
    assert (report.reason, report.failures, members.logins["ann"] <= 4) == ("login", [], True)


def test_a_page_that_always_looks_logged_out_fails_alone(serve):
    members = Members(pages=20)
    url = serve(members.routes).url

    class Curious(Member):
        def parse(self, response):
            yield from super().parse(response)
            yield response.follow("/staff")

    report, found = titles(Curious(url))
    assert (reasons(report), found, report.finished) == (["logged_out"], sorted(every_page(pages=20)), True)


def test_with_no_login_hook_a_lapse_stops_the_crawl(serve):
    members = Members()
    members.left["sid=ann-00000000"] = 50
    report, _ = collect(Watchful(serve(members.routes).url), headers={"Cookie": "sid=ann-00000000"})
    assert (report.ok, report.pages, "has no login" in report.problems[0]) == (False, 50, True)


def test_an_error_in_login_names_its_line(serve):
    class Broken(Titles):
        def login(self, session):
            return 1 / 0

    with pytest.raises(SpiderError, match=r"login\(\) failed: ZeroDivisionError.*test_logins.py"):
        run_spider(Broken(serve().url))


def test_callbacks_and_flags_with_the_hooks_names_are_no_hooks(serve):
    class Older(Titles):
        finished = logged_out = False

        def parse(self, response):
            return response.follow("/next", callback=self.login)

        def login(self, response):
            return {"title": response.url[-4:]}

    assert titles(Older(serve({"*": ""}).url))[1] == ["next"]


def test_the_login_is_never_replayed_from_the_cache_unless_offline(serve):
    members = Members(pages=5)
    spider = Member(serve(members.routes).url)
    for offline in (False, False, True):
        assert titles(spider, cache="cache", offline=offline)[1] == sorted(every_page(pages=5))
    assert (members.logins, sorted(members.left.values())) == ({"ann": 2}, [10**9 - 6, 10**9])
