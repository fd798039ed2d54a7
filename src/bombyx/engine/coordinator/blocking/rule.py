"""The rule that tells pages which are dead or empty from a site that has blocked the crawl.

It is a state machine with no I/O and no clock. Its methods take what has happened, and add to `decisions` what
is to be done. A *blank* is a request that gave nothing. It is believed only once the site has served a later
request of the same kind, and is then asked for once more if the budget allows. If no such request comes, a
*witness* is asked: a page that gave something before. A witness that now answers like the blanks means a *wall*.
"""

from collections import deque
from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

from msgspec import Struct, field

from bombyx.base import urls
from bombyx.engine.messages import Symptom
from bombyx.job.entries import Entry
from bombyx.job.kinds import Kind, Witness, kind_names

RUN = 16
"""So many blanks or errors in a row call for a witness. So do twice as many, and so on."""
_LONGEST_GAP = 256
_FREE_REQUESTS = 100
_SHARE_FOR_ANY, _SHARE_FOR_RUNS, _SHARE_FOR_LISTS = 0.015, 0.05, 0.07
"""Beyond the free ones, the checks may add this share to the crawl's requests: more for what matters more."""
_NEIGHBOURS = 32
"""A blank stays in doubt for so many answers, in case another near it turns out to have been false."""
_WARY_FOR, _MOST_ASKINGS = 128, 11
"""For so many answers after a false blank, each that is like it is asked again, and more often than it was."""
_MOST_KINDS, _MOST_LOGINS, _LONGEST_PAUSE = 64, 3, 30


class Blank(Struct, eq=False):
    """A request that gave nothing."""

    entry: Entry
    symptom: Symptom
    came: int
    """The token of the last permit that had been granted when it came."""
    interest: Literal["none", "in runs", "any", "ends a list"]
    """When it is worth asking again, with no sign of trouble."""
    is_awaited: bool = False
    """A callback waits for the decision, so it cannot stay in doubt."""
    is_entered: bool = False
    """It is in the totals already, since it could not wait. To ask again is then a new request."""
    asked: int = 0
    """How often it has been asked again."""
    place: int = 0
    """Its place in its run."""
    number: int = 0
    """Its place among its host's answers."""


class Verdict(NamedTuple):
    """What is to become of a blank: it stands, it is asked again, or it is doubted and so has failed."""

    blank: Blank
    fate: Literal["stands", "again", "walled", "doubted"]
    """With "walled" it goes again as if it had never been asked."""


class AskWitness(NamedTuple):
    """Ask for this page after `wait` seconds, or after a new login, and give its answer to `Rule.witnessed`."""

    host: str
    witness: Entry
    wait: float = 0
    log_in: bool = False


class Look(NamedTuple):
    """Ask for a blank's page without its callback, which may not run twice, and give the answer to `Rule.looked`."""

    host: str
    blank: Blank


class Wall(NamedTuple):
    """A wall has been found, has gone, has gone by being waited out, or has outlasted patience."""

    host: str
    state: Literal["found", "gone", "waited out", "stays"]
    why: str = ""


class FalseRedirect(NamedTuple):
    """A redirect to this URL has proved false, so the one that first led there is in doubt too."""

    target: str


class _Run(Struct):
    """The blanks and errors of one kind of page, since the last that gave something."""

    length: int = 0
    untested: int = 0
    symptoms: dict[str, Symptom] = {}
    blanks: list[Blank] = []
    """Those that no later page has vouched for."""


class _Test(Struct):
    """The asking of witnesses for one run."""

    name: str
    witnesses: list[Witness]
    is_last: bool
    spares: int = 0
    """So many of the last witnesses are early pages, in case the others were one-time links or have expired."""
    failed: list[Witness] = []
    symptom: Symptom | None = None
    until: float | None = None
    """Once there is a wall: when patience ends."""
    pause: float = 1
    logged_in_at: set[str] = set()


