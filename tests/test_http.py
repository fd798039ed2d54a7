import copy
import gzip
import logging
import pickle
import socket
import subprocess
import sys
import zlib

import pytest
import wreq
from helpers import IS_WINDOWS, Doing, Titles, collect, posix_only, reasons, titles
from hypothesis import given
from hypothesis import strategies as st
from server import Raw, Reply, free_port, in_turn, page, redirect

from bombyx import Headers, Request, RetryMiddleware, meta_keys
from bombyx.net.received import ReceivedHeaders, header_text

OK = b"HTTP/1.1 200 OK\r\n"
ZIPPED = gzip.compress(page("whole").encode() * 50)


def fetch(*starts, **settings):
    """The report and the responses that reached the callback."""
    responses = []
    return collect(Doing(lambda _, response: responses.append(response), *starts), **settings)[0], responses


@pytest.mark.parametrize(
    "head",
    [
        b"HTTP/1.1 200\r\nContent-Length: 2\r\n",
        OK + b"no colon here\r\nContent-Length: 2\r\n",
        OK + b"Content-Length: 2\r\nContent-Length: 2\r\n",
        OK + b"Content-Length : 2\r\nX: a\r\n b\r\n",
        b"HTTP/1.0 200 OK\r\nContent-Encoding: identity\r\n",
    ],
)
def test_sloppy_answers_are_delivered(serve, head):
    assert [response.body for response in fetch(serve({"/": Raw(head + b"\r\nhi")}).url)[1]] == [b"hi"]


def test_a_response_outlives_its_crawl_and_can_be_copied(serve):
    site = serve({"*": Reply('["é"]', headers={"X": "y"})})
    for copied in (lambda response: response, copy.deepcopy, lambda r: pickle.loads(pickle.dumps(r))):
        response = copied(fetch(site.url)[1][0])
        assert (response.json(), response.text, response.headers["x"]) == (["é"], '["é"]', "y")
        assert type(response.body) is bytes
        assert response.body is response.body == '["é"]'.encode()


def test_an_ipv6_address_with_a_port(serve):
    site = serve({"/": Reply(page("", "/next"), headers={"Set-Cookie": "a=1"}), "/next": ""}, host="::1")
    assert collect(Titles(f"http://[::1]:{site.port}/", allowed_domains=["::1"]))[0].pages == 2
    assert site.hit("/next").headers["cookie"] == "a=1"


def test_a_header_with_any_byte_is_readable(serve):
    (response,) = fetch(serve({"/": Reply("", headers={"X": "\xcf", "Set-Cookie": "a=\xcf"})}).url)[1]
    assert (response.headers["x"], dict(response.headers)["x"], response.cookies) == ("Ï", "Ï", {"a": "Ï"})


NAMES = st.sampled_from(["a", "A", "Set-Cookie", "set-cookie", "x-b"])
VALUES = st.text("v ,é", max_size=4)
READS_AND_WRITES = [
    lambda headers, name: headers.get_all(name),
    lambda headers, name: headers.get(name),
    lambda headers, name: name in headers,
    lambda headers, name: headers.pop(name, None),
    lambda headers, name: headers.add(name, "added"),
    lambda headers, name: headers.update({name: "set"}),
    lambda headers, _: (len(headers), headers.lowered(), repr(headers)),
    lambda headers, _: pickle.loads(pickle.dumps(headers)).pairs,
]


@given(
    st.lists(st.tuples(NAMES, VALUES)),
    st.lists(st.tuples(st.sampled_from(READS_AND_WRITES), NAMES | st.text(max_size=3)), max_size=4),
)
def test_headers_that_are_converted_late_equal_those_converted_at_once(fields, steps):
    native = wreq.HeaderMap()
    for name, value in fields:
        native.append(name, value)
    pairs = [(str(name, "ascii"), value) for name, value in native]
    late, plain = (
        ReceivedHeaders(native),
        Headers([(name, header_text(name, value)) for name, value in pairs]),
    )
    for step, name in steps:
        assert step(late, name) == step(plain, name)
    assert late.pairs == plain.pairs


