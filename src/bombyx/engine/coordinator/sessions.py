"""What each session carries from one request to the next."""

from bombyx.engine.messages import Cookies
from bombyx.job.job import Job
from bombyx.job.stores import Store
from bombyx.net.cookies import Cookie, Jars


class Sessions:
    """Owns the sessions' cookie jars and proxies, which live in the job."""

    def __init__(self, job: Job) -> None:
        self._jars = Jars(job.store("cookies", list[Cookie]))
        self._proxies: Store[str] = job.store("proxy", str)
        self.cookie_header = self._jars.header

    def keep(self, cookies: Cookies) -> None:
        """Put cookies in their session's jar."""
        self._jars.receive(cookies.session, cookies.url, cookies.lines, cookies.by_hand)

    def proxy(self, session: str | None, asked_for: str | None) -> str | None:
        """A session keeps the proxy that one of its requests was last given."""
        if session is None:
            return asked_for
        if asked_for is not None and asked_for != self._proxies.get(session):
            self._proxies.put(session, asked_for)
        return self._proxies.get(session)
