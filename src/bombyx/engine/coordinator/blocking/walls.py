"""Finding out whether a host's pages are bad or its door is shut, and waiting for the door to open.

An outcome that a wall could have caused is held back, and its request stays in the job's queue. A wall that
still stands shows in that nothing works after it. One that has come and gone shows when a page is asked again.
"""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from functools import partial
from itertools import takewhile

from msgspec.structs import replace

from bombyx.base import urls
from bombyx.base.calls import cancel_all
from bombyx.base.logs import log, printable
from bombyx.engine.coordinator.access.logins import Logins
from bombyx.engine.coordinator.blocking.second_answers import SecondAnswers
from bombyx.engine.coordinator.blocking.watch import RUN, Doubt, Lane, Watch
from bombyx.engine.coordinator.blocking.witnesses import Witness, Witnesses
from bombyx.engine.coordinator.commit.results import Results
from bombyx.engine.coordinator.observe.stats import Stats
from bombyx.engine.coordinator.schedule.frontier import Frontier
from bombyx.engine.coordinator.schedule.hosts import Host
from bombyx.engine.messages import Outcome, Symptom
from bombyx.engine.worker.fetcher import Fetcher
from bombyx.engine.worker.symptoms import place_of
from bombyx.job.failures import Fault
from bombyx.job.stores import Store

_ANSWERS_PER_CHECK = 128
_MOST_SUSPICIONS = 3
"""How often a page goes again because others that answered as it did have turned out to be a wall's."""
_MOST_HELD = 256
_LONGEST_PAUSE = 30
_MAX_WALLS = 12
"""A page that has met so many walls may be what raises them."""


