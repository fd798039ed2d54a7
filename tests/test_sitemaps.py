import gzip

import pytest
from helpers import collect, reasons
from server import Reply

from bombyx import SitemapSpider
from bombyx.testing import run_offline

URLS = ["http://a.test/1?a=1&copy=2", "http://a.test/%C3%A9"]
SITEMAP = (
    '<?xml version="1.0" encoding="UTF-8"?><urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">'
    "<url><loc>http://a.test/1?a=1&amp;copy=2</loc></url><url><loc>\n http://a.test/é </loc></url></urlset>"
)


class Mapped(SitemapSpider):
    def __init__(self, url="http://a.test/map", **attributes):
        self.sitemap_urls = [url]
        vars(self).update(attributes)

    def parse(self, response):
        return response.url


def listed(sitemap, **attributes):
    result = run_offline(Mapped(**attributes), {"http://a.test/map": sitemap, **dict.fromkeys(URLS, "")})
    assert result.report.ok
    assert not result.report.missing
    return sorted(result.items, reverse=True)


@pytest.mark.parametrize(
    "sitemap",
    [
        SITEMAP,
        "\ufeff\r\n\n" + SITEMAP,
        gzip.compress(SITEMAP.encode()),
        SITEMAP.encode("utf-16"),
        SITEMAP.replace("&amp;", "&"),
        SITEMAP.replace("<url>", "<url><loc></loc></url><url><image:loc>http://a.test/i.png</image:loc>"),
        SITEMAP.replace("<loc>", "<loc><![CDATA[").replace("</loc>", "]]></loc>").replace("&amp;", "&"),
        SITEMAP.replace("</url>", "<!-- <url><loc>http://a.test/no</loc></url> -->"),
        SITEMAP.replace("<u", "<s:u")
        .replace("</u", "</s:u")
        .replace("<loc", "<s:loc")
        .replace("</loc", "</s:loc"),
        f"<html><body>{SITEMAP}</body></html>",
        "\r\n".join(URLS) + "\r\n\r\n",
        "<rss><channel><link>http://a.test/no</link>"
        + "".join(f"<item><link>{url}</link></item>" for url in URLS),
        "<feed>"
        + "".join(f'<entry><link rel="edit" href="/no"/><link href="{url}"/></entry>' for url in URLS),
    ],
)
def test_every_url_unchanged_however_the_sitemap_is_written(sitemap):
    assert listed(sitemap) == URLS


def test_allow_deny_and_since():
    dated = SITEMAP.replace("2</loc>", "2</loc><lastmod>2026-03-01</lastmod>")
    assert listed(dated, allow="/1") == listed(dated, deny=["%C3"]) == URLS[:1]
    assert listed(dated, since="2026-03-02") == URLS[1:]
    assert listed(dated, since="2026-03-01T12:00:00Z") == URLS


def test_robots_txt_to_an_index_that_lists_itself_to_50000_urls(serve):
    site = serve({"*": ""})
    index = "".join(f"<sitemap><loc>{site.url}/{name}</loc></sitemap>" for name in ("index", "big"))
    big = "".join(f"<url><loc>{site.url}/{n}</loc></url>" for n in range(50_000))
    site.routes |= {
        "/robots.txt": f"User-agent: *\nDisallow:\nSITEMAP: {site.url}/index # all\n",
        "/index": f"<sitemapindex>{index}</sitemapindex>",
        "/big": Reply(gzip.compress(f"<urlset>{big}</urlset>".encode())),
    }
    report, _ = collect(Mapped(f"{site.url}/robots.txt"), max_items=10)
    assert (report.pages + report.pending, report.skipped) == (3 + 50_000, {"duplicate": 1})


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("<h1>Not found</h1>", "not_sitemap"),
        (gzip.compress(SITEMAP.encode())[:-20], "decoding"),
        (None, "too_large"),
    ],
)
def test_what_is_no_sitemap_fails(body, reason):
    body = body or gzip.compress(bytes(65 * 2**20), 1)
    assert reasons(run_offline(Mapped(), {"http://a.test/map": body}).report) == [reason]
