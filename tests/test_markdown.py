import re
from collections import Counter
from pathlib import Path

import pytest
from helpers import Doing, collect, unavailable
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from bombyx import parse_html

URL = "https://a.test/guide/silk"
PYTHON_MANUAL = Path("/usr/share/doc/python3.11/html")
POSTGRESQL_MANUAL = Path("/usr/share/doc/postgresql-doc-15/html")


def markdown(markup, main=False):
    return parse_html(markup, URL).markdown(main=main)


def prose(topic, sentences=3):
    return " ".join(
        f"Sentence {n} tells of the {topic}, and of how it is done today." for n in range(sentences)
    )


def menu(name, count=12):
    return "<ul>" + "".join(f'<li><a href="/{name}/{n}">{name} {n}</a>' for n in range(count)) + "</ul>"


def framed(content):
    """The content among the usual furniture, all of which has the word FURNITURE."""
    return f"""<header><a href="/"><img src="/FURNITURE.png"></a><nav>{menu("FURNITURE")}</nav></header>
        <div class="cookie-notice"><p>{prose("FURNITURE cookies", 2)}</p><button>Accept</button></div>
        <div class="row">{content}<div class="leftSidebar"><h3>FURNITURE</h3>{menu("more FURNITURE")}</div></div>
        <footer><p>{prose("FURNITURE company", 2)}</p></footer>"""


def rendered(text):
    """The Markdown as a reader's program shows it."""
    return parse_html(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(text))


def words(text):
    return Counter(re.findall(r"\w+", text))


