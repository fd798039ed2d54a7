import gzip

import pytest
from helpers import collect, reasons
from server import Reply

from bombyx import ConfigError, Request, SitemapSpider
from bombyx.testing import make_response, run_offline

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


@pytest.mark.parametrize(
    "date", ["0000-00-00", "0000-00-00 00:00:00", "2020-13-45", "0001-01-01T00:00:00", "soon"]
)
def test_a_date_that_cannot_be_read_counts_as_none(date):
    assert listed(SITEMAP.replace("</loc>", f"</loc><lastmod>{date}</lastmod>"), since="2026-01-01") == URLS


def followed(body):
    response = make_response(body, "http://a.test/feeds/all")
    yielded = [[each] if isinstance(each, Request) else each for each in Mapped().parse_sitemap(response)]
    return [request.url.removeprefix("http://a.test") for each in yielded for request in each]


@pytest.mark.parametrize(
    ("body", "urls"),
    [
        ("""<feed><entry><link href="/wiki/Moore's_law"/></entry></feed>""", ["/wiki/Moore's_law"]),
        ("<a:feed xmlns:a='urn:a'><a:entry><a:link href='/1'/></a:entry></a:feed>", ["/1"]),
        (
            "<feed xml:base='/x/'><entry xml:base='y/'><link href='1'/></entry><entry><link href='2'/></feed>",
            ["/x/y/1", "/x/2"],
        ),
        ("<feed><entry><source><link href='/no'/></source><link href='/1'/></entry></feed>", ["/1"]),
        ("<feed><entry><link type='application/pdf' href='/no'/><link href='/1'/></entry></feed>", ["/1"]),
        (
            "<feed><entry><content><div><link href='/no'/></div></content><id>http://a.test/1</id></feed>",
            ["/1"],
        ),
        ("<rss><item><atom:link href='/no'/><link>/1</link></item><item><title>None</title></item>", ["/1"]),
        ("<rss><item><title>a<link>/1<description>b<item><link>/2</rss>", ["/1", "/2"]),
        (
            "<rss><item><guid isPermaLink='false'>http://a.test/no</guid><item><guid>http://a.test/1</guid></rss>",
            ["/1"],
        ),
        (
            "<sitemapindex><sitemap>http://a.test/1</sitemap><sitemap><url>http://a.test/2</url></sitemap>",
            ["/1", "/2"],
        ),
        ("<urlset><url> http://a.test/1 </url><url><image:loc>http://a.test/no</image:loc></url>", ["/1"]),
        ("<html><body><div><rss><item><link>/1</link></item></rss></div></body></html>", ["/1"]),
        ("<urlset><loc>http://a.test/1</loc><loc>http://a.test/2</loc></urlset>", ["/1", "/2"]),
    ],
)
def test_each_entry_gives_its_own_url(body, urls):
    assert followed(body) == urls


def test_a_feed_entry_is_dated_by_itself_and_not_by_its_source():
    entry = (
        "<entry><source><updated>2020-01-01</updated></source><updated>%s</updated><link href='%s'/></entry>"
    )
    feed = f"<feed>{entry % ('2026-05-01T00:00:00Z', URLS[0])}{entry % ('2021-01-01', URLS[1])}</feed>"
    assert listed(feed, since="2026-01-01") == URLS[:1]


class Ruled(SitemapSpider):
    sitemap_urls = ["http://a.test/map"]

    def post(self, response):
        return {"post": response.url[-1]}

    def product(self, response):
        return {"product": response.url[-1]}

    sitemap_rules = {"/product/": "product", "/blog/": post}


def test_the_first_rule_that_matches_picks_the_callback():
    class WithParse(Ruled):
        def parse(self, response):
            return {"other": response.url[-1]}

    pages = dict.fromkeys(["http://a.test/blog/product/1", "http://a.test/blog/2", "http://a.test/3"], "")
    pages["http://a.test/map"] = "\n".join(pages)
    ruled = run_offline(Ruled(), pages)
    assert sorted(ruled.items, key=str) == [{"post": "2"}, {"product": "1"}]
    assert (ruled.report.ok, ruled.report.skipped) == (True, {"no_sitemap_rule": 1})
    assert {"other": "3"} in run_offline(WithParse(), pages).items


@pytest.mark.parametrize("rules", [{"/a": "missing"}, {"(": "parse"}, ["/a/"]])
def test_a_bad_rule_is_refused_before_a_fetch(rules):
    with pytest.raises(ConfigError, match="sitemap_rules"):
        next(Mapped(sitemap_rules=rules).start_requests())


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


@pytest.mark.parametrize(
    ("opening", "entry", "end"),
    [
        ("<urlset>", "<url><loc>{}</loc></url>", "</urlset>"),
        ("<rss>", "<item><link>{}</link></item>", "</rss>"),
    ],
)
def test_a_sitemap_that_breaks_off_gives_its_pages_and_fails_until_it_comes_whole(serve, opening, entry, end):
    site = serve({"*": "a page"})
    pages = [f"{site.url}/page-{n}" for n in (10, 20, 30)]
    whole = opening + "".join(map(entry.format, pages)) + end
    site.routes["/map"] = whole[: whole.index("-30") + 2]
    settings = {"job": "job", "retries": 0, "retry_failed": True}
    report, items = collect(Mapped(site.url + "/map"), **settings)
    assert (report.ok, sorted(items)) == (False, pages[:2])
    assert "breaks off" in report.failures[0].message
    site.routes["/map"] = whole
    report, items = collect(Mapped(site.url + "/map"), **settings)
    assert (report.ok, items) == (True, pages[2:])
