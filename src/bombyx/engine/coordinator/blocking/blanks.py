"""Putting each outcome and each `fetch` to the rule, and carrying out what it decides."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from functools import partial
from itertools import count

import msgspec
from msgspec.structs import replace

from bombyx.base import urls
from bombyx.base.calls import cancel_all
from bombyx.base.logs import log, printable
from bombyx.config import RunConfig
from bombyx.engine.coordinator.access.dispatcher import Dispatcher
from bombyx.engine.coordinator.access.logins import Logins
from bombyx.engine.coordinator.access.witness import ask_witness
from bombyx.engine.coordinator.blocking.rule import (
    AskWitness,
    Blank,
    FalseRedirect,
    Look,
    Rule,
    Verdict,
    Wall,
)
from bombyx.engine.coordinator.commit.results import Results
from bombyx.engine.coordinator.observe.stats import Stats
from bombyx.engine.coordinator.schedule.frontier import Frontier
from bombyx.engine.messages import Fetched, Outcome, Refusal, Symptom
from bombyx.engine.worker.fetcher import Fetcher
from bombyx.job.entries import Entry
from bombyx.job.job import Job
from bombyx.job.kinds import Kind
from bombyx.job.stores import Store

_MOST_WALLS = 12
"""A page that has met so many walls may be what raises them."""
_IDLE_TICKS = 10

_encode, _decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(Outcome).decode


class Blanks:
    """Owns the outcomes that wait to be entered. One that gave nothing waits for its verdict as a row in the job.

    `spawn` starts a task whose errors stop the crawl.
    """

    def __init__(
        self,
        job: Job,
        config: RunConfig,
        frontier: Frontier,
        results: Results,
        dispatcher: Dispatcher,
        logins: Logins,
        stats: Stats,
        spawn: Callable[[Callable[[], Awaitable[None]]], asyncio.Task[None]],
        fetcher: Callable[[], Fetcher],
    ) -> None:
        self._table, self._state, self._config, self._frontier = job.blanks, job.state, config, frontier
        self._results, self._dispatcher, self._logins, self._spawn = results, dispatcher, logins, spawn
        self._fetcher, self._stats = fetcher, stats
        job.before_commit(self._flush)  # ahead of the store's own
        self._kinds: Store[dict[str, Kind]] = job.store("kinds", dict[str, Kind])
        self.moved: Store[Entry | None] = job.store("moved", Entry | None)
        """For the target of each redirect that gave something, the request that led there."""
        self.rule = Rule(config.patience, logins.can_log_in, self._kinds.get)
        self.waiting: deque[Outcome | int] = deque()
        """Outcomes as they came, and the ids of blanks that stand."""
        self._awaited: dict[int, asyncio.Future[bool | Refusal]] = {}
        self._fetch_ids = count(-1, -1)
        self._tasks: set[asyncio.Task[None]] = set()
        self._idle_ticks: dict[str, int] = {}
        self.walls: dict[str, str] = {}
        """For each host that is waited for, or has been given up: what it does, in a sentence."""

    def _flush(self) -> None:
        for host, kinds in self.rule.take_changes().items():
            self._kinds.put(host, kinds)

    def resume(self) -> None:
        """Take up the blanks on which an earlier run had not decided."""
        for entry, outcome, is_entered in self._table.all():
            symptom = _decode(outcome).symptom
            assert symptom is not None
            blank = Blank(entry, symptom, 0, "none", is_entered=is_entered)
            self.rule.resumed(urls.host_of(entry.url), blank)
        self._act()

    def receive(self, outcome: Outcome) -> None:
        """Take an outcome, for the crawl loop to enter."""
        self.waiting.append(outcome)
        self._results.wake()

    async def enter_next(self) -> None:
        """Enter the first that waits, unless it is a new blank."""
        if isinstance(outcome := self.waiting.popleft(), int):
            entry, stored = self._table.get(outcome)
            await self._enter(entry, _decode(stored), is_leased=False)
            return
        entry, rule = self._frontier.leased[outcome.id], self.rule
        host, outcome = urls.host_of(entry.url), self._results.unless_second_delivery(outcome)
        blank = outcome.symptom and self._blank(host, entry, outcome, outcome.symptom)
        if blank and outcome.kind != "retry":
            if blank.is_entered:
                live = self._frontier.live.get(entry.id)
                await self._enter(entry, replace(outcome, landing=""))
                if live:  # it may be asked for again
                    self._frontier.live[entry.id] = live
                outcome = Outcome(entry.id, outcome.kind, symptom=outcome.symptom)
            else:
                self._frontier.remove(entry)
                self._stats.add_selectors(outcome)  # a worker tells of each only once
            self._table.add(entry, _encode(replace(outcome, error=None)), blank.is_entered)
            rule.blank(host, blank)
        else:
            if blank:
                rule.error(host, entry, blank.symptom)
            elif outcome.kind == "done":
                gave = outcome.symptom is None or self._results.has_new(outcome)
                rule.served(host, entry, outcome.sent, outcome.size, gave, rows=outcome.symptom is None)
                if outcome.moved_to and gave:
                    self.moved.put(outcome.moved_to, entry)
                outcome.symptom = None
            elif outcome.kind != "retry":
                rule.ended(host, entry)
            self._act()
            await self._enter(entry, outcome)
        self._act()

    def _enter(self, entry: Entry, outcome: Outcome, is_leased: bool = True) -> Awaitable[None]:
        if outcome.to_cache:
            self._fetcher().cache(outcome.to_cache)
        return self._results.enter(entry, outcome, is_leased)

    def _blank(self, host: str, entry: Entry, outcome: Outcome, symptom: Symptom) -> Blank | None:
        """The blank that this outcome is, if it is one."""
        is_page, is_list_end = outcome.kind == "done" and symptom.sort != "gate", entry.way_on > 1
        if not (outcome.sent or symptom.sort == "outage") or entry.only is not None:
            return None
        blank = Blank(entry, symptom, self._dispatcher.granted, "ends a list" if is_list_end else "any")
        # What has given something all the same, as through an errback, is never held back.
        by_errback = outcome.kind != "done" and (outcome.rows or outcome.counters or outcome.bad_items)
        if (
            by_errback
            or self._results.has_new(outcome)
            or (self._config.fail_fast and outcome.kind == "failed")
        ):
            blank.interest, blank.is_entered = (
                blank.interest if is_list_end and symptom.sort == "gate" else "none",
                True,
            )
            return None if is_page else blank
        took_links = is_page and symptom.sort == "page" and bool(outcome.batches or outcome.skipped)
        if (
            is_page
            and (took_links or not is_list_end)
            and not self.rule.usually_gives(host, entry, rows=took_links)
        ):
            return None
        if outcome.kind == "failed" and symptom.sort == "page" and not is_list_end:
            blank.interest = "none"  # most likely the callback has a fault
        elif took_links or symptom.sort == "outage":
            blank.interest = "in runs"
        return blank

    def fetched(self, fetched: Fetched) -> None:
        """A `fetch` or a download has brought its page."""
        entry, host = fetched.entry, urls.host_of(fetched.entry.url)
        self._results.count_for(entry)
        self.rule.served(host, entry, fetched.sent, fetched.size, True, True)
        if fetched.earlier:
            self.rule.recovered(host, fetched.earlier[-1])
        self._act()

    async def judge(self, fetched: Fetched) -> bool | Refusal:
        """Whether a `fetch` or a download that may have given nothing is to go again."""
        entry, symptom, host = fetched.entry, fetched.symptom, urls.host_of(fetched.entry.url)
        assert symptom is not None
        is_move = symptom.sort == "redirect" and urls.path_of(symptom.target) != "/"
        if is_move and (self.moved.get(symptom.target) or entry).url == entry.url:
            # No other request has led there, so it is a page that has moved.
            self.moved.put(symptom.target, entry)
            self.fetched(replace(fetched, size=0))
            return False
        entry.id = next(self._fetch_ids)
        blank = Blank(
            entry, symptom, self._dispatcher.granted, "in runs" if symptom.sort == "outage" else "any"
        )
        blank.asked = len(fetched.earlier)
        verdict: bool | Refusal = False
        if self.rule.can_afford() or host in self.walls or fetched.earlier:
            blank.is_awaited, future = True, self._awaited.setdefault(entry.id, asyncio.Future())
            self.rule.blank(host, blank)
            self.review(is_idle=False)
            verdict = await future
        else:  # its caller goes on, so it can no longer be asked again
            blank.is_entered, symptom.may_repeat = True, False
            self.rule.blank(host, blank)
            self._act()
        if verdict is False and symptom.target:
            self._table.add_dead_end(entry, symptom.target, "")
        return verdict

    def review(self, is_idle: bool, on_tick: bool = False) -> None:
        """Tell the rule of the hosts from which no answer is coming. `is_idle` says that none is from any."""
        for name in list(self.rule.in_doubt):
            host = self._frontier.host(name)
            is_quiet, is_done = not (host.active or host.asks), bool(host.closed or not host.head())
            self._idle_ticks[name] = self._idle_ticks.get(name, 0) + on_tick if is_quiet and is_done else 0
            is_last = is_idle and (is_done or self._dispatcher.room() <= 0)
            is_waited_for = is_quiet and self._awaited and self.rule.is_awaited(name)
            if is_last or is_waited_for or self._idle_ticks[name] > _IDLE_TICKS:
                self.rule.drained(name)
        if on_tick:
            self._idle_ticks = {name: self._idle_ticks.get(name, 0) for name in self.rule.in_doubt}
            for name, until in self._frontier.paused_beyond(self._config.patience):
                moment = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(until))
                self.rule.give_up(name, f"{name} has asked with Retry-After to be left alone until {moment}")
        self._act()

    def _act(self) -> None:
        while self.rule.decisions:
            match decision := self.rule.decisions.popleft():
                case Verdict():
                    self._carry_out(*decision)
                case AskWitness():
                    self._start(partial(self._ask, decision))
                case Look():
                    self._start(partial(self._look, *decision))
                case Wall():
                    self._on_wall(*decision)
                case FalseRedirect(target) if first := self.moved.get(target):
                    self.moved.put(target, None)
                    self._take_back(first, target)
            self._results.wake()

    def _start(self, work: Callable[[], Awaitable[None]]) -> None:
        self._tasks.add(task := self._spawn(work))
        task.add_done_callback(self._tasks.discard)

    def _take_back(self, first: Entry, target: str) -> None:
        """Ask again for the page in whose place the target of a false redirect was taken."""
        self._stats.hint(
            "false_redirect", f"{target} stood in for other pages for a while. Check for a row from it."
        )
        self._state.totals.requests += 1
        if first.only is None and first.recipe.is_get:
            self._frontier.add(first)
        else:
            self._results.fail_in_doubt(first, f"the site sent {target} in its place", may_repeat=False)

    def _carry_out(self, blank: Blank, fate: str) -> None:
        entry, host = blank.entry, urls.host_of(blank.entry.url)
        if fate == "walled" and not self._frontier.host(host).closed:
            entry = replace(entry, walls=entry.walls + 1)
            fate = fate if max(entry.walls, blank.asked) <= _MOST_WALLS else "doubted"
        why = f"the site {blank.symptom.what}, and may have withheld the page"
        if future := self._awaited.pop(entry.id, None):
            if not future.done():
                future.set_result(Refusal("wall", why) if fate == "doubted" else fate != "stands")
        elif fate == "stands" and not blank.is_entered:
            self.waiting.append(entry.id)
        elif fate == "stands":
            self._table.remove(entry.id, is_entered=True)
            self._frontier.live.pop(entry.id, None)
        else:
            was_heard = blank.is_entered or _decode(self._table.get(entry.id)[1]).fault is not None
            again = replace(entry, tries=0, excused=0, errback_done=entry.errback_done or was_heard)
            again.barren, again.walls = blank.symptom.barren, max(entry.walls, 1)
            self._table.remove(entry.id, blank.is_entered)
            self._state.totals.requests += blank.is_entered
            if fate == "doubted":
                self.rule.ended(host, entry)
                self._results.fail_in_doubt(again, why, blank.symptom.may_repeat)
            else:
                self._frontier.add(again)

    async def _ask(self, ask: AskWitness) -> None:
        session = ask.witness.recipe.session
        await asyncio.sleep(ask.wait)
        if ask.log_in:
            await self._logins.renew(session)
        if self._logins.in_use:
            await self._logins.ready(session)
        answer, sent = await ask_witness(self._fetcher(), ask.witness)
        self.rule.witnessed(ask.host, answer, sent, time.monotonic())
        self._act()

    async def _look(self, host: str, blank: Blank) -> None:
        answer, _ = await ask_witness(self._fetcher(), blank.entry, self._frontier.live.get(blank.entry.id))
        self.rule.looked(host, blank, answer)
        self._act()

    def _on_wall(self, name: str, state: str, why: str) -> None:
        if state == "found":
            self.walls[name] = printable(why)
            log.warning(
                f"{self.walls[name]}. Its pages stay queued, and it is asked again for {self._config.patience:g} s"
            )
            self._frontier.hold(name)
        elif state == "stays":
            self.walls[name] = printable(why)
            self._frontier.close(name, self.walls[name])
        else:
            log.warning(f"{name} serves its pages again")
            del self.walls[name]
            if state == "waited out":
                self._frontier.host(name).slow_down(time.monotonic())
            self._frontier.unhold(name)

    def fail_walled(self) -> None:
        """Make failures of the requests that are queued for hosts which have been given up."""
        for host, entry in self._frontier.take_walled():
            self._results.fail_in_doubt(entry, self.walls[host], may_repeat=True)

    async def halt(self) -> None:
        """Abandon the witnesses. The blanks stay in the job."""
        await cancel_all(list(self._tasks))

    async def enter_failed(self) -> None:
        """At a limit, enter the failures that are still in doubt, so that a trial run shows its errors."""
        held = [(entry, _decode(stored)) for entry, stored, is_entered in self._table.all() if not is_entered]
        await self.halt()
        self._flush()
        self.rule = Rule(0, False, lambda host: None)  # it must not decide on them again
        for entry, outcome in held:
            if outcome.kind == "failed":
                await self._enter(entry, outcome, is_leased=False)
