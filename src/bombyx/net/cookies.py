"""Cookie jars by RFC 6265, one for each session, kept site by site."""

import time
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from typing import Any, Protocol

import msgspec

from bombyx.base import urls
from bombyx.base.headers import http_date
from bombyx.net.addresses import is_private

MAX_COOKIE_LENGTH = 8192
MAX_COOKIES_PER_SITE = 300


class Cookie(msgspec.Struct, array_like=True):
    """One stored cookie. Jobs keep these as arrays, so a new field goes last and has a default."""

    name: str
    value: str
    domain: str
    path: str = "/"
    host_only: bool = True
    secure: bool = False
    expires: float | None = None
    origin: str = ""
    """For a cookie that the spider set by hand: the one origin that may see it."""


class Store(Protocol):
    """Where `Jars` keeps its cookies: one list for each site and session."""

    def get(self, key: str) -> list[Cookie] | None: ...
    def put(self, key: str, value: list[Cookie]) -> None: ...
    @property
    def is_empty(self) -> bool: ...


@cache
def _suffixes() -> Any:
    from publicsuffixlist import PublicSuffixList

    return PublicSuffixList()


@lru_cache(maxsize=1024)
def _site(hostname: str) -> str:
    """The widest domain that a cookie of this host may cover."""
    if is_private(hostname) is not None and not hostname.endswith(".localhost"):
        return hostname
    return str(_suffixes().privatesuffix(hostname) or hostname)


def _within(hostname: str, domain: str) -> bool:
    return hostname == domain or hostname.endswith(f".{domain}")


def parse_header(header: str) -> dict[str, str]:
    """The cookies in a Cookie header."""
    pairs = (part.partition("=") for part in header.split(";"))
    return {name.strip(): value.strip() for name, equals, value in pairs if equals}


def _expiry(attributes: Mapping[str, str]) -> float | None:
    try:
        return time.time() + int(attributes["max-age"][:18])
    except (KeyError, ValueError):
        return http_date(attributes["expires"]) if "expires" in attributes else None


def _parse(line: str, url: str, hostname: str) -> Cookie | None:
    pair, *rest = line.split(";")
    name, equals, value = pair.partition("=")
    if not equals or len(pair) > MAX_COOKIE_LENGTH or not pair.replace("\t", "").isprintable():
        return None
    attributes = {
        key.strip().lower(): text.strip() for key, _, text in (part.partition("=") for part in rest)
    }
    domain = attributes.get("domain", "").removeprefix(".").lower()
    if domain and not (_within(hostname, domain) and _within(domain, _site(hostname))):
        return None
    path = attributes.get("path", "")
    if not path.startswith("/"):
        path = urls.path_of(url).rpartition("/")[0] or "/"
    secure = "secure" in attributes
    return Cookie(
        name.strip(), value.strip(), domain or hostname, path, not domain, secure, _expiry(attributes)
    )


class Jars:
    """The cookie jar of every session. It decides which cookies to accept, and which go with a request."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def header(self, session: str | None, url: str) -> str:
        """The Cookie header for this URL, or ""."""
        if self._store.is_empty:
            return ""
        hostname = urls.hostname_of(url)
        cookies = self._store.get(f"{_site(hostname)} {session or ''}")
        if not cookies:
            return ""
        path, now = urls.path_of(url) + "/", time.time()
        # Browsers count this machine as secure without TLS.
        secure = url.startswith("https:") or hostname in ("localhost", "127.0.0.1", "[::1]")
        matching = [
            f"{cookie.name}={cookie.value}"
            for cookie in cookies
            if (hostname == cookie.domain or (not cookie.host_only and _within(hostname, cookie.domain)))
            and path.startswith(cookie.path if cookie.path.endswith("/") else cookie.path + "/")
            and (secure or not cookie.secure)
            and (cookie.expires is None or cookie.expires > now)
            and (not cookie.origin or cookie.origin == urls.origin_of(url))
        ]
        return "; ".join(matching)

    def receive(
        self, session: str | None, url: str, lines: Iterable[str], by_hand: Mapping[str, str]
    ) -> None:
        """Keep the cookies that the spider gave this request, then those of its Set-Cookie `lines`."""
        hostname = urls.hostname_of(url)
        key = f"{_site(hostname)} {session or ''}"
        cookies = self._store.get(key) or []
        given = [Cookie(name, value, hostname, origin=urls.origin_of(url)) for name, value in by_hand.items()]
        for new in (*given, *filter(None, (_parse(line, url, hostname) for line in lines))):
            cookies = [
                old
                for old in cookies
                if old.name != new.name
                or not (
                    (old.domain, old.path) == (new.domain, new.path)
                    or (old.origin and old.domain == hostname)
                    or (new.origin and _within(hostname, old.domain))
                )
            ]
            if new.expires is None or new.expires > time.time():
                cookies.append(new)
        cookies = sorted(cookies[-MAX_COOKIES_PER_SITE:], key=lambda cookie: -len(cookie.path))
        self._store.put(key, cookies)
