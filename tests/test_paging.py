"""Lists of many pages: each row comes once, or the crawl says that it is short."""

import json
from urllib.parse import parse_qsl, urlsplit

import pytest
from helpers import Doing, collect, rows
from server import Reply

from bombyx import Request, Spider
from bombyx.testing import make_response

LAMPS = [{"id": n, "name": f"Lamp number {n}"} for n in range(1, 26)]
NAMES = [lamp["name"] for lamp in LAMPS]


def asked(hit, name, default):
    return type(default)(dict(parse_qsl(urlsplit(hit.target).query)).get(name, default))


def cards(lamps):
    return "".join(f'<li class=lamp><a href="/lamp/{each["id"]}">{each["name"]}</a></li>' for each in lamps)


def shop(pager, last=3, heading=""):
    """Ten lamps to a page. Pages past the last repeat it."""

    def route(hit):
        number = asked(hit, "page", 1)
        start = (min(number, last) - 1) * 10
        lamps = LAMPS[start : start + 10]
        return f"<p>{heading.format(start + 1, start + len(lamps))}</p><ul>{cards(lamps)}</ul>{pager(number)}"

    return {"/": route}


def up_to(last):
    return lambda number: f'<a href="?page={number + 1}">Next</a>' * (number < last)


@pytest.mark.parametrize(
    ("url", "markup", "following"),
    [
        ("/", '<link rel=next href="/b">', "/b"),
        ("/", '<p>Page 1 / 6 <a href="/index2.html">»</a> <a href="/index6.html">⇉</a>', "/index2.html"),
        (
            "/l/2",
            '<a href="/l/1">1</a> | <strong>2</strong> | <a href="/l/3">3</a> <a href="/l/9">»</a>',
            "/l/3",
        ),
        ("/?o=10", '<a href="?o=0">1</a> 2 <a href="?o=20">3</a>', "/?o=20"),
        ("/", '<li class=active><a href="/page/1/">1</a><li><a href="/page/2/">2</a>', "/page/2/"),
        ("/?page=2", "".join(f'<a href="?page={n}&s=1">{n}</a>' for n in range(1, 5)), "/?page=3&s=1"),
        ("/?page=3", '<a href="?page=1">1</a><a href="?page=2">2</a><b>3</b>', None),
        (
            "/page/2/",
            '<p class=nav-previous><a href="/page/3/">Older posts</a><p class=nav-next><a href="/">Newer posts</a>',
            "/page/3/",
        ),
        ("/", '<a href="?page=9">»</a><a href="?page=2">›</a>', "/?page=2"),
        ("/", '<a href="?page=2"><img alt="Next page" src=n.png></a>', "/?page=2"),
        ("/", '<a href="?cursor=x">Load more</a><a href="/about/2">Read more</a>', "/?cursor=x"),
        ("/?page=3", '<li class="next disabled"><a href="?page=4">Next</a>', None),
        ("/", '<a href="https://other.test/?page=2">Next</a>', None),
        ("/", "".join(f'<a aria-current=page href="?page={n}">{n}</a>' for n in range(1, 7)), "/?page=2"),
        ("/shoe", '<b>8</b> <a href="?size=9">9</a>', None),
        ("/", '<div class=calendar><b>1</b> <a href="/2026/3/2">2</a></div>', None),
    ],
)
def test_follow_next_knows_a_pager_from_other_links(url, markup, following):
    request = make_response(f"<h1>Lamps</h1>{markup}", f"https://a.test{url}").follow_next()
    assert (request and request.url) == (following and f"https://a.test{following}")


def by_header(hit):
    number = asked(hit, "n", 0)
    link = f'</?n=0>; title="a, rel=next"; rel=first, </?n={number + 10}>; rel="next"' * (number < 20)
    return Reply(
        json.dumps(LAMPS[number : number + 10]), headers={"Content-Type": "application/json", "Link": link}
    )


