"""python with_crawlee.py URL PAGES OUTPUT"""

import json
import os
import sys

os.environ["CRAWLEE_LOG_LEVEL"] = "WARNING"

import uvloop
from crawlee import ConcurrencySettings
from crawlee.crawlers import PlaywrightCrawler
from crawlee.storage_clients import MemoryStorageClient

URL, PAGES, OUTPUT = sys.argv[1:]
READ = "cards => cards.map(card => ({id: card.dataset.id, name: card.querySelector('h3').textContent}))"


async def main():
    crawler = PlaywrightCrawler(
        storage_client=MemoryStorageClient(),
        fingerprint_generator=None,
        browser_launch_options={
            "executable_path": os.environ["BOMBYX_BROWSER"],
            "args": ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
            "chromium_sandbox": False,
        },
        concurrency_settings=ConcurrencySettings(min_concurrency=4, desired_concurrency=4, max_concurrency=4),
    )
    with open(OUTPUT, "w") as out:

        @crawler.router.default_handler
        async def parse(context):
            await context.page.wait_for_selector(".product", state="attached")
            out.writelines(
                json.dumps(row) + "\n" for row in await context.page.eval_on_selector_all(".product", READ)
            )

        await crawler.run([f"{URL}/{page}.html" for page in range(int(PAGES))])


uvloop.run(main())
