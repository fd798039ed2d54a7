"""What is decided before a crawl begins, and holds in each of its processes."""

from dataclasses import dataclass, field


@dataclass
class Plan:
    """`ScrapySpider.configure` makes it. The coordinator fills in the last three as it opens."""

    has_workers: bool
    own_accept: bool
    """Bombyx's settings have an Accept header to give."""
    own_proxy: bool
    """Bombyx's settings or middlewares may give a proxy."""
    has_feeds: bool
    """The feeds get the items themselves, and not their rows."""
    is_staged: bool
    """Every line passes `Items.passed` and `row_of` in the coordinator, so it may be an envelope."""
    is_exact: bool
    """An output takes the rows, so a value that JSON cannot hold is an error and not its text."""
    has_log: bool = False
    """Scrapy's handler writes the log."""
    sends_items: bool = False
    """Workers send their items whole, for the coordinator's pipelines and feeds."""
    earlier: dict[str, float] = field(default_factory=dict)
    """The counters of `Pages`, as this run found them."""
