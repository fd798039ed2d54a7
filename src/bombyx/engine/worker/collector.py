"""Taking in what a callback yields or returns."""

from __future__ import annotations

import inspect
import re
from types import GeneratorType
from typing import Any

from bombyx.base import urls
from bombyx.base.errors import PipelineError, SpiderError
from bombyx.base.items import encode_all, encode_item
from bombyx.base.logs import printable
from bombyx.engine.messages import Batch, Fault, Outcome
from bombyx.engine.serialization.requests import Codec, full_url
from bombyx.http.links import Link, Links
from bombyx.http.request import Request

_HAS_SCHEME = re.compile(r"\s*[a-zA-Z][a-zA-Z0-9+.-]*:")


class Harvest:
    """Each value is copied as it arrives, so a callback may go on to change it."""

    __slots__ = ("_bad_items", "_batches", "_codec", "_count", "_lines", "_template", "_unusable")

    def __init__(self, codec: Codec) -> None:
        self._codec = codec
        self._lines: list[bytes] = []
        """One or more lines in each; an empty one keeps the place of a bad item."""
        self._count = 0
        self._batches: list[Batch] = []
        self._bad_items: list[Fault] = []
        self._unusable = 0
        self._template: Request | None = None

    async def take(self, result: Any) -> None:
        if type(result) is GeneratorType:
            for value in result:
                self._add(value)
        elif hasattr(result, "__aiter__"):
            async for value in result:
                self._add(value)
        elif inspect.isawaitable(result):
            await self.take(await result)
        else:
            self._add(result)

    def _add(self, value: Any) -> None:
        kind = type(value)
        if kind is dict:
            self._add_item(value)
        elif kind is Link and (template := value.untouched_template()):
            self._batch_like(template).urls.append(value.url)
        elif kind is Links:
            self._add_links(value)
        elif isinstance(value, Request):
            self._add_request(value)
        elif kind is list and set(map(type, value)) == {dict} and (lines := encode_all(value)):
            self._lines.append(lines)
            self._count += len(value)
        elif (
            isinstance(value, list)
            or hasattr(kind, "__next__")
            or (kind is tuple and any(isinstance(member, Request | Links | dict) for member in value))
        ):
            for member in value:
                self._add(member)
        elif value is not None:
            self._add_item(
                value._asdict() if isinstance(value, tuple) and hasattr(value, "_asdict") else value
            )

    def _add_item(self, item: Any) -> None:
        try:
            self._lines.append(encode_item(item))
        except PipelineError as error:
            message = f"{error}. The item: {printable(repr(item)[:500])}"
            self._bad_items.append(Fault("item", message, str(error), place=self._count))
            self._lines.append(b"")
        self._count += 1

    def _add_links(self, links: Links) -> None:
        self._unusable += links.unusable
        if links.template is None or links.template.params:
            for request in links.data:
                self._add(request)
        elif links.urls:
            self._batch_like(links.template).urls += links.urls

    def _batch_like(self, request: Request) -> Batch:
        """The batch for requests like this one: the last, if that will do."""
        if request is not self._template:
            recipe, live = self._codec.recipe(request)
            if live or not self._batches or self._batches[-1].recipe != recipe:
                self._batches.append(Batch(recipe, [], None, live))
            self._template = request
        return self._batches[-1]

    def _add_request(self, request: Request) -> None:
        if url := full_url(request):
            self._batch_like(request).urls.append(url)
            self._template = None  # the spider may change it and yield it again
        elif request.referer is None and not _HAS_SCHEME.match(request.url):
            raise SpiderError(
                f"{request.url!r} is not an absolute URL. For a link, use response.follow(href)."
            )
        else:
            self._unusable += 1

    def fill(self, outcome: Outcome, only: list[int] | None) -> Outcome:
        """Put it all in the outcome; or with `only`, just the items in those places."""
        lines, outcome.count = self._lines, self._count
        if only is None:
            outcome.batches, outcome.unusable_links = self._batches, self._unusable
            for batch in self._batches:
                batch.canonical = urls.canonical_if_other(batch.urls)
        if only is not None or self._bad_items:
            places = range(self._count) if only is None else set(only)
            outcome.bad_items = [fault for fault in self._bad_items if fault.place in places]
            placed = enumerate(b"\n".join(lines).split(b"\n"))
            lines = [line for place, line in placed if line and place in places]
            outcome.count = len(lines)
        if lines:
            outcome.rows = b"\n".join([*lines, b""])
        return outcome
