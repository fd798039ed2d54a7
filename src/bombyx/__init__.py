"""Bombyx: an async web-scraping framework that loses nothing in silence.

Each name is imported on first use, so that `bombyx --help` does not wait for an HTML parser.
"""

import importlib
from typing import TYPE_CHECKING

from bombyx import meta_keys
from bombyx.version import __version__

_HOMES = {
    "config": "RunConfig",
    "downloads": "Download",
    "engine.run": "crawl run_spider stream",
    "errors": (
        "BombyxError ConfigError HttpError PipelineError SelectorError SpiderError "
        "DropItem Retry SkipRequest StopCrawl"
    ),
    "headers": "Headers",
    "html.element": "HtmlElement",
    "html.forms": "Upload",
    "items": "Item item_from",
    "links": "Links",
    "middlewares.proxy": "ProxyMiddleware",
    "middlewares.retry": "RetryMiddleware",
    "middlewares.skip_non_html": "SkipNonHtmlMiddleware",
    "middlewares.user_agent": "UserAgentMiddleware",
    "pipelines.callback": "CallbackPipeline",
    "pipelines.csv": "CsvPipeline",
    "pipelines.json": "JsonLinesPipeline JsonPipeline",
    "pipelines.parquet": "ParquetPipeline",
    "pipelines.sqlite": "SqlitePipeline",
    "pipelines.xml": "XmlPipeline",
    "protocols": "ItemPipeline Middleware",
    "report": "Failure FailureGroup Report",
    "request": "Render Request",
    "response": "HtmlResponse Response",
    "sitemap": "SitemapSpider",
    "spider": "Spider",
}
_HOME_OF = {name: module for module, names in _HOMES.items() for name in names.split()}

__all__ = [
    "BombyxError",
    "CallbackPipeline",
    "ConfigError",
    "CsvPipeline",
    "Download",
    "DropItem",
    "Failure",
    "FailureGroup",
    "Headers",
    "HtmlElement",
    "HtmlResponse",
    "HttpError",
    "Item",
    "ItemPipeline",
    "JsonLinesPipeline",
    "JsonPipeline",
    "Links",
    "Middleware",
    "ParquetPipeline",
    "PipelineError",
    "ProxyMiddleware",
    "Render",
    "Report",
    "Request",
    "Response",
    "Retry",
    "RetryMiddleware",
    "RunConfig",
    "SelectorError",
    "SitemapSpider",
    "SkipNonHtmlMiddleware",
    "SkipRequest",
    "Spider",
    "SpiderError",
    "SqlitePipeline",
    "StopCrawl",
    "Upload",
    "UserAgentMiddleware",
    "XmlPipeline",
    "__version__",
    "crawl",
    "item_from",
    "meta_keys",
    "run_spider",
    "stream",
]

if TYPE_CHECKING:
    from bombyx.config import RunConfig
    from bombyx.downloads import Download
    from bombyx.engine.run import crawl, run_spider, stream
    from bombyx.errors import (
        BombyxError,
        ConfigError,
        DropItem,
        HttpError,
        PipelineError,
        Retry,
        SelectorError,
        SkipRequest,
        SpiderError,
        StopCrawl,
    )
    from bombyx.headers import Headers
    from bombyx.html.element import HtmlElement
    from bombyx.html.forms import Upload
    from bombyx.items import Item, item_from
    from bombyx.links import Links
    from bombyx.middlewares.proxy import ProxyMiddleware
    from bombyx.middlewares.retry import RetryMiddleware
    from bombyx.middlewares.skip_non_html import SkipNonHtmlMiddleware
    from bombyx.middlewares.user_agent import UserAgentMiddleware
    from bombyx.pipelines.callback import CallbackPipeline
    from bombyx.pipelines.csv import CsvPipeline
    from bombyx.pipelines.json import JsonLinesPipeline, JsonPipeline
    from bombyx.pipelines.parquet import ParquetPipeline
    from bombyx.pipelines.sqlite import SqlitePipeline
    from bombyx.pipelines.xml import XmlPipeline
    from bombyx.protocols import ItemPipeline, Middleware
    from bombyx.report import Failure, FailureGroup, Report
    from bombyx.request import Render, Request
    from bombyx.response import HtmlResponse, Response
    from bombyx.sitemap import SitemapSpider
    from bombyx.spider import Spider
else:

    def __getattr__(name: str) -> object:
        if name not in _HOME_OF:
            raise AttributeError(f"module 'bombyx' has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(f"bombyx.{_HOME_OF[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return __all__
