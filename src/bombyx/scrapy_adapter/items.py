"""Scrapy's items: through the project's pipelines as they are, and then into the job as rows.

A row is JSON. Where more must be kept of an item, the job has an envelope in its place:

- `row` is the item as JSON, and `item` has it with its class and its values' types, for the feeds.
- With `url` in place of `row`, it has yet to pass the pipelines. It comes from a worker, or has failed in them.
- With `dropped`, a pipeline has left it out.
"""

import base64
import datetime
import logging
import math
import re
import secrets
from itertools import count
from typing import Any

from itemadapter import ItemAdapter, is_item
from scrapy import signals
from scrapy.exporters import BaseItemExporter
from scrapy.extensions.corestats import CoreStats
from scrapy.http import Response
from twisted.python.failure import Failure

from bombyx.base.errors import DropItem, SpiderError
from bombyx.scrapy_adapter import versions
from bombyx.scrapy_adapter.crawler import AdaptedCrawler
from bombyx.scrapy_adapter.plan import Plan
from bombyx.scrapy_adapter.requests import LOOSE_ROW, Packer, carrier
from bombyx.scrapy_adapter.trips import Yields, current_yields, open_yields

_log = logging.getLogger("scrapy.core.scraper")
_SCALARS = frozenset({str, int, float, bool, type(None)})
_has_surrogate = re.compile("[\ud800-\udfff]").search


class _NotJson(Exception):
    pass


def _as_json(value: Any) -> Any:
    """A copy of a value that JSON gives back just as it is."""
    kind = type(value)
    if kind is str:
        if value.isascii() or not _has_surrogate(value):
            return value
    elif kind is list:
        return [each if type(each) is str and each.isascii() else _as_json(each) for each in value]
    elif kind is dict:
        if all(type(name) is str for name in value):
            return {k: v if type(v) is str and v.isascii() else _as_json(v) for k, v in value.items()}
    elif kind in _SCALARS and (kind is not float or math.isfinite(value)):
        return value
    raise _NotJson


def _is_envelope(line: Any) -> bool:
    return type(line) is dict and "token" in line and "item" in line


def row_of(line: Any) -> Any:
    """The item as JSON, from what stands for it after the pipelines."""
    return line["row"] if _is_envelope(line) else line


class _Fields(BaseItemExporter):
    def export_item(self, item: Any) -> Any:
        """The item's fields in their declared order, past their serializers."""
        return (getattr(self, "get_serialized_fields", None) or self._get_serialized_fields)(item)  # type: ignore[attr-defined]


