"""Saving files that a page links to."""

import asyncio
import hashlib
import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from bombyx.base import urls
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
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


async def save(fetch: Fetch, request: Request, directory: Path) -> Path:
    """The file in `directory`, fetched unless it is there already. Raises HttpError."""
    url = urls.normalize(urls.with_params(request.url, request.params)) or ""
    folder, hashed = file_names.folder_at(directory.absolute()), url and file_names.hash_of(request, url)
    if (name := folder.find(hashed)) is None:
        if not directory.is_dir():
            directory.mkdir(parents=True, exist_ok=True)
        partial = directory / f".{secrets.token_hex(8)}.part"
        try:
            response = await fetch(
                request.replace(render=None, allow_status=()).with_allow_non_html(), partial
            )
            if not partial.exists():  # a middleware has answered
                partial.write_bytes(response.body)
            partial.replace(directory / (name := file_names.name_for(url, response, hashed)))
        except BaseException:
            partial.unlink(missing_ok=True)
            raise
        folder.add(name)
    return directory / name


async def _one(fetch: Fetch, source: str | Request, directory: Path) -> Download:
    request = source if isinstance(source, Request) else Request(source or "")
    if not request.url or request.url.startswith(("data:", "blob:", "javascript:", "about:")):
        leave_out("unusable_link")  # a placeholder, which names no file that could be lost
        return Download(request.url, error="not an HTTP URL")
    try:
        path = await save(fetch, request, directory)
    except HttpError as error:  # `fetch` has entered it among the crawl's failures
        log.warning("download failed", error=error)
        advice = "; response.urljoin() makes one" * (error.reason == "unusable_link")
        return Download(request.url, error=f"{error}{advice}")
    is_small = path.stat().st_size < 2**18  # then a thread would cost more than the work
    return Download(
        request.url, str(path), _digest(path) if is_small else await asyncio.to_thread(_digest, path)
    )


async def download(
    fetch: Fetch, sources: str | Request | Iterable[str | Request], directory: Path
) -> list[Download]:
    """`Spider.download`."""
    listed = [sources] if isinstance(sources, str | Request) else list(sources)
    results: dict[int, Download] = {}
    waiting = enumerate(listed)

    async def work() -> None:
        for index, source in waiting:
            results[index] = await _one(fetch, source, directory)

    try:
        directory.mkdir(parents=True, exist_ok=True)
        await side_by_side([work() for _ in listed[:_AT_ONCE]])
    except OSError as error:
        raise SpiderError(f"cannot save files in {directory}: {error.strerror}") from None
    return [results[index] for index in range(len(listed))]
