"""Entering outcomes in the job. Pipelines may wait; the entry itself is made in one step."""

from collections.abc import Callable
from itertools import groupby

from msgspec.structs import replace

from bombyx.base.logs import log, printable
from bombyx.config import RunConfig
from bombyx.engine.coordinator.commit.pipelines import Passage, Pipelines
from bombyx.engine.coordinator.intake.admission import Admission
from bombyx.engine.coordinator.intake.lists import asks_for_itself
from bombyx.engine.coordinator.observe.stats import Stats
from bombyx.engine.coordinator.schedule.frontier import Frontier
from bombyx.engine.coordinator.stopping import Stopping
from bombyx.engine.failures import error_from, fault_from
from bombyx.engine.keys import landing_key
from bombyx.engine.messages import FailedDownload, Outcome, Symptom
from bombyx.job.entries import Entry, Recipe
from bombyx.job.failures import Fault, Kind
from bombyx.job.job import Job

_IN_DOUBT = ("wall", "gate", "bot_check", "missing_sitemap")
"""The reasons of the failures that are the site's doing, and that it has not acted on."""
_LEAST_DEAD_ENDS = 4


class Results:
    """Owns the set of pages that callbacks have had."""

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
        self._blanks, self._unread = job.blanks, job.unread
        self._trail = job.trail if config.history else None
        self.wake = stopping.wake
        self._causes: set[tuple[str, str]] = set()

    def has_landed(self, key: str) -> bool:
        """Whether a callback has had the page with this landing key."""
        return key in self._landed

    def is_delivered(self, entry: Entry) -> bool:
        """Whether a redirect has brought this entry's page to its callback already."""
        return entry.only is None and landing_key(entry.url, entry.recipe) in self._landed

    def has_new(self, outcome: Outcome) -> bool:
        """Whether it brings a request that the crawl has not had."""
        return any(map(self._admission.has_new, outcome.batches))

    def unless_second_delivery(self, outcome: Outcome) -> Outcome:
        """The outcome; or a skip, if a redirect has brought its page to the callback meanwhile."""
        self._state.any_redirect |= outcome.redirected
        if not (outcome.landing and self._state.any_redirect and outcome.landing in self._landed):
            return outcome
        skip = Outcome(
            outcome.id, "skipped", "redirect_duplicate", selectors=outcome.selectors, sent=outcome.sent
        )
        skip.symptom = Symptom.of_redirect(outcome.moved_to) if outcome.moved_to else None
        return skip

    def count_for(self, entry: Entry) -> None:
        """Count a page for its callback."""
        counts, name = self._state.pages_by_callback, entry.recipe.label or entry.recipe.callback
        counts[name] = counts.get(name, 0) + 1

    async def enter(self, entry: Entry, outcome: Outcome, is_leased: bool) -> None:
        """Pass an outcome's items through the pipelines, and enter all that it brings. It is a lease's or a blank's."""
        totals, outcome = self._totals, outcome if is_leased else self.unless_second_delivery(outcome)
        passage = await self._pipelines.take(outcome.rows, outcome.count, 0) if outcome.rows else None

        # From here on nothing waits, so that no commit can see half an outcome.
        if is_leased:
            self._frontier.remove(entry)
        else:
            self._blanks.remove(entry.id, is_entered=False)
        live = self._frontier.live.pop(entry.id, None)
        if outcome.symptom and outcome.symptom.target and outcome.kind in ("done", "skipped"):
            self._blanks.add_dead_end(entry, outcome.symptom.target, outcome.reason or "page")
        elif outcome.kind == "done":
            self.count_for(entry)
        if outcome.kind == "done":
            totals.pages += 1
            if outcome.landing:
                self._landed.put(outcome.landing)
        elif outcome.kind == "skipped":
            totals.skip(outcome.reason)
            if outcome.reason != "redirect_duplicate":
                self._unread.put(outcome.moved_to or entry.url, outcome.reason)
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
        is_stuck = False
        if outcome.batches:
            self._admission.offer(outcome.batches, entry)
            if outcome.count and not entry.recipe.is_get and asks_for_itself(entry, outcome.batches):
                is_stuck = True
                totals.skip("duplicate", -1)
                message = (
                    "the callback asked for the very request that it was answering, so the list ended early"
                )
                self.fail(
                    "request", entry.url, Fault("stuck_list", f"{message}. Did its cursor not move?", "stuck")
                )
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
            is_whole = not (is_unread or is_stuck or outcome.bad_items or passage.failed)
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

    def fail_in_doubt(self, entry: Entry, why: str, may_repeat: bool) -> None:
        """Fail a request whose page the site may have withheld. If it `may_repeat`, any resume takes it up again."""
        fault = Fault("wall" if may_repeat else "blank", why, why)
        self.fail("request", entry.url, fault, entry=None if entry.only == [] else entry)

    def fail_dead_ends(self, was_taken: Callable[[str], object]) -> None:
        """Fail the requests of each callback nine in ten of whose pages ended at a gate, or at one other page.

        `was_taken` says whether the first request that was redirected to a page counted as a page of its own.
        """
        counts, ends = self._state.pages_by_callback, self._blanks.dead_ends(_LEAST_DEAD_ENDS)
        for callback, target, count in ends:
            pages = counts.get(callback, 0) + self._state.uncounted_pages
            if 10 * (count + bool(was_taken(target))) < 9 * (count + pages):
                continue
            why = f"nearly every page for {callback or 'parse'}() ended at {printable(target)} in its place"
            for entry, counted_as in self._blanks.take_dead_ends(callback, target):
                if counted_as == "page":
                    self._totals.pages -= 1
                elif counted_as:
                    self._totals.skip(counted_as, -1)
                else:
                    self._totals.requests += 1
                self.fail_in_doubt(entry, why, may_repeat=entry.recipe.is_get)

    def fail_download(self, download: FailedDownload) -> None:
        """Count a file as a request of its own, which has failed or is a dead link."""
        self._totals.requests += 1
        self._state.last_id += 1
        entry = download.entry and replace(download.entry, id=self._state.last_id)
        is_dead_link = download.fault.reason in ("http_404", "http_410")
        self.fail("missing" if is_dead_link else "request", download.url, download.fault, entry=entry)

    def retry_failed(self, in_doubt_only: bool) -> None:
        """Make failed requests and items pending again. A start URL that is no URL stays failed."""
        failures = self._failures.take_all(_IN_DOUBT if in_doubt_only else ())
        # The bad items of one page were entered together, and need that page only once.
        for number, group in groupby(failures, lambda failed: failed[1] and failed[1].id):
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
