"""Naming a download, and finding it again by the hash in its name."""

import hashlib
import re
import sqlite3
import weakref
from collections.abc import Iterable
from urllib.parse import unquote

from bombyx.base import system, urls
from bombyx.http.request import Request
from bombyx.http.response import Response

_SUFFIX = re.compile(r"(\.tar)?\.[^\W_]{1,8}$", re.I)
_SCRIPTS = frozenset({"", ".php", ".asp", ".aspx", ".ashx", ".jsp", ".do", ".cgi", ".cfm"})
_HASH = re.compile(r"^[^.].*-([0-9a-f]{16})(\.[\w.]+)?$")


def hash_of(request: Request, url: str) -> str:
    """What keeps the files of different requests apart."""
    return hashlib.sha256(urls.canonical(url).encode() + (request.payload()[0] or b"")).hexdigest()[:16]


def _split(name: str) -> tuple[str, str]:
    """The stem and suffix of a name that a site gave, both made harmless."""
    name = re.sub(r"[^\w.-]+", "_", re.split(r"[/\\]", name)[-1])
    suffix = found[0] if (found := _SUFFIX.search(name)) else ""
    return name.removesuffix(suffix).strip("._-")[:40] or "file", suffix


def _offered(disposition: str) -> str:
    """The name in a Content-Disposition header. `filename*` stands before `filename`."""
    from email.message import Message
    from email.utils import collapse_rfc2231_value

    (message := Message())["content-disposition"] = disposition
    names = [value for key, value in message.get_params([], "content-disposition") if key == "filename"]
    return unquote(collapse_rfc2231_value(names[-1])) if names else ""


def name_for(url: str, response: Response, hashed: str) -> str:
    """The name that the site offers, or else the URL's last segment, with the hash before its suffix."""
    if (disposition := response.headers.get("content-disposition")) and (offered := _offered(disposition)):
        stem, suffix = _split(offered)
    else:
        names = [
            _split(unquote(urls.path_of(each).rpartition("/")[2]))
            for each in dict.fromkeys((url, response.url))
        ]
        stem, suffix = next((name for name in names if name[1].lower() not in _SCRIPTS), names[0])
    kind = response.headers.get("content-type", "").partition(";")[0].strip()
    if suffix.lower() in _SCRIPTS and kind not in ("", "text/html", "text/plain", "application/octet-stream"):
        import mimetypes

        suffix = mimetypes.guess_extension(kind) or suffix
    name = f"{stem}-{hashed}{suffix}"
    return name.replace(".", "_", 1) if system.is_device_name(name) else name


class Index:
    """Owns the names of a folder's downloads, since a file's name is known only once it has been fetched.

    They are in a temporary database, which moves to disk as it grows.
    """

    def __init__(self, names: Iterable[str]) -> None:
        self._db = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        weakref.finalize(self, self._db.close)
        self._db.execute("CREATE TABLE file (hash TEXT PRIMARY KEY, name TEXT) WITHOUT ROWID")
        for name in names:
            self.add(name)

    def add(self, name: str) -> None:
        """Take note of a file."""
        if name.isprintable() and (found := _HASH.match(name)):
            self._db.execute("INSERT OR REPLACE INTO file VALUES (?, ?)", (found[1], name))

    def find(self, hashed: str) -> str | None:
        """The name with this hash, if there is one."""
        found = self._db.execute("SELECT name FROM file WHERE hash = ?", (hashed,)).fetchall()
        return found[0][0] if found else None
