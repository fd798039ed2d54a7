"""Scrapy spiders that know nothing of Bombyx. Each takes the address of the site in `scrapy_site.py`."""

import asyncio
import dataclasses
import datetime
import decimal
from pathlib import Path
from typing import ClassVar

import scrapy
from itemloaders.processors import MapCompose, TakeFirst
from scrapy import signals
from scrapy.downloadermiddlewares.retry import get_retry_request
from scrapy.exceptions import CloseSpider, DontCloseSpider, DropItem, IgnoreRequest, StopDownload
from scrapy.http import JsonRequest
from scrapy.linkextractors import LinkExtractor
from scrapy.loader import ItemLoader
from scrapy.spiders import CrawlSpider, CSVFeedSpider, Rule, SitemapSpider, XMLFeedSpider
from scrapy.utils.defer import maybe_deferred_to_future
from twisted.internet import task, threads

SETTINGS = {
    "LOG_LEVEL": "ERROR",
    "TELNETCONSOLE_ENABLED": False,
    "REMOTE_CONTROL_ENABLED": False,
    "FEEDS": {"%(name)s.jsonl": {"format": "jsonl", "overwrite": True}},
    "ROBOTSTXT_OBEY": True,
    "USER_AGENT": "project/1",
}
"""Those of the project, where the spiders are compared."""


class Base(scrapy.Spider):
    """`paths` are where it starts."""

    paths: ClassVar = ["/"]

    def __init__(self, site, **kwargs):
        super().__init__(**kwargs)
        self.site = site
        self.start_urls = [site + path for path in self.paths]


class Product(scrapy.Item):
    name = scrapy.Field(output_processor=TakeFirst(), input_processor=MapCompose(str.strip))
    price = scrapy.Field(serializer=lambda price: f"${price}")
    seen = scrapy.Field()
    trail = scrapy.Field()


@dataclasses.dataclass
class Review:
    text: str
    day: datetime.date


class Links(Base):
    name = "links"
    allowed_domains = ["127.0.0.1"]

    def parse(self, response):
        yield {
            "url": response.url,
            "cells": response.css("table > tr > td::text").getall(),
            "title": response.css("h1::text").get(),
            "class": type(response).__name__,
        }
        yield from response.follow_all(css="a")


class Crawling(Base, CrawlSpider):
    name = "crawling"
    paths = ["/list/0"]
    rules = (
        Rule(LinkExtractor(allow="/list/")),
        Rule(LinkExtractor(allow="/item/"), "item", {"kind": "tie"}),
    )
    custom_settings = {"DEPTH_LIMIT": 2}

    def item(self, response, kind):
        return {"url": response.url, "kind": kind, **{k: response.meta[k] for k in ("depth", "link_text")}}


class Mapped(SitemapSpider):
    name = "mapped"
    sitemap_rules = [("/item/", "item")]

    def __init__(self, site, paths=("/robots.txt",)):
        super().__init__()
        self.sitemap_urls = [site + path for path in paths]

    def item(self, response):
        yield {"url": response.url}


class Xml(Base, XMLFeedSpider):
    name = "xml"
    paths = ["/feed.xml"]
    itertag = "entry"

    def parse_node(self, response, node):
        return {"id": node.xpath("@id").get(), "text": node.xpath("text()").get()}


class Csv(Base, CSVFeedSpider):
    name = "csv"
    paths = ["/feed.csv"]
    delimiter = ";"

    def parse_row(self, response, row):
        return row


class Kinds(Base):
    name = "kinds"
    custom_settings = {"DEFAULT_REQUEST_HEADERS": {"X-Team": "data"}, "USER_AGENT": "kinds/1"}

    async def start(self):
        echo = f"{self.site}/echo"
        yield scrapy.Request(f"{self.site}/form", self.form)
        yield scrapy.FormRequest(echo, formdata={"a": ["1", "é"]})
        yield scrapy.FormRequest(echo, formdata={"q": "a b"}, method="GET")
        yield JsonRequest(echo, data={"b": 1, "a": None})
        yield JsonRequest(echo, data={"a": None, "b": 1})
        yield scrapy.Request(echo, method="PUT", body=b"\xff\x00", headers={"Accept": "text/csv"})
        yield scrapy.Request(echo, method="POST")
        yield scrapy.Request(f"{echo}?auth", meta={"http_user": "me", "http_pass": "secret"})
        yield scrapy.Request(f"{echo}?é=ü#part", encoding="latin-1", flags=["mine"])

    def form(self, response):
        yield scrapy.FormRequest.from_response(response, formdata={"user": "me"})

    def parse(self, response):
        request = response.request
        yield {
            "class": type(request).__name__,
            "url": response.url,
            "flags": request.flags,
            **response.json(),
        }


