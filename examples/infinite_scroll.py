"""A page that loads its products as it is scrolled. Needs the `browser` extra.

bombyx run examples/infinite_scroll.py -o everything.csv
"""

from collections.abc import Iterator

from bombyx import HtmlResponse, Render, Request, Spider


class Everything(Spider):
    def __init__(self, site: str = "http://127.0.0.1:8765") -> None:
        self.site = site

    def start_requests(self) -> Iterator[Request]:
        yield Request(f"{self.site}/scroll", render=Render(wait_for=".product", scroll=True, capture="/api/"))

    def parse(self, response: HtmlResponse) -> Iterator[object]:
        # The page shows no prices, but the API answers that it was built from have them.
        prices = {
            item["sku"]: item["price"] for answer in response.captured for item in answer.json()["products"]
        }
        for card in response.select(".product"):
            yield {"sku": card.attr("data-sku"), "name": card.text, "price": prices[card.attr("data-sku")]}
