"""What `inspect` and `--auto` make of a page, and the page that `--show` writes."""

import json
from pathlib import Path

import pytest
from helpers import need_module, program
from rendering import chromium  # noqa: F401
from server import Reply
from test_front_ends import NAMES as PRODUCTS
from test_front_ends import site  # noqa: F401
from test_script_data import LAMPS, next_page

NAMES = ["Indigo satin scarf", "Madder twill tie", "Saffron ribbon", "Ivory cushion", "Moss shawl"]


def repeated(template):
    return "".join(template.format(n=n, name=name) for n, name in enumerate(NAMES, 1))


CARDS = repeated('<li class=product><h3><a href="/p/{n}">{name}</a></h3><p class=price>£{n}.50</p></li>')
NUXT = [
    {"data": 1},
    {"$fq1X": 2},
    {"items": 3},
    [4, 5, 6],
    *({"id": n, "name": n + 1, "price": n + 2} for n in (7, 10, 13)),
]
LITERAL = "{{id: {id}, name: '{name}', price: {price}}}"
IN_SCRIPTS = {
    "next": next_page(f'5:["$","$L4",null,{json.dumps({"lamps": LAMPS})}]\n'),
    "next, a card each": next_page(
        f"5:{json.dumps([['$', '$L4', None, {'lamp': each}] for each in LAMPS])}\n"
    ),
    "nuxt": "<script type=application/json id=__NUXT_DATA__>"
    + json.dumps([*NUXT, *(value for lamp in LAMPS for value in lamp.values())])
    + "</script>",
    "literal": f"<p>a<p>b<p>c<script>var lamps = [{','.join(LITERAL.format(**lamp) for lamp in LAMPS)}]</script>",
    "jsonp": Reply(
        f"/**/ show({json.dumps({'lamps': LAMPS})});", headers={"Content-Type": "text/javascript"}
    ),
    "by Accept": lambda hit: (
        {"results": LAMPS}
        if hit.headers["accept"] == "application/json"
        else Reply(f"<pre>{json.dumps(LAMPS)}</pre>", headers={"Vary": "Cookie, Accept"})
    ),
    "arrays": {"columns": list(LAMPS[0]), "rows": [list(lamp.values()) for lamp in LAMPS]},
}


@pytest.mark.parametrize("kind", IN_SCRIPTS)
def test_auto_finds_rows_that_the_markup_does_not_show(serve, scrape, kind):
    assert scrape(f"{serve({'/': IN_SCRIPTS[kind]}).url} --auto") == LAMPS


def test_json_reads_jsonp_by_a_path(serve, scrape):
    assert scrape(f"{serve({'/': IN_SCRIPTS['jsonp']}).url} --json lamps") == LAMPS


def test_the_printed_command_still_fits_when_a_table_gains_a_column(serve, cli, scrape):
    row = '<tr class=stock><td><a href="/{n}">{name}</a>%s<td class=num>{n}'
    shop = serve({"/": f"<table><tr><th>Item<th>Left ▼{repeated(row % '')}</table>"})
    command = cli(f"inspect {shop.url}")[0].splitlines()[-1]
    shop.routes["/"] = f"<table><tr><th>Item<th>Sold<th>Left{repeated(row % '<td class=num>99')}</table>"
    first = scrape(command.removeprefix("bombyx scrape"))[0]
    assert first == {"Item": NAMES[0], "Item_url": f"{shop.url}/1", "Sold": "99", "Left": "1"}


def test_a_blogs_lead_post_is_one_of_its_records(serve, scrape):
    post = '<h2><a href="/{n}">{name}</a></h2><time>2026-01-0{n}</time>'
    lead = (
        f"<aside id=featured><article>{post.format(n=9, name='Latest')}<p>{'Silk. ' * 80}</article></aside>"
    )
    shop = serve({"/": f"{lead}<ol>{repeated(f'<li><article class=hentry>{post}</article>')}</ol>"})
    assert [row["title"] for row in scrape(f"{shop.url} --auto")] == ["Latest", *NAMES]


