"""Resolving links as a browser does, and the keys by which requests are told apart."""

import codecs
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, lru_cache
from itertools import filterfalse
from typing import Any
from urllib.parse import quote_from_bytes, unquote_plus, urlencode, urlsplit

import can_ada

MAX_URL_LENGTH = 16_384

Fields = Mapping[str, Any] | Sequence[tuple[str, Any]]

_SCHEMES = ("http://", "https://")
_PROXY_SCHEMES = frozenset({"http", "https", "socks5", "socks5h"})
_ESCAPE = re.compile(r"%[0-9a-fA-F]{2}")
_NON_ASCII = re.compile(r"[^\x00-\x7f]+")
_LOCAL_HOST = re.compile(r"(localhost|\d+(\.\d+){3}|\[[0-9a-f:]+\])([:/]|$)", re.I)
_BARE_HOST = re.compile(r"[\w-]+(\.[\w-]+)+(:\d+)?([/?#]|$)")

# Only what is sure to be a session id, since pages whose keys are wrongly made equal are lost. So a name
# that may as well stand for a story or a talk needs a long random value, and `sid` also a forum's script.
_SESSION_IN_PATH = (
    r"(?i);(?:jsessionid|phpsessid|sessionid)=[^;/?#]*"
    r"|/\((?:[a-z]\([\w-]+\))*s\(\w{24}\)(?:[a-z]\([\w-]+\))*\)(?=/)"  # ASP.NET's /(S(id))/
)
_SESSION_FIELD = re.compile(
    r"(?:jsessionid|phpsessid|aspsessionid[a-z]*|cfid|cftoken|oscsid|zenid|cgisessid)=|sess(?:ion)?_?id=[a-z\d]{26,}$",
    re.I,
)
_FORUM_SCRIPT = re.compile(r"/(?:viewtopic|viewforum|memberlist|ucp|showthread|showpost|forumdisplay)\.php$")
_FORUM_SESSION_FIELD = re.compile(r"(?:s|sid)=[0-9a-f]{32}$")

# A policy that would tell more than the default does gets the default, which is "".
_REFERRER_POLICIES = {
    **dict.fromkeys(["no-referrer", "never"], "no-referrer"),
    **dict.fromkeys(["strict-origin", "origin"], "strict-origin"),
    "same-origin": "same-origin",
    **dict.fromkeys(["strict-origin-when-cross-origin", "origin-when-cross-origin"], ""),
    **dict.fromkeys(["no-referrer-when-downgrade", "unsafe-url", "always", "default"], ""),
}

# The encodings that are not written by reversing their decoder, with the Python codec that writes each.
_PYTHON_CODECS = {
    "gb18030": "gb18030",
    "iso-2022-jp": "iso-2022-jp",
    **dict.fromkeys(("utf-8", "utf-16le", "utf-16be", "replacement"), "utf-8"),
}
# The first bytes of the two-byte codes that a browser writes. It reads a few more.
_LEAD_BYTES = {
    "gbk": [*range(0x81, 0xFF)],
    "euc-kr": [*range(0x81, 0xFF)],
    "big5": [*range(0xA1, 0xFF)],
    "euc-jp": [0x8E, *range(0xA1, 0xFF)],
    "shift_jis": [*range(0x81, 0xA0), *range(0xE0, 0xED), *range(0xFA, 0xFD)],
}


def normalize(url: str) -> str | None:
    """The URL as a browser would write it, or None unless it is a usable HTTP or HTTPS URL."""
    try:
        return usable(can_ada.parse(url).href)
    except (ValueError, TypeError):  # TypeError: a lone surrogate
        return None


def usable(url: str) -> str | None:
    """A resolved URL, or None unless it is HTTP or HTTPS and within the limit on length."""
    return url if url.startswith(_SCHEMES) and len(url) <= MAX_URL_LENGTH else None


def with_scheme(url: str) -> str:
    """A URL as people type it, with the scheme that a browser's address bar would add."""
    url = url.strip().lstrip("\ufeff")
    if _LOCAL_HOST.match(url):
        return f"http://{url}"
    return f"https://{url}" if _BARE_HOST.match(url) else url


