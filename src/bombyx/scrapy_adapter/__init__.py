"""Scrapy spiders on Bombyx's engine. Start at `spider.py`.

Scrapy's own crawler, engine, managers, extensions and exporters run the project. Bombyx is their scheduler
and their HTTP client, and its workers take each request through them in place of Scrapy's loop.
This module alone does not import Scrapy, so that other crawls never pay for that.
"""

import sys
from typing import Any


def is_scrapy_spider(thing: Any) -> bool:
    """Whether this is a Scrapy spider or its class. There can be one only if Scrapy has been imported."""
    base = getattr(sys.modules.get("scrapy"), "Spider", None)
    return base is not None and issubclass(thing if isinstance(thing, type) else type(thing), base)
