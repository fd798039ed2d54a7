"""Where the files of a Markdown folder are kept: on disk, or in a bucket."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import Protocol

from bombyx.base import system
from bombyx.base.bucket import Bucket

_AT_ONCE = 16


class Folder(Protocol):
    """Files by name, each written whole or not at all. Every method may raise OSError."""

    def check(self) -> None:
        """Make sure that it can be written."""

    def begin(self, job: str) -> Path | None:
        """Get ready to write. Returns a place for temporary files, if the system's will not do."""

    def names(self) -> Iterable[str]: ...
    def has(self, name: str) -> bool: ...
    def read(self, name: str) -> bytes | None: ...
    def read_each(self, names: Iterable[str]) -> Iterator[bytes | None]: ...
    def put(self, name: str, data: bytes) -> None: ...
    def remove(self, name: str) -> None: ...

    def settle(self, names: Iterable[str] = ()) -> None:
        """Wait for every `put`, and make these files safe from a power loss."""


class DiskFolder:
    """A `Folder` at a path."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = Path(path).expanduser().absolute()

    def check(self) -> None:
        system.check_name(self._path)
        nearest = next(path for path in (self._path, *self._path.parents) if path.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise OSError(0, f"{nearest} is read-only, or is no folder")

    def begin(self, job: str) -> Path:
        self._path.mkdir(parents=True, exist_ok=True)
        self._spare = self._path / f".bombyx-{job[:8]}.tmp"
        self._spare.unlink(missing_ok=True)  # a kill may have left it
        return self._path

    def names(self) -> list[str]:
        return os.listdir(self._path)

    def has(self, name: str) -> bool:
        return (self._path / name).exists()

    def read(self, name: str) -> bytes | None:
        try:
            return (self._path / name).read_bytes()
        except FileNotFoundError:
            return None

    def read_each(self, names: Iterable[str]) -> Iterator[bytes | None]:
        return map(self.read, names)

    def put(self, name: str, data: bytes) -> None:
        self._spare.write_bytes(data)
        system.replace(self._spare, self._path / name)

    def remove(self, name: str) -> None:
        (self._path / name).unlink()

    def settle(self, names: Iterable[str] = ()) -> None:
        for place, name in enumerate(names):
            system.sync_path(self._path / name, name_too=place == 0)


class BucketFolder:
    """A `Folder` at a URL. It is listed once, and reads and writes many objects at a time."""

    def __init__(self, url: str) -> None:
        self._bucket, self._names = Bucket(url), set[str]()
        self._threads = ThreadPoolExecutor(2 * _AT_ONCE, "bombyx-bucket")
        self._puts: deque[Future[None]] = deque()

    def check(self) -> None:
        self._bucket.check(also=("read", "remove"))

    def begin(self, job: str) -> None:
        self._names = set(self._bucket.names())

    def names(self) -> list[str]:
        return list(self._names)

    def has(self, name: str) -> bool:
        return name in self._names

    def read(self, name: str) -> bytes | None:
        return self._bucket.read(name)

    def read_each(self, names: Iterable[str]) -> Iterator[bytes | None]:
        names = iter(names)
        while some := list(islice(names, 4 * _AT_ONCE)):
            yield from self._threads.map(lambda name: self.read(name) if self.has(name) else None, some)

    def put(self, name: str, data: bytes) -> None:
        if len(self._puts) >= _AT_ONCE:
            self._puts.popleft().result()
        self._puts.append(self._threads.submit(self._bucket.put, name, data))
        self._names.add(name)

    def remove(self, name: str) -> None:
        self._bucket.remove(name)
        self._names.discard(name)

    def settle(self, names: Iterable[str] = ()) -> None:
        while self._puts:
            self._puts.popleft().result()
