"""A rendered page that is known to lack rows is a failure."""

import pytest
from helpers import Titles, collect, reasons
from rendering import BUTTON, MORE, PAGER, chromium, scripted  # noqa: F401
from server import Reply

from bombyx import Render, Request


class Rows(Titles):
    def parse(self, response):
        return [{"row": text} for text in response.select_texts(".row")]


@pytest.mark.parametrize(
    "page",
    [
        scripted("add(5); $('button').onclick = () => document.body.innerHTML = rows(5, 4)", BUTTON),
        "".join(f"<p class=row>row {n}</p>" for n in range(5))
        + "<form action=/row><button>on</button></form>",
    ],
    ids=["by a script", "by a new page"],
)
def test_more_on_a_pager_fails_the_page_and_names_next(serve, page):
    site = serve({"/": page, "/row": "<p class=row>0"})
    report, items = collect(Rows(Request(site.url + "/", render=Render(more="button"))))
    (failure,) = report.failures
    assert (report.ok, items, failure.reason) == (False, [], "rows_replaced")
    assert "use next=" in failure.message


LISTS = {
    "more": (MORE % ("if (!await load()) return SORRY", "$('button').remove()"), Render(more="button")),
    "next": (
        PAGER % "if (!await load()) return SORRY; $('button').disabled = (at += 2) == 6",
        Render(next="button"),
    ),
    "scroll": (
        """add(2); new IntersectionObserver(async ([seen]) => seen.isIntersecting
            && $("#list").children.length < 8 && await load() && add(2)).observe($("button"))""",
        Render(scroll=True),
    ),
}


def list_from(site, how, method="GET", sorry="null"):
    """Crawl a list of 8 rows, of which the last 6 need three calls to /rows."""
    load = f"""let calls = 0; const load = async () => {{
        await fetch("/who-am-i");
        return fetch(`/rows/${{++calls}}`, {{method: "{method}"}}).then(answer => answer.ok, () => false) }};"""
    script, render = LISTS[how]
    page = scripted(load + script.replace("SORRY", sorry), "<style>.row {height: 600px}</style>" + BUTTON)
    site.routes |= {"/": page, "/who-am-i": Reply("", 401)}
    return collect(Rows(Request(site.url + "/", render=render)), retries=0)


@pytest.mark.parametrize("how", LISTS)
@pytest.mark.parametrize("calls", [1, 3], ids=["ended by a 404", "ended by the page"])
def test_a_call_that_is_always_refused_does_not_fail_a_list(serve, how, calls):
    report, items = list_from(serve({f"/rows/{n + 1}": "ok" for n in range(calls)}), how)
    assert (report.ok, len(items)) == (True, 2 + 2 * calls)


@pytest.mark.parametrize(
    ("how", "status", "method", "sorry"),
    [
        ("more", 403, "GET", "null"),
        ("more", 500, "POST", "$('button').remove()"),
        ("next", 401, "GET", "show('Please log in')"),
        ("scroll", 403, "GET", "null"),
    ],
)
def test_a_list_whose_later_rows_are_refused_fails_its_page(serve, how, status, method, sorry):
    site = serve({"/rows/1": "ok", "/rows/2": Reply("", status), "/rows/3": "ok"})
    report, items = list_from(site, how, method, sorry)
    assert (report.ok, items, reasons(report)) == (False, [], [f"http_{status}"])
    assert f"{site.url}/rows/2" in report.failures[0].message


def test_a_first_click_that_is_refused_fails_its_page(serve):
    report, _ = list_from(serve({"/rows/1": Reply("", 403)}), "more")
    assert not report.ok
    assert "rows may be missing" in report.failures[0].message


NAMES = ["ash", "beech", "cedar", "elm", "fir", "larch"]


def application(serve, is_shut, other_call="/who-am-i"):
    """Each page is empty until it has asked the API for its row."""

    def route(hit):
        if hit.path.startswith("/tree/"):
            return scripted(
                f"fetch('{other_call}');"
                """fetch(`/api${location.pathname}.json`).then(async answer =>
                    answer.ok ? document.body.innerHTML = `<p class=row>${await answer.text()}` : show("Log in"))"""
            )
        return hit.path if hit.path.startswith("/api/") and not is_shut(hit) else Reply("", 401)

    site = serve({"/robots.txt": "", "/config": {}, "*": route})
    return site, [Request(f"{site.url}/tree/{name}", render=True) for name in NAMES]


@pytest.mark.parametrize(("workers", "other_call"), [(1, "/config"), (2, "/who-am-i")])
def test_pages_fail_while_their_api_refuses_and_come_whole_once_it_serves_again(serve, workers, other_call):
    shut = set(NAMES[2:])
    _, starts = application(serve, lambda hit: any(name in hit.path for name in shut), other_call)
    settings = {"job": "job", "concurrency": 1, "workers": workers, "retry_failed": True, "retries": 0}
    report, items = collect(Rows(*starts), **settings)
    assert (report.ok, len(items), reasons(report)) == (False, 2, ["http_401"] * 4)
    assert "/api/tree/" in report.failures[0].message
    assert not collect(Rows(*starts), **settings)[0].ok
    shut.clear()
    report, rest = collect(Rows(*starts), **settings)
    assert report.ok
    assert sorted(item["row"] for item in items + rest) == [f"/api/tree/{name}.json" for name in NAMES]


def test_an_api_that_refuses_from_the_first_page_on_is_not_ok(serve):
    report, items = collect(Rows(*application(serve, lambda hit: True)[1]))
    assert (report.ok, items, reasons(report)) == (False, [], ["http_401"] * len(NAMES))
    report, _ = collect(Rows(*application(serve, lambda hit: True, "/config")[1]), min_items=None)
    assert "no items" in report.problems[0]


def test_a_call_that_pages_with_rows_do_without_does_not_fail_one_that_has_none(serve):
    site = serve(
        {f"/{name}": scripted("fetch('/who-am-i')", "<p class=row>1" * (name != "elm")) for name in NAMES}
    )
    site.routes["/who-am-i"] = Reply("", 401)
    report, items = collect(Rows(*(Request(f"{site.url}/{name}", render=True) for name in NAMES)))
    assert (report.ok, len(items)) == (True, len(NAMES) - 1)


def test_logged_out_has_the_first_word_on_a_page_whose_api_refuses(serve):
    logins = []
    _, starts = application(serve, lambda hit: "elm" in hit.path and len(logins) < 2)

    class Member(Rows):
        async def login(self, session):
            logins.append(session)

        def logged_out(self, response):
            return response.text_from("h1") == "Log in"

    report, items = collect(Member(*starts), concurrency=1)
    assert (report.ok, len(items), len(logins)) == (True, 6, 2)
