"""Which stored answer a hop may be given, and which answers are stored."""

import hashlib
import re
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import NamedTuple

import msgspec

from bombyx.base import urls
from bombyx.base.errors import HttpError
from bombyx.base.headers import Headers
from bombyx.config import RunConfig
from bombyx.http import gates
from bombyx.http.response import HtmlResponse
from bombyx.net.cache import users, validation
from bombyx.net.cache.file import UNKNOWN, Entry, File, Row
from bombyx.net.cache.users import FORM, Form, Steps
from bombyx.net.cookies import parse_header, site_of
from bombyx.net.http import given_agent
from bombyx.net.transport import Hop

# These differ from run to run for the same page, so they count only where the answer's Vary names them.
_INCIDENTAL = frozenset({"cookie", "referer", "user-agent"})
_SAFE = ("GET", "HEAD", "OPTIONS")
_ROBOTS_SECONDS = 24 * 3600


class Answer(NamedTuple):
    """What became of a hop."""

    response: HtmlResponse
    rows: list[Row]
    """For `Cache.store`, unless someone refuses the answer."""
    step: Steps
    """What the exchange has added to who its session is."""


class _Stored(NamedTuple):
    """An earlier run's answer to the same request, for the same user."""

    response: HtmlResponse
    is_match: bool
    """False if its Vary is "*", or names a Cookie or Referer that has changed since."""
    is_fresh: bool


def _key(*parts: object) -> bytes:
    return hashlib.sha256(msgspec.msgpack.encode(parts)).digest()


def _digest(steps: Steps) -> str:
    return users.digest(sorted(steps.items())) if steps else ""


class _Asking:
    """One hop, and who makes it.

    Its answer is stored under three digests: `key` is of the request, `user` of the session's logins, and
    `forms` of the forms that may have been logins.
    """

    def __init__(self, hop: Hop, shared: dict[str, str], steps: Steps, in_hook: bool) -> None:
        self.hop, self.in_hook, self.is_robots = hop, in_hook, hop.url.endswith("/robots.txt")
        self.steps = steps = {} if self.is_robots else steps
        headers = sorted(pair for pair in {**shared, **hop.headers}.items() if pair[0] not in _INCIDENTAL)
        self.key = _key(
            hop.method, urls.respelled(hop.url_with_password()), hop.body, hop.request.session, headers
        )
        is_bare = hop.method in _SAFE and not (in_hook or "?" in hop.url or hop.request.headers.pairs)
        self.form = form = None if is_bare else Form(hop)
        own = FORM + form.name if form else ""  # a form's answer does not depend on its earlier values
        self.user = _digest({name: who for name, who in steps.items() if name[0] != FORM})
        self.forms = _digest({name: who for name, who in steps.items() if name[0] == FORM and name != own})

    def step(self, answer: HtmlResponse) -> Steps:
        """What this answer would add to who the session is."""
        return users.step_of(self.hop, self.form, answer, self.in_hook, self.steps) if self.form else {}

    def login_key(self) -> bytes:
        """A second key for a login, which holds whatever CSRF token its form had."""
        hop, form = self.hop, self.form
        return _key(urls.origin_of(hop.url), hop.request.session, (form.name, form.who)) if form else b""

    def site(self) -> str:
        return site_of(urls.hostname_of(self.hop.url))


