"""The one task that owns a file, shared by every format."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

from bombyx.base.errors import PipelineError
from bombyx.base.logs import log
from bombyx.outputs.document import Document

MAX_COMMANDS = 16
_BUFFER_BYTES = 64 * 1024

After = Callable[[], object]


class Writer:
    """Runs commands in the order of their admission. Once admitted, a command no longer needs its caller.

    The first error is kept: every later command and `close` fail with it, and nothing more is written.

    A loop that shuts down cancels every task. The writer takes that as `close`, unless it is
    `supervised` by a crawl, which has rows still to hand over and will close it.
    """

    def __init__(self, document: Document, *, supervised: bool = False) -> None:
        self._supervised = supervised
        self._document = document
        self._commands: deque[tuple[bytes, After | None, asyncio.Future[None]]] = deque()
        self._room = asyncio.Semaphore(MAX_COMMANDS)
        self._wake = asyncio.Event()
        self._thread = ThreadPoolExecutor(1, "bombyx-writer")
        self._closing = False
        self.error: PipelineError | None = None
        self._opened = asyncio.Event()
        self._task = asyncio.create_task(self._run())

    @property
    def finished(self) -> bool:
        return self._task.done()

    async def opened(self) -> None:
        await self._opened.wait()
        if self.error is not None:
            await self.close()

    async def admit(self, lines: bytes, after: After | None = None) -> asyncio.Future[None]:
        """Wait for room in the queue. The future is done once the lines are buffered, or have failed.

        With `after`, the buffer is written out, and `after` then runs in the writer's thread.
        """
        if not self._closing:
            await self._room.acquire()
        if self._closing or self.error is not None:
            self._room.release()  # so that the next caller in line hears it too
            raise self.error or PipelineError(f"{self._document.path} is closed, so it takes no more items.")
        done = asyncio.get_running_loop().create_future()
        self._commands.append((lines, after, done))
        self._wake.set()
        return done

    async def close(self) -> None:
        self._closing = True
        self._wake.set()
        await (self._outlast(self._task) if self._supervised else asyncio.shield(self._task))
        if self.error is not None:
            raise self.error

    async def _outlast(self, future: asyncio.Future[Any]) -> None:
        while not future.done():
            with self._taking_cancellation():
                await asyncio.wait([future])
        future.result()

    @contextmanager
    def _taking_cancellation(self) -> Iterator[None]:
        try:
            yield
        except asyncio.CancelledError:
            self._closing |= not self._supervised

    async def _blocking(self, step: Callable[[], object], *, always: bool = False) -> None:
        if self.error is not None and not always:
            return
        try:
            await self._outlast(asyncio.get_running_loop().run_in_executor(self._thread, step))
        except Exception as error:
            if self.error is None:
                cause = getattr(error, "strerror", None) or error
                self.error = PipelineError(f"cannot write {self._document.path}: {cause}")
                self.error.__cause__ = error
                if not isinstance(error, BrokenPipeError):
                    log.error(str(self.error))

    async def _run(self) -> None:
        document, buffer = self._document, bytearray()

        async def write_out(more: bytes = b"") -> None:
            if buffer or more:
                await self._blocking(partial(document.write, bytes(buffer) + more))
                buffer.clear()

        try:
            await self._blocking(document.open)
            self._closing |= self.error is not None
            self._opened.set()
            while self._commands or not self._closing:
                if not self._commands:
                    self._wake.clear()
                    with self._taking_cancellation():
                        await self._wake.wait()
                    continue
                lines, after, done = self._commands.popleft()
                self._room.release()
                if after is None and len(buffer) + len(lines) < _BUFFER_BYTES:
                    buffer += lines
                else:
                    await write_out(lines)
                if after is not None:
                    await self._blocking(after)
                if not done.cancelled():
                    done.set_result(None)
            await write_out()
            await self._blocking(document.finish)
            await self._blocking(document.close, always=True)
        finally:
            self._thread.shutdown()
