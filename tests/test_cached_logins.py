"""One cache, several users, and sessions that expire between runs."""

import secrets
from urllib.parse import parse_qsl

import pytest
from helpers import Doing, Titles, collect, titles
from server import Reply, in_turn, page, redirect

from bombyx import Request, Spider

PAGES = [f"/p{n}" for n in range(10)]


class Members:
    """A site with a form login. Its CSRF token belongs to the session, and it may renew its cookie on every page."""

    def __init__(self, serve, new_id=True, rolling=False):
        self.users, self.tokens, self.new_id, self.rolling = {}, {}, new_id, rolling
        self.site = serve({"/door": self.door, "*": self.inside})

    def sid(self, hit):
        return hit.headers.get("cookie", "").partition("sid=")[2].partition(";")[0]

    def door(self, hit):
        sid = self.sid(hit)
        if hit.method == "GET":
            sid = secrets.token_hex(4)
            self.tokens[sid] = secrets.token_hex(4)
            fields = f"<input type=hidden name=csrf value={self.tokens[sid]}><input name=u><input type=password name=p>"
            if not self.new_id:
                fields = fields.replace("name=p>", "name=password>")
            return Reply(f"<form method=post>{fields}</form>", headers={"Set-Cookie": f"sid={sid}"})
        form = dict(parse_qsl(hit.body.decode()))
        if self.tokens.get(sid) != form["csrf"]:
            return Reply("", 403)
        sid = secrets.token_hex(4) if self.new_id else sid
        self.users[sid] = form["u"]
        return redirect("/", Set_Cookie=f"sid={sid}") if self.new_id else page("", *PAGES)

    def inside(self, hit):
        if (user := self.users.get(sid := self.sid(hit))) is None:
            return redirect("/door")
        headers = {"Set-Cookie": f"sid={sid}"} if self.rolling else {}
        return Reply(page("", *PAGES) if hit.path == "/" else page(user), headers=headers)

    def expire(self):
        self.users.clear()
        self.tokens.clear()
        self.site.log.clear()


class Submitting(Spider):
    def __init__(self, url, user, pages=10):
        self.start_urls, self.user, self.pages = [f"{url}/door"], user, pages

    def form(self, response, **fields):
        password = response.select_attrs("[type=password]", "name")[0]
        return response.submit(values={"u": self.user, password: "same"}, **fields)

    def parse(self, response):
        yield self.form(response, callback=self.home)

    def home(self, response):
        yield [response.follow(path, callback=self.member) for path in PAGES[: self.pages]]

    def member(self, response):
        yield {"title": response.text_from("h1")}


class Fetching(Submitting):
    async def parse(self, response):
        for requests in self.home(await self.fetch(self.form(response))):
            yield requests


class Hooked(Submitting):
    def __init__(self, url, user, pages=10):
        self.start_urls, self.url, self.user = [url + path for path in PAGES[:pages]], url, user

    async def login(self, session):
        await self.fetch(self.form(await self.fetch(Request(f"{self.url}/door", session=session))))

    def logged_out(self, response):
        return response.url.endswith("/door")

    def parse(self, response):
        return self.member(response)


def as_each_in_turn(members, spider, **settings):
    def run(user, pages=10, **settings):
        members.expire()
        report, found = titles(spider(members.site.url, user, pages), cache="cache", **settings)
        assert (report.ok, found) == (True, [user] * pages)
        return sorted(path for path in members.site.targets if path in PAGES)

    assert run("alice", 6, **settings) == PAGES[:6]
    assert run("bob", **settings) == PAGES
    assert run("alice", concurrency=1) == PAGES[6:]
    assert (run("alice", offline=True), members.site.log) == ([], [])


@pytest.mark.parametrize("spider", [Submitting, Fetching, Hooked])
@pytest.mark.parametrize("site", [{}, {"new_id": False}, {"rolling": True}], ids=str)
def test_each_user_really_logs_in_and_gets_their_own_cached_pages(serve, spider, site):
    as_each_in_turn(Members(serve, **site), spider)


@pytest.mark.parametrize("spider", [Submitting, Hooked])
def test_users_are_told_apart_across_workers(serve, spider):
    as_each_in_turn(Members(serve), spider, workers=2)


def test_a_form_that_was_cached_before_the_spider_could_log_in_is_fetched_anew(serve):
    members = Members(serve)
    collect(Titles(f"{members.site.url}/door"), cache="cache")
    members.expire()
    assert titles(Submitting(members.site.url, "alice"), cache="cache")[1] == ["alice"] * 10


