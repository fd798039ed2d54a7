"""`bombyx inspect`, `bombyx scrape`, `bombyx new --auto`, the shell and the notebook helpers."""

import json
import os
import select
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import jmespath
import pytest
from helpers import BOMBYX, Titles, posix_only, program, rows, running
from hypothesis import given
from hypothesis import strategies as st
from msgspec import msgpack
from server import Reply, page

import bombyx
from bombyx.cli import readers
from bombyx.demo import PracticeSite


@pytest.fixture(scope="module")
def practice():
    with PracticeSite() as site:
        yield site.url


def test_inspect_ends_with_the_command_that_gives_the_rows_it_showed(practice, cli, scrape):
    url = f"{practice}/category/ties --user-agent 'me too'"
    shown, data = cli(f"inspect {url}")[0], json.loads(cli(f"inspect {url} --json")[0])
    best = data["records"][0]
    assert (best["each"], best["fields"]["title"], data["next"]) == (".product", "h3", "a.next")
    assert (data["sitemaps"], data["needs_rendering"]) == ([f"{practice}/sitemap.xml"], False)
    assert (shown.splitlines()[-1], "Indigo twill tie" in shown) == (data["command"], True)
    assert data["command"].endswith("--all-pages --user-agent 'me too'")
    found = scrape(data["command"].removeprefix("bombyx scrape"))
    assert (len(found), found[:3], best["count"]) == (30, best["rows"], 8)


def test_inspect_shows_tables_and_json_ld_and_says_when_rendering_is_needed(practice, cli):
    data = json.loads(cli(f"inspect {practice}/product/S001 --json")[0])
    assert (data["tables"][0]["rows"][0], data["json_ld"][0]["sku"]) == ({"size": "S", "left": "1"}, "S001")
    assert "add --render" in cli(f"inspect {practice}/scroll")[0]
    assert "No records hold 'velvet'" in cli(f"inspect {practice}/category/ties --like velvet", 1)[0]


def test_nothing_from_a_page_reaches_the_terminal_as_a_code(serve, cli):
    card = '<li class="hit\x1b[2J"><h2>Name {0} \x1b]0;x\x07</h2><p>\x9b2J: {0}</p></li>'
    pager = '<a title="Next\x1b" href="?page=2">Next\x07</a>'
    shown = cli(f"inspect {serve({'/': ''.join(map(card.format, range(4))) + pager}).url}")[0]
    assert ("Name 1" in shown, shown.replace("\n", "").isprintable()) == (True, True)


def test_auto_follows_the_pages_prints_its_command_and_resumes_without_guessing_again(practice, cli):
    said = cli(f"scrape {practice}/category/ties --auto -o o.csv --max-pages 2 -H 'X-Key: hush'")[1]
    assert said.startswith(f"bombyx scrape {practice}/category/ties --each .product --field title=h3 ")
    assert ("hush" in said, " -o o.csv " in said, len(rows("o.csv"))) == (False, True, 16)
    cli("resume --max-pages none")
    assert len({row["sku"] for row in rows("o.csv")}) == len(rows("o.csv")) == 30


def test_auto_finds_the_parameter_that_takes_a_cursor_or_refuses_to_give_one_page(
    practice, serve, cli, scrape
):
    assert len(scrape(f"{practice}/api/products --auto")) == 120
    site = serve({"/": {"hits": [{"id": 1}], "next": "abc"}})
    assert "--follow cursor=next" in cli(f"scrape {site.url} --auto", 2)[1]


@pytest.mark.parametrize(
    ("path", "count"), [("category/ties", 30), ("api/products", 120), ("product/S001", 3)]
)
def test_new_auto_writes_a_spider_with_the_same_rows_and_a_test_that_passes(
    practice, cli, scrape, path, count
):
    cli(f"new goods {practice}/{path} --auto")
    script = "import runpy, test_goods as t; t.test_the_saved_page_gives_its_rows(); "
    script += "runpy.run_module('goods', {}, '__main__')"
    subprocess.run([sys.executable, "-c", script], check=True)
    cli(f"scrape {practice}/{path} --auto -o auto.csv")
    assert (len(rows("goods.csv")), rows("goods.csv")) == (count, rows("auto.csv"))


