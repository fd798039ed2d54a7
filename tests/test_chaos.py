import os
import random
from contextlib import nullcontext

from helpers import SLOWNESS, Titles, assert_balanced, rows
from killing import workers_dying
from server import LOGIN, Raw, Reply, page, redirect

from bombyx import run_spider

PAGES = 5000
IN_FLIGHT_SECONDS = 0.3
"""A request that left before a Retry-After came back may still arrive after it."""


def test_every_item_once_and_no_rule_broken_on_a_site_where_a_fifth_of_all_tries_fail(serve, mode, request):
    pauses = []

    def route(hit):
        number = int(hit.path[1:])
        rng = random.Random(f"chaos {number} {hit.nth}")
        if hit.nth > 2 or rng.random() >= 0.2:
            children = range(5 * number + 1, min(5 * number + 6, PAGES))
            return page(
                number, f"/private/{number}", f"/{rng.randrange(PAGES)}", *(f"/{n}" for n in children)
            )
        fault = rng.choice(["reset", "cut", "stall", 429, rng.choice([500, 502, 503, 504])])
        if fault == 429 and rng.random() < 0.02:
            pauses.append(hit.at)
            return Reply("", 429, {"Retry-After": "1"})
        cut = Raw(b"HTTP/1.1 200 OK\r\nContent-Length: 999\r\n\r\n<h1>cut</h1>")
        return {"reset": Raw(then="reset"), "cut": cut, "stall": Raw(then="stall")}.get(fault) or Reply(
            "", fault
        )

    site = serve({"/robots.txt": "User-agent: *\nDisallow: /private/", "*": route})
    cluster = request.getfixturevalue("cluster") if "cluster" in mode else None
    with workers_dying(site, os.getpid, cluster, every=5 * SLOWNESS) if mode else nullcontext([]) as kills:
        report = run_spider(Titles(f"{site.url}/0"), output="out.jsonl", timeout=0.4, **mode)

    assert_balanced(report)
    assert (report.failures, report.ok, report.skipped["robots"]) == ([], True, PAGES)
    assert sorted(int(row["title"]) for row in rows("out.jsonl")) == list(range(PAGES))
    assert report.retries > 800
    assert pauses
    assert bool(kills) == bool(mode)
    assert not [hit for hit in site.log if hit.path.startswith("/private")]
    assert max(hit.concurrent for hit in site.log) <= 8
    broken = {at for at in pauses for hit in site.log if at + IN_FLIGHT_SECONDS < hit.at < at + 1}
    assert len(broken) <= bool(kills) < len(pauses)  # a worker may die with a Retry-After in its hands


class Member(Titles):
    async def login(self, session):
        await self.fetch(f"{self.starts[0]}/login")


class WatchfulMember(Member):
    def logged_out(self, response):
        return response.url.endswith("/form")


def test_a_crawl_that_is_ok_has_every_item_whatever_walls_and_lapses_it_met(serve, mode, request):
    seed = request.config.getoption("chaos_seed") + len(str(mode))
    rng, pages = random.Random(seed), 1200
    state = {"served": 0, "next": 100, "until": 0, "wall": None, "ticket": 0, "met": []}
    walls = [
        Reply("", 404),
        Reply("", 403),
        Reply("", 502),
        Raw(then="reset"),
        redirect("/0"),
        redirect("/sorry"),
    ]
    troubles = iter(rng.sample([*walls, "lapse", "lapse", "lapse"], 9))

    def login(hit):
        return Reply("", headers={"Set-Cookie": f"ticket={state['ticket']}; Path=/"})

    def route(hit):
        if state["served"] == state["next"] and (trouble := next(troubles, None)):
            state["met"].append(trouble)
            state["next"] += rng.randrange(60, 120)
            if trouble == "lapse":
                state["ticket"] += 1
            else:  # it stands for some time, and for some answers
                state.update(
                    wall=trouble,
                    until=hit.at + rng.choice([0, 0.3, 1.5]),
                    left=rng.choice([1, 2, 3, 8, 24, 40]),
                )
        if state["wall"] and (hit.at < state["until"] or state["left"] > 0):
            state["left"] -= 1
            return state["wall"]
        if hit.headers.get("cookie") != f"ticket={state['ticket']}":
            return redirect("/form")
        if hit.path.startswith("/dead"):
            return Reply("", 404)
        if hit.nth == 1 and rng.random() < 0.05:
            return Reply("", 500)
        state["served"] += 1
        number = int(hit.path[1:])
        children = (f"/{n}" for n in range(5 * number + 1, min(5 * number + 6, pages)))
        return page(number, *children, *[f"/dead{number}"] * (number % 10 == 0))

    root = page(0, *(f"/{n}" for n in range(1, 6)))
    site = serve({"/0": root, "/0/login": login, "/form": LOGIN, "/sorry": "<p>Sorry", "*": route})
    spider, reasons = (WatchfulMember if seed % 2 else Member)(f"{site.url}/0"), []
    while not (report := run_spider(spider, job="job", output="out.jsonl", patience=1, **mode)).ok:
        reasons.append(report.reason)
        assert (report.failures, len(reasons) < 20) == ([], True)
    assert_balanced(report)
    assert sorted(row["title"] for row in rows("out.jsonl")) == sorted(map(str, range(pages)))
    assert (len(state["met"]), set(reasons) <= {"wall"}, report.missing_count) == (9, True, pages // 10 - 1)
