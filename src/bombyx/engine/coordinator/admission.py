"""The way into the frontier: scope, depth and dedupe, with every refusal counted."""

from __future__ import annotations

from typing import Any

from bombyx.base import urls
from bombyx.engine.coordinator.dispatcher import Dispatcher
from bombyx.engine.coordinator.scope import Scope
from bombyx.engine.messages import Batch, Entry, Recipe
from bombyx.job.job import Job, decode_entry, encode_entry
from bombyx.job.stores import KeySet


class Intake:
    def __init__(self, job: Job, scope: Scope, dispatcher: Dispatcher, max_depth: int | None) -> None:
        self._db, self._state, self._totals = job.db, job.state, job.state.totals
        self._scope, self._dispatcher, self._max_depth = scope, dispatcher, max_depth
        self._seen = KeySet(job, "seen", memory_share=0.75)
        self._counted_before = job.state.seeds_read
        self._db.execute("UPDATE seed SET met = 0")

    def offer(self, batch: Batch, depth: int) -> None:
        recipe, totals = batch.recipe, self._totals
        keys = batch.canonical or batch.urls
        if recipe.variant:
            keys = [key + recipe.variant for key in keys]
        totals.requests += len(keys)
        duplicates = len(keys)
        known = set() if recipe.dont_filter else self._seen.recent
        # On most pages, every link is known.
        for url, key in () if known.issuperset(keys) else zip(batch.urls, keys, strict=True):
            if key in known:
                continue
            if rule := self._scope.standing(urls.origin_of(url)).rule_broken():
                totals.skip(rule)
            elif self._max_depth is not None and depth > self._max_depth:
                if not self._set_aside(url, key, recipe, depth):
                    continue
            elif self._seen.add(key) or recipe.dont_filter:
                self._queue(url, recipe, depth, batch.live)
            else:
                continue
            duplicates -= 1
        totals.skip("duplicate", duplicates)

    def offer_start(self, batch: Batch) -> None:
        """A resume reads the start requests from the top, in whatever order they then come.

        So they are known by key, and those that may repeat by how often their key has come up.
        """
        url, recipe = batch.urls[0], batch.recipe
        key = (batch.canonical or batch.urls)[0] + recipe.variant
        is_new = self._seen.add(key)
        if recipe.dont_filter:
            self._db.execute(
                "INSERT INTO seed VALUES (?, 1, 0) ON CONFLICT DO UPDATE SET met = met + 1", (key,)
            )
            is_new = (
                self._db.execute(
                    "UPDATE seed SET queued = met WHERE key = ? AND met > queued", (key,)
                ).rowcount
                > 0
            )
        self._scope.add_start(url)
        if self._count_start(is_new):
            self._queue(url, recipe, 0, batch.live)

    def _count_start(self, is_new: bool) -> bool:
        """Enter a start request in the totals, unless it is one that an earlier run entered."""
        if not is_new and self._counted_before:
            self._counted_before -= 1
            return False
        self._state.seeds_read += 1
        self._totals.requests += 1
        self._totals.skip("duplicate", not is_new)
        return is_new

    def offer_unusable_start(self, url: str) -> bool:
        """Whether it is new, and so to be listed as failed."""
        return self._count_start(self._seen.add(f"unusable {url!a}"))

    def _queue(self, url: str, recipe: Recipe, depth: int, live: list[Any] | None) -> None:
        self._state.last_id += 1
        self.requeue(Entry(-recipe.priority, self._state.last_id, url, recipe, depth), live)

    def requeue(self, entry: Entry, live: list[Any] | None = None, delay: float = 0) -> None:
        """Queue an entry with no further checks."""
        self._totals.pending += 1
        if live:
            self._dispatcher.live[entry.id] = live
        if entry.recipe.callback or entry.recipe.errback:
            self._state.callbacks.update((entry.recipe.callback, entry.recipe.errback))
        if delay:
            self._dispatcher.frontier.queue.delay(entry, delay)
        else:
            self._dispatcher.frontier.push(entry)

    def _set_aside(self, url: str, key: str, recipe: Recipe, depth: int) -> bool:
        """Keep a request that is too deep, unseen: a shorter way may lead to it, or the limit be raised."""
        if key in self._seen and not recipe.dont_filter:
            return False
        entry = encode_entry(Entry(0, 0, url, recipe, depth))
        is_new = (
            self._db.execute("INSERT OR IGNORE INTO deep VALUES (?, ?, ?)", (key, depth, entry)).rowcount > 0
        )
        self._totals.skip("depth", is_new)
        return is_new

    def take_back_deep(self) -> bool:
        """Offer again what a lower `max_depth` set aside. Returns whether there was any."""
        where, limit = "FROM deep WHERE depth <= ?", (2**62 if self._max_depth is None else self._max_depth,)
        for (blob,) in self._db.execute(f"SELECT entry {where}", limit):
            entry = decode_entry(blob)
            self._totals.requests -= 1
            self._totals.skip("depth", -1)
            self.offer(Batch(entry.recipe, [entry.url], [urls.canonical(entry.url)]), entry.depth)
        return self._db.execute(f"DELETE {where}", limit).rowcount > 0
