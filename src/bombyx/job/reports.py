"""The report, as it is drawn from a job."""

from bisect import bisect_left
from itertools import accumulate
from typing import Any

from msgspec.structs import asdict

from bombyx.config import RunConfig
from bombyx.job.failures import Failures
from bombyx.job.state import State, Totals
from bombyx.report import Report, counted


def too_many_failures(totals: Totals, config: RunConfig) -> bool:
    """Whether `max_failures` is exceeded. A share holds for the requests and for the items, each by themselves."""
    requests, items = totals.failed_requests, totals.failed_items
    if isinstance(config.max_failures, int):
        return requests + items > config.max_failures
    percent = float(config.max_failures.removesuffix("%"))
    return 100 * requests > percent * (totals.pages + requests) or 100 * items > percent * (
        totals.items + items
    )


def verdict(totals: Totals, config: RunConfig) -> list[str]:
    """What the totals have against calling the crawl ok."""
    failed = {"request": totals.failed_requests, "item": totals.failed_items}
    problems = [
        f"{counted(count, what)} failed"
        for what, count in failed.items()
        if count and too_many_failures(totals, config)
    ]
    if totals.items < (config.min_items or 0):
        problems.append(f"min_items is {config.min_items:,}, and the crawl has {totals.items:,}")
    # `http/paging/trail` adds these up. A list is short while it is being read, and where a limit has cut it.
    stated, listed = (int(totals.counters.get(name, 0)) for name in ("_stated_rows", "_listed_rows"))
    if listed < stated and config.min_items is None and config.max_depth is None and not totals.pending:
        problems.append(
            f"the site states {counted(stated, 'row')}, and {listed:,} came. To accept fewer, set --min-items"
        )
    # `scrape --product` adds these up. Its rows are there even for the pages that have no product.
    if (
        totals.counters.get("_not_products")
        and not totals.counters.get("_products")
        and config.min_items is None
    ):
        problems.append("no page has a product. To accept that, set --min-items")
    return problems


def percentiles(steps: dict[int, int]) -> dict[str, float]:
    """The seconds for "p50", "p90" and "p99", from how many answers fell in each step of time."""
    ordered = sorted(steps)
    below = list(accumulate(steps[step] for step in ordered))
    return {
        f"p{percent}": round(
            2 ** ((ordered[bisect_left(below, below[-1] * percent / 100)] + 0.5) / 8) / 1e6, 6
        )
        for percent in (50, 90, 99)
        if steps
    }


def report(state: State, failures: Failures, **more: Any) -> Report:
    """The job's report. `more` are the fields that only the present run knows."""
    totals = asdict(state.totals)
    totals["counters"] = state.totals.shown_counters()
    # A selector's place is None once it has matched. A second line of it is the likely cause.
    unmatched = {
        name: place.partition("\n") for name, place in totals.pop("selectors").items() if place is not None
    }
    return Report(
        ok=not state.problems,
        reason=state.reason,
        finished=state.finished,
        problems=state.problems,
        missing_count=totals.pop("missing"),
        failures=failures.listed(missing=False),
        missing=failures.listed(missing=True),
        failure_groups=failures.groups(),
        unmatched_selectors={name: place for name, (place, _, _) in unmatched.items()},
        likely_causes={name: cause for name, (_, _, cause) in unmatched.items() if cause},
        latency=percentiles(totals.pop("latency")),
        **totals,
        **more,
    )
