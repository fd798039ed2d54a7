"""A PostgreSQL table as the output, against a real server."""

import random
import shutil
import subprocess
import time
from decimal import Decimal
from itertools import count
from pathlib import Path

import pytest
from helpers import BOMBYX, bombyx, multiset, need_module, reasons, rows, running, unavailable, wait_until
from postgres_server import PASSWORD, cutting_relay, is_commit, postgres, programs
from server import free_port, tree
from test_exports import export
from test_nightly import night

from bombyx import CallbackPipeline, ConfigError, RunConfig


def url(port, table="t"):
    return f"postgresql://bombyx:{PASSWORD}@127.0.0.1:{port}/postgres?table={table}"


class Database:
    def __init__(self, port, connection):
        self.port, self.run, self.url = port, connection.execute, url(port)

    def rows(self, table="t"):
        return self.run(f"SELECT * FROM {table} ORDER BY 1").fetchall()

    def types(self):
        query = "SELECT column_name, data_type FROM information_schema.columns WHERE table_name = 't'"
        return dict(row.values() for row in self.run(query))


@pytest.fixture(scope="module")
def port():
    need_module("psycopg")
    if programs() is None:
        unavailable("PostgreSQL")
    with postgres() as port:
        yield port


@pytest.fixture
def db(port):
    import psycopg

    address = url(port).partition("?")[0]
    with psycopg.connect(address, autocommit=True, row_factory=psycopg.rows.dict_row) as connection:
        connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        yield Database(port, connection)


def test_the_table_is_made_with_typed_columns_and_gives_back_what_went_in(db):
    text = 'é\t\\N \\u0000 "\n\\.\n😀'
    item = {
        "n": 1,
        "x": 0.1,
        "ok": True,
        "text": text,
        "tags": ["a"],
        "deep": {"k": text},
        "big": 2**70,
        "no": None,
    }
    assert export([item], db.url).ok
    assert db.rows() == [item]
    types = ["bigint", "double precision", "boolean", "text", "jsonb", "jsonb", "numeric", "text"]
    assert db.types() == dict(zip(item, types, strict=True))


def test_the_table_gains_and_widens_columns_as_later_batches_need(db):
    first = {"n": 1, "price": 10, "exact": 2**60 + 1, "sku": 7, "any": "x", "late": None}
    second = {"n": 2, "price": 10.5, "exact": 0.5, "sku": "A7", "any": ["y"], "late": True, "new": 1}
    for limit in (1, None):
        assert export([first, second], db.url, job="job", max_items=limit).ok
    assert db.rows() == [first | {"sku": "7", "new": None}, second]


def test_on_a_later_night_a_number_stays_a_number(db):
    export([{"n": 1, "price": 10}], db.url)
    report = export([{"n": 2, "price": "sold out"}, {"n": 3, "price": 10.5}], db.url)
    assert db.rows() == [{"n": 1, "price": 10}, {"n": 3, "price": 10.5}]
    assert [failure.item["n"] for failure in report.failures] == [2]


def test_with_a_key_rows_are_upserted_and_none_is_deleted(db):
    export([{"a": 1, "b": n, "sale": "x"} for n in (1, 2, 3)], db.url, key=["a", "b"])
    version = "SELECT xmin::text FROM t WHERE b = 2"
    before = db.run(version).fetchall()
    assert export(
        [{"a": 1, "b": 1}, {"a": 1, "b": 2, "sale": "x"}, {"a": 2, "b": 1}], db.url, key=["a", "b"]
    ).ok
    found = {(row["a"], row["b"]): row["sale"] for row in db.rows()}
    assert found == {(1, 1): None, (1, 2): "x", (1, 3): "x", (2, 1): None}
    assert db.run(version).fetchall() == before  # a row that has not changed is not written


@pytest.mark.parametrize("index", ["UNIQUE", ""])
def test_a_table_that_exists_is_used_as_it_is(db, index):
    db.run(
        "CREATE SCHEMA IF NOT EXISTS shop; DROP TABLE IF EXISTS shop.t;"
        f"CREATE TABLE shop.t (id serial, sku text {index}, price numeric(6, 2),"
        "tags text[], note text DEFAULT 'none');"
        "INSERT INTO shop.t (sku, note) VALUES ('a', 'mine'), ('z', 'mine')"
    )
    items = [{"sku": "a", "price": "1.5"}, {"sku": "b", "tags": ["x"]}, {"sku": "c", "note": "n", "new": 1}]
    assert export(items, url(db.port, "shop.t"), key="sku").ok
    assert sorted(list(row.values())[1:] for row in db.rows("shop.t")) == [
        ["a", Decimal("1.50"), None, "mine", None],
        ["b", None, ["x"], "none", None],
        ["c", None, None, "n", 1],
        ["z", None, None, "mine", None],
    ]


