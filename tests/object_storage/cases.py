"""Outputs and downloads in object storage. test_object_storage.py runs these, where only loopback can be reached."""

# ruff: noqa: B023

import hashlib
import os
import random
import re
import shutil
import subprocess
import time
import uuid
from pathlib import Path

import pytest
from helpers import BOMBYX, Doing, Titles, bombyx, multiset, rows, running, wait_until
from postgres_server import cutting_relay
from server import Reply, in_turn, page, tree
from stores import S3, SECRET, TOKEN, Azure

from bombyx import ConfigError, CsvPipeline, PipelineError, Spider, run_spider

if Path("/proc/net/route").read_text().count("\n") > 1:
    pytest.exit("These cases must not have a network. Run tests/test_object_storage.py.", 1)

DATE = "Mon, 01 Jan 2024 00:00:00 GMT"
only_one_store = pytest.mark.parametrize("store", ["s3"], indirect=True)


@pytest.fixture(scope="session", params=["s3", "azure"])
def store(request, tmp_path_factory):
    with {"s3": S3, "azure": Azure}[request.param].started(tmp_path_factory.mktemp("store")) as started:
        yield started


class Bucket:
    def __init__(self, store, monkeypatch):
        self.store, self._monkeypatch = store, monkeypatch
        self.name = uuid.uuid4().hex
        self.url = f"{store.scheme}://{self.name}"
        store.create(self.name)
        self.reach_at(store.port)

    def reach_at(self, port):
        for name, value in self.store.environment(port).items():
            self._monkeypatch.setenv(name, value)

    def objects(self):
        return self.store.objects(self.name)

    def rows(self, key):
        (copy := Path(f"copy-{Path(key).name}")).write_bytes(self.objects()[key])
        return rows(copy)


