"""Behind a login form with a CSRF token, where the session expires midway.

bombyx run examples/login.py -o orders.csv
"""

from collections.abc import AsyncIterator

from bombyx import HtmlResponse, Retry, Spider


class Orders(Spider):
    def __init__(
        self, site: str = "http://127.0.0.1:8765", user: str = "demo", password: str = "silk"
    ) -> None:
        self.start_urls = [f"{site}/orders"]
        self.account = {"user": user, "password": password}

    async def parse(self, response: HtmlResponse) -> AsyncIterator[object]:
        if response.select_first("form#login"):  # the first visit, or the session has expired
            await self.fetch(response.submit("form#login", self.account))
            raise Retry("logged out", delay=0)
        yield response.select("table")[0].table()
        yield response.follow_css("a.next")
