"""The checks for blocked crawls do no harm on a site that withholds nothing."""

import random
from collections import Counter

import pytest
from helpers import SLOWNESS, Doing, Titles, collect, titles
from server import Raw, Reply, page, redirect

from bombyx import Request, run_spider

GONE = Reply("Not found", 404)


def number(hit):
    return int(hit.path.rpartition("/")[2])


def test_links_that_work_once_give_their_rows(serve):
    def route(hit):
        if hit.path.startswith("/once/"):
            return redirect(f"/view?id={number(hit)}") if hit.nth == 1 else Reply("", 410)
        return page(hit.target) if hit.path == "/view" else page(hit.path, f"/once{hit.path}")

    site = serve({"/": page("home", *(f"/{n}" for n in range(300))), "*": route})
    report, found = titles(Titles(site.url))
    assert (report.ok, len(found), len(set(found)), len(site.hits)) == (True, 601, 601, 901)


def test_no_check_moves_a_cursor_that_the_server_keeps(serve):
    def scroll(hit):
        batch = range(20 * hit.nth - 20, min(20 * hit.nth, 400))
        return "".join(f"<a href=/item/{n}>{n}</a>" for n in batch) or "The end"

    def parse(_, response):
        for text in (texts := response.select_texts("a")):
            yield {"n": int(text)}
        yield response.follow_css("a")
        yield [response.follow("/scroll", dont_filter=True)] * bool(texts)

    site = serve({"/scroll": scroll, "*": lambda hit: GONE if number(hit) < 20 else "An item"})
    report, items = collect(Doing(parse, Request(f"{site.url}/scroll", dont_filter=True)))
    assert (report.ok, [item["n"] for item in items], report.missing_count) == (True, list(range(400)), 20)


def test_redirects_to_one_path_with_a_new_token_each_time_are_no_wall(serve):
    site = serve({"/": page("home", *(f"/dl/{n}" for n in range(300)))})
    site.routes["/blob"] = lambda hit: page(hit.target.rpartition(".")[2])
    site.routes["*"] = lambda hit: redirect(f"/blob?token={len(site.log)}.{number(hit)}")
    report, found = titles(Titles(site.url))
    assert (report.ok, found, len(site.hits)) == (True, sorted(["home", *map(str, range(300))]), 601)


def test_a_post_that_succeeded_is_sent_once_whatever_other_pages_meet(serve):
    def route(hit):
        if hit.method == "POST":
            return redirect(f"/author/{number(hit)}", 303)
        is_refused = "item" in hit.path and len(site.hits) > 60 and len(refused) < 25
        refused.extend([hit] * is_refused)
        return Reply("", 403) if is_refused else page(hit.path)

    site, refused = serve({"*": route}), []
    posts = [Request(f"{site.url}/follow/{n}", data={"n": n}) for n in range(10)]
    report, found = titles(Titles(*posts, *(f"{site.url}/item/{n}" for n in range(200))))
    assert (report.ok, len(set(found)), len(refused)) == (True, 210, 25)
    assert Counter(hit.method for hit in site.hits)["POST"] == 10


@pytest.mark.parametrize(("dead", "most"), [(0.41, 1.15), (0.01, 1.02)])
def test_dead_links_and_a_run_of_502s_add_few_requests(serve, dead, most):
    rng = random.Random(dead)
    is_dead = [rng.random() < dead for _ in range(3000)]

    def route(hit):
        if 1000 <= len(site.log) < 1030 and dead > 0.1:
            return Reply("", 502)
        return GONE if is_dead[number(hit)] else page(hit.path)

    site = serve({"/": page("home", *(f"/{n}" for n in range(3000))), "*": route})
    report, _ = collect(Titles(site.url))
    assert (report.ok, report.items, report.missing_count) == (True, 3001 - sum(is_dead), sum(is_dead))
    assert len(site.hits) < most * 3001


def test_pages_that_work_once_and_then_dead_ones_end_within_max_failures(serve):
    site = serve({"*": lambda hit: page(hit.path) if hit.nth == 1 and number(hit) < 60 else GONE})
    spider = Titles(*(f"{site.url}/{n}" for n in range(100)))
    report, items = collect(spider, max_failures="50%", patience=0.1)
    assert (report.ok, report.finished, len(items)) == (True, True, 60)


def test_hosts_that_hang_hold_up_no_other_and_a_share_of_failures_allows_for_them(serve):
    def routes(hangs):
        item = Raw(then="stall") if hangs else Reply(page("item"), wait=0.02)
        return {"/": page("home", *(f"/{n}" for n in range(8))), "*": item}

    hanging, working = [serve(routes(True)) for _ in range(4)], [serve(routes(False)) for _ in range(52)]
    spider, timeout = Titles(*(site.url for site in hanging + working)), 6 * SLOWNESS
    report = run_spider(spider, max_failures="10%", concurrency=32, timeout=timeout, retries=0, patience=0)
    assert (report.ok, report.items, report.failed_requests) == (True, 56 + 52 * 8, 32)
    # The hanging hosts took all 32 places, and the others were done before any of those timed out.
    assert (
        max(hit.at for site in working for hit in site.log)
        < min(site.hit("/0").at for site in hanging) + timeout
    )


def test_a_callback_that_keeps_its_own_records_sees_each_page_once(serve):
    def parse(_, response):
        seen.append(response.url)
        return response.follow_css("a")

    seen, site = (
        [],
        serve({"/": page("home", *(f"/{n}" for n in range(50))), "*": lambda hit: page(hit.path)}),
    )
    assert collect(Doing(parse, site.url))[0].ok
    assert len(seen) == len(set(seen)) == 51


def test_rows_that_hold_only_a_url_are_no_blanks(serve):
    site = serve({"/": page("home", *(f"/{n}" for n in range(300))), "*": page("leaf")})
    spider = Doing(lambda _, response: [{"url": response.url}, response.follow_links()], site.url)
    report, items = collect(spider)
    assert (report.ok, len(items), len(site.hits)) == (True, 301, 301)


@pytest.mark.parametrize(
    "body",
    [
        page("How to solve a captcha") + "<p>" + "Sites ask you to verify you are human. " * 80,
        page("Contact")
        + "<form><textarea></textarea><div class=g-recaptcha></div>Confirm you are not a robot</form>",
        page("Robots") + "<p>A short story of a human and a robot.",
    ],
    ids=["an article", "a contact form", "a short page"],
)
def test_a_page_that_only_speaks_of_bot_checks_is_a_page(serve, body):
    report, items = collect(Titles(serve({"/": body}).url))
    assert (report.ok, len(items)) == (True, 1)
