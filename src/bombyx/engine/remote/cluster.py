"""Workers as Dask actors, one on each of the cluster's workers. Dask only carries the batches."""

import asyncio
import importlib.metadata
import platform
import queue
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from bombyx.base.calls import cancel_all
from bombyx.base.errors import ConfigError, SpiderError
from bombyx.base.logs import log
from bombyx.base.system import run_loop
from bombyx.engine.remote import shipping, wire
from bombyx.engine.remote.agent import Agent
from bombyx.version import __version__

try:
    import distributed
except ImportError:
    raise ConfigError("cluster= needs Dask. Install Bombyx with its 'cluster' extra.") from None

_ORPHAN_SECONDS = 30
_LOOK_SECONDS = 0.3
_MAX_FALSE_STARTS = 5


class Actor:
    """The agent gets a thread and a loop of its own, so that a long callback does not stall Dask's worker."""

    def __init__(self, code: shipping.Code, setup: bytes) -> None:
        self._outgoing: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._on_send: Callable[[], object] = lambda: None
        self._polled_at = time.monotonic()
        self._started = threading.Event()
        threading.Thread(target=run_loop, args=[self._serve(code, setup)], name="bombyx", daemon=True).start()
        self._started.wait()

    async def _serve(self, code: shipping.Code, setup: bytes) -> None:
        self._loop, self._agent = asyncio.get_running_loop(), Agent(self._send)
        self._started.set()
        with tempfile.TemporaryDirectory(prefix="bombyx-") as folder:
            try:
                await self._agent.serve(lambda: shipping.loads(setup, code, Path(folder)), log.logger)
            finally:
                with suppress(ValueError):
                    sys.path.remove(folder)

    def _send(self, data: bytes) -> None:
        self._outgoing.put(data)
        self._on_send()
        if time.monotonic() - self._polled_at > _ORPHAN_SECONDS:  # the coordinator is gone
            self._agent.lost()

    async def put(self, batches: list[bytes]) -> None:
        for data in batches:
            self._loop.call_soon_threadsafe(self._agent.received, data)

    async def take(self) -> list[bytes]:
        """The batches that are waiting, as soon as there are any, or none after a second."""
        self._polled_at = time.monotonic()
        loop, sent = asyncio.get_running_loop(), asyncio.Event()
        self._on_send = lambda: loop.call_soon_threadsafe(sent.set)
        if self._outgoing.empty():
            with suppress(TimeoutError):
                await asyncio.wait_for(sent.wait(), 1)
        return [self._outgoing.get() for _ in range(self._outgoing.qsize())]


class _Line:
    """Owns the batches that wait to go to one actor."""

    def __init__(self) -> None:
        self._outgoing: list[bytes] = []
        self._wake = asyncio.Event()
        self._is_cut = self.heard = False

    def send(self, data: bytes) -> None:
        self._outgoing.append(data)
        self._wake.set()

    def cut(self) -> None:
        self._is_cut = True
        self._wake.set()

    async def carry(self, actor: Any, listener: wire.Listener) -> None:
        """One call at a time in each direction keeps the batches in order."""

        async def take() -> None:
            while True:
                for data in await actor.take():
                    self.heard = True
                    listener.received(data)

        async with asyncio.TaskGroup() as group:
            taking = group.create_task(take())
            while not self._is_cut:
                await self._wake.wait()
                self._wake.clear()
                batches, self._outgoing = self._outgoing, []
                if batches:
                    await actor.put(batches)
            taking.cancel()


class Cluster:
    """Owns the Dask client, and keeps an actor on each of its workers."""

    def __init__(self, given: Any, spider: object, middlewares: Sequence[object]) -> None:
        self._address = given if isinstance(given, str) else given.scheduler.address
        self._security = getattr(given, "security", None)
        self._code = shipping.collect([spider, getattr(spider, "__wrapped__", spider), *middlewares])

    def pickle(self, value: object) -> bytes:
        return shipping.dumps(value, self._code)

    async def run(self, setup: bytes, join: Callable[[wire.Line], wire.Listener]) -> None:
        client: Any = distributed.Client(  # type: ignore[no-untyped-call]
            self._address, asynchronous=True, set_as_default=False, security=self._security, name="bombyx"
        )
        serving: dict[str, asyncio.Task[None]] = {}
        try:
            try:
                await client
            except (OSError, ValueError, RuntimeError) as error:
                raise ConfigError(f"cannot reach the Dask scheduler at {self._address}: {error}") from None
            demand = None
            while True:
                present = set(await client.nthreads())
                if present:
                    demand = None
                elif demand is None:
                    log.warning("the cluster has no workers, so the crawl waits for one")
                    demand = client.submit(int, pure=False)  # an adaptive cluster starts one only for a task
                for address, task in list(serving.items()):
                    if task.done():
                        del serving[address]
                        if not task.cancelled():
                            task.result()
                    elif address not in present:
                        task.cancel()
                for address in present - serving.keys():
                    serving[address] = asyncio.create_task(self._keep_one(client, address, setup, join))
                await asyncio.sleep(_LOOK_SECONDS)
        finally:
            await cancel_all(serving.values())
            await client.close()

    async def _keep_one(
        self, client: Any, address: str, setup: bytes, join: Callable[[wire.Line], wire.Listener]
    ) -> None:
        false_starts = 0
        while True:
            line = _Line()
            listener = join(line)
            try:
                await self._check_versions(client, address)
                with client.as_current():  # an actor's handle looks for its client there
                    actor = await client.submit(
                        Actor, self._code, setup, actor=True, workers=[address], pure=False
                    )
                    await line.carry(actor, listener)
            except ConfigError:
                raise
            except Exception as error:  # Dask has many ways to say that a worker is gone
                false_starts = 0 if line.heard else false_starts + 1
                if false_starts >= _MAX_FALSE_STARTS:
                    raise SpiderError(f"cannot start on the Dask worker {address}: {error!r}") from None
            finally:
                listener.lost()
            await asyncio.sleep(3 * _LOOK_SECONDS)

    @staticmethod
    async def _check_versions(client: Any, address: str) -> None:
        python = (await client.run(platform.python_version, workers=[address]))[address]
        try:
            bombyx = (await client.run(importlib.metadata.version, "bombyx", workers=[address]))[address]
        except ImportError:
            bombyx = "(not installed)"
        here = platform.python_version()
        if bombyx != __version__ or python.split(".")[:2] != here.split(".")[:2]:
            raise ConfigError(
                f"the Dask worker {address} has Bombyx {bombyx} on Python {python}, and this machine has "
                f"Bombyx {__version__} on Python {here}. Install the same versions on both."
            )