class Awaiting(Base):
    name = "awaiting"

    async def parse(self, response):
        await asyncio.sleep(0)
        moved = scrapy.Request(f"{self.site}/to/302/item/1")
        moved = await (moved if hasattr(moved, "__await__") else self.download(moved))
        gone = await self.download(scrapy.Request(f"{self.site}/status/404"))
        self.crawler.engine.crawl(scrapy.Request(f"{self.site}/item/2", self.item))
        return [{"url": moved.url, "status": gone.status}]

    def download(self, request):
        engine = self.crawler.engine
        if hasattr(engine, "download_async"):
            return engine.download_async(request)
        return maybe_deferred_to_future(engine.download(request))

    def item(self, response):
        return {"url": response.url}


class Local(Base):
    name = "local"

    async def start(self):
        yield Product(name="first")
        yield {"name": "second"}
        yield scrapy.Request("data:,text")
        yield scrapy.Request(Path(__file__).as_uri())

    def parse(self, response):
        yield {"size": len(response.body), "class": type(response).__name__}


class Redirected(Base):
    name = "redirected"
    paths = ["/to/301/to/302/item/1", "/refresh"]
    allowed_domains = ["127.0.0.1"]

    async def start(self):
        async for request in super().start():
            yield request
        for status in (302, 307):
            yield scrapy.Request(f"{self.site}/to/{status}/echo", method="POST", body=str(status))
        yield scrapy.Request(
            f"{self.site}/to/302/item/2", meta={"dont_redirect": True, "handle_httpstatus_all": True}
        )
        yield scrapy.Request(f"{self.site}/to/302/item/3", meta={"handle_httpstatus_list": [302]})
        yield scrapy.Request(f"{self.site}/item/4", self.again)

    def again(self, response):
        yield response.follow("/to/302/item/4")
        yield response.follow("/away")

    def parse(self, response):
        meta = {key: value for key, value in response.meta.items() if key.startswith("redirect_")}
        yield {
            "url": response.url,
            "status": response.status,
            "to": str(response.headers.get("Location")),
            **meta,
        }


class Failing(Base):
    name = "failing"
    custom_settings = {"RETRY_TIMES": 1, "REDIRECT_MAX_TIMES": 2}

    async def start(self):
        self.heard = []
        for path, meta in [
            ("/status/404", {}),
            ("/status/500", {}),
            ("/status/502", {"dont_retry": True}),
            ("/status/504", {"handle_httpstatus_list": [504]}),
            ("/status/500?never", {"max_retry_times": 0}),
            ("/flaky", {}),
            ("/captcha", {}),
            ("/stall", {"download_timeout": 0.3, "dont_retry": True}),
            ("/cut", {"dont_retry": True}),
            ("/to/302/to/302/to/302/item/1", {}),
        ]:
            yield scrapy.Request(
                self.site + path, self.page, "POST", meta=meta, errback=self.failed, cb_kwargs={"path": path}
            )

    def page(self, response, path):
        if "captcha" in response.text:
            return get_retry_request(response.request, spider=self)
        return {"path": path, "status": response.status, "retries": response.meta.get("retry_times")}

    def failed(self, failure):
        status = getattr(getattr(failure.value, "response", None), "status", None)
        self.heard.append([failure.request.cb_kwargs["path"], failure.type.__name__, str(status)])


class Cookies(Base):
    name = "cookies"

    async def start(self):
        for user in (1, "1", "b"):
            yield scrapy.Request(f"{self.site}/login?user={user!r}", meta={"cookiejar": user})
        yield scrapy.Request(f"{self.site}/echo/in/a", self.by_hand, cookies={"currency": "EUR"})

    def by_hand(self, response):
        yield response.follow("/echo/in/b", self.echo)
        yield response.follow("/echo/out", self.echo)
        yield response.follow("/echo/in/header", self.echo, headers={"Cookie": "a=1"})

    def parse(self, response):
        jar = response.meta["cookiejar"]
        yield response.follow(f"/echo?{jar!r}", self.echo, meta={"cookiejar": jar})
        yield response.follow(
            f"/echo?without={jar!r}", self.echo, meta={"cookiejar": jar, "dont_merge_cookies": True}
        )

    def echo(self, response):
        yield {"url": response.url, "cookie": (response.request.headers.get("Cookie") or b"").decode()}


