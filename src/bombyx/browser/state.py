"""Keeping a tab's cookies and local storage in step with its session's, which the job holds."""

import asyncio
import json
from collections.abc import Iterable
from contextlib import suppress

from msgspec.structs import replace

from bombyx.base import urls
from bombyx.browser.backend import Backend
from bombyx.browser.protocol import Event, Refused
from bombyx.browser.tab import Tab
from bombyx.net.cookies import Cookie, site_of

_Key = tuple[str, str, str]

# Keys and values travel as JSON text, because they may hold lone surrogates.
_WRITE = (
    "localStorage.clear(); for (const pair of %s) localStorage.setItem(...pair.map(text => JSON.parse(text)))"
)
_READ_AND_TIDY = """sessionStorage.clear(); name = "";
    Array.from({length: localStorage.length}, (_, n) => localStorage.key(n))
        .map(key => [JSON.stringify(key), JSON.stringify(localStorage.getItem(key))])"""
_NOT_KEPT = "indexeddb,cache_storage,file_systems,service_workers"


class Held:
    """What a tab held when it was last in step. Only changes from that are stored, so tabs undo nothing."""

    def __init__(self) -> None:
        self.cookies: dict[_Key, Cookie] = {}
        self.storage: dict[str, dict[str, str]] = {}


class State:
    """Owns one page's view of its session. Each site is brought in when the page first turns to it."""

    def __init__(self, tab: Tab, held: Held, backend: Backend) -> None:
        self._tab, self._held, self._backend = tab, held, backend
        self._sites: dict[str, asyncio.Future[bool]] = {}
        self._bound: list[Cookie] = []
        """The cookies that the spider set by hand, each for one origin. Chromium knows only their host."""
        self._origins: list[str] = []

    async def bring_cookies(self, url: str) -> bool:
        """Give the tab this site's cookies. True if a request that it has already made lacks some."""
        site = site_of(urls.hostname_of(url))
        if first := self._sites.get(site):
            return not first.done() and await asyncio.shield(first)
        done = self._sites[site] = asyncio.get_running_loop().create_future()
        changed = False
        try:
            changed = await self._set_cookies(site, await self._backend.cookies(url), urls.origin_of(url))
        finally:
            done.set_result(changed)
        return changed

    async def _set_cookies(self, site: str, cookies: list[Cookie], origin: str) -> bool:
        wanted = _by_key(cookie for cookie in cookies if cookie.origin in ("", origin))
        self._bound += [cookie for cookie in wanted.values() if cookie.origin]
        before = _of_site(site, self._held.cookies)
        commands = [
            self._tab.send("Network.deleteCookies", name=name, domain=domain, path=path)
            for name, domain, path in before.keys() - wanted.keys()
        ]
        commands += [
            self._tab.send("Network.setCookie", **_to_chromium(cookie))
            for key, cookie in wanted.items()
            if _differs(cookie, before.get(key))
        ]
        if not commands:
            return False
        # Chromium refuses some cookies that the jar takes. Those must not look as if the page deleted them.
        await asyncio.gather(*commands, return_exceptions=True)
        after = _of_site(site, await self._cookies())
        self._held.cookies = {
            key: cookie for key, cookie in self._held.cookies.items() if key not in before
        } | after
        return _values(after) != _values(before)

    def cookie_header(self, header: str, url: str) -> str:
        """The browser's Cookie header, less what the spider gave to another origin of the same host."""
        origin = urls.origin_of(url)
        barred = {f"{cookie.name}={cookie.value}" for cookie in self._bound if cookie.origin != origin}
        return "; ".join(pair for pair in header.split("; ") if pair not in barred)

    async def missing_storage(self, origin: str) -> dict[str, str] | None:
        """The local storage to `write` before the page may show this origin, or None if the tab has it."""
        if origin in self._origins:
            return None
        stored = await self._backend.storage(origin)
        self._origins.append(origin)
        return None if stored == self._held.storage.get(origin, {}) else stored

    async def write(self, origin: str, stored: dict[str, str]) -> None:
        """Replace an origin's local storage. The tab leaves whatever it shows."""
        await self._tab.rest(origin)
        with suppress(Refused):  # what several tabs wrote may together be over the quota
            await self._tab.evaluate(_WRITE % json.dumps(list(stored.items())))
        self._held.storage[origin] = stored

    async def leave(self) -> None:
        """End the page, store what it changed of the session, and clear the tab of all else."""
        tab, changes = self._tab, {}
        origins = {frame.origin for frame in tab.frames.values() if frame.origin.startswith("http")}
        if len(origins) > 1:
            await tab.call_all("forget")
        for origin in reversed(self._origins):
            await tab.rest(origin)
            now, before = dict(await tab.evaluate(_READ_AND_TIDY)), self._held.storage.get(origin, {})
            if now != before:
                changes[origin] = {
                    key: now.get(key) for key in now | before if now.get(key) != before.get(key)
                }
                self._held.storage[origin] = now
        tidying = [tab.send("Page.resetNavigationHistory")]
        tidying += [
            tab.send("Storage.clearDataForOrigin", origin=origin, storageTypes=_NOT_KEPT)
            for origin in origins.union(self._origins)
        ]
        await self.keep(changes)
        await asyncio.gather(*tidying, return_exceptions=True)

    async def keep(self, storage: dict[str, dict[str, str | None]]) -> None:
        """Store the cookies that have changed, and these changes to local storage."""
        before, now = self._held.cookies, await self._cookies()
        cookies = [replace(before[key], expires=0) for key in before.keys() - now.keys()]
        cookies += [cookie for key, cookie in now.items() if cookie != before.get(key)]
        self._held.cookies = now
        if cookies or storage:
            self._backend.keep(cookies, storage)

    async def _cookies(self) -> dict[_Key, Cookie]:
        found = (await self._tab.send("Network.getAllCookies"))["cookies"]
        # The jar has no partitions, so a partitioned cookie would reach every site that embeds its own.
        return _by_key(_from_chromium(cookie) for cookie in found if "partitionKey" not in cookie)


