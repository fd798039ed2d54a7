"""Saving files that a page links to."""

import asyncio
import hashlib
import os
import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from bombyx import meta_keys
from bombyx.base import system, urls
from bombyx.base.calls import side_by_side
from bombyx.base.errors import HttpError, SpiderError
from bombyx.base.logs import log
from bombyx.http.links import leave_out
from bombyx.http.request import Request
from bombyx.spiders import file_names
from bombyx.spiders.context import Fetch

_AT_ONCE = 16


@dataclass(frozen=True)
class Download:
    """What became of one file: its `path` and `sha256`, or else an `error`."""

    url: str
    path: str | None = None
    sha256: str | None = None
    error: str | None = None


def _digest(path: Path) -> str:
    with open(path, "rb", buffering=0) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _keep(partial: Path, path: Path) -> str:
    """Give a whole file its name, once it is safe from a power loss. Returns its digest."""
    with open(partial, "rb", buffering=0) as file:
        system.sync(file.fileno())
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    os.replace(partial, path)
    return digest


def open_folder(directory: Path) -> file_names.Folder:
    """The folder, made if need be."""
    directory.mkdir(parents=True, exist_ok=True)
    return file_names.folder_at(directory, Path.cwd())


async def save(fetch: Fetch, request: Request, folder: file_names.Folder) -> Download:
    """The file in `folder`, fetched unless it is there already. Raises HttpError."""
    url = urls.normalize(urls.with_params(request.url, request.params)) or ""
    hashed = url and file_names.hash_of(request, url)
    if path := folder.find(hashed):
        return Download(request.url, str(path), await asyncio.to_thread(_digest, path))
    partial = folder.path / f".{secrets.token_hex(8)}.part"
    try:
        meta = {**request.meta, meta_keys.ALLOW_NON_HTML: True}
        response = await fetch(request.replace(render=None, allow_status=(), meta=meta), partial)
        if not partial.exists():  # a middleware has answered
            partial.write_bytes(response.body)
        path = folder.path / file_names.name_for(url, response, hashed)
        digest = await asyncio.to_thread(_keep, partial, path)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise
    folder.add(path.name)
    return Download(request.url, str(path), digest)


async def _one(fetch: Fetch, source: str | Request, folder: file_names.Folder) -> Download:
    request = source if isinstance(source, Request) else Request(source or "")
    if not request.url or request.url.startswith(("data:", "blob:", "javascript:", "about:")):
        leave_out("unusable_link")  # a placeholder, which names no file that could be lost
        return Download(request.url, error="not an HTTP URL")
    try:
        return await save(fetch, request, folder)
    except HttpError as error:  # `fetch` has entered it among the crawl's failures
        log.warning("download failed", error=error)
        advice = "; response.urljoin() makes one" * (error.reason == "unusable_link")
        return Download(request.url, error=f"{error}{advice}")


async def download(
    fetch: Fetch, sources: str | Request | Iterable[str | Request], directory: Path
) -> list[Download]:
    """`Spider.download`."""
    listed = [sources] if isinstance(sources, str | Request) else list(sources)
    results: dict[int, Download] = {}
    waiting = enumerate(listed)

    async def work(folder: file_names.Folder) -> None:
        for index, source in waiting:
            results[index] = await _one(fetch, source, folder)

    try:
        folder = open_folder(directory)
        await side_by_side([work(folder) for _ in listed[:_AT_ONCE]])
    except OSError as error:
        raise SpiderError(f"cannot save files in {directory}: {error.strerror}") from None
    return [results[index] for index in range(len(listed))]
