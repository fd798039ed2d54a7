"""A cookies.txt, as browsers' extensions, curl and wget save it."""

import hashlib
import os
import re
import time
from collections import defaultdict
from pathlib import Path
from typing import Protocol

from bombyx.base import urls
from bombyx.base.errors import ConfigError
from bombyx.base.logs import log
from bombyx.html.decoding import decode
from bombyx.net.cookies import Cookie, CookieStore, site_of

# The fields are set apart by tabs, which become spaces when the text is pasted. Editors trim an empty value.
_LINE = re.compile(
    r"(?P<http_only>#HttpOnly_)?(?P<domain>[^\s#]\S*)\s+(?P<subdomains>true|false)\s+(?P<path>/[^\t]*?)?\s*"
    r"(?<=\s)(?P<secure>true|false)\s+(?:(?P<expires>-?\d+(?:\.\d*)?)\s|(?<=\t\t))"
    r"(?:(?P<name>[^\t]*)\t(?P<value>[^\t]*)|\s*(?P<word>\S+)\s(?P<rest>[^\t]*))\s*",
    re.I | re.A,
)
_MAX_LINE = 20_000
_UNSENDABLE = re.compile(r"[\x00-\x1f\x7f;]")
_CHROME_EPOCH = 11_644_473_600
"""Chrome's own database counts microseconds from 1601, and some exporters copy them."""

_Identity = tuple[str, str, bool, str]
_STEP = "cookies_file"
"""In a session's `Logins`: a digest of the cookies that it has taken. The cache tells users apart by it too."""


def _expiry(number: float) -> float | None:
    if number > 1e16:
        return number / 1e6 - _CHROME_EPOCH
    if number > 1e12:  # milliseconds
        return number / 1e3
    return number if number > 0 else None


def _cookie(line: str) -> Cookie | None:
    found = _LINE.fullmatch(line + " ") if len(line) < _MAX_LINE else None
    # wget writes the port too, though a cookie is for every port of its host.
    url = found and urls.normalize(f"http://{_bracketed(found['domain'].removeprefix('.'))}/")
    if not (found and url):
        return None
    name, value = (found["name"] or found["word"] or ""), (found["value"] or found["rest"] or "")
    if _UNSENDABLE.search(name + value):
        return None
    return Cookie(
        name.strip(" "),
        value.strip(" "),
        urls.hostname_of(url),
        found["path"] or "/",
        host_only=found["subdomains"].lower() == "false" and not found["domain"].startswith("."),
        secure=found["secure"].lower() == "true",
        expires=_expiry(float(found["expires"] or 0)),
        http_only=bool(found["http_only"]),
    )


def _bracketed(domain: str) -> str:
    return f"[{domain}]" if domain.count(":") > 1 and "[" not in domain else domain


def read(path: str | os.PathLike[str]) -> list[Cookie]:
    """The file's cookies, expired ones too. An error names a line by its number, since its text is a secret."""
    try:
        text = decode(Path(path).expanduser().read_bytes(), "text/plain; charset=utf-8")[0]
    except OSError as error:
        raise ConfigError(f"cannot read the cookies in {path}: {error.strerror}.") from None
    cookies: list[Cookie] = []
    for number, raw in enumerate(re.split(r"\r*\n|\r", text), 1):
        line = raw.lstrip(" \t\ufeff")
        if not line.strip(" \t\x1a") or (line.startswith("#") and not line.startswith("#HttpOnly_")):
            continue
        if (cookie := _cookie(line)) is None:
            is_json = not cookies and line.startswith(("[", "{"))
            fault = "is JSON" if is_json else f"has no cookie on line {number}"
            raise ConfigError(
                f"{path} {fault}. Export it in the Netscape format (cookies.txt), whose lines have seven fields: "
                "domain, subdomains, path, secure, expiry, name and value."
            )
        if "\ufffd" in line:
            log.warning("a cookie is left out, since it is not UTF-8", file=str(path), line=number)
        else:
            cookies.append(cookie)
    if not cookies:
        raise ConfigError(f"{path} holds no cookies. Export them again while the site is open and logged in.")
    return cookies


class Logins(Protocol):
    """Who each session is on each site, under the keys of the cookies' own store."""

    def get(self, key: str) -> dict[str, str] | None: ...
    def put(self, key: str, value: dict[str, str]) -> None: ...


class Preloaded:
    """A store of cookies whose jars start with those of a file.

    A site's cookies are taken when a session first turns to it, so those of other sites never reach the job.
    They are taken again only if the file has changed: until then, what the site has set since is newer.
    """

    is_empty = False

    def __init__(self, path: str | os.PathLike[str], store: CookieStore, logins: Logins) -> None:
        self._store, self._logins = store, logins
        sites: defaultdict[str, dict[_Identity, Cookie]] = defaultdict(dict)
        for cookie in read(path):
            # Where two exports have been joined, the later one counts.
            sites[site_of(cookie.domain)][cookie.name, cookie.domain, cookie.host_only, cookie.path] = cookie
        self._given = {site: (list(found.values()), _digest(found)) for site, found in sites.items()}

    def put(self, key: str, value: list[Cookie]) -> None:
        self._store.put(key, value)

    def get(self, key: str) -> list[Cookie] | None:
        site, kept = key.partition(" ")[0], self._store.get(key)
        if site not in self._given:
            return kept
        (given, digest), steps = self._given[site], self._logins.get(key) or {}
        if steps.get(_STEP) == digest:
            return kept
        live = [cookie for cookie in given if cookie.expires is None or cookie.expires > time.time()]
        if not live:
            log.warning("every cookie that cookies_file has for this site has expired", site=site)
        names = {cookie.name for cookie in live}
        kept = [cookie for cookie in kept or () if cookie.name not in names] + live
        self._store.put(key, kept)
        self._logins.put(key, {_STEP: digest} | {name: who for name, who in steps.items() if name != _STEP})
        return kept


def _digest(cookies: dict[_Identity, Cookie]) -> str:
    values = sorted((*key, cookie.value) for key, cookie in cookies.items())
    return hashlib.sha256(repr(values).encode()).hexdigest()[:32]