PARTS = ["lead", "reeling", "dyeing", "weaving"]
ARTICLE = f'<div><h1>Silk</h1></div><div class="lead"><p>{prose("lead", 1)}</p></div>' + "".join(
    f'<div class="part-{topic}"><div><h2>On {topic}</h2><p>{prose(topic, length)}</p></div></div>'
    for topic, length in zip(PARTS[1:], (2, 60, 4), strict=True)
)
KINDS = {
    "article": (f"<article>{ARTICLE}</article>", ["# Silk", *(f"of the {part}" for part in PARTS)]),
    "main": (f"<main>{ARTICLE}</main>", ["# Silk", *(f"of the {part}" for part in PARTS)]),
    "unmarked": (f"<div>{ARTICLE}</div>", ["# Silk", *(f"of the {part}" for part in PARTS)]),
    "forum": (
        '<div itemscope itemtype="https://schema.org/DiscussionForumPosting"><h1>Moths?</h1>'
        + "".join(
            f'<div class="comment"><b>ann</b><p>{prose(f"answer {n}", n + 1)}</p></div>' for n in range(9)
        )
        + "</div>",
        ["# Moths?", *(f"of the answer {n}" for n in range(9))],
    ),
    "product": (
        f"""<div><h1>Scarf</h1><div class="price">$19</div><div class="description"><p>{prose("scarf")}</p></div>
        <table><tr><th>Weight<td>40 g<tr><th>Width<td>8 cm</table></div>""",
        ["# Scarf", "$19", "of the scarf", "| Weight | 40 g |"],
    ),
    "listing": (
        "<div><h1>Scarves</h1><div>"
        + "".join(
            f'<div class="card"><h3><a href="/{n}">Scarf {n}</a></h3><p>${n}.50</p></div>' for n in range(200)
        )
        + "</div></div>",
        ["# Scarves", *(f"[Scarf {n}]" for n in range(200)), *(f"${n}.50" for n in range(200))],
    ),
    "service": (
        "<div><section><h1>We mend silk</h1></section>"
        + "".join(f"<section><h2>{part}</h2><p>{prose(part, 15)}</p></section>" for part in PARTS)
        + "</div>",
        ["# We mend silk", *(f"of the {part}" for part in PARTS)],
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_the_main_content_is_whole_and_has_no_furniture(kind):
    content, wanted = KINDS[kind]
    page = parse_html(framed(content), URL)
    text = page.markdown(main=True)
    assert [part for part in wanted if part not in text] == []
    assert "FURNITURE" not in text
    assert page.main.markdown() == text
    assert "FURNITURE 3" in page.markdown()


def test_furniture_inside_an_article_goes_and_its_figures_code_and_notes_stay():
    text = markdown(
        f"""<article><header><h1>Silk</h1><div class="share-buttons">{menu("FURNITURE", 4)}</div></header>
        <p>{prose("moth", 30)}</p><figure><img src="moth.jpg"><figcaption>A moth</figcaption></figure>
        <pre>again()</pre><p>{prose("worm", 30)}</p><pre>again()</pre>
        <section id="cookie-jars"><h2>Cookie jars</h2><p>Short.</p></section>
        <aside class="footnotes"><p>A footnote.</p></aside>
        <div>Read <a class="share" href="/on">on</a> from <span class="date">May</span>.<p>End</p></div>
        <div class="related-posts"><h3>FURNITURE</h3>{menu("other FURNITURE", 5)}</div></article>
        <div id="comments"><p>{prose("FURNITURE", 5)}</p></div>""",
        main=True,
    )
    assert "FURNITURE" not in text
    assert text.count("again()") == 2
    assert "Read [on](https://a.test/on) from May." in text
    for part in ("# Silk", "![](https://a.test/guide/moth.jpg)", "A moth", "Cookie jars", "A footnote."):
        assert part in text


@pytest.mark.parametrize(
    "layout",
    [
        '<main class="md-main"><div class="md-sidebar"><nav>{menu}</nav></div><article>{page}</article></main>',
        '<nav class="wy-side">{menu}</nav><section class="wy-nav-content"><div role=main>{page}</div></section>',
        '<div class="bs-sidebar">{menu}</div><div class="col-md-9" role="main">{page}</div>',
        '<main><aside class="sidebar">{menu}</aside><section class="content">{page}</section></main>',
        "<nav>{menu}</nav>{page}",
    ],
)
@pytest.mark.parametrize("links", [1, 300])
def test_a_short_page_of_a_manual_comes_without_its_sidebar(layout, links):
    markup = layout.format(menu=menu("Topic", links), page="<h1>Install</h1><p>Run pip.</p>")
    assert markdown(markup, main=True) == "# Install\n\nRun pip."


@pytest.mark.parametrize(
    "links", [menu("Topic"), f"<div>{' | '.join(['<a href=/t>A topic</a>'] * 12)}</div>"]
)
@pytest.mark.parametrize("layout", ["{}{}", "{}<div>{}</div>", "<table><tr><td>{}<td>{}</table>"])
def test_a_page_in_one_big_form_loses_its_menu_and_keeps_a_list_under_its_text(links, layout):
    text = "<p>Bins go out on Monday.</p><p>Glass is on Friday.</p>"
    form = f'<form id="aspnetForm"><input type="hidden" name="__VIEWSTATE">{layout}</form>'
    assert markdown(form.format(links, text), main=True) == "Bins go out on Monday.\n\nGlass is on Friday."
    assert markdown(form.format(text, links), main=True).count("https://a.test/") == 12


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("", ""),
        ("Just words", "Just words"),
        ("<frameset><frame src=a></frameset>", ""),
        ('<nav><a href="/a">Only a menu</a></nav><footer>and this</footer>', "Only a menu"),
        ("<main></main><div><p>Outside an empty main</p></div>", "Outside an empty main"),
        (f'<nav><a href="/">Unclosed</a><main><h2>Head</h2><p>{prose("menu")}</p></main>', "of the menu"),
        (
            f'<form class="with-sidebar"><div><h1>Head</h1><p>{prose("form", 90)}</p></div></form>',
            "of the form",
        ),
        (f"<div id=app>Loading</div><noscript><p>{prose('thread', 20)}</p></noscript>", "of the thread"),
        (f"<table><tr><td><nav>{menu('a')}</nav><td><p>{prose('cell')}<p>End</table>", "today.\n\nEnd"),
    ],
)
def test_a_page_with_no_clear_main_part_keeps_its_text(markup, text):
    page = parse_html(markup, URL)
    assert text in page.markdown(main=True)
    assert page.main.markdown() == page.markdown(main=True)
    assert bool(page.main.text) == bool(text)


def test_a_page_whose_text_is_all_in_a_noscript_is_not_empty():
    assert "of the thread" in markdown(f"<div id=app></div><noscript><p>{prose('thread', 20)}</p></noscript>")


def test_a_table_in_the_main_content_loses_no_cell():
    row = '<tr><td><p>{}</p><td class="date"><p>May</p><td class="actions"><p><a href="/buy">Buy</a></p>'
    table = "<table>" + "".join(row.format(prose(n, 1)) for n in range(80)) + "</table>"
    assert markdown(framed(f"<div><h1>Sales</h1>{table}</div>"), main=True).count("| May | [Buy]") == 80


