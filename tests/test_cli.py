import dataclasses
import json
import os
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from helpers import (
    BOMBYX,
    ROOT,
    SLOWNESS,
    bombyx,
    interrupt,
    need_module,
    posix_only,
    program,
    rows,
    running,
    wait_until,
)
from server import Reply, page

from bombyx import RunConfig
from bombyx.demo import PracticeSite


@pytest.fixture(scope="module")
def practice():
    with PracticeSite() as site:
        yield site.url


def spider_file(url, body='return [{"title": response.text_from("h1")}, response.follow_css("a")]'):
    Path("mine.py").write_text(
        f"import bombyx\nclass Mine(bombyx.Spider):\n    start_urls = [{url!r}]\n"
        f"    def parse(self, response):\n        {body}\n"
    )
    return "mine.py"


def test_demo_shows_rows():
    done = bombyx("demo")
    assert (done.returncode, "Indigo satin scarf" in done.stdout) == (0, True)
    assert "Done: 120 items from 17 pages" in done.stderr


def test_every_setting_is_a_flag():
    flags = set(re.findall(r"--[\w-]+", bombyx("run", "--help").stdout))
    names = {field.name.replace("cookies_file", "cookies") for field in dataclasses.fields(RunConfig)}
    assert {"--" + name.replace("_", "-") for name in names} <= flags


def test_flags_reach_the_crawl(serve):
    site = serve({"/": page("x", "/1"), "/1": {"a": 1}})
    flags = [
        "-H",
        "X-A: b: c",
        "--no-obey-robots",
        "--delay=0.01-0.02",
        "--middlewares=bombyx:SkipNonHtmlMiddleware",
    ]
    done = bombyx("run", spider_file(site.url), *flags, "--quiet")
    assert (done.stdout, done.stderr, [hit.headers["x-a"] for hit in site.log]) == (
        '{"title":"x"}\n',
        "",
        ["b: c"] * 2,
    )
    assert os.listdir(".bombyx") == [".gitignore"]


ARGUMENTS = """
import datetime, pathlib, typing, bombyx
class Other(bombyx.Spider): pass
class Typed(bombyx.Spider):
    def __init__(self, n: int, on: bool = False, ids: list[int] = (), day: datetime.date | None = None,
                 path: pathlib.Path = None, code: str = "", size=1.5, kind: typing.Literal["a"] = "a"):
        print(repr([n, on, ids, day, path, code, size]))
        self.start_urls = []
"""


def test_arguments_are_converted_by_their_annotations():
    Path("args.py").write_text(ARGUMENTS)
    given = ["n=3", "on=yes", "ids=1,2", "day=2026-01-02", "path=a/b", "code=007", "size=2"]
    done = bombyx("run", "args.py:Typed", *(f"-a{argument}" for argument in given))
    assert done.stdout == f"[3, True, [1, 2], datetime.date(2026, 1, 2), {Path('a/b')!r}, '007', 2.0]\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run args.py", "several spiders: Other, Typed"),
        ("run args.py:Nope", "has no spider Nope"),
        ("run args.py:Typed", "missing a required argument: 'n'"),
        ("run args.py:Typed -a n=x", "-a n must be int, not 'x'"),
        ("run args.py:Typed -a n=1 -a idz=1", "Did you mean 'ids'"),
        ("run args.py:Typed -a n=1 --timeout soon", "--timeout must be a number"),
        ("run args.py:Typed -a n=1 --concurency 1", "--concurrency"),
        ("run args.py:Typed -a n=1 -o x.doc", "cannot tell the format"),
        ("run nothing.py", "there is no file nothing.py"),
        ("resume", "there is no job"),
        ("status args.py", "as a Bombyx job"),
        ("scrape", "give a URL"),
        ("scrape --urls nothing.txt", "cannot read the URL list"),
        (f"scrape --urls {os.devnull}", "is empty"),
        ("scrape 127.0.0.1 --field a=b::text", "name=CSS for text"),
        ("new json", "cannot be the name"),
    ],
)
def test_wrong_usage_exits_with_2_and_one_clear_line(arguments, message):
    Path("args.py").write_text(ARGUMENTS)
    done = bombyx(*arguments.split())
    assert (done.returncode, message in done.stderr, "Traceback" in done.stderr) == (2, True, False), (
        done.stderr
    )


