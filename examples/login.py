"""Behind a login form with a CSRF token, where the session expires midway.

bombyx run examples/login.py -o orders.csv
"""

from collections.abc import AsyncIterator

from bombyx import HtmlResponse, Spider


class Orders(Spider):
    def __init__(
        self, site: str = "http://127.0.0.1:8765", user: str = "demo", password: str = "silk"
    ) -> None:
        self.site, self.account = site, {"user": user, "password": password}
        self.start_urls = [f"{site}/orders"]

    async def login(self, session: str | None) -> None:
        page = await self.fetch(f"{self.site}/login")
        await self.fetch(page.submit("form#login", self.account))

    def logged_out(self, response: HtmlResponse) -> bool:
        return response.select_first("form#login") is not None

    async def parse(self, response: HtmlResponse) -> AsyncIterator[object]:
        yield response.select("table")[0].table()
        yield response.follow_css("a.next")
