"""A PostgreSQL table as the output, against a real server."""

import random
import re
import shlex
import shutil
import subprocess
import time
from contextlib import contextmanager
from decimal import Decimal
from itertools import count
from pathlib import Path

import pytest
from helpers import (
    BOMBYX,
    ROOT,
    Titles,
    bombyx,
    interrupt,
    multiset,
    need_module,
    program,
    reasons,
    rows,
    running,
    unavailable,
    wait_until,
)
from postgres_server import PASSWORD, cutting_relay, is_commit, pgbouncer, postgres, programs
from server import free_port, tree
from test_exports import export
from test_nightly import night

from bombyx import CallbackPipeline, ConfigError, RunConfig, run_spider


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
    assert db.rows() == [first | {"new": None}, second]


def test_on_a_later_night_a_number_stays_a_number(db):
    export([{"n": 1, "price": 10}], db.url)
    report = export([{"n": 2, "price": "sold out"}, {"n": 3, "price": 10.5}], db.url)
    assert db.rows() == [{"n": 1, "price": 10}, {"n": 3, "price": 10.5}]
    assert [failure.item["n"] for failure in report.failures] == [2]


@pytest.mark.parametrize("later", [2**60, "text", [1]])
def test_widening_a_column_keeps_every_digit(db, later):
    db.run("ALTER ROLE bombyx SET extra_float_digits = -3")
    values = [1234567890123456, 0.1 + 0.2, later]
    for limit in (2, None):
        assert export([{"n": n, "v": v} for n, v in enumerate(values)], db.url, job="job", max_items=limit).ok
    db.run("ALTER ROLE bombyx RESET ALL")
    assert [str(row["v"]) for row in db.rows()] == list(map(str, values))


@pytest.mark.parametrize(
    ("first", "later"),
    [(1, "007"), (1, "7"), (0.5, "NaN"), (True, "no"), (True, 1), ("a", 7), ("a", False), ("a", ["b"])],
)
def test_on_a_later_night_no_value_is_turned_into_another_kind(db, first, later):
    export([{"n": 1, "v": first}], db.url)
    items = [{"n": 2, "v": later}, {"n": 3, "v": first}]
    (failure,) = export(items, db.url, job="job").failures
    assert (failure.item, [row["n"] for row in db.rows()]) == (items[0], [1, 3])
    assert "the column 'v' is" in failure.message
    db.run("ALTER TABLE t ALTER v TYPE jsonb USING to_jsonb(v)")
    assert export(items, db.url, job="job", retry_failed=True).ok
    assert db.rows() == [{"n": 1, "v": first}, *items]


def test_a_key_never_overwrites_the_row_of_another(db):
    export([{"k": 7, "v": "seven"}, {"k": 8, "v": "eight"}], db.url, key="k")
    others = ["007", " 7", "+7"]
    report = export([{"k": key, "v": "new"} for key in [*others, "8"]], db.url, key="k")
    assert [failure.item["k"] for failure in report.failures] == others
    assert db.rows() == [{"k": 7, "v": "seven"}, {"k": 8, "v": "new"}]


def test_keys_that_are_numbers_and_text_share_a_column_of_text(db):
    for limit in (1, None):
        export([{"k": 7, "v": 1}, {"k": "007", "v": 2}], db.url, key="k", job="job", max_items=limit)
    assert export([{"k": 7, "v": 3}], db.url, key="k").ok
    assert db.rows() == [{"k": "007", "v": 2}, {"k": "7", "v": 3}]


def test_two_tables_of_one_name_each_get_every_row(db):
    db.run('DROP SCHEMA IF EXISTS "b%" CASCADE; CREATE SCHEMA "b%"; CREATE TABLE "b%".t (n int)')
    through_the_path = db.url + "&options=-csearch_path%3Dpublic,b%25"
    items = [{"n": 1}, {"n": 2}]
    assert export(items, through_the_path, url(db.port, "public.t")).ok
    assert export(items, url(db.port, "b%25.u")).ok
    assert db.rows('"b%".t') == db.rows('"b%".u') == db.rows() == items
    db.run('DROP SCHEMA "b%" CASCADE')


