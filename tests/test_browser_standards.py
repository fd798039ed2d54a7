"""A rendered page sends, gets and shows what it would in a browser of its own."""

import json
from pathlib import Path

import pytest
from helpers import Doing, Titles, collect, need_module, titles
from rendering import chromium, javascript, scripted  # noqa: F401
from server import Raw, Reply, page, redirect

from bombyx import Render, Request, UserAgentMiddleware

LOCAL = ["127.0.0.1", "127.0.0.2"]


def shown(site, render=True, **settings):
    report, found = titles(Titles(Request(site.url, render=render), allowed_domains=LOCAL), **settings)
    assert (report.ok, report.unreadable) == (True, {})
    return found[0]


async def nothing(page):
    pass


@pytest.fixture(params=["plain", "driven"])
def render(request):
    if request.param == "driven":
        need_module("playwright")
    return Render(actions=nothing if request.param == "driven" else None)


def test_under_impersonate_each_request_has_the_headers_of_its_kind(serve):
    allowed = {"Access-Control-Allow-Origin": "*", "Access-Control-Allow-Methods": "*"}
    other = serve({"*": Reply(headers=allowed)}, host="127.0.0.2")
    markup = (
        "<link rel=stylesheet href=/css><script src=/js></script><script type=module src=/module></script>"
    )
    script = f"""fetch("/api", {{referrerPolicy: "no-referrer"}}); fetch("{other.url}/opaque", {{mode: "no-cors"}});
        fetch("{other.url}/cors", {{method: "PUT"}}); new Worker("/worker")"""
    site = serve({"/": scripted(script, f"{markup}<iframe src=/frame></iframe>"), "*": javascript("")})
    shown(site, impersonate="chrome", headers={"Authorization": "key"})
    names = (
        "sec-fetch-site",
        "sec-fetch-mode",
        "sec-fetch-dest",
        "sec-fetch-user",
        "upgrade-insecure-requests",
    )
    sent = {
        f"{hit.method} {hit.path}": " ".join(filter(None, map(hit.headers.get, (*names, "authorization"))))
        for hit in site.hits + other.hits
    }
    assert sent == {
        "GET /": "none navigate document ?1 1 key",
        "GET /css": "same-origin no-cors style key",
        "GET /js": "same-origin no-cors script key",
        "GET /module": "same-origin cors script key",
        "GET /frame": "same-origin navigate iframe 1 key",
        "GET /api": "same-origin cors empty key",
        "GET /worker": "same-origin same-origin worker key",
        "GET /opaque": "cross-site no-cors empty",
        "OPTIONS /cors": "cross-site cors empty",
        "PUT /cors": "cross-site cors empty",
    }
    assert (site.hit("/api").headers["accept"], site.hit("/css").headers["accept"]) == (
        "*/*",
        "text/css,*/*;q=0.1",
    )


def test_headers_pass_both_ways_byte_for_byte(serve, render):
    # The test's server reads and writes Latin-1, as scripts do.
    sent = {
        "host-id": "1",
        "hostname": "h",
        "user-agent-type": "u",
        "latin": "Zoë ÿ",
        "utf8": "Ã©",
        "empty": "",
    }
    script = f"""(async () => {{
        const answer = await fetch("/api?icon=/favicon.ico", {{headers: {json.dumps(sent)}}});
        const head = await fetch("/head", {{method: "HEAD"}});
        show([answer.statusText, ...["latin", "utf8", "content-length"].map(name => answer.headers.get(name)),
              head.headers.get("content-length")])
    }})()"""
    api = Reply("abc", 201, {"Latin": "é", "UTF8": "Ã©", "Set-Cookie": "who=Zoë"})
    head = Raw(b"HTTP/1.1 200 OK\r\nContent-Length: 77\r\n\r\n")
    site = serve({"/": scripted(script), "/api": api, "/head": head})
    assert shown(site, render) == "Created,é,Ã©,3,77"
    assert {name: site.hit("/api").headers.get(name) for name in sent} == sent
    assert site.hit("/head").headers["cookie"] == "who=Zoë"


def test_an_image_that_is_waited_for_loads_without_a_request(serve):
    script = """const waits = [
        done => Object.assign(new Image, {onload: done, onerror: done, src: "/a.png"}),
        done => { const image = new Image; image.src = "/b.png"; image.addEventListener("load", done) },
        done => { const image = document.createElement("img"); image.onload = done;
                  setTimeout(() => image.setAttribute("src", "/c"), 50) },
        done => window.inline = done,
        done => Object.assign(new Image, {src: "/d.png"}).decode().then(() => done({type: "decoded"})),
    ];
    Promise.all(waits.map(wait => new Promise(wait))).then(events => show(events.map(event => event.type)))"""
    site = serve({"/": scripted(script, "<img src=/e.png onload=inline(event) onerror=show('placeholder')>")})
    assert (shown(site), site.targets) == ("load,load,load,load,decoded", ["/"])