@pytest.fixture
def bucket(store, monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith(("AWS_", "AZURE_", "GOOGLE_")):
            monkeypatch.delenv(name)
    for name in ("HOME", "XDG_CACHE_HOME", "TMPDIR"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    return Bucket(store, monkeypatch)


def shop(serve, **prices):
    pages = {f"/{name}": f"<h1>{name}</h1><p>{price}</p>" for name, price in prices.items()}
    return serve({"/": page("home", *pages), **pages})


class Prices(Titles):
    def parse(self, response):
        yield {"name": response.text_from("h1"), "price": response.text_from("p")}
        yield response.follow_css("a")


class Pages(Titles):
    def parse(self, response):
        yield {"url": response.url, "markdown": response.text_from("body")}
        yield response.follow_css("a")


def test_every_format_has_the_bytes_that_a_file_gets(bucket, serve):
    names = [f"é 中+%41#.{each}" for each in "jsonl jsonl.gz json csv xml sqlite parquet xlsx".split()]  # noqa: SIM905
    outputs = [*(f"{bucket.url}/{{name}}/{name}" for name in names), *(f"here/{name}" for name in names)]
    report = run_spider(Titles(serve(tree(30)).url + "/0"), output=outputs, job="job")
    assert (report.ok, report.hints) == (True, {})
    assert bucket.objects() == {f"{Titles().name}/{name}": Path("here", name).read_bytes() for name in names}
    assert sorted(os.listdir()) == ["here", "job"]


@only_one_store
def test_a_pipeline_keeps_its_options_and_a_refused_row_fails_alone(bucket, serve):
    spider = Doing(lambda *_: [{"a": "1", "b": "2"}, {"a": "\f", "b": "3"}], shop(serve).url)
    pipeline = CsvPipeline(f"{bucket.url}/o.csv", ["b"])
    report = run_spider(spider, item_pipelines=[pipeline], output=f"{bucket.url}/o.xml", max_failures=1)
    assert (report.ok, report.failed_items) == (True, 1)
    assert (bucket.rows("o.csv"), bucket.rows("o.xml")) == ([{"b": "2"}, {"b": "3"}], [{"a": "1", "b": "2"}])


@only_one_store
async def test_a_pipeline_outside_a_crawl_makes_no_folder_of_a_url(bucket):
    with pytest.raises(PipelineError, match="only a crawl"):
        await CsvPipeline(f"{bucket.url}/o.csv").open()
    assert os.listdir() == []


def test_only_an_ok_crawl_replaces_last_nights_object_and_the_rows_of_another_can_be_had(bucket, serve):
    site, url = shop(serve, a=1, b=2), f"{bucket.url}/o.csv"
    assert run_spider(Prices(site.url), output=url).ok
    last_night = bucket.objects()
    site.routes["/b"] = Reply("", 400)
    report = run_spider(Prices(site.url), output=url)
    assert (report.ok, bucket.objects()) == (False, last_night)
    job = re.search(r"bombyx export (\S+)", report.hints["export"])[1]
    assert bombyx("export", job, "-o", f"{bucket.url}/some.csv").returncode == 0
    assert [row["name"] for row in bucket.rows("some.csv")] == ["home", "a"]


def test_a_trial_run_keeps_the_last_whole_object_until_a_crawl_finishes(bucket, serve):
    site, url = shop(serve, a=1, b=2), f"{bucket.url}/o.jsonl"
    run_spider(Prices(site.url), output=url)
    whole = bucket.objects()["o.jsonl"]
    for _ in range(2):
        report = run_spider(Prices(site.url), output=url, max_items=1)
        assert (len(bucket.rows("o.jsonl")), bucket.objects()["o.jsonl.last-good"]) == (1, whole)
        assert "o.jsonl.last-good" in str(report.hints)
    run_spider(Prices(site.url), output=url)
    assert (list(bucket.objects()), len(bucket.rows("o.jsonl"))) == (["o.jsonl"], 3)


def refusing_all_but_the_check(hit):
    """A store whose refusals repeat the request, as S3's do."""
    if "bombyx-check" in hit.path or "list-type" in hit.target:
        return Reply(
            "<ListBucketResult/>" * (hit.method == "GET"), 200, {"ETag": '"1"', "Last-Modified": DATE}
        )
    return Reply(
        f"<Error><Code>AccessDenied</Code><Message>{hit.target} {hit.headers}</Message></Error>", 403
    )


def test_a_failed_upload_leaves_the_history_and_a_resume_sends_the_changes_with_no_request(bucket, serve):
    site = shop(serve, a=1, b=2)
    settings = {"key": "name", "history": "history", "changes": f"{bucket.url}/changes.jsonl"}
    assert run_spider(Prices(site.url), **settings).ok
    first = bucket.objects()
    site.routes["/a"] = "<h1>a</h1><p>5</p>"
    bucket.reach_at(serve({"*": refusing_all_but_the_check}).port)
    report = run_spider(Prices(site.url), job="job", **settings)
    assert report.problems == [f"cannot write {settings['changes']}: the store answered 403 AccessDenied"]
    assert bucket.objects() == first
    bucket.reach_at(bucket.store.port)
    asked = len(site.log)
    assert (run_spider(Prices(site.url), job="job", **settings).ok, len(site.log)) == (True, asked)
    assert [(row["change"], row["key"]) for row in bucket.rows("changes.jsonl")] == [("changed", "a")]
    assert run_spider(Prices(site.url), **settings).ok
    assert bucket.objects() == {"changes.jsonl": b""}


@pytest.mark.parametrize(
    "flags", ["-o {}/o.csv", "-o {}/pages/ --markdown", "--download a --download-to {}/files"]
)
def test_a_missing_bucket_is_found_before_the_first_page(bucket, serve, cli, flags):
    site = shop(serve)
    _, said = cli(f"scrape {site.url} {flags.format(bucket.url + 'x')}", status=2)
    assert (bool(re.search("404 (NoSuchBucket|ContainerNotFound)", said)), site.log) == (True, [])


def test_a_refusal_that_repeats_the_secrets_puts_none_in_the_log_the_report_or_the_job(
    bucket, serve, monkeypatch
):
    bucket.reach_at((refusing := serve({"*": refusing_all_but_the_check})).port)
    if bucket.store.scheme == "az":
        sas = (
            f"BlobEndpoint={refusing.url}/tester;AccountName=tester;SharedAccessSignature={bucket.store.sas}"
        )
        monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", sas)
    done = bombyx(
        "scrape",
        shop(serve).url,
        "-o",
        f"{bucket.url}/o.csv",
        "--job=job",
        "--report=r.json",
        "--log-level=debug",
    )
    assert (done.returncode, "AccessDenied" in done.stderr) == (1, True)
    assert "Next: bombyx resume job" in done.stderr
    assert re.search(f"{TOKEN}|sig=", str(refusing.log[-1]))
    kept = done.stderr + Path("r.json").read_text() + Path("job").read_text("latin-1")
    assert not re.search(f"{TOKEN}|{SECRET}|sig=|Signature", kept)


@only_one_store
@pytest.mark.parametrize(
    ("url", "why"),
    [
        ("s3://key:hunter2@bucket/o.csv", "in the environment"),
        ("s3://key:hunter2/x@bucket/o.csv", "in the environment"),
        ("az://container/o.csv?hunter2", "in the environment"),
        ("s3:///o.csv", "names no bucket"),
        ("s3://o.csv", "no file in it"),
        ("s3://bucket/o", "cannot tell the format"),
        (["s3://bucket/o.csv"] * 2, "twice"),
    ],
)
def test_a_url_that_cannot_work_is_refused_and_not_repeated(bucket, serve, url, why):
    with pytest.raises(ConfigError, match=why) as refusal:
        run_spider(Titles(shop(serve).url), output=url, job="job")
    assert ("hunter2" in str(refusal.value), os.listdir()) == (False, [])


@only_one_store
def test_a_profile_gives_the_keys_the_region_and_the_endpoint(bucket, serve, monkeypatch):
    listening = serve({"*": Reply("", 200, {"ETag": '"1"'})})
    for name in bucket.store.environment(0):
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_PROFILE", "night")
    Path(".aws").mkdir()
    Path(".aws/credentials").write_text("[night]\naws_access_key_id = owl\naws_secret_access_key = hoot\n")
    Path(".aws/config").write_text(f"[profile night]\nregion = eu-west-2\nendpoint_url = {listening.url}\n")
    assert run_spider(Titles(shop(serve).url), output="s3://b/o.csv").ok
    assert re.search(r"Credential=owl/\d+/eu-west-2/", listening.hit("/b/o.csv").headers["authorization"])


@only_one_store
def test_googles_url_sends_its_token_and_the_file(bucket, serve, monkeypatch):
    listening = serve({"*": Reply("", 200, {"ETag": '"1"'})})
    monkeypatch.setenv("GOOGLE_BASE_URL", listening.url)
    monkeypatch.setenv("GOOGLE_BEARER_TOKEN", TOKEN)
    assert run_spider(Titles(shop(serve).url), output="gs://b/o.csv").ok
    (put,) = [hit for hit in listening.log if hit.method == "PUT" and hit.body]
    assert (put.body, put.headers["authorization"]) == (b"title\r\nhome\r\n", f"Bearer {TOKEN}")


def test_a_markdown_folder_mirrors_the_site_and_a_bad_night_changes_nothing(bucket, serve):
    site, url = shop(serve, a=1, b=2, c=3), f"{bucket.url}/pages/"
    bucket.store.put(bucket.name, "pages/notes.md", b"mine")

    def crawl():
        report = run_spider(Pages(site.url), output=[url, "pages/"])
        files = {f"pages/{path.name}": path.read_bytes() for path in Path("pages").glob("*.md")}
        return report, files | {"pages/notes.md": b"mine"}

    def pages():
        return {key: data for key, data in bucket.objects().items() if key != "pages/.bombyx.json"}

    report, first = crawl()
    assert (report.files["new"], pages()) == (4, first)
    site.routes |= {"/a": "<h1>a</h1><p>5</p>", "/b": Reply("", 400)}
    assert (crawl()[0].ok, pages()) == (False, first)
    site.routes["/b"] = Reply("", 404)
    report, third = crawl()
    assert (report.ok, report.files["gone"], len(third), pages()) == (True, 1, 4, third)


class Files(Spider):
    def __init__(self, site, folder):
        self.start_urls, self.folder = [site], folder

    async def parse(self, response):
        links = [response.urljoin(link.attr("href")) for link in response.select("a")]
        return [
            {"path": file.path, "sha256": file.sha256} for file in await self.download(links, self.folder)
        ]


def test_downloads_go_up_once_and_one_that_failed_follows_on_a_retry(bucket, serve):
    bodies = {"/small.bin": b"\1" * 10, "/large.bin": random.Random(1).randbytes(9 * 2**20)}
    routes = {path: Reply(body, headers={"Content-Type": "image/x"}) for path, body in bodies.items()}
    routes["/small.bin"] = in_turn(Reply("", 400), routes["/small.bin"])
    site, folder = serve({"/": page("", *bodies), **routes}), f"{bucket.url}/files"
    assert not run_spider(Files(site.url, folder), job="job").ok
    assert run_spider(Files(site.url, folder), job="job", retry_failed=True).ok
    asked = len(site.hits)
    assert run_spider(Files(site.url, folder + "/"), output="o.jsonl").ok
    stored = {f"{bucket.url}/{key}": data for key, data in bucket.objects().items()}
    assert (sorted(stored.values()), len(site.hits)) == (sorted(bodies.values()), asked + 1)
    digests = {url: hashlib.sha256(data).hexdigest() for url, data in stored.items()}
    assert {row["path"]: row["sha256"] for row in rows("o.jsonl")} == digests
    assert [path for path in Path("bombyx").rglob("*") if path.is_file()] == []


@only_one_store
def test_a_download_that_cannot_go_up_stops_the_crawl_and_a_resume_brings_its_row(bucket, serve):
    site = serve({"/": page("", "/a.bin"), "/a.bin": Reply(b"\1", headers={"Content-Type": "image/x"})})
    arguments = ["--download=a", f"--download-to={bucket.url}/files", "-oo.jsonl", "--job=job"]
    bucket.reach_at(serve({"*": refusing_all_but_the_check}).port)
    done = bombyx("scrape", site.url, *arguments)
    assert (done.returncode, "cannot save files in" in done.stderr, bucket.objects()) == (1, True, {})
    bucket.reach_at(bucket.store.port)
    assert bombyx("resume", "job").returncode == 0
    assert [row["files"] for row in rows("o.jsonl")] == [[f"{bucket.url}/{key}" for key in bucket.objects()]]


SPIDER = """
from bombyx import Spider

class Rows(Spider):
    def __init__(self, site: str, size: int = 9000):
        self.start_urls, self.size = [site + "/0"], size

    def parse(self, response):
        for k in range(5):
            yield {"id": f"{response.text_from('h1')}-{k}", "text": "x" * self.size}
        yield response.follow_css("a")
"""


@pytest.mark.timeout(3600)
def test_killed_over_and_over_with_connections_cut_an_object_is_last_nights_or_has_each_row_once(
    bucket, serve, request
):
    site, rng, cutter = serve(tree(200, wait=0.02)), random.Random(5), random.Random(6)
    Path("spider.py").write_text(SPIDER)
    keys = ["o.jsonl", "o.csv", "o.jsonl.gz"]  # the first two are large enough to go up in parts
    command = [*BOMBYX, "run", "spider.py", f"-asite={site.url}", "--job=job/job"]
    command += [f"-o{bucket.url}/{key}" for key in keys]
    whole = multiset({"id": f"{n}-{k}", "text": "x" * 9000} for n in range(200) for k in range(5))
    kills, in_upload, sent = 0, 0, []

    def is_last(data):
        sent.append(len(data))
        return cutter.random() < (0.1 if data.startswith((b"PUT", b"POST", b"HTTP")) else 0.001)

    def check(may_be_old):
        objects = bucket.objects()
        for key in keys:
            Path(key).write_bytes(objects[key])
            assert (may_be_old and objects[key] == b"last night") or multiset(rows(key)) == whole

    with cutting_relay(bucket.store.port, is_last) as (port, cuts):
        bucket.reach_at(port)
        while kills < request.config.getoption("kills") or not (in_upload and cuts):
            shutil.rmtree("job", ignore_errors=True)
            for key in keys:
                bucket.store.put(bucket.name, key, b"last night")
            status = None
            while status != 0:
                asked, due = len(site.log) + rng.randrange(250), rng.randrange(2**20, 30 * 2**20)
                sent.clear()
                with running(*command, stderr=subprocess.PIPE, text=True) as process:
                    wait_until(
                        lambda: len(site.log) > asked or sum(sent) > due or process.poll() is not None, 90
                    )
                    time.sleep(rng.uniform(0, 0.05))
                    process.kill()
                    status, said = process.wait(), process.stderr.read()
                assert status in (0, -9) or "cannot write" in said, said
                kills, in_upload = kills + (status == -9), in_upload + (status == -9 and sum(sent) > 2**20)
                check(may_be_old=status != 0)
            assert (os.listdir("job"), set(bucket.objects()) - {".bombyx-check"}) == (["job"], set(keys))
    print(f"{kills} kills, {in_upload} of them in an upload, and {len(cuts)} cuts")
