"""`bombyx inspect` and `--auto`: showing what was found, and the command that gets it."""

from __future__ import annotations

import dataclasses
import json
import os
import re
import shutil
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import click

from bombyx.base import system
from bombyx.base.errors import BombyxError, ConfigError
from bombyx.base.logs import printable
from bombyx.cli import inspection, subjects
from bombyx.cli.flags import flag_name, settings_from
from bombyx.cli.inspection import Findings
from bombyx.cli.scrape_options import Options
from bombyx.html.records.suggestion import Suggestion
from bombyx.report import counted
from bombyx.spiders import url_lists

_SAMPLES = 3
_SECRETS = ("headers", "proxy")
"""A password in the URL of an output is masked by `printable`."""


def command(options: Options, flags: dict[str, Any], *, masked: bool = False) -> str:
    """The `bombyx scrape` command for these options and settings, on one line."""
    return system.bombyx_command("scrape", *arguments(options, flags, masked=masked))


def arguments(options: Options, flags: dict[str, Any], *, masked: bool) -> list[str]:
    """These options and settings as they are typed. `masked` hides headers and the proxy."""
    words = list(options.words())
    for name, given in flags.items():
        flag = "-o" if name == "output" else flag_name(name)
        for value in given if isinstance(given, list | tuple) else [given]:
            if isinstance(value, bool):
                words.append(flag if value else f"--no-{flag[2:]}")
            else:
                words += [flag, "..." if masked and name in _SECRETS else value]
    return words


def chosen(options: Options, like: str | None, settings: dict[str, Any]) -> tuple[Findings, Suggestion]:
    """Look at the first start URL for its best records. Raises `BombyxError` if it has none."""
    url = next(url_lists.read_lines(options.url), None)
    findings = inspection.look_at(inspection.get(url or "", options.rendering(), settings), like, settings)
    if findings.best is None:
        raise BombyxError(f"{_nothing(findings, like)} `bombyx inspect` shows what the page has.")
    if findings.cursor and not options.follow:
        raise ConfigError(_cursor_advice(findings))
    return findings, findings.best


def automatic(
    given: Options, like: str | None, flags: dict[str, Any], page_flags: dict[str, Any], quiet: bool
) -> dict[str, Any]:
    """The plain arguments that `scrape --auto` stands for. The job stores these, so a resume need not guess again.

    `page_flags` are those of the `flags` that bear on fetching one page.
    """
    if given.each or given.json is not None or given.table is not None or given.markdown or given.sitemap:
        raise ConfigError(
            "--auto finds the rows, so it cannot go with --each, --table, --json, --markdown or --sitemap."
        )
    first = given.url[:1]
    if not first and given.urls not in (None, "-"):
        first = [listed.url for listed in islice(given.listed(), 1)]
    if not first:
        raise ConfigError("--auto needs a URL to look at, or a --urls file with one.")
    findings, best = chosen(dataclasses.replace(given, url=first), like, settings_from(page_flags))
    options = findings.options(best, given)
    if not quiet:
        click.echo(printable(command(options, flags, masked=True)), err=True)
        for doubt in findings.doubts:
            click.echo(f"Unsure: {doubt}", err=True)
    return dataclasses.asdict(options)


def inspect(given: Options, like: str | None, as_json: bool, show: Path | None, flags: dict[str, Any]) -> int:
    """Print the findings for a page or a saved file, and return the exit status."""
    settings, source = settings_from(flags), given.url[0]
    if os.path.isfile(source) or re.fullmatch(r"(?:\.{0,2}/.*|[^/:]+)\.(?:x?html?|json)", source):
        if given.rendering():
            raise ConfigError("a saved file cannot be rendered. Give the page's URL.")
        if show and show.exists() and show.resolve() == Path(source).resolve():
            raise ConfigError(f"--show would replace {source} itself. Name another file.")
        response = inspection.saved(Path(source))
        given = dataclasses.replace(
            given, url=["URL" if response.url == inspection.UNKNOWN_URL else response.url]
        )
        findings, sitemaps = inspection.look_at(response, like, None), []
    else:
        response = inspection.get(source, given.rendering(), settings)
        findings = inspection.look_at(response, like, settings)
        sitemaps = inspection.sitemaps(response, settings)
    subject = None if like or findings.is_json else subjects.offered(response)
    report = _Report(findings, sitemaps, given, flags, subject)
    if show is not None:
        from bombyx.cli.show import write

        options = findings.options(findings.best, given) if findings.best else given
        write(show, findings, command(options, flags, masked=True))
    if as_json:
        click.echo(_compact(report.data()))
    else:
        for line in report.lines(like):
            click.echo(line)
    return int(bool(like) and report.findings.best is None)


