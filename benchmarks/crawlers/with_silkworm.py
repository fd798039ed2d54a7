import json
import os

os.environ["SILKWORM_LOG_LEVEL"] = "WARNING"

from silkworm import Spider, pipelines, run_spider_uvloop
from silkworm.http import HttpClient
from silkworm.middlewares import CookiesMiddleware
from task import CONCURRENCY, HEADINGS, JSON_LD, OUTPUT, OWN_PAGES, TASK, URLS, real_page


class Bench(Spider):
    name = "bench"
    start_urls = tuple(URLS)

    async def parse(self, response):
        if TASK == "api":
            answer = json.loads(response.body)
            for item in answer["items"]:
                await self.emit(item)
            hrefs = answer["next"]
        elif TASK == "real":
            title, links = await response.select_first("title"), len(await response.select("a[href]"))
            headings = [heading.text for heading in await response.select(HEADINGS)]
            scripts = [script.text for script in await response.select(JSON_LD)]
            await self.emit(real_page(response.url, title and title.text, headings, links, scripts))
            hrefs = []
        elif TASK == "manual":
            if response.status != 200:
                return
            title, body = await response.select_first("title"), await response.select_first("body")
            text = body.text
            for script in await body.select("script, style"):
                text = text.replace(script.text, "", 1)
            await self.emit({"url": response.url.partition("#")[0], "title": title.text, "text": text})
            hrefs = [link.attr("href") for link in await response.select(OWN_PAGES)]
        else:
            for card in await response.select("article.product"):
                name, price = await card.select_first("h3 a"), await card.select_first(".price")
                tags = [tag.text for tag in await card.select(".tag")]
                await self.emit(
                    {"id": card.attr("data-id"), "name": name.text, "price": price.text, "tags": tags}
                )
            hrefs = [link.attr("href") for link in await response.select("a[href]")]
        for href in hrefs:
            await response.follow(href, callback=self.parse)


cookies = [CookiesMiddleware()] if URLS[0].startswith("https:") else []
kind = {"jsonl": "JsonLines", "sqlite": "SQLite", "parquet": "Polars"}[OUTPUT.rpartition(".")[2]]
run_spider_uvloop(
    Bench,
    http_client=HttpClient(concurrency=CONCURRENCY, keep_alive=True, tls_verify=False),
    max_pending_requests=100_000,
    request_middlewares=cookies,
    response_middlewares=cookies,
    item_pipelines=[getattr(pipelines, f"{kind}Pipeline")(OUTPUT)],
    item_batch_size=16 if kind == "SQLite" else 1,  # or it commits each item
)
