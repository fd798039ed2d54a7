"""Asking again for a page that gave something, with no retry, no cache and no callback."""

from functools import partial
from typing import Any

from bombyx.base.calls import call, is_interruption
from bombyx.base.errors import SpiderError
from bombyx.engine.messages import Symptom
from bombyx.engine.worker.attempt import Attempt, Terms
from bombyx.engine.worker.fetcher import Fetcher
from bombyx.engine.worker.symptoms import gate_in, named, symptom_of
from bombyx.http.request import Request
from bombyx.job.entries import Entry
from bombyx.spiders.context import current_fetch


async def ask_witness(
    fetcher: Fetcher, entry: Entry, live: list[Any] | None = None, **changes: Any
) -> tuple[Symptom, int]:
    """What the site does with this request now, and the token of its permit. A page's sort is "page"."""
    try:
        request = fetcher.codec.request(entry, live)
    except SpiderError:  # it held objects that were never stored, and they are no part of the asking
        request = Request(entry.url, session=entry.recipe.session)
    attempt = Attempt(Terms("probe", ungated=True))
    current_fetch.set(partial(fetcher.fetch, "link", attempt))
    try:
        render = bool(request.render and not request.render.actions)  # no click is made twice
        response = await fetcher.attempt(request.replace(render=render, **changes), attempt)
        if fetcher.logged_out and await call(fetcher.logged_out, response):
            return Symptom("gate", "shows the page for those who are logged out"), 0
        if gate := gate_in(entry.url, attempt, response):
            raise gate
        if not (response.status_ok or attempt.trail.moved_to):
            raise response.status_error()
        symptom = symptom_of(entry.url, attempt, response)
    except BaseException as error:
        if is_interruption(error):
            raise
        cause = named(error, entry.url, attempt)
        symptom = symptom_of(entry.url, attempt, None, cause) or Symptom("status", f"gives no page ({error})")
    assert symptom is not None
    return symptom, attempt.trail.sent or 2**62  # a middleware's own answer is as new as can be
