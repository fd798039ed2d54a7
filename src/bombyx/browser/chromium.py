"""A Chromium process that Bombyx drives itself, which takes half the CPU of going through Playwright."""

import asyncio
import shutil
import tempfile
from contextlib import suppress
from typing import Any, Self

from bombyx.base import system
from bombyx.browser import program
from bombyx.browser.protocol import Connection, Event, Gone, Listener, Refused, Reply, Target
from bombyx.browser.strays import Strays

_START_SECONDS = 60
_MAX_MESSAGE_BYTES = 2**31

# Chromium speaks on descriptors 3 and 4, and ends when they close. The shell outlives it, so that the
# profile is removed even after the crawl has been killed.
_WRAPPER = '"$@" --user-data-dir="$0" 3<&0 4>&1 </dev/null >&2; code=$?; rm -rf "$0"; exit $code'
_KILLED = (-9, 128 + 9)  # by SIGKILL


class Chromium:
    """Owns one Chromium, its child processes and its profile folder."""

    def __init__(self, process: asyncio.subprocess.Process, profile: str) -> None:
        assert process.stdout is not None and process.stdin is not None
        self._process, self._profile = process, profile
        self._connection = Connection(process.stdout, process.stdin)
        self._strays = Strays(self._send)
        self._connection.listen("", self._strays.hear)

    @classmethod
    async def launch(cls, path: str, switches: list[str], sandbox: bool) -> Self:
        """Start the program, and wait until it answers."""
        profile = tempfile.mkdtemp(prefix="bombyx-chromium-")
        switches = [
            *switches,
            "--headless",
            "--remote-debugging-pipe",
            "--no-startup-window",
            "--log-level=3",
        ]
        switches += ["--block-new-web-contents", *([] if sandbox else ["--no-sandbox"])]
        with tempfile.TemporaryFile("w+", errors="replace") as output:
            process = await asyncio.create_subprocess_exec(
                *("/bin/sh", "-c", _WRAPPER, profile, path, *switches),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=output,
                limit=_MAX_MESSAGE_BYTES,
                start_new_session=True,  # Ctrl-C is for the crawl, which lets its pages finish
            )
            chromium = cls(process, profile)
            try:
                await asyncio.wait_for(chromium._send("Fetch.enable"), _START_SECONDS)
            except BaseException as error:
                was_killed = isinstance(error, Gone) and await process.wait() in _KILLED
                await chromium.close()
                if was_killed or not isinstance(error, Gone | TimeoutError):
                    raise
                output.seek(0)
                raise program.failed_to_start(path, output.read()) from None
        return chromium

    @property
    def is_running(self) -> bool:
        """Whether it can still open tabs."""
        return self._connection.is_open

    def _send(self, method: str, /, **params: Any) -> Reply:
        return self._connection.send("", method, params)

    async def open(self) -> Target:
        """A new tab."""
        context = await self._send("Target.createBrowserContext")
        self._send("Browser.setDownloadBehavior", behavior="deny", **context)
        size = {"width": program.WIDTH, "height": program.HEIGHT}
        tab = await self._send("Target.createTarget", url="about:blank", newWindow=True, **size, **context)
        attached = await self._send("Target.attachToTarget", flatten=True, **tab)
        return _Target(self._connection, attached["sessionId"], context, self._strays)

    async def close(self) -> None:
        """End it at once: it holds nothing that needs saving."""
        if self._process.returncode is None:  # else its id may be another's by now
            system.kill_group(self._process.pid)
        await self._process.wait()
        await self._connection.closed()
        assert self._process.stdin is not None
        self._process.stdin.close()
        shutil.rmtree(self._profile, ignore_errors=True)


class _Target:
    page = None

    def __init__(self, connection: Connection, session: str, context: Event, strays: Strays) -> None:
        self._connection, self._session, self._context, self._strays = connection, session, context, strays

    def send(self, method: str, /, **params: Any) -> Reply:
        return self._connection.send(self._session, method, params)

    def listen(self, events: list[str], listener: Listener) -> None:
        self._connection.listen(self._session, listener)
        self._strays.tabs[self._context["browserContextId"]] = listener

    async def close(self) -> None:
        self._strays.tabs.pop(self._context["browserContextId"], None)
        self._connection.end(self._session)
        with suppress(Gone, Refused):
            await self._connection.send("", "Target.disposeBrowserContext", self._context)
