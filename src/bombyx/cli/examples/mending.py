"""The command that proposes new selectors, for a crawl whose own have stopped matching."""

from __future__ import annotations

import dataclasses
import os
from pathlib import Path

from bombyx.base import system
from bombyx.cli.flags import for_one_page
from bombyx.cli.inspect import arguments
from bombyx.cli.scrape_options import Options
from bombyx.engine.coordinator.plan import Plan
from bombyx.job.files import with_name
from bombyx.outputs.earlier import kept_path
from bombyx.report import Report

_RENDERING = ("render", "wait_for", "scroll", "click", "more")


def _last_good_rows(plan: Plan, report: Report) -> Path | None:
    """The last good export, or else the history, which has the same rows whatever the output was."""
    for output in plan.config.output:
        if isinstance(output, str | os.PathLike) and Path(output).suffix.lower() in (
            ".csv",
            ".xlsx",
            ".json",
        ):
            path = Path(with_name(output, plan.spider.name))
            # A crawl with no items has replaced nothing.
            for export in [kept_path(path), *[path] * (not report.items)]:
                if export.is_file() and export.stat().st_size:
                    return export
    history = Path(with_name(plan.config.history or "", plan.spider.name))
    return history if history.is_file() else None


def _command(plan: Plan, report: Report) -> str | None:
    """`bombyx inspect --examples` for this crawl, if it has earlier rows to learn from."""
    if plan.command is None or (examples := _last_good_rows(plan, report)) is None:
        return None
    if plan.command.name == "scrape":
        given = Options(**plan.command.arguments)
        if given.json is not None or given.markdown:
            return None
        listed = (each.url for each in given.listed()) if given.urls != "-" else iter(())
        start = next(iter(given.url), None) or next(listed, None)
        options = Options(**{name: getattr(given, name) for name in _RENDERING})
    else:
        starts = getattr(plan.spider, "start_urls", None)
        start, options = starts[0] if starts and isinstance(starts, list | tuple) else None, Options()
    rest = arguments(options, for_one_page(plan.command.flags), masked=True)
    return system.bombyx_command("inspect", *filter(None, [start]), "--examples", str(examples), *rest)


def with_advice(report: Report, plan: Plan) -> Report:
    """The report with the hint "mend", if the alarm blames selectors or they have left the crawl with no rows."""
    is_broken = not report.items or any("stopped matching" in problem for problem in report.problems)
    if not (report.finished and is_broken and (mend := _command(plan, report))):
        return report
    return dataclasses.replace(report, hints=report.hints | {"mend": f"To find new selectors: {mend}"})
