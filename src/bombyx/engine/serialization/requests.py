"""Requests to recipes and back. A request is copied at its yield, the same way in every mode."""

import dataclasses
from typing import Any

from bombyx import meta_keys
from bombyx.base import urls
from bombyx.base.errors import SpiderError
from bombyx.engine.keys import variant
from bombyx.engine.messages import Batch
from bombyx.engine.serialization import values
from bombyx.engine.serialization.names import Names
from bombyx.http.links import BARE_LINK
from bombyx.http.render import Render
from bombyx.http.request import Request
from bombyx.http.steering import AS_USUAL
from bombyx.job.entries import Entry, Recipe
from bombyx.spiders.spider import Spider

_PLAIN_FIELDS = ("params", "meta", "cb_kwargs", "cookies")


class Codec:
    """Owns the names of one spider's callbacks. With `allow_live`, what cannot be stored is held in memory."""

    def __init__(self, spider: Spider, allow_live: bool) -> None:
        self._names = Names(spider)
        self.find, self._allow_live = self._names.find, allow_live

    def recipe(self, request: Request) -> tuple[Recipe, list[Any] | None]:
        """The recipe, and the objects that it refers to but cannot hold."""
        # To ask an ordinary link for its headers, meta and so on would make each of them, only to find it empty.
        fields = {} if vars(request).keys() <= BARE_LINK else self._fields(request)
        callback = "" if request.callback is None else self._name(request.callback, "callback", fields)
        errback = "" if request.errback is None else self._name(request.errback, "errback", fields)
        stored, live = self._stored(fields) if fields else (b"", None)
        if type(request.priority) is not int or abs(request.priority) >= 2**62:
            raise SpiderError(f"a request's priority is a whole number, not {request.priority!r}.")
        proxy = request.proxy if "meta" in fields else None
        if proxy is not None and not isinstance(proxy, str):
            raise SpiderError(f"a request's proxy is a URL, not a {type(proxy).__name__}.")
        session = None if request.session is None else str(request.session)
        how = (request.method == "GET", bool(request.dont_filter), request.priority, session, proxy)
        callback = "" if callback == "parse" else callback
        key = variant(request, session, fields.get("render"))
        steering = request.steered if "meta" in fields else request.steering or AS_USUAL
        origin = (request.referer, request.referrer_policy)
        return Recipe(
            stored, callback, errback, key, *how, *origin, steering.ignores_robots, steering.label
        ), live

    def _stored(self, fields: dict[str, Any]) -> tuple[bytes, list[Any] | None]:
        live: list[Any] = []

        def keep_live(value: Any) -> int:
            if not self._allow_live:
                what = getattr(value, "__qualname__", None) or f"a {type(value).__name__}"
                raise SpiderError(
                    f"{what} cannot be stored in a job or sent to a worker. Make the callback a method of "
                    "the spider or a top-level function, and pass it plain values in cb_kwargs."
                )
            live.append(value)
            return len(live) - 1

        return values.encode(fields, self._names, keep_live), live or None

    def _name(self, function: Any, role: str, fields: dict[str, Any]) -> str:
        if not callable(function):
            raise SpiderError(f"a request's {role} must be callable, such as self.parse, not {function!r}.")
        if name := self._names.of_callback(function):
            return name
        fields[role] = function
        return f"<{getattr(function, '__qualname__', 'callable')}>"

    def _render_fields(self, render: Render) -> dict[str, Any]:
        """Those that are set, with a function as its name. The first three always count in the dedupe key."""
        fields = {}
        for number, field in enumerate(dataclasses.fields(render)):
            if callable(value := getattr(render, field.name)) and (name := self._names.of_callback(value)):
                value = {"function": name}
            if number < 3 or value != field.default:
                fields[field.name] = value
        return fields

    def _fields(self, request: Request) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        if request.params or request.meta or request.cb_kwargs or request.cookies:
            fields = {name: value for name in _PLAIN_FIELDS if (value := getattr(request, name))}
        if request.method != "GET" or request.data is not None or request.json is not None:
            fields |= {"method": request.method, "data": request.data, "json": request.json}
        if request.headers.pairs:
            fields["headers"] = [list(pair) for pair in request.headers.pairs]
        if request.allow_status:
            statuses = request.allow_status
            fields["allow_status"] = [int(s) for s in ([statuses] if isinstance(statuses, int) else statuses)]
        if request.key is not None:
            fields["key"] = request.key
        if request.timeout is not None:
            if not 0 < request.timeout < 1e9:
                raise SpiderError(
                    f"a request's timeout is a number of seconds above 0, not {request.timeout!r}."
                )
            fields["timeout"] = request.timeout
        if request.render:
            fields["render"] = self._render_fields(request.render)
        return fields

    def batch(self, request: Request) -> Batch | None:
        """One request as a batch, or None if its URL is unusable."""
        if (url := full_url(request)) is None:
            return None
        recipe, live = self.recipe(request)
        return Batch(recipe, [url], live)

    def request(self, entry: Entry, live: list[Any] | None) -> Request:
        """The request that an entry stands for."""
        recipe = entry.recipe
        if recipe.fields:
            fields = values.decode(recipe.fields, self._names, live)
            if "render" in fields:
                fields["render"] = Render(
                    **{name: self._found(each) for name, each in fields["render"].items()}
                )
            request = Request(entry.url, **fields)
        else:
            request = Request(entry.url)
        if recipe.callback and request.callback is None:
            request.callback = self.find(recipe.callback)
        if recipe.errback and request.errback is None:
            request.errback = self.find(recipe.errback)
        request.priority, request.dont_filter = recipe.priority, recipe.dont_filter
        request.session = recipe.session
        request.referer, request.referrer_policy = recipe.referer, recipe.referrer_policy
        if retries := entry.tries + entry.excused:
            request.meta[meta_keys.RETRY_TIMES] = retries
        elif request.meta:
            request.meta.pop(meta_keys.RETRY_TIMES, None)  # a parent's, if its meta was passed on
        return request

    def _found(self, value: Any) -> Any:
        return self.find(value["function"]) if isinstance(value, dict) else value


def full_url(request: Request) -> str | None:
    """What is fetched for this request, or None if that is no usable URL."""
    url = urls.normalize(request.url)
    return urls.normalize(urls.with_params(url, request.params)) if url and request.params else url
