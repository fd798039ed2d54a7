"""A folder of spiders: listing them, and running them side by side."""

import dataclasses
import os
from collections import Counter
from pathlib import Path
from typing import Any

from bombyx.base.errors import BombyxError, ConfigError
from bombyx.base.logs import printable
from bombyx.cli import crawling, scrapy_projects
from bombyx.cli.display import Display, show, terminal
from bombyx.cli.flags import View, flag_name
from bombyx.cli.loading import spiders_in
from bombyx.engine.coordinator.plan import Plan
from bombyx.engine.coordinator.schedule.shared_hosts import SharedHosts
from bombyx.engine.failures import user_traceback
from bombyx.engine.run import run_side_by_side
from bombyx.job.files import with_name
from bombyx.job.state import Command


def _complain(subject: object, error: BombyxError) -> int:
    """Say why one spider cannot run, and return its exit status."""
    cause = error.__cause__
    trace = [("dim", user_traceback(cause).rstrip())] if not isinstance(cause, BombyxError | None) else []
    show(terminal(), [*trace, ("red", printable(f"{subject}: {type(error).__name__}: {error}"))])
    return 2 if isinstance(error, ConfigError) else 1


def _find(folder: Path) -> tuple[dict[str, tuple[str, type]], int]:
    """Each spider's FILE.py:Class and class, by its name; and an exit status for the files that do not load."""
    if not folder.is_dir():
        raise ConfigError(f"there is no folder {folder}.")
    found: dict[str, tuple[str, type]] = {}
    status = 0
    for file in sorted([*folder.glob("*.py"), *folder.glob("spiders/*.py")]):
        if file.name.startswith(("_", ".", "test_")) or file.stem in ("conftest", "setup"):
            continue
        try:
            spiders = spiders_in(file)
        except BombyxError as error:
            status = max(status, _complain(file, error))
            continue
        for spider in spiders:
            target = f"{file}:{spider.__name__}"
            if found.setdefault(spider.name, (target, spider))[0] != target:
                raise ConfigError(f"{found[spider.name][0]} and {target} are both named {spider.name!r}.")
    if not found and not status:
        raise ConfigError(f"{folder} holds no spider. To start one: bombyx new NAME")
    return dict(sorted(found.items())), status


def list_spiders(folder: str) -> int:
    """`bombyx list`: each spider's name, place and the first line of its docstring."""
    if folder == "." and scrapy_projects.folder():
        return scrapy_projects.list_spiders()
    found, status = _find(Path(folder))
    width = max(map(len, found), default=0)
    for name, (target, spider) in found.items():
        about = (vars(spider).get("__doc__") or "").strip().partition("\n")[0]
        print(printable(f"{name:{width}}  {target}  {about}".rstrip()))
    return status


def is_project(target: str) -> bool:
    """Whether `bombyx run` was given DIR or DIR:name."""
    is_folder = os.path.isdir(target) or os.path.isdir(target.rpartition(":")[0])
    return is_folder and not scrapy_projects.names_spider(target)


def run(arguments: dict[str, Any], flags: dict[str, Any], view: View) -> int:
    """`bombyx run DIR[:name]`. A spider that cannot run keeps no other from it. The worst status is the command's."""
    target: str = arguments["spider"]
    folder, _, name = (target, "", "") if os.path.isdir(target) else target.rpartition(":")
    found, status = _find(Path(folder))
    if name:
        if name not in found:
            raise ConfigError(f"{folder} has no spider {name!r}. It has: {', '.join(found)}.")
        return crawling.start("run", arguments | {"spider": found[name][0]}, flags, view)
    plans, statuses = [], [status]
    for name, (target, _) in found.items():
        try:
            plans.append(crawling.plan(Command(os.getcwd(), "run", arguments | {"spider": target}, flags)))
        except BombyxError as error:
            statuses.append(_complain(name, error))
    views = [
        dataclasses.replace(view, report=view.report and with_name(view.report, plan.spider.name))
        for plan in plans
    ]
    _refuse_shared_files(plans, views)
    shared, displays = SharedHosts(), [Display(view, plan.spider.name, may_redraw=False) for plan in plans]
    for display, plan, own in zip(displays, plans, views, strict=True):
        crawling.check(plan, own)
        scrapy_projects.take_logs(display, plan.spider, own)
    ticking = [
        plan._replace(shared=shared, on_tick=each.tick, files=(*plan.files, ("the report", own.report)))
        for plan, each, own in zip(plans, displays, views, strict=True)
    ]
    for plan, own, ending in zip(plans, views, run_side_by_side(ticking), strict=True):
        try:
            if isinstance(ending, BombyxError):
                raise ending
            statuses.append(crawling.finish(plan, ending, own, heading=plan.spider.name))
        except BombyxError as error:
            statuses.append(_complain(plan.spider.name, error))
    return max(statuses)


def _refuse_shared_files(plans: list[Plan], views: list[View]) -> None:
    users: Counter[tuple[str, str]] = Counter()
    for plan, view in zip(plans, views, strict=True):
        paths = [("output", each) for each in plan.config.output] + [("report", view.report)]
        paths += [(name, getattr(plan.config, name)) for name in ("job", "history", "changes")]
        users.update(
            (setting, with_name(path, plan.spider.name))
            for setting, path in paths
            if isinstance(path, str | os.PathLike) and "://" not in str(path)
        )
    for (setting, path), count in users.items():
        if count > 1:
            where = "standard output" if path == "-" else path
            raise ConfigError(
                f"{count} spiders would write to {where}. Give {flag_name(setting)} a path with {{name}} in it."
            )
