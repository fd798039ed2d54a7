"""Values that one callback gives to several requests, such as a list that each of them adds to.

In Scrapy those requests hold the very same object. Bombyx stores a copy with each, so a change that one
callback makes would be lost to the next.
"""

import secrets
from collections import Counter
from collections.abc import Callable, Iterator, MutableMapping
from dataclasses import is_dataclass
from itertools import count
from typing import Any

import scrapy

from bombyx.base.errors import SpiderError

Place = tuple[str, Any, str]
"""Which of "meta" and "cb_kwargs", the key there, and the token that stands for the object."""

Held = dict[int, tuple[str, Any, bytes]]
"""A page's shared objects by id: the token, the object, and what it was like before the callback."""


def _mutable_values(request: scrapy.Request) -> Iterator[tuple[str, Any, Any]]:
    for field in ("meta", "cb_kwargs"):
        for key, value in getattr(request, field).items():
            if type(value) not in (int, str) and (
                isinstance(value, MutableMapping | list | set)
                or is_dataclass(value)
                or hasattr(value, "__attrs_attrs__")
            ):
                yield field, key, value


class Sharing:
    """Owns the shared objects that a callback has changed. The others need no memory: any copy will do."""

    def __init__(self, snapshot: Callable[[Any], bytes], has_workers: bool) -> None:
        self._snapshot, self._has_workers = snapshot, has_workers
        self._run, self._numbers = secrets.token_hex(4), count()
        self._objects: dict[str, Any] = {}
        self._changed: set[str] = set()

    def places(self, requests: list[scrapy.Request], held: Held) -> list[list[Place]]:
        """For each of a page's requests, where it has a shared object."""
        found = [list(_mutable_values(request)) for request in requests]
        uses = Counter(id(value) for each in found for _, _, value in each)
        tokens = {key: f"{self._run}-{next(self._numbers)}" for key, times in uses.items() if times > 1}
        tokens |= {key: token for key, (token, _, _) in held.items()}
        return [[(field, key, tokens[id(v)]) for field, key, v in each if id(v) in tokens] for each in found]

    def restore(self, request: scrapy.Request, places: list[Place]) -> Held:
        """Put the one object in the place of each copy, before the callback."""
        held: Held = {}
        for field, key, token in places:
            if key in (values := getattr(request, field)):
                value = values[key] = self._objects.setdefault(token, values[key])
                held[id(value)] = (token, value, self._snapshot(value))
        return held

    def keep_changed(self, held: Held) -> None:
        """After the callback. Raises SpiderError if it made a change that the other requests cannot see."""
        for token, value, before in held.values():
            if self._snapshot(value) != before:
                if self._has_workers or not token.startswith(self._run):
                    self._objects.pop(token, None)
                    raise SpiderError(
                        f"the callback changed a {type(value).__name__} that several requests share through "
                        "meta or cb_kwargs, which works neither with workers nor after a resume. Give each "
                        "request a copy, or run the crawl in one process from its start."
                    )
                self._objects[token] = value
                self._changed.add(token)
            elif token not in self._changed:
                self._objects.pop(token, None)
