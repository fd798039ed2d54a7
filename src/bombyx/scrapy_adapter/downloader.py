"""The project's downloader middlewares and Scrapy's own, as one Bombyx middleware.

Scrapy's middlewares decide on redirects and retries. A redirect then joins the queue as a request of its
own, as it does in Scrapy, while a retry waits for Bombyx's backoff and the host's Retry-After.
"""

import time
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import scrapy
from scrapy import signals
from scrapy.core.downloader.handlers.datauri import DataURIDownloadHandler
from scrapy.core.downloader.handlers.file import FileDownloadHandler
from scrapy.downloadermiddlewares.retry import RetryMiddleware as ScrapyRetryMiddleware
from scrapy.exceptions import CloseSpider, IgnoreRequest
from scrapy.http import Response as ScrapyResponse
from scrapy.http.request import NO_CALLBACK
from scrapy.spidermiddlewares.httperror import HttpError as UnhandledStatus
from scrapy.spidermiddlewares.httperror import HttpErrorMiddleware

from bombyx import meta_keys
from bombyx.base.errors import HttpError, Retry, SkipRequest, SpiderError, StopCrawl
from bombyx.engine.worker.retry import Replace
from bombyx.http.request import Request
from bombyx.http.response import REDIRECT_STATUSES, Response
from bombyx.middlewares.retry import RetryMiddleware
from bombyx.scrapy_adapter import wire
from bombyx.scrapy_adapter.choices import Choices
from bombyx.scrapy_adapter.components import Components, JarInUse, awaited, hooks
from bombyx.scrapy_adapter.crawler import AdaptedCrawler
from bombyx.scrapy_adapter.requests import LOCAL_SCHEMES, START_ITEM, Packer, check_supported
from bombyx.scrapy_adapter.settings import is_set

VISIT = "scrapy_visit"
"""The key of `meta` under which a try carries its `Visit` from the middleware to the callback."""

_NOT_FOLLOWED = REDIRECT_STATUSES | {200}
"""With these statuses allowed, the engine leaves redirects and meta refreshes to Scrapy's middlewares."""

Result = ScrapyResponse | scrapy.Request | Exception


@dataclass(slots=True)
class Visit:
    """One try of a Scrapy request."""

    request: scrapy.Request
    shared: list[Any] = field(default_factory=list)
    is_queued: bool = True
    """If not, the project's code awaits the result."""
    result: Result | None = None
    error: HttpError | None = None
    """What the try ends in, unless a middleware makes up for it."""
    began: float = 0
    scheduled: list[scrapy.Request] = field(default_factory=list)
    """What was given to `crawler.engine.crawl` meanwhile."""
    is_scraped: bool = False
    has_failed: bool = False
    """The engine has called the errback. It may yet hold that outcome back, or drop it."""
    is_over: bool = False
    """Its requests have gone to the engine, and no more can be added."""


current_visit: ContextVar[Visit] = ContextVar("bombyx_scrapy_visit")


def _is_worth_retrying(judge: Callable[..., Any], *arguments: Any) -> bool:
    try:
        judge(*arguments)
    except Retry:
        return True
    return False


