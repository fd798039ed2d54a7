"""`response.article()`."""

import json

import pytest

from bombyx import parse_html

TEXT = (
    "<p>" + "Silk moths have been kept for five thousand years, and no longer live in the wild. " * 8 + "</p>"
)
AROUND = """<aside class="related"><a rel="author" href="/author/x">Other Writer</a><time>1 May 2020</time></aside>
<div class="comments"><p class="author">Some Reader</p><time datetime="2026-04-01">April 1</time></div>"""


def article(lead="", head="", end="", lang="en", url="https://news.example/moths"):
    return parse_html(
        f'<html lang="{lang}"><title>The tame moth | Daily Thread</title>{head}'
        '<body><header><h1 class="logo">Daily Thread</h1><nav><a href="/">Home</a></nav></header>'
        f"<article><h1>The tame moth</h1>{lead}{TEXT * 3}{end}</article>{AROUND}",
        url,
    ).article()


def linked(*things):
    return f'<script type="application/ld+json">{json.dumps({"@graph": things})}</script>'


def test_every_field_comes_from_the_pages_own_json_ld():
    head = linked(
        {"@type": "NewsArticle", "headline": "Wool prices", "author": "Cy Ox", "datePublished": "2001-01-01"},
        {
            "@type": "NewsArticle",
            "headline": "The tame moth",
            "author": [{"@id": "#ann"}, {"@type": "Organization", "name": "Warp & Weft"}],
            "datePublished": "2026-03-03T09:30:00+01:00",
            "dateModified": "2026-03-05",
        },
        {"@type": "Person", "@id": "#ann", "name": "Ann Lee"},
    )

    found = article(head=head, lang="en-GB")

    markdown = found.pop("markdown")
    assert "# The tame moth\n\nSilk moths" in markdown and "Some Reader" not in markdown
    assert found == {
        "title": "The tame moth",
        "authors": ["Ann Lee", "Warp & Weft"],
        "published": "2026-03-03T09:30:00+01:00",
        "modified": "2026-03-05",
        "language": "en-GB",
    }


@pytest.mark.parametrize(
    ("lead", "authors"),
    [
        ("<p>By Ann Lee and Bo van Ek | March 3, 2026</p>", ["Ann Lee", "Bo van Ek"]),
        (
            "<p>By <a href=/a>Ann Lee</a>, <a href=/b>Bo Ek</a> and <a href=/c>Cy Ox</a></p>",
            ["Ann Lee", "Bo Ek", "Cy Ox"],
        ),
        ("<p>Written by Ann Lee, PhD, Senior Editor, Daily Thread</p>", ["Ann Lee"]),
        ("<p>Reviewed by <a href=/author/bo>Bo Ek</a> — Written by <b>Ann Lee</b></p>", ["Ann Lee"]),
        ('<div class="author"><span>Mar 3</span><span>Ann Lee</span></div>', ["Ann Lee"]),
        ('<p>By <a href="/author/a">Ann Lee</a> <a href="/author/b">Bo Ek</a></p>', ["Ann Lee", "Bo Ek"]),
        ('<p class="byline">Di Wang</p>', ["Di Wang"]),
        ('<meta name="author" content="Lee, Ann">', ["Ann Lee"]),
        ('<meta name="author" content="Herbert Read">', ["Herbert Read"]),
        ("<p>By the time it hatches, it cannot fly.</p>", None),
        ("<p>By Monday, the eggs had hatched.</p>", None),
        ("<figure><figcaption>Photo by Bo Ek</figcaption></figure>", None),
        ("", None),
    ],
)
def test_authors_are_read_from_the_byline(lead, authors):
    assert article(lead)["authors"] == authors


def test_a_byline_is_read_in_the_pages_language():
    assert article("<p>Von Jörg Müller und Bo Ek</p>", lang="de")["authors"] == ["Jörg Müller", "Bo Ek"]


def test_a_byline_overrules_the_declared_uploader():
    assert article("<p>By Ann Lee</p>", '<meta name="author" content="webteam">')["authors"] == ["Ann Lee"]


def test_a_signature_at_the_end_is_read():
    found = article(
        end='<p>By <a href="/author/a">Ann Lee</a> <a href="/author/b">Bo Ek</a></p><p>Posted on March 3, 2026</p>'
    )

    assert (found["authors"], found["published"]) == (["Ann Lee", "Bo Ek"], "2026-03-03")


@pytest.mark.parametrize(
    ("lead", "lang", "published", "modified"),
    [
        ("<p>March 3, 2026</p><p>Updated <time>March 5, 2026</time></p>", "en", "2026-03-03", "2026-03-05"),
        ("<p>Last updated: 5 March 2026</p>", "en", None, "2026-03-05"),
        ('<time datetime="2026-03-03">yesterday</time>', "en", "2026-03-03", None),
        ("<p>3. März 2026</p>", "de", "2026-03-03", None),
        ("<p>03/04/2026</p>", "en", None, None),
        ("<p>On 3 March 1850 the mill opened.</p>", "en", None, None),
        ("", "en", None, None),
    ],
)
def test_dates_are_read_from_the_page(lead, lang, published, modified):
    found = article(lead, lang=lang)

    assert (found["published"], found["modified"]) == (published, modified)


def test_a_date_in_the_url_is_the_last_resort():
    assert article(url="https://news.example/2026/03/03/moths")["published"] == "2026-03-03"


def test_a_page_with_no_heading_has_its_title_without_the_sites_name():
    assert parse_html(f"<title>The tame moth - Daily</title>{TEXT}").article()["title"] == "The tame moth"


def test_a_heading_that_leads_home_is_the_sites_name():
    page = f'<title>My Own Blog – Moths</title><h1><a href="/">My Own Blog</a></h1><h2>Moths</h2>{TEXT}'

    assert parse_html(page).article()["title"] == "Moths"


def test_an_empty_page_gives_nothing_but_none():
    assert set(parse_html("").article().values()) == {None}
