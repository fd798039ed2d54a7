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
        {"column_1": "Ties", "S": "Ties", "L": "Ties"},
        {"column_1": "red", "S": "1", "L": "2"},
    ]


def test_cells_are_read_as_a_reader_sees_them():
    cell = '<td><span style="display:none">0000548</span>548<span hidden>9</span><td>10<sup>6</sup>'
    assert rows(f"<tr><th>a<th>b<tr>{cell}") == [{"a": "548", "b": "10^6"}]


def test_a_hidden_cell_with_no_heading_shifts_no_value():
    assert rows("<tr><th>a<th>b<tr><td hidden>id<td>1<td>2") == [{"a": "1", "b": "2", "column_3": "id"}]


def test_a_span_past_the_last_column_adds_none():
    found = rows("<tr><th>a<th>b<tr><td colspan=1000>note" + "<tr><td>1<td>2" * 5000)
    assert found == [{"a": "note", "b": "note"}] + [{"a": "1", "b": "2"}] * 5000


def test_many_repeated_headings_each_get_a_name():
    (row,) = rows("<tr><th>a_2" + "<th>a" * 20_000 + "<tr><td>1")
    assert list(row) == ["a_2", "a", *(f"a_{number}" for number in range(3, 20_002))]


def test_one_long_row_above_many_short_ones_is_refused():
    with pytest.raises(SelectorError, match="short rows"):
        rows("<tr>" + "<td>" * 3000 + "<tr><td>" * 3000)
