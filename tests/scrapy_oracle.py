"""Runs spiders under Scrapy itself: `scrapy_oracle.py NAME=SITE...` writes NAME.jsonl and NAME.heard."""

import json
import sys
from pathlib import Path

import scrapy_spiders
from scrapy.crawler import CrawlerProcess
from scrapy.downloadermiddlewares import cookies
from tldextract import TLDExtract

# Scrapy's own would download the public suffix list at the first cookie.
cookies._split_domain = TLDExtract(include_psl_private_domains=True, suffix_list_urls=(), cache_dir=None)

process = CrawlerProcess(scrapy_spiders.SETTINGS)
crawlers = []
for name, _, site in (argument.partition("=") for argument in sys.argv[1:]):
    crawlers.append(process.create_crawler(getattr(scrapy_spiders, name)))
    process.crawl(crawlers[-1], site=site)
process.start()
for crawler in crawlers:
    heard = [getattr(crawler.spider, "heard", []), crawler.stats.get_stats()]
    Path(f"{crawler.spider.name}.heard").write_text(json.dumps(heard, default=str))
