"""A job for cron: every product in a table, each night's changes in a file, and an alert if it goes wrong.

    MAILTO=data@shop.example
    BOMBYX_OUTPUT=postgresql://db/shop?table=products
    15 3 * * *  cd /srv/shop && .venv/bin/bombyx run nightly.py --quiet

With --quiet it prints only when the crawl is not ok, and cron mails whatever is printed. The password
belongs in ~/.pgpass. Without BOMBYX_OUTPUT, the rows go to products.csv.
"""

from collections.abc import Iterator
from typing import Any

from bombyx import HtmlResponse, Report, RunConfig, Spider


class Nightly(Spider):
    config = RunConfig(
        output="products.csv",
        key="sku",
        history="shop.history",
        changes="changes/{time}.jsonl",
        cache="shop.cache",
        cache_max_age=0,  # an unchanged page costs a 304
        max_seconds=4 * 3600,
    )

    def __init__(self, site: str = "http://127.0.0.1:8765") -> None:
        self.start_urls = [site]

    def parse(self, response: HtmlResponse) -> Iterator[Any]:
        for card in response.select(".product"):
            yield {
                "sku": card.attr("data-sku"),
                "name": card.text_from("h3"),
                "price": card.text_from(".price"),
            }
        yield response.follow_links("a.category, a.next")

    def finished(self, report: Report) -> None:
        # This runs however the crawl ends. Call your pager or chat service here.
        if not (report.ok and report.finished):
            self.log.error("the nightly crawl needs a look", reason=report.reason, problems=report.problems)
