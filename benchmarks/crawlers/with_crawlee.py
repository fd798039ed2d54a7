import json
import os

os.environ["CRAWLEE_LOG_LEVEL"] = "WARNING"

import parsel_tasks
import uvloop
from crawlee import ConcurrencySettings
from crawlee.crawlers import HttpCrawler, ParselCrawler
from crawlee.http_clients import ImpitHttpClient
from crawlee.storage_clients import MemoryStorageClient
from task import CONCURRENCY, OUTPUT, OWN_PAGES, TASK, URLS


async def main():
    crawler = (HttpCrawler if TASK == "api" else ParselCrawler)(
        storage_client=MemoryStorageClient(),
        http_client=ImpitHttpClient(verify=False),
        concurrency_settings=ConcurrencySettings(
            min_concurrency=CONCURRENCY, desired_concurrency=CONCURRENCY, max_concurrency=CONCURRENCY
        ),
    )
    with open(OUTPUT, "w") as out:

        @crawler.router.default_handler
        async def parse(context):
            if TASK == "api":
                answer = json.loads(await context.http_response.read())
                items, folder = answer["items"], context.request.url.rpartition("/")[0]
                await context.add_requests([f"{folder}/{href}" for href in answer["next"]])
            elif TASK == "real":
                items = [parsel_tasks.real(context.selector, context.request.url)]
            elif TASK == "manual":
                items = [parsel_tasks.manual(context.selector, context.request.url)]
                await context.enqueue_links(selector=OWN_PAGES)
            else:
                items = parsel_tasks.products(context.selector)
                await context.enqueue_links()
            out.writelines(json.dumps(item) + "\n" for item in items)

        await crawler.run(URLS)


uvloop.run(main())