def test_a_job_whose_batches_were_noted_under_the_bare_name_goes_on(db):
    items = [{"n": n} for n in range(5)]
    export(items, db.url, job="job", max_items=2)
    db.run("UPDATE bombyx_batches SET target = 't'")
    assert (export(items, db.url, job="job").ok, db.rows()) == (True, items)


def test_through_pgbouncer_nothing_is_left_for_the_next_client(db):
    import psycopg

    left = """SELECT (SELECT count(*) FROM pg_class WHERE relpersistence = 't'),
        (SELECT count(*) FROM pg_prepared_statements), (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'),
        (SELECT count(*) FROM pg_settings WHERE name IN ('extra_float_digits', 'idle_in_transaction_session_timeout')
         AND source = 'session')"""
    with pgbouncer(program("pgbouncer"), db.port) as port:
        items = [{"sku": n, "price": "\0" * (n == 9)} for n in range(40)]
        assert export(items, url(port, "plain"), max_failures=1).items == 39
        assert night({}, *items, output=url(port), changes=url(port, "c"), max_failures=2).ok
        with psycopg.connect(url(port).partition("?")[0]) as other:
            assert other.execute(left).fetchall() == [(0, 0, 0, 0)]
    assert (db.rows() == db.rows("plain"), len(db.rows()), len(db.rows("c"))) == (True, 39, 39)


def test_a_row_that_is_there_keeps_the_users_columns_and_uses_up_no_sequence(db):
    db.run("CREATE TABLE t (id serial, sku text UNIQUE, price int, owner text NOT NULL)")
    db.run("INSERT INTO t (sku, owner) VALUES ('a', 'me')")
    assert export([{"sku": "a", "price": 2}, {"sku": "b", "owner": "you"}], db.url, key="sku").ok
    assert [list(row.values()) for row in db.rows()] == [[1, "a", 2, "me"], [2, "b", None, "you"]]


@contextmanager
def role(db, *grants):
    """Yields the table's URL for a role that has these rights alone."""
    db.run(f"CREATE ROLE scraper LOGIN PASSWORD '{PASSWORD}'; REVOKE TEMP ON DATABASE postgres FROM PUBLIC")
    try:
        for grant in grants:
            db.run(f"GRANT {grant} TO scraper")
        yield db.url.replace("bombyx:", "scraper:")
    finally:
        db.run("DROP OWNED BY scraper CASCADE; DROP ROLE scraper")


def trigger(body, table="t"):
    return (
        f"CREATE FUNCTION f() RETURNS trigger AS $$BEGIN {body}; RETURN NEW; END$$ LANGUAGE plpgsql;"
        f"CREATE TRIGGER f BEFORE INSERT OR UPDATE ON {table} FOR EACH ROW EXECUTE FUNCTION f();"
    )


SECURED = "ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY every ON t USING (true);"
SECURED += "CREATE POLICY p ON t AS RESTRICTIVE "
AS_VIEW = "ALTER TABLE t RENAME TO b; CREATE VIEW t AS SELECT *, v + 1 AS next FROM b WHERE v < 50 WITH CHECK OPTION"


