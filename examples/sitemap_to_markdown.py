"""Every guide in the site's sitemap, as Markdown.

bombyx run examples/sitemap_to_markdown.py -o guides.jsonl
"""

from bombyx import HtmlResponse, SitemapSpider


class Guides(SitemapSpider):
    allow = r"/guide/"

    def __init__(self, site: str = "http://127.0.0.1:8765") -> None:
        self.sitemap_urls = [f"{site}/robots.txt"]

    def parse(self, response: HtmlResponse) -> dict[str, str]:
        return {
            "url": response.url,
            "title": response.text_from("h1"),
            "markdown": response.markdown(main=True),
        }
