"""Sites that stop serving midway: a crawl that is ok has every item, and one that is not can be resumed."""

import random
import time
from pathlib import Path

import pytest
from helpers import (
    BOMBYX,
    SLOWNESS,
    Titles,
    assert_balanced,
    bombyx,
    collect,
    reasons,
    rows,
    running,
    titles,
    wait_until,
)
from server import LOGIN, Raw, Reply, Site, page, redirect

from bombyx import Request, run_spider

PAGES = 450
WALLS = {
    "login": lambda hit: redirect("/login"),
    "login with next": lambda hit: redirect(f"/login?next={hit.path}"),
    "home": lambda hit: redirect("/"),
    "offsite": lambda hit: redirect("http://127.0.0.2:9/"),
    "404": lambda hit: Reply("", 404),
    "403": lambda hit: Reply("", 403),
    "502": lambda hit: Reply("", 502),
    "closed": lambda hit: Raw(),
}


class Walled:
    """Routes that serve 200 pages, and then answer with `wall` for `seconds`."""

    def __init__(self, wall, seconds=1e9, pages=PAGES):
        self.wall, self.seconds, self.served, self.since, self.refused = wall, seconds, 0, None, 0
        self.routes = {
            "/": page("home", *(f"/{n}" for n in range(pages))),
            "/login": LOGIN,
            "*": self,
        }

    def __call__(self, hit):
        if self.served == 200:
            self.since = self.since or hit.at
            if hit.at < self.since + self.seconds:
                self.refused += 1
                return self.wall(hit)
        self.served += 1
        return page(hit.path[1:])


def assert_whole(pages=PAGES):
    assert sorted(row["title"] for row in rows("out.csv")) == sorted(["home", *map(str, range(pages))])


@pytest.mark.parametrize("wall", WALLS)
def test_a_wall_that_stays_stops_the_crawl_and_a_resume_gives_every_page(serve, wall):
    walled = Walled(WALLS[wall])
    spider, settings = Titles(serve(walled.routes).url), {"job": "job", "output": "out.csv", "patience": 0.1}
    for _ in range(2):  # the second run meets the wall at once, and knows it by what the first was served
        report = run_spider(spider, **settings)
        assert (report.ok, report.reason, report.finished, report.items) == (False, "wall", False, 201)
        assert (report.failures, report.missing, report.skipped) == ([], [], {})
        assert_balanced(report)
    said = {"404": "answers 404", "403": "answers 403", "502": "answers 502", "closed": "(dropped)"}
    assert said.get(wall, "redirects to http://127.0.0.") in report.problems[0]
    assert walled.refused < 200
    walled.seconds = 0
    assert run_spider(spider, **settings).ok
    assert_whole()


@pytest.mark.parametrize("wall", ["login with next", "404", "502"])
def test_a_wall_that_lifts_in_time_costs_no_page(serve, wall, caplog):
    walled = Walled(WALLS[wall], seconds=0.5 * SLOWNESS)
    report = run_spider(Titles(serve(walled.routes).url), output="out.csv")
    assert (report.ok, report.skipped, report.missing) == (True, {}, [])
    assert_whole()
    assert "Its pages stay queued" in caplog.text


def test_a_wall_is_met_the_same_way_by_workers(serve, remote):
    assert run_spider(
        Titles(serve(Walled(WALLS["home"], seconds=0.5).routes).url), output="out.csv", **remote
    ).ok
    assert_whole()


def brief(wall, answers):
    walled = Walled(lambda hit: WALLS[wall](hit) if walled.refused <= answers else page(hit.path[1:]))
    return walled


@pytest.mark.parametrize("answers", [1, 3, 16, 17])
@pytest.mark.parametrize("wall", ["404", "home", "login with next"])
def test_a_wall_that_comes_and_goes_costs_no_page_however_brief(serve, wall, answers):
    report = run_spider(Titles(serve(brief(wall, answers).routes).url), output="out.csv")
    assert (report.ok, report.missing, report.skipped) == (True, [], {})
    assert_whole()


