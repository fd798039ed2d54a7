"""Each table of docs/benchmarks.md: what is run for it, and how it is printed."""

import os
import socket
import subprocess
from contextlib import ExitStack
from dataclasses import replace

from benchmarks import profiling
from benchmarks.processes import HERE, PEERS, measure, program
from benchmarks.workloads import (
    AT_DEFAULTS,
    FEATURES,
    HEADLINE,
    INTERFACES,
    ON_SCRAPY_SPIDERS,
    PARSE_BOUND,
    WORKERS,
)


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
    everything, notes = {}, []
    for workload in workloads:
        results = everything[workload] = bench.run(workload, bench.repeats)
        peer = results.get(fastest_peer(results), results["bombyx"])
        for number, (crawler, result) in enumerate(results.items()):
            usage = result.usage
            row(
                f"{workload.title}, {result.pages:,} pages" * (number == 0), crawler, f"{usage.cpu:.2f}",
                f"{usage.wall:.2f}", f"{usage.megabytes:.0f}", f"{result.startup.cpu:.2f}",
                f"{1000 * result.cpu_per_page:.3f}", f"{result.pages_per_second:,.0f}",
                f"{peer.cpu_per_page / result.cpu_per_page:.1f}",
            )  # fmt: skip
        if "bombyx: no job" in results:
            named, bare, floor = (
                results[name].cpu_per_page for name in ("bombyx", "bombyx: no job", "floor")
            )
            coordinator = results[WORKERS].coordinator_per_page
            notes.append(
                f"\n{workload.title}: Bombyx takes {named / floor:.2f} times the floor's CPU. A named job takes "
                f"{named / bare:.2f} times the CPU of none. With workers, the coordinator takes "
                f"{1e6 * coordinator:.0f} µs a page."
            )
    print(*notes)
    return everything


def defaults(bench):
    heading("50 hosts at 100 ms, at each one's defaults", "pages", "wall s", "against Scrapy")
    results = bench.run(AT_DEFAULTS, bench.repeats)
    for crawler, result in results.items():
        row(
            crawler,
            result.pages,
            f"{result.usage.wall:.1f}",
            f"{results['scrapy'].usage.wall / result.usage.wall:.1f}",
        )


def profile(bench, everything):
    libraries = [*profiling.LIBRARIES, "kernel"]
    heading("workload", *libraries, "libraries in all", "Python", "the floor takes")
    for workload, results in everything.items():
        ours = results["bombyx"]
        samples = bench.profile(workload)
        kernel = (ours.usage.kernel - ours.startup.kernel) / ours.pages
        parts = {
            name: (ours.cpu_per_page - kernel) * count / samples.total() for name, count in samples.items()
        }
        shares = [{**parts, "kernel": kernel}.get(name, 0) for name in libraries]
        seconds = [*shares, sum(shares), parts[profiling.PYTHON], results["floor"].cpu_per_page]
        row(workload.title, *(f"{1e6 * part:,.0f}" for part in seconds))


def features(bench, workloads):
    ways = [way.removeprefix("bombyx: ") for way in INTERFACES]
    heading(
        "feature", "size", "library", *ways, "peak MB", "fastest peer that has it", "its CPU ms",
        "against the library", "against the slowest",
    )  # fmt: skip
    for workload in workloads:
        usual = bench.run(workload, min(bench.repeats, 3))
        peer = fastest_peer(usual)
        others = tuple(crawler for crawler in workload.others if crawler not in PEERS or crawler == peer)
        large = replace(workload, title="", size=10 * workload.size, others=others)
        for sized, results in ((workload, usual), (large, bench.run(large, 1))):
            cpu = {crawler: 1000 * result.cpu_per_page for crawler, result in results.items()}
            ours = [cpu.get(crawler) for crawler in ("bombyx", *INTERFACES)]
            slowest = max(filter(None, ours))
            row(
                sized.title, f"{round(sized.size * bench.scale):,}", *map(_figure, ours),
                f"{results['bombyx'].usage.megabytes:.0f}", peer or "", _figure(cpu.get(peer)),
                *(f"{cpu[peer] / each:.1f}" if peer else "" for each in (ours[0], slowest)),
            )  # fmt: skip


def _figure(milliseconds):
    return "" if milliseconds is None else f"{milliseconds:,.{2 if milliseconds < 100 else 0}f}"


def scaling(bench):
    heading("workload", "CPU ms a page", "two workers against one process, by wall time")
    alone, together = bench.run(PARSE_BOUND, min(bench.repeats, 3)).values()
    row(
        PARSE_BOUND.title, _figure(1000 * alone.cpu_per_page), f"{alone.usage.wall / together.usage.wall:.2f}"
    )


def dask(bench):
    """The coordinator's CPU for each shop page, which bounds a cluster of any size."""
    heading("workers", "the coordinator's CPU µs a shop page", "its ceiling, pages a second")
    workload, size = HEADLINE["shop"], round(4000 * bench.scale)
    with ExitStack() as stack:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            address = f"tcp://127.0.0.1:{probe.getsockname()[1]}"
        local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        env = os.environ | {"BENCHMARK_TASK": "shop out.jsonl 32"}
        for role in (
            ["scheduler", "--port", address.rpartition(":")[2]],
            *[["worker", address, "--no-nanny"]] * 2,
        ):
            command = [program("dask", "dask"), *role, *local]
            process = stack.enter_context(subprocess.Popen(command, env=env, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
        for title, crawler, more in (
            ("2 child processes", WORKERS, {}),
            ("2 on Dask", "dask", {"CLUSTER": address}),
        ):
            empty, full = (
                min(
                    float(bench.once(workload, crawler, bench.urls(workload, size, page), **more)[0].printed)
                    for _ in range(3)
                )
                for page in ("one", "0")
            )
            row(title, f"{1e6 * (full - empty) / size:.0f}", f"{size / (full - empty):,.0f}")


def export(bench):
    """No peer has it. It is set beside the crawl that made the job."""
    formats = ("jsonl", "csv", "xml", "sqlite", "parquet", "xlsx")
    heading("rows", "the crawl, CPU µs a row", *(f"`.{name}`" for name in formats), "peak MB")
    workload = FEATURES["css"]
    for size in (round(workload.size * bench.scale), round(10 * workload.size * bench.scale)):
        crawl, output = bench.once(workload, "bombyx", bench.urls(workload, size, "0"))
        count, job = output.read_bytes().count(b"\n"), next(output.parent.glob("job-*"))
        runs = [
            measure([program("bombyx", "bombyx"), "export", job, "-o", f"export.{name}"], job.parent)
            for name in formats
        ]
        figures = (f"{1e6 * usage.cpu / count:.1f}" for usage in (crawl, *runs))
        row(f"{count:,}", *figures, f"{max(usage.megabytes for usage in runs):.0f}")


def adapter(bench):
    heading(
        "unchanged Scrapy spider",
        "pages",
        "CPU ms a page on Bombyx",
        "on Scrapy",
        "ratio",
        "by wall time",
        "with 2 workers",
    )
    for workload in ON_SCRAPY_SPIDERS:
        if workload.site == "real" and not (bench.server.root / "real").exists():
            continue
        results = bench.run(workload, min(bench.repeats, 3))
        ours, _, theirs = (1000 * results[name].cpu_per_page for name in workload.others)
        one, two, scrapy = (results[name].pages_per_second for name in workload.others)
        ratios = (f"{ratio:.1f}" for ratio in (theirs / ours, one / scrapy, two / scrapy))
        row(workload.title, f"{results['scrapy'].pages:,}", _figure(ours), _figure(theirs), *ratios)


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