def by_offset(hit):
    offset = asked(hit, "offset", 0)
    return {"offset": offset, "limit": 10, "totalFound": 25, "content": LAMPS[offset : offset + 10]}


def by_number(first, about):
    def route(hit):
        number = asked(hit, "page", first)
        return about(number) | {"data": LAMPS[(number - first) * 10 :][:10]}

    return route


def by_cursor(name, about):
    def route(hit):
        start = int(asked(hit, name, "c0").removeprefix("c"))
        return {"data": LAMPS[start : start + 10]} | about(f"c{start + 10}", start < 20)

    return route


APIS = {
    "header": by_header,
    "offset": by_offset,
    "number": by_number(1, lambda n: {"meta": {"current_page": n, "last_page": 3}}),
    "from zero": by_number(0, lambda n: {"page": n, "nbPages": 3}),
    "links": by_number(1, lambda n: {"links": [{"rel": "next", "href": f"?page={n + 1}"}] * (n < 3)}),
    "total alone": by_number(1, lambda n: {"total": 25}),
    "cursor": by_cursor("cursor", lambda at, more: {"next_cursor": at if more else None}),
    "second guess": by_cursor("after", lambda at, more: {"pageInfo": {"endCursor": at, "hasNextPage": more}}),
    "last id": by_cursor("starting_after", lambda at, more: {"has_more": more}),
}


@pytest.mark.parametrize("api", APIS)
def test_every_row_of_an_api_comes_once_in_python_and_by_auto(serve, scrape, api):
    def parse(_, response):
        data = response.json()
        return [*(data if api == "header" else data.get("data", data.get("content"))), response.follow_next()]

    site = serve({"/": APIS[api]})
    report, items = collect(Doing(parse, site.url))
    assert (items, report.ok) == (LAMPS, True)
    assert scrape(f"{site.url} --auto") == LAMPS


def test_a_post_is_paged_in_its_body_and_keeps_its_headers(serve):
    def route(hit):
        start = json.loads(hit.body)["variables"]["after"] or 0
        edges = [{"node": lamp} for lamp in LAMPS[int(start) :][:10]]
        about = {"endCursor": str(int(start) + 10), "hasNextPage": int(start) < 20}
        return {"data": {"lamps": {"edges": edges, "pageInfo": about}}}

    class Lamps(Spider):
        def start_requests(self):
            body = {"query": "lamps", "variables": {"after": None}}
            yield Request(site.url, method="POST", json=body, headers={"X-Key": "k"})

        def parse(self, response):
            yield [edge["node"] for edge in response.json()["data"]["lamps"]["edges"]]
            yield response.follow_next()

    site = serve({"/": route})
    assert collect(Lamps())[1] == LAMPS
    assert [hit.headers["x-key"] for hit in site.hits] == ["k"] * 3


def test_an_api_that_has_more_and_cannot_be_paged_is_not_ok(serve, cli):
    site = serve({"/": {"hits": LAMPS[:10], "next": "abc"}})
    out, said = cli(f"scrape {site.url} --json hits --all-pages", 1)
    assert (len(out.splitlines()), "says that it has more" in said) == (10, True)


@pytest.mark.parametrize("how", ["--all-pages", "--follow '//a[.=\"Next\"]'"])
def test_a_list_ends_where_a_page_repeats(serve, scrape, how):
    site = serve(shop(up_to(10**6)))
    assert [row["name"] for row in scrape(f"{site.url} --each .lamp --field name=a {how}")] == NAMES


def test_a_spiders_list_ends_where_a_page_repeats_and_a_filter_or_an_early_stop_is_no_fault(serve):
    def parse(_, response):
        yield [{"name": name} for name in response.select_texts(".lamp") if name.endswith("3")]
        if (following := response.follow_next()) and following.url[-1] != stop:
            yield following

    site = serve(shop(lambda n: f"<p>Page {n} {up_to(10**6)(n)}</p>", heading="{}-{} of 25"))
    for stop, count in (("x", 3), ("3", 2)):  # noqa: B007
        report, items = collect(Doing(parse, site.url))
        assert (len(items), report.ok) == (count, True)


