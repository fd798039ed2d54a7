"""Holding an output file against other crawls."""

import os
from pathlib import Path

from bombyx.base import system
from bombyx.base.errors import ConfigError


class FileLock:
    """Owns a descriptor of the file at `path`, which messages call `shown`."""

    def __init__(self, path: Path, shown: str) -> None:
        self._path, self._shown = path, shown
        self._descriptor: int | None = None
        self._created = False

    def take(self) -> None:
        """Lock the file, making it if need be. After the locked one was moved aside, the new one gets its mode."""
        self._path.parent.mkdir(parents=True, exist_ok=True)
        existed, old = self._path.exists(), self._descriptor
        mode = 0o666 if old is None else os.fstat(old).st_mode & 0o777
        self._descriptor = system.open_to_lock(self._path, mode)
        if old is not None:
            if not existed:
                self._path.chmod(mode)  # whatever the umask
            os.close(old)
        if not system.try_lock(self._descriptor):
            raise ConfigError(f"another crawl is writing {self._shown}. Stop it, or choose another output.")
        self._created = not existed

    def holds(self, size: int) -> bool:
        """Whether the path still leads to the locked file, and that has this size."""
        held = self._descriptor
        return held is not None and system.is_at(held, self._path) and os.fstat(held).st_size == size

    def close(self) -> None:
        """Drop the lock, so that another file can take the path."""
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def release(self, *, keep_empty: bool) -> None:
        """Drop the lock, and the file too if it was made only to be locked."""
        if self._created and not keep_empty and self.holds(0):
            system.remove_locked(self._path)
        self.close()
