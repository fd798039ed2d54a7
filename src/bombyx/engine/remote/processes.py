"""Workers as child processes, each on one socket."""

import asyncio
import logging
import multiprocessing
import multiprocessing.connection
import pickle
import socket
import threading
import time
from collections.abc import Callable

from bombyx.base import system
from bombyx.base.calls import side_by_side
from bombyx.base.errors import SpiderError
from bombyx.engine.main_guard import MISSING_GUARD, MISSING_GUARD_STATUS
from bombyx.engine.remote import wire
from bombyx.engine.remote.agent import Agent

_MAX_FALSE_STARTS = 5


class Frames(asyncio.Protocol):
    """Batches on a socket, each behind its length."""

    def __init__(self, join: Callable[[wire.Line], wire.Listener]) -> None:
        self._listener = join(self)
        self._buffer = bytearray()
        self.closed = asyncio.Event()
        self.heard = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport: asyncio.Transport = transport  # type: ignore[assignment]

    def data_received(self, data: bytes) -> None:
        buffer, self.heard = self._buffer, True
        buffer += data
        while len(buffer) >= 8 and len(buffer) >= (end := 8 + int.from_bytes(buffer[:8])):
            frame = bytes(buffer[8:end])
            del buffer[:end]
            self._listener.received(frame)

    def connection_lost(self, error: Exception | None) -> None:
        self.closed.set()
        self._listener.lost()

    def send(self, data: bytes) -> None:
        if not self._transport.is_closing():
            self._transport.write(len(data).to_bytes(8) + data)

    def cut(self) -> None:
        self._transport.abort()


class Processes:
    """Owns the child processes, and starts another for each that ends."""

    def __init__(self, count: int | str) -> None:
        self._count = count if isinstance(count, int) else system.usable_cores()

    def pickle(self, value: object) -> bytes:
        return pickle.dumps(value)

    async def run(self, setup: bytes, join: Callable[[wire.Line], wire.Listener]) -> None:
        await side_by_side([self._keep_one(setup, join) for _ in range(self._count)])

    async def _keep_one(self, setup: bytes, join: Callable[[wire.Line], wire.Listener]) -> None:
        false_starts = 0
        while True:
            heard, status = await self._one_life(setup, join)
            if status == MISSING_GUARD_STATUS:
                raise SpiderError(MISSING_GUARD)
            false_starts = 0 if heard else false_starts + 1
            if false_starts >= (1 if status == 1 else _MAX_FALSE_STARTS):
                raise SpiderError(f"a worker exits with status {status} as it starts. Its error is above.")

    async def _one_life(
        self, setup: bytes, join: Callable[[wire.Line], wire.Listener]
    ) -> tuple[bool, int | None]:
        ours, theirs = socket.socketpair()
        process = multiprocessing.get_context("spawn").Process(
            target=_main, args=(theirs,), name="bombyx-worker"
        )
        frames = Frames(join)
        with theirs:
            process.start()
        try:
            await asyncio.get_running_loop().connect_accepted_socket(lambda: frames, ours)
            try:
                frames.send(setup)
                # On Windows the worker's end stays here until it is taken, so an early death closes nothing.
                while process.is_alive() and not (frames.heard or frames.closed.is_set()):
                    await asyncio.sleep(0.05)
                if frames.heard:
                    await frames.closed.wait()
                for _ in range(20):  # one that is on its way out has a status to tell
                    await asyncio.sleep(0.01 * (process.exitcode is None))
            finally:
                frames.cut()
        finally:
            process.kill()
            process.join()
            status = process.exitcode
            process.close()
        return frames.heard, status


def _die_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    multiprocessing.connection.wait([parent.sentinel])
    time.sleep(1)  # time to close a browser, unless a callback is stuck
    system.exit_at_once(1)


def _main(connection: socket.socket) -> None:
    system.ignore_stop_signals()  # a signal to the whole process group is the coordinator's to act on
    threading.Thread(target=_die_with_parent, daemon=True).start()
    logging.getLogger().handlers.clear()  # records go to the coordinator, whose handlers the script also set up
    size = int.from_bytes(connection.recv(8, socket.MSG_WAITALL))
    setup = connection.recv(size, socket.MSG_WAITALL)

    async def serve() -> None:
        agent = Agent(lambda data: frames.send(data))
        frames: Frames = Frames(lambda _: agent)
        await asyncio.get_running_loop().connect_accepted_socket(lambda: frames, connection)
        await agent.serve(lambda: pickle.loads(setup), logging.getLogger())
        await frames.closed.wait()

    system.run_loop(serve())
