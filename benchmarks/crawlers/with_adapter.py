"""The spiders of with_scrapy.py, unchanged, on Bombyx."""

from task import CONCURRENCY, OUTPUT, PER_HOST, TASK
from with_scrapy import Bench, Mapped

from bombyx import run_spider

report = run_spider(
    Mapped if TASK == "sitemap" else Bench,
    output=OUTPUT,
    job="job",
    min_items=0,
    concurrency=CONCURRENCY,
    concurrency_per_host=PER_HOST,
)
raise SystemExit(report.exit_code)
