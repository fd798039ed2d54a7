"""Exceptions as the report and the job keep them."""

from __future__ import annotations

import os
import traceback
from types import TracebackType

from bombyx.base.errors import BombyxError, HttpError, PipelineError, SpiderError
from bombyx.base.logs import printable
from bombyx.engine.messages import Fault
from bombyx.html.usage import is_own_file

_MAX_MESSAGE = 2000


def _is_users(filename: str) -> bool:
    return not (
        is_own_file(filename) or filename.startswith("<frozen") or f"{os.sep}asyncio{os.sep}" in filename
    )


def user_traceback(error: BaseException) -> str:
    """The traceback without Bombyx's own lines, unless they are all that there is."""
    whole = traceback.TracebackException.from_exception(error)
    part: traceback.TracebackException | None = whole
    if not isinstance(error, BombyxError | SyntaxError) and not any(
        _is_users(f.filename) for f in whole.stack
    ):
        part = None
    while part is not None:
        part.stack[:] = [frame for frame in part.stack if _is_users(frame.filename)]
        part = part.__cause__ or part.__context__
    return printable("".join(whole.format()), lines=True)


def _users_line(trace: TracebackType | None) -> str:
    """The user's last line on the way to the error; a library that it called is no help."""
    places = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(trace)]
    places = [place for place in places if _is_users(place[0])]
    own = [place for place in places if not place[0].startswith((os.path.dirname(os.__file__), "<"))]
    own = [place for place in own if "site-packages" not in place[0]] or places
    return f"{os.path.basename(own[-1][0])}:{own[-1][1]}" if own else ""


def fault_from(error: BaseException, reason: str) -> Fault:
    """`reason` stands for any error but an HttpError, which has its own."""
    line = _users_line(error.__traceback__)
    if isinstance(error, HttpError) and reason != "pipeline":
        reason, message = error.reason, str(error)
    else:
        # Unlike str(), this cannot itself raise.
        message = f"{type(error).__name__}: {traceback.TracebackException.from_exception(error, limit=0)}"
    message = printable(message[:_MAX_MESSAGE]) + (f" ({line})" if line else "")
    has_trace = line or not isinstance(error, BombyxError)
    return Fault(
        reason, message, f"{type(error).__name__} {line}", user_traceback(error) if has_trace else ""
    )


def error_from(fault: Fault, url: str, original: BaseException | None) -> BombyxError:
    """What `fail_fast` raises."""
    message = printable(f"{url}: {fault.message}")
    error: BombyxError
    if fault.reason in ("pipeline", "item"):
        error = PipelineError(message)
    elif fault.reason in ("callback", "middleware", "errback", "worker"):
        error = SpiderError(message)
    else:
        error = HttpError(message, fault.reason, response=getattr(original, "response", None))
    error.__cause__ = original
    return error
