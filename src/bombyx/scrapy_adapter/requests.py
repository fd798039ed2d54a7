"""Scrapy's requests in Bombyx's queue: packed whole as they are scheduled, and rebuilt for each try."""

from functools import cache
from typing import Any

import scrapy
from scrapy.crawler import Crawler
from scrapy.spiders import CrawlSpider

from bombyx import meta_keys
from bombyx.engine.serialization import values
from bombyx.engine.serialization.names import Names
from bombyx.http.request import Callback, Request
from bombyx.http.steering import Steering
from bombyx.scrapy_adapter import playwright
from bombyx.scrapy_adapter.sharing import Held, Sharing

HTTP = ("http:", "https:")
_LOCAL_URL = "http://local.invalid/"
"""What stands in the queue for a URL of another scheme. One of Scrapy's download handlers answers it."""

START_ITEM, LOOSE_ROW = "_bombyx_item", "_bombyx_row"
"""Keys of `meta`, under which a request carries what comes from no page: an item, or a finished row."""


def carrier(key: str, value: Any) -> scrapy.Request:
    """A request that fetches nothing, and brings a value to the job."""
    return scrapy.Request("data:,", meta={key: value}, dont_filter=True)


def ignores_robots(request: scrapy.Request) -> bool:
    """Whether robots.txt has no say in it."""
    return bool(request.meta.get("dont_obey_robotstxt")) or not request.url.startswith(HTTP)


def routed(request: scrapy.Request, wire: Request) -> Request:
    """Give `wire` the request's cookie jar and proxy, which the coordinator must know."""
    meta = request.meta
    jar = meta.get("playwright_context", meta.get("cookiejar"))
    wire.session = None if jar is None else repr(jar)
    if meta.get("proxy"):
        wire.meta[meta_keys.PROXY] = meta["proxy"]
    return wire


def _base(kind: type[scrapy.Request]) -> Any:
    """The nearest class of Scrapy's own, whose constructor is known to take its `attributes`."""
    return next(base for base in kind.__mro__ if base.__module__.startswith("scrapy."))


@cache
def _usual(base: Any) -> frozenset[str]:
    """What the constructor puts in `__dict__`. Only a recent Scrapy has slots for those."""
    return frozenset(getattr(base("data:,"), "__dict__", ()))


class Packer:
    """Owns the names under which one spider's callbacks and classes are stored, and its requests' objects."""

    def __init__(self, crawler: Crawler, errback: Callback, has_workers: bool) -> None:
        self._names = Names(crawler.spider)  # type: ignore[arg-type]
        self._spider = crawler.spider
        self._fingerprint = crawler.request_fingerprinter.fingerprint
        self._errback = errback
        self.sharing = Sharing(crawler.spider, lambda value: self.encode(value)[0], keeps=not has_workers)

    def encode(self, value: Any) -> tuple[bytes, list[Any]]:
        """A value with its types kept, and the objects in it that can only be held in memory."""
        live: list[Any] = []

        def hold(thing: Any) -> int:
            live.append(thing)
            return len(live) - 1

        return values.encode(value, self._names, hold), live

    def decode(self, packed: bytes, live: list[Any] | None) -> Any:
        """The reverse of `encode`."""
        return values.decode(packed, self._names, live)

    def pack(self, requests: list[tuple[scrapy.Request, bool]], held: Held | None = None) -> list[Request]:
        """What to queue for one page's requests, each given with whether it may repeat. `held` is the page's."""
        marks = self.sharing.marks([request for request, _ in requests], held or Held())
        return [self._pack(*pair, mark) for pair, mark in zip(requests, marks, strict=True)]

    def _pack(self, request: scrapy.Request, repeats: bool, mark: list[Any]) -> Request:
        kind = type(request)
        fields = {name: value for name in _base(kind).attributes if (value := getattr(request, name))}
        fields.pop("parent_id", None)
        if request.headers:
            fields["headers"] = [[name, lines] for name, lines in request.headers.items()]
        if "playwright" in request.meta:
            fields["meta"] = playwright.storable(request.meta)
        for role in fields.keys() & {"callback", "errback"}:
            fields[role] = self._names.of_callback(fields[role]) or fields[role]
        name = None if kind is scrapy.Request else self._names.of_global(kind) or kind
        own = {k: v for k, v in getattr(request, "__dict__", {}).items() if k not in _usual(_base(kind))}
        packed, live = self.encode([name, fields, own, mark])
        wire = Request(
            request.url if request.url.startswith(HTTP) else _LOCAL_URL,
            method=request.method,  # by which the engine knows what it may ask for again
            cb_kwargs={"packed": packed, "live": live},
            errback=self._errback,
            priority=request.priority,
            dont_filter=repeats,
            # In Scrapy, a request that may repeat does not make a later one for its page a duplicate.
            key=self._fingerprint(request).hex() + ("+" if repeats else ""),
        )
        wire.steering = Steering(ignores_robots(request), self._label(request))
        return routed(request, wire)

    def _label(self, request: scrapy.Request) -> str:
        """The name of the callback. For a link of a CrawlSpider's rule, that is the rule's own."""
        callback = request.callback
        if getattr(callback, "__func__", None) is CrawlSpider._callback:
            callback = self._spider._rules[request.meta["rule"]].callback  # type: ignore[union-attr]
        callback = getattr(callback, "func", callback)  # of a partial
        return getattr(callback, "__name__", "parse")

    def unpack(self, wire: Request) -> tuple[scrapy.Request, Held]:
        """The reverse of `pack`."""
        name, fields, own, mark = self.decode(**wire.cb_kwargs)
        for role in fields.keys() & {"callback", "errback"}:
            fields[role] = self._found(fields[role])
        kind = self._found(name) or scrapy.Request
        request = kind.__new__(kind)
        _base(kind).__init__(request, **fields)
        if own:
            vars(request).update(own)
        return request, self.sharing.restore(request, mark)

    def _found(self, stored: Any) -> Any:
        return self._names.find(stored) if isinstance(stored, str) else stored
