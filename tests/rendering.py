"""What the rendering tests share: the browser, pages that run a script, and a site that speaks WebSocket."""

import base64
import hashlib
import os
from contextlib import suppress
from pathlib import Path

import pytest
from helpers import Titles, program
from server import Raw, Reply, Site

LIST = "<div id=list></div>"
MORE = """add(2); $("button").onclick = async () => {
    %s; add(2); if ($("#list").children.length == 8) %s }"""
PAGER = """let at = 0; const draw = () => $("#list").innerHTML = rows(at, 2); draw();
    $("button").onclick = async () => { %s; draw() }"""
BUTTON = LIST + "<button>on</button>"


@pytest.fixture(autouse=True, scope="module")
def chromium():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BOMBYX_BROWSER", program(os.environ.get("BOMBYX_BROWSER", "chromium-headless-shell")))
        yield


def scripted(script, markup=""):
    """A page whose script may `show` a title, and `add` numbered rows to #list."""
    return f"""<!doctype html><body>{markup}<script>
        const show = text => document.body.innerHTML = `<h1>${{text}}</h1>`, $ = css => document.querySelector(css);
        const rows = (from, count) => Array.from({{length: count}}, (_, n) => `<p class=row>${{from + n}}`).join("");
        const add = count => $("#list").insertAdjacentHTML("beforeend", rows($("#list").children.length, count));
        {script}</script>"""


def javascript(code, **headers):
    return Reply(
        code,
        headers={"Content-Type": "text/javascript"} | {k.replace("_", "-"): v for k, v in headers.items()},
    )


class InTurn(Titles):
    """Makes its requests one after another, with a row for each take."""

    def start_requests(self):
        return [self.starts[0].replace(dont_filter=True)]

    def parse(self, response, turn=0):
        yield {"title": response.text_from("h1")}
        if turn + 1 < len(self.starts):
            yield self.starts[turn + 1].replace(cb_kwargs={"turn": turn + 1}, dont_filter=True)


class Talk(Raw):
    """Accepts a WebSocket, and answers each message with `answer(message)`, a list of messages."""

    def __init__(self, hit, answer):
        key = hit.headers["sec-websocket-key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        accept = base64.b64encode(hashlib.sha1(key.encode()).digest()).decode()
        head = f"HTTP/1.1 101 X\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: {accept}\r\n"
        if offered := hit.headers.get("sec-websocket-protocol"):
            head += f"Sec-WebSocket-Protocol: {offered.split(',')[0]}\r\n"
        super().__init__(f"{head}\r\n".encode())
        self.answer = answer


class TalkingSite(Site):
    """A `Site` whose routes may return a `Talk`. Messages are under 126 bytes."""

    async def _misbehave(self, raw, reader, writer):
        if not isinstance(raw, Talk):
            return await super()._misbehave(raw, reader, writer)
        writer.write(raw.data)
        while (head := await reader.readexactly(6))[0] != 0x88:
            masked = await reader.readexactly(head[1] & 0x7F)
            message = bytes(byte ^ head[2 + n % 4] for n, byte in enumerate(masked))
            for reply in raw.answer(message.decode() if head[0] == 0x81 else message):
                kind, data = (0x81, reply.encode()) if isinstance(reply, str) else (0x82, reply)
                writer.write(bytes([kind, len(data)]) + data)
        return False


def descendants(pid):
    """Each process below this one, as its id and its command line."""
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            for child in map(int, children.read_text().split()):
                yield child, Path(f"/proc/{child}/cmdline").read_text()
                yield from descendants(child)


def browsers(pid):
    """The main process of each Chromium below this one."""
    return [
        child
        for child, command in descendants(pid)
        if "--remote-debugging-pipe" in command
        and "--type=" not in command
        and not command.startswith("/bin/sh")
    ]
