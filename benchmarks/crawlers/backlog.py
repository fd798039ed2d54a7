"""Queue millions of URLs and fetch a few thousand: `python backlog.py SITE URLS HOSTS`.

The hosts are names under .test, reached through SITE as a proxy, so none is ever looked up.
"""

import sys

from bombyx import Request, Spider, run_spider

SITE, URLS, HOSTS = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
PER_PAGE = 1000


class Backlog(Spider):
    def start_requests(self):
        for page in range(URLS // PER_PAGE):
            yield Request(f"http://seed.test/tree/1/0.html?{page}", cb_kwargs={"page": page}, priority=1)

    def parse(self, response, page=None):
        if page is not None:
            for number in range(page * PER_PAGE, (page + 1) * PER_PAGE):
                yield Request(
                    f"http://host-{number % HOSTS}.test/tree/1/1.html?product={number * 7919 % URLS}"
                )


report = run_spider(Backlog(), proxy=SITE, job="job", max_pages=URLS // PER_PAGE + 2 * HOSTS + 5000)
assert report.ok
assert report.requests == URLS + URLS // PER_PAGE == report.pages + report.pending, report
