"""A crawl's totals for Prometheus: served on a port of this machine, or written to a text file."""

import time
from collections.abc import Iterator
from pathlib import Path

from bombyx.base.errors import ConfigError
from bombyx.base.logs import log
from bombyx.job.reports import percentiles
from bombyx.job.state import State

try:
    import prometheus_client
    from prometheus_client.core import Metric
except ImportError:
    raise ConfigError("metrics needs prometheus_client. Install Bombyx with its 'metrics' extra.") from None

_WRITE_SECONDS = 5

_targets: dict[str, "_Target"] = {}
"""Those in use. Crawls that run side by side may share one, since every sample names its spider."""


def _samples(state: State) -> Iterator[tuple[str, str, dict[str, str], float]]:
    """Each sample's name, help, labels and value. It runs in the server's thread, so it reads copies."""
    totals = state.totals
    yield "pages_total", "Pages whose callback ran to its end.", {}, totals.pages
    yield "items_total", "Items that passed the pipelines.", {}, totals.items
    yield "dropped_items_total", "Items that were dropped.", {}, totals.dropped
    yield "retries_total", "Retries.", {}, totals.retries
    yield "response_bytes_total", "Bytes in the bodies of answers.", {}, totals.bytes
    yield "pending_requests", "Requests that are queued or in flight.", {}, totals.pending
    yield "missing_requests", "Dead links.", {}, totals.missing
    yield "failed_requests", "Requests that have failed.", {}, totals.failed_requests
    yield "failed_items", "Items that have failed.", {}, totals.failed_items
    yield "elapsed_seconds", "The time of all runs of the job.", {}, totals.elapsed
    for status, count in totals.statuses.copy().items():
        yield "responses_total", "Answers, by status.", {"status": str(status)}, count
    for reason, count in totals.skipped.copy().items():
        yield "skipped_requests", "Requests that were left out, by reason.", {"reason": reason}, count
    for name, count in totals.fields.copy().items():
        yield "filled_items_total", "Items that have a field filled.", {"field": name}, count
    for name, amount in totals.shown_counters().items():
        yield "counter", "What the spider has added up with count().", {"name": name}, amount
    for name, seconds in percentiles(totals.latency.copy()).items():
        yield "latency_seconds", "The time to an answer, by percentile.", {"percentile": name[1:]}, seconds
    if state.reason:
        yield "ok", "Whether the run ended ok.", {}, not state.problems
        yield "ended_timestamp_seconds", "When the run ended.", {}, time.time()


class _Target:
    """Owns one port or file, and the states of the crawls that report to it."""

    def __init__(self, where: str) -> None:
        self.states: list[State] = []
        self.running = 0
        self._registry = prometheus_client.CollectorRegistry()
        self._registry.register(self)
        self._path = self._server = None
        try:
            if where.isdecimal():
                self._server = prometheus_client.start_http_server(int(where), "127.0.0.1", self._registry)[0]
            else:
                self._path = Path(where).expanduser().absolute()
                self._path.parent.mkdir(parents=True, exist_ok=True)
                if self._path.exists() and not b"# HELP bombyx_".startswith(self._start()):
                    raise ConfigError(f"{where} exists, and holds something other than Bombyx's metrics.")
        except (OSError, OverflowError) as error:
            raise ConfigError(
                f"cannot use {where} for metrics: {getattr(error, 'strerror', error)}."
            ) from None

    def _start(self) -> bytes:
        assert self._path is not None
        with self._path.open("rb") as file:
            return file.read(14)

    def collect(self) -> list[Metric]:
        """What prometheus_client calls."""
        families: dict[str, Metric] = {}
        for state in self.states:
            for name, help, labels, value in _samples(state):
                kind = "counter" if name.endswith("_total") else "gauge"
                family = families.setdefault(
                    name, Metric(f"bombyx_{name.removesuffix('_total')}", help, kind)
                )
                family.add_sample(f"bombyx_{name}", {"spider": state.spider, **labels}, float(value))
        return list(families.values())

    def write(self) -> None:
        """Replace the file in one step, if this is a file."""
        try:
            if self._path is not None:
                prometheus_client.write_to_textfile(str(self._path), self._registry)
        except OSError as error:
            log.warning("the metrics could not be written", path=self._path, error=error.strerror)

    def close(self) -> None:
        """Stop serving, if this is a port."""
        if self._server is not None:
            self._server.shutdown()
            self._server.server_close()


class Metrics:
    """Owns one crawl's share in a port or file. `where` is the `metrics` setting, as text."""

    def __init__(self, where: str, state: State) -> None:
        self._where, self._written_at = where, time.monotonic()
        self._target = _targets[where] = _targets.get(where) or _Target(where)
        self._target.states.append(state)
        self._target.running += 1
        self._has_run = False

    def tick(self) -> None:
        """Call often while the crawl runs."""
        self._has_run = True
        if time.monotonic() - self._written_at >= _WRITE_SECONDS:
            self._written_at = time.monotonic()
            self._target.write()

    def close(self) -> None:
        """Write the last figures, unless the crawl never began."""
        if self._has_run:
            self._target.write()
        self._target.running -= 1
        if not self._target.running:
            _targets.pop(self._where).close()
