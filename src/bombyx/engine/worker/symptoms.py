"""What a worker can say of an answer that gave nothing. Whether the site withheld it is the coordinator's to judge."""

import re
from typing import Any

import msgspec

from bombyx import meta_keys
from bombyx.base import urls
from bombyx.base.errors import HttpError, Retry
from bombyx.engine.messages import Symptom
from bombyx.engine.worker.attempt import Attempt
from bombyx.http import gates
from bombyx.http.response import HtmlResponse

_NO_ANSWER = frozenset(
    {"timeout", "connect", "dns", "tls", "dropped", "goaway", "cut_body", "protocol", "proxy", "tunnel"}
    | {"robots_unavailable"}
)
_EMPTY_VALUE = re.compile(rb':(?:null|""|\[\]|\{\})')
_NOT_ACTED_ON = frozenset({401, 403, 404, 408, 410, 425, 429, 503})
_ADVICE = {
    "gate": "Log in or accept it: see --cookies, or give the spider login()",
    "bot_check": "Bombyx solves none. Ask the site for access or an API, go more slowly with --delay, "
    "or pass the check in your own browser and give its cookies with --cookies",
}


def moved_to(url: str, attempt: Attempt) -> str:
    """Where the site sent this URL, unless that is only another spelling of it."""
    target = attempt.trail.moved_to
    return target if target and urls.place_of(target) != urls.place_of(url) else ""


def gate_in(url: str, attempt: Attempt, response: HtmlResponse | None) -> HttpError | None:
    """The error for an answer to `url` that is a gate. With no `response`, the redirect was not followed."""
    gate = response and gates.bot_check(response)
    if not gate and attempt.trail.moved_to and (target := moved_to(url, attempt)):
        gate = gates.redirect_gate(url, target, response)
    if not gate or (attempt.request and attempt.request.meta.get(meta_keys.ALLOW_GATE)):
        return None
    reason = "bot_check" if gate.is_bot_check else "gate"
    return HttpError(f"the site {gate.what}. {_ADVICE[reason]}", reason, response=response)


def named(error: BaseException, url: str, attempt: Attempt) -> BaseException:
    """The error, or a better one if the answer that it is about is a bot check."""
    if (
        isinstance(error, HttpError)
        and error.reason.startswith("http_")
        and type(error.response) is HtmlResponse
    ):
        gate = gate_in(url, attempt, error.response)
        return gate if gate and gate.reason == "bot_check" else error
    return error


def is_filled(rows: bytes, response: HtmlResponse) -> bool:
    """Whether a page's only row has no empty field, or took anything from it: a URL or a label is there anyway."""
    if len(rows) > 2000 or (len(rows) > len(b"null\n") and not _EMPTY_VALUE.search(rows)):
        return True
    return _is_taken(msgspec.json.decode(rows), response)


def _is_taken(value: Any, response: HtmlResponse) -> bool:
    if type(value) is dict:
        return any(_is_taken(member, response) for member in value.values())
    if type(value) is not str:
        return bool(value and gates.size_of(response))
    word = "" if value in (response.url, response.request.url) else value.partition(" ")[0]
    return bool(word) and (not word.isascii() or response.body.find(word.encode()) >= 0)


def symptom_of(
    url: str, attempt: Attempt, response: HtmlResponse | None, error: BaseException | None = None
) -> Symptom | None:
    """What the site did with the request for `url`, or None if the site is not the cause.

    `response` is the answer, if it got as far as the callback, and `error` is what was raised.
    """
    request, trail, target = attempt.request, attempt.trail, moved_to(url, attempt)
    cause = error.__cause__ if isinstance(error, Retry) else error
    reason, status = (cause.reason, cause.status) if isinstance(cause, HttpError) else ("", None)
    is_declined = False
    if reason in _ADVICE:
        symptom = Symptom("gate", str(cause).removeprefix("the site ").partition(". ")[0], target="a gate")
        # A POST that was acted on may lead to a page that a gate stands in for.
        is_declined = trail.hops <= 1 + bool(target and gates.names_a_gate(url, target))
    elif response is not None and reason and reason not in ("not_json", "soft_404"):
        return None  # it is about something that the callback fetched, which has been judged by itself
    elif status:
        symptom = Symptom(
            "outage" if status >= 500 or status in (408, 429) else "status", f"answers {status}"
        )
        is_declined = status in _NOT_ACTED_ON and trail.hops == 1 and response is None
    elif reason in _NO_ANSWER or reason == "redirect_loop":
        symptom = Symptom("outage" if reason in _NO_ANSWER else "status", f"gives no page ({reason})")
        is_declined = isinstance(cause, HttpError) and not cause.sent
    elif target:
        symptom = Symptom.of_redirect(target)
    elif response is not None:
        symptom = Symptom(
            "page", "gives pages with nothing on them", gates.size_of(response), gates.title_of(response)
        )
    elif isinstance(error, Retry) and trail.sent:
        symptom = Symptom("status", "gives pages that a middleware refuses")
    else:
        return None
    symptom.hops = trail.hops
    symptom.may_repeat = (
        request is None or request.idempotent or is_declined
    ) and not attempt.errands.has_acted
    if symptom.sort == "page" and request is not None:
        symptom.may_look = request.idempotent and not attempt.rendered
    return symptom
