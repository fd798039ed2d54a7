"""Runs spiders under Scrapy itself: `scrapy_oracle.py NAME=SITE...` writes NAME.jsonl and NAME.heard."""

import json
import sys
from pathlib import Path

import scrapy_spiders
from scrapy.crawler import AsyncCrawlerProcess
from scrapy.downloadermiddlewares import cookies
from tldextract import TLDExtract

# Scrapy's own would download the public suffix list at the first cookie.
cookies._split_domain = TLDExtract(include_psl_private_domains=True, suffix_list_urls=(), cache_dir=None)

process = AsyncCrawlerProcess(
    {
        "LOG_LEVEL": "ERROR",
        "TELNETCONSOLE_ENABLED": False,
        "REMOTE_CONTROL_ENABLED": False,
        "FEEDS": {"%(name)s.jsonl": {"format": "jsonl", "overwrite": True}},
        # Bombyx's defaults, where they are not Scrapy's.
        "ROBOTSTXT_OBEY": True,
        "USER_AGENT": sys.argv[1],
    }
)
crawlers = []
for name, _, site in (argument.partition("=") for argument in sys.argv[2:]):
    crawlers.append(process.create_crawler(getattr(scrapy_spiders, name)))
    process.crawl(crawlers[-1], site=site)
process.start()
for crawler in crawlers:
    Path(f"{crawler.spider.name}.heard").write_text(json.dumps(getattr(crawler.spider, "heard", [])))
