"""What every crawler script is told: BENCHMARK_TASK="TASK OUTPUT CONCURRENCY URL...". A concurrency of 0 is its own."""

import json
import os
from contextlib import suppress
from dataclasses import dataclass

TASK, OUTPUT, CONCURRENCY, *URLS = os.environ["BENCHMARK_TASK"].split()
CONCURRENCY = int(CONCURRENCY)
PER_HOST = min(CONCURRENCY, 32)

# The manuals link to other sites. This takes the links to their own pages alone, which keeps
# every crawler on 127.0.0.1.
OWN_PAGES = 'a[href*=".html"]:not([href*=":"]):not([href^="/"])'

HEADINGS = "h1, h2, h3"
JSON_LD = 'script[type="application/ld+json"]'


def real_page(url, title, headings, links, scripts):
    """A real page's item, from the raw texts that a crawler with no JSON-LD reader of its own has selected."""
    objects = []

    def add(value):
        if isinstance(value, list):
            for member in value:
                add(member)
        elif isinstance(value, dict):
            graph = value.pop("@graph", None)
            if graph is None or value.keys() - {"@context", "@id"}:
                objects.append(value)
            add(graph)

    for script in scripts:
        with suppress(ValueError):
            add(json.loads(str(script), strict=False))
    headings = " | ".join(" ".join(heading.split()) for heading in headings)
    return {"url": url, "title": str(title or ""), "headings": headings, "links": links, "json_ld": objects}


@dataclass
class Product:
    id: str
    name: str
    price: str
    tags: list[str]


record = Product if TASK == "dataclass" else dict
if TASK == "pydantic":
    import pydantic

    class Model(pydantic.BaseModel):
        id: str
        name: str
        price: str
        tags: list[str]

    record = Model
