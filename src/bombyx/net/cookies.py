"""Cookie jars by RFC 6265, one for each session, kept site by site."""

import re
import time
from collections.abc import Collection, Iterable, Mapping
from datetime import UTC, datetime
from functools import cache, lru_cache
from typing import Any, Protocol

import msgspec

from bombyx.base import urls
from bombyx.net.addresses import is_loopback, is_private

MAX_COOKIE_LENGTH = 8192
MAX_COOKIES_PER_SITE = 300

_BLANKS = " \t"  # str.strip() would also take a no-break space, which is part of the value
_CONTROLS = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_SAME_SITE = {"strict": "Strict", "lax": "Lax", "none": "None"}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DATE_DELIMITERS = r"[\t -/;-@\[-`{-~]+"
_DATE_PARTS = {
    "time": r"(\d\d?):(\d\d?):(\d\d?)(?!\d)",
    "day": r"(\d\d?)(?!\d)",
    "month": f"({'|'.join(_MONTHS)})",
    "year": r"(\d{2,4})(?!\d)",
}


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
    http_only: bool = False
    same_site: str = ""
    """One of "Strict", "Lax" and "None", or "" if the cookie does not say."""


class CookieStore(Protocol):
    """Where `Jars` keeps its cookies: one list for each site and session."""

    def get(self, key: str) -> list[Cookie] | None: ...
    def put(self, key: str, value: list[Cookie]) -> None: ...
    @property
    def is_empty(self) -> bool: ...


@cache
def _suffixes() -> Any:
    from publicsuffixlist import PublicSuffixList

    return PublicSuffixList()


def _is_address(hostname: str) -> bool:
    return is_private(hostname) is not None and not hostname.endswith(".localhost")


@lru_cache(maxsize=1024)
def site_of(hostname: str) -> str:
    """The widest domain that a cookie of this host may cover."""
    return hostname if _is_address(hostname) else str(_suffixes().privatesuffix(hostname) or hostname)


def are_same_site(*addresses: str) -> bool:
    """Whether these URLs share scheme and site, as SameSite and Sec-Fetch-Site ask. Only http and https can."""
    return all(url.startswith("http") for url in addresses) and (
        len({(url.partition(":")[0], site_of(urls.hostname_of(url))) for url in addresses}) == 1
    )


def _within(hostname: str, domain: str) -> bool:
    return hostname == domain or hostname.endswith(f".{domain}")


def _is_secure(url: str, hostname: str) -> bool:
    """Browsers count this machine as secure without TLS."""
    return url.startswith("https:") or is_loopback(hostname)


def _pairs(header: str) -> list[str]:
    return [pair for part in header.split(";") if (pair := part.strip(_BLANKS))]


def _name(pair: str) -> str:
    return pair.partition("=")[0].strip(_BLANKS) if "=" in pair else ""


def parse_header(header: str) -> dict[str, str]:
    """The cookies in a Cookie header, by name."""
    return {_name(pair): pair.partition("=")[2].strip(_BLANKS) for pair in _pairs(header) if "=" in pair}


def merged(*headers: str, without: Collection[str] = ()) -> str:
    """One Cookie header from several. A later one replaces the names that it has in earlier ones.

    A name that one header repeats stays repeated: those are different cookies, set for different paths.
    """
    kept: list[str] = []
    for pairs in map(_pairs, headers):
        names = set(map(_name, pairs))
        kept = [pair for pair in kept if _name(pair) not in names] + pairs
    return "; ".join(pair for pair in kept if _name(pair) not in without)


@lru_cache(maxsize=64)
def _date(text: str) -> float | None:
    """A date by RFC 6265, 5.1.1: each token is the first missing part that it can be, and zones are ignored."""
    parts: dict[str, tuple[str, ...]] = {}
    for token in re.split(_DATE_DELIMITERS, text):
        for name, pattern in _DATE_PARTS.items():
            if name not in parts and (found := re.match(pattern, token, re.I | re.A)):
                parts[name] = found.groups()
                break
    try:
        year, month = int(parts["year"][0]), _MONTHS.index(parts["month"][0].lower()) + 1
        year += 2000 if year < 70 else 1900 if year < 100 else 0
        day, hour, minute, second = map(int, parts["day"] + parts["time"])
        return (
            datetime(year, month, day, hour, minute, second, tzinfo=UTC).timestamp() if year > 1600 else None
        )
    except (KeyError, ValueError):
        return None


def _attributes(parts: list[str]) -> tuple[dict[str, str], float | None]:
    """A cookie's attributes, and its expiry. Of a repeated one, the last that is valid counts."""
    attributes, by_age, by_date = {}, None, None
    for part in parts:
        key, _, text = part.partition("=")
        key, text = key.strip(_BLANKS).lower(), text.strip(_BLANKS)
        if key == "max-age" and re.fullmatch(r"-?[0-9]+", text):
            by_age = time.time() + max(min(float(text), 1e11), -1)
        elif key == "expires" and (date := _date(text)) is not None:
            by_date = date
        elif text or key != "domain":
            attributes[key] = text
    return attributes, by_date if by_age is None else by_age


