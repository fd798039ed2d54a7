"""Asking again for suspect pages, with no callback, to see whether a wall has come and gone."""

import asyncio
from typing import NamedTuple

from bombyx.engine.coordinator.access.logins import Logins
from bombyx.engine.coordinator.blocking.watch import Doubt, Watch
from bombyx.engine.coordinator.blocking.witnesses import Witnesses
from bombyx.engine.coordinator.schedule.frontier import Frontier
from bombyx.engine.coordinator.schedule.hosts import Host
from bombyx.engine.messages import Symptom

_ANSWERS_PER_QUESTION = 100
"""A host's answers earn these requests. With the checks for a wall that stands, they add under 2%."""
_SAMPLE = 4


class Findings(NamedTuple):
    """What the second answers say."""

    confirmed: set[Doubt]
    """Their pages did the same again, while the host worked."""
    refuted: set[Doubt]
    walls: set[str]
    """The symptoms that a wall has caused."""


class SecondAnswers:
    """Owns nothing: what a host has earned and spent is kept with the host."""

    def __init__(self, frontier: Frontier, witnesses: Witnesses, logins: Logins) -> None:
        self._frontier, self._witnesses, self._logins = frontier, witnesses, logins

    def pick(self, doubts: list[Doubt], host: Host, has_had_walls: bool) -> list[Doubt]:
        """The likeliest to be a wall's, as many as the host can pay for; or after a wall, all that can be."""
        leased = self._frontier.leased
        askable = [each for each in doubts if each.symptom.is_own and leased[each.outcome.id].recipe.is_get]
        if has_had_walls:
            return askable
        sample = []
        for doubt in sorted(askable, key=lambda doubt: -doubt.crowd)[:_SAMPLE]:
            credit, kind = _credit(doubt), "redirects" if doubt.symptom.moved_to else doubt.symptom.what
            # A lone failure has had its retries, and the report has it in any case.
            is_worth_it = credit if doubt.outcome.kind == "failed" else doubt.crowd
            is_paid_for = host.questions < host.answers // _ANSWERS_PER_QUESTION + credit
            is_new = credit and kind not in host.questioned  # dead links must not use up what a wall needs
            if is_worth_it and (is_paid_for or is_new):
                host.questions += 2 if doubt.symptom.moved_to else 1
                host.questioned += (kind,) if is_new else ()
                sample.append(doubt)
        return sample

    async def ask(self, watch: Watch, sample: list[Doubt], has_had_walls: bool) -> Findings:
        """Walls may follow one another. So where one is likely, a page that worked goes among the sample."""
        for session in {doubt.lane.session for doubt in sample} if self._logins.in_use else ():
            await self._logins.ready(session)
        lane, control = sample[0].lane, []
        if has_had_walls or _credit(sample[0]):
            control = self._witnesses.find(watch.host, lane.session, lane.callback, avoid=watch.targets)[:1]
            self._frontier.host(watch.host).questions += 2

        async def answer(doubt: Doubt | None) -> Symptom | None:
            if doubt is None:
                return await self._witnesses.probe(control)
            if doubt not in watch.held:  # a wall has put it back meanwhile
                return doubt.symptom
            number = doubt.outcome.id
            return await self._witnesses.ask_again(
                self._frontier.leased[number], self._frontier.live.get(number)
            )

        order: list[Doubt | None] = [None]
        for start in range(0, len(sample), _SAMPLE):
            order += [*sample[start : start + _SAMPLE], None]
        answers = list(zip(order, await asyncio.gather(*map(answer, order)), strict=True))
        shut = {again.what for doubt, again in answers if doubt is None and again}
        findings = Findings(set(), set(), set(shut))
        for doubt, again in answers:
            if doubt is not None:
                first = doubt.symptom
                is_alike = again and (again.what == first.what or (again.is_outage and first.is_outage))
                (findings.confirmed if is_alike and first.what not in shut else findings.refuted).add(doubt)
                # An outage says nothing of the first answer, but a crowd must not be believed on nothing.
                is_silent = again and again.is_outage and (has_had_walls or not _credit(doubt))
                if not (is_alike or is_silent):
                    findings.walls.add(first.what)
        return findings


def _credit(doubt: Doubt) -> int:
    """By how many requests its host may overdraw what it has earned. It takes a crowd of four to get any."""
    return max(doubt.crowd // 2 - 1, 0)
