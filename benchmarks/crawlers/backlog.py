"""Queue millions of URLs and fetch a few thousand: `python backlog.py SITE URLS HOSTS`.

The hosts are names under .test, reached through SITE as a proxy, so none is ever looked up.
"""

import sys

from bombyx import Request, Spider, run_spider

SITE, URLS, HOSTS = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
PER_PAGE = 1000


class Backlog(Spider):
    start_urls = ["http://seed.test/tree/1/0.html"]

    def parse(self, response):
        for page in range(URLS // PER_PAGE):
            yield response.follow(f"?{page}", callback=self.listing, cb_kwargs={"page": page}, priority=1)

    def product(self, response):
        pass

    def listing(self, response, page):
        for number in range(page * PER_PAGE, (page + 1) * PER_PAGE):
            url = f"http://host-{number % HOSTS}.test/tree/1/1.html?product={number * 7919 % URLS}"
            yield Request(url, callback=self.product)


report = run_spider(Backlog(), proxy=SITE, job="job", max_pages=URLS // PER_PAGE + 2 * HOSTS + 5000)
assert report.ok
assert report.requests == 1 + URLS + URLS // PER_PAGE == report.pages + report.pending, report
