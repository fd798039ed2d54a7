"""Exceptions as the report and the job keep them."""

import os
import traceback
from collections.abc import Callable
from typing import Any

from bombyx.base.calls import call, is_interruption
from bombyx.base.errors import BombyxError, ConfigError, HttpError, PipelineError, SpiderError, StopCrawl
from bombyx.base.logs import printable
from bombyx.html.usage import is_own_file
from bombyx.job.failures import Fault

_MAX_MESSAGE = 2000


def _is_users(filename: str) -> bool:
    return not (is_own_file(filename) or filename.startswith("<frozen") or "/asyncio/" in filename)


def user_traceback(error: BaseException) -> str:
    """The traceback without Bombyx's own lines, unless they are all that there is."""
    whole = traceback.TracebackException.from_exception(error)
    is_bug = not (
        isinstance(error, BombyxError | SyntaxError) or any(_is_users(f.filename) for f in whole.stack)
    )
    part = None if is_bug else whole
    while part is not None:
        part.stack[:] = [frame for frame in part.stack if _is_users(frame.filename)]
        part = part.__cause__ or part.__context__
    return printable("".join(whole.format()), lines=True)


def users_line(places: list[tuple[str, int]]) -> str:
    """The user's last among these files and lines, the outermost first. A library that it called is no help."""
    places = [place for place in places if _is_users(place[0])]
    own = [place for place in places if not place[0].startswith((os.path.dirname(os.__file__), "<"))]
    own = [place for place in own if "site-packages" not in place[0]] or places
    return f"{os.path.basename(own[-1][0])}:{own[-1][1]}" if own else ""


def fault_from(error: BaseException, reason: str) -> Fault:
    """`reason` stands for any error but an HttpError, which has its own."""
    line = users_line([(each.f_code.co_filename, at) for each, at in traceback.walk_tb(error.__traceback__)])
    if isinstance(error, HttpError) and reason != "pipeline":
        reason, message = error.reason, str(error)
    else:
        # Unlike str(), this cannot itself raise.
        message = f"{type(error).__name__}: {traceback.TracebackException.from_exception(error, limit=0)}"
    message = printable(message[:_MAX_MESSAGE]) + (f" ({line})" if line else "")
    trace = user_traceback(error) if line or not isinstance(error, BombyxError) else ""
    return Fault(reason, message, f"{type(error).__name__} {line}", trace)


def error_from(fault: Fault, url: str, original: BaseException | None) -> BombyxError:
    """What `fail_fast` raises."""
    message = printable(f"{url}: {fault.message}")
    error: BombyxError = HttpError(message, fault.reason, response=getattr(original, "response", None))
    if fault.reason in ("pipeline", "item", "callback", "middleware", "errback", "worker"):
        error = (PipelineError if fault.reason in ("pipeline", "item") else SpiderError)(message)
    error.__cause__ = original
    return error


async def run_hook(kind: type[BombyxError], name: str, hook: Callable[..., Any], *arguments: Any) -> Any:
    """Call a user's hook. Its own errors are raised as `kind`, with the hook's name and the user's line."""
    try:
        return await call(hook, *arguments)
    except BaseException as error:
        if is_interruption(error) or isinstance(error, StopCrawl | ConfigError):
            raise
        raise kind(f"{name}() failed: {fault_from(error, '').message}") from error
