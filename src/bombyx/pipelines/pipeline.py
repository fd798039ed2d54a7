"""The interface of an item pipeline."""

from typing import Any

from bombyx.base.items import Item
from bombyx.spiders.spider import Spider


class ItemPipeline:
    """A stage that every item passes, one item at a time. Any method may be plain or async.

    Any object with a `process_item` method does as well as a subclass.
    """

    def open(self, spider: Spider) -> Any:
        """Runs before the first item."""

    def process_item(self, item: Item, spider: Spider) -> Any:
        """Return the item for the next stage, or raise `DropItem`. None passes on the same item."""
        return item

    def flush(self) -> Any:
        """Runs before each commit. Make the items so far safe: a resume will not bring them again."""

    def close(self, spider: Spider) -> Any:
        """Runs at the end, however the crawl ends."""
