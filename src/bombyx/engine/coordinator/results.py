"""Entering outcomes in the job. Pipelines may wait; the entry itself is made in one step."""

from __future__ import annotations

from itertools import groupby

from msgspec.structs import replace

from bombyx.base import urls
from bombyx.config import RunConfig
from bombyx.engine.coordinator.admission import Intake
from bombyx.engine.coordinator.dispatcher import Dispatcher
from bombyx.engine.coordinator.ledger import Ledger
from bombyx.engine.coordinator.pipelines import Chain, Passage
from bombyx.engine.coordinator.stats import Tally
from bombyx.engine.coordinator.stopping import Stopping
from bombyx.engine.coordinator.stream import Feed
from bombyx.engine.faults import fault_from
from bombyx.engine.messages import Entry, Outcome
from bombyx.job.job import Job, decode_entry
from bombyx.outputs.delivery import Outputs


class Settler:
    def __init__(
        self,
        job: Job,
        config: RunConfig,
        dispatcher: Dispatcher,
        intake: Intake,
        ledger: Ledger,
        chain: Chain,
        outputs: Outputs,
        feed: Feed | None,
        stopping: Stopping,
    ) -> None:
        self._db, self._state, self._totals, self._config = job.db, job.state, job.state.totals, config
        self._dispatcher, self._queue = dispatcher, dispatcher.frontier.queue
        self._intake, self._ledger, self._chain, self._outputs = intake, ledger, chain, outputs
        self._feed, self._stopping = feed, stopping
        self.tally = Tally(job)

    async def settle(self, outcome: Outcome, error: BaseException | None) -> None:
        entry, totals, state = self._queue.leased[outcome.id], self._totals, self._state
        state.any_redirect |= outcome.redirected
        if outcome.landing and state.any_redirect and outcome.landing in self._dispatcher.landed:
            outcome = Outcome(entry.id, "skipped", "redirect_duplicate", selectors=outcome.selectors)
        passage = await self._pass(outcome.rows, outcome.count, 0) if outcome.rows else None

        # From here on nothing waits, so that no commit can see half an outcome.
        self._queue.remove(entry, urls.host_of(entry.url))
        live = self._dispatcher.live.pop(entry.id, None)
        totals.pending -= 1
        if outcome.kind == "done":
            totals.pages += 1
            if outcome.landing:
                self._dispatcher.landed.put(outcome.landing)
        elif outcome.kind == "skipped":
            totals.skip(outcome.reason)
        elif outcome.kind == "stop":
            self._intake.requeue(entry, live)
            self._stopping.by_spider(outcome.reason)
        elif outcome.kind == "retry":
            self._retry(entry, outcome, live)
        elif outcome.fault is not None:
            heard = replace(entry, errback_done=outcome.reason != "errback")
            self._ledger.fail(
                "missing" if outcome.kind == "missing" else "request", entry.url, outcome.fault, error, heard
            )
        for batch in outcome.batches:
            self._intake.offer(batch, entry.depth + 1)
        if outcome.unusable_links:
            totals.requests += outcome.unusable_links
            totals.skip("unusable_link", outcome.unusable_links)
        for fault in outcome.bad_items:
            rerun = replace(entry, only=[fault.place or 0]) if outcome.kind == "done" else None
            self._ledger.fail("item", entry.url, fault, entry=rerun)
        if outcome.selectors or outcome.unreadable:
            self._ledger.note(outcome)
        if passage is not None:
            self._enter(passage, entry.url)

    def _retry(self, entry: Entry, outcome: Outcome, live: list[object] | None) -> None:
        self._totals.retries += 1
        entry = replace(
            entry, tries=entry.tries + outcome.counted, excused=entry.excused + (not outcome.counted)
        )
        if (other := outcome.replacement) is not None:
            entry.url, entry.recipe, entry.rank, live = (
                other.urls[0],
                other.recipe,
                -other.recipe.priority,
                other.live,
            )
        self._intake.requeue(entry, live, outcome.delay)

    async def _pass(self, rows: bytes, count: int, written: int) -> Passage:
        limit = self._config.max_items
        room = None if limit is None else max(limit - self._totals.items, 0)
        if not self._chain.custom:
            return self._chain.pass_plainly(rows, count, written, room)
        return await self._chain.pass_through(
            rows, written, room, self._config.fail_fast, self._stopping.is_overdue
        )

    def _enter(self, passage: Passage, url: str) -> None:
        for outputs, lines in passage.rows:
            self._outputs.add(outputs, lines)
        self.tally.add(passage.final, passage.count)
        if self._feed is not None:
            self._feed.add(passage.final)
        self._totals.dropped += passage.dropped
        for line, written, error in passage.failed:
            self._ledger.fail("item", url, fault_from(error, "pipeline"), error, item=line, written=written)
        for lines, written in passage.held:
            self._hold(url, written, lines)
        if passage.stop is not None:
            self._stopping.by_spider(passage.stop)

    def _hold(self, url: str, written: int, lines: bytes) -> None:
        self._db.execute("INSERT INTO held VALUES (NULL, ?, ?, ?)", (url, written, lines))
        self._totals.held_items += lines.count(b"\n")

    async def settle_held(self) -> None:
        """Pass on the first of the items that an earlier run had to hold back."""
        number, url, written, lines = self._db.execute("SELECT * FROM held ORDER BY id LIMIT 1").fetchall()[0]
        passage = await self._pass(lines, count := lines.count(b"\n"), written)
        self._db.execute("DELETE FROM held WHERE id = ?", (number,))
        self._totals.held_items -= count
        self._enter(passage, url)

    def revive_failures(self) -> None:
        """Make failed requests and items pending again. A start URL that is no URL stays failed."""
        where, totals = (
            "FROM failure WHERE kind != 'missing' AND coalesce(entry, item) IS NOT NULL",
            self._totals,
        )
        for url, written, item in self._db.execute(f"SELECT url, written, item {where} AND item IS NOT NULL"):
            self._hold(url, written, item)
            totals.failed_items -= 1
        rows = self._db.execute(f"SELECT kind, entry {where} AND item IS NULL ORDER BY id")
        # The bad items of one page were entered together, and need that page only once.
        for _, group in groupby(((kind, decode_entry(blob)) for kind, blob in rows), lambda row: row[1].id):
            kinds, entries = zip(*group, strict=True)
            entry = replace(entries[0], tries=0, excused=0)
            if kinds[0] == "item":
                entry.only = [place for each in entries for place in each.only]
                totals.failed_items -= len(entries)
                totals.pages -= 1
            else:
                totals.failed_requests -= 1
            self._intake.requeue(entry)
        self._db.execute(f"DELETE {where}")
