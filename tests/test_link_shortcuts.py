"""Each shortcut between a page's links and the queue gives what the plain path gives."""

import asyncio
import copy
from html import escape
from unittest import mock

from hypothesis import given, settings
from hypothesis import strategies as st

from bombyx import HtmlResponse, Request, Spider
from bombyx.base import urls
from bombyx.engine.keys import dedupe_keys
from bombyx.engine.messages import Outcome
from bombyx.engine.serialization.requests import Codec
from bombyx.engine.worker.collector import Collector
from bombyx.http.hrefs import _folder_of
from bombyx.http.link_rules import reason_to_leave, site_of
from bombyx.testing import make_response

PIECES = [
    "/",
    "//",
    "..",
    "../",
    "./",
    "a",
    "b/",
    "?",
    "?q=/",
    "&a",
    "#",
    "#f",
    "#/r",
    " ",
    "\t",
    "\\",
    "%61",
]
PIECES += [
    "http:",
    "https:",
    "http://",
    "mailto:",
    "é",
    "x.pdf",
    "[",
    ";jsessionid=1",
    "/(S(" + "a" * 24 + "))/",
    "logout",
]
HREFS = st.lists(st.lists(st.sampled_from(PIECES), max_size=4).map("".join), max_size=8)
BASES = st.builds(
    str.__add__,
    st.sampled_from(["http://a.test", "https://a.test", "http://u@b.test:81", "https://B.test:443"]),
    st.sampled_from(["", "?p=/1", "/", "/x", "/y#/r", "/d/x", "/d/y?p=/1", "/d/?p=2", "/d/..", "\\d\\x"]),
)
MARKUP = st.sampled_from(["", "<table><tr>", "<b><p></b>", "<svg>", "<base href=/d/e/>", "<base href='//['>"])
FIELDS = st.fixed_dictionaries(
    {},
    optional={
        "callback": st.sampled_from([None, print, len]),
        "priority": st.integers(0, 1),
        "session": st.sampled_from([None, "s"]),
    },
) | st.sampled_from([{"render": True}, {"cb_kwargs": {"n": [0]}}, {"params": {"a": 1}}, {"errback": print}])


def anchors(hrefs):
    return "".join(f'<a href="{escape(href)}">x</a>' for href in hrefs)


def collected(result):
    """All that the coordinator learns of what a callback gave, however it was batched."""
    collector = Collector(Codec(Spider(), allow_live=True))
    asyncio.run(collector.take(result()))
    outcome = collector.fill(Outcome(0, "done"), None)
    requests = [
        (url, key, batch.recipe, batch.live)
        for batch in outcome.batches
        for url, key in zip(batch.urls, dedupe_keys(batch.urls, batch.recipe), strict=True)
    ]
    outcome.batches = []
    return requests, outcome


@settings(max_examples=80)
@given(st.lists(BASES, min_size=2, max_size=4), HREFS, MARKUP, st.sampled_from(["utf-8", "windows-1252"]))
def test_remembered_links_resolve_as_fresh_ones_do(bases, hrefs, markup, charset):
    for base in bases:
        headers = {"Content-Type": f"text/html; charset={charset}"}
        answer = HtmlResponse(base, 200, headers, (markup + anchors(hrefs)).encode(charset))
        fresh = [answer.urljoin(href) for href in hrefs]
        assert [answer.follow(href).url for href in hrefs] == fresh
        usable = [url.partition("#")[0] for url in fresh if urls.normalize(url) == url]
        assert [request.url for request in answer.follow_css("a")] == usable
        routed = [url.partition("#")[0] + urls.route_of(url) for url in fresh if urls.normalize(url) == url]
        assert [request.url for request in answer.follow_css("a", render=True)] == routed
        pages = [url for url in dict.fromkeys(usable) if not reason_to_leave(url, site_of(base))]
        assert [request.url for request in answer.follow_links()] == pages


CHANGES = [
    lambda request, response: None,
    lambda request, response: None,
    lambda request, response: response.request.cb_kwargs.update(n=len(request.url)),
    lambda request, response: response.request.cb_kwargs.clear(),
    lambda request, response: (
        request.cb_kwargs.setdefault("n", []) == [] and request.cb_kwargs["n"].append(1)
    ),
    lambda request, response: request.headers.add("X", "1"),
    lambda request, response: setattr(request, "url", "HTTP://c.test/a/../b#f"),
    lambda request, response: setattr(request, "priority", 3),
    lambda request, response: setattr(request, "method", "HEAD"),
    lambda request, response: setattr(response.request, "session", "t"),
]