class Cache:
    """One process's use of the cache. `began` is the time at which this run started."""

    def __init__(self, path: Path, config: RunConfig, began: float) -> None:
        self._file = File(path, create=not config.offline)
        self.close, self.store = self._file.close, self._file.store
        self._config, self._began = config, began
        self._headers = Headers(config.headers).lowered()
        self._agent = given_agent(config)

    async def answer(
        self, hop: Hop, send: Callable[[], Awaitable[HtmlResponse]], steps: Steps, in_hook: bool, live: bool
    ) -> Answer:
        """The stored answer for the user that these `steps` make, or else what `send` brings.

        Offline, a miss raises. Online, only what an earlier run stored is used.

        Args:
            in_hook: Whether the spider's `login` hook makes this request.
            live: Ask the site whatever is stored, as on a retry.
        """
        asking = _Asking(hop, self._headers, steps, in_hook)
        if self._config.offline:
            return self._recorded(asking)
        stored = None if live or in_hook or hop.save_to or self._config.retry_failed else self._stored(asking)
        if stored and stored.is_match and stored.is_fresh:
            answer = _with_live_cookies(stored.response, hop) if asking.steps else stored.response
            return Answer(answer, [], asking.step(answer))
        asked = validation.validators(hop, stored.response, stored.is_match) if stored else {}
        hop.headers |= asked
        answer = await send()
        if stored and asked and answer.status == 304:
            answer = validation.freshened(stored.response, answer)
        step = asking.step(answer)
        if step and not in_hook:
            self._file.note_login(asking.site())
        if hop.method not in _SAFE and answer.status < 400:
            self._file.note_change(hop.url, time.time())
        return Answer(answer, self._rows(asking, answer, step), step if answer.status < 400 else {})

    def _variant(self, asking: _Asking, headers: Headers) -> tuple[str, str]:
        """The `variant` and `context` of an `Entry`, for an answer with these headers. They follow from its Vary."""
        hop, varies = asking.hop, validation.listed(headers, "vary") - {"accept-encoding"}
        client: list[str | None] = []
        own: list[object] = []
        if "user-agent" in varies:
            client, own = [self._agent, self._config.impersonate], [hop.headers.get("user-agent")]
        elif varies - _INCIDENTAL:  # such as Accept, which `impersonate` sets and the key does not have
            client = [self._config.impersonate]
        if hop.method != hop.request.method:  # many a search answers each POST with a redirect to one URL
            own += [hop.request.url, hop.request.payload()[0]]
        # For a user, the login stands for the cookies, which are new on every run.
        passing = sorted(varies & ({"referer"} if asking.user else {"referer", "cookie"}))
        context = [sorted(hop.headers.get(name, "").split("; ")) for name in passing]
        digests = [users.digest(each) if any(each) else "" for each in (client, own, context)]
        return " ".join(digests[:2]), digests[2]

    def _response(self, hop: Hop, entry: Entry) -> HtmlResponse | None:
        body = self._file.body(entry)
        return (
            None if body is None else HtmlResponse(hop.url, entry.status, _headers(entry), body, hop.request)
        )

    def _recorded(self, asking: _Asking) -> Answer:
        """The closest answer of this user and these settings. Cookies and the order of forms may have differed."""
        hop, logins = asking.hop, self._file.entries(asking.login_key()) if asking.form else []
        # Format 2 counted some forms among the logins, and so stored their pages under this user.
        whole = _digest({name.removeprefix(FORM): who for name, who in asking.steps.items()})
        ranked = []
        for entry in self._file.entries(asking.key):
            variant = self._variant(asking, _headers(entry))[0]
            is_client = entry.variant == UNKNOWN or entry.variant.split(" ")[0] == variant.split(" ")[0]
            if is_client and entry.user in (asking.user, whole, UNKNOWN):
                is_exact = (entry.user, entry.forms) in ((asking.user, asking.forms), (whole, ""))
                ranked.append(((is_exact, entry.user != UNKNOWN, entry.variant == variant), entry))
        best = max(ranked, key=lambda pair: pair[0])[1] if ranked else next(iter(logins), None)
        if best is None or hop.save_to or (response := self._response(hop, best)) is None:
            raise HttpError(
                "this request is not in the cache, and the crawl is offline", "offline", sent=False
            )
        step = asking.step(response)
        if logins and asking.form and not step:  # format 2 took it for a login, so its pages depend on it
            step = {FORM + asking.form.name: asking.form.who}
        return Answer(response, [], step if response.status < 400 else {})

    def _stored(self, asking: _Asking) -> _Stored | None:
        """The answer that may be used or revalidated online, if any."""
        hop = asking.hop
        entry = next((each for each in self._file.entries(asking.key) if self._fits(asking, each)), None)
        if entry is None or entry.stored >= self._began or (entry.status >= 400 and not asking.is_robots):
            return None
        answer, max_age = self._response(hop, entry), self._config.cache_max_age
        if answer is None or _is_gate(answer):
            return None
        if not asking.is_robots and self._needs_a_live_session(asking, answer):
            return None
        if hop.method in _SAFE and self._file.has_changed(hop.url, self._began):
            return None
        age = time.time() - entry.stored
        is_stale = (max_age is not None and age > max_age) or (asking.is_robots and age > _ROBOTS_SECONDS)
        is_match = "*" not in validation.listed(answer.headers, "vary") and (
            entry.variant == UNKNOWN or entry.context == self._variant(asking, answer.headers)[1]
        )
        return _Stored(answer, is_match, not is_stale)

    def _fits(self, asking: _Asking, entry: Entry) -> bool:
        if ("" if entry.user == UNKNOWN else entry.user, entry.forms) != (asking.user, asking.forms):
            return False
        return entry.variant in (UNKNOWN, self._variant(asking, _headers(entry))[0])

    def _needs_a_live_session(self, asking: _Asking, answer: HtmlResponse) -> bool:
        """Whether to replay this could leave the session unknown to the site, when a later page must be fetched.

        That is so for a login, for the pages before one, which give it a token, and for a page that adds a cookie.
        """
        hop, form = asking.hop, asking.form
        if form and FORM + form.name in asking.steps:
            return False  # it has been sent for real in this job
        if asking.step(answer) or (form and form.has_password and hop.method not in _SAFE):
            return True
        if not asking.steps and self._file.has_login(asking.site()):
            return True
        return users.changed_cookies(hop, answer, only_new=True) and bool(
            asking.steps or re.search(rb"(?i)type\s*=\s*[\"']?password", answer.body)
        )

    def _rows(self, asking: _Asking, answer: HtmlResponse, step: Steps) -> list[Row]:
        """What to store for this answer. A 404 is kept so that an offline run sees the same dead links."""
        hop = asking.hop
        settled = answer.status in (404, 410) or (answer.status < 429 and asking.is_robots)
        if hop.save_to or answer.status == 304 or (answer.status >= 400 and not settled):
            return []
        headers = _with_cookies(answer.headers, hop.set_cookies) if hop.set_cookies else answer.headers
        variant = self._variant(asking, headers)
        content = (time.time(), answer.status, msgspec.msgpack.encode(headers.pairs), answer.body)
        rows: list[Row] = [(asking.key, asking.user, asking.forms, *variant, *content)]
        if asking.form and asking.form.name in step:
            rows.append((asking.login_key(), "", "", "", "", *content))
        return rows


