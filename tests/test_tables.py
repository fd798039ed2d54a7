import pytest

from bombyx import SelectorError, parse_html
from bombyx.testing import make_response


def rows(markup):
    return parse_html(f"<table>{markup}</table>").select_first("table").table()


def test_a_table_gives_rows_with_spans_filled_in():
    table = make_response(
        """<table><tr><th rowspan=2>name<th colspan=2>price<th>name<tr><th>net<th>gross<th>
        <tr><td rowspan=2>a<br>b<td>1<td>2<td>x<td>extra<tr><td colspan=2>free<script>s</script></table>"""
    ).select_first("table")
    assert table.table() == [
        {"name": "a b", "price net": "1", "price gross": "2", "name_2": "x", "column_5": "extra"},
        {"name": "a b", "price net": "free", "price gross": "free", "name_2": "", "column_5": ""},
    ]


def test_a_table_of_absurd_spans_is_refused():
    markup = "<table>" + "<tr><td colspan=1000 rowspan=5000>x" * 3000
    with pytest.raises(SelectorError, match="would add over 4,000,000 cells"):
        make_response(markup).select_first("table").table()


@pytest.mark.parametrize(
    "row",
    ["<tr><th>{}<td>{}", "<tr><td><b>{}</b><td>{}", "<tr><th scope=row>{}<td><a>{}</a>", "<tr><td>{}<td>{}"],
)
@pytest.mark.parametrize(
    "title", ["", "<tr><th colspan=2>Details", "<thead><tr><th colspan=2>Details<tbody>"]
)
def test_no_value_becomes_the_name_of_a_column(title, row):
    assert rows(title + row.format("Weight", "40 g") + row.format("Width", "8 cm")) == [
        {"column_1": "Weight", "column_2": "40 g"},
        {"column_1": "Width", "column_2": "8 cm"},
    ]


@pytest.mark.parametrize("title", ["", "<tr><th colspan=2>Ties", "<tr><td colspan=9>Ties<tr><td>Silk"])
@pytest.mark.parametrize(
    "heading",
    [
        "<tr><th>name<th>2026",
        "<tr><td>name<td>2026",
        "<tr><th>name<td>2026",
        "<thead><tr><td>name<td>2026<tbody>",
    ],
)
def test_the_heading_row_names_the_columns_and_a_title_does_not(title, heading):
    markup = heading.replace("<tr>", f"{title}<tr>") + "<tr><td>a<td>1"
    assert rows(markup) == [{"name": "a", "2026": "1"}]


def test_spacer_rows_do_not_make_a_label_and_its_value_a_heading():
    found = rows("<tr><th>Colour<td>red<tr><td></td><tr><th>Weave<td>twill")
    assert [row["column_2"] for row in found] == ["red", "", "twill"]


def test_a_heading_may_have_an_empty_corner_and_a_group_title_below_it():
    assert rows("<tr><td><th>S<th>L<tr><th colspan=3>Ties<tr><th>red<td>1<td>2") == [
        {"column_1": "red", "S": "1", "L": "2"},
    ]


def test_cells_are_read_as_a_reader_sees_them():
    cell = '<td><span style="display:none">0000548</span>548<span hidden>9</span><td>10<sup>6</sup>'
    assert rows(f"<tr><th>a<th>b<tr>{cell}") == [{"a": "548", "b": "10^6"}]


def test_a_hidden_cell_with_no_heading_shifts_no_value():
    assert rows("<tr><th>a<th>b<tr><td hidden>id<td>1<td>2") == [{"a": "1", "b": "2", "column_3": "id"}]


def test_a_span_past_the_last_column_adds_none():
    found = rows("<tr><th>a<th>b<tr><td colspan=1000>note" + "<tr><td>1<td>2" * 5000)
    assert found == [{"a": "1", "b": "2"}] * 5000


def test_many_repeated_headings_each_get_a_name():
    (row,) = rows("<tr><th>a_2" + "<th>a" * 20_000 + "<tr><td>1")
    assert list(row) == ["a_2", "a", *(f"a_{number}" for number in range(3, 20_002))]


def test_one_long_row_above_many_short_ones_is_refused():
    with pytest.raises(SelectorError, match="short rows"):
        rows("<tr>" + "<td>" * 3000 + "<tr><td>" * 3000)


@pytest.mark.parametrize(
    "cells",
    [
        [("Alice", "London"), ("Bob", "Paris"), ("Cy", "Rome")],
        [("Alien", "1979"), ("Heat", "1995")],
        [("Lamp", "N/A"), ("Desk", "12")],
        [("Lamp", "<b>new</b>"), ("Desk", "<b>used</b>")],
    ],
)
def test_a_table_with_no_heading_keeps_every_row(cells):
    found = rows("".join(f"<tr><td>{one}<td>{other}" for one, other in cells))
    assert [row["column_1"] for row in found] == [one for one, _ in cells]


def test_a_group_heading_a_repeated_heading_and_a_pager_are_no_records():
    head, pager = "<tr><th>a<th>b", "<tr><td colspan=2><table><tr><td>1<td><a href=?p=2>2</a></table>"
    page = parse_html(f"<table>{head}<tr><td colspan=2>Europe<tr><td>1<td>2{head}<tr><td>3{pager}</table>")
    assert page.select_first("table").table() == [{"a": "1", "b": "2"}, {"a": "3", "b": ""}]
    assert page.unreadable == {"full_width_row": 3}


def test_links_stand_beside_their_texts_and_a_footnotes_mark_is_no_part_of_a_value():
    note = '<sup><a href="#note">{}</a></sup>'.format
    markup = f"<tr><th>Filing<th>People{note('[a]')}<tr><td><a href=/f/1>view</a><td>950{note(2)}<tr><td>none"
    page = parse_html(f"<table>{markup}</table>", "https://a.test/")
    assert page.select_first("table").table(links=True) == [
        {"Filing": "view", "Filing_url": "https://a.test/f/1", "People": "950"},
        {"Filing": "none", "Filing_url": "", "People": ""},
    ]
    assert page.number_from("td:column(people)") == 950


def test_a_grids_rows_are_joined_and_put_in_the_order_that_they_state():
    def row(index, role="gridcell", **cells):
        inner = (f"<div role={role} aria-colindex={name[1:]}>{text}</div>" for name, text in cells.items())
        return f"<div role=row aria-rowindex={index}>{''.join(inner)}</div>"

    head = row(1, "columnheader", c1="id", c2="name", c3="left")
    grid = f"<div role=grid>{head}{row(3, c1=8)}{row(2, c1=7)}{row(3, c3=0)}{row(2, c3=5, c2='tie')}</div>"
    assert parse_html(grid).select_first("[role=grid]").table() == [
        {"id": "7", "name": "tie", "left": "5"},
        {"id": "8", "name": "", "left": "0"},
    ]


def test_a_column_is_selected_by_its_heading_wherever_it_stands():
    page = parse_html("<table><tr><th>Kind<th>Net  price<tr><td rowspan=2>tie<td>1<tr><td>2</table>")
    assert [row.text_from('td:column("net price")') for row in page.select("tr:has(td)")] == ["1", "2"]


def test_spans_that_would_grow_with_the_square_of_the_rows_are_refused():
    with pytest.raises(SelectorError, match="would add over 110,000 cells"):
        rows("<tr><td rowspan=0>x" * 1000)
    assert rows("<tr><th>a<th>b<tr><td rowspan=0>x<td>1" + "<tr><td>2" * 5000)[-1] == {"a": "x", "b": "2"}
