import csv
import datetime
import decimal
import json
import random
import re
import sqlite3
from contextlib import closing
from pathlib import Path
from xml.etree import ElementTree

import pytest
from helpers import Doing, Titles, bombyx, need_module, reasons, rows
from server import Reply

from bombyx import (
    CallbackPipeline,
    ConfigError,
    CsvPipeline,
    DropItem,
    JsonLinesPipeline,
    PipelineError,
    XmlPipeline,
    run_spider,
)
from bombyx.testing import run_offline


def export(items, *outputs, **settings):
    spider = Doing(lambda *_: list(items), "http://a.test/")
    return run_offline(spider, {"http://a.test/": ""}, output=outputs, **settings).report


def test_csv_columns_are_the_union_in_order_of_first_appearance():
    export([{"a": 1, "b": 'x\r\n"y'}, {"c": 3, "a": 4}], "out.csv")
    assert Path("out.csv").read_bytes() == b'a,b,c\r\n1,"x\r\n""y",\r\n4,,3\r\n'
    assert sorted(path.name for path in Path().iterdir()) == ["out.csv"]


@pytest.mark.parametrize(("fieldnames", "text"), [(["b_c", "z"], "b_c,z\n,\n2,\n"), ("first", "a\n1\n3\n")])
def test_csv_columns_can_be_fixed(fieldnames, text):
    export([{"a": 1}, {"b": {"c": 2}, "a": 3}], item_pipelines=[CsvPipeline("out.csv", fieldnames)])
    assert Path("out.csv").read_text() == text


def test_csv_flattens_without_losing_anything():
    export([{"a_b": 1, "a": {"b": 2}, "t": True, "n": None, "l": ["x,y", 'q"', 3]}, "bare"], "out.csv")
    first, second = rows("out.csv")
    assert next(csv.reader([first.pop("l")])) == ["x,y", 'q"', "3"]
    assert first == {"a_b": "1", "a_b_2": "2", "t": "true", "n": "", "value": ""}
    assert second["value"] == "bare"


def test_csv_keeps_formulas_as_text():
    risky, plain = ["=1+1", "+a", "-1+1", "@a", "\ta", "\ra"], ["-5", "+1.5e3", "a=b"]
    items = [{"=head": cell} for cell in [*risky, *plain, -2]]
    export(items, "safe.csv", item_pipelines=[CsvPipeline("raw.csv", escape_formulas=False)])
    assert [row["'=head"] for row in rows("safe.csv")] == [f"'{cell}" for cell in risky] + plain + ["-2"]
    assert [row["=head"] for row in rows("raw.csv")] == risky + plain + ["-2"]


def test_json_is_strict_whatever_the_values():
    moment = datetime.datetime(2026, 1, 2, 3, 4, 5)
    item = {
        "nan": float("nan"),
        "inf": float("inf"),
        "s": "a\ud800",
        "big": 2**70,
        "d": decimal.Decimal("0.10"),
    }
    export([item | {"t": moment, "set": {1}}], "out.jsonl", "out.json", "out.jsonl.gz", "out.csv")
    expected = {
        "nan": None,
        "inf": None,
        "s": "a\ufffd",
        "big": 2**70,
        "d": "0.10",
        "t": moment.isoformat(),
        "set": [1],
    }
    assert rows("out.jsonl") == rows("out.json") == rows("out.jsonl.gz") == [expected]
    assert rows("out.csv")[0]["big"] == str(2**70)


def test_an_item_that_cannot_be_encoded_fails_alone():
    report = export([{"n": 1}, {"n": object()}, {"n": 3}], "out.jsonl")
    assert rows("out.jsonl") == [{"n": 1}, {"n": 3}]
    assert (report.ok, reasons(report), report.items) == (False, ["item"], 2)
    assert "object is not a JSON value" in report.failures[0].message


def test_an_item_that_nests_too_deeply_fails_alone():
    deep = {}
    for _ in range(100):
        deep = {"a": deep}
    assert reasons(export([{"n": 1}, deep, deep["a"]], "out.jsonl")) == ["item"]
    assert rows("out.jsonl") == [{"n": 1}, deep["a"]]


