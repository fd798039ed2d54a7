"""Following one request over the wire: a permit, cookies, a proxy and credentials for each hop."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from bombyx import meta_keys
from bombyx.base import urls
from bombyx.base.errors import HttpError, SkipRequest, StopCrawl
from bombyx.base.secrets import redact
from bombyx.config import RunConfig
from bombyx.engine.messages import Ask, Channel, Cookies, Identity, Permit, Refusal, Release, Sending
from bombyx.engine.serialization.requests import full_url
from bombyx.engine.worker.attempt import Attempt
from bombyx.engine.worker.credentials import Carried, Credentials
from bombyx.engine.worker.retry import Again, retry_after
from bombyx.http.request import Request
from bombyx.http.response import REDIRECT_STATUSES, HtmlResponse, Response
from bombyx.http.steering import Steering
from bombyx.middlewares.retry import RetryMiddleware
from bombyx.net.cookies import parse_header
from bombyx.net.proxies import proxy_for
from bombyx.net.robots import MAX_ROBOTS_BYTES
from bombyx.net.transport import Hop, Transport

if TYPE_CHECKING:
    from bombyx.net.cache.cache import Cache

MAX_REDIRECTS = 20

# A kept-alive connection can die just as it is reused, and a busy HTTP/2 server retires one
# connection after another. Neither says anything against the host, so neither costs a retry.
_RESENDS = {"dropped": 1, "goaway": 20}


class Redirects:
    """Owns the way from a request to its final answer: one hop after another, each with a permit."""

    def __init__(
        self,
        config: RunConfig,
        channel: Channel,
        transport: Transport,
        cache: Cache | None,
        proxies: dict[str, str],
    ) -> None:
        self._config, self._channel, self._transport, self._cache = config, channel, transport, cache
        self._proxies = proxies
        self._credentials = Credentials(config)
        self._skips_non_html = bool(config.middlewares) and _skips_non_html(config)
        self._has_answers = False
        """Until there is one, no connection has been kept alive."""

    def give_back(self, attempt: Attempt) -> None:
        """Return the lease's permit, if it has not been used."""
        if type(attempt.permit) is Permit:
            self._channel.tell(Release(attempt.permit.token))
        attempt.permit = None

    async def follow(self, request: Request, attempt: Attempt) -> HtmlResponse:
        """The final answer, whatever its status."""
        if attempt.permit_for == (request.url, request.session) and not request.params:
            url: str | None = request.url
        elif attempt.permit_for != (url := full_url(request), request.session):
            self.give_back(attempt)  # a middleware has changed the request
        if url is None:
            raise SkipRequest("unusable_link")
        hop = self._first_hop(request, url, attempt)
        carried, purpose, resent = Carried(hop.headers, request.cookies), attempt.terms.purpose, 0
        if lines := (steering := request.steered).set_cookies:
            from bombyx.net.cache import users  # most crawls never need it

            self._channel.tell(Cookies(request.session, url, list(lines), {}))
            self.give_back(attempt)  # the lease's permit was made without these cookies
            carried.logins = users.given_cookies(parse_header(";".join(line.split(";")[0] for line in lines)))
        history: list[Response] = []
        while True:
            if "@" in hop.url:
                hop.url = carried.take_userinfo(hop.url)
            permit, attempt.permit = attempt.permit, None
            if permit is None:
                ask = Ask(hop.url, purpose, request.session, attempt.own_proxy, attempt.terms.ungated)
                ask.ignores_robots = not history and steering.ignores_robots
                permit = await self._channel.ask(ask)
            if isinstance(permit, Refusal):
                raise refused(permit)
            try:
                response = await self._send(hop, carried, permit, attempt, steering)
            except HttpError as error:
                error.sent |= bool(history)
                resent += 1
                is_safe = request.idempotent or hop.method == "GET"
                if not (is_safe and self._has_answers and resent <= _RESENDS.get(error.reason, 0)):
                    raise
                continue
            status = response.status
            location = None if status in request.allow_status else _location(response, request, attempt)
            if location is None:
                if status in REDIRECT_STATUSES and steering.follows_redirects:
                    attempt.trail.moved_to = (
                        urls.normalize(response.urljoin(response.headers.get("location", ""))) or ""
                    )
                response.history = history
                return response
            history.append(response)
            attempt.trail.moved_to = target = _redirect_target(response, location, history)
            response.body = b""
            purpose = "link" if purpose == "start" else purpose
            carried.redirect(response, target)
            if (status in (200, 303) and hop.method != "HEAD") or (status < 303 and hop.method == "POST"):
                hop.method, hop.body = "GET", None
                carried.drop_body_headers()
            hop.url = target

    def _first_hop(self, request: Request, url: str, attempt: Attempt) -> Hop:
        headers = request.headers.lowered()
        body, content_type = request.payload()
        if content_type:
            headers.setdefault("content-type", content_type)
        if body is not None or request.method in ("POST", "PUT", "PATCH"):
            headers["content-length"] = str(len(body or b""))
        is_robots = attempt.terms.purpose == "robots"
        limit = MAX_ROBOTS_BYTES if is_robots else self._config.max_body_bytes
        timeout = request.timeout or self._config.timeout
        return Hop(
            request,
            url,
            request.method,
            headers,
            body,
            timeout,
            None,
            True,
            limit,
            is_robots,
            attempt.terms.save_to,
            self._skips_non_html and not (is_robots or request.allow_non_html),
        )

    async def _send(
        self, hop: Hop, carried: Carried, permit: Permit, attempt: Attempt, steering: Steering
    ) -> HtmlResponse:
        """One hop. Its cookies are stored, and its slot freed, before anyone sees the answer."""
        request, url = hop.request, hop.url
        release = Release(permit.token)
        try:
            if permit.login:
                # The session has logged in anew between two hops. But a POST that has had its answer must go on.
                if attempt.trail.login not in (0, permit.login) and (
                    request.idempotent or not attempt.trail.hops
                ):
                    raise Again
                attempt.trail.login = permit.login
            if not steering.uses_jar:
                permit.cookies = ""
            self._credentials.apply(hop, carried, permit, attempt.terms.browser)
            attempt.trail.cookies, attempt.trail.rationed = hop.headers.get("cookie", ""), permit.rationed
            if request.steering:
                request.sent_cookies = attempt.trail.cookies
            elif meta_keys.SENT_COOKIES in request.meta:
                request.meta[meta_keys.SENT_COOKIES] = attempt.trail.cookies
            if request.referer and (
                referer := urls.referer_for(request.referer, url, request.referrer_policy)
            ):
                hop.headers.setdefault("referer", referer)
            hop.proxy = request.proxy or permit.proxy or self._config.proxy
            if hop.proxy is None and self._proxies:
                hop.proxy = proxy_for(url, self._proxies)
            if steering.is_direct:
                hop.proxy = None
            hop.public_only, hop.set_cookies = permit.public_only, None
            if self._cache is None or attempt.terms.purpose == "probe" or attempt.terms.transport:
                response = await self._exchange(hop, permit, release, attempt)
            else:
                response = await self._cached(hop, carried, permit, release, attempt)
            lines = response.headers.get_all("set-cookie") if hop.set_cookies is None else hop.set_cookies
            if (lines or carried.cookies) and steering.uses_jar and not attempt.terms.browser:
                by_hand = {name: str(value) for name, value in carried.cookies.items()}
                self._channel.tell(Cookies(request.session, url, lines, by_hand, permit.login))
            if carried.userinfo and _is_for_session(carried.userinfo, permit, attempt, response):
                self._channel.tell(Identity(request.session, url, userinfo=carried.userinfo))
            return response
        finally:
            self._channel.tell(release)

    async def _exchange(self, hop: Hop, permit: Permit, release: Release, attempt: Attempt) -> HtmlResponse:
        if permit.spaced:
            self._channel.tell(Sending(permit.token))
        release.sent, attempt.trail.sent = True, permit.token
        attempt.trail.hops += 1
        response = await (attempt.terms.transport or self._transport).send(hop)
        release.status, release.size = response.status, hop.size
        if response.status in (429, 503):
            release.retry_after = retry_after(response.headers)
        self._has_answers = True
        return response

    async def _cached(
        self, hop: Hop, carried: Carried, permit: Permit, release: Release, attempt: Attempt
    ) -> HtmlResponse:
        """The cache's answer for this session's user, or else the site's. Either may be a login."""
        from bombyx.net.cache import users

        assert self._cache is not None
        known, new = permit.logins or {}, carried.logins | users.given_cookies(carried.cookies)
        steps = known | new | ({"Cookie": users.digest(carried.pasted)} if carried.pasted else {})
        send = partial(self._exchange, hop, permit, release, attempt)
        in_hook, live = attempt.terms.purpose == "login", attempt.terms.retrying or attempt.terms.ungated
        response, rows, step = await self._cache.answer(hop, send, steps, in_hook, live)
        attempt.to_cache += rows
        carried.logins |= step  # with single sign-on, the redirects of a login lead through other sites
        if users.joined(known, new | step) != known:
            self._channel.tell(Identity(hop.request.session, hop.url, logins=new | step))
        return response


