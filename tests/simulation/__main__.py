"""`python -m simulation FIRST END`: a healthy day and a bad one for each seed, and what the checks cost."""

import contextlib
import logging
import sys
import tempfile
import time
from collections import Counter

from simulation.days import Day
from simulation.judging import added_requests, faults, losses


def main(first, end):
    counts, found, began = Counter(), 0, time.process_time()
    for seed in range(first, end):
        for is_bad in (False, True):
            try:
                day = Day(seed, is_bad).run()
            except Exception as error:
                error.add_note(f"seed {seed}, {'bad' if is_bad else 'healthy'}")
                raise
            counts["healthy days: not ok"] += not (is_bad or day.reports[0].ok)
            for fault in faults(day)[:1]:
                found += 1
                print(f"seed {seed}, {'bad' if is_bad else 'healthy'}: {fault}", flush=True)
        lost = losses(day)
        counts["bad days: ok in one run, or after kills"] += day.reports[0].ok
        counts["bad days: not ok even after a resume"] += not day.reports[-1].ok
        counts["bad days: ok with a row lost"] += bool(lost)
        counts["bad days: ok with a row lost, but for one-time links"] += bool(
            set(lost.values()) - {"used up"}
        )
        counts["rows: lost"] += len(day.shop.rows - set(day.names)) if lost else 0
        counts["rows: all"] += len(day.shop.rows)
        counts.update(f"bad days: a row lost as {why!r}" for why in set(lost.values()))
    print(f"{120 * (end - first) / (time.process_time() - began):,.0f} crawls a minute of CPU")
    for what, count in sorted(counts.items()):
        print(f"{count:9,}  {what}")
    for name, shares in (("any shares of blanks", None), ("1% dead links", {"dead": 0.01})):
        added = sorted(added_requests(seed, shares) for seed in range(first, min(first + 40, end)))
        print(f"2,000 pages, {name}: the checks add {added[len(added) // 2]:.1%}, at most {added[-1]:.1%}")
    return found > 0


logging.disable()
with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
    sys.exit(main(*map(int, sys.argv[1:])))
