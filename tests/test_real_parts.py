"""Against nginx, tinyproxy, microsocks and wget."""

import datetime
import ssl
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
import trustme
from helpers import Titles, collect, program, reasons, rows, running, titles, unavailable
from server import Reply, free_port, page

from bombyx import ProxyMiddleware, Request, Spider, run_spider

MANUAL = Path("/usr/share/doc/python3.11/html")


@contextmanager
def nginx(server, tls=""):
    port = free_port()
    temporary = "".join(
        f"{kind}_temp_path .;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    Path("nginx.conf").write_text(
        f"""daemon off; master_process off; pid nginx.pid; events {{}}
        http {{ {temporary} log_format plain '$server_protocol $request_uri'; access_log access.log plain;
        types {{ text/html html; }} server {{ listen 127.0.0.1:{port} {tls}; {server} }} }}"""
    )
    with running(program("nginx"), "-p", Path.cwd(), "-c", "nginx.conf", "-e", "stderr", port=port):
        yield f"http{'s' * bool(tls)}://127.0.0.1:{port}"


def secure(server, host="127.0.0.1", **validity):
    authority = trustme.CA()
    authority.cert_pem.write_to_path("ca.pem")
    authority.issue_cert(host, **validity).private_key_and_cert_chain_pem.write_to_path("site.pem")
    return nginx(f"ssl_certificate site.pem; ssl_certificate_key site.pem; {server}", "ssl http2")


class Manual(Spider):
    allowed_domains = ["127.0.0.1"]

    def __init__(self, url):
        self.start_urls = [url]

    async def parse(self, response):
        yield {"url": response.url, "title": response.text_from("title")}
        yield response.follow_links()


def test_the_python_manual_gives_the_same_pages_as_wget():
    if not MANUAL.is_dir():
        unavailable("python3.11-doc")
    with nginx(f"root {MANUAL};") as url:
        subprocess.run([program("wget"), "-q", "-r", "-l", "inf", "-nH", "-P", "mirror", f"{url}/index.html"])
        report = run_spider(Manual(f"{url}/index.html"), output=["o.jsonl", "o.csv", "o.xml"])
    expected = sorted(f"{url}/{path.relative_to('mirror')}" for path in Path("mirror").rglob("*.html"))
    assert report.ok
    assert len(expected) > 500
    assert rows("o.jsonl") == rows("o.csv") == rows("o.xml")
    assert sorted(row["url"] for row in rows("o.csv") if row["url"].endswith(".html")) == expected


def test_http2_with_a_custom_ca_and_a_server_that_keeps_going_away():
    with secure(
        "keepalive_requests 20; location / { return 200 '<h1>h2</h1>'; } location = /robots.txt { return 404; }"
    ) as url:
        report, _ = collect(
            Titles(*(f"{url}/{n}" for n in range(300))), ca_file="ca.pem", retries=0, concurrency_per_host=32
        )
    assert (report.failures, report.pages) == ([], 300)
    assert {line.split()[0] for line in Path("access.log").read_text().splitlines()} == {"HTTP/2.0"}


@pytest.mark.parametrize("browser", ["chrome", "firefox", "safari"])
def test_impersonation_over_http2_sends_nothing_that_belongs_to_http1(browser):
    with secure(
        "location / { return 200 '<h1>$server_protocol [$http_connection] $http_priority</h1>'; }"
    ) as url:
        assert titles(Titles(url), ca_file="ca.pem", impersonate=browser)[1] == ["HTTP/2.0 [] u=0, i"]


def test_ssl_cert_file_is_honoured_and_no_referer_goes_from_https_to_http(serve, monkeypatch):
    plain = serve({"/": ""})
    with secure(f"location / {{ return 200 '<a href={plain.url}>x</a>'; }}") as url:
        monkeypatch.setenv("SSL_CERT_FILE", str(Path("ca.pem").absolute()))
        assert collect(Titles(url, allowed_domains=["127.0.0.1"]))[0].pages == 2
    assert "referer" not in plain.hit("/").headers


@pytest.mark.parametrize(
    ("certificate", "ca_file", "cause"),
    [
        ({}, None, "self-signed"),
        ({"not_after": datetime.datetime(2020, 1, 1)}, "ca.pem", "expired"),
        ({"host": "other.test"}, "ca.pem", "another name"),
    ],
)
def test_a_bad_certificate_fails_with_its_cause_and_is_not_retried(certificate, ca_file, cause):
    with secure("location / { return 200; }", **certificate) as url:
        report, _ = collect(Titles(url), ca_file=ca_file, obey_robots=False)
    assert (reasons(report), report.retries) == (["tls"], 0)
    assert cause in report.failures[0].message


@contextmanager
def proxy(scheme):
    """A real proxy that wants a password, and whose own connections come from 127.0.0.9."""
    port = free_port()
    if scheme == "socks5":
        command = [
            program("microsocks"),
            "-i",
            "127.0.0.1",
            "-p",
            port,
            "-u",
            "me",
            "-P",
            "pw",
            "-b",
            "127.0.0.9",
        ]
    else:
        Path("proxy.conf").write_text(
            f"Port {port}\nListen 127.0.0.1\nBind 127.0.0.9\nBasicAuth me pw\nTimeout 30\n"
        )
        command = [program("tinyproxy"), "-d", "-c", "proxy.conf"]
    with running(*command, port=port):
        yield f"{scheme}://me:pw@127.0.0.1:{port}"