def test_main_can_be_selected_in_and_leaves_the_page_as_it_was():
    page = parse_html(
        '<base href="/other/">' + framed(f'<article>{ARTICLE}<p><a href="x">on</a></article>'), URL
    )
    before = page.select_first("html").html
    assert page.main.tag == "article"
    assert page.main.select_texts("h2") == ["On reeling", "On dyeing", "On weaving"]
    assert page.main.select_texts('h2:contains("dye")') == ["On dyeing"]
    assert page.main.xpath("//a/@href") == ["x"]
    assert page.main.select_first("a").markdown() == "[on](https://a.test/other/x)"
    page.markdown(), page.markdown(main=True), page.select_first("article").markdown()
    assert page.select_first("html").html == before


def test_a_crawl_gives_the_main_content_with_the_links_of_the_page(serve):
    site = serve({"/a/b": framed(f'<article>{ARTICLE}<p><a href="../up">up</a></p></article>')})
    spider = Doing(lambda _, response: {"text": response.markdown(main=True)}, f"{site.url}/a/b")
    _, [item] = collect(spider)
    assert item["text"].startswith("# Silk")
    assert item["text"].endswith(f"[up]({site.url}/up)")


@pytest.mark.parametrize(
    ("folder", "main", "always"),
    [
        (
            PYTHON_MANUAL,
            "[role=main]",
            ["library/os.html", "c-api/stable.html", "library/http.cookies.html", "faq/gui.html"],
        ),
        (POSTGRESQL_MANUAL, "body>div:not(.navheader,.navfooter)", ["index.html", "sql-dropgroup.html"]),
    ],
)
def test_pages_of_real_manuals_keep_their_main_part(folder, main, always):
    if not folder.exists():
        unavailable("python3.11-doc or postgresql-doc-15")
    for path in [*sorted(folder.rglob("*.html"))[::12], *(folder / name for name in always)]:
        page = parse_html(path.read_text("utf-8"), URL)
        wanted = words(" ".join(page.select_texts(main)))
        text = page.markdown(main=True)
        assert (wanted & words(text.replace("\\_", "_"))).total() >= 0.9 * wanted.total(), path
        assert "Previous topic" not in text, path


CODE = '<span class="k">if</span> x:\n    <span class="n">go</span>(1)\n'
NUMBERED = '<span class="{0}">1</span><span class="k">if</span> x:\n<span class="{0}">2</span>    go(1)\n'
GUTTER = '<td class="linenos"><div class="linenodiv"><pre><span class="normal">1</span>\n2</pre></div></td>'


@pytest.mark.parametrize(
    "markup",
    [
        f'<div class="highlight-python notranslate"><div class="highlight"><pre>{CODE}</pre></div></div>',
        f'<div class="highlight-python"><div class="highlight"><pre>{NUMBERED.format("linenos")}</pre></div></div>',
        f"""<div class="highlight-python"><div class="highlight"><table class="highlighttable"><tr>{GUTTER}
            <td class="code"><div><pre>{CODE}</pre></div></table></div></div>""",
        f"""<div class="highlight-python"><table class="highlighttable"><tr>{GUTTER}
            <td class="code"><div class="highlight"><pre>{CODE}</pre></div></table></div>""",
        f'<div class="language-python highlight"><pre><span></span><code><a href="#l1"></a>{CODE}</code></pre></div>',
        f"""<div class="language-python highlight"><table class="highlighttable"><tr>{GUTTER}
            <td class="code"><div><pre><button>Copy</button><code>{CODE}</code></pre></div></table></div>""",
        f'<pre class="highlight"><code class="language-python hljs">{CODE}</code></pre>',
        f'<pre v-pre data-lang="python"><code class="lang-python">{CODE}</code></pre>',
        f'<pre data-lang="python"><code>{CODE}<span class="line-numbers-rows"><span></span></span></code></pre>',
        f'<pre class="chroma"><code data-lang="python">{NUMBERED.format("ln")}</code></pre>',
        f"""<div class="language-python highlighter-rouge"><pre><code><table><tr><td class="rouge-gutter">
            <pre class="lineno">1\n2</pre><td class="rouge-code"><pre>{CODE}</pre></table></code></pre></div>""",
        f'<div class="highlight highlight-source-python"><pre>{CODE}</pre></div>',
        f'<pre class="sourceCode python"><code>{CODE}</code></pre>',
        '<pre class="brush: python">if x:<br>    go(1)</pre>',
    ],
)
def test_highlighted_code_is_a_fence_with_its_language_and_no_line_numbers(markup):
    fence = "```python\nif x:\n    go(1)\n```"
    assert markdown(markup) == fence
    assert parse_html(markup).select("pre")[-1].markdown() == fence