@pytest.mark.parametrize("space", ["\xa0", " \xa0", "\t"])
def test_a_lone_robots_rule_after_any_kind_of_space_is_obeyed(serve, space):
    site = serve(
        {
            "/robots.txt": f"User-agent: *\rDisallow:{space}/no",
            "/": page("home", "/no", "/yes"),
            "*": page("yes"),
        }
    )
    assert (collect(Titles(site.url))[0].skipped, site.targets) == ({"robots": 1}, ["/", "/yes"])


@pytest.mark.parametrize(
    "broken",
    [
        Raw(OK + b"Content-Length: 100\r\n\r\n<h1>half"),
        Raw(OK + b"Transfer-Encoding: chunked\r\n\r\n8\r\n<h1>half\r\n9\r\nab"),
        Raw(OK + b"Content-Encoding: gzip\r\n\r\n" + ZIPPED[:-12]),
        Reply(ZIPPED[:-4], headers={"Content-Encoding": "gzip"}),
    ],
)
def test_a_cut_body_is_retried_then_failed_and_never_parsed(serve, broken):
    site = serve({"/heals": in_turn(broken, page("whole")), "/never": broken})
    report, found = titles(Titles(f"{site.url}/heals", f"{site.url}/never"), retries=1)
    assert (found, reasons(report), site.targets.count("/never")) == (["whole"], ["cut_body"], 2)
    assert report.failures[0].message == "the body was cut short (tried 2 times)"


@pytest.mark.parametrize("coding", ["compress", "gzip, dcb", ", ".join(["gzip"] * 5)])
def test_a_coding_that_cannot_be_undone_is_named(serve, coding):
    report, responses = fetch(serve({"/": Reply(ZIPPED, headers={"Content-Encoding": coding})}).url)
    assert (responses, reasons(report)) == ([], ["decoding"])
    assert coding in report.failures[0].message


@pytest.mark.parametrize("coding", ["gzip", "deflate", "br", "zstd"])
def test_compressed_bodies_are_undone(serve, coding):
    import pyarrow

    body = b"<h1>packed</h1>" * 100
    name = {"br": "brotli"}.get(coding, coding)
    packed = zlib.compress(body) if coding == "deflate" else pyarrow.compress(body, name, asbytes=True)
    site = serve({"/": Reply(packed, headers={"Content-Encoding": coding})})
    assert fetch(site.url)[1][0].body == body
    assert coding in site.hit("/").headers["accept-encoding"]


