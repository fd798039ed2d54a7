"""python -m benchmarks [NAME...] prints Markdown tables."""

import argparse
import platform
import resource
import tempfile
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.chart import chart
from benchmarks.processes import HERE, PEERS, measure, program
from benchmarks.server import serving
from benchmarks.workloads import FEATURES, HEADLINE


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def fastest_peer(results):
    return min(
        (crawler for crawler in results if crawler in PEERS),
        key=lambda c: results[c].cpu_per_page,
        default=None,
    )


def headline(bench, workloads):
    heading(
        "workload", "crawler", "CPU s", "wall s", "peak MB", "start-up CPU s", "CPU ms a page", "pages a second",
        "pages per CPU-second, against the fastest peer",
    )  # fmt: skip
    rates, notes = {}, []
    for workload in workloads:
        results = bench.run(workload)
        peer = results.get(fastest_peer(results), results["bombyx"])
        for number, (crawler, result) in enumerate(results.items()):
            usage = result.usage
            row(
                f"{workload.title}, {result.pages:,} pages" * (number == 0), crawler, f"{usage.cpu:.2f}",
                f"{usage.wall:.2f}", f"{usage.megabytes:.0f}", f"{result.startup.cpu:.2f}",
                f"{1000 * result.cpu_per_page:.3f}", f"{result.pages_per_second:,.0f}",
                f"{peer.cpu_per_page / result.cpu_per_page:.1f}",
            )  # fmt: skip
        rates[workload.title] = {
            name: 1 / result.cpu_per_page for name, result in results.items() if ":" not in name
        }
        if "bombyx: no job" in results:
            named, bare, floor = (
                results[name].cpu_per_page for name in ("bombyx", "bombyx: no job", "floor")
            )
            coordinator = results["bombyx: 2 workers"].coordinator_per_page
            notes.append(
                f"\n{workload.title}: Bombyx takes {named / floor:.2f} times the floor's CPU. A named job takes "
                f"{named / bare:.2f} times the CPU of none. With workers, the coordinator takes "
                f"{1e6 * coordinator:.0f} µs a page."
            )
    print(*notes)
    return rates


def features(bench, workloads):
    heading("feature", "Bombyx, CPU ms", "peak MB", "fastest peer that has it", "its CPU ms", "ratio")
    for workload in workloads:
        results = bench.run(workload)
        ours, peer = results["bombyx"], fastest_peer(results)
        cells = [workload.title, f"{1000 * ours.cpu_per_page:.3f}", f"{ours.usage.megabytes:.0f}"]
        if peer:
            theirs = results[peer].cpu_per_page
            row(*cells, peer, f"{1000 * theirs:.3f}", f"{theirs / ours.cpu_per_page:.1f}")
        elif "bombyx: 2 workers" in results:
            speed_up = ours.usage.wall / results["bombyx: 2 workers"].usage.wall
            row(*cells, "(Bombyx with 2 workers, by wall time)", "", f"{speed_up:.2f}")
        else:
            row(*cells, "not compared", "", "")


def growth(bench):
    heading(
        "pages in the job",
        "wall µs a page",
        "CPU µs a page",
        "peak MB",
        "wall time a page, against the first",
    )
    workload, first = HEADLINE["tiny"], None
    startup = bench.once(workload, "bombyx", [f"{bench.server.url}/tree/1/1.html"])[0]
    for digits in (6, 7):
        usage, output = bench.once(workload, "bombyx", [f"{bench.server.url}/tree/{digits}/1.html"])
        pages = output.read_bytes().count(b"\n")
        assert pages == int("1" * digits)
        wall, cpu = (usage.wall - startup.wall) / pages, (usage.cpu - startup.cpu) / pages
        first = first or wall
        row(
            f"{pages:,}",
            f"{1e6 * wall:.0f}",
            f"{1e6 * cpu:.0f}",
            f"{usage.megabytes:.0f}",
            f"{wall / first:.2f}",
        )


def memory(bench):
    heading("URLs queued", "hosts", "peak MB", "wall s")
    for hosts in (1, 100_000):
        urls = round(5_000_000 * bench.scale)
        usage = measure(
            [program("bombyx"), HERE / "crawlers/backlog.py", bench.server.url, urls, hosts], bench.scratch()
        )
        row(f"{urls:,}", f"{hosts:,}", f"{usage.megabytes:.0f}", f"{usage.wall:.0f}")


def startup(bench):
    heading("command", "Bombyx, wall ms", "Scrapy, wall ms", "ratio")
    for title in ("NAME --help", "import NAME", "from NAME import Spider, Request"):
        times = []
        for name in ("bombyx", "scrapy"):
            is_command = title.endswith("--help")
            command = (
                [program(name, name), "--help"]
                if is_command
                else [program(name), "-c", title.replace("NAME", name)]
            )
            times.append(min(measure(command, bench.scratch()).wall for _ in range(10)))
        row(f"`{title}`", *(f"{1000 * time:.0f}" for time in times), f"{times[0] / times[1]:.2f}")


def main():
    others = {"growth": growth, "memory": memory, "startup": startup}
    known = [*HEADLINE, *FEATURES, *others]
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"from {', '.join(known)}; all by default")
    parser.add_argument("--scale", type=float, default=1, help="multiply the generated sites' sizes")
    parser.add_argument("--seed", type=int, default=1, help="for the generated sites")
    parser.add_argument("--repeats", type=int, default=5, help="runs of Bombyx and the floor")
    parser.add_argument(
        "--no-peers", action="store_true", help="leave the peers out; ratios are then against Bombyx"
    )
    parser.add_argument("--chart", type=Path, help="write the chart here, as SVG")
    options = parser.parse_args()
    if unknown := set(options.names) - set(known):
        parser.error(f"no such benchmark: {', '.join(unknown)}")
    names = options.names or known

    def chosen(workloads):
        picked = [workload for name, workload in workloads.items() if name in names]
        return [workload.without_peers() if options.no_peers else workload for workload in picked]

    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 16_384), hard))
    print(
        f"Python {platform.python_version()} on {platform.system()} {platform.machine()}; {', '.join(PEERS.values())}"
    )
    (HERE / ".work").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=HERE / ".work") as folder, serving(Path(folder)) as server:
        bench = Bench(Path(folder), server, options.scale, options.seed, options.repeats)
        if chosen(HEADLINE):
            rates = headline(bench, chosen(HEADLINE))
            if options.chart:
                options.chart.write_text(chart(rates))
        if chosen(FEATURES):
            features(bench, chosen(FEATURES))
        for name in filter(names.__contains__, others):
            others[name](bench)


main()
