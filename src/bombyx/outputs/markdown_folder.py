"""A folder with a Markdown file for each page."""

import hashlib
import json
import os
import re
import unicodedata
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from bombyx.base import system
from bombyx.base.errors import ConfigError
from bombyx.outputs.document import records, scalar_text
from bombyx.outputs.output import Batch, Output

_NAME_BYTES = 120


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=6).hexdigest()


def file_name(key: str) -> str:
    """The words of a URL's path, and a hash of the whole URL: no two pages share one, on any file system."""
    path = unicodedata.normalize("NFC", unquote(re.sub(r"^\w+://[^/]*|\.html?(?=$|[?#])|[?#].*", "", key)))
    words = "-".join(re.findall(r"[^\W_]+", path.lower())).encode()[-_NAME_BYTES:].decode(errors="ignore")
    return f"{words.strip('-') or 'index'}-{_digest(key)}.md"


def _front_matter(fields: dict[str, Any]) -> str:
    """YAML, of which JSON is a part. So no value can end the block or add a key to it."""

    def quoted(value: Any) -> str:
        text = json.dumps(value, ensure_ascii=False)
        return re.sub(r"[\x7f-\x9f\u2028\u2029\ufffe\uffff]", lambda found: f"\\u{ord(found[0]):04x}", text)

    lines = (
        f"{name if name.isidentifier() else quoted(name)}: {quoted(value)}\n"
        for name, value in fields.items()
    )
    return f"---\n{''.join(lines)}---\n\n" if fields else ""


class MarkdownFolder(Output):
    """Writes each row's `markdown` to a file named for its `url`, with its other fields as front matter.

    Rows with the same `url` share a file. Each run writes the job's rows from the first, and a page's first row
    replaces its file, so that no kill can leave a row out or in twice. The folder's other files are left alone.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._shown, self._path = os.fspath(path), Path(path).expanduser().absolute()
        self._written: dict[str, int] = {}
        """For each file of this run, a hash of its latest front matter."""

    def __str__(self) -> str:
        return self._shown

    def check(self) -> None:
        nearest = next(path for path in (self._path, *self._path.parents) if path.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise ConfigError(f"cannot write the folder {self}: {nearest} is read-only, or is no folder.")

    def open(self, job: str) -> int:
        self._written = {}
        return 0

    def write(self, batch: Batch) -> None:
        self._path.mkdir(parents=True, exist_ok=True)
        spare = self._path / ".bombyx.tmp"
        for row in records(batch.lines):
            name = file_name(str(row.get("url") or scalar_text(row)))
            body = scalar_text(row.pop("markdown", None)).rstrip("\n") + "\n"
            front = _front_matter(row)
            if name in self._written:
                with (self._path / name).open("ab") as file:
                    file.write(f"\n{front * (self._written[name] != hash(front))}{body}".encode())
            else:
                spare.write_bytes((front + body).encode())
                spare.replace(self._path / name)
            self._written[name] = hash(front)

    def close(self, ok: bool) -> None:
        # The job is deleted once the crawl is ok, and from then on the files are the only copy.
        if ok and self._written:
            for name in (*self._written, "."):
                system.sync_path(self._path / name)
