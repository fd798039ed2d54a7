"""One try of a request: middlewares, hops, rendering, middlewares."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from inspect import isawaitable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec.structs import replace

from bombyx import meta_keys
from bombyx.base import urls
from bombyx.base.calls import call
from bombyx.base.errors import HttpError, Retry, SkipRequest, SpiderError
from bombyx.base.secrets import redact
from bombyx.config import RunConfig
from bombyx.documents.kinds import is_document
from bombyx.engine.messages import AwaitLogin, Channel, LoggedIn, LoggedOut, Purpose, Refusal, RunInfo
from bombyx.engine.serialization.requests import Codec, full_url
from bombyx.engine.worker.attempt import Attempt, Terms
from bombyx.engine.worker.errands import Errand, read_if_page
from bombyx.engine.worker.redirects import Redirects, refused
from bombyx.engine.worker.retry import Again, Replace, next_try
from bombyx.html.usage import SelectorUsage
from bombyx.http.request import Request
from bombyx.http.response import HtmlResponse, Response
from bombyx.middlewares.retry import RetryMiddleware
from bombyx.net.http import HttpTransport
from bombyx.net.transport import Transport
from bombyx.spiders.spider import Spider, optional_hook

if TYPE_CHECKING:
    from bombyx.engine.worker.rendering import Renderer
    from bombyx.net.cache.cache import Cache

_RULES = {
    "robots": "robots.txt forbids this URL. If the site allows you anyway, set obey_robots=False",
    "offsite": "it leads outside allowed_domains",
    "private_address": "it leads to a private address. To allow that, put the host in allowed_domains",
    "unusable_link": f"it is or leads to no absolute HTTP URL of at most {urls.MAX_URL_LENGTH:,} characters",
}


def broken_rule(skip: SkipRequest) -> HttpError | None:
    """The error for a request that had to be fetched, if one of the engine's rules forbade it."""
    return HttpError(_RULES[skip.reason], skip.reason, sent=False) if skip.reason in _RULES else None


def _open_cache(config: RunConfig, began: float) -> Cache | None:
    if config.cache is None:
        return None
    from bombyx.net.cache.cache import Cache  # most crawls never need it

    return Cache(Path(config.cache).expanduser(), config, began)


class Exchange(NamedTuple):
    """One try, for a spider whose `around_attempt(request, exchange)` makes each try in the fetcher's place."""

    send: Callable[[Request], Awaitable[HtmlResponse]]
    """Makes the usual try."""
    give_back: Callable[[], None]
    """Frees the host's slot, before a wait. `send` then asks for another."""
    attempt: Attempt
    channel: Channel


