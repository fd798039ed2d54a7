"""The coordinator's end of the channel."""

from collections.abc import Callable
from typing import Any

from bombyx.engine.coordinator.dispatcher import Dispatcher
from bombyx.engine.coordinator.results import Results
from bombyx.engine.coordinator.sessions import Sessions
from bombyx.engine.messages import Ask, Cookies, Identity, Notice, Outcome, Query, Release, Sending


class Inbox:
    """Owns nothing: it takes each of a worker's messages to the part that it concerns."""

    def __init__(self, dispatcher: Dispatcher, sessions: Sessions, results: Results) -> None:
        self._dispatcher, self._results = dispatcher, results
        self._takers: dict[type, Callable[[Any], None]] = {
            Sending: dispatcher.sending,
            Release: dispatcher.release,
            Cookies: sessions.keep,
            Identity: sessions.identify,
            Outcome: results.receive,
        }

    async def ask(self, query: Query) -> Any:
        """The answer to a query."""
        if isinstance(query, Ask):
            return await self._dispatcher.permit(query)
        return self._results.has_landed(query.key)

    def tell(self, notice: Notice) -> None:
        """Act on a notice at once."""
        self._takers[type(notice)](notice)
