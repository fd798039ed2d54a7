"""Catching a script that starts its crawl when it is imported."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from bombyx.base.errors import ConfigError
from bombyx.base.system import exit_at_once

_importing = threading.local()

MISSING_GUARD_STATUS = 86
MISSING_GUARD = (
    "the spider's file starts a crawl when it is imported, as workers and `bombyx run` must do. "
    'Put the call under `if __name__ == "__main__":`.'
)


@contextmanager
def importing_spider() -> Iterator[None]:
    """While this lasts, starting a crawl means that a script lacks its guard."""
    _importing.active = True
    try:
        yield
    finally:
        _importing.active = False


def refuse_unguarded() -> None:
    if getattr(_importing, "active", False):
        raise ConfigError(MISSING_GUARD)
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing and multiprocessing.current_process().name.startswith("bombyx-worker"):
        exit_at_once(MISSING_GUARD_STATUS)  # the coordinator says why, once for all its workers
