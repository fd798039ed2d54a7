"""Saving the files that a page links to."""

import gzip
import hashlib
import json
import random
import re
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import (
    BOMBYX,
    Doing,
    Titles,
    bombyx,
    collect,
    reasons,
    rows,
    running,
    wait_until,
)
from server import Raw, Reply, in_turn, page, redirect
from test_safe_exports import files

from bombyx import CallbackPipeline


class Saver(Titles):
    def __init__(self, *starts):
        super().__init__(*starts)
        self.folder = Path("files").absolute()

    async def parse(self, response):
        yield await self.download(map(response.urljoin, response.select_attrs("a", "href")), self.folder)


def test_a_failed_download_is_a_failure_that_retry_failed_fetches_again(serve, mode):
    routes = {"/a.pdf": "a", "/b.pdf": Reply("", 403)}
    site = serve({"/": page("", "/a.pdf", "/b.pdf", "/gone.pdf"), **routes})
    for more in ({}, {"retry_failed": True}):
        report, _ = collect(Saver(site.url), job="job", **mode, **more)
        assert (report.ok, reasons(report), report.missing_count, report.items) == (False, ["http_403"], 1, 3)
        assert report.failures[0].url == f"{site.url}/b.pdf"
    site.routes["/b.pdf"] = "b"
    site.log.clear()
    report, items = collect(Saver(site.url), job="job", retry_failed=True, **mode)
    assert (report.ok, items, site.targets, sorted(files("files").values())) == (
        True,
        [],
        ["/b.pdf"],
        [b"a", b"b"],
    )


def test_a_download_that_fails_in_a_pipeline_or_has_a_relative_url_is_a_failure(serve):
    site = serve({"/": page("x"), "/a.pdf": Reply("", 403)})

    async def save(item, spider):
        await spider.download([f"{site.url}/a.pdf", "/relative.pdf", "data:,"], "files")

    report, _ = collect(Titles(site.url), job="job", item_pipelines=[CallbackPipeline(save)])
    assert reasons(report) == ["http_403", "unusable_link"]
    site.routes["/a.pdf"] = "a"
    assert reasons(collect(Titles(site.url), job="job", retry_failed=True)[0]) == ["unusable_link"]
    assert list(files("files").values()) == [b"a"]


def test_a_download_that_fails_in_an_errback_is_a_failure(serve):
    site = serve({"/a.pdf": Reply("", 403), "/": ""})

    def parse(spider, response):
        return response.follow("/gone", errback=lambda _: spider.download(f"{site.url}/a.pdf", "files"))

    assert reasons(collect(Doing(parse, site.url))[0]) == ["http_403"]


def test_a_download_is_named_as_it_was_published_and_found_again(serve):
    def offered(text):
        return Reply("x", headers={"Content-Disposition": f"attachment; {text}"})

    cases = {
        "/get.php": (offered('filename="minutes.pdf"'), "minutes-#.pdf"),
        "/both": (offered("filename*=UTF-8''caf%C3%A9.txt; filename=cafe.txt"), "café-#.txt"),
        "/evil": (offered('filename="../../.bash rc"'), "bash_rc-#"),
        "/typed.php": (Reply("x", headers={"Content-Type": "image/png"}), "typed-#.png"),
        "/moved": (redirect("/src.tar.gz"), "src-#.tar.gz"),
        "/src.tar.gz": ("x", "src-#.tar.gz"),
    }
    site = serve({"/": page("", *cases), **{path: reply for path, (reply, _) in cases.items()}})
    _, items = collect(Saver(site.url))
    names = [re.sub("[0-9a-f]{16}", "#", Path(item["path"]).name) for item in items]
    assert (names, len(files("files"))) == ([name for _, name in cases.values()], len(cases))
    site.log.clear()
    assert (collect(Saver(site.url), workers=2)[1], site.targets) == (items, ["/"])


