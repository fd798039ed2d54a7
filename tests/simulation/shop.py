"""A seeded healthy site, and a spider for it."""

import json
from collections import Counter
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

from bombyx import HttpError, Request, Spider

HOME = "http://shop.test"
MENU = "".join(f"<a href=/help/{n}>Help</a>" for n in range(14))
FORM = "<title>Log in</title><form method=post action=/login><input type=password name=password></form>"
SORTS = ("dead", "empty", "alias", "members", "once", "spent", "signed", "post", "post_303")


class Answer(NamedTuple):
    status: int = 200
    body: str = ""
    headers: dict = {}


def redirect(target, status=302):
    return Answer(status, "", {"location": target})


def framed(title, content=""):
    return Answer(200, f"<title>{title}</title>{MENU}{content}")


class Shop:
    """Lists that lead to items. An item is a plain page or one of `SORTS`, in shares that the seed picks."""

    def __init__(self, rng, pages=None, shares=None):
        self.rng, pages = rng, pages or rng.choice([5, 15, 30, 30, 60, 60, 120, 300])
        self.item_path = rng.choice(["/item/{}", "/item/{}", "/p{}", "/i{}/view", "/show?id={}"])
        self.list_path = rng.choice(["/list/{}?page={}", "/c{}/page/{}/", "/all?of={}&p={}"])
        self.list_end = rng.choice(["no link", "no link", "empty", "404"])
        self.fetches, self.one_callback = rng.choice(
            [(False, False), (False, False), (False, True), (True, False)]
        )
        if shares is None:
            shares = {sort: rng.choice([0.02, 0.1, 0.41]) for sort in SORTS if rng.random() < 0.2}
            shares |= {"dead": rng.choice([0, 0.02, 0.1, 0.41])}
        weights = [max(1 - sum(shares.values()), 0.2), *shares.values()]
        self.sorts = rng.choices(["plain", *shares], weights, k=pages)
        if rng.random() < 0.25:  # like items stand together, as old ones do in an archive
            order = rng.sample(["plain", *SORTS], len(SORTS) + 1)
            self.sorts.sort(key=order.index)
        size, count = rng.choice([3, 10, 25]), rng.choice([1, 1, 3, 8])
        chunks = [list(range(start, min(start + size, pages))) for start in range(0, pages, size)]
        self.lists = [chunks[n::count] for n in range(min(count, len(chunks)))]
        self.batches = rng.choice([0, 0, 0, 6])
        self.effects, self.cursor = Counter(), 0
        self.routes = {self.item_path.format(n): (self.item, n) for n in range(pages)}
        for n, each in enumerate(self.lists):
            self.routes |= {self.list_path.format(n, p + 1): (self.list, n, p) for p in range(len(each) + 1)}

    @property
    def rows(self):
        """The names that a whole crawl gives."""
        items = [f"item{n}" for n, sort in enumerate(self.sorts) if sort not in SORTS[:4]]
        lists = [f"list{n}.{p}" for n, each in enumerate(self.lists) for p in range(len(each))]
        return {*items, *lists, *(f"batch{n}" for n in range(self.batches))}

    def answer(self, method, target):
        path, query = urlsplit(target).path, dict(parse_qsl(urlsplit(target).query))
        if target in self.routes:
            route, *numbers = self.routes[target]
            return route(*numbers)
        if path == "/":
            lists = "".join(
                f"<a class=list href={self.list_path.format(n, 1)}></a>" for n in range(len(self.lists))
            )
            return framed("Shop", lists + "<a class=scroll href=/scroll></a>" * bool(self.batches))
        if path == "/scroll":
            self.cursor += 1
            more = f"<h2>batch{self.cursor - 1}</h2><a class=scroll href=/scroll></a>"
            return framed("More", more * (self.cursor <= self.batches))
        if path in ("/view", "/blob", "/thanks"):
            return self.product(int(query["id"]))
        return Answer(200, FORM) if path == "/login" else Answer(404, "Not found")

    def list(self, n, p):
        if p == len(self.lists[n]):
            return framed("Products", "No results") if self.list_end == "empty" else Answer(404, "Not found")
        links = "".join(
            f"<a class={'post' if 'post' in self.sorts[i] else 'item'} href={self.item_path.format(i)}></a>"
            for i in self.lists[n][p]
        )
        has_next = p + 1 < len(self.lists[n]) or self.list_end != "no link"
        more = f"<a class=list href={self.list_path.format(n, p + 2)}></a>" * has_next
        return framed("Products", f"<h2>list{n}.{p}</h2>{links}{more}")

    def product(self, n):
        """Its size differs from item to item, and from one asking to the next."""
        return framed(
            f"Lamp {n}", f"<h2>item{n}</h2><p>{'x' * (n * 37 % 300)}<!--{'y' * self.rng.randrange(40)}-->"
        )

    def item(self, n):
        sort = self.sorts[n]
        self.effects[n] += 1
        if sort == "dead" or (sort in ("once", "spent") and self.effects[n] > 1):
            return Answer(404 if sort == "dead" else 410, "Not found")
        return {
            "empty": framed(f"Lamp {n}", "<p>No longer sold"),
            "alias": redirect("/"),
            "members": redirect(f"/login?next={self.item_path.format(n)}"),
            "once": redirect(f"/view?id={n}"),
            "signed": redirect(f"/blob?id={n}&token={self.rng.random()}"),
            "post_303": redirect(f"/thanks?id={n}", 303),
        }.get(sort) or self.product(n)

    @property
    def sent_twice(self):
        """The POSTs that were acted on more than once."""
        return [n for n, count in self.effects.items() if count > 1 and "post" in self.sorts[n]]


class Shopper(Spider):
    start_urls = [HOME]

    def __init__(self, shop):
        self.fetches, self.one_callback = shop.fetches, shop.one_callback

    async def parse(self, response):
        if name := response.text_from("h2"):
            yield {"url": response.url, "name": name}
        callback = self.parse if self.one_callback else self.item
        for href in response.select_attrs("a.item", "href"):
            if not self.fetches:
                yield response.follow(href, callback=callback)
                continue
            try:
                yield self.item(await self.fetch(response.urljoin(href)))
            except HttpError as error:
                if error.reason not in ("http_404", "http_410", "gate"):
                    raise
        for href in response.select_attrs("a.post", "href"):
            yield Request(response.urljoin(href), data=json.dumps(href), callback=callback)
        yield response.follow_css("a.list")
        yield [response.follow(href, dont_filter=True) for href in response.select_attrs("a.scroll", "href")]

    def item(self, response):
        return {"url": response.url, "name": response.text_from("h2")}


class Member(Shopper):
    async def login(self, session):
        await self.fetch(Request(f"{HOME}/login", data={"password": "silk"}))
