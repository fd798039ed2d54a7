"""The unit of work that a crawl queues and fetches."""

import copy
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cached_property
from typing import IO, Any, Self, TypedDict, Unpack
from urllib.parse import urlencode

from bombyx import meta_keys
from bombyx.base import urls
from bombyx.base.headers import HeaderFields, Headers
from bombyx.base.items import encode_item
from bombyx.base.secrets import redact
from bombyx.http.render import Render
from bombyx.http.steering import AS_USUAL, Steering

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
    key: str | None


def _body(data: Any) -> Data:
    """`data` in a form that can be stored and sent again. A file is read at once, since a retry needs it too."""
    if hasattr(data, "read"):
        return _body(data.read())
    if isinstance(data, bytes | bytearray | memoryview | str):
        return data if isinstance(data, str) else bytes(data)
    fields = list(data) if isinstance(data, Iterator) else data
    pairs = fields.items() if isinstance(fields, Mapping) else fields
    if not isinstance(pairs, Collection) or not all(
        isinstance(p, tuple | list) and len(p) == 2 for p in pairs
    ):
        raise TypeError(f"data is bytes, text, an open file or form fields, not this {type(data).__name__}")
    for name, value in urls.field_pairs(fields):
        if hasattr(value, "read") or type(value).__name__ == "Upload":
            raise TypeError(f"the field {name!r} is a file. To upload it with a form, use response.submit()")
    return fields


