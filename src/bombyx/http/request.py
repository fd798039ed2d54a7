"""The unit of work that a crawl queues and fetches."""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection, Mapping
from typing import Any, Self, TypedDict, Unpack
from urllib.parse import urlencode

from bombyx import meta_keys
from bombyx.base import urls
from bombyx.base.headers import HeaderFields, Headers
from bombyx.base.items import encode_item
from bombyx.http.render import Render

Callback = Callable[..., Any]
Data = bytes | str | urls.Fields

_IDEMPOTENT_METHODS = frozenset({"GET", "HEAD", "OPTIONS", "PUT", "DELETE", "TRACE"})


class RequestFields(TypedDict, total=False):
    """The keywords of `Request`, for the helpers that pass them on."""

    method: str | None
    headers: HeaderFields | None
    params: urls.Fields | None
    data: Data | None
    json: Any
    timeout: float | None
    meta: Mapping[str, Any] | None
    callback: Callback | None
    cb_kwargs: Mapping[str, Any] | None
    errback: Callback | None
    dont_filter: bool
    priority: int
    allow_status: Collection[int]
    cookies: Mapping[str, str] | None
    session: str | None
    render: bool | Render | None


class Request:
    """A page to fetch, and what to do with it. The `with_*` helpers return a changed copy."""

    def __init__(
        self,
        url: str,
        *,
        method: str | None = None,
        headers: HeaderFields | None = None,
        params: urls.Fields | None = None,
        data: Data | None = None,
        json: Any = None,
        timeout: float | None = None,
        meta: Mapping[str, Any] | None = None,
        callback: Callback | None = None,
        cb_kwargs: Mapping[str, Any] | None = None,
        errback: Callback | None = None,
        dont_filter: bool = False,
        priority: int = 0,
        allow_status: Collection[int] = (),
        cookies: Mapping[str, str] | None = None,
        session: str | None = None,
        render: bool | Render | None = None,
    ) -> None:
        if not isinstance(url, str):
            raise TypeError(f"a request's URL is a string, not {url!r}")
        if params and isinstance(params, str):
            raise TypeError(f"params are a dict or a list of pairs, not the string {params!r}")
        if data is not None and json is not None:
            raise ValueError("a request has one body: give data= or json=, not both")
        self.url = url
        self.method = method.upper() if method else "GET" if data is None and json is None else "POST"
        self.headers = Headers(headers)
        self.params: urls.Fields = copy.copy(params) if params else {}
        self.data = data
        self.json = json
        self.timeout = timeout
        self.meta: dict[str, Any] = dict(meta) if meta else {}
        self.callback = callback
        self.cb_kwargs: dict[str, Any] = dict(cb_kwargs) if cb_kwargs else {}
        self.errback = errback
        self.dont_filter = dont_filter
        self.priority = priority
        self.allow_status = allow_status
        self.cookies: dict[str, str] = dict(cookies) if cookies else {}
        self.session = session
        self.render = Render() if render is True else render or None
        self.referer: str | None = None
        """The page that linked here. The `follow*` helpers set it."""

    @classmethod
    def get(cls, url: str, **fields: Unpack[RequestFields]) -> Self:
        fields["method"] = "GET"
        return cls(url, **fields)

    @classmethod
    def post(cls, url: str, **fields: Unpack[RequestFields]) -> Self:
        fields["method"] = "POST"
        return cls(url, **fields)

    def __repr__(self) -> str:
        return f"<Request {self.method} {urls.redact(self.url)}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Request) and vars(self) == vars(other)

    def replace(self, url: str | None = None, **fields: Unpack[RequestFields]) -> Self:
        """A copy with these fields changed."""
        kept = {name: getattr(self, name) for name in RequestFields.__annotations__}
        changed = type(self)(self.url if url is None else url, **{**kept, **fields})
        changed.referer = self.referer
        return changed

    def with_method(self, method: str) -> Self:
        return self.replace(method=method)

    def with_header(self, name: str, value: str) -> Self:
        return self.with_headers({name: value})

    def with_headers(self, headers: HeaderFields) -> Self:
        added = Headers(headers)
        return self.replace(
            headers=[pair for pair in self.headers.pairs if pair[0] not in added] + added.pairs
        )

    def with_param(self, name: str, value: Any) -> Self:
        return self.with_params({name: value})

    def with_params(self, params: urls.Fields) -> Self:
        if isinstance(self.params, Mapping) and len(added := dict(params)) == len(params):
            return self.replace(params={**self.params, **added})
        kept = [pair for pair in urls.field_pairs(self.params) if pair[0] not in dict(params)]
        return self.replace(params=kept + urls.field_pairs(params))

    def with_data(self, data: Data) -> Self:
        return self.replace(data=data, json=None, method=None if self.method == "GET" else self.method)

    def with_json(self, json: Any) -> Self:
        return self.replace(json=json, data=None, method=None if self.method == "GET" else self.method)

    def with_timeout(self, seconds: float) -> Self:
        return self.replace(timeout=seconds)

    def with_priority(self, priority: int) -> Self:
        return self.replace(priority=priority)

    def with_dont_filter(self, dont_filter: bool = True) -> Self:
        return self.replace(dont_filter=dont_filter)

    def with_callback(self, callback: Callback) -> Self:
        return self.replace(callback=callback)

    def with_meta(self, **values: Any) -> Self:
        return self.replace(meta={**self.meta, **values})

    def with_proxy(self, proxy: str) -> Self:
        return self.with_meta(**{meta_keys.PROXY: proxy})

    def with_allow_non_html(self, allow: bool = True) -> Self:
        return self.with_meta(**{meta_keys.ALLOW_NON_HTML: allow})

    def meta_str(self, key: str) -> str | None:
        """The value under `key` in `meta`, or None if it is missing or of another type. So do its kin."""
        value = self.meta.get(key)
        return value if isinstance(value, str) else None

    def meta_bool(self, key: str) -> bool | None:
        value = self.meta.get(key)
        return value if isinstance(value, bool) else None

    def meta_int(self, key: str) -> int | None:
        value = self.meta.get(key)
        return value if type(value) is int else None

    def meta_float(self, key: str) -> float | None:
        value = self.meta.get(key)
        return float(value) if isinstance(value, int | float) and not isinstance(value, bool) else None

    @property
    def proxy(self) -> str | None:
        return self.meta.get(meta_keys.PROXY) or None

    @property
    def retry_times(self) -> int:
        return self.meta_int(meta_keys.RETRY_TIMES) or 0

    @property
    def allow_non_html(self) -> bool:
        return bool(self.meta.get(meta_keys.ALLOW_NON_HTML))

    @property
    def idempotent(self) -> bool:
        """Whether sending this request twice does no harm."""
        return bool(self.meta.get(meta_keys.IDEMPOTENT, self.method in _IDEMPOTENT_METHODS))

    def set_retry_delay_secs(self, seconds: float) -> None:
        self.meta[meta_keys.RETRY_DELAY_SECS] = seconds

    def take_retry_delay_secs(self) -> float | None:
        """Remove the retry delay from `meta`, and return it."""
        seconds = self.meta_float(meta_keys.RETRY_DELAY_SECS)
        self.meta.pop(meta_keys.RETRY_DELAY_SECS, None)
        return seconds

    def payload(self) -> tuple[bytes | None, str | None]:
        """The body as it is sent, and the Content-Type that it implies."""
        if self.json is not None:
            return encode_item(self.json), "application/json"
        if self.data is None or isinstance(self.data, bytes):
            return self.data, None
        if isinstance(self.data, str):
            return self.data.encode(), None
        return urlencode(urls.field_pairs(self.data)).encode(), "application/x-www-form-urlencoded"
