import dataclasses
import datetime
import decimal
import logging
import subprocess
import sys

import attrs
import msgspec
import pydantic
import pytest
from helpers import Titles, collect
from server import page

import bombyx
from bombyx import ConfigError, PipelineError, Request, RunConfig, Spider, item_from, meta_keys, run_spider


def test_builders_return_a_changed_copy():
    original = Request.get("http://a.test/", meta={"kept": 1})
    built = (
        original.with_params([("q", "x")])
        .with_param("page", 2)
        .with_header("Accept", "a")
        .with_headers({"accept": "b"})
        .with_meta(n=3)
        .with_priority(4)
        .with_method("head")
        .with_timeout(5)
        .with_dont_filter()
        .with_proxy("http://p.test:1")
        .with_allow_non_html(True)
        .with_callback(print)
    )
    assert (built.params, dict(built.headers)) == ({"q": "x", "page": 2}, {"accept": "b"})
    assert built.method == "HEAD"
    assert (built.priority, built.timeout, built.dont_filter, built.callback) == (4, 5, True, print)
    assert built.meta == {
        "kept": 1,
        "n": 3,
        meta_keys.PROXY: "http://p.test:1",
        meta_keys.ALLOW_NON_HTML: True,
    }
    assert original == Request("http://a.test/", meta={"kept": 1})


def test_a_body_with_no_method_means_post():
    url = "http://a.test/"
    requests = [Request(url, json={}), Request(url, data=b""), Request(url).with_json([]), Request.post(url)]
    assert {request.method for request in requests} == {"POST"}
    assert Request(url, method="put").with_data("x").method == "PUT"
    with pytest.raises(ValueError, match="not both"):
        Request(url, data="a", json={})


def test_typed_metadata_gives_none_for_another_type():
    request = Request("http://a.test/", meta={"s": "x", "b": True, "i": 2, "f": 0.5})
    assert [request.meta_str(key) for key in "sbif"] == ["x", None, None, None]
    assert [request.meta_bool(key) for key in "sbif"] == [None, True, None, None]
    assert [request.meta_int(key) for key in "sbif"] == [None, None, 2, None]
    assert [request.meta_float(key) for key in "sbif"] == [None, None, 2.0, 0.5]
    assert (request.proxy, request.retry_times) == (None, 0)
    request.set_retry_delay_secs(0.5)
    assert [request.take_retry_delay_secs(), request.take_retry_delay_secs()] == [0.5, None]


def test_every_field_reaches_the_server(serve):
    site = serve({"*": page()})
    collect(
        Titles(
            Request(
                f"{site.url}/q?a=0&z=1",
                params={"a": [1, 2], "s": "é &", "no": None},
                headers={"X-One": b"1", "X-None": None},
            ),
            Request(f"{site.url}/form", data={"a": "b c"}),
            Request(f"{site.url}/json", json={"a": [1]}, method="PUT"),
            Request.post(f"{site.url}/empty"),
        ),
        headers={"X-All": "2"},
    )
    query, form, json = (site.hit(path) for path in ("/q", "/form", "/json"))
    assert query.target == "/q?z=1&a=1&a=2&s=%C3%A9+%26"
    assert (query.headers["x-one"], query.headers["x-all"]) == ("1", "2")
    assert "x-none" not in query.headers
    assert query.headers["user-agent"] == f"bombyx/{bombyx.__version__}"
    assert (form.method, form.body) == ("POST", b"a=b+c")
    assert form.headers["content-type"] == "application/x-www-form-urlencoded"
    assert (json.method, json.body, json.headers["content-type"]) == ("PUT", b'{"a":[1]}', "application/json")
    assert site.hit("/empty").headers["content-length"] == "0"


def test_item_from_takes_every_kind_of_record():
    @dataclasses.dataclass
    class Plain:
        n: int

    @attrs.define
    class Attrs:
        n: int

    class Struct(msgspec.Struct):
        n: int

    class Model(pydantic.BaseModel):
        n: int

    assert item_from([Plain(1), Attrs(2), Struct(3), Model(n=4)]) == [{"n": 1}, {"n": 2}, {"n": 3}, {"n": 4}]
    odd = {"d": decimal.Decimal("1.10"), "t": datetime.date(2026, 1, 2), None: {1}, "p": Plain("\ud800")}
    assert item_from(odd) == {"d": "1.10", "t": "2026-01-02", "null": [1], "p": {"n": "\ufffd"}}


