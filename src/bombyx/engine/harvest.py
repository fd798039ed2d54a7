"""Taking in what a callback yields or returns."""

from __future__ import annotations

import inspect
import re
from types import AsyncGeneratorType, GeneratorType
from typing import Any

from bombyx import urls
from bombyx.engine.codec import Codec, full_url
from bombyx.engine.messages import Batch, Fault, Outcome
from bombyx.errors import PipelineError, SpiderError
from bombyx.items import encode_all, encode_item
from bombyx.links import Link, Links
from bombyx.logs import printable
from bombyx.request import Request

_HAS_SCHEME = re.compile(r"\s*[a-zA-Z][a-zA-Z0-9+.-]*:")


class Harvest:
    """Each value is copied as it arrives, so a callback may go on to change it."""

    __slots__ = ("_bad_items", "_batches", "_codec", "_lines", "_template", "_unusable")

    def __init__(self, codec: Codec) -> None:
        self._codec = codec
        self._lines: list[bytes] = []
        self._batches: list[Batch] = []
        self._bad_items: list[Fault] = []
        self._unusable = 0
        self._template: Request | None = None

    async def take(self, result: Any) -> None:
        if type(result) not in (AsyncGeneratorType, GeneratorType) and inspect.isawaitable(result):
            result = await result
        if hasattr(result, "__aiter__"):
            async for value in result:
                self._add(value)
        else:
            self._add(result)

    def _add(self, value: Any) -> None:
        if type(value) is not dict and self._took_other_than_item(value):
            return
        try:
            self._lines.append(encode_item(value))
        except PipelineError as error:
            message = f"{error}. The item: {printable(repr(value)[:500])}"
            self._bad_items.append(Fault("item", message, str(error), place=len(self._lines)))
            self._lines.append(b"")

    def _took_other_than_item(self, value: Any) -> bool:
        kind = type(value)
        if kind is Link and (template := value.untouched_template()):
            self._add_link(template, value.url)
        elif kind is Links:
            self._add_links(value)
        elif isinstance(value, Request):
            self._add_request(value)
        elif (
            kind is list
            and len(value) > 1
            and set(map(type, value)) == {dict}
            and (lines := encode_all(value))
        ):
            self._lines += lines
        elif (
            isinstance(value, list)
            or hasattr(kind, "__next__")
            or (kind is tuple and any(isinstance(member, Request | Links | dict) for member in value))
        ):
            for member in value:
                self._add(member)
        elif isinstance(value, tuple) and hasattr(value, "_asdict"):
            self._add(value._asdict())
        else:
            return value is None
        return True

    def _add_link(self, template: Request, url: str) -> None:
        if urls.usable(url):
            self._batch_like(template).urls.append(url)
        else:
            self._unusable += 1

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
        lines, outcome.bad_items = self._lines, self._bad_items
        if only is None:
            outcome.batches, outcome.unusable_links = self._batches, self._unusable
            for batch in self._batches:
                batch.canonical = urls.canonical_if_other(batch.urls)
        else:
            lines = [line for place, line in enumerate(lines) if place in only]
            outcome.bad_items = [fault for fault in self._bad_items if fault.place in only]
        if self._bad_items:
            lines = list(filter(None, lines))
        outcome.rows = b"\n".join(lines) + b"\n" if lines else b""
        return outcome
