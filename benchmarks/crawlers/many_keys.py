"""A thousand rows for each page. On the second night one in a hundred has changed, and as many are gone."""

from bombyx import Spider


class ManyKeys(Spider):
    def __init__(self, site: str, keys: int, night: int):
        self.start_urls, self.night = (f"{site}/page/{n}" for n in range(keys // 1000)), night

    def parse(self, response):
        first = 1000 * int(response.url.rpartition("/")[2])
        return [
            {"sku": f"{n * 2654435761 % 2**32:08x}", "price": n + self.night * (n % 100 == 1)}
            for n in range(first, first + 1000)
            if n % 100 or not self.night
        ]
