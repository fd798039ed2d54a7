"""Running one workload with each of its crawlers."""

import math
import re
import shutil
import statistics
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks import outputs, profiling, sites, wcxb
from benchmarks.processes import HERE, PEERS, Usage, measure, program
from benchmarks.server import HOSTS, MANUALS, Server
from benchmarks.workloads import BASELINE, HEADLINE, Workload

# silkworm-rs finds no text in the <body> of the Python manual's index.html. Bombyx leaves the <noscript> of its
# search.html out, which every other crawler keeps.
_KNOWN_DIFFERENCES = {(crawler, "python"): 1 for crawler in (*PEERS, "floor", "adapter", BASELINE)}
_KNOWN_DIFFERENCES["silkworm", "python"] = 2
# Parsers repair real pages in different ways, and only Bombyx leaves hidden text out and reads sloppy JSON-LD.
# Of 500 items, 27 differ for the floor, 51 for the peers on libxml2 and 139 for silkworm-rs.
_REAL_DIFFERENCES = {"floor": 0.08, "silkworm": 0.32} | dict.fromkeys(
    ("scrapy", "scrapling", "crawlee", "adapter", BASELINE), 0.13
)

_REFRESH = re.compile(rb"http-equiv\W*refresh", re.I)

_PRODUCTS = ["--each=article.product", "--field=id=@data-id", "--field=name=h3 a", "--field=price=.price"]
_PRODUCTS += ["--field=tags[]=.tag", "--follow=a[href]"]
_CELLS = [f"--field={name}=td:nth-child({n})" for n, name in enumerate(("id", "name", "left"), 1)]
_SCRAPE = {
    "shop": _PRODUCTS,
    "cached": [*_PRODUCTS, "--cache=cache"],
    "links": ["--each=a", "--field=link=@href"],
    "table": ["--each=tr:has(td)", *_CELLS],
}


@dataclass(frozen=True)
class Result:
    usage: Usage
    startup: Usage
    """The same command on a site of one empty page."""
    pages: int

    @property
    def cpu_per_page(self):
        return (self.usage.cpu - self.startup.cpu) / self.pages

    @property
    def pages_per_second(self):
        return self.pages / (self.usage.wall - self.startup.wall)

    @property
    def coordinator_per_page(self):
        return (float(self.usage.printed) - float(self.startup.printed)) / self.pages


