"""The coordinator's end of the message channel: who has which lease, and what to do when one is lost."""

from __future__ import annotations

import asyncio
import copy
import logging
import os
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress

from bombyx.base.calls import cancel_all
from bombyx.base.errors import BombyxError, SpiderError
from bombyx.base.logs import log
from bombyx.config import RunConfig
from bombyx.engine.messages import Channel, Lease, Notice, Outcome, Permit, Refusal, Release, RunInfo
from bombyx.engine.remote import wire
from bombyx.spiders.spider import Spider

MAX_DEATHS = 3

_MIN_HANG_SECONDS = 5
_QUIT_SECONDS = 3


class Member:
    """Owns the leases and permits that one worker holds. After `lost`, nothing that it says counts."""

    def __init__(self, pool: Pool, channel: Channel, line: wire.Line) -> None:
        self._pool, self._channel, self._line = pool, channel, line
        self.post = wire.Outbox(line.send).post
        self.leases: dict[int, Lease] = {}
        self._tokens: set[int] = set()
        self._answering: set[asyncio.Task[None]] = set()
        self.silent_seconds = 0
        self.gone = asyncio.Event()

    def start(self, lease: Lease) -> None:
        self.leases[lease.entry.id] = lease
        if type(lease.permit) is Permit:
            self._tokens.add(lease.permit.token)
        self.post(lease)

    def received(self, data: bytes) -> None:
        channel, self.silent_seconds = self._channel, 0
        for message in wire.decode_for_pool(data):
            if self.gone.is_set():
                return
            if isinstance(message, Notice):
                if type(message) is Release:
                    self._tokens.remove(message.token)
                elif type(message) is Outcome:
                    del self.leases[message.id]
                channel.tell(message)
            elif type(message) is wire.Question:
                self._answering.add(task := asyncio.create_task(self._answer(message)))
                task.add_done_callback(self._answering.discard)
            elif type(message) is wire.Log:
                record = logging.makeLogRecord(message.record)
                if (logger := logging.getLogger(record.name)).isEnabledFor(record.levelno):
                    logger.handle(record)
            elif type(message) is wire.Pulse:
                self._pool.admit(self)
            elif type(message) is wire.Fatal:
                self._pool.fail(SpiderError(message.message))
            else:
                self.lost()
        self._pool.place_waiting()

    async def _answer(self, question: wire.Question) -> None:
        value = await self._channel.ask(question.query)
        if isinstance(value, Permit):
            self._tokens.add(value.token)
        self.post(wire.Reply(question.id, value))

    def lost(self) -> None:
        if not self.gone.is_set():
            self.gone.set()
            self._line.cut()
            for task in self._answering:
                task.cancel()
            for token in self._tokens:
                self._channel.tell(Release(token, sent=True))
            self._pool.bury(self)