def test_a_refused_row_fails_alone_and_is_retried_for_the_database_alone(db):
    db.run("CREATE TABLE t (n int CONSTRAINT small CHECK (n != 14), s text)")
    items = [{"n": n, "s": "\0" * (n == 20)} for n in range(50)]
    doubled = [CallbackPipeline(lambda item, _: item | {"n": 2 * item["n"]})]

    def run(**more):
        return export(items, db.url, "o.jsonl", job="job", key="n", item_pipelines=doubled, **more)

    report = run()
    assert (report.ok, report.finished, report.items, len(db.rows())) == (False, True, 48, 48)
    assert [failure.item["n"] for failure in report.failures] == [14, 40]
    assert "small" in report.failures[0].message
    db.run("ALTER TABLE t DROP CONSTRAINT small")
    report = run(retry_failed=True)
    assert (reasons(report), report.items, report.fields["n"]) == (["output"], 49, 49)
    assert [row["n"] for row in db.rows()] == [n for n in range(0, 100, 2) if n != 40]
    assert len(rows("o.jsonl")) == 50


def test_field_names_stay_names(db):
    db.run("CREATE TABLE precious (a int)")
    plain = ['a"); DROP TABLE precious; --', "%s %(x)s {0}", "Case", "case", "item", "select", "ü"]
    item = {name: n for n, name in enumerate([*plain, "xmin", "xmin_", "", "a\0", "é" * 40, "é" * 41])}
    assert export([item], url(db.port, "x%22%3B%25s"), key=plain[0]).ok
    (row,) = db.rows('"x"";%s"')
    assert (list(row)[:9], list(row.values())) == ([*plain, "xmin_", "xmin__"], list(item.values()))
    assert db.rows("precious") == []


def test_items_that_are_no_objects_or_are_empty_are_rows_too(db):
    assert export([{}], db.url).ok
    assert export(["bare"], db.url).ok
    assert db.rows() == [{"value": "bare"}, {"value": None}]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda text: text.replace("?", "?sslmode=nonsense&"),
        lambda text: text.replace("/postgres?", "/missing?"),
        lambda text: text.replace("=t", "=missing.t"),
        lambda text: text.replace("@", "x@"),
        lambda text: text.replace("@", "%zz@"),
        lambda text: text.replace(":s3", ":a@s3"),
        lambda text: text.replace(":s3", ":a/s3"),
        lambda text: text.replace("127.0.0.1", "[127.0.0.1"),
        lambda text: text.replace("postgresql:", "mysql:") + ".db",
        lambda text: url(free_port()),
    ],
)
def test_a_database_that_cannot_be_used_is_refused_without_its_password(db, spoil):
    with pytest.raises(ConfigError) as caught:
        export([{"a": 1}], spoil(db.url))
    assert PASSWORD not in str(caught.value) + repr(RunConfig(output=spoil(db.url)))


def test_the_password_is_in_no_log_report_or_status_and_export_reaches_the_database(db, serve):
    db.run("CREATE TABLE t (title int CHECK (title != 1))")
    flags = [
        "--field=title=h1",
        "--follow=a",
        "--key=title",
        "--job=job",
        "--report=r.json",
        "--log-level=debug",
    ]
    done = bombyx("scrape", f"{serve(tree(4)).url}/0", "-o", db.url, *flags)
    shown = [done.stderr, Path("r.json").read_text(), bombyx("status", "job").stdout]
    exported = bombyx("export", "job", "-o", db.url, "-o", url(db.port, "all_rows"))
    for text in (*shown, exported.stderr):
        assert (PASSWORD in text, "/postgres?table=t" in text, "t_title_check" in text) == (False, True, True)
    assert (done.returncode, exported.returncode, len(db.rows()), len(db.rows("all_rows"))) == (1, 1, 3, 4)


def test_changes_may_go_to_a_table(db):
    night({"a": 1, "b": 1}, changes=db.url)
    night({"a": 2}, changes=db.url, max_drop=1)
    assert [(row["change"], row["key"], row["before"]) for row in db.rows()][:2] == [
        ("changed", "a", {"sku": "a", "price": 1}),
        ("gone", "b", {"sku": "b", "price": 1}),
    ]