class _Site(Struct):
    name: str
    kinds: dict[str, Kind]
    answers: int = 0
    runs: dict[str, _Run] = {}
    vouched: deque[Blank] = field(default_factory=deque)
    asking: dict[int, Blank] = {}
    wary_until: dict[str, int] = {}
    """For each symptom that has proved false: up to which answer it is not believed."""
    askings: int = 6
    test: _Test | None = None
    is_given_up: bool = False

    @property
    def is_walled(self) -> bool:
        return self.is_given_up or (self.test is not None and self.test.until is not None)


class Rule:
    """Owns what is known of each host. `recall` gives a host's kinds as an earlier `take_changes` had them."""

    def __init__(
        self, patience: float, can_log_in: bool, recall: Callable[[str], dict[str, Kind] | None]
    ) -> None:
        self._patience, self._can_log_in, self._recall = patience, can_log_in, recall
        self._sites: dict[str, _Site] = {}
        self._changed: dict[str, dict[str, Kind]] = {}
        self._answers = self._spent = 0
        self.in_doubt: dict[str, _Site] = {}
        """The hosts that may have blanks with no verdict. Each needs `drained` once it has no more to ask."""
        self.decisions: deque[Verdict | AskWitness | Look | Wall | FalseRedirect] = deque()

    def _site(self, host: str) -> _Site:
        return self._sites.get(host) or self._sites.setdefault(host, _Site(host, self._recall(host) or {}))

    def take_changes(self) -> dict[str, dict[str, Kind]]:
        """The kinds to keep for a resume, by host. Hosts at peace are forgotten, once there are many."""
        if len(self._sites) > 1000:
            self._sites = {
                name: site
                for name, site in self._sites.items()
                if name in self.in_doubt or site.asking or site.is_walled
            }
        changed, self._changed = self._changed, {}
        return changed

    def _names(self, site: _Site, entry: Entry) -> list[str]:
        """The kinds that this page is of, the narrowest first. None, if the host has never served a page."""
        narrow, callback, whole = kind_names(entry)
        if whole not in site.kinds:
            return []
        site.kinds.setdefault(callback, Kind())
        is_known = narrow in site.kinds and site.kinds[narrow].pages > 1  # one page alone makes no kind
        return [narrow] * is_known + [callback, whole]

    def usually_gives(self, host: str, entry: Entry, rows: bool) -> bool:
        """Whether three in four pages of this kind have given something, or with `rows` a row; or none has come."""
        site = self._site(host)
        kinds = [site.kinds[name] for name in self._names(site, entry)[:1]]
        return any(4 * (kind.rows if rows else kind.gave) >= 3 * kind.pages for kind in kinds)

    def witness_for(self, host: str, session: str | None) -> Entry | None:
        """The latest page of this session that gave something and is safe to ask for again."""
        entries = (each.entry for kind in self._site(host).kinds.values() for each in kind.witnesses)
        return max(
            (each for each in entries if each.recipe.session == session),
            key=lambda each: each.id,
            default=None,
        )

    def is_awaited(self, host: str) -> bool:
        """Whether a callback waits for the verdict on one of the host's blanks."""
        return any(blank.is_awaited for run in self._site(host).runs.values() for blank in run.blanks)

    @property
    def is_asking(self) -> bool:
        """Whether some blanks can get no verdict before one that is queued again has had its answer."""
        sites = (site for site in self.in_doubt.values() if site.test is None)
        return any(blank.symptom.may_repeat for site in sites for blank in site.asking.values())

    def can_afford(self, share: float = _SHARE_FOR_RUNS) -> bool:
        """Whether the checks have so far added less than this share to the requests."""
        return self._spent < _FREE_REQUESTS + share * self._answers

    def served(self, host: str, entry: Entry, sent: int, size: int, gave: bool, rows: bool) -> None:
        """A page is no blank. It went with the permit `sent`, or 0 from the cache. With a `size` it is a witness."""
        site = self._site(host)
        self._changed[host] = kinds = site.kinds
        witness = Witness(entry, size) if size else None
        for name in (names := kind_names(entry)):
            if (kind := kinds.get(name)) is None:
                if name is names[0] and len(kinds) >= _MOST_KINDS:
                    continue
                kind = kinds[name] = Kind()
            kind.pages += 1
            kind.gave += gave
            kind.rows += rows
            # Nobody has said whether a fetched page gave anything, so it is no witness for the others.
            if witness and (gave or not kind.gave) and (name or entry.only is None):
                kind.witnesses, kind.first = [witness, *kind.witnesses[:1]], kind.first or witness
            if sent and name in site.runs and not site.is_walled:
                kind.longest_run = max(kind.longest_run, site.runs[name].length)
                site.runs[name].length = 0
                self._vouch(site, name, sent)
        site.answers += 1
        self._answers += 1
        if site.asking and (blank := site.asking.pop(entry.id, None)) and gave:
            site.askings = min(max(site.askings, 3 * blank.asked + 3), _MOST_ASKINGS)
            self.recovered(host, blank.symptom)
        if site.vouched:
            self._settle(site, site.answers - _NEIGHBOURS)

    def ended(self, host: str, entry: Entry) -> None:
        """A request has ended in a way that says nothing of the site."""
        self._site(host).asking.pop(entry.id, None)

    def recovered(self, host: str, symptom: Symptom) -> None:
        """A blank has given something after all, so those like it and near it are not to be believed."""
        site = self._site(host)
        site.wary_until[symptom.what] = site.answers + _WARY_FOR
        self._spent = 0  # the budget is there to spare a healthy crawl, and this is none
        if symptom.sort == "redirect":
            self.decisions.append(FalseRedirect(symptom.target))
        neighbours, site.vouched = site.vouched, deque()
        for blank in neighbours:
            self._decide(site, blank, may_sample=False)

    def error(self, host: str, entry: Entry, symptom: Symptom) -> _Run | None:
        """A try has given nothing. Returns the run that it joins, unless the host has never served a page."""
        site = self._site(host)
        site.answers += 1
        self._answers += 1
        if not (names := self._names(site, entry)):
            return None
        self.in_doubt[host] = site
        for name in names:
            run = site.runs.setdefault(name, _Run())
            if not run.length:
                run.untested, run.symptoms = 0, {}
            run.length += 1
            run.untested += 1
            if len(run.symptoms) < RUN or symptom.what in run.symptoms:
                run.symptoms[symptom.what] = symptom
            if run.untested >= min(max(RUN, run.length - run.untested), _LONGEST_GAP):
                self._begin_test(site, name, is_last=False)
        return site.runs[names[0]]

    def blank(self, host: str, blank: Blank) -> None:
        """A request has given nothing, and has no retry left. It gets a `Verdict`, now or later."""
        site, run = self._site(host), self.error(host, blank.entry, blank.symptom)
        if (earlier := site.asking.pop(blank.entry.id, None)) and earlier.symptom.what == blank.symptom.what:
            blank.asked = earlier.asked + 1  # another answer than the first does not confirm it
        if site.is_given_up:
            self._again(site, blank, "walled")
        elif run is None:
            self.decisions.append(Verdict(blank, "stands"))
        else:
            blank.place, blank.number = run.length, site.answers
            # A page of its kind came between its two answers, so any page of the host will do for the second.
            (site.runs[""] if blank.asked and not blank.is_awaited else run).blanks.append(blank)
            self._settle(site, site.answers - _NEIGHBOURS)

    def resumed(self, host: str, blank: Blank) -> None:
        """An earlier run was stopped before it had decided on this blank."""
        if blank.symptom.may_repeat and not blank.is_entered:
            blank.asked = -1  # no page has vouched for it, so its next answer is as good as its first
            self._again(self._site(host), blank, "again")
        else:
            self.blank(host, blank)

    def drained(self, host: str) -> None:
        """No request to this host is under way or about to go, so no page is coming to vouch for its blanks."""
        site = self._site(host)
        for name in sorted(
            site.runs, key=len, reverse=True
        ):  # a narrow kind's witness serves the wide ones too
            run = site.runs[name]
            if site.test is None and run.blanks:
                if self.can_afford(_SHARE_FOR_LISTS) or run.length >= RUN or self.is_awaited(host):
                    self._begin_test(site, name, is_last=True)
                else:
                    self._vouch(site, name, None)
        if site.test is None:
            self._settle(site, site.answers + _WARY_FOR + 1)
            if not site.vouched:
                self.in_doubt.pop(host, None)

    def _vouch(self, site: _Site, name: str, sent: int | None) -> None:
        """The site has served a request of this kind that went with the permit `sent`, or is taken to have."""
        run = site.runs[name]
        blanks, run.blanks = run.blanks, []
        for blank in blanks:
            if sent is not None and sent <= blank.came:
                run.blanks.append(blank)
            else:  # a callback that has never given anything may be one that keeps its own records
                is_odd = blank.symptom.sort != "page" or blank.is_awaited or site.kinds[name].gave > 0
                self._decide(site, blank, may_sample=is_odd)
        if not (run.blanks or run.length):
            del site.runs[name]

    def _decide(self, site: _Site, blank: Blank, may_sample: bool) -> None:
        if blank.number <= site.wary_until.get(blank.symptom.what, -1) and blank.asked < site.askings:
            self._again(site, blank, "again")
        elif blank.asked >= _MOST_ASKINGS:  # the site comes and goes so often that no answer settles it
            self.decisions.append(Verdict(blank, "doubted"))
        elif may_sample and not blank.asked and self._is_worth_asking(blank):
            self._spent += blank.symptom.hops
            if blank.symptom.may_repeat:
                self._again(site, blank, "again")
            else:
                site.asking[blank.entry.id] = blank
                self.decisions.append(Look(site.name, blank))
        elif blank.is_awaited:
            self.decisions.append(Verdict(blank, "stands"))
        else:
            site.vouched.append(blank)
            self.in_doubt[site.name] = site

    def looked(self, host: str, blank: Blank, answer: Symptom) -> None:
        """A `Look` has had this answer. If it has become like the pages that gave something, the blank was false."""
        site = self._site(host)
        site.asking.pop(blank.entry.id, None)
        witnesses = (each for name in self._names(site, blank.entry) for each in site.kinds[name].witnesses)
        if answer.sort == "page" and (witness := next(witnesses, None)):
            change = abs(answer.size - blank.symptom.size)
            if change > max(_slack(blank.symptom), abs(answer.size - witness.size)):
                self.recovered(host, blank.symptom)
        self._decide(site, blank, may_sample=False)

    def _is_worth_asking(self, blank: Blank) -> bool:
        if not (blank.symptom.may_repeat or (blank.symptom.may_look and not blank.is_entered)):
            return False
        if blank.interest == "ends a list":
            return self.can_afford(_SHARE_FOR_LISTS)
        if (
            blank.interest != "none"
            and blank.place.bit_count() == 1
            and blank.place >= (2 if blank.interest == "any" else 4)
        ):
            return self.can_afford(_SHARE_FOR_RUNS)
        return blank.interest == "any" and self.can_afford(_SHARE_FOR_ANY)

    def _again(self, site: _Site, blank: Blank, fate: Literal["again", "walled"]) -> None:
        if blank.symptom.may_repeat and not blank.is_awaited and not site.is_given_up:
            blank.asked = blank.asked if fate == "again" else -1
            site.asking[blank.entry.id] = blank
        self.decisions.append(Verdict(blank, fate if blank.symptom.may_repeat else "doubted"))

    def _settle(self, site: _Site, before: int) -> None:
        """Let the vouched blanks stand that came before this answer, but none near one that is being asked again."""
        if site.asking:
            before = min(before, next(iter(site.asking.values())).number - _NEIGHBOURS)
        # One that has come twice waits longer, since the second wall of a limiter may have met it.
        while site.vouched and site.vouched[0].number + _WARY_FOR * (site.vouched[0].asked > 0) < before:
            blank = site.vouched.popleft()
            if blank.symptom.sort == "page":  # if there are many of these, they are no longer unusual
                for name in self._names(site, blank.entry):
                    site.kinds[name].pages += 1
            self.decisions.append(Verdict(blank, "stands"))

    def _begin_test(self, site: _Site, name: str, is_last: bool) -> None:
        if site.test is not None or site.is_given_up:
            return
        # The page that a wall redirects to works while the wall stands.
        targets = {
            urls.place_of(each.target)
            for each in site.runs[name].symptoms.values()
            if each.sort == "redirect"
        }

        def usable(witnesses: Iterable[Witness | None]) -> list[Witness]:
            return [each for each in witnesses if each and urls.place_of(each.entry.url) not in targets]

        kinds = [site.kinds[each] for each in self._wider(site, name)]
        kind = next((each for each in kinds if usable(each.witnesses)), kinds[-1])
        site.test = test = _Test(name, usable(kind.witnesses), is_last)
        for spare in usable((kind.first, kinds[-1].first)):
            if spare not in test.witnesses:
                test.witnesses.append(spare)
                test.spares += 1
        self._ask_next(site, test)

    def _wider(self, site: _Site, name: str) -> Iterable[str]:
        """This kind and those that it is part of."""
        return sorted((each for each in site.kinds if name.startswith(each)), key=len, reverse=True)

    def _ask_next(self, site: _Site, test: _Test) -> None:
        if test.witnesses:
            self._spent += 1
            self.decisions.append(AskWitness(site.name, test.witnesses[0].entry))
            return
        site.test = None
        if run := site.runs.get(test.name):
            run.untested = 0
            # With no witness, only a run that is unlike any before it gives cause for doubt.
            is_long = run.length >= max(RUN, 2 * site.kinds[test.name].longest_run)
            if test.is_last and is_long and any(each.asked < 1 or each.is_awaited for each in run.blanks):
                self._doubt(site, test.name)
            elif test.is_last:
                self._vouch(site, test.name, None)

    def _doubt(self, site: _Site, name: str) -> None:
        """Fail a run's blanks. But if a callback waits for one, it goes on first: its next page may vouch for them."""
        awaited = [blank for blank in site.runs[name].blanks if blank.is_awaited]
        for blank in awaited:
            self.decisions.append(Verdict(blank, "stands"))
            blank.is_awaited, blank.is_entered, blank.symptom.may_repeat = False, True, False
        if not awaited:
            self.decisions += (Verdict(blank, "doubted") for blank in site.runs.pop(name).blanks)

    def witnessed(self, host: str, answer: Symptom, sent: int, now: float) -> None:
        """The witness that was asked for has given this answer to the permit `sent`."""
        site = self._site(host)
        if (test := site.test) is None:  # the host has been given up meanwhile
            return
        witness, run = test.witnesses.pop(0), site.runs.get(test.name)
        is_like_blanks = run is not None and _is_alike(answer, run.symptoms.get(answer.what), witness)
        if answer.sort == "page" and not is_like_blanks:
            for kind in site.kinds.values():
                if kind.first is witness and witness not in kind.witnesses:  # the later ones have expired
                    kind.witnesses = [witness, *kind.witnesses[:1]]
            self._passed(site, test, sent)
            return
        if is_like_blanks or answer.sort in ("gate", "outage") or test.until is not None:
            test.failed.append(witness)
            test.symptom = answer
        # Any one page may vanish, so a second is asked. But a page that turns into a gate leaves no doubt.
        if test.failed and (
            answer.sort == "gate" or test.until is not None or len(test.witnesses) <= test.spares
        ):
            self._wait(site, test, now)
        else:
            self._ask_next(site, test)

    def _passed(self, site: _Site, test: _Test, sent: int) -> None:
        site.test = None
        if test.until is not None:
            assert test.symptom is not None
            was_waited_out = test.pause > 1 and test.symptom.sort != "outage"
            self.decisions.append(Wall(site.name, "waited out" if was_waited_out else "gone"))
            self._take_back(site, test.name)
            return
        for name in self._wider(site, test.name):
            if run := site.runs.get(name):
                run.untested = 0
                # The witness was of another kind if none of this has come yet. Its first page will say more.
                is_early = not (site.kinds[name].pages or test.is_last or len(run.blanks) >= _LONGEST_GAP)
                if not is_early or all(blank.symptom.sort == "page" for blank in run.blanks):
                    self._vouch(site, name, sent)

    def _wait(self, site: _Site, test: _Test, now: float) -> None:
        symptom, witness = test.symptom, test.failed[-1]
        assert symptom is not None
        why = f"{site.name} {symptom.what}, even for {witness.entry.url}, which it served before"
        if test.until is None:
            test.until, test.witnesses = now + self._patience, []
            self.decisions.append(Wall(site.name, "found", why))
        site.wary_until[symptom.what] = site.answers + _WARY_FOR
        test.witnesses, test.failed = [*test.witnesses, *test.failed], []
        may_be_lapse = symptom.sort != "outage" and symptom.what not in test.logged_in_at
        if self._can_log_in and may_be_lapse and len(test.logged_in_at) < _MOST_LOGINS:
            test.logged_in_at.add(symptom.what)
            self.decisions.append(AskWitness(site.name, test.witnesses[0].entry, log_in=True))
        elif now < test.until:
            self.decisions.append(
                AskWitness(site.name, test.witnesses[0].entry, min(test.pause, test.until - now))
            )
            test.pause = min(2 * test.pause, _LONGEST_PAUSE)
        else:
            self.give_up(site.name, f"{why}, and has for {self._patience:g} s (the patience setting)")

    def give_up(self, host: str, why: str) -> None:
        """Leave the host alone for the rest of this run, with its blanks back in the queue."""
        site = self._site(host)
        site.test, site.is_given_up = None, True
        site.asking.clear()
        self.decisions.append(Wall(host, "stays", why))
        self._take_back(site, "")

    def _take_back(self, site: _Site, name: str) -> None:
        """Undo what a wall has done to the pages of this kind, and to any others that answered as its witness did."""
        runs, site.runs = site.runs, {}
        doubts = [(each.startswith(name), each, blank) for each, run in runs.items() for blank in run.blanks]
        neighbours, site.vouched = site.vouched, deque()
        for is_of_kind, each, blank in [*((False, None, blank) for blank in neighbours), *doubts]:
            is_false = blank.number <= site.wary_until.get(blank.symptom.what, -1)
            if is_false and blank.symptom.sort == "redirect":
                self.decisions.append(FalseRedirect(blank.symptom.target))
            if is_of_kind or is_false:
                self._again(site, blank, "walled")
            elif each is None:
                site.vouched.append(blank)
            else:
                site.runs.setdefault(each, _Run(symptoms=runs[each].symptoms)).blanks.append(blank)


def _is_alike(answer: Symptom, blank: Symptom | None, witness: Witness) -> bool:
    """Whether the witness answers like the blank, and not like itself."""
    if blank is None or answer.sort != "page":
        return blank is not None
    distance = abs(answer.size - blank.size)
    return (
        answer.title == blank.title
        and distance <= _slack(blank)
        and 4 * distance < abs(answer.size - witness.size)
    )


def _slack(page: Symptom) -> int:
    """By how many bytes two answers with the same page may differ."""
    return 64 + page.size // 10
