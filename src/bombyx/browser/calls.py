"""Telling a page that has all its data from one whose scripts were refused some.

Many pages make calls that always fail, such as one that asks who is logged in, and adverts fail all the time.
So what counts is mostly a failure of an endpoint that has worked, for this page or for another.
"""

import re
from typing import NamedTuple

from bombyx.base import urls
from bombyx.base.errors import HttpError
from bombyx.base.secrets import redact
from bombyx.http.response import HtmlResponse

_REFUSING = frozenset({401, 403, 429})
"""With 5xx. A 400 or a 404 is how some APIs say that there is no further page."""
_WORD = re.compile(r"[\w%-]+")
_MAX_ENDPOINTS = 10_000


class FailedCall(NamedTuple):
    """A call that failed."""

    url: str
    endpoint: str
    cause: HttpError
    is_home: bool
    """Whether it went to the page's own site."""

    def error(self, advice: str = "") -> HttpError:
        """What the page fails with."""
        message = f"rows may be missing, as the page could not load {redact(self.url)[:200]}: {self.cause}"
        return HttpError(message + advice, self.cause.reason, response=self.cause.response)


class Calls:
    """Owns what is known of the calls that one page's scripts have made with `fetch` and XMLHttpRequest."""

    def __init__(self, url: str) -> None:
        self._own_words = set(_WORD.findall(url))
        self._worked: dict[str, bool] = {}
        """Each endpoint that has answered, and whether it is on the page's own site."""
        self._at_load: dict[int, FailedCall] = {}
        self._in_steps: dict[int, FailedCall] = {}
        """Failed calls by identity: before any click or scroll, and after. The latter go once they have worked."""
        self._has_stepped = self._home_serves_steps = False

    def _endpoint(self, url: str) -> str:
        """The URL without what names one item or one page of a list: its query, numbers and the page's slug."""

        def masked(word: re.Match[str]) -> str:
            return "*" if word[0] in self._own_words or re.search(r"\d", word[0]) else word[0]

        return urls.origin_of(url) + _WORD.sub(masked, urls.path_of(url))[:200]

    def begin_step(self) -> None:
        """A click or scroll is coming."""
        self._has_stepped = True

    def hear(self, identity: int, url: str, result: HtmlResponse | HttpError, is_home: bool) -> None:
        """Note how a call has ended. `is_home` says that it went to the page's own site."""
        endpoint = self._endpoint(url)
        if isinstance(result, HttpError) or result.status >= 500 or result.status in _REFUSING:
            cause = result if isinstance(result, HttpError) else result.status_error()
            failed = self._in_steps if self._has_stepped else self._at_load
            failed[identity] = FailedCall(url, endpoint, cause, is_home)
            return
        self._in_steps.pop(identity, None)
        if result.status_ok:
            self._worked[endpoint] = is_home
            self._home_serves_steps |= is_home and self._has_stepped

    def check_list(self, click_was_vain: bool = False) -> None:
        """Raise if a list has ended because its next rows were refused."""
        for call in reversed(self._in_steps.values()):
            if call.endpoint in self._worked:
                is_to_blame = call.is_home or not self._home_serves_steps
            else:
                is_to_blame = click_was_vain and call.is_home and not self._home_serves_steps
            if is_to_blame:
                raise call.error()

    @property
    def working(self) -> list[str]:
        """The endpoints of the page's own site that have answered it."""
        return [endpoint for endpoint, is_home in self._worked.items() if is_home]

    @property
    def refused(self) -> list[FailedCall]:
        """A call to each endpoint of the page's own site that has only failed."""
        failed = {each.endpoint: each for each in (*self._at_load.values(), *self._in_steps.values())}
        return [each for each in failed.values() if each.is_home and each.endpoint not in self._worked]


class Endpoints:
    """Owns what the pages of one process have shown of their sites' endpoints, session by session."""

    def __init__(self) -> None:
        self._is_needed: dict[tuple[str | None, str], bool] = {}
        """True for one that has answered. False for one that never has, and that a page with rows did without."""

    def learn(self, session: str | None, calls: Calls, has_rows: bool) -> None:
        """Take note of a page's calls."""
        if len(self._is_needed) > _MAX_ENDPOINTS:
            self._is_needed.clear()
        self._is_needed |= {(session, endpoint): True for endpoint in calls.working}
        for call in calls.refused if has_rows else ():
            self._is_needed.setdefault((session, call.endpoint), False)

    def to_blame(self, session: str | None, calls: Calls, if_unknown: bool) -> FailedCall | None:
        """The refused call for want of which a page has no rows, if any."""
        refused = reversed(calls.refused)
        return next(
            (call for call in refused if self._is_needed.get((session, call.endpoint), if_unknown)), None
        )
