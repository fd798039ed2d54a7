"""The coordinator's end of the channel."""

from collections.abc import Callable
from typing import Any

from bombyx.engine.coordinator.access.dispatcher import Dispatcher
from bombyx.engine.coordinator.access.logins import Logins
from bombyx.engine.coordinator.access.sessions import Sessions
from bombyx.engine.coordinator.blocking.blanks import Blanks
from bombyx.engine.coordinator.commit.results import Results
from bombyx.engine.coordinator.observe.stalls import Stalls
from bombyx.engine.coordinator.stopping import Stopping
from bombyx.engine.messages import (
    Ask,
    AwaitLogin,
    Cookies,
    FailedDownload,
    Fetched,
    Identity,
    LoggedIn,
    LoggedOut,
    Notice,
    Outcome,
    Query,
    Recall,
    Release,
    Remember,
    Sending,
    Stalled,
    Stop,
)


class Inbox:
    """Owns nothing: it takes each of a worker's messages to the part that it concerns."""

    def __init__(
        self,
        dispatcher: Dispatcher,
        sessions: Sessions,
        logins: Logins,
        blanks: Blanks,
        stalls: Stalls,
        results: Results,
        stopping: Stopping,
    ) -> None:
        self._dispatcher, self._sessions, self._logins, self._results = dispatcher, sessions, logins, results
        self._blanks = blanks
        self._takers: dict[type, Callable[[Any], None]] = {
            Sending: dispatcher.sending,
            FailedDownload: results.fail_download,
            Release: dispatcher.release,
            Cookies: self._keep,
            LoggedIn: logins.logged_in,
            Stalled: stalls.hear,
            Identity: sessions.identify,
            Stop: lambda stop: stopping.by_spider(stop.reason),
            Remember: self._remember,
            Fetched: blanks.fetched,
            Outcome: blanks.receive,
        }

    async def ask(self, query: Query) -> Any:
        """The answer to a query."""
        if isinstance(query, Ask):
            return await self._dispatcher.permit(query)
        if isinstance(query, LoggedOut):
            return await self._logins.logged_out(query)
        if isinstance(query, Fetched):
            return await self._blanks.judge(query)
        if isinstance(query, AwaitLogin):
            return await self._logins.number_when_ready(query.session)
        if isinstance(query, Recall):
            return self._sessions.recall(query)
        return self._results.has_landed(query.key)

    def tell(self, notice: Notice) -> None:
        """Act on a notice at once."""
        self._takers[type(notice)](notice)

    def _remember(self, changes: Remember) -> None:
        if not (changes.login and self._logins.is_outdated(changes.session, changes.login)):
            self._sessions.remember(changes)

    def _keep(self, cookies: Cookies) -> None:
        if not (cookies.login and self._logins.is_outdated(cookies.session, cookies.login)):
            self._sessions.keep(cookies)
