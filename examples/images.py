"""Saving each product's picture. One of them is a dead link, and its item is still written.

bombyx run examples/images.py -o images.csv -a folder=pictures
"""

from collections.abc import AsyncIterator
from pathlib import Path

from bombyx import HtmlResponse, Spider


class Images(Spider):
    def __init__(self, site: str = "http://127.0.0.1:8765", folder: Path = Path("pictures")) -> None:
        self.start_urls = [f"{site}/category/scarves"]
        self.folder = folder

    async def parse(self, response: HtmlResponse) -> AsyncIterator[object]:
        cards = response.select(".product")
        sources = [response.urljoin(card.attr_from("img", "src", required=True)) for card in cards]
        for card, picture in zip(cards, await self.download(sources, self.folder), strict=True):
            yield {"sku": card.attr("data-sku"), "picture": picture}
        yield response.follow_css("a.next")
