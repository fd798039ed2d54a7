"""Errors, and the signals that user code raises to steer a crawl.

BombyxError
├── HttpError       no usable answer
├── SelectorError   an invalid selector, or a required one that matched nothing
├── SpiderError     a callback, hook or middleware went wrong
├── PipelineError   an item could not be processed or written
└── ConfigError     a wrong setting, job or output; raised before anything is fetched

Signal
├── Retry           this answer is bad: ask again
├── SkipRequest     leave this request out, under a named reason
├── DropItem        leave this item out
└── StopCrawl       stop now, resumably
"""

import math
from typing import Any


class BombyxError(Exception):
    """The base of every error that Bombyx raises."""


class HttpError(BombyxError):
    """A request got no usable answer.

    `reason` is a short fixed name such as "timeout" or "http_503". `transient` says that another
    try may go better, and `sent` that the server may have acted on the request.
    """

    def __init__(
        self,
        message: str,
        reason: str = "http",
        *,
        transient: bool = False,
        sent: bool = True,
        response: Any = None,
    ) -> None:
        super().__init__(message)
        self.reason = reason
        self.transient = transient
        self.sent = sent
        self.response = response

    @property
    def status(self) -> int | None:
        """The status of `response`, if the server answered at all."""
        return None if self.response is None else int(self.response.status)


class SelectorError(BombyxError):
    """A selector is invalid, or one marked `required` matched nothing."""


class SpiderError(BombyxError):
    """A callback, hook or middleware went wrong."""


class PipelineError(BombyxError):
    """An item could not be processed or written."""


class ConfigError(BombyxError):
    """A setting, job or output cannot be used as given."""


class Signal(Exception):
    """The base of the exceptions that steer a crawl."""

    def __init__(self, reason: str = "") -> None:
        super().__init__(reason)
        self.reason = str(reason)


class Retry(Signal):
    """This answer is bad: fetch the request again, after `delay` seconds or the usual backoff.

    With `counted=False` the try is not held against `retries`; whoever raises it must then see
    to it that the tries end.
    """

    def __init__(self, reason: str = "", delay: float | None = None, *, counted: bool = True) -> None:
        super().__init__(reason)
        if delay is not None and not 0 <= delay < math.inf:
            raise ValueError(f"a Retry's delay is a number of seconds, not {delay!r}")
        self.delay = delay
        self.counted = counted


class SkipRequest(Signal):
    """Leave this request out. It is counted in `Report.skipped` under `reason`."""


class DropItem(Signal):
    """Leave this item out. It is counted in `Report.dropped`."""


class StopCrawl(Signal):
    """Stop the crawl. The request or item in hand stays in the job, to run again on resume."""
