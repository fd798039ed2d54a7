"""Helpers for testing spiders with no network."""

import asyncio
import mimetypes
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

from bombyx.api import concluded
from bombyx.base import urls
from bombyx.base.errors import ConfigError, PipelineError
from bombyx.base.headers import HeaderFields, Headers
from bombyx.base.items import Item, decode_lines, encode_item
from bombyx.engine.messages import Outcome
from bombyx.engine.run import plan_for, run_blocking
from bombyx.engine.serialization.requests import Codec
from bombyx.engine.worker.collector import Collector
from bombyx.http.request import Callback, Request, RequestFields
from bombyx.http.response import HtmlResponse, Response
from bombyx.job.entries import Entry
from bombyx.net.transport import Hop
from bombyx.pipelines.callback import CallbackPipeline
from bombyx.report import Report
from bombyx.spiders.spider import Spider

__all__ = ["Crawled", "Yielded", "make_response", "run_callback", "run_offline"]

Body = str | bytes | os.PathLike[str] | dict[str, Any] | list[Any]


@dataclass(frozen=True)
class Yielded:
    """What one callback yielded: its `items`, as JSON values, and its `requests`."""

    items: list[Item]
    requests: list[Request]


@dataclass(frozen=True)
class Crawled:
    """What a whole crawl gave: its `items`, and its `report`."""

    items: list[Item]
    report: Report


def make_response(
    body: Body,
    url: str = "https://example.com/",
    *,
    status: int = 200,
    response_headers: HeaderFields | None = None,
    **request_fields: Unpack[RequestFields],
) -> HtmlResponse:
    """A response from markup, bytes, a file (given as a `Path`), or a dict or list to serve as JSON.

    `url`, `status` and `response_headers` describe the answer. Other keywords go to its `Request`.
    """
    content_type = None
    if isinstance(body, os.PathLike):
        content_type, body = mimetypes.guess_type(body)[0], Path(body).read_bytes()
    elif isinstance(body, str):
        body, content_type = body.encode(), "text/html; charset=utf-8"
    elif not isinstance(body, bytes):
        body, content_type = encode_item(body), "application/json"
    headers = Headers(response_headers)
    if content_type:
        headers.setdefault("Content-Type", content_type)
    url = _absolute(url)
    return HtmlResponse(url, status, headers, body, Request(url, **request_fields))


def _absolute(url: str) -> str:
    if (normal := urls.normalize(urls.with_scheme(url))) is None:
        raise ConfigError(f"{url!r} is not an absolute HTTP URL.")
    return normal


def run_callback(callback: Callback, response: HtmlResponse, **cb_kwargs: Any) -> Yielded:
    """What one callback makes of a response, copied as a crawl would copy it. Call it outside any event loop."""
    owner = getattr(callback, "__self__", None)
    codec = Codec(owner if isinstance(owner, Spider) else Spider(), allow_live=True)
    collector = Collector(codec)
    asyncio.run(collector.take(callback(response, **{**response.request.cb_kwargs, **cb_kwargs})))
    outcome = collector.fill(Outcome(0, "done"), None)
    if outcome.bad_items:
        raise PipelineError(outcome.bad_items[0].message)
    requests = [
        codec.request(Entry(0, 0, url, batch.recipe), batch.live)
        for batch in outcome.batches
        for url in batch.urls
    ]
    return Yielded(decode_lines(outcome.rows), requests)


class _Pages:
    def __init__(self, pages: Mapping[str, Body | Response]) -> None:
        self._pages = {urls.canonical(_absolute(url)): page for url, page in pages.items()}

    async def send(self, hop: Hop) -> HtmlResponse:
        page = self._pages.get(urls.canonical(hop.url), Response(hop.url, 404))
        page = page if isinstance(page, Response) else make_response(page)
        if hop.save_to is not None and page.status_ok:
            hop.save_to.write_bytes(page.body)
        return HtmlResponse(hop.url, page.status, page.headers, page.body, hop.request)


def run_offline(
    spider: Spider | type[Spider],
    pages: Mapping[str, Body | Response] | None = None,
    *,
    cache: str | os.PathLike[str] | None = None,
    **settings: Any,
) -> Crawled:
    """Run a whole spider against `pages`, where any other URL is a 404, or against a recorded `cache`.

    The spider's own pipelines run. Its outputs, job, history, delay and workers do not apply.
    """
    if (pages is None) == (cache is None):
        raise ConfigError("run_offline() takes either pages or a cache.")
    items: list[Item] = []
    quiet = {"output": (), "job": None, "delay": 0, "workers": 1, "cluster": None, "cache_max_age": None}
    quiet |= {"history": None, "changes": None, "ignore_changes": ()}
    settings = {**quiet, "cache": cache, "offline": cache is not None, **settings}
    plan = plan_for(spider, settings)._replace(transport=None if pages is None else _Pages(pages))
    collect = CallbackPipeline(lambda item, _: items.append(item))
    return Crawled(
        items, concluded(run_blocking(plan._replace(config=plan.config.with_item_pipeline(collect))))
    )
