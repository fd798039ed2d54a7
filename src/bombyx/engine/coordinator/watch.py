"""The evidence on one host, session and callback: which answers are suspect, and how much."""

import asyncio
from collections import Counter, deque
from itertools import takewhile

from msgspec import Struct

from bombyx.base import urls
from bombyx.engine.messages import Outcome, Symptom
from bombyx.engine.worker.symptoms import place_of

RUN = 16
"""A suspect answer is judged among so many of its neighbours, and so many in a row call for a check."""


class Doubt(Struct, gc=False):
    """An outcome that is held back, since a wall could have caused it."""

    outcome: Outcome
    symptom: Symptom
    came_at: float
    number: int
    """Its place among its host's answers."""
    crowd: int
    """How many of the answers before it were like it, itself included. A wall answers all alike."""
    is_second: bool
    """Its request was sent again because of an earlier doubt."""


class Watch:
    """Owns the doubts of one host, session and callback, in the order in which they came."""

    def __init__(self, host: str, session: str | None, callback: str) -> None:
        self.host, self.session, self.callback = host, session, callback
        self.held: dict[int, Doubt] = {}
        self.targets: Counter[str] = Counter()
        """The places that they were redirected to."""
        self._recent: deque[str] = deque([""] * RUN, RUN)
        self.run = 0
        """How many suspect answers have come since the last good one, those that will be retried too."""
        self.since = 0
        """The host's count of answers when that run began, or was last checked."""
        self.worked_at = 0.0
        """When the latest request was sent that the host is known to have served."""
        self.idle_ticks = 0
        self.check: asyncio.Task[None] | None = None
        self.asking: asyncio.Task[None] | None = None

    def note_good(self, sent_at: float) -> None:
        """The site has served a request."""
        self._recent.append("")
        self.run, self.worked_at = 0, max(self.worked_at, sent_at)

    def note_suspect(self, symptom: Symptom, number: int) -> int:
        """Returns the answer's crowd. That is 0 in the middle of a long run, whose start has been judged."""
        self.since = self.since if self.run else number
        self.run += 1
        before = self._recent.count(symptom.what)
        self._recent.append(symptom.what)
        return 0 if before == RUN else self._recent.count(symptom.what)

    def hold(self, doubt: Doubt) -> None:
        """Keep it until `take`."""
        self.held[doubt.outcome.id] = doubt
        if doubt.symptom.moved_to:
            self.targets[place_of(doubt.symptom.moved_to)] += 1

    def take(self, doubt: Doubt) -> Outcome:
        """Undo `hold`."""
        del self.held[doubt.outcome.id]
        if doubt.symptom.moved_to:
            self.targets[place := place_of(doubt.symptom.moved_to)] -= 1
            if not self.targets[place]:
                del self.targets[place]
        return doubt.outcome

    def has(self, doubt: Doubt) -> bool:
        """Whether it is still held."""
        return self.held.get(doubt.outcome.id) is doubt

    def outlived(self) -> list[Doubt]:
        """Those after which the host has worked: no wall that still stands has caused them."""
        return list(takewhile(lambda doubt: doubt.came_at < self.worked_at, self.held.values()))

    def is_move(self, doubt: Doubt) -> bool:
        """Whether it looks like a page that has moved: it alone leads to its target, no login or home page."""
        target = doubt.symptom.moved_to
        if not target or doubt.symptom.asks_for_login or urls.path_of(target) == "/":
            return False
        return doubt.outcome.kind == "done" and doubt.crowd == 1 and self.targets[place_of(target)] == 1

    def has_only_moves_to_follow(self) -> bool:
        """Whether all that are held are moves that the spider follows by itself. It expects no other request."""
        return all(self.is_move(doubt) and not doubt.outcome.worked for doubt in self.held.values())
