"""`--examples`: selectors from known values, and mending a spider from its last export."""

import csv
import datetime
import json
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from helpers import bombyx, multiset, rows, words_of
from server import Reply

from bombyx.cli.main import main
from bombyx.demo import PracticeSite
from bombyx.demo.shop import PRODUCTS

BRANDS = ("Canon", "Nikon", "Leica", "Pentax", "Sigma")


def command(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def write(*lines, path="examples.csv"):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(lines)
    return path


def scraped(*arguments):
    done = command("scrape", *arguments, "-o", "out.json")
    assert done.exit_code == 0, done.stderr
    return rows("out.json")


def camera(n):
    """What is on the page of that number. Odd ones have a row more in their table, and every fourth no weight."""
    return {
        "name": f"Model {n} zoom",
        "price": 1290 + n * 9.5,
        "brand": BRANDS[n % 5],
        "weight": f"{300 + n} g" if n % 4 else None,
        "added": f"2026-03-{n + 12}",
        "sku": f"K{n}-X",
        "tags": ["compact", f"series {n}"][n % 2 :],
    }


def camera_page(n, theme="old"):
    item = camera(n)
    facts = {"Colour": "Black" * (n % 2), "Brand": item["brand"], "Weight": item["weight"]}
    menu = "".join(f'<li><a href="/brand/{brand}">{brand}</a>' for brand in BRANDS)
    tags = "".join(f'<a rel="tag" href="/t">{tag}</a> ' for tag in item["tags"])
    related = '<div class="related"><h3>Model 99</h3><span class="price amount">$5.00</span></div>'
    if theme == "old":
        table = "".join(f"<tr><td>{name}</td><td>{value}</td></tr>" for name, value in facts.items() if value)
        body = f'<h1 class="name">{item["name"]}</h1><span class="price">${item["price"]:,.2f}</span>'
        body += f"<table>{table}</table>"
    else:
        listed = "".join(f"<dt>{name}:</dt><dd>{value}</dd>" for name, value in facts.items() if value)
        body = f'<h2 itemprop="name">{item["name"]}</h2><b class="amount">USD {item["price"]}</b><dl>{listed}</dl>'
    more = f"<p>Item code: {item['sku']}</p><p class=added>Added {n + 12} March 2026</p><p>{tags}</p>"
    return f'<html lang="en"><nav><ul>{menu}</ul></nav><main>{body}{more}</main>{related}'


@pytest.fixture
def shop(serve):
    return serve({f"/{n}": camera_page(n) for n in range(14)})


def cells(n, *names):
    return [", ".join(value) if isinstance(value := camera(n)[name], list) else value for name in names]


def test_three_examples_give_every_other_page(shop):
    names = list(camera(0))
    filled = [[f"{shop.url}/{n}", *cells(n, *names)] for n in (1, 2, 3)]
    write(["url", *names], *filled, *([f"{shop.url}/{n}"] for n in range(4, 14)))

    found = scraped("--examples", "examples.csv")

    assert multiset(found) == multiset({"url": f"{shop.url}/{n}", **camera(n)} for n in range(1, 14))


def test_the_printed_command_stands_for_it_and_goes_by_the_label(shop):
    write(["Link", "brand"], *([f"{shop.url}/{n}", BRANDS[n % 5] if n in (1, 3) else ""] for n in range(14)))

    done = command("scrape", "--examples", "examples.csv", "-o", "first.json")
    printed = words_of(done.stderr.splitlines()[0])

    assert 'brand=//td[normalize-space()="Brand"]/following-sibling::td[1]' in printed
    assert multiset(scraped(*printed[2:-2])) == multiset(rows("first.json"))
    assert multiset(rows("first.json")) == multiset(
        {"url": f"{shop.url}/{n}", "brand": BRANDS[n % 5]} for n in range(14)
    )


@pytest.mark.parametrize(
    ("typed", "wanted"),
    [
        (["1299.5", "1309"], 1337.5),
        (["1.299,50", "1.309"], 1337.5),
        (["$1,299.50", "$1,309.00"], "$1,337.50"),
    ],
)
def test_a_price_comes_in_the_form_that_it_was_typed_in(shop, typed, wanted):
    write(["url", "price"], [f"{shop.url}/1", typed[0]], [f"{shop.url}/2", typed[1]])

    assert scraped(f"{shop.url}/5", "--examples", "examples.csv") == [
        {"url": f"{shop.url}/5", "price": wanted}
    ]


def test_a_workbook_has_dates_and_numbers_and_a_code_stays_text(serve):
    openpyxl = pytest.importorskip("openpyxl")
    codes = ["1001", "1002", "A-1003"]
    site = serve(
        {
            f"/{n}": f"<p class=code>{codes[n]}<p class=left>{n + 4}<p class=day>May {n + 1}, 2026"
            for n in range(3)
        }
    )
    book = openpyxl.Workbook()
    book.active.append(["Stock, as seen on Monday"])
    book.active.append(["url", "code", "left", "day"])
    for n in range(2):
        book.active.append([f"{site.url}/{n}", 1001 + n, n + 4, datetime.date(2026, 5, n + 1)])
    book.save("examples.xlsx")

    found = scraped(f"{site.url}/2", "--examples", "examples.xlsx")

    assert found == [{"url": f"{site.url}/2", "code": "A-1003", "left": 6, "day": "2026-05-03"}]


def test_an_example_that_is_not_there_is_named_and_nothing_is_scraped(shop):
    write(["url", "brand"], [f"{shop.url}/1", "Nikon"], [f"{shop.url}/2", "Lieca"], [f"{shop.url}/3"])

    done = command("scrape", "--examples", "examples.csv", "-o", "out.csv")

    assert done.exit_code == 2
    assert f"brand: 'Lieca' is not on {shop.url}/2; the selector gives 'Leica' there" in done.stderr
    assert not Path("out.csv").exists()


def test_an_example_page_that_is_gone_is_named(shop):
    write(["url", "brand"], [f"{shop.url}/1", "Nikon"], [f"{shop.url}/gone", "Leica"])

    done = command("scrape", "--examples", "examples.csv")

    assert done.exit_code == 2
    assert f"{shop.url}/gone" in done.stderr
    assert "404" in done.stderr


@pytest.mark.parametrize(("answer", "wanted"), [(33, [10, 11, 12, 33, 34]), (13, [10, 11, 12, 13, 14])])
def test_it_asks_where_two_selectors_part_and_takes_the_answer(serve, answer, wanted):
    site = serve(
        {
            f"/{n}": f"<p class=list-price>£{10 + n + 20 * (n > 2)}<p class=our-price>£{10 + n}"
            for n in range(5)
        }
    )
    lines = [["url", "price"], *([f"{site.url}/{n}", 10 + n if n < 3 else ""] for n in range(5))]

    asked = command("scrape", "--examples", write(*lines))
    lines[4][1] = answer

    assert asked.exit_code == 2
    assert f"differ on {site.url}/3" in asked.stderr
    assert sorted(row["price"] for row in scraped("--examples", write(*lines))) == wanted


def test_a_missing_value_is_null_and_not_its_neighbour(serve):
    def page(n):
        return (
            f"<h1>Book {n}</h1>" + f"<p class=subtitle>Part {n}</p>" * (n < 3) + f"<p>Some words on {n}</p>"
        )

    site = serve({f"/{n}": page(n) for n in range(6)})
    write(
        ["url", "title", "more"],
        *([f"{site.url}/{n}", f"Book {n}", f"Part {n}" * (n < 3)] for n in (0, 1, 3)),
    )

    assert scraped(f"{site.url}/5", "--examples", "examples.csv")[0]["more"] is None


@pytest.mark.parametrize(
    "sale",
    [
        "<del><span class=amount>£{old}</span></del> <ins><span class=amount>£{new}</span></ins>",
        "<span class='amount was'>£{old}</span> <span class=amount>£{new}</span>",
    ],
)
def test_a_price_is_not_the_one_that_is_crossed_out(serve, sale):
    def page(n):
        return "<div class=box>" + (sale if n % 2 else "<span class=amount>£{new}</span>").format(
            old=90 + n, new=n + 20
        )

    site = serve({f"/{n}": page(n) for n in range(6)})
    write(["url", "price"], *([f"{site.url}/{n}", f"£{n + 20}" * (n < 2)] for n in range(6)))

    assert sorted(row["price"] for row in scraped("--examples", "examples.csv")) == [
        f"£{n}" for n in range(20, 26)
    ]


def test_a_site_with_two_layouts_gets_a_selector_for_each(serve):
    site = serve({f"/{n}": camera_page(n, ("old", "new")[n % 2]) for n in range(8)})
    write(
        ["url", "name", "brand"],
        *([f"{site.url}/{n}", *(cells(n, "name", "brand") * (n < 4))] for n in range(8)),
    )

    found = scraped("--examples", "examples.csv")

    assert sorted([row["name"], row["brand"]] for row in found) == [
        cells(n, "name", "brand") for n in range(8)
    ]


TIES = [item for item in PRODUCTS if item.category == "ties"]


@pytest.fixture(scope="module")
def practice():
    with PracticeSite() as site:
        yield site


def test_rows_with_one_url_are_a_list_through_all_its_pages(practice):
    url = f"{practice.url}/category/ties"
    write(
        ["url", "name", "price", "kind"],
        [url, TIES[0].name, TIES[0].price, "Ties"],
        ["", TIES[2].name, TIES[2].price, "Ties"],
    )

    found = scraped("--examples", "examples.csv")

    assert multiset(found) == multiset({"name": tie.name, "price": tie.price, "kind": "Ties"} for tie in TIES)


def test_what_a_list_lacks_comes_from_each_rows_page(practice):
    def row(tie):
        return {
            "url": f"{practice.url}/product/{tie.sku}",
            "name": tie.name,
            "large": str(int(tie.sku[1:]) * 3 % 7),
        }

    write(row(TIES[0]), *(row(tie).values() for tie in TIES[:3]))

    found = scraped(f"{practice.url}/category/ties", "--examples", "examples.csv")

    assert multiset(found) == multiset(map(row, TIES))


@pytest.mark.parametrize(
    ("outer", "row"),
    [
        ("<table><tr><th>Name<th>Age{}</table>", "<tr class=r{odd}><td>{name}<td>{age}"),
        ("<dl>{}</dl>", "<dt>{name}<dd>{age}"),
        ("<ul class=menu><li><b>Home</b></ul><ul class=people>{}</ul>", "<li><b>{name}</b> ({age} years)"),
        (
            "<div class=grid>{}</div>",
            "{open}<div class='card {state}'><h3>{name}</h3><i>{age}</i></div>{close}",
        ),
    ],
)
def test_two_rows_give_the_whole_list(serve, outer, row):
    people = [{"name": f"Person {letter}", "age": str(30 + n)} for n, letter in enumerate("ABCDEF")]
    marks = [
        {
            "odd": n % 2,
            "state": "featured" * (n < 2),
            "open": "<div>" * (n % 3 == 0),
            "close": "</div>" * (n % 3 == 2),
        }
        for n in range(6)
    ]
    site = serve(
        {
            "/": outer.format(
                "".join(row.format(**one, **mark) for one, mark in zip(people, marks, strict=True))
            )
        }
    )
    write(["name", "age"], people[0].values(), people[1].values())

    assert command("scrape", site.url, "--examples", "examples.csv", "-o", "out.csv").exit_code == 0
    assert rows("out.csv") == people


def test_a_label_from_the_page_stays_text(serve):
    label = 'It\'s "$(id)"\x1b[2J {size}\xa0:'
    site = serve({f"/{n}": f"<p>{'<i>x</i>' * n}<b>{label}</b> <i>size {n}</i>" for n in range(4)})
    write(["url", "a=b[c]"], *([f"{site.url}/{n}", f"size {n}" * (n < 3)] for n in range(4)))

    shown = command("inspect", "--examples", "examples.csv").stdout

    assert "\x1b" not in shown
    assert sorted(row["a-b(c)"] for row in scraped(*words_of(shown.splitlines()[-1])[2:])) == [
        f"size {n}" for n in range(4)
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "has no examples"),
        ("{url}/1,Nikon\n{url}/2,Leica", "has no headings"),
        ("url,brand\n{url}/1\n", "has URLs but no values"),
        ("name,brand\nModel 1,Nikon", "has no column of URLs"),
        ("url,price\n{url}/1,1299\n{url}/2,1309\n{url}/3,$1,318.50", "'318.50' in a column with no heading"),
        ("url,brand,size\n{url}/1,Nikon,", "size: no row on these pages has a value"),
        ('[{{"url": ', "as JSON"),
    ],
)
def test_a_file_that_cannot_teach_is_refused_with_the_cause(shop, content, message):
    Path("examples.csv").write_text(content.format(url=shop.url))

    done = command("scrape", "--examples", "examples.csv")

    assert done.exit_code == 2
    assert message in done.stderr


