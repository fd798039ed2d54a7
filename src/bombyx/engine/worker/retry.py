"""The one retry policy, for pages, `fetch`, downloads and robots.txt.

Middlewares and callbacks say what is worth another try, by raising `Retry`. This says whether there is
one left, and how long to wait for it.
"""

import random
import time
from contextlib import suppress

from bombyx.base.errors import HttpError, Retry
from bombyx.base.headers import Headers, http_date
from bombyx.engine.messages import NextTry
from bombyx.engine.worker.attempt import Attempt
from bombyx.http.request import Request

MAX_RETRY_AFTER = 24 * 3600.0
_MAX_EXCUSES = 12


class Replace(Retry):
    """A middleware returned a request to try in place of this one."""

    def __init__(self, request: Request) -> None:
        super().__init__("a middleware asked for another try", request.take_retry_delay_secs())
        self.request = request


class Again(Retry):
    """The session's login was not in force. The request goes again at once, and that is no retry."""


def next_try(retry: Retry, attempt: Attempt, retries: int) -> NextTry:
    """Raises the HttpError that the request ends in, if it has used up its `retries`."""
    tries, excused, cause = attempt.tries, attempt.excused, retry.__cause__
    if isinstance(retry, Again):
        return NextTry(0, tries, excused)
    is_ration = attempt.trail.rationed and getattr(cause, "status", None) in (429, 503)
    counted = retry.counted and not (is_ration and retries > 0 and excused < _MAX_EXCUSES)
    if counted and tries >= retries:
        after = f" (tried {tries + excused + 1} times)" if tries + excused else ""
        if isinstance(cause, HttpError) and not retry.reason:
            raise HttpError(
                f"{cause}{after}", cause.reason, transient=True, response=cause.response
            ) from None
        raise HttpError(f"{retry.reason or 'the answer was refused with Retry'}{after}", "retry") from None
    delay = retry.delay
    if delay is None and attempt.request is not None:
        delay = attempt.request.take_retry_delay_secs()
    return NextTry(
        _backoff(tries + excused) if delay is None else delay, tries + counted, excused + (not counted)
    )


def _backoff(retries_so_far: int) -> float:
    return float(min(0.5 * 2 ** min(retries_so_far, 10), 60) * random.uniform(0.5, 1))


def retry_after(headers: Headers) -> float:
    """The seconds that the server asks for, or 0 if it does not say."""
    if not (values := headers.get_all("retry-after")):
        return 0
    seconds = -1.0
    if (until := http_date(values[0])) is not None:  # it is measured on the server's own clock
        seconds = until - (http_date(headers.get("date", "")) or time.time())
    else:
        with suppress(ValueError):
            seconds = float(values[0])
    return min(seconds, MAX_RETRY_AFTER) if seconds >= 0 else _backoff(1)
