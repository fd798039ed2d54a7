"""`bombyx scrape` on a site that withholds pages, or only seems to."""

import json
from collections import Counter
from pathlib import Path

import pytest
from helpers import rows
from server import Reply

BLOCK = "<title>Busy</title><p>Please come back a little later.</p>"
SOFT_404 = "<title>404: page not found</title><h1>404: page not found</h1><p>Try the search."
DETAILS = "--each li --field title=a --follow a.next --detail a --detail-field price=.price -o out.jsonl"


def shop(detail):
    """Ten pages of five lamps. `detail` may give another answer for a lamp's own page."""

    def answer(hit):
        if hit.path.startswith("/lamp/"):
            name = f"Brass lamp {hit.path[6:]}"
            return detail(hit) or f"<title>{name}</title><h1>{name}</h1><p class=price>£5</p>{'Fine. ' * 99}"
        number = int(hit.path[1:] or 0)
        items = "".join(
            f"<li><a href=/lamp/{n}>Brass lamp {n}</a>" for n in range(5 * number, 5 * number + 5)
        )
        return f"<ul>{items}</ul>" + f"<a class=next href=/{number + 1}>on</a>" * (number < 9)

    return {"/robots.txt": "", "*": answer}


def from_the_twentieth(wall, seconds):
    times = []

    def detail(hit):
        times.append(hit.at)
        return wall(hit) if len(times) > 20 and hit.at < times[20] + seconds[0] else None

    return detail


WALLS = {
    "a page of its own": lambda hit: BLOCK,
    "404": lambda hit: Reply("", 404),
    "a consent page": lambda hit: Reply("", 302, {"Location": f"/0?next={hit.path}"}),
}


@pytest.mark.parametrize("wall", WALLS)
def test_a_wall_before_the_detail_pages_that_lifts_costs_no_value(serve, cli, wall):
    cli(f"scrape {serve(shop(from_the_twentieth(WALLS[wall], [0.5]))).url} {DETAILS}")
    assert [row["price"] for row in rows("out.jsonl")] == ["£5"] * 50


@pytest.mark.parametrize("wall", WALLS)
def test_a_wall_before_the_detail_pages_that_stays_is_not_ok_and_a_resume_gives_all(serve, cli, wall):
    seconds = [1e9]
    cli(f"scrape {serve(shop(from_the_twentieth(WALLS[wall], seconds))).url} {DETAILS} --patience 0.1", 1)
    seconds[0] = 0
    cli("resume")
    assert [row["price"] for row in rows("out.jsonl")] == ["£5"] * 50


@pytest.mark.parametrize(("text", "most_requests"), [("<h1>Brass lamp {}</h1>", 62), ("<div id=app>", 130)])
def test_detail_pages_that_simply_lack_the_field_keep_their_rows(serve, cli, text, most_requests):
    site = serve(shop(lambda hit: int(hit.path[6:]) > 9 and text.format(hit.path[6:])))
    cli(f"scrape {site.url} {DETAILS}")
    assert Counter(row["price"] for row in rows("out.jsonl")) == {"£5": 10, None: 40}
    assert len(site.targets) <= most_requests


@pytest.mark.parametrize("option", ["--markdown", "--article", "--product"])
def test_a_page_that_says_it_is_not_found_is_missing_and_no_row(serve, cli, option):
    links = "".join(f"<a href=/{name}>{name}</a> " for name in "abc")
    home = f"<h1>Brass lamp</h1><p class=price>£5</p><button>Add to cart</button><p>{links}"
    cli(f"scrape {serve({'/': home, '*': SOFT_404}).url} --follow a {option} -o out.jsonl --report r.json")
    assert (len(rows("out.jsonl")), json.loads(Path("r.json").read_text())["missing_count"]) == (1, 3)


def test_a_detail_page_that_says_it_is_not_found_gives_its_row_no_text(serve, cli):
    site = serve(shop(lambda hit: hit.path == "/lamp/7" and SOFT_404))
    cli(f"scrape {site.url} --each li --field card=a --detail a --follow a.next --article -o out.jsonl")
    assert [row["card"] for row in rows("out.jsonl") if row["markdown"] is None] == ["Brass lamp 7"]


def test_urls_of_which_none_is_a_product_are_not_ok(serve, cli):
    url = serve({"*": "<h1>About us</h1><p>We are nice."}).url
    assert "no page has a product" in cli(f"scrape {url}/a {url}/b --product -o out.csv", 1)[1]
    cli(f"scrape {url}/a {url}/b --product -o out.csv --min-items 2")


def test_the_page_that_repeats_and_so_ends_a_list_is_not_asked_for_over_and_over(serve, cli):
    def answer(hit):
        number = int(hit.path[1:] or 1)
        items = "".join(f"<li>Brass lamp number {min(number, 3)}-{n}" for n in range(5))
        return f"<ul>{items}</ul><a rel=next href=/{number + 1}>Next</a>"

    site = serve({"/robots.txt": "", "*": answer})
    cli(f"scrape {site.url} --each li --all-pages -o out.jsonl")
    assert len(rows("out.jsonl")) == 15
    assert max(Counter(site.targets).values()) <= 2
    assert "/5" not in site.targets
