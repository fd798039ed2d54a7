"""Running a crawl for a command, from its flags to its exit status."""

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
from bombyx.config import layered
from bombyx.engine.coordinator.plan import Plan
from bombyx.engine.failures import user_traceback
from bombyx.engine.run import plan_for, run_blocking
from bombyx.job import files, job
from bombyx.job.state import Command
from bombyx.report import Report
from bombyx.spiders.spider import own_configs


def start(name: str, arguments: dict[str, Any], flags: dict[str, Any], view: View) -> int:
    return _run(Command(os.getcwd(), name, arguments, flags), view)


def resume(given: str | None, flags: dict[str, Any], view: View) -> int:
    path = Path(given) if given else jobs.latest()
    if (command := job.read(path)[0].command) is None:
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
    running = files.is_running(path)
    state, report = job.read(path)
    lines = summary.lines(report, [], 100, running=running)
    for _, text in [("", f"Job {path}, of the spider {printable(state.spider)}"), *lines]:
        print(text)
    return 0


def _run(command: Command, view: View, shown_job: str | None = None) -> int:
    given = command.arguments
    spider = Scrape(**given) if command.name == "scrape" else load_spider(given["spider"], given["arg"])
    plan = plan_for(spider, {"job": "automatic"}, settings := settings_from(command.flags))
    named = settings.get("job") or layered(*own_configs(spider)).job
    path = Path(named) if named else jobs.fresh(spider.name)
    if not (automatic := jobs.is_automatic(path)):
        jobs.remember(path)
    output = plan.config.output or (() if plan.config.item_pipelines else "-")
    plan = Plan(
        spider, plan.config.replace(job=path, output=output), command=command, job_is_automatic=automatic
    )
    report, pipe_closed, outputs = crawl(plan, view)
    complete = report.ok and report.finished
    if automatic and (pipe_closed or complete):
        files.delete(path)
        report = dataclasses.replace(report, job=None)
    elif shown_job:
        report = dataclasses.replace(report, job=shown_job)
    if automatic and complete:
        jobs.remove_earlier(path, command)
    if pipe_closed:
        return 0
    conclude(report, view, outputs)
    return report.exit_code


def crawl(plan: Plan, view: View) -> tuple[Report, bool, list[str]]:
    """The report, whether the reader of standard output has left, and the files that were written."""
    if view.report and not os.access(Path(view.report).parent, os.W_OK):
        raise ConfigError(f"cannot write the report {view.report}: its folder is missing or read-only.")
    rows_on_screen = "-" in map(str, plan.config.output) and os.isatty(1)
    display = Display(view, plan.spider.name, may_redraw=not rows_on_screen)
    logging.basicConfig(handlers=[display], format="%(message)s", force=True)
    logging.getLogger("bombyx").setLevel("ERROR" if view.quiet else view.log_level.upper())
    try:
        report, error, outputs, _ = run_blocking(plan._replace(on_tick=display.tick))
    finally:
        display.stop()
    if isinstance(error, ConfigError):
        raise error
    cause = error and error.__cause__
    is_users = cause and not isinstance(cause, OSError | sqlite3.Error)
    if cause and is_users and report.reason == "error" and not view.log_json:
        show(display.console, [("dim", user_traceback(cause).rstrip())])
    return report, isinstance(cause, BrokenPipeError), outputs


def conclude(report: Report, view: View, outputs: list[str]) -> None:
    console = terminal()
    if view.report or view.log_json:
        plain = msgspec.to_builtins(report) | {"exit_code": report.exit_code}
        examples = [group["example"] for group in plain["failure_groups"]]
        for failure in (*plain["failures"], *plain["missing"], *examples):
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
