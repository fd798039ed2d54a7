"""The earlier export, which stays beside an output until a crawl has finished ok."""

import shutil
from pathlib import Path

from bombyx.base import system


def kept_path(path: Path) -> Path:
    """Where the earlier export waits. The name ends unlike the output's, so that `*.csv` does not take both."""
    return Path(f"{path}.last-good")


def keep(path: Path) -> None:
    """Move the file aside, unless one is kept already: then it is itself from a crawl that was not ok."""
    kept = kept_path(path)
    if kept.exists() or not path.is_file() or not path.stat().st_size:
        return
    try:
        path.resolve().rename(kept)
    except OSError:  # it is mounted by itself, is a link to another file system, or is open on Windows
        # Not `shutil.copy2`, for which Windows wants no other descriptor to be open for writing.
        shutil.copyfile(path, copy := kept.with_name(f".{kept.name}.tmp"))
        shutil.copystat(path, copy)
        system.replace(copy, kept)
    system.sync_path(kept)


def discard(path: Path) -> None:
    """Remove the earlier export, once the new one is safe on disk."""
    if kept_path(path).exists():
        system.sync_path(path)
        kept_path(path).unlink()
