"""Flags: one for each setting, derived from RunConfig, and those that say how a crawl is shown."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import click

from bombyx.base.errors import ConfigError
from bombyx.config import Kind, RunConfig

_SHORT = {"output": ["-o"], "headers": ["-H"]}
_SETTINGS = {field.name: field for field in dataclasses.fields(RunConfig)}
NOT_FOR_ONE_PAGE = (
    *("output", "item_pipelines", "job", "retry_failed", "workers", "cluster", "metrics", "escape_formulas"),
    *("min_items", "max_items", "max_pages", "max_depth", "max_seconds", "max_failures", "fail_fast"),
    *("key", "history", "changes", "ignore_changes", "max_drop"),
)


@dataclass(frozen=True)
class View:
    """The flags that say how a crawl is shown."""

    quiet: bool = False
    log_level: str = "warning"
    log_json: bool = False
    report: str | None = None


def flag_name(setting: str) -> str:
    return "--cookies" if setting == "cookies_file" else "--" + setting.replace("_", "-")


def _option(field: dataclasses.Field[Any]) -> click.Option:
    kind: Kind = field.metadata["kind"]
    flag, help = flag_name(field.name), field.metadata["help"]
    if field.default is True or type(field.default) is int:
        help += f"  [default: {'on' if field.default is True else field.default}]"
    if kind.parse is None:
        return click.Option([f"{flag}/--no-{flag[2:]}"], default=None, help=help)
    return click.Option(
        [*_SHORT.get(field.name, []), flag, field.name],
        metavar=kind.metavar,
        multiple=kind.repeats,
        help=help,
    )


def _view_options() -> list[click.Option]:
    levels = click.Choice(["debug", "info", "warning", "error"], case_sensitive=False)
    return [
        click.Option(["-q", "--quiet"], is_flag=True, help="Show nothing unless the crawl is not ok."),
        click.Option(["--log-level"], type=levels, default="warning", help="The least level of log line."),
        click.Option(["--log-json"], is_flag=True, help="Write logs, progress and summary as JSON lines."),
        click.Option(["--report"], metavar="PATH", help="Also write the closing report here, as JSON."),
    ]


def with_crawl_flags(
    *, without: tuple[str, ...] = (), view: bool = True
) -> Callable[[click.Command], click.Command]:
    def add(command: click.Command) -> click.Command:
        command.params += [_option(field) for name, field in _SETTINGS.items() if name not in without]
        command.params += _view_options() if view else []
        return command

    return add


def split(options: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any], View]:
    """A command's own arguments, the settings that were given (still as text), and the view."""
    view = View(**{field.name: options.pop(field.name, field.default) for field in dataclasses.fields(View)})
    given = {name: options.pop(name, None) for name in _SETTINGS}
    return options, {name: value for name, value in given.items() if value not in (None, ())}, view


def for_one_page(flags: dict[str, Any]) -> dict[str, Any]:
    """Those of a crawl's flags that bear on fetching one page."""
    return {name: value for name, value in flags.items() if name not in NOT_FOR_ONE_PAGE}


def settings_from(flags: dict[str, Any]) -> dict[str, Any]:
    def parse(name: str, value: Any) -> Any:
        field = _SETTINGS[name]
        kind: Kind = field.metadata["kind"]
        if kind.parse is None:
            return value
        if value == "none" and field.default is None:
            return None
        try:
            return [kind.parse(text) for text in value] if kind.repeats else kind.parse(value)
        except ValueError:
            given = f", not {value!r}" if field.repr else f", as in {flag_name(name)} {kind.metavar}"
            raise ConfigError(f"{flag_name(name)} must be {kind.wanted}{given}.") from None

    return {name: parse(name, value) for name, value in flags.items()}
