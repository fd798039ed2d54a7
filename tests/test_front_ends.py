"""Short spiders on sites that are built with real front-end libraries."""

import json
import mimetypes
from contextlib import closing
from pathlib import Path

import pytest
from helpers import collect, need_module, unavailable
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
    def __init__(self, url, render, selector=".product"):
        self.url, self.render, self.selector = url, render, selector

    def start_requests(self):
        yield Request(self.url, render=self.render, timeout=90)

    def parse(self, response):
        return [{"name": element.text} for element in response.select(self.selector)]


@pytest.mark.parametrize(
    ("name", "render", "selector"),
    [
        ("datatables", Render(next=".dt-paging-button.next"), "tbody td:nth-child(2)"),
        ("grid", Render(scroll=True), ".ag-cell[col-id=name]"),
        ("react", Render(click="#accept", more=".more"), ".product"),
        ("lit", Render(wait_for="product-list .product"), ".product"),
        ("live", True, ".product"),
    ],
)
def test_every_row_comes_once_and_in_order(site, name, render, selector):
    report, items = collect(Products(f"{site.url}/{name}.html", render, selector))
    assert [item["name"] for item in items] == NAMES
    assert report.ok and not report.unreadable


def test_a_wide_grid_gives_every_cell_and_heading(site):
    selector = ".ag-header-cell-text, .ag-cell"
    report, items = collect(Products(f"{site.url}/wide_grid.html", Render(scroll=True), selector))
    cells = [f"{row}.{column}" for row in range(30) for column in range(30)]
    assert [item["name"] for item in items] == [f"Column {column}" for column in range(30)] + cells
    assert "columns" not in str(report.hints)


async def sign_in(page):
    await page.fill("#password", "silk")
    await page.click("button")


class Members(Products):
    async def login(self, session):
        await self.fetch(Request(self.url, session=session, render=Render(actions=sign_in), timeout=90))


def test_a_vue_login_keeps_its_token_in_local_storage(site):
    need_module("playwright")
    _, items = collect(Members(f"{site.url}/vue.html", True))
    assert [item["name"] for item in items] == NAMES
    assert site.targets.count("/api/token") == 1


class Manual(Products):
    def parse(self, response):
        yield {"title": response.text_from("#main h1")}
        yield response.follow_links()


def test_follow_links_reaches_each_route_of_a_docsify_site(site):
    report, items = collect(Manual(f"{site.url}/docsify.html", True))
    assert sorted(item["title"] for item in items) == ["Home", "Install", "Questions", "Use"]
    assert report.ok