class Request:
    """A page to fetch, and what to do with it. `replace` and the `with_*` helpers return a changed copy.

    Args:
        url: An absolute HTTP or HTTPS URL. For a link on a page, use `response.follow`.
        method: The HTTP method. The default is GET, or POST if there is a body.
        headers: Headers to send besides those of the `headers` setting.
        params: Query fields, in place of any of the same names in the URL. A list repeats its name.
        data: The body: bytes, text, an open file, or form fields as a dict or a list of pairs.
        json: The body, as a value to send as JSON.
        timeout: Seconds that it may take, in place of the `timeout` setting.
        meta: Your own values, which come back as `response.meta`, and the keys in `meta_keys`.
        callback: What gets the response. The default is the spider's `parse`.
        cb_kwargs: Further keyword arguments for the callback.
        errback: What gets the `Failure` if the request fails or its page is missing.
        dont_filter: Fetch it even if the same request was seen before.
        priority: Higher goes first; equals go in the order in which they came.
        allow_status: Statuses outside 2xx that go to the callback.
        cookies: Cookies to send, which the session then keeps.
        session: The name of the session, which has its own cookies and proxy.
        render: True or a `Render`, to load the page in a browser.
        key: A dedupe key of your own, in place of the method, URL, body and session.
    """

    # A page has many links, so `follow` makes its requests without `__init__` and sets only what they
    # inherit. Their other fields are these defaults, and containers that are made on first use.
    method = "GET"
    data: Data | None = None
    json: Any = None
    timeout: float | None = None
    errback: Callback | None = None
    dont_filter = False
    priority = 0
    allow_status: Collection[int] = ()
    render: Render | None = None
    key: str | None = None
    referrer_policy = ""
    """How much of `referer` is sent: "no-referrer", "same-origin", "strict-origin", or "" for the default."""
    steering: Steering | None = None
    sent_cookies = ""
    """With `steering`, the engine sets this to the Cookie header that it last sent."""
    headers = cached_property(lambda _: Headers())
    params: cached_property[urls.Fields] = cached_property(lambda _: {})
    meta: cached_property[dict[str, Any]] = cached_property(lambda _: {})
    cb_kwargs: cached_property[dict[str, Any]] = cached_property(lambda _: {})
    cookies: cached_property[dict[str, str]] = cached_property(lambda _: {})

    def __init__(
        self,
        url: str,
        *,
        method: str | None = None,
        headers: HeaderFields | None = None,
        params: urls.Fields | None = None,
        data: Data | IO[Any] | None = None,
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
        key: str | None = None,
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
        self.params = copy.copy(params) if params else {}
        self.data = data if data is None or isinstance(data, bytes | str) else _body(data)
        self.json = json
        self.timeout = timeout
        self.meta = dict(meta) if meta else {}
        self.callback = callback
        self.cb_kwargs = dict(cb_kwargs) if cb_kwargs else {}
        self.errback = errback
        self.dont_filter = dont_filter
        self.priority = priority
        self.allow_status = allow_status
        self.cookies = dict(cookies) if cookies else {}
        self.session = session
        self.render = Render() if render is True else render or None
        self.key = key
        self.referer: str | None = None
        """The page that linked here. The `follow*` helpers set it."""

    @classmethod
    def get(cls, url: str, **fields: Unpack[RequestFields]) -> Self:
        """A GET request. It takes the keywords of `Request`."""
        fields["method"] = "GET"
        return cls(url, **fields)

    @classmethod
    def post(cls, url: str, **fields: Unpack[RequestFields]) -> Self:
        """A POST request. It takes the keywords of `Request`, such as `data` or `json` for the body."""
        fields["method"] = "POST"
        return cls(url, **fields)

    def __repr__(self) -> str:
        return f"<Request {self.method} {redact(self.url)}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Request) and vars(self.replace()) == vars(other.replace())

    def replace(self, url: str | None = None, **fields: Unpack[RequestFields]) -> Self:
        """A copy with another `url`, if one is given, and with any of the keywords of `Request` changed."""
        kept = {name: getattr(self, name) for name in RequestFields.__annotations__}
        changed = type(self)(self.url if url is None else url, **{**kept, **fields})
        changed.referer, changed.referrer_policy = self.referer, self.referrer_policy
        if self.steering is not None:
            changed.steering = self.steering
        return changed

    def with_method(self, method: str) -> Self:
        """A copy with this HTTP `method`, such as "HEAD"."""
        return self.replace(method=method)

    def with_header(self, name: str, value: str) -> Self:
        """A copy whose header `name` is `value`, in place of any that it had."""
        return self.with_headers({name: value})

    def with_headers(self, headers: HeaderFields) -> Self:
        """A copy with these `headers` added, in place of any of the same names."""
        added = Headers(headers)
        return self.replace(
            headers=[pair for pair in self.headers.pairs if pair[0] not in added] + added.pairs
        )

    def with_param(self, name: str, value: Any) -> Self:
        """A copy whose query field `name` is `value`. A list repeats the name, and None removes it."""
        return self.with_params({name: value})

    def with_params(self, params: urls.Fields) -> Self:
        """A copy with these query fields added, in place of any of the same names."""
        if isinstance(self.params, Mapping) and len(added := dict(params)) == len(params):
            return self.replace(params={**self.params, **added})
        kept = [pair for pair in urls.field_pairs(self.params) if pair[0] not in dict(params)]
        return self.replace(params=kept + urls.field_pairs(params))

    def with_data(self, data: Data) -> Self:
        """A copy whose body is `data`: bytes, text or form fields. A GET becomes a POST."""
        return self.replace(data=data, json=None, method=None if self.method == "GET" else self.method)

    def with_json(self, json: Any) -> Self:
        """A copy whose body is the value `json`, sent as JSON. A GET becomes a POST."""
        return self.replace(json=json, data=None, method=None if self.method == "GET" else self.method)

    def with_timeout(self, seconds: float) -> Self:
        """A copy that has this many `seconds`, in place of the `timeout` setting."""
        return self.replace(timeout=seconds)

    def with_priority(self, priority: int) -> Self:
        """A copy with this `priority`. Higher goes first."""
        return self.replace(priority=priority)

    def with_dont_filter(self, dont_filter: bool = True) -> Self:
        """A copy that is fetched even if it was seen before; with False, one that is not."""
        return self.replace(dont_filter=dont_filter)

    def with_callback(self, callback: Callback) -> Self:
        """A copy whose response goes to `callback`."""
        return self.replace(callback=callback)

    def with_meta(self, **values: Any) -> Self:
        """A copy with these `values` added to `meta`."""
        return self.replace(meta={**self.meta, **values})

    def with_proxy(self, proxy: str) -> Self:
        """A copy that goes through `proxy`, a URL such as "http://host:8080"."""
        return self.with_meta(**{meta_keys.PROXY: proxy})

    def with_allow_non_html(self, allow: bool = True) -> Self:
        """A copy whose answer passes `SkipNonHtmlMiddleware` even if it is no HTML; with False, one that does not."""
        return self.with_meta(**{meta_keys.ALLOW_NON_HTML: allow})

    def meta_str(self, key: str) -> str | None:
        """The string under `key` in `meta`, or None if it is missing or of another type."""
        value = self.meta.get(key)
        return value if isinstance(value, str) else None

    def meta_bool(self, key: str) -> bool | None:
        """The boolean under `key` in `meta`, or None if it is missing or of another type."""
        value = self.meta.get(key)
        return value if isinstance(value, bool) else None

    def meta_int(self, key: str) -> int | None:
        """The integer under `key` in `meta`, or None if it is missing or of another type."""
        value = self.meta.get(key)
        return value if type(value) is int else None

    def meta_float(self, key: str) -> float | None:
        """The number under `key` in `meta` as a float, or None if it is missing or no number."""
        value = self.meta.get(key)
        return float(value) if isinstance(value, int | float) and not isinstance(value, bool) else None

    @property
    def proxy(self) -> str | None:
        """The URL of this request's own proxy, or None if it has none."""
        return self.meta.get(meta_keys.PROXY) or None

    @property
    def steered(self) -> Steering:
        """For the engine: `steering`, or else what `meta` asks for."""
        return self.steering or (Steering.from_meta(self.meta) if self.meta else AS_USUAL)

    @property
    def retry_times(self) -> int:
        """How often this request was retried before this try."""
        return self.meta_int(meta_keys.RETRY_TIMES) or 0

    @property
    def allow_non_html(self) -> bool:
        """Whether its answer passes `SkipNonHtmlMiddleware` even if it is no HTML."""
        return bool(self.meta.get(meta_keys.ALLOW_NON_HTML))

    @property
    def idempotent(self) -> bool:
        """Whether sending this request twice does no harm."""
        return bool(self.meta.get(meta_keys.IDEMPOTENT, self.method in _IDEMPOTENT_METHODS))

    def set_retry_delay_secs(self, seconds: float) -> None:
        """Wait this many `seconds` before the next retry, in place of the usual backoff."""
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
