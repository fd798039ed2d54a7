"""python -m benchmarks.nightly [shop] [keys]: what `key`, `history` and PostgreSQL cost."""

import argparse
import json
import shutil
import statistics
import subprocess
import tempfile
from pathlib import Path

import psycopg

from benchmarks import sites
from benchmarks.processes import HERE, measure, program
from benchmarks.server import serving
from tests.postgres_server import PASSWORD, postgres

CRAWLERS = HERE / "crawlers"


def database(port: int):
    return f"postgresql://bombyx:{PASSWORD}@127.0.0.1:{port}/postgres"


def shop(folder: Path, server, port: int, pages: int, repeats: int):
    """Whole processes, start-up included, taken in turn. The database server's own CPU is not counted."""
    sites.make(server.root / "shop", "shop", pages, 1, f"{server.url}/shop")
    subprocess.run([program("scrapy", "pip"), "install", "--quiet", "psycopg[binary]"], check=True)
    run = [program("bombyx", "bombyx"), "run", f"{CRAWLERS}/with_bombyx.py:Bench"]
    url = database(port)
    nightly = [*run, "--key=id", "--history=history", "--changes=changes.jsonl", f"-o{url}?table=bombyx"]
    commands = {
        "Bombyx, JSON Lines": run,
        "Bombyx, PostgreSQL, key and history: first night": nightly,
        "Bombyx, PostgreSQL, key and history: second night": nightly,
        "Scrapy, batched psycopg pipeline": [program("scrapy"), CRAWLERS / "with_scrapy_postgres.py"],
    }
    seconds = {title: [] for title in commands}
    env = {"BENCHMARK_TASK": f"shop out.jsonl 32 {server.url}/shop/0.html", "DATABASE": url}
    with psycopg.connect(url, autocommit=True) as db:
        for turn in range(repeats):
            shutil.rmtree(scratch := folder / "run", ignore_errors=True)
            scratch.mkdir()
            db.execute("DROP TABLE IF EXISTS bombyx")
            for title, command in list(commands.items())[: 3 if turn else 4]:
                seconds[title].append(measure(command, scratch, **env).cpu)
        expected = sorted(
            tuple(json.loads(line).values()) for line in (scratch / "out.jsonl").read_bytes().splitlines()
        )
        for table in ("bombyx", "scrapy"):
            if sorted(db.execute(f"SELECT id, name, price, tags FROM {table}")) != expected:
                raise SystemExit(f"the table {table} differs from the JSON Lines file")
    medians = {title: statistics.median(each) for title, each in seconds.items()}
    plain, *_, scrapy = medians.values()
    print(f"\n| shop, {pages:,} pages | CPU s | times JSON Lines | share of Scrapy's |\n|---|---|---|---|")
    for title, cpu in medians.items():
        print(f"| {title} | {cpu:.2f} | {cpu / plain:.2f} | {cpu / scrapy:.3f} |")


def keys(folder: Path, server, port: int, most: int):
    """Into PostgreSQL. Keys come in no order, which is the worst case for the indexes."""
    print("\n| keys | night | CPU s | wall s | peak MB | history MB |\n|---|---|---|---|---|---|")
    for count in (most // 10, most):
        (scratch := folder / f"keys-{count}").mkdir()
        for night, expected in enumerate([(count, 0, 0), (0, count // 100, count // 100)]):
            command = [program("bombyx", "bombyx"), "run", CRAWLERS / "many_keys.py", "--report=report.json"]
            command += [f"-asite={server.url}", f"-akeys={count}", f"-anight={night}"]
            command += [f"-o{database(port)}?table=keys_{count}"]
            usage = measure([*command, "--key=sku", "--history=history", "--changes=/dev/null"], scratch)
            report = json.loads((scratch / "report.json").read_bytes())
            if (report["new"], report["changed"], report["gone"]) != expected:
                raise SystemExit(f"wrong changes: {report}")
            size = (scratch / "history").stat().st_size / 2**20
            print(
                f"| {count:,} | {night + 1} | {usage.cpu:.1f} | {usage.wall:.0f} | {usage.megabytes:.0f} | "
                f"{size:.0f} |",
                flush=True,
            )


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.nightly")
    parser.add_argument("names", nargs="*", metavar="NAME", help="shop or keys; both by default")
    parser.add_argument("--pages", type=int, default=4000)
    parser.add_argument("--keys", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=5, help="runs of Bombyx on the shop")
    options = parser.parse_args()
    (HERE / ".work").mkdir(exist_ok=True)
    subprocess.run([program("bombyx", "pip"), "install", "--quiet", "psycopg[binary]"], check=True)
    with (
        tempfile.TemporaryDirectory(dir=HERE / ".work") as folder,
        serving(Path(folder)) as server,
        postgres() as port,
    ):
        if "shop" in options.names or not options.names:
            shop(Path(folder), server, port, options.pages, options.repeats)
        if "keys" in options.names or not options.names:
            keys(Path(folder), server, port, options.keys)


main()
