import os
import random
from contextlib import nullcontext

from helpers import Titles, assert_balanced, rows
from killing import workers_dying
from server import Raw, Reply, page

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
    with workers_dying(os.getpid, cluster, every=5) if mode else nullcontext([]) as kills:
        report = run_spider(Titles(f"{site.url}/0"), output="out.jsonl", timeout=0.4, **mode)

    assert_balanced(report)
    assert (report.failures, report.ok, report.skipped["robots"]) == ([], True, PAGES)
    assert sorted(int(row["title"]) for row in rows("out.jsonl")) == list(range(PAGES))
    assert report.retries > 800
    assert pauses
    assert bool(kills) == bool(mode)
    assert not [hit for hit in site.log if hit.path.startswith("/private")]
    assert max(hit.concurrent for hit in site.log) <= 8
    assert not [hit for at in pauses for hit in site.log if at + IN_FLIGHT_SECONDS < hit.at < at + 1]
