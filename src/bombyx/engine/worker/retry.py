"""How long to wait before trying again."""

from __future__ import annotations

import random
import time
from contextlib import suppress

from bombyx.base.headers import Headers, http_date

MAX_RETRY_AFTER = 300.0


def backoff(retries_so_far: int) -> float:
    return float(min(0.5 * 2 ** min(retries_so_far, 10), 60) * random.uniform(0.5, 1))


def retry_after(headers: Headers) -> float:
    """The seconds that the server asks for, or 0 if it does not say."""
    if not (values := headers.get_all("retry-after")):
        return 0
    seconds = -1.0
    if (until := http_date(values[0])) is not None:  # it is measured on the server's own clock
        seconds = until - (http_date(headers.get("date", "")) or time.time())
    else:
        with suppress(ValueError):
            seconds = float(values[0])
    return min(seconds, MAX_RETRY_AFTER) if seconds >= 0 else backoff(1)
