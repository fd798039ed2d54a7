"""Each shortcut in reading a page gives what the plain way gives."""

import copy
import json
import re
from unittest import mock

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from turbohtml import Element, Text

from bombyx import HtmlResponse, HttpError
from bombyx.html import decoding, forms, parsing, text, xml
from bombyx.testing import make_response

ODD = ["<svg><title/></svg>", "<svg>", "</svg>", "<math>", "<template>", "</template>", "<!--", "-->", "\0"]


def soup(pieces, size=25):
    """Markup in any order, well nested or not."""
    return st.lists(st.sampled_from([*pieces, *ODD]), min_size=4, max_size=size).map("".join)


def tags(names):
    return [f"<{end}{name}>" for name in names.split() for end in ("", "/")]


def walked(node, verbatim):
    """The text by a walk of the tree. Each stretch that keeps its white space is wrapped in NULs."""
    parts = []
    for child in node:
        if type(child) is Text:
            parts.append(child.data)
        elif type(child) is not Element or child.tag in text._UNSEEN:
            continue
        elif child.tag == "br":
            parts.append("\n")
        elif verbatim or child.tag not in text._NEED_CARE:
            parts.append(walked(child, verbatim))
        elif child.tag in text._PREFORMATTED:
            parts.append(f" \0{walked(child, True).encode().hex()}\0 ")
        else:
            parts.append(f" {walked(child, False)} ")
    return "".join(parts)


def plain_text(node):
    is_verbatim, node = node.closest("pre,textarea,script,style"), copy.copy(node)
    text.apply_reading_rules(node)
    if is_verbatim:
        return walked(node, True)
    collapsed = " ".join(walked(node, False).split())
    return re.sub("\0(.*?)\0", lambda kept: bytes.fromhex(kept[1]).decode(), collapsed)


WORDS = [
    "a",
    "bé",
    " \n",
    "  ",
    "&nbsp;",
    "\u2003",
    "\x1c",
    "\u200b",
    "long " * 120,
    "<br>",
    "<hr>",
    "<img alt=x>",
]
RULED = ["<span hidden>", "<b style=display:none>", "<div hidden>", "<sup>2</sup>", "1", "<li>", "<ul>"]
TEXT_TAGS = tags(
    "span b a x-y label div p h1 ol li blockquote center table caption td pre textarea script select"
)


@settings(max_examples=400)
@given(soup(WORDS * 3 + TEXT_TAGS + tags("option button q noscript details summary dl dd sup") + RULED))
def test_text_is_what_a_walk_of_the_tree_gives(markup):
    document = decoding.parse(markup)
    before = document.html
    for node in document.select("body, body :not(template)"):
        assert text.reader_text(node) == plain_text(node), node.html
    with mock.patch.object(text, "_MANY", 0):
        for nodes in map(document.select, ["body *", "li, div"]):
            assert text.reader_texts(nodes) == list(map(text.reader_text, nodes))
    assert document.html == before


STEPS = st.tuples(
    st.sampled_from(["", "./", "../", "parent::*/", "ancestor::div[1]/"]),
    st.sampled_from(["following::", "preceding::", "following-sibling::", "preceding-sibling::"]),
    st.sampled_from(["*", "*", "dd", "span", "clippath", "title"]),
    st.sampled_from(["", "", "[@class='a']", '[@class="a b"]', "[@class='']", "[@viewbox='a']"]),
).map("".join)
USES = [
    "%s",
    "string(%s/@class)",
    "%s[@class]//text()",
    ".. | %s",
    "count(%s)+1",
    "*[%s]",
    "*/%s",
    "concat('(', %s)",
]
NEAR = [
    f"<{tag} class='{names}'>" for tag in ("div", "dd", "DD", "span") for names in ("a", "a b", " a", "A")
]


@settings(max_examples=300)
@given(
    soup([*NEAR, *tags("div dd span") * 3, "<svg><g/><clipPath viewBox='a'/><g/></svg>", "x", "<!--c-->"]),
    st.sampled_from(["text/html", "text/xml"]),
    STEPS,
    st.sampled_from("112"),
    st.sampled_from(USES),
)
@example("<svg><g/><clipPath/></svg>", "text/html", "following-sibling::clippath", "1", "%s")
@example("<svg><g/><g viewBox='a'/></svg>", "text/html", "following-sibling::*[@viewbox='a']", "1", "%s")
def test_a_neighbour_is_the_one_that_xpath_names(markup, kind, step, place, use):
    page = HtmlResponse("http://a.test/", 200, {"Content-Type": kind}, f"<main>{markup}</main>".encode())
    for element in page.xpath("//*"):
        direct, plain = (element.xpath(use % f"{step}[{test}]") for test in (place, f"position() = {place}"))
        assert [getattr(x, "_node", x) for x in direct] == [getattr(x, "_node", x) for x in plain]


