"""Turns leases into outcomes. It knows nothing of queues or files, nor of where it runs."""

import asyncio
import time
from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path

from bombyx.base.calls import cancel_all, is_interruption
from bombyx.base.errors import HttpError, Retry, SkipRequest, StopCrawl
from bombyx.base.secrets import redact
from bombyx.config import RunConfig
from bombyx.documents.kinds import UnreadableDocument
from bombyx.engine.failures import fault_from
from bombyx.engine.keys import landing_key
from bombyx.engine.messages import Channel, HasLanded, Lease, Outcome, Purpose, Refusal, Stalled
from bombyx.engine.serialization.requests import Codec
from bombyx.engine.worker.attempt import Attempt
from bombyx.engine.worker.collector import Collector
from bombyx.engine.worker.fetcher import Fetcher, broken_rule
from bombyx.engine.worker.redirects import refused
from bombyx.engine.worker.retry import Replace, next_try
from bombyx.engine.worker.stalls import waiting_line
from bombyx.engine.worker.symptoms import symptom_of
from bombyx.http.response import Response
from bombyx.job.entries import Entry
from bombyx.report import Failure
from bombyx.spiders.context import current_counters, current_fetch
from bombyx.spiders.spider import Spider

_TURN_SECONDS = 0.2


def _was_redirected(response: Response, url: str) -> bool:
    """Whether the site sent this URL elsewhere. That a middleware did, as to a gateway, does not count."""
    if response.url == url or not (response.history or response.request.render):
        return False
    asked = response.history[0].url if response.history else response.request.url
    return asked.partition("#")[0].partition("?")[0] == url.partition("#")[0].partition("?")[0]