def test_a_shared_worker_s_requests_go_through_the_crawl(serve, render):
    private = serve({"*": ""}, host="127.0.0.3")
    worker = f"""onconnect = async ({{ports}}) => {{
        const get = url => fetch(url).then(answer => answer.text(), () => "refused");
        ports[0].postMessage([await get("rows"), await get("/no"), await get("{private.url}/"),
                              navigator.userAgent]) }}"""
    routes = {"/app/shared.js": javascript(worker), "/app/rows": Reply("3 rows", wait=0.2)}
    script = (
        'document.cookie = "a=1"; new SharedWorker("/app/shared.js").port.onmessage = ({data}) => show(data)'
    )
    site = serve({"/": scripted(script), "/robots.txt": "User-agent: *\nDisallow: /no", **routes})
    settings = {"headers": {"Authorization": "key"}, "user_agent": "mine/1"}
    report, found = titles(Titles(Request(site.url, render=render)), **settings)
    assert (found, report.unreadable, private.connections) == (
        ["3 rows,refused,refused,mine/1"],
        {"page_resource": 2},
        0,
    )
    assert [site.hit("/app/rows").headers[name] for name in ("cookie", "authorization")] == ["a=1", "key"]


def test_what_is_fetched_for_a_later_page_cannot_fail_this_one(serve):
    rules = '<script type=speculationrules>{"prefetch": [{"urls": ["/b"]}], "prerender": [{"urls": ["/c"]}]}</script>'
    markup = (
        f"<link rel=prefetch href=/a><link rel=prefetch as=script href=/a.js><link rel=icon href=/i>{rules}"
    )
    site = serve({"/": scripted("setTimeout(show, 200, 'whole')", markup), "*": Reply("", 503)})
    assert (shown(site), site.targets) == ("whole", ["/"])


def test_nor_can_what_a_router_fetches_ahead_of_a_click(serve):
    script = """const marks = [{"Next-Router-Prefetch": 1}, {purpose: "prefetch"}, {"X-Sec-Purpose": "prefetch"}];
        Promise.allSettled(marks.map((headers, n) => fetch(`/${n}`, {headers}))).then(() => show("whole"))"""
    site = serve({"/": scripted(script), "*": Reply("", 500)})
    report, found = titles(Titles(Request(site.url, render=True)), retries=0)
    assert (report.ok, found, report.unreadable) == (True, ["whole"], {"page_resource": 3})


@pytest.mark.parametrize(
    "settings",
    [{}, {"impersonate": "chrome"}, {"middlewares": [UserAgentMiddleware(["a/1", "b/2"])]}],
    ids=["default", "impersonate", "rotated"],
)
def test_a_page_reads_the_agent_that_its_site_is_sent(serve, settings):
    script = """const brands = navigator.userAgentData.brands.map(each => `"${each.brand}";v="${each.version}"`);
        fetch("/api", {method: "POST", body: `${navigator.userAgent}|${brands.join(", ")}`})"""
    site = serve({"*": scripted(script)})
    collect(Titles(*(Request(f"{site.url}/{n}", render=True) for n in range(2))), browser_tabs=1, **settings)
    sent = [f"{hit.headers['user-agent']}|{hit.headers.get('sec-ch-ua', '')}" for hit in site.hits]
    assert sorted([hit.body.decode() for hit in site.hits if hit.body] * 2) == sorted(sent)
    assert len(sent) == 4


@pytest.mark.parametrize("shadow", ["", "$('div').attachShadow({mode: 'open'})"], ids=["plain", "shadow"])
def test_controls_have_the_values_that_they_show(serve, shadow):
    markup = """<form method=post><select name=s><option selected>S<option>M</select><input name=i value=old>
        <input type=checkbox name=on><input type=checkbox name=off checked><input type=radio name=r value=1 checked>
        <input type=radio name=r value=2><textarea name=t>old</textarea><input type=password name=p></form>
        <noscript><img src="/a?b&amp;c"></noscript><div></div>"""
    script = f"""const form = $("form"); {shadow};
        form.s.value = "M"; form.i.value = '"new"'; form.on.checked = true; form.off.checked = false;
        form.r.value = "2"; form.t.value = "<b>\\n2"; form.p.value = "hunter" + 2"""

    def parse(_, response):
        assert (
            "hunter2" not in response.text and '<noscript><img src="/a?b&amp;c"></noscript>' in response.text
        )
        return [
            response.text_from("option:checked"),
            response.select_attrs("[name=i]", "value")[0],
            response.submit().data.decode(),
        ]

    _, items = collect(Doing(parse, Request(serve({"/": scripted(script, markup)}).url, render=True)))
    assert items == ["M", '"new"', "s=M&i=%22new%22&on=on&r=2&t=%3Cb%3E%0D%0A2&p="]


