"""The browser as part of a crawl: its rules, its sessions, its actions and its failures."""

import os
import signal
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from helpers import Doing, Titles, collect, need_module, reasons, titles
from rendering import InTurn, Talk, TalkingSite, browsers, chromium, descendants, javascript, scripted  # noqa: F401
from server import Raw, Reply, in_turn, page, redirect

from bombyx import Render, Request, SpiderError, run_spider

LOCAL = ["127.0.0.1", "127.0.0.2", "localhost"]


def seen(spider, **settings):
    report, items = collect(spider, **settings)
    assert not report.failures
    return [item["title"] for item in items]


class Captures(Titles):
    def parse(self, response):
        captured = [answer.json() for answer in response.captured]
        yield {"title": response.text_from("h1"), "url": response.url, "captured": captured}
        if response.request.render:
            yield response.follow("/plain", render=False)


def test_a_rendered_page_shares_cookies_and_captures_api_answers(serve, mode):
    script = """document.cookie = "js=2"; const seen = document.cookie; document.cookie = "old=; max-age=0";
        localStorage.a = 1; fetch("/api").then(answer => answer.json()).then(({word}) => show(seen + " " + word))"""
    site = serve({"/": redirect("/app", Set_Cookie="old=1"), "/app": scripted(script), "/plain": ""})
    site.routes["/api"] = redirect("/moved", Set_Cookie="api=3")
    site.routes["/moved"] = {"word": "é"}
    _, items = collect(Captures(Request(site.url, render=Render(wait_for="h1", capture="/api$"))), **mode)
    assert items[0] == {"title": "old=1; js=2 é", "url": f"{site.url}/app", "captured": [{"word": "é"}]}
    assert site.hit("/moved").headers["cookie"] == "js=2; api=3"
    assert sorted(site.hit("/plain").headers["cookie"].split("; ")) == ["api=3", "js=2"]


def test_scope_and_robots_rules_hold_inside_the_browser(serve):
    private = serve({"*": ""}, host="127.0.0.2")
    asks = f"""new WebSocket("ws://127.0.0.2:{private.port}/"); new WebSocket("/no"); open("{private.url}/");
        new Worker(URL.createObjectURL(new Blob(['new WebSocket("ws://127.0.0.2:{private.port}/")'])));
        Promise.allSettled([fetch("{private.url}/"), fetch("/no")]).then(() => show("tried"))"""
    routes = {"/": scripted(asks), "/leaves": scripted(f'location = "{private.url}/"')}
    site = serve(routes | {"/robots.txt": "User-agent: *\nDisallow: /no"})
    report, found = titles(Titles(*(Request(site.url + path, render=True) for path in routes)))
    assert (found, reasons(report)) == (["tried"], ["private_address"])
    assert report.unreadable == {"page_resource": 4}
    assert (private.connections, sorted(site.targets)) == (0, ["/", "/leaves"])


def test_cors_same_site_and_http_only_hold(serve):
    cookies = [
        "secret=1; HttpOnly; SameSite=Lax",
        "strict=2; SameSite=Strict",
        "open=3; SameSite=None; Secure",
    ]
    a, b = serve(), serve(host="127.0.0.2")

    def api(hit):
        allowed = {"Access-Control-Allow-Origin": a.url, "Access-Control-Allow-Credentials": "true"}
        return Reply(hit.headers.get("cookie", "none"), headers=allowed if hit.path == "/shared" else {})

    b.routes = {
        "/login": Reply(page("in"), headers=[("Set-Cookie", cookie) for cookie in cookies]),
        "/own": scripted("show(document.cookie)"),
        "/echo": lambda hit: page(hit.headers["cookie"]),
        "*": api,
    }
    a.routes = {
        "/": scripted(f"""const get = (path, credentials) =>
                fetch("{b.url}" + path, {{credentials}}).then(answer => answer.text(), () => "blocked");
            Promise.all([get("/private", "include"), get("/shared", "include"), get("/shared?2", "omit")])
                .then(show)"""),
        "/away": scripted(f'location = "{b.url}/echo"'),
    }
    steps = [
        Request(f"{b.url}/login"),
        *(Request(url, render=True) for url in (a.url, f"{a.url}/away", f"{b.url}/own")),
    ]
    found = seen(InTurn(*steps, allowed_domains=LOCAL), headers={"Authorization": "Bearer key"})
    assert found[1:] == ["blocked,open=3,none", "secret=1; open=3", "strict=2; open=3"]
    assert {hit.path for hit in b.hits if "authorization" in hit.headers} == {"/login", "/own"}


