"""python -m benchmarks.rendering [speed] [memory] [kills] prints Markdown."""

import argparse
import os
import random
import re
import signal
import statistics
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from benchmarks.processes import HERE, measure, program
from benchmarks.rendering import app
from benchmarks.server import serving
from bombyx.browser.program import find

SCRIPTS = Path(__file__).parent
CRAWLERS = {
    "Bombyx, `wait_for`": ("bombyx", "with_bombyx.py", "wait_for"),
    "Bombyx, `render=True`": ("bombyx", "with_bombyx.py", "plain"),
    "scrapy-playwright": ("scrapy-playwright", "with_scrapy.py"),
    "Crawlee's `PlaywrightCrawler`": ("crawlee-playwright", "with_crawlee.py"),
}


def command(name, url, pages, output):
    environment, script, *arguments = CRAWLERS[name]
    return [program(environment), SCRIPTS / script, url, str(pages), output, *arguments]


def speed(folder, url, options):
    """Whole processes, in turns, so that a drift in the machine's speed falls on all alike."""
    names = [name for name in CRAWLERS if name.startswith("Bombyx") or not options.no_peers]
    walls = {name: [] for name in names}
    for _ in range(options.repeats):
        for name in names:
            (output := folder / "speed.jsonl").unlink(missing_ok=True)
            walls[name].append(measure(command(name, url, options.pages, output), folder).wall)
            app.check(output, options.pages)
    peer = statistics.median(walls.get("scrapy-playwright", walls[names[0]]))
    print(f"\n| {options.pages} pages, 4 tabs | seconds, median | range | times as fast |\n|---|--:|--:|--:|")
    for name, times in walls.items():
        median = statistics.median(times)
        print(f"| {name} | {median:.1f} | {min(times):.1f} to {max(times):.1f} | {peer / median:.2f} |")


def family(pid):
    """This process and all below it."""
    yield pid
    with suppress(OSError):
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in children.read_text().split():
                yield from family(int(child))


def read(pid, name):
    with suppress(OSError):
        return Path(f"/proc/{pid}/{name}").read_text()
    return ""


def start(folder, url, pages, *job):
    (progress := folder / "progress").write_text("")
    arguments = [*command("Bombyx, `render=True`", url, pages, folder / "rows.jsonl"), *job]
    environment = os.environ | {"BENCHMARK_PROGRESS": str(progress)}
    with (folder / "log").open("w") as log:
        crawl = subprocess.Popen(arguments, cwd=folder, env=environment, stderr=log)
    return crawl, lambda: progress.stat().st_size


def memory(folder, url, options):
    """The proportional set size of Python and all of Chromium. It rises and falls as tabs are replaced."""
    pages, samples = options.long, []
    crawl, done = start(folder, url, pages)
    while crawl.poll() is None:
        sizes = [re.search(r"^Pss: +(\d+)", read(pid, "smaps_rollup"), re.M) for pid in family(crawl.pid)]
        samples.append((done(), sum(int(size[1]) for size in sizes if size) / 1024))
        time.sleep(0.25)
    app.check(folder / "rows.jsonl", pages)
    print("\n| pages | MB, mean of the last 200 pages | MB, peak so far |\n|--:|--:|--:|")
    for end in (200, pages):
        mean = statistics.mean(size for count, size in samples if end - 200 < count < end)
        print(f"| {end:,} | {mean:.0f} | {max(size for count, size in samples if count < end):.0f} |")


def kills(folder, url, options):
    """SIGKILL at random moments: the crawl, which is then run again, Chromium, or one of its renderers."""
    rng, killed = random.Random(options.seed), {"the crawl": 0, "Chromium": 0, "a renderer": 0}
    crawl, done = start(folder, url, options.pages, "kills.job")
    while True:
        # The gaps are in pages, so that a slow machine gets as many kills as a fast one.
        due = done() + rng.choice([0, 1, 4, 12])
        while done() < due and crawl.poll() is None:
            time.sleep(0.01)
        with suppress(subprocess.TimeoutExpired):
            crawl.wait(rng.uniform(0, 0.5))
            break
        commands = {pid: read(pid, "cmdline") for pid in family(crawl.pid)}
        own = {
            pid: line
            for pid, line in commands.items()
            if "debugging-pipe" in line and not line.startswith("/bin/sh")
        }
        victims = {
            "the crawl": [crawl.pid],
            "Chromium": [pid for pid, line in own.items() if "--type=" not in line],
            "a renderer": [pid for pid, line in commands.items() if "--type=renderer" in line],
        }
        kind = rng.choice([kind for kind, pids in victims.items() if pids])
        with suppress(ProcessLookupError):
            os.kill(rng.choice(victims[kind]), signal.SIGKILL)
            killed[kind] += 1
        if kind == "the crawl":
            crawl.wait()
            crawl, done = start(folder, url, options.pages, "kills.job")
    if crawl.returncode:
        raise SystemExit(
            f"the crawl exited with {crawl.returncode} after {killed}:\n{(folder / 'log').read_text()}"
        )
    app.check(folder / "rows.jsonl", options.pages)
    counts = ", ".join(f"{kind} {count} times" for kind, count in killed.items())
    print(f"\nEvery row of {options.pages} pages came once, after killing {counts}.")


def main():
    parts = {part.__name__: part for part in (speed, memory, kills)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.rendering")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"from {', '.join(parts)}; all by default")
    parser.add_argument("--pages", type=int, default=300, help="for speed and kills")
    parser.add_argument("--long", type=int, default=2000, help="pages for memory")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each crawler")
    parser.add_argument("--seed", type=int, default=1, help="for the kills")
    parser.add_argument("--no-peers", action="store_true", help="leave the peers out")
    options = parser.parse_args()
    if unknown := set(options.names) - set(parts):
        parser.error(f"no such benchmark: {', '.join(unknown)}")
    os.environ["BOMBYX_BROWSER"] = browser = find()
    print(
        subprocess.run([browser, "--version"], capture_output=True, text=True).stdout.strip(),
        f"({Path(browser).name})",
    )
    (HERE / ".work").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=HERE / ".work") as name, serving(folder := Path(name)) as server:
        app.write(server.root / "app", max(options.pages, options.long))
        for part in options.names or parts:
            (folder / "rows.jsonl").unlink(missing_ok=True)
            parts[part](folder, f"{server.url}/app", options)


main()