@pytest.mark.parametrize(
    "markup",
    [
        '<div class="highlight-default"><div class="highlight"><pre>1\n2</pre></div></div>',
        '<div class="page language-en"><h1></h1><pre>1\n2</pre></div>',
        '<pre data-lang="a b`">1\n2</pre>',
    ],
)
def test_code_that_names_no_language_is_given_none(markup):
    assert markdown(markup) == "```\n1\n2\n```"


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ('<h2>Use<a class="headerlink" href="#use" title="Link">¶</a></h2>', "## Use"),
        ('<h2><a href="/guide/silk#use">#</a> Use</h2>', "## Use"),
        ('<h2>Use<a href="#use">&#8203;<svg><title>Link</title></svg></a></h2>', "## Use"),
        ('<h2><a class="anchor" href="#/?id=use"><span>Use</span></a></h2>', "## Use"),
        ('<dl><dt>f()<a href="#f">¶</a><dd>Does</dl>', "f()\n\nDoes"),
        ('<p>See <a href="#use">§ 2</a></p>', f"See [§ 2]({URL}#use)"),
        ('<h2><a href="/post">Post</a></h2>', "## [Post](https://a.test/post)"),
        ("<div><label>pip</label><label>conda</label></div>", "pip conda"),
        ("<button>pip</button><button>conda</button>", "pip conda"),
        ("<span role=tab>pip</span><span role=tab>conda</span>", "pip conda"),
        ("<select><option>pip<option>conda</select>", "pip conda"),
        ('<a href="javascript:a()">pip</a><a href=" JavaScript:b()">conda</a>', "pip conda"),
        ('pip<a href="#conda"> </a>conda', "pip conda"),
        ("<ruby>明日<rt>あした</rt></ruby>は<ruby>晴<rp>(<rt>は<rp>)</ruby>れ", "明日は晴れ"),
        ("<center>pip</center><center>conda</center>", "pip\n\nconda"),
        ("<p>a<script>b</script><style>c</style><noscript>d</noscript><iframe>e</iframe></p>", "a"),
        ('<p><span style="display:none">0000548</span>548<span hidden>9</span></p>', "548"),
        ("<p>Open</p><div hidden>A second tab</div>", "Open\n\nA second tab"),
        ("10<sup>6</sup>, $19<sup>99</sup>, 1<sup>st</sup>", "10^6, $19^99, 1st"),
        ("<p><b><strong>AMD</strong></b>’s chip", "**AMD**’s chip"),
        ("<p><b>Note:&nbsp;</b> it&nbsp;</p><p><code>&lt;em>a&lt;/em>&amp;#160;</code>", None),
    ],
)
def test_markdown_has_what_a_reader_sees(markup, text):
    assert markdown(markup) == (text or "**Note:**\xa0 it\xa0\n\n`<em>a</em>&#160;`")


@pytest.mark.parametrize(
    ("markup", "rows"),
    [
        (
            "<tr><th>Silk<th colspan=2>Size<tr><td rowspan=2>Eri<td>1<td>2<tr><td colspan=2>3<script>x</script>",
            [["Silk", "Size", "Size"], ["Eri", "1", "2"], ["Eri", "3", "3"]],
        ),
        ("<tr><th>a<th>b<tr><td colspan=2>Across<tr><td>1", [["a", "b"], ["Across", ""], ["1", ""]]),
        ("<tr><th>Weight<td>40 g<tr><th>Width<td>8", [["", ""], ["Weight", "40 g"], ["Width", "8"]]),
        ("<tbody><tr><td>1<td>2<thead><tr><th>a<th>b", [["a", "b"], ["1", "2"]]),
        ("<tr><th>a<th>b<tr><td><p>x|y<p>z<td><pre>f(\n)</pre>", [["a", "b"], ["x|y z", "f( )"]]),
        ("<tr><th>a<th>b<tr><td><i hidden>007</i>7<td>10<sup>6</sup>", [["a", "b"], ["7", "10^6"]]),
    ],
)
def test_a_table_of_data_is_a_markdown_table(markup, rows):
    text = markdown(f"<table><caption>Silks</caption>{markup}</table>")
    assert text.startswith("Silks\n\n| ")
    assert "<" not in text
    assert [row.select_texts("th,td") for row in rendered(text).select("tr")] == rows


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("<table><tr><td>Left<script>x</script><td><h1>Head</h1><p>Text</table>", "Left\n\n# Head\n\nText"),
        ("<table role=presentation><tr><td>a<td>b<tr><td>c<td>d</table>", "a b\n\nc d"),
        (
            "<table><tr><td>Top<tr><td><table><tr><th>a<th>b<tr><td>1<td>2</table></table>",
            "Top\n\n| a | b |\n| --- | --- |\n| 1 | 2 |",
        ),
        ("<table></table>", ""),
    ],
)
def test_a_table_used_for_layout_gives_its_text(markup, text):
    assert markdown(markup) == text