def test_xml_is_nested_and_always_well_formed():
    item = {"1st": "a]]>\r", "a b-c": {"a:b": [1, None]}, "": "<&>", "größe": 1}
    export([item], item_pipelines=[XmlPipeline("out.xml", "all rows", "row")])
    root = ElementTree.parse("out.xml").getroot()
    assert (root.tag, [child.tag for child in root.find("row")]) == (
        "all_rows",
        ["_1st", "a_b_c", "_", "größe"],
    )
    assert (root.findtext("row/_1st"), root.findtext("row/_")) == ("a]]>\r", "<&>")
    assert [member.text for member in root.findall("row/a_b_c/a_b/item")] == ["1", None]


def test_a_row_that_xml_cannot_hold_fails_there_alone_and_once():
    items = [{"a": "fine \\b"}, {"a": "a\x0b"}, {"a": ["\uffff"]}, {"a": "\ufffd"}]
    for more in ({"max_items": 2}, {}, {"retry_failed": True}):
        report = export(items, "out.xml", "out.jsonl", job="job", **more)
    assert (rows("out.xml"), rows("out.jsonl")) == ([items[0], items[3]], items)
    assert ([failure.item for failure in report.failures], report.fields) == (items[1:3], {"a": 2})
    done = bombyx("export", "job", "-o", "again.xml")
    assert (done.returncode, "U+000B" in done.stderr, rows("again.xml")) == (1, True, rows("out.xml"))


def test_json_lines_start_on_a_line_of_their_own():
    for job in (None, "job"):
        Path("out.jsonl").write_text('{"old": 1}')
        export([{"new": 2}], "out.jsonl", job=job)
        assert rows("out.jsonl") == [{"old": 1}, {"new": 2}]


def test_sqlite_keeps_late_columns_and_mixed_types():
    export([{"a": 1, "A": "x"}, {"a": "1", 'q"); --': [1], "big": 2**70}], "out.sqlite")
    assert rows("out.sqlite") == [
        {"a": 1, "A_2": "x", 'q"); --': None, "big": None},
        {"a": "1", "A_2": None, 'q"); --': "[1]", "big": str(2**70)},
    ]


def test_a_database_with_other_tables_is_not_replaced():
    with closing(sqlite3.connect("mine.sqlite")) as db:
        db.execute("CREATE TABLE precious (a)")
    before = Path("mine.sqlite").read_bytes()
    with pytest.raises(ConfigError, match="precious"):
        export([{"a": 1}], "mine.sqlite")
    assert Path("mine.sqlite").read_bytes() == before


def test_parquet_keeps_late_columns_and_mixed_types():
    need_module("pyarrow")
    first = {"n": 1, "mixed": 1, "tags": ["a"], "exact": 2**60 + 1}
    export([first, {"n": 2.5, "mixed": "1", "tags": [], "exact": 0.5, "late": {"k": None}}], "out.parquet")
    assert rows("out.parquet") == [
        {"n": 1.0, "mixed": "1", "tags": ["a"], "exact": str(2**60 + 1), "late": None},
        {"n": 2.5, "mixed": '"1"', "tags": [], "exact": "0.5", "late": '{"k":null}'},
    ]


@pytest.mark.parametrize(
    "name", ["out.jsonl", "out.jsonl.gz", "out.json", "out.csv", "out.xml", "out.sqlite", "o.parquet"]
)
def test_an_ok_crawl_with_no_items_writes_a_valid_empty_file(name):
    assert export([], name, min_items=0).ok
    assert rows(name) == []


def test_paths_take_the_name_and_the_time():
    export([{"a": 1}], "{name}/{time}.csv")
    (path,) = Path("doing").iterdir()
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d\.csv", path.name)