@cache
def _encoder(name: str) -> dict[int, bytes]:
    """Each character's bytes, from the browser's decoder, which html/decoding.py registers as a codec.

    Python's own codecs differ from a browser's in thousands of characters, such as the euro sign in GBK.
    """
    codes = [bytes([byte]) for byte in range(256)]
    codes += [bytes([lead, trail]) for lead in _LEAD_BYTES.get(name, ()) for trail in range(0x40, 0xFF)]
    decode = codecs.getdecoder(f"whatwg-{name}")
    table = {ord(text): code for code in reversed(codes) if len(text := decode(code)[0]) == 1}
    table.pop(0xFFFD, None)
    if name in ("shift_jis", "euc-jp"):  # the yen sign, overline and minus are written as their look-alikes
        table |= {0xA5: b"\\", 0x203E: b"~", 0x2212: table[0xFF0D]}
    if name == "big5":  # these have two codes each, and a browser writes the later one
        table |= {ord(text): code for code in codes if (text := decode(code)[0]) in list("═╞╡╪十卅")}
    return table


def form_bytes(text: str, encoding: str) -> bytes:
    """Text as a browser encodes it in a query or form of a page in this encoding."""
    name = encoding.lower()
    if name in _PYTHON_CODECS or text.isascii():
        return text.encode(_PYTHON_CODECS.get(name, "ascii"), "xmlcharrefreplace")
    return codecs.charmap_encode(text, "xmlcharrefreplace", _encoder(name))[0]


def _escape_query(href: str, encoding: str) -> str:
    def escape(run: re.Match[str]) -> str:
        return quote_from_bytes(form_bytes(run[0], encoding), safe="")

    rest, hash_mark, fragment = href.partition("#")
    path, mark, query = rest.partition("?")
    return path + mark + _NON_ASCII.sub(escape, query) + hash_mark + fragment


def join(base: str, href: str, encoding: str = "UTF-8") -> str | None:
    """`href` resolved against `base`, whatever its scheme, or None if it is no URL."""
    if encoding != "UTF-8" and not href.isascii():
        href = _escape_query(href, encoding)
    try:
        return (_parsed(base) + href).href
    except (ValueError, TypeError):
        return None


_parsed = lru_cache(maxsize=8)(can_ada.parse)


def field_pairs(fields: Fields) -> list[tuple[str, Any]]:
    """Query or form fields as pairs: a list repeats its name, and None leaves the field out."""
    pairs: Iterable[tuple[str, Any]] = fields.items() if isinstance(fields, Mapping) else fields
    return [
        (name, str(value).lower() if isinstance(value, bool) else value)
        for name, values in pairs
        for value in (values if isinstance(values, list | tuple) else [values])
        if value is not None
    ]


def with_params(url: str, params: Fields) -> str:
    """The URL with `params` in its query, in place of any fields of the same names."""
    if not params:
        return url
    names = {str(name) for name in dict(params)}
    rest, hash_mark, fragment = url.partition("#")
    path, _, query = rest.partition("?")
    kept = [part for part in query.split("&") if unquote_plus(part.partition("=")[0]) not in names]
    query = "&".join(filter(None, [*kept, urlencode(field_pairs(params))]))
    return path + ("?" + query if query else "") + hash_mark + fragment


def canonical(url: str) -> str:
    """The form of a normalized URL under which it is deduplicated. It is never sent.

    Jobs store these, so a change here is a new job format.
    """
    return without_session(respelled(url))


def respelled(url: str) -> str:
    """One spelling for all the normalized URLs that ask a server for the same thing."""
    if "#" in url:
        url = url.partition("#")[0]
    if "%" in url:
        url = _ESCAPE.sub(_plain_escape, url)
    if "?" not in url:
        return url
    path, _, query = url.partition("?")
    # The sort is by name alone: the order of a repeated field's values can matter to the server.
    parts = sorted(filter(None, query.split("&")), key=lambda part: part.partition("=")[0])
    return f"{path}?{'&'.join(parts)}" if parts else path


