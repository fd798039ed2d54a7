"""Whose pages these are, so that one cache can serve several users.

Cookies cannot say, since a site gives the same user new ones on every run. What stays the same is what the
user supplied: the fields that were sent to log in, and cookies that were set by hand.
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

Steps = dict[str, str]
"""Who a session is on one site: for each form or cookie, a digest of what was supplied."""

FORM = "?"
"""Starts the name of a step that is no login for certain, but a form whose answer changed a cookie."""

_MAX_BODY = 256 * 1024
_MAX_STEPS = 100
# Stored digests depend on these patterns. A token that they miss makes a new user, which costs only requests.
_PASSWORD = re.compile(r"(?i)pass(?:w|phrase|code)|pwd|secret|(?<![a-z])(?:pass|pw|pin)(?![a-z])")
_TOKEN = re.compile(
    r"(?i)[cx]srf|nonce|authenticity|verification|captcha|sectok|form_?(?:key|build)|^__|^_token$|logintoken"
)
_TOKEN_BESIDE_PASSWORD = re.compile(r"(?i)token|time|otp|state|execution|session|^(?:lt|ts)$")
_USER = re.compile(r"(?i)user|e-?mail|account|log[_-]?[io]n|sign[_-]?[io]n")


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
        return fields + re.findall(r'; name="([^"]*)"\r\n\r\n([^\r]*)', text)
    return fields + (parse_qsl(text, encoding="latin-1") or [("", text)])


class Form:
    """What one hop supplies, less the tokens that differ each time a form is loaded."""

    def __init__(self, hop: Hop) -> None:
        kept = sorted(field for field in _fields(hop) if not _TOKEN.search(field[0]))
        self.has_password = any(_PASSWORD.search(name) for name, _ in kept)
        self.has_secret = self.has_password or any(is_secret(name) for name, _ in kept)
        if self.has_password:
            kept = [field for field in kept if not _is_token(field[0])]
        self.name, self.who = digest([urls.path_of(hop.url), [name for name, _ in kept]]), digest(kept)


def _is_token(name: str) -> bool:
    return bool(_TOKEN_BESIDE_PASSWORD.search(name)) and not (_PASSWORD.search(name) or _USER.search(name))


def changed_cookies(hop: Hop, answer: Response, only_new: bool = False) -> bool:
    """Whether the answer gives a cookie that the hop did not have, or had with another value."""
    if "set-cookie" not in answer.headers:
        return False
    sent = parse_header(hop.headers.get("cookie", ""))
    return any(
        value not in ("", '""', "deleted", sent.get(name)) and not (only_new and name in sent)
        for name, value in answer.cookies.items()
    )


def step_of(hop: Hop, form: Form, answer: Response, in_hook: bool, known: Steps) -> Steps:
    """What this exchange adds to who its session is, if anything. `in_hook` says that `login` made the request."""
    is_get = hop.method in ("GET", "HEAD")
    changed = changed_cookies(hop, answer, only_new=is_get and not in_hook)
    if in_hook:
        is_login = changed or form.has_password or not is_get
    elif is_get:
        is_login = changed and form.has_password
    else:
        is_login = (
            (changed or "cookie" in hop.headers) if form.has_password else changed and answer.is_redirect
        )
    if is_login:
        return {form.name: form.who}
    may_be = FORM + form.name in known or (changed and (form.has_secret or not is_get))
    return {FORM + form.name: form.who} if may_be else {}


def given_cookies(cookies: Mapping[str, str]) -> Steps:
    """The steps for cookies that the spider set by hand."""
    return {f"cookie {name}": digest(value) for name, value in cookies.items()}


def joined(known: Steps, new: Steps) -> Steps:
    """Both. A form that is sent with ever other values is a search or a pager, so its values stop counting."""
    steps = known | {
        name: "" if name.startswith(FORM) and known.get(name, who) != who else who
        for name, who in new.items()
    }
    kept = list(steps.items())
    del kept[_MAX_STEPS:-1]  # the first steps say who it is, and the last what it just did
    return dict(kept)
