"""Forms as Chromium really sends them."""

import re
from pathlib import Path

import pytest
from helpers import Doing, collect, need_module, program
from server import Reply

from bombyx import SelectorError, Upload
from bombyx.testing import make_response

FORMS = {
    "controls": """<form method=post><input type=hidden name=csrf value="a b&é~*"><input name=off disabled value=1>
        <fieldset disabled><legend><input name=legend value=1></legend><input name=inner value=1></fieldset>
        <input type=checkbox name=c checked><input type=checkbox name=u><input name=empty><input value=nameless>
        <input type=radio name=r value=1 checked><input type=radio name=r value=2 checked>
        <select name=s><option disabled>no<option> first  one <option>second</select>
        <select name=m multiple><option selected value=1><option value=2><option selected value=3></select>
        <select name=none multiple><option>x</select><textarea name=t>\nl1\nl2 <input name=no></textarea>
        <input type=hidden name=_charset_><input type=reset name=reset><button type=button name=b>b</button>
        <button name=go value=first class=click>go</button><input type=submit name=go value=second></form>""",
    "second button": """<form action=/no><input name=a value=1><button name=one>1</button>
        <input type=submit name=two value=2 class=click formaction=/other formmethod=post></form>""",
    "form attribute": """<input form=f name=before value=1><form id=f method=post><input name=in value=2>
        <input form=g name=away value=3></form><form id=g></form><button form=f name=after class=click>x</button>""",
    "table": """<table><form method=post><tr><td><input name=a value=1><td><button class=click>x</button></tr></form>
        <form><tr><td><input name=other value=2></tr></form></table><input name=outside>""",
    "closed early": """<script>"<form><input>"</script><DIV><FORM METHOD=post><INPUT name=a value=1><!--</form>--></DIV>
        <INPUT name=b value=2><BUTTON class=click>x</BUTTON></FORM><input name=outside>""",
    "query is replaced": """<form action="/search?old=1#x"><input name=q value="a+b é"><button class=click></form>""",
    "no action": "<form><input name=q value=1><input type=submit name=s class=click></form>",
    "multipart": """<form method=post enctype=multipart/form-data><input name='a"b' value=é><input type=file name=f>
        <textarea name=t>1\n2</textarea><button class=click></form>""",
    "plain text": "<form method=post enctype=text/plain><input name=a value='b c'><button class=click></form>",
    "legacy": "<form method=post accept-charset=windows-1251><input name=a value='яé'><button class=click></form>",
}


def test_submit_gives_what_chromium_sends(serve):
    need_module("playwright")
    from playwright.sync_api import sync_playwright

    headers = {"Content-Type": "text/html; charset=utf-8"}
    site = serve({"*": "sent"})

    def sent():
        (hit,) = [hit for hit in site.hits if hit.path != "/favicon.ico"][1:]
        site.log.clear()
        exchange = (
            hit.method,
            hit.target,
            hit.headers.get("content-type"),
            hit.headers.get("origin"),
            hit.body,
        )
        return re.sub(r"----\w+", "BOUNDARY", repr(exchange))

    expected = {}
    with sync_playwright() as playwright:
        arguments = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        tab = playwright.chromium.launch(executable_path=program("chromium"), args=arguments).new_page()
        for name, markup in FORMS.items():
            site.routes["/page"] = Reply(markup, headers=headers)
            tab.goto(f"{site.url}/page?from=1")
            with tab.expect_navigation():
                tab.click(".click")
            expected[name] = sent()
    for name, markup in FORMS.items():
        site.routes["/page"] = Reply(markup, headers=headers)
        fields = {"click": ".click" if name == "second button" else None, "callback": lambda page: page.text}
        collect(
            Doing(lambda _, response, fields=fields: response.submit(**fields), f"{site.url}/page?from=1")
        )
        assert sent() == expected[name], name


def test_values_fill_in_replace_and_add():
    form = make_response(FORMS["controls"])
    request = form.submit(
        values={"csrf": None, "u": True, "c": False, "m": [2, 3], "t": "", "new": 1}, click="second"
    )
    assert request.data == b"legend=1&u=on&empty=&r=2&s=first+one&m=2&m=3&t=&_charset_=UTF-8&go=second&new=1"
    assert b"go=" not in form.submit(click=False).data
    Path("a.txt").write_text("from disk")
    body = (
        make_response(FORMS["multipart"]).submit(values={"f": [Path("a.txt"), Upload("b.bin", b"\0")]}).data
    )
    assert b'filename="a.txt"\r\nContent-Type: text/plain\r\n\r\nfrom disk\r\n' in body
    assert b'filename="b.bin"' in body
    for wrong in ({"selector": "nav"}, {"click": "nothing["}):
        with pytest.raises(SelectorError):
            form.submit(**wrong)