GRID = """const box = $("#box"), range = (from, to) => Array.from({length: to - from}, (_, n) => from + n);
    (box.onscroll = () => {
        const first = Math.min(Math.floor(box.scrollLeft / 100), 24), top = Math.floor(box.scrollTop / 40);
        $("#rows").innerHTML = range(top, Math.min(top + 6, 12)).map(row =>
            `<div class=row style="position: absolute; top: ${row * 40}px; height: 40px; width: 3000px">` +
            range(first, first + 6).map((column, n) => `<span style="position: absolute; width: 100px; height: 40px;
                left: ${%s}px">${column == 9 ? "" : `${row}.${column}`}</span>`).join("") + "</div>").join("");
    })()"""
BOX = """<div id=box style="width: 500px; height: 200px; overflow: auto">
    <div id=rows style="position: relative; width: 3000px; height: 480px"></div></div>"""


def cells(_, response):
    return [{"cells": [cell.text for cell in row.select("span")]} for row in response.select(".row")]


def test_a_grid_that_keeps_only_the_columns_in_view_gives_them_all(serve):
    site = serve({"/": scripted(GRID % "column * 100", BOX)})
    report, items = collect(Doing(cells, Request(site.url, render=Render(scroll=True))))
    assert items == [
        {"cells": [f"{row}.{column}" * (column != 9) for column in range(30)]} for row in range(12)
    ]
    assert "columns" not in str(report.hints)


def test_columns_that_cannot_be_put_together_are_said_to_be_missing(serve):
    site = serve({"/": scripted(GRID % "box.scrollLeft + n * 83", BOX)})
    report, items = collect(Doing(cells, Request(site.url, render=Render(scroll=True))))
    assert {len(item["cells"]) for item in items} == {6}
    assert "keeps only the columns in view" in str(report.hints)


EXPORTS = {
    "blob": """<button onclick="Object.assign(document.createElement('a'), {download: 'rows.csv',
        href: window.URL.createObjectURL(new Blob([new Uint8Array([97, 44, 255])]))}).click()">""",
    "link": "<a href=/file>x</a>",
    "download": "<a href=/rows.csv download>x</a>",
    "by type": "<a href=/rows.csv>x</a>",
    "new tab": "<a href=/moved target=_blank>x</a>",
    "form": "<form method=post action=/moved><button></button></form>",
    "other host": "<a href=/away>x</a>",
}


class Exporter(Titles):
    async def export(self, page):
        for number in range(len(EXPORTS)):
            async with page.expect_download() as started:
                await page.click(f"#n{number} :is(a, button)")
            download = await started.value
            await download.save_as(f"files/{number}-{download.suggested_filename}")

    def parse(self, response):
        return {"title": response.text_from("h1"), "url": response.url}


def test_a_download_that_a_page_starts_is_saved_from_actions(serve):
    need_module("playwright")
    file = Reply(b"a,\xff", headers={"Content-Disposition": "attachment; filename=rows.csv"})
    other = serve({"/file": file}, host="127.0.0.2")
    markup = "".join(f"<div id=n{number}>{each}</div>" for number, each in enumerate(EXPORTS.values()))
    routes = {"/file": file, "/moved": redirect("/file", 303), "/away": redirect(f"{other.url}/file")}
    routes["/rows.csv"] = Reply(file.body, headers={"Content-Type": "text/csv"})
    site = serve({"/": Reply(page("report") + markup, headers={"Set-Cookie": "sid=1"}), **routes})
    spider = Exporter(allowed_domains=LOCAL)
    spider.starts = [Request(site.url, render=Render(actions=spider.export))]
    report, items = collect(spider, retries=0)
    assert (report.failures, report.unreadable, items) == (
        [],
        {},
        [{"title": "report", "url": f"{site.url}/"}],
    )
    assert "still loading" not in str(report.hints)
    saved = {path.name: path.read_bytes() for path in Path("files").iterdir()}
    assert saved == {f"{number}-rows.csv": file.body for number in range(len(EXPORTS))}
    assert {hit.headers["cookie"] for hit in site.hits[1:]} == {"sid=1"}
