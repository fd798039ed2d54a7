"""Reading a class's compiled methods for what would hang or lose data, before any of them runs."""

import inspect
from collections.abc import Iterator
from types import CodeType
from typing import Any

from bombyx.base.errors import ConfigError

_REACTOR_NAMES = {"reactor", "adbapi", "deferToThread", "deferLater", "LoopingCall", "treq", "txmongo"}
_ONCE_A_RUN = {"__init__", "open_spider", "close_spider", "spider_opened", "spider_closed", "closed"}
_REPLACING_MODES = {"w", "wb", "wt", "w+", "w+b", "wb+"}


def _methods(kind: Any) -> Iterator[CodeType]:
    """The code of the methods that do not come from Scrapy."""
    for base in getattr(kind, "__mro__", ()):
        for member in () if base.__module__.startswith("scrapy.") else vars(base).values():
            function = getattr(member, "__func__", member)
            if inspect.isfunction(function) and inspect.isfunction(function := inspect.unwrap(function)):
                yield function.__code__


def _names_in(code: CodeType) -> set[str]:
    nested = (_names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*nested)


def refuse_reactor(kind: Any) -> None:
    """Raise ConfigError if a class's methods use Twisted's reactor. They would wait for it for ever."""
    for code in _methods(kind):
        for name in _names_in(code) & _REACTOR_NAMES:
            raise ConfigError(
                f"{kind.__name__}.{code.co_name} uses {name}, which needs Twisted's reactor, and Bombyx "
                "runs none. Write it with async def and asyncio, or run this spider with Scrapy."
            )


def refuse_resume(kind: Any) -> None:
    """Raise ConfigError if a class writes a file anew in each run, which would lose the earlier rows."""
    for code in _methods(kind):
        if code.co_name in _ONCE_A_RUN and "open" in code.co_names and _REPLACING_MODES & set(code.co_consts):
            raise ConfigError(
                f"cannot resume: {kind.__name__}.{code.co_name} replaces a file, which would then have this "
                "run's rows alone. Have it add to the file, or start afresh."
            )
