"""A handle on the running crawl, for a spider that wraps another framework's and must steer as that does."""

from collections.abc import Callable
from contextvars import ContextVar

from bombyx.engine.coordinator.intake.admission import Admission
from bombyx.engine.coordinator.schedule.frontier import Frontier
from bombyx.engine.coordinator.stopping import Stopping
from bombyx.engine.serialization.requests import Codec
from bombyx.http.request import Request
from bombyx.job.state import State


class Control:
    """Owns nothing but `keeps_open`. It exists in the coordinator's process alone."""

    def __init__(
        self, state: State, frontier: Frontier, admission: Admission, codec: Codec, stopping: Stopping
    ) -> None:
        self._state, self._frontier, self._admission, self._codec = state, frontier, admission, codec
        self.stopping = stopping
        self.keeps_open: Callable[[], bool] = lambda: False
        """Asked again and again once nothing is left to do. It may add requests."""

    @property
    def pending(self) -> int:
        """How many requests are queued, delayed or under way."""
        return self._state.totals.pending

    @property
    def waiting(self) -> int:
        """How many of those are not under way."""
        return self.pending - len(self._frontier.leased)

    def add(self, request: Request) -> None:
        """Queue a request that comes from no page. It counts as a link, unless the crawl had no other start."""
        if batch := self._codec.batch(request):
            self._admission.offer_alone(batch, 1, is_named=not self._state.seeds_read)
            self.stopping.wake()


current_control: ContextVar[Control] = ContextVar("bombyx_control")
