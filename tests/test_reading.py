"""Pages give the values that a person sees."""

import pytest

from bombyx import HtmlResponse, SelectorError, parse_html

ATOM = "http://www.w3.org/2005/Atom"


def served(body, content_type):
    return HtmlResponse("http://a.test/", 200, {"Content-Type": content_type}, body.encode())


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ('<span style="display:none">0000548</span>548<span hidden>9</span>', "548"),
        (
            '<x-key STYLE="color:red; DISPLAY : NONE !important">0</x-key>5<i style="visibility:hidden">0</i>',
            "5",
        ),
        (
            '<b style="text-decoration:none">1</b><b hidden style="display:inline">2</b><b hidden=until-found>3',
            "123",
        ),
        ("a<div hidden>tab</div><x-fold style='display:none'><p>fold</p></x-fold>", "a tab fold"),
        ("<pre>a  <span hidden>b</span>c<sup>2</sup></pre>", "a  c^2"),
        ("10<sup>6</sup> $19<sup>99</sup> 1<sup>st</sup> 2<sup>nd</sup>", "10^6 $19^99 1st 2nd"),
        ("<b>10</b><span><sup>-3</sup></span> 2<sup>n</sup> (a)<sup>2</sup>", "10^-3 2^n (a)^2"),
        (
            "<sup>$</sup>19.<sup>99</sup> 19<sup>.99</sup> <sup>1</sup>/2 a<sup>[1]</sup>",
            "$19.99 19.99 1/2 a[1]",
        ),
        ("<p>1</p><sup>2</sup>", "1 2"),
        ("a<noscript>Turn on <b>scripts</b></noscript>b", "ab"),
    ],
)
def test_text_has_no_hidden_key_and_no_fused_exponent(markup, text):
    assert parse_html(f"<main>{markup}</main>").text_from("main") == text


def test_what_is_itself_selected_gives_its_text_though_unseen():
    page = parse_html(
        "<p><i hidden>1<b>2</b></i><noscript>a &lt; <b>b</b></noscript><template><p>c<p>d</template>"
    )
    assert page.select_texts("i, noscript, template") == ["12", "a < b", "c d"]
    assert page.select_first("noscript").html == "<noscript>a &lt; <b>b</b></noscript>"


@pytest.mark.parametrize("inside", ["", "<div>", "<iframe src=x />", "</head><b>", "<!--"])
def test_noscript_never_changes_the_rest_of_the_tree(inside):
    page = parse_html(f"<head><noscript id=n><img src=a>{inside}</noscript><meta name=m></head><p>text")
    assert page.attr_from("head > meta", "name") == "m"
    assert page.attr_from("noscript#n img", "src") == "a"
    assert page.select_first("body").html == "<body><p>text</p></body>"


def test_nested_lists_give_each_item_its_whole_text():
    assert parse_html("<ul><li>x" * 200).select_texts("li") == [" ".join("x" * n) for n in range(200, 0, -1)]
    texts = parse_html("<ul><li>" * 10_000 + "end").select_texts("li")
    assert (len(texts), texts[0], texts[-1]) == (10_000, "end", "end")


@pytest.mark.parametrize("empty", ['<script src="a.js"/>', "<title/>", "<style/>"])
def test_xhtml_keeps_what_follows_an_empty_element(empty):
    page = served(
        f"""<?xml version="1.0"?><html xmlns="http://www.w3.org/1999/xhtml"><head>{empty}</head><body>
        <p>a&nbsp;<br/><![CDATA[<b>]]></p><table><tr><th>k</th></tr><tr><td>v</td></tr></table></body></html>""",
        "application/xhtml+xml",
    )
    assert page.text_from("body") == "a <b> k v"
    assert page.select_first("table").table() == [{"k": "v"}]
    assert page.xpath("//h:td/text()", namespaces={"h": "http://www.w3.org/1999/xhtml"}) == ["v"]


def test_html_that_is_falsely_called_xhtml_is_read_as_html():
    assert served("<html><p>a<br>b<p>c", "application/xhtml+xml").select_texts("p") == ["a b", "c"]


@pytest.mark.parametrize("guard", ["", ")]}'\n", ")]}',\n", "while(1);", "for (;;);", "\ufeff"])
@pytest.mark.parametrize("charset", ["utf-8", "ISO-8859-1"])
def test_json_is_read_after_a_guard_and_as_the_utf8_that_it_is(guard, charset):
    assert served(guard + '["café"]', f"application/json; charset={charset}").json() == ["café"]


