"""What is run, and by whom."""

from dataclasses import dataclass, replace

from benchmarks.processes import PEERS

EVERYONE = ("floor", *PEERS)
PARSEL = ("scrapling", "scrapy")
"""The peers that have these features. Scrapling is also the fastest of all on the shop."""

WAYS = ("bombyx: no job", "bombyx: stream", "bombyx: run", "bombyx: scrape", "bombyx: 2 workers")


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

    def without_peers(self):
        return replace(self, others=tuple(crawler for crawler in self.others if crawler not in PEERS))


HEADLINE = {
    "shop": Workload("Shop", "shop", "shop", 4000, (*WAYS, *EVERYONE)),
    "tiny": Workload("Tiny pages", "shop", "tiny", 10_000, EVERYONE),
    "api": Workload("JSON API", "api", "api", 5000, EVERYONE),
    "python": Workload("Python manual", "manual", "python", 0, EVERYONE),
    "postgresql": Workload("PostgreSQL manual", "manual", "postgresql", 0, EVERYONE),
    "https": Workload("HTTPS, gzip, cookies", "shop", "shop", 4000, EVERYONE, via="secure"),
    "wide": Workload("200 hosts at 100 ms", "shop", "shop", 30, EVERYONE, via="slow"),
}
FEATURES = {
    "xpath": Workload("XPath", "xpath", "shop", 1500, PARSEL),
    "one-by-one": Workload("`follow` for each link", "one_by_one", "shop", 1500, PARSEL),
    "legacy": Workload("windows-1251 pages", "shop", "legacy", 1500, PARSEL),
    "dataclass": Workload("Dataclass items", "dataclass", "shop", 1500, PARSEL),
    "pydantic": Workload("Pydantic items", "pydantic", "shop", 1500, PARSEL),
    **{
        kind: Workload(f"`.{kind}` output", "shop", "shop", 1500, PARSEL, output=kind)
        for kind in ("csv", "xml", "json")
    },
    **{
        kind: Workload(f"`.{kind}` output", "shop", "shop", 1500, (), output=kind)
        for kind in ("jsonl.gz", "sqlite", "parquet")
    },
    "sitemap": Workload("Sitemap of tiny pages", "sitemap", "tiny", 10_000, PARSEL),
    "cached": Workload("Cache replay", "cached", "shop", 1500, PARSEL, warmed=True),
    "links": Workload("A page with 50,000 links", "links", "links", 50_000, PARSEL, per_page=False),
    "table": Workload("A table with 100,000 rows", "table", "table", 100_000, PARSEL, per_page=False),
    "resume": Workload(
        "Resuming with 200,000 queued, start-up included",
        "resume",
        "links",
        200_000,
        ("scrapy",),
        per_page=False,
        warmed=True,
    ),
    "heavy": Workload("Parse-bound shop", "heavy", "shop", 4000, ("bombyx: 2 workers",)),
}
