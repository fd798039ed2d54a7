"""python with_bombyx.py URL PAGES OUTPUT wait_for|plain [JOB]"""

import os
import sys

from bombyx import Render, Request, Spider, run_spider

URL, PAGES, OUTPUT, HOW, *JOB = sys.argv[1:]
PROGRESS = os.environ.get("BENCHMARK_PROGRESS")


class Shop(Spider):
    def start_requests(self):
        render = Render(wait_for=".product") if HOW == "wait_for" else True
        return (Request(f"{URL}/{page}.html", render=render) for page in range(int(PAGES)))

    def parse(self, response):
        if PROGRESS:  # a byte for each page
            with open(PROGRESS, "a") as file:
                file.write(".")
        return [
            {"id": card.attr("data-id"), "name": card.text_from("h3")} for card in response.select(".product")
        ]


sys.exit(not run_spider(Shop(), output=OUTPUT, job=JOB[0] if JOB else None, browser_tabs=4).ok)
