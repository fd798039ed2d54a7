"""What the final settings decide, for every process of a crawl."""

from typing import NamedTuple

from bombyx.scrapy_adapter.feeds import Fields


class Choices(NamedTuple):
    """The coordinator makes these once, and each worker gets them with its copy of the spider."""

    has_workers: bool
    has_cache: bool
    has_outputs: bool
    fields: Fields
    accepts_anything: bool
    """A request with no Accept header takes any type, as in Scrapy. If not, the settings give that header."""
    in_envelopes: bool = False
    """The project's pipelines or signal handlers need the items."""
