"""Finding out whether a host's pages are bad or its door is shut, and waiting for the door to open.

An outcome that a wall could have caused is held back, and its request stays in the job's queue. It is
entered only once the host is known to have worked after it.
"""

import asyncio
import random
import time
from bisect import bisect_left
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
from bombyx.engine.coordinator.witnesses import Witness, Witnesses
from bombyx.engine.messages import Outcome, Symptom
from bombyx.engine.worker.fetcher import Fetcher
from bombyx.engine.worker.symptoms import place_of
from bombyx.job.entries import Entry
from bombyx.job.failures import Fault

_RUN = 8
"""So many suspect answers with no good one sent after them call for a check, whatever comes later."""
_ANSWERS_PER_PROBE = 64
"""A host's answers earn the requests that checks make, so that those add under 2%."""
_MOST_SAVED = 8
_FIRST_SAMPLE = 4
"""A host has earned little by its first check, and a sample of one may be a dead link among a wall's pages."""
_LONGEST_PAUSE = 30
_MAX_WALLS = 12
"""A page that has met so many walls may be what raises them."""


class _Watch:
    """Owns the suspect outcomes of one host, session and callback."""

    def __init__(self, host: str, session: str | None, callback: str) -> None:
        self.host, self.session, self.callback = host, session, callback
        self.held: list[tuple[Outcome, float]] = []
        """Each with the time at which it came."""
        self.targets: set[str] = set()
        """The places that they were redirected to."""
        self.run: list[float] = []
        """When each suspect answer came that nothing has vouched for yet, those that will be retried too."""
        self.vouched: tuple[float, float] | None = None
        """For a good answer that does not count yet: when it was leased, and when it came."""
        self.idle_ticks = 0
        self.since = 0
        """The host's count of answers when `held` was last empty or vouched for."""
        self.check: asyncio.Task[None] | None = None


