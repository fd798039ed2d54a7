"""The keys by which requests are told apart. Jobs store them, so a change here is a new job format."""

import hashlib
from typing import Any

import msgspec

from bombyx.base import urls
from bombyx.http.request import Request
from bombyx.job.entries import Recipe

_OWN = "key "


def variant(request: Request, session: str | None, render: dict[str, Any] | None) -> str:
    """What tells a request from others for the same URL: nothing for a plain GET, else a digest.

    For a request with a `key` of its own, it is the whole dedupe key. `render` is as the recipe stores it.
    """
    if request.key is not None:
        return f"{_OWN}{request.key!a}"
    body = request.payload()[0]
    if request.method == "GET" and body is None and session is None and not request.render:
        return ""
    if request.json is not None:
        body = msgspec.json.encode(msgspec.json.decode(body or b""), order="sorted")
    route = urls.route_of(request.url)[1:]  # to a script, #/a and #/b are two pages, and #/ is the first
    view = render and [render, "" if route in ("/", "!/") else route]
    identity = msgspec.msgpack.encode([request.method, body, session, view], enc_hook=repr)
    return " " + hashlib.blake2b(identity, digest_size=16).hexdigest()


def dedupe_keys(targets: list[str], recipe: Recipe) -> list[str]:
    """The dedupe key of a request with this recipe, for each of these normalized URLs."""
    if recipe.variant.startswith(_OWN):
        return [recipe.variant] * len(targets)
    keys = urls.canonical_if_other(targets) or targets
    return [key + recipe.variant for key in keys] if recipe.variant else keys


def landing_key(url: str, recipe: Recipe) -> str:
    """The key under which a callback's having had a page is kept, or "" if it may have it twice."""
    is_once = recipe.is_get and not recipe.dont_filter
    return f"{dedupe_keys([url], recipe)[0]} {recipe.callback}" if is_once else ""