@settings(max_examples=120)
@given(BASES, HREFS, FIELDS, st.lists(FIELDS, min_size=1, max_size=2), st.lists(st.sampled_from(CHANGES)))
def test_follow_gives_what_a_request_made_in_full_gives(base, hrefs, inherited, keywords, changes):
    def parse(follow):
        response = make_response("<a rel=noreferrer href=a>", base, **copy.deepcopy(inherited))
        for number, href in enumerate(hrefs):
            request = follow(response, href, **copy.deepcopy(keywords[number // 3 % len(keywords)]))
            yield request
            if number < len(changes):
                changes[number](request, response)
                yield request

    def in_full(response, href, **fields):
        return response.follow(href, meta={}, **fields)

    assert collected(lambda: parse(HtmlResponse.follow)) == collected(lambda: parse(in_full))
    assert list(parse(HtmlResponse.follow)) == list(parse(in_full))


@settings(max_examples=80)
@given(BASES, HREFS, MARKUP, FIELDS, FIELDS, st.sampled_from(["follow_css", "follow_links"]))
def test_links_yielded_whole_give_what_their_requests_give(base, hrefs, markup, inherited, fields, helper):
    def parse(form):
        response = make_response(
            f"{markup}<a rel=noreferrer href=b/></a>{anchors(hrefs)}", base, **copy.deepcopy(inherited)
        )
        links = getattr(response, helper)("a", **fields)
        yield response.follow("/before")
        yield form(links)
        response.request.cb_kwargs.setdefault("n", []).append(1)
        yield form(links)
        yield response.follow("/after")

    assert collected(lambda: parse(lambda links: links)) == collected(lambda: parse(list))


ELEMENTS = [
    *(
        "<a href=a>",
        "<a href=b rel=nofollow>",
        "<a href=c rel=noreferrer>",
        "<a href=d referrerpolicy=origin>",
    ),
    *("<a>", "<a href>", "<area href=e>", "<iframe src=f></iframe>", "<frameset><frame src=g>", "<template>"),
    *("<svg><a xlink:href=h>", "<svg><a href=i>", "<table>", "<meta name=referrer content=never>"),
    "<meta http-equiv=refresh content='0;j'>",
]


@given(st.lists(st.sampled_from(ELEMENTS), max_size=3), HREFS, st.sampled_from(["", "same-origin"]))
def test_a_page_of_plain_anchors_gives_what_the_full_search_gives(elements, hrefs, policy):
    def parse():
        markup = "".join(elements) + anchors(hrefs)
        return make_response(markup, response_headers={"Referrer-Policy": policy}).follow_links()

    quick = collected(parse)
    with mock.patch("bombyx.html.links.plain_hrefs", return_value=None):
        assert quick == collected(parse)


def nested(depth):
    return [nested(depth - 1)] if depth else 1


VALUES = st.sampled_from(
    [1, "a\nb", "\ud800", "[{" * 60, float("nan"), {1}, Request, *map(nested, (99, 100))]
)


@given(st.lists(st.dictionaries(st.sampled_from(["a", "b", 1, None]), VALUES, max_size=2), max_size=4))
def test_a_list_of_items_gives_what_its_items_give(items):
    assert collected(lambda: [{}, items, {}]) == collected(lambda: iter([{}, *items, {}]))


@given(BASES, HREFS)
def test_the_keys_of_a_batch_are_the_canonical_urls(base, hrefs):
    found = [url for href in hrefs if (url := urls.usable(urls.join(base, href) or ""))]
    assert (urls.canonical_if_other(found) or found) == [urls.canonical(url) for url in found]


@given(st.lists(st.sampled_from(["/a", "/b", "/c#x", "/d?e"]), min_size=3, max_size=5), FIELDS, FIELDS)
def test_the_requests_of_a_list_are_those_that_follow_makes_in_full(hrefs, inherited, fields):
    response = make_response(anchors(hrefs), **inherited)
    in_full = [response.follow(href.partition("#")[0], meta={}, **fields) for href in hrefs]
    assert list(response.follow_css("a", **fields)) == in_full


@given(BASES, FIELDS, FIELDS, st.sampled_from(["", "no-referrer"]))
def test_an_ordinary_link_has_the_recipe_of_a_request_made_in_full(base, inherited, fields, policy):
    response = make_response("", base, response_headers={"Referrer-Policy": policy}, **inherited)
    link, codec = response.follow("a", **fields), Codec(Spider(), allow_live=True)
    assert codec.recipe(link) == codec.recipe(link.replace())


@settings(max_examples=300)
@given(
    st.lists(st.sampled_from([*PIECES, "/d", "/d", ".", "%2e", "\n", "@"]), max_size=5).map("".join), HREFS
)
def test_a_folder_read_from_the_text_resolves_links_as_its_page_does(path, hrefs):
    base = f"http://a.test{path}"
    if urls.normalize(base):
        for href in ["x", "../x", "/x", *(f"x/{href}" for href in hrefs)]:
            assert urls.join(_folder_of(base), href) == urls.join(base, href)
