"""The shop, upserted in batches by a psycopg pipeline. It keeps no history."""

import os

import parsel_tasks
import psycopg
import scrapy
from psycopg.types.json import Jsonb
from scrapy.crawler import AsyncCrawlerProcess
from task import CONCURRENCY, PER_HOST, URLS

UPSERT = """INSERT INTO scrapy VALUES (%s, %s, %s, %s) ON CONFLICT (id)
DO UPDATE SET name = excluded.name, price = excluded.price, tags = excluded.tags"""


class Batched:
    def open_spider(self):
        self.db, self.rows = psycopg.connect(os.environ["DATABASE"]), []
        self.db.execute(
            "CREATE TABLE IF NOT EXISTS scrapy (id text PRIMARY KEY, name text, price text, tags jsonb)"
        )

    def process_item(self, item):
        self.rows.append((item["id"], item["name"], item["price"], Jsonb(item["tags"])))
        if len(self.rows) == 1000:
            self.save()
        return item

    def save(self):
        self.db.cursor().executemany(UPSERT, self.rows)
        self.db.commit()
        self.rows.clear()

    def close_spider(self):
        self.save()
        self.db.close()


class Bench(scrapy.Spider):
    name = "bench"
    start_urls = URLS

    def parse(self, response):
        yield from parsel_tasks.products(response)
        yield from response.follow_all(css="a[href]")


process = AsyncCrawlerProcess(
    {
        "LOG_LEVEL": "WARNING",
        "CONCURRENT_REQUESTS": CONCURRENCY,
        "CONCURRENT_REQUESTS_PER_DOMAIN": PER_HOST,
        "TELNETCONSOLE_ENABLED": False,
        "REMOTE_CONTROL_ENABLED": False,
        "COOKIES_ENABLED": False,  # at the first cookie it would download the public suffix list
        "ASYNCIO_EVENT_LOOP": "uvloop.Loop",
        "ITEM_PIPELINES": {Batched: 1},
    }
)
process.crawl(Bench)
process.start()
