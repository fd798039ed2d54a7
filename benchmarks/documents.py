"""python -m benchmarks.documents crawls R's manuals as PDF, and scores and times that beside markitdown.

It needs Debian's r-doc-pdf and r-doc-html. Bombyx's time is that of the whole crawl, with its child processes.
markitdown is given the files, and converts them all in one process.
"""

import argparse
import json
import re
import tempfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import fmean

from benchmarks.processes import measure, program

MANUALS = Path("/usr/share/R/doc/manual")

_MARKITDOWN = """
import json, sys
from markitdown import MarkItDown
reader = MarkItDown(enable_plugins=False)
print(json.dumps([reader.convert_local(path).markdown for path in sys.argv[1:]]))
"""


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


def triples(text):
    words = re.findall(r"\w+", text.lower())
    return set(zip(words, words[1:], words[2:], strict=False))


def main():
    from bombyx import parse_html

    parser = argparse.ArgumentParser(prog="python -m benchmarks.documents")
    parser.add_argument(
        "names", nargs="*", help="the manuals, such as R-intro; by default all that have a twin"
    )
    names = parser.parse_args().names or sorted(path.stem for path in MANUALS.glob("R-*.html"))
    if not names:
        parser.error(f"{MANUALS} has no manuals. Install r-doc-pdf and r-doc-html.")
    ours, theirs = program("documents", "bombyx"), program("markitdown")
    with (
        tempfile.TemporaryDirectory() as folder,
        ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=MANUALS)) as server,
    ):
        threading.Thread(target=server.serve_forever, daemon=True).start()
        urls = [f"http://127.0.0.1:{server.server_port}/{name}.pdf" for name in names]
        crawl = measure([ours, "scrape", *urls, "--markdown"], folder)
        server.shutdown()
        peer = measure([theirs, "-c", _MARKITDOWN, *(MANUALS / f"{name}.pdf" for name in names)], folder)
    by_url = {row["url"]: row["markdown"] for row in map(json.loads, crawl.printed.split("\n"))}
    print("| manual | Bombyx | markitdown |\n|---|---|---|")
    scores = []
    for name, url, other in zip(names, urls, json.loads(peer.printed), strict=True):
        wanted = triples(parse_html((MANUALS / f"{name}.html").read_text()).text_from("body"))
        scores.append([len(wanted & triples(text)) / len(wanted) for text in (by_url[url], other)])
        print(f"| {name} | {scores[-1][0]:.3f} | {scores[-1][1]:.3f} |")
    print("| mean | {:.3f} | {:.3f} |".format(*map(fmean, zip(*scores, strict=True))))
    print(f"| CPU seconds | {crawl.cpu:.2f} | {peer.cpu:.2f} ({peer.cpu / crawl.cpu:.1f} times) |")


if __name__ == "__main__":
    main()