def test_columns_have_words_for_names_and_a_cut_title_is_whole(serve, scrape):
    card = (
        '<li class=hit><h3><a href="/{n}" title="{name}">{name:.9}…</a></h3><i class="zg-bdg">#{n}</i>'
        '<b class="a-spacing-top">4.{n} out of 5 stars</b><p class=prod-desc>Woven by hand, no. {n}</p>'
        '<u class="plp-ctn">Mill {n}</u></li>'
    )
    shop = serve({"/": repeated(card)})
    rows = scrape(f"{shop.url} --auto")
    assert list(rows[0]) == ["title", "url", "rank", "rating", "description", "text"]
    assert (
        [row["title"] for row in rows]
        == [row["t"] for row in scrape(f"{shop.url} --each li --field t=h3")]
        == NAMES
    )


def test_a_date_field_is_read_in_the_pages_language(serve, cli):
    shop = serve({"/": "<html lang=de><p>3. März 2026<p>gestern"})
    out, said = cli(f"scrape {shop.url} --each p --field d:date=")
    assert (out.split(), "1 date" in said) == (['{"d":"2026-03-03"}', '{"d":null}'], True)


def test_a_saved_file_is_inspected_with_no_request_and_its_json_stays_short(cli):
    cards = "".join(CARDS.replace("/p/", f"/p/{n or ''}").replace("</a>", f" {n}</a>") for n in range(100))
    state = json.dumps({"all": [{"name": "x" * 500, "n": n} for n in range(2000)]})
    Path("p.html").write_text(
        f"<link rel=canonical href=https://a.test/all>{cards}<script>s = {state}</script>"
    )
    out = cli("inspect p.html --json")[0]
    best = json.loads(out)["records"][0]
    assert (best["count"], best["rows"][0]["url"], len(out) < 4000) == (500, "https://a.test/p/1", True)
    assert "cannot read q.html" in cli("inspect q.html", 2)[1]
    assert "would replace p.html" in cli("inspect p.html --show ./p.html", 2)[1]


def test_inspect_says_when_it_is_unsure(cli):
    Path("sure.html").write_text(CARDS)
    Path("layout.html").write_text(repeated("<div class=band>All about the {name}, and how we make it</div>"))
    assert ("Unsure" in cli("inspect sure.html")[0], "Unsure" in cli("inspect layout.html")[0]) == (
        False,
        True,
    )


def test_show_outlines_each_value_runs_no_script_and_keeps_text_as_text(serve, cli):
    need_module("playwright")
    from playwright.sync_api import sync_playwright

    name = "</td><img src=/ran onerror=fetch('/ran')>"
    active = """<script>fetch('/ran')</script><img src=/no onerror="fetch('/ran')"><iframe src=/ran></iframe>
        <svg onload="fetch('/ran')"></svg><meta http-equiv=refresh content="99;url=/ran">"></iframe>"""
    shop = serve({"/": CARDS.replace(NAMES[0], name.replace("<", "&lt;")) + active})
    cli(f"inspect {shop.url} --show page.html")
    arguments = [
        "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=program("chromium"), args=arguments).new_page()
        tab.goto(Path("page.html").resolve().as_uri())
        assert tab.locator("td:nth-child(2)").all_inner_texts() == [name, *NAMES[1:]]
        prices = tab.frames[1].locator("[data-bombyx-row] [data-bombyx-field=price]")
        look = "p => [getComputedStyle(p).outlineStyle, getComputedStyle(p, '::before').content]"
        assert (prices.count(), prices.first.evaluate(look)) == (5, ["dashed", '"price"'])
    assert "/ran" not in shop.targets


@pytest.mark.parametrize("name", ["grid", "datatables"])
def test_auto_with_a_browser_scrolls_a_grid_and_clicks_through_a_pager(site, scrape, name):  # noqa: F811
    rows = scrape(f"{site.url}/{name}.html --auto --render --timeout 90")
    assert [list(row.values())[1] for row in rows] == PRODUCTS
