"""What `scrape`, `inspect` and `new` do with `--examples`."""

from __future__ import annotations

import dataclasses
import json
import shutil
from collections.abc import Iterator
from typing import Any

import click

from bombyx.base.errors import ConfigError
from bombyx.base.logs import log, printable
from bombyx.cli.examples.lesson import Lesson, learn
from bombyx.cli.examples.problems import Problem, problems
from bombyx.cli.flags import for_one_page, settings_from
from bombyx.cli.inspect import cell, command
from bombyx.cli.scrape_options import Options
from bombyx.html.examples.learning import Learned
from bombyx.report import counted

_SAMPLES = 2
_MOST_URLS = 100


def settled(path: str, given: Options, flags: dict[str, Any]) -> Lesson:
    """The lesson of these examples. Raises `ConfigError` if one was not found, or if another is needed."""
    reads_itself = given.markdown or given.product or given.article
    if given.each or given.json is not None or given.table is not None or given.detail or reads_itself:
        raise ConfigError(
            "--examples finds the rows and their fields, so it cannot go with --each, --table, --json, --detail, "
            "--markdown, --product or --article."
        )
    lesson = learn(path, given, settings_from(for_one_page(flags)))
    found = problems(lesson)
    if any(problem.is_grave for problem in found):
        click.echo("\n".join(printable(problem.text) for problem in found), err=True)
        if lesson.options.field:
            best = printable(command(_brief(lesson.options), flags, masked=True))
            click.echo(f"\nThe best command so far:\n{best}\n", err=True)
        raise ConfigError(f"the examples in {path} do not settle the selectors. Correct them as said above.")
    for problem in found:
        log.warning(problem.text)
    return lesson


def scrape(path: str, given: Options, flags: dict[str, Any], quiet: bool) -> dict[str, Any]:
    """The plain arguments that `scrape --examples` stands for. The job stores these, for a resume."""
    options = settled(path, given, flags).options
    if not quiet:
        click.echo(printable(command(options, flags, masked=True)), err=True)
    return dataclasses.asdict(options)


def inspect(path: str, given: Options, as_json: bool, flags: dict[str, Any]) -> int:
    """Print the selectors with how many known values each gives back, and return the exit status."""
    lesson = learn(path, given, settings_from(flags), is_trial=True)
    found = problems(lesson)
    best = command(_brief(lesson.options), flags) if lesson.options.field else None
    if (count := len(lesson.options.url)) > _MOST_URLS:
        found.append(Problem(f"The command has only the first {_MOST_URLS} of the {count:,} URLs.", False))
    if as_json:
        fields = {
            choice.name: {
                "field": None if choice.source is None else choice.field,
                "on_detail_page": choice not in lesson.rows.choices,
                "known": choice.known,
                "given_back": choice.right,
            }
            for choice in lesson.choices
        }
        data = {
            "each": lesson.rows.each,
            "fields": fields,
            "problems": [each.text for each in found],
            "command": best,
        }
        click.echo(json.dumps(data, indent=2))
    else:
        lines = [
            line for learned in (lesson.rows, lesson.details) if learned for line in _table(learned, lesson)
        ]
        lines += [printable(problem.text) for problem in found] + [""] * bool(found)
        # Not through `printable`, which would mask the user's own URL. No selector holds a control code.
        click.echo("\n".join([*lines, best] if best else lines))
    return int(any(problem.is_grave for problem in found))


def _brief(options: Options) -> Options:
    return dataclasses.replace(options, url=options.url[:_MOST_URLS])


def _table(learned: Learned, lesson: Lesson) -> Iterator[str]:
    """A line for each column: its name, its score, its selector, and what that gives beyond the examples."""
    others = [scope for scope in learned.scopes if not scope.known]
    noun = "row" if learned.each else "detail page" if learned is lesson.details else "page"
    heading = f"Learned from {counted(len(learned.scopes) - len(others), noun)}"
    heading += f", and tried on {len(others):,} more" * bool(others)
    yield click.style(heading, bold=True) + (f"  --each {printable(learned.each)}" if learned.each else "")
    columns = [
        (
            choice.name + choice.mark,
            f"{choice.right:,} of {choice.known:,} given back",
            "not found" if choice.source is None else choice.source or "(the row's own text)",
        )
        for choice in learned.choices
    ]
    widths = [min(max(map(len, texts)), 60) for texts in zip(*columns, strict=True)]
    room = max((shutil.get_terminal_size((110, 0)).columns - sum(widths) - 8) // _SAMPLES - 2, 12)
    for choice, texts in zip(learned.choices, columns, strict=True):
        samples = (cell(choice.read(scope), room) for scope in (others or learned.scopes)[:_SAMPLES])
        yield (
            "  "
            + "  ".join(
                [*(printable(text).ljust(width) for text, width in zip(texts, widths, strict=True)), *samples]
            )
        ).rstrip()
    yield ""
