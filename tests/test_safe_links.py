"""What `follow_links` takes and leaves out."""

import pytest
from helpers import Doing, Titles, collect
from server import page

from bombyx.testing import make_response, run_callback, run_offline

HOME = "http://a.test/"


def walker(*starts, **options):
    return Doing(lambda _, response: [{"url": response.url}, response.follow_links(**options)], *starts)


def followed(markup, *selector, url=HOME, **options):
    links = make_response(markup, url).follow_links(*selector, **options)
    return [request.url.removeprefix("http://a.test") for request in links]


def left_out(markup, **options):
    report = run_offline(walker(HOME, **options), {HOME: markup}).report
    return {reason: count for reason, count in report.skipped.items() if reason != "duplicate"}, report.hints


LOGOUTS = """
/logout /Logout/ /users/sign_out /Account/LogOff /logout.php?next=/ /admin/logout/ /customer-logout
/doku.php?id=start&do=logout&sectok=1a /wp-login.php?action=logout /ucp.php?mode=logout /?logout /a?logout=1
/index.php?title=Special:UserLogout&returnto=A /wiki/Special%3AUserLogout /index.php?route=account/logout
/index.php?r=site%2Flogout /blog/accounts/logout/ /logout;jsessionid=1 /logout/0a1b /j_spring_security_logout
"""
ACTIONS = """
/doku.php?id=a&rev=1&do=revert /a?sectok=1a /a?b=1&_wpnonce=1a /a?csrf_token=1 /a?csrfmiddlewaretoken=1
/a?sesskey=1 /index.php?title=A&action=delete /index.php?title=A&action=rollback /index.php?title=A&action=edit
/index.php?title=A&action=watch /index.php?token=1a%2B%5C /admin/auth/user/7/delete/ /admin/shop/tag/silk/delete/
/articles/7/delete /posts/my-first-post/delete /delete/7 /delete.php?id=7 /vote?id=7&how=up /cart/add/7
/shop/?add-to-cart=7 /cart.php?action=add&product_id=7 /orders/0b0e8f2c-1c7d-4a39-9d55-3c1f7a6b2e10/cancel
/list?delete=7 /index.php?task=article.delete
"""
PAGES = """
/how-to-delete-your-account /wiki/Logout /wiki/Delete /docs/guides/auth/signout /blog/outreach /catalog/outlet
/how-to-log-out /logout-best-practices /doku.php?id=logout /index.php?title=Logout /search?q=delete /tags/logout
/search?q=logout /login?next=/logout /story.php?sid=7 /docs/Web/Operators/delete /language/resources/destroy
/2024/05/delete /docs/git-revert /watch?v=7 /watch/7 /list?token=abc /list?pageToken=abc /a?csrf= /wiki/CSRF
/admin/auth/user/7/change/ /index.php?title=A&action=history /a?action=view /a?mode=editorial /a?do=address
/a?delete=0 /vote/2024 /editions/7 /7/editorial /docs/admin/users/delete /g?file=x.zip /v1.zip/notes
"""


@pytest.mark.parametrize(
    ("reason", "hrefs"), [("logout", LOGOUTS), ("action", ACTIONS)], ids=["logout", "action"]
)
def test_links_that_act_are_left_out_and_counted(reason, hrefs):
    markup = page("", *hrefs.split())
    assert followed(markup, nofollow=True) == []
    skipped, hints = left_out(markup)
    assert skipped == {reason: len(hrefs.split())}
    assert "follow_css" in hints[reason]
    assert len(make_response(markup).follow_css("a")) == len(hrefs.split())


def test_pages_that_only_sound_like_actions_are_followed():
    assert followed(page("", *PAGES.split())) == PAGES.split()


def test_a_hint_shows_no_token():
    _, hints = left_out(page("", "/a;jsessionid=SECRET?csrf=SECRET&b=1"))
    assert "http://a.test/a?csrf=***&b=1" in hints["action"]


def test_nofollow_links_are_left_out_unless_asked_for_or_linked_plainly():
    markup = '<a rel="ugc NoFollow" href=/a></a><a rel=nofollow href=/b><a href=/b#x></a><area rel=nofollow href=/c>'
    assert followed(markup) == followed(markup, "a") == ["/b"]
    assert followed(markup, nofollow=True) == ["/a", "/b", "/c"]
    skipped, hints = left_out(markup)
    assert skipped == {"nofollow": 2}
    assert "nofollow=True" in hints["nofollow"]


@pytest.mark.parametrize(
    "pages",
    [
        "/shop /shop?page={}",
        "/shop/ /shop/page/{}/",
        "/list/1 /list/{}",
        "/?c=7 /?c=7&paged={}",
        "/a.html /a-{}.html",
    ],
)
def test_a_pager_marked_nofollow_is_followed_and_links_that_act_or_sort_are_not(serve, pages):
    first, later = pages.split()
    targets = [first, *map(later.format, range(2, 6))]
    others = ["/cart/add/3", f"{first.partition('?')[0]}?sort=price", "/events/2031/05"]

    def route(hit):
        onward = targets[targets.index(hit.target) + 1 :][:1]
        return page(hit.target) + "".join(f"<a rel=nofollow href={href}>x</a>" for href in onward + others)

    site = serve({"*": route})
    report, _ = collect(Denying(site.url + first))
    assert (site.targets, report.skipped) == (targets, {"action": 5, "nofollow": 10})


