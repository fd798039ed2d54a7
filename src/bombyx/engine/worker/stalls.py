"""Finding the callbacks that wait for something which may never come."""

import asyncio
import gc
from collections.abc import Iterator
from types import FrameType
from typing import Any

from bombyx.engine.failures import users_line


def _frames(awaited: Any) -> Iterator[FrameType]:
    """The frames of a suspended coroutine and of all that it awaits, the outermost first."""
    while awaited is not None:
        if frame := getattr(awaited, "cr_frame", None) or getattr(awaited, "ag_frame", None):
            yield frame
            awaited = getattr(awaited, "cr_await", None) or getattr(awaited, "ag_await", None)
        else:  # one step of an async generator, which leads to the generator by no attribute
            awaited = next((each for each in gc.get_referents(awaited) if hasattr(each, "ag_frame")), None)


def waiting_line(task: asyncio.Task[Any]) -> str:
    """The line of the user's at which the task waits, or "" if it is in none of the user's code."""
    return users_line([(frame.f_code.co_filename, frame.f_lineno) for frame in _frames(task.get_coro())])
