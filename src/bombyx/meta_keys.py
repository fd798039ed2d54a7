"""The keys of `Request.meta` that Bombyx itself reads or writes."""

PROXY = "proxy"
"""The URL of the proxy for this request."""

RETRY_TIMES = "retry_times"
"""How often this request was retried before this try. The engine sets it."""

RETRY_DELAY_SECS = "retry_delay_secs"
"""Seconds to wait before the next retry, in place of the usual backoff."""

ALLOW_NON_HTML = "allow_non_html"
"""True lets any answer past `SkipNonHtmlMiddleware`."""

IDEMPOTENT = "idempotent"
"""True says that a POST or PATCH is safe to send twice, so it is retried like a GET."""