def _domain(cookie: Cookie) -> str:
    return cookie.domain if cookie.host_only else f".{cookie.domain}"


def _by_key(cookies: Iterable[Cookie]) -> dict[_Key, Cookie]:
    return {(cookie.name, _domain(cookie), cookie.path): cookie for cookie in cookies}


def _of_site(site: str, cookies: dict[_Key, Cookie]) -> dict[_Key, Cookie]:
    return {key: cookie for key, cookie in cookies.items() if site_of(cookie.domain) == site}


def _values(cookies: dict[_Key, Cookie]) -> dict[_Key, str]:
    return {key: cookie.value for key, cookie in cookies.items()}


def _differs(cookie: Cookie, held: Cookie | None) -> bool:
    """Chromium rounds an expiry, so that is compared to the second."""
    if held is None or abs((cookie.expires or 0) - (held.expires or 0)) > 1:
        return True
    return replace(cookie, expires=held.expires, origin="") != held


def _to_chromium(cookie: Cookie) -> Event:
    fields = {"name": cookie.name, "value": cookie.value, "domain": _domain(cookie), "path": cookie.path}
    flags = {"secure": cookie.secure, "httpOnly": cookie.http_only}
    optional = {"sameSite": cookie.same_site, "expires": cookie.expires}
    return fields | flags | {name: value for name, value in optional.items() if value}


def _from_chromium(cookie: Event) -> Cookie:
    return Cookie(
        cookie["name"],
        cookie["value"],
        cookie["domain"].removeprefix("."),
        cookie["path"],
        host_only=not cookie["domain"].startswith("."),
        secure=cookie["secure"],
        expires=None if cookie["session"] else cookie["expires"],
        http_only=cookie["httpOnly"],
        same_site=cookie.get("sameSite", ""),
    )