def test_spans_cannot_make_a_small_table_huge():
    markup = "<table><tr><th>a<th colspan=1000 rowspan=0>wide" + "<tr><td>x<td>y" * 2000
    text = markdown(markup)
    assert len(text) < len(markup)
    assert words(text) == {"a": 1, "wide": 1, "x": 2000, "y": 2000}


@pytest.mark.parametrize(
    "markup",
    [
        '<img src="data:image/gif;base64,R0lG" data-src="/loom.jpg">',
        '<img src="/blank.gif" data-lazy-src="/loom.jpg">',
        '<img data-original="/loom.jpg">',
        '<img src="/loom.jpg" data-src="">',
        '<img src="DATA:image/gif;base64,R0lG" srcset="/loom.jpg 1x, /big.jpg 2x">',
        '<img data-src="/loom.jpg"><noscript><img src="/loom.jpg"></noscript>',
        '<img src="data:,"> <noscript><img src="/loom.jpg"></noscript>',
    ],
)
def test_a_lazy_image_has_its_real_address(markup):
    assert markdown(markup) == "![](https://a.test/loom.jpg)"


def test_an_element_gives_its_own_markdown():
    page = parse_html(
        """<h2>Head</h2><ul><li>a <b>b</b></ul><a href="x">go</a><img data-src="i.png" alt="I">
        <span hidden>asked for</span><table><tr><th>k<th>l<tr><td>1<td><i>2</i></table>""",
        URL,
    )
    assert [
        page.select_first(tag).markdown() for tag in ("h2", "ul", "a", "img", "span", "table", "td+td")
    ] == [
        "## Head",
        "- a **b**",
        "[go](https://a.test/guide/x)",
        "![I](https://a.test/guide/i.png)",
        "asked for",
        "| k | l |\n| --- | --- |\n| 1 | *2* |",
        "*2*",
    ]


@pytest.mark.parametrize(
    "opening", ["<div>", "<table><tr><td>", "<ul><li>", "<blockquote><b>", "<pre><span>"]
)
def test_a_very_deep_page_keeps_every_word(opening):
    page = parse_html("".join(f"{opening}<p>word{n} of a row</p>" for n in range(1500)))
    for text in (page.markdown(), page.markdown(main=True), page.main.text):
        assert len(set(re.findall(r"word\d+", text))) == 1500


TAGS = """div p b strong em a h1 h2 ul li table tr td th caption pre code main nav article label blockquote dl dd
    figure br""".split()  # noqa: SIM905
PIECES = [
    *(f"<{tag}>" for tag in TAGS),
    *(f"</{tag}>" for tag in TAGS),
    *("<td colspan=2>", "<td rowspan=3>", "<a href=/x>", "<img>", "&nbsp;", "’", "`", "*", "\\", "|"),
    *[" WORD "] * 12,
    *[" &lt;script&gt; "] * 4,
]


@settings(max_examples=400)
@given(st.lists(st.sampled_from(PIECES), max_size=40))
def test_any_markup_keeps_its_words_and_its_text_stays_text(pieces):
    page = parse_html("".join(piece.replace("WORD", f"w{n}") for n, piece in enumerate(pieces)), URL)
    shown = rendered(page.markdown())
    assert shown.select("script") == []
    assert set(re.findall(r"w\d+", shown.html)) == set(re.findall(r"w\d+", page.html))
    assert set(re.findall(r"w\d+", page.markdown(main=True))) == set(re.findall(r"w\d+", page.main.html))


def test_plain_markdown_has_no_link_targets_or_images():
    page = parse_html(
        '<p><a href="/a">One</a><a href="/b">two</a> <a href="/c"><img src="c.png" alt="C"></a></p>', URL
    )
    assert page.markdown(links=False, images=False) == "One two"
    assert page.markdown(links=False) == "One two ![C](https://a.test/guide/c.png)"
    assert page.select_first("p").markdown(images=False) == "[One](https://a.test/a) [two](https://a.test/b)"
