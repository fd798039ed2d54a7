"""One try of a request: middlewares, hops, rendering, middlewares."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from inspect import isawaitable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bombyx import meta_keys
from bombyx.base import urls
from bombyx.base.calls import call
from bombyx.base.errors import HttpError, Retry, SkipRequest, SpiderError
from bombyx.config import RunConfig
from bombyx.engine.messages import Channel, Cookies, Purpose, Terms
from bombyx.engine.worker.redirects import Attempt, Hops
from bombyx.engine.worker.retry import backoff
from bombyx.html.usage import SelectorUsage
from bombyx.http.render import Render
from bombyx.http.request import Request
from bombyx.http.response import HtmlResponse, Response
from bombyx.middlewares.retry import RetryMiddleware
from bombyx.net.cache import Cache
from bombyx.net.cookies import parse_header
from bombyx.net.http import HttpTransport
from bombyx.net.transport import Transport
from bombyx.spiders.spider import Spider

if TYPE_CHECKING:
    from bombyx.browser.browser import Browser

_RULES = {
    "robots": "robots.txt forbids this URL. If the site allows you anyway, set obey_robots=False",
    "offsite": "it leads outside allowed_domains",
    "private_address": "it leads to a private address. To allow that, put the host in allowed_domains",
    "unusable_link": f"it is or leads to no absolute HTTP URL of at most {urls.MAX_URL_LENGTH:,} characters",
}


class Replace(Retry):
    """A middleware returned a request to try in place of this one."""

    def __init__(self, request: Request) -> None:
        super().__init__("a middleware asked for another try", request.take_retry_delay_secs())
        self.request = request


def gave_up(retry: Retry, tries: int) -> HttpError:
    """The error that a request ends in when it has no retry left."""
    after = f" (tried {tries} times)" if tries > 1 else ""
    if isinstance(cause := retry.__cause__, HttpError) and not retry.reason:
        return HttpError(f"{cause}{after}", cause.reason, transient=True, response=cause.response)
    return HttpError(f"{retry.reason or 'the answer was refused with Retry'}{after}", "retry")


def broken_rule(skip: SkipRequest) -> HttpError | None:
    """The error for a request that had to be fetched, if one of the engine's rules forbade it."""
    return HttpError(_RULES[skip.reason], skip.reason, sent=False) if skip.reason in _RULES else None


class Fetcher:
    def __init__(
        self, spider: Spider, config: RunConfig, channel: Channel, terms: Terms, transport: Transport | None
    ) -> None:
        self._spider, self._config, self._channel = spider, config, channel
        self.usage = SelectorUsage()
        self._http = HttpTransport(config)
        self._cache = (
            None if config.cache is None else Cache(Path(config.cache).expanduser(), config, terms.began)
        )
        self._browser: Browser | None = None
        self.hops = Hops(config, channel, transport or self._http, self._cache, terms.proxies)
        chain = list(config.middlewares)
        if not any(isinstance(middleware, RetryMiddleware) for middleware in chain):
            chain.insert(0, RetryMiddleware())

        def hooks(name: str) -> list[Callable[..., Any]]:
            return [getattr(middleware, name) for middleware in chain if hasattr(middleware, name)]

        self._on_request = hooks("process_request")
        self._on_response = hooks("process_response")[::-1]
        self._on_error = hooks("process_error")[::-1]

    async def close(self) -> None:
        if self._browser is not None:
            await self._browser.close()
        if self._cache is not None:
            self._cache.close()
        self._http.close()

    def cache(self, attempt: Attempt) -> None:
        if self._cache is not None and attempt.to_cache:
            self._cache.store(attempt.to_cache)

    async def attempt(self, request: Request, attempt: Attempt) -> HtmlResponse:
        """The answer, whatever its status. Raises HttpError, or a signal."""
        attempt.own_proxy = request.proxy
        answer: Any = None
        try:
            for hook in self._on_request:
                result = await call(hook, request, self._spider)
                if isinstance(result, Response):
                    answer, result.request = result, request
                    self.hops.give_back(attempt)
                    break
                request = request if result is None else _checked(result, Request, hook)
            if answer is None:
                answer = await self.hops.follow(request, attempt)
                if request.render and answer.status_ok and answer.looks_like_html:
                    answer = await self._render(answer, request.render, attempt)
        except HttpError as error:
            answer = await self._recover(error, request, attempt)
        finally:
            self.hops.give_back(attempt)
        answer = self._prepared(answer, attempt)
        # A robots.txt must take the same way out as any request, but is no page for a middleware to judge.
        for hook in self._on_response if attempt.purpose != "robots" else ():
            if (result := hook(answer, self._spider)) is not None:
                result = await result if isawaitable(result) else result
                answer = self._prepared(_answer(result, request, attempt, hook) or answer, attempt)
        return answer  # type: ignore[no-any-return]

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
        answer._usage, answer._own_proxy = self.usage, attempt.own_proxy
        return answer

    async def obtain(
        self, request: Request, purpose: Purpose, parent: Attempt, save_to: Path | None
    ) -> HtmlResponse:
        """Try until there is an answer, or no retry is left. The status is the caller's to judge."""
        tries = excused = 0
        while True:
            attempt = Attempt(purpose, retrying=parent.retrying or tries > 0, save_to=save_to)
            copy = request.with_meta(**{meta_keys.RETRY_TIMES: tries + excused} if tries + excused else {})
            try:
                response = await self.attempt(copy, attempt)
            except Retry as retry:
                if retry.counted and tries >= self._config.retries:
                    raise gave_up(retry, tries + excused + 1) from None
                await asyncio.sleep(backoff(tries) if retry.delay is None else retry.delay)
                tries, excused = tries + retry.counted, excused + (not retry.counted)
                request = retry.request if isinstance(retry, Replace) else request
            else:
                parent.to_cache += attempt.to_cache
                return response

    async def fetch(
        self, purpose: Purpose, parent: Attempt | None, request: Request, save_to: Path | None = None
    ) -> HtmlResponse:
        """`Spider.fetch`. The `parent` is the attempt whose callback or middleware calls it, if any."""
        attempt = parent or Attempt(purpose)
        self.hops.give_back(attempt)  # a middleware that fetches must not wait for the slot that it holds
        try:
            try:
                response = await self.obtain(request, purpose, attempt, save_to)
            except SkipRequest as skip:
                raise broken_rule(skip) or HttpError(f"skipped as {skip.reason}", skip.reason) from None
            response._raise_unless_allowed()
        except HttpError as error:
            error.args = (f"{urls.redact(request.url)}: {error}",)
            raise
        finally:
            if parent is None:
                self.cache(attempt)
        return response

    async def _render(self, source: HtmlResponse, how: Render, attempt: Attempt) -> HtmlResponse:
        if self._browser is None:
            from bombyx.browser.browser import Browser

            self._browser = Browser(self._config.browser_tabs)
        page = source.request
        cookies = parse_header(attempt.cookies)

        async def load(request: Request, navigates: bool) -> HtmlResponse:
            request.session = page.session
            request.meta = {meta_keys.ALLOW_NON_HTML: True}
            if attempt.own_proxy:
                request.meta[meta_keys.PROXY] = attempt.own_proxy
            if "user-agent" in page.headers:
                request.headers["User-Agent"] = page.headers["user-agent"]
            return await self.obtain(request, "link" if navigates else "asset", attempt, None)

        def keep(url: str, lines: list[str]) -> None:
            self._channel.keep(Cookies(page.session, url, lines, {}))

        return await self._browser.render(
            source, how, cookies, page.timeout or self._config.timeout, load, keep
        )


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
