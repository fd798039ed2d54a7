"""Scrapy's requests in Bombyx's queue: packed whole as they are yielded, and rebuilt for each try."""

from typing import Any

import scrapy
from scrapy.crawler import Crawler
from scrapy.dupefilters import BaseDupeFilter, RFPDupeFilter
from scrapy.utils.misc import load_object

from bombyx import meta_keys
from bombyx.base.errors import ConfigError, SpiderError
from bombyx.engine.serialization import values
from bombyx.engine.serialization.names import Names
from bombyx.http.request import Callback, Request

_UNSUPPORTED_META = ("bindaddress", "body_file", "download_handler", "proxy_headers")
_OTHER_SCHEMES = ("ftp:", "ftps:", "s3:")

LOCAL_SCHEMES = ("data:", "file:")
_LOCAL_URL = "http://local.invalid/"
"""What stands in the queue for a request that needs no network. The middleware answers it."""

START_ITEM = "_bombyx_item"
"""The key of `meta` under which a local request carries an item that `start` has yielded."""


def check_supported(request: scrapy.Request) -> None:
    """Raise SpiderError for a request that Scrapy would fetch in a way that Bombyx cannot."""
    if request.url.startswith(_OTHER_SCHEMES):
        raise SpiderError(f"Bombyx does not fetch {request.url.partition(':')[0]} URLs.")
    if request.url.startswith("file:") and (
        request.meta.get("depth") or not request.meta.get("is_start_request")
    ):
        raise SpiderError(f"only a start request may read a file, so that no page can: {request.url}")
    for key in _UNSUPPORTED_META:
        if request.meta.get(key):
            raise SpiderError(f"Bombyx cannot honour meta[{key!r}], in the request for {request.url}")


def routed(request: scrapy.Request, wire: Request) -> Request:
    """Give `wire` what the coordinator must know of a request: its cookie jar, proxy and robots.txt rule."""
    meta = request.meta
    wire.session = None if meta.get("cookiejar") is None else repr(meta["cookiejar"])
    if meta.get("proxy"):
        wire.meta[meta_keys.PROXY] = meta["proxy"]
    if meta.get("dont_obey_robotstxt") or request.url.startswith(LOCAL_SCHEMES):
        wire.meta[meta_keys.IGNORE_ROBOTS] = True
    return wire


def _base(kind: type[scrapy.Request]) -> Any:
    """The nearest class of Scrapy's own, whose constructor is known to take its `attributes`."""
    return next(base for base in kind.__mro__ if base.__module__.startswith("scrapy."))


class Packer:
    """Owns the names under which one spider's callbacks and classes are stored."""

    def __init__(self, crawler: Crawler, errback: Callback) -> None:
        self._names = Names(crawler.spider)  # type: ignore[arg-type]
        self._fingerprint = crawler.request_fingerprinter.fingerprint
        self._errback = errback
        dupefilter = load_object(crawler.settings["DUPEFILTER_CLASS"])
        if dupefilter not in (RFPDupeFilter, BaseDupeFilter):
            raise ConfigError(
                "Bombyx cannot honour the Scrapy setting DUPEFILTER_CLASS. To tell requests apart in "
                "another way, use REQUEST_FINGERPRINTER_CLASS."
            )
        self.filters = dupefilter is RFPDupeFilter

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

    def pack(self, request: scrapy.Request, shared: list[Any]) -> Request:
        """The request to queue for this one. `shared` says which of its values other requests have too."""
        check_supported(request)
        repeats = request.meta.pop("skip_dupefilter_once", False) or request.dont_filter or not self.filters
        kind = type(request)
        fields = {name: value for name in _base(kind).attributes if (value := getattr(request, name))}
        fields.pop("parent_id", None)
        if request.headers:
            fields["headers"] = [[name, lines] for name, lines in request.headers.items()]
        for role in fields.keys() & {"callback", "errback"}:
            fields[role] = self._names.of_callback(fields[role]) or fields[role]
        name = None if kind is scrapy.Request else self._names.of_global(kind) or kind
        packed, live = self.encode([name, fields, getattr(request, "__dict__", None), shared])
        wire = Request(
            _LOCAL_URL if request.url.startswith(LOCAL_SCHEMES) else request.url,
            method=request.method,  # by which the engine knows what it may ask for again
            cb_kwargs={"packed": packed, "live": live},
            errback=self._errback,
            priority=request.priority,
            dont_filter=bool(repeats),
            # In Scrapy, a request that may repeat does not make a later one for its page a duplicate.
            key=self._fingerprint(request).hex() + ("+" if repeats else ""),
        )
        return routed(request, wire)

    def unpack(self, wire: Request) -> tuple[scrapy.Request, list[Any]]:
        """The reverse of `pack`."""
        name, fields, own, shared = self.decode(**wire.cb_kwargs)
        for role in fields.keys() & {"callback", "errback"}:
            fields[role] = self._found(fields[role])
        kind = self._found(name) or scrapy.Request
        request = kind.__new__(kind)
        _base(kind).__init__(request, **fields)
        if own:
            vars(request).update(own)
        return request, shared

    def _found(self, stored: Any) -> Any:
        return self._names.find(stored) if isinstance(stored, str) else stored
