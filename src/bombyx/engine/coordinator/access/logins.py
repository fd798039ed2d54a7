"""Running the spider's `login` hook: before a session's first request, and once for each lapse."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from bombyx.base import urls
from bombyx.base.calls import cancel_all
from bombyx.base.errors import BombyxError, HttpError, SpiderError, StopCrawl
from bombyx.base.headers import Headers
from bombyx.base.logs import log, printable
from bombyx.engine.coordinator.access.sessions import Sessions
from bombyx.engine.coordinator.access.witness import ask_witness
from bombyx.engine.coordinator.intake.scope import Scope, is_same_site
from bombyx.engine.coordinator.stopping import Stopping
from bombyx.engine.failures import run_hook
from bombyx.engine.messages import Cookies, LoggedIn, LoggedOut, Refusal
from bombyx.engine.worker.attempt import Attempt, Terms
from bombyx.engine.worker.fetcher import Fetcher
from bombyx.http.request import Request
from bombyx.http.response import HtmlResponse
from bombyx.job.entries import Entry
from bombyx.job.job import Job
from bombyx.job.stores import Store
from bombyx.spiders.context import current_fetch
from bombyx.spiders.spider import Spider, optional_hook

_MAX_FRUITLESS = 3
_STRAGGLER_SECONDS = 2
_NOBODY = "bombyx: not logged in"


class _Session:
    """Owns what is known of one session's present login."""

    def __init__(self) -> None:
        self.number = 0
        self.busy: asyncio.Task[None] | None = None
        """While this runs, the session's requests wait."""
        self.served = asyncio.Event()
        """Set once this login has brought any page."""
        self.lapsed: set[str] = set()
        """The URLs that met a lapse and have not come through since."""
        self.fruitless = 0
        """Logins in a row that brought none of those."""
        self.shut_out: set[str] = set()
        """URLs that look logged out even though the login works."""
        self.headers: dict[str, str] | None = None
        self.origins: set[str] = set()
        """What `login` returned, and where it fetched."""