def test_the_headers_of_a_login_go_only_with_calls_from_its_own_site_to_its_own_site(serve):
    site, other = serve(), serve(host="127.0.0.2")
    calls = (
        f"""for (const url of ["{site.url}", "{other.url}"]) fetch(`${{url}}/from${{location.pathname}}`)"""
    )
    site.routes = {"/page": scripted(calls, f"<iframe src={other.url}/advert></iframe>"), "*": "ok"}
    other.routes = {"/advert": scripted(calls), "*": "ok"}

    class Bearer(Titles):
        def login(self, session):
            return {"Authorization": "Bearer key"}

    assert collect(Bearer(Request(f"{site.url}/page", render=True), allowed_domains=LOCAL))[0].ok
    assert {hit.path: hit.headers.get("authorization") for hit in site.hits} == {
        "/page": "Bearer key",
        "/from/page": "Bearer key",
        "/from/advert": None,
    }
    assert [hit.headers.get("authorization") for hit in other.hits] == [None] * 3


def test_another_sites_iframe_is_read_and_bodies_and_preflights_pass_whole(serve):
    allowed = {"Access-Control-Allow-Origin": "*", "Access-Control-Allow-Headers": "x-key"}
    table = "<table><tr><td>é</td></tr></table><iframe srcdoc='<p>inner'></iframe><iframe></iframe>"
    other = serve({"/table": table, "/api": Reply("", headers=allowed)}, host="127.0.0.2")
    script = f"""const URL = "{other.url}/api", form = new FormData;
        form.append("file", new Blob(["silk"]));
        fetch("/form", {{method: "POST", body: form}});
        fetch(URL, {{method: "POST", headers: {{"x-key": 1}}, body: new Uint8Array(300000).fill(255)}})"""
    site = serve({"/": scripted(script, f"<iframe src={other.url}/table></iframe>"), "/form": ""})

    def parse(_, response):
        return [{"url": each.url, "text": each.text_from("body")} for each in response.frames]

    report, items = collect(
        Doing(parse, Request(site.url, render=Render(wait_for="td")), allowed_domains=LOCAL)
    )
    assert items == [{"url": f"{other.url}/table", "text": "é"}, {"url": f"{site.url}/", "text": "inner"}]
    sent = [(hit.method, hit.body) for hit in other.hits if hit.path == "/api"]
    assert sent == [("OPTIONS", b""), ("POST", b"\xff" * 300000)]
    assert b"\r\n\r\nsilk\r\n" in site.hit("/form").body and not report.unreadable


def test_a_websocket_has_the_sessions_cookies_and_carries_text_and_bytes():
    script = """const socket = new WebSocket("/talk", ["chat"]), heard = [];
        socket.binaryType = "arraybuffer";
        socket.onopen = () => { socket.send("é"); socket.send(new Uint8Array([0, 255])) };
        socket.addEventListener("message", ({data}) => {
            heard.push(typeof data == "string" ? data : new Uint8Array(data));
            if (heard.length == 2) socket.close() });
        socket.onclose = ({code}) => show([socket.protocol, ...heard, code])"""
    routes = {
        "/": Reply(scripted(script), headers={"Set-Cookie": "id=1; HttpOnly"}),
        "/talk": lambda hit: Talk(hit, lambda message: [message]),
    }
    with closing(TalkingSite(routes)) as site:
        assert seen(Titles(Request(site.url, render=True))) == ["chat,é,0,255,1000"]
    assert [site.hit("/talk").headers[name] for name in ("cookie", "origin")] == ["id=1", site.url]