def _is_gate(answer: HtmlResponse) -> bool:
    """Whether it stood in the page's place. The site may serve the page by now, so it is replayed only offline."""
    if answer.is_redirect:
        return bool(gates.redirect_gate(answer.url, answer.urljoin(answer.headers.get("location", "")), None))
    return bool(gates.bot_check(answer))


def _headers(entry: Entry) -> Headers:
    headers = Headers()
    headers.pairs = msgspec.msgpack.decode(entry.headers, type=list[tuple[str, str]])
    return headers


def _with_cookies(headers: Headers, lines: list[str]) -> Headers:
    kept = [pair for pair in headers.pairs if pair[0].lower() != "set-cookie"]
    return Headers(kept + [("set-cookie", line) for line in lines])


def _with_live_cookies(answer: HtmlResponse, hop: Hop) -> HtmlResponse:
    """An answer of an earlier run, which must not put that run's dead cookies in the jar or the browser."""
    hop.set_cookies = []
    if lines := answer.headers.get_all("set-cookie"):
        live = parse_header(hop.headers.get("cookie", ""))

        def renewed(pair: re.Match[str]) -> str:
            return f"{pair[1]}={live.get(pair[1].strip(), pair[2])}"

        answer.headers = _with_cookies(
            answer.headers, [re.sub(r"^([^=;]*)=([^;]+)", renewed, each) for each in lines]
        )
    return answer
