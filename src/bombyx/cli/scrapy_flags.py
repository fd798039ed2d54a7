"""The options of `scrapy crawl`, so that a cron line only has its command changed."""

import click

from bombyx.base.errors import ConfigError

_OPTIONS = [
    click.Option(["-s", "--set"], multiple=True, metavar="NAME=VALUE", help="Scrapy: a setting."),
    click.Option(
        ["-O", "--overwrite-output"], multiple=True, metavar="FILE", help="Scrapy: replace this feed."
    ),
    click.Option(["-L", "--loglevel"], metavar="LEVEL", help="Scrapy: the least level of log line."),
    click.Option(["--logfile"], metavar="FILE", help="Scrapy: write the log here."),
    click.Option(["--nolog"], is_flag=True, help="Scrapy: write no log."),
    click.Option(["--pidfile"], metavar="FILE", help="Scrapy: write the process id here."),
]


def with_scrapy_flags(command: click.Command) -> click.Command:
    command.params += _OPTIONS
    return command


def given_in(arguments: dict[str, object]) -> dict[str, object] | None:
    """These options among a command's. None for a job that began before `-o` had Scrapy's meaning."""
    return {str(each.name): arguments[str(each.name)] for each in _OPTIONS} if "set" in arguments else None


def refuse(options: dict[str, object] | None) -> None:
    """Raise ConfigError if any is given. Call it for a spider that is not Scrapy's."""
    for option in _OPTIONS:
        if (options or {}).get(str(option.name)):
            raise ConfigError(
                f"{option.opts[0]} is for Scrapy spiders. See bombyx run --help for Bombyx's own."
            )
