import dataclasses
import logging

import parsel_tasks
from scrapling.fetchers import FetcherSession
from scrapling.spiders import SitemapSpider, Spider
from task import CONCURRENCY, HEADINGS, JSON_LD, OUTPUT, OWN_PAGES, TASK, URLS, real_page

as_dict = {"dataclass": dataclasses.asdict, "pydantic": lambda model: model.model_dump()}.get(TASK)


class Bench(SitemapSpider if TASK == "sitemap" else Spider):
    name = "bench"
    start_urls = sitemap_urls = URLS
    concurrent_requests = CONCURRENCY
    logging_level = logging.WARNING
    development_mode = TASK == "cached"

    def configure_sessions(self, manager):
        manager.add("default", FetcherSession(verify=False))

    async def parse(self, response):
        if response.status != 200:
            return
        items, hrefs = [], []
        if TASK == "api":
            answer = response.json()
            items, hrefs = answer["items"], answer["next"]
        elif TASK == "manual":
            text = " ".join(response.css("body")[0].get_all_text(separator=" ").split())
            items = [
                {
                    "url": response.url.partition("#")[0],
                    "title": response.css("title::text").get(),
                    "text": text,
                }
            ]
            hrefs = response.css(f"{OWN_PAGES}::attr(href)").getall()
        elif TASK == "real":
            title, links = response.css("title::text").get(), len(response.css("a[href]"))
            headings = [heading.get_all_text(separator="") for heading in response.css(HEADINGS)]
            items = [
                real_page(response.url, title, headings, links, response.css(f"{JSON_LD}::text").getall())
            ]
        elif TASK == "links":
            items = [{"link": response.urljoin(href)} for href in response.css("a::attr(href)").getall()]
        elif TASK == "sitemap":
            items = parsel_tasks.products(response)
        elif TASK == "table":
            items = parsel_tasks.table(response)
        else:
            items, hrefs = parsel_tasks.products(response), response.css("a::attr(href)").getall()
        for item in items:
            yield as_dict(item) if as_dict else item
        for href in hrefs:
            yield response.follow(href, callback=self.parse)


items = Bench().start(use_uvloop=True).items
getattr(items, f"to_{OUTPUT.rpartition('.')[2]}")(OUTPUT)
