"""Keeping open sockets, idle ones included, within a limit."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from bombyx.net.addresses import Addresses

Route = tuple[str, str | None, Addresses]
"""An origin, the proxy in front of it, and the addresses that its name is pinned to, if any."""


class Pool:
    """The connections of one route, which are held by a wreq client of its own."""

    __slots__ = ("busy", "client", "is_http1", "route", "sockets")

    def __init__(self, route: Route, client: Any) -> None:
        self.route, self.client = route, client
        self.busy = 0
        self.sockets = 0
        """The most hops that it has had at once. Each may have left a socket open."""
        self.is_http1 = route[0].startswith("http:")
        """Whether the origin is known to speak HTTP/1."""


class Connections:
    """Owns a pool for each route, and closes the least recently used to stay within `max_sockets`.

    A single wreq client could do neither of two things: count its sockets, or connect to the very
    addresses that were checked. A client costs about 15 microseconds to make.
    """

    def __init__(self, make_client: Callable[[Route], Any], max_sockets: int, max_pools: int) -> None:
        self._make_client, self._max_sockets, self._max_pools = make_client, max_sockets, max_pools
        self._pools: OrderedDict[Route, Pool] = OrderedDict()
        self._sockets = 0
        self._freed: asyncio.Event | None = None

    def take(self, route: Route) -> Pool | None:
        """The route's pool, with a socket set aside until `give_back`. None if every socket is in use."""
        pool = self._pools.get(route)
        if pool is None or pool.busy == pool.sockets:
            if pool is None and len(self._pools) >= self._max_pools:
                self._close_one()
            if self._sockets >= self._max_sockets and not self._close_one():
                return None
            if pool is None:
                pool = self._pools[route] = Pool(route, self._make_client(route))
            pool.sockets += 1
            self._sockets += 1
        pool.busy += 1
        return pool

    async def wait_for(self, route: Route) -> Pool:
        """As `take`, once there is room. That depends only on hops that are on the wire, which all end."""
        while (pool := self.take(route)) is None:
            self._freed = self._freed or asyncio.Event()
            await self._freed.wait()
        return pool

    def give_back(self, pool: Pool) -> None:
        """End a hop. Its socket stays open for the next."""
        pool.busy -= 1
        if pool.client is not None:
            self._pools.move_to_end(pool.route)
        if self._freed is not None:
            self._freed.set()
            self._freed = None

    def close(self) -> None:
        """Close every pool."""
        for pool in list(self._pools.values()):
            self._close(pool)

    def _close_one(self) -> bool:
        idle = next((pool for pool in self._pools.values() if not pool.busy), None)
        if idle is not None:
            self._close(idle)
        return idle is not None

    def _close(self, pool: Pool) -> None:
        del self._pools[pool.route]
        self._sockets -= pool.sockets
        pool.client.close()
        pool.client = None  # its sockets close with the last reference, and a traceback may keep the pool