def test_table_takes_the_largest_or_those_named(serve, scrape):
    small, large = "<table id=a><tr><th>k<tr><td>0</table>", "<table><tr><th>x<th>y<tr><td>1<td>2</table>"
    url = serve({"/": f"<h1>May</h1>{small}{large}"}).url
    assert scrape(f"{url} --table") == scrape(f"--table {url}") == [{"x": "1", "y": "2"}]
    assert scrape(f"""{url} --table '//table[@id="a"]' --field month=h1""") == [{"k": "0", "month": "May"}]


def test_xpath_goes_wherever_css_does(practice, scrape):
    found = scrape(
        f"{practice}/category/ties --each //article --field name=//h3 --field link=.//a/@href --field 'tags[]=ul/li' "
        """--field 'n=count(.//li)' --field price:number=p[1] --follow '//a[.="Next"]'"""
    )
    assert (len(found), found[1]["name"], found[1]["link"]) == (
        30,
        "Indigo twill tie",
        f"{practice}/product/S032",
    )
    assert (found[1]["tags"], found[1]["n"], found[1]["price"]) == (["indigo", "twill"], 2, 73.5)


def test_a_number_goes_by_the_pages_language_and_text_that_is_none_is_counted(serve, cli):
    url = serve({"/": "<html lang=de><p>1.250<p>auf Anfrage"}).url
    out, said = cli(f"scrape {url} --each p --field n:number=")
    assert (out, "1 number" in said) == ('{"n":1250}\n{"n":null}\n', True)


def test_json_takes_fields_links_and_cursors_in_jmespath(practice, serve, cli, scrape):
    found = scrape(
        f"{practice}/api/products --json products --field sku=sku --field 'hue=tags[0]' --follow cursor=next"
    )
    assert (len(found), found[0]) == (120, {"sku": "S001", "hue": "indigo"})
    assert (
        "--follow cursor=next"
        in cli(f"scrape {practice}/api/products --json products --follow next --job i", 1)[1]
    )
    assert "It has: products, next" in cli(f"scrape {practice}/api/products --json goods --job j", 1)[1]
    site = serve({"/": {"a": [{"u": "/d"}], "next": "/2"}, "/2": {"a": [{}]}, "/d": {"cost": "£2"}})
    found = scrape(f"{site.url} --json a --follow next --detail u --detail-field cost:number=cost")
    assert found == [{"u": "/d", "cost": 2}, {"cost": None}]


def test_an_empty_page_ends_page_numbers_but_not_a_cursor(serve, scrape):
    def api(hit):
        n = int(hit.target.partition("=")[2] or 0)
        return {"a": [n] if n in (0, 2) else [], "page": n + 1, "cursor": str(n + 1) if n < 2 else None}

    url = serve({"/": api}).url
    assert scrape(f"{url} --json a --follow n=page") == [{"value": 0}]
    assert scrape(f"{url} --json a --follow n=cursor") == [{"value": 0}, {"value": 2}]


@given(
    st.recursive(
        st.none() | st.integers(), lambda v: st.lists(v) | st.dictionaries(st.sampled_from("ab"), v)
    ),
    st.lists(st.sampled_from("ab"), min_size=1, max_size=3).map(".".join),
)
def test_a_plain_path_gives_what_jmespath_gives(value, path):
    assert readers._search(path)(value) == jmespath.search(path, value)


