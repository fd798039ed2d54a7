"""The names under which callbacks and classes are stored, and found again in any process."""

import importlib
import inspect
import sys
from functools import cache, reduce
from typing import Any

from bombyx.base.errors import SpiderError
from bombyx.spiders.spider import Spider

SHIPPED_MAIN = "__bombyx_main__"
LOST = "which lived in the memory of an earlier run (to resume, use methods, and plain values in cb_kwargs)"


class Names:
    """Owns one spider's names. Its method is "name", and anything else is "module:name".

    The spider's own module has the empty name, since it is `__main__` in one run and not in the next.
    """

    def __init__(self, spider: Spider) -> None:
        self._spider = spider
        self._home = type(spider).__module__
        self._methods: dict[Any, str] = {
            getattr(member, "__func__", member): name
            for base in reversed(type(spider).__mro__[:-1])
            for name, member in vars(base).items()
            if inspect.isfunction(member) or isinstance(member, staticmethod | classmethod)
        }
        self.find = cache(self._find)

    def of_callback(self, callback: Any) -> str | None:
        """None if it can only be held in memory."""
        function = getattr(callback, "__func__", callback)
        name = self._methods.get(function) if inspect.isfunction(function) else None
        if name is not None and getattr(self._spider, name) == callback:
            return name
        return self.of_global(callback)

    def of_global(self, thing: Any) -> str | None:
        """The name of a class or function at the top of a module, or None for any other."""
        module, name = getattr(thing, "__module__", ""), getattr(thing, "__qualname__", "<")
        found = reduce(
            lambda owner, part: getattr(owner, part, None), name.split("."), sys.modules.get(module)
        )
        if found is None or found != thing:
            return None
        if module == self._home:
            return f":{name}"
        return f"{'__main__' if module in ('__mp_main__', SHIPPED_MAIN) else module}:{name}"

    def _find(self, name: str) -> Any:
        if name.startswith("<"):
            raise SpiderError(f"a queued request needs {name[1:-1]}, {LOST}")
        module, colon, path = name.rpartition(":")
        if module == "__main__" and SHIPPED_MAIN in sys.modules:
            module = SHIPPED_MAIN
        try:
            owner = importlib.import_module(module or self._home) if colon else self._spider
            return reduce(getattr, path.split("."), owner)
        except (ImportError, AttributeError):
            where = f"the module {module or self._home}" if colon else type(self._spider).__name__
            raise SpiderError(f"{where} has no {path!r}, which a queued request needs") from None