def test_the_proxy_carries_over_and_a_script_may_navigate(serve):
    origin = serve()
    proxy = serve(
        {f"{origin.url}/": scripted('location = "/next"'), f"{origin.url}/next": scripted('show("there")')}
    )
    _, items = collect(Captures(Request(origin.url, render=True).with_proxy(proxy.url)))
    assert (items[0]["title"], items[0]["url"], origin.connections) == ("there", f"{origin.url}/next", 0)


class Labelled(Titles):
    def landed(self, response, label):
        kept = response.meta["kept"] and response.request.render is not None
        yield {"title": f"{label} {response.text_from('h1')} {response.url.split('/', 3)[3]} {kept}"}


def test_a_request_outlives_navigations_and_keeps_its_route(serve):
    reloads = "if (sessionStorage.again) show('reloaded'); else sessionStorage.again = 1, location.reload()"
    tidies = "show(location.search); history.replaceState(null, '', '/item')"
    routes = {
        "/reloads": scripted(reloads),
        "/item": scripted(tidies),
        "/moves": scripted("location = '/there'"),
    }
    site = serve(
        routes | {"/there": page("moved"), "/old": redirect("/app"), "/app": scripted("show(location.hash)")}
    )
    paths = ["/reloads", "/moves", "/old#/a", "/app#/b", "/app#/c", "/item?1", "/item?2"]
    spider = Labelled()
    fields = {"render": True, "callback": spider.landed, "meta": {"kept": True}}
    spider.starts = [
        Request(site.url + path, cb_kwargs={"label": n}, **fields) for n, path in enumerate(paths)
    ]
    assert titles(spider, browser_tabs=1)[1] == [
        "0 reloaded reloads True",
        "1 moved there True",
        "2 #/a app#/a True",
        "3 #/b app#/b True",
        "4 #/c app#/c True",
        "5 ?1 item True",
        "6 ?2 item True",
    ]


LEAVES = """localStorage.token = "t\\ud800"; localStorage.removeItem("old"); document.cookie = "id=1";
    sessionStorage.a = name = window.mark = "left"; history.pushState(null, "", "/pushed");
    onpagehide = () => sessionStorage.b = "late"; indexedDB.open("db").onsuccess = () => show("set")"""
FINDS = """indexedDB.databases().then(found => show([escape(localStorage.token), localStorage.old, document.cookie,
    sessionStorage.length, name, window.mark, found.length, history.length < 3]))"""


def test_only_a_sessions_cookies_and_local_storage_reach_its_next_page_and_they_outlast_a_resume(serve):
    site = serve(
        {"/old": scripted("localStorage.old = 1"), "/leaves": scripted(LEAVES), "/finds": scripted(FINDS)}
    )
    other = serve({"/": scripted(f'location = "{site.url}/finds"')})
    steps = [("/old", "a"), ("/leaves", "a"), ("/finds", "a"), ("/finds", "b")]
    requests = [Request(site.url + path, session=session, render=True) for path, session in steps]
    spider = InTurn(*requests, Request(other.url, session="a", render=True), allowed_domains=LOCAL)
    _, before = collect(spider, job="job", max_pages=4)
    _, after = collect(spider, job="job")
    kept, empty = "t%uD800,,id=1,0,,,0,true", "undefined,,,0,,,0,true"
    assert [item["title"] for item in before[2:]] == [kept, empty]
    assert after[-1]["title"].startswith("t%uD800,,id=1,0,")


def test_tabs_that_run_at_once_do_not_undo_each_others_storage(serve):
    writes = scripted("localStorage[location.pathname] = 1; fetch('/slow')")
    site = serve({"*": writes, "/slow": Reply("", wait=0.3), "/count": scripted("show(localStorage.length)")})
    done = []

    def parse(_, response):
        done.append(response.text_from("h1"))
        return Request(f"{site.url}/count", render=True) if len(done) == 3 else None

    run_spider(Doing(parse, *(Request(f"{site.url}/{n}", render=True) for n in range(3))))
    assert done[-1] == "3"


