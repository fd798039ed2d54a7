"""What only Windows does. On Debian: tests/windows/python -m pytest tests/test_windows.py"""

import json
import os
import random
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import openpyxl
import pytest
from helpers import IS_WINDOWS, Doing, Titles, bombyx, program, rows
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


def pasted(*lines):
    """What PowerShell prints for these lines. Under Wine it starts only with a console of its own."""
    Path("pasted.ps1").write_text("\n".join(lines), "utf-8-sig")
    quiet = {"POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off"}
    return subprocess.run(
        [program("pwsh"), "-NoProfile", "-NonInteractive", "-File", "pasted.ps1"],
        env=os.environ | quiet,
        input="",
        capture_output=True,
        encoding="utf-8",
        creationflags=subprocess.CREATE_NO_WINDOW,
    )


def test_the_printed_commands_work_in_powershell_where_bombyx_is_not_on_the_path(serve):
    cards = "".join(f'<li class="tie"><h3>шёлк {n}</h3><b>${n}.50</b></li>' for n in range(5))
    site = serve({"/": f"<ul>{cards}</ul>"})
    without = os.environ | {"PATH": os.environ["SYSTEMROOT"] + r"\system32"}
    scrape = bombyx("inspect", f'{site.url}/?a=1&b="x y"', env=without).stdout.splitlines()[-1]
    stopped = bombyx("scrape", site.url, site.url + "/?2", "-o", "o.csv", "--job=it's $a job",
                     "--max-pages=1", env=without)  # fmt: skip
    done = pasted("$env:PATH = ''", f"{scrape} -o ties.csv", stopped.stderr.split("Next: ")[1])
    assert done.stderr.count("Done: ") == 2, done.stderr
    assert (len(rows("o.csv")), "шёлк 4" in rows("ties.csv")[4].values()) == (2, True)
    assert site.targets.count("/?a=1&b=%22x%20y%22") == 2


def test_powershell_hands_each_word_of_a_printed_command_on_as_it_is(monkeypatch):
    rng = random.Random(0)
    parts = [*" '\"\\$`@#%&;,|<>(){}[]*?~=:.-+!‘’“”–é\t", "a", "1", "--", "0x", "kb", "--%"]
    lists = [["".join(rng.choices(parts, k=rng.randrange(5))) for _ in range(60)] for _ in range(4)]
    lists += [[word for each in lists for word in each if word and not set(word) & set('"\\')]]
    lists += [["-a.b", "-a:b", "--a=b.c", "1kb", "0x10", "1.10", "007", "1e3", "-1", "-", "--", "a,b", "."]]
    Path("bombyx.py").write_text("import json, sys; print(json.dumps(sys.argv[1:]))")
    with monkeypatch.context() as patch:
        patch.setenv("PATH", "")
        lines = [system.bombyx_command(*words) for words in lists]
    assert list(map(json.loads, pasted(*lines).stdout.splitlines())) == lists
