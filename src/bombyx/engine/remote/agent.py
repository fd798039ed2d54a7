"""A worker in another process, and its end of the message channel."""

from __future__ import annotations

import asyncio
import logging
import threading
from collections.abc import Callable
from contextvars import ContextVar, copy_context
from itertools import count
from typing import Any

from bombyx.base.logs import printable
from bombyx.engine.faults import fault_from
from bombyx.engine.messages import Ask, Cookies, Lease, Message, Outcome, Permit, Release
from bombyx.engine.remote import wire
from bombyx.engine.remote.copies import Watch
from bombyx.engine.worker.worker import Worker

PULSE_SECONDS = 0.5

_current: ContextVar[Agent] = ContextVar("bombyx_agent")


class _Forwarder(logging.Handler):
    """Sends this agent's log records to the coordinator. A Dask worker may hold several agents."""

    def __init__(self, agent: Agent, post: Callable[[Message], None]) -> None:
        super().__init__()
        self._agent, self._post = agent, post
        self._loop, self._thread = asyncio.get_running_loop(), threading.current_thread()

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
        if threading.current_thread() is self._thread:
            self._post(wire.Log(kept))
        else:
            self._loop.call_soon_threadsafe(self._post, wire.Log(kept))


class Agent:
    def __init__(self, send: Callable[[bytes], None]) -> None:
        self._outbox = wire.Outbox(send, self._review)
        self._questions: dict[int, asyncio.Future[Any]] = {}
        self._ids = count()
        self._watch: Watch | None = None
        self.ended = asyncio.Event()

    async def serve(self, load: Callable[[], Any], logger: logging.Logger) -> None:
        """Work until told to quit, or until `ended` is set. `load` gives what the pool pickled."""
        _current.set(self)
        try:
            spider, config, terms, level = load()
            self._watch = Watch(spider)
            self._worker = Worker(spider, config, self, terms)
        except Exception as error:
            self._outbox.post(wire.Fatal(f"a worker cannot start: {fault_from(error, '').message}"))
            return self._outbox.flush()
        forwarder = _Forwarder(self, self._outbox.post)
        logger.addHandler(forwarder)
        logger.setLevel(level)
        self._context = copy_context()
        try:
            while not self.ended.is_set():
                self._outbox.post(wire.Pulse())
                timer = asyncio.create_task(self.ended.wait())
                await asyncio.wait([timer], timeout=PULSE_SECONDS)
                timer.cancel()
        finally:
            await self._worker.halt()
            await self._worker.fetcher.close()
            logger.removeHandler(forwarder)
            self._outbox.post(wire.Quit())
            self._outbox.flush()

    def _review(self, messages: list[Message]) -> None:
        if self._watch is not None and (name := self._watch.changed(last_look=self.ended.is_set())):
            advice = (
                "Each worker has its own copy, so pass state in cb_kwargs or meta, or keep it in a pipeline"
            )
            messages[:] = [
                wire.Fatal(f"a callback changed the spider's attribute {name!r}. {advice}."),
                wire.Quit(),
            ]

    def received(self, data: bytes) -> None:
        for message in wire.decode_for_worker(data):
            if type(message) is Lease:
                self._context.run(self._worker.start, message)
            elif isinstance(message, wire.Reply):
                if not (question := self._questions.pop(message.id)).cancelled():
                    question.set_result(message.value)
                elif isinstance(message.value, Permit):
                    self.release(Release(message.value.token))
            else:
                self.ended.set()

    def lost(self) -> None:
        self.ended.set()

    async def _ask(self, about: Ask | str) -> Any:
        number = next(self._ids)
        reply = self._questions[number] = asyncio.get_running_loop().create_future()
        self._outbox.post(wire.Question(number, about))
        try:
            return await reply
        except asyncio.CancelledError:
            if not reply.cancelled() and isinstance(permit := reply.result(), Permit):
                self.release(Release(permit.token))
            raise

    permit = has_landed = _ask

    def sending(self, token: int) -> None:
        self._outbox.post(wire.Sending(token))

    def keep(self, cookies: Cookies) -> None:
        self._outbox.post(cookies)

    def release(self, release: Release) -> None:
        self._outbox.post(release)

    def finish(self, outcome: Outcome, error: BaseException | None = None) -> None:
        self._outbox.post(outcome)
