"""A value arrives as it was scraped, or its row fails by name: through each output, to that format's usual reader."""

import csv
import json
import re
import shutil
from decimal import Decimal
from pathlib import Path
from xml.etree import ElementTree

import pytest
from helpers import need_module, rows
from hypothesis import example, given, settings
from hypothesis import strategies as st
from test_exports import export
from test_postgres import db, port  # noqa: F401

ODD_TEXT = [
    "007",
    "7",
    " 7",
    "1e3",
    "NaN",
    "true",
    "no",
    "null",
    "",
    "=1+1",
    "'a",
    "a,b",
    '"',
    "\r\n",
    "\\N",
    "\\u0000",
]
ODD_TEXT += ["\0", "\x0b", "_x0041_", "\ufeff", "\uffff", "2026-01-02", "😀"]
ODD_NUMBERS = [1234567890123456, 2**53 + 1, 2**63, -(2**63), 10**30 + 1, 0.1 + 0.2, 1e23, 5e-324, 1e-7, 10.0]
TEXT = st.sampled_from(ODD_TEXT) | st.text(max_size=6)
SCALARS = st.one_of(
    TEXT, st.sampled_from(ODD_NUMBERS), st.integers(), st.floats(allow_nan=False, allow_infinity=False),
    st.booleans(), st.none(),
)  # fmt: skip
VALUES = SCALARS | st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("xy"), inner),
    max_leaves=4,
)
ITEMS = st.lists(st.dictionaries(st.sampled_from(["a", "b", "no"]), VALUES), min_size=1, max_size=6)


def numbered(items):
    return [{"n": n, **item} for n, item in enumerate(items)]


def same(found, value):
    """Equal as JSON: 1 is 1.0, and is neither true nor "1". A float is whatever reads back as that float."""
    if type(value) is dict:
        return (
            type(found) is dict
            and found.keys() == value.keys()
            and all(same(found[k], value[k]) for k in value)
        )
    if type(value) is list:
        return type(found) is list and len(found) == len(value) and all(map(same, found, value))
    if type(value) in (int, float):
        return (
            type(found) in (int, float, Decimal)
            and (float(found) if type(value) is float else found) == value
        )
    return type(found) is type(value) and found == value


def spelled(text, value):
    """For a format that has only text: text is itself, null is nothing, and the rest is its JSON."""
    if type(value) is str or value is None:
        return text == (value or "")
    return same(json.loads(text), value)


def in_cell(text, value):
    if type(value) is list and not any(type(member) in (list, dict) for member in value):
        members = next(csv.reader([text]), None) or [""] * bool(value)
        return len(members) == len(value) and all(map(spelled, members, value))
    return spelled(text, value)


def columns(item, prefix=""):
    for name, value in item.items():
        if type(value) is dict:
            yield from columns(value, f"{prefix}{name}_")
        else:
            yield prefix + name, value


def in_json(path, items):
    return same(rows(path), items)


def in_csv(path, items):
    def unescaped(cell, value):
        return cell if cell == value else re.sub(r"^'(?=[=+\-@\t\r])", "", cell)

    pairs = zip(rows(path), items, strict=True)
    return all(
        in_cell(row[name], value) or in_cell(unescaped(row[name], value), value)
        for row, item in pairs
        for name, value in columns(item)
    )


def in_xlsx(path, items):
    from python_calamine import CalamineWorkbook

    def holds(cell, value):
        if type(value) is int and abs(value) >= 10**15:
            return cell == str(value)
        return in_cell(cell, value) if type(value) is list or value is None else same(cell, value)

    with CalamineWorkbook.from_path(path) as book:
        header, *lines = book.get_sheet_by_index(0, load_merged_cells=False).to_python()
    pairs = zip(lines, items, strict=True)
    return all(
        holds(line[header.index(name)], value) for line, item in pairs for name, value in columns(item)
    )


def in_xml(path, items):
    def holds(element, value):
        if type(value) is dict:
            return [child.tag for child in element] == list(value) and holds(element, list(value.values()))
        if type(value) is list:
            return len(element) == len(value) and all(map(holds, element, value))
        return spelled(element.text or "", value)

    return holds(ElementTree.parse(path).getroot(), items)


def in_sqlite(path, items):
    def holds(cell, value):
        if type(value) in (list, dict) or (type(value) is int and not -(2**63) <= value < 2**63):
            return spelled(cell, value)
        return same(cell, int(value) if type(value) is bool else value)  # as SQLite has its own TRUE

    return all(
        holds(row[name], item.get(name)) for row, item in zip(rows(path), items, strict=True) for name in row
    )


def in_parquet(path, items):
    found = rows(path)
    for name in {name for item in items for name in item}:
        cells, values = [row[name] for row in found], [item.get(name) for item in items]
        if not (same(cells, values) or same([cell and json.loads(cell) for cell in cells], values)):
            return False
    return True


def in_folder(path, items):
    import yaml

    fronts = [next(yaml.safe_load_all(file.read_bytes())) for file in Path(path).glob("*.md")]
    return same(sorted(fronts, key=lambda front: front["n"]), items)


FILES = {
    **dict.fromkeys(["jsonl", "jsonl.gz", "json"], in_json),
    "csv": in_csv,
    "xlsx": in_xlsx,
    "xml": in_xml,
    "sqlite": in_sqlite,
    "parquet": in_parquet,
    "folder/": in_folder,
}


@given(ITEMS)
@example([{"a": value} for value in ODD_TEXT + ODD_NUMBERS])
@example([{"a": value, "b": [value, 0.5]} for value in ODD_NUMBERS])
@settings(max_examples=30)
def test_property_each_row_is_in_each_file_as_it_was_or_is_a_failure_of_that_file(items):
    for module in ("pyarrow", "python_calamine", "yaml"):
        need_module(module)
    shutil.rmtree("out", ignore_errors=True)
    report = export(items := numbered([{}, *items]), *(f"out/o.{suffix}" for suffix in FILES))
    for suffix, holds in FILES.items():
        failed = [failure.item for failure in report.failures if Path(failure.url) == Path(f"out/o.{suffix}")]
        assert holds(f"out/o.{suffix}", [item for item in items if item not in failed]), suffix
    for failure in report.failures:
        assert (Path(failure.url), "XML has no way to write" in failure.message) == (Path("out/o.xml"), True)


@pytest.mark.parametrize("is_one_job", [True, False])
@given(ITEMS, st.integers(1, 5))
@example([{"a": 1234567890123456}, {"a": 0.5}, {"a": 2**70}, {"a": "007"}], 2)
@example([{"a": value} for value in ODD_NUMBERS + ODD_TEXT], 1)
@settings(max_examples=20)
def test_property_each_row_is_in_the_table_as_it_was_or_is_a_failure(db, is_one_job, items, split):  # noqa: F811
    db.run("DROP TABLE IF EXISTS t")
    Path("job").unlink(missing_ok=True)
    items = numbered(items)
    if is_one_job:
        failures = [export(items, db.url, job="job", max_items=limit) for limit in (split, None)][1].failures
    else:
        failures = [each for some in (items[:split], items[split:]) for each in export(some, db.url).failures]
    failed = {failure.item["n"]: failure.message for failure in failures}
    whole = [item for item in items if item["n"] not in failed]
    for row, item in zip(db.rows() if whole else [], whole, strict=True):
        assert same(row, dict.fromkeys(row) | item)
    for message in failed.values():
        assert "\\u0000" in message or (not is_one_job and "cannot hold" in message)