def test_a_calendar_marked_nofollow_is_no_pager(serve):
    site = serve({"*": "<a rel=nofollow href=/2031/06/1>next</a><a rel=nofollow href=/2031/06>next</a>"})
    assert collect(Denying(f"{site.url}/2031/05", f"{site.url}/2031/06/2"))[0].pages == 2


def test_all_that_is_left_out_is_counted_by_reason(serve, mode):
    hrefs = [
        "/wiki/File:Silk.jpg",
        "http://other.test/",
        "mailto:a@a.test",
        "/logout",
        "/7/delete",
        "/no",
        "/yes",
    ]
    site = serve({"/": page("", *hrefs) + "<a rel=nofollow href=/n></a>", "/yes": ""})
    report, _ = collect(Denying(site.url), **mode)
    reasons = ["file", "other_host", "unusable_link", "logout", "action", "filtered", "nofollow"]
    assert (set(site.targets), report.skipped) == ({"/", "/yes"}, dict.fromkeys(reasons, 1))
    assert set(report.hints) == {"file", "logout", "action", "nofollow"}


class Denying(Titles):
    def parse(self, response):
        return list(response.follow_links(deny=iter(["/no$"])))


def test_a_guess_that_a_pattern_agrees_with_gets_no_hint():
    assert left_out(page("", "/logout", "/a.pdf"), allow="/guide/") == ({"logout": 1, "file": 1}, {})


def test_every_element_that_leads_to_a_page_is_followed():
    markup = """<div><map><area href=/area></map><svg><a xlink:href=/old /><a href=/svg /></svg><a name=x></a>
        <iframe src=/inner></iframe><iframe></iframe><iframe src=/pixel width=0></iframe>
        <iframe src=/pixel style="display: none"></iframe><link href=/style><img src=/picture></div>"""
    assert followed(markup) == followed(markup, "div") == ["/old", "/svg", "/area", "/inner"]
    assert followed("<frameset><frame src=/left><frame src=/right></frameset>") == ["/left", "/right"]
    assert followed("<nav><a href=/a></a></nav><a id=b href=/b></a><a href=/c></a>", "nav, #b") == [
        "/a",
        "/b",
    ]


def test_a_host_and_its_www_are_one_site():
    hrefs = [
        "http://www.shop.example/a",
        "https://shop.example/b",
        "http://blog.shop.example/",
        "//wwwshop.example/",
    ]
    for url in ("http://shop.example/", "http://www.shop.example/"):
        assert followed(page("", *hrefs), url=url) == hrefs[:2]


def test_links_and_bases_in_a_template_are_ignored():
    markup = """<template><base href=/no/><div><a href="{{url}}"></a></div></template><a href=a></a>
        <p><template shadowrootmode=open><a href=shown></a></template>"""
    answer = make_response(markup, HOME)
    assert followed(markup) == followed(markup, "body, head") == ["/a", "/shown"]
    assert [request.url for request in answer.follow_css("a")] == [f"{HOME}a", f"{HOME}shown"]
    assert len(answer.follow_css("template div a")) == 1


@pytest.mark.parametrize("helper", ["follow_css", "follow_links"])
def test_matches_with_no_link_are_named(helper):
    def hints(markup):
        spider = Doing(lambda _, response: getattr(response, helper)(".next"), HOME)
        return run_offline(spider, {HOME: markup}).report.hints

    assert "The matches of '.next' have no link" in hints("<button class=next>More</button>")["no_link"]
    assert hints("<a class='next disabled'>More</a>") == hints("<p>") == {}


HELPERS = {
    "follow": lambda response: [response.follow(href) for href in response.select_attrs("a", "href")],
    "follow_css": lambda response: response.follow_css("a"),
    "follow_links": lambda response: response.follow_links(same_host=False),
}


@pytest.mark.parametrize("follow", HELPERS.values(), ids=HELPERS)
def test_each_route_of_a_rendered_page_is_a_request(follow):
    answer = make_response(page("", "#/a", "#/b", "/app#!c"), f"{HOME}#/start", render=True)
    requests = run_callback(follow, answer).requests
    assert [request.url for request in requests] == [f"{HOME}#/a", f"{HOME}#/b", f"{HOME}app#!c"]


@pytest.mark.parametrize("follow", HELPERS.values(), ids=HELPERS)
def test_routes_on_a_page_that_was_not_rendered_suggest_rendering(follow):
    def report(*hrefs):
        return run_offline(Doing(lambda _, response: follow(response), HOME), {HOME: page("", *hrefs)}).report

    assert "render=True" in report("#/a", "#/b").hints["routes"]
    assert report("#top", "#!", "#/").hints == {}


def test_a_route_that_logs_out_is_left_out():
    assert followed(page("", "#/logout", "#/users/7/delete", "#/users/7"), render=True) == ["/#/users/7"]


def test_an_id_in_a_route_is_dropped_only_where_it_names_a_heading():
    links, options = page("", "#/a?id=silk", "#/b?id=wool"), {"url": f"{HOME}#/a", "render": True}
    assert followed(f"<h2 id=silk></h2>{links}", **options) == ["/#/a", "/#/b"]
    assert followed(links, **options) == ["/#/a?id=silk", "/#/b?id=wool"]
