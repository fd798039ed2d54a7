"""What each session carries from one request to the next."""

from __future__ import annotations

from bombyx.base import urls
from bombyx.base.logs import log
from bombyx.config import PathLike
from bombyx.engine.messages import Cookies, Identity, Recall, Recalled, Remember
from bombyx.job.job import Job
from bombyx.job.stores import Store
from bombyx.net.cookies import Cookie, CookieStore, Jars, site_of


def _key(place: str, session: str | None) -> str:
    """Under which the job keeps what a session has for a site or an origin."""
    return f"{place} {session or ''}"


class Sessions:
    """Owns the sessions' cookies, local storage, passwords and proxies, all in the job."""

    def __init__(self, job: Job, cookies_file: PathLike | None = None) -> None:
        self._proxies: Store[str] = job.store("proxy", str)
        self._userinfo: Store[str] = job.store("userinfo", str)
        self._logins: Store[dict[str, str]] = job.store("logins", dict[str, str])
        self._storage: Store[dict[str, str]] = job.store("storage", dict[str, str])
        cookies: CookieStore = job.store("cookies", list[Cookie])
        if cookies_file is not None:
            from bombyx.net.cookies_file import Preloaded  # most crawls never need it

            cookies = Preloaded(cookies_file, cookies, self._logins)
        self._jars = Jars(cookies)
        self.cookie_header = self._jars.header

    def keep(self, cookies: Cookies) -> None:
        """Put cookies in their session's jar."""
        self._jars.receive(cookies.session, cookies.url, cookies.lines, cookies.by_hand)

    def recall(self, query: Recall) -> Recalled:
        """What a browser needs of a session."""
        if query.what == "cookies":
            return Recalled(cookies=self._jars.cookies(query.session, query.url))
        return Recalled(storage=self._storage.get(_key(query.url, query.session)) or {})

    def remember(self, changes: Remember) -> None:
        """Take in what a rendered page changed. It comes key by key, so that tabs do not undo each other."""
        self._jars.take(changes.session, changes.cookies)
        for origin, changed in changes.storage.items():
            key = _key(origin, changes.session)
            merged = {**(self._storage.get(key) or {}), **changed}
            self._storage.put(key, {name: value for name, value in merged.items() if value is not None})

    def identity(self, session: str | None, origin: str) -> tuple[str, dict[str, str] | None]:
        """The session's "user:password" for this origin, and the steps by which it logged in to the site."""
        if self._userinfo.is_empty and self._logins.is_empty:
            return "", None
        site = site_of(urls.hostname_of(origin + "/"))
        return self._userinfo.get(_key(origin, session)) or "", self._logins.get(_key(site, session))

    def identify(self, identity: Identity) -> None:
        """Add to what `identity` will say."""
        origin, session = urls.origin_of(identity.url), identity.session
        userinfo, logins = self.identity(session, origin)
        if identity.userinfo:
            if userinfo and userinfo.partition(":")[0] != identity.userinfo.partition(":")[0]:
                log.warning("two users share a session, and links will use the later one", origin=origin)
            self._userinfo.put(_key(origin, session), identity.userinfo)
        if identity.logins:
            from bombyx.net.cache import users  # most crawls never need it

            steps = users.joined(logins or {}, identity.logins)
            self._logins.put(_key(site_of(urls.hostname_of(identity.url)), session), steps)

    def proxy(self, session: str | None, asked_for: str | None) -> str | None:
        """A session keeps the proxy that one of its requests was last given."""
        if session is None:
            return asked_for
        if asked_for is not None and asked_for != self._proxies.get(session):
            self._proxies.put(session, asked_for)
        return self._proxies.get(session)
