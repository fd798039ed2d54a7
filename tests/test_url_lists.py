"""Lists of URLs lose no row to a guess."""

from pathlib import Path

import openpyxl
import pytest
from openpyxl.worksheet.hyperlink import Hyperlink

from bombyx import ConfigError, Spider


def start_urls(name):
    spider = type("Listed", (Spider,), {"start_urls": Path(name)})()
    return list(spider.start_requests())


@pytest.mark.parametrize("name", ["l.csv", "l.txt"])
@pytest.mark.parametrize("heading", ["", "url\n", "Our clients\n\nsite\n"])
def test_hosts_in_capitals_or_another_script_are_no_title(name, heading):
    Path(name).write_text(f"{heading}Example.COM\nпример.рф\nhttps://c.test/\n", "utf-8")
    assert start_urls(name) == ["https://Example.COM", "https://пример.рф", "https://c.test/"]


@pytest.mark.parametrize("line", ["'{}'", "<{}>", "“{}”", "7,'{}',Zoe"])
def test_a_url_may_stand_in_any_quotes(line):
    Path("l.csv").write_text("\n".join(map(line.format, both := ["https://a.test/", "https://b.test/it's"])))
    assert start_urls("l.csv") == both


def test_a_workbooks_link_keeps_its_fragment():
    book = openpyxl.Workbook()
    book.active["A1"] = "Shop"
    book.active["A1"].hyperlink = Hyperlink("A1", location="/lamps", target="https://a.test/app")
    book.save("l.xlsx")
    assert start_urls("l.xlsx") == ["https://a.test/app#/lamps"]


def test_a_list_between_code_fences_is_read_and_headings_alone_are_named():
    Path("l.csv").write_text("```csv\nurl\nhttps://a.test/\n```\n")
    assert start_urls("l.csv") == ["https://a.test/"]
    Path("l.csv").write_text("name,url\n")
    with pytest.raises(ConfigError, match=r"has no URL\. Its only row is: name, url"):
        start_urls("l.csv")
