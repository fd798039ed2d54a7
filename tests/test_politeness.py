import email.utils
import itertools
import threading
import time

import pytest
from helpers import SLOWNESS, Doing, Titles, collect, reasons, titles
from server import Raw, Reply, Site, free_port, in_turn, page, redirect

from bombyx import Request, run_spider

SLACK = 0.03
"""A request is on its way for a moment, and the server's thread may log it late."""


def numbered(site, count):
    return [f"{site.url}/{n}" for n in range(count)]


def gaps(hits):
    return [later.at - earlier.at for earlier, later in itertools.pairwise(hits)]


def test_each_host_gets_at_most_its_share(serve, mode):
    sites = [serve({"*": Reply(wait=0.05)}) for _ in range(2)]
    collect(Titles(*numbered(sites[0], 30), *numbered(sites[1], 30)), concurrency_per_host=3, **mode)
    assert [max(hit.concurrent for hit in site.log) for site in sites] == [3, 3]


class Busy(Titles):
    def parse(self, response):
        time.sleep(0.25 * response.url.endswith(("/1", "/4")))


@pytest.mark.parametrize("delay", [0.15, (0.15, 0.2)])
def test_the_delay_holds_for_redirects_and_busy_workers_too(serve, mode, delay):
    site = serve({"*": "", "/0": redirect("/x")})
    collect(Busy(*numbered(site, 7)), delay=delay, **mode)
    assert min(gaps(site.log)) > 0.15 - 2 * SLACK


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_pauses_that_host_alone(serve, status, as_date):
    # The server's clock is an hour behind, which a date must be measured against.
    date, later = (email.utils.formatdate(time.time() - 3600 + ahead, usegmt=True) for ahead in (0, 1))
    refusal = Reply("", status, {"Retry-After": later if as_date else "1", "Date": date})
    paused, other = serve({"/0": in_turn(refusal, ""), "*": ""}), serve({"*": Reply(wait=0.02)})
    assert collect(Titles(*numbered(paused, 3), *numbered(other, 5)), concurrency_per_host=1)[0].ok
    assert gaps(paused.hits)[0] >= 1
    assert other.hits[-1].at < paused.hits[1].at


@pytest.mark.parametrize("value", ["-5", "soon", "nan", "Mon, 99 Foo 2020"])
def test_a_bad_retry_after_means_backoff(serve, value):
    site = serve({"/": in_turn(Reply("", 429, {"Retry-After": value}), "")})
    assert collect(Titles(site.url))[0].ok
    assert gaps(site.hits)[0] >= 0.5


@pytest.mark.parametrize(
    "value", ["9" * 400, "inf", "Fri, 01 Jan 9999 00:00:00 GMT"], ids=["digits", "inf", "date"]
)
def test_a_huge_retry_after_counts_as_a_day(serve, value):
    report, _ = collect(Titles(serve({"/": Reply("", 429, {"Retry-After": value})}).url))
    until = time.mktime(time.strptime(report.problems[0][-19:], "%Y-%m-%d %H:%M:%S"))
    assert (report.reason, report.pending, round((until - time.time()) / 3600)) == ("wall", 1, 24)


def test_a_pause_outlasts_a_restart(serve):
    site = serve({"/": in_turn(Reply("", 429, {"Retry-After": "2"}), "")})
    assert not run_spider(Titles(site.url), job="job", max_seconds=0.3).finished
    assert run_spider(Titles(site.url), job="job").ok
    assert gaps(site.hits)[0] >= 2 - SLACK


def test_the_crawl_slows_to_the_rate_that_a_host_takes_and_speeds_up_again(serve):
    served, refused, bucket = [], [], {"tokens": 5, "at": time.monotonic()}

    def limited(hit):
        bucket["tokens"], bucket["at"] = min(5, bucket["tokens"] + 40 * (hit.at - bucket["at"])), hit.at
        if len(served) < 150 and bucket["tokens"] < 1:
            refused.append(hit)
            return Reply("", 429)
        bucket["tokens"] -= 1
        served.append(hit)
        return Reply(wait=0.02)

    site = serve({"*": limited})
    report, _ = collect(Titles(*numbered(site, 500)))
    assert (report.ok, report.pages) == (True, 500)
    assert 0 < len(refused) < 60
    assert max(hit.concurrent for hit in served[100:150]) <= 3
    assert max(hit.concurrent for hit in served[300:]) >= 5


def test_a_page_that_is_always_refused_gets_its_retries_and_no_more(serve):
    site = serve({"/0": Reply("", 503), "*": ""})
    report, _ = collect(Titles(*numbered(site, 20)), retries=2)
    assert (reasons(report), site.targets.count("/0")) == (["http_503"], 3)


