import parsel_tasks
import scrapy
from scrapy.crawler import AsyncCrawlerProcess
from scrapy.downloadermiddlewares import cookies
from scrapy.spiders import SitemapSpider
from task import CONCURRENCY, OUTPUT, OWN_PAGES, PER_HOST, TASK, URLS
from tldextract import TLDExtract

# Scrapy's own would download the public suffix list at the first cookie.
cookies._split_domain = TLDExtract(include_psl_private_domains=True, suffix_list_urls=(), cache_dir=None)


class Bench(scrapy.Spider):
    name = "bench"

    async def start(self):
        for url in URLS:
            yield scrapy.Request(url)

    def parse(self, response):
        if TASK == "api":
            answer = response.json()
            yield from answer["items"]
            yield from response.follow_all(answer["next"])
        elif TASK == "manual":
            yield parsel_tasks.manual(response, response.url)
            yield from response.follow_all(css=OWN_PAGES)
        elif TASK == "real":
            yield parsel_tasks.real(response, response.url)
        elif TASK == "links":
            yield from ({"link": response.urljoin(href)} for href in response.css("a::attr(href)").getall())
        elif TASK == "files":
            sources = [response.urljoin(src) for src in response.css("img::attr(src)").getall()]
            yield {"url": response.url, "file_urls": sources}
            yield from response.follow_all(css="a[href]")
        elif TASK == "table":
            yield from parsel_tasks.table(response)
        else:
            yield from parsel_tasks.products(response)
            yield from response.follow_all(css="a[href]")


class Mapped(SitemapSpider):
    name = "mapped"
    sitemap_urls = URLS

    def parse(self, response):
        return parsel_tasks.products(response)


class CountFiles:
    def process_item(self, item):
        return {"url": item["url"], "saved": len(item["files"])}


class Workbook:
    """Scrapy has no Excel format, so this is the usual pipeline, on openpyxl at its fastest."""

    def open_spider(self):
        import openpyxl

        self.book, self.has_header = openpyxl.Workbook(write_only=True), False
        self.sheet = self.book.create_sheet()

    def process_item(self, item):
        if not self.has_header:
            self.has_header = True
            self.sheet.append(list(item))
        self.sheet.append([",".join(value) if isinstance(value, list) else value for value in item.values()])
        return item

    def close_spider(self):
        self.book.save(OUTPUT)


feed = {"format": OUTPUT.split(".")[1], "overwrite": True}
if OUTPUT.endswith(".gz"):
    feed |= {"postprocessing": ["scrapy.extensions.postprocessing.GzipPlugin"], "gzip_compresslevel": 6}
settings = {
    "LOG_LEVEL": "WARNING",
    "TELNETCONSOLE_ENABLED": False,
    "REMOTE_CONTROL_ENABLED": False,
    "ASYNCIO_EVENT_LOOP": "uvloop.Loop",
    "HTTPCACHE_ENABLED": TASK == "cached",
    "FEEDS": {OUTPUT: feed},
}
if CONCURRENCY:
    settings |= {"CONCURRENT_REQUESTS": CONCURRENCY, "CONCURRENT_REQUESTS_PER_DOMAIN": PER_HOST}
if TASK == "files":
    pipelines = {"scrapy.pipelines.files.FilesPipeline": 1, CountFiles: 2}
    settings |= {"ITEM_PIPELINES": pipelines, "FILES_STORE": "files"}
if OUTPUT.endswith(".xlsx"):
    settings |= {"ITEM_PIPELINES": {Workbook: 1}, "FEEDS": {}}
if TASK == "resume":
    settings |= {"JOBDIR": "job", "CLOSESPIDER_PAGECOUNT": 1}
if __name__ == "__main__":
    process = AsyncCrawlerProcess(settings)
    process.crawl(Mapped if TASK == "sitemap" else Bench)
    process.start()