def test_a_cacheable_script_is_fetched_once_and_pages_replay_offline(serve, monkeypatch):
    monkeypatch.setattr("bombyx.browser.browser.PAGES_PER_TAB", 2)
    monkeypatch.setattr("bombyx.browser.browser.PAGES_PER_BROWSER", 5)
    markup = "<script src=/kept.js></script><script src=/fresh.js></script>"
    scripts = {"/kept.js": javascript("a = 1", Cache_Control="max-age=60"), "/fresh.js": javascript("b = 2")}
    site = serve(scripts | {"*": scripted("fetch('/api').then(() => show(a + b))", markup), "/api": ""})
    spider = Titles(*(Request(f"{site.url}/{n}", render=True) for n in range(6)))
    assert seen(spider, cache="cache", browser_tabs=2) == ["3"] * 6
    assert (site.targets.count("/kept.js"), site.targets.count("/fresh.js")) == (1, 6)
    site.log.clear()
    assert (seen(spider, cache="cache", offline=True, browser_tabs=1), site.log) == (["3"] * 6, [])


async def turn_pages(page):
    for _ in range(3):
        yield
        await page.click("button")


class Acting(Titles):
    def start_requests(self):
        yield Request(self.starts[0], render=Render(actions=turn_pages, capture="/api"))
        yield Request(self.starts[0], render=Render(actions=self.type_in, wait_for="h1.typed"))

    async def type_in(self, page):
        await page.fill("input", "silk")
        await page.press("input", "Enter")

    def parse(self, response):
        yield {"title": f"{response.text_from('h1')} {len(response.captured)}"}


PAGER = scripted(
    """let n = 0; $("button").onclick = () => fetch("/api").then(() => $("h1").textContent = ++n);
    $("input").onchange = () => setTimeout(() => $("h1").outerHTML = `<h1 class=typed>${$("input").value}`, 100)""",
    "<h1>0</h1><button>next</button><input>",
)


@pytest.mark.parametrize("workers", [0, 1])
def test_actions_drive_the_page_and_each_yield_is_a_take(serve, workers):
    need_module("playwright")
    site = serve({"/": PAGER, "/api": ""})
    report, found = titles(Acting(site.url), job="job", **({"workers": 2} if workers else {}))
    assert (found, report.pages) == (["0 0", "1 1", "2 1", "silk 0"], 2)


def test_takes_count_whole_or_not_at_all_and_a_fault_in_an_action_is_named(serve):
    need_module("playwright")
    site = serve({"/": PAGER, "/api": ""})

    async def breaks(page):
        yield
        raise ValueError("no such thing")

    async def hangs(page):
        await page.click("nav", timeout=200)

    starts = [Request(site.url, render=Render(actions=each)) for each in (breaks, hangs, lambda page: None)]
    report, found = titles(Titles(*starts), retries=0)
    messages = " ".join(failure.message for failure in report.failures)
    assert found == [] and len(report.failures) == 3
    assert "no such thing" in messages and "must be an async function" in messages
    assert "an action timed out" in messages and 'locator("nav")' in messages


def test_an_action_cannot_connect_by_itself(serve):
    need_module("playwright")
    site, other = serve({"/": "<h1>page"}), serve({"/": ""})

    async def asks(page):
        await page.request.get(other.url)

    report, _ = titles(Titles(Request(site.url, render=Render(actions=asks))), retries=0)
    assert (other.log, "self.fetch" in report.failures[0].message) == ([], True)


def test_fetch_refuses_a_page_of_several_takes_and_a_bad_selector_is_named(serve):
    pager = scripted("$('a').onclick = () => show('two')", "<a>next</a>")
    site = serve({"*": pager})

    async def parse(spider, response):
        await spider.fetch(Request(site.url, render=Render(next="a")))

    report, _ = collect(Doing(parse, site.url, Request(f"{site.url}/bad", render=Render(more="a["))))
    messages = sorted(failure.message for failure in report.failures)
    assert "Render's more is 'a['" in messages[0] and "taken 2 times" in messages[1]


@pytest.mark.parametrize(
    "fields", [{"if_needed": True}, {"more": True}, {"scroll": -1}, {"capture": "("}, {"actions": "a"}]
)
def test_a_senseless_render_is_refused_where_it_is_made(fields):
    with pytest.raises(SpiderError, match="Render"):
        Render(**fields)


