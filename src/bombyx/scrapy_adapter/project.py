"""A Scrapy project's settings, spiders and log, as the `scrapy` command finds and sets them up."""

import argparse
import difflib
import logging
import re
from typing import Any

import scrapy
from scrapy.addons import AddonManager
from scrapy.exceptions import UsageError
from scrapy.settings import Settings
from scrapy.utils.log import configure_logging, get_scrapy_root_handler
from scrapy.utils.misc import load_object
from scrapy.utils.project import get_project_settings

from bombyx.base.errors import ConfigError, SpiderError
from bombyx.scrapy_adapter import reactor, versions  # noqa: F401  (the latter refuses an old Scrapy)


def project_settings(options: dict[str, Any] | None = None, outputs: list[str] | None = None) -> Settings:
    """Those of the project around the current folder, or Scrapy's defaults, under `scrapy crawl`'s `options`.

    Each of `outputs` that Scrapy can write becomes a feed, as with its `-o`, and is taken out of that list.
    """
    reactor.install()
    try:
        settings = get_project_settings()
        if options is not None:
            _take_options(settings, options | {"overwrite_output": None})  # -s may add a format
            _take_options(
                settings, {"overwrite_output": options.get("overwrite_output")} | _feeds(settings, outputs)
            )
        AddonManager.load_pre_crawler_settings(settings)
    except UsageError as error:
        raise ConfigError(str(error)) from None
    except Exception as error:
        raise SpiderError("the Scrapy project's settings cannot be imported") from error
    return settings


def _take_options(settings: Settings, options: dict[str, Any]) -> None:
    from scrapy.commands.crawl import Command

    command = Command()
    command.settings = settings
    command.add_options(parser := argparse.ArgumentParser())
    parser.set_defaults(**{name: value for name, value in options.items() if value})
    command.process_options([], parser.parse_args([]))


def _feeds(settings: Settings, outputs: list[str] | None) -> dict[str, Any]:
    formats = [name for name, exporter in settings.getwithbase("FEED_EXPORTERS").items() if exporter]
    endings = tuple(mark + name for name in formats for mark in ".:")
    feeds = [
        each for each in outputs or () if each.endswith(endings) and not re.search(r"\{(name|time)\}", each)
    ]
    for each in feeds:
        outputs.remove(each)  # type: ignore[union-attr]
    return {"output": feeds}


def start_log(settings: Settings, usual_level: str) -> None:
    """Send every log line where the project's LOG_ settings say. Call it before its spiders are imported."""
    settings.set("LOG_LEVEL", usual_level, "default")
    try:
        configure_logging(settings)
    except (OSError, ValueError) as error:
        raise ConfigError(f"cannot start the log: {error}") from None


def skip_unread_log_lines() -> None:
    """Scrapy makes a DEBUG record for each page and item, which is dear, even if no handler will take it."""
    if get_scrapy_root_handler() is not None:
        core = logging.getLogger("scrapy.core")
        handlers = [*logging.root.handlers, *logging.getLogger("scrapy").handlers, *core.handlers]
        if core.level == logging.NOTSET and all(each.level > logging.DEBUG for each in handlers):
            core.setLevel(logging.INFO)


def spiders(settings: Settings) -> dict[str, type[scrapy.Spider]]:
    """The project's spiders by name, in the order of `scrapy list`."""
    try:
        loader = load_object(settings["SPIDER_LOADER_CLASS"]).from_settings(settings.frozencopy())
        return {name: loader.load(name) for name in sorted(loader.list())}
    except Exception as error:
        raise SpiderError("the Scrapy project's spiders cannot be imported") from error


def spider_named(name: str, settings: Settings) -> type[scrapy.Spider]:
    """The project's spider with this `name`."""
    if name not in (found := spiders(settings)):
        close = difflib.get_close_matches(name, found, n=1)
        advice = f"Did you mean {close[0]!r}?" if close else "`bombyx list` shows those that it has."
        raise ConfigError(f"the Scrapy project has no spider {name!r}. {advice}")
    return found[name]
