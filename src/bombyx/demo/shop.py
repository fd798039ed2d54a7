"""The practice site's goods and pages."""

from __future__ import annotations

import json
from dataclasses import dataclass
from itertools import product

PAGE_SIZE = 8
CATEGORIES = ("scarves", "ties", "ribbons", "cushions")
GUIDES = ("washing", "ironing", "storing", "dyeing")

_COLOURS = ("Indigo", "Madder", "Saffron", "Ivory", "Moss", "Slate")
_WEAVES = ("satin", "twill", "crêpe", "chiffon", "taffeta")


@dataclass(frozen=True)
class Product:
    sku: str
    name: str
    category: str
    price: float
    tags: tuple[str, ...]


PRODUCTS = [
    Product(
        f"S{number:03}",
        f"{colour} {weave} {category.replace('ves', 'f').removesuffix('s')}",
        category,
        9.5 + number * 37 % 80,
        (colour.lower(), weave),
    )
    for number, (category, colour, weave) in enumerate(product(CATEGORIES, _COLOURS, _WEAVES), 1)
]


def page(title: str, main: str, head: str = "") -> str:
    links = " ".join(f'<a class="category" href="/category/{name}">{name.title()}</a>' for name in CATEGORIES)
    return (
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title>{head}'
        f'<nav><a href="/">Mulberry Lane</a> {links}</nav><main><h1>{title}</h1>{main}</main>'
        "<footer>A practice site that comes with Bombyx.</footer>"
    )


def home() -> str:
    guides = "".join(f'<li><a href="/guide/{topic}">{topic.title()} silk</a>' for topic in GUIDES)
    return page(
        "Mulberry Lane", f'<ul>{guides}</ul><a href="/login">Log in</a> <a href="/scroll">Everything</a>'
    )


def card(item: Product) -> str:
    tags = "".join(f'<li class="tag">{tag}</li>' for tag in item.tags)
    return (
        f'<article class="product" data-sku="{item.sku}"><h3><a href="/product/{item.sku}">{item.name}</a></h3>'
        f'<img src="/image/{item.sku}.svg" alt=""><p class="price">£{item.price:.2f}</p><ul>{tags}</ul></article>'
    )


def listing(category: str, number: int) -> str:
    goods = [item for item in PRODUCTS if item.category == category]
    more = f'<a class="next" href="?page={number + 1}">Next</a>' if number * PAGE_SIZE < len(goods) else ""
    return page(category.title(), "".join(map(card, goods[(number - 1) * PAGE_SIZE :][:PAGE_SIZE])) + more)


def detail(item: Product) -> str:
    data = {"@type": "Product", "sku": item.sku, "name": item.name, "offers": {"price": item.price}}
    sizes = "".join(f"<tr><td>{size}<td>{int(item.sku[1:]) * n % 7}" for n, size in enumerate("SML", 1))
    main = f'<p class="price">£{item.price:.2f}</p><table class="stock"><tr><th>size<th>left{sizes}</table>'
    return page(item.name, main, f'<script type="application/ld+json">{json.dumps(data)}</script>')


def image(item: Product) -> str:
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="90" height="30"><text y="20">{item.sku}</text></svg>'
    )


def guide(topic: str) -> str:
    text = f"<p>Silk is strong when dry, weak when wet, and fades in the sun, so take your time when {topic} it.</p>"
    return page(
        f"{topic.title()} silk",
        f"<article><h2>Before you begin</h2>{text}<h2>Afterwards</h2>{text}</article>",
    )


def sitemap(site: str) -> str:
    paths = [f"/guide/{topic}" for topic in GUIDES] + [f"/product/{item.sku}" for item in PRODUCTS]
    entries = "".join(f"<url><loc>{site}{path}</loc></url>" for path in paths)
    return (
        f'<?xml version="1.0"?><urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">{entries}</urlset>'
    )


def login(token: str) -> str:
    fields = f'<input type="hidden" name="csrf" value="{token}">'
    fields += '<input name="user"><input type="password" name="password">'
    return page(
        "Log in",
        f'<p>Use demo and silk.</p><form id="login" method="post">{fields}<button>Log in</button></form>',
    )


def orders(number: int) -> str:
    rows = "".join(f"<tr><td>{number}-{n}<td>{PRODUCTS[number * 5 + n].sku}" for n in range(5))
    more = f'<a class="next" href="?page={number + 1}">Next</a>' if number < 6 else ""
    return page("Orders", f"<table><tr><th>order<th>sku{rows}</table>{more}")


def scroll() -> str:
    script = """
    let cursor = "", busy = false;
    async function more() {
        if (busy || cursor === null) return;
        busy = true;
        const answer = await (await fetch("/api/products?cursor=" + cursor)).json();
        for (const item of answer.products) {
            const html = `<p class="product" data-sku="${item.sku}" style="height: 120px">${item.name}</p>`;
            document.querySelector("main").insertAdjacentHTML("beforeend", html);
        }
        [cursor, busy] = [answer.next, false];
    }
    addEventListener("scroll", () => scrollY + innerHeight > document.body.scrollHeight - 200 && more());
    more();
    """
    return page("Everything", f"<script>{script}</script>")
