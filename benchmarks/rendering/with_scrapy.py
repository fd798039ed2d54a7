"""python with_scrapy.py URL PAGES OUTPUT"""

import os
import sys

import scrapy
from scrapy.crawler import CrawlerProcess
from scrapy_playwright.page import PageMethod

URL, PAGES, OUTPUT = sys.argv[1:]


class Shop(scrapy.Spider):
    name = "shop"

    async def start(self):
        for page in range(int(PAGES)):
            wait = PageMethod("wait_for_selector", ".product", state="attached")
            yield scrapy.Request(
                f"{URL}/{page}.html", meta={"playwright": True, "playwright_page_methods": [wait]}
            )

    def parse(self, response):
        return [
            {"id": card.attrib["data-id"], "name": card.css("h3::text").get()}
            for card in response.css(".product")
        ]


process = CrawlerProcess(
    {
        "DOWNLOAD_HANDLERS": {"http": "scrapy_playwright.handler.ScrapyPlaywrightDownloadHandler"},
        "PLAYWRIGHT_LAUNCH_OPTIONS": {
            "executable_path": os.environ["BOMBYX_BROWSER"],
            "args": ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
        },
        "ASYNCIO_EVENT_LOOP": "uvloop.Loop",
        "CONCURRENT_REQUESTS": 4,
        "CONCURRENT_REQUESTS_PER_DOMAIN": 4,
        "DOWNLOAD_DELAY": 0,
        "FEEDS": {OUTPUT: {"format": "jsonlines", "overwrite": True}},
        "LOG_LEVEL": "ERROR",
        "COOKIES_ENABLED": False,  # the first cookie would make it download the public suffix list
        "REMOTE_CONTROL_ENABLED": False,
        "TELNETCONSOLE_ENABLED": False,
    }
)
process.crawl(Shop)
process.start()