def _nothing(findings: Findings, like: str | None) -> str:
    what = f"No records hold {like!r}." if like else "This page has no repeating records."
    return what + " Its scripts may make them: try --render." * findings.needs_rendering


def _cursor_advice(findings: Findings) -> str:
    return (
        f"There are more pages: the answer has `{findings.cursor}`, which is no URL. "
        f"Name the query parameter that takes it, as in: bombyx scrape ... --follow cursor={findings.cursor}"
    )


def _compact(data: dict[str, Any]) -> str:
    """JSON with a line for each key, as indenting every value would double its length."""
    return (
        "{\n" + ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in data.items()) + "\n}"
    )


def _preview(value: Any, room: int) -> Any:
    """The start of a value, in about `room` characters of JSON. What is cut ends in "…"."""
    if isinstance(value, str):
        return value if len(value) <= max(room, 100) else value[: max(room, 100)] + "…"
    if not isinstance(value, dict | list) or not value:
        return value
    if room < 30:
        return "…"
    kept: dict[Any, Any] = {}
    for key, member in value.items() if isinstance(value, dict) else enumerate(value):
        if room < 0:
            kept["…"] = "…"
            break
        kept[key := _preview(key, 0)] = shown = _preview(member, room // 2)
        room -= len(json.dumps(shown)) + len(str(key))
    return kept if isinstance(value, dict) else list(kept.values())


def cell(value: Any, width: int) -> str:
    text = ", ".join(map(str, value)) if isinstance(value, list) else "" if value is None else str(value)
    text = printable(" ".join(text[:2000].split()))
    if len(text) > width:  # URLs differ at their ends
        text = "…" + text[1 - width :] if text.startswith("http") else text[: width - 1] + "…"
    return text.ljust(width)


@dataclasses.dataclass(frozen=True)
class _Report:
    """The findings as text or as data, each suggestion with its command."""

    findings: Findings
    sitemaps: list[str]
    given: Options
    flags: dict[str, Any]
    subject: subjects.Offered | None

    def _command(self, suggestion: Suggestion) -> str:
        return command(self.findings.options(suggestion, self.given), self.flags)

    def _best_command(self) -> str:
        if self.subject and (self.subject.is_priced or not self.findings.best):
            options = self.subject.options(self.given)
        elif self.findings.best:
            options = self.findings.options(self.findings.best, self.given)
        elif self.findings.is_json:
            options = dataclasses.replace(self.given, json="@")
        else:
            render = self.given.render or self.findings.needs_rendering
            options = dataclasses.replace(self.given, markdown=True, render=render)
        return command(options, self.flags)

    def _call_command(self, call: inspection.Call) -> str | None:
        """`inspect` and not `scrape`, since that will also find the API's next page."""
        return system.bombyx_command("inspect", call.url) if call.method == "GET" and call.best else None

    def data(self) -> dict[str, Any]:
        def plain(suggestions: list[Suggestion]) -> list[dict[str, Any]]:
            return [
                {"option": each.option, "each": each.each, "fields": each.fields, "count": len(each.rows)}
                | {"rows": [_preview(row, 600) for row in each.rows[: _SAMPLES if each is found.best else 1]]}
                | {"command": self._command(each)}
                for each in suggestions[:3]
            ]

        found = self.findings
        return {
            "url": found.response.url,
            **subjects.as_data(self.subject),
            "records": plain(found.records),
            "tables": plain(found.tables),
            "unsure": found.doubts,
            "json_ld": _preview(found.scripts.get("json_ld", []), 1500),
            "scripts": {name: _preview(found.scripts[name], 100) for name in self._script_names()[:10]},
            "script_records": plain(found.in_scripts),
            "next": found.next,
            "next_url": found.next_url,
            "total": found.total,
            "sitemaps": self.sitemaps[:10],
            "needs_rendering": found.needs_rendering,
            "calls": [
                {"method": call.method, "url": call.url, "each": call.best and call.best.each}
                for call in found.calls[:20]
            ],
            "command": self._best_command(),
        }

    def lines(self, like: str | None) -> Iterator[str]:
        found, width = self.findings, max(shutil.get_terminal_size((110, 0)).columns, 60)
        tables = [table for table in found.tables if table not in found.records[:3]]
        for label, suggestions in (
            ("Records", found.records),
            ("Table", tables),
            ("JSON", found.in_scripts),
        ):
            for number, suggestion in enumerate(suggestions[:3], 1):
                heading = f"{label} {number}: {counted(len(suggestion.rows), 'row')}"
                yield (
                    click.style(heading, bold=True)
                    + f"  --{suggestion.option} {printable(system.quote(suggestion.each))}"
                )
                yield from _samples(suggestion, width)
                yield ""
        if found.best is None:
            yield from (_nothing(found, like), "")
        yield from (f"{label:11}{printable(text)}" for label, text in self._facts())
        # Not through `printable`, which would mask the user's own URL. No selector holds a control code.
        yield from ("", self._best_command())

    def _script_names(self) -> list[str]:
        """The largest first."""
        scripts = self.findings.scripts
        return sorted(scripts.keys() - {"json_ld"}, key=lambda name: (-len(str(scripts[name])), name))

    def _facts(self) -> Iterator[tuple[str, str]]:
        found = self.findings
        if self.subject:
            yield self.subject.kind.title(), self.subject.line()
        yield from (("Unsure", doubt) for doubt in found.doubts)
        if kinds := [str(thing.get("@type", "untyped")) for thing in found.scripts.get("json_ld", [])]:
            yield "JSON-LD", f"{', '.join(dict.fromkeys(kinds))}  (--json json_ld)"
        if names := self._script_names():
            yield "In scripts", f"{', '.join(names[:8])}{', ...' * (len(names) > 8)}  (--json NAME)"
        for call in found.calls[:20]:
            rows = f"  ({counted(len(call.best.rows), 'row')} at {call.best.each})" if call.best else ""
            yield "JSON call", f"{call.method} {call.url}{rows}"
            if inspect_it := self._call_command(call):
                yield "", f"Quicker than rendering: {inspect_it}"
        if found.cursor:
            yield "Next page", _cursor_advice(found)
        elif found.button:
            yield "Next page", f"by a button  (--{found.button[0]} {system.quote(found.button[1])})"
        else:
            yield "Next page", f"{found.next_url}  (--all-pages)" if found.next_url else "none found"
        if found.total is not None:
            yield "Total", f"{counted(found.total, 'row')}, as the site states"
        yield "Sitemap", f"{', '.join(self.sitemaps[:3])}  (--sitemap)" if self.sitemaps else "none found"
        if not found.response.request.render:
            yield (
                "Rendering",
                "seems to be needed: add --render" if found.needs_rendering else "no sign that it is needed",
            )


def _samples(suggestion: Suggestion, width: int) -> Iterator[str]:
    """A line for each field: its name, its selector, and its value in the first rows."""
    rows = suggestion.rows[:_SAMPLES]
    sources = {name.removesuffix("[]"): source for name, source in suggestion.fields.items()}
    names = list(dict.fromkeys(name for row in rows for name in row))
    name_width = min(max(map(len, names), default=0), 24)
    source_width = min(max(map(len, sources.values()), default=0), 28)
    each = max((width - name_width - source_width - 4) // len(rows) - 2, 8)
    for name in names[:15]:
        cells = [cell(name, name_width), *[cell(sources.get(name), source_width)] * bool(source_width)]
        yield ("  " + "  ".join([*cells, *(cell(row.get(name), each) for row in rows)])).rstrip()
    if len(names) > 15:
        yield f"  and {counted(len(names) - 15, 'more field')}"
