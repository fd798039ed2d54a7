"""Resuming a job in a folder that was copied or moved with it."""

import os
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from bombyx.cli import jobs
from bombyx.job.state import Command


def at_home(command: Command, job: Path) -> Command:
    """The command as it reads from the folder where the job is now, so that a copy never writes to the original."""
    old, here = Path(command.directory), Path(os.path.realpath(job))
    was = Path(os.path.realpath(old / command.flags.get("job", jobs.FOLDER / here.name)))
    if was == here or not was.is_relative_to(old):
        return command
    inside = was.relative_to(old).parts
    new = Path(*here.parts[: -len(inside)])
    if here.parts[-len(inside) :] != inside or not (new / jobs.FOLDER).is_dir():
        return command  # the job has moved by itself

    def moved(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: moved(each) for name, each in value.items()}
        if isinstance(value, list | tuple):
            return [moved(each) for each in value]
        is_inside = isinstance(value, str) and value.startswith(f"{old}/")
        return f"{new}{value.removeprefix(str(old))}" if is_inside else value

    return replace(
        command, directory=str(new), arguments=moved(command.arguments), flags=moved(command.flags)
    )