def _parse(line: str, url: str, hostname: str) -> Cookie | None:
    """The cookie that a Set-Cookie line makes, or None if a browser would refuse it."""
    pair, *rest = line.split(";")
    name, _, value = pair.partition("=") if "=" in pair else ("", "", pair)
    name, value = name.strip(_BLANKS), value.strip(_BLANKS)
    if not (name or value) or len(pair) > MAX_COOKIE_LENGTH or _CONTROLS.search(name + value):
        return None
    attributes, expires = _attributes(rest)
    domain = attributes.get("domain", "").removeprefix(".").lower()
    if domain and not (_within(hostname, domain) and _within(domain, site_of(hostname))):
        return None
    path, secure = attributes.get("path", ""), "secure" in attributes
    if secure and not _is_secure(url, hostname):
        return None
    # These prefixes promise the server how the cookie was set. With no name, the value would pose as one.
    if (label := (name or value).lower()).startswith(("__secure-", "__host-")) and (
        not (name and secure) or (label.startswith("__host-") and (domain or path != "/"))
    ):
        return None
    if not path.startswith("/"):
        path = urls.path_of(url).rpartition("/")[0] or "/"
    same_site = _SAME_SITE.get(attributes.get("samesite", "").lower(), "")
    host_only = "." not in domain or _is_address(hostname)
    return Cookie(
        name,
        value,
        domain or hostname,
        path,
        host_only,
        secure,
        expires,
        "",
        "httponly" in attributes,
        same_site,
    )


def _replaces(new: Cookie, old: Cookie, hostname: str) -> bool:
    """Whether a cookie from `hostname` ousts another of its name. One that was set by hand has no path.

    As in browsers, a cookie for a host alone and one for its whole domain are two.
    """
    return bool(
        (old.domain, old.host_only, old.path) == (new.domain, new.host_only, new.path)
        or (old.origin and old.domain == hostname)
        or (new.origin and _within(hostname, old.domain))
    )


def _shadows(new: Cookie, old: Cookie) -> bool:
    overlaps = _within(new.domain, old.domain) or _within(old.domain, new.domain)
    return new.name == old.name and overlaps and new.path.startswith(old.path)


def _key(session: str | None, hostname: str) -> str:
    return f"{site_of(hostname)} {session or ''}"


class Jars:
    """The cookie jar of every session. It decides which cookies to accept, and which go with a request."""

    def __init__(self, store: CookieStore) -> None:
        self._store = store

    def header(self, session: str | None, url: str) -> str:
        """The Cookie header for this URL, or "". Longer paths come first."""
        if self._store.is_empty:
            return ""
        hostname = urls.hostname_of(url)
        cookies = self._store.get(_key(session, hostname))
        if not cookies:
            return ""
        path, now, secure = urls.path_of(url), time.time(), _is_secure(url, hostname)
        matching = [
            cookie
            for cookie in cookies
            if (hostname == cookie.domain or (not cookie.host_only and _within(hostname, cookie.domain)))
            and (path.startswith(cookie.path.removesuffix("/") + "/") or path == cookie.path)
            and (secure or not cookie.secure)
            and (cookie.expires is None or cookie.expires > now)
            and (not cookie.origin or cookie.origin == urls.origin_of(url))
        ]
        matching.sort(key=lambda cookie: -len(cookie.path))
        return "; ".join([f"{each.name}={each.value}" if each.name else each.value for each in matching])

    def cookies(self, session: str | None, url: str) -> list[Cookie]:
        """Every live cookie that the session has for this URL's site, whatever its host and path."""
        stored, now = self._store.get(_key(session, urls.hostname_of(url))) or [], time.time()
        return [cookie for cookie in stored if cookie.expires is None or cookie.expires > now]

    def receive(
        self, session: str | None, url: str, lines: Iterable[str], by_hand: Mapping[str, str]
    ) -> None:
        """Keep the cookies that the spider gave this request, then those of its Set-Cookie `lines`."""
        hostname = urls.hostname_of(url)
        for name, value in by_hand.items():
            self._add(session, hostname, Cookie(name, value, hostname, origin=urls.origin_of(url)))
        # Anyone on the way can forge an answer that has no TLS, so it may not replace a Secure cookie.
        guarded = (
            [] if _is_secure(url, hostname) else [each for each in self.cookies(session, url) if each.secure]
        )
        for line in lines:
            if (cookie := _parse(line, url, hostname)) and not any(_shadows(cookie, old) for old in guarded):
                self._add(session, hostname, cookie)

    def take(self, session: str | None, cookies: Iterable[Cookie]) -> None:
        """Keep whole cookies that a browser has accepted. One that has expired deletes its namesake."""
        for cookie in cookies:
            self._add(session, cookie.domain, cookie)

    def _add(self, session: str | None, hostname: str, new: Cookie) -> None:
        """A site's list runs from the oldest to the newest, so that the limit drops the oldest."""
        key, now = _key(session, hostname), time.time()
        cookies = [
            old
            for old in self._store.get(key) or ()
            if (old.name != new.name or not _replaces(new, old, hostname))
            and (old.expires is None or old.expires > now)
        ]
        if new.expires is None or new.expires > now:
            cookies.append(new)
        self._store.put(key, cookies[-MAX_COOKIES_PER_SITE:])