class Walls:
    """Owns the outcomes that are held back, and the checks and waits that decide on them.

    It passes every other outcome straight on to `results`. `fetcher` caches the answers of a held outcome,
    and `spawn` starts a task whose errors stop the crawl.
    """

    def __init__(
        self,
        patience: float,
        frontier: Frontier,
        results: Results,
        witnesses: Witnesses,
        logins: Logins,
        stats: Stats,
        fetcher: Callable[[], Fetcher],
        spawn: Callable[[Callable[[], Awaitable[None]]], asyncio.Task[None]],
    ) -> None:
        self._patience, self._frontier, self._results = patience, frontier, results
        self._witnesses, self._logins, self._stats, self._fetcher = witnesses, logins, stats, fetcher
        self._spawn = spawn
        self._watches: dict[tuple[str, str | None, str], _Watch] = {}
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
        key = (name, recipe.session, recipe.callback)
        watch = self._watches.get(key)
        if symptom is None:
            if outcome.worked and not (watch and place_of(entry.url) in watch.targets):
                self._witnesses.remember(name, entry)
                if watch and outcome.worked == "live" and len(watch.run) < _RUN:
                    self._vouch(watch, outcome.id, leased_at)
            self._results.receive(outcome)
        elif name in self.standing or leased_at < max(
            host.opened_at, self._logins.renewed_at(recipe.session)
        ):
            self._put_back(outcome)
        elif watch or self._witnesses.find(*key):
            self._suspect(watch or self._watches.setdefault(key, _Watch(*key)), outcome, symptom)
        else:  # the host has never worked
            self._accept(outcome)

    def _vouch(self, watch: _Watch, number: int, leased_at: float) -> None:
        """Let a good answer clear the suspects before it, once all that was in flight beside it has come.

        Answers overtake each other, so the rest of a wall's may still be on their way.
        """
        if not watch.run:
            return
        have_come = {
            number,
            *(each.id for each, _ in watch.held),
            *(each.id for each in self._results.waiting),
        }
        in_flight = (
            self._frontier.leased_at[entry.id]
            for entry in self._frontier.leased.values()
            if entry.id not in have_come
            and (entry.recipe.session, entry.recipe.callback) == (watch.session, watch.callback)
            and urls.host_of(entry.url) == watch.host
        )
        watch.vouched = before, came_at = watch.vouched or (leased_at, time.monotonic())
        oldest = next(in_flight, None)  # leases stand in the order in which they were given
        if oldest is None or oldest > came_at:
            watch.vouched = None
            self._pass_on(watch, before=leased_at if oldest is None else before)

    def _suspect(self, watch: _Watch, outcome: Outcome, symptom: Symptom) -> None:
        host = self._frontier.host(watch.host)
        watch.run.append(now := time.monotonic())
        if symptom.moved_to:
            watch.targets.add(place_of(symptom.moved_to))
        if outcome.kind == "retry":  # nothing is lost yet
            self._results.receive(outcome)
        else:
            watch.since = watch.since if watch.held else host.answers
            watch.held.append((outcome, now))
            self.held += 1
        if len(watch.run) >= _RUN and host.answers >= host.probes * _ANSWERS_PER_PROBE:
            self._begin_check(watch)
        self._results.wake()

    def review(self, *, is_stuck: bool, on_tick: bool) -> None:
        """Check the hosts for which no later answer is coming to decide.

        `is_stuck` says that no further lease may go out. Ten times a second it is called `on_tick`.
        """
        is_idle = self.held == len(self._frontier.leased)
        for key, watch in list(self._watches.items()) if is_idle or on_tick else ():
            host = self._frontier.host(watch.host)
            is_drained = not (host.head() or host.active)
            watch.idle_ticks = watch.idle_ticks + on_tick if is_drained else 0
            is_old = host.answers > watch.since + 2 * _ANSWERS_PER_PROBE
            if not watch.held:
                if watch.check is None and (not watch.run or watch.idle_ticks > 600):
                    del self._watches[key]
            elif watch.idle_ticks > 10 or (is_idle and (is_drained or is_stuck)) or is_old:
                self._begin_check(watch)
        for name in self._frontier.paused_beyond(self._patience) if on_tick else ():
            until = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(self._frontier.paused_until(name)))
            self._give_up(name, f"{name} has asked with Retry-After to be left alone until {until}")

    def _begin_check(self, watch: _Watch) -> None:
        if watch.check is None and watch.host not in self.standing:
            self._frontier.hold(watch.host)
            watch.check = self._spawn(partial(self._check, watch))

    async def _check(self, watch: _Watch) -> None:
        if self._logins.in_use:
            await self._logins.ready(watch.session)
        began, host = time.monotonic(), self._frontier.host(watch.host)
        witnesses = self._witnesses.find(watch.host, watch.session, watch.callback, avoid=watch.targets)
        if symptom := await self._witnesses.probe(witnesses):
            await self._wait_out(watch, witnesses, symptom)
        elif len(watch.run) >= _RUN and await self._any_works_now(watch, host):
            self._put_all_back(watch.host)
            host.opened_at = time.monotonic()
        else:
            self._pass_on(watch, before=began)
            host.probes = min(host.probes + 1, host.answers // _ANSWERS_PER_PROBE + 2)
        watch.check = None
        self._frontier.unhold(watch.host)
        self._results.wake()

    async def _any_works_now(self, watch: _Watch, host: Host) -> bool:
        """Ask again for some of the held pages, as many as the host has earned: a wall may have come and gone."""
        by_symptom: dict[str, list[Entry]] = {}
        for each, _ in watch.held:
            if each.symptom and each.symptom.is_own:
                kind = "redirects" if each.symptom.moved_to else each.symptom.what
                by_symptom.setdefault(kind, []).append(self._frontier.leased[each.id])
        entries = max(by_symptom.values(), key=len, default=[])  # a wall answers all alike
        earned = host.answers // _ANSWERS_PER_PROBE
        least = 1 if host.probes else _FIRST_SAMPLE
        host.probes = max(host.probes, earned - _MOST_SAVED)
        gets = [Witness(entry) for entry in entries if entry.recipe.is_get]
        some = random.sample(gets, min(len(gets), max(earned - host.probes, least)))
        host.probes += len(some)
        return bool(some) and await self._witnesses.probe(some) is None

    async def _wait_out(self, watch: _Watch, witnesses: list[Witness], first: Symptom) -> None:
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

    def _pass_on(self, watch: _Watch, before: float) -> None:
        """The host worked at this time, so the outcomes that had come by then are the pages' own."""
        del watch.run[: bisect_left(watch.run, before)]
        host = self._frontier.host(watch.host)
        watch.since, has_had_walls = host.answers, host.opened_at
        while watch.held and watch.held[0][1] < before:
            outcome = watch.held.pop(0)[0]
            self.held -= 1
            # A host that has had one wall may have others, too brief to be seen. So it is asked twice.
            is_doubtful = (
                has_had_walls and outcome.kind != "failed" and not self._frontier.leased[outcome.id].walls
            )
            if is_doubtful or self._frontier.leased_at[outcome.id] < self._logins.renewed_at(watch.session):
                self._put_back(outcome)
            else:
                self._accept(outcome)
        if not watch.held:
            watch.targets.clear()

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
                for outcome, _ in watch.held:
                    self._put_back(outcome)
                watch.held.clear()
                watch.run.clear()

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
        await cancel_all(watch.check for watch in self._watches.values() if watch.check)