@pytest.mark.parametrize("one_url", [False, True])
def test_a_host_that_served_what_it_had_refused_is_rationing_even_after_a_calm(serve, one_url):
    """The calm lifts the throttle, as each new window of a quota does. An API may have one URL for all its pages."""
    refusals = {"first": 1, "last": 3}

    def rationed(hit):
        name = hit.body.decode()
        refusals[name] = refusals.get(name, 0) - 1
        return Reply("", 429, {"Retry-After": "0"}) if refusals[name] >= 0 else page(name)

    async def parse(spider, response):
        for name in ("first", *map(str, range(30)), "last"):
            url = f"{site.url}/{'api' if one_url else name}"
            yield {"title": (await spider.fetch(Request.post(url, data=name))).text_from("h1")}

    site = serve({"/": page("home"), "*": rationed})
    report, items = collect(Doing(parse, site.url), retries=1)
    assert (report.ok, len(items), items[-1]) == (True, 32, {"title": "last"})


def test_robots_rules_hold_for_links_redirects_and_start_urls(serve, mode):
    rules = "\ufeffUser-agent: Bombyx\r\nDisallow: /no\r\nAllow: /no/but$\r\nDisallow: /*.bak\r\n"
    rules += "\r\nUser-agent: *\r\nDisallow: /"
    links = ["/no/x", "/no/but", "/a.bak", "/hop", *(f"/{n}" for n in range(20))]
    site = serve(
        {"/robots.txt": Reply(rules, wait=0.1), "/": page("", *links), "/hop": redirect("/nope"), "*": ""}
    )
    report, _ = collect(Titles(site.url, f"{site.url}/no", *numbered(site, 20)), **mode)
    assert (report.skipped["robots"], reasons(report)) == (3, ["robots"])
    assert "obey_robots=False" in report.failures[0].message
    assert {target for target in site.targets if target.startswith(("/no", "/a."))} == {"/no/but"}
    assert len(site.log) - len(site.hits) == 1


def test_crawl_delay_is_kept(serve, mode):
    site = serve({"/robots.txt": "User-agent: *\nCrawl-delay: 0.2", "*": ""})
    collect(Titles(*numbered(site, 4)), **mode)
    assert min(gaps(site.log)) > 0.2 - 2 * SLACK


@pytest.mark.parametrize(
    ("robots", "found", "failed"),
    [
        (Reply("User-agent: *\nDisallow: /", 404), ["a", "b"], []),
        (Reply("", 403), ["a", "b"], []),
        (redirect("/robots.txt"), ["a", "b"], []),
        (redirect("/rules"), ["a"], ["robots"]),
        (in_turn(Reply("", 503), "User-agent: *\nDisallow: /b"), ["a"], ["robots"]),
        ("User-agent: *\nDisallow: /b\n" + "#" * 600_000 + "\nDisallow: /a", ["a"], ["robots"]),
        (Reply("", 503), [], ["robots_unavailable"] * 2),
        (Raw(then="stall"), [], ["timeout"] * 2),
    ],
    ids=["404", "403", "loop", "redirect", "503 then rules", "huge", "503", "silent"],
)
def test_what_each_answer_to_robots_txt_means(serve, robots, found, failed):
    site = serve(
        {"/robots.txt": robots, "/rules": "User-agent: *\nDisallow: /b", "/a": page("a"), "/b": page("b")}
    )
    report, seen = titles(Titles(f"{site.url}/a", f"{site.url}/b"), timeout=0.3, retries=1)
    assert (seen, reasons(report), report.skipped) == (found, failed, {})


def test_a_slow_host_with_a_long_queue_and_a_dead_one_hold_up_no_other(serve):
    slow, quick = serve({"*": Reply(wait=25 * SLOWNESS)}), serve({"*": page("quick")})
    dead = [f"http://127.0.0.1:{free_port()}/{n}" for n in range(100)]
    spider = Titles(*numbered(slow, 100_000), *dead, *numbered(quick, 300))
    report, _ = collect(spider, max_items=300, timeout=30 * SLOWNESS)
    assert (report.items, len(quick.hits), len(slow.hits)) == (300, 300, 8)


def test_redirects_that_wait_for_a_slow_host_hold_up_no_other(serve):
    slow = serve({"*": Reply(wait=10)})
    site = serve(
        {"*": lambda hit: redirect(slow.url + hit.path) if int(hit.path[1:]) < 10 else page("quick")}
    )
    spider = Titles(*numbered(site, 60), allowed_domains=["127.0.0.1"])
    report, _ = collect(spider, concurrency=8, concurrency_per_host=2, max_items=50)
    assert (report.items, len(slow.hits)) == (50, 2)


def test_a_host_that_restarts_loses_no_page(serve):
    first = Site({"/": page("", *(f"/{n}" for n in range(3000)))})
    later = []

    def parse(_, response):
        if response.url == f"{first.url}/":
            first.close()
            threading.Timer(
                4.5, lambda: later.append(serve(first.routes | {"*": ""}, port=first.port))
            ).start()
        return response.follow_css("a")

    report, _ = collect(Doing(parse, Request(first.url)))
    assert (report.ok, report.pages, len(later)) == (True, 3001, 1)
