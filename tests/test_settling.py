"""When a page is taken, and what is done to it first. One crawl renders every case, to spare start-ups."""

from helpers import Titles, collect
from rendering import BUTTON, LIST, MORE, PAGER, chromium, javascript, scripted  # noqa: F401
from server import Raw, Reply, redirect

from bombyx import Render, Request

TALL = "<style>.row {height: 100px; margin: 0}</style>"
ON_SIGHT = """add(10); new IntersectionObserver(async ([seen]) => {
    if (seen.isIntersecting && $("#list").children.length < 50) await fetch("/api"), add(10) }).observe($("#end"))"""
WINDOWED = """const draw = () => {
    const first = Math.floor($("#box").scrollTop / 50);
    %s }; $("#box").onscroll = draw; draw()"""
BOX = (
    "<style>.row {height: 50px; margin: 0}</style><div id=box style='height: 350px; overflow: auto'>%s</div>"
)
FAR_BUTTON = LIST + "<p style='height: 3000px'></p><button>on</button>"
ONLY_PEOPLE = ";addEventListener('click', event => event.isTrusted || event.stopPropagation(), true)"


def later(code):
    return scripted(code.replace("DONE", "add(1)"), LIST)


# Each has its page, its Render, and the number of rows that it holds, numbered from 0.
CASES = {
    "a timer": (later("setTimeout(() => DONE, 800)"), True, 1),
    "timers in a row": (
        later("setTimeout(() => setTimeout(() => setTimeout(() => DONE, 500), 700), 700)"),
        True,
        1,
    ),
    "an interval": (later("let n = 0; setInterval(() => ++n == 6 && DONE, 100)"), True, 1),
    "rows that trickle in for long": (
        later(
            "const id = setInterval(() => { DONE; if ($('#list').children.length == 14) clearInterval(id) }, 500)"
        ),
        True,
        14,
    ),
    "an aborted request": (
        later("fetch('/never', {signal: AbortSignal.timeout(200)}).catch(() => DONE)"),
        True,
        1,
    ),
    "a request of a page that left": (
        later("fetch('/never'); setTimeout(() => location = '/row?2', 200)"),
        True,
        1,
    ),
    "text that looks like a page": (later("DONE") + "<iframe src=/upload.txt></iframe>", True, 1),
    "a fade": (later("onload = () => $('#list').animate({opacity: 0}, 500).onfinish = () => DONE"), True, 1),
    "a view transition": (later("onload = () => document.startViewTransition(() => DONE)"), True, 1),
    "fonts": (later("onload = () => document.fonts.ready.then(() => DONE)"), True, 1),
    "a clock": (later("DONE; setInterval(() => document.title = Date.now(), 200)"), True, 1),
    "a slow answer": (later("fetch('/slow').then(answer => answer.text()).then(() => DONE)"), True, 1),
    "XMLHttpRequest": (
        later("const x = new XMLHttpRequest; x.open('GET', '/slow'); x.onload = () => DONE; x.send()"),
        True,
        1,
    ),
    "an import": (later("onload = () => import('/big.js').then(() => DONE)"), True, 1),
    "a module behind a redirect": (later("import('/lib').then(lib => lib.default == 7 && DONE)"), True, 1),
    "messages": (
        later("""const {port1, port2} = new MessageChannel; let n = 0;
            port1.onmessage = () => ++n < 3000 ? port2.postMessage(0) : DONE; onload = () => port2.postMessage(0)"""),
        True,
        1,
    ),
    "animation frames": (
        later("let n = 0; const f = () => ++n < 20 ? requestAnimationFrame(f) : DONE; f()"),
        True,
        1,
    ),
    "a worker": (
        later("const w = new Worker('/worker.js'); w.onmessage = () => DONE; w.postMessage(0)"),
        True,
        1,
    ),
    "a database": (later("onload = () => indexedDB.open('a').onsuccess = () => DONE"), True, 1),
    "a refresh": ('<meta http-equiv=refresh content="1; url=/row">', True, 1),
    "a form that submits itself": (
        scripted("onload = () => $('form').submit()", "<form method=post action=/row>"),
        True,
        1,
    ),
    "a dialog": (later("alert(1); DONE"), True, 1),
    "an iframe without scripts": (later("DONE") + "<iframe sandbox src=/api></iframe>", True, 1),
    "a late match": (later("setTimeout(() => DONE, 3500)"), Render(wait_for=".row"), 1),
    "rows after the match": (later("DONE; fetch('/slow').then(() => DONE)"), Render(wait_for=".row"), 2),
    "long polling": (later("DONE; fetch('/never')"), Render(wait_for=".row"), 1),
    "polling": (
        scripted(
            MORE % ("", "$('button').remove()") + ";(async () => { for (;;) await fetch('/slow') })()", BUTTON
        ),
        Render(more="button"),
        8,
    ),
    "a shadow root": (
        scripted(
            "setTimeout(() => $('div').attachShadow({mode: 'open'}).innerHTML = rows(0, 1) + '</p><slot>', 100)",
            "<div><p class=row>1</div>",
        ),
        Render(wait_for="div > .row + .row"),
        2,
    ),
    "an iframe": ("<iframe src=/framed></iframe>", Render(wait_for=".row"), 1),
    "a button in an iframe": ("<iframe src=/more-removed></iframe>", Render(more="button"), 8),
    "a trigger above a tall footer": (
        scripted(ON_SIGHT, f"{TALL}{LIST}<p id=end>.<footer style='height: 1600px'>end</footer>"),
        Render(scroll=True),
        50,
    ),
    "sections that fill on sight": (
        scripted(
            """const seen = new IntersectionObserver(all => all.forEach(({isIntersecting, target}) => {
                if (isIntersecting) target.innerHTML = rows(+target.id, 1) }));
            document.querySelectorAll("section").forEach(section => seen.observe(section))""",
            "".join(f"<section id={n} style='height: 500px'>Loading</section>" for n in range(10)),
        ),
        Render(scroll=True),
        10,
    ),
    "a box that scrolls": (scripted(ON_SIGHT, BOX % f"{LIST}<p id=end>."), Render(scroll=True), 50),
    "two scrolls": (
        scripted(
            "add(10); onscroll = () => scrollY + innerHeight > document.body.offsetHeight - 5 && add(10)",
            TALL + LIST,
        ),
        Render(scroll=2),
        30,
    ),
    "a list of the rows in view": (
        scripted(
            WINDOWED
            % """$("#list").style.paddingTop = `${first * 50}px`;
                $("#list").innerHTML = rows(first, Math.min(8, 100 - first))""",
            BOX % "<div id=list style='height: 5000px; box-sizing: border-box'></div>",
        ),
        Render(scroll=True),
        100,
    ),
    "a list that reuses its rows": (
        scripted(
            "add(8);"
            + WINDOWED
            % """[...$("#list").children].forEach((row, n) => {
                row.textContent = Math.min(first, 32) + n;
                row.style = `position: absolute; top: ${row.textContent * 50}px` })""",
            BOX % "<div id=list style='height: 2000px; position: relative'></div>",
        ),
        Render(scroll=True),
        40,
    ),
    "a list that drops its rows": (
        scripted(
            """let first = 0; add(20); onscroll = () => { if (scrollY > 900 && !first) {
                $("#list").innerHTML = rows(first = 20, 20).replaceAll("row", "other")
                    + "<p style='height: 900px'>" } }""",
            TALL + LIST,
        ),
        Render(scroll=True),
        0,
    ),
    "more removed": (
        scripted(MORE % ("await fetch('/api')", "$('button').remove()"), BUTTON),
        Render(more="button"),
        8,
    ),
    "more hidden": (scripted(MORE % ("", "$('button').hidden = true"), BUTTON), Render(more="button"), 8),
    "more disabled": (
        scripted(
            MORE % ("await new Promise(go => setTimeout(go, 200))", "$('button').disabled = true"), BUTTON
        ),
        Render(more="button"),
        8,
    ),
    "next disabled": (
        scripted(
            PAGER
            % "$('#list').innerHTML = '...'; await fetch('/api'); at += 2; $('button').ariaDisabled = at == 6",
            BUTTON,
        ),
        Render(next="button"),
        8,
    ),
    "more that asks the same again, slowly": (
        scripted(MORE % ("await fetch('/stalls-more')", "$('button').remove()"), BUTTON),
        Render(more="button"),
        8,
    ),
    "next that asks the same again, slowly": (
        scripted(PAGER % "await fetch('/stalls-next'); $('button').disabled = (at += 2) == 6", BUTTON),
        Render(next="button"),
        8,
    ),
    "a scroll that asks the same again, slowly": (
        scripted(ON_SIGHT.replace("/api", "/stalls-scroll"), f"{TALL}{LIST}<p id=end>."),
        Render(scroll=True),
        50,
    ),
    "more for a real mouse only": (
        scripted(MORE % ("await fetch('/api')", "$('button').remove()") + ONLY_PEOPLE, FAR_BUTTON),
        Render(more="button"),
        8,
    ),
    "next for a real mouse only": (
        scripted(PAGER % "at = Math.min(at + 2, 4)" + ONLY_PEOPLE, FAR_BUTTON),
        Render(next="button"),
        6,
    ),
    "a spent button under a link": (
        scripted("add(2)", BUTTON + "<a href=/second style='position: fixed; inset: 0'></a>"),
        Render(next="button"),
        2,
    ),
    "more that opens each text": (
        scripted(
            """add(4); for (const row of [...$("#list").children]) row.after(document.createElement("button"));
            onclick = ({target}) => target.replaceWith("and the rest")""",
            LIST,
        ),
        Render(more="button"),
        4,
    ),
    "next never disabled": (scripted(PAGER % "at = Math.min(at + 2, 4)", BUTTON), Render(next="button"), 6),
    "next in a circle": (scripted(PAGER % "at = (at + 2) % 6", BUTTON), Render(next="button"), 6),
    "next as a link to a missing page": ("<p class=row>0</p><a href=/second>next</a>", Render(next="a"), 2),
    "next as a forbidden link": ("<p class=row>0</p><a href=/forbidden>next</a>", Render(next="a"), 1),
    "a dialog that comes late": (
        scripted(
            "setTimeout(() => $('button').hidden = false, 1500); $('button').onclick = () => add(1)",
            LIST + "<button hidden>ok</button>",
        ),
        Render(click="button", wait_for=".row"),
        1,
    ),
    "a dialog that never comes": (later("DONE"), Render(click="button"), 1),
}