@pytest.mark.parametrize(
    ("output", "examples"), [("shop.csv", "shop.csv.last-good"), ("shop.jsonl", "shop.history")]
)
def test_the_alarm_gives_the_command_that_mends_the_selectors(serve, output, examples):
    night = {"theme": "old"}

    def answer(n):
        page = camera_page(n, night["theme"])
        return page.replace(f"USD {camera(n)['price']}", "USD 7.5") if n in (2, 3) else page

    site = serve({f"/{n}": lambda hit, n=n: Reply(answer(n)) for n in range(8)})
    nightly = [
        "scrape",
        *(f"{site.url}/{n}" for n in range(8)),
        "--key",
        "url",
        "--history",
        "shop.history",
        "-o",
        output,
    ]
    nightly += [
        "--field",
        "name=h1.name",
        "--field",
        "price:number=main .price",
        "--field",
        "tags[]=[rel=tag]",
    ]
    assert command(*nightly).exit_code == 0
    night["theme"] = "new"

    alarm = bombyx(*nightly)
    advice = words_of(
        next(line for line in alarm.stderr.splitlines() if "--examples" in line).partition(": ")[2]
    )
    before = Path(examples).read_bytes()
    proposal = json.loads(command(*advice[1:], "--json").stdout)
    mended = scraped(*words_of(proposal["command"])[2:])

    assert advice[:2] == ["bombyx", "inspect"]
    assert advice[3:] == ["--examples", examples]
    assert {name: field["given_back"] for name, field in proposal["fields"].items()} == {
        "name": 8,
        "price": 6,
        "tags": 8,
    }
    assert sorted((row["name"], row["price"], row["tags"]) for row in mended) == [
        (camera(n)["name"], 7.5 if n in (2, 3) else camera(n)["price"], camera(n)["tags"]) for n in range(8)
    ]
    assert Path(examples).read_bytes() == before


