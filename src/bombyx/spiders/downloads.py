"""Saving files that a page links to."""

import asyncio
import hashlib
import os
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from bombyx import meta_keys
from bombyx.base import bucket, system, urls
from bombyx.base.calls import side_by_side
from bombyx.base.errors import ConfigError, HttpError, SpiderError, StopCrawl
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

_IN_BUCKET = "file_in_bucket"
_AT_ONCE = 16
_BEFORE_MARKUP = b" \t\r\n\0\xef\xbb\xbf\xfe\xff"
_PAGE_SUFFIXES = frozenset({"html", "htm", "xhtml", "shtml"})
_MAY_HOLD_HTML = frozenset({"doc", "xls", "svg", "css", "csv", "tsv", "txt", "json", "xml"})
"""Text files, and the names under which sites export an HTML table for Excel or Word to open."""


@dataclass(frozen=True)
class Download:
    """What became of one file: its `path` and `sha256`, or else an `error` and its `reason`, as in a `Failure`.

    The path of a file in object storage is its URL.
    """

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


def _sha256(path: Path) -> str:
    with open(path, "rb", buffering=0) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Folder:
    """A folder of downloads. Files that are not whole yet are in `path`. Its methods block."""

    url = ""

    def __init__(self, path: Path, names: Iterable[str]) -> None:
        self.path, self.index = path, file_names.Index(names)

    def place(self, name: str) -> str:
        """What a row calls the file."""
        return (self.path / name).as_posix()

    def digest(self, name: str) -> str | None:
        """That of a file from an earlier time. None if it is gone, or is a page under another name, as a notice is."""
        with suppress(FileNotFoundError):
            if _suffix(name) in _PAGE_SUFFIXES or not _is_html(_start_of(self.path / name)):
                return _sha256(self.path / name)
        return None

    def keep(self, partial: Path, name: str, stale: str | None) -> str:
        """Give a whole file its name, in place of a `stale` one, once it is safe. Returns its digest."""
        with open(partial, "r+b", buffering=0) as file:
            system.sync(file.fileno())
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        system.replace(partial, self.path / name)
        if stale and stale != name:
            (self.path / stale).unlink(missing_ok=True)
        return digest


class _BucketFolder(Folder):
    """A folder in object storage. If the store fails, the crawl stops, and the page stays in the job."""

    def __init__(self, url: str) -> None:
        self.url, self._bucket = url, bucket.Bucket(url)
        own = hashlib.sha256(self._bucket.url().encode()).hexdigest()[:16]
        with self._stopping():
            super().__init__(Path(system.cache_folder(), "bombyx", own).expanduser(), self._bucket.names())

    @contextmanager
    def _stopping(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StopCrawl(f"cannot save files in {self.url}: {error.strerror}") from None

    def place(self, name: str) -> str:
        return self._bucket.url(name)

    def digest(self, name: str) -> str | None:
        with self._stopping():
            return (self._bucket.notes(name) or {}).get("sha256")

    def keep(self, partial: Path, name: str, stale: str | None) -> str:
        with self._stopping():
            self._bucket.put(name, partial, sha256=(digest := _sha256(partial)))
            if stale and stale != name:
                self._bucket.remove(stale)
        return digest


def check_folder(directory: str) -> None:
    """Raise ConfigError if it is plain already that no file can be saved there."""
    try:
        bucket.Bucket(directory).check(also=("read",)) if bucket.is_url(directory) else system.check_name(
            directory
        )
    except OSError as error:
        raise ConfigError(f"cannot save files in {directory}: {error.strerror}.") from None


@lru_cache(maxsize=32)
def _folder_at(directory: str, cwd: Path) -> Folder:
    """A folder is listed once. A relative path names another folder in another `cwd`."""
    if bucket.is_url(directory):
        return _BucketFolder(directory)
    system.check_name(path := Path(directory))
    path.mkdir(parents=True, exist_ok=True)
    with os.scandir(path) as entries:
        return Folder(path, (entry.name for entry in entries))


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


def open_folder(directory: str | os.PathLike[str]) -> Folder:
    """The folder at a path or a URL, made if need be."""
    folder = _folder_at(os.fspath(directory), Path.cwd())
    folder.path.mkdir(0o700 if folder.url else 0o777, parents=True, exist_ok=True)
    return folder


def folder_of(request: Request, partial: Path) -> str:
    """What `open_folder` needs, on any system, to try this download again."""
    return request.meta.get(_IN_BUCKET) or partial.parent.as_posix()


async def save(fetch: Fetch, request: Request, folder: Folder) -> Download:
    """The file in `folder`, fetched unless it is there already. Raises HttpError."""
    url = urls.normalize(urls.with_params(request.url, request.params)) or ""
    hashed = url and file_names.hash_of(request, url)
    if earlier := await _earlier(request, folder, folder.index.find(hashed)):
        return earlier
    async with _holding(partial := folder.path / f".{hashed}.part"):
        stale = folder.index.find(hashed)
        if earlier := await _earlier(request, folder, stale):  # whoever held it has fetched it
            return earlier
        meta = {**request.meta, meta_keys.ALLOW_NON_HTML: True} | (
            {_IN_BUCKET: folder.url} if folder.url else {}
        )
        try:
            response = await fetch(request.replace(render=None, allow_status=(), meta=meta), partial)
        except HttpError as error:
            if error.reason in DEAD:
                partial_files.forget(partial)
            raise
        if (body := response.body) and _start_of(partial, len(body)) != body:  # a middleware has answered
            partial.write_bytes(body)
        name = file_names.name_for(url, response, hashed)
        partial_files.forget(partial)
        digest = await asyncio.to_thread(folder.keep, partial, name, stale)
        folder.index.add(name)
    return Download(request.url, folder.place(name), digest)


def is_failure(request: Request, error: HttpError) -> bool:
    """Whether the crawl is to list this error of a download by itself."""
    return FOR_ROW not in request.meta or error.reason in OUT_OF_REACH


async def _earlier(request: Request, folder: Folder, name: str | None) -> Download | None:
    digest = await asyncio.to_thread(folder.digest, name) if name else None
    return Download(request.url, folder.place(name), digest) if name and digest else None


async def _one(fetch: Fetch, source: str | Request, folder: Folder) -> Download:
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
    fetch: Fetch, sources: str | Request | Iterable[str | Request], directory: str | os.PathLike[str]
) -> list[Download]:
    """`Spider.download`."""
    listed = [sources] if isinstance(sources, str | Request) else list(sources)
    results: dict[int, Download] = {}
    waiting = enumerate(listed)

    async def work(folder: Folder) -> None:
        for index, source in waiting:
            results[index] = await _one(fetch, source, folder)

    try:
        folder = open_folder(directory)
        await side_by_side([work(folder) for _ in listed[:_AT_ONCE]])
    except OSError as error:
        raise SpiderError(f"cannot save files in {directory}: {error.strerror}") from None
    return [results[index] for index in range(len(listed))]
