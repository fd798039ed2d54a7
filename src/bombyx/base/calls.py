"""Calling a user's code, and ending tasks."""

import asyncio
import inspect
from collections.abc import Callable, Coroutine, Iterable
from typing import Any


async def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function that may be plain or async."""
    result = function(*arguments)
    return await result if inspect.isawaitable(result) else result


def is_interruption(error: BaseException) -> bool:
    """Whether the running task is being ended from outside, so that the error must not be caught.

    Anything else is a fault of the user's code, also where it is no `Exception`: `SystemExit`,
    `pytest.fail`, or the `CancelledError` of a task that the code itself had started.
    """
    if isinstance(error, asyncio.CancelledError):
        return bool((task := asyncio.current_task()) and task.cancelling())
    return isinstance(error, KeyboardInterrupt | GeneratorExit)


async def cancel_all(tasks: Iterable[asyncio.Task[Any]]) -> None:
    """Cancel the tasks, and wait until they have ended."""
    for task in (tasks := list(tasks)):
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


async def side_by_side(coroutines: list[Coroutine[Any, Any, None]]) -> None:
    """Run them all. The first error cancels the rest, and is raised as it is."""
    tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
    try:
        await asyncio.gather(*tasks)
    finally:
        await cancel_all(tasks)
