"""The work that goes on beside a page, and ends with it."""

import asyncio
import contextvars
from collections.abc import Coroutine
from typing import Any

from bombyx.base.calls import cancel_all
from bombyx.browser.protocol import unwatched


class Tasks:
    """Owns a page's tasks. The first that fails ends the page, with its error as it is."""

    def __init__(self) -> None:
        # Events arrive in the browser's reading task. Their work belongs to the request being rendered.
        self._context = contextvars.copy_context()
        self._running: set[asyncio.Task[None]] = set()
        self._ended = unwatched(asyncio.get_running_loop().create_future())

    def start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run this in the background."""
        task = asyncio.create_task(work, context=self._context.copy())
        self._running.add(task)
        task.add_done_callback(self._finished)
        return task

    def _finished(self, task: asyncio.Task[None]) -> None:
        self._running.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self.fail(error)

    def fail(self, error: BaseException) -> None:
        """End the page with this error."""
        if not self._ended.done():
            self._ended.set_exception(error)

    async def run(self, work: Coroutine[Any, Any, None]) -> None:
        """Run the page's main work until it ends or any task fails."""
        main = self.start(work)
        await asyncio.wait([main, self._ended], return_when=asyncio.FIRST_COMPLETED)
        (self._ended if self._ended.done() else main).result()

    async def cancel(self) -> None:
        """Stop whatever still runs."""
        await cancel_all(self._running)