class NoCookies(Cookies):
    name = "no_cookies"
    custom_settings = {"COOKIES_ENABLED": False}


class NoRedirects(Redirected):
    name = "no_redirects"
    handle_httpstatus_list = [301, 302, 307]
    custom_settings = {"REDIRECT_ENABLED": False, "METAREFRESH_ENABLED": False}


class Polite(Base):
    name = "polite"

    def parse(self, response):
        yield {"url": response.url}
        yield response.follow("/private/a")
        yield response.follow("/private/b", meta={"dont_obey_robotstxt": True})


class Rude(Polite):
    name = "rude"
    custom_settings = {"ROBOTSTXT_OBEY": False}


class Loading(Base):
    """An Item goes from a list to its page in `meta`, and a dataclass in `cb_kwargs`."""

    name = "loading"
    paths = ["/list/0"]

    def parse(self, response):
        for link in response.css("a.item"):
            loader = ItemLoader(Product(trail=[]), link)
            loader.add_css("name", "::text")
            review = Review(link.attrib["href"][-1], datetime.date(2026, 1, 2))
            yield response.follow(
                link, self.item, meta={"item": loader.load_item()}, cb_kwargs={"review": review}
            )

    def item(self, response, review):
        item = response.meta["item"]
        item["seen"] = datetime.datetime(2026, 1, 2, 3, tzinfo=datetime.UTC)
        item["price"] = decimal.Decimal(response.url[-1]) / 2
        yield item
        yield review


class Sharing(Base):
    name = "sharing"
    paths = ["/list/0"]

    def parse(self, response):
        found = []
        for link in response.css("a.item"):
            yield response.follow(link, self.item, meta={"found": found})

    def item(self, response):
        response.meta["found"].append(response.url)
        if len(response.meta["found"]) == 3:
            yield {"urls": sorted(response.meta["found"])}


class Stamp:
    def process_item(self, item, spider):
        if isinstance(item, Product):
            if item["price"] == 0:
                raise DropItem("free")
            item["trail"] = [type(item["seen"]).__name__, type(item["price"]).__name__, spider.name]
        return item


class Second:
    @classmethod
    def from_crawler(cls, crawler):
        pipeline = cls()
        pipeline.mark = crawler.settings["MARK"]
        return pipeline

    async def process_item(self, item, spider=None):
        await asyncio.sleep(0)
        if isinstance(item, Review):
            return {"year": item.day.year} if item.text != "0" else None
        item["trail"].append(self.mark)
        return item


class Signing:
    def process_request(self, request, spider):
        request.headers["X-Team"] = f"before {request.headers.get('User-Agent')}"
        if request.url.endswith("/ignored"):
            raise IgnoreRequest
        if request.url.endswith("/made"):
            return scrapy.http.HtmlResponse(request.url, body=b"<h1>made</h1>")
        return None

    def process_response(self, request, response, spider=None):
        request.meta["seen"] = [*request.meta.get("seen", []), f"outer {response.status}"]
        return response

    def process_exception(self, request, exception, spider=None):
        return request.replace(url=request.url.replace("/cut", "/item/9")) if "/cut" in request.url else None


class Inner:
    async def process_response(self, request, response, spider=None):
        request.meta["seen"] = [*request.meta.get("seen", []), f"inner {response.status}"]
        return response.replace(body=response.body.upper())


class Tagging:
    async def process_start(self, start):
        async for request in start:
            yield request.replace(cb_kwargs={"first": True})

    def process_spider_input(self, response, spider=None):
        response.meta["input"] = True

    async def process_spider_output(self, response, result, spider=None):
        async for value in result:
            if isinstance(value, dict):
                yield {**value, "from": response and response.url}
            elif "unwanted" not in value.url:
                yield value

    def process_spider_exception(self, response, exception, spider=None):
        return [{"recovered": str(exception)}]


class Piped(Loading):
    name = "piped"
    custom_settings = {"ITEM_PIPELINES": {Second: 20, f"{__name__}.Stamp": 10}, "MARK": "second"}


class Middled(Base):
    name = "middled"
    custom_settings = {
        "DOWNLOADER_MIDDLEWARES": {Signing: 450, Inner: 650},
        "SPIDER_MIDDLEWARES": {Tagging: 500},
        "RETRY_ENABLED": False,
    }

    def parse(self, response, first=False):
        meta = response.meta
        yield {"title": response.css("h1::text").get(), "seen": meta["seen"], "input": meta["input"]}
        if first:
            yield from response.follow_all(["/to/302/item/1", "/ignored", "/made", "/cut", "/unwanted"])
            yield response.follow("/ignored?", errback=self.failed, dont_filter=True)
            raise ValueError("late")

    def failed(self, failure):
        yield {"error": failure.type.__name__}


