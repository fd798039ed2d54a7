"""Knowing when a page has done what it is going to do.

A page with no open request, no timer soon due and no task queued is settled, and is taken at once.
Only one that runs something open-ended, such as an interval or a socket, must be watched for a while.
"""

import asyncio
import time
from contextlib import suppress

from bombyx.base.secrets import redact
from bombyx.browser.protocol import Event
from bombyx.browser.tab import Tab, describe
from bombyx.browser.traffic import Asked, Traffic

QUIET_SECONDS = 1.1
"""How long a page that runs something open-ended must stay as it is. It outlasts a one-second tick."""

_PATIENCE_SECONDS = 5.0
"""How long a page that never comes to rest is given, from the last new thing that it loaded or showed."""
_TIMERS_SECONDS, _TIMERS_AFTER_MATCH_SECONDS = 3.0, 1.0
_POLL_SECONDS = 0.03
_WORKING = ("its own scripts", "its load event")
# The page itself follows a fetch() to the end of its body, and the tab follows documents.
_FOLLOWED_ELSEWHERE = ("Fetch", "Document", "Image", "Media", "Ping", "Preflight")


class Settler:
    """Owns what is known of one page's activity."""

    def __init__(self, tab: Tab, traffic: Traffic, timeout: float) -> None:
        self._tab, self._traffic = tab, traffic
        self._longest = timeout / 2
        """How long a page that goes on growing or computing keeps its patience: a live feed never stops."""
        self.size = (0, 0)
        """The number of elements and of characters, at the last look."""
        self.cut_short = False
        """Whether the page was ever given up on while it was still loading or changing."""
        self._loading: set[str] = set()
        """The open requests that neither the page's own script nor the tab follows, such as for a style sheet."""
        self._events = 0
        """Rises with each ended request and each navigation. A look counts only if it has not risen meanwhile."""
        self._quiet_since = self._changed_at = time.monotonic()
        self._loaded = asyncio.Event()
        self._standing: set[str] = set()
        """Addresses that the page keeps a request open to, as for long polling."""
        self._polls = False
        """Whether it has been found to poll, so that repeated requests are no longer waited for."""
        self._pending = self._missing = self._error = ""
        """For `explain`: the work that the page has begun, the selector with no match, and its first exception."""
        self.handlers = {
            "Network.requestWillBeSent": self._began,
            "Network.loadingFinished": self._ended,
            "Network.loadingFailed": self._ended,
            "Page.frameStoppedLoading": lambda _: self._loaded.set(),
            "Page.frameNavigated": self._navigated,
            "Runtime.exceptionThrown": self._thrown,
        }

    def _began(self, event: Event) -> None:
        # These come from the page's own thread, so none can still be on its way when a look returns.
        if event["loaderId"] and event.get("type") not in _FOLLOWED_ELSEWHERE:
            self._loading.add(event["requestId"])

    def _ended(self, event: Event) -> None:
        if event["requestId"] in self._loading:
            self._loading.remove(event["requestId"])
            self._events += 1

    def _navigated(self, event: Event) -> None:
        self._events += 1
        if "parentId" not in event["frame"]:
            self._loading.clear()

    def _thrown(self, event: Event) -> None:
        self._error = self._error or describe(event["exceptionDetails"])

    def restart(self) -> None:
        """Count the page's quiet from now, since something has been done to it."""
        self._quiet_since = time.monotonic()

    async def settle(self, wanted: str | None, clickable: str | None, grace: float, is_named: bool) -> bool:
        """Wait until the page has settled with a match for `wanted`, or with `clickable` on offer.

        `grace` is the quiet that is asked of a page whose open-ended work began before the last click or
        scroll. With `is_named`, the spider has said what matters, so nothing else is waited for at length.
        Returns whether `wanted` matches.
        """
        began = progress_at = time.monotonic()
        loaded, most = 0, self.size[0]
        horizon = _TIMERS_AFTER_MATCH_SECONDS if is_named else _TIMERS_SECONDS
        while True:
            await self._until_loaded()
            events = self._events
            looks = await self._look(horizon, wanted, clickable)
            now, found = time.monotonic(), any(look["found"] for look in looks)
            if self._missing or loaded != len(self._traffic.answered):
                loaded, progress_at = len(self._traffic.answered), now
            is_working = self._pending in _WORKING and not self._open()
            if (is_working or self.size[0] > most) and now < began + self._longest:
                most, progress_at = max(most, self.size[0]), now
            if looks and events == self._events and not (self._missing or self._is_busy()):
                quiet = max(
                    look["restless"] * (QUIET_SECONDS if look["stirred"] else grace) for look in looks
                )
                if now >= self._quiet_since + quiet:
                    return found
            if now > progress_at + _PATIENCE_SECONDS:
                is_owed = any(not asked.is_repeat for asked in self._open())
                if is_named or not is_owed:
                    self.cut_short |= is_owed or is_working or now < self._changed_at + QUIET_SECONDS
                    await self._ignore_the_rest()
                    return found
            if events == self._events or self._missing:
                await asyncio.sleep(_POLL_SECONDS)

    async def _look(self, horizon: float, wanted: str | None, clickable: str | None) -> list[Event]:
        """What each frame says of itself, or nothing if the top one is between documents."""
        by_frame = await self._tab.call_all("look", horizon * 1000, wanted, clickable)
        looks = list(by_frame.values()) if self._tab.main in by_frame else []
        size = sum(look["elements"] for look in looks), sum(look["text"] for look in looks)
        self._pending = next((look["pending"] for look in looks if look["pending"]), "")
        has_match = any(look["found"] or look["offered"] for look in looks)
        self._missing = "" if has_match else wanted or ""
        if size != self.size:
            self.size, self._changed_at = size, time.monotonic()
            self.restart()
        elif self._pending == "a timer":  # what it starts may look like a loop, and needs a quiet of its own
            self.restart()
        return looks

    async def _until_loaded(self) -> None:
        """A look at a page that is still loading is wasted, unless its load event never comes."""
        self._loaded.clear()
        if self._tab.main in self._tab.loading:
            with suppress(TimeoutError):
                async with asyncio.timeout(0.5):
                    await self._loaded.wait()

    def _open(self) -> list[Asked]:
        return [
            asked
            for asked in self._traffic.open.values()
            if asked.url.partition("?")[0] not in self._standing and not (self._polls and asked.is_repeat)
        ]

    def _is_busy(self) -> bool:
        is_loading = bool(self._loading) and not (self._standing or self._polls)
        return bool(self._pending or self._open() or is_loading or self._tab.is_navigating)

    async def _ignore_the_rest(self) -> None:
        """What has outlasted patience once will not be waited for after each click or scroll."""
        self._polls |= any(asked.is_repeat for asked in self._open())
        self._standing.update(asked.url.partition("?")[0] for asked in self._open() if not asked.is_repeat)
        self._loading.clear()
        await self._tab.call_all("ignoreTheRest")

    def explain(self) -> list[str]:
        """What the page is still waiting for, and what may be the cause."""
        awaited = [f"a match for {self._missing!r}"] if self._missing else []
        awaited += [f"an answer from {redact(asked.url)[:200]}" for asked in self._open()[:3]]
        if not awaited and (self._pending or self._tab.is_navigating):
            awaited.append(self._pending or "its load event")
        clauses = [f"it was still waiting for {' and '.join(awaited)}"] if awaited else []
        clauses += [f"it could not load {what}" for what in self._traffic.unloaded[:2]]
        return clauses + ([f"a script of it threw {self._error}"] if self._error else [])
