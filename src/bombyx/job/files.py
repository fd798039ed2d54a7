"""A job's files on disk: naming, locking and deleting them."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bombyx.base import system
from bombyx.base.errors import ConfigError


def file_name(spider: str) -> str:
    """A spider's name, made fit to stand in a path."""
    name = re.sub(r"[^\w-]+", "_", spider)
    return f"{name}_" if system.IS_WINDOWS and system.is_device_name(name) else name


def with_name(path: str | os.PathLike[str], spider: str) -> str:
    """The path with the spider's name in place of `{name}`."""
    return os.fspath(path).replace("{name}", file_name(spider))


def _lock_path(path: Path) -> Path:
    # Not the job itself: closing any descriptor of that would drop SQLite's own locks on it.
    return Path(f"{path.resolve()}-lock")


@contextmanager
def locked(path: Path, kind: str = "job") -> Iterator[None]:
    """Hold the job, or other kind of file, at `path` against every other crawl."""
    lock = _lock_path(path)
    try:
        system.check_name(path)
        lock.parent.mkdir(parents=True, exist_ok=True)
        descriptor = system.open_to_lock(lock, 0o600)
    except OSError as error:
        raise ConfigError(f"cannot open the {kind} {path}: {error.strerror}") from None
    with open(descriptor):
        if not system.try_lock(descriptor) or not system.is_at(descriptor, lock):
            raise ConfigError(f"another crawl is using the {kind} {path}. Stop it, or choose another {kind}.")
        try:
            yield
        finally:
            system.remove_locked(lock)


def is_running(path: Path) -> bool:
    """Whether a crawl holds the job."""
    try:
        with open(system.open_to_lock(_lock_path(path)), "rb") as lock:
            return not system.try_lock(lock.fileno(), shared=True)
    except OSError:
        return False


def upload_folder(path: Path) -> Path:
    """Where a job builds the files that go to object storage."""
    return Path(f"{path}-upload")


def delete(path: Path) -> None:
    """Remove the job, with SQLite's files beside it, and any notes on a Scrapy spider's feeds."""
    shutil.rmtree(upload_folder(path), ignore_errors=True)
    for suffix in ("-wal", "-shm", "-feeds", ""):
        Path(f"{path}{suffix}").unlink(missing_ok=True)
