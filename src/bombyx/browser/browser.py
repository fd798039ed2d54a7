"""A process's browser: it lends tabs to pages, and replaces tabs and Chromium before they grow."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Protocol

from bombyx.base import system
from bombyx.base.errors import HttpError
from bombyx.base.logs import log
from bombyx.browser import program
from bombyx.browser.agent import Agent
from bombyx.browser.assets import Assets
from bombyx.browser.backend import Backend
from bombyx.browser.chromium import Chromium
from bombyx.browser.protocol import Gone, Refused, Target
from bombyx.browser.rendered import Rendered
from bombyx.browser.state import Held
from bombyx.browser.tab import Tab
from bombyx.browser.visit import Visit
from bombyx.config import RunConfig
from bombyx.http.render import Render
from bombyx.http.response import HtmlResponse

PAGES_PER_TAB = 50
PAGES_PER_BROWSER = 1000

_OPEN_SECONDS = 60
_CLOSE_SECONDS = 10


class Died(HttpError):
    """Chromium, or the process of the page's tab, ended while the page was in it."""


class _Program(Protocol):
    @property
    def is_running(self) -> bool: ...
    async def open(self) -> Target: ...
    async def close(self) -> None: ...


@dataclass(eq=False)
class _Process:
    """A running Chromium, and how much it has been used."""

    program: _Program
    is_driven: bool
    """Whether Playwright drives it, for pages with `actions`."""
    pages: int = 0
    tabs: int = 0
    is_condemned: bool = False

    @property
    def is_fit(self) -> bool:
        return self.program.is_running and self.pages < PAGES_PER_BROWSER and not self.is_condemned


@dataclass
class _Seat:
    """A tab, which serves one session all its life."""

    tab: Tab
    process: _Process
    session: str | None
    held: Held = field(default_factory=Held)
    pages: int = 0

    @property
    def is_fit(self) -> bool:
        # Actions can change anything about a tab, so theirs serves one page.
        return (
            self.tab.is_alive
            and self.process.is_fit
            and self.pages < PAGES_PER_TAB
            and not self.process.is_driven
        )


class Browser:
    """Owns every Chromium of this process, which starts on first use and again whenever it has died."""

    def __init__(self, config: RunConfig) -> None:
        self._agent = Agent(config)
        self._limit, self._in_use = config.browser_tabs, 0
        self._turns = asyncio.Semaphore(self._limit)
        self._launching = asyncio.Lock()
        self._processes: list[_Process] = []
        self._idle: list[_Seat] = []
        self._assets = Assets()
        self._unsandboxed = program.why_no_sandbox()

    async def render(self, source: HtmlResponse, how: Render, backend: Backend, timeout: float) -> Rendered:
        """What `source` becomes once its scripts have run. The timeout begins when it has a tab."""
        async with self._turns:
            self._in_use += 1
            try:
                rendered = await self._render(source, how, backend, timeout)
            except Gone:
                raise Died("the browser died", "browser", transient=True) from None
            except (Refused, TimeoutError) as error:
                raise HttpError(
                    f"the browser failed: {error or 'it hangs'}", "browser", transient=True
                ) from None
            finally:
                self._in_use -= 1
        if self._unsandboxed:
            rendered.hints["no_sandbox"] = f"Chromium ran without its sandbox, because {self._unsandboxed}."
        return rendered

    async def _render(self, source: HtmlResponse, how: Render, backend: Backend, timeout: float) -> Rendered:
        seat = await self._seat(source.request.session, is_driven=how.actions is not None)
        seat.pages += 1
        seat.process.pages += 1
        try:
            seat.tab.pose_as(await self._agent.override(source.request))
            rendered = await Visit(seat.tab, seat.held, self._assets, backend, source, how, timeout).run()
        except BaseException:
            await self._retire(seat)
            raise
        if seat.is_fit:
            self._idle.append(seat)
        else:
            await self._retire(seat)
        return rendered

    async def _seat(self, session: str | None, is_driven: bool) -> _Seat:
        while unfit := next((seat for seat in self._idle if not seat.is_fit), None):
            self._idle.remove(unfit)
            await self._retire(unfit)
        for seat in () if is_driven else reversed(self._idle):
            if seat.session == session:
                self._idle.remove(seat)
                return seat
        if self._idle and len(self._idle) + self._in_use > self._limit:
            await self._retire(self._idle.pop(0))
        process = await self._process(is_driven)
        process.tabs += 1
        try:
            async with asyncio.timeout(_OPEN_SECONDS):
                tab = Tab(await process.program.open())
                await tab.start()
        except BaseException:
            process.is_condemned = True  # whatever was half opened goes with it
            await self._release(process)
            raise
        return _Seat(tab, process, session)

    async def _process(self, is_driven: bool) -> _Process:
        async with self._launching:
            for process in list(self._processes):
                if process.is_fit and process.is_driven == is_driven:
                    return process
                await self._end_if_spent(process)
            path, sandbox = program.find(), self._unsandboxed is None
            log.debug("starting a browser", program=path, sandbox=sandbox)
            # A shared worker belongs to no tab, so only this switch tells it the User-Agent.
            switches = [*program.SWITCHES, f"--user-agent={await self._agent.usual()}"]
            if is_driven or system.IS_WINDOWS:  # there, only Playwright can give Chromium its two pipes
                from bombyx.browser.playwright import DrivenChromium

                started: _Program = await DrivenChromium.launch(path, switches, sandbox)
            else:
                started = await Chromium.launch(path, switches, sandbox)
            self._processes.append(_Process(started, is_driven))
            return self._processes[-1]

    async def _retire(self, seat: _Seat) -> None:
        try:
            await asyncio.wait_for(seat.tab.close(), _CLOSE_SECONDS)
        except TimeoutError:
            seat.process.is_condemned = True
        finally:
            await self._release(seat.process)

    async def _release(self, process: _Process) -> None:
        process.tabs -= 1
        await self._end_if_spent(process)

    async def _end_if_spent(self, process: _Process) -> None:
        if not process.tabs and not process.is_fit:
            await process.program.close()
            with suppress(ValueError):
                self._processes.remove(process)

    async def close(self) -> None:
        """End every Chromium."""
        while self._processes:
            await self._processes.pop().program.close()