@pytest.mark.parametrize("body", ["return 1 / 0", "pass\n1 / 0", "pass\n    def open(self): 1 / 0"])
def test_an_error_in_the_spider_shows_the_users_lines_alone(serve, body):
    done = bombyx("run", spider_file(serve({"/": ""}).url, body))
    assert (done.returncode, "ZeroDivisionError" in done.stderr, "1 / 0" in done.stderr) == (1, True, True)
    assert {Path(file).name for file in re.findall(r'File "(.*?)"', done.stderr)} == {"mine.py"}


def test_the_summary_the_report_the_status_and_the_next_command(serve):
    site = serve({"/": page("x", "/a", "/b", "/gone", "mailto:x"), "/a": Reply("", 403), "/b": ""})
    body = 'return [{"title": response.text_from("h1"), "p": response.text_from(".prize")}, response.follow_css("a")]'
    done = bombyx("run", spider_file(site.url, body), "-oo.csv", "--report=run.json")
    expected = [
        "title 50.0%, p 0%",
        ".prize  (mine.py:5)",
        "1 unusable link",
        "1 dead link",
        f"such as {site.url}/a",
    ]
    for output in (done.stderr, bombyx("status").stdout):
        assert [text for text in [*expected, "1 failed: the server answered 403"] if text not in output] == []
    report = json.loads(Path("run.json").read_text())
    assert (done.returncode, report["ok"], report["failures"][0]["reason"]) == (1, False, "http_403")
    site.routes["/a"] = page("a")
    assert bombyx(*done.stderr.split("Next: bombyx ")[1].split()).returncode == 0
    assert (len(rows("o.csv")), os.listdir(".bombyx")) == (3, [".gitignore"])


def test_a_plain_run_starts_afresh_and_a_limit_can_be_lifted(practice):
    for _ in range(2):
        assert "--max-pages none" in bombyx("run", spider_file(practice), "-oo.csv", "--max-pages=5").stderr
        assert len(rows("o.csv")) == 5
    assert bombyx("resume", "--max-pages=none").returncode == 0
    assert (len(rows("o.csv")), os.listdir(".bombyx")) == (143, [".gitignore"])


def test_new_run_ctrl_c_status_and_resume_in_an_empty_folder():
    assert bombyx("new", "my-shop").returncode == 0
    subprocess.run([sys.executable, "-m", "pytest", "-q", "test_my_shop.py"], check=True, capture_output=True)
    with running(*BOMBYX, "run", "my_shop.py", "-o", "pages.csv", "--delay", 0.05 * SLOWNESS) as process:
        wait_until(lambda: re.search(r"Running: [1-9]", bombyx("status").stdout))
        interrupt(process)
        assert process.wait() == 130
    assert "Interrupted" in bombyx("status").stdout
    assert bombyx("resume", "--delay=0").returncode == 0
    assert len({row["url"] for row in rows("pages.csv")}) == len(rows("pages.csv")) == 143
    assert bombyx("new", "my_shop").returncode == 2


def test_a_new_spider_and_its_test_pass_strict_mypy():
    need_module("mypy")
    assert bombyx("new", "my-shop").returncode == 0
    subprocess.run([sys.executable, "-m", "mypy", "--strict", "my_shop.py", "test_my_shop.py"], check=True)


def test_scrape_with_no_code(practice):
    fields = [
        "--field=name=h3",
        "--field=link=a@href",
        "--field=sku=@data-sku",
        "--field=tags[]=.tag",
        "--field=no=b",
    ]
    done = bombyx("scrape", f"{practice}/category/ties", "--each=.product", *fields, "--follow=a.next")
    found = [json.loads(line) for line in done.stdout.splitlines()]
    first = {
        "name": "Indigo satin tie",
        "link": f"{practice}/product/S031",
        "sku": "S031",
        "tags": ["indigo", "satin"],
    }
    assert (len(found), found[0]) == (30, first | {"no": None})


def test_scrape_markdown_from_a_url_list_or_standard_input(practice):
    listed = f"\ufeff{practice}/guide/washing\r\n\r\n{practice}/guide/dyeing\r\n"
    Path("urls.txt").write_bytes(listed.encode())
    for source in ("urls.txt", "-"):
        assert bombyx("scrape", "--urls", source, "--markdown", "-oo.json", input=listed).returncode == 0
        assert sorted(row["title"] for row in rows("o.json")) == ["Dyeing silk", "Washing silk"]
        assert "## Before you begin" in rows("o.json")[0]["markdown"]


