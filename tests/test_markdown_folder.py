"""A folder of Markdown that stays in step with its site."""

import os
import random
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from document_files import SCAN, pdf, prose
from helpers import BOMBYX, KILLED, SLOWNESS, Titles, bombyx, running, wait_until
from server import Reply, page, redirect

from bombyx import ConfigError, SitemapSpider, run_spider


class Pages(Titles):
    def parse(self, response):
        yield {"url": response.url, "title": response.text_from("title"), "markdown": response.markdown()}
        yield response.follow_css("a")


def mirror(*starts, **settings):
    return run_spider(Pages(*starts), output="docs/", retries=0, **settings)


def names(folder="docs"):
    return sorted(path.name[:-16] for path in Path(folder).glob("*.md"))


def stamps():
    return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in Path("docs").iterdir()}


def manual(*names):
    return {"/": page("Index", *names)} | {f"/{name}": page(name) for name in names}


def test_a_second_crawl_touches_what_changed_and_removes_only_its_own_files_of_gone_pages(serve):
    site = serve(manual("same", "edited", "dead", "unlinked", "moved", "annotated"))
    assert mirror(site.url).files == {"new": 7, "changed": 0, "unchanged": 0, "gone": 0}
    Path("docs/mine-0123456789ab.md").write_text("My notes")
    before = stamps()
    assert (mirror(site.url).files["unchanged"], stamps()) == (7, before)
    next(Path("docs").glob("annotated*")).write_text("My notes")
    site.routes = manual("same", "edited", "dead", "moved", "added")
    site.routes |= {"/edited": page("anew"), "/dead": Reply("", 404), "/moved": redirect("/same")}
    summary = bombyx("scrape", site.url, "--markdown", "--follow=a", "-oother/").stderr
    assert re.search("files +4 new, 0 changed, 0 unchanged, 0 gone", summary)
    assert mirror(site.url).files == {"new": 1, "changed": 2, "unchanged": 1, "gone": 3}
    assert names() == ["added", "annotated", "edited", "index", "mine", "same"]
    assert sorted(path.name[:4] for path, stamp in stamps().items() if before.get(path) == stamp) == [
        "mine",
        "same",
    ]


@pytest.mark.parametrize(
    ("routes", "settings"),
    [
        ({"/hub": Reply("", 500)}, {}),
        ({"/hub": Reply("", 500)}, {"max_failures": 5}),
        ({"/robots.txt": "User-agent: *\nDisallow: /hub"}, {}),
        ({}, {"max_depth": 1}),
        ({}, {"max_pages": 1}),
        ({}, {"max_items": 1}),
        ({"/leaf": Reply("", 404)}, {"min_items": 9}),
    ],
)
def test_a_crawl_that_did_not_look_everywhere_removes_nothing(serve, routes, settings):
    site = serve({"/": page("Index", "hub"), "/hub": page("Hub", "leaf"), "/leaf": page("Leaf")})
    mirror(site.url)
    site.routes |= routes
    assert (mirror(site.url, **settings).files["gone"], names()) == (0, ["hub", "index", "leaf"])


def test_crawls_that_share_a_folder_leave_each_others_files(serve):
    site = serve({"/a": page("A", "a1"), "*": lambda hit: page(hit.path)})
    for start in ("/a", "/b", "/a"):
        mirror(site.url + start)
    assert names() == ["a", "a1", "b"]
    site.routes["/a"] = page("A")
    mirror(f"{site.url}/a")
    assert names() == ["a", "b"]


def test_a_crawl_of_what_changed_since_a_date_removes_nothing(serve):
    class Recent(SitemapSpider):
        parse = Pages.parse

    site = serve(manual("old", "new"))
    entries = f"<url><loc>{site.url}/old</loc><lastmod>2020-01-01</lastmod></url><url><loc>{site.url}/new</loc></url>"
    site.routes["/map"] = f"<urlset>{entries}</urlset>"
    Recent.sitemap_urls = [f"{site.url}/map"]
    for Recent.since in (None, "2025-01-01"):
        assert (run_spider(Recent, output="docs/").ok, names()) == (True, ["new", "old"])


def test_a_document_that_can_no_longer_be_read_keeps_its_file(serve):
    site = serve(manual("get", "gone") | {"/get": redirect("/a.pdf"), "/a.pdf": Reply(pdf(prose("moth")))})
    mirror(site.url)
    site.routes |= {"/": page("Index", "get"), "/a.pdf": Reply(pdf(SCAN))}
    assert (mirror(site.url).skipped, names()) == ({"scanned_document": 1}, ["a-pdf", "index"])


