"""Turns leases into outcomes. It knows nothing of queues or files, nor of where it runs."""

from __future__ import annotations

import asyncio
from functools import partial

from msgspec import Struct

from bombyx.base import urls
from bombyx.base.errors import HttpError, Retry, SkipRequest, StopCrawl
from bombyx.config import RunConfig
from bombyx.engine.faults import fault_from
from bombyx.engine.messages import Channel, Entry, Lease, Outcome, Purpose, Refusal, Terms, landing
from bombyx.engine.serialization.requests import Codec
from bombyx.engine.worker.collector import Harvest
from bombyx.engine.worker.fetcher import Fetcher, Replace, broken_rule, gave_up
from bombyx.engine.worker.redirects import Attempt, refused
from bombyx.engine.worker.retry import backoff
from bombyx.http.request import Request
from bombyx.net.transport import Transport
from bombyx.report import Failure
from bombyx.spiders.context import current_fetch
from bombyx.spiders.spider import Spider

_MAX_EXCUSES = 12


class _Task(Struct):
    """What is known of a lease so far, for judging whatever it raises."""

    lease: Lease
    attempt: Attempt
    request: Request | None = None
    stage: str = "callback"
    error: BaseException | None = None


class Worker:
    def __init__(
        self,
        spider: Spider,
        config: RunConfig,
        channel: Channel,
        terms: Terms,
        transport: Transport | None = None,
    ) -> None:
        self._spider, self._config, self._channel = spider, config, channel
        self.codec = Codec(spider, terms.allow_live)
        self.fetcher = Fetcher(spider, config, channel, terms, transport)
        self._loop = asyncio.get_running_loop()
        self._running: dict[int, asyncio.Task[None]] = {}

    def start(self, lease: Lease) -> None:
        self._running[lease.entry.id] = self._loop.create_task(self._work(lease))

    async def halt(self) -> None:
        running, self._running = self._running, {}
        for task in running.values():
            task.cancel()
        await asyncio.gather(*running.values(), return_exceptions=True)

    async def _work(self, lease: Lease) -> None:
        entry = lease.entry
        purpose: Purpose = "link" if entry.depth else "start"
        attempt = Attempt(purpose, lease.permit, (entry.url, entry.recipe.session), entry.tries > 0)
        task = _Task(lease, attempt)
        current_fetch.set(partial(self.fetcher.fetch, "link", attempt))
        try:
            outcome = await self._visit(task)
        except (Exception, asyncio.CancelledError) as error:
            self.fetcher.hops.give_back(attempt)
            if entry.id not in self._running or self._running[entry.id].cancelling():
                raise  # else what was cancelled is something of the spider's own
            outcome = await self._judge(task, error)
        if self._running.pop(entry.id, None) is not None:
            self.fetcher.cache(attempt)
            outcome.selectors = self.fetcher.usage.news()
            self._channel.finish(outcome, task.error)

    async def _visit(self, task: _Task) -> Outcome:
        entry = task.lease.entry
        task.request = self.codec.request(entry, task.lease.live)
        task.stage = "middleware"
        if type(task.lease.permit) is Refusal:
            raise refused(task.lease.permit)
        response = await self.fetcher.attempt(task.request, task.attempt)
        request = response.request
        response._raise_unless_allowed()
        outcome = Outcome(entry.id, "done", redirected=response.url != entry.url)
        if entry.only is None:
            outcome.landing = landing(urls.canonical(response.url), entry.recipe)
        if outcome.redirected and outcome.landing and await self._channel.has_landed(outcome.landing):
            raise SkipRequest("redirect_duplicate")
        # Answers arrive in bursts. Letting all of them finish fetching before any is parsed keeps the
        # CPU's caches warm (a tenth less time on small pages), and frees their hosts' slots sooner.
        await asyncio.sleep(0)
        task.stage = "callback"
        harvest = Harvest(self.codec)
        await harvest.take((request.callback or self._spider.parse)(response, **request.cb_kwargs))
        if response._noted:
            outcome.unreadable = dict(response._noted)
        return harvest.fill(outcome, entry.only)

    async def _judge(self, task: _Task, error: BaseException) -> Outcome:
        entry = task.lease.entry
        if isinstance(error, Retry | StopCrawl):
            task.attempt.to_cache.clear()
        if isinstance(error, StopCrawl):
            return Outcome(entry.id, "stop", error.reason)
        if isinstance(error, Retry):
            try:
                if retry := self._retry(task, error):
                    return retry
                error = gave_up(error, entry.tries + entry.excused + 1)
            except Exception as bad_replacement:
                error = bad_replacement
        elif isinstance(error, SkipRequest):
            if entry.depth or (must_not := broken_rule(error)) is None:
                return Outcome(entry.id, "skipped", error.reason or "skipped")
            error = must_not
        gone = (
            task.stage == "middleware"
            and isinstance(error, HttpError)
            and error.reason in ("http_404", "http_410")
        )
        task.error = error
        outcome = Outcome(
            entry.id, "missing" if gone and entry.depth else "failed", fault=fault_from(error, task.stage)
        )
        return await self._errback(task, outcome)

    def _retry(self, task: _Task, retry: Retry) -> Outcome | None:
        entry: Entry = task.lease.entry
        throttled = getattr(retry.__cause__, "status", None) in (429, 503)
        excused = throttled and task.lease.excuse_throttling and entry.excused < _MAX_EXCUSES
        counted = retry.counted and not excused
        if counted and entry.tries >= self._config.retries:
            return None
        delay = retry.delay
        if delay is None and task.request is not None:
            delay = task.request.take_retry_delay_secs()
        if delay is None:
            delay = backoff(entry.tries + entry.excused)
        outcome = Outcome(entry.id, "retry", delay=delay, counted=counted)
        if isinstance(retry, Replace):
            outcome.replacement = self.codec.batch(retry.request)
            if outcome.replacement is None:
                raise HttpError("a middleware returned a request with no usable URL", "unusable_link")
        return outcome

    async def _errback(self, task: _Task, outcome: Outcome) -> Outcome:
        request, fault, entry = task.request, outcome.fault, task.lease.entry
        if request is None or request.errback is None or fault is None or entry.errback_done:
            return outcome
        response = getattr(task.error, "response", None)
        harvest = Harvest(self.codec)
        try:
            failure = Failure(
                entry.url, fault.reason, fault.message, fault.traceback, None, request, response
            )
            await harvest.take(request.errback(failure))
        except StopCrawl as stop:
            return Outcome(entry.id, "stop", stop.reason)
        except Exception as error:
            if isinstance(error, Retry):
                return self._retry(task, error) or outcome
            task.error = error
            return Outcome(entry.id, "failed", "errback", fault=fault_from(error, "errback"))
        return harvest.fill(outcome, None)
