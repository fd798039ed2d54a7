"""What a user sees on standard error while a crawl runs."""

from __future__ import annotations

import json
import logging
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from bombyx.base import system
from bombyx.base.logs import printable
from bombyx.cli.flags import View
from bombyx.cli.summary import Line, duration
from bombyx.engine.coordinator.plan import Progress
from bombyx.report import counted

if TYPE_CHECKING:
    from rich.console import Console
    from rich.live import Live

_LIVE_SECONDS = 0.25
_PLAIN_SECONDS = (5.0, 60.0)
"""The least and the most time between two plain lines; it doubles with each."""
_RATE_SECONDS = 10.0
_STOPPING = "Stopping. Ctrl-C again leaves at once; either way, it can be resumed."


def terminal() -> Console | None:
    """A console for standard error, if that is a terminal. Only then is rich worth its import."""
    if not sys.stderr.isatty():
        return None
    from rich.console import Console

    return Console(stderr=True, markup=False, highlight=False, emoji=False)


def show(console: Console | None, lines: Iterable[Line]) -> None:
    with suppress(OSError):  # that nobody reads standard error any more is no reason to stop
        for style, text in lines:
            if console is None:
                system.write(2, f"{text}\n".encode(sys.stderr.encoding, "backslashreplace"))
            else:
                console.print(text, style=style or None, soft_wrap=True)


def show_json(level: str, event: str, fields: dict[str, Any]) -> None:
    texts = {
        key: printable(each, lines=True) if isinstance(each, str) else each for key, each in fields.items()
    }
    line = {**texts, "time": time.strftime("%Y-%m-%dT%H:%M:%S%z"), "level": level, "event": event}
    show(None, [("", json.dumps(line, default=lambda value: printable(str(value))))])


def _sentences(progress: Progress) -> list[str]:
    waiting = [f"waiting: {notice}" for notice in progress.notices]
    return [printable(sentence) for sentence in (*waiting, *progress.totals.hints.values())]


class Display(logging.Handler):
    """Log lines and progress: a live block on a terminal, and elsewhere a line now and then."""

    def __init__(self, view: View, name: str, *, may_redraw: bool) -> None:
        super().__init__()
        self._view, self._name = view, printable(name)
        self.console = None if view.log_json else terminal()
        self._redraws = may_redraw and self.console is not None and self.console.is_interactive
        self._live: Live | None = None
        self._shown_at = time.monotonic()
        self._interval = _LIVE_SECONDS if self._redraws else _PLAIN_SECONDS[0]
        self._samples: deque[tuple[float, int, int]] = deque()
        self._said_stopping = False

    def take_logs(self) -> None:
        """Become the process's one log handler, at the level that the flags ask for."""
        logging.basicConfig(handlers=[self], format="%(message)s", force=True)
        logging.getLogger("bombyx").setLevel("ERROR" if self._view.quiet else self._view.log_level.upper())

    def emit(self, record: logging.LogRecord) -> None:
        level = record.levelname.lower()
        if self._view.log_json:
            fields = {**getattr(record, "fields", {}), "logger": record.name}
            if record.exc_info:
                fields["exception"] = self.format(record)
            show_json(level, getattr(record, "event", printable(record.getMessage())), fields)
        else:
            style = {"warning": "yellow", "error": "red", "critical": "red"}.get(level, "")
            show(self.console, [(style, f"{level}: {printable(self.format(record), lines=True)}")])

    def tick(self, progress: Callable[[], Progress], interrupted: bool) -> None:
        if self._view.quiet:
            return
        if interrupted and not self._said_stopping and not self._view.log_json:
            self._said_stopping = True
            show(self.console, [("yellow", _STOPPING)])
        now = time.monotonic()
        if not self._samples:
            totals = progress().totals
            self._samples.append((now, totals.pages, totals.items))
        if now - self._shown_at >= self._interval:
            if not self._redraws:
                self._interval = min(2 * self._interval, _PLAIN_SECONDS[1])
            self._shown_at = now
            self._show(progress(), now)

    def _show(self, progress: Progress, now: float) -> None:
        totals = progress.totals
        while len(self._samples) > 1 and now - self._samples[1][0] >= _RATE_SECONDS:
            self._samples.popleft()
        then, pages, items = self._samples[0]
        self._samples.append((now, totals.pages, totals.items))
        page_rate, item_rate = (
            (new - old) / max(now - then, 1e-3) for new, old in ((totals.pages, pages), (totals.items, items))
        )
        failed = totals.failed_requests + totals.failed_items
        left = f"about {duration(totals.pending / page_rate)} left" if page_rate else "waiting"
        rates = f"{page_rate:,.1f} pages/s, {item_rate:,.1f} items/s"
        troubles = f"{totals.retries:,} retries, {failed:,} failed"
        if self._view.log_json:
            figures = {
                "pages": totals.pages,
                "queued": totals.pending,
                "items": totals.items,
                "failed": failed,
            }
            show_json(
                "info",
                "progress",
                figures
                | {
                    "retries": totals.retries,
                    "throttled": progress.slowed_hosts,
                    "waiting": progress.notices,
                },
            )
        elif self._redraws:
            self._draw(progress, "stopping" if progress.stopping else left, rates, troubles, failed)
        else:
            done = (
                f"{counted(totals.pages, 'page')}, {totals.pending:,} queued, {counted(totals.items, 'item')}"
            )
            show(self.console, [("", f"{self._name}: {done}; {rates}; {troubles}; {left}")])
            show(self.console, [("", f"  {sentence}") for sentence in _sentences(progress)])

    def _draw(self, progress: Progress, left: str, rates: str, troubles: str, failed: int) -> None:
        from rich.console import Group
        from rich.live import Live
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        def line(*parts: str | tuple[str, str]) -> Text:
            return Text.assemble(*parts, no_wrap=True, overflow="ellipsis")

        totals = progress.totals
        top = Table.grid(padding=(0, 2), expand=True)
        for ratio in (None, 1, None):
            top.add_column(ratio=ratio, no_wrap=True)
        bar = ProgressBar(
            total=max(totals.pages + totals.pending, 1), completed=totals.pages, complete_style="cyan"
        )
        top.add_row(
            line((self._name, "bold")), bar, line(f"{totals.pages:,} done, {totals.pending:,} queued, {left}")
        )
        items = (counted(totals.items, "item"), "bold")
        rows = [line(items, f"   {rates}   ", (troubles, "red" if failed else ""))]
        if progress.slowed_hosts:
            rows.append(line(("throttled  ", "dim"), (printable(", ".join(progress.slowed_hosts)), "yellow")))
        rows += [Text(sentence, "yellow") for sentence in _sentences(progress)]
        rows.append(line(("latest  ", "dim"), printable(progress.latest_item)))
        if self._live is None:
            self._live = Live(
                console=self.console, auto_refresh=False, transient=True, redirect_stdout=sys.stdout.isatty()
            )
            self._live.start()
            self._live.console.show_cursor(True)  # a second Ctrl-C leaves no time to bring it back
        # The cursor rests on an empty line, where the echo of Ctrl-C cannot wrap and shift the block.
        self._live.update(Group(top, *rows, ""), refresh=True)

    def stop(self) -> None:
        if self._live is not None:
            self._live.stop()