class Worker:
    """Owns a task for each lease that it runs."""

    def __init__(
        self, spider: Spider, config: RunConfig, channel: Channel, fetcher: Fetcher, codec: Codec
    ) -> None:
        self._spider, self._retries, self._channel = spider, config.retries, channel
        self._fetcher, self._codec = fetcher, codec
        self._loop = asyncio.get_running_loop()
        self._running: dict[int, tuple[asyncio.Task[None], Attempt]] = {}
        self._turn_ends: float | None = None
        self._stall_seconds = config.timeout
        self._watching = self._loop.create_task(self._watch())

    def start(self, lease: Lease) -> None:
        """Run a lease. Its outcome goes over the channel."""
        entry = lease.entry
        purpose: Purpose = "link" if entry.depth else "start"
        permit_for = (entry.url, entry.recipe.session)
        attempt = Attempt(purpose, entry.tries, entry.excused, entry.tries > 0, lease.permit, permit_for)
        work = self._download if entry.save_in else self._work
        self._running[entry.id] = (self._loop.create_task(work(lease, attempt)), attempt)

    async def halt(self) -> None:
        """Abandon every lease."""
        running, self._running = self._running, {}
        await cancel_all([self._watching, *(task for task, _ in running.values())])

    def _turn_is_over(self) -> bool:
        """Whether callbacks have held the event loop for long enough, in this turn of it.

        Slow ones would otherwise run back to back, with no answer read and no outcome sent meanwhile.
        """
        if self._turn_ends is None:
            self._turn_ends = time.monotonic() + _TURN_SECONDS
            self._loop.call_soon(setattr, self, "_turn_ends", None)
        return time.monotonic() > self._turn_ends

    async def _watch(self) -> None:
        """Name each callback that has been waiting for as long as a request may take."""
        ages: dict[asyncio.Task[None], int] = {}
        while True:
            await asyncio.sleep(self._stall_seconds / 10)
            ages = {
                task: ages.get(task, 0) + 1
                for task, attempt in self._running.values()
                if not attempt.fetching
            }
            for number, (task, _) in self._running.items():
                if ages.get(task, 0) > 10 and (line := waiting_line(task)):
                    self._channel.tell(Stalled(number, line))

    async def _work(self, lease: Lease, attempt: Attempt) -> None:
        entry, fetcher, stage = lease.entry, self._fetcher, "callback"
        current_fetch.set(partial(fetcher.fetch, "link", attempt))
        counters: dict[str, float] = {}
        current_counters.set(counters)
        try:
            attempt.request = request = self._codec.request(entry, lease.live)
            stage = "middleware"
            if type(lease.permit) is Refusal:
                raise refused(lease.permit)
            response = await fetcher.attempt(request, attempt)
            response.raise_for_status()
            outcome = Outcome(
                entry.id, "done", redirected=attempt.has_own_url and _was_redirected(response, entry.url)
            )
            if entry.only is None:
                outcome.landing = landing_key(response.url if outcome.redirected else entry.url, entry.recipe)
            if outcome.redirected and outcome.landing and await self._channel.ask(HasLanded(outcome.landing)):
                raise SkipRequest("redirect_duplicate")
            # Answers arrive in bursts. Letting all of them finish fetching before any is parsed keeps the
            # CPU's caches warm (a tenth less time on small pages), and frees their hosts' slots sooner.
            await asyncio.sleep(0)
            while self._turn_is_over():
                await asyncio.sleep(0)
            stage, request, collector = "callback", response.request, Collector(self._codec)
            for take in (*attempt.takes, response):
                await collector.take((request.callback or self._spider.parse)(take, **request.cb_kwargs))
                if take.unreadable:
                    outcome.unreadable = dict(Counter(outcome.unreadable) + Counter(take.unreadable))
            collector.fill(outcome, entry.only)
            if attempt.hints:
                outcome.hints = attempt.hints | (outcome.hints or {})
            if attempt.failed_downloads and entry.only is None:
                outcome.failed_downloads = list(attempt.failed_downloads)
            if entry.recipe.is_get and response.status_ok:
                outcome.worked = "live" if attempt.asked_site else "cached"
            if attempt.moved_to:
                outcome.symptom = symptom_of(entry.url, attempt, None)
        except BaseException as error:
            fetcher.give_back(attempt)
            if is_interruption(error):
                raise
            if stage == "callback":
                counters.clear()  # a callback that raises contributes nothing
            outcome = await self._judge(entry, attempt, error, stage)
            outcome.symptom = symptom_of(entry.url, attempt, error, is_own=stage == "middleware")
        if self._running.pop(entry.id, None) is not None:
            if outcome.symptom:
                outcome.to_cache = attempt.to_cache
            else:
                fetcher.cache(attempt.to_cache)
            outcome.selectors, outcome.counters = (
                fetcher.selector_news(),
                counters | (outcome.counters or {}) or None,
            )
            self._channel.tell(outcome)

    async def _download(self, lease: Lease, attempt: Attempt) -> None:
        """Fetch a download that failed in an earlier run."""
        from bombyx.spiders import downloads  # most crawls never need it

        entry = lease.entry
        outcome, fetch = Outcome(entry.id, "done"), partial(self._fetcher.fetch, "link", attempt)
        self._fetcher.give_back(attempt)  # the file may be there by now, and then nothing is fetched
        try:
            await downloads.save(
                fetch, self._codec.request(entry, None), downloads.open_folder(Path(entry.save_in))
            )
        except BaseException as error:
            if is_interruption(error):
                raise
            outcome = await self._judge(entry, attempt, error, "middleware")
        if self._running.pop(entry.id, None) is not None:
            self._channel.tell(outcome)

    async def _judge(self, entry: Entry, attempt: Attempt, error: BaseException, stage: str) -> Outcome:
        """The outcome for what was raised. `stage` is the reason under which an error of the user's is listed."""
        if isinstance(error, Retry | StopCrawl):
            attempt.to_cache.clear()
        if isinstance(error, StopCrawl):
            return Outcome(entry.id, "stop", error.reason)
        if isinstance(error, Retry):
            try:
                return self._retry(entry, attempt, error)
            except Exception as final:
                error = final
        elif isinstance(error, SkipRequest):
            if entry.depth or (must_not := broken_rule(error)) is None:
                return Outcome(entry.id, "skipped", error.reason or "skipped", unread=attempt.moved_to)
            error = must_not
        elif isinstance(error, UnreadableDocument) and entry.depth and error.is_about(attempt.request):
            hints = {error.reason: f"Left out, with any others like it: {redact(entry.url)}, as {error}."}
            return Outcome(entry.id, "skipped", error.reason, hints=hints, unread=attempt.moved_to)
        fault = fault_from(error, stage)
        is_dead_link = entry.depth and stage == "middleware" and fault.reason in ("http_404", "http_410")
        outcome = Outcome(entry.id, "missing" if is_dead_link else "failed", fault=fault, error=error)
        request = attempt.request
        if request is None or request.errback is None or entry.errback_done:
            return outcome
        response, collector = getattr(error, "response", None), Collector(self._codec)
        attempt.failed_downloads = ()  # those of a callback that raised come again with its page
        try:
            failure = Failure(
                entry.url, fault.reason, fault.message, fault.traceback, None, request, response
            )
            await collector.take(request.errback(failure))
        except StopCrawl as stop:
            return Outcome(entry.id, "stop", stop.reason)
        except Retry as retry:
            with suppress(HttpError):
                return self._retry(entry, attempt, retry)
            return outcome
        except BaseException as raised:
            if is_interruption(raised):
                raise
            return Outcome(entry.id, "failed", "errback", fault=fault_from(raised, "errback"), error=raised)
        outcome.failed_downloads = list(attempt.failed_downloads)
        return collector.fill(outcome, None)

    def _retry(self, entry: Entry, attempt: Attempt, retry: Retry) -> Outcome:
        outcome = Outcome(entry.id, "retry", next_try=next_try(retry, attempt, self._retries))
        if isinstance(retry, Replace):
            outcome.replacement = self._codec.batch(retry.request)
            if outcome.replacement is None:
                raise HttpError("a middleware returned a request with no usable URL", "unusable_link")
        return outcome
