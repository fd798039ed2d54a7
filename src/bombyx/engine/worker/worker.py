"""Turns leases into outcomes. It knows nothing of queues or files, nor of where it runs."""

import asyncio
import time
import zlib
from collections import Counter
from contextlib import suppress
from functools import partial

from bombyx.base.calls import cancel_all, is_interruption
from bombyx.base.errors import HttpError, Retry, SkipRequest, StopCrawl
from bombyx.base.secrets import redact
from bombyx.config import RunConfig
from bombyx.documents.kinds import UnreadableDocument
from bombyx.engine.failures import fault_from
from bombyx.engine.keys import landing_key
from bombyx.engine.messages import Channel, HasLanded, Lease, Outcome, Refusal, Stalled
from bombyx.engine.worker.attempt import Attempt, Terms
from bombyx.engine.worker.collector import Collector
from bombyx.engine.worker.fetcher import Fetcher, broken_rule
from bombyx.engine.worker.redirects import refused
from bombyx.engine.worker.retry import Again, Replace, next_try
from bombyx.engine.worker.stalls import waiting_line
from bombyx.engine.worker.symptoms import gate_in, is_filled, moved_to, named, symptom_of
from bombyx.http.gates import has_form, size_of
from bombyx.http.response import HtmlResponse, Response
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

    def __init__(self, spider: Spider, config: RunConfig, channel: Channel, fetcher: Fetcher) -> None:
        self._spider, self._retries, self._channel = spider, config.retries, channel
        self._fetcher, self._codec = fetcher, fetcher.codec
        self._loop = asyncio.get_running_loop()
        self._running: dict[int, tuple[asyncio.Task[None], Attempt]] = {}
        self._turn_ends: float | None = None
        self._stall_seconds = config.timeout
        self._watching = self._loop.create_task(self._watch())

    def start(self, lease: Lease) -> None:
        """Run a lease. Its outcome goes over the channel."""
        entry = lease.entry
        terms = Terms("link" if entry.depth else "start", False, entry.tries > 0 or entry.walls > 0)
        attempt = Attempt(terms, entry.tries, entry.excused, lease.permit, (entry.url, entry.recipe.session))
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
                if not attempt.errands.waiting
            }
            for number, (task, _) in self._running.items():
                if ages.get(task, 0) > 10 and (line := waiting_line(task)):
                    self._channel.tell(Stalled(number, line))

    async def _work(self, lease: Lease, attempt: Attempt) -> None:
        entry, fetcher, stage = lease.entry, self._fetcher, "callback"
        current_fetch.set(partial(fetcher.fetch, "link", attempt))
        counters: dict[str, float] = {}
        current_counters.set(counters)
        page = gate = None
        try:
            attempt.request = request = self._codec.request(entry, lease.live)
            stage = "middleware"
            if type(lease.permit) is Refusal:
                raise refused(lease.permit)
            response = await fetcher.attempt(request, attempt)
            response.raise_for_status()
            gate = gate_in(entry.url, attempt, response) if response.status_ok else None
            # A callback may be there to log in, so it sees a gate that has a form. It counts only if it submits.
            if gate and (gate.reason == "bot_check" or not has_form(response)):
                raise gate
            outcome = await self._landing(entry, attempt, response)
            stage, page = "callback", response
            await self._call_back(entry, attempt, response, outcome)
            if gate and not (attempt.errands.has_acted or any(not b.recipe.is_get for b in outcome.batches)):
                raise gate
            if attempt.rendered:
                outcome = await self._without_data(entry, attempt, outcome)
        except BaseException as error:
            fetcher.give_back(attempt)
            if is_interruption(error):
                raise
            if stage == "callback":
                counters.clear()  # a callback that raises contributes nothing
            if (
                isinstance(error, SkipRequest) and stage == "middleware"
            ):  # the redirect was not followed to its end
                gate = gate or gate_in(entry.url, attempt, None)
            cause = gate if gate and not isinstance(error, StopCrawl) else named(error, entry.url, attempt)
            outcome = await self._judge(entry, attempt, cause, stage)
            if not isinstance(cause, StopCrawl | Again) and (
                page is None or not isinstance(cause, SkipRequest)
            ):
                outcome.symptom = symptom_of(entry.url, attempt, page, cause)
        if self._running.pop(entry.id, None) is not None:
            if outcome.symptom:
                outcome.to_cache = attempt.to_cache
            else:
                fetcher.cache(attempt.to_cache)
            outcome.selectors, outcome.sent = fetcher.selector_news(), attempt.trail.sent
            outcome.counters = counters | (outcome.counters or {}) or None
            self._channel.tell(outcome)
        # An error's traceback holds this frame, so these would hold the error and its response in a cycle.
        outcome = cause = gate = None  # type: ignore[assignment]

    async def _landing(self, entry: Entry, attempt: Attempt, response: HtmlResponse) -> Outcome:
        """The start of the outcome for a page. Raises if a redirect has led to one that its callback has had."""
        has_own_url = attempt.rendered is None or attempt.rendered.has_own_url
        outcome = Outcome(entry.id, "done", redirected=has_own_url and _was_redirected(response, entry.url))
        if entry.only is None:
            outcome.landing = landing_key(response.url if outcome.redirected else entry.url, entry.recipe)
        if outcome.redirected and outcome.landing and await self._channel.ask(HasLanded(outcome.landing)):
            raise SkipRequest("redirect_duplicate")
        # Answers arrive in bursts. Letting all of them finish fetching before any is parsed keeps the
        # CPU's caches warm (a tenth less time on small pages), and frees their hosts' slots sooner.
        await asyncio.sleep(0)
        while self._turn_is_over():
            await asyncio.sleep(0)
        return outcome

    async def _call_back(
        self, entry: Entry, attempt: Attempt, response: HtmlResponse, outcome: Outcome
    ) -> None:
        """Run the callback, and fill the outcome with what it gave."""
        request, collector, rendered = response.request, Collector(self._codec), attempt.rendered
        # A callback that yields nothing may keep records of its own, so it is not shown the same page twice.
        is_repeat = entry.barren is not None and entry.barren == zlib.crc32(response.body)
        for take in (*rendered.takes, response) if rendered else (response,) * (not is_repeat):
            await collector.take((request.callback or self._spider.parse)(take, **request.cb_kwargs))
            if take.unreadable:
                outcome.unreadable = dict(Counter(outcome.unreadable) + Counter(take.unreadable))
        collector.fill(outcome, entry.only)
        if rendered and rendered.hints:
            outcome.hints = rendered.hints | (outcome.hints or {})
        if attempt.errands.failed_downloads and entry.only is None:
            outcome.failed_downloads = list(attempt.errands.failed_downloads)
        if attempt.trail.moved_to:
            outcome.moved_to = moved_to(entry.url, attempt)
        if outcome.landing and response.status_ok and not outcome.moved_to:
            outcome.size = size_of(response)
        if outcome.count > 1 or outcome.bad_items:
            return
        if outcome.count and (attempt.errands.have_brought or is_filled(outcome.rows, response)):
            return
        if response.status_ok or outcome.moved_to:
            own_redirect = None if response.status_ok else gate_in(entry.url, attempt, None)
            outcome.symptom = symptom = symptom_of(entry.url, attempt, response, own_redirect)
            has_notes = outcome.skipped or outcome.hints or outcome.counters or current_counters.get()
            if symptom and not (outcome.count or outcome.batches or outcome.failed_downloads or has_notes):
                symptom.barren = zlib.crc32(response.body)

    async def _without_data(self, entry: Entry, attempt: Attempt, outcome: Outcome) -> Outcome:
        """The outcome for a rendered page, which fails if it gave no row because its site refused it a call."""
        assert attempt.rendered
        symptom, calls = outcome.symptom, attempt.rendered.calls
        # Many pages make a call that always fails, so one that got any answer may be whole, unless it failed before.
        is_lenient = bool(outcome.batches or (calls.working and not entry.errback_done))
        error = self._fetcher.rendering().missing_data(attempt, symptom is None, is_lenient)
        if symptom and error:
            # By a second try, other pages may have shown that they give rows without that call.
            retry = Retry(delay=1)
            retry.__cause__, symptom.target = error, "a refused call"
            is_last = entry.tries or not symptom.may_repeat
            outcome = await self._judge(entry, attempt, error if is_last else retry, "callback")
            outcome.symptom = symptom
        return outcome

    async def _download(self, lease: Lease, attempt: Attempt) -> None:
        """Fetch a download that failed in an earlier run."""
        from bombyx.spiders import downloads  # most crawls never need it

        entry = lease.entry
        outcome, fetch = Outcome(entry.id, "done"), partial(self._fetcher.fetch, "link", attempt)
        self._fetcher.give_back(attempt)  # the file may be there by now, and then nothing is fetched
        try:
            await downloads.save(
                fetch, self._codec.request(entry, None), downloads.open_folder(entry.save_in)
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
                error = named(final, entry.url, attempt)
        elif isinstance(error, SkipRequest):
            if entry.depth or (must_not := broken_rule(error)) is None:
                return Outcome(
                    entry.id, "skipped", error.reason or "skipped", moved_to=attempt.trail.moved_to
                )
            error = must_not
        elif isinstance(error, UnreadableDocument) and entry.depth and error.is_about(attempt.request):
            hints = {error.reason: f"Left out, with any others like it: {redact(entry.url)}, as {error}."}
            return Outcome(entry.id, "skipped", error.reason, hints=hints, moved_to=attempt.trail.moved_to)
        fault = fault_from(error, stage)
        # A start URL or a sitemap stands for pages that nothing else leads to, and so does the next page of a list.
        is_link = entry.depth and not (entry.recipe.label or entry.recipe.callback).endswith("parse_sitemap")
        if is_link and fault.reason == "gate" and landing_key(entry.url, entry.recipe) and entry.way_on < 2:
            hint = f"Pages such as {redact(entry.url)} were left out: {fault.message}."
            return Outcome(entry.id, "skipped", "gate", hints={"gate": hint})
        is_dead = fault.reason == "soft_404" or (
            stage == "middleware" and fault.reason in ("http_404", "http_410")
        )
        if is_dead and entry.depth and not is_link:
            fault.reason, fault.message = "missing_sitemap", f"a sitemap is missing: {fault.message}"
        outcome = Outcome(entry.id, "missing" if is_link and is_dead else "failed", fault=fault, error=error)
        request = attempt.request
        if request is None or request.errback is None or entry.errback_done:
            return outcome
        response, collector = getattr(error, "response", None), Collector(self._codec)
        attempt.errands.failed_downloads = ()  # those of a callback that raised come again with its page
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
        outcome.failed_downloads = list(attempt.errands.failed_downloads)
        return collector.fill(outcome, None)

    def _retry(self, entry: Entry, attempt: Attempt, retry: Retry) -> Outcome:
        outcome = Outcome(entry.id, "retry", next_try=next_try(retry, attempt, self._retries))
        if isinstance(retry, Replace):
            outcome.replacement = self._codec.batch(retry.request)
            if outcome.replacement is None:
                raise HttpError("a middleware returned a request with no usable URL", "unusable_link")
        return outcome
