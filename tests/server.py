"""A raw-socket HTTP server on loopback that can misbehave, and that logs what it was asked."""

import asyncio
import inspect
import json
import socket
import struct
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field

LOGIN = "<title>Log in</title><h1>Log in</h1><form method=post><input type=password name=password></form>"


@dataclass
class Hit:
    method: str
    target: str
    headers: dict
    body: bytes
    at: float
    nth: int
    """1 for the first request for this target."""
    on_connection: int
    concurrent: int

    @property
    def path(self):
        return self.target.partition("?")[0]


@dataclass
class Reply:
    body: str | bytes = ""
    status: int = 200
    headers: dict | list = field(default_factory=dict)
    wait: float = 0

    def encoded(self):
        body = self.body.encode() if isinstance(self.body, str) else self.body
        pairs = list(self.headers.items() if isinstance(self.headers, dict) else self.headers)
        if not any(name.lower() == "content-type" for name, _ in pairs):
            pairs.append(("Content-Type", "text/html"))
        head = "".join(f"{name}: {value}\r\n" for name, value in [*pairs, ("Content-Length", len(body))])
        return f"HTTP/1.1 {self.status} X\r\n{head}\r\n".encode("latin-1") + body


@dataclass
class Raw:
    """Bytes as they are, and then: "close", "reset", "stall" or "trickle"."""

    data: bytes = b""
    then: str = "close"


def redirect(location, status=302, **headers):
    return Reply("", status, {"Location": location, **{k.replace("_", "-"): v for k, v in headers.items()}})


def page(title="", *links):
    return f"<title>{title}</title><h1>{title}</h1>" + "".join(f'<a href="{link}">link</a>' for link in links)


def tree(size, fan=3, wait=0):
    """Routes for pages /0 to /size-1, each linking to the root and its own children, and for an empty /seed."""

    def route(hit):
        number = int(hit.path[1:] or 0)
        children = range(fan * number + 1, min(fan * number + fan + 1, size))
        return Reply(page(number, "/0", *(f"/{child}" for child in children)), wait=wait)

    return {"/seed": "", "*": route}


def in_turn(*replies):
    """Each reply once, and the last from then on."""
    return lambda hit: replies[min(hit.nth, len(replies)) - 1]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Site:
    """`routes` maps a path, or "*", to text, a JSON value, a Reply, a Raw, or a function of the Hit."""

    def __init__(self, routes=None, host="127.0.0.1", port=0, ssl=None):
        self.routes = routes or {}
        self.log = []
        self.connections = self._active = 0
        self._counts = {}
        self._tasks = set()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._server = self._run(
            asyncio.start_server(self._serve, host, port, ssl=ssl, backlog=1024, limit=2**20)
        )
        self.port = self._server.sockets[0].getsockname()[1]
        self.url = f"http{'s' * bool(ssl)}://{host}:{self.port}"

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    @property
    def hits(self):
        return [hit for hit in self.log if hit.path != "/robots.txt"]

    @property
    def targets(self):
        return [hit.target for hit in self.hits]

    def hit(self, path):
        return next(hit for hit in self.log if hit.path == path)

    def close(self):
        async def stop():
            for _ in range(3):  # connections that were just accepted
                await asyncio.sleep(0)
            self._server.close()
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
            await asyncio.sleep(0)

        self._run(stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _serve(self, reader, writer):
        self._tasks.add(task := asyncio.current_task())
        self.connections += 1
        try:
            served = 1
            while await self._exchange(reader, writer, served):
                served += 1
        except (OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
            pass
        finally:
            writer.transport.abort()
            self._tasks.discard(task)

    async def _exchange(self, reader, writer, served):
        first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1").strip().split("\r\n")
        method, target, _ = first.split(" ")
        headers = {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
        body = await reader.readexactly(int(headers.get("content-length", 0)))
        nth = self._counts[target] = self._counts.get(target, 0) + 1
        self._active += 1
        try:
            self.log.append(
                hit := Hit(method, target, headers, body, time.monotonic(), nth, served, self._active)
            )
            reply = self._reply(hit)
            reply = await reply if inspect.isawaitable(reply) else reply
            if isinstance(reply, Raw):
                return await self._misbehave(reply, reader, writer)
            if isinstance(reply, dict | list):
                reply = Reply(json.dumps(reply), headers={"Content-Type": "application/json"})
            reply = reply if isinstance(reply, Reply) else Reply(reply)
            if reply.wait:
                await asyncio.sleep(reply.wait)
        finally:
            self._active -= 1
        writer.write(reply.encoded())
        await writer.drain()
        return True

    def _reply(self, hit):
        fallback = Reply("", 404) if hit.path == "/robots.txt" else self.routes.get("*", Reply("", 404))
        route = self.routes.get(hit.path, fallback)
        return route(hit) if callable(route) else route

    async def _misbehave(self, raw, reader, writer):
        writer.write(raw.data)
        await writer.drain()
        if raw.then == "reset":
            writer.get_extra_info("socket").setsockopt(
                socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
            )
        elif raw.then == "stall":
            # It counts as concurrent only at first: a client that gives up may be back before its close is seen.
            with suppress(TimeoutError):
                async with asyncio.timeout(0.2):
                    await reader.read()
            self._active -= 1
            try:
                await reader.read()
            finally:
                self._active += 1
        while raw.then == "trickle":
            writer.write(b"x")
            await writer.drain()
            await asyncio.sleep(0.05)
        while raw.then == "close" and writer.transport.get_write_buffer_size():
            await asyncio.sleep(0.01)
        return False