class Bench:
    def __init__(self, folder: Path, server: Server, scale: float, seed: int, repeats: int, baseline=None):
        self.baseline: Path | None = baseline
        self.folder, self.server, self.scale, self.seed, self.repeats = folder, server, scale, seed, repeats

    def scratch(self) -> Path:
        shutil.rmtree(folder := self.folder / "run", ignore_errors=True)
        folder.mkdir()
        return folder

    def add_real_pages(self, data: Path) -> None:
        """Pages from all over WCXB's dev half. One with a refresh is left out: it could lead a crawler away."""
        bodies = [body for page in wcxb.pages(data) if not _REFRESH.search(body := page.body)]
        count = min(round(HEADLINE["real"].size * self.scale), len(bodies))
        (folder := self.server.root / "real").mkdir(parents=True)
        (folder / "one.html").write_text("<!doctype html><title>One</title>")
        for number in range(count):
            (folder / f"{number}.html").write_bytes(bodies[number * len(bodies) // count])

    def urls(self, workload: Workload, size: int, page: str) -> list[str]:
        server = self.server
        if workload.site == "real":
            files = (server.root / "real").glob("[0-9]*" if page == "0" else "one.html")
            return sorted(f"{server.url}/real/{file.name}" for file in files)
        if workload.site in MANUALS and page == "0":
            return [f"{server.url}/{workload.site}/index.html"]
        kind, size = ("tiny", 1) if workload.site in MANUALS else (workload.site, size)
        if not (server.root / (name := f"{kind}-{size}")).exists():
            sites.make(server.root / name, kind, size, self.seed, f"{server.url}/{name}")
        path = f"{name}/{page}." + {"api": "json", "sitemap": "xml"}.get(workload.task, "html")
        if workload.via == "slow":
            hosts = 1 if page != "0" else 50 if workload.at_defaults else HOSTS
            return [f"http://127.0.0.{n}:{server.slow}/slow/{path}" for n in range(1, hosts + 1)]
        return [
            f"https://127.0.0.1:{server.secure}/{path}"
            if workload.via == "secure"
            else f"{server.url}/{path}"
        ]

    def once(self, workload: Workload, crawler: str, urls: list[str], under=(), **more) -> tuple[Usage, Path]:
        name, _, way = crawler.partition(": ")
        script, output = (
            HERE / "crawlers" / f"with_{name.replace('dask', 'bombyx')}.py",
            f"out.{workload.output}",
        )
        command = [*under, program(name), script]
        if way == "run":
            command = [
                program(name, "bombyx"),
                "run",
                f"{script}:{'Mapped' if workload.task == 'sitemap' else 'Bench'}",
            ]
        elif way == "scrape":
            command = [program(name, "bombyx"), "scrape", *urls, *_SCRAPE[workload.task], "-o", output]
            command += ["--concurrency=32", "--concurrency-per-host=32", "--min-items=0"]
        concurrency = "0" if workload.at_defaults else "1000" if workload.via == "slow" else "32"
        task = " ".join([workload.task, output, concurrency, *urls])
        env = {"BENCHMARK_TASK": task, "WAY": way, **more}
        if way == "baseline":
            env["PYTHONPATH"] = str(self.baseline.absolute() / "src")
        if workload.via == "secure":
            env["SSL_CERT_FILE"] = str(self.folder / "ca.pem")
        folder = self.scratch()
        for _ in range(1 + workload.warmed):
            if workload.task != "resume":
                (folder / output).unlink(missing_ok=True)
            usage = measure(command, folder, **env)
        return usage, folder / output

    def profile(self, workload: Workload) -> Counter:
        """Bombyx's samples, less those of its start-up."""

        def samples(page):
            urls = self.urls(workload, round(workload.size * self.scale), page)
            output = self.once(workload, "bombyx", urls, under=("perf", *profiling.RECORD))[1]
            return profiling.samples(output.parent)

        return samples("0") - samples("one")

    def run(self, workload: Workload, repeats: int) -> dict[str, Result]:
        """Each crawler's median. Those that take seconds run `repeats` times, in turn; the peers run once."""
        size, crawlers = round(workload.size * self.scale), ("bombyx", *workload.others)
        crawlers += (BASELINE,) * bool(self.baseline)
        urls, empty = self.urls(workload, size, "0"), self.urls(workload, size, "one")
        runs = {crawler: [] for crawler in crawlers}
        startups = {crawler: [] for crawler in crawlers}
        expected = None
        for turn in range(repeats):
            for crawler in crawlers:
                if crawler not in PEERS or turn < 2:
                    startups[crawler].append(self.once(replace(workload, warmed=False), crawler, empty)[0])
                if crawler in PEERS and turn:
                    continue
                usage, output = self.once(workload, crawler, urls)
                runs[crawler].append(usage)
                found = outputs.digests(output)
                expected = found if expected is None else expected
                differing = (Counter(found) - Counter(expected)).total()
                allowed = _KNOWN_DIFFERENCES.get((crawler, workload.site), 0)
                if workload.site == "real":
                    allowed = math.ceil(
                        len(expected)
                        * _REAL_DIFFERENCES.get(crawler.replace("adapter: 2 workers", "adapter"), 0)
                    )
                if (
                    len(found) != len(expected)
                    or differing > allowed
                    or not (found or workload.task == "resume")
                ):
                    raise SystemExit(
                        f"{crawler} wrote {len(found)} items, not {len(expected)}; {differing} differ"
                    )
        if workload.task == "resume":  # it is all start-up
            startups = {crawler: [Usage(0, 0, 0, 0, "")] for crawler in crawlers}
        size = 1 if workload.site == "real" else size  # each page is a start URL
        pages = size * len(urls) or len(expected) if workload.per_page else 1
        return {
            crawler: Result(
                _median(runs[crawler]), min(startups[crawler], key=lambda usage: usage.cpu), pages
            )
            for crawler in crawlers
        }


def _median(runs: list[Usage]) -> Usage:
    cpu = statistics.median_low(usage.cpu for usage in runs)
    return next(usage for usage in runs if usage.cpu == cpu)
