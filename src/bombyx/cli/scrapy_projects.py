"""The commands in a Scrapy project. Only these import Scrapy."""

import importlib.util
import logging
import os
import re
import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from bombyx.base.errors import ConfigError
from bombyx.base.logs import printable
from bombyx.engine.main_guard import importing_spider
from bombyx.report import counted
from bombyx.scrapy_adapter import is_scrapy_spider
from bombyx.spiders.spider import Spider

if TYPE_CHECKING:
    from scrapy.settings import Settings

    from bombyx.cli.display import Display
    from bombyx.cli.flags import View
    from bombyx.scrapy_adapter.spider import ScrapySpider

NO_SCRAPY = "a Scrapy spider needs the scrapy extra: pip install 'bombyx[scrapy]'"


def folder() -> Path | None:
    """That of the Scrapy project which the current folder is in."""
    here = Path.cwd()
    found = next((each for each in (here, *here.parents) if (each / "scrapy.cfg").is_file()), None)
    return found or (here if "SCRAPY_SETTINGS_MODULE" in os.environ else None)


def names_spider(target: str) -> bool:
    """Whether this is a bare name, given inside a Scrapy project. The project's package often has it too."""
    is_path = os.path.isfile(target) or ".py" in target or os.sep in target or target in (".", "..")
    return not is_path and folder() is not None


def prepare_import(path: Path) -> None:
    """Call before a spider's file is imported. If it imports Twisted's reactor, that must be the right one."""
    if project := folder():
        sys.path.append(str(project))  # as the scrapy command does, so that a spider can import its items
    if importlib.util.find_spec("scrapy") and re.search(rb"\b(scrapy|twisted)\b", path.read_bytes()):
        from bombyx.scrapy_adapter import reactor

        reactor.install()


def settings(options: dict[str, Any] | None = None, outputs: list[str] | None = None) -> "Settings":
    """The project's, under the options of `scrapy crawl`. Those of `outputs` that become feeds are removed."""
    if importlib.util.find_spec("scrapy") is None:
        raise ConfigError(NO_SCRAPY)
    from bombyx.scrapy_adapter import project

    if where := folder():
        sys.path.append(str(where))
    with importing_spider():
        return project.project_settings(options, outputs)


def adapted(spider: Spider) -> "ScrapySpider | None":
    """The spider, if it stands for one of Scrapy's."""
    return cast("ScrapySpider", spider) if is_scrapy_spider(getattr(spider, "__wrapped__", None)) else None


def _screen_handlers() -> list[logging.Handler]:
    return [handler for handler in logging.root.handlers if type(handler) is logging.StreamHandler]


def logs_on_screen(spider: Spider) -> bool:
    """Whether Scrapy writes this spider's log to the terminal, past the display."""
    return bool(adapted(spider) and _screen_handlers())


def take_logs(display: "Display", spider: Spider, view: "View") -> None:
    """Show the log on the display. A Scrapy project's lines go where its own settings say, in its own format."""
    if (scrapys := adapted(spider)) is None:
        display.take_logs()
    elif view.log_json:
        display.take_logs()
        logging.root.setLevel(scrapys.log_level or ("ERROR" if view.quiet else "INFO"))
    else:
        for handler in _screen_handlers() if view.quiet and not scrapys.log_level else ():
            handler.setLevel("ERROR")
        ours = logging.getLogger("bombyx")
        ours.handlers, ours.propagate = [display], False
        ours.setLevel("ERROR" if view.quiet else view.log_level.upper())


def list_spiders() -> int:
    """`bombyx list`, as `scrapy list`."""
    given = settings()
    from bombyx.scrapy_adapter import project

    with importing_spider():
        print(*project.spiders(given), sep="\n")
    return 0


def check(options: dict[str, Any]) -> int:
    """`bombyx check`. No spider or component is made, since many a one connects somewhere as it is."""
    if folder() is None:
        raise ConfigError("bombyx check is for a Scrapy project, and there is no scrapy.cfg here or above.")
    given = settings(options)
    from bombyx.scrapy_adapter import checking

    with warnings.catch_warnings(action="ignore"), importing_spider():
        spiders, unloaded = checking.load(given)
        causes = {name: "; ".join(checking.refusals_of(spider, given)) for name, spider in spiders.items()}
    refused = {name: cause for name, cause in causes.items() if cause}
    for name, cause in (*unloaded.items(), *refused.items()):
        print(printable(f"{name}: {cause}"))
    print(f"{len(spiders) - len(refused):,} of {counted(len(spiders), 'spider')} can run.")
    return 1 if unloaded or refused else 0
