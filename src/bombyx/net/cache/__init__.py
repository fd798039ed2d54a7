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
from bombyx.net import logins
from bombyx.net.cookies import site_of
from bombyx.net.logins import GUESS, Logins
from bombyx.net.transport import Hop

_TABLES = (
    "CREATE TABLE answer (key BLOB NOT NULL, user TEXT NOT NULL, guess TEXT NOT NULL, stored REAL,"
    " status INTEGER, headers BLOB, body BLOB, UNIQUE (key, user, guess))",
    "CREATE TABLE site_with_login (site TEXT PRIMARY KEY)",
)
_UNKNOWN_USER = "unknown"
"""Format 1 did not record whom an answer was for."""

# These headers stay out of the key: they differ from run to run for the same page.
_INCIDENTAL = frozenset({"cookie", "referer", "user-agent"})

Row = tuple[object, ...]


def _add_users(db: sqlite3.Connection) -> None:
    db.execute("ALTER TABLE answer RENAME TO old")
    for table in _TABLES:
        db.execute(table)
    db.execute(
        "INSERT INTO answer SELECT key, ?, '', stored, status, headers, body FROM old", (_UNKNOWN_USER,)
    )
    db.execute("DROP TABLE old")


_KIND = database.Kind(
    "cache", application_id=0x42584331, version=2, schema=";".join(_TABLES), migrations=(_add_users,)
)


class Stored(msgspec.Struct):
    """The result of looking a hop up in the cache."""

    key: bytes
    user: str
    """A digest of the session's logins, or "" if it has none."""
    guess: str
    """The same for what may have been logins. Those can come in any order, so offline they need not match."""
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
        self.response.headers = _with_cookies(self.response.headers, answer.headers.get_all("set-cookie"))
        return self.response


def _with_cookies(headers: Headers, lines: list[str]) -> Headers:
    kept = [pair for pair in headers.pairs if pair[0].lower() != "set-cookie"]
    return Headers(kept + [("set-cookie", line) for line in lines])


def _key(*parts: object) -> bytes:
    return hashlib.sha256(msgspec.msgpack.encode(parts)).digest()


def _login_key(hop: Hop) -> bytes:
    """A second key for a login, which holds whatever CSRF token its form had."""
    return _key(urls.origin_of(hop.url), hop.request.session, logins.login_step(hop))


def _user(steps: Logins, guessed: bool) -> str:
    chosen = sorted(step for step in steps.items() if step[0].startswith(GUESS) is guessed)
    return logins.digest(chosen) if chosen else ""


def _is_robots(url: str) -> bool:
    return url.endswith("/robots.txt")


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

    def look_up(self, hop: Hop, steps: Logins, purpose: str, retrying: bool) -> Stored:
        """What is stored for this hop and for the user that these login `steps` make.

        Offline, a miss raises. Online, only what an earlier run stored is used, and never on a retry.
        The `purpose` is that of `login_in`.
        """
        headers = sorted(
            pair for pair in {**self._headers, **hop.headers}.items() if pair[0] not in _INCIDENTAL
        )
        key = _key(
            hop.method, urls.respelled(hop.url_with_password()), hop.body, hop.request.session, headers
        )
        steps = {} if _is_robots(hop.url) else steps
        stored = Stored(key, _user(steps, guessed=False), _user(steps, guessed=True))
        if self._config.offline:
            self._replay_offline(hop, stored)
        elif not (hop.save_to or retrying or self._config.retry_failed or purpose == "login"):
            self._replay(hop, stored, purpose)
        return stored

    def _find(self, hop: Hop, key: bytes, stored: Stored) -> tuple[str, str, float, HtmlResponse] | None:
        """The answer of this user with the closest guess, or else of an unknown one."""
        row = self._db.execute(
            "SELECT user, guess, stored, status, headers, body FROM answer WHERE rowid = (SELECT rowid FROM answer"
            " WHERE key = ?1 AND user IN (?2, ?4) ORDER BY user = ?2 DESC, guess = ?3 DESC LIMIT 1)",
            (key, stored.user, stored.guess, _UNKNOWN_USER),
        ).fetchone()
        if row is None:
            return None
        user, guess, when, status, pairs, body = row
        return (
            user,
            guess,
            when,
            HtmlResponse(hop.url, status, msgspec.msgpack.decode(pairs), body, hop.request),
        )

    def _replay_offline(self, hop: Hop, stored: Stored) -> None:
        found = self._find(hop, stored.key, stored) or self._find(hop, _login_key(hop), Stored(b"", "", ""))
        if found is None or hop.save_to:
            raise HttpError(
                "this request is not in the cache, and the crawl is offline", "offline", sent=False
            )
        stored.response, stored.fresh = found[3], True

    def _replay(self, hop: Hop, stored: Stored, purpose: str) -> None:
        if (found := self._find(hop, stored.key, stored)) is None:
            return
        user, guess, when, answer = found
        if (
            when >= self._began
            or (answer.status >= 400 and not _is_robots(hop.url))
            or (("" if user == _UNKNOWN_USER else user), guess) != (stored.user, stored.guess)
            or logins.login_in(hop, answer, purpose)
            or (
                (user == _UNKNOWN_USER or logins.sets_new_cookie(hop, answer))
                and logins.asks_to_log_in(answer)
            )
        ):
            return
        if not _is_robots(hop.url) and (stored.user or stored.guess or self._has_login(hop.url)):
            # A login needs a live session: a form with today's token, and cookies that the site still knows.
            if logins.asks_to_log_in(answer) or logins.sets_new_cookie(hop, answer):
                return
            hop.set_cookies = []
        max_age = self._config.cache_max_age
        stored.response, stored.fresh = answer, max_age is None or time.time() - when <= max_age

    def _has_login(self, url: str) -> bool:
        site = site_of(urls.hostname_of(url))
        return bool(self._db.execute("SELECT 1 FROM site_with_login WHERE site = ?", (site,)).fetchall())

    def note_login(self, url: str) -> None:
        """Remember that crawls log in to this site, so that later runs fetch its login form anew."""
        self._write("INSERT OR IGNORE INTO site_with_login VALUES (?)", [(site_of(urls.hostname_of(url)),)])

    @staticmethod
    def rows(stored: Stored, hop: Hop, answer: HtmlResponse, is_login: bool) -> list[Row]:
        """What to store for this answer. A 404 is kept so that an offline run sees the same dead links."""
        settled = answer.status in (404, 410) or (answer.status < 429 and _is_robots(answer.url))
        if hop.save_to or answer.status == 304 or (answer.status >= 400 and not settled):
            return []
        headers = _with_cookies(answer.headers, hop.set_cookies) if hop.set_cookies else answer.headers
        content = (time.time(), answer.status, msgspec.msgpack.encode(headers.pairs), answer.body)
        rows: list[Row] = [(stored.key, stored.user, stored.guess, *content)]
        return [*rows, (_login_key(hop), "", "", *content)] if is_login else rows

    def store(self, rows: list[Row]) -> None:
        """Write what `rows` made."""
        self._write("INSERT OR REPLACE INTO answer VALUES (?, ?, ?, ?, ?, ?, ?)", rows)

    def _write(self, statement: str, rows: list[Row]) -> None:
        try:
            self._db.executemany(statement, rows)
        except sqlite3.Error as error:  # the crawl loses nothing by it
            log.warning("an answer could not be cached", error=error)