def test_a_column_of_a_table_goes_by_its_heading(serve):
    table = "<table><tr>{new}<th>Name<th>Age<tr>{cell}<td>Ada<td>36<tr>{cell}<td>Omar<td>41<tr>{cell}<td>Zoë<td>29"
    site = serve({"/": table.format(new="", cell=""), "/later": table.format(new="<th>Rank", cell="<td>1")})
    write(["who", "years"], ["Ada", "36"], ["Omar", "41"])

    printed = words_of(command("inspect", site.url, "--examples", "examples.csv").stdout.splitlines()[-1])

    assert scraped(f"{site.url}/later", *printed[3:])[2] == {"who": "Zoë", "years": "29"}


@pytest.mark.parametrize("shape", ["pages", "details"])
def test_new_writes_a_spider_that_gives_the_same_rows_and_a_test_that_passes(shop, practice, shape):
    if shape == "pages":
        names, start = list(camera(0)), []
        write(["url", *names], *([f"{shop.url}/{n}", *(cells(n, *names) * (n < 4))] for n in range(1, 8)))
    else:
        start = [f"{practice.url}/category/ties"]
        lines = (
            [f"{practice.url}/product/{tie.sku}", tie.price, int(tie.sku[1:]) * 3 % 7] for tie in TIES[:3]
        )
        write(["url", "price", "large"], *lines)

    assert command("new", "learned", *start, "--examples", "examples.csv").exit_code == 0
    tested = subprocess.run(
        [sys.executable, "-m", "pytest", "test_learned.py"], capture_output=True, text=True
    )
    ran = bombyx("run", "learned.py", "-o", "ran.json")

    assert tested.returncode == 0, tested.stdout
    assert ran.returncode == 0, ran.stderr
    assert multiset(rows("ran.json")) == multiset(scraped(*start, "--examples", "examples.csv"))
