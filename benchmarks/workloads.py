"""What is run, and by whom."""

from dataclasses import dataclass, replace

from benchmarks.processes import PEERS

EVERYONE = ("floor", *PEERS)
PARSEL = ("scrapling", "scrapy")
"""The peers that have most features. Scrapling is also the fastest of all on the shop."""

STREAM, RUN, SCRAPE, WORKERS = INTERFACES = (
    "bombyx: stream",
    "bombyx: run",
    "bombyx: scrape",
    "bombyx: 2 workers",
)
BASELINE = "bombyx: baseline"
IN_CODE = (STREAM, RUN, WORKERS, *PARSEL)
TO_FILE = (RUN, SCRAPE, WORKERS)


@dataclass(frozen=True)
class Workload:
    title: str
    task: str
    site: str
    size: int
    """Pages, links or rows; 0 for a manual, whose pages are counted."""
    others: tuple[str, ...]
    via: str = "plain"
    output: str = "jsonl"
    per_page: bool = True
    warmed: bool = False
    """Whether it is the second run in a folder that counts."""
    at_defaults: bool = False
    """Whether it has 50 hosts, and each crawler keeps its own concurrency."""

    def without_peers(self):
        return replace(self, others=tuple(crawler for crawler in self.others if crawler not in PEERS))


HEADLINE = {
    "shop": Workload("Shop", "shop", "shop", 4000, ("bombyx: no job", *INTERFACES, *EVERYONE)),
    "tiny": Workload("Tiny pages", "shop", "tiny", 10_000, EVERYONE),
    "api": Workload("JSON API", "api", "api", 5000, EVERYONE),
    "python": Workload("Python manual", "manual", "python", 0, EVERYONE),
    "postgresql": Workload("PostgreSQL manual", "manual", "postgresql", 0, EVERYONE),
    "real": Workload("Real pages", "real", "real", 500, EVERYONE),
    "https": Workload("HTTPS, gzip, cookies", "shop", "shop", 4000, EVERYONE, via="secure"),
    "wide": Workload("200 hosts at 100 ms", "shop", "shop", 30, EVERYONE, via="slow"),
}

_PEERS_BY_FORMAT = {
    **dict.fromkeys(("csv", "xml", "json"), PARSEL),
    **dict.fromkeys(("jsonl.gz", "xlsx"), ("scrapy",)),
    **dict.fromkeys(("sqlite", "parquet"), ("silkworm",)),
}
FEATURES = {
    "css": Workload("CSS", "shop", "catalogue", 400, (SCRAPE, *IN_CODE)),
    "xpath": Workload("XPath", "xpath", "catalogue", 400, IN_CODE),
    "one-by-one": Workload("`follow` for each link", "one_by_one", "catalogue", 400, IN_CODE),
    "legacy": Workload("windows-1251", "shop", "legacy", 400, (SCRAPE, *IN_CODE)),
    "dataclass": Workload("Dataclass items", "dataclass", "catalogue", 400, IN_CODE),
    "pydantic": Workload("Pydantic items", "pydantic", "catalogue", 400, IN_CODE),
    **{
        kind: Workload(f"`.{kind}`", "shop", "catalogue", 400, (*TO_FILE, *peers), output=kind)
        for kind, peers in _PEERS_BY_FORMAT.items()
    },
    "cached": Workload("Cache replay", "cached", "catalogue", 400, (SCRAPE, *IN_CODE), warmed=True),
    "files": Workload("Ten downloads a page", "files", "gallery", 100, (STREAM, RUN, WORKERS, "scrapy")),
    "sitemap": Workload("Sitemap of tiny pages", "sitemap", "tiny", 4000, IN_CODE),
    "links": Workload("One page of links", "links", "links", 50_000, (SCRAPE, *IN_CODE), per_page=False),
    "table": Workload("One table of rows", "table", "table", 100_000, (SCRAPE, *IN_CODE), per_page=False),
    "resume": Workload(
        "Resuming with URLs queued",
        "resume",
        "links",
        50_000,
        (STREAM, RUN, WORKERS, "scrapy"),
        per_page=False,
        warmed=True,
    ),
}
AT_DEFAULTS = Workload("50 hosts at 100 ms", "shop", "shop", 80, ("scrapy",), via="slow", at_defaults=True)
PARSE_BOUND = Workload("Shop, extracted 150 times over", "heavy", "shop", 4000, (WORKERS,))
ON_SCRAPY_SPIDERS = [
    replace((HEADLINE | FEATURES)[name], others=("adapter", "adapter: 2 workers", "scrapy"))
    for name in ("shop", "api", "real", "files")
]
