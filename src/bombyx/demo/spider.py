"""The spider that `bombyx demo` runs."""

from collections.abc import AsyncIterator

from bombyx import HtmlResponse, Spider


class Catalogue(Spider):
    def __init__(self, site: str) -> None:
        self.start_urls = [site]

    async def parse(self, response: HtmlResponse) -> AsyncIterator[object]:
        for card in response.select(".product"):
            yield {
                "sku": card.attr("data-sku"),
                "name": card.text_from("h3"),
                "price": float(card.text_from(".price").removeprefix("£")),
                "tags": card.select_texts(".tag"),
            }
        yield response.follow_links("a.category, a.next")
