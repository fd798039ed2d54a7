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

IGNORE_ROBOTS = "ignore_robots"
"""True fetches this request's own URL whatever robots.txt says. Its redirects are judged as usual."""

PAGING = "paging"
"""What the earlier pages of a list gave. `follow_next` sets it."""

NO_COOKIE_JAR = "no_cookie_jar"
"""True sends none of the session's cookies, and keeps none of the answer's."""

SET_COOKIES = "set_cookies"
"""Set-Cookie lines for the session's jar to take first, for cookies that need a domain or a path."""

SENT_COOKIES = "sent_cookies"
"""If the request has this key, the engine sets it to the Cookie header that it last sent."""

ALLOW_GATE = "allow_gate"
"""True takes the answer as the page, even if it looks like a bot check, a login form or a consent page."""

OWN_REDIRECTS = "own_redirects"
"""True says that the callback follows the redirects in `allow_status`, so they may lead to a gate."""
