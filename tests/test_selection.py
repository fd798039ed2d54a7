import codecs
import logging
import random

import pytest
from helpers import Doing, collect

from bombyx import HtmlResponse, Middleware, Response, SelectorError
from bombyx.testing import make_response

RUSSIAN = "Съешь же ещё этих мягких французских булок, да выпей чаю. Широкая электрификация южных губерний."
JAPANESE = "吾輩は猫である。名前はまだ無い。どこで生れたかとんと見当がつかぬ。"
SHOP = """
<div class="item a" id="one"><b class="name">One</b><a href="/1" rel="x">go</a></div>
<div class="item"><b class="name">Two</b><a>none</a></div>
"""


def response(body, content_type="text/html"):
    return HtmlResponse("http://a.test/", 200, {"Content-Type": content_type}, body)


@pytest.mark.parametrize(
    ("body", "content_type", "text", "encoding"),
    [
        (codecs.BOM_UTF8 + "я".encode(), "text/html; charset=windows-1251", "я", "UTF-8"),
        ("я".encode("utf-16"), "text/html; charset=utf-8", "я", "UTF-16LE"),
        ("é".encode(), 'text/html; charset="utf-8"', "é", "UTF-8"),
        ("é".encode(), "text/html; charset=none", "é", "UTF-8"),
        (b"\x80", "text/html; charset=latin1", "€", "windows-1252"),
        ("镕".encode("gbk"), "text/html; charset=gb2312", "镕", "GBK"),
        ("똠".encode("cp949"), "text/html; charset=ks_c_5601-1987", "똠", "EUC-KR"),
        (b"<meta charset=utf-8>\xff", "text/html; charset=windows-1251", "я", "windows-1251"),
        (
            b"<!-- <meta charset=koi8-r> --><meta charset='windows-1251'>\xff",
            "text/html",
            "я",
            "windows-1251",
        ),
        (b"<meta http-equiv=content-type content='text/html; charset=koi8-r'>\xd1", "", "я", "KOI8-R"),
        (b"<style>" + b" " * 5000 + b"</style><meta charset=koi8-r>\xd1", "text/html", "я", "KOI8-R"),
        (b"<meta charset=utf-16>" + "я".encode(), "text/html", "я", "UTF-8"),
        (b'<?xml version="1.0" encoding="windows-1251"?><a>\xff', "text/xml", "я", "windows-1251"),
        (RUSSIAN.encode("cp1251"), "text/html", RUSSIAN, "windows-1251"),
        (JAPANESE.encode("shift_jis"), "text/html", JAPANESE, "Shift_JIS"),
        ("Le café de la forêt".encode("cp1252"), "text/html", "Le café de la forêt", "windows-1252"),
        (b"plain", "text/html", "plain", "UTF-8"),
        (b"<meta charset=latin1>plain", "text/html", "plain", "windows-1252"),
        (b'<?xml version="1.0" encoding="UTF-16"?><a>\xc3\xa9', "text/xml", "é", "UTF-8"),
        (b'<?xml version="1.0" encoding="koi8-r"?><html>\xd1', "text/html", "я", "KOI8-R"),
        (b'<?xml encoding="iso-8859-1"?><html><meta charset=utf-8>\xc3\xa9', "text/html", "é", "UTF-8"),
        (b'<meta property=og:url content="/?charset=gbk"><meta charset=utf-8>\xc3\xa9', "", "é", "UTF-8"),
    ],
)
@pytest.mark.parametrize("held_as", [bytes, memoryview])
def test_text_encoding_and_selection_share_one_decoding(body, content_type, text, encoding, held_as):
    answer = response(held_as(body), content_type)
    assert answer.encoding == encoding
    assert answer.text.rpartition(">")[2] == answer.text_from(":root") == text
    assert answer.text is answer.text


def test_a_meta_inside_a_json_string_declares_nothing():
    answer = response('["<meta charset=gbk>é"]'.encode(), "application/json")
    assert (answer.text, answer.json()) == ('["<meta charset=gbk>é"]', ["<meta charset=gbk>é"])


