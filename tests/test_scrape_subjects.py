"""`bombyx scrape --product` and `--article`, and what `inspect` says of them."""

import json
from pathlib import Path

import pytest
from helpers import bombyx, rows, words_of
from server import Reply

from bombyx import parse_html

TEXT = "<p>" + "Brass darkens as it ages, and a little lemon brings it back. " * 20 + "</p>"


def lamp(name, price):
    return (
        f'<html lang="en"><h1>{name}</h1><p class="price">{price}</p><button>Add to cart</button><i>Oak</i>'
    )


@pytest.fixture
def shop(serve):
    cards = "".join(f'<li><a href="/product/{name}">{name}</a></li>' for name in ("a", "b", "gone"))
    site = serve(
        {
            "/": f"<h1>Lamps</h1><ul>{cards}</ul>",
            "/product/a": lamp("Lamp A", "£40.50"),
            "/product/b": lamp("Lamp B", "Ask us"),
            "/news": f"<h1>Polishing</h1><p>By Ann Lee</p><time>3 March 2026</time>{TEXT}",
            "*": Reply("", 404),
        }
    )
    places = "".join(f"<url><loc>{site.url}{path}</loc></url>" for path in ("/", "/product/a", "/news"))
    site.routes["/sitemap.xml"] = Reply(f"<urlset>{places}</urlset>", headers={"Content-Type": "text/xml"})
    return site.url


def scrape(*arguments):
    done = bombyx("scrape", *arguments, "-o", "out.jsonl", "--report", "report.json")
    assert done.returncode == 0, done.stderr
    return sorted(rows("out.jsonl"), key=str), json.loads(Path("report.json").read_text())


def test_each_row_of_a_url_list_comes_out_and_those_with_no_price_are_counted(shop):
    Path("urls.csv").write_text(f"ours,url\n1,{shop}/product/a\n2,{shop}/product/b\n3,{shop}/news\n")

    found, report = scrape("--urls", "urls.csv", "--product", "--field", "wood=i")

    assert sorted((row["ours"], row["name"], row["price"], row["currency"]) for row in found) == [
        ("1", "Lamp A", 40.5, "GBP"),
        ("2", "Lamp B", None, None),
        ("3", None, None, None),
    ]
    fields = parse_html(lamp("Lamp A", "£40.50")).product()
    assert {tuple(row) for row in found} == {("url", *fields, "wood", "ours")}
    assert report["unreadable"] == {"price": 1, "product": 1}


def test_a_sitemaps_other_pages_give_no_product(shop):
    found, report = scrape(shop, "--sitemap", "--product")

    assert ([row["name"] for row in found], report["skipped"]) == (["Lamp A"], {"not_product": 2})


def test_detail_pages_give_their_products_and_a_dead_one_keeps_its_row(shop):
    found, _ = scrape(shop, "--each", "li", "--field", "card=a", "--detail", "a", "--product")

    assert [(row["card"], row["url"], row["price"]) for row in found] == [
        ("a", f"{shop}/product/a", 40.5),
        ("b", f"{shop}/product/b", None),
        ("gone", None, None),
    ]


def test_a_page_with_no_text_is_counted_and_a_file_that_cannot_be_read_fails(serve):
    pdf = Reply(b"%PDF-1.4\n\0cut", headers={"Content-Type": "application/pdf"})
    url = serve({"/shell": "<title>News</title><div id=app></div>", "/cut.pdf": pdf}).url

    assert scrape(f"{url}/shell", "--article")[1]["unreadable"] == {"article": 1}
    assert bombyx("scrape", f"{url}/cut.pdf", "--article").returncode == 1


def test_articles_go_to_a_folder_of_markdown_files(shop):
    assert bombyx("scrape", f"{shop}/news", "--article", "-o", "news/").returncode == 0

    (written,) = Path("news").rglob("*.md")
    assert 'authors: ["Ann Lee"]\npublished: "2026-03-03"' in written.read_text()
    assert "# Polishing" in written.read_text()


@pytest.mark.parametrize(
    ("path", "kind", "line"),
    [("/product/a", "product", "Lamp A, 40.5, GBP"), ("/news", "article", "Polishing, Ann Lee, 2026-03-03")],
)
def test_inspect_offers_the_command_that_gives_what_it_showed(shop, path, kind, line):
    assert f"{line}  (--{kind})" in bombyx("inspect", shop + path).stdout
    data = json.loads(bombyx("inspect", shop + path, "--json").stdout)

    (row,), _ = scrape(*words_of(data["command"])[2:])

    assert row | {"markdown": None} == {"url": shop + path} | data[kind] | {"markdown": None}


@pytest.mark.parametrize(
    ("options", "message"),
    [("--product --article", "Give one of them"), ("--each li --product", "add --detail")],
)
def test_options_that_do_not_go_together_are_refused(shop, options, message):
    done = bombyx("scrape", shop, *options.split())

    assert (done.returncode, message in done.stderr) == (2, True)