def test_if_needed_starts_no_browser_where_the_plain_page_has_a_match(serve, monkeypatch):
    monkeypatch.setenv("BOMBYX_BROWSER", "no-such-browser")
    site = serve({"/": page("plain"), "/app": scripted("show('app')")})
    how = Render(wait_for="h1", if_needed=True)
    report, found = titles(InTurn(Request(site.url, render=how), Request(f"{site.url}/app", render=how)))
    assert (found, report.ok, report.pending) == (["plain"], False, 1)


def test_a_timeout_says_what_was_awaited_and_frees_its_tab(serve):
    waits = scripted("fetch('/never'); fetch('/no'); missing()")
    routes = {
        "/waits": waits,
        "/spins": scripted("for (;;);"),
        "/never": Raw(then="stall"),
        "*": scripted("show('done')"),
    }
    site = serve(routes | {"/robots.txt": "User-agent: *\nDisallow: /no"})
    stuck = [
        Request(site.url + path, render=Render(wait_for="nav"), timeout=2) for path in ("/spins", "/waits")
    ]
    report, found = titles(Titles(*stuck, Request(site.url, render=True)), browser_tabs=1, retries=0)
    assert (found, reasons(report)) == (["done"], ["timeout"] * 2)
    message = next(failure.message for failure in report.failures if failure.url.endswith("/waits"))
    for part in (
        "'nav'",
        f"an answer from {site.url}/never",
        f"could not load {site.url}/no",
        "missing is not defined",
    ):
        assert part in message


def test_a_list_with_no_end_fails_once_and_says_so(serve, monkeypatch):
    monkeypatch.setattr("bombyx.browser.clock._STEPS_IN_ALL", 0.1)
    site = serve({"/": scripted("$('a').onclick = () => add(1)", "<div id=list></div><a>more</a>")})
    report, _ = collect(Titles(Request(site.url, render=Render(more="a"), timeout=30)))
    assert not report.retries
    assert (
        "had not ended after" in report.failures[0].message and "clicking 'a'" in report.failures[0].message
    )


def test_an_api_that_keeps_failing_fails_the_page(serve):
    site = serve(
        {"/": scripted("fetch('/api').finally(() => show('empty'))"), "/api": in_turn(Reply("", 500))}
    )
    report, found = titles(Titles(Request(site.url, render=True)), retries=0)
    assert (found, reasons(report)) == ([], ["http_500"])


@pytest.mark.parametrize("victim", ["browser", "renderer"])
def test_a_browser_that_dies_is_replaced_and_nothing_is_left_behind(serve, victim, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    def crash(hit):
        renderers = [pid for pid, command in descendants(os.getpid()) if "--type=renderer" in command]
        for pid in (browsers(os.getpid()) if victim == "browser" else renderers) if hit.nth == 1 else ():
            os.kill(pid, signal.SIGKILL)
        return page()

    site = serve({"/": scripted('fetch("/crash").then(() => show("back"))'), "/crash": crash})
    report, found = titles(Titles(Request(site.url, render=True)))
    assert (found, report.retries) == (["back"], 1)
    assert not browsers(os.getpid()) and not list(tmp_path.glob("bombyx-chromium-*"))


@pytest.mark.parametrize(("user", "setting", "is_off"), [(1000, "", False), (1000, "0", True), (0, "", True)])
def test_chromium_has_its_sandbox_or_the_crawl_says_why_not(
    serve, monkeypatch, caplog, user, setting, is_off
):
    stand_in = Path("browser").absolute()
    stand_in.write_text(
        f"#!{sys.executable}\nimport sys\nprint(sys.argv, file=open('argv', 'w'))\nsys.exit('No usable sandbox!')"
    )
    stand_in.chmod(0o755)
    monkeypatch.setenv("BOMBYX_BROWSER", str(stand_in))
    monkeypatch.setenv("BOMBYX_BROWSER_SANDBOX", setting)
    monkeypatch.setattr(os, "geteuid", lambda: user)
    report, _ = collect(Titles(Request(serve({"/": page()}).url, render=True)))
    assert ("--no-sandbox" in Path("argv").read_text(), report.pending) == (is_off, 1)
    assert "set BOMBYX_BROWSER_SANDBOX=0" in caplog.text
