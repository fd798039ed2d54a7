"""What Bombyx does to a process in which it runs the event loop itself."""

from __future__ import annotations

import resource
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")


def run_loop(main: Coroutine[Any, Any, T]) -> T:
    import uvloop

    # The usual soft limit, 256 or 1,024 open files, is too few for a wide crawl.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(
            resource.RLIMIT_NOFILE, (max(soft, 10_240 if hard < 0 else min(hard, 65_536)), hard)
        )
    # glibc keeps free memory up to twice the largest block that it has seen freed; see mallopt(3). Without
    # this untouched one, it gives each large page's tree back to the kernel and has to ask for it again.
    bytes(8 * 2**20)
    return uvloop.run(main)