class Pool:
    """Owns the remote workers. It shares out the leases, and runs again those of a worker that is lost."""

    def __init__(
        self,
        spider: Spider,
        config: RunConfig,
        info: RunInfo,
        channel: Channel,
        fail: Callable[[BombyxError], None],
    ) -> None:
        self._spider, self._config, self._info = spider, config, info
        self._channel, self.fail = channel, fail
        self._members: list[Member] = []
        self._any_ready = asyncio.Event()
        self._tasks: list[asyncio.Task[None]] = []
        self._unplaced: deque[Lease] = deque()
        self._suspects: deque[Lease] = deque()
        """Leases whose worker died. Each runs alone, so that the next death names the page at fault."""
        self._isolated: Member | None = None
        self._halting = False

    async def open(self) -> None:
        """Start the workers, and wait for the first."""
        spider, config = self._spider, self._config
        carrier: wire.Carrier
        if config.cluster is None:
            from bombyx.engine.remote.processes import Processes

            carrier = Processes(config.workers)
        else:
            from bombyx.engine.remote.cluster import Cluster

            carrier = Cluster(config.cluster, spider, config.middlewares)
        # These stay here, and may not pickle.
        theirs = config.replace(item_pipelines=(), output=(), changes=None, cluster=None)
        for name in ("cache", "ca_file"):  # a cluster's workers have working folders of their own
            if path := getattr(config, name):
                theirs = theirs.replace(**{name: os.path.abspath(os.path.expanduser(path))})
        spider = copy.copy(spider)
        vars(spider).pop("config", None)
        if isinstance(vars(spider).get("start_urls"), Iterator):  # such as an open file, which is read here
            del spider.start_urls
        try:
            setup = carrier.pickle((spider, theirs, self._info, log.logger.getEffectiveLevel()))
        except Exception as error:
            raise SpiderError(_why_not_copied(carrier, vars(spider), error)) from None
        self._tasks = [asyncio.create_task(self._carry(carrier, setup)), asyncio.create_task(self._watch())]
        await self._any_ready.wait()

    async def _carry(self, carrier: wire.Carrier, setup: bytes) -> None:
        try:
            await carrier.run(setup, lambda line: Member(self, self._channel, line))
        except Exception as error:
            self.fail(
                error if isinstance(error, BombyxError) else SpiderError(f"the workers failed: {error!r}")
            )

    async def _watch(self) -> None:
        """Seconds are counted by this loop's own turns, so a stall here is never blamed on a worker."""
        limit = max(_MIN_HANG_SECONDS, 2 * self._config.timeout)
        while True:
            await asyncio.sleep(1)
            for member in list(self._members):
                member.silent_seconds += 1
                if member.silent_seconds > limit:
                    member.lost()

    def admit(self, member: Member) -> None:
        if member not in self._members:
            self._members.append(member)
            self._any_ready.set()

    def start(self, lease: Lease) -> None:
        if members := [member for member in self._members if member is not self._isolated]:
            min(members, key=lambda member: len(member.leases)).start(lease)
            return
        if type(lease.permit) is Permit:  # it would be stale by the time that a worker is free
            asyncio.get_running_loop().call_soon(self._give_back, lease.permit.token)
            lease.permit = None
        self._unplaced.append(lease)

    def _give_back(self, token: int) -> None:
        if not self._halting:
            self._channel.tell(Release(token))

    def place_waiting(self) -> None:
        if self._halting or not self._members:
            return
        if self._suspects and self._isolated is None:
            self._isolated = min(self._members, key=lambda member: len(member.leases))
        if self._isolated is not None and not self._isolated.leases:
            if self._suspects:
                self._isolated.start(self._suspects.popleft())
            else:
                self._isolated = None
        for _ in range(len(self._unplaced)):
            self.start(self._unplaced.popleft())

    def bury(self, member: Member) -> None:
        if member in self._members:
            self._members.remove(member)
        if member is self._isolated:
            self._isolated = None
        if self._halting or not member.leases:
            return
        log.warning("a worker was lost, and its pages go to another", pages=len(member.leases))
        for lease in member.leases.values():
            lease.deaths = deaths = lease.deaths + 1
            if deaths >= MAX_DEATHS:
                lease.permit = Refusal("worker", f"its worker died or hung {deaths} times")
                lease.entry.errback_done |= deaths > MAX_DEATHS  # then it is the errback that kills
            elif type(lease.permit) is Permit:
                lease.permit = None
            self._suspects.append(lease)
        self.place_waiting()

    async def halt(self) -> None:
        self._halting = True
        members = list(self._members)
        for member in members:
            member.post(wire.Quit())
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(asyncio.gather(*(each.gone.wait() for each in members)), _QUIT_SECONDS)
        finally:
            for member in members:
                member.lost()
            await cancel_all(self._tasks)


def _why_not_copied(carrier: wire.Carrier, attributes: dict[str, object], error: Exception) -> str:
    for name, value in attributes.items():
        try:
            carrier.pickle(value)
        except Exception:
            return f"the spider's attribute {name!r} cannot be copied to workers ({error}). Keep it in a pipeline."
    return f"the spider or a middleware cannot be sent to workers ({error}). Define it at a module's top."
