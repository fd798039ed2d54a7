"""The way into the frontier: scope, depth and dedupe, with every refusal counted."""

import zlib

from bombyx.base import urls
from bombyx.engine.coordinator.intake.lists import mark_way_on
from bombyx.engine.coordinator.intake.scope import Scope
from bombyx.engine.coordinator.intake.traps import Traps
from bombyx.engine.coordinator.schedule.frontier import Frontier
from bombyx.engine.keys import dedupe_keys
from bombyx.engine.messages import Batch
from bombyx.job.entries import Entry
from bombyx.job.job import Job


class Admission:
    """Owns the set of requests seen, and gives each new request its id."""

    def __init__(
        self, job: Job, scope: Scope, frontier: Frontier, traps: Traps, max_depth: int | None
    ) -> None:
        self._table, self._seen, self._state, self._totals = job.queue, job.seen, job.state, job.totals
        self._scope, self._frontier, self._traps = scope, frontier, traps
        self._max_depth = 2**62 if max_depth is None else max_depth
        self._counted_before = self._state.seeds_read

    def has_new(self, batch: Batch) -> bool:
        """Whether `offer` would queue any of these requests. Nothing is changed."""
        if batch.recipe.dont_filter or batch.live:
            return True
        keys, standing = dedupe_keys(batch.urls, batch.recipe), self._scope.standing
        return any(
            key not in self._seen and not standing(urls.origin_of(url)).rule_broken()
            for url, key in zip(batch.urls, keys, strict=True)
        )

    def offer(self, batches: list[Batch], page: Entry) -> None:
        """Queue those of a page's requests that are new and allowed."""
        new = [entry for batch in batches for entry in self._admitted(batch, page.depth + 1)]
        mark_way_on(page, batches, new)
        for entry in new:
            self._frontier.add(entry)

    def offer_alone(self, batch: Batch, depth: int, is_named: bool = False) -> None:
        """The same for requests that come from no page. If `is_named`, they are the user's own."""
        for url in batch.urls if is_named else ():
            self._scope.add_start(url)
        for entry in self._admitted(batch, depth):
            self._frontier.add(entry)

    def _admitted(self, batch: Batch, depth: int) -> list[Entry]:
        new = []
        recipe, totals, seen = batch.recipe, self._totals, self._seen
        keys = dedupe_keys(batch.urls, recipe)
        if keys is not batch.urls:
            self._traps.note_session_ids(batch.urls, keys, recipe.variant)
        totals.requests += len(keys)
        duplicates = len(keys)
        unknown = set(keys) if recipe.dont_filter else seen.perhaps_new(keys)
        for url, key in zip(batch.urls, keys, strict=True) if unknown else ():
            if key not in unknown:
                continue
            if rule := self._scope.standing(urls.origin_of(url)).rule_broken():
                totals.skip(rule)
            elif depth > self._max_depth:
                # It stays unseen: a shorter way may lead to it, or the limit be raised.
                is_seen = key in seen and not recipe.dont_filter
                if is_seen or not self._table.set_aside(key, Entry(0, 0, url, recipe, depth)):
                    continue
                totals.skip("depth")
            elif seen.add(key) or recipe.dont_filter:
                if not recipe.dont_filter and self._traps.refuses(url, recipe.referer):
                    totals.skip("repeating_path")
                else:
                    new.append(self._entry(url, batch, depth))
            else:
                continue
            duplicates -= 1
        totals.skip("duplicate", duplicates)
        return new

    def offer_start(self, batch: Batch) -> None:
        """Queue a start request, unless an earlier run has.

        A resume reads the start requests from the top, in whatever order they then come. So they are
        known by key, and those that may repeat by how often their key has come up.
        """
        (key,) = dedupe_keys(batch.urls, batch.recipe)
        is_new = self._seen.add(key)
        if batch.recipe.dont_filter:
            is_new = self._table.is_new_repeat(key)
        if (bare := urls.origin_of(key) + key[key.find("/", 8) :]) != key:
            self._seen.add(bare)  # a link back to this page will not have the password in it
        self._scope.add_start(batch.urls[0])
        if self._count_start(is_new):
            self._state.starts += zlib.crc32(key.encode())
            self._frontier.add(self._entry(batch.urls[0], batch, 0))

    def offer_unusable_start(self, url: str) -> bool:
        """Count a start URL that is no URL. Returns whether it is new, and so to be listed as failed."""
        return self._count_start(self._seen.add(f"unusable {url!a}"))

    def _count_start(self, is_new: bool) -> bool:
        """Enter a start request in the totals, unless it is one that an earlier run entered."""
        if not is_new and self._counted_before:
            self._counted_before -= 1
            return False
        self._state.seeds_read += 1
        self._totals.requests += 1
        self._totals.skip("duplicate", not is_new)
        return is_new

    def _entry(self, url: str, batch: Batch, depth: int) -> Entry:
        self._state.last_id += 1
        if batch.live:
            self._frontier.live[self._state.last_id] = batch.live
        return Entry(-batch.recipe.priority, self._state.last_id, url, batch.recipe, depth)

    def take_back_deep(self) -> None:
        """Offer again what a lower `max_depth` set aside."""
        for entry in self._table.take_back(self._max_depth):
            self._totals.requests -= 1
            self._totals.skip("depth", -1)
            self.offer_alone(Batch(entry.recipe, [entry.url]), entry.depth)