def test_item_nesting_is_limited():
    def nested(depth):
        return [nested(depth - 1)] if depth else 1

    loop = []
    loop.append(loop)
    assert item_from(nested(100)) == nested(100)
    for item in (nested(101), loop):
        with pytest.raises(PipelineError, match="100 levels"):
            item_from(item)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"concurency": 1}, "Did you mean 'concurrency'"),
        ({"concurrency": 0}, "concurrency must be a whole number of 1 or more, not 0"),
        ({"timeout": float("nan")}, "timeout must be"),
        ({"delay": (2, 1)}, "delay must be"),
        ({"retries": "3"}, "retries must be"),
        ({"output": "a.ods"}, "cannot tell the format"),
        ({"output": ["a.csv", "./a.csv"]}, "twice"),
        ({"output": f"{__file__}/nowhere/a.csv"}, "cannot write"),
        ({"item_pipelines": [bombyx.CsvPipeline]}, "not classes"),
        ({"output": "a.csv", "job": "a.csv"}, "both the job and an output"),
        ({"offline": True}, "offline needs a cache"),
        ({"impersonate": "netscape"}, "Choose from chrome"),
        ({"ca_file": "missing.pem"}, "missing.pem"),
        ({"proxy": "ftp://u:secret@p.test"}, r"proxy must be a URL such as http://host:8080\.$"),
        ({"headers": {"A": "b\r\nC: d"}}, "headers must be"),
    ],
)
def test_a_wrong_setting_is_refused_before_anything_happens(serve, tmp_path, settings, message):
    site = serve()
    with pytest.raises(ConfigError, match=message):
        run_spider(Titles(site.url), **{"job": "job", **settings})
    assert not site.log
    assert not list(tmp_path.iterdir())


def test_each_layer_of_settings_overrides_only_what_it_sets(serve):
    site = serve({"/": page()})
    spider = Titles(site.url)
    spider.config = RunConfig(user_agent="spider", headers={"A": "spider"}, obey_robots=False)
    run_spider(
        spider, RunConfig(headers={"A": "config"}, obey_robots=True, user_agent="config"), user_agent="word"
    )
    assert (site.hit("/").headers["a"], site.hit("/").headers["user-agent"]) == ("config", "word")
    assert len(site.log) == 2
    run_spider(spider, RunConfig(retries=0))
    assert [hit.headers["a"] for hit in site.log[2:]] == ["spider"]
    with pytest.raises(dataclasses.FrozenInstanceError):
        spider.config.retries = 1


def test_a_spider_is_named_after_its_class_unless_it_says_otherwise():
    class Named(Spider):
        name = "given"

    assert [type("Child", (base,), {}).name for base in (Spider, Titles, Named)] == [
        "child",
        "child",
        "given",
    ]


def test_the_logger_writes_fields_and_keeps_secrets(caplog):
    with caplog.at_level(logging.INFO):
        Titles().log.info("saw %d", 2, note="a b\x1b[2J\n", url="http://u:secret@a.test/")
    (record,) = caplog.records
    assert record.getMessage() == 'saw 2 spider=titles note="a b\\u001b[2J\\n" url=http://***@a.test/'
    assert (record.name, record.filename, record.event) == (
        "bombyx.spider.titles",
        "test_request.py",
        "saw 2",
    )


def test_importing_configures_nothing_and_loads_no_extra():
    check = """
import logging, sys
from bombyx import *
assert not logging.root.handlers and not logging.getLogger("bombyx").handlers
assert not {"click", "rich", "playwright", "distributed", "pyarrow"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", check], check=True)


def test_a_plain_crawl_loads_no_feature_that_it_does_not_use(serve):
    site = serve({"/": "<h1>One</h1><a href=/two>two</a>", "/two": "<h1>Two</h1>"})
    crawl = f"""
import sys
from bombyx import Spider, run_spider

class Plain(Spider):
    start_urls = ["{site.url}"]

    def parse(self, response):
        yield {{"title": response.text_from("h1")}}
        yield response.follow_links()

assert run_spider(Plain, output="out.jsonl").items == 2
print(*sys.modules)
"""
    loaded = subprocess.run([sys.executable, "-c", crawl], check=True, capture_output=True, text=True).stdout
    unused = """
    browser cli engine.remote html.data html.forms html.main_content html.markdown html.microdata html.records
    html.tables middlewares.proxy net.cache net.impersonation net.logins net.mirror outputs.csv outputs.parquet
    outputs.postgres outputs.sqlite outputs.xlsx outputs.xml spiders.downloads
    """
    assert not {f"bombyx.{name}" for name in unused.split()} & set(loaded.split())


def test_every_released_name_is_still_public():
    expected = """
    BombyxError CallbackPipeline ConfigError CsvPipeline Download DropItem Failure FailureGroup Headers HtmlElement
    HtmlResponse HttpError Item ItemPipeline JsonLinesPipeline JsonPipeline Links Middleware ParquetPipeline
    PipelineError ProxyMiddleware Render Report Request Response Retry RetryMiddleware RunConfig SelectorError
    SitemapSpider SkipNonHtmlMiddleware SkipRequest Spider SpiderError SqlitePipeline StopCrawl Upload
    UserAgentMiddleware XmlPipeline __version__ crawl item_from meta_keys run_spider stream
    """
    assert set(bombyx.__all__) >= set(expected.split())
    assert all(hasattr(bombyx, name) for name in bombyx.__all__)


def test_a_key_of_your_own_decides_what_is_a_duplicate(serve):
    site = serve({"/a": page("a", "/next"), "*": page("other")})
    keys = [("/a", "one"), ("/b", "one"), ("/c", "two"), ("/c", "three")]
    report, _ = collect(Titles(*(Request(site.url + path, key=key).with_priority(1) for path, key in keys)))
    assert (sorted(site.targets), report.skipped) == (["/a", "/c", "/c", "/next"], {"duplicate": 1})