def without_session(url: str) -> str:
    """A normalized URL with no fragment, less any session id in its path or query."""
    if "=" not in url and "/(" not in url:
        return url
    path, mark, query = url.partition("?")
    if ";" in path or "/(" in path:
        path = re.sub(_SESSION_IN_PATH, "", path)
    parts = list(filterfalse(_SESSION_FIELD.match, query.split("&")))
    if path.endswith(".php") and _FORUM_SCRIPT.search(path):
        parts = list(filterfalse(_FORUM_SESSION_FIELD.match, parts))
    return f"{path}{mark}{'&'.join(parts)}" if parts else path


def route_of(href: str) -> str:
    """The fragment, with its "#", if a script would take it for a page of its own; else ""."""
    fragment = href.partition("#")[2]
    return f"#{fragment}" if fragment.startswith(("/", "!")) and fragment != "!" else ""


def _plain_escape(escape: re.Match[str]) -> str:
    character = chr(int(escape[0][1:], 16))
    unreserved = character.isascii() and (character.isalnum() or character in "-._~")
    return character if unreserved else escape[0].upper()


_recent_canonical = lru_cache(maxsize=4096)(canonical)


def canonical_if_other(urls: list[str]) -> list[str] | None:
    """`canonical` of each URL, or None where it is plain that none would change."""
    joined = "".join(urls)
    if "?" in joined or "%" in joined or "#" in joined or ";" in joined or "(" in joined:
        return list(map(_recent_canonical, urls))
    return None


def host_of(url: str) -> str:
    """Host and port of a normalized URL: the unit of politeness."""
    authority = url.split("/", 3)[2]
    return authority.rpartition("@")[2] if "@" in authority else authority


def hostname_of(url: str) -> str:
    """The host of a normalized URL, with no port."""
    host = host_of(url)
    return host if host.endswith("]") else host.rsplit(":", 1)[0]


def origin_of(url: str) -> str:
    """Scheme, host and port of a normalized URL."""
    origin = url[: url.find("/", 8)]
    return f"{origin.partition('//')[0]}//{origin.rpartition('@')[2]}" if "@" in origin else origin


def place_of(url: str) -> str:
    """The page that a normalized URL names, whatever its query, scheme, "www.", case or closing slash."""
    return (host_of(url).removeprefix("www.") + path_of(url)).rstrip("/").lower()


def path_of(url: str) -> str:
    """The path of a normalized URL, with no query or fragment."""
    return url[url.find("/", 8) :].partition("?")[0].partition("#")[0]


def referrer_policy(declared: Iterable[str], inherited: str = "") -> str:
    """The last known policy of those declared, as `referer_for` takes it; with none, the `inherited` one."""
    known = [name for text in declared if (name := text.strip().lower()) in _REFERRER_POLICIES]
    return _REFERRER_POLICIES[known[-1]] if known else inherited


def referer_for(source: str, target: str, policy: str = "") -> str | None:
    """The Referer that a browser sends under a policy, or by default (strict-origin-when-cross-origin)."""
    origin = origin_of(source)
    is_same = origin == origin_of(target)
    if policy == "no-referrer" or (policy == "same-origin" and not is_same):
        return None
    if is_same and len(source) <= 4096 and policy != "strict-origin":
        return (origin + source[source.find("/", 8) :] if "@" in source else source).partition("#")[0]
    if source.startswith("https:") and not target.startswith("https:"):
        return None
    return origin + "/"


def proxy_url(text: str) -> str | None:
    """The proxy's URL in full, or None if it is no usable one."""
    url = text.strip() if "://" in text else f"http://{text.strip()}"
    try:
        parts = urlsplit(url)
        if parts.scheme not in _PROXY_SCHEMES or not parts.hostname or parts.port == 0 or " " in url:
            return None
    except ValueError:
        return None
    # With "socks5h" the proxy resolves names, so that the hosts of a crawl do not leak to local DNS.
    return ("socks5h" if parts.scheme == "socks5" else parts.scheme) + url[len(parts.scheme) :]
