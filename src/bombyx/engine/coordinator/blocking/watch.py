"""The evidence on one host: which of its answers are suspect, and how much."""

import asyncio
from collections import deque

from msgspec import Struct

from bombyx.base import urls
from bombyx.engine.messages import Outcome, Symptom
from bombyx.engine.worker.symptoms import place_of

RUN = 16
"""A suspect answer is judged among so many of its neighbours, and so many in a row call for a check."""


class Lane(Struct, eq=False):
    """The requests of one session and callback. A wall may stand before these alone."""

    session: str | None
    callback: str
    run: int = 0
    """How many suspect answers have come since the last good one, those that will be retried too."""
    since: int = 0
    """The host's count of answers when that run began, or was last checked."""
    worked_at: float = 0
    """When the latest request was sent that the host is known to have served."""
    check: asyncio.Task[None] | None = None


class Doubt(Struct, eq=False):
    """An outcome that is held back, since a wall could have caused it."""

    outcome: Outcome
    symptom: Symptom
    lane: Lane
    came_at: float
    number: int
    """Its place among its host's answers."""
    crowd: int
    """How many of the answers before it were like it, itself included. A wall answers all alike."""
    suspicions: int
    """How many times in a row its request has been sent again on suspicion alone."""
    is_move: bool = False
    """It looks like a page that has moved: it alone leads to its target, which is no login or home page."""

    @property
    def is_outlived(self) -> bool:
        """Whether its lane has worked after it, so that no wall which still stands has caused it."""
        return self.came_at < self.lane.worked_at


class Watch:
    """Owns the doubts of one host, in the order in which they came."""

    def __init__(self, host: str) -> None:
        self.host = host
        self.held: dict[Doubt, None] = {}
        self.lanes: dict[tuple[str | None, str], Lane] = {}
        self.targets: dict[str, list[Doubt]] = {}
        """By the place that they were redirected to."""
        self._recent: deque[tuple[int, str]] = deque()
        self.idle_ticks = 0
        self.asking: asyncio.Task[None] | None = None

    def lane(self, session: str | None, callback: str) -> Lane:
        """Made if need be."""
        return self.lanes.setdefault((session, callback), Lane(session, callback))

    def crowd_of(self, symptom: Symptom, number: int) -> int:
        """Note a suspect answer. Its crowd is 0 in the middle of a long run, whose start has been judged."""
        recent = self._recent
        while recent and recent[0][0] < number - RUN:
            recent.popleft()
        recent.append((number, symptom.what))
        crowd = [what for _, what in recent].count(symptom.what)
        return 0 if crowd > RUN else crowd

    def hold(self, doubt: Doubt) -> None:
        """Keep it until `take`."""
        self.held[doubt] = None
        if target := doubt.symptom.moved_to:
            (alike := self.targets.setdefault(place_of(target), [])).append(doubt)
            is_ordinary = not doubt.symptom.asks_for_login and urls.path_of(target) != "/"
            alike[0].is_move = len(alike) == doubt.crowd == 1 and doubt.outcome.kind == "done" and is_ordinary

    def take(self, doubt: Doubt) -> Outcome:
        """Undo `hold`."""
        del self.held[doubt]
        if doubt.symptom.moved_to:
            self.targets[place := place_of(doubt.symptom.moved_to)].remove(doubt)
            if not self.targets[place]:
                del self.targets[place]
        return doubt.outcome

    def outlived(self, answers: float, span: int) -> tuple[list[Doubt], float]:
        """The first doubts, as far as they are outlived, and the number up to which the `span` after each is too."""
        doubts: list[Doubt] = []
        for doubt in self.held:
            if not doubt.is_outlived:
                return doubts, doubt.number - span - 1
            doubts.append(doubt)
        return doubts, answers - span

    def tidy(self) -> bool:
        """Forget the lanes that have nothing to be decided. Returns whether there is no more to watch."""
        in_doubt = {doubt.lane for doubt in self.held}
        self.lanes = {
            key: lane
            for key, lane in self.lanes.items()
            if lane in in_doubt or lane.check or (lane.run and self.idle_ticks < 600)
        }
        return not (self.lanes or self.asking)
