"""Following one request over the wire: a permit, cookies, a proxy and credentials for each hop."""

import can_ada

from bombyx.base import urls
from bombyx.base.errors import HttpError, SkipRequest
from bombyx.base.headers import CREDENTIAL_HEADERS, Headers
from bombyx.config import RunConfig
from bombyx.engine.messages import Ask, Channel, Cookies, Permit, Refusal, Release, Sending
from bombyx.engine.serialization.requests import full_url
from bombyx.engine.worker.attempt import Attempt
from bombyx.engine.worker.retry import retry_after
from bombyx.http.request import Request
from bombyx.http.response import REDIRECT_STATUSES, HtmlResponse, Response
from bombyx.net.cache import Cache
from bombyx.net.cookies import parse_header
from bombyx.net.proxies import proxy_for
from bombyx.net.robots import MAX_ROBOTS_BYTES
from bombyx.net.transport import Hop, Transport

MAX_REDIRECTS = 20

# A kept-alive connection can die just as it is reused, and a busy HTTP/2 server retires one
# connection after another. Neither says anything against the host, so neither costs a retry.
_RESENDS = {"dropped": 1, "goaway": 20}
_ORIGIN_BOUND = CREDENTIAL_HEADERS | {"host"}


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
        given = Headers(config.headers)
        self._credentials = {name: given[name] for name in CREDENTIAL_HEADERS if name in given}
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
        headers, purpose = hop.headers, attempt.purpose
        by_hand, at_home, resent = request.cookies, True, 0
        history: list[Response] = []
        while True:
            permit, attempt.permit = attempt.permit, None
            if permit is None:
                permit = await self._channel.ask(Ask(hop.url, purpose, request.session, attempt.own_proxy))
            if isinstance(permit, Refusal):
                raise refused(permit)
            try:
                response = await self._send(hop, headers, by_hand, at_home, permit, attempt)
            except HttpError as error:
                error.sent |= bool(history)
                resent += 1
                is_safe = request.idempotent or hop.method == "GET"
                if not (is_safe and self._has_answers and resent <= _RESENDS.get(error.reason, 0)):
                    raise
                continue
            status = response.status
            if (
                status not in REDIRECT_STATUSES
                or status in request.allow_status
                or "location" not in response.headers
            ):
                response.history = history
                return response
            history.append(response)
            target = _redirect_target(response, history)
            response.body = b""
            by_hand, purpose = {}, "link" if purpose == "start" else purpose
            if urls.origin_of(target) != urls.origin_of(hop.url):
                at_home = False
                headers = {name: value for name, value in headers.items() if name not in _ORIGIN_BOUND}
            elif "cookie" in headers:
                headers["cookie"] = _cookie_header(parse_header(headers["cookie"]), without=response.cookies)
            if (status == 303 and hop.method != "HEAD") or (status < 303 and hop.method == "POST"):
                hop.method, hop.body = "GET", None
                headers = {k: v for k, v in headers.items() if not k.startswith("content-") and k != "origin"}
            hop.url = target

    def _first_hop(self, request: Request, url: str, attempt: Attempt) -> Hop:
        headers = request.headers.lowered()
        body, content_type = request.payload()
        if content_type:
            headers.setdefault("content-type", content_type)
        if body is not None or request.method in ("POST", "PUT", "PATCH"):
            headers["content-length"] = str(len(body or b""))
        is_robots = attempt.purpose == "robots"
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
            attempt.save_to,
        )

    async def _send(
        self,
        hop: Hop,
        headers: dict[str, str],
        by_hand: dict[str, str],
        at_home: bool,
        permit: Permit,
        attempt: Attempt,
    ) -> HtmlResponse:
        """One hop. Its cookies are stored, and its slot freed, before anyone sees the answer."""
        request, url = hop.request, hop.url
        release = Release(permit.token)
        try:
            shared = self._credentials if at_home and permit.trusted else {}
            hop.headers = sent = {**shared, **headers}
            attempt.cookies, attempt.rationed = permit.cookies, permit.rationed
            if by_hand or "cookie" in sent:
                layers = (shared.get("cookie", ""), permit.cookies, headers.get("cookie", ""))
                attempt.cookies = _cookie_header(parse_header(";".join(layers)) | by_hand)
            if attempt.cookies:
                sent["cookie"] = attempt.cookies
            if request.referer and (referer := urls.referer_for(request.referer, url)):
                sent.setdefault("referer", referer)
            hop.proxy = request.proxy or permit.proxy or self._config.proxy
            if hop.proxy is None and self._proxies:
                hop.proxy = proxy_for(url, self._proxies)
            hop.public_only = permit.public_only
            response = await (
                self._exchange(hop, permit, release)
                if self._cache is None
                else self._cached(hop, permit, release, attempt)
            )
            lines = response.headers.get_all("set-cookie")
            if lines or by_hand:
                self._channel.tell(
                    Cookies(request.session, url, lines, {k: str(v) for k, v in by_hand.items()})
                )
            return response
        finally:
            self._channel.tell(release)

    async def _exchange(self, hop: Hop, permit: Permit, release: Release) -> HtmlResponse:
        if permit.spaced:
            self._channel.tell(Sending(permit.token))
        release.fault = ""
        try:
            response = await self._transport.send(hop)
        except HttpError as error:
            if error.reason in ("connect", "dns"):
                release.fault = "unreachable"
            raise
        release.status = response.status
        if response.status in (429, 503):
            release.retry_after = retry_after(response.headers)
        self._has_answers = True
        return response

    async def _cached(self, hop: Hop, permit: Permit, release: Release, attempt: Attempt) -> HtmlResponse:
        assert self._cache is not None
        stored = self._cache.look_up(hop, attempt.retrying)
        if stored.fresh and stored.response is not None:
            return stored.response
        hop.headers |= stored.validators()
        response = stored.confirmed(await self._exchange(hop, permit, release))
        if hop.save_to is None and (row := self._cache.row(stored.key, response)):
            attempt.to_cache.append(row)
        return response


def refused(refusal: Refusal) -> Exception:
    """What to raise for a hop that may not be made."""
    return (
        HttpError(refusal.message, refusal.reason, sent=False)
        if refusal.message
        else SkipRequest(refusal.reason)
    )


def _cookie_header(cookies: dict[str, str], without: dict[str, str] | None = None) -> str:
    return "; ".join(f"{name}={value}" for name, value in cookies.items() if name not in (without or ()))


def _redirect_target(response: Response, history: list[Response]) -> str:
    target = urls.normalize(urls.join(response.url, response.headers.get_all("location")[0]) or "")
    if target is None:
        raise SkipRequest("unusable_link")
    if len(history) > MAX_REDIRECTS:
        chain = list(dict.fromkeys(earlier.url for earlier in history))[:6]
        shown = urls.redact(" -> ".join([*chain, target]))
        raise HttpError(f"more than {MAX_REDIRECTS} redirects: {shown}", "redirect_loop")
    if "@" in response.url and "@" not in target and urls.origin_of(target) == urls.origin_of(response.url):
        source, parsed = can_ada.parse(response.url), can_ada.parse(target)
        parsed.username, parsed.password = source.username, source.password
        return parsed.href
    return target
