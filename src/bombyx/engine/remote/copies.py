"""Noticing that a callback has changed its worker's copy of the spider, a change that nobody else would see."""

import io
import pickle
import time
import types
from collections.abc import Collection
from typing import Any

from bombyx.spiders.spider import Spider

_CONSTANT = (types.FunctionType, types.ModuleType, type, property, staticmethod, classmethod)


class _Fingerprinter(pickle.Pickler):
    def persistent_id(self, value: Any) -> int | None:
        # Code cannot always be pickled, and asyncio's locks change with use but hold no data.
        is_opaque = isinstance(value, _CONSTANT) or type(value).__module__.startswith("asyncio")
        return id(value) if is_opaque else None


def _fingerprint(value: Any) -> object:
    for fast in (True, False):  # without a memo equal values give equal bytes, but a cycle is an error
        pickler = _Fingerprinter(buffer := io.BytesIO())
        pickler.fast = fast
        try:
            pickler.dump(value)
        except Exception:
            continue
        return hash(buffer.getvalue())
    return id(value)


class Watch:
    """Owns the fingerprints that the spider's attributes had at the start, `but` for those named."""

    def __init__(self, spider: Spider, but: Collection[str] = ()) -> None:
        self._ignored = {"config", *but}
        self._spider = getattr(spider, "__wrapped__", spider)  # a wrapper's state is in what it wraps
        self._original = self._take()
        self._next_look = 0.0

    def _take(self) -> dict[str, object]:
        owners = [*reversed(type(self._spider).__mro__[:-2]), self._spider]
        attributes = {name: value for owner in owners for name, value in vars(owner).items()}
        return {
            name: _fingerprint(value)
            for name, value in attributes.items()
            if not name.startswith("__") and name not in self._ignored and not isinstance(value, _CONSTANT)
        }

    def changed(self, *, last_look: bool = False) -> str | None:
        """The name of a changed attribute. Looks are spaced so that they take under 1% of the time."""
        began = time.monotonic()
        if began < self._next_look and not last_look:
            return None
        now = self._take()
        self._next_look = began + 100 * (time.monotonic() - began)
        changed = (name for name in now | self._original if now.get(name) != self._original.get(name))
        return next(changed, None)
