"""Scripts and style sheets that their servers allow to be kept, so that all tabs share one fetch."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable, Hashable

from bombyx.base.headers import http_date
from bombyx.http.response import HtmlResponse
from bombyx.net.cache.validation import listed

_MAX_BYTES = 32 * 2**20
_ENTRY_BYTES = 2048
_ALIKE_FOR_ALL_TABS = {"accept-encoding", "origin"}


def lifetime(answer: HtmlResponse) -> float:
    """For how many more seconds a private cache may reuse this answer, by RFC 9111."""
    headers = answer.headers.lowered()
    control = headers.get("cache-control", "").lower()
    varies = listed(answer.headers, "vary")
    if answer.status != 200 or "no-store" in control or "no-cache" in control or varies - _ALIKE_FOR_ALL_TABS:
        return 0
    age = int(headers["age"]) if re.fullmatch(r"[0-9]{1,12}", headers.get("age", "")) else 0
    date = http_date(headers.get("date", "")) or time.time()
    if stated := re.search(r"\bmax-age=\"?([0-9]{1,12})", control):
        return int(stated[1]) - age
    if "expires" in headers:
        return (http_date(headers["expires"]) or 0) - date - age
    return (date - (http_date(headers.get("last-modified", "")) or date)) / 10 - age


class Assets:
    """Owns the kept answers of one process, and drops the least recently used beyond a fixed size."""

    def __init__(self) -> None:
        self._kept: dict[Hashable, tuple[HtmlResponse | None, float]] = {}
        """Each with its expiry. None marks what may not be kept, for which no tab should await another."""
        self._size = 0
        self._fetching: dict[Hashable, asyncio.Event] = {}

    async def get(self, key: Hashable, fetch: Callable[[], Awaitable[HtmlResponse]]) -> HtmlResponse:
        """The kept answer if it is fresh, else a new one."""
        if key not in self._kept and key in self._fetching:
            await self._fetching[key].wait()
        answer, expiry = self._kept.get(key, (None, 0))
        if answer is not None and expiry > time.monotonic():
            self._kept[key] = self._kept.pop(key)
            return answer
        done = self._fetching.setdefault(key, asyncio.Event())
        try:
            answer = await fetch()
            self._put(key, answer)
            return answer
        finally:
            self._fetching.pop(key, None)
            done.set()

    def _put(self, key: Hashable, answer: HtmlResponse) -> None:
        self._drop(key)
        seconds, kept = lifetime(answer), None
        if seconds > 0:
            headers = [pair for pair in answer.headers.pairs if pair[0].lower() != "set-cookie"]
            kept = HtmlResponse(answer.url, answer.status, headers, answer.body)
        self._kept[key] = kept, time.monotonic() + seconds
        self._size += _weight(kept)
        while self._size > _MAX_BYTES:
            self._drop(next(iter(self._kept)))

    def _drop(self, key: Hashable) -> None:
        if key in self._kept:
            self._size -= _weight(self._kept.pop(key)[0])


def _weight(answer: HtmlResponse | None) -> int:
    return _ENTRY_BYTES + (0 if answer is None else len(answer.body))
