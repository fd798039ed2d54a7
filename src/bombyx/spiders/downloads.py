"""Saving files that a page links to."""

import asyncio
import hashlib
import re
import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from bombyx.base import urls
from bombyx.base.calls import side_by_side
from bombyx.base.errors import HttpError, SpiderError
from bombyx.base.logs import log
from bombyx.http.request import Request
from bombyx.spiders.context import Fetch

_AT_ONCE = 16


@dataclass(frozen=True)
class Download:
    """What became of one file: its `path` and `sha256`, or else an `error`."""

    url: str
    path: str | None = None
    sha256: str | None = None
    error: str | None = None


def _file_name(request: Request, url: str) -> str:
    """The URL's last segment made harmless, with a hash that keeps different URLs apart."""
    identity = urls.canonical(url).encode() + (request.payload()[0] or b"")
    segment = unquote(urls.path_of(url).rpartition("/")[2])
    stem, dot, suffix = re.sub(r"[^\w.-]+", "_", segment).rpartition(".")
    if not (dot and suffix.isalnum() and len(suffix) <= 8):
        stem, dot, suffix = stem + dot + suffix, "", ""
    return f"{stem.strip('._-')[:40] or 'file'}-{hashlib.sha256(identity).hexdigest()[:16]}{dot}{suffix}"


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


async def _one(fetch: Fetch, source: str | Request, directory: Path) -> Download:
    request = source if isinstance(source, Request) else Request(source or "")
    url = urls.normalize(urls.with_params(request.url, request.params))
    if url is None:
        return Download(request.url, error="not an absolute HTTP URL; response.urljoin() makes one")
    path = directory / _file_name(request, url)
    if not path.exists():
        partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.part")
        try:
            await fetch(request.replace(render=None, allow_status=()).with_allow_non_html(), partial)
            partial.replace(path)
        except HttpError as error:
            log.warning("download failed", error=error)
            return Download(request.url, error=str(error))
        finally:
            partial.unlink(missing_ok=True)
    return Download(request.url, str(path), await asyncio.to_thread(_digest, path))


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