def test_all_that_is_read_from_a_body_follows_a_new_one():
    answer = response(b"<meta charset=koi8-r><base href=/old/><h1>\xd1</h1>")
    assert (answer.text[-6], answer.text_from("h1"), answer.follow("x").url) == (
        "я",
        "я",
        "http://a.test/old/x",
    )
    answer.body = "<base href=/new/><h1>é</h1>".encode()
    assert (answer.text[-6], answer.text_from("h1"), answer.encoding) == ("é", "é", "UTF-8")
    assert answer.follow("x").url == answer.urljoin("x") == "http://a.test/new/x"
    answer.body, answer.headers["Content-Type"] = b"<Name>\xff</Name>", "text/xml; charset=windows-1251"
    assert (answer.content_type, answer.xpath("/Name/text()")) == ("text/xml; charset=windows-1251", ["я"])


def test_callbacks_see_the_body_that_a_middleware_sets_after_reading_the_old_one(serve):
    class Rewrite(Middleware):
        def process_response(self, response, spider):
            assert response.text_from("h1") == "old"
            response.body = response.text.replace("old", "new").encode()
            return response

    spider = Doing(lambda _, page: {"h1": page.text_from("h1")}, serve({"/": "<h1>old</h1>"}).url)
    assert collect(spider, middlewares=[Rewrite()])[1] == [{"h1": "new"}]


def test_status_and_header_helpers():
    answer = Response(
        "http://a.test/", 302, [("Set-Cookie", "a=1; Path=/"), ("set-cookie", "b=2"), ("X", "y")]
    )
    assert (answer.status_ok, answer.is_redirect, Response("", 204).status_ok) == (False, True, True)
    assert (answer.header("x"), answer.header("no"), answer.headers["X"]) == ("y", None, "y")
    assert answer.headers.get_all("SET-COOKIE") == ["a=1; Path=/", "b=2"]
    assert answer.cookies == {"a": "1", "b": "2"}


@pytest.mark.parametrize(
    ("body", "content_type", "expected"),
    [
        (b"anything", "application/xhtml+xml", True),
        (b"\xef\xbb\xbf <!-- c --><!DOCTYPE HTML>", "text/plain", True),
        (b'{"a": "<html>"}', "application/json", False),
        (b"<?xml version='1.0'?><rss>", "", False),
    ],
)
def test_looks_like_html(body, content_type, expected):
    assert response(body, content_type).looks_like_html is expected


def test_css_helpers():
    shop = make_response(SHOP)
    first, second = shop.select(".item")
    assert (
        [item.text_from(".name") for item in shop.css(".item")]
        == shop.select_texts(".name")
        == ["One", "Two"]
    )
    assert (first.attr_from("a", "href"), second.attr_from("a", "href")) == ("/1", None)
    assert (first.attr("class"), first.attrs, first.tag) == (
        "item a",
        {"class": "item a", "id": "one"},
        "div",
    )
    assert shop.css_first("a").html == '<a href="/1" rel="x">go</a>'
    assert shop.select_attrs("a", "href") == ["/1"]
    assert (shop.select("nav"), shop.select_first("nav"), shop.text_from("nav")) == ([], None, "")


def test_xpath_gives_elements_and_strings():
    shop = make_response(SHOP)
    assert [element.text for element in shop.xpath("//b")] == shop.xpath("//b/text()") == ["One", "Two"]
    assert shop.select(".item")[1].xpath_first(".//b").text == "Two"
    assert shop.xpath("//div[has-class('item', 'a')]/@id") == shop.xpath("//*[b=$n]/@id", n="One") == ["one"]
    assert (shop.xpath_first("count(//b)"), shop.xpath_first("//nav")) == (2, None)


@pytest.mark.parametrize(
    "method", ["select", "select_first", "text_from", "select_texts", "xpath", "xpath_first"]
)
def test_an_invalid_selector_raises(method):
    shop = make_response(SHOP)
    for scope in (shop, shop.select_first(".item")):
        with pytest.raises(SelectorError, match=r"'a\['"):
            getattr(scope, method)("a[")


def test_the_forgiving_selectors_log_an_invalid_one_once(caplog):
    shop = make_response(SHOP)
    with caplog.at_level(logging.WARNING):
        assert shop.select_or_empty("a[") == shop.xpath_or_empty("a[") == []
        assert shop.select_first_or_none("a[") is shop.xpath_first_or_none("a[") is None
    assert len(caplog.records) == 1
    assert len(shop.select_or_empty("b")) == 2


