"""Running a crawl for a command, from its flags to its exit status."""

from __future__ import annotations

import dataclasses
import logging
import os
import sqlite3
from pathlib import Path
from typing import Any

import msgspec

from bombyx.base.errors import ConfigError
from bombyx.base.logs import printable
from bombyx.cli import jobs, summary
from bombyx.cli.display import Display, show, show_json, terminal
from bombyx.cli.flags import View, settings_from
from bombyx.cli.loading import load_spider
from bombyx.cli.scrape import Scrape
from bombyx.config import RunConfig, layered
from bombyx.engine.faults import user_traceback
from bombyx.engine.run import coordinator_for, run_blocking
from bombyx.job import job, reporting
from bombyx.job.state import Command
from bombyx.report import Report
from bombyx.spiders.spider import Spider


def start(name: str, arguments: dict[str, Any], flags: dict[str, Any], view: View) -> int:
    return _run(Command(os.getcwd(), name, arguments, flags), view)


def resume(given: str | None, flags: dict[str, Any], view: View) -> int:
    path = Path(given) if given else jobs.latest()
    with job.reading(path) as (_, state):
        command = state.command
    if command is None:
        raise ConfigError(
            f"{path} was not started by this command. Use: bombyx run FILE.py --job {path} -o OUT"
        )
    command.flags.pop("retry_failed", None)
    command.flags |= flags | {"job": str(path.absolute())}
    view = dataclasses.replace(view, report=view.report and os.path.abspath(view.report))
    if os.path.isdir(command.directory):  # else it has moved, and relative paths are read from here
        os.chdir(command.directory)
    return _run(command, view, shown_job=str(path))


def status(given: str | None) -> int:
    path = Path(given) if given else jobs.latest()
    running = job.is_running(path)
    with job.reading(path) as (db, state):
        report = reporting.report(db, state, state.problems, job=str(path))
    lines = summary.lines(report, [], 100, running=running)
    for _, text in [("", f"Job {path}, of the spider {printable(state.spider)}"), *lines]:
        print(text)
    return 0


def _run(command: Command, view: View, shown_job: str | None = None) -> int:
    arguments = command.arguments
    spider = (
        Scrape(**arguments)
        if command.name == "scrape"
        else load_spider(arguments["spider"], arguments["arg"])
    )
    settings = settings_from(command.flags)
    config = layered(spider.config, {"job": "automatic"}, settings)
    if not config.output and not config.item_pipelines:
        settings["output"] = "-"
    named = settings.get("job") or getattr(spider.config, "job", None)
    path = settings["job"] = Path(named) if named else jobs.fresh(spider.name)
    automatic = jobs.is_automatic(path)
    if not automatic:
        jobs.remember(path)
    report, pipe_closed, outputs = crawl(spider, settings, view, command)
    complete = report.ok and report.finished
    if automatic and (pipe_closed or complete):
        job.delete(path)
        report = dataclasses.replace(report, job=None)
    elif shown_job:
        report = dataclasses.replace(report, job=shown_job)
    if automatic and complete:
        jobs.remove_earlier(path, command)
    if pipe_closed:
        return 0
    conclude(report, view, outputs)
    return report.exit_code


def crawl(
    spider: Spider, settings: dict[str, Any], view: View, command: Command | None = None
) -> tuple[Report, bool, list[str]]:
    """The report, whether the reader of standard output has left, and the files that were written."""
    coordinator = coordinator_for(spider, None, settings)
    if view.report and not os.access(Path(view.report).parent, os.W_OK):
        raise ConfigError(f"cannot write the report {view.report}: its folder is missing or read-only.")
    config: RunConfig = coordinator.config
    rows_on_screen = "-" in map(str, config.output) and os.isatty(1)  # type: ignore[arg-type]
    display = Display(view, spider.name, may_redraw=not rows_on_screen)
    logging.basicConfig(handlers=[display], format="%(message)s", force=True)
    logging.getLogger("bombyx").setLevel("ERROR" if view.quiet else view.log_level.upper())
    coordinator.command = command
    coordinator.job_is_automatic = jobs.is_automatic(Path(config.job or ""))
    coordinator.on_tick = lambda: display.tick(coordinator.progress, coordinator.stopping.signal is not None)
    try:
        report = run_blocking(coordinator)
    finally:
        display.stop()
    error = coordinator.stopping.error
    if isinstance(error, ConfigError):
        raise error
    cause = error and error.__cause__
    if (
        cause
        and not isinstance(cause, OSError | sqlite3.Error)
        and report.reason == "error"
        and not view.log_json
    ):
        show(display.console, [("dim", user_traceback(cause).rstrip())])
    outputs = [output.shown for output in coordinator.outputs.all if output.writer and output.shown != "-"]
    return report, isinstance(cause, BrokenPipeError), outputs


def conclude(report: Report, view: View, outputs: list[str]) -> None:
    console = terminal()
    if view.report or view.log_json:
        plain = msgspec.to_builtins(report) | {"exit_code": report.exit_code}
        for failure in (
            *plain["failures"],
            *plain["missing"],
            *(g["example"] for g in plain["failure_groups"]),
        ):
            del failure["request"], failure["response"]
        if view.report:
            Path(view.report).write_bytes(msgspec.json.format(msgspec.json.encode(plain)) + b"\n")
    if view.quiet and report.ok:
        return
    if view.log_json:
        del plain["failures"], plain["missing"]
        show_json("info" if report.ok else "error", "summary", plain)
    else:
        show(console, summary.lines(report, outputs, console.width if console else 100))
