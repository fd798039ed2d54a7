"""A real application, Pelican, is scraped under one of its themes and mended under the other from its export."""

import random
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from helpers import bombyx, multiset, need_module, rows, words_of
from server import Reply

from bombyx.cli.main import main

WORDS = ["silk", "moth", "loom", "dye", "weave", "thread", "cocoon", "mulberry", "satin", "twill", "river"]
POSTS = 34
OF_A_POST = {
    "notmyidea": ["category=a[href*=category]:not(nav a)", "tags[]=.post-info a[href*='/tag/']"],
    "simple": ["category=article a[href*=category]", "tags[]=article a[href*='/tag/']"],
}
OF_A_ROW = {
    "notmyidea": ["title=article h1", "author=.author a", "date:date=.published@title"],
    "simple": ["title=article h2", "author=article address a", "date:date=time"],
}


@pytest.fixture(scope="module")
def blog(tmp_path_factory):
    """A folder that holds the same posts under each theme."""
    need_module("pelican")
    folder, chance = tmp_path_factory.mktemp("blog"), random.Random(3)
    (folder / "content").mkdir()
    for n in range(POSTS):
        facts = {
            "date": f"2025-{n % 12 + 1:02}-{n % 27 + 1:02} {n % 23:02}:30",
            "author": chance.choice(["Ada Ng", "Zoë Park", "Omar Diaz"]),
            "category": chance.choice(["News", "Craft", "Travel"]),
            "tags": ", ".join(chance.sample(WORDS, chance.randint(0, 3))),
            "slug": f"post-{n}",
        }
        title = " ".join(chance.sample(WORDS, 3)).capitalize() + chance.choice(["", " &amp; more", ", again"])
        head = "".join(f'<meta name="{name}" content="{value}">' for name, value in facts.items() if value)
        text = " ".join(chance.choices(WORDS, k=20))
        page = f"<html><head><title>{title}</title>{head}</head><body><p>{text}</p></body></html>"
        (folder / "content" / f"{n}.html").write_text(page, "utf-8")
    for theme in OF_A_ROW:
        build = [
            sys.executable,
            "-m",
            "pelican",
            "content",
            "-t",
            theme,
            "-o",
            theme,
            "-e",
            "DEFAULT_PAGINATION=10",
        ]
        subprocess.run(build, cwd=folder, check=True, capture_output=True)
    return folder


def command(*arguments):
    return CliRunner().invoke(main, list(arguments), catch_exceptions=False)


def spider(url, theme, shape):
    def options(flag, fields):
        return [word for field in fields for word in (flag, field)]

    if shape == "pages":
        return [
            *(f"{url}/post-{n}.html" for n in range(POSTS)),
            *options("--field", OF_A_ROW[theme] + OF_A_POST[theme]),
        ]
    heading = {"notmyidea": "h1 a", "simple": "h2 a"}[theme]
    listed = [
        url,
        "--each",
        "article",
        "--all-pages",
        *options("--field", [f"url={heading}@href", *OF_A_ROW[theme]]),
    ]
    return listed + ["--detail", heading, *options("--detail-field", OF_A_POST[theme])] * (shape == "details")


@pytest.mark.parametrize(
    ("shape", "output"), [("pages", "posts.json"), ("list", "posts.csv"), ("details", "posts.csv")]
)
@pytest.mark.parametrize(("old", "new"), [("notmyidea", "simple"), ("simple", "notmyidea")])
def test_every_row_is_the_same_after_a_change_of_theme(serve, blog, old, new, shape, output):
    night = {"theme": old}

    def answer(hit):
        path = blog / night["theme"] / (hit.path[1:] or "index.html")
        return Reply(path.read_bytes()) if path.is_file() else Reply("", 404)

    site = serve({"/" + path.name: answer for path in (blog / old).glob("*.html")} | {"/": answer})
    nightly = ["--key", "url", "--history", "posts.history", "-o", output]
    assert command("scrape", *spider(site.url, old, shape), *nightly).exit_code == 0
    before = rows(output)
    night["theme"] = new

    alarm = bombyx("scrape", *spider(site.url, old, shape), *nightly)
    advice = next(line for line in alarm.stderr.splitlines() if line.startswith("To find new selectors: "))
    proposal = command(*words_of(advice.partition(": ")[2])[1:])
    print(proposal.stdout)
    mended = command(*words_of(proposal.stdout.splitlines()[-1])[1:], "-o", f"mended{Path(output).suffix}")

    assert (alarm.returncode, proposal.exit_code, mended.exit_code) == (1, 0, 0)
    assert len(before) == POSTS
    assert multiset(rows(f"mended{Path(output).suffix}")) == multiset(before)
