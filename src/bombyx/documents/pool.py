"""The child processes that convert documents. They start on first use, and end with the program."""

import asyncio
import atexit
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from msgspec import msgpack

from bombyx.base import system
from bombyx.documents.converter import Converted, Task, receive, send

CPU_SECONDS = 60
MEMORY = 2 * 2**30
"""What one document may take."""

_BY_STATUS: dict[int, str] = {
    **dict.fromkeys(system.OVER_LIMIT_STATUSES, "oversized_document"),
    **dict.fromkeys(system.CRASH_STATUSES, "broken_document"),
}

Child = subprocess.Popen[bytes]

_idle: list[Child] = []
# One more than the cores, so that there is room beside a slow document even on a single one.
_threads = ThreadPoolExecutor(min(system.usable_cores(), 7) + 1, "bombyx-document")


def _start() -> Child:
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "bombyx.documents.converter", str(CPU_SECONDS), str(MEMORY)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "RAYON_NUM_THREADS": "1"},
        start_new_session=True,  # Ctrl-C is for the crawl to act on
    )


def _end(child: Child) -> int:
    with suppress(OSError), child:
        child.kill()
    return child.wait()


@atexit.register
def close_idle() -> None:
    """End the processes that have nothing to do."""
    with suppress(IndexError):
        while True:
            _end(_idle.pop())


class Conversion:
    """One document on its way through a child process, which it owns meanwhile."""

    def __init__(self, task: Task, body: bytes | memoryview) -> None:
        self._task, self._body = task, body
        self._child: Child | None = None
        self._is_wanted = True

    def wait(self) -> Converted:
        """Convert it, and block until that is done."""
        try:
            return self._run(_idle.pop())
        except (IndexError, ChildProcessError):  # there is none, or it was ended from outside
            try:
                return self._run(_start())
            except OSError as error:
                return Converted(reason="converter", detail=str(error))

    async def result(self) -> Converted:
        """Convert it, while the event loop goes on."""
        try:
            return await asyncio.get_running_loop().run_in_executor(_threads, self.wait)
        finally:
            self._is_wanted = False
            if (child := self._child) is not None:
                child.kill()

    def _run(self, child: Child) -> Converted:
        assert child.stdin and child.stdout
        self._child = child
        try:
            if not self._is_wanted:
                raise EOFError
            send(child.stdin, self._task.encode())
            send(child.stdin, self._body)
            answer = receive(child.stdout)
        except BaseException as error:
            status = _end(child)
            if not isinstance(error, EOFError | OSError):
                raise
            if status not in _BY_STATUS:
                raise ChildProcessError(f"it ended with status {status}") from None
            return Converted(reason=_BY_STATUS[status])
        finally:
            self._child = None
        _idle.append(child)
        return msgpack.decode(answer, type=Converted)