class Downloader:
    """Owns the chain of downloader middlewares, and runs it around each try."""

    def __init__(
        self, crawler: AdaptedCrawler, components: Components, packer: Packer, choices: Choices
    ) -> None:
        assert crawler.spider is not None
        chain, settings = components.downloader, crawler.settings
        self._crawler, self._packer, self._choices = crawler, packer, choices
        self._on_request = hooks(chain, "process_request", crawler.spider)
        self._on_response = hooks(chain[::-1], "process_response", crawler.spider)
        self._on_exception = hooks(chain[::-1], "process_exception", crawler.spider)
        self._uses_jar = any(isinstance(each, JarInUse) for each in chain)
        self._statuses = [each for each in components.spider if isinstance(each, HttpErrorMiddleware)]
        # Until a project says how to retry, Bombyx's rule holds: a POST that may have had effect is not resent.
        is_projects = any(is_set(settings, f"RETRY_{name}") for name in ("TIMES", "HTTP_CODES", "EXCEPTIONS"))
        self._cautious = [each for each in chain if type(each) is ScrapyRetryMiddleware and not is_projects]
        self._rule = RetryMiddleware()

    def visit(self, request: Request) -> Visit:
        """The visit that this try is, begun now if it has not been."""
        if VISIT not in request.meta:
            request.meta[VISIT] = visit = Visit(*self._packer.unpack(request))
            if visit.request.meta.pop("_bombyx_retry", False) and not request.retry_times:
                visit.request.meta.pop(
                    "retry_times", None
                )  # it had failed, and `retry_failed` starts it anew
            current_visit.set(visit)
        return request.meta[VISIT]  # type: ignore[no-any-return]

    async def process_request(self, request: Request) -> Response | None:
        """Run `process_request` of each middleware, and have `request` send what they leave."""
        if VISIT not in request.meta and not request.cb_kwargs:
            await self._for_engine(request)
            return None
        visit = self.visit(request)
        visit.result = visit.error = None
        if START_ITEM in visit.request.meta:  # no middleware is to see this request
            return Response(request.url)
        if delay := visit.request.meta.pop("delay", None):
            visit.request.meta["delayed"] = [*visit.request.meta.get("delayed", []), float(delay)]
            raise self._retry(visit, visit.request, float(delay))
        try:
            visit.result = await self._first_result(self._on_request, request=visit.request)
            if visit.result is None and visit.request.url.startswith(LOCAL_SCHEMES):
                visit.result = await self._read_locally(visit.request)
        except Exception as error:
            visit.result = await self._recovered(visit, error, may_retry=True)
        if visit.result is not None:
            return Response(request.url)
        self._fill(request, visit.request)
        request.allow_status, visit.began = _NOT_FOLLOWED, time.monotonic()
        request.meta[meta_keys.OWN_REDIRECTS] = (
            request.method == "GET" and "dont_redirect" not in visit.request.meta
        )
        return None

    async def _read_locally(self, request: scrapy.Request) -> ScrapyResponse:
        check_supported(request)
        handler = DataURIDownloadHandler if request.url.startswith("data:") else FileDownloadHandler
        return await handler(self._crawler).download_request(request)

    async def _for_engine(self, request: Request) -> None:
        """A request of the engine's own, as for robots.txt, only takes the way out that the middlewares choose."""
        meta = {"dont_obey_robotstxt": True, "allow_offsite": True, **request.meta}
        theirs, session = scrapy.Request(request.url, NO_CALLBACK, meta=meta), request.session
        try:
            await self._first_result(self._on_request, request=theirs)
        except IgnoreRequest:
            raise SkipRequest("ignored") from None
        self._fill(request, theirs)
        request.session = session

    def _fill(self, request: Request, theirs: scrapy.Request) -> None:
        if self._choices.has_cache and theirs.meta.get("dont_cache"):
            raise SpiderError("Bombyx's cache cannot honour meta['dont_cache']. Run it without a cache.")
        wire.fill(request, theirs, self._uses_jar)
        if self._choices.accepts_anything and b"Accept" not in theirs.headers:
            request.headers.add("Accept", "*/*")

    async def process_error(self, error: HttpError, request: Request) -> Response | None:
        """Run `process_exception` of each middleware. The result is judged in `process_response`."""
        if (visit := request.meta.get(VISIT)) is None:
            self._rule.process_error(error, request, None)
            return None
        visit.error = error
        may_retry = _is_worth_retrying(self._rule.process_error, error, request, None)
        visit.result = await self._recovered(visit, wire.exception_for(error.reason, str(error)), may_retry)
        return Response(request.url)

    async def process_response(self, response: Response) -> None:
        """Run `process_response` of each middleware, and tell the engine what became of the try."""
        visit: Visit | None = response.request.meta.get(VISIT)
        if visit is None or START_ITEM in visit.request.meta:
            return
        result, may_retry = visit.result, True
        if result is None:
            visit.request.meta["download_latency"] = time.monotonic() - visit.began
            result = wire.response_for(response, visit.request)
            await self._crawler.announce(signals.response_downloaded, response=result, request=visit.request)
            if not response.status_ok:
                visit.error = response.status_error()
                may_retry = _is_worth_retrying(self._rule.process_response, response, None)
        try:
            for hook in self._on_response if may_retry else self._without_retry(self._on_response):
                if not isinstance(result, ScrapyResponse):
                    break
                result = hook(request=visit.request, response=result)
                if not isinstance(result, ScrapyResponse):
                    result = _checked(await awaited(result), hook)
        except Exception as error:
            result = error
        visit.result = result
        response.request.allow_status = (response.status,)
        if isinstance(result, ScrapyResponse):
            result.request = result.request or visit.request
            self._crawler.stats.inc_value("response_received_count")
            await self._crawler.announce(signals.response_received, response=result, request=result.request)
        if isinstance(result, scrapy.Request) and result.meta.get("skip_dupefilter_once"):
            raise self._retry(visit, result) from visit.error
        if visit.is_queued:
            self._raise_if_failed(visit)

    def _retry(self, visit: Visit, request: scrapy.Request, delay: float | None = None) -> Retry:
        """Scrapy's middlewares count the tries, so the engine must not."""
        if not visit.is_queued:
            request.meta.pop("skip_dupefilter_once", None)
            visit.request = request
            return Retry(delay=delay, counted=False)
        if visit.scheduled:
            raise SpiderError("crawler.engine.crawl() was called for a try that is then retried.")
        request.meta["_bombyx_retry"] = True
        retry = Replace(self._packer.pack(request, visit.shared))
        retry.delay, retry.counted = delay, False
        return retry

    def _raise_if_failed(self, visit: Visit) -> None:
        """What Scrapy only logs is a failed or missing page in the report."""
        result = visit.result
        if isinstance(result, CloseSpider):
            raise StopCrawl(result.reason)
        if isinstance(result, IgnoreRequest):
            if not is_ignored(result):
                raise HttpError(str(result), "offsite" if "offsite" in str(result) else "redirect_loop")
        elif isinstance(result, Exception):
            is_download = visit.error is not None and visit.error.response is None
            raise visit.error if visit.error and is_download else result
        elif isinstance(result, ScrapyResponse) and not 200 <= result.status < 300:
            try:
                for middleware in self._statuses:
                    middleware.process_spider_input(result)
            except UnhandledStatus:
                error = Response(result.url, result.status).status_error()
                if is_redirected_start(visit.request):  # to the engine it is a link, which may be dead
                    raise HttpError(f"a start URL leads here, and {error}", "start_redirect") from None
                raise error from None

    def _without_retry(self, chain: list[Callable[..., Any]]) -> list[Callable[..., Any]]:
        return [hook for hook in chain if getattr(hook, "__self__", None) not in self._cautious]

    async def _recovered(self, visit: Visit, error: Exception, may_retry: bool) -> Result:
        if isinstance(error, CloseSpider):
            return error
        chain = self._on_exception if may_retry else self._without_retry(self._on_exception)
        try:
            return await self._first_result(chain, request=visit.request, exception=error) or error
        except Exception as raised:
            visit.error = None
            return raised

    @staticmethod
    async def _first_result(chain: list[Callable[..., Any]], **arguments: Any) -> Result | None:
        for hook in chain:
            if (result := hook(**arguments)) is not None and (result := await awaited(result)) is not None:
                return _checked(result, hook)
        return None

    async def download(self, request: scrapy.Request, fetch: Callable[[Request], Any]) -> ScrapyResponse:
        """`crawler.engine.download_async`: the response after retries and redirects, whatever its status."""
        while True:
            visit = Visit(request, is_queued=False)
            await fetch(Request(request.url, meta={VISIT: visit, meta_keys.ALLOW_NON_HTML: True}))
            if isinstance(visit.result, Exception):
                raise visit.result
            if not isinstance(visit.result, scrapy.Request):
                assert visit.result is not None
                return visit.result
            request = visit.result


def is_ignored(result: Result | None) -> bool:
    """Whether a middleware chose to leave the request out. Scrapy's own raise the same for two faults."""
    faults = ("max redirections reached", "Filtered offsite request")
    return isinstance(result, IgnoreRequest) and not str(result).startswith(faults)


def is_redirected_start(request: scrapy.Request) -> bool:
    """Whether a start request's redirects led to this one."""
    meta = request.meta
    return bool(meta.get("is_start_request") and meta.get("redirect_times") and not meta.get("depth"))


def _checked(result: Any, hook: Callable[..., Any]) -> Result:
    if not isinstance(result, ScrapyResponse | scrapy.Request):
        name = getattr(hook, "func", hook).__qualname__
        raise SpiderError(f"{name} returned {result!r}, not a Response or a Request.")
    return result
