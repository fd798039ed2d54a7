"""The data in a page's scripts, read with no browser."""

import json

import pytest

from bombyx import parse_html

LAMPS = [{"id": n, "name": f"Lampe № {n} 💡", "price": 10.5 + n} for n in range(1, 4)]


def data_of(script, attributes=""):
    return parse_html(f"<script {attributes}>{script}</script>").script_data()


def next_page(flight, size=7):
    chunks = (flight[start : start + size] for start in range(0, len(flight), size))
    pushes = "".join(f"<script>self.__next_f.push({json.dumps([1, chunk])})</script>" for chunk in chunks)
    return f"<!doctype html><script>(self.__next_f=self.__next_f||[]).push([0])</script>{pushes}"


@pytest.mark.parametrize(
    ("script", "value"),
    [
        ("var lamps = [{id: 1, name: 'x'}]", [{"id": 1, "name": "x"}]),
        ('/* é */ window["lamps"] = {"a": 1};', {"a": 1}),
        (
            "$(function () { const lamps = [ // é\n {a: !0, b: void 0, 3: -.5,},] })",
            [{"a": True, "b": None, "3": -0.5}],
        ),
        (
            r"lamps = {a: 'it\'s \x41\u{1F4A1}\ud83d\udca1', b: `c` + 'd', e: 0x10}",
            {"a": "it's A💡💡", "b": "cd", "e": 16},
        ),
        (
            "lamps = {a: f(1), b: 2 * 3, c: `${x}`, d() {}, e: function () { return '}' }, f: 1}",
            dict.fromkeys("abce") | {"f": 1},
        ),
        (r"""lamps = JSON.parse('{\"a\": \u0022b\u0022}')""", {"a": "b"}),
        ("lamps = [{id: 1}, {id: ", None),
    ],
)
def test_an_assigned_literal_gives_its_value_and_code_gives_none(script, value):
    assert data_of(script).get("lamps") == value


def test_next_js_rows_are_joined_across_chunks_and_their_references_resolved():
    text = "$5 ünder\nthe lamp"
    props = {"lamps": LAMPS, "note": "$a", "best": "$5:props:children:props:lamps:1", "cost": "$$5"}
    tree = ["$", "main", None, {"className": "x", "children": ["$", "$L4", None, props]}]
    flight = f'4:I[7,[],"Grid"]\n:HL["/a.css"]\na:T{len(text.encode()):x},{text}5:{json.dumps(tree)}\n'
    found = parse_html(next_page(flight)).script_data()
    assert found == {"__next_f": [{"lamps": LAMPS, "note": text, "best": LAMPS[1], "cost": "$5"}]}


def test_nuxt_indexes_are_resolved():
    table = [["ShallowReactive", 1], {"data": 2}, [3, 6], {"id": 4, "at": 5, "no": -1}, 7, ["Date", "2026"]]
    found = data_of(json.dumps([*table, {"id": 4, "up": 2}]), "type=application/json id=__NUXT_DATA__")
    assert found["__NUXT_DATA__"] == {"data": [{"id": 7, "at": "2026", "no": None}, {"id": 7, "up": None}]}


def test_nuxt_2_arguments_are_put_in_their_places():
    script = (
        "window.__NUXT__=(function(a,b,c){b.x=a;c[0]=b;return {data:[{n:a,all:c}]}}('lamp',{},Array(1)));"
    )
    assert data_of(script) == {"__NUXT__": {"data": [{"n": "lamp", "all": [{"x": "lamp"}]}]}}


def test_a_broken_block_and_a_payload_that_doubles_forty_times_are_counted():
    table = json.dumps([*([n + 1, n + 1] for n in range(40)), "x"])
    page = parse_html(
        f"<script type=application/json id=__NUXT_DATA__>{table}</script>"
        '<script type=application/json>{"a":</script><script type=application/json id=ok>[1]</script>'
    )
    assert (page.script_data(), page.unreadable) == ({"ok": [1]}, {"script_data": 2})
