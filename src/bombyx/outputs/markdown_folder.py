"""A folder with a Markdown file for each page, which stays in step with the site."""

import hashlib
import json
import os
import re
import tempfile
import unicodedata
import weakref
from collections import Counter
from contextlib import suppress
from typing import IO, Any
from urllib.parse import unquote

import msgspec

from bombyx.base.errors import ConfigError, PipelineError
from bombyx.job.job import Job
from bombyx.outputs.document import records, scalar_text
from bombyx.outputs.folders import Folder
from bombyx.outputs.output import Batch, Output
from bombyx.outputs.upload import Upload
from bombyx.report import counted

_NAME_BYTES = 120
_PLAIN_KEY = re.compile(r"(?!(?i:y|n|yes|no|on|off|true|false|null)$)[^\W\d]\w*")
_INDEX = ".bombyx.json"
_FORMAT = 1
_LIMITS = ("depth", "not_modified")
"""Pages that are skipped for these reasons may well be there."""
_FEW_FILES = 10
"""Fewer files than this may go at once, however large a share of the folder they are."""


def _digest(data: str | bytes, size: int = 16) -> str:
    return hashlib.blake2b(data.encode() if isinstance(data, str) else data, digest_size=size).hexdigest()


def file_name(key: str) -> str:
    """The words of a URL's path, and a hash of the whole URL: no two pages share one, on any file system."""
    path = unicodedata.normalize("NFC", unquote(re.sub(r"^\w+://[^/]*|\.html?(?=$|[?#])|[?#].*", "", key)))
    words = "-".join(re.findall(r"[^\W_]+", path.lower())).encode()[-_NAME_BYTES:].decode(errors="ignore")
    return f"{words.strip('-') or 'index'}-{_digest(key, 6)}.md"


def _front_matter(fields: dict[str, Any]) -> str:
    """YAML, of which JSON is a part. So no value can end the block or add a key to it."""

    def quoted(value: Any) -> str:
        text = json.dumps(value, ensure_ascii=False)
        if type(value) is not str:  # to YAML 1.1, 1e+22 is a text
            text = re.sub(
                r'("(?:\\.|[^"\\])*")|(?<![\d.])(\d)(?=e)', lambda found: found[1] or f"{found[2]}.0", text
            )
        return re.sub(r"[\x7f-\x9f\u2028\u2029\ufffe\uffff]", lambda found: f"\\u{ord(found[0]):04x}", text)

    lines = (
        f"{name if _PLAIN_KEY.fullmatch(name) else quoted(name)}: {quoted(value)}\n"
        for name, value in fields.items()
    )
    return f"---\n{''.join(lines)}---\n\n" if fields else ""


def _content(url: str, body: str, fields: dict[str, Any]) -> str:
    """What a copy of the page elsewhere on the site would share with it: not its title, nor its links' folders."""
    body, folder = body.replace(f"]({url}#", "](#"), url.partition("?")[0]
    while "](" in body and (folder := folder.rpartition("/")[0]).count("/") > 1:
        body = body.replace(f"]({folder}/", "](")
    others = {name: value for name, value in fields.items() if name not in ("url", "title")}
    return f"{others or ''}{body if body.strip() else url}"


def _crawl_of(job: Job) -> str:
    """What two jobs have in common if they look for the same pages."""
    state = job.state
    arguments = (
        {name: value for name, value in state.command.arguments.items() if value} if state.command else {}
    )
    return _digest(
        msgspec.json.encode([state.spider, state.starts, arguments], order="sorted", enc_hook=str), 8
    )


class _File(msgspec.Struct, gc=False):
    """What the index knows of a file that Bombyx wrote."""

    url: str
    digest: str
    content: str
    made_by: str
    changed_by: str
    """The ids of jobs, so that a resume counts what its earlier runs did."""
    crawl: str = ""
    """The last crawl to bring the page. Only that one can tell that nothing leads to it any more."""


class _Index(msgspec.Struct):
    format: int
    files: dict[str, _File]


class _Page(msgspec.Struct, gc=False):
    """The rows of this job that share a file."""

    url: str
    content: str = ""
    front: int = 0
    """A hash of the latest front matter."""
    parts: list[tuple[int, int]] = []
    """Where its text lies in the spool: each start and size."""


