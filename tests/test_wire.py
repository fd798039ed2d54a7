"""Bytes on the wire. Where a test says "as Chromium", the expected value is what Chromium 156 did on loopback."""

import gzip
import io
import socket
import ssl
import threading
import zlib
from contextlib import contextmanager, suppress
from pathlib import Path

import brotli
import pyarrow
import pytest
import trustme
from helpers import Doing, Titles, collect, reasons, titles
from hypothesis import given
from hypothesis import strategies as st
from server import Raw, Reply, page, redirect
from test_http import fetch

from bombyx import Request
from bombyx.net.codings import Unpacker
from bombyx.net.proxies import proxy_for
from bombyx.net.received import exact_bytes, exact_text
from bombyx.net.robots import Rules

PAGE = b"<h1>whole</h1>"
gz = gzip.compress


def zstd(data):
    return pyarrow.compress(data, "zstd", asbytes=True)


PACKERS = {"gzip": gz, "deflate": zlib.compress, "br": brotli.compress, "zstd": zstd}


def chunked(body, *headers):
    head = "".join(f"{name}: {value}\r\n" for name, value in headers).encode()
    chunks = b"".join(b"1\r\n%c\r\n" % byte for byte in body)
    return Raw(
        b"HTTP/1.1 200 OK\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n%s\r\n%s0\r\n\r\n"
        % (head, chunks)
    )


@pytest.mark.parametrize(
    ("codings", "packed", "body"),
    [
        (["deflate"], zlib.compress(PAGE, wbits=-15), PAGE),
        (["x-gzip"], gz(PAGE), PAGE),
        (["GZIP"], gz(PAGE), PAGE),
        (["binary"], PAGE, PAGE),
        (["gzip, gzip"], gz(gz(PAGE)), PAGE),
        (["gzip", "gzip"], gz(gz(PAGE)), PAGE),
        (["gzip, BR"], brotli.compress(gz(PAGE)), PAGE),
        (["gzip"], gz(PAGE) + b"junk", PAGE),
        (["gzip"], b"", b""),
        (["zstd"], zstd(PAGE) + zstd(b"more"), PAGE + b"more"),
        # Chromium shows the packed bytes of the first, and only the first half of the second.
        (["gzip, identity"], gz(PAGE), PAGE),
        (["gzip"], gz(PAGE) + gz(b"more"), PAGE + b"more"),
    ],
    ids=lambda value: "+".join(value) if isinstance(value, list) else "",
)
def test_codings_are_read_as_chromium_reads_them(serve, codings, packed, body):
    headers = [("Content-Encoding", coding) for coding in codings]
    site = serve({"/": Reply(packed, headers=headers), "/chunked": chunked(packed, *headers)})
    report, responses = fetch(site.url, f"{site.url}/chunked", retries=0)
    assert (report.failures, [response.body for response in responses]) == ([], [body, body])


@pytest.mark.parametrize("coding", PACKERS)
def test_a_body_that_is_cut_or_mislabelled_fails_in_every_coding(serve, coding):
    headers = {"Content-Encoding": coding}
    cut, false = PACKERS[coding](bytes(range(256)) * 9)[:-9], b"\xff" * 99
    site = serve({"/cut": Reply(cut, headers=headers), "/false": Reply(false, headers=headers)})
    report, responses = fetch(f"{site.url}/cut", f"{site.url}/false", retries=0)
    assert (responses, reasons(report)) == ([], ["cut_body", "decoding"])


@pytest.mark.parametrize("coding", PACKERS)
def test_a_large_body_is_unpacked_in_small_pieces(coding):
    packed = brotli.compress(bytes(2**24), quality=3) if coding == "br" else PACKERS[coding](bytes(2**24))
    unpacker = Unpacker([coding], 0)
    sizes = list(map(len, unpacker.feed(packed)))
    unpacker.finish()
    assert (sum(sizes), max(sizes) <= 2**21) == (2**24, True)


@given(st.binary(), st.lists(st.sampled_from(list(PACKERS)), max_size=3), st.integers(1, 40))
def test_where_the_chunks_end_makes_no_difference(body, codings, size):
    packed = body
    for coding in codings:
        packed = PACKERS[coding](packed)
    unpacker = Unpacker(reversed(codings), 2**20)
    pieces = [piece for at in range(0, len(packed), size) for piece in unpacker.feed(packed[at : at + size])]
    unpacker.finish()
    assert b"".join(pieces) == body