def test_a_run_that_fails_at_once_leaves_the_last_export_alone(serve):
    Path("out.csv").write_text("precious")
    assert not run_spider(Titles(serve({"/": Reply("", 403)}).url), output=["out.csv", "new.xml"]).ok
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"out.csv": "precious"}


def test_items_pass_the_chain_in_order_and_are_written_at_their_place():
    async def double(item, spider):
        if item["n"] == 2:
            raise DropItem("two")
        return {"n": item["n"] * 2, "by": spider.name}

    def mark(item, _):
        item["seen"] = 1 / (item["n"] - 6)

    chain = [JsonLinesPipeline("before.jsonl"), CallbackPipeline(double), CallbackPipeline(mark)]
    report = export([{"n": n} for n in (1, 2, 3, 4)], "after.jsonl", item_pipelines=chain)
    assert rows("before.jsonl") == [{"n": n} for n in (1, 2, 3, 4)]
    assert rows("after.jsonl") == [
        {"n": 2, "by": "doing", "seen": -0.25},
        {"n": 8, "by": "doing", "seen": 0.5},
    ]
    assert (report.items, report.dropped, report.failed_items) == (2, 1, 1)
    assert (report.failures[0].reason, report.failures[0].item) == ("pipeline", {"n": 3})


class Recorder:
    def __init__(self, events, fail_in=None):
        self.events, self.fail_in = events, fail_in

    def _event(self, name):
        self.events.append(name)
        if name == self.fail_in:
            raise RuntimeError("broken")

    def open(self, spider):
        self._event("open")

    async def process_item(self, item, spider):
        self._event("item")

    async def flush(self):
        self._event("flush")

    def close(self, spider):
        self._event("close")


def test_fail_fast_raises_the_first_error_after_closing_everything():
    events = []
    with pytest.raises(PipelineError, match="broken") as caught:
        export([1, 2], item_pipelines=[XmlPipeline("out.xml"), Recorder(events, "item")], fail_fast=True)
    assert isinstance(caught.value.__cause__, RuntimeError)
    assert events == ["open", "item", "flush", "close"]
    assert len(rows("out.xml")) == 1


@pytest.mark.parametrize("hook", ["open", "flush", "close"])
def test_a_failing_hook_makes_the_crawl_not_ok_and_the_others_still_close(hook):
    first = []
    report = export([1], item_pipelines=[Recorder(first), Recorder([], hook)])
    assert (report.ok, first[-1]) == (False, "close")
    assert f"Recorder.{hook}() failed: RuntimeError: broken" in report.problems[0]


def test_items_whose_flush_failed_come_again_on_resume():
    assert export([1, 2], item_pipelines=[Recorder([], "flush")], job="job").items == 0
    events = []
    assert export([1, 2], item_pipelines=[Recorder(events)], job="job").ok
    assert events.count("item") == 2


def test_a_subclass_of_a_file_pipeline_has_its_hooks_called():
    class Upper(CsvPipeline):
        async def process_item(self, item, spider):
            return await super().process_item({"a": item["a"].upper()}, spider)

    export([{"a": "x"}], item_pipelines=[Upper("out.csv")])
    assert rows("out.csv") == [{"a": "X"}]


@pytest.mark.parametrize("seed", range(5))
def test_property_every_format_gives_back_what_went_in(seed):
    rng = random.Random(seed)
    pieces = ["a", " ", ",", '"', "\n", "\r\n", "\r", "<", "&", "]]>", "é", "😀", "\u2028", "\\", "'"]

    def text():
        return "t" + "".join(rng.choices(pieces, k=rng.randrange(8)))

    names = [f"f{n}" for n in range(8)]
    items = [{name: text() for name in rng.sample(names, rng.randrange(1, 4))} for _ in range(200)]
    outputs = ["o.jsonl", "o.jsonl.gz", "o.json", "o.csv", "o.xml", "o.sqlite", "o.parquet"]
    assert export(items, *outputs).ok
    for output in outputs:
        assert [{name: value for name, value in row.items() if value} for row in rows(output)] == items, (
            output
        )
    assert json.loads(Path("o.json").read_bytes()) == items
