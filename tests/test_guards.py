"""Secrets stay with those they are meant for, and a crawl stays off private addresses."""

import logging
import socket
from pathlib import Path

import pytest
from helpers import Titles, bombyx, collect, program, rows, titles
from server import Reply, page, redirect

from bombyx import Render, Request
from bombyx.base.secrets import redact
from bombyx.net import addresses

BASIC = "Basic dTpwQHc="  # u:p@w


def protected(serve, other="/"):
    pages = {"/": page("home", "/a", "/hop", other), "/hop": redirect("/b"), "/a": page("a"), "/b": page("b")}
    return serve(
        {"*": lambda hit: pages[hit.path] if hit.headers.get("authorization") == BASIC else Reply("", 401)}
    )


def test_a_password_in_the_start_url_is_in_no_row(serve):
    site = protected(serve)
    done = bombyx("scrape", site.url.replace("//", "//u:p%40w@"), "--follow", "a", "-o", "o.jsonl")
    assert done.returncode == 0, done.stderr
    assert sorted(row["url"] for row in rows("o.jsonl")) == [site.url + path for path in ("/", "/a", "/b")]
    assert "p%40w" not in Path("o.jsonl").read_text() + done.stdout + done.stderr


def test_a_password_in_a_url_serves_its_origin_alone_and_after_a_resume(serve, mode):
    other = serve({"/": page("other")})
    site = protected(serve, other.url)
    spider = Titles(site.url.replace("//", "//u:p%40w@"), allowed_domains=["127.0.0.1"])
    first = titles(spider, job="job", max_pages=1, **mode)[1]
    assert first + titles(spider, job="job")[1] == ["home", "a", "b", "other"]
    assert not any("authorization" in hit.headers for hit in other.log)


def test_a_link_cannot_replace_the_password_of_the_start_url(serve):
    site = serve(
        {"/": lambda _: page("", site.url.replace("//", "//x:y@") + "/a"), "/a": page("", "/b"), "/b": ""}
    )
    collect(Titles(site.url.replace("//", "//u:p%40w@")))
    assert site.hit("/b").headers["authorization"] == BASIC


def test_a_key_in_a_query_is_masked_in_logs_status_and_the_report(serve, caplog):
    site = serve({"/loop": redirect("/loop?access_token=SECRET"), "*": Reply("", 500)})
    starts = [f"{site.url}/x?page=2&api_key=SECRET", f"{site.url}/loop"]
    with caplog.at_level(logging.DEBUG):
        report, _ = collect(Titles(*starts), job="job", retries=0)
    status = bombyx("status", "job")
    shown = f"{caplog.text} {report} {report.failures} {status.stdout} {status.stderr} {Request(starts[0])}"
    assert "SECRET" not in shown
    assert f"{site.url}/x?page=2&api_key=***" in [failure.url for failure in report.failures]
    assert "api_key=***" in status.stdout + status.stderr
    assert "/x?page=2&api_key=SECRET" in site.targets


@pytest.mark.parametrize(
    ("name", "masked"),
    [
        (name, True)
        for name in ("key", "apiKey", "APIKEY", "accessKeyId", "X-Amz-Signature", "sig", "user[password]")
    ]
    + [(name, True) for name in ("client_secret", "jsessionid", "auth", "Authorization", "id_token")]
    + [(name, False) for name in ("keyword", "author", "monkey", "design", "passenger", "side", "q")],
)
def test_which_parameters_are_masked(name, masked):
    line = "http://a.test/?a=1&{}={}&z=2: failed"
    assert redact(line.format(name, "x%2F/y=")) == line.format(name, "***" if masked else "x%2F/y=")


HEADERS = {"X-Auth-Token": "1", "Private-Token": "1", "X-Acme": "1", "Accept-Language": "de"}


@pytest.mark.parametrize("given_as", ["request", "setting"])
@pytest.mark.parametrize(
    ("named", "sent_on"), [((), {"accept-language"}), (("a.test", "b.test"), {"accept-language", "x-acme"})]
)
def test_which_headers_follow_a_redirect_to_another_origin(serve, given_as, named, sent_on):
    proxy = serve(
        {"http://a.test/": redirect("/same"), "http://a.test/same": redirect("http://b.test/"), "*": ""}
    )
    request = Request("http://a.test/", headers=HEADERS if given_as == "request" else None)
    spider = Titles(request, allowed_domains=named)
    collect(spider, headers=HEADERS if given_as == "setting" else None, proxy=proxy.url)
    names = set(map(str.lower, HEADERS))
    assert names & proxy.hit("http://a.test/same").headers.keys() == names
    assert names & proxy.hit("http://b.test/").headers.keys() == sent_on


