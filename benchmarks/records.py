"""How often the best suggestion of `bombyx inspect` is right on real pages, and how long it takes.

    python -m benchmarks.records --data FOLDER

FOLDER is one half of WCXB, with `html/` and `ground-truth/` in it. WCXB, the Web Content eXtraction Benchmark, is
by Murrough Foley and under CC BY 4.0: github.com/Murrough-Foley/web-content-extraction-benchmark. Its listing,
collection and forum pages are parsed, and nothing is fetched.

A suggestion is right if it has three or more rows, and at least half of them share three words in a row with the
page's labelled main text. The finder's rules were tuned on two thirds of the `dev` half's sites. The other third,
picked by a hash of the host's name, is reported as "set aside".
"""

import argparse
import gzip
import json
import re
import shlex
import statistics
import time
import zlib
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from bombyx.cli import flags, inspection
from bombyx.cli.inspect import command
from bombyx.cli.main import scrape
from bombyx.cli.scrape import Scrape
from bombyx.cli.scrape_options import Options
from bombyx.testing import make_response, run_callback

KINDS = ("listing", "collection", "forum")


@dataclass
class Result:
    kind: str
    set_aside: bool
    seconds: float
    is_right: bool
    any_is_right: bool
    """Whether one of the suggestions that `inspect` gives is right."""
    commands: int
    differing: int
    """Commands that gave other rows than their suggestion's."""


def triples(text):
    words = re.findall(r"\w+", text.lower())
    return set(zip(words, words[1:], words[2:], strict=False))


def is_right(rows, labelled):
    def text(row):
        values = (value for cell in row.values() for value in (cell if isinstance(cell, list) else [cell]))
        return " ".join(value for value in values if isinstance(value, str) and not value.startswith("http"))

    return len(rows) >= 3 and 2 * sum(not labelled.isdisjoint(triples(text(row))) for row in rows) >= len(
        rows
    )


def rows_of(line, response):
    """What a printed command makes of the page, by way of the command's own parser."""
    arguments = flags.split(scrape.make_context("scrape", shlex.split(line)[2:]).params)[0]
    del arguments["auto"], arguments["like"]
    return run_callback(Scrape(**arguments).parse, response).items


def measure(truth, body, kind):
    url = truth.get("url") or "https://example.com/"

    def response():
        return make_response(body, url, response_headers={"Content-Type": "text/html; charset=utf-8"})

    start = time.process_time()
    rows = response().records()
    seconds = time.process_time() - start
    labelled = triples(truth["ground_truth"].get("main_content") or "")
    found = inspection.look_at(response(), None, {})
    shown = [*found.records, *found.tables, *found.in_scripts]
    lines = [command(found.options(suggestion, Options(url=[url])), {}) for suggestion in shown]
    differing = sum(rows_of(line, response()) != each.rows for line, each in zip(lines, shown, strict=True))
    site = urlsplit(truth.get("url") or "").hostname or url
    return Result(
        kind,
        zlib.crc32(site.encode()) % 3 == 0,
        seconds,
        is_right(found.best.rows if found.best else rows, labelled),
        any(is_right(suggestion.rows, labelled) for suggestion in shown),
        len(lines),
        differing,
    )


def results(folder):
    for path in sorted((folder / "ground-truth").glob("*.json")):
        truth = json.loads(path.read_bytes())
        kind = truth.get("_internal", {}).get("page_type")
        if (kind := kind.get("primary") if isinstance(kind, dict) else kind) in KINDS:
            yield measure(truth, gzip.decompress((folder / f"html/{path.stem}.html.gz").read_bytes()), kind)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, required=True, metavar="FOLDER", help="a half of WCXB")
    folder = parser.parse_args().data
    if not (found := list(results(folder))):
        parser.error(f"{folder} has no listing, collection or forum pages in ground-truth/")
    parts = {
        "all": found,
        "tuned on": [result for result in found if not result.set_aside],
        "set aside": [result for result in found if result.set_aside],
        **{kind: [result for result in found if result.kind == kind] for kind in KINDS},
    }
    print(
        "| pages | count | best is right | some suggestion is right | median CPU | most CPU |\n"
        + "|---" * 6
        + "|"
    )
    for name, part in parts.items():
        if times := [1000 * result.seconds for result in part]:
            best = statistics.fmean(result.is_right for result in part)
            some = statistics.fmean(result.any_is_right for result in part)
            cpu = f"{statistics.median(times):.0f} ms | {max(times):.0f} ms"
            print(f"| {name} | {len(part)} | {best:.1%} | {some:.1%} | {cpu} |")
    commands, differing = sum(each.commands for each in found), sum(each.differing for each in found)
    print(f"\nOf {commands:,} printed commands, {differing} gave other rows than were shown.")
    print("Pages and labels: WCXB, by Murrough Foley, CC BY 4.0.")
    raise SystemExit(bool(differing))


if __name__ == "__main__":
    main()