@pytest.mark.parametrize(
    ("habit", "advice"),
    [
        (lambda r: r.css(".price::text"), r"text_from\('.price'\)"),
        (lambda r: r.css("a::attr(href)"), r"attr_from\('a', 'href'\)"),
        (lambda r: r.css("a").get(), "text_from"),
        (lambda r: r.xpath("//a/@href").getall(), "a list already"),
        (lambda r: r.css("a")[0].attrib, "attr"),
        (lambda r: r.select("//a"), "xpath"),
        (lambda r: r.text_from("nav", required=True), "required"),
        (lambda r: r.attr_from("b", "href", required=True), "required"),
    ],
)
def test_errors_name_the_way_out(habit, advice):
    with pytest.raises(SelectorError, match=advice):
        habit(make_response(SHOP))


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("\n a <b>b</b>c&nbsp; d ", "a bc d"),
        ("a<br>b<p>c</p>d<ol><li>e<li>f</ol><table><tr><td>g<td>h</table>", "a b c d e f g h"),
        ("a<script>x</script><style>y</style><template>z</template>b", "ab"),
        ("a<pre> b\n  <i>c</i><br>d</pre> e", "a  b\n  c\nd e"),
        ("<select><option>a<option>b</select><form>c</form>d", "a b c d"),
        (
            "<a><h3>Name</h3>Price</a><x-card><p>a</p><b>b</b></x-card><span>c<hr>d</span>",
            "Name Price a bc d",
        ),
        ("a<datalist><pre>b</pre></datalist><template><pre>c</pre><p>d</p></template>e", "ae"),
    ],
)
def test_text_is_what_a_reader_sees(markup, text):
    assert make_response(f"<div>{markup}</div>").text_from("div") == text


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("//*[has-class('a')]/@id", ["1", "2"]),
        ("//*[has-class( 'b', $name ) or @title=\"has-class('x')\"]/@id", ["2", "3"]),
        ("//p[not(has-class('a'))]/@id", ["3", "4"]),
    ],
)
def test_has_class_takes_whole_names(expression, expected):
    page = make_response(
        """<p id=1 class=a><p id=2 class="b\ta"><p id=3 class="ab a-b" title="has-class('x')"><p id=4>"""
    )
    assert page.xpath(expression, name="a") == expected


def test_raw_text_scripts_and_pre_are_untouched():
    answer = make_response("<p> a <script>if (a  < b) {}</script></p><pre><code> x  y</code></pre>")
    assert answer.select_first("p").text == "a"
    assert answer.select_first("p").raw_text == " a if (a  < b) {}"
    assert (answer.text_from("script"), answer.text_from("code")) == ("if (a  < b) {}", " x  y")


@pytest.mark.parametrize(
    "before", ["\0", "word " * 2_400_000, "<div><b>" * 1000], ids=["nul", "12MB", "unclosed"]
)
def test_a_heading_is_found_after_anything(before):
    assert make_response(f"<body>{before}<h1>Here</h1>").text_from("h1") == "Here"


@pytest.mark.parametrize("row", ["<div class=row>", "<table class=row><tr><td>", "<span class=row><font>"])
@pytest.mark.parametrize("before", ["", "<svg><title/></svg>", "<svg><style/><![CDATA[<!--]]></svg>"])
def test_rows_that_are_never_closed_keep_their_content(before, row):
    markup = (
        f"{before}<main>"
        + "".join(f"{row}<h2>{n}<i>!</i></h2>" for n in range(1000))
        + "</main><footer>end</footer>"
    )
    assert [found.text_from("h2") for found in make_response(markup).select(".row")] == [
        f"{n}!" for n in range(1000)
    ]


def test_rss_is_selected_as_xml():
    feed = response(
        b"""\n<?xml version="1.0"?><rss xmlns:dc="urn:dc"><channel><item><title><![CDATA[A <b> & c]]></title>
        <link>http://a.test/?a=1&copy=2&amp;b=3</link><pubDate>now&nbsp;then</pubDate><dc:creator>me</dc:creator>
        </item></channel></rss>"""
    )
    assert feed.text_from("item > title") == feed.xpath_first("//title/text()") == "A <b> & c"
    assert feed.text_from("link") == "http://a.test/?a=1&copy=2&b=3"
    assert feed.text_from("pubDate") == "now then"
    assert feed.xpath_first("//dc:creator").text == feed.text_from(r"dc\:creator") == "me"