def test_much_of_a_site_goes_only_when_that_is_allowed(serve):
    site = serve(manual(*(f"p{n}" for n in range(20))))
    mirror(site.url)
    site.routes = manual(*(f"q{n}" for n in range(20)))
    assert ("--max-drop 1" in mirror(site.url).hints["folder"], len(names())) == (True, 41)
    assert (mirror(site.url, max_drop=1).files["gone"], len(names())) == (20, 21)
    site.routes = {
        "/": page("Index", *(f"/new/q{n}" for n in range(20))),
        "*": lambda hit: page(hit.path[5:]),
    }
    assert mirror(site.url).files == {"new": 20, "changed": 1, "unchanged": 0, "gone": 20}


def test_a_page_under_several_versions_is_written_once(serve):
    def version(hit):
        return f"<title>{hit.path}</title><h1>Install</h1>See <a href='#top'>this</a> and <a href='../'>that</a>."

    site = serve(
        {"/": page("Index", "/latest/install", "/3.1/install", "/3.2/install", "/x", "/y"), "*": version}
    )
    site.routes |= {"/x": "Get <img src=x.png>", "/y": "Get <img src=y.png>"}
    report = mirror(site.url)
    assert (report.files["duplicate"], names()) == (2, ["3-1-install", "index", "x", "y"])
    before = stamps()
    assert (mirror(site.url).files["duplicate"], stamps()) == (2, before)
    site.routes["/3.1/install"] = Reply("", 404)
    assert (mirror(site.url).files["gone"], names()) == (1, ["3-2-install", "index", "x", "y"])


def test_a_folder_with_no_index_is_taken_as_it_is_and_a_damaged_index_is_named(serve):
    site = serve(manual("a", "b"))
    mirror(site.url)
    os.remove("docs/.bombyx.json")
    site.routes["/b"] = Reply("", 410)
    assert mirror(site.url).files == {"new": 0, "changed": 0, "unchanged": 2, "gone": 1}
    Path("docs/.bombyx.json").write_text("{")
    with pytest.raises(ConfigError, match=r"\.bombyx\.json is damaged"):
        mirror(site.url)


@pytest.mark.timeout(3600)
def test_killed_over_and_over_a_folder_with_documents_ends_as_if_it_never_was(serve, request):
    def routes(night, wait):
        def route(hit):
            number = int(re.search(r"\d+", hit.path)[0])
            if hit.path.endswith(".pdf"):  # some are copies, some change, and one is a scan
                return Reply(
                    pdf(prose((number % 30, night * (number % 30 < 5))) if number else SCAN), wait=wait
                )
            onward = [f"/{child}" for child in (2 * number + 1, 2 * number + 2) if child < 50 - 5 * night]
            return Reply(page(number, f"/{number}.pdf", *onward), wait=wait)

        return {"*": route}

    def command(folder):
        return ["scrape", f"{site.url}/0", "--follow=a", "--markdown", f"-o{folder}/", f"--job={folder}.job"]

    def contents(folder):
        return {path.name: path.name[0] == "." or path.read_bytes() for path in Path(folder).iterdir()}

    def clear(*paths):
        for path in paths:
            shutil.rmtree(path) if path.is_dir() else path.unlink()

    site, rng, kills = serve(), random.Random(2), 0
    while kills < request.config.getoption("kills") / 3:
        clear(*Path().iterdir())
        for night in (0, 1):
            clear(*Path().glob("*.job*"))
            site.routes = routes(night, 0)
            assert bombyx(*command("whole")).returncode == 0
            site.routes, status = routes(night, 0.1), None
            while status != 0:
                asked = len(site.log)
                with running(*BOMBYX, *command("killed"), stderr=subprocess.PIPE) as process:
                    wait_until(lambda: len(site.log) > asked or process.poll() is not None, 60)  # noqa: B023
                    time.sleep(rng.uniform(0.3, 1.5) * SLOWNESS)
                    process.kill()
                    status = process.wait()
                    assert status in (0, KILLED), process.stderr.read()
                kills += status == KILLED
            assert contents("killed") == contents("whole")
            assert len(names("killed")) == 50 - 5 * night + 30
    print(f"{kills} kills")