class MarkdownFolder(Output):
    """Writes each row's `markdown` to a file named for its `url`, with its other fields as front matter.

    Each run takes the job's rows from the first, so that no kill can leave a row out or in twice. They wait in a
    spool, since only the end shows which pages are whole and which are copies. A page that is new to the folder
    gets its file at once too. The index is written last: a file that it lacks is never removed as gone.
    """

    _writes_early = True

    def __init__(self, shown: str, folder: Folder) -> None:
        self._shown, self._folder = shown, folder
        self._spool: IO[bytes] | None = None
        self._counts = Counter[str]()

    def __str__(self) -> str:
        return self._shown

    def check(self) -> None:
        try:
            self._folder.check()
            self._read_index()
        except OSError as error:
            raise ConfigError(f"cannot write the folder {self}: {error.strerror}.") from None

    def _read_index(self) -> dict[str, _File]:
        try:
            index = msgspec.json.decode(self._folder.read(_INDEX) or b'{"format":1,"files":{}}', type=_Index)
        except msgspec.DecodeError:
            index = None
        if index is None or index.format > _FORMAT:
            raise ConfigError(
                f"{self}{_INDEX} is damaged, or from a newer Bombyx. Delete it to go on: "
                "the files of pages that are gone by now will then stay."
            )
        return {name: file for name, file in index.files.items() if name == file_name(file.url)}

    def open(self, job: str) -> int:
        self._job = job
        self._files, self._pages = self._read_index(), dict[str, _Page]()
        self._known = {file.content for file in self._files.values()}
        self._spool, self._counts = None, Counter()
        return 0

    def _adopt(self) -> None:
        """Begin the index with the files that Bombyx wrote before it kept one. Each is named for the URL in it."""
        names = [name for name in self._folder.names() if name.endswith(".md")]
        for name in names:
            with suppress(OSError, ValueError):
                found = re.search(rb'^url: (".*")$', data := self._folder.read(name) or b"", re.M)
                if found and file_name(url := json.loads(found[1])) == name:
                    self._files[name] = _File(url, _digest(data), "", "", "")
        self._save_index(durably=False)

    def write(self, batch: Batch) -> None:
        if self._spool is None:
            self._spool = tempfile.TemporaryFile(dir=self._folder.begin(self._job))  # noqa: SIM115
            weakref.finalize(self, self._spool.close)
            if not self._folder.has(_INDEX):
                self._adopt()
        begun = {}
        self._spool.seek(0, os.SEEK_END)
        for row in records(batch.lines):
            name = file_name(url := str(row.get("url") or scalar_text(row)))
            body = scalar_text(row.pop("markdown", None)).rstrip("\n") + "\n"
            front = _front_matter(row)
            if page := self._pages.get(name):
                text = f"\n{front * (page.front != hash(front))}{body}"
            else:
                text = front + body
                page = self._pages[name] = begun[name] = _Page(url)
            page.front, page.content = hash(front), _digest(page.content + _content(url, body, row))
            page.parts.append((self._spool.tell(), self._spool.write(text.encode())))
        for name, page in begun.items() if self._writes_early else ():
            if page.content not in self._known and not self._folder.has(name):
                self._folder.put(name, self._text(page))
            self._known.add(page.content)

    def _text(self, page: _Page) -> bytes:
        assert self._spool is not None
        parts = []
        for start, size in page.parts:
            self._spool.seek(start)
            parts.append(self._spool.read(size))
        return b"".join(parts)

    def close(self, ok: bool) -> None:
        if self._pages:
            self._files = self._read_index()  # another crawl may share the folder
            self._settle(durably=ok)
            self._save_index(durably=ok)

    def _is_old(self, name: str) -> bool:
        return name in self._files and self._files[name].made_by != self._job

    def _settle(self, durably: bool) -> None:
        """Bring the files and the index in line with the pages. Of copies, the one with the shortest URL is written."""
        files, pages, job = self._files, self._pages, self._job
        taken = {
            pages.get(name, file).content
            for name, file in files.items()
            if (self._is_old(name) and name in pages) or (name not in pages and self._folder.has(name))
        }
        counts = Counter(new=0, changed=0, unchanged=0, gone=self._counts["gone"])
        names, written = sorted(pages, key=lambda name: (len(pages[name].url), pages[name].url)), []
        for name, there in zip(names, self._folder.read_each(names), strict=True):
            text = self._text(page := pages[name])
            if page.content in taken and not self._is_old(name):
                counts["duplicate"] += 1
                files.pop(name, None)
                if there and text.startswith(there):  # it was written before the other had come
                    self._folder.remove(name)
                continue
            taken.add(page.content)
            file = files.setdefault(name, _File(page.url, "", "", job, job))
            if there != text:
                self._folder.put(name, text)
            if (digest := _digest(text)) != file.digest or there != text:
                file.digest, file.changed_by = digest, job
            file.content = page.content
            counts[
                "new" if file.made_by == job else "changed" if file.changed_by == job else "unchanged"
            ] += 1
            if durably and file.changed_by == job:
                written.append(name)
        # The job is deleted once the crawl is ok, and from then on the files are the only copy.
        self._folder.settle(written)
        self._counts = counts

    def _save_index(self, durably: bool) -> None:
        data = msgspec.json.encode(_Index(_FORMAT, self._files), order="sorted")
        if data != self._folder.read(_INDEX):
            self._folder.put(_INDEX, data)
        self._folder.settle([_INDEX] * durably)

    def remove_gone_files(self, job: Job, is_done: bool, max_drop: float) -> None:
        """Call after `close`, to count the files. If the crawl `is_done`, finished and ok, those that are gone go."""
        if not self._counts:
            return
        crawl, totals = _crawl_of(job), job.totals
        for name in self._files.keys() & self._pages.keys() if job.state.seeds_done else ():
            self._files[name].crawl = crawl
        totals.hints.pop("folder", None)
        try:
            if is_done and not any(map(totals.skipped.get, _LIMITS)):
                for name in self._gone(job, crawl, max_drop):
                    # One that somebody has changed is no longer ours.
                    if _digest(self._folder.read(name) or b"") == self._files.pop(name).digest:
                        self._folder.remove(name)
                        self._counts["gone"] += 1
                if self._counts["gone"] and self._counts["duplicate"]:  # a copy may now be the only one
                    self._settle(durably=True)
            self._save_index(is_done)
        except OSError as error:
            raise PipelineError(f"cannot write {self}: {error.strerror}") from None
        finally:
            if self._spool:  # on Windows it shows in the folder for as long as it is open
                self._spool.close()
        totals.files = dict(self._counts)

    def _gone(self, job: Job, crawl: str, max_drop: float) -> list[str]:
        """The files of pages that answered as missing; and of those that nothing leads to, unless that is in doubt."""
        absent = {name: file for name, file in self._files.items() if name not in self._pages}
        missing = {file_name(failure.url) for failure in job.failures.listed(missing=True)} if absent else ()
        gone = [name for name in absent if name in missing or not self._folder.has(name)]
        own = {
            name: job.unread.get(absent[name].url)
            for name in absent.keys() - gone
            if absent[name].crawl == crawl
        }
        unlinked, totals = [name for name, reason in own.items() if reason is None], job.totals
        contents = {page.content for page in self._pages.values()}
        lost = sum(absent[name].content not in contents for name in unlinked)  # the others have only moved
        before = sum(file.crawl == crawl and self._is_old(name) for name, file in self._files.items())
        if totals.failed_requests or totals.failed_items or totals.dropped:
            why = "some requests or items failed or were dropped"
        elif skipped := next(
            (reason for reason in own.values() if reason and "document" not in reason), None
        ):
            why = f"pages that may lead to them were skipped ({skipped})"
        elif lost >= _FEW_FILES and lost > max_drop * before:
            why = "that is much of the site. If it is right, crawl again with --max-drop 1"
        else:
            return gone + unlinked
        if unlinked:
            totals.hints["folder"] = (
                f"{self} keeps {counted(len(unlinked), 'file')} whose pages did not come, as {why}."
            )
        return gone


class MarkdownUpload(MarkdownFolder, Upload):
    """A Markdown folder in object storage. No page is written before it is whole, nor unless the crawl is ok."""

    _writes_early = False

    def close(self, ok: bool) -> None:
        if ok:
            super().close(ok)
            self.is_sent = True