@pytest.mark.parametrize("given_as", ["request", "setting"])
def test_proxy_authorization_goes_to_the_proxy_and_never_to_a_site(serve, given_as):
    site, proxy, headers = serve({"/": ""}), serve({"*": Reply("", 403)}), {"Proxy-Authorization": BASIC}
    settings = {"headers": headers if given_as == "setting" else None, "obey_robots": False, "retries": 0}
    for url, through in ((site.url, None), (site.url, proxy.url), ("https://a.test/", proxy.url)):
        collect(
            Titles(Request(url, headers=headers if given_as == "request" else None)),
            proxy=through,
            **settings,
        )
    assert [hit.headers.get("proxy-authorization") for hit in site.log] == [None]
    assert [(hit.method, hit.headers["proxy-authorization"]) for hit in proxy.log] == [
        ("GET", BASIC),
        ("CONNECT", BASIC),
    ]


def test_another_port_of_a_private_start_host_is_left_alone_unless_the_host_is_named(serve, mode):
    other = serve({"*": page("other")})
    site = serve({"/": page("", other.url, "/hop"), "/hop": redirect(f"{other.url}/x")})
    report, _ = collect(Titles(site.url), **mode)
    assert (report.skipped, other.connections) == ({"private_address": 2}, 0)
    collect(Titles(site.url, allowed_domains=["127.0.0.1"]), **mode)
    assert sorted(other.targets) == ["/", "/x"]


def test_a_script_cannot_post_to_another_port_of_the_start_host(serve):
    program("chromium")
    other = serve({"*": ""})
    post = f"fetch('{other.url}', {{method: 'POST', mode: 'no-cors'}})"
    script = f"{post}.finally(() => document.body.innerHTML = '<h1>over')"
    site = serve({"/": f"<body><script>{script}</script>"})
    assert titles(Titles(Request(site.url, render=Render(wait_for="h1"))))[1] == ["over"]
    assert other.connections == 0


def test_a_private_start_host_may_move_from_http_to_https(serve):
    proxy = serve({"http://127.0.0.2/": redirect("https://127.0.0.2/"), "*": Reply("", 403)})
    collect(Titles("http://127.0.0.2/"), proxy=proxy.url, obey_robots=False, retries=0)
    assert proxy.log[-1].target == "127.0.0.2:443"


@pytest.mark.parametrize("name", ["turning.test", "turning.test."])
def test_a_name_that_turns_private_after_its_check_is_never_reached(serve, monkeypatch, name):
    """Here 127.0.0.1 plays the public address, and only the mock can resolve the name."""
    closing = {"Connection": "close"}
    public = serve({"*": Reply(page("public", "/again"), headers=closing)})
    private = serve({"*": page("private")}, host="127.0.0.2", port=public.port)
    site = serve({"/": page("start", f"http://{name}:{public.port}/")})
    answers = iter(["127.0.0.1"])

    def resolve(*_, **__):
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (next(answers, "127.0.0.2"), 0))]

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    monkeypatch.setattr(addresses, "is_private", {"127.0.0.1": False, "127.0.0.2": True}.get)
    assert titles(Titles(site.url))[1] == ["public", "public", "start"]
    assert (public.connections > 1, private.connections) == (True, 0)

    answers = iter(["127.0.0.1"])
    monkeypatch.setattr(addresses, "_KEEP_SECONDS", 0)
    report, _ = collect(Titles(site.url), obey_robots=False)
    assert (report.skipped, private.connections) == ({"private_address": 1}, 0)


def test_queued_requests_obey_allowed_domains_that_were_narrowed_before_a_resume(serve):
    proxy = serve({"http://a.test/": page("", "/own", "http://b.test/"), "*": page("own")})
    settings = {"job": "job", "proxy": proxy.url}
    collect(Titles("http://a.test/", allowed_domains=["a.test", "b.test"]), max_pages=1, **settings)
    proxy.log.clear()
    report, _ = collect(Titles("http://a.test/", allowed_domains=["a.test"]), **settings)
    assert (report.ok, report.skipped, proxy.targets) == (True, {"offsite": 1}, ["http://a.test/own"])
