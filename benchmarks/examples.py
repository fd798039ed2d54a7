"""How many of a site's values three examples give, on the camera sites of SWDE.

    python -m benchmarks.examples --data FOLDER

FOLDER holds `camera/` and `groundtruth/camera/`, as swde/sourceCode/sourceCode does in github.com/woailaosang/swde.
SWDE, the Structured Web Data Extraction set, is by Qiang Hao, Rui Cai, Yanwei Pang and Lei Zhang. Its pages are
served on loopback, and nothing else is fetched.

For each site and draw, a CSV lists every page, with the first labelled model, price and manufacturer filled in for
three pages picked at random. `bombyx inspect --examples` gives a command, which is run as it stands. A value on any
other page is right if it equals one of that page's labels, white space aside. Where Bombyx asks for another example,
that is counted and it gets none, unless `--answer` is given.
"""

import argparse
import csv
import html
import json
import random
import re
import shlex
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote

NAMES = ("model", "price", "manufacturer")
Labels = dict[str, dict[str, list[str]]]


class _Pages(SimpleHTTPRequestHandler):
    extensions_map = {".htm": "text/html; charset=utf-8"}

    def log_message(self, *_: object) -> None:
        pass


def labels_of(data: Path, site: Path, base: str) -> Labels:
    """For each page's URL, the values that count as right for each name."""
    found: Labels = {}
    for name in NAMES:
        path = data / "groundtruth" / "camera" / f"{site.name.partition('(')[0]}-{name}.txt"
        for line in path.read_text("utf-8-sig").splitlines()[2:]:
            page, _, *values = line.split("\t")
            url = f"{base}/{quote(site.name)}/{page}.htm"
            found.setdefault(url, {})[name] = [html.unescape(value) for value in values if value != "<NULL>"]
    return found


def _bombyx(folder: str, *arguments: str) -> str:
    done = subprocess.run(
        [sys.executable, "-m", "bombyx", *arguments], cwd=folder, capture_output=True, text=True
    )
    return done.stdout or sys.exit(done.stderr)


def taught(labels: Labels, examples: list[str], folder: str) -> dict:
    with Path(folder, "examples.csv").open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        table.writerow(["url", *NAMES])
        table.writerows([url, *(next(iter(labels[url][name]), "") for name in NAMES)] for url in examples)
        table.writerows([url] for url in labels if url not in examples)
    return json.loads(_bombyx(folder, "inspect", "--examples", "examples.csv", "--json"))


def asked_for(lesson: dict) -> list[str]:
    return list(dict.fromkeys(re.findall(r"differ on (\S+htm)", " ".join(lesson["problems"]))))


def draw(labels: Labels, seed: int, answers: int, verbose: bool) -> Counter[str]:
    examples = random.Random(seed).sample(sorted(labels), 3)
    with tempfile.TemporaryDirectory() as folder:
        lesson = taught(labels, examples, folder)
        counts = Counter(asked=bool(asked_for(lesson)))
        for _ in range(answers):
            if asked := asked_for(lesson):
                lesson = taught(labels, examples := [*examples, *asked], folder)
        lines = _bombyx(folder, *shlex.split(lesson["command"])[1:]).split("\n")
    rows = {row["url"]: row for row in map(json.loads, filter(None, lines))}
    for name in NAMES:
        outcomes = Counter[str]()
        for url in labels.keys() - examples:
            if wanted := {"".join(value.split()) for value in labels[url][name]}:
                got = "".join(str(rows.get(url, {}).get(name) or "").split())
                outcomes["right" if got in wanted else "wrong" if got else "empty"] += 1
        counts += outcomes
        if verbose:
            print(f"  draw {seed}: {dict(outcomes)} {lesson['fields'][name]['field']}")
    if verbose:
        print(*(f"    {problem}\n" for problem in lesson["problems"]), sep="", end="")
    return counts + Counter(examples=len(examples))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, required=True, metavar="FOLDER")
    parser.add_argument(
        "--draws", type=int, default=5, help="how many times to pick three examples for each site"
    )
    parser.add_argument("--seed", type=int, default=0, help="that of the first draw")
    parser.add_argument(
        "--answer", type=int, default=0, metavar="N", help="give the examples asked for, N times"
    )
    parser.add_argument("--verbose", action="store_true", help="show each selector with its score")
    given = parser.parse_args()
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(_Pages, directory=given.data / "camera"))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    results = {}
    for site in sorted((given.data / "camera").glob("camera-*")):
        labels = labels_of(given.data, site, f"http://127.0.0.1:{server.server_port}")
        seeds = range(given.seed, given.seed + given.draws)
        results[site.name] = sum(
            (draw(labels, seed, given.answer, given.verbose) for seed in seeds), Counter()
        )
    print(
        "| site | right | wrong | empty | draws that asked for another | examples a draw |\n"
        + "|---" * 6
        + "|"
    )
    for name, counts in [*results.items(), ("all values", sum(results.values(), Counter()))]:
        draws = given.draws * (1 if name in results else len(results))
        parts = [counts[outcome] for outcome in ("right", "wrong", "empty")]
        shares = " | ".join(f"{part / sum(parts):.1%}" for part in parts)
        print(f"| {name} | {shares} | {counts['asked']} of {draws} | {counts['examples'] / draws:.1f} |")


if __name__ == "__main__":
    main()
