"""Trees, forms and encodings are what Chromium makes of the same bytes."""

import random

import pytest
from helpers import need_module, program
from server import Reply
from turbohtml import Element, Text

from bombyx import HtmlResponse
from bombyx.testing import make_response

OUTLINE = """function outline(node) {
    const children = node.localName == 'noscript' ? [] : [...node.childNodes];
    const parts = children.filter(child => child.nodeType != 8).map(child => child.data ?? outline(child));
    return `<${node.localName.toLowerCase()}>${parts.join('')}</>`;
}"""
FOR_EACH_PAGE = """pages => pages.map(markup => {
    const page = document;
    page.open(); page.write(markup); page.close();
    return (%s)(%s);
})"""


@pytest.fixture(scope="module")
def tab():
    need_module("playwright")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        arguments = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        yield playwright.chromium.launch(
            executable_path=program("chromium-headless-shell"), args=arguments
        ).new_page()


def outline(node):
    """The tags and texts, but for the content that a browser keeps out of its tree."""
    if type(node) is Text:
        return node.data
    inner = "".join(map(outline, node))
    if type(node) is not Element:
        return inner
    return f"<{node.tag.lower()}>{'' if node.matches('noscript, template:not(svg *)') else inner}</>"


def soups(pieces, count, start=""):
    rng = random.Random(1)
    return [start + "".join(rng.choices(pieces, k=rng.randrange(4, 16))) for _ in range(count)]


def tags(names):
    return [f"<{end}{name}>" for name in names.split() for end in ("", "/")]


def visit(tab, serve, body, content_type):
    """The answer as Bombyx has it, with the same one open in the tab."""
    site = serve({"/": Reply(body, headers={"Content-Type": content_type}), "*": ""})
    tab.goto(site.url)
    return HtmlResponse(f"{site.url}/", 200, {"Content-Type": content_type}, body)


def test_trees_of_odd_markup(tab):
    pieces = [*tags("p div b a table tr td li noscript head form template svg"), "x", "<img>", "<meta>"]
    pages = soups([*pieces, "<title/>", "<!--c-->"], 200, "<!doctype html>")
    tab.goto("about:blank")
    trees = tab.evaluate(FOR_EACH_PAGE % (OUTLINE, "page.documentElement"), pages)
    for markup, tree in zip(pages, trees, strict=True):
        assert outline(make_response(markup)._node) == tree, markup


def test_the_tree_of_xhtml(tab, serve):
    body = b"""<html xmlns="http://www.w3.org/1999/xhtml"><head><title/><script src="/a.js"/></head><body>
        <p><div/>a<![CDATA[<b>]]></p><table><tr><td>b</td></tr></table><textarea/><a/>c</body></html>"""
    page = visit(tab, serve, body, "application/xhtml+xml")
    assert outline(page._node) == tab.evaluate(f"({OUTLINE})(document.documentElement)")


def test_the_fields_of_forms_in_odd_markup(tab):
    pieces = [*tags("form") * 2, *tags("table td div template"), *["<input name=N>"] * 5]
    pieces += ["<svg><title/></svg>", "<i title='</form><input name=no>'>", "<!--</form>-->"]
    pages = []
    for soup in soups(pieces, 200, "<!doctype html>"):
        first, *rest = soup.replace("<form>", "<form method=post id=fN>").split("N")
        pages.append(first + "".join(f"{number}{part}" for number, part in enumerate(rest)))
    read = "page => [...page.forms].map(form => [form.id, `${new URLSearchParams(new FormData(form))}`])"
    tab.goto("about:blank")
    for markup, forms in zip(pages, tab.evaluate(FOR_EACH_PAGE % (read, "page"), pages), strict=True):
        page = make_response(markup)
        assert [[name, (page.submit(f"#{name}").data or b"").decode()] for name, _ in forms] == forms, markup


CONTROLS = """<form action=/sent>
    <input type=range name=a min=0 max=10><input type=range name=b min=0 max=10 step=3 value=99>
    <input type=number name=c value=abc><input type=date name=d value=2026-02-30><input type=color name=e value=#ABCDEF>
    <input type=email name=f value=" a@a.test "><input name=g dirname=g.dir value="&euro;&#x4e1d;&#x5341;&yen;&eacute;">
    <select name=h><option> 1&nbsp;kg&nbsp;\n net </select><template><input name=i></template>
    <noscript><input name=j></noscript><input type=submit name=k value=1><input type=submit name=l value=2></form>"""


@pytest.mark.parametrize("charset", ["utf-8", "gbk", "big5", "shift_jis", "windows-1251"])
def test_what_a_form_sends(tab, serve, charset):
    page = visit(tab, serve, CONTROLS.encode(), f"text/html; charset={charset}")
    with tab.expect_navigation():
        tab.evaluate("document.querySelector('[name=l]').click()")
    assert page.submit(values={"l": "2"}).url == tab.url


RUSSIAN = "<p>Съешь же ещё этих мягких французских булок, да выпей чаю."


@pytest.mark.parametrize(
    ("start", "codec", "content_type"),
    [
        ('<meta property=og:url content="/?charset=gbk"><meta charset=utf-8>', "utf-8", "text/html"),
        ('<?xml version="1.0" encoding="iso-8859-1"?><html><meta charset=utf-8>', "utf-8", "text/html"),
        ('<?xml version="1.0" encoding="koi8-r"?><html>', "koi8-r", "text/html"),
        ("<!-- <meta charset=gbk> --><meta charset=koi8-r>", "koi8-r", "text/html; charset=none"),
        (f"<style>{' ' * 2000}</style><meta charset=ibm866>", "cp866", "text/html"),
        ("<meta charset=utf-16>", "utf-8", "text/html"),
        ("<meta charset=utf-8>", "cp1251", 'text/html; charset="cp1251"'),
        ("", "utf-8-sig", "text/html; charset=latin1"),
        ("", "utf-16", "text/html; charset=utf-8"),
        ("", "cp1251", "text/html"),
    ],
    ids=lambda value: value[:30],
)
def test_encodings(tab, serve, start, codec, content_type):
    page = visit(tab, serve, (start + RUSSIAN).encode(codec), content_type)
    seen = tab.evaluate("[document.characterSet, document.querySelector('p').textContent]")
    assert [page.encoding, page.text_from("p")] == seen
