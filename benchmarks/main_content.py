"""python -m benchmarks.main_content --data FOLDER scores and times `markdown(main=True)` beside trafilatura.

Each extractor has an environment and a process of its own, and is timed from a page's bytes to its Markdown.
"""

import argparse
import json
import re
import sys
import tempfile
from pathlib import Path
from statistics import fmean

from benchmarks import wcxb
from benchmarks.processes import measure, program

BATCH = 100
"""The extractors take turns by this many pages, so that a change in the machine's load meets both."""

_EXTRACTORS = {
    "Bombyx": """
from bombyx import HtmlResponse
def extract(url, body):
    return HtmlResponse(url, 200, {"Content-Type": "text/html; charset=utf-8"}, body).markdown(main=True)
""",
    "trafilatura": """
import trafilatura
def extract(url, body):
    return trafilatura.extract(body.decode(errors="replace"), output_format="markdown") or ""
""",
}
_TIMED = """
import gzip, json, time
pages = [(url, gzip.open(path).read()) for url, path in json.load(open("pages.json"))]
extract(*pages[0])  # imports and tables are start-up, not the cost of a page
began = time.process_time()
texts = [extract(*page) for page in pages]
print(json.dumps([time.process_time() - began, texts]))
"""
_TARGET = r"\((?:<[^>]*>|(?:\\.|[^()\\]|\([^()]*\))*)\)"
_NOT_TEXT = re.compile(rf"!\[(?:\\.|[^\]\\])*\]{_TARGET}|(?<=[^\\]\]){_TARGET}|\\(?=_)")
"""Images, the targets of links, and the escapes that would split a word."""


def run(pages, pythons):
    """For each extractor, its CPU seconds and its scores on each page."""
    seconds, scores = dict.fromkeys(pythons, 0.0), {name: {} for name in pythons}
    with tempfile.TemporaryDirectory() as folder:
        for start in range(0, len(pages), BATCH):
            batch = pages[start : start + BATCH]
            listed = [(page.url, str(page.path.resolve())) for page in batch]
            Path(folder, "pages.json").write_text(json.dumps(listed))
            for name, python in pythons.items():
                cpu, texts = json.loads(measure([python, "-c", _EXTRACTORS[name] + _TIMED], folder).printed)
                seconds[name] += cpu
                for page, text in zip(batch, texts, strict=True):
                    scores[name][page] = wcxb.score(_NOT_TEXT.sub("", text), page.main_text)
    return seconds, scores


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.main_content", epilog=wcxb.CREDIT)
    parser.add_argument("--data", type=Path, required=True, help=wcxb.DATA_HELP)
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take only every Nth page")
    parser.add_argument("--no-peers", action="store_true", help="leave trafilatura out")
    options = parser.parse_args()
    pages = wcxb.pages(options.data)[:: options.every]
    pythons = {"Bombyx": sys.executable} | (
        {} if options.no_peers else {"trafilatura": program("trafilatura")}
    )
    seconds, scores = run(pages, pythons)

    parts = {
        "all": pages,
        "fitted on": [page for page in pages if not page.set_aside],
        "set aside": [page for page in pages if page.set_aside],
    }
    for kind in sorted({page.kind for page in pages}):
        parts[kind] = [page for page in pages if page.kind == kind]
    print("| pages | count | " + " | ".join(f"{name} F1 | precision | recall" for name in pythons) + " |")
    print("|---|---" + "|---" * 3 * len(pythons) + "|")
    for label, part in parts.items():
        means = [fmean(scores[name][page][i] for page in part) for name in pythons for i in (2, 0, 1) if part]
        print(f"| {label} | {len(part)} | " + " | ".join(f"{mean:.3f}" for mean in means) + " |")
    print()
    for name, cpu in seconds.items():
        print(
            f"{name}: {cpu / len(pages) * 1000:.1f} ms of CPU a page, {cpu / seconds['Bombyx']:.1f} times Bombyx"
        )
    print(wcxb.CREDIT)


if __name__ == "__main__":
    main()