@pytest.mark.parametrize(
    ("setup", "odd", "why"),
    [
        (AS_VIEW, {"v": 99}, "check option"),
        (AS_VIEW, {"next": 1}, 'column "next" of view'),
        ("CREATE VIEW seen AS SELECT v FROM t", {"v": 0.5}, "used by a view"),
        ("ALTER TABLE t ADD g int GENERATED ALWAYS AS (k * 2) STORED", {"g": 1}, "generated column"),
        ("ALTER TABLE t ADD id int GENERATED ALWAYS AS IDENTITY", {"id": 1}, "identity column"),
        (trigger("ASSERT NEW.v < 50, 'too dear'"), {"v": 99}, "too dear"),
        (
            trigger("IF NEW.v > 50 THEN RAISE 'too dear' USING ERRCODE = 'U0001'; END IF"),
            {"v": 99},
            "too dear",
        ),
        (trigger("IF NEW.v > 50 THEN RAISE insufficient_privilege; END IF"), {"v": 99}, "privilege"),
        (SECURED + "USING (true) WITH CHECK (v < 50)", {"v": 99}, "row-level security"),
        (SECURED + "FOR UPDATE USING (k != 2)", {}, "row security"),
        (SECURED + "FOR SELECT USING (k != 2)", {}, "duplicate key"),
    ],
)
def test_a_row_that_the_users_own_rules_refuse_fails_alone(db, setup, odd, why):
    export([{"k": 1, "v": 1}, {"k": 2, "v": 1}], db.url, key="k")
    db.run(setup)
    items = [{"k": 1, "v": 2}, {"k": 2, "v": 2} | odd, {"k": 3, "v": 2}]
    with role(db, "USAGE ON SCHEMA public", "ALL ON ALL TABLES IN SCHEMA public") as limited:
        report = export(items, limited if "POLICY" in setup else db.url, key="k")
    assert (report.finished, [failure.item for failure in report.failures]) == (True, [items[1]])
    assert (why in report.failures[0].message, [row["v"] for row in db.rows()]) == (True, [2, 1, 2])


def test_under_a_statement_timeout_batches_get_smaller_and_a_row_that_is_too_slow_stops_the_crawl(db):
    db.run("CREATE TABLE t (n int, seconds float);" + trigger("PERFORM pg_sleep(NEW.seconds)"))
    hurried = db.url + "&options=-cstatement_timeout%3D700"
    assert export([{"n": n, "seconds": 0.02} for n in range(40)], hurried).ok
    report = export([{"n": 99, "seconds": 60}], hurried)
    assert (report.finished, "statement timeout" in report.problems[0], len(db.rows())) == (False, True, 40)


def grants_in_the_manual():
    return re.findall(r"^GRANT (.*) TO scraper;", (ROOT / "docs/nightly.md").read_text("utf-8"), re.M)


def test_the_rights_that_the_manual_lists_are_enough_and_a_missing_one_is_found_at_once(db):
    may_make, *may_use = grants_in_the_manual()
    db.run("DROP SCHEMA IF EXISTS shop CASCADE; CREATE SCHEMA shop")

    def two_nights(*grants, more):
        with role(db, *grants) as limited:
            limited = limited.replace("table=t", "table=shop.products")
            assert night({"a": 1}, output=limited).ok
            assert night({"a": 2}, {"sku": "b", "price": 3} | more, output=limited, max_drop=1).ok
            assert [row["price"] for row in db.rows("shop.products")] == [2, (more or {"price": 3})["price"]]

    two_nights(may_make, more={"price": 0.5, "late": 1})
    night({"a": 0}, output=url(db.port, "shop.products"), max_drop=1)
    two_nights(*may_use, more={})
    for place, grant in enumerate(may_use):
        rights, _, on = grant.partition(" ON ")
        for right in (rights := rights.split(", ")):
            fewer = [f"{other} ON {on}" for other in rights if other != right]
            with pytest.raises(ConfigError, match=r"permission denied|the role needs"):
                two_nights(*may_use[:place], *fewer, *may_use[place + 1 :], more={})


def prices(db):
    return {row["sku"]: row["price"] for row in db.rows()}