def test_shell_has_the_response_ready(practice):
    done = bombyx("shell", practice, input='response.text_from("h1")\nfetch("/nothing").status\n')
    assert ("'Mulberry Lane'" in done.stdout, "404" in done.stdout) == (True, True)


def test_closures_work_with_the_automatic_job_and_a_resume_says_that_they_are_gone(serve):
    site = serve({"/": page("", "/1", "/2"), "*": ""})
    file = spider_file(site.url, 'return response.follow_css("a", callback=lambda r: {"a": response.status})')
    assert bombyx("run", file).stdout == '{"a":200}\n' * 2
    assert bombyx("run", file, "--max-pages=1").returncode == 0
    done = bombyx("resume", "--max-pages=none")
    assert (done.returncode, "cb_kwargs" in done.stderr) == (2, True)


def test_in_a_pipe_progress_is_a_plain_line(serve):
    done = bombyx("run", spider_file(serve({"/": Reply(wait=5.5)}).url))
    assert done.stderr.startswith("mine: 0 pages, 1 queued, 0 items;")
    assert "\x1b" not in done.stderr


def test_a_closed_pipe_ends_quietly(serve):
    site = serve({"*": lambda hit: page("x", f"/{len(site.log)}")})
    with running(
        *BOMBYX, "run", spider_file(site.url), stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_json_logs_are_json_and_the_level_is_kept(serve):
    file = spider_file(serve({"/": ""}).url, 'self.log.info("saw", status=response.status)')
    logged, summary = map(
        json.loads, bombyx("run", file, "--log-json", "--log-level=info").stderr.splitlines()
    )
    assert (logged["event"], logged["status"], summary["event"], summary["ok"]) == (
        "saw",
        200,
        "summary",
        True,
    )
    assert "saw" not in bombyx("run", file).stderr


@pytest.mark.parametrize("no_color", ["", "1"])
@posix_only
def test_a_terminal_gets_a_live_display_and_nothing_from_a_site_as_markup_or_codes(serve, no_color):
    nasty = "[bold red]x[/] \x1b]0;owned\x07 \x9b2J"
    site = serve({"/": nasty, "/slow": Reply("", 429, {"Retry-After": "1"})})
    body = """self.log.warning(response.text)
        yield {response.text: response.text}
        yield response.follow("/slow")
        yield response.follow("/", dont_filter=True, callback=self.fail)
    def fail(self, response): raise ValueError(response.text)"""
    ours, theirs = os.openpty()
    env = {**os.environ, "TERM": "xterm-256color", "COLUMNS": "120", "NO_COLOR": no_color}
    screen = b""
    with running(
        *BOMBYX, "run", spider_file(site.url, body), "-oo.csv", "--retries=1", stderr=theirs, env=env
    ):
        os.close(theirs)
        with suppress(OSError), open(ours, "rb", buffering=0) as terminal:
            while chunk := terminal.read(65536):
                screen += chunk
    text = screen.decode()
    assert [
        word for word in ("queued", "pages/s", "throttled", "latest", "[bold red]x[/]") if word not in text
    ] == []
    assert not re.search("\x1b]|\x07|\x9b", text)
    assert bool(re.search(r"\x1b\[(\d+;)*3\d", text)) != bool(no_color)


@pytest.mark.parametrize(
    ("example", "count", "sample"),
    [
        ("catalogue", 120, {"category": "Ties", "sku": "S034", "price": 67.5, "in_stock": 15}),
        ("login", 30, {"order": "6-4", "sku": "S035"}),
        ("json_api", 120, {"sku": "S120", "category": "cushions"}),
        ("sitemap_to_markdown", 4, {"title": "Ironing silk"}),
        ("images", 30, {"sku": "S013"}),
        ("infinite_scroll", 120, {"sku": "S120", "name": "Slate taffeta cushion", "price": 49.5}),
    ],
)
def test_the_examples(practice, example, count, sample):
    if example == "infinite_scroll":
        need_module("playwright")
        program("chromium")
    done = bombyx("run", ROOT / f"examples/{example}.py", "-a", f"site={practice}", "-oo.jsonl")
    assert (done.returncode, len(rows("o.jsonl"))) == (0, count), done.stderr
    assert any(sample.items() <= row.items() for row in rows("o.jsonl"))
    assert len(list(Path().glob("pictures/*.svg"))) == 29 * (example == "images")