def refused(refusal: Refusal) -> Exception:
    """What to raise for a hop that may not be made."""
    if refusal.reason == "stop":
        return StopCrawl(refusal.message)
    return (
        HttpError(refusal.message, refusal.reason, sent=False)
        if refusal.message
        else SkipRequest(refusal.reason)
    )


def _is_for_session(userinfo: str, permit: Permit, attempt: Attempt, response: Response) -> bool:
    """Whether the session should go on using a URL's password. A mere link cannot replace one."""
    if response.status == 401 or userinfo == permit.userinfo:
        return False
    return not permit.userinfo or attempt.terms.purpose in ("start", "login")


def _skips_non_html(config: RunConfig) -> bool:
    """Whether a body that is not HTML is skipped before anything could read it. A cache keeps whole bodies."""
    from bombyx.middlewares.proxy import ProxyMiddleware
    from bombyx.middlewares.skip_non_html import SkipNonHtmlMiddleware

    readers = [
        middleware
        for middleware in config.middlewares
        if hasattr(middleware, "process_response")
        and type(middleware) not in (RetryMiddleware, ProxyMiddleware)
    ]
    return bool(readers) and type(readers[-1]) is SkipNonHtmlMiddleware and config.cache is None


def _location(response: HtmlResponse, request: Request, attempt: Attempt) -> str | None:
    """Where the answer redirects to, by its status or by a meta refresh, or None."""
    if response.status in REDIRECT_STATUSES:
        return next(iter(response.headers.get_all("location")), None)
    # A browser follows a refresh by itself, and a file is saved as it is.
    is_page = attempt.terms.purpose not in ("asset", "robots") and not (
        request.render or attempt.terms.browser or attempt.terms.save_to
    )
    return response.refresh_target() if response.status == 200 and is_page else None


def _redirect_target(response: Response, location: str, history: list[Response]) -> str:
    target = urls.normalize(urls.join(response.url, location) or "")
    if target is None:
        raise SkipRequest("unusable_link")
    if len(history) > MAX_REDIRECTS:
        chain = list(dict.fromkeys(earlier.url for earlier in history))[:6]
        shown = redact(" -> ".join([*chain, target]))
        raise HttpError(f"more than {MAX_REDIRECTS} redirects: {shown}", "redirect_loop")
    return target