@pytest.mark.parametrize(
    ("price", "bad"),
    [(None, {}), (2, {"min_items": 99}), (2, {"max_items": 9}), (2, {"job": "job", "max_items": 9})],
)
def test_a_night_that_does_not_finish_ok_leaves_the_tables_as_they_were(db, price, bad):
    tables = {"output": db.url, "changes": url(db.port, "c")}
    night(before := dict.fromkeys("abcdefghij", 1), **tables)
    report = night(dict.fromkeys(before, price), {"sku": "k", "late": 1}, **tables, **bad)
    assert (prices(db), len(db.rows("c")), "late" in db.types()) == (before, 10, False)
    assert "Nothing was written to postgresql://" in report.hints["waiting"]
    assert "waiting" not in night(after := dict.fromkeys(before, 3), **tables).hints
    assert (prices(db), len(db.rows("c"))) == (after, 20)


@pytest.mark.parametrize("way", ["accept", "export"])
def test_a_bad_nights_rows_reach_the_table_when_the_user_wants_them(db, way):
    night({"a": 1, "b": 1}, output=db.url)
    assert not night({"a": 2}, output=db.url, job="job").ok
    if way == "accept":
        assert night({}, output=db.url, job="job", max_drop=1).gone == 1
    else:
        assert bombyx("export", "job", "-o", db.url).returncode == 0
    assert prices(db) == {"a": 2, "b": 1}


def test_a_night_of_many_batches_is_one_transaction(db, serve, monkeypatch):
    monkeypatch.setattr("bombyx.engine.coordinator.crawl._COMMIT_BYTES", 1)
    db.run(
        "CREATE TABLE t (title text, batch timestamptz DEFAULT statement_timestamp(),"
        "night xid8 DEFAULT pg_current_xact_id())"
    )
    assert run_spider(Titles(f"{serve(tree(30)).url}/0"), output=db.url, key="title", history="h").ok
    found = db.rows()
    assert (len(found), len({row["batch"] for row in found}) > 2, len({row["night"] for row in found})) == (
        30,
        True,
        1,
    )


@pytest.mark.parametrize("refusing", ["t", "c"])
def test_a_refused_row_that_makes_the_night_bad_holds_back_the_others(db, refusing):
    tables = {"output": db.url, "changes": url(db.port, "c")}
    night({"a": 1, "b": 1, "c": 1, "d": 1}, **tables)
    db.run(
        f"ALTER TABLE {refusing} ADD CONSTRAINT no_b CHECK ({'sku' if refusing == 't' else 'key'} != 'b') NOT VALID"
    )

    def again(**more):
        return night({"a": 2, "b": 2, "c": 2, "d": 2}, **tables, job="job", **more)

    report = again()
    assert (report.ok, reasons(report), set(prices(db).values()), len(db.rows("c"))) == (
        False,
        ["output"],
        {1},
        4,
    )
    assert reasons(again(retry_failed=True)) == ["output"]
    report = again(max_failures=1)
    assert (report.ok, report.failed_items, sum(prices(db).values()) + len(db.rows("c"))) == (True, 1, 15)
    db.run(f"ALTER TABLE {refusing} DROP CONSTRAINT no_b")
    report = again(retry_failed=True)
    assert (report.ok, report.items, set(prices(db).values()), len(db.rows("c"))) == (True, 4, {2}, 8)


def test_ctrl_c_while_the_night_is_being_written_undoes_it_and_a_resume_writes_it(db, serve):
    db.run(
        "CREATE TABLE t (url text, title text);"
        + trigger("PERFORM pg_advisory_xact_lock(1)")
        + "SELECT pg_advisory_lock(1)"
    )
    flags = ["--field=title=h1", "--follow=a", "--key=title", "--history=h", "--job=job", "-o", db.url]
    with running(*BOMBYX, "scrape", f"{serve(tree(9)).url}/0", *flags, stderr=subprocess.PIPE) as process:
        wait_until(lambda: db.run("SELECT 1 FROM pg_locks WHERE NOT granted").fetchall(), 90)
        interrupt(process)
        next(line for line in process.stderr if b"stopping" in line.lower())
        db.run("SELECT pg_advisory_unlock(1)")
        assert (process.wait(), db.rows()) == (130, [])
    assert (bombyx("resume", "job").returncode, len(db.rows())) == (0, 9)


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


