"""Saving the files that a page links to."""

import hashlib
import re
from pathlib import Path

from helpers import (
    Doing,
    Titles,
    collect,
    reasons,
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
    refused = Reply("", 403)
    routes = {"/a.pdf": "a", "/b.pdf": in_turn(refused, refused, "b")}
    site = serve({"/": page("", "/a.pdf", "/b.pdf", "/gone.pdf"), **routes})
    for more in ({}, {"retry_failed": True}):
        report, _ = collect(Saver(site.url), job="job", **mode, **more)
        assert (report.ok, reasons(report), report.missing_count, report.items) == (False, ["http_403"], 1, 3)
        assert report.failures[0].url == f"{site.url}/b.pdf"
    site.log.clear()
    report, items = collect(Saver(site.url), job="job", retry_failed=True, **mode)
    assert (report.ok, items, site.targets, sorted(files("files").values())) == (
        True,
        [],
        ["/b.pdf"],
        [b"a", b"b"],
    )


def test_a_download_that_fails_in_a_pipeline_or_has_a_relative_url_is_a_failure(serve):
    site = serve({"/": page("x"), "/a.pdf": in_turn(Reply("", 403), "a")})

    async def save(item, spider):
        await spider.download([f"{site.url}/a.pdf", "/relative.pdf", "data:,"], "files")

    report, _ = collect(Titles(site.url), job="job", item_pipelines=[CallbackPipeline(save)])
    assert reasons(report) == ["http_403", "unusable_link"]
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
