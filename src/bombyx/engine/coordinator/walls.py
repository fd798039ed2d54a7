"""Finding out whether a host's pages are bad or its door is shut, and waiting for the door to open.

An outcome that a wall could have caused is held back, and its request stays in the job's queue. A wall that
still stands shows in that nothing works after it. One that has come and gone shows when a page is asked again.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial

from msgspec.structs import replace

from bombyx.base import urls
from bombyx.base.calls import cancel_all
from bombyx.base.logs import log, printable
from bombyx.engine.coordinator.frontier import Frontier
from bombyx.engine.coordinator.hosts import Host
from bombyx.engine.coordinator.logins import Logins
from bombyx.engine.coordinator.results import Results
from bombyx.engine.coordinator.stats import Stats
from bombyx.engine.coordinator.watch import RUN, Doubt, Watch
from bombyx.engine.coordinator.witnesses import Witness, Witnesses
from bombyx.engine.messages import Outcome, Symptom
from bombyx.engine.worker.fetcher import Fetcher
from bombyx.engine.worker.symptoms import place_of
from bombyx.job.failures import Fault
from bombyx.job.stores import Store

_ANSWERS_PER_CHECK = 128
_ANSWERS_PER_QUESTION = 100
"""A host's answers earn the requests that ask for a suspect page again. With the checks, they add under 2%."""
_SAMPLE = 4
_MOST_HELD = 256
_LONGEST_PAUSE = 30
_MAX_WALLS = 12
"""A page that has met so many walls may be what raises them."""


