"""The helpers and messages for someone who is writing selectors."""

import re

import pytest

from bombyx import SelectorError, parse_html

PAGE = (
    """<div class="product-card" id=mainList><a href="/1">Tie <b>$19.50</b>, was $25.00</a></div>
<table><tr><td>1</table><script>var page = 7;</script><p>"""
    + "words " * 20
)


def test_parse_html_reads_a_piece_of_markup():
    piece = parse_html("<p>é <a href='../b'>more</a>", "https://a.test/x/y/")
    assert piece.text_from("p") == "é more"
    assert piece.urljoin(piece.attr_from("a", "href")) == "https://a.test/x/b"
    assert parse_html("<a href=b>").urljoin("b") == "b"
    assert parse_html("\n<tr><td>1<td>2<tr><td>3").select_texts("tr") == ["1 2", "3"]
    assert parse_html("<meta charset=gbk><p>é").text_from("p") == "é"
    with pytest.raises(SelectorError, match="was given NoneType"):
        parse_html(None)


def test_re_searches_the_text_of_an_element_or_the_source_of_a_page():
    page = parse_html(PAGE)
    link = page.select_first("a")
    assert link.re(r"\$[\d.]+") == ["$19.50", "$25.00"]
    assert link.re(re.compile(r"(\d+)\.(\d+)")) == ["19", "50", "25", "00"]
    assert link.re_first(r"€(\d+)|Tie \$(\d+)") == "19"
    assert (link.re("href"), link.re_first("href"), link.re_first("href", "")) == ([], None, "")
    assert page.re_first(r"page = (\d+)") == page.select_first("script").re_first(r"\d+") == "7"
    with pytest.raises(SelectorError, match="not a valid regular expression"):
        link.re("(")


@pytest.mark.parametrize(
    ("habit", "advice"),
    [
        (lambda page: page.find_all("a"), "BeautifulSoup's. Use select("),
        (lambda page: page.css("div")[0].select_one("a"), "Use select_first("),
        (lambda page: page.css("a")[0]["href"], "Use element.attr('href')"),
        (lambda page: page.css("a")[0].get("href"), ".attr(name)"),
        (lambda page: page.css("a")[0].get_text(), "Use .text"),
        (lambda page: page.status_code, "requests'. Use .status"),
        (lambda page: page.content, "Use .body"),
        (lambda page: page.css("div *::text"), "text_from('div') for the first match's whole text"),
        (lambda page: page.css("div ::text"), "xpath('.//text()')"),
        (lambda page: page.css("*::text"), "the element's .text"),
        (lambda page: page.css("h1::text, h2::text"), "select_texts('h1, h2')"),
        (lambda page: page.css("a::attr(href)"), "select_attrs('a', 'href') for all"),
        (lambda page: page.css("div ::attr(href)"), "attr_from('div [href]', 'href')"),
        (lambda page: page.css("::attr(href)"), "the element's attr('href')"),
        (lambda page: page.css("a").getall(), "each element's .html"),
        (lambda page: page.xpath("//a/@href").get(), "Use xpath_first(expression)"),
    ],
)
def test_a_habit_from_another_library_is_answered_with_its_replacement(habit, advice):
    with pytest.raises(SelectorError, match=re.escape(advice)):
        habit(parse_html(PAGE))


def test_a_program_may_test_for_and_set_the_names_of_habits():
    page = parse_html(PAGE)
    assert not hasattr(page, "content")
    page.content = "mine"
    assert page.content == "mine"


@pytest.mark.parametrize(
    ("markup", "selector", "cause"),
    [
        (PAGE, "table > tr td", "in a tbody, as a browser does: try 'table > tbody > tr td'"),
        (
            PAGE,
            "div.productCard a",
            "no class 'productCard', but has 'product-card': try 'div.product-card a'",
        ),
        (PAGE, ".prodcut-card", "try '.product-card'"),
        (PAGE, "#main-list", "try '#mainList'"),
        ("<div id=app>Loading</div><script src=app.js></script>", ".price", "try render=True"),
        (PAGE, "span.product-cart", "matches nothing"),
        ("<p>Short, and with no script", ".price", "matches nothing"),
    ],
)
def test_a_required_selector_that_misses_gives_the_likely_cause(markup, selector, cause):
    with pytest.raises(SelectorError, match=re.escape(cause) + "$"):
        parse_html(markup).text_from(selector, required=True)
