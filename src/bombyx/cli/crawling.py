"""Running a crawl for a command, from its flags to its exit status."""

import dataclasses
import json
import os
import sqlite3
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from bombyx.base.errors import ConfigError
from bombyx.base.logs import printable
from bombyx.cli import jobs, scrapy_flags, scrapy_projects, settings, summary
from bombyx.cli.display import Display, show, show_json, terminal
from bombyx.cli.flags import View, settings_from
from bombyx.cli.loading import load_spider
from bombyx.cli.moving import at_home
from bombyx.engine.coordinator.plan import Ending, Plan
from bombyx.engine.failures import user_traceback
from bombyx.engine.run import plan_for, run_blocking
from bombyx.job import files, job
from bombyx.job.state import Command
from bombyx.report import Report
from bombyx.spiders.spider import Spider


def start(name: str, arguments: dict[str, Any], flags: dict[str, Any], view: View) -> int:
    return _run(Command(os.getcwd(), name, arguments, flags), view)


def resume(given: str | None, flags: dict[str, Any], view: View) -> int:
    path = Path(given) if given else jobs.latest()
    if (command := job.read(path)[0].command) is None:
        raise ConfigError(
            f"{path} was not started by this command. Use: bombyx run FILE.py --job {path} -o OUT"
        )
    command = at_home(command, path)
    command.flags.pop("retry_failed", None)
    command.flags |= flags | {"job": str(path.absolute())}
    view = dataclasses.replace(view, report=view.report and os.path.abspath(view.report))
    if os.path.isdir(command.directory):  # else it has moved, and relative paths are read from here
        os.chdir(command.directory)
    return _run(command, view, shown_job=str(path))


def status(given: str | None, as_json: bool = False) -> int:
    """`bombyx status`."""
    path = Path(given) if given else jobs.latest()
    running = files.is_running(path)
    state, report = job.read(path)
    notices = state.notices if running else []
    if as_json:
        ok = report.ok and bool(report.reason) and not running  # a crawl that has not ended is not ok yet
        more = {"spider": state.spider, "running": running, "ok": ok, "waiting": notices}
        print(json.dumps(_plain(dataclasses.replace(report, ok=ok)) | more, indent=2))
        return 0
    lines = summary.lines(report, [], 100, running=running)
    lines += [("", f"  {'waiting':15}{printable(notice)}") for notice in notices]
    for _, text in [("", f"Job {path}, of the spider {printable(state.spider)}"), *lines]:
        print(text)
    return 0


def _run(command: Command, view: View, shown_job: str | None = None) -> int:
    planned = plan(command, is_resumed=shown_job is not None)
    view = dataclasses.replace(view, report=view.report and files.with_name(view.report, planned.spider.name))
    return finish(planned, crawl(planned, view), view, shown_job=shown_job)


def plan(command: Command, is_resumed: bool = False) -> Plan:
    """The crawl that a command stands for, with a job of its own if none is named."""
    given, flags = command.arguments, dict(command.flags)
    if command.name == "scrape":
        from bombyx.cli.scrape import Scrape  # only now, so that `run` does not wait for it

        spider: Spider = Scrape(**given)
    else:
        outputs = list(flags.pop("output", ()))
        spider = load_spider(given["spider"], given["arg"], scrapy_flags.given_in(given), outputs)
        flags |= {"output": outputs} if outputs else {}
    if scrapys := scrapy_projects.adapted(spider):
        scrapys.is_resumed = is_resumed
    below = settings.from_project(Path(given["spider"]).parent) if command.name == "run" else {}
    above = settings.from_environment() | settings_from(flags)
    unnamed = jobs.fresh(spider.name)
    planned = plan_for(spider, above, below={"job": unnamed} | below)
    config = planned.config
    path = Path(files.with_name(config.job or unnamed, planned.spider.name))
    if not (automatic := jobs.is_automatic(path)):
        jobs.remember(path)
    # So that a resume can tell that the folder has moved.
    command = replace(command, flags=command.flags | {"job": str(path)})
    config = config.replace(job=path)
    if not (config.output or config.changes or (scrapys.takes_items if scrapys else config.item_pipelines)):
        config = config.replace(output="-")
        if command.name == "run" and config.min_items is None:  # the spider may well save its data itself
            config = config.replace(min_items=0)
    listed = ("the URL list", "/dev/stdin" if given.get("urls") == "-" else given.get("urls"))
    read = (*planned.files, listed, ("the spider", given.get("spider", "").partition(":")[0]))
    return planned._replace(config=config, command=command, job_is_automatic=automatic, files=read)


