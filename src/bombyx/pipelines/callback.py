"""A pipeline made from a function."""

from collections.abc import Callable
from typing import Any

from bombyx.base.calls import call
from bombyx.base.items import Item
from bombyx.pipelines.pipeline import ItemPipeline


class CallbackPipeline(ItemPipeline):
    """Passes each item to `function(item, spider)`, plain or async, and what it returns to the next stage."""

    def __init__(self, function: Callable[[Item, Any], Any]) -> None:
        self.function = function

    async def open(self, spider: Any) -> None:
        """Does nothing. The same goes for `close`."""

    close = open

    async def process_item(self, item: Item, spider: Any) -> Item:
        """What the function returns for the item; or if that is None, the item."""
        result = await call(self.function, item, spider)
        return item if result is None else result
