"""The generated sites. Each starts at 0.html (or 0.json), and has a one.html that links nowhere."""

import gzip
import json
import random
from pathlib import Path

WORDS = "silk moth thread loom weave dye spool fibre cocoon mulberry satin twill warp weft shuttle café naïve"
RUSSIAN = (
    "шёлк мотылёк нить станок ткань краска катушка волокно кокон тутовник атлас саржа основа уток челнок"
)


class Maker:
    def __init__(self, folder, pages, seed, words):
        self.folder, self.pages, self.rng, self.vocabulary = folder, pages, random.Random(seed), words.split()
        self.nav = "".join(
            f'<li><a href="{page}.html">{self.words(2)}</a></li>' for page in range(min(30, pages))
        )

    def words(self, count):
        return " ".join(self.rng.choices(self.vocabulary, k=count))

    def children(self, page):
        return range(4 * page + 1, min(4 * page + 5, self.pages))

    def more(self, page):
        return "".join(f'<a class="more" href="{child}.html">next</a>' for child in self.children(page))

    def product(self, key):
        tags = "".join(f"<li class=tag>{tag}</li>" for tag in self.rng.sample(self.vocabulary, 3))
        return (
            f'<article class="product" data-id="{key}"><h3><a href="{self.rng.randrange(self.pages)}.html">'
            f'{self.words(4)}</a></h3><p class="price">${self.rng.randrange(9999) / 100}</p>'
            f'<p class="desc">{self.words(60)}</p><ul class="tags">{tags}</ul></article>'
        )

    def shop(self, page):
        """19 KB, with 10 products and about 44 links."""
        products = "".join(self.product(f"{page}-{k}") for k in range(10))
        footer = "".join(
            f'<div class="row"><span class="c{k}">{self.words(8)}</span></div>' for k in range(120)
        )
        return (
            f"<!doctype html><html><head><meta charset=utf-8><title>Page {page}</title></head><body>"
            f"<nav><ul>{self.nav}</ul></nav><main>{products}</main>{self.more(page)}"
            f"<footer>{footer}</footer></body></html>"
        ).encode()

    def gallery(self, page):
        """Ten pictures of 30 KB."""
        return (
            "".join(f'<img src="picture.jpg?n={page}-{k}">' for k in range(10)) + self.more(page)
        ).encode()

    def link(self, page, text):
        return f'<a href="/{self.folder}/{page}.html?view=grid&amp;sort=price">\n    {text}\n  </a>'

    def card(self, key):
        tags = "".join(f'\n  <li class="tag">{tag}</li>' for tag in self.rng.sample(self.vocabulary, 2))
        return (
            f'<div class="col col-md-4"><!-- card -->\n<article class="product" data-id="{key}">\n'
            f'  <picture><img src="/img/{key}.webp" alt="{self.words(3)}" loading="lazy"></picture>\n'
            f"  <h3>{self.link(self.rng.randrange(1, self.pages), self.words(3))}</h3>\n"
            f'  <p class="price">\n    {self.rng.randrange(999)}&nbsp;&euro;\n  </p>\n  <ul>{tags}</ul>\n'
            '  <button type="button"><svg viewBox="0 0 9 9"><path d="M0 4h9M4 0v9"/></svg> Add</button>\n'
            "</article></div>\n"
        )

    def catalogue(self, page, charset="utf-8"):
        """14 KB as a template engine leaves them: indented, with scripts, entities, and queries in the links."""
        menu = "".join(
            f"<li>{self.link(n, f'<span>Range {n}</span>')}</li>\n" for n in range(1, min(41, self.pages))
        )
        state = json.dumps([{"sku": self.rng.random(), "title": self.words(3)} for _ in range(30)])
        return (
            f'<!DOCTYPE html>\n<html lang="en">\n<head>\n<title>{self.words(3)}</title>\n<meta charset="{charset}">\n'
            f"<script>window.state = {state}</script>\n</head>\n<body>\n<header><ul>{menu}</ul></header>\n"
            f"<main>{''.join(self.card(f'{page}-{k}') for k in range(16))}</main>\n"
            f"<footer>{''.join(self.link(child, 'More') for child in self.children(page))}</footer>\n</body>\n</html>\n"
        ).encode(charset)

    def legacy(self, page):
        return self.catalogue(page, "windows-1251")

    def tiny(self, page):
        return (
            f'<!doctype html><meta charset=utf-8><title>Page {page}</title><article class="product" data-id="{page}">'
            f'<h3><a>{self.words(4)}</a></h3><p class="price">1</p></article>{self.more(page)}'
        ).encode()

    def api(self, page):
        items = [
            {
                "id": f"{page}-{k}",
                "name": self.words(4),
                "price": self.rng.randrange(9999) / 100,
                "about": self.words(20),
            }
            for k in range(20)
        ]
        return json.dumps(
            {"items": items, "next": [f"{child}.json" for child in self.children(page)]}
        ).encode()


def make(folder: Path, kind: str, pages: int, seed: int, base_url: str) -> None:
    folder.mkdir(parents=True)
    maker = Maker(folder.name, pages, seed, RUSSIAN if kind == "legacy" else WORDS)
    suffix = "json" if kind == "api" else "html"
    empty = b'{"items": [], "next": []}' if kind == "api" else b"<!doctype html><title>One</title><body>"
    (folder / f"one.{suffix}").write_bytes(empty)
    if kind == "links":
        (folder / "0.html").write_text(
            "".join(f'<a href="page/{n}.html?from=0">{n}</a>' for n in range(pages))
        )
    elif kind == "table":
        rows = "".join(
            f"<tr><td>{n}</td><td>{maker.words(3)}</td><td>{n % 97}</td></tr>" for n in range(pages)
        )
        head = "<meta charset=utf-8><table><tr><th>id</th><th>name</th><th>left</th></tr>"
        (folder / "0.html").write_text(f"{head}{rows}</table>", "utf-8")
    else:
        for page in range(pages):
            body = getattr(maker, kind)(page)
            (folder / f"{page}.{suffix}").write_bytes(body)
            if kind == "shop":
                (folder / f"{page}.html.gz").write_bytes(gzip.compress(body, 6))
    if kind == "gallery":
        (folder / "picture.jpg").write_bytes(maker.rng.randbytes(30_000))
    if kind == "tiny":
        for name, numbers in (("0.xml", range(pages)), ("one.xml", ["one"])):
            entries = "".join(f"<url><loc>{base_url}/{number}.html</loc></url>" for number in numbers)
            (folder / name).write_text(
                f'<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">{entries}</urlset>'
            )
