"""Resuming a job in a folder that was copied or moved with it, perhaps to another operating system."""

import os
from pathlib import Path, PurePath, PurePosixPath, PureWindowsPath
from typing import Any

from msgspec.structs import replace

from bombyx.cli import jobs
from bombyx.job.state import Command

_PATHS = frozenset(
    {"spider", "urls", "download_to", "examples", "output", "changes", "history", "job", "cache", "metrics"}
    | {"cookies_file", "ca_file"}
)
"""The arguments and settings that may name a file."""


def _with_slashes(values: dict[str, Any]) -> dict[str, Any]:
    """What was typed on Windows, with its paths in the form that every system reads."""

    def changed(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [changed(each) for each in value]
        return value.replace("\\", "/") if isinstance(value, str) and "://" not in value else value

    return {name: changed(value) if name in _PATHS else value for name, value in values.items()}


def at_home(command: Command, job: Path) -> Command:
    """The command as it reads from the folder where the job is now, so that a copy never writes to the original."""
    old: PurePath = PurePosixPath(command.directory)
    if not old.is_absolute():
        old = PureWindowsPath(command.directory)
        command = replace(
            command, arguments=_with_slashes(command.arguments), flags=_with_slashes(command.flags)
        )
    here = Path(os.path.realpath(job))
    was = old / command.flags.get("job", jobs.FOLDER / here.name)
    if isinstance(here, type(old)):  # it began on this kind of system
        was = Path(os.path.realpath(was))
    if was == here or not was.is_relative_to(old):
        return command
    inside = was.relative_to(old).parts
    new = Path(*here.parts[: -len(inside)])
    if here.parts[-len(inside) :] != inside or not (new / jobs.FOLDER).is_dir():
        return command  # the job has moved by itself
    before = old.as_posix()

    def moved(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: moved(each) for name, each in value.items()}
        if isinstance(value, list | tuple):
            return [moved(each) for each in value]
        is_inside = isinstance(value, str) and value.startswith((f"{before}/", f"{old}\\"))
        return f"{new.as_posix()}{value[len(before) :]}" if is_inside else value

    return replace(
        command, directory=str(new), arguments=moved(command.arguments), flags=moved(command.flags)
    )
