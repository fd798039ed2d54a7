"""Short spiders on sites that are built with real front-end libraries."""

import json
import mimetypes
from contextlib import closing
from pathlib import Path

import pytest
from helpers import Doing, collect, need_module, unavailable
from rendering import Talk, TalkingSite, chromium, scripted  # noqa: F401
from server import Reply

from bombyx import Render, Request, Spider

FOLDER = Path(__file__).with_name("front_ends")
PRODUCTS = [{"id": n, "name": f"Product {n}"} for n in range(237)]
NAMES = [product["name"] for product in PRODUCTS]
MANUAL = {
    "README": "# Home\n[install](install.md) and [use](guide/use.md)",
    "install": "# Install\n[home](/) and [questions](faq.md)",
    "guide/use": "# Use\n## Options\n[install](install.md)",
    "faq": "# Questions",
}


def file(hit):
    path = FOLDER / hit.path[1:].replace("lib/", "node_modules/", hit.path.startswith("/lib/"))
    headers = {"Content-Type": mimetypes.guess_type(path)[0], "Cache-Control": "max-age=600"}
    return Reply(path.read_bytes(), headers=headers) if path.is_file() else Reply("", 404)


def products(hit):
    start = hit.target.partition("from=")[2]
    return PRODUCTS[int(start) :][:20] if start else PRODUCTS


@pytest.fixture
def site():
    if not (FOLDER / "node_modules").exists():
        unavailable("tests/front_ends/node_modules (npm install --prefix tests/front_ends)")
    feed = """const socket = new WebSocket("/feed");
        socket.onopen = () => socket.send("all");
        socket.onmessage = ({data}) => $("ul").innerHTML += `<li class=product>${JSON.parse(data).name}`"""
    routes = {
        "*": file,
        "/api/products": products,
        "/api/token": lambda hit: "t0ken" if hit.body == b"silk" else Reply("", 403),
        "/api/private": lambda hit: PRODUCTS if hit.headers["authorization"] == "Bearer t0ken" else [],
        "/live.html": scripted(feed, "<ul></ul>"),
        "/feed": lambda hit: Talk(hit, lambda _: map(json.dumps, PRODUCTS)),
        **{f"/manual/{name}.md": text for name, text in MANUAL.items()},
    }
    with closing(TalkingSite(routes)) as site:
        yield site


class Products(Spider):
    def __init__(self, url):
        self.url = url

    def start_requests(self):
        yield Request(self.url, render=True, timeout=90)

    def parse(self, response):
        return [{"name": element.text} for element in response.select(".product")]


GRID = [f"Column {n}" for n in range(30)] + [f"{row}.{column}" for row in range(30) for column in range(30)]
PAGES = {
    "grid": (Render(scroll=True), ".ag-cell[col-id=name]", NAMES),
    "wide_grid": (Render(scroll=True), ".ag-header-cell-text, .ag-cell", GRID),
    "datatables": (Render(next=".dt-paging-button.next"), "tbody td:nth-child(2)", NAMES),
    "react": (Render(click="#accept", more=".more"), ".product", NAMES),
    "lit": (Render(wait_for="product-list .product"), ".product", NAMES),
    "live": (True, ".product", NAMES),
}


def test_every_row_comes_once_and_in_order(site):
    """In one crawl, since a grid spends most of its time on its own timers."""

    def parse(_, response, name):
        return [{"page": name, "text": element.text} for element in response.select(PAGES[name][1])]

    starts = [
        Request(f"{site.url}/{name}.html", render=render, timeout=90, cb_kwargs={"name": name})
        for name, (render, _, _) in PAGES.items()
    ]
    report, items = collect(Doing(parse, *starts), browser_tabs=3)
    found = {name: [item["text"] for item in items if item["page"] == name] for name in PAGES}
    assert found == {name: texts for name, (_, _, texts) in PAGES.items()}
    assert report.ok and not report.unreadable and "columns" not in str(report.hints)


async def sign_in(page):
    await page.fill("#password", "silk")
    await page.click("button")


class Members(Products):
    async def login(self, session):
        await self.fetch(Request(self.url, session=session, render=Render(actions=sign_in), timeout=90))


def test_a_vue_login_keeps_its_token_in_local_storage(site):
    need_module("playwright")
    _, items = collect(Members(f"{site.url}/vue.html"))
    assert [item["name"] for item in items] == NAMES
    assert site.targets.count("/api/token") == 1


class Manual(Products):
    def parse(self, response):
        yield {"title": response.text_from("#main h1")}
        yield response.follow_links()


def test_follow_links_reaches_each_route_of_a_docsify_site(site):
    report, items = collect(Manual(f"{site.url}/docsify.html"))
    assert sorted(item["title"] for item in items) == ["Home", "Install", "Questions", "Use"]
    assert report.ok