class Fetcher:
    """Owns a process's connections, cache and browser, and runs the middlewares around each try."""

    def __init__(
        self,
        spider: Spider,
        config: RunConfig,
        channel: Channel,
        info: RunInfo,
        transport: Transport | None = None,
    ) -> None:
        self._spider, self._config, self._channel = spider, config, channel
        self.codec, self._logs_in = Codec(spider, info.allow_live), optional_hook(spider, "login", "session")
        self.logged_out = optional_hook(spider, "logged_out", "response")
        self._around = getattr(spider, "around_attempt", None)
        self._usage = SelectorUsage()
        self.selector_news = self._usage.news
        self._http = HttpTransport(config)
        self._cache = _open_cache(config, info.began)
        self._is_online = transport is None and not config.offline
        self._renderer: Renderer | None = None
        self._redirects = Redirects(config, channel, transport or self._http, self._cache, info.proxies)
        self.give_back = self._redirects.give_back
        chain = list(config.middlewares)
        if not any(isinstance(middleware, RetryMiddleware) for middleware in chain):
            chain.insert(0, RetryMiddleware())

        def hooks(name: str) -> list[Callable[..., Any]]:
            return [getattr(middleware, name) for middleware in chain if hasattr(middleware, name)]

        self._on_request = hooks("process_request")
        self._on_response = hooks("process_response")[::-1]
        self._on_error = hooks("process_error")[::-1]

    async def close(self) -> None:
        """Close the browser, the cache and every connection."""
        if self._renderer is not None:
            await self._renderer.close()
        if self._cache is not None:
            self._cache.close()
        self._http.close()

    def cache(self, rows: list[tuple[object, ...]]) -> None:
        """Store answers that nobody has refused."""
        if self._cache is not None and rows:
            self._cache.store(rows)

    async def attempt(self, request: Request, attempt: Attempt) -> HtmlResponse:
        """The answer, whatever its status. Raises HttpError, or a signal."""
        if self._around is None:
            return await self._attempt(attempt, request)
        give_back = partial(self.give_back, attempt)
        try:
            exchange = Exchange(partial(self._attempt, attempt), give_back, attempt, self._channel)
            return self._prepared(await self._around(request, exchange), attempt)
        finally:
            give_back()

    async def _attempt(self, attempt: Attempt, request: Request) -> HtmlResponse:
        attempt.request, attempt.own_proxy = request, request.proxy
        answer: Any = None
        terms = attempt.terms
        if (
            self._logs_in
            and self._on_request
            and not (attempt.permit or terms.ungated or terms.purpose == "robots")
        ):
            await self._await_login(request, attempt)
        try:
            for hook in self._on_request:
                result = await call(hook, request, self._spider)
                if isinstance(result, Response):
                    answer, result.request = result, request
                    self.give_back(attempt)
                    break
                attempt.request = request = request if result is None else _checked(result, Request, hook)
            if answer is None:
                answer = await self._redirects.follow(request, attempt)
                if request.render and answer.status_ok and answer.looks_like_html:
                    answer = await self.rendering().render(answer, request.render, attempt)
                    for take in attempt.rendered.takes if attempt.rendered else ():
                        self._prepared(take, attempt)
        except HttpError as error:
            answer = await self._recover(error, request, attempt)
        finally:
            self.give_back(attempt)
        answer = self._prepared(answer, attempt)
        if self.logged_out and attempt.trail.login and terms.purpose != "asset" and not terms.browser:
            await self._check_login(self.logged_out, answer, attempt)
        # A robots.txt must take the same way out as any request, but is no page for a middleware to judge.
        for hook in self._on_response if terms.purpose != "robots" else ():
            if (result := hook(answer, self._spider)) is not None:
                result = await result if isawaitable(result) else result
                answer = self._prepared(_answer(result, request, attempt, hook) or answer, attempt)
        if is_document(answer._body, answer.content_type) and not terms.browser:
            from bombyx.http import documents

            if documents.is_wanted(self._spider, request.callback):
                await documents.read_ahead(answer)
        return answer  # type: ignore[no-any-return]

    async def _await_login(self, request: Request, attempt: Attempt) -> None:
        """A middleware may add what the login has brought, so it must not run before the login, nor outlive it."""
        number = await self._channel.ask(
            AwaitLogin(None if request.session is None else str(request.session))
        )
        if isinstance(number, Refusal):
            raise refused(number)
        attempt.trail.login = number

    async def _check_login(
        self, logged_out: Callable[..., Any], answer: HtmlResponse, attempt: Attempt
    ) -> None:
        """Raise unless the answer is one for a session that is logged in."""
        request = answer.request
        read_if_page(answer, attempt.terms.save_to)
        about = (
            None if request.session is None else str(request.session),
            attempt.trail.login,
            full_url(request) or "",
        )
        if not await call(logged_out, answer):
            if answer.status_ok:
                self._channel.tell(LoggedIn(*about))
        elif await self._channel.ask(LoggedOut(*about)):
            raise Again()
        else:
            raise HttpError(
                "logged_out() is true for this page, though the login works for others", "logged_out"
            )

    def rendering(self) -> Renderer:
        """The renderer, which is made on first use."""
        if self._renderer is None:
            from bombyx.engine.worker.rendering import Network, Renderer  # most crawls never need it

            network = Network(self.obtain, self.cache, self._http if self._is_online else None)
            self._renderer = Renderer(self._config, self._channel, network)
        return self._renderer

    async def _recover(self, error: HttpError, request: Request, attempt: Attempt) -> Response:
        for hook in self._on_error:
            if answer := _answer(await call(hook, error, request, self._spider), request, attempt, hook):
                return answer
        raise error

    def _prepared(self, answer: Response, attempt: Attempt) -> HtmlResponse:
        if not isinstance(answer, HtmlResponse):
            answer = HtmlResponse(
                answer.url, answer.status, answer.headers, answer.body, answer.request, answer.history
            )
        answer.attach(self._usage, attempt.own_proxy)
        return answer

    async def obtain(
        self, request: Request, purpose: Purpose, parent: Attempt, errand: Errand | None = None
    ) -> HtmlResponse:
        """Try until there is an answer, or no retry is left. The status is for the caller, or `errand`, to judge."""
        tries = excused = 0
        terms = replace(parent.terms, purpose=purpose, save_to=errand.save_to if errand else None)
        while True:
            attempt = Attempt(replace(terms, retrying=True) if tries else terms, tries, excused)
            copy = request.with_meta(**{meta_keys.RETRY_TIMES: tries + excused} if tries + excused else {})
            answer: HtmlResponse | HttpError | SkipRequest
            try:
                try:
                    answer = await self.attempt(copy, attempt)
                except Retry as retry:
                    delay, tries, excused = next_try(retry, attempt, self._config.retries)
                    request = retry.request if isinstance(retry, Replace) else request
                    await asyncio.sleep(delay)
                    continue
            except (HttpError, SkipRequest) as error:
                answer = error
            if errand is not None and await errand.goes_again(attempt, answer):
                tries = excused = 0
            elif isinstance(answer, Exception):
                raise answer
            else:
                parent.to_cache += attempt.to_cache
                return answer

    async def fetch(
        self,
        purpose: Purpose,
        parent: Attempt | None,
        request: Request,
        save_to: Path | None = None,
        is_blank: Callable[[HtmlResponse], bool] | None = None,
    ) -> HtmlResponse:
        """`Spider.fetch`. The `parent` is the attempt whose callback or middleware calls it, if any."""
        attempt = parent or Attempt(Terms(purpose))
        errand = Errand(self.codec, self._channel, request, save_to, is_blank)
        self.give_back(attempt)  # a middleware that fetches must not wait for the slot that it holds
        attempt.errands.waiting += 1
        attempt.errands.has_acted |= not request.idempotent
        try:
            try:
                response = await self.obtain(request, purpose, attempt, errand)
            except SkipRequest as skip:
                raise broken_rule(skip) or HttpError(f"skipped as {skip.reason}", skip.reason) from None
            errand.check(response)
            attempt.errands.have_brought = True
        except HttpError as error:
            if failed := errand.failed_download(error):
                attempt.errands.failed_downloads += (failed,)
                if parent is None:
                    self._channel.tell(failed)
            error.args = (f"{redact(request.url)}: {error}",)
            raise
        finally:
            attempt.errands.waiting -= 1
            if parent is None:
                self.cache(attempt.to_cache)
        return response


def _checked(result: Any, kind: type, hook: Callable[..., Any]) -> Any:
    if not isinstance(result, kind):
        raise SpiderError(f"{hook.__qualname__} returned {result!r}. Return None, a Request or a Response.")
    return result


def _answer(result: Any, request: Request, attempt: Attempt, hook: Callable[..., Any]) -> Response | None:
    """What a middleware's reply to a response or an error stands for."""
    if isinstance(result, Request):
        if result.proxy == request.proxy != attempt.own_proxy:  # a middleware's choice is made anew
            del result.meta[meta_keys.PROXY]
        raise Replace(result)
    if result is not None:
        _checked(result, Response, hook).request = request
    return result  # type: ignore[no-any-return]
