"""Recognising a login on the wire, so that the cache can tell one user's pages from another's.

Cookies cannot tell users apart, since a site gives the same user new ones on every run. What stays the
same is what the user supplied: the fields of a login, and cookies that were set by hand.
"""

import hashlib
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl

import msgspec

from bombyx.base import urls
from bombyx.base.secrets import is_secret
from bombyx.http.response import Response
from bombyx.net.cookies import parse_header
from bombyx.net.transport import Hop

Logins = dict[str, str]
"""Who a session is on one site: for each step of logging in, a digest of what was supplied."""

GUESS = "?"
"""Starts the name of a step that gave the session a new cookie, but has no other mark of a login."""

_MAX_BODY = 256 * 1024
# Patterns are compiled on first use, so that a crawl with no cache does not pay for them.
_LOGIN_WORD = r"(?i)(?:log[io]n|sign[io]n|(?<![a-z])(?:log|sign)[_-][io]n)(?![a-z])"
_LOGIN_PATH = r"(?i)/(?:o?auth(?:enticate)?|sessions?|token|j_security_check)(?:\.\w+)?/?$"
_PASSWORD = r"(?i)pass(?:w|phrase|code)|pwd|secret|(?<![a-z])(?:pass|pw|pin)(?![a-z])"
_USER = r"(?i)user|e-?mail|account"
_ONE_TIME = (
    r"(?i)[cx]srf|nonce|authenticity|verification|captcha|sectok|form_?(?:key|build)|^__|^_token$|logintoken"
)
_ONE_TIME_BESIDE_PASSWORD = r"(?i)token|time|otp|state|execution|session|^(?:lt|ts)$"
_FORM_PART = r'; name="([^"]*)"\r\n\r\n([^\r]*)'
_PASSWORD_INPUT = rb"(?i)type\s*=\s*[\"']?password"


def digest(value: object) -> str:
    """A short, stable name for any JSON value."""
    return hashlib.sha256(msgspec.msgpack.encode(value)).hexdigest()[:32]


def _leaves(name: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, member in value.items():
            yield from _leaves(key, member)
    elif value is not None:
        yield name, str(value)


def _fields(hop: Hop) -> list[tuple[str, str]]:
    """The filled-in fields of the query and of a form or JSON body, and the headers that hold secrets."""
    fields = parse_qsl(hop.url.partition("#")[0].partition("?")[2], encoding="latin-1")
    own = hop.request.headers.lowered().items()
    fields += [(name, value) for name, value in own if name != "cookie" and is_secret(name)]
    body = (hop.body or b"")[:_MAX_BODY]
    with suppress(ValueError, RecursionError):
        return fields + list(_leaves("", msgspec.json.decode(body)))
    text = body.decode("latin-1")
    if "multipart" in hop.headers.get("content-type", ""):
        return fields + re.findall(_FORM_PART, text)
    return fields + (parse_qsl(text, encoding="latin-1") or [("", text)])


def _step(hop: Hop, fields: list[tuple[str, str]]) -> tuple[str, str]:
    """The name and digest of this login, without the tokens that differ each time its form is loaded."""
    kept = sorted(field for field in fields if not re.search(_ONE_TIME, field[0]))
    if any(re.search(_PASSWORD, name) for name, _ in kept):
        kept = [
            field
            for field in kept
            if not re.search(_ONE_TIME_BESIDE_PASSWORD, field[0]) or _names_user(field[0])
        ]
    return digest([urls.path_of(hop.url), [name for name, _ in kept]]), digest(kept)


def _names_user(name: str) -> bool:
    return bool(re.search(_PASSWORD, name) or re.search(_USER, name) or re.search(_LOGIN_WORD, name))


def login_step(hop: Hop) -> tuple[str, str]:
    """The name and digest that this hop has, if it turns out to be a login."""
    return _step(hop, _fields(hop))


def sets_new_cookie(hop: Hop, answer: Response) -> bool:
    """Whether the answer gives the session a cookie that the hop did not have."""
    if "set-cookie" not in answer.headers:
        return False
    sent = parse_header(hop.headers.get("cookie", ""))
    return any(
        name not in sent and value not in ("", '""', "deleted") for name, value in answer.cookies.items()
    )


def login_in(hop: Hop, answer: Response, purpose: str) -> Logins:
    """The login step that this exchange is, if any, whether or not the site accepted it.

    Args:
        purpose: "login" within the spider's login hook, and "seed" for a queued start request. Many of
            those leave at once, and each gets a new session cookie without being a login.
    """
    is_get = hop.method in ("GET", "HEAD")
    if is_get and "?" not in hop.url and not hop.request.headers.pairs and purpose != "login":
        return {}
    fields, path, sets_cookie = _fields(hop), urls.path_of(hop.url), "set-cookie" in answer.headers
    has_password = any(re.search(_PASSWORD, name) for name, _ in fields)
    has_user = any(re.search(_USER, name) for name, _ in fields)
    is_named = bool(
        purpose == "login"
        or re.search(_LOGIN_WORD, path)
        or re.search(_LOGIN_PATH, path)
        or any(re.fullmatch(_LOGIN_WORD, text) for field in fields for text in field)
    )
    step, who = _step(hop, fields)
    if is_get:
        says_who = has_user or purpose == "login" or any(is_secret(name) for name, _ in fields)
        return {step: who} if is_named and (has_password or (sets_cookie and says_who)) else {}
    if is_named or (has_password and "cookie" in hop.headers):
        return {step: who}
    if sets_cookie and (has_password or has_user or answer.is_redirect):
        return {step: who}
    return {GUESS + step: who} if purpose != "seed" and sets_new_cookie(hop, answer) else {}


def given_cookies(cookies: Mapping[str, str]) -> Logins:
    """The steps for cookies that the spider set by hand."""
    return {f"cookie {name}": digest(value) for name, value in cookies.items()}


def asks_to_log_in(answer: Response) -> bool:
    """Whether the answer is a login form, or a redirect to one."""
    if answer.is_redirect:
        return bool(re.search(_LOGIN_WORD, answer.headers.get("location", "")))
    return bool(re.search(_PASSWORD_INPUT, answer.body))