def test_a_default_namespace_needs_no_prefix():
    feed = response(b'<feed xmlns="http://www.w3.org/2005/Atom"><entry><id>1</id></entry></feed>', "text/xml")
    assert feed.xpath("//entry/id/text()") == ["1"]


def test_sloppy_xml_loses_nothing():
    feed = response(
        b"<rss><item a=1 a=2><x:t>1 < 2</x:t><br></item></p><item><t>b</t></rss><t>c</t>", "text/xml"
    )
    assert feed.select_texts(r"x\:t, t") == ["1 < 2", "b", "c"]
    assert len(feed.select("rss > item")) == 2


@pytest.mark.parametrize("seed", range(3))
def test_property_any_xml_soup_keeps_its_text(seed):
    rng = random.Random(seed)
    pieces = [
        "<a>",
        "</a>",
        "<b:c d='1' d=2 e>",
        "</b:c>",
        "<x/>",
        "<",
        "> ",
        "&",
        "&#0;",
        "&#xD800;",
        "&z;",
        "]]>",
        "\x01",
    ]
    pieces += [
        "</rss>",
        "<?p?>",
        '<y xmlns="u" xmlns:k="" k:l="<">',
        "<![CDATA[<]]>",
        "<xml:a>",
        "<xmlns:a>",
        "<!X>",
        "<é>",
    ]
    for _ in range(300):
        soup = "".join(rng.choices(pieces, k=rng.randrange(12)))
        assert response(f"<rss>{soup} <last>end</last>".encode(), "text/xml").text_from("last") == "end", soup


def test_no_entity_or_dtd_is_fetched_or_expanded(serve):
    site = serve()
    doctype = f'<!DOCTYPE a SYSTEM "{site.url}/dtd" [<!ENTITY e SYSTEM "{site.url}/e"><!ENTITY big "xx">]>'
    assert response(f"{doctype}<a>&e;&big;</a>".encode(), "text/xml").text_from("a") == "&e;&big;"
    assert not site.log


@pytest.mark.parametrize(
    "block",
    [
        '{"a": "x"}',
        '[{"a": "x"}]',
        '{"@context": "c", "@graph": [{"a": "x"}]}',
        '<!-- {"a": "x"} -->',
        '//<![CDATA[\n{"a": "x",}\n//]]>',
        '/*<![CDATA[*/{"a": "x"};/*]]>*/',
    ],
)
def test_json_ld_as_sites_write_it(block):
    assert make_response(f'<script type="application/ld+json">{block}</script>').json_ld() == [{"a": "x"}]


def test_json_ld_keeps_what_is_inside_strings():
    markup = '<script type="application/ld+json">{"a": "x\ny, ] http://a.test <!-- ;",}</script>'
    assert make_response(markup).json_ld() == [{"a": "x\ny, ] http://a.test <!-- ;"}]


def test_microdata_opengraph_and_markdown():
    text = "Silk is strong when dry, weak when wet, and fades in the sun, so take your time. " * 5
    answer = make_response(
        f"""<meta property="og:title" content="T"><meta property="og:image" content="i.png"><nav>Menu</nav>
        <article itemscope itemtype="Thing"><h1 itemprop="name">N</h1><i itemprop="k">1</i><i itemprop="k">2</i>
        <p>{text}<a itemprop="url" href="../up">up</a></p><p>{text}</p><script>no</script></article>""",
        "https://a.test/b/c/d",
    )
    assert answer.opengraph() == {"title": "T", "image": "https://a.test/b/c/i.png"}
    assert answer.microdata() == [
        {"@type": "Thing", "name": "N", "k": ["1", "2"], "url": "https://a.test/b/up"}
    ]
    assert answer.markdown().startswith("Menu\n\n# N")
    assert "[up](https://a.test/b/up)" in answer.markdown(main=True)
    assert "Menu" not in answer.markdown(main=True)
    assert answer.attr_from("a", "href") == "../up"


def test_a_binary_file_has_no_elements():
    archive = make_response(b"PK\x03\x04\0\0<a href=/inside>stored</a>")
    assert (archive.select("a"), make_response("<b>x</b>".encode("utf-16")).text_from("b")) == ([], "x")
