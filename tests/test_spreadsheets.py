"""URL lists as people save them, the .xlsx output, and the Markdown folder."""

import datetime
import re
import zipfile
from pathlib import Path

import openpyxl
import pytest
from helpers import BOMBYX, Doing, bombyx, running, wait_until
from python_calamine import load_workbook
from server import tree

from bombyx import ConfigError, Spider, run_spider
from bombyx.outputs import xlsx
from bombyx.spiders.url_lists import read_file

A, B = "https://a.test/1,2", "https://b.test/"
PEOPLE = [(A, {"name": "Zoë Müller", "id": "007"}), (B, {"name": "Al", "id": ""})]


def listed(content, name="l.csv", column=None):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return list(read_file(Path(name), column))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("l.csv", f'url,name,id\n"{A}",Zoë Müller,007\n{B},Al,\n'),
        ("l.csv", f"\ufeffsep=;\r\nname;Link;id\r\nZoë Müller;{A};007\r\n;;\r\nAl; {B} \r\n"),
        (
            "l.csv",
            f"Clients, May;;\n\nname;id;page\nZoë Müller;007;{A}\nBo;1;\nAl;;b.test/\n".encode("cp1252"),
        ),
        ("l.txt", f"name\tid\turl\nZoë Müller\t007\t{A}\nAl\t\t{B}".encode("utf-16")),
    ],
)
def test_a_table_gives_its_urls_and_other_columns_however_it_was_saved(name, content):
    assert listed(content, name) == PEOPLE


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("l.txt", f"# mine\n{A}\n\n{B}"),
        ("l.csv", f"{A}\n{B}"),
        ("l.csv", f'URL\n"{A}"\n{B}'),
        ("l.csv", f"url\n{A}\n{B}"),
    ],
)
def test_a_comma_in_a_list_of_one_column_is_part_of_its_url(name, content):
    assert listed(content, name) == [(A, {}), (B, {})]


def test_columns_with_no_headings_are_numbered():
    assert listed(f"{B},Zoe\n{B}2,Al") == [(B, {"column_2": "Zoe"}), (f"{B}2", {"column_2": "Al"})]


def test_a_column_in_doubt_is_refused_until_it_is_named():
    content = f"home,shop\n{B},{B}shop\n"
    with pytest.raises(ConfigError, match=r"several columns: home, shop.*--url-column"):
        listed(content)
    assert listed(content, column="Shop") == listed(content, column="2") == [(f"{B}shop", {"home": B})]
    with pytest.raises(ConfigError, match=r"no column 'x'\. Its headings are: home, shop"):
        listed(content, column="x")
    with pytest.raises(ConfigError, match="no column of URLs"):
        listed("name,age\nZoe,4.5\n")
    with pytest.raises(ConfigError, match="stray quote"):
        listed(f'url,name\n{B},"Zoe\n{B}2,Al\n{B}3,Bo\n')
    with pytest.raises(ConfigError, match="as a workbook"):
        listed(b"PK\x03\x04 cut short", "l.xlsx")


def test_a_workbook_gives_typed_cells_and_links_behind_text_from_each_visible_sheet(serve):
    site = serve({"*": ""})
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    for title, row in (
        ("a", [f"{site.url}/a", 7, datetime.date(2026, 1, 2)]),
        ("b", ["Shop", "007"]),
        ("c", [B]),
    ):
        book.create_sheet(title).append(["page", "id", "day"])
        book[title].append(row)
    book["b"]["A2"].hyperlink, book["c"].sheet_state = f"{site.url}/b", "hidden"
    book.save("l.xlsx")
    assert [columns for _, columns in read_file(Path("l.xlsx"))] == [
        {"id": 7, "day": "2026-01-02"},
        {"page": "Shop", "id": "007", "day": ""},
    ]

    class Listed(Spider):
        start_urls = Path("l.xlsx")

        def parse(self, response):
            return {}

    assert (run_spider(Listed).ok, sorted(site.targets)) == (True, ["/a", "/b"])


def written(serve, items, output="o.xlsx"):
    assert run_spider(Doing(lambda *_: items, serve({"/": ""}).url), output=output).ok


def sheets(path="o.xlsx"):
    return [list(sheet.values) for sheet in openpyxl.load_workbook(path)]


def test_text_stays_text_and_numbers_are_numbers(serve):
    item = {
        "zip": "00123",
        "sum": "=1+1",
        "name": " Zoë <&> 😀\r\n",
        "n": 7,
        "x": 1.5,
        "on": True,
        "none": None,
    }
    written(serve, [item | {"id": 2**63}, {"tags": ["a", "b"], "size": {"w": 1}, "zip": "#N/A"}])
    assert sheets() == [
        [
            (*item, "id", "tags", "size_w"),
            (*item.values(), str(2**63), None, None),
            ("#N/A", *[None] * 7, "a,b", 1),
        ]
    ]
    assert openpyxl.load_workbook("o.xlsx").active["B2"].data_type == "s"


def test_characters_that_xml_cannot_hold_come_back_as_they_were(serve):
    written(serve, [{"a": (text := "\x01 \x1b _x0041_ _x0042\x02")}])
    assert load_workbook("o.xlsx").get_sheet_by_index(0, load_merged_cells=False).to_python() == [
        ["a"],
        [text],
    ]


def test_cells_are_in_column_order_whatever_the_order_of_the_fields(serve):
    written(serve, [dict.fromkeys(map(str, order), 1) for order in (range(30), range(29, -1, -1))])
    cells = re.findall(r'r="([A-Z]+)\d"', zipfile.ZipFile("o.xlsx").read("xl/worksheets/sheet1.xml").decode())
    assert cells[:30] == cells[30:60] == cells[60:]


def test_what_is_past_excels_limits_goes_on_in_further_columns_and_sheets(serve, monkeypatch):
    monkeypatch.setattr(xlsx, "MAX_ROWS", 3)
    long = "😀" * 20_000
    written(serve, [{"a": 1}, {"a": 2}, {"a": long}])
    assert sheets() == [[("a", "a_2"), (1, None), (2, None)], [("a", "a_2"), (long[:16_383], long[16_383:])]]


def test_a_folder_gets_one_safely_named_file_for_each_page(serve):
    urls = [
        "https://a.test/",
        "https://a.test/A",
        "https://a.test/a",
        "https://a.test/..%2f..%2fx",
        "/é" * 300,
    ]
    items = [{"url": url, "title": "x\n---\ny: 1", "markdown": f"# {n}"} for n, url in enumerate(urls)]
    written(serve, [*items, items[0] | {"markdown": "Two"}], "docs/")
    files = sorted(Path("docs").glob("*.md"))
    assert [file.name[:-16][:5] for file in files] == ["a", "a", "index", "x", "é-é-é"]
    assert files[2].read_text() == '---\nurl: "https://a.test/"\ntitle: "x\\n---\\ny: 1"\n---\n\n# 0\n\nTwo\n'


def test_a_killed_crawl_leaves_each_row_once_in_a_workbook_and_a_folder(serve):
    site = serve(tree(60))
    options = ["--follow=a", "--markdown", "-oo.xlsx", "-odocs/", "--delay=0.03"]
    with running(*BOMBYX, "scrape", f"{site.url}/0", *options):
        wait_until(lambda: list(Path().glob("docs/*.md")))
    assert "Stopped at" in bombyx("resume", "--delay=0", "--max-items=55").stderr
    assert bombyx("resume", "--max-items=none").returncode == 0
    assert sorted(int(row[1]) for row in sheets()[0][1:]) == list(range(60))
    assert [file.read_text().count("\n# ") for file in Path("docs").glob("*.md")] == [1] * 60
