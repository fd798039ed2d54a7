"""Telling the answers that a wall could have given from those that only a working site gives."""

import re

from bombyx.base import urls
from bombyx.base.errors import HttpError, Retry
from bombyx.engine.messages import Symptom
from bombyx.engine.worker.attempt import Attempt
from bombyx.http.link_rules import site_of

_LOGIN_PAGE = re.compile(r"log-?[io]n|sign[-_]?in|auth|\bsso\b", re.I)
_NO_ANSWER = frozenset(
    {"timeout", "connect", "dns", "tls", "dropped", "goaway", "cut_body", "protocol", "proxy", "tunnel"}
    | {"redirect_loop", "robots_unavailable", "wall"}
)
_NOT_ACTED_ON = frozenset({401, 403, 404, 408, 410, 425, 429, 503})


def place_of(url: str) -> str:
    """The page that a URL names, whatever its query, scheme, "www.", case or closing slash."""
    return (site_of(url) + urls.path_of(url)).rstrip("/").lower()


def _leads_to_login(url: str, target: str) -> bool:
    """Whether a redirect from `url` looks like a demand to log in."""
    return bool(_LOGIN_PAGE.search(target)) and not _LOGIN_PAGE.search(url)


def symptom_of(
    url: str, attempt: Attempt, error: BaseException | None, is_own: bool = True
) -> Symptom | None:
    """What the site did with the request for `url`, if a wall might do the same.

    A request that the server may have acted on has none, since it must not be sent again. Unless `is_own`,
    the error is that of something which the callback fetched. So it may be once a browser has had the page.
    """
    may_repeat = attempt.request is None or attempt.request.idempotent
    cause = error.__cause__ if isinstance(error, Retry) else error
    is_own = is_own and not attempt.was_rendered
    if isinstance(cause, HttpError) and (status := cause.status):
        if may_repeat or (is_own and status in _NOT_ACTED_ON and not attempt.moved_to):
            return Symptom(
                f"answers {status}", is_outage=status >= 500 or status in (408, 429), is_own=is_own
            )
    elif isinstance(cause, HttpError) and cause.reason in _NO_ANSWER:
        if may_repeat or (is_own and not cause.sent):
            return Symptom(
                f"gives no page ({cause.reason})", is_outage=cause.reason != "redirect_loop", is_own=is_own
            )
    elif attempt.moved_to and attempt.asked_site and not isinstance(error, Retry):
        target = attempt.moved_to.partition("?")[0]
        asks_for_login = _leads_to_login(url, attempt.moved_to)
        if asks_for_login or (may_repeat and place_of(target) != place_of(url)):
            return Symptom(f"redirects to {target}", attempt.moved_to, asks_for_login=asks_for_login)
    return None