PROXIED_ONLY = (
    "location / { if ($remote_addr != 127.0.0.9) { return 500; } return 200 '<h1>via</h1><a href=/2>'; }"
)


@pytest.mark.parametrize("scheme", ["http", "socks5"])
@pytest.mark.parametrize("given_as", ["setting", "request", "environment", "middleware"])
@pytest.mark.parametrize("tls", [False, True])
def test_everything_goes_through_the_proxy(scheme, given_as, tls, monkeypatch):
    with (secure if tls else nginx)(PROXIED_ONLY) as url, proxy(scheme) as through:
        settings = {
            "setting": {"proxy": through},
            "middleware": {"middlewares": [ProxyMiddleware([through])]},
        }
        if given_as == "environment":
            monkeypatch.setenv("HTTPS_PROXY" if tls else "http_proxy", through)
        start = Request(url).with_proxy(through) if given_as == "request" else url
        _, found = titles(
            Titles(start), ca_file="ca.pem" if tls else None, retries=0, **settings.get(given_as, {})
        )
    assert found == ["via", "via"]


def test_a_proxy_that_itself_speaks_tls(serve):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.cert_pem.write_to_path("ca.pem")
    authority.issue_cert("127.0.0.1").configure_cert(context)
    through, origin = serve({"*": page("via")}, ssl=context), serve()
    assert titles(Titles(origin.url), proxy=through.url.replace("//", "//me:pw@"), ca_file="ca.pem")[1] == [
        "via"
    ]
    assert (through.log[-1].headers["proxy-authorization"], origin.connections) == ("Basic bWU6cHc=", 0)


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_a_wrong_password_and_a_dead_origin_are_told_apart(scheme):
    with secure(PROXIED_ONLY) as url, proxy(scheme) as through:
        settings = {"ca_file": "ca.pem", "retries": 0, "obey_robots": False}
        wrong, _ = collect(Titles(url), proxy=through.replace(":pw", ":no"), **settings)
        dead, _ = collect(Titles(f"https://127.0.0.1:{free_port()}/"), proxy=through, **settings)
    # tinyproxy answers a wrong password with 401 rather than 407, which wreq reports like any refusal.
    assert (reasons(wrong), reasons(dead)) == (["proxy" if scheme == "socks5" else "tunnel"], ["tunnel"])


def test_no_proxy_exempts_a_host(serve, monkeypatch):
    site = serve({"/": ""})
    monkeypatch.setenv("ALL_PROXY", f"http://127.0.0.1:{free_port()}")
    for exempt, ok in (("other.test", False), ("other.test,127.0.0.1", True), ("127.0.0.0/8", True)):
        monkeypatch.setenv("NO_PROXY", exempt)
        assert collect(Titles(site.url), retries=0)[0].ok is ok


def dead_proxies(count):
    return [f"http://127.0.0.1:{free_port()}" for _ in range(count)]


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_with_a_dead_proxy_the_origin_sees_nothing(serve, scheme):
    origin = serve({"/": ""})
    report, _ = collect(Titles(origin.url), proxy=dead_proxies(1)[0].replace("http", scheme), retries=1)
    assert (reasons(report), origin.connections) == (["proxy"], 0)


def test_rotation_benches_dead_and_banned_proxies(serve, mode):
    good, banned, origin = serve({"*": ""}), serve({"*": Reply("", 403)}), serve()
    rotation = ProxyMiddleware([*dead_proxies(5), banned.url, good.url])
    report, _ = collect(
        Titles(*(f"{origin.url}/{n}" for n in range(100))), middlewares=[rotation], concurrency=2, **mode
    )
    assert (report.ok, report.pages, origin.connections) == (True, 100, 0)
    assert len(banned.log) < 15


def test_one_forbidden_page_benches_no_proxy(serve):
    origin = serve()
    proxies = [serve({f"{origin.url}/0": Reply("", 403), "*": ""}) for _ in range(2)]
    rotation = ProxyMiddleware([each.url for each in proxies])
    report, _ = collect(
        Titles(*(f"{origin.url}/{n}" for n in range(40))), middlewares=[rotation], concurrency=1
    )
    assert (reasons(report), report.pages) == (["http_403"], 39)
    assert min(len(each.log) for each in proxies) > 15


def test_with_no_proxy_left_the_crawl_stops_and_can_resume(serve):
    origin = serve({"/": ""})
    report, _ = collect(Titles(origin.url), middlewares=[ProxyMiddleware(dead_proxies(2))], job="job")
    assert (report.ok, report.failures, report.pending, origin.connections) == (False, [], 1, 0)
    assert "no proxy is left" in report.reason
    assert collect(Titles(origin.url), job="job")[0].pages == 1


def test_a_session_keeps_its_proxy(serve):
    origin = serve()
    proxies = [serve({"*": page("", *(f"/{n}" for n in range(9)))}) for _ in range(3)]
    collect(
        Titles(Request(origin.url, session="s")),
        middlewares=[ProxyMiddleware([each.url for each in proxies])],
    )
    assert sorted(len(each.log) for each in proxies) == [0, 0, 11]
