"""Twisted's asyncio reactor, on the event loop of the crawls that are running.

A process has one reactor for good, and a project's modules may import it before there is a loop. So it is
installed on a stand-in, and moved to each loop in turn. Twisted has no public way to do that.
"""

import asyncio
import sys
from asyncio.proactor_events import BaseProactorEventLoop
from typing import Any

from twisted.internet import asyncioreactor

from bombyx.base.errors import ConfigError

PATH = "twisted.internet.asyncioreactor.AsyncioSelectorReactor"

_users = 0


class _NoLoop:
    def time(self) -> float:
        return 0

    def __getattr__(self, name: str) -> Any:
        return lambda *_: None


def install() -> Any:
    """Return the reactor. Call this before the project's code is imported, which would get another kind."""
    if "twisted.internet.reactor" not in sys.modules:
        asyncioreactor.install(_NoLoop())
    reactor = sys.modules["twisted.internet.reactor"]
    if not isinstance(reactor, asyncioreactor.AsyncioSelectorReactor):
        raise ConfigError(
            f"Twisted's {type(reactor).__name__} is installed, and Bombyx runs the asyncio reactor. Before "
            f"the spider is imported, call scrapy.utils.reactor.install_reactor({PATH!r})."
        )
    return reactor


class InstalledOnArrival:
    """Pickled ahead of a spider, this installs the reactor in a worker before the spider's module is imported."""

    def __reduce__(self) -> tuple[Any, ...]:
        return install, ()


def _move(reactor: Any, loop: Any) -> None:
    readers, writers = reactor.getReaders(), reactor.getWriters()
    for reader in readers:
        reactor.removeReader(reader)
    for writer in writers:
        reactor.removeWriter(writer)
    if reactor._timerHandle is not None:
        reactor._timerHandle.cancel()
    reactor._asyncioEventloop, reactor._scheduledAt, reactor._timerHandle = loop, None, None
    for reader in readers:
        reactor.addReader(reader)
    for writer in writers:
        reactor.addWriter(writer)
    reactor._reschedule()


def join() -> bool:
    """Have the reactor run on this loop. Returns False if the caller's program runs it there by itself."""
    global _users
    reactor, loop = install(), asyncio.get_running_loop()
    if isinstance(loop, BaseProactorEventLoop):
        raise ConfigError(
            "a Scrapy spider needs Twisted, which cannot run on Windows' default event loop. Call run_spider, "
            "or start your program with winloop.run in place of asyncio.run."
        )
    if reactor._asyncioEventloop is not loop:
        if _users and not reactor._asyncioEventloop.is_closed():
            raise ConfigError(
                "Twisted's reactor serves a crawl in another thread. Use one event loop for both."
            )
        _users = 0
        _move(reactor, loop)
    elif reactor.running and not _users:
        return False
    if not reactor.running:
        shutdown = reactor._eventTriggers[
            "shutdown"
        ]  # these two would stop the loop, and the reactor for good
        shutdown.during[:] = [
            each for each in shutdown.during if each[0] not in (reactor.crash, reactor.disconnectAll)
        ]
        reactor.startRunning(installSignalHandlers=False)
    _users += 1
    return True


async def leave() -> None:
    """After the last crawl, run what waits for the reactor's shutdown. That also ends its threads."""
    global _users
    _users -= 1
    if not _users:
        reactor, done = install(), asyncio.Event()
        _users += 1  # for a crawl that joins meanwhile, it is still ours
        try:
            reactor.addSystemEventTrigger("after", "shutdown", done.set)
            reactor.fireSystemEvent("shutdown")
            await done.wait()
        finally:
            _users -= 1
            if not _users:
                _move(reactor, _NoLoop())