@pytest.mark.parametrize("is_nightly", [False, True])
def test_a_connection_that_is_cut_after_any_statement_of_a_batch_costs_no_row(db, is_nightly):
    def in_batch(place):
        sent = []

        def is_last(data):
            if b"SAVEPOINT" in data or (sent and data[:1] in b"QP"):
                sent.append(data)
                return len(sent) == place + 1
            return False

        return is_last

    items = [{"n": 0}, {"n": 1, "text": "\0"}]
    for place in count(step=5 if is_nightly else 1):
        db.run("DROP TABLE IF EXISTS t")
        with cutting_relay(db.port, in_batch(place)) as (port, cuts):
            nightly = {"key": "n", "history": f"h{place}"} if is_nightly else {}
            report = export(items, url(port), max_failures=1, **nightly)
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
@pytest.mark.parametrize("is_nightly", [False, True])
def test_killed_and_cut_off_over_and_over_the_tables_and_changes_end_as_if_it_never_was(
    db, serve, cli, request, is_nightly
):
    spider = f"rows_{is_nightly}.py"  # a process imports each name once
    Path(spider).write_text(SPIDER)
    site, rng, kills = serve(tree(600)), random.Random(2), 0

    def command(name, port, night):
        flags = [f"--job={name}/job{night}"]
        flags += [f"--history={name}/h", f"--changes={name}/{night}.jsonl"] * is_nightly
        arguments = ["-a", f"site={site.url}", "-a", f"night={night}", "--key=id", "--max-failures=6"]
        return ["run", spider, *arguments, *flags, "-o", url(port, name), f"--report={name}.json"]

    def outcome(name):
        report = rows(f"{name}.json")
        counts = [report[count] for count in ("items", "failed_items", "dropped", "new", "changed", "gone")]
        saved = db.run(f"SELECT * FROM {name}_log").fetchall()
        return (
            counts,
            multiset(db.rows(name)),
            multiset(saved),
            is_nightly and multiset(rows(f"{name}/1.jsonl")),
        )

    def start(name):
        """Night 0, and then a trigger that logs each write. It spoils the row, so that sending it twice would show."""
        db.run(f"DROP TABLE IF EXISTS {name}, {name}_log")
        shutil.rmtree(name, ignore_errors=True)
        cli(shlex.join(command(name, db.port, 0)))
        db.run(
            f"CREATE TABLE {name}_log (id text); CREATE OR REPLACE FUNCTION {name}() RETURNS trigger AS "
            f"'BEGIN INSERT INTO {name}_log VALUES (NEW.id); NEW.late0 = ''0''; RETURN NEW; END' LANGUAGE plpgsql;"
            f"CREATE TRIGGER log BEFORE INSERT OR UPDATE ON {name} FOR EACH ROW EXECUTE FUNCTION {name}()"
        )

    start("whole")
    cli(shlex.join(command("whole", db.port, 1)))
    assert outcome("whole")[0] == [2851, 6, 599, *([150, 540, 150] if is_nightly else [0, 0, 0])]

    def is_last(data):
        """The first cut of each kind comes early, so that a short run has both."""
        kind, chance = ("commit", 0.3) if is_commit(data) else ("other", 0.002)
        return rng.random() < chance * (1 if kind in cuts else 3)

    with cutting_relay(db.port, is_last) as (port, cuts):
        while kills < request.config.getoption("kills") // 4 or len(set(cuts)) < 2:
            site.routes, status = tree(600), None
            start("killed")
            states = [multiset(db.rows(name)) for name in ("killed", "whole")]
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
                assert not is_nightly or multiset(db.rows("killed")) in states
            assert outcome("killed") == outcome("whole")
    print(f"{kills} kills, {len(cuts)} cuts, {cuts.count('commit')} of them at a commit")
