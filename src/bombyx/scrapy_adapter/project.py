"""Finding a Scrapy project's settings and spiders, as the `scrapy` command does."""

import difflib

import scrapy
from scrapy.addons import AddonManager
from scrapy.settings import Settings
from scrapy.spiderloader import get_spider_loader
from scrapy.utils.project import get_project_settings

from bombyx.base.errors import ConfigError, SpiderError


def project_settings() -> Settings:
    """Those of the project around the current folder, or Scrapy's defaults outside one."""
    if scrapy.version_info[:2] != (2, 20):
        raise ConfigError(
            f"Bombyx runs spiders on Scrapy 2.20, not {scrapy.__version__}: pip install 'bombyx[scrapy]'"
        )
    try:
        settings = get_project_settings()
        AddonManager.load_pre_crawler_settings(settings)
    except Exception as error:
        raise SpiderError("the Scrapy project's settings cannot be imported") from error
    return settings


def spider_named(name: str) -> type[scrapy.Spider]:
    """The project's spider with this `name`."""
    settings = project_settings()
    try:
        loader = get_spider_loader(settings)
    except Exception as error:
        raise SpiderError("the Scrapy project's spiders cannot be imported") from error
    if name not in (names := loader.list()):
        close = difflib.get_close_matches(name, names, n=1)
        advice = f"Did you mean {close[0]!r}?" if close else "`scrapy list` shows those that it has."
        raise ConfigError(f"the Scrapy project has no spider {name!r}. {advice}")
    return loader.load(name)
