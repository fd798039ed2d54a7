"""A JSON API that pages by cursor.

bombyx run examples/json_api.py -o products.jsonl
"""

from collections.abc import Iterator

from bombyx import HtmlResponse, Spider


class Api(Spider):
    def __init__(self, site: str = "http://127.0.0.1:8765") -> None:
        self.start_urls = [f"{site}/api/products"]

    def parse(self, response: HtmlResponse) -> Iterator[object]:
        answer = response.json()
        yield answer["products"]
        if answer["next"]:
            yield response.request.with_params({"cursor": answer["next"]})
