"""Pages that worked lately. Asking for one again tells a shut door from pages that are bad."""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any

from msgspec import Struct

from bombyx.base.calls import call, is_interruption
from bombyx.base.errors import SpiderError
from bombyx.engine.messages import Symptom
from bombyx.engine.serialization.requests import Codec
from bombyx.engine.worker.attempt import Attempt
from bombyx.engine.worker.fetcher import Fetcher
from bombyx.engine.worker.symptoms import place_of, symptom_of
from bombyx.http.request import Request
from bombyx.job.entries import Entry
from bombyx.job.job import Job
from bombyx.job.stores import Store
from bombyx.spiders.context import current_fetch
from bombyx.spiders.spider import Spider, optional_hook


class Witness(Struct, array_like=True, gc=False):
    """A request that worked, and where it was redirected, if it was."""

    entry: Entry
    moved_to: str = ""


class Witnesses:
    """Owns two recent pages for each host, session and callback. They are kept in the job, for a resume.

    `fetcher` is a function because the fetcher asks the dispatcher for permits, which depends on this.
    """

    def __init__(
        self, job: Job, spider: Spider, offline: bool, codec: Codec, fetcher: Callable[[], Fetcher]
    ) -> None:
        self._unstored: dict[tuple[object, ...], Witness] = {}
        """Each page replaces an earlier one, so only those that are left at a commit go to the store."""
        job.before_commit(self._flush)  # ahead of the store's own
        self._store: Store[Witness] = job.store("witness", Witness)
        self._codec, self._fetcher = codec, fetcher
        self._logged_out = optional_hook(spider, "logged_out", "response")
        self._offline, self._turn = offline, 0

    def remember(self, host: str, entry: Entry, moved_to: str = "") -> None:
        """Keep a GET that has worked. Two places are used in turn, as any one page may vanish."""
        self._turn = turn = self._turn ^ 1
        recipe, unstored = entry.recipe, self._unstored
        witness = unstored[turn, host, recipe.session] = Witness(entry, moved_to)
        unstored[turn, host, recipe.session, recipe.callback] = witness

    def _flush(self) -> None:
        for key, witness in self._unstored.items():
            self._store.put(" ".join(map(str, key)), witness)
        self._unstored.clear()

    def find(
        self, host: str, session: str | None, callback: str | None, avoid: Collection[str] = ()
    ) -> list[Witness]:
        """The callback's pages, or failing those any of the session's, the newest first.

        Pages that end at a place in `avoid` are passed over: a wall's own page works while the wall stands.
        """
        if self._offline:  # nobody could be asked
            return []
        self._flush()
        for suffix in ("",) if callback is None else (f" {callback}", ""):
            kept = filter(None, (self._store.get(f"{turn} {host} {session}{suffix}") for turn in (0, 1)))
            if found := [each for each in kept if place_of(each.moved_to or each.entry.url) not in avoid]:
                return sorted(found, key=lambda witness: -witness.entry.id)
        return []

    async def probe(self, witnesses: list[Witness], **changes: Any) -> Symptom | None:
        """Ask for each in turn, with no retry and no callback. None if one works, else the last symptom."""
        symptom = None
        for witness in witnesses:
            symptom = await self._ask(witness.entry, None, any_allowed_status=False, **changes)
            if symptom is None:
                return None
            if (
                witness.moved_to
                and symptom.moved_to
                and place_of(witness.moved_to) == place_of(symptom.moved_to)
            ):
                return None
        return symptom

    async def ask_again(self, entry: Entry, live: list[Any] | None) -> Symptom | None:
        """What the site does with a request now, with no retry and no callback."""
        return await self._ask(entry, live, any_allowed_status=True)

    async def _ask(
        self, entry: Entry, live: list[Any] | None, any_allowed_status: bool, **changes: Any
    ) -> Symptom | None:
        try:
            request = self._codec.request(entry, live)
        except SpiderError:  # it held objects that were never stored, and they are no part of the asking
            request = Request(entry.url, session=entry.recipe.session)
        fetcher, attempt = self._fetcher(), Attempt("probe", ungated=True)
        current_fetch.set(partial(fetcher.fetch, "link", attempt))
        try:
            response = await fetcher.attempt(request.replace(render=None, **changes), attempt)
            if self._logged_out and await call(self._logged_out, response):
                return Symptom("shows the page for those who are logged out", asks_for_login=True)
            if any_allowed_status:
                response.raise_for_status()
            elif not response.status_ok:
                raise response.status_error()
        except BaseException as error:
            if is_interruption(error):
                raise
            return symptom_of(request.url, attempt, error) or Symptom(f"gives no page ({error})")
        return symptom_of(request.url, attempt, None)