def stalling_once():
    """The second answer takes longer than a page that polls is given."""
    waits = iter([0, 11])
    return lambda hit: Reply("ok", wait=next(waits, 0))


ROUTES = {
    **{f"/stalls-{how}": stalling_once() for how in ("more", "next", "scroll")},
    "/robots.txt": "User-agent: *\nDisallow: /forbidden",
    "/api": "ok",
    "/slow": Reply("ok", wait=0.5),
    "/never": Raw(then="stall"),
    "/upload.txt": Reply("<script>parent.eval('add(1)')</script>", headers={"Content-Type": "text/plain"}),
    "/row": "<p class=row>0",
    "/second": "<p class=row>1</p><a href=/missing>next</a>",
    "/missing": Reply("<h1>Not found</h1>", 404),
    "/framed": later("fetch('/slow').then(() => DONE)"),
    "/big.js": javascript("".join(f"export const f{n} = (x => x + {n})(1);" for n in range(20_000))),
    "/worker.js": javascript("onmessage = () => fetch('/slow').then(() => postMessage(0))"),
    "/lib": redirect("/lib@1/index.js"),
    "/lib@1/index.js": javascript("export {default} from './dep.js'"),
    "/lib@1/dep.js": javascript("export default 7"),
}


def path(name):
    return "/" + name.replace(" ", "-")


class Rows(Titles):
    def parse(self, response, case):
        for document in (response, *response.frames):
            yield from ({"case": case, "row": row.text} for row in document.select(".row"))


def test_every_row_is_there_once_and_the_summary_says_where_a_rule_had_to_guess(serve):
    site = serve(ROUTES | {path(name): page for name, (page, _, _) in CASES.items()})
    starts = [
        Request(
            site.url + path(name), render=render, cb_kwargs={"case": name}, priority=int("slowly" in name)
        )
        for name, (_, render, _) in CASES.items()
    ]
    report, items = collect(Rows(*starts), browser_tabs=10, concurrency_per_host=32, retries=0, timeout=60)
    found = {name: [item["row"] for item in items if item["case"] == name] for name in CASES}
    assert found == {name: list(map(str, range(count))) for name, (_, _, count) in CASES.items()}
    assert not report.failures
    guesses = {kind for kind in report.hints if kind.startswith("render_")}
    assert guesses == {
        "render_unsettled",
        "render_restored",
        "render_removed",
        "render_no_news",
        "render_dead_end",
    }
    assert "/long-polling was taken while it was still loading" in report.hints["render_unsettled"]