def test_a_resumed_job_remembers_who_logged_in(serve):
    members = Members(serve)
    for user in ("alice", "bob"):
        spider, settings = Submitting(members.site.url, user), {"cache": "cache", "job": user}
        collect(spider, max_pages=2, **settings)
        assert titles(spider, **settings)[1] == [user] * 10


@pytest.mark.parametrize("offline", [False, True])
def test_someone_who_does_not_log_in_gets_no_member_s_page(serve, offline):
    members = Members(serve)
    collect(Submitting(members.site.url, "alice"), cache="cache")
    assert "alice" not in titles(Titles(f"{members.site.url}/p1"), cache="cache", offline=offline)[1]


@pytest.mark.parametrize("given_as", ["setting", "header", "cookies", "workers"])
def test_users_with_their_own_cookies_get_their_own_cached_pages(serve, given_as):
    site = serve(
        {"*": lambda hit: page(hit.headers.get("cookie", ""), *(["/next"] * (given_as != "header")))}
    )
    asked = []
    for user in ("alice", "bob", "alice"):
        header = {"Cookie": f"sid={user}"}
        fields = {"header": {"headers": header}, "cookies": {"cookies": {"sid": user}}}.get(given_as, {})
        settings = {
            "headers": None if fields else header,
            "workers": 1 + (given_as == "workers" and user == "bob"),
        }
        site.log.clear()
        assert set(titles(Titles(Request(site.url, **fields)), cache="cache", **settings)[1]) == {
            f"sid={user}"
        }
        asked.append(bool(site.hits))
    assert asked == [True, True, False]


@pytest.mark.parametrize(
    "login",
    [
        lambda url, user: Request(f"{url}/api/session", json={"auth": {"id": user, "pw": "x"}}),
        lambda url, user: Request(f"{url}/magic?token={user}"),
        lambda url, user: Request(f"{url}/login", headers={"Authorization": user}),
        lambda url, user: Request(f"{url}/enter", data={"username": user}),
        lambda url, user: Request(f"{url}/doku.php", data={"do": "login", "u": user, "p": "x"}),
    ],
)
def test_other_kinds_of_login_tell_users_apart(serve, login):
    def enter(hit):
        return Reply(
            page("", "/me"), headers={"Set-Cookie": f"{'alice' if 'alice' in str(hit) else 'bob'}=1; Path=/"}
        )

    site = serve({"/me": lambda hit: page(hit.headers["cookie"]), "*": enter})
    for user in ("alice", "bob", "alice"):
        assert titles(Titles(login(site.url, user)), cache="cache")[1] == ["", f"{user}=1"]
    assert (len(site.hits), site.targets.count("/me")) == (5, 2)


def test_a_post_that_merely_opens_a_session_tells_users_apart_too(serve):
    async def parse(_, response):
        await spider.fetch(Request(f"{site.url}/enter", data={"as": users[-1]}))
        return {"title": (await spider.fetch(f"{site.url}/me")).text}

    site = serve(
        {
            "/": "",
            "/enter": lambda hit: Reply(headers={"Set-Cookie": hit.body.decode()}),
            "/me": lambda hit: hit.headers["cookie"],
        }
    )
    spider, users = Doing(parse, site.url), []
    for user, offline in (("alice", False), ("bob", False), ("alice", False), ("alice", True), ("bob", True)):
        users.append(user)
        assert titles(spider, cache="cache", offline=offline)[1] == [f"as={user}"]
    assert site.targets.count("/me") == 2


def test_searches_by_post_stay_cached_though_the_site_sets_cookies(serve):
    site = serve({"/": lambda hit: Reply(page(hit.body), headers={"Set-Cookie": f"sid={hit.nth}"})})
    spider = Titles(*(Request(site.url, data={"q": n}) for n in range(20)))
    first = titles(spider, cache="cache")[1]
    assert (
        titles(spider, cache="cache", concurrency=1)[1]
        == titles(spider, cache="cache", offline=True)[1]
        == first
    )
    assert len(site.hits) <= 20 + 2  # until one has been answered, a search might be a login


def test_retry_failed_asks_the_site_and_not_the_cache(serve):
    site = serve({"/": in_turn("maintenance", page("back"))})
    spider = Doing(lambda _, response: {"title": response.select_texts("h1")[0]}, site.url)
    assert not collect(spider, cache="cache", job="job")[0].ok
    assert titles(spider, cache="cache", job="job", retry_failed=True)[1] == ["back"]
    assert (titles(spider, cache="cache")[1], len(site.hits)) == (["back"], 2)