class Saving(Titles):
    async def parse(self, response):
        yield await self.download(
            [response.urljoin(href) for href in response.select_attrs("a", "href")], "files"
        )


def test_a_download_is_saved_as_it_was_published(serve):
    archive, packed = gz(b"tar" * 99), ("Content-Encoding", "gzip")
    files = {
        "/labelled.tar.gz": (Reply(archive, headers=[packed]), archive),
        "/bytewise.tgz": (chunked(archive, packed), archive),
        "/packed-again.tar.gz": (Reply(gz(archive), headers=[packed]), archive),
        "/get": (
            Reply(archive, headers=[packed, ("Content-Disposition", 'inline; filename="a.tar.gz"')]),
            archive,
        ),
        "/typed": (Reply(archive, headers=[packed, ("Content-Type", "application/x-gzip")]), archive),
        "/table.csv": (Reply(gz(b"a,b"), headers=[packed]), b"a,b"),
    }
    site = serve({"/": page("", *files)} | {path: reply for path, (reply, _) in files.items()})
    saved = [Path(result["path"]).read_bytes() for result in collect(Saving(site.url))[1]]
    assert saved == [content for _, content in files.values()]


def frame(kind, flags, stream, payload=b""):
    return len(payload).to_bytes(3) + bytes([kind, flags]) + stream.to_bytes(4) + payload


def hpack(text):
    size, prefix = len(text), b""
    if size >= 127:
        size, prefix = size - 127, b"\x7f"
        while size >= 128:
            size, prefix = size // 128, prefix + bytes([size % 128 + 128])
    return prefix + bytes([size]) + text.encode()


