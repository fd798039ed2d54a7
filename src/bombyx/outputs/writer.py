"""The one task that owns the file of a pipeline that is called directly."""

import asyncio
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from bombyx.base.errors import PipelineError
from bombyx.base.logs import log
from bombyx.outputs.document import Document

MAX_COMMANDS = 16
_BUFFER_BYTES = 64 * 1024


class Writer:
    """Runs commands in the order of their admission. Once admitted, a command no longer needs its caller.

    The first error is kept: every later command and `close` fail with it, and nothing more is written.
    A loop that shuts down cancels every task, and the writer takes that as `close`.
    """

    def __init__(self, document: Document) -> None:
        self._document = document
        self._commands: deque[tuple[bytes, bool, asyncio.Future[None]]] = deque()
        self._room = asyncio.Semaphore(MAX_COMMANDS)
        self._wake, self._opened = asyncio.Event(), asyncio.Event()
        self._thread = ThreadPoolExecutor(1, "bombyx-writer")
        self._closing = False
        self._error: PipelineError | None = None
        self._task = asyncio.create_task(self._run())

    @property
    def finished(self) -> bool:
        """Whether the file is closed."""
        return self._task.done()

    async def opened(self) -> None:
        """Wait until the file is open."""
        await self._opened.wait()
        if self._error is not None:
            await self.close()

    async def add(self, lines: bytes, flush: bool = False) -> None:
        """Wait for room in the queue, and then until the lines are buffered, or with `flush` written."""
        if not self._closing:
            await self._room.acquire()
        if self._closing or self._error is not None:
            self._room.release()  # so that the next caller in line hears it too
            raise self._error or PipelineError(f"{self._document.path} is closed, so it takes no more items.")
        self._commands.append((lines, flush, done := asyncio.get_running_loop().create_future()))
        self._wake.set()
        await done
        if self._error is not None:
            raise self._error

    async def close(self) -> None:
        """Write what was admitted, and complete the file. That goes on even if this call is cancelled."""
        self._closing = True
        self._wake.set()
        await asyncio.shield(self._task)
        if self._error is not None:
            raise self._error

    async def _unless_cancelled(self, awaitable: Any) -> None:
        try:
            await awaitable
        except asyncio.CancelledError:
            self._closing = True

    async def _blocking(self, step: Callable[[], object], *, always: bool = False) -> None:
        if self._error is not None and not always:
            return
        future = asyncio.get_running_loop().run_in_executor(self._thread, step)
        while not future.done():
            await self._unless_cancelled(asyncio.wait([future]))
        if (cause := future.exception()) and self._error is None:
            why = getattr(cause, "strerror", None) or cause
            self._error = PipelineError(f"cannot write {self._document.path}: {why}")
            self._error.__cause__ = cause
            log.error(str(self._error))

    async def _run(self) -> None:
        document, buffer = self._document, bytearray()

        async def write_out() -> None:
            if buffer:
                await self._blocking(partial(document.write, bytes(buffer)))
                buffer.clear()

        with self._thread:
            await self._blocking(document.open)
            self._closing |= self._error is not None
            self._opened.set()
            while self._commands or not self._closing:
                if not self._commands:
                    self._wake.clear()
                    await self._unless_cancelled(self._wake.wait())
                    continue
                lines, flush, done = self._commands.popleft()
                self._room.release()
                buffer += lines
                if flush or len(buffer) >= _BUFFER_BYTES:
                    await write_out()
                if not done.cancelled():
                    done.set_result(None)
            await write_out()
            await self._blocking(document.finish)
            await self._blocking(document.close, always=True)