class Logins:
    """Owns each session's login. With neither hook on the spider, it does nothing."""

    def __init__(
        self,
        spider: Spider,
        job: Job,
        sessions: Sessions,
        scope: Scope,
        witness_for: Callable[[str, str | None], Entry | None],
        stopping: Stopping,
        fetcher: Callable[[], Fetcher],
    ) -> None:
        self._jars = sessions
        self._cookies: Store[list[tuple[str, str]]] = job.store("login_cookies", list[tuple[str, str]])
        """For each session: the URL and Set-Cookie line of each cookie that its last login was given."""
        self._login = optional_hook(spider, "login", "session")
        self.in_use = bool(self._login or optional_hook(spider, "logged_out", "response"))
        self._witness_for, self._stopping, self._fetcher = witness_for, stopping, fetcher
        self._scope, self.can_log_in = scope, self._login is not None
        self._sessions: defaultdict[str | None, _Session] = defaultdict(_Session)
        self._refusal: Refusal | None = None

    def number(self, name: str | None) -> int:
        """Which of the session's logins is in force, or 0 while its requests must wait."""
        session = self._sessions[name]
        return 0 if session.busy or self._refusal else session.number

    def is_outdated(self, name: str | None, number: int) -> bool:
        """Whether a login has begun since the one with this number."""
        return number != self._sessions[name].number

    def headers(self, name: str | None, origin: str) -> dict[str, str] | None:
        """Those that the session's login returned, if `origin` is on a site that it logged in at.

        A token may also come from elsewhere, so a crawl that starts on one site alone sends them to that.
        """
        session, starts = self._sessions[name], self._scope.starts
        homes = (*session.origins, *starts * (len(starts) == 1)) if session.headers else ()
        return session.headers if any(is_same_site(home, origin) for home in homes) else None

    async def number_when_ready(self, name: str | None) -> int | Refusal:
        """The number of the session's login, once it is logged in."""
        return await self.ready(name) or self.number(name)

    async def ready(self, name: str | None) -> Refusal | None:
        """Wait until the session is logged in. A refusal says that it never will be."""
        session = self._sessions[name]
        if not (session.number or session.busy):
            self._begin(session, self._log_in(name, session))
        while session.busy:
            await asyncio.wait([session.busy])
        return self._refusal

    def logged_in(self, notice: LoggedIn) -> None:
        """A page has come that does not look logged out."""
        session = self._sessions[notice.session]
        if notice.login == session.number:
            session.served.set()
            if notice.url in session.lapsed:
                session.lapsed.remove(notice.url)
                session.fruitless = 0

    async def logged_out(self, query: LoggedOut) -> bool:
        """Mend the session, unless that has begun already. Returns whether the request should go again."""
        session = self._sessions[query.session]
        if query.login == self.number(query.session):
            self._begin(session, self._mend(query, session, is_second=query.url in session.lapsed))
        session.lapsed.add(query.url)
        await self.ready(query.session)
        if is_shut_out := query.url in session.shut_out:
            session.shut_out.remove(query.url)
            session.lapsed.remove(query.url)
        return not is_shut_out

    async def renew(self, name: str | None) -> None:
        """Log in again because of a wall."""
        if not (session := self._sessions[name]).busy:
            self._begin(session, self._log_in(name, session, at_a_wall=True))
        await self.ready(name)

    async def halt(self) -> None:
        """Abandon the logins that are under way."""
        await cancel_all(session.busy for session in self._sessions.values() if session.busy)

    def _begin(self, session: _Session, work: Coroutine[Any, Any, None]) -> None:
        async def run() -> None:
            try:
                await work
            except StopCrawl as stop:
                self._refusal = Refusal("stop", stop.reason or "StopCrawl")
                self._stopping.request("login", f"it was stopped: {self._refusal.message}")
            except BombyxError as error:
                self._refusal = Refusal("stop", str(error))
                self._stopping.by_error(error)
            finally:
                session.busy = None

        session.busy = asyncio.create_task(run())

    async def _mend(self, query: LoggedOut, session: _Session, is_second: bool) -> None:
        if (is_second or not session.served.is_set()) and await self._login_works(query):
            session.shut_out.add(query.url)
            session.served.set()
            session.fruitless = 0
            return
        url = printable(query.url)
        if self._login is None:
            raise StopCrawl(
                f"{url} is for those who are logged in, and the spider has no login(self, session)"
            )
        with suppress(TimeoutError):  # pages that left before the lapse may be on their way still
            await asyncio.wait_for(session.served.wait(), _STRAGGLER_SECONDS)
        if not session.served.is_set() or session.fruitless >= _MAX_FRUITLESS:
            raise StopCrawl(f"login() did not help: logged_out() is still true for {url}")
        session.fruitless += 1
        await self._log_in(query.session, session)

    async def _login_works(self, query: LoggedOut) -> bool:
        """Whether the session gets a page that nobody else does."""
        witness = self._witness_for(urls.host_of(query.url), query.session)
        if witness is None or (await ask_witness(self._fetcher(), witness))[0].sort != "page":
            return False
        return (await ask_witness(self._fetcher(), witness, session=_NOBODY))[0].sort != "page"

    async def _log_in(self, name: str | None, session: _Session, at_a_wall: bool = False) -> None:
        session.number, session.headers = session.number + 1, None
        session.served.clear()
        if self._login is None:
            return
        if session.number > 1:
            log.info("logging in again", session=name)
        # Else a session that is still good, as on a resume, would be shown some other page than the form.
        for url, line in self._cookies.get(str(name)) or ():
            self._jars.keep(Cookies(name, url, [f"{line}; Max-Age=0"], {}))
        fetcher, attempt = self._fetcher(), Attempt(Terms("login", ungated=True))
        given: list[tuple[str, str]] = []

        async def fetch(request: Request, save_to: Path | None = None, is_blank: Any = None) -> HtmlResponse:
            own = request if request.session is not None else request.replace(session=name)
            response = await fetcher.fetch("login", attempt, own, save_to)
            for hop in (*response.history, response):
                given.extend((hop.url, line) for line in hop.headers.get_all("set-cookie"))
            session.origins.add(urls.origin_of(response.url))
            self._cookies.put(str(name), given)
            return response

        current_fetch.set(fetch)
        try:
            if isinstance(headers := await run_hook(SpiderError, "login", self._login, name), Mapping):
                session.headers = Headers(headers).lowered()
        except SpiderError as error:
            if at_a_wall:  # the wall may have taken the login page too, and may yet be waited out
                log.warning(str(error))
            elif isinstance(error.__cause__, HttpError):
                raise StopCrawl(str(error)) from None
            else:
                raise
        fetcher.cache(attempt.to_cache)