def test_json_that_is_not_utf8_is_read_as_labelled():
    headers = {"Content-Type": "application/json; charset=windows-1251"}
    assert HtmlResponse("http://a.test/", 200, headers, '["шёлк"]'.encode("cp1251")).json() == ["шёлк"]


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("H<sub>2</sub>O, 10<sup>6</sup>", "H2O, 10^6"),
        ("<i>H</i><sub>2</sub>", "H2"),
        ("<first>Ada</first><last>King</last>", "Ada King"),
        ("un<stress>like</stress>ly<br/>so", "unlikely so"),
    ],
)
def test_xml_text_parts_fields_and_not_words(markup, text):
    assert served(f"<root>{markup}</root>", "text/xml").text_from("root") == text


def test_broken_xml_keeps_names_in_any_script():
    page = served("<каталог><товар цена='5'><имя>шёлк</имя><br></товар><товар/></каталог>", "text/xml")
    assert (page.select_texts("имя"), page.xpath("/каталог/товар/@цена")) == (["шёлк"], ["5"])


@pytest.mark.parametrize("damage", ["", "<br>"])
def test_xpath_takes_prefixes_of_your_own(damage):
    page = served(
        f"""<feed xmlns="{ATOM}" xmlns:m="urn:m"><entry><title>own</title><m:x m:y="1"/>
        <title xmlns="urn:other">other</title>{damage}</entry></feed>""",
        "text/xml",
    )
    names = {"a": ATOM, "media": "urn:m"}
    (entry,) = page.xpath("/a:feed/a:entry", namespaces=names)
    assert entry.xpath("a:title/text()", namespaces=names) == ["own"]
    assert entry.xpath_first("media:x/@media:y", namespaces=names) == "1"
    assert entry.xpath("title/text()") == ["own", "other"]


@pytest.mark.parametrize(
    ("selector", "ids"),
    [
        ('p:contains("x")', "ab"),
        ("p:contains('x y') + p, li:contains(none)", "c"),
        (r'p:contains("it\"s")', "c"),
        ("p:not(:contains(x))", "c"),
        (":has(> b:contains(x))", "b"),
        ("li:empty", "ef"),
        ("li:not(:empty)", "d"),
        ('[title=":empty"]', "a"),
    ],
)
def test_contains_and_empty(selector, ids):
    page = parse_html(
        """<main><p id=a title=":empty">x<p id=b><b>x</b> y<p id=c>it"s</p>
        <li id=d> </li><li id=e></li><li id=f><!--c--></li></main>"""
    )
    before = page.select_first("main").html
    for scope in page, page.select_first("main"):
        assert "".join(scope.select_attrs(selector, "id")) == ids
        assert scope.attr_from(selector, "id") == ids[0]
    assert page.select_first("main").html == before


@pytest.mark.parametrize(
    "block",
    [
        '<!-- some "words" -->{"a": "x"}',
        '{"a": "x"}<!-- {"old": 1} -->',
        '{"a": "x", // the last [1]\n}',
        '{"a": "x", /* b */ }',
        '//<![CDATA[ {"a": "x"} //]]>',
        "{&quot;a&quot;: &quot;x&quot;}",
    ],
)
def test_json_ld_among_comments(block):
    assert parse_html(f"<script type=application/ld+json>{block}</script>").json_ld() == [{"a": "x"}]


def test_json_ld_may_hold_several_objects_with_no_list():
    markup = '<script type=application/ld+json>{"a": "}{"}\n{"a": 2},{"a": 3}</script>'
    assert parse_html(markup).json_ld() == [{"a": "}{"}, {"a": 2}, {"a": 3}]


def test_microdata_gives_the_values_meant_for_machines():
    page = parse_html(
        """<base href=/b/><div itemscope itemprop=mainEntity itemtype=Offer itemref="more">
        <span itemprop=price content="1250.00">1.250,-</span><a itemprop=url href=tie>x</a>
        <div itemprop=about>Silk<script>track()</script><p>tie</div><time itemprop=from datetime=2026>now</time></div>
        <div id=more><p itemprop=seller itemscope itemref=more><b itemprop="name brand">Loom</b></div>""",
        "https://a.test/",
    )
    assert page.microdata() == [
        {
            "@type": "Offer",
            "price": "1250.00",
            "url": "https://a.test/b/tie",
            "about": "Silk tie",
            "from": "2026",
            "seller": {"name": "Loom", "brand": "Loom"},
        }
    ]


def test_microdata_that_doubles_without_end_is_refused():
    chain = "".join(f"<p id=n{n} itemscope itemprop='a b' itemref=n{n + 1}></p>" for n in range(40))
    with pytest.raises(SelectorError, match="repeats more than"):
        parse_html(f"<p itemscope itemref=n0></p>{chain}").microdata()
