"""What only Windows does. On Debian: tests/windows/python -m pytest tests/test_windows.py"""

import shutil
from contextlib import contextmanager
from pathlib import Path

import openpyxl
import pytest
from helpers import IS_WINDOWS, Doing, Titles, bombyx, rows
from server import page

from bombyx import ConfigError, run_spider
from bombyx.base import system

pytestmark = pytest.mark.skipif(not IS_WINDOWS, reason="it is about Windows")


@contextmanager
def open_in_excel(name):
    """Excel opens a file to write, and lets others only read it."""
    import _winapi as api

    handle = api.CreateFile(name, api.GENERIC_READ | api.GENERIC_WRITE, 1, 0, api.OPEN_EXISTING, 0, 0)
    yield
    api.CloseHandle(handle)


@pytest.mark.parametrize("name", ["o.csv", "o.xlsx"])
def test_an_export_that_is_open_is_noticed_before_the_first_request(serve, name):
    site = serve({"/": page("one")})
    assert run_spider(Titles(site.url), output=name).ok
    before, hits = Path(name).read_bytes(), len(site.hits)
    with open_in_excel(name), pytest.raises(ConfigError, match="open in another program"):
        run_spider(Titles(site.url), output=name)
    assert (Path(name).read_bytes(), len(site.hits)) == (before, hits)


def test_an_export_that_is_opened_during_the_crawl_loses_nothing(serve):
    site, opened = serve({"/": page("one")}), []
    assert run_spider(Titles(site.url), output="o.xlsx").ok

    def parse(_, response):
        opened.append(open("o.xlsx", "rb"))  # noqa: SIM115
        return {"title": "two"}

    report = run_spider(Doing(parse, site.url), output="o.xlsx", job="job")
    opened.pop().close()
    assert (report.ok, "open in another program" in " ".join(report.problems)) == (False, True)
    assert run_spider(Doing(parse, site.url), output="o.xlsx", job="job").ok
    assert (list(openpyxl.load_workbook("o.xlsx").active.values), opened) == ([("title",), ("two",)], [])


@pytest.mark.parametrize("name", ["aux.csv", "a:b.csv", "what?.csv"])
def test_an_output_with_a_forbidden_name_is_refused(serve, name):
    site = serve({"/": page("one")})
    with pytest.raises(ConfigError, match="Windows"):
        run_spider(Titles(site.url), output=f"out/{name}")
    assert site.hits == []


def test_downloads_keep_apart_whatever_their_names(serve):
    names = ["aux", "con.txt", "A.txt", "a.txt", "b%3Ac.txt", "dot."]
    site = serve({"/": page("one"), "*": lambda hit: hit.path})

    async def parse(spider, response):
        saved = await spider.download([f"{site.url}/{name}" for name in names], "files")
        return [{"text": Path(each.path).read_text()} for each in saved]

    assert run_spider(Doing(parse, site.url), output="o.json").ok
    assert rows("o.json") == [{"text": f"/{name}"} for name in names]


def test_a_pipe_gets_utf_8_and_a_selector_is_no_pattern_of_files(serve):
    shutil.copy(__file__, "h1.py")
    done = bombyx("scrape", serve({"/": page("шёлк")}).url, "--each", "*", "--field", "t=h1")
    assert (done.returncode, '"шёлк"' in done.stdout) == (0, True)


def test_a_printed_command_is_quoted_for_powershell():
    line = system.command_line(["bombyx", "--field", "n=h3 a", "--each", "#it's", "$x", "@id"])
    assert line == "bombyx --field 'n=h3 a' --each '#it''s' '$x' '@id'"
