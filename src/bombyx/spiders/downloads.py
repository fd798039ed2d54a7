"""Saving files that a page links to."""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from bombyx import meta_keys
from bombyx.base import system, urls
from bombyx.base.calls import side_by_side
from bombyx.base.errors import HttpError, SpiderError
from bombyx.base.logs import log
from bombyx.documents.kinds import SUFFIXES, suffix_of
from bombyx.http import partial_files
from bombyx.http.link_rules import reason_to_leave
from bombyx.http.links import leave_out
from bombyx.http.request import Request
from bombyx.http.response import Response
from bombyx.spiders import file_names
from bombyx.spiders.context import Fetch

DEAD = ("http_404", "http_410")
OUT_OF_REACH = (*DEAD, "robots", "offsite", "private_address", "unusable_link")
"""Why a file may never be had."""
FOR_ROW = "file_for_row"
"""A key of `meta`: the link is known to be to a file, and the caller answers for a failure that may pass."""

_AT_ONCE = 16
_BEFORE_MARKUP = b" \t\r\n\0\xef\xbb\xbf\xfe\xff"
_PAGE_SUFFIXES = frozenset({"html", "htm", "xhtml", "shtml"})
_MAY_HOLD_HTML = frozenset({"doc", "xls", "svg", "css", "csv", "tsv", "txt", "json", "xml"})
"""Text files, and the names under which sites export an HTML table for Excel or Word to open."""


@dataclass(frozen=True)
class Download:
    """What became of one file: its `path` and `sha256`, or else an `error` and its `reason`, as in a `Failure`."""

    url: str
    path: str | None = None
    sha256: str | None = None
    error: str | None = None
    reason: str | None = None


def _start_of(path: Path, size: int = 2048) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read(size)


def _is_html(start: bytes) -> bool:
    return start.lstrip(_BEFORE_MARKUP).startswith(b"<") and Response("", body=start).looks_like_html


def _suffix(name: str) -> str:
    return Path(name).suffix[1:].lower()


def _is_binary(suffix: str) -> bool:
    return suffix not in _MAY_HOLD_HTML and (
        suffix in SUFFIXES or reason_to_leave(f"/.{suffix}", "*") == "file"
    )


def refuse_page(request: Request, response: Response, path: Path) -> None:
    """Raise HttpError if an HTML page, such as a quota notice, has come in place of the file that was promised."""
    if not _is_html(response.body[:2048] or _start_of(path)):
        return
    saved_as = _suffix(file_names.name_for(request.url, response, ""))
    promised = {suffix_of(request.url), saved_as}
    is_named = "html" in response.content_type and (
        bool(promised & _MAY_HOLD_HTML) or (FOR_ROW in request.meta and saved_as not in _PAGE_SUFFIXES)
    )
    is_offered = "attachment" in response.headers.get("content-disposition", "").lower()
    if any(map(_is_binary, promised)) or (is_named and not is_offered):
        partial_files.forget(path)
        raise HttpError("the server sent an HTML page in place of the file", "html_page", response=response)


def _digest(path: Path) -> str | None:
    """That of a file from an earlier time. None if it is a page under another name, which may be a notice."""
    if _suffix(path.name) not in _PAGE_SUFFIXES and _is_html(_start_of(path)):
        return None
    with open(path, "rb", buffering=0) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _keep(partial: Path, path: Path) -> str:
    """Give a whole file its name, once it is safe from a power loss. Returns its digest."""
    with open(partial, "r+b", buffering=0) as file:
        system.sync(file.fileno())
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    system.replace(partial, path)
    return digest


@asynccontextmanager
async def _holding(partial: Path) -> AsyncIterator[None]:
    """Have the file alone, since other pages and workers may want the same download. It stays only if it is of use."""
    while True:
        with open(system.open_to_lock(partial, 0o666), "rb", buffering=0) as held:
            if system.try_lock(held.fileno()) and system.is_at(held.fileno(), partial):
                try:
                    yield
                finally:
                    if system.is_at(held.fileno(), partial) and not partial_files.can_go_on(partial):
                        system.remove_locked(partial)
                return
        await asyncio.sleep(0.05)


def open_folder(directory: Path) -> file_names.Folder:
    """The folder, made if need be."""
    directory.mkdir(parents=True, exist_ok=True)
    return file_names.folder_at(directory, Path.cwd())


async def save(fetch: Fetch, request: Request, folder: file_names.Folder) -> Download:
    """The file in `folder`, fetched unless it is there already. Raises HttpError."""
    url = urls.normalize(urls.with_params(request.url, request.params)) or ""
    hashed = url and file_names.hash_of(request, url)
    if earlier := await _earlier(request, folder.find(hashed)):
        return earlier
    async with _holding(partial := folder.path / f".{hashed}.part"):
        if earlier := await _earlier(request, stale := folder.find(hashed)):  # whoever held it has fetched it
            return earlier
        meta = {**request.meta, meta_keys.ALLOW_NON_HTML: True}
        try:
            response = await fetch(request.replace(render=None, allow_status=(), meta=meta), partial)
        except HttpError as error:
            if error.reason in DEAD:
                partial_files.forget(partial)
            raise
        if (body := response.body) and _start_of(partial, len(body)) != body:  # a middleware has answered
            partial.write_bytes(body)
        path = folder.path / file_names.name_for(url, response, hashed)
        partial_files.forget(partial)
        digest = await asyncio.to_thread(_keep, partial, path)
        if stale and stale != path:
            stale.unlink(missing_ok=True)
        folder.add(path.name)
    return Download(request.url, path.as_posix(), digest)


def is_failure(request: Request, error: HttpError) -> bool:
    """Whether the crawl is to list this error of a download by itself."""
    return FOR_ROW not in request.meta or error.reason in OUT_OF_REACH


async def _earlier(request: Request, path: Path | None) -> Download | None:
    digest = await asyncio.to_thread(_digest, path) if path else None
    return Download(request.url, path.as_posix(), digest) if path and digest else None


async def _one(fetch: Fetch, source: str | Request, folder: file_names.Folder) -> Download:
    request = source if isinstance(source, Request) else Request(source or "")
    if not request.url or request.url.startswith(("data:", "blob:", "javascript:", "about:")):
        leave_out("unusable_link")  # a placeholder, which names no file that could be lost
        return Download(request.url, error="not an HTTP URL", reason="unusable_link")
    try:
        return await save(fetch, request, folder)
    except HttpError as error:  # `fetch` has entered it among the crawl's failures
        log.warning("download failed", error=error)
        advice = "; response.urljoin() makes one" * (error.reason == "unusable_link")
        return Download(request.url, error=f"{error}{advice}", reason=error.reason)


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
