"""Sites whose links never end."""

import itertools
import re
import uuid

import pytest
from helpers import Doing, Titles, collect, titles
from server import page

from bombyx.testing import run_offline

HOME = "http://a.test/"


def walker(*starts, **options):
    return Doing(lambda _, response: [{"url": response.url}, response.follow_links(**options)], *starts)


@pytest.mark.parametrize(
    "link",
    [
        "/{page};jsessionid={id}",
        "/{page};JSESSIONID={id}.node1?a=1",
        "/{page}?PHPSESSID={id}",
        "/{page}?session_id={id}&a=1",
        "/(S({id:.24}))/{page}",
        "/viewtopic.php?t={page}&sid={id}",
    ],
)
def test_session_ids_do_not_make_new_pages(serve, link):
    site = serve({"*": lambda _: page("", *(link.format(page=n, id=uuid.uuid4().hex) for n in "abc"))})
    report, _ = collect(walker(site.url), max_pages=20)
    assert (report.finished, report.pages) == (True, 4)
    assert all(re.search("[0-9a-f]{24}", target) for target in site.targets[1:])
    assert "dont_filter=True" in report.hints["session_id"]


@pytest.mark.parametrize(
    "link", ["/story?sid={n}", "/story.php?sid={n:032}", "/talk?session_id={n}", "/a;v={n}", "/?s={n}"]
)
def test_ids_that_may_name_a_page_count(link):
    starts = [f"http://a.test{link.format(n=n)}" for n in range(3)]
    assert run_offline(Titles(*starts), {}).report.skipped == {}


@pytest.mark.parametrize(
    ("links", "most"),
    [
        (lambda hit: ["more/"], 5),
        (lambda hit: ["x/"], 10),
        (lambda hit: ["page/2/"], 5),
        (lambda hit: ["about/", "shop/", "news/"], 400),
        (lambda hit: [f"n{hit.path.count('/')}/"], 35),
        (lambda hit: [hit.target + ("&" if "?" in hit.target else "?") + "view=all"], 10),
        (lambda hit: ["/login?next=" + re.sub("[%?=]", lambda c: f"%{ord(c[0]):X}", hit.target)], 10),
    ],
)
def test_a_url_that_keeps_growing_ends_and_is_counted(serve, links, most):
    site = serve({"*": lambda hit: page("", *links(hit))})
    report, _ = collect(walker(site.url), max_pages=most + 1)
    assert (report.ok, report.finished) == (True, True)
    assert report.skipped["repeating_path"] >= 1
    assert "dont_filter=True" in report.hints["repeating_path"]


def test_real_paths_that_repeat_a_little_are_followed():
    chains = [
        "/new-york/new-york/new-york/a",
        "/tiles/0/0/0/0/0",
        "/2011/11/11/11",
        "/moth/moth/tree/moth/src/moth/a",
    ]
    pages = {HOME: page("", "/a/a/a/a/a/a/a/a/a"), f"{HOME}a/a/a/a/a/a/a/a/a": ""}
    for chain in chains:
        paths = itertools.accumulate(
            chain.split("/")[1:], lambda path, segment: f"{path}{segment}/", initial=HOME
        )
        for path, following in itertools.pairwise(paths):
            pages[path], pages[following] = pages.get(path, "") + page("", following), ""
    report = run_offline(walker(HOME), pages).report
    assert (report.pages, report.skipped, report.hints) == (len(pages), {}, {})


def test_dont_filter_takes_a_path_that_repeats(serve):
    site = serve({"*": ""})
    spider = Doing(lambda _, response: response.follow("more/", dont_filter=True), site.url)
    assert collect(spider, max_depth=9)[0].pages == 10


def faceted(hit):
    """A list of three pages, with sorts and filters that add up."""
    fields = dict(field.split("=") for field in hit.target.partition("?")[2].split("&") if field)
    others = [{**fields, name: value} for name in ("p", "o", "colour", "size", "in.stock") for value in "123"]
    return page("", *("/list?" + "&".join(map("=".join, other.items())) for other in others))


def calendar(hit):
    year, month = map(int, re.findall(r"\d+", hit.path) or (2090, 1))
    return page("", f"/events/{year + month // 12}/{month % 12 + 1:02}/")


@pytest.mark.parametrize(("route", "path", "pages"), [(faceted, "/list", 4), (calendar, "/events/", 1)])
def test_a_path_that_breeds_urls_is_named_with_a_deny_that_ends_it(serve, route, path, pages):
    site = serve({"*": route})
    (hint,) = collect(walker(site.url + path), max_pages=70)[0].hints.values()
    assert f"The pages at {path} " in hint
    report, _ = collect(walker(site.url + path, deny=re.search('deny=r"(.*)"', hint)[1]), max_pages=70)
    assert (report.finished, report.pages) == (True, pages)


def test_many_pages_of_one_script_are_not_called_a_trap():
    pages = {f"{HOME}doku.php?id=0": page("", *(f"?id={n}" for n in range(1200)))}
    spider = walker(f"{HOME}doku.php?id=0")
    assert run_offline(spider, pages, max_pages=1).report.hints == {}


def test_the_cache_keeps_apart_the_pages_of_two_session_ids(serve):
    site = serve({"*": lambda hit: page(hit.target[-1])})
    found = [titles(Titles(f"{site.url}/me;jsessionid={user}"), cache="cache")[1] for user in "ab"]
    assert found == [["a"], ["b"]]
