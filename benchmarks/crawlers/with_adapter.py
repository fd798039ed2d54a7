"""The spiders of with_scrapy.py, unchanged, on Bombyx."""

import os

from scrapy.settings import Settings
from task import CONCURRENCY, OUTPUT, PER_HOST, TASK
from with_scrapy import Bench, Mapped, settings

from bombyx import run_spider
from bombyx.scrapy_adapter.spider import ScrapySpider

if __name__ == "__main__":
    given = Settings({name: settings[name] for name in ("ITEM_PIPELINES", "FILES_STORE") if name in settings})
    report = run_spider(
        ScrapySpider(Mapped if TASK == "sitemap" else Bench, given),
        output=OUTPUT,
        job="job",
        min_items=0,
        concurrency=CONCURRENCY,
        concurrency_per_host=PER_HOST,
        workers=2 if os.environ["WAY"] == "2 workers" else 1,
    )
    raise SystemExit(report.exit_code)