@pytest.mark.parametrize("wall", ["404", "403", "home"])
def test_a_brief_wall_is_told_from_the_dead_links_around_it(serve, wall):
    routes = brief(wall, 8).routes
    links = [f"/{n}" if step else f"/dead{n}" for n in range(PAGES) for step in range(n % 10 > 0, 2)]
    routes |= {"/": page("home", *links)} | {link: Reply("", 404) for link in links if "dead" in link}
    report = run_spider(Titles(serve(routes).url), output="out.csv")
    assert (report.ok, report.missing_count) == (True, PAGES // 10)
    assert_whole()


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_a_resume_that_meets_only_the_last_of_a_wall_costs_no_page(serve, method):
    class Asking(Titles):
        def parse(self, response):
            yield {"title": response.text_from("h1")}
            yield [Request(response.urljoin(a.attr("href")), method=method) for a in response.css("a")]

    walled = Walled(WALLS["404"])
    walled.routes["/"] = lambda hit, home=walled.routes["/"]: Reply("", 404) if is_shut() else home
    is_shut = lambda: walled.refused and walled.refused < last  # noqa: E731
    spider, settings, last = Asking(serve(walled.routes).url), {"job": "job", "output": "out.csv"}, 1e9
    assert run_spider(spider, patience=0, **settings).reason == "wall"
    last = walled.refused + 2
    walled.wall = lambda hit: Reply("", 404) if walled.refused <= last else page(hit.path[1:])
    assert run_spider(spider, **settings).ok
    assert_whole()


def test_a_brief_wall_is_seen_whole_though_it_falls_on_two_callbacks(serve):
    class Shop(Titles):
        def parse(self, response):
            yield from self.item(response)
            for link in response.select_attrs("a", "href"):
                yield response.follow(link, callback=None if int(link[1:]) % 4 else self.item)

        def item(self, response):
            yield {"title": response.text_from("h1")}

    walled = brief("404", 8)
    walled.served = 180  # so it comes before the host has earned any request
    assert run_spider(Shop(serve(walled.routes).url), output="out.csv").ok
    assert_whole()


@pytest.mark.parametrize("wall", ["404", "home"])
@pytest.mark.parametrize("gap", [17, 20, 25])
def test_walls_that_follow_one_another_cost_no_page(serve, wall, gap):
    # With gaps all alike, the last pages can fall in step with the walls, and then rightly fail every time.
    rng = random.Random(gap)
    is_shut = [shut for _ in range(100) for shut in [False] * (gap + rng.randrange(4)) + [True] * 12]

    def flapping(hit):
        return WALLS[wall](hit) if is_shut[len(site.log) % len(is_shut)] else page(hit.path[1:])

    site = serve(Walled(None).routes | {"*": flapping})
    settings = {"job": "job", "output": "out.csv", "patience": 0, "retry_failed": True}
    assert any(run_spider(Titles(site.url), **settings).ok for _ in range(50))
    assert_whole()


def test_an_outage_at_the_second_asking_vouches_for_nothing(serve):
    walled = brief("404", 10)
    site = serve(walled.routes | {"*": lambda hit: Reply("", 502) if hit.nth == 2 else walled(hit)})
    assert run_spider(Titles(site.url), output="out.csv").ok
    assert_whole()


def test_asking_again_runs_no_callback_twice(serve):
    class Counting(Titles):
        def parse(self, response):
            seen.append(response.url)
            return super().parse(response)

    seen, walled = [], brief("404", 10)
    moved = {f"/{n}": redirect(f"/new/{n}") for n in range(0, PAGES, 7)}
    site = serve(walled.routes | moved | {f"/new{path}": page(path[1:]) for path in moved})
    assert run_spider(Counting(site.url), output="out.csv").ok
    assert len(seen) == len(set(seen)) == PAGES + 1
    assert_whole()


@pytest.mark.parametrize("later", [lambda hit: redirect(f"/other{hit.nth}"), lambda hit: Reply("", 410)])
def test_a_link_that_leads_somewhere_new_each_time_or_works_once_is_believed(serve, later):
    once = {"/400": lambda hit: later(hit) if hit.nth > 1 else redirect("/first"), "/first": page("400")}
    assert run_spider(Titles(serve(brief("404", 10).routes | once).url), output="out.csv").ok
    assert_whole()


def test_a_wall_on_the_last_pages_is_found_at_the_end(serve):
    report, _ = collect(Titles(serve(Walled(WALLS["404"], pages=202).routes).url), patience=0)
    assert (report.ok, report.pending, report.missing_count) == (False, 2, 0)


def test_a_host_that_refuses_connections_is_waited_for_while_the_others_finish(serve):
    gone, other = (
        Site({"/": page("home", *(f"/{n}" for n in range(PAGES)))}),
        serve({"*": Reply(page("x"), wait=0.01)}),
    )

    class Closing(Titles):
        def parse(self, response):
            if response.url == f"{gone.url}/" and not Path("closed").exists():
                gone.close()
                Path("closed").touch()
            return super().parse(response)

    spider = Closing(gone.url, *(f"{other.url}/{n}" for n in range(400)))
    report = run_spider(spider, job="job", patience=0.1)
    assert (report.pages, report.pending, report.failures) == (401, PAGES, [])
    assert "gives no page (connect)" in report.problems[0]
    serve(gone.routes | {"*": lambda hit: page(hit.path)}, port=gone.port)
    assert run_spider(spider, job="job").pages == 401 + PAGES


def test_only_the_callback_behind_the_wall_is_judged(serve):
    class Shop(Titles):
        def parse(self, response):
            number = int(response.url.rpartition("/")[2])
            yield response.follow(f"/item/{number}", callback=self.item)
            yield [response.follow(f"/list/{number + 1}")] * (number < 60)

        def item(self, response):
            return {"title": response.text_from("h1")}

    site = serve(
        {"*": lambda hit: Reply(page(hit.path), 404 if "item" in hit.path and len(site.log) > 40 else 200)}
    )
    report, _ = collect(Shop(f"{site.url}/list/0"), patience=0)
    assert (report.ok, report.reason, report.missing_count) == (False, "wall", 0)


@pytest.mark.parametrize("order", ["at random", "in turn", "in blocks"])
def test_a_healthy_site_with_many_bad_links_is_ok_and_little_asked_more(serve, order):
    kinds = [page("fine"), Reply("", 404), redirect("/")]
    fates = [kinds[n // 500] for n in range(1500)] if order == "in blocks" else kinds * 500
    if order == "at random":
        random.Random(1).shuffle(fates)
    site = serve({"/": page("", *(f"/{n}" for n in range(1500))), "*": lambda hit: fates[int(hit.path[1:])]})
    report, _ = collect(Titles(site.url))
    assert (report.ok, report.pages, report.missing_count) == (
        True,
        1 + fates.count(page("fine")),
        fates.count(Reply("", 404)),
    )
    assert len(site.hits) <= 1.15 * (1501 + fates.count(redirect("/")))


def test_a_site_where_every_page_redirects_is_ok(serve):
    site = serve({"/": page("home", *(f"/id/{n}" for n in range(300)))})
    site.routes["*"] = lambda hit: (
        redirect(hit.path.replace("id", "name")) if "id" in hit.path else page(hit.path)
    )
    report, found = titles(Titles(site.url))
    assert (report.ok, len(set(found)), len(site.hits) < 620) == (True, 301, True)


def test_a_host_that_never_worked_fails_at_once(serve):
    site = serve({"*": Reply("", 403)})
    report, _ = collect(Titles(*(f"{site.url}/{n}" for n in range(50))))
    assert (reasons(report), len(site.hits)) == (["http_403"] * 50, 50)


def test_a_post_that_the_server_may_have_acted_on_is_not_sent_again(serve):
    walled = Walled(WALLS["502"], seconds=0.3)
    site = serve(walled.routes)
    starts = [Request(f"{site.url}/{n}", method="POST" if n % 10 == 9 else "GET") for n in range(300)]
    report, _ = collect(Titles(*starts))
    posts = [hit.path for hit in site.hits if hit.method == "POST"]
    assert (len(posts), len(set(posts)), report.pages + report.failed_requests) == (30, 30, 300)


def test_a_limit_is_reached_though_the_last_answers_are_suspect(serve):
    site = serve({"/": page("home", *(f"/{n}" for n in range(9))), "/0": Reply("", 404), "*": page("x")})
    assert collect(Titles(site.url), max_pages=2)[0].reason == "max_pages"


def test_a_long_retry_after_is_never_cut_short(serve):
    site, other = serve(Walled(lambda hit: Reply("", 429, {"Retry-After": "3600"})).routes), serve({"*": ""})
    spider = Titles(site.url, other.url)
    first, asked = run_spider(spider, job="job"), len(site.log)
    second = run_spider(spider, job="job")
    for report in (first, second):
        assert (report.ok, report.reason, report.pages, report.failures) == (False, "wall", 202, [])
        assert "Retry-After to be left alone until 20" in report.problems[0]
    assert len(site.log) == asked <= 202 + 8


def test_what_a_wall_answered_is_not_cached(serve):
    walled = Walled(WALLS["login with next"])
    spider = Titles(serve(walled.routes).url)
    assert not run_spider(spider, cache="cache", patience=0).ok
    walled.seconds = 0
    assert run_spider(spider, cache="cache", output="out.csv").ok
    assert_whole()


def test_the_command_keeps_the_job_and_status_says_what_the_site_does(serve):
    site = serve(Walled(WALLS["403"]).routes)
    with running(*BOMBYX, "scrape", site.url, "--follow=a", "-oo.csv"):
        wait_until(lambda: "answers 403, even for" in bombyx("status").stdout)
    time.sleep(0.1)
    done = bombyx("resume", "--patience=0")
    assert (done.returncode, "answers 403" in done.stderr, "Next: bombyx resume" in done.stderr) == (
        1,
        True,
        True,
    )
