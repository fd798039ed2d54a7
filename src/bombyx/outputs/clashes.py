"""Refusing one file in two roles, where writing it in one would destroy the other."""

import os
import stat
from collections.abc import Iterable
from pathlib import Path

from bombyx.base.errors import ConfigError

Use = tuple[str, str | os.PathLike[str] | None]
"""A file's role, such as "the report", and its path if it has one."""


def _identity(path: Path) -> object:
    """What is the same for all names of a file. None for a device, which any number may share."""
    try:
        status = path.stat()
    except OSError:
        return os.path.normcase(os.path.realpath(path))
    if stat.S_ISCHR(status.st_mode):
        return None
    # Some network drives number no file.
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.normcase(os.path.realpath(path))


def database_uses(role: str, path: str | os.PathLike[str] | None) -> list[Use]:
    """A file of Bombyx's own, and those that stand beside it while it is open."""
    return [(role, f"{path}{suffix}") for suffix in ("", "-wal", "-shm", "-lock") if path]


def refuse_clashes(uses: Iterable[Use]) -> None:
    """Raise ConfigError if two of the paths lead to one file."""
    roles: dict[object, str] = {}
    for role, path in uses:
        if path and (identity := _identity(Path(path).expanduser())) is not None:
            if (other := roles.get(identity)) == role == "an output":
                raise ConfigError(f"{path} is an output twice.")
            if other not in (None, role):
                raise ConfigError(f"{path} cannot be both {other} and {role}. Choose another path.")
            roles[identity] = role
