"""Taking in what a callback yields or returns."""

import inspect
import re
from types import GeneratorType
from typing import Any

from bombyx.base.errors import PipelineError, SpiderError
from bombyx.base.items import encode_all, encode_item, table_rows
from bombyx.base.logs import printable
from bombyx.engine.messages import Batch, Outcome
from bombyx.engine.serialization.requests import Codec, full_url
from bombyx.http.links import BARE_LINK, Links, Notes, leave_out, notes
from bombyx.http.request import Request
from bombyx.job.failures import Fault

_HAS_SCHEME = re.compile(r"\s*[a-zA-Z][a-zA-Z0-9+.-]*:")
_URL = re.compile(r"(?:https?://|\.{0,2}/|\?\w+=)\S*|\S+\.(?:html?|php|aspx?)")
_BARE_URL = "A callback yielded a URL as a string, which is saved as an item. To fetch it, yield response.follow(url)."
_UNYIELDED = (
    "A callback made links with follow(), follow_css() or follow_links(), and yielded none. "
    "To have them fetched, write yield before the call."
)


class Collector:
    """Owns what one callback has yielded, encoded for the outcome: its items and its requests.

    Each value is copied as it arrives, so a callback may go on to change it. Make the collector before
    the callback is called, and in the same task: from then on it counts the links that are left out.
    """

    __slots__ = ("_bad_items", "_batches", "_codec", "_count", "_last_link", "_lines", "_notes")

    def __init__(self, codec: Codec) -> None:
        self._codec = codec
        self._lines: list[bytes] = []
        """One or more lines in each; an empty one keeps the place of a bad item."""
        self._count = 0
        self._batches: list[Batch] = []
        self._bad_items: list[Fault] = []
        self._last_link: dict[str, Any] = {}
        """The attributes of the request that was added last, if `follow` made it and it holds no container."""
        self._notes = Notes()
        notes.set(self._notes)

    async def take(self, result: Any) -> None:
        """Run through `result`, which is what the callback returned, be it a generator or a coroutine."""
        if type(result) is GeneratorType:
            for value in result:
                self._add(value)
        elif hasattr(result, "__aiter__"):
            async for value in result:
                self._add(value)
            self._notes.unyielded = False  # it may have given them to `fetch` or `download`
        elif inspect.isawaitable(result):
            await self.take(await result)
            self._notes.unyielded = False
        else:
            self._add(result)

    def _add(self, value: Any) -> None:
        kind = type(value)
        if kind is dict:
            self._add_item(value)
        elif kind is Links:
            self._add_links(value)
        elif kind is Request or isinstance(value, Request):
            self._add_request(value)
        elif kind is list and set(map(type, value)) == {dict} and (lines := encode_all(value)):
            self._lines.append(lines)
            self._count += len(value)
        elif (
            isinstance(value, list | Links)
            or hasattr(kind, "__next__")
            or (kind is tuple and any(isinstance(member, Request | Links | dict) for member in value))
        ):
            for member in value:
                self._add(member)
        elif value is not None and (rows := table_rows(value)) is not None:
            self._add(rows)
        elif value is not None:
            if kind is str and _URL.fullmatch(value):
                self._notes.hints.setdefault("bare_url", _BARE_URL)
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
        # With `params` or `render`, what is fetched or its dedupe key has to be made for each URL.
        if links.runs and not (vars(first := links.runs[0][0]).get("params") or first.render):
            for like, targets in links.runs:
                self._add_urls(like, targets)
        else:
            for member in links.data:
                self._add(member)

    def _add_urls(self, like: Request, targets: list[str]) -> None:
        """Add a request like this one for each URL: to the last batch, if that will do."""
        self._last_link = {}
        if targets:
            recipe, live = self._codec.recipe(like)
            if live or not self._batches or self._batches[-1].recipe != recipe:
                self._batches.append(Batch(recipe, [], live=live))
            self._batches[-1].urls += targets

    def _add_request(self, request: Request) -> None:
        own, last = request.__dict__, self._last_link
        last["url"] = last["_normal_url"] = request.url
        if own == last:  # it differs from the last in its URL alone, and that is still as `follow` wrote it
            self._batches[-1].urls.append(request.url)
            return
        bare = own.copy() if own.keys() <= BARE_LINK else {}
        if url := request.url if bare.get("_normal_url") == request.url else full_url(request):
            self._add_urls(request, [url])
            self._last_link = {} if self._batches[-1].live else bare
        elif request.referer is None and not _HAS_SCHEME.match(request.url):
            raise SpiderError(
                f"{request.url!r} is not an absolute URL. For a link, use response.follow(href)."
            )
        else:
            leave_out("unusable_link")

    def fill(self, outcome: Outcome, only: list[int] | None) -> Outcome:
        """Put it all in the outcome; or with `only`, just the items in those places."""
        if self._notes.is_repeat:
            self._lines, self._count, self._bad_items = [], 0, []
        lines, outcome.count = self._lines, self._count
        if only is None:
            if self._notes.unyielded and not self._batches:
                self._notes.hints.setdefault("unyielded", _UNYIELDED)
            outcome.batches = self._batches
            outcome.skipped, outcome.hints = self._notes.skipped, self._notes.hints
            outcome.counters = self._notes.counters
        if only is not None or self._bad_items:
            places = range(self._count) if only is None else set(only)
            outcome.bad_items = [fault for fault in self._bad_items if fault.place in places]
            placed = enumerate(b"\n".join(lines).split(b"\n"))
            lines = [line for place, line in placed if line and place in places]
            outcome.count = len(lines)
        if lines:
            outcome.rows = b"\n".join([*lines, b""])
        return outcome
