"""The calls into Scrapy that differ between its versions. Up to 2.13 they give Deferreds and take the spider."""

import inspect
from collections.abc import Awaitable, Callable
from typing import Any

import scrapy
from scrapy import exceptions
from scrapy.utils.defer import deferred_f_from_coro_f, maybe_deferred_to_future
from twisted.internet import defer, error
from twisted.python.failure import Failure

from bombyx.base.errors import ConfigError

if scrapy.version_info < (2, 13):
    raise ConfigError(f"Bombyx needs Scrapy 2.13 or later, not {scrapy.__version__}.")

HAS_DEFERREDS = scrapy.version_info < (2, 14)


async def awaited(result: Any) -> Any:
    """What a hook's result stands for, be it a plain value, a coroutine or a Deferred."""
    if isinstance(result, defer.Deferred):
        return await maybe_deferred_to_future(result)
    # To await a request would fetch it.
    return await result if inspect.isawaitable(result) and not isinstance(result, scrapy.Request) else result


def call(owner: Any, name: str, *arguments: Any, spider: Any = None, **keywords: Any) -> Awaitable[Any]:
    """Call a method that has become `name_async`. Give `spider` if it used to take that last."""
    if not HAS_DEFERREDS:
        return getattr(owner, f"{name}_async")(*arguments, **keywords)  # type: ignore[no-any-return]
    return awaited(getattr(owner, name)(*arguments, *([] if spider is None else [spider]), **keywords))


def for_manager(function: Callable[..., Any]) -> Callable[..., Any]:
    """An async function, in the form in which a middleware manager takes it."""
    return deferred_f_from_coro_f(function) if HAS_DEFERREDS else function


def log_spider_error(scraper: Any, raised: Exception, request: scrapy.Request, result: Any) -> None:
    """Have Scrapy log, count and announce a callback's error, or close the spider for `CloseSpider`."""
    if hasattr(scraper, "_handle_spider_error"):
        scraper._handle_spider_error(raised, request, result)
    else:
        scraper.handle_spider_error(Failure(raised), request, result)


def exception_for(reason: str, message: str) -> Exception:
    """The exception that Scrapy's HTTP client raises for a fault of this kind."""
    names: dict[str, tuple[str, Callable[[str], Exception]]] = {
        "connect": ("DownloadConnectionRefusedError", lambda text: error.ConnectionRefusedError(string=text)),
        "dns": ("CannotResolveHostError", error.DNSLookupError),
        "timeout": ("DownloadTimeoutError", lambda text: error.TimeoutError(string=text)),
        "too_large": ("DownloadCancelledError", defer.CancelledError),
        "cut_body": ("ResponseDataLossError", _response_failed),
        "decoding": ("DecompressionError", OSError),
    }
    name, older = names.get(reason.replace("proxy", "connect"), ("DownloadFailedError", _response_failed))
    return getattr(exceptions, name, older)(message)


def _response_failed(message: str) -> Exception:
    from twisted.web.client import ResponseFailed

    return ResponseFailed([Failure(error.ConnectionLost(message))])