def check(plan: Plan, view: View) -> None:
    """Raise ConfigError if the view cannot be given."""
    if view.report and not os.access(Path(view.report).parent, os.W_OK):
        raise ConfigError(f"cannot write the report {view.report}: its folder is missing or read-only.")
    if plan.job_is_automatic:
        jobs.make_folder()


def crawl(plan: Plan, view: View) -> Ending:
    """Run one crawl, with its display."""
    check(plan, view)
    rows_on_screen = "-" in map(str, (*plan.config.output, plan.config.changes)) and os.isatty(1)
    may_redraw = not (rows_on_screen or scrapy_projects.logs_on_screen(plan.spider))
    display = Display(view, plan.spider.name, may_redraw=may_redraw)
    scrapy_projects.take_logs(display, plan.spider, view)
    try:
        return run_blocking(
            plan._replace(on_tick=display.tick, files=(*plan.files, ("the report", view.report)))
        )
    finally:
        display.stop()


def finish(plan: Plan, ending: Ending, view: View, *, shown_job: str | None = None, heading: str = "") -> int:
    """Remove an automatic job that is no longer needed, show the summary, and return the exit status."""
    report, error = ending.report, ending.error
    if isinstance(error, ConfigError):
        raise error
    cause = error and error.__cause__
    is_users = cause and not isinstance(cause, OSError | sqlite3.Error)
    if cause and is_users and report.reason == "error" and not view.log_json:
        show(terminal(), [("dim", user_traceback(cause).rstrip())])
    pipe_closed, complete = isinstance(cause, BrokenPipeError), report.ok and report.finished
    if plan.job_is_automatic and plan.command and (pipe_closed or complete):
        files.delete(path := Path(plan.config.job or ""))
        report = dataclasses.replace(report, job=None)
        if complete:
            jobs.remove_earlier(path, plan.command)
    elif shown_job:
        report = dataclasses.replace(report, job=shown_job)
    if pipe_closed:
        return 0
    if report.unmatched_selectors and not report.ok:
        from bombyx.cli.examples.mending import with_advice  # only now, as it loads all of `inspect`

        report = with_advice(report, plan)
    _conclude(report, view, ending.files, heading)
    return report.exit_code


def _plain(report: Report) -> dict[str, Any]:
    plain: dict[str, Any] = msgspec.to_builtins(report) | {"exit_code": report.exit_code}
    examples = [group["example"] for group in plain["failure_groups"]]
    for failure in (*plain["failures"], *plain["missing"], *examples):
        del failure["request"], failure["response"]
    return plain


def _conclude(report: Report, view: View, outputs: list[str], heading: str) -> None:
    console = terminal()
    if view.report:
        Path(view.report).write_bytes(msgspec.json.format(msgspec.json.encode(_plain(report))) + b"\n")
    if view.quiet and report.ok:
        return
    if view.log_json:
        plain = _plain(report) | ({"spider": heading} if heading else {})
        del plain["failures"], plain["missing"]
        show_json("info" if report.ok else "error", "summary", plain)
    else:
        (style, headline), *details = summary.lines(report, outputs, console.width if console else 100)
        show(console, [(style, f"{printable(heading)}: {headline}" if heading else headline), *details])