class Items:
    """Owns what an item needs in memory, on its way from the pipelines to the feeds."""

    def __init__(self, crawler: AdaptedCrawler, packer: Packer, plan: Plan) -> None:
        self._crawler, self._packer, self._scraper = crawler, packer, crawler.engine.scraper
        self._has_feeds, self._is_staged, self._is_exact = plan.has_feeds, plan.is_staged, plan.is_exact
        self._names = None if plan.has_feeds else crawler.settings.getdictorlist("FEED_EXPORT_FIELDS") or None
        self._fields = _Fields(fields_to_export=self._names)
        self._run, self._numbers = secrets.token_hex(4), count()
        self._live: dict[str, list[Any]] = {}
        self._errors: dict[str, BaseException] = {}
        crawler.signals.taps |= {
            signals.item_scraped: self._scraped,
            signals.item_dropped: self._dropped,
            signals.item_error: self._failed,
        }

    def have_effects(self) -> bool:
        """Whether a pipeline or a signal's handler gets them."""
        receivers = self._crawler.signals.receivers(signals.item_scraped)
        return bool(
            self._crawler.settings.getpriority("ITEM_PROCESSOR")
            or self._scraper.itemproc.methods["process_item"]
            or [type(getattr(each, "__self__", None)) for each in receivers] != [CoreStats]
        )

    def are_unwatched(self) -> bool:
        """Whether nothing but a count would come of giving an item to Scrapy."""
        return not (self.have_effects() or _log.isEnabledFor(logging.DEBUG))

    async def process(self, item: Any, response: Any) -> None:
        """Have Scrapy pass an item through the pipelines. Its line joins the page in hand."""
        await versions.call(self._scraper, "start_itemproc", item, response=response)

    def line(self, item: Any) -> Any:
        """What the job keeps for an item that has passed the pipelines."""
        if type(item) is dict and self._names is None and not (self._is_staged and _is_envelope(item)):
            try:
                return _as_json(item)
            except _NotJson:
                pass
        if not is_item(item) and self._is_exact:
            raise SpiderError(f"a callback yields items and requests, not a {type(item).__name__}.")
        fields = self._fields.export_item(item) if is_item(item) else [("value", item)]
        row = {name if self._is_exact else str(name): self._plain(value) for name, value in fields}
        if self._has_feeds:
            return self._envelope(item, row=row)
        return {"token": "", "item": None, "row": row} if self._is_staged and _is_envelope(row) else row

    def _plain(self, value: Any) -> Any:
        if type(value) in _SCALARS:
            return value
        if isinstance(value, list | tuple | set):
            return [member if type(member) is str else self._plain(member) for member in value]
        if isinstance(value, datetime.date | datetime.time):
            return value.isoformat()
        if isinstance(value, bytes):
            return value.decode() if self._is_exact else f"<{len(value):,} bytes>"  # it may be a whole file
        if type(value) is dict or is_item(value):
            pairs = (value if type(value) is dict else ItemAdapter(value)).items()
            return {name if self._is_exact else str(name): self._plain(member) for name, member in pairs}
        return value if self._is_exact else str(value)

    def _envelope(self, item: Any, **more: Any) -> dict[str, Any]:
        packed, live = self._packer.encode(item)
        token = f"{self._run}-{next(self._numbers)}"
        if live:
            self._live[token] = live
        return {"token": token, "item": base64.b64encode(packed).decode(), **more}

    def _opened(self, envelope: dict[str, Any]) -> Any:
        return self._packer.decode(
            base64.b64decode(envelope["item"]), self._live.pop(envelope["token"], None)
        )

    def from_worker(self, item: Any, response: Any) -> dict[str, Any]:
        """The line that takes an item to the coordinator's pipelines."""
        # The engine cannot look into the item, and takes a page whose only row is empty for a blank.
        is_filled = not is_item(item) or any(
            value not in (None, "", []) for value in ItemAdapter(item).values()
        )
        envelope = self._envelope(item, url=getattr(response, "url", None), is_filled=is_filled or None)
        if live := self._live.pop(envelope["token"], None):
            raise SpiderError(
                f"an item holds a {type(live[0]).__name__}, which a worker cannot send to the pipelines. "
                "Use plain values, or run it without workers."
            )
        return envelope

    def _add(self, line: Any) -> None:
        if yields := open_yields():
            yields.rows.append(line)
        else:
            self._crawler.scheduler.add(carrier(LOOSE_ROW, line), repeats=True)

    def _scraped(self, item: Any, response: Any = None, **_: Any) -> None:
        try:
            if item is None:  # a feed would not get it either
                self._dropped()
            else:
                self._add(self.line(item))
        except Exception as error:
            self._failed(item, Failure(error), response)

    def _dropped(self, **_: Any) -> None:
        if self._is_staged:
            self._add({"token": "", "item": None, "dropped": True})

    def _failed(self, item: Any, failure: Failure, response: Any = None, **_: Any) -> None:
        assert failure.value is not None
        if not self._is_staged:
            self._crawler.signals.on_error(f"an item failed: {failure.value!r}")
            return
        self._add(envelope := self._envelope(item, url=getattr(response, "url", None)))
        self._errors[envelope["token"]] = failure.value

    async def passed(self, line: Any) -> Any:
        """The line of an item that has passed the pipelines, now if need be. Raises what else became of it."""
        if _is_envelope(line) and "url" in line and line["token"] not in self._errors:
            outer = current_yields.set(yields := Yields())
            try:
                await self.process(self._opened(line), line["url"] and Response(line["url"]))
            finally:
                yields.is_open = False
                current_yields.reset(outer)
            *others, line = yields.rows
            for each in others:
                self._add(each)
            for pair in yields.requests:
                self._crawler.scheduler.add(*pair)
        if _is_envelope(line) and "row" not in line:
            self._live.pop(line["token"], None)
            raise self._errors.pop(line["token"], None) or DropItem()
        return line

    def for_feed(self, line: Any) -> Any:
        """The item itself. One that held an object in an earlier run's memory comes back as its row."""
        if not _is_envelope(line):
            return line
        try:
            return self._opened(line)
        except SpiderError:
            return line["row"]
