"""Scrapy spiders on Bombyx's engine. Start at `spider.py`.

The project's code gets Scrapy's own classes, and Scrapy's own middlewares decide what they decided
before. Bombyx takes the place of its reactor, scheduler, downloader, cookie jar and feed exports.
This module alone does not import Scrapy, so that other crawls never pay for that.
"""

import sys
from typing import Any


def is_scrapy_spider(thing: Any) -> bool:
    """Whether this is a Scrapy spider or its class. There can be one only if Scrapy has been imported."""
    base = getattr(sys.modules.get("scrapy"), "Spider", None)
    return base is not None and issubclass(thing if isinstance(thing, type) else type(thing), base)
