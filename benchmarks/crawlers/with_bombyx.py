import asyncio
import os
import time

import msgspec
from task import CONCURRENCY, HEADINGS, OUTPUT, OWN_PAGES, PER_HOST, TASK, URLS, record

from bombyx import RunConfig, SitemapSpider, Spider, run_spider, stream


class Bench(Spider):
    start_urls = URLS
    allowed_domains = [url.split("/")[2] for url in URLS]
    config = RunConfig(output=OUTPUT, min_items=0)  # start-up is timed on an empty page
    if CONCURRENCY:
        config = config.replace(concurrency=CONCURRENCY, concurrency_per_host=PER_HOST)
    if TASK == "cached":
        config = config.replace(cache="cache")
    if TASK == "resume":
        config = config.replace(job="job", max_pages=33 if os.path.exists("job") else 1)

    def products(self, response):
        for card in response.select("article.product"):
            yield record(
                id=card.attr("data-id"),
                name=card.text_from("h3 a"),
                price=card.text_from(".price"),
                tags=card.select_texts(".tag"),
            )

    def shop(self, response):
        yield from self.products(response)
        yield response.follow_links()

    dataclass = pydantic = cached = shop

    def one_by_one(self, response):
        yield from self.products(response)
        for href in response.select_attrs("a[href]", "href"):
            yield response.follow(href)

    def xpath(self, response):
        for card in response.xpath("//article[@class='product']"):
            yield {
                "id": card.xpath_first("@data-id"),
                "name": card.xpath_first("h3/a/text()"),
                "price": card.xpath_first("p[@class='price']/text()"),
                "tags": card.xpath(".//li[@class='tag']/text()"),
            }
        yield response.follow_links()

    def api(self, response):
        answer = response.json()
        yield answer["items"]
        for href in answer["next"]:
            yield response.follow(href)

    def manual(self, response):
        yield {"url": response.url, "title": response.text_from("title"), "text": response.text_from("body")}
        yield response.follow_links(OWN_PAGES)

    def real(self, response):
        yield {
            "url": response.url,
            "title": response.text_from("title"),
            "headings": " | ".join(response.select_texts(HEADINGS)),
            "links": len(response.select("a[href]")),
            "json_ld": response.json_ld(),
        }

    def links(self, response):
        yield [{"link": response.urljoin(href)} for href in response.select_attrs("a", "href")]

    def table(self, response):
        yield [table.table() for table in response.select("table")]

    async def files(self, response):
        sources = [response.urljoin(src) for src in response.select_attrs("img", "src")]
        saved = await self.download(sources, "files")
        yield {"url": response.url, "saved": sum(file.path is not None for file in saved)}
        yield response.follow_links()

    def resume(self, response):
        yield response.follow_links()

    def heavy(self, response):
        for _ in range(150):
            list(self.products(response))
        yield from self.shop(response)

    parse = locals().get(TASK)


class Mapped(SitemapSpider):
    sitemap_urls = URLS
    config = Bench.config
    parse = Bench.products


async def streamed(spider, **settings):
    with open(OUTPUT, "wb") as file:
        async for item in stream(spider, output=(), **settings):
            file.write(msgspec.json.encode(item) + b"\n")


if __name__ == "__main__":
    way = os.environ.get("WAY")
    spider = Mapped() if TASK == "sitemap" else Bench()
    settings = {"workers": 2 if way == "2 workers" else 1}
    if cluster := os.environ.get("CLUSTER"):
        settings["cluster"] = cluster
    if way != "no job" and TASK != "resume":
        settings["job"] = f"job-{os.getpid()}"
    if way == "stream":
        import uvloop

        with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
            runner.run(streamed(spider, **settings))
    else:
        report = run_spider(spider, **settings)
        print(time.process_time())  # without the workers'
        raise SystemExit(report.exit_code)