@posix_only
def test_a_gzip_bomb_fails_at_the_limit_in_flat_memory_and_is_not_retried(serve):
    packer = zlib.compressobj(wbits=31)
    blocks = [packer.compress(bytes(2**20)) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2)]
    site = serve({"/": Reply(blocks[0] + blocks[1] * 2047, headers={"Content-Encoding": "gzip"})})
    script = f"""
import re, bombyx
class Bomb(bombyx.Spider):
    start_urls = ["{site.url}"]
print(bombyx.run_spider(Bomb()).failures[0].reason, re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""
    reason, peak_kb = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True
    ).stdout.split()
    assert (reason, len(site.hits)) == ("too_large", 1)
    assert int(peak_kb) < 200_000


@pytest.mark.parametrize(
    ("reply", "reason", "message"),
    [
        (Raw(OK + b"\r\n", "trickle"), "timeout", "no whole answer within 0.3 s"),
        (Raw(then="stall"), "timeout", "no whole answer within 0.3 s"),
        (Raw(then="reset"), "dropped", "the connection closed before an answer: connection reset by peer"),
        (Raw(b"SSH-2.0\r\n\r\n"), "protocol", "the answer is not valid HTTP"),
        (
            Reply(headers=[("X", "y")] * 1001),
            "too_large",
            "the answer has more than 1000 headers, or 400 KB of them",
        ),
        (
            Reply(headers={"X": "y" * 600_000}),
            "too_large",
            "the answer has more than 1000 headers, or 400 KB of them",
        ),
        (Reply("x" * 1001), "too_large", "the body is larger than max_body_bytes (1,000)"),
        (Reply("", 500), "http_500", "the server answered 500 Internal Server Error"),
        (Reply("", 302), "http_302", "the server answered 302 Found"),
    ],
)
def test_each_fault_has_a_reason_and_a_plain_sentence(serve, reply, reason, message):
    request = Request(serve({"/": reply}).url, timeout=0.3)
    (failure,) = fetch(request, retries=0, max_body_bytes=1000)[0].failures
    said = failure.message
    if IS_WINDOWS:  # it has other words for a reset, and there the test server may close in good order first
        said, message = said.partition(": ")[0], message.partition(": ")[0]
    assert (failure.reason, said) == (reason, message)


def test_a_refused_connection_and_a_bad_header_are_explained(serve):
    report, _ = fetch(f"http://127.0.0.1:{free_port()}/", retries=0, obey_robots=False)
    assert report.failures[0].message == "cannot connect: connection refused"
    report, _ = fetch(Request(serve().url, headers={"Authorization": "secret\nX: y"}))
    assert reasons(report) == ["bad_request"]
    assert "secret" not in repr(report.failures)


def test_a_kept_alive_connection_that_dies_costs_no_retry(serve):
    site = serve({"*": lambda hit: Raw() if hit.on_connection > 1 else page(hit.path)})
    report, found = titles(Titles(f"{site.url}/a", f"{site.url}/b"), retries=0, concurrency=1)
    assert (found, report.retries) == (["/a", "/b"], 0)


@pytest.mark.parametrize(
    ("first", "meta", "sends"),
    [
        (Raw(then="stall"), {}, 1),
        (Raw(), {}, 1),
        (Reply("", 500), {}, 1),
        (Reply("", 429), {}, 2),
        (Raw(then="stall"), {meta_keys.IDEMPOTENT: True}, 2),
    ],
)
def test_a_post_is_sent_again_only_if_that_is_safe(serve, first, meta, sends):
    site = serve({"/": in_turn(first, "")})
    report, _ = fetch(Request(site.url, data="pay", meta=meta, timeout=0.3))
    assert (len(site.hits), report.ok) == (sends, sends == 2)


def test_your_own_retry_middleware_replaces_the_default(serve):
    site = serve({"/403": in_turn(Reply("", 403), ""), "/500": Reply("", 500)})
    report, _ = fetch(f"{site.url}/403", f"{site.url}/500", middlewares=[RetryMiddleware(statuses=[403])])
    assert (reasons(report), report.pages, site.targets.count("/500")) == (["http_500"], 1, 1)


def test_a_redirect_to_itself_with_a_cookie_is_followed_and_a_loop_fails_with_its_chain(serve, mode):
    def gate(hit):
        return page("in") if "cookie" in hit.headers else redirect("/gate", Set_Cookie="a=1")

    site = serve({"/gate": gate, "/a": redirect("/b"), "/b": redirect("/a")})
    report, found = titles(Titles(f"{site.url}/gate", f"{site.url}/a"), **mode)
    assert (found, reasons(report)) == (["in"], ["redirect_loop"])
    assert f"{site.url}/a -> {site.url}/b" in report.failures[0].message


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_what_a_post_becomes_after_a_redirect(serve, status):
    site = serve({"/": redirect("/to", status), "/to": ""})
    (response,) = fetch(Request(site.url, data={"a": "1"}))[1]
    hit = site.hit("/to")
    assert (hit.method, hit.body, "content-type" in hit.headers) == (
        ("POST", b"a=1", True) if status > 303 else ("GET", b"", False)
    )
    assert (response.url, [earlier.status for earlier in response.history]) == (f"{site.url}/to", [status])


@pytest.mark.parametrize("given_as", ["request", "setting", "url"])
def test_credentials_do_not_follow_a_redirect_to_another_origin(serve, given_as):
    other = serve({"/": ""})
    site = serve({"/": lambda _: redirect(f"{site.url}/same"), "/same": redirect(other.url)})
    headers = {"Authorization": "Basic dTpw", "Cookie": "pasted=1"}
    request = Request(
        site.url.replace("//", "//u:p@") if given_as == "url" else site.url, cookies={"hand": "2"}
    )
    request = request.with_headers(headers) if given_as == "request" else request
    spider = Titles(request, allowed_domains=["127.0.0.1"])
    assert collect(spider, headers=headers if given_as == "setting" else None)[0].ok
    assert site.hit("/same").headers["authorization"] == "Basic dTpw"
    assert "hand=2" in site.hit("/same").headers["cookie"]
    assert not [hit for hit in other.hits if {"authorization", "cookie"} & hit.headers.keys()]


def test_the_credentials_in_settings_do_not_follow_a_link_to_another_site(serve):
    proxy = serve({"http://a.test/": page("a", "http://b.test/", "/own"), "*": page("b")})
    collect(Titles("http://a.test/"), headers={"Authorization": "secret"}, proxy=proxy.url)
    sent = sorted((hit.headers["host"], hit.headers.get("authorization")) for hit in proxy.log)
    assert sent == [("a.test", "secret")] * 3 + [("b.test", None)] * 2


def test_redirects_out_of_scope_are_counted_and_not_followed(serve, mode):
    outside = serve({"/": ""}, host="127.0.0.2")
    site = serve(
        {
            "/": page("", "/file", "/out"),
            "/file": redirect("file:///etc/hostname"),
            "/out": redirect(outside.url),
        }
    )
    report, _ = collect(Titles(site.url, allowed_domains=["127.0.0.1"]), **mode)
    assert (report.ok, report.skipped, outside.connections) == (True, {"unusable_link": 1, "offsite": 1}, 0)


def test_a_private_address_is_left_alone_unless_the_user_named_it(serve, mode):
    private = serve({"*": page("private")}, host="127.0.0.2")
    spellings = [f"http://{host}:{private.port}/" for host in ("127.0.0.2", "0x7f.2", "[::ffff:127.0.0.2]")]
    site = serve({"/": page("home", *spellings, "/hop"), "/hop": redirect(f"{private.url}/x")})
    report, _ = collect(Titles(site.url), **mode)
    assert (report.skipped, private.connections) == ({"private_address": 4}, 0)
    collect(Titles(site.url, allowed_domains=["127.0.0.1", "127.0.0.2"]), **mode)
    assert sorted(private.targets) == ["/", "/x"]


async def test_a_name_that_resolves_to_a_private_address_is_left_alone(serve, monkeypatch):
    from bombyx import crawl

    private = serve({"*": ""}, host="127.0.0.2")
    site = serve({"/": page("", f"http://inside.test:{private.port}/")})
    monkeypatch.setattr(
        socket, "getaddrinfo", lambda *_, **__: [(socket.AF_INET, 1, 6, "", ("127.0.0.2", 0))]
    )
    report = await crawl(Titles(site.url))
    assert (report.skipped, private.connections) == ({"private_address": 1}, 0)


def test_referer_is_as_a_browser_sends_it(serve):
    other = serve({"/": ""})
    site = serve({"/from": page("", "/same", other.url), "/same": ""})
    collect(Titles(site.url.replace("//", "//u:secret@") + "/from?q=1#part", allowed_domains=["127.0.0.1"]))
    assert "referer" not in site.hit("/from").headers
    assert site.hit("/same").headers["referer"] == f"{site.url}/from?q=1"
    assert other.hit("/").headers["referer"] == f"{site.url}/"


def test_secrets_stay_out_of_logs_and_reports(serve, caplog):
    site = serve({"/loop": redirect("/loop"), "/403": Reply("", 403, {"Set-Cookie": "a=secret"})})
    base = site.url.replace("//", "//user:secret@")
    requests = [
        Request(f"{base}/loop"),
        Request(f"{base}/403", headers={"Authorization": "secret"}, cookies={"b": "secret"}),
        Request(f"{base}/proxied").with_proxy(f"http://user:secret@127.0.0.1:{free_port()}"),
    ]
    with caplog.at_level(logging.DEBUG):
        report, _ = fetch(*requests, retries=0, obey_robots=False)
    assert reasons(report) == ["http_403", "proxy", "redirect_loop"]
    assert "secret" not in f"{caplog.text} {report} {report.failures} {requests} {requests[1].headers}"


def test_impersonation_changes_what_is_sent(serve):
    site = serve({"/": ""})
    for profile in ("chrome", "firefox135"):
        fetch(site.url, impersonate=profile)
    chrome, firefox = (hit.headers for hit in site.hits)
    assert ("Chrome/" in chrome["user-agent"], "sec-ch-ua" in chrome) == (True, True)
    assert "Firefox/135" in firefox["user-agent"]