@pytest.mark.parametrize("heading", ["Showing {}-{} of 87 results", "<b>87</b> results"])
def test_fewer_rows_than_the_site_states_is_not_ok_across_workers_and_a_resume(serve, cli, heading):
    site = serve(shop(up_to(2), heading=heading))
    cli(f"scrape {site.url} --auto -o o.csv --max-pages 1")
    assert "the site states 87 rows, and 20 came" in cli("resume --max-pages none --workers 2", 1)[1]
    cli(f"scrape {site.url} --auto -o all.csv --min-items 20")
    assert len(rows("all.csv")) == 20


def test_a_list_whose_next_page_is_gone_falls_short(serve, cli):
    site = serve(shop(lambda _: "<a rel=next href=/gone>on</a>", heading="{}-{} of 25"))
    assert "states 25 rows, and 10 came" in cli(f"scrape {site.url} --each .lamp --all-pages", 1)[1]


@pytest.mark.parametrize(
    "arguments",
    [
        "{0}/?page=2 --each .lamp --all-pages",
        "{0} {0}/?page=2 --each .lamp --all-pages",
        "{0} --each .lamp:first-child --all-pages",
        "{0} --each .lamp --all-pages --max-depth 1",
    ],
)
def test_a_total_is_not_held_against_a_part_that_was_asked_for(serve, scrape, arguments):
    assert scrape(arguments.format(serve(shop(up_to(3), heading="{}-{} of 25")).url))


def test_rows_that_come_on_two_pages_are_counted_and_do_not_fill_the_total(serve, cli):
    def route(hit):
        start = asked(hit, "offset", 0)
        return {"offset": start, "totalFound": 20, "content": LAMPS[max(start - 2, 0) :][:10]}

    said = cli(f"scrape {serve({'/': route}).url} --json content --all-pages", 1)[1]
    assert ("repeated_rows 2" in said, "states 20 rows, and 18 came" in said) == (True, True)


def test_a_table_with_a_pager_gives_a_hint_and_all_pages_gives_every_row_with_its_details(serve, cli, scrape):
    def route(hit):
        number = asked(hit, "page", 1)
        cells = (f"<tr><td>{n}<td><a href=/f/{n}>view</a>" for n in range(number * 2, number * 2 + 2))
        return f"<table><tr><th>No<th>Filing{''.join(cells)}<tr><td colspan=2>{up_to(3)(number)}</table>"

    site = serve({"/": route, "*": lambda hit: f"<h1>Report {hit.path[3:]}</h1>"})
    out, said = cli(f"scrape {site.url} --table")
    assert (len(out.splitlines()), "Add --all-pages" in " ".join(said.split())) == (2, True)
    found = scrape(f"{site.url} --table --all-pages --detail Filing --detail-field title=h1")
    assert found == [
        {"No": str(n), "Filing": "view", "Filing_url": f"{site.url}/f/{n}", "title": f"Report {n}"}
        for n in range(2, 8)
    ]


def test_a_grid_that_keeps_a_few_of_its_rows_is_not_ok(serve, cli):
    row = "<div role=row><span role={0}>{1}</span><span role={0}>x</span></div>".format
    body = row("columnheader", "id") + "".join(row("gridcell", n) for n in range(12))
    site = serve({"/": f"<div role=grid aria-rowcount=301>{body}</div>"})
    for how in ("--table", "--auto"):
        assert "states 300 rows, and 12 came" in cli(f"scrape {site.url} {how}", 1)[1]


def test_pages_of_like_values_are_no_repeats(serve, scrape):
    site = serve(
        {
            "/": lambda hit: (
                f"<h1>Day {asked(hit, 'page', 1)}</h1>{'<i>OK</i>' * 5}{up_to(3)(asked(hit, 'page', 1))}"
            )
        }
    )
    assert len(scrape(f"{site.url} --each i --all-pages")) == 15
