"""python -m benchmarks.extraction --data FOLDER scores and times `product()`, and `article()` beside trafilatura.

An F1 counts a wrong value against precision and recall, and a missing one against recall alone.
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean, median

import turbohtml

from benchmarks import wcxb
from benchmarks.processes import measure, program
from bombyx import HtmlResponse

PRICES = Path(__file__).with_name("prices.json")
"""Model-labelled, by page: the price that it shows for its own product as it opens, bought once, or the lowest
of a range. Where it shows none, the price in its data. 0 is a free product, and null a page with no price."""
BATCH = 100
"""The readers take turns by this many pages, so that a change in the machine's load meets them all."""

_READERS = {
    "Bombyx": """
from bombyx import HtmlResponse
def read(url, body):
    found = HtmlResponse(url, 200, {"Content-Type": "text/html; charset=utf-8"}, body).article()
    return found["title"], found["authors"], found["published"]
""",
    "trafilatura": """
import trafilatura
def read(url, body):
    found = trafilatura.extract_with_metadata(body.decode(errors="replace"), url=url, output_format="markdown")
    return (found.title, found.author and found.author.split("; "), found.date) if found else (None,) * 3
""",
    "trafilatura, without the text": """
import trafilatura
def read(url, body):
    found = trafilatura.extract_metadata(body.decode(errors="replace"), url)
    return found.title, found.author and found.author.split("; "), found.date
""",
}
_TIMED = """
import gzip, json, time
pages = [(url, gzip.open(path).read()) for url, path in json.load(open("pages.json"))]
for page in pages[:10]:
    read(*page)  # imports and tables are start-up, not the cost of a page
def timed(page):
    began = time.process_time()
    return read(*page), time.process_time() - began
print(json.dumps([timed(page) for page in pages[10:]]))
"""


def spelled(text):
    return " ".join(wcxb.words(text))


def same_authors(names, label):
    """A label is free text, often with a job. Each name must be in it, and its first name must be given."""
    names, label = [spelled(name) for name in names], spelled(label)
    return all(f" {name} " in f" {label} " for name in names) and " ".join(label.split()[:2]) in " ".join(
        names
    )


FIELDS = {
    "title": lambda found, label: spelled(found) == spelled(label),
    "author": same_authors,
    "publish_date": lambda found, label: found[:10] == label[:10],
}


def counts(pairs, same):
    """Of pairs of a value and its label: how many values are right, how many are given, how many labels there are."""
    right = sum(None not in pair and same(*pair) for pair in pairs)
    return right, sum(found is not None for found, _ in pairs), sum(label is not None for _, label in pairs)


def f1(right, given, labelled):
    return f"{2 * right / (given + labelled):.3f}"


def without_structured_data(body):
    document = turbohtml.parse(body.decode(errors="replace"))
    document.remove("script[type*='ld+json' i],meta:not([charset],[http-equiv]),link[itemprop]")
    for element in document.select("[itemprop],[itemscope],[property],[typeof]"):
        for name in ("itemprop", "itemscope", "itemtype", "property", "typeof", "content"):
            element.attrs.pop(name, None)
    return document.html.encode()


def number_of(page):
    return page.path.name.partition(".")[0]


def labels_of(page):
    return json.loads((page.path.parents[1] / f"ground-truth/{number_of(page)}.json").read_bytes())[
        "ground_truth"
    ]


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |")


def halves(pages):
    yield "fitted on", [page for page in pages if not page.set_aside]
    yield "set aside", [page for page in pages if page.set_aside]


def product_of(page, body):
    """The page's product, and the milliseconds of CPU that it took, parsing included."""
    began = time.process_time()
    found = HtmlResponse(page.url, 200, {"Content-Type": "text/html; charset=utf-8"}, body).product()
    return found, (time.process_time() - began) * 1000


def products(pages):
    labels = json.loads(PRICES.read_bytes())
    print(
        "| product pages | sites | count | price F1 | right | wrong | missed | median ms |\n"
        + "|---" * 8
        + "|"
    )
    for form, prepared in (("as served", bytes), ("without structured data", without_structured_data)):
        for half, part in halves([page for page in pages if page.kind == "product"]):
            found, times = zip(*(product_of(page, prepared(page.body)) for page in part), strict=True)
            pairs = [
                (each and each["price"], labels[number_of(page)])
                for each, page in zip(found, part, strict=True)
            ]
            right, given, _ = scores = counts(pairs, lambda price, label: price == label)
            missed = sum(price is None and label is not None for price, label in pairs)
            row(form, half, len(part), f1(*scores), right, given - right, missed, f"{median(times):.1f}")
    for half, part in halves([page for page in pages if page.kind != "product"]):
        taken = sum(product_of(page, page.body)[0] is not None for page in part)
        print(f"\nOf {len(part)} other pages of sites {half}, {taken} are taken for a product's.")


def articles(pages, pythons):
    pages = [page for page in pages if page.kind == "article"]
    labels = {page: labels_of(page) for page in pages}
    results = {name: {} for name in pythons}
    with tempfile.TemporaryDirectory() as folder:
        for start in range(0, len(pages), BATCH):
            batch = pages[start : start + BATCH]
            warming = [pages[(start - back) % len(pages)] for back in range(1, 11)]
            listed = [(page.url, str(page.path.resolve())) for page in warming + batch]
            Path(folder, "pages.json").write_text(json.dumps(listed))
            for name, python in pythons.items():
                printed = measure([python, "-c", _READERS[name] + _TIMED], folder).printed
                results[name].update(zip(batch, json.loads(printed), strict=True))
    print(
        "\n| articles | sites | count | title F1 | author F1 | date F1 | mean ms | median ms |\n"
        + "|---" * 8
        + "|"
    )
    for half, part in halves(pages):
        for name, read in results.items():
            scores = [
                f1(
                    *counts(
                        [(read[page][0][place] or None, labels[page].get(field) or None) for page in part],
                        same,
                    )
                )
                for place, (field, same) in enumerate(FIELDS.items())
            ]
            times = [read[page][1] * 1000 for page in part]
            row(name, half, len(part), *scores, f"{fmean(times):.1f}", f"{median(times):.1f}")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.extraction", epilog=wcxb.CREDIT)
    parser.add_argument("--data", type=Path, required=True, help=wcxb.DATA_HELP)
    parser.add_argument("--no-peers", action="store_true", help="leave trafilatura out")
    options = parser.parse_args()
    pages = wcxb.pages(options.data)
    peers = [] if options.no_peers else list(_READERS)[1:]
    products(pages)
    articles(pages, {"Bombyx": sys.executable} | {name: program("trafilatura") for name in peers})
    print(f"\n{wcxb.CREDIT}")


if __name__ == "__main__":
    main()