@contextmanager
def http2(answer):
    """An HTTP/2 server. `answer(n)` gives the nth request's headers, its body, and whether to reset its stream."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.cert_pem.write_to_path("ca.pem")
    authority.issue_cert("127.0.0.1").configure_cert(context)
    context.set_alpn_protocols(["h2"])

    def reply(stream):
        headers, body, reset = answer(stream // 2)
        block = b"\x88" + b"".join(b"\0" + hpack(name) + hpack(value) for name, value in headers.items())
        starts = range(0, len(block), 16_384)
        head = b"".join(
            frame(9 if at else 1, 4 * (at == starts[-1]), stream, block[at : at + 16_384]) for at in starts
        )
        return head + frame(0, not reset, stream, body) + (frame(3, 0, stream, bytes(4)) if reset else b"")

    def talk(listener):
        with (
            suppress(OSError),
            context.wrap_socket(listener.accept()[0], server_side=True) as peer,
            peer.makefile("rb") as reader,
        ):
            reader.read(24)
            peer.sendall(frame(4, 0, 0) + frame(4, 1, 0))
            while head := reader.read(9):
                reader.read(int.from_bytes(head[:3]))
                if head[3] == 1:
                    peer.sendall(reply(int.from_bytes(head[5:])))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=talk, args=[listener], daemon=True).start()
        yield f"https://127.0.0.1:{listener.getsockname()[1]}"


H2 = {"ca_file": "ca.pem", "obey_robots": False, "retries": 0, "timeout": 10}


@pytest.mark.parametrize("declared", [1000, 9_000_000])
def test_an_http2_body_that_is_reset_without_an_error_is_cut(declared):
    with http2(lambda _: ({"content-length": str(declared)}, b"0123456789", True)) as url:
        report, responses = fetch(url, **H2)
    assert (responses, reasons(report)) == ([], ["cut_body"])


def test_an_http2_download_that_is_reset_without_an_error_is_not_kept():
    whole, cut = ({}, page("", "/f").encode(), False), ({"content-length": "1000"}, b"0123456789", True)
    with http2(lambda n: cut if n else whole) as url:
        report, results = collect(Saving(url), **H2)
    assert "cut short" in f"{results} {report.failures}"
    assert not list(Path("files").iterdir())


@pytest.mark.parametrize(("size", "failed"), [(17_000, []), (390_000, []), (420_000, ["too_large"])])
def test_http2_has_the_same_header_limit_as_http1(size, failed):
    with http2(lambda _: ({f"x-{n}": "y" * (size // 10) for n in range(10)}, PAGE, False)) as url:
        assert reasons(fetch(url, **H2)[0]) == failed


MOVED = b"HTTP/1.1 302 Found\r\nLocation: /to\r\nContent-Length: 99\r\n\r\nhalf"


@pytest.mark.parametrize(
    "moved",
    [Raw(MOVED), Raw(MOVED, "stall"), Reply("plain", 302, {"Location": "/to", "Content-Encoding": "gzip"})],
)
def test_a_redirect_is_followed_whatever_its_body(serve, moved):
    assert titles(Titles(serve({"/": moved, "/to": page("to")}).url), retries=0)[1] == ["to"]


def test_a_dead_link_with_a_mislabelled_body_is_still_a_dead_link(serve):
    site = serve({"/": page("", "/gone"), "/gone": Reply("plain", 404, {"Content-Encoding": "gzip"})})
    report, _ = collect(Titles(site.url))
    assert (report.ok, report.missing_count) == (True, 1)


@pytest.mark.parametrize(
    ("location", "target"),
    [("/caf\xe9?q=\xe9\xc3\xa9", "/caf%E9?q=%E9%C3%A9"), ("/caf\xc3\xa9", "/caf%C3%A9")],
)
def test_a_location_is_followed_byte_for_byte_and_from_the_cache(serve, location, target):
    site = serve({"/": redirect(location), "*": ""})
    assert [fetch(site.url, cache="cache")[1][0].url for _ in range(2)] == [site.url + target] * 2
    assert site.targets == ["/", target]


@pytest.mark.parametrize("impersonate", [None, "chrome"])
def test_cookies_go_back_byte_for_byte(serve, impersonate):
    lines = [
        "latin=caf\xe9",
        "gbk=\xd6\xd0\xce\xc4",
        "space=\xc2\xa0x\xc2\xa0",
        "bare=\xa0",
        "own=\xef\x9f\xa9",
    ]
    site = serve(
        {
            "/": Reply(page("", "/next"), headers=[("Set-Cookie", line) for line in [*lines, "z=1"]]),
            "/next": "",
        }
    )
    collect(Titles(site.url), impersonate=impersonate, headers={"X-Kept": "1"})
    sent = site.hit("/next").headers
    assert (sent["cookie"], sent["x-kept"], "user-agent" in sent) == ("; ".join([*lines, "z=1"]), "1", True)


def test_cookie_bytes_survive_workers_and_the_job(serve):
    site = serve({"/": Reply(page("", "/next"), headers={"Set-Cookie": "a=\xe9;"}), "/next": ""})
    collect(Titles(site.url), job="job", max_pages=1, workers=2)
    collect(Titles(site.url), job="job")
    assert site.hit("/next").headers["cookie"] == "a=\xe9"


@given(st.binary() | st.text("a\xe9\uf7e9\ufffd").map(str.encode))
def test_any_cookie_can_be_stored_as_text(raw):
    assert exact_bytes(exact_text(raw).encode().decode()) == raw


@pytest.mark.parametrize(
    ("rules", "path", "allowed"),
    [
        ("Disallow: /private/\nAllow: /*?page=", "/private/x?page=2", False),
        ("Disallow: /a\nAllow: /a", "/a", True),
        ("Disallow: /*.pdf$", "/a.pdf.pdf", False),
        ("Disallow: /*.pdf$", "/a.pdf?x", True),
        ("Disallow: /ab*b$", "/ab", True),
        ("Disallow: /$", "/", False),
        ("Disallow: /$", "/a", True),
        ("Disallow: /café", "/caf%c3%a9/x", False),
        ("Disallow: /%7Ea b", "/~a%20b", False),
        ("Disallow: /a%2Fb", "/a/b", True),
        ("Disallow: /*?a[]=", "/list?a%5B%5D=1", False),
        ("Disallow: /*?a%5b%5d=", "/list?a[]=1", False),
        ("Disallow: /*:", "/wiki/Talk%3APage", False),
        ("Disallow: /wiki/Talk%3A", "/wiki/Talk:Page", False),
        ("Disallow: /foo/bar?baz=https://foo.bar", "/foo/bar?baz=https%3A%2F%2Ffoo.bar", False),
        ("Disallow: /foo/bar?baz=https%3A%2F%2Ffoo.bar", "/foo/bar?baz=https://foo.bar", False),
        ("Disallow: /*%2f", "/go?to=%2Fa", False),
        ("Disallow: /*?", "/wiki/Why%3F", True),
        ("Disallow: /a%252F", "/a%2F", True),
        ("Disallow: /price%24", "/price$1", False),
        ("Allow: /a:b\nDisallow: /a%3A", "/a:b", True),
        ("Disclaimer: ours\nUser-agent: other\nDisallow: /", "/a", False),
        ("Disallow: /a%2A", "/a*", False),
        ("Disallow: /a$b", "/a$b", False),
        ("Disallow: *?sort=", "/a?sort=1", False),
        ("Disallow: /a # why", "/a", False),
        ("Dissallow /a", "/a", False),
        ("Disallow:", "/a", True),
        ("Disallow: /", "/robots.txt", True),
        ("Crawl-delay: 1\nUser-agent: other\nDisallow: /", "/a", True),
        ("Disallow: /" + "*a" * 40 + "b", "/" + "a" * 9000, True),
    ],
    ids=lambda value: str(value)[:30],
)
def test_the_longest_matching_robots_rule_decides(rules, path, allowed):
    assert Rules(f"User-agent: *\n{rules}", "bombyx/1").allow(f"https://a.test{path}") is allowed


@pytest.mark.parametrize("encoding", ["latin-1", "utf-8-sig", "utf-16"])
def test_a_robots_rule_holds_in_the_site_s_own_encoding(serve, encoding):
    rules, link = "User-agent: *\rDisallow: /café", "/caf%E9" if encoding == "latin-1" else "/caf%C3%A9"
    site = serve(
        {"/robots.txt": Reply(rules.encode(encoding)), "/": page("home", link, "/tea"), "*": page("tea")}
    )
    collect(Titles(site.url))
    assert site.targets == ["/", "/tea"]


@pytest.mark.parametrize(
    ("agent", "group"),
    [
        ("shop-watch/1.0", "*"),
        ("Shop/2 (+https://mybot.test)", "shop"),
        ("Mozilla/5.0 (compatible; mybot/1.0)", "mybot"),
        ("Mozilla/5.0 (X11; Linux) AppleWebKit/537.36 Chrome/140.0 Safari/537.36 MyBot/2", "mybot"),
        ("Mozilla/5.0 (compatible; other/1.0; +https://shop/1)", "*"),
    ],
)
def test_which_robots_group_an_agent_obeys(serve, agent, group):
    groups = {"Mozilla": "/0", "shop": "/1", "mybot": "/2", "*": "/3"}
    text = "".join(
        f"User-agent: {name}\nNoindex: /x\nUser-agent: z\nDisallow: {path}\n" for name, path in groups.items()
    )
    site = serve({"/robots.txt": text, "/": page("", *groups.values()), "*": ""})
    collect(Titles(site.url), user_agent=agent)
    assert set(groups.values()) - set(site.targets) == {groups[group]}


def heads_sent(*requests, **settings):
    """The header lines of each request, as they were written, when a bare socket stands in as the proxy."""
    heads = []

    def talk(listener):
        for _ in requests:
            with listener.accept()[0] as peer:
                heads.append(peer.recv(9999).decode().partition("\r\n\r\n")[0].split("\r\n")[1:])
                peer.sendall(b"HTTP/1.0 200 OK\r\n\r\n")
                peer.shutdown(socket.SHUT_WR)
                peer.recv(9999)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=talk, args=[listener], daemon=True).start()
        proxy = f"http://127.0.0.1:{listener.getsockname()[1]}"
        fetch(*requests, proxy=proxy, obey_robots=False, concurrency=1, **settings)
    return [dict(line.split(": ", 1) for line in head) for head in heads]


def from_page(source, url, **fields):
    request = Request(url, **fields)
    request.referer = source
    return request


def test_impersonating_chrome_over_http1_sends_headers_as_chromium_does():
    home = "http://127.0.0.1:1/"
    typed, link, form, same_site, cross_site, insecure = heads_sent(
        home,
        from_page(home, home + "n", cookies={"a": "1"}),
        from_page(home, home + "p", data={"a": "1"}),
        from_page("http://127.0.0.1:2/", home + "s"),
        from_page("http://localhost:1/", home + "x"),
        "http://plain.test/",
        impersonate="chrome",
    )
    hints = "sec-ch-ua sec-ch-ua-mobile sec-ch-ua-platform Upgrade-Insecure-Requests"
    fetching = "Accept Sec-Fetch-Site Sec-Fetch-Mode Sec-Fetch-User Sec-Fetch-Dest"
    last = "Accept-Encoding Accept-Language"
    assert " ".join(typed) == f"Host Connection {hints} User-Agent {fetching} {last}"
    assert " ".join(link) == f"Host Connection {hints} User-Agent {fetching} Referer {last} Cookie"
    assert " ".join(form) == (
        f"Host Connection Content-Length Cache-Control {hints} Content-Type User-Agent Origin {fetching}"
        f" Referer {last} Cookie"
    )
    assert " ".join(insecure) == f"Host Connection Upgrade-Insecure-Requests User-Agent Accept {last}"
    assert insecure["Accept-Encoding"] == "gzip, deflate"
    sites = [head["Sec-Fetch-Site"] for head in (typed, link, same_site, cross_site)]
    assert sites == ["none", "same-origin", "same-site", "cross-site"]


@pytest.mark.parametrize(
    ("no_proxy", "url", "direct"),
    [
        ("*.corp.test", "http://wiki.corp.test/", True),
        ("*.corp.test", "http://notcorp.test/", False),
        ("a.test  B.test, c.test", "http://www.b.test:81/", True),
        (".corp.test", "https://corp.test./", True),
        ("a.test:443", "https://a.test/", True),
        ("a.test:443", "http://a.test/", False),
        ("a.test 10.0.0.0/8", "http://10.1.2.3/", True),
        ("::1", "http://[::1]:81/", True),
        ("[::1]:81", "http://[::1]:81/", True),
        ("a.test, *", "http://b.test/", True),
        ("", "http://b.test/", False),
    ],
)
def test_what_no_proxy_matches(no_proxy, url, direct):
    assert (proxy_for(url, {"all": "http://proxy.test", "no": no_proxy}) is None) is direct


def test_two_cookies_of_one_name_are_both_sent_beside_given_ones(serve):
    site = serve(
        {"/": Reply(headers=[("Set-Cookie", "sid=root"), ("Set-Cookie", "sid=app; Path=/app")]), "/app": ""}
    )
    follow = Request(f"{site.url}/app", cookies={"hand": "1"}, meta={"last": True})
    collect(Doing(lambda _, r: None if r.meta else follow, site.url), headers={"Cookie": "pasted=1"})
    assert site.hit("/app").headers["cookie"] == "pasted=1; sid=app; sid=root; hand=1"


@pytest.mark.parametrize("mode", ["rb", "r"])
def test_an_open_file_is_sent_whole_and_again_on_a_retry(serve, mode):
    Path("rows.csv").write_bytes(b"a,b\n1,2\n" * 1000)
    site = serve({"/": lambda hit: Reply("", 503 if hit.nth == 1 else 200)})
    with open("rows.csv", mode) as file:
        request = Request(site.url, method="PUT", data=file)
    assert collect(Titles(request), job="job")[0].ok
    assert [hit.body for hit in site.hits] == [Path("rows.csv").read_bytes()] * 2


def test_a_body_that_cannot_be_sent_is_refused_with_the_cause():
    assert Request("http://a.test", data=bytearray(b"ab")).payload()[0] == b"ab"
    assert Request("http://a.test", data=zip("ab", "12", strict=True)).replace().payload()[0] == b"a=1&b=2"
    for wrong in (Path("rows.csv"), iter([b"ab", b"cd"]), [{"a": 1, "b": 2}], 7):
        with pytest.raises(TypeError, match="data is bytes, text, an open file or form fields"):
            Request("http://a.test", data=wrong)
    with pytest.raises(TypeError, match="the field 'photo' is a file"):
        Request("http://a.test", data={"photo": io.BytesIO(b"x")})
