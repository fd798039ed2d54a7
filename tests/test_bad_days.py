"""When a site withholds pages, the crawl gets them in the end, or is not ok."""

import json
from pathlib import Path

import pytest
from helpers import Doing, Titles, bombyx, collect, reasons, rows, titles
from server import LOGIN, Reply, page, redirect

from bombyx import Request, SitemapSpider, run_spider

GONE = Reply("Not found", 404)
BLOCKS = {
    "unusual traffic": "<title>Sorry</title><p>Our systems have detected unusual traffic from your network.",
    "no body": "",
    "a notice": "<title>Shop</title><p>We will be back soon.",
    "AWS WAF": Reply("", 202, {"x-amzn-waf-action": "challenge"}),
    "Cloudflare": Reply(page("Just a moment..."), 200, {"cf-mitigated": "challenge"}),
}
ANUBIS = """<title>Making sure you're not a bot!</title>
<script id="anubis_challenge" type="application/json">{}</script>
<h1>Making sure you're not a bot!</h1><p>Loading..."""


def number(hit):
    return int(hit.path.rpartition("/")[2])


class Listing(Titles):
    def parse(self, response):
        yield [{"name": name} for name in response.select_texts("li")]
        yield response.follow_css("a.next")


def listing(hit, pages=150):
    items = "".join(f"<li>{number(hit)}.{n}" for n in range(20))
    return f"<ul>{items}</ul>" + f"<a class=next href=/page/{number(hit) + 1}>Next</a>" * (
        number(hit) < pages
    )


@pytest.mark.parametrize(
    "blip",
    [GONE, "<ul></ul>No results", "", redirect("/maintenance"), redirect("/login")],
    ids=["404", "an empty page", "no body", "maintenance", "login"],
)
def test_a_list_goes_on_past_a_page_that_once_gives_nothing(serve, blip):
    site = serve({"/page/120": lambda hit: blip if hit.nth == 1 else listing(hit), "*": listing})
    site.routes |= {"/maintenance": page("Back soon"), "/login": LOGIN}
    report, items = collect(Listing(f"{site.url}/page/1"))
    assert (report.ok, len(items), report.missing_count) == (True, 3000, 0)


def test_a_list_that_ends_at_a_login_is_not_ok_and_a_resume_takes_it_up(serve):
    site = serve(
        {"/page/6": redirect("/login?next=/page/6"), "/login": LOGIN, "*": lambda hit: listing(hit, 9)}
    )
    report, items = collect(Listing(f"{site.url}/page/1"), job="job")
    assert (report.exit_code, reasons(report), len(items)) == (1, ["gate"], 100)
    del site.routes["/page/6"]
    report, rest = collect(Listing(f"{site.url}/page/1"), job="job")
    assert (report.ok, len(rest)) == (True, 80)


def test_a_missing_child_of_a_sitemap_index_is_a_failure(serve):
    site = serve({"/item": page("item")})
    index = "".join(f"<sitemap><loc>{site.url}/{name}.xml</loc></sitemap>" for name in "ab")
    site.routes["/map.xml"] = f"<sitemapindex>{index}</sitemapindex>"
    site.routes["/a.xml"] = f"<urlset><url><loc>{site.url}/item</loc></url></urlset>"

    class Mapped(SitemapSpider):
        sitemap_urls, parse = [f"{site.url}/map.xml"], Titles.parse

    report, items = collect(Mapped())
    assert (report.exit_code, reasons(report), len(items)) == (1, ["missing_sitemap"], 1)


class Products(Titles):
    def parse(self, response):
        return response.follow_css("a", callback=self.product)

    def product(self, response):
        return [{"title": title} for title in response.select_texts("h1")]


@pytest.mark.parametrize("target", ["/consent", "/geo", "/consent?to={}"])
def test_products_that_all_redirect_to_one_page_are_not_ok(serve, target):
    site = serve(
        {"/": page("", *(f"/p/{n}" for n in range(30))), "*": lambda hit: redirect(target.format(hit.path))}
    )
    site.routes |= {"/consent": "<p>We value your privacy", "/geo": page("Choose your country")}
    report, _ = collect(Products(site.url), patience=0)
    assert (report.exit_code, report.failed_requests >= 29) == (1, True)