class Listening(Piped):
    """What it hears, it leaves in `heard`, which the tests read."""

    name = "listening"

    @classmethod
    def from_crawler(cls, crawler, **kwargs):
        spider = super().from_crawler(crawler, **kwargs)
        spider.heard = []
        crawler.signals.connect(spider.opened, signals.spider_opened)
        crawler.signals.connect(spider.scraped, signals.item_scraped)
        return spider

    def opened(self, spider):
        self.heard.append(f"opened {spider.settings['MARK']}")

    def scraped(self, item, response):
        self.crawler.stats.inc_value("mine")
        self.heard.append(f"{type(item).__name__} {response.css('h1::text').get()}")

    def closed(self, reason):
        names = ("mine", "item_scraped_count", "item_dropped_count", "request_depth_max")
        self.heard.append(f"closed {reason} {[self.crawler.stats.get_value(name) for name in names]}")


class Closing(Base):
    name = "closing"

    def parse(self, response):
        yield {"before": True}
        raise CloseSpider("enough")

    def closed(self, reason):
        self.heard = [reason]


class Idling(Base):
    """It has no start request. A handler of `spider_idle` gives two, and a timer a third."""

    name = "idling"
    paths = []

    @classmethod
    def from_crawler(cls, crawler, **kwargs):
        spider = super().from_crawler(crawler, **kwargs)
        spider.heard = []
        crawler.signals.connect(spider.idle, signals.spider_idle)
        return spider

    def idle(self):
        from twisted.internet import reactor

        self.heard.append("idle")
        request = scrapy.Request(f"{self.site}/item/{len(self.heard)}")
        if len(self.heard) < 3:
            self.crawler.engine.crawl(request)
        elif len(self.heard) == 3:
            reactor.callLater(0.1, self.crawler.engine.crawl, request)
            raise DontCloseSpider
        else:
            raise CloseSpider("all_done")

    def parse(self, response):
        return {"url": response.url}


class Threaded:
    def process_item(self, item, spider=None):
        return threads.deferToThread(dict, item, threaded=True)


class Twisting(Base):
    name = "twisting"
    custom_settings = {"ITEM_PIPELINES": {Threaded: 1}}

    async def parse(self, response):
        from twisted.internet import reactor

        yield {"later": await maybe_deferred_to_future(task.deferLater(reactor, 0.01, str, 7))}


class Ears:
    """It leaves in the spider's `heard` the name of each signal that is sent."""

    @classmethod
    def from_crawler(cls, crawler):
        def hearing(name):
            return lambda: crawler.spider.heard.append(name)

        ears, crawler.spider.heard = cls(), []
        for name, signal in vars(signals).items():
            if type(signal) is object and name not in (
                "scheduler_empty",
                "bytes_received",
                "headers_received",
            ):
                setattr(ears, name, hearing(name))
                crawler.signals.connect(getattr(ears, name), signal)
        return ears


class Signalled(Piped):
    name = "signalled"
    custom_settings = Piped.custom_settings | {"EXTENSIONS": {Ears: 1}}

    def parse(self, response):
        yield from super().parse(response)
        yield from super().parse(response)
        yield Product(name="it has no price")
        raise ValueError("late")


class Cutting(Base):
    name = "cutting"
    paths = ["/item/1", "/item/2"]

    @classmethod
    def from_crawler(cls, crawler, **kwargs):
        spider = super().from_crawler(crawler, **kwargs)
        crawler.signals.connect(spider.headers, signals.headers_received)
        crawler.signals.connect(spider.bytes, signals.bytes_received)
        return spider

    def headers(self, request):
        if request.url.endswith("1"):
            raise StopDownload(fail=False)

    def bytes(self, data, request):
        request.meta["size"] = len(data)

    def parse(self, response):
        return {"size": response.meta.get("size"), "body": response.text, "flags": response.flags}


class Shouting:
    """A download handler for a scheme of its own, and for HTTP."""

    lazy = True

    def answer(self, request):
        body = f"{request.url[-4:].upper()} {request.headers.get('Cookie')}"
        return scrapy.http.TextResponse(
            request.url, body=body.encode(), headers={"Set-Cookie": "a=1; Path=/"}
        )

    if scrapy.version_info < (2, 14):

        def download_request(self, request, spider):
            return self.answer(request)
    else:

        async def download_request(self, request):
            return self.answer(request)

    async def close(self):
        pass