def test_a_database_that_stays_away_stops_the_crawl_resumably(db, monkeypatch):
    monkeypatch.setattr("bombyx.outputs.postgres.output._RECONNECT_SECONDS", 0.1)
    items = [{"n": n} for n in range(9)]
    export(items, db.url, job="job", max_items=4)
    with cutting_relay(db.port, is_commit) as (port, _):
        report = export(items, url(port), job="job")
    assert (report.ok, report.finished) == (False, False)
    assert export(items, db.url, job="job").ok
    assert db.rows() == items


def test_a_connection_that_is_cut_after_any_statement_of_a_batch_costs_no_row(db):
    def in_batch(place):
        sent = []

        def is_last(data):
            if b"SAVEPOINT" in data or (sent and data[:1] in b"QP"):
                sent.append(data)
                return len(sent) == place + 1
            return False

        return is_last

    items = [{"n": 0}, {"n": 1, "text": "\0"}]
    for place in count():
        db.run("DROP TABLE IF EXISTS t")
        with cutting_relay(db.port, in_batch(place)) as (port, cuts):
            report = export(items, url(port), max_failures=1)
        assert (place, report.problems, report.failed_items, db.rows()) == (place, [], 1, [{"n": 0}])
        if not cuts:
            break
    assert place > 30


SPIDER = """
from bombyx import Spider

class Rows(Spider):
    def __init__(self, site: str, night: int):
        self.start_urls, self.night = [site + "/0"], night

    def parse(self, response):
        number = int(response.text_from("h1"))
        for k in range(5):
            if (number + k) % 20 != self.night:  # some go, and some come
                price = number + (self.night / 2 if k == 2 else 0)
                yield {"id": f"{number}-{k}", "price": price, f"late{number // 97}": ["x"]}
        yield {"id": "on every page"}
        if number % 100 == 50:
            yield {"id": f"refused {number}", "nul": "\\0"}
        yield response.follow_css("a")
"""


@pytest.mark.timeout(3600)
def test_killed_and_cut_off_over_and_over_the_tables_and_changes_end_as_if_it_never_was(db, serve, request):
    Path("spider.py").write_text(SPIDER)
    site, rng, kills = serve(tree(600)), random.Random(2), 0

    def command(name, port, night):
        flags = [f"--job={name}/job{night}", f"--history={name}/h", f"--changes={name}/{night}.jsonl"]
        arguments = ["-a", f"site={site.url}", "-a", f"night={night}", "--key=id", "--max-failures=6"]
        return ["run", "spider.py", *arguments, *flags, "-o", url(port, name), f"--report={name}.json"]

    def outcome(name):
        report = rows(f"{name}.json")
        counts = [report[count] for count in ("items", "failed_items", "dropped", "new", "changed", "gone")]
        saved = db.run(f"SELECT * FROM {name}_log").fetchall()
        return counts, multiset(db.rows(name)), multiset(saved), multiset(rows(f"{name}/1.jsonl"))

    def start(name):
        """Night 0, and then a trigger that logs each insert that is tried: an upsert would hide one made twice."""
        db.run(f"DROP TABLE IF EXISTS {name}, {name}_log")
        shutil.rmtree(name, ignore_errors=True)
        assert bombyx(*command(name, db.port, 0)).returncode == 0
        db.run(
            f"CREATE TABLE {name}_log (id text); CREATE OR REPLACE FUNCTION {name}() RETURNS trigger AS "
            f"'BEGIN INSERT INTO {name}_log VALUES (NEW.id); RETURN NEW; END' LANGUAGE plpgsql;"
            f"CREATE TRIGGER log BEFORE INSERT ON {name} FOR EACH ROW EXECUTE FUNCTION {name}()"
        )

    start("whole")
    assert bombyx(*command("whole", db.port, 1)).returncode == 0
    assert outcome("whole")[0] == [2851, 6, 599, 150, 540, 150]
    with cutting_relay(db.port, lambda data: rng.random() < (0.3 if is_commit(data) else 0.002)) as (
        port,
        cuts,
    ):
        while kills < request.config.getoption("kills") // 3 or len(set(cuts)) < 2:
            site.routes, status = tree(600), None
            start("killed")
            site.routes = tree(600, wait=0.02)
            while status != 0:
                asked = len(site.log)
                with running(*BOMBYX, *command("killed", port, 1), stderr=subprocess.PIPE) as process:
                    wait_until(lambda: len(site.log) > asked or process.poll() is not None, 90)  # noqa: B023
                    time.sleep(rng.uniform(0.1, 1.2))
                    process.kill()
                    status = process.wait()
                    assert status in (0, -9), process.stderr.read()
                kills += status == -9
            assert outcome("killed") == outcome("whole")
    print(f"{kills} kills, {len(cuts)} cuts, {cuts.count('commit')} of them at a commit")
