"""PDF, office files and EPUB as Markdown, and linked tables as rows.

LibreOffice 7.4 made the files in tests/documents, from REPORT and from the tables and texts that the tests name.
msoffcrypto-tool made locked.docx.
"""

import io
import json
import os
import re
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import openpyxl
import pytest
from document_files import SCAN, by_pandoc, pdf, prose, text
from helpers import Doing, Titles, bombyx, collect, posix_only, reasons, rows, unavailable, wait_until
from server import Reply, page
from test_markdown import rendered

from bombyx import HtmlResponse, HttpError, parse_html
from bombyx.documents import pool

SAVED = Path(__file__).with_name("documents")
R_MANUALS = Path("/usr/share/R/doc/manual")
REPORT = """
# Harvest

- Boil the cocoons
- Reel the thread

# Steps

1. Wash
2. Dye

# Prices

| Kind | Price |
|------|-------|
| Eri | 12 |
| Muga | 30 |
"""


def markdown(body, kind="text/html", **options):
    return HtmlResponse("https://a.test/d/file", 200, {"Content-Type": kind}, body).markdown(**options)


def zipped(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return file.getvalue()


def scrape(*arguments):
    Path("o.jsonl").unlink(missing_ok=True)
    done = bombyx("scrape", *arguments, "-oo.jsonl", "--report=report.json")
    found = rows("o.jsonl") if Path("o.jsonl").exists() else []
    return found, json.loads(Path("report.json").read_text()), " ".join(done.stderr.split())


@pytest.fixture
def new_processes():
    pool.close_idle()
    yield
    pool.close_idle()


class Corpus(Titles):
    def parse(self, response):
        yield {"url": response.url, "markdown": response.markdown(main=True)}
        yield response.follow_links(files=["pdf", "docx"])


@pytest.mark.parametrize(
    "source",
    ["docx", "odt", "pptx", "epub", *(f"report.{kind}" for kind in ("doc", "docx", "odt", "odp", "pptx"))],
)
def test_an_office_file_keeps_its_headings_lists_and_tables_whatever_it_is_sent_as(source):
    shown = rendered(markdown((SAVED / source).read_bytes() if "." in source else by_pandoc(REPORT, source)))
    assert shown.select_texts("h1,h2")[-3:] == ["Harvest", "Steps", "Prices"]
    assert shown.select_texts("ul li") == ["Boil the cocoons", "Reel the thread"]
    assert shown.select_texts("ol li") == ["Wash", "Dye"]
    assert shown.select_first("table").table() == [
        {"Kind": "Eri", "Price": "12"},
        {"Kind": "Muga", "Price": "30"},
    ]


def test_rtf_and_workbooks_are_read():
    assert "| Muga | 30 |" in markdown(by_pandoc(REPORT, "rtf"))
    for name in ("prices.xls", "prices.ods"):
        assert "| Muga | 30.5 | 2026-02-03 |" in markdown((SAVED / name).read_bytes())


def test_a_pdf_gives_its_text_though_it_is_short_was_scanned_or_has_other_bytes_first():
    assert markdown(pdf(prose("moth"))).startswith("# On moth\n\nLine 0 tells of the moth")
    assert "Closed" in markdown(pdf(text("Closed")))
    assert "Line 7 tells" in markdown(b"<b>Warning</b>: in get.php\n" + pdf(prose("moth")), "application/pdf")
    recognized = markdown(
        pdf(SCAN + b" " + text("Minutes", *["The council met, and agreed on the bins."] * 9, mode=3))
    )
    assert (recognized.count("agreed on the bins"), "Not read" in recognized) == (9, False)


def test_a_word_that_a_pdf_splits_at_the_end_of_a_line_is_whole():
    lines = ["The town and the county have opened new fa-", "cilities for children of pre- and school age."]
    assert "new facilities for children of pre- and school" in markdown(pdf(text("News", *lines * 3)))


def test_indented_lines_of_a_pdf_are_not_shuffled_into_a_table():
    found = " ".join(markdown((SAVED / "indented.pdf").read_bytes()).split())
    assert re.search("Harvest The mulberry trees did well.*Steps.*Boil.*Prices.*Muga.{1,3}30", found)


def test_a_manual_as_pdf_has_the_words_of_its_html_twin():
    def triples(found):
        words = re.findall(r"\w+", found.lower())
        return set(zip(words, words[1:], words[2:], strict=False))

    if not (R_MANUALS / "R-FAQ.pdf").exists() or not (R_MANUALS / "R-FAQ.html").exists():
        unavailable("r-doc-pdf or r-doc-html")
    found = markdown((R_MANUALS / "R-FAQ.pdf").read_bytes())
    wanted = triples(parse_html((R_MANUALS / "R-FAQ.html").read_text()).text_from("body"))
    assert len(wanted & triples(found)) >= 0.9 * len(wanted)
    assert "Not read" not in found


def test_the_text_of_a_document_stays_text():
    lines = [
        "<script>a()</script> and \\<img src=x> here",
        "![b](http://t.test/b) [c](javascript:c())",
        "```",
        "<i>",
    ]
    for body in (pdf(text("Head", *lines)), pdf(text("Head", *lines * 5, "<u>end"))):
        shown = rendered(markdown(body))
        assert shown.select("script,img,a,i") == []
        assert "<script>a()</script>" in shown.text_from("body")


def test_the_links_of_a_document_are_absolute_and_safe_or_left_out():
    source = "[a *b*](<plan (2).html>) [c](javascript:c()) [`d]`](file:///etc) `[e](f)` \\[g\\](h)"
    shown = rendered(markdown(by_pandoc(source, "docx")))
    assert shown.select_attrs("a", "href") == ["https://a.test/d/plan%20(2).html"]
    plain = rendered(markdown(by_pandoc(source, "docx"), links=False))
    assert (plain.select("a"), plain.text_from("p"), shown.text_from("p")) == (
        [],
        *["a b c d] [e](f) [g](h)"] * 2,
    )


UNREADABLE = {
    "scanned_document": pdf(SCAN, SCAN),
    "encrypted_document": pdf(prose("secret"), locked=True),
    "broken_document": pdf(prose("cut"))[:300],
    "empty_document": pdf(b""),
    "not_a_document": zipped({"a.txt": "a"}),
}


def test_a_document_that_gives_no_text_is_counted_by_name_and_one_with_some_scans_says_so(serve, mode):
    bodies = {f"/{name}.pdf": body for name, body in UNREADABLE.items()}
    bodies["/cut.docx"] = (SAVED / "report.docx").read_bytes()[:3000]
    bodies["/locked.docx"] = (SAVED / "locked.docx").read_bytes()
    bodies["/mixed.pdf"] = pdf(*map(prose, range(11)), SCAN, b"", prose("end"))
    site = serve({"/": page("Index", *bodies)} | {path: Reply(body) for path, body in bodies.items()})
    report, (_, mixed) = collect(Corpus(site.url), **mode)
    assert (report.ok, report.skipped) == (
        True,
        dict.fromkeys(UNREADABLE, 1) | {"broken_document": 2, "encrypted_document": 2},
    )
    assert "/scanned_document.pdf" in report.hints["scanned_document"]
    assert (report.unreadable, "of the end" in mixed["markdown"]) == ({"scanned_page": 1}, True)
    assert mixed["markdown"].endswith("<!-- Not read, as scans or pictures: page 12 -->")


def test_an_unreadable_document_fails_a_start_url_and_a_page_that_fetches_it(serve):
    async def parse(spider, response):
        if response.url.endswith("/b"):
            return {"text": (await spider.fetch(f"{site.url}/a.pdf")).markdown()}
        return response.follow("/b")

    site = serve({"/a.pdf": Reply(pdf(SCAN)), "*": ""})
    assert reasons(collect(Corpus(f"{site.url}/a.pdf"))[0]) == ["scanned_document"]
    assert reasons(collect(Doing(parse, site.url))[0]) == ["scanned_document"]


@pytest.mark.parametrize("limit", [("CPU_SECONDS", 0.3), ("MEMORY", 100 * 2**20)])
def test_a_file_that_takes_too_much_is_refused_and_the_next_is_read(limit, monkeypatch, new_processes):
    monkeypatch.setattr(pool, *limit)
    with pytest.raises(HttpError) as refusal:
        markdown(pdf(*[b"BT /F 9 Tf 9 9 Td (word) Tj ET " * 200_000] * 6))
    assert refusal.value.reason == "oversized_document"
    assert "of the moth" in markdown(pdf(prose("moth")))


@posix_only
def test_a_conversion_that_hangs_and_then_crashes_holds_up_no_other_page(serve, new_processes):
    markdown(pdf(prose("first")))
    (child,) = pool._idle
    os.kill(child.pid, signal.SIGSTOP)

    def last(hit):
        os.kill(child.pid, signal.SIGABRT)
        os.kill(child.pid, signal.SIGCONT)
        return page("last")

    def after_the_document(hit):
        wait_until(lambda: not pool._idle) if hit.path == "/1" else None
        return page(hit.path, f"/{int(hit.path[1:]) + 1}")

    routes = {"/": page("", "/a.pdf", "/0"), "/a.pdf": Reply(pdf(prose("moth"))), "/9": last}
    report, items = collect(Corpus(serve(routes | {"*": after_the_document}).url))
    assert (report.ok, len(items), report.skipped) == (True, 11, {"oversized_document": 1})


def test_a_converter_that_was_killed_from_outside_costs_no_document(new_processes):
    markdown(pdf(prose("first")))
    pool._idle[0].kill()
    assert "of the moth" in markdown(pdf(prose("moth")))


def council(serve):
    return serve(
        {
            "/m/": page(
                "Meetings",
                "a.pdf",
                "get?id=1",
                "photo",
                "old/b.pdf",
                "a.pdf?action=delete",
                "./File:C_d.pdf",
                "/far.pdf",
                "more",
            )
            + '<img src="/crest.png">',
            "/m/more": page("More", "a.pdf"),
            "/m/a.pdf": Reply(pdf(prose("moth"))),
            "/m/get": Reply((SAVED / "report.odt").read_bytes()),
            "/m/photo": Reply(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", headers={"Content-Type": "image/png"}),
            "/m/File:C_d.pdf": page("File:C d.pdf - Wiki"),
        }
    )


def test_scrape_follows_links_to_documents(serve):
    site = council(serve)
    found, report, summary = scrape(f"{site.url}/m/", "--under=/m/", "--markdown", "--plain", "--deny=/old/")
    titles = sorted(row["title"] for row in found)
    assert (report["ok"], titles) == (True, ["File:C d.pdf - Wiki", "Harvest", "Meetings", "More", "On moth"])
    assert not any("](" in row["markdown"] for row in found)
    assert (report["skipped"]["non_html"], "file" in report["skipped"]) == (1, False)
    assert {"/m/old/b.pdf", "/m/a.pdf?action=delete", "/far.pdf"}.isdisjoint(site.targets)
    assert "/far.pdf. To take them, add an --under" in summary
    assert [row["title"] for row in scrape(f"{site.url}/m/more", "--markdown")[0]] == ["More", "On moth"]
    assert "Line 7 tells of the moth" in scrape(f"{site.url}/m/a.pdf", "--markdown")[0][0]["markdown"]


def test_a_notice_in_place_of_a_document_is_a_failure_and_no_row(serve):
    found, report, _ = scrape(
        serve({"/": page("Index", "b.pdf"), "/b.pdf": page("Over quota")}).url, "--markdown"
    )
    assert (len(found), [failure["reason"] for failure in report["failures"]]) == (1, ["html_page"])


def test_without_the_extra_the_documents_are_counted_and_it_is_named(serve):
    site = council(serve)
    program = "import sys; sys.modules['anydoc'] = None; from bombyx.cli.main import main; main()"
    command = [
        sys.executable,
        "-c",
        program,
        "scrape",
        f"{site.url}/m/",
        "--under=/m/",
        "--markdown",
        "--deny=:C|old",
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    summary = " ".join(done.stderr.split())
    assert (done.returncode, len(done.stdout.splitlines()), "/m/a.pdf" in site.targets) == (0, 2, False)
    assert ("2 document without extra" in summary, "its 'documents' extra" in summary) == (True, True)


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, lines in sheets.items():
        sheet = book.create_sheet(title)
        for line in lines:
            sheet.append(line)
    book.save(file := io.BytesIO())
    return file.getvalue()


def test_table_gives_the_rows_of_the_files_that_a_page_links_to(serve):
    files = {
        "/a.csv": "Spending\r\n\r\nKind;Price;2026\r\nCafé;1,5;\r\n".encode("utf-16"),
        "/b.xlsx": workbook(
            One=[["Prices"], [], ["Kind", "Price"], ["Eri", 12]], Two=[["Kind"], ["007"]], Three=[]
        ),
        "/ragged.csv": b"Kind,Town\nEri,Leeds,new\nMuga,York,old\n",
        "/c.tsv": b"Eri\t12\nMuga\t30\n",
        "/cut.xlsx": workbook(One=[["a"]])[:900],
    }
    site = serve({"/": page("", *files, "d.pdf")} | {path: Reply(body) for path, body in files.items()})
    wanted = [
        {"Kind": "Café", "Price": "1,5", "2026": ""},
        {"sheet": "One", "Kind": "Eri", "Price": 12},
        {"sheet": "Two", "Kind": "007"},
        {"Kind": "Eri", "Town": "Leeds", "column_3": "new"},
        {"Kind": "Muga", "Town": "York", "column_3": "old"},
        {"column_1": "Eri", "column_2": "12"},
        {"column_1": "Muga", "column_2": "30"},
    ]
    for more in ([], ["--follow=a"]):
        found, report, _ = scrape(site.url, "--table", *more)
        assert (sorted(found, key=str), report["skipped"]["broken_document"]) == (sorted(wanted, key=str), 1)
    assert "/d.pdf" not in site.targets