def test_detail_joins_each_row_to_its_page_and_loses_no_row(serve, cli):
    links = ["/a", "/a", "/gone", "/private", "/down"]
    listing = (
        "".join(f'<li><b>{n}</b><a href="{link}">more</a>' for n, link in enumerate(links)) + "<li><b>5</b>"
    )
    down = Reply("", 403)
    site = serve(
        {"/": listing, "/a": page("A"), "/down": down, "/robots.txt": "User-agent: *\nDisallow: /private"}
    )
    said = cli(f"scrape {site.url} --each li --field n=b --detail a --detail-field name=h1 -o o.json", 1)[1]
    assert ("3 detail page" in said, "403" in said, len(rows("o.json"))) == (True, True, 5)
    site.routes["/down"] = page("Up")
    cli("resume --retry-failed")
    assert {row["n"]: row["name"] for row in rows("o.json")} == dict(
        zip("012345", ["A", "A", None, None, "Up", None], strict=True)
    )


def test_sitemap_is_found_from_any_page_and_under_narrows_it(practice, serve, scrape):
    assert len(scrape(f"{practice}/login --sitemap --under /guide/")) == 4
    assert len(scrape(f"{practice}/sitemap.xml --sitemap --under {practice}/product/S00")) == 9
    site = serve({"/sitemap.xml": "<urlset><url><loc>/a</loc></url></urlset>", "/a": page("A")})
    assert [row["title"] for row in scrape(f"{site.url} --sitemap")] == ["A"]


def test_under_alone_follows_every_link_below_it(serve, scrape):
    site = serve({"/d/": page("0", "/d/1", "/shop", "/x/d/"), "/d/1": page("1", "/d/2"), "*": page("2")})
    assert [row["title"] for row in scrape(f"{site.url}/d/ --under /d/")] == ["0", "1", "2"]


def test_markdown_is_the_main_content_or_each_match(practice, scrape):
    (whole,) = scrape(f"{practice}/guide/washing --markdown")
    assert ("## Afterwards" in whole["markdown"], "Mulberry Lane" in whole["markdown"]) == (True, False)
    found = scrape(f"{practice}/guide/washing --markdown --each h2")
    assert [row["markdown"].strip() for row in found] == ["## Before you begin", "## Afterwards"]


APP = """<dialog open><button id=ok onclick="start()">Agree</button></dialog><ul></ul>
<button id=on onclick="show()">On</button>
<script>
let n = 0;
function start() { document.querySelector("dialog").remove(); show(); }
async function show() {
    const rows = (await (await fetch("/api?page=" + ++n)).json()).rows;
    const list = document.querySelector("ul");
    list.innerHTML = (location.search ? "" : list.innerHTML) + rows.map(r => `<li class=hit>${r.name}</li>`).join("");
    on.disabled = n == 3;
}
</script>"""


def test_the_rendering_options_imply_render_and_inspect_lists_the_json_calls(serve, cli, scrape):
    program("chromium")
    site = serve(
        {"/": APP, "/api": lambda hit: {"rows": [{"name": f"{hit.target[-1]}{c} silk"} for c in "abc"]}}
    )
    names = [f"{n}{c} silk" for n in "123" for c in "abc"]
    assert [row["text"] for row in scrape(f"{site.url} --each li --click '#ok' --more '#on'")] == names
    data = json.loads(cli(f"inspect {site.url}/?paged --click '#ok' --wait-for li --next '#on' --json")[0])
    assert data["calls"] == [{"method": "GET", "url": f"{site.url}/api?page=1", "each": "rows"}]
    assert [row["text"] for row in scrape(data["command"].removeprefix("bombyx scrape"))] == names


def test_a_url_lists_other_columns_go_into_each_row(practice, scrape):
    url = f"{practice}/guide/washing"
    Path("l.csv").write_text(f"title;Link;owner\n007;{url};Zoë\n008;{url};Al\n", "cp1252")
    found = sorted(scrape("--urls l.csv"), key=lambda row: row["owner"])
    assert found[1] == {"url": url, "title": "Washing silk", "title_2": "007", "owner": "Zoë"}
    assert found[0]["owner"] == "Al"