class AddsHandler:
    def update_settings(self, settings):
        settings["DOWNLOAD_HANDLERS"].update({"http": Shouting, "shout": Shouting})


class Handled(Base):
    name = "handled"
    paths = ["/home"]
    custom_settings = {"ADDONS": {AddsHandler: 1}, "ROBOTSTXT_OBEY": False}

    def parse(self, response):
        yield {"text": response.text}
        yield from map(scrapy.Request, [f"{self.site}/next", "shout://host/away"])


class Nesting(Base):
    """One list reaches callbacks from the spider, from start requests and inside other values."""

    name = "nesting"

    async def start(self):
        self.heard = []
        for number in range(3):
            yield scrapy.Request(f"{self.site}/list/{number}", meta={"context": {"all": self.heard}})

    def parse(self, response):
        yield response.follow(response.css("a.item")[0], self.item, cb_kwargs=response.meta["context"])

    def item(self, response, all):
        all.append(response.url[-1])
        return {"count": len(all)}


class Filing(Base):
    name = "filing"
    custom_settings = {"ITEM_PIPELINES": {"scrapy.pipelines.files.FilesPipeline": 1}, "FILES_STORE": "files"}

    def parse(self, response):
        for paths in (["/feed.csv", "/status/404"], ["/feed.csv", "/status/403"]):
            yield {"file_urls": [self.site + path for path in paths]}


class Retrying(Base):
    """It retries in its errback, which is no failure once that works."""

    name = "retrying"
    custom_settings = {"RETRY_ENABLED": False}

    async def start(self):
        yield scrapy.Request(f"{self.site}/flaky", errback=self.again)

    def again(self, failure):
        yield failure.request.replace(dont_filter=True)

    def parse(self, response):
        return {"text": response.text}


class Exporting(Base):
    """Each of its pages leads to the next alone, so the order of its items is certain."""

    name = "exporting"
    paths = ["/list/0"]
    custom_settings = {
        "FEEDS": {
            **{f"feeds/all.{kind}": {"format": kind} for kind in ("csv", "json", "jsonl", "xml")},
            "feeds/%(name)s-%(batch_id)d.json": {"format": "json", "batch_item_count": 5, "indent": 1},
            "feeds/some.csv": {
                "format": "csv",
                "item_classes": [Product],
                "fields": {"price": "Prix", "name": "Nom"},
                "encoding": "cp1252",
                "item_export_kwargs": {"delimiter": ";"},
            },
            "feeds/packed.jl.gz": {
                "format": "jl",
                "postprocessing": ["scrapy.extensions.postprocessing.GzipPlugin"],
                "gzip_mtime": 0,
            },
            "%(name)s.jsonl": {"format": "jsonl", "overwrite": True},
        }
    }

    def parse(self, response):
        page = int(response.url[-1])
        when = datetime.datetime(2026, 1, 2, 3, 4, page)
        yield {"name": "=é", "tags": ["a", "b,c"], "ratio": 1.0, "none": None, "token": 1, "item": 2}
        yield {"name": ("x", 1), "tags": {"when": when}, "ratio": decimal.Decimal("1.50"), "other": True}
        yield Product(price=page, name="café", seen=when)
        yield Review("fine", when.date())
        if page < 3:
            yield response.follow(f"/list/{page + 1}")


class Member(scrapy.Item):
    name = scrapy.Field()


class Members(Base, CrawlSpider):
    """With the setting KEEPS_EMPTY, it yields an item even for a wall's page."""

    name = "members"
    rules = (Rule(LinkExtractor(allow="/member/"), "member"),)

    def member(self, response):
        if (name := response.css("p::text").get()) or self.settings["KEEPS_EMPTY"]:
            yield Member(name=name)


class Remembering(Base):
    name = "remembering"

    def parse(self, response):
        self.heard = response.url


class Shop(scrapy.Spider):
    """The benchmarks' spider."""

    name = "shop"

    async def start(self):
        yield scrapy.Request(self.url)

    def parse(self, response):
        for card in response.css("article.product"):
            yield {
                "id": card.attrib["data-id"],
                "name": card.css("h3 a::text").get(),
                "price": card.css(".price::text").get(),
                "tags": card.css(".tag::text").getall(),
            }
        yield from response.follow_all(css="a[href]")
