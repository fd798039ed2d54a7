"""python -m benchmarks [NAME...] prints Markdown tables."""

import argparse
import platform
import resource
import tempfile
from dataclasses import replace
from pathlib import Path

from benchmarks import tables, wcxb
from benchmarks.bench import Bench
from benchmarks.chart import chart
from benchmarks.processes import HERE, PEERS
from benchmarks.server import serving
from benchmarks.workloads import FEATURES, HEADLINE


def main():
    others = {
        table.__name__: table
        for table in (
            tables.adapter,
            tables.defaults,
            tables.export,
            tables.scaling,
            tables.dask,
            tables.growth,
            tables.memory,
            tables.startup,
        )
    }
    known = [*HEADLINE, *FEATURES, *others]
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"from {', '.join(known)}; all by default")
    parser.add_argument("--scale", type=float, default=1, help="multiply the generated sites' sizes")
    parser.add_argument("--seed", type=int, default=1, help="for the generated sites")
    parser.add_argument("--repeats", type=int, default=5, help="runs of Bombyx and the floor")
    parser.add_argument(
        "--no-peers", action="store_true", help="leave the peers out; ratios are then against Bombyx"
    )
    parser.add_argument("--profile", action="store_true", help="also show where the time goes; needs perf")
    parser.add_argument(
        "--baseline", type=Path, help="a checkout of another version, to run in turn with this one"
    )
    parser.add_argument("--data", type=Path, help=f"for `real`: {wcxb.DATA_HELP}")
    parser.add_argument("--chart", type=Path, help="write the chart here, as SVG")
    options = parser.parse_args()
    if unknown := set(options.names) - set(known):
        parser.error(f"no such benchmark: {', '.join(unknown)}")
    if "real" in options.names and options.data is None:
        parser.error(f"real needs --data: {wcxb.DATA_HELP}")
    names = options.names or [name for name in known if name != "real" or options.data]

    def chosen(workloads):
        picked = [workload for name, workload in workloads.items() if name in names]
        if options.baseline and options.no_peers:
            return [replace(workload, others=()) for workload in picked]
        return [workload.without_peers() if options.no_peers else workload for workload in picked]

    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 16_384), hard))
    print(
        f"Python {platform.python_version()} on {platform.system()} {platform.machine()}; {', '.join(PEERS.values())}"
    )
    (HERE / ".work").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=HERE / ".work") as folder, serving(Path(folder)) as server:
        bench = Bench(Path(folder), server, options.scale, options.seed, options.repeats, options.baseline)
        if options.data and {"real", "adapter"} & set(names):
            bench.add_real_pages(options.data)
            print(wcxb.CREDIT)
        if chosen(HEADLINE):
            results = tables.headline(bench, chosen(HEADLINE))
            if options.chart:
                options.chart.write_text(chart(results))
            if options.profile:
                tables.profile(bench, results)
        if chosen(FEATURES):
            tables.features(bench, chosen(FEATURES))
        for name in filter(names.__contains__, others):
            others[name](bench)


main()