class Walls:
    """Owns the outcomes that are held back, and the checks and waits that decide on them.

    It passes every other outcome straight on to `results`. `walled` has, by host, what the last walls did
    that the job has met. `fetcher` caches the answers of a held outcome, and `spawn` starts a task whose errors
    stop the crawl.
    """

    def __init__(
        self,
        patience: float,
        walled: Store[list[str]],
        frontier: Frontier,
        results: Results,
        witnesses: Witnesses,
        logins: Logins,
        stats: Stats,
        fetcher: Callable[[], Fetcher],
        spawn: Callable[[Callable[[], Awaitable[None]]], asyncio.Task[None]],
    ) -> None:
        self._patience, self._walled, self._frontier, self._results = patience, walled, frontier, results
        self._witnesses, self._logins, self._stats, self._fetcher = witnesses, logins, stats, fetcher
        self._spawn = spawn
        self._watches: dict[str, Watch] = {}
        self._second_answers = SecondAnswers(frontier, witnesses, logins)
        self._suspicions: dict[int, int] = {}
        """For the requests that are in the queue again on suspicion alone: how often they have been."""
        self.held = 0
        """How many leases have their outcome held back."""
        self.standing: dict[str, str] = {}
        """For each host that is waited for, or has been given up: what it does, in a sentence."""

    def receive(self, outcome: Outcome) -> None:
        """Hold the outcome back, or pass it on."""
        entry, leased_at = self._frontier.leased[outcome.id], self._frontier.leased_at[outcome.id]
        recipe, symptom, name = entry.recipe, outcome.symptom, urls.host_of(entry.url)
        host = self._frontier.host(name)
        host.answers += 1
        suspicions = (
            self._suspicions.pop(outcome.id, 0) if self._suspicions and outcome.kind != "retry" else 0
        )
        watch, key = self._watches.get(name), (recipe.session, recipe.callback)
        if symptom is None:
            if outcome.worked and not (watch and watch.targets and place_of(entry.url) in watch.targets):
                self._witnesses.remember(name, entry)
                if watch and outcome.worked == "live":
                    if lane := watch.lanes.get(key):
                        lane.run, lane.worked_at = 0, max(lane.worked_at, leased_at)
                    self._settle(watch, host)
            self._results.receive(outcome)
        elif name in self.standing or leased_at < max(
            host.opened_at, self._logins.renewed_at(recipe.session)
        ):
            self._put_back(outcome)
        elif (watch and key in watch.lanes) or self._witnesses.find(name, *key):
            watch = watch or self._watches.setdefault(name, Watch(name))
            lane, crowd = watch.lane(*key), watch.crowd_of(symptom, host.answers)
            lane.since, lane.run = lane.since if lane.run else host.answers, lane.run + 1
            if outcome.kind == "retry":  # nothing is lost yet
                self._results.receive(outcome)
            else:
                watch.hold(Doubt(outcome, symptom, lane, time.monotonic(), host.answers, crowd, suspicions))
                self.held += 1
                self._results.wake()
            if lane.run == RUN or _is_overdue(lane, host):
                self._begin_check(watch, lane)
            elif len(watch.held) >= _MOST_HELD:
                blocking = (each.lane for each in watch.held if not each.is_outlived)
                self._begin_check(watch, next(blocking, lane))
        else:  # the host has never worked
            self._accept(outcome)

    def review(self, *, is_stuck: bool, on_tick: bool) -> None:
        """Decide on the outcomes for which no later answer is coming to do that.

        `is_stuck` says that no further lease may go out. Ten times a second it is called `on_tick`.
        """
        is_idle = self.held == len(self._frontier.leased)
        for name, watch in list(self._watches.items()) if is_idle or on_tick else ():
            host = self._frontier.host(name)
            is_drained = not (host.head() or host.active)
            watch.idle_ticks = watch.idle_ticks + on_tick if is_drained else 0
            is_last = watch.idle_ticks > 10 or (is_idle and (is_drained or is_stuck))
            open_doubts = [doubt for doubt in watch.held if not doubt.is_outlived]
            # A spider that follows redirects by itself, as Scrapy's do, expects no other request for a move.
            to_check = {doubt.lane for doubt in open_doubts if doubt.outcome.worked or not doubt.is_move}
            for lane in {doubt.lane for doubt in open_doubts}:
                if is_last and lane not in to_check:
                    lane.worked_at = time.monotonic()
                elif is_last or _is_overdue(lane, host):
                    self._begin_check(watch, lane)
            self._settle(watch, host, is_last or watch.idle_ticks > 1)
            if on_tick and watch.tidy():
                del self._watches[name]
        for name in self._frontier.paused_beyond(self._patience) if on_tick else ():
            until = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(self._frontier.paused_until(name)))
            self._give_up(name, f"{name} has asked with Retry-After to be left alone until {until}")

    def _settle(self, watch: Watch, host: Host, is_last: bool = False) -> None:
        """Decide on the doubts that are outlived with all their neighbours, or first ask again for some."""
        span = RUN + min(host.pace.concurrency, 3 * RUN)  # answers overtake each other
        doubts, last = watch.outlived(math.inf if is_last else host.answers, span)
        if watch.asking or not doubts or doubts[0].number > last:
            return
        walls = self._walled.get(watch.host) or ()
        # A move is not asked for again: its link may lead somewhere new each time, or work only once.
        doubtful = [doubt for doubt in doubts if not doubt.is_move or doubt.symptom.what in walls]
        if sample := self._second_answers.pick(doubtful, host, bool(walls)):
            watch.asking = self._spawn(partial(self._ask_again, watch, sample, doubtful))
            return
        for doubt in takewhile(lambda doubt: doubt.number <= last, doubts):
            if self._frontier.leased_at[doubt.outcome.id] < self._logins.renewed_at(doubt.lane.session):
                self._put_back(self._take(watch, doubt))
            elif (
                walls and doubt in doubtful and not doubt.suspicions
            ):  # it has no other way to a second answer
                self._suspect(watch, doubt)
            else:
                self._accept(self._take(watch, doubt))

    async def _ask_again(self, watch: Watch, sample: list[Doubt], doubts: list[Doubt]) -> None:
        """Let the sample speak for the doubts."""
        found = await self._second_answers.ask(watch, sample, bool(self._walled.get(watch.host)))
        for doubt in filter(watch.held.__contains__, doubts):  # a wall may have put them back meanwhile
            doubt.crowd = min(doubt.crowd, 1)
            if is_walls := doubt.symptom.what in found.walls:
                self._remember(watch.host, doubt.symptom)
            if doubt in found.refuted:
                self._put_back(self._take(watch, doubt))
            elif is_walls and doubt.suspicions < _MOST_SUSPICIONS:
                self._suspect(watch, doubt)
            elif doubt in found.confirmed:
                self._accept(self._take(watch, doubt))
        watch.asking = None
        self._results.wake()

    def _suspect(self, watch: Watch, doubt: Doubt) -> None:
        self._suspicions[doubt.outcome.id] = doubt.suspicions + 1
        self._put_back(self._take(watch, doubt))

    def _take(self, watch: Watch, doubt: Doubt) -> Outcome:
        self.held -= 1
        return watch.take(doubt)

    def _begin_check(self, watch: Watch, lane: Lane) -> None:
        if lane.check is None and watch.host not in self.standing:
            self._frontier.hold(watch.host)
            lane.check = self._spawn(partial(self._check, watch, lane))

    async def _check(self, watch: Watch, lane: Lane) -> None:
        """With the host's queue held, ask for a page that worked."""
        if self._logins.in_use:
            await self._logins.ready(lane.session)
        began, host = time.monotonic(), self._frontier.host(watch.host)
        witnesses = self._witnesses.find(watch.host, lane.session, lane.callback, avoid=watch.targets)
        if symptom := await self._witnesses.probe(witnesses):
            await self._wait_out(watch.host, lane, witnesses, symptom)
        else:
            lane.worked_at = max(lane.worked_at, began)
            if watch.asking:  # however slow that is, no more outcomes may pile up behind it
                await asyncio.wait([watch.asking])
            self._settle(watch, host)
        lane.check, lane.since = None, host.answers
        self._frontier.unhold(watch.host)
        self._results.wake()

    async def _wait_out(self, name: str, lane: Lane, witnesses: list[Witness], first: Symptom) -> None:
        host, symptom = self._frontier.host(name), first
        if name in self.standing:  # another check has found the same wall
            return
        deadline, pause = time.monotonic() + self._patience, 1
        logged_in_at: set[str] = set()  # once for each thing that the site does
        while not host.closed:
            what = (
                f"{name} {symptom.what}, even for {printable(witnesses[0].entry.url)}, which it served before"
            )
            if name not in self.standing:
                log.warning(f"{what}. Its pages stay queued, and it is asked again for {self._patience:g} s")
            self.standing[name] = what
            self._remember(name, symptom)
            self._put_all_back(name)
            may_be_lapse = (
                not symptom.is_outage and symptom.what not in logged_in_at and len(logged_in_at) < 3
            )
            if may_be_lapse and await self._logins.renew(lane.session):
                logged_in_at.add(symptom.what)
            elif (left := deadline - time.monotonic()) > 0:
                await asyncio.sleep(min(pause, left))
                pause = min(2 * pause, _LONGEST_PAUSE)
            else:
                self._give_up(name, f"{what}, and has for {self._patience:g} s (the patience setting)")
                return
            if (still := await self._witnesses.probe(witnesses)) is None:
                log.warning(f"{name} serves its pages again")
                del self.standing[name]
                host.opened_at = time.monotonic()
                return
            symptom = still

    def _remember(self, name: str, symptom: Symptom) -> None:
        if symptom.what not in (known := self._walled.get(name) or []):
            self._walled.put(name, [*known, symptom.what][-_MAX_WALLS:])

    def _give_up(self, name: str, sentence: str) -> None:
        self.standing[name] = sentence
        self._put_all_back(name)
        self._frontier.close(name, sentence)
        self._results.wake()

    def _accept(self, outcome: Outcome) -> None:
        entry, symptom = self._frontier.leased[outcome.id], outcome.symptom
        if symptom and symptom.asks_for_login and outcome.kind == "skipped":
            advice = "If a login has lapsed, give the spider login() and logged_out()"
            self._stats.hint(
                "login", f"Pages such as {entry.url} were left out: the site {symptom.what}. {advice}."
            )
        elif symptom and outcome.worked and not symptom.asks_for_login:
            self._witnesses.remember(urls.host_of(entry.url), entry, symptom.moved_to)
        self._fetcher().cache(outcome.to_cache)
        self._results.receive(outcome)

    def _put_all_back(self, name: str) -> None:
        if watch := self._watches.get(name):
            for doubt in list(watch.held):
                self._put_back(self._take(watch, doubt))
            for lane in watch.lanes.values():
                lane.run = 0

    def _put_back(self, outcome: Outcome) -> None:
        """Queue a request that a wall took, with all its retries."""
        entry = self._frontier.leased[outcome.id]
        if entry.walls < _MAX_WALLS or self._frontier.host(urls.host_of(entry.url)).closed:
            again = replace(entry, tries=0, excused=0, walls=entry.walls + 1)
            self._frontier.add(again, self._frontier.remove(entry))
            self._results.wake()
        else:
            message = (
                f"the whole host stopped answering each of the {entry.walls} times that this was asked for"
            )
            self._results.receive(Outcome(entry.id, "failed", fault=Fault("wall", message, "wall")))

    async def halt(self) -> None:
        """Abandon the checks. What is held back stays in the job's queue."""
        watches = self._watches.values()
        checks = [lane.check for watch in watches for lane in watch.lanes.values()]
        await cancel_all(filter(None, [*checks, *(watch.asking for watch in watches)]))


def _is_overdue(lane: Lane, host: Host) -> bool:
    return host.answers > lane.since + _ANSWERS_PER_CHECK
