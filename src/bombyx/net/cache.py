"""Answers kept in one SQLite file, so that the next run costs the site nothing."""

import hashlib
import sqlite3
import time
from pathlib import Path

import msgspec

from bombyx.base import database, urls
from bombyx.base.errors import HttpError
from bombyx.base.headers import Headers
from bombyx.base.logs import log
from bombyx.config import RunConfig
from bombyx.http.response import HtmlResponse
from bombyx.net.transport import Hop

_KIND = database.Kind(
    "cache",
    application_id=0x42584331,
    version=1,
    schema="CREATE TABLE answer (key BLOB NOT NULL UNIQUE, stored REAL, status INTEGER, headers BLOB, body BLOB)",
)

# These headers stay out of the key: they differ from run to run for the same page.
_INCIDENTAL = frozenset({"cookie", "referer", "user-agent"})


class Stored(msgspec.Struct):
    """The result of looking a hop up in the cache."""

    key: bytes
    response: HtmlResponse | None = None
    """What the cache holds, if it may be used at all."""
    fresh: bool = False
    """Whether `response` may be used without asking the site."""

    def validators(self) -> dict[str, str]:
        """The headers that ask the site to answer 304 if the stored answer still holds."""
        headers = Headers() if self.response is None else self.response.headers
        names = {"if-none-match": "etag", "if-modified-since": "last-modified"}
        return {ask: headers[name] for ask, name in names.items() if name in headers}

    def confirmed(self, answer: HtmlResponse) -> HtmlResponse:
        """The stored answer if the server says that it still holds, else the server's."""
        if answer.status != 304 or self.response is None:
            return answer
        kept = [pair for pair in self.response.headers.pairs if pair[0].lower() != "set-cookie"]
        self.response.headers = Headers(
            kept + [("set-cookie", v) for v in answer.headers.get_all("set-cookie")]
        )
        return self.response


class Cache:
    """One worker's connection to the cache file. `began` is the time at which this run started."""

    def __init__(self, path: Path, config: RunConfig, began: float) -> None:
        self._db = database.connect(path, _KIND, create=not config.offline)
        self._db.execute("PRAGMA synchronous = NORMAL")
        self._config = config
        self._began = began
        self._headers = Headers(config.headers).lowered()

    def close(self) -> None:
        """Close the file."""
        self._db.close()

    def look_up(self, hop: Hop, retrying: bool) -> Stored:
        """Offline, a miss raises. Online, only what an earlier run stored is used, and never on a retry."""
        headers = sorted(
            pair for pair in {**self._headers, **hop.headers}.items() if pair[0] not in _INCIDENTAL
        )
        identity = [hop.method, urls.canonical(hop.url), hop.body, hop.request.session, headers]
        stored = Stored(hashlib.sha256(msgspec.msgpack.encode(identity)).digest())
        query = "SELECT stored, status, headers, body FROM answer WHERE key = ?"
        row = None if hop.save_to else self._db.execute(query, (stored.key,)).fetchone()
        offline, max_age = self._config.offline, self._config.cache_max_age
        if row is None:
            if offline:
                raise HttpError(
                    "this request is not in the cache, and the crawl is offline", "offline", sent=False
                )
            return stored
        when, status, pairs, body = row
        is_robots = hop.url.endswith("/robots.txt")
        if offline or (when < self._began and not retrying and (status < 400 or is_robots)):
            stored.response = HtmlResponse(hop.url, status, msgspec.msgpack.decode(pairs), body, hop.request)
            stored.fresh = offline or max_age is None or time.time() - when <= max_age
        return stored

    @staticmethod
    def row(key: bytes, answer: HtmlResponse) -> tuple[object, ...] | None:
        """What to store for this answer. A 404 is kept so that an offline run sees the same dead links."""
        settled = answer.status in (404, 410) or (answer.status < 429 and answer.url.endswith("/robots.txt"))
        if answer.status == 304 or (answer.status >= 400 and not settled):
            return None
        return key, time.time(), answer.status, msgspec.msgpack.encode(answer.headers.pairs), answer.body

    def store(self, rows: list[tuple[object, ...]]) -> None:
        """Write what `row` made. A failure is only logged, since the crawl loses nothing by it."""
        try:
            self._db.executemany("INSERT OR REPLACE INTO answer VALUES (?, ?, ?, ?, ?)", rows)
        except sqlite3.Error as error:
            log.warning("an answer could not be cached", error=error)
