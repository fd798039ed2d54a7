"""Telling a list that has ended from one whose next rows were refused."""

import re
from typing import NamedTuple

from bombyx.base.errors import HttpError
from bombyx.base.secrets import redact
from bombyx.http.response import HtmlResponse

_REFUSING = frozenset({401, 403, 429})
"""With 5xx. A 400 or a 404 is how some APIs say that there is no further page."""


def _endpoint(url: str) -> str:
    """What the requests for one list's pages have in common."""
    return re.sub(r"(?<=/)\d+\b(?![.:]\d)", "", url.partition("?")[0])


class _Failure(NamedTuple):
    url: str
    error: HttpError
    is_home: bool


class Refusals:
    """Owns the calls of a page's scripts that failed after a click or scroll, and have not worked since.

    Many pages make calls that always fail, such as one that asks who is logged in. So a failure counts only
    where its endpoint has worked for this page, or where clicks have got nothing else from the page's own site.
    """

    def __init__(self) -> None:
        self._worked: set[str] = set()
        self._failed: dict[int, _Failure] = {}
        """By the identity of the request."""
        self._has_stepped = self._home_has_served = False

    def begin_step(self) -> None:
        """A click or scroll is coming."""
        self._has_stepped = True

    def hear(self, identity: int, url: str, result: HtmlResponse | HttpError, is_home: bool) -> None:
        """Note how a call has ended. `is_home` says that it went to the page's own site."""
        if isinstance(result, HttpError) or result.status >= 500 or result.status in _REFUSING:
            if self._has_stepped:
                error = result if isinstance(result, HttpError) else result.status_error()
                self._failed[identity] = _Failure(url, error, is_home)
            return
        self._failed.pop(identity, None)
        if result.status_ok:
            self._worked.add(_endpoint(url))
            self._home_has_served |= is_home and self._has_stepped

    def check(self, click_was_vain: bool = False) -> None:
        """Raise if rows may be missing for a call that failed."""
        for url, error, is_home in reversed(self._failed.values()):
            if _endpoint(url) in self._worked or (click_was_vain and is_home and not self._home_has_served):
                message = f"the list is cut short, as the page could not load {redact(url)[:200]}: {error}"
                raise HttpError(message, error.reason, response=error.response)