def blocked(serve, block, pages=600, after=100, answers=1e9):
    """A site that serves so many pages, and then gives so many `answers` of `block`."""

    def route(hit):
        if site.served >= after and site.answers > 0:
            site.answers -= 1
            return block(hit) if callable(block) else block
        site.served += 1
        return page(hit.path) + f"<p>All about {hit.path}."

    site = serve({"/": page("home", *(f"/{n}" for n in range(pages))), "*": route})
    site.served, site.answers = 0, answers
    return site


@pytest.mark.parametrize("block", BLOCKS)
def test_a_block_with_a_good_status_is_not_ok_and_costs_no_row_once_it_lifts(serve, block):
    site = blocked(serve, BLOCKS[block])
    report, first = titles(Titles(site.url), job="job", patience=0)
    assert (report.exit_code, report.reason, len(first)) == (1, "wall", 101)
    site.answers = 0
    report, rest = titles(Titles(site.url), job="job")
    assert (report.ok, len(first + rest), len(set(first + rest))) == (True, 601, 601)


@pytest.mark.parametrize("block", BLOCKS)
@pytest.mark.parametrize("answers", [1, 20])
def test_a_block_with_a_good_status_that_lifts_by_itself_costs_no_row(serve, block, answers):
    report, found = titles(Titles(blocked(serve, BLOCKS[block], 200, answers=answers).url))
    assert (report.ok, len(found), len(set(found) - {""})) == (True, 201, 201)


@pytest.mark.parametrize(
    "block", [ANUBIS, lambda hit: redirect(f"/consent?to={hit.path}")], ids=["Anubis", "consent"]
)
def test_markdown_stores_no_gate_as_content(serve, block):
    site = blocked(serve, block, pages=30, after=6)
    site.routes["/consent"] = page("Your privacy") + "<p>We and our partners store cookies."
    done = bombyx("scrape", site.url, "--markdown", "--follow=a", "--patience=0", "-o", "out/")
    texts = "".join(path.read_text() for path in Path().rglob("*.md"))
    assert (done.returncode, "not a bot" in texts, "partners" in texts) == (1, False, False)


def test_a_start_page_that_is_a_bot_check_is_named_with_what_to_try(serve):
    site = serve({"/": Reply(page("Just a moment..."), 403, {"cf-mitigated": "challenge"})})
    done = bombyx("scrape", site.url, "--field=title=h1")
    assert done.returncode == 1
    assert "a bot check (Cloudflare)" in done.stderr
    assert "--cookies" in done.stderr


class Member(Titles):
    async def login(self, session):
        await self.fetch(Request(f"{self.starts[0]}/login", method="POST"))


@pytest.mark.parametrize("spider", [Titles, Member])
def test_a_login_that_lapses_among_public_pages_costs_no_row_in_silence(serve, spider):
    def route(hit):
        if hit.path.startswith("/news/"):
            return page(hit.path)
        site.left -= 1
        return page(hit.path) if site.left >= 0 else redirect("/login")

    def login(hit):
        site.left = 400 if hit.method == "POST" else site.left
        return LOGIN

    links = [f"/{'item' if n % 5 else 'news'}/{n}" for n in range(1249)]
    site = serve({"/": page("home", *links), "/login": login, "*": route})
    site.left = 160
    report, found = titles(spider(site.url), patience=0)
    assert report.ok == (spider is Member) == (found == sorted(["home", *links]))


@pytest.mark.parametrize("block", [GONE, Reply("", 403), BLOCKS["a notice"]], ids=["404", "403", "200"])
@pytest.mark.parametrize(
    "fields", [lambda n: {"data": {"n": n}}, lambda n: {"session": str(n)}], ids=["POST", "session"]
)
def test_a_wall_for_good_is_seen_with_posts_and_with_a_session_for_each_request(serve, block, fields):
    site = blocked(serve, block)
    report, _ = collect(Titles(*(Request(f"{site.url}/{n}", **fields(n)) for n in range(300))), patience=0)
    assert report.exit_code == 1


