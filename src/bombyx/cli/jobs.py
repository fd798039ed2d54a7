"""The jobs that the command keeps under .bombyx/, so that nobody has to have planned for a crash."""

import os
import re
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from bombyx.base.errors import ConfigError
from bombyx.job import files, job
from bombyx.job.state import Command

FOLDER = Path(".bombyx")
_NAMED = FOLDER / "named"
"""It holds the path of the last job that was given with --job. A link would need an administrator on Windows."""


def make_folder() -> None:
    """Make the folder of the automatic jobs, private and out of git's sight."""
    try:
        FOLDER.mkdir(mode=0o700, exist_ok=True)
        (FOLDER / ".gitignore").write_text("*\n")
    except OSError as error:
        raise ConfigError(f"cannot keep a job in {FOLDER}: {error.strerror}. Give --job PATH.") from None


def fresh(spider: str) -> Path:
    """The path for a new automatic job."""
    return FOLDER / f"{files.file_name(spider)}-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}.job"


def is_automatic(path: Path) -> bool:
    return path.parent.name == FOLDER.name and bool(re.search(r"-\d{8}-\d{6}-\d+\.job$", path.name))


def remember(path: Path) -> None:
    with suppress(OSError, ConfigError):  # in a read-only folder, `resume` must be told the job
        make_folder()
        here, path = Path.cwd(), path.absolute()  # a relative path stays right in a copy of the folder
        named = path.relative_to(here) if path.is_relative_to(here) else path
        _NAMED.write_bytes(os.fsencode(named.as_posix()))


def latest() -> Path:
    def last_written(path: Path) -> float:
        return max(file.stat().st_mtime for file in (path, Path(f"{path}-wal")) if file.exists())

    named = [Path(os.fsdecode(_NAMED.read_bytes())).resolve()] if _NAMED.exists() else []
    paths = (path.resolve() if path.is_symlink() else path for path in FOLDER.glob("*.job"))
    if not (found := [path for path in (*named, *paths) if path.is_file()]):
        raise ConfigError(f"there is no job in {FOLDER}/. A run that ends ok removes its own.")
    return max(found, key=last_written)


def remove_earlier(current: Path, command: Command) -> None:
    """Remove the jobs of earlier runs with this spider, arguments and outputs: this run has replaced them."""
    for path in FOLDER.glob("*.job"):
        if is_automatic(path) and path != current and not files.is_running(path):
            with suppress(ConfigError):
                earlier = job.read(path)[0].command
                if earlier and _what(earlier) == _what(command):
                    files.delete(path)


def _what(command: Command) -> object:
    return msgspec.json.encode([command.name, command.arguments, command.flags.get("output")], order="sorted")
