"""From category to listing to detail page, carrying what is known so far in cb_kwargs.

bombyx run examples/catalogue.py -o catalogue.csv
"""

from collections.abc import Iterator
from dataclasses import dataclass

from bombyx import HtmlResponse, Links, Spider


@dataclass
class Product:
    category: str
    sku: str
    name: str
    price: float
    in_stock: int


class Catalogue(Spider):
    def __init__(self, site: str = "http://127.0.0.1:8765") -> None:
        self.start_urls = [site]

    def parse(self, response: HtmlResponse) -> Iterator[object]:
        for link in response.select("a.category"):
            yield response.follow(link.attr("href"), callback=self.listing, cb_kwargs={"category": link.text})

    def listing(self, response: HtmlResponse, category: str) -> Iterator[Links]:
        yield response.follow_css(".product h3 a", callback=self.detail, cb_kwargs={"category": category})
        yield response.follow_css("a.next")  # keeps this callback, and its category

    def detail(self, response: HtmlResponse, category: str) -> Product:
        data = response.json_ld()[0]
        stock = response.select("table.stock")[0].table()
        left = sum(int(row["left"]) for row in stock)
        return Product(
            category, data["sku"], response.text_from("h1", required=True), data["offers"]["price"], left
        )
