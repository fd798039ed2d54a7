"""Entering outcomes in the job. Pipelines may wait; the entry itself is made in one step."""

from collections import deque
from itertools import groupby

from msgspec.structs import replace

from bombyx.base.logs import log, printable
from bombyx.config import RunConfig
from bombyx.engine.coordinator.commit.pipelines import Passage, Pipelines
from bombyx.engine.coordinator.intake.admission import Admission
from bombyx.engine.coordinator.observe.stats import Stats
from bombyx.engine.coordinator.schedule.frontier import Frontier
from bombyx.engine.coordinator.stopping import Stopping
from bombyx.engine.failures import error_from, fault_from
from bombyx.engine.keys import landing_key
from bombyx.engine.messages import FailedDownload, Outcome
from bombyx.job.entries import Entry, Recipe
from bombyx.job.failures import Fault, Kind
from bombyx.job.job import Job


class Results:
    """Owns the outcomes that wait to be entered, and the set of pages that callbacks have had."""

    def __init__(
        self,
        job: Job,
        config: RunConfig,
        frontier: Frontier,
        admission: Admission,
        pipelines: Pipelines,
        stats: Stats,
        stopping: Stopping,
    ) -> None:
        self._state, self._totals, self._rows, self._failures = job.state, job.totals, job.rows, job.failures
        self._landed, self._config, self._frontier, self._admission = job.landed, config, frontier, admission
        self._pipelines, self._stats, self._stopping = pipelines, stats, stopping
        self._unread = job.unread
        self._trail = job.trail if config.history else None
        self.waiting: deque[Outcome] = deque()
        self.wake = stopping.wake
        self._causes: set[tuple[str, str]] = set()

    def receive(self, outcome: Outcome) -> None:
        """Take an outcome, for the crawl loop to enter."""
        self.waiting.append(outcome)
        self.wake()

    def has_landed(self, key: str) -> bool:
        """Whether a callback has had the page with this landing key."""
        return key in self._landed

    def is_delivered(self, entry: Entry) -> bool:
        """Whether a redirect has brought this entry's page to its callback already."""
        return entry.only is None and landing_key(entry.url, entry.recipe) in self._landed

    async def enter_next(self) -> None:
        """Pass the first waiting outcome's items through the pipelines, and enter all that it brings."""
        outcome, totals, state = self.waiting.popleft(), self._totals, self._state
        entry = self._frontier.leased[outcome.id]
        state.any_redirect |= outcome.redirected
        if outcome.landing and state.any_redirect and outcome.landing in self._landed:
            outcome = Outcome(entry.id, "skipped", "redirect_duplicate", selectors=outcome.selectors)
        passage = await self._pipelines.take(outcome.rows, outcome.count, 0) if outcome.rows else None

        # From here on nothing waits, so that no commit can see half an outcome.
        live = self._frontier.remove(entry)
        if outcome.kind == "done":
            totals.pages += 1
            if outcome.landing:
                self._landed.put(outcome.landing)
        elif outcome.kind == "skipped":
            totals.skip(outcome.reason)
            if outcome.reason != "redirect_duplicate":
                self._unread.put(outcome.unread or entry.url, outcome.reason)
        elif outcome.kind == "stop":
            self._frontier.add(entry, live)
            self._stopping.by_spider(outcome.reason)
        elif outcome.next_try is not None:
            totals.retries += outcome.next_try[1:] != (entry.tries, entry.excused)
            again = replace(entry, tries=outcome.next_try.tries, excused=outcome.next_try.excused)
            if (other := outcome.replacement) is not None:
                again.url, again.recipe, again.rank = other.urls[0], other.recipe, -other.recipe.priority
            self._frontier.add(again, live if other is None else other.live, outcome.next_try.delay)
        elif outcome.fault is not None:
            kind: Kind = "missing" if outcome.kind == "missing" else "request"
            heard = replace(entry, errback_done=outcome.reason != "errback")
            self.fail(kind, entry.url, outcome.fault, outcome.error, heard)
        for batch in outcome.batches:
            self._admission.offer(batch, entry.depth + 1)
        for fault in outcome.bad_items:
            rerun = replace(entry, only=[fault.place or 0]) if outcome.kind == "done" else None
            self.fail("item", entry.url, fault, entry=rerun)
        for download in outcome.failed_downloads or ():
            self.fail_download(download)
        self._stats.add_page(outcome)
        if passage is not None:
            self._enter_items(passage, entry.url)
        if self._trail is not None:
            passage = passage or Passage()
            is_unread = outcome.kind == "skipped" and outcome.reason not in ("redirect_duplicate", "offsite")
            size = outcome.count + sum(len(batch.urls) for batch in outcome.batches)
            is_whole = not (is_unread or outcome.bad_items or passage.failed)
            self._trail.add(entry, size, passage.keys, is_whole=is_whole)

    async def enter_held(self) -> None:
        """Pass on the first of the items that an earlier run had to hold back."""
        number, url, written, lines = self._rows.first_held()
        passage = await self._pipelines.take(lines, count := lines.count(b"\n"), written)
        self._rows.release_held(number, count)
        self._enter_items(passage, url)
        if self._trail is not None and (passage.keys or passage.failed):
            self._trail.add(Entry(0, 0, url, Recipe()), 0, passage.keys, is_whole=not passage.failed)

    def _enter_items(self, passage: Passage, url: str) -> None:
        for outputs, lines in passage.rows:
            self._rows.add(outputs, lines)
        self._stats.add_items(passage.final, passage.count)
        self._totals.dropped += passage.dropped
        for line, written, error in passage.failed:
            self.fail("item", url, fault_from(error, "pipeline"), error, item=line, written=written)
        for lines, written in passage.held:
            self._rows.hold(url, written, lines)

    def fail(
        self,
        kind: Kind,
        url: str,
        fault: Fault,
        error: BaseException | None = None,
        entry: Entry | None = None,
        item: bytes | None = None,
        written: int = 0,
    ) -> None:
        """Keep a failure with what it takes to run it again: the request, or the item."""
        self._failures.add(kind, url := printable(url), fault, entry, item, written)
        if kind != "missing" and (fault.reason, fault.cause) not in self._causes:
            self._causes.add((fault.reason, fault.cause))
            log.info("first failure of its kind", url=url, reason=fault.reason, error=fault.message)
        if kind != "missing" and self._config.fail_fast:
            self._stopping.by_failure(error_from(fault, url, error))

    def fail_download(self, download: FailedDownload) -> None:
        """Count a file as a request of its own, which has failed or is a dead link."""
        self._totals.requests += 1
        self._state.last_id += 1
        entry = download.entry and replace(download.entry, id=self._state.last_id)
        is_dead_link = download.fault.reason in ("http_404", "http_410")
        self.fail("missing" if is_dead_link else "request", download.url, download.fault, entry=entry)

    def retry_failed(self) -> None:
        """Make failed requests and items pending again. A start URL that is no URL stays failed."""
        # The bad items of one page were entered together, and need that page only once.
        for number, group in groupby(self._failures.take_all(), lambda failed: failed[1] and failed[1].id):
            if number is None:
                for _, _, item in group:
                    self._rows.hold(*item)
                continue
            kinds, entries, _ = zip(*group, strict=True)
            entry = replace(entries[0], tries=0, excused=0, walls=0)
            if kinds[0] == "item":
                entry.only = [place for each in entries for place in each.only]
                self._totals.pages -= 1
            self._frontier.add(entry)
