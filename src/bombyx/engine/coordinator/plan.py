"""What a coordinator is given, and what it gives back."""

from collections.abc import Callable
from typing import NamedTuple

from bombyx.base.errors import BombyxError
from bombyx.config import RunConfig
from bombyx.engine.coordinator.schedule.shared_hosts import SharedHosts
from bombyx.job.state import Command, Totals
from bombyx.net.transport import Transport
from bombyx.outputs.clashes import Use
from bombyx.outputs.stream import Reader
from bombyx.report import Report
from bombyx.spiders.spider import Spider


class Progress(NamedTuple):
    """A running crawl, for the display."""

    totals: Totals
    slowed_hosts: list[str]
    notices: list[str]
    """What it is waiting for: hosts behind a wall, and callbacks that do not return."""
    latest_item: str
    stopping: str | None


class Plan(NamedTuple):
    """One run of a crawl."""

    spider: Spider
    config: RunConfig
    reader: Reader | None = None
    transport: Transport | None = None
    """What answers in place of the network."""
    shared: SharedHosts | None = None
    """For crawls that run side by side, and must not add up their load on a host."""
    command: Command | None = None
    job_is_automatic: bool = False
    """A job that the user did not ask for must not rule out closures."""
    files: tuple[Use, ...] = ()
    """Files that the run reads or writes besides those in its settings."""
    on_tick: Callable[[Callable[[], Progress], bool], None] = lambda *_: None
    """Called ten times a second, with a way to get the progress and whether a signal has come."""


class Ending(NamedTuple):
    """How a run ended."""

    report: Report
    error: BombyxError | None
    files: list[str]
    """The outputs that it wrote."""
    fail_fast: bool
