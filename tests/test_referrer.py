"""What a followed link tells of the page that it stood on."""

import pytest
from helpers import Doing, collect
from server import Reply, page, redirect

HELPERS = {
    "follow": lambda response: [response.follow(href) for href in response.select_attrs("a", "href")],
    "follow_css": lambda response: response.follow_css("a"),
    "follow_links": lambda response: response.follow_links(same_host=False),
}


@pytest.mark.parametrize("follow", HELPERS.values(), ids=HELPERS)
@pytest.mark.parametrize(
    ("header", "markup", "same", "other"),
    [
        ("", "", "/from?a", "/"),
        ("no-referrer", "", None, None),
        ("unsafe-url, No-Referrer, unknown", "", None, None),
        ("same-origin", "", "/from?a", None),
        ("unsafe-url", "", "/from?a", "/"),
        ("", "<meta name=Referrer content=never>", None, None),
        ("no-referrer", "<meta name=referrer content=origin>", "/", "/"),
    ],
)
def test_the_referrer_policy_is_obeyed(serve, follow, header, markup, same, other):
    outside = serve({"*": ""})
    markup += page("", "/same", "/hop") + "<a rel='noopener noreferrer' href=/rel></a>"
    markup += "<a referrerpolicy=no-referrer href=/own></a><a href=/last></a>"
    first = Reply(markup, headers={"Referrer-Policy": header} if header else {})
    site = serve({"/from": first, "/hop": redirect(f"{outside.url}/other"), "*": ""})
    collect(Doing(lambda _, response: follow(response), f"{site.url}/from?a", allowed_domains=["127.0.0.1"]))
    sent = {hit.path: hit.headers.get("referer") for hit in site.hits + outside.hits}
    expected = {"/same": same, "/last": same, "/other": other, "/rel": None, "/own": None}
    assert {path: sent[path] for path in expected} == {
        path: end and site.url + end for path, end in expected.items()
    }


def test_a_form_obeys_noreferrer(serve):
    site = serve(
        {
            "/": "<form rel=noreferrer method=post action=/sent></form>",
            "/sent": "<form action=/plain>",
            "*": "",
        }
    )
    collect(Doing(lambda _, response: response.submit() if response.select("form") else {"end": 1}, site.url))
    assert [hit.headers.get("referer") for hit in site.hits] == [None, None, f"{site.url}/sent"]