def test_a_listed_page_is_not_scraped_again_when_a_link_leads_back_to_it(serve, scrape):
    site = serve({"/1": page("1", "/2"), "/2": page("2", "/1")})
    Path("l.csv").write_text(f"url,owner\n{site.url}/1,Al\n")
    assert [(row["title"], row["owner"]) for row in scrape("--urls l.csv --follow a")] == [
        ("1", "Al"),
        ("2", "Al"),
    ]


@pytest.mark.parametrize("release", ["0.1", "0.2"])
def test_the_arguments_of_an_earlier_releases_job_keep_their_meaning(serve, cli, release):
    site = serve({"*": "<title>T</title><nav><a href=/>Menu</a></nav><main><p>£5 and more words</p></main>"})
    Path("l.csv").write_text(f"{site.url}/a,b\n" if release == "0.1" else f"{site.url}/a\n")
    cli(f"scrape {site.url} --job=job -oo.json --max-pages=1")
    stored = {"url": [], "urls": "l.csv", "each": None, "field": ["p:number=p"], "follow": []}
    stored |= {"markdown": True, "render": False} | ({"edition": 2} if release == "0.2" else {})
    with closing(sqlite3.connect("job")) as db, db:
        state = msgpack.decode(db.execute("SELECT value FROM state").fetchone()[0])
        state["command"]["arguments"], state["seeds_done"], state["finished"] = stored, False, False
        db.execute("UPDATE state SET value = ?", (msgpack.encode(state),))
        db.executescript("DROP TABLE blank; DROP TABLE dead_end; PRAGMA user_version = 2")
    cli("resume job --max-pages=none")
    row = rows("o.json")[-1]
    assert ("Menu" in row.pop("markdown")) == (release == "0.1")
    if release == "0.1":
        assert row == {"url": f"{site.url}/a,b", "title": "T", "p:number": "£5 and more words"}
    else:
        assert row == {"url": f"{site.url}/a", "title": "T", "p": 5}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--each li --table", "Give one of them"),
        ("--each li --detail a", "go together"),
        ("--detail a --detail-field x=b", "needs --each, --table or --json"),
        ("--auto --each li", "--auto finds the rows"),
        ("--json .items", "must be JMESPath"),
        ("--each //li[", "not a valid XPath"),
        ("--under docs", "starts with /"),
        ("--url-column a", "there is none"),
        ("-o pages/", "Add --markdown"),
    ],
)
def test_options_that_cannot_work_are_refused_before_a_fetch(serve, cli, arguments, message):
    site = serve()
    assert (message in cli(f"scrape {site.url} {arguments}", 2)[1], site.log) == (True, [])


async def test_fetch_gives_one_response_or_raises(practice):
    assert (await bombyx.fetch(practice)).text_from("h1") == "Mulberry Lane"
    assert (await bombyx.fetch(f"{practice}/no", allow_status=[404], retries=0)).status == 404
    for path, reason in (("no", "http_404"), ("admin", "robots")):
        with pytest.raises(bombyx.HttpError) as raised:
            await bombyx.fetch(f"{practice}/{path}")
        assert raised.value.reason == reason


async def test_collect_gives_every_item_or_raises(serve):
    site = serve({"/": page("a", "/b"), "/b": page("b"), "/bad": Reply("", 403)})
    assert await bombyx.collect(Titles(site.url)) == [{"title": "a"}, {"title": "b"}]
    with pytest.raises(bombyx.BombyxError, match="not ok"):
        await bombyx.collect(Titles(site.url, f"{site.url}/bad"))


@posix_only
def test_tab_completes_in_the_shell(practice):
    ours, theirs = os.openpty()
    screen = b""

    def wait_for(text):
        nonlocal screen
        while text not in screen:
            assert select.select([ours], [], [], 30)[0], screen
            screen += os.read(ours, 4096)

    with running(*BOMBYX, "shell", practice, stdin=theirs, stdout=theirs, stderr=theirs):
        wait_for(b">>> ")
        os.write(ours, b"resp\t.text_fr\t'h1').upper()\n")
        wait_for(b"MULBERRY LANE")
    os.close(ours)
    os.close(theirs)
