"""A worker in another process, and its end of the message channel."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar, copy_context
from itertools import count
from typing import Any

from bombyx.base.logs import printable
from bombyx.engine.failures import fault_from
from bombyx.engine.messages import Lease, Message, Notice, Outcome, Permit, Query, Release, Stop
from bombyx.engine.remote import wire
from bombyx.engine.remote.copies import Watch
from bombyx.engine.worker.fetcher import Fetcher
from bombyx.engine.worker.worker import Worker
from bombyx.spiders.context import current_stop

PULSE_SECONDS = 0.5

_current: ContextVar[Agent] = ContextVar("bombyx_agent")


class _Forwarder(logging.Handler):
    """Sends this agent's log records to the coordinator. A Dask worker may hold several agents."""

    def __init__(self, agent: Agent, post: Callable[[Message], None]) -> None:
        super().__init__()
        self._agent, self._post, self._loop = agent, post, asyncio.get_running_loop()

    def emit(self, record: logging.LogRecord) -> None:
        if _current.get(None) is not self._agent:
            return
        kept = {name: getattr(record, name) for name in ("name", "levelno", "levelname", "lineno", "created")}
        kept["msg"] = printable(self.format(record), lines=True)
        if hasattr(record, "event"):
            fields = vars(record)["fields"].items()
            kept["event"] = record.event
            kept["fields"] = {
                k: v if type(v) in (bool, float) or (type(v) is int and abs(v) < 2**63) else printable(str(v))
                for k, v in fields
            }
        self._loop.call_soon_threadsafe(self._post, wire.Log(kept))


class Agent:
    """Owns the worker of one process, and the questions that it waits to have answered."""

    def __init__(self, send: Callable[[bytes], None]) -> None:
        self._outbox = wire.Outbox(send, self._review)
        self._questions: dict[int, asyncio.Future[Any]] = {}
        self._ids = count()
        self._watch: Watch | None = None
        self._ended = asyncio.Event()
        self.lost = self._ended.set

    async def serve(self, load: Callable[[], Any], logger: logging.Logger) -> None:
        """Work until told to quit, or until the coordinator is lost. `load` gives what the pool pickled."""
        _current.set(self)
        try:
            spider, config, info, level = load()
            self._watch = Watch(spider)
            fetcher = Fetcher(spider, config, self, info)
            self._worker = Worker(spider, config, self, fetcher)
        except Exception as error:
            self._outbox.post(wire.Fatal(f"a worker cannot start: {fault_from(error, '').message}"))
            return self._outbox.flush()
        forwarder = _Forwarder(self, self._outbox.post)
        logger.addHandler(forwarder)
        logger.setLevel(level)
        current_stop.set(lambda reason: self.tell(Stop(str(reason))))
        self._context = copy_context()
        try:
            while not self._ended.is_set():
                self._outbox.post(wire.Pulse())
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._ended.wait(), PULSE_SECONDS)
        finally:
            await self._worker.halt()
            await fetcher.close()
            logger.removeHandler(forwarder)
            self._outbox.post(wire.Quit())
            self._outbox.flush()

    def _review(self, messages: list[Message]) -> None:
        if self._watch is not None and (name := self._watch.changed(last_look=self._ended.is_set())):
            advice = (
                "Each worker has its own copy, so pass state in cb_kwargs or meta, or keep it in a pipeline"
            )
            fatal = wire.Fatal(f"a callback changed the spider's attribute {name!r}. {advice}.")
            messages[:] = [fatal, wire.Quit()]

    def received(self, data: bytes) -> None:
        for message in wire.decode_for_worker(data):
            if type(message) is Lease:
                self._context.run(self._worker.start, message)
            elif isinstance(message, wire.Reply):
                if not (question := self._questions.pop(message.id)).cancelled():
                    question.set_result(message.value)
                elif isinstance(message.value, Permit):
                    self.tell(Release(message.value.token))
            else:
                self._ended.set()

    async def ask(self, query: Query) -> Any:
        """Send a query with the next batch, and wait for its answer."""
        number = next(self._ids)
        reply = self._questions[number] = asyncio.get_running_loop().create_future()
        self._outbox.post(wire.Question(number, query))
        try:
            return await reply
        except asyncio.CancelledError:
            if not reply.cancelled() and isinstance(permit := reply.result(), Permit):
                self.tell(Release(permit.token))
            raise

    def tell(self, notice: Notice) -> None:
        """Send a notice with the next batch."""
        if type(notice) is Outcome:
            notice.error = None
        self._outbox.post(notice)
