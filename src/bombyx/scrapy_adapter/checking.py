"""Finding the spiders of a project that would be refused, with no request and no component made."""

import importlib
import pkgutil

import scrapy
from scrapy.crawler import Crawler
from scrapy.settings import Settings
from scrapy.utils.spider import iter_spider_classes

from bombyx.base.errors import ConfigError
from bombyx.scrapy_adapter import playwright, project, settings


def load(given: Settings) -> tuple[dict[str, type[scrapy.Spider]], dict[str, str]]:
    """The spiders by name, and why each module that cannot be imported cannot. Scrapy stops at the first."""
    names, unloaded = given.getlist("SPIDER_MODULES")[:], {}
    found: dict[str, type[scrapy.Spider]] = {}
    for name in names:
        try:
            module = importlib.import_module(name)
        except Exception as error:
            unloaded[name] = f"it cannot be imported: {error!r}"
        else:
            found |= {spider.name: spider for spider in iter_spider_classes(module)}
            names += [each.name for each in pkgutil.iter_modules(getattr(module, "__path__", []), f"{name}.")]
    return dict(sorted(found.items())) if unloaded else project.spiders(given), unloaded


def refusals_of(spider: type[scrapy.Spider], given: Settings) -> list[str]:
    """Why it cannot run with these settings, its own and its add-ons'."""
    try:
        crawler = Crawler(spider, given)
        crawler.addons.load_settings(crawler.settings)
        playwright.replace_handler(crawler.settings)
        settings.to_config(crawler.settings)
        return list(settings.refusals(crawler.settings))
    except ConfigError as error:
        return [str(error)]
    except Exception as error:
        return [f"its settings cannot be read: {error!r}"]