@pytest.mark.parametrize("block", [GONE, Reply("", 403), redirect("/login")], ids=["404", "403", "login"])
@pytest.mark.parametrize("answers", [1, 20])
def test_a_wall_among_downloads_costs_no_file(serve, block, answers):
    async def parse(spider, response):
        if href := response.attr_from("a.file", "href"):
            (saved,) = await spider.download([response.urljoin(href)], "files")
            return {"path": str(saved.path)}
        return response.follow_css("a")

    def route(hit):
        if not hit.path.endswith(".txt"):
            return f"<a class=file href={hit.path}.txt>file</a>"
        files.append(hit)
        return (
            block
            if 40 < len(files) <= 40 + answers
            else Reply(hit.path, headers={"Content-Type": "text/plain"})
        )

    files, site = [], serve({"/": page("", *(f"/{n}" for n in range(100))), "/login": LOGIN, "*": route})
    report, items = collect(Doing(parse, site.url))
    assert report.ok
    assert sorted(Path(item["path"]).read_text() for item in items) == sorted(f"/{n}.txt" for n in range(100))


@pytest.mark.parametrize(("after", "answers"), [(9, 3), (499, 1), (499, 12)])
def test_a_few_false_404s_on_a_site_with_no_dead_link_cost_no_row(serve, after, answers):
    report, items = collect(Titles(blocked(serve, GONE, 799, after, answers).url))
    assert (report.ok, len(items), report.missing_count) == (True, 800, 0)


@pytest.mark.parametrize("status", [403, 404])
def test_a_limiter_that_does_not_say_429_is_kept_to(serve, status):
    def route(hit):
        window = [each for each in site.log[-200:] if each.at // 2 == hit.at // 2]
        return page(hit.path) if len(window) <= 60 else Reply("", status)

    site = serve({"/": page("home", *(f"/{n}" for n in range(300))), "*": route})
    report, items = collect(Titles(site.url))
    assert (report.ok, len(items), len(site.log) < 600) == (True, 301, True)


def test_a_callback_that_asks_for_the_very_post_that_it_answers_is_not_ok(serve):
    def parse(_, response):
        yield from response.json()["rows"]
        yield Request(response.url, json={"after": response.json()["cursor"]})

    site = serve({"/graphql": {"rows": [{"n": 1}, {"n": 2}], "cursor": "c2"}})
    report, _ = collect(Doing(parse, Request(f"{site.url}/graphql", json={"after": None})))
    assert (report.exit_code, reasons(report)) == (1, ["stuck_list"])
    assert "cursor" in report.failures[0].message


def test_a_history_loses_no_row_to_a_page_that_is_empty_once(serve):
    site = serve({"*": lambda hit: listing(hit, 10)})
    settings = {"history": "history", "key": "name", "output": "rows.csv"}
    assert run_spider(Listing(f"{site.url}/page/1"), **settings).new == 200
    site.routes["/page/9"] = lambda hit: "<ul></ul>No results" if hit.nth == 2 else listing(hit, 10)
    report = run_spider(Listing(f"{site.url}/page/1"), **settings)
    assert (report.ok, report.gone, len(rows("rows.csv"))) == (True, 0, 200)


class Bearer(Titles):
    async def login(self, session):
        answer = await self.fetch(Request(f"{self.starts[0]}/token", method="POST"))
        return {"Authorization": f"Bearer {answer.json()['token']}"}

    def parse(self, response):
        yield {"title": response.json()["name"]}
        yield [response.follow(href) for href in response.json()["links"]]


class WatchfulBearer(Bearer):
    def logged_out(self, response):
        return response.status == 401


@pytest.mark.parametrize("spider", [Bearer, WatchfulBearer])
def test_a_bearer_token_is_renewed_in_every_worker_and_goes_to_no_other_site(serve, spider, mode):
    def token(hit):
        left[f"Bearer {hit.nth}"] = 90
        return {"token": hit.nth}

    def route(hit):
        left[key] = left.get(key := hit.headers.get("authorization"), 0) - 1
        links = [*(f"/{n}" for n in range(300)), other.url] * (hit.path == "/")
        return {"name": hit.path, "links": links} if left[key] >= 0 else Reply(json.dumps({}), 401)

    left, other = {}, serve({"/": {"name": "other", "links": []}}, host="127.0.0.2")
    site = serve({"/token": token, "*": route})
    report, found = titles(spider(site.url, allowed_domains=["127.0.0.1", "127.0.0.2"]), **mode)
    assert (report.ok, len(found), len(set(found))) == (True, 302, 302)
    assert not any("authorization" in hit.headers for hit in other.log)