CONTROLS = [
    "<input name=a>",
    "<input type=hidden name=b>",
    "<textarea name=c>",
    "</textarea>",
    "<i title='</form>'>",
]


@settings(max_examples=400)
@given(soup([*CONTROLS, *tags("form") * 3, *tags("table tr td div b select")], 12))
def test_a_form_has_the_controls_that_its_tags_enclose(markup):
    page = make_response(f"<form>{markup}")
    for form in page._node.select("form:not(template *)"):
        direct = forms._controls(page._node, page.text, form)
        with mock.patch.object(forms, "_STRAY", "*"):
            assert direct == forms._controls(page._node, page.text, form)


@settings(max_examples=60)
@given(soup([*tags("div b table td p"), "x"], 6), st.sampled_from([1, 60, 130, 260, 520]))
@example("<table><td>", 130)
def test_a_page_is_flattened_exactly_if_it_reaches_the_parsers_limit(row, count):
    document = decoding.parse(row * count)
    assert parsing.reaches_depth_limit(document) == bool(document.xpath("/*" * 500))


@pytest.mark.parametrize("row", ["<b>", "<table><td>", "<table><col>", "<p><b></p>x"])
def test_no_short_page_reaches_the_parsers_limit(row):
    markup = (row * 1000)[: parsing._TOO_SHORT_TO_BE_DEEP]
    assert not parsing.reaches_depth_limit(decoding.parse(markup))


STARTS = ["<!DOCTYPE html>", "<!doctype htmlx", "<?xml?>", "<?xml ", "<rss>", "<html>", " ", "\ufeff", "<a>"]


@given(st.lists(st.sampled_from([*STARTS, *ODD]), max_size=5).map("".join))
@example("\ufeff\n<?xml?>\n<!DOCTYPE html><rss>")
def test_no_page_that_starts_with_the_html_doctype_is_xml(markup):
    for kind in ("text/html", "text/xml"):
        quick = xml.is_xml(markup.encode(), kind)
        with mock.patch.object(xml, "_HTML_DOCTYPE", re.compile(b"(?!)")):
            assert quick == xml.is_xml(markup.encode(), kind)


@given(soup([*RULED, *tags("sup span div"), "<sup hidden>", "<SUP>2</SUP>", "x"], 10), st.booleans())
def test_reading_rules_in_one_walk_do_what_they_do_in_two(markup, as_xml):
    page = HtmlResponse("http://a.test/", 200, {"Content-Type": "text/xml" if as_xml else "text/html"})
    page.body = f"<main>{markup}</main>".encode()
    once, twice = (copy.copy(page._node.root) for _ in range(2))
    text.apply_reading_rules(once)
    for element in list(twice.iter_elements()):
        if text.is_hidden(element) and not list(element.iter_elements(text._BLOCKS, include_self=True)):
            element.extract()
    for raised in list(twice.iter_elements("sup")):
        if text._is_exponent(raised):
            raised.insert_before(Text("^"))
    assert once.text == twice.text


SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=5)
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text(max_size=2), inner), max_leaves=5
)
ODD_JSON = [
    "[",
    "]",
    ",",
    "1e999",
    "-0",
    "1E-400",
    "9" * 30,
    '"\\ud800"',
    '"\n"',
    '{"a":1,"a":2}',
    "\ufeff",
    " ",
    "01",
]


@given(VALUES.map(json.dumps) | st.lists(st.sampled_from(ODD_JSON), max_size=4).map("".join))
def test_json_is_what_the_standard_library_reads(source):
    answer = HtmlResponse("http://a.test/", 200, {"Content-Type": "application/json"}, source.encode())
    try:
        expected = json.loads(answer.text, strict=False)
    except ValueError:
        with pytest.raises(HttpError):
            answer.json()
    else:
        assert repr(answer.json()) == repr(expected)


@given(VALUES)
def test_json_ld_is_the_same_whether_or_not_it_needs_repair(value):
    block = json.dumps({"a": value}).replace("<", r"\u003c")
    found = [
        make_response(f"<script type=application/ld+json>{block}{end}</script>").json_ld()
        for end in ("", ";")
    ]
    assert repr(found[0]) == repr(found[1]) == repr([json.loads(block)])