def test_downloads_are_whole_safely_named_and_fetched_once(serve, mode):
    big = bytes(range(256)) * 4000
    cut = Raw(b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\nhalf")
    links = [
        "/a/big.bin",
        "/b/big.bin",
        "/..%2F..%2F-rf%00%1B" + "é" * 300,
        "/gone.png",
        "/cut.png",
        "/moved",
        "data:,x",
    ]
    routes = {"/a/big.bin": in_turn(cut, Reply(big)), "/gone.png": Reply("", 404), "/cut.png": cut}
    site = serve(routes | {"/": page("", *links), "/moved": redirect("/elsewhere"), "*": "small"})
    report, results = collect(Saver(site.url), max_body_bytes=10_000, retries=1, **mode)
    assert (report.failed_requests, report.missing_count) == (1, 1)
    assert [bool(result["error"]) for result in results] == [False, False, False, True, True, False, True]
    saved = {Path(result["path"]): result["sha256"] for result in results if result["path"]}
    assert [path.read_bytes() for path in saved] == [big, b"small", b"small", b"small"]
    assert all(hashlib.sha256(path.read_bytes()).hexdigest() == digest for path, digest in saved.items())
    assert set(saved) == set(Path("files").absolute().iterdir())
    assert all(path.name[0].isalnum() and path.name.isprintable() for path in saved)
    site.log.clear()
    assert collect(Saver(site.url), retries=0, **mode)[1][:3] == results[:3]
    assert sorted(site.targets) == ["/", "/cut.png", "/gone.png"]


BIG = random.Random(1).randbytes(3 * 2**20)
PDF = Reply(b"%PDF-1.4 whole", headers={"Content-Type": "application/pdf"})
NOTICE = "<!doctype html><h1>Over quota</h1>"


def flaky(data=BIG, most=2**20, validator='ETag: "one"', then="close", obeys=True):
    """A route that serves ranges, and hangs up after `most` bytes."""

    def route(hit):
        is_part = "range" in hit.headers and (hit.headers["if-range"] in validator or not obeys)
        start = int(hit.headers["range"][6:-1]) if is_part else 0
        status = f"206 X\r\nContent-Range: bytes {start}-{len(data) - 1}/{len(data)}" if is_part else "200 X"
        head = f"HTTP/1.1 {status}\r\n{validator}\r\nContent-Length: {len(data) - start}\r\n\r\n"
        return Raw(head.encode() + data[start : start + most], then)

    return route


def one_then(first, later):
    return lambda hit: (first if hit.nth == 1 else later)(hit)


OTHER = BIG[::-1]


@pytest.mark.parametrize(
    ("route", "whole", "requests"),
    [
        (flaky(most=2**19 + 9), BIG, 6),
        (flaky(most=2**20 + 9, validator="Last-Modified: Mon, 01 Jan 2024 00:00:00 GMT"), BIG, 3),
        (one_then(flaky(), flaky(OTHER, 2**22, 'ETag: "two"')), OTHER, 2),
        (one_then(flaky(), flaky(OTHER, 2**22, 'ETag: "two"', obeys=False)), OTHER, 3),
        (one_then(flaky(validator='ETag: W/"1"'), flaky(OTHER, 2**22, 'ETag: W/"1"')), OTHER, 2),
        (
            one_then(flaky(), lambda hit: Reply("", 416) if "range" in hit.headers else Reply(b"new")),
            b"new",
            3,
        ),
        (
            one_then(flaky(gzip.compress(BIG, 1), validator="Content-Encoding: gzip"), flaky(most=2**21)),
            BIG,
            3,
        ),
    ],
    ids=["etag", "date", "changed", "ignores if-range", "weak tag", "shrunk", "packed"],
)
def test_a_cut_download_goes_on_and_never_joins_two_versions(serve, route, whole, requests):
    site = serve({"/": page("", "a.bin"), "/a.bin": route})
    report, _ = collect(Saver(site.url), retries=2)
    assert (report.ok, list(files("files").values()) == [whole]) == (True, True)
    assert site.targets.count("/a.bin") == requests


def test_a_download_that_never_gets_further_fails(serve):
    site = serve({"/": page("", "a.bin"), "/a.bin": lambda hit: flaky()(replace(hit, headers={}))})
    assert reasons(collect(Saver(site.url), retries=1)[0]) == ["cut_body"]
    assert list(Path("files").glob("[!.]*")) == []


def test_a_download_goes_on_across_a_kill(serve):
    site = serve({"/": page("", "a.bin"), "/a.bin": flaky(then="stall")})
    with running(*BOMBYX, "scrape", site.url, "--download=a", "-oo.jsonl"):
        wait_until(lambda: sum(path.stat().st_size for path in Path().glob("files/.*.part")) > 2**19)
    site.routes["/a.bin"] = flaky(most=2**22)
    assert bombyx("resume").returncode == 0
    assert int(site.log[-1].headers["range"][6:-1]) >= 2**19
    assert [Path(path).read_bytes() == BIG for path in rows("o.jsonl")[0]["files"]] == [True]
    assert len(files("files")) == 1


def test_pages_that_want_one_file_at_once_get_it_whole(serve, mode):
    site = serve({"/a.bin": Reply(BIG, wait=0.2), "*": page("", "/a.bin")})
    _, items = collect(Saver(*(f"{site.url}/{n}" for n in range(6))), **mode)
    assert [item["sha256"] for item in items] == [hashlib.sha256(BIG).hexdigest()] * 6
    assert (len(files("files")), site.targets.count("/a.bin") <= 2) == (1, True)


def test_a_page_in_place_of_a_file_is_a_failure_and_the_next_run_has_the_file(serve):
    notices = {
        "/b.pdf": NOTICE,
        "/c.zip": Reply(NOTICE, headers={"Content-Type": "application/zip"}),
        "/d.csv": NOTICE,
        "/e.pdf": redirect("/page.html"),
    }
    pages = {
        "/page.html": NOTICE,
        "/f.xls": Reply("<table>", headers={"Content-Type": "application/vnd.ms-excel"}),
    }
    site = serve({"/": page("", *notices, *pages), **notices, **pages})
    assert (reasons(collect(Saver(site.url))[0]), len(files("files"))) == (["html_page"] * 4, 2)
    site.routes |= dict.fromkeys(notices, PDF)
    report, (first, *_) = collect(Saver(site.url))
    assert (report.ok, list(files("files").values()).count(PDF.body)) == (True, 4)
    Path(first["path"]).write_text(NOTICE)  # as one from before this was checked
    assert collect(Saver(site.url))[1][0] == first
    assert Path(first["path"]).read_bytes() == PDF.body


def test_scrape_gives_each_row_the_paths_of_its_files_and_none_without_them(serve):
    cells = [
        '<a href="a.pdf"></a><a href="b.pdf"></a>',
        '<a href="get?id=1"></a>',
        '<a href="gone.pdf"></a>',
        "",
    ]
    listing = "".join(f"<li><b>{n}</b>{cell}" for n, cell in enumerate(cells))
    site = serve({"/": listing, "/a.pdf": PDF, "/b.pdf": Reply(b"b"), "/get": NOTICE})

    def saved():
        return {row["n"]: [Path(path).read_bytes() for path in row["files"]] for row in rows("o.jsonl")}

    done = bombyx(
        "scrape", site.url, "--each=li", "--field=n=b", "--download=a", "--download-to=got", "-oo.jsonl"
    )
    assert (done.returncode, "1 failed" in done.stderr, "HTML page in place" in done.stderr) == (
        1,
        True,
        True,
    )
    assert saved() == {"0": [PDF.body, b"b"], "2": [], "3": []}
    site.routes["/get"] = PDF
    assert bombyx("resume", "--retry-failed").returncode == 0
    assert (saved()["1"], len(rows("o.jsonl")), len(files("got"))) == ([PDF.body], 4, 3)


@pytest.mark.parametrize(
    ("body", "options"),
    [
        (
            "<table><tr><th>Name<th>File<tr><td>A<td><a href=a.pdf>view</a><a href=b.pdf></a></table>",
            "--table --download=a",
        ),
        ("<img src=a.pdf><img src=b.pdf>", "--download=img"),
        ([{"links": ["a.pdf", "b.pdf"]}], "--json=@ --download=links"),
    ],
)
def test_scrape_downloads_for_a_table_a_page_and_json_but_not_what_is_denied(serve, body, options):
    site = serve({"/": body, "*": PDF})
    (row,) = map(json.loads, bombyx("scrape", site.url, "--deny=b.pdf", *options.split()).stdout.splitlines())
    assert [Path(path).read_bytes() for path in row["files"]] == [PDF.body]
