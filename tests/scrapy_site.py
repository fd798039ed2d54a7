"""The site that the spiders in `scrapy_spiders.py` crawl."""

import gzip

from server import Raw, Reply, in_turn, page, redirect


def _xml(body):
    return Reply(f'<?xml version="1.0"?>{body}', headers={"Content-Type": "application/xml"})


def _sitemap(hit, kind, tag, *paths):
    entries = "".join(f"<{tag}><loc>http://{hit.headers['host']}{path}</loc></{tag}>" for path in paths)
    return _xml(f'<{kind} xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">{entries}</{kind}>')


def _elsewhere(hit):
    """This same server, under a name that is outside `allowed_domains`."""
    return f"http://localhost:{hit.headers['host'].partition(':')[2]}/elsewhere"


def _any(hit):
    _, kind, *rest = hit.path.split("/")
    if kind == "to":
        return redirect("/" + "/".join(rest[1:]), int(rest[0]))
    if kind == "status":
        return Reply("no", int(rest[0]))
    if kind == "echo":
        return {"method": hit.method, "body": hit.body.hex(), "target": hit.target}
    if kind == "list":
        number = int(rest[0])
        items = "".join(f'<a class=item href="/item/{3 * number + n}"> Tie {n} </a>' for n in range(3))
        return page("list", f"/list/{number + 1}") + items
    return page(hit.path)


_TABLE = "<table><tr><td>a</table>"
_SPELLINGS = ["/q?b=1&a=2", "/q?a=2&b=1", "/q?x", "/q?x=", "/item/1", "/item/1#top"]
ROUTES = {
    "/robots.txt": lambda hit: (
        f"User-agent: *\nDisallow: /private\nSitemap: http://{hit.headers['host']}/index.xml"
    ),
    "/": lambda hit: page("home", "/", "/legacy", "/packed", _elsewhere(hit), *_SPELLINGS) + _TABLE,
    "/legacy": Reply("<h1>шёлк</h1>".encode("cp1251"), headers={"Content-Type": "text/html; charset=cp1251"}),
    "/packed": Reply(gzip.compress(page("packed").encode()), headers={"Content-Encoding": "gzip"}),
    "/index.xml": lambda hit: _sitemap(hit, "sitemapindex", "sitemap", "/pages.xml.gz"),
    "/pages.xml.gz": lambda hit: Reply(
        gzip.compress(_sitemap(hit, "urlset", "url", "/item/1", "/about").body.encode()),
        headers={"Content-Type": "application/gzip"},
    ),
    "/more.xml": lambda hit: _sitemap(hit, "urlset", "url", "/item/2"),
    "/feed.xml": _xml('<feed><entry id="1">a &amp; b</entry><entry id="2"><![CDATA[<c>]]></entry></feed>'),
    "/feed.csv": Reply('id;name\r\n1;"a;b"\r\n2;é\r\n', headers={"Content-Type": "text/csv"}),
    "/form": '<form action="/echo" method=post><input name=token value=7><input name=user></form>',
    "/login": lambda hit: Reply("in", headers={"Set-Cookie": f"user={hit.target.partition('=')[2]}"}),
    "/refresh": '<meta http-equiv="refresh" content="0; url=/item/5">',
    "/away": lambda hit: redirect(_elsewhere(hit)),
    "/flaky": in_turn(Reply("", 500), "fine"),
    "/captcha": in_turn("captcha", "fine"),
    "/stall": Raw(then="stall"),
    "/cut": Raw(b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\ncut"),
    "*": _any,
}