class Walls:
    """Owns the outcomes that are held back, and the checks and waits that decide on them.

    It passes every other outcome straight on to `results`. `walled` has the hosts on which the job has met a
    wall. `fetcher` caches the answers of a held outcome, and `spawn` starts a task whose errors stop the crawl.
    """

    def __init__(
        self,
        patience: float,
        walled: Store[bool],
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
        self._watches: dict[tuple[str, str | None, str], Watch] = {}
        self._doubted: set[int] = set()
        """Requests that cannot be asked for without their callback, and are in the queue for a second answer."""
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
        if is_second := outcome.id in self._doubted and outcome.kind != "retry":
            self._doubted.remove(outcome.id)
        key = (name, recipe.session, recipe.callback)
        watch = self._watches.get(key)
        if symptom is None:
            if outcome.worked and not (watch and watch.targets and place_of(entry.url) in watch.targets):
                self._witnesses.remember(name, entry)
                if watch and outcome.worked == "live":
                    watch.note_good(leased_at)
                    self._settle(watch, host)
            self._results.receive(outcome)
        elif name in self.standing or leased_at < max(
            host.opened_at, self._logins.renewed_at(recipe.session)
        ):
            self._put_back(outcome)
        elif watch or self._witnesses.find(*key):
            watch = watch or self._watches.setdefault(key, Watch(*key))
            crowd = watch.note_suspect(symptom, host.answers)
            if outcome.kind == "retry":  # nothing is lost yet
                self._results.receive(outcome)
            else:
                watch.hold(Doubt(outcome, symptom, time.monotonic(), host.answers, crowd, is_second))
                self.held += 1
                self._results.wake()
            if watch.run == RUN or len(watch.held) >= _MOST_HELD or _is_overdue(watch, host):
                self._begin_check(watch)
        else:  # the host has never worked
            self._accept(outcome)

    def review(self, *, is_stuck: bool, on_tick: bool) -> None:
        """Decide on the outcomes for which no later answer is coming to do that.

        `is_stuck` says that no further lease may go out. Ten times a second it is called `on_tick`.
        """
        is_idle = self.held == len(self._frontier.leased)
        for key, watch in list(self._watches.items()) if is_idle or on_tick else ():
            host = self._frontier.host(watch.host)
            is_drained = not (host.head() or host.active)
            watch.idle_ticks = watch.idle_ticks + on_tick if is_drained else 0
            if not (watch.held or watch.check or watch.asking) and (not watch.run or watch.idle_ticks > 600):
                del self._watches[key]
                continue
            is_last = watch.idle_ticks > 10 or (is_idle and (is_drained or is_stuck))
            if len(watch.outlived()) < len(watch.held) and (is_last or _is_overdue(watch, host)):
                if not (watch.run < RUN and watch.has_only_moves_to_follow()):
                    self._begin_check(watch)
                    continue
                watch.worked_at = time.monotonic()
            self._settle(watch, host, is_last or watch.idle_ticks > 1)
        for name in self._frontier.paused_beyond(self._patience) if on_tick else ():
            until = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(self._frontier.paused_until(name)))
            self._give_up(name, f"{name} has asked with Retry-After to be left alone until {until}")

    def _settle(self, watch: Watch, host: Host, is_last: bool = False) -> None:
        """Decide on the outlived doubts whose neighbours have come, or first ask again for some."""
        last = host.answers - (0 if is_last else RUN)
        first = next(iter(watch.held.values()), None)
        if first is None or watch.asking or first.came_at >= watch.worked_at:
            return
        if first.number > last and not is_last:
            return
        doubts, is_walled = watch.outlived(), self._walled.get(watch.host)
        askable = [each for each in doubts if self._can_ask(each)]
        if (
            some := askable
            if is_walled
            else _sample([each for each in askable if not watch.is_move(each)], host)
        ):
            watch.asking = self._spawn(partial(self._ask_again, watch, some))
            return
        renewed_at = self._logins.renewed_at(watch.session)
        for doubt in doubts:
            if is_last or doubt.number <= last:
                is_stale = self._frontier.leased_at[doubt.outcome.id] < renewed_at
                if not (believe := not is_stale and (doubt.is_second or not is_walled)):
                    self._doubted.add(doubt.outcome.id)
                self._decide(watch, doubt, believe)

    def _can_ask(self, doubt: Doubt) -> bool:
        return doubt.symptom.is_own and self._frontier.leased[doubt.outcome.id].recipe.is_get

    async def _ask_again(self, watch: Watch, doubts: list[Doubt]) -> None:
        """No callback runs for this, so a spider sees a page twice only if the site's answer has changed."""

        async def ask(doubt: Doubt, is_move: bool) -> None:
            if self._logins.in_use:
                await self._logins.ready(watch.session)
            if not watch.has(doubt):  # a wall has put it back
                return
            number, first = doubt.outcome.id, doubt.symptom
            again = await self._witnesses.ask_again(
                self._frontier.leased[number], self._frontier.live.get(number)
            )
            # A link may lead somewhere new each time, or work only once.
            believe = again is not None and (
                is_move or again.what == first.what or again.is_outage & first.is_outage
            )
            if not believe:
                self._walled.put(watch.host, True)
            if watch.has(doubt):
                self._decide(watch, doubt, believe)

        await asyncio.gather(*[ask(doubt, watch.is_move(doubt)) for doubt in doubts])
        for doubt in () if self._walled.get(watch.host) else watch.outlived():
            doubt.crowd = min(doubt.crowd, 1)  # the sample has spoken for it
        watch.asking = None
        self._results.wake()

    def _decide(self, watch: Watch, doubt: Doubt, believe: bool) -> None:
        self.held -= 1
        (self._accept if believe else self._put_back)(watch.take(doubt))

    def _begin_check(self, watch: Watch) -> None:
        if watch.check is None and watch.host not in self.standing:
            self._frontier.hold(watch.host)
            watch.check = self._spawn(partial(self._check, watch))

    async def _check(self, watch: Watch) -> None:
        """With the host's queue held, ask for a page that worked."""
        if self._logins.in_use:
            await self._logins.ready(watch.session)
        began, host = time.monotonic(), self._frontier.host(watch.host)
        witnesses = self._witnesses.find(watch.host, watch.session, watch.callback, avoid=watch.targets)
        if symptom := await self._witnesses.probe(witnesses):
            self._walled.put(watch.host, True)
            await self._wait_out(watch, witnesses, symptom)
        else:
            watch.worked_at = max(watch.worked_at, began)
            if watch.asking:  # however slow that is, no more outcomes may pile up behind it
                await asyncio.wait([watch.asking])
            self._settle(watch, host)
        watch.check, watch.since = None, host.answers
        self._frontier.unhold(watch.host)
        self._results.wake()

    async def _wait_out(self, watch: Watch, witnesses: list[Witness], first: Symptom) -> None:
        name, host, symptom = watch.host, self._frontier.host(watch.host), first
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
            self._put_all_back(name)
            may_be_lapse = (
                not symptom.is_outage and symptom.what not in logged_in_at and len(logged_in_at) < 3
            )
            if may_be_lapse and await self._logins.renew(watch.session):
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
        for watch in self._watches.values():
            if watch.host == name:
                self.held -= len(watch.held)
                for doubt in list(watch.held.values()):
                    self._put_back(watch.take(doubt))
                watch.run = 0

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
        tasks = [task for watch in self._watches.values() for task in (watch.check, watch.asking)]
        await cancel_all(filter(None, tasks))


def _is_overdue(watch: Watch, host: Host) -> bool:
    return host.answers > watch.since + _ANSWERS_PER_CHECK


def _sample(doubts: list[Doubt], host: Host) -> list[Doubt]:
    """The likeliest to be a wall's, as many as the host has earned. One with a crowd may overdraw that."""
    sample = []
    for doubt in sorted(doubts, key=lambda doubt: -doubt.crowd)[:_SAMPLE]:
        credit = max(doubt.crowd // 2 - 1, 0)
        # A lone failure has had its retries, and the report has it in any case.
        is_worth_it = credit if doubt.outcome.kind == "failed" else doubt.crowd
        if is_worth_it and host.questions < host.answers // _ANSWERS_PER_QUESTION + credit:
            host.questions += 2 if doubt.symptom.moved_to else 1
            sample.append(doubt)
    return sample
