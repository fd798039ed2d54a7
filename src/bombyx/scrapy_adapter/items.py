"""Scrapy's items: through the project's pipelines as their own classes, and on to the outputs as JSON."""

import base64
import datetime
import secrets
from itertools import count
from typing import Any

from itemadapter import ItemAdapter, is_item
from scrapy import exceptions, signals
from scrapy.exporters import JsonLinesItemExporter
from scrapy.http import Response
from twisted.python.failure import Failure

from bombyx.base.errors import DropItem, SpiderError, StopCrawl
from bombyx.scrapy_adapter.choices import Choices
from bombyx.scrapy_adapter.components import ITEM_SIGNALS, awaited, hooks
from bombyx.scrapy_adapter.crawler import AdaptedCrawler
from bombyx.scrapy_adapter.requests import Packer

_SCALARS = frozenset({str, int, float, bool, type(None)})


def _plain(value: Any) -> Any:
    """A copy, with what Bombyx would write in another way than Scrapy already written."""
    if type(value) in _SCALARS:
        return value
    if isinstance(value, list | tuple | set):
        return [member if type(member) is str else _plain(member) for member in value]
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, bytes):
        return value.decode()
    return {name: _plain(member) for name, member in ItemAdapter(value).items()} if is_item(value) else value


class Items:
    """Owns the project's pipelines, and whatever an item needs in memory on its way to them.

    Bombyx stores and sends items as JSON. So where the project has pipelines, an item travels in an
    envelope that keeps its class and its values' types, and is rebuilt where the pipelines run.
    """

    def __init__(
        self, crawler: AdaptedCrawler, pipelines: list[Any], packer: Packer, choices: Choices
    ) -> None:
        assert crawler.spider is not None
        self._crawler, self._packer, self._choices = crawler, packer, choices
        self._exporter = JsonLinesItemExporter(None, fields_to_export=choices.fields)  # type: ignore[arg-type]
        self._on_open = hooks(pipelines, "open_spider", crawler.spider)
        self._on_item = hooks(pipelines, "process_item", crawler.spider)
        self._on_close = hooks(pipelines[::-1], "close_spider", crawler.spider)
        self._run, self._numbers = secrets.token_hex(4), count()
        self._waiting: dict[str, tuple[list[Any], Response | None]] = {}

    def is_watched(self) -> bool:
        """Whether any handler waits for a signal about items."""
        return any(self._crawler.receivers(getattr(signals, name)) for name in ITEM_SIGNALS)

    def is_needed(self) -> bool:
        """Whether any of the project's code gets items after the callback."""
        return bool(self._on_item) or self.is_watched()

    def exported(self, item: Any) -> Any:
        """The item as Scrapy's feeds have it: its fields in their declared order, past their serializers."""
        if type(item) is dict and self._choices.fields is None and all(
            type(value) in _SCALARS or (type(value) is list and _SCALARS.issuperset(map(type, value)))
            for value in item.values()
        ):  # fmt: skip
            return {name: value[:] if type(value) is list else value for name, value in item.items()}
        if not is_item(item):
            raise SpiderError(f"a callback yields items and requests, not a {type(item).__name__}.")
        return {name: _plain(value) for name, value in self._exporter.get_serialized_fields(item)}

    def packed(self, item: Any) -> tuple[bytes, list[Any]]:
        """A copy of the item as it is now, for `envelope`."""
        packed, live = self._packer.encode(item)
        if live and self._choices.has_workers:
            raise SpiderError(
                f"an item holds a {type(live[0]).__name__}, which a worker cannot send to the pipelines. "
                "Use plain values, or run it without workers."
            )
        return packed, live

    def envelope(self, packed: bytes, live: list[Any], response: Response | None) -> dict[str, Any]:
        """What the engine carries in the item's place."""
        token = f"{self._run}-{next(self._numbers)}"
        if not self._choices.has_workers:
            self._waiting[token] = (live, response)
        return {"item": packed, "url": response and response.url, "token": token}

    async def process(self, envelope: dict[str, Any]) -> Any:
        """Pass an item through the pipelines, and return it for the outputs."""
        crawler = self._crawler
        live, response = self._waiting.pop(envelope["token"], (None, None))
        if response is None and envelope["url"]:
            response = Response(envelope["url"])
        item = result = self._packer.decode(base64.b64decode(envelope["item"]), live)
        try:
            for hook in self._on_item:
                if (changed := hook(result)) is not result:
                    result = await awaited(changed)
        except exceptions.DropItem as drop:
            await crawler.announce(signals.item_dropped, item=item, response=response, exception=drop)
            crawler.stats.inc_value("item_dropped_count")
            raise DropItem(str(drop)) from None
        except exceptions.CloseSpider as close:
            raise StopCrawl(close.reason) from None
        except Exception:
            await crawler.announce(signals.item_error, item=item, response=response, failure=Failure())
            raise
        crawler.stats.inc_value("item_scraped_count")
        await crawler.announce(signals.item_scraped, item=result, response=response)
        if result is None and self._choices.has_outputs:  # Scrapy's feeds would not get it either
            raise DropItem("a pipeline returned None")
        return self.exported(item if result is None else result)

    async def open(self) -> None:
        """Call each pipeline's `open_spider`."""
        for hook in self._on_open:
            await awaited(hook())

    async def close(self) -> None:
        """Call each pipeline's `close_spider`, the last first, whatever those before it raise."""
        if self._on_close:
            try:
                await awaited(self._on_close.pop(0)())
            finally:
                await self.close()
