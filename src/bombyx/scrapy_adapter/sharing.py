"""Lists, dicts and items in a request's `meta` and `cb_kwargs`, which other code may hold and change too.

In one process and one run, a callback gets the very objects that its request was given, as in Scrapy.
A worker or a later run has only the job's copies, so there a change to a shared one is an error.
"""

import secrets
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, MutableMapping
from dataclasses import is_dataclass
from itertools import count
from typing import Any, NamedTuple

import scrapy

from bombyx.base.errors import SpiderError

_SCALARS = frozenset({str, int, float, bool, bytes, type(None)})

Mark = list[Any]
"""Empty, or a request's token and which of its parts are shared. Before job format 3, a list of places."""


class Held(NamedTuple):
    """A request's shared parts, before its callback."""

    token: str = ""
    parts: tuple[Any, ...] = ()
    before: bytes = b""
    are_copies: bool = False
    own: tuple[Any, ...] = ()
    """All its parts, shared or not."""


def _parts(values: Iterable[Any]) -> Iterator[Any]:
    """All that can be changed in place, however deep it lies."""
    for value in values:
        if type(value) in _SCALARS:
            continue
        if isinstance(value, MutableMapping | list | set):
            yield value
            yield from _parts(value.values() if isinstance(value, MutableMapping) else value)
        elif isinstance(value, tuple):
            yield from _parts(value)
        elif (
            is_dataclass(value) or hasattr(value, "__attrs_attrs__") or hasattr(value, "__pydantic_fields__")
        ):
            yield value


def _parts_of(request: scrapy.Request) -> list[Any]:
    return list(_parts((*request.meta.values(), *request.cb_kwargs.values())))


class Sharing:
    """Owns the objects of the queued requests that have any. With `keeps` false it holds none."""

    def __init__(self, spider: Any, snapshot: Callable[[Any], bytes], keeps: bool) -> None:
        self._spider, self._snapshot, self._keeps = spider, snapshot, keeps
        self._run, self._numbers = secrets.token_hex(4), count()
        self._kept: dict[str, tuple[dict[str, Any], dict[str, Any], list[Any]]] = {}
        """By token: a request's `meta`, its `cb_kwargs` and its shared parts."""
        self._latest: list[Any] = []
        """The parts of the requests that were marked last, as by an earlier turn of the same loop."""
        self.copies_are_stale = False
        """An earlier run changed a shared object, after the job had taken its copies."""

    def marks(self, requests: list[scrapy.Request], held: Held) -> list[Mark]:
        """Keep the objects of one page's requests. Returns what `restore` needs for each."""
        found = list(map(_parts_of, requests))
        if not any(found):
            return found
        earlier, self._latest = self._latest, [part for parts in found for part in parts]
        uses = Counter(map(id, (*self._latest, *held.parts, *vars(self._spider).values())))
        uses.update(set(map(id, earlier)) - set(map(id, held.own)))  # to hand one on is not to share it
        marks: list[Mark] = []
        for request, parts in zip(requests, found, strict=True):
            token = f"{self._run}-{next(self._numbers)}"
            places = [at for at, part in enumerate(parts) if uses[id(part)] > 1]
            marks.append(parts and [token, places])
            if parts and self._keeps:
                self._kept[token] = (
                    request.meta.copy(),
                    request.cb_kwargs.copy(),
                    [parts[at] for at in places],
                )
        return marks

    def restore(self, request: scrapy.Request, mark: Mark) -> Held:
        """Put the objects themselves in the place of their copies, if they are here."""
        if not mark:
            return Held()
        token, places = mark if isinstance(mark[0], str) else ("", None)
        if kept := self._kept.get(token):
            request.meta.update(kept[0])
            request.cb_kwargs.update(kept[1])
        own = tuple(_parts_of(request))
        parts = tuple(
            kept[2] if kept else own if places is None else (own[at] for at in places if at < len(own))
        )
        return Held(token, parts, self._snapshot(parts) if parts else b"", not kept, own)

    def has_changed(self, held: Held) -> bool:
        """Call after the callback. Raises SpiderError if it saw or left a copy that is out of date."""
        changed = bool(held.parts) and self._snapshot(held.parts) != held.before
        if held.parts and held.are_copies and (changed or self.copies_are_stale):
            raise SpiderError(
                f"a callback changes a {type(held.parts[0]).__name__} that several requests share through "
                "meta or cb_kwargs, which works neither with workers nor after a resume. Give each "
                "request a copy, or run the crawl in one process from its start."
            )
        return changed

    def release(self, held: Held) -> None:
        """The request will not be asked again."""
        self._kept.pop(held.token, None)
