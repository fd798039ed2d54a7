"""Finding a page's records."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bombyx.cli.inspection import look_at
from bombyx.cli.scrape import Scrape
from bombyx.cli.scrape_options import Options
from bombyx.testing import make_response, run_callback

NAMES = [
    "Indigo satin scarf",
    "Madder twill tie",
    "Saffron ribbon",
    "Ivory cushion",
    "Moss shawl",
    "Slate robe",
]
MENU = "".join(f'<li class="entry"><a href="/c/{n}">Department number {n}</a></li>' for n in range(30))
FURNITURE = f"<nav><ul>{MENU}</ul></nav><footer><ul>{MENU}</ul></footer>"


def repeated(template, names=NAMES):
    return "".join(template.format(n=n, name=name) for n, name in enumerate(names, 1))


def look(markup, like=None, url="https://shop.test/all"):
    return look_at(make_response(FURNITURE + markup, url), like, {})


def scraped(response, findings, suggestion):
    options = findings.options(suggestion, Options(url=[response.url]))
    return run_callback(Scrape(**vars(options)).parse, response)


CARD = (
    '<div class="css-1x9k2f col-4 product"><a href="/p/{n}"><img src="data:," data-src="/{n}.jpg"></a>'
    '<h3 class="mb-2"><a href="/p/{n}">{name}</a></h3><del>£9{n}.00</del><span class="price">£{n}.50</span>'
    "<button>Add to basket</button></div>"
)


def test_cards_get_plain_selectors_and_names_and_beat_longer_menus():
    best = look(repeated(CARD)).best
    assert (best.each, len(best.rows)) == (".product", 6)
    assert best.fields == {
        "title": "h3",
        "url": "h3 a@href",
        "image": "img@data-src",
        "price": ".price",
        "old_price": "del",
    }
    assert best.rows[1] == {
        "title": "Madder twill tie",
        "url": "https://shop.test/p/2",
        "image": "https://shop.test/2.jpg",
        "price": "£2.50",
        "old_price": "£92.00",
    }


def test_a_grid_that_is_cut_into_rows_gives_its_cards():
    rows = "".join(f'<div class="shelf">{repeated(CARD, NAMES[n : n + 2])}</div>' for n in (0, 2, 4))
    assert [row["title"] for row in look(rows).best.rows] == NAMES


def test_a_part_that_some_records_lack_is_null_and_shifts_nothing():
    badge = '<span class="badge">Only {n} left</span>'
    card = '<li class="hit"><h2>{name}</h2>%s<span class="maker">Mill {n}</span></li>'
    markup = repeated(card % badge, NAMES[:3]) + repeated(card % "", NAMES[3:])
    assert look(f"<ul>{markup}</ul>").best.rows[2:4] == [
        {"title": "Saffron ribbon", "badge": "Only 3 left", "maker": "Mill 3"},
        {"title": "Ivory cushion", "badge": None, "maker": "Mill 1"},
    ]


def test_hashed_classes_are_matched_by_the_part_that_a_person_named():
    best = look(repeated('<div class="ProductCard_root__a8X2q"><h2>{name}</h2><p>${n}.00</p></div>')).best
    assert best.each == '[class*="ProductCard_root__"]'


def test_posts_give_author_date_and_their_whole_text():
    post = (
        '<article id="post-{n}"><a href="/u/{n}">weaver{n}</a><time datetime="2026-01-0{n}">Jan {n}</time>'
        '<div class="body"><p>I washed my {name} in cold water, and it came out well.</p>%s</div></article>'
    )
    more = "<p>Then I dried it flat in the shade, and ironed it on the back, as the guide says.</p>"
    rows = look(repeated(post % more, NAMES[:4]) + repeated(post % "", NAMES[4:])).best.rows
    assert (len(rows), list(rows[0]), rows[0]["author"]) == (6, ["author", "date", "text"], "weaver1")
    assert (rows[0]["date"], rows[0]["text"].endswith("guide says.")) == ("2026-01-01", True)


def test_a_record_that_is_two_table_rows_is_one_row():
    pair = (
        '<tr class="story"><td><span class="rank">{n}.</span><td><a href="/s/{n}">{name}</a></tr>'
        '<tr><td><div class="about"><b class="score">{n} points</b> <i class="age">{n} hours ago</i></div></tr>'
    )
    row = look(f"<table>{repeated(pair)}</table>").best.rows[2]
    assert (row["title"], row["score"], row["date"]) == ("Saffron ribbon", "3 points", "3 hours ago")


def test_a_title_that_is_cut_short_is_read_from_its_link():
    best = look(repeated('<article><h3><a href="/{n}" title="{name}">Silk {n}...</a></h3></article>')).best
    assert [row["title"] for row in best.rows] == NAMES


def test_a_table_is_named_by_its_headings_and_keeps_its_links():
    table = "<table id=stock><tr><th>Item name<th>Left" + "%s</table>"
    plain = look(table % repeated("<tr><td>{name}<td>{n}")).best
    assert (plain.option, plain.rows[0]) == ("table", {"Item name": NAMES[0], "Left": "1"})
    linked = look(table % repeated('<tr><td><a href="/{n}">{name}</a><td>{n}')).best
    assert linked.rows[0] == {"Item name": NAMES[0], "Item name_url": "https://shop.test/1", "Left": "1"}


def test_like_picks_the_records_that_hold_a_text_even_in_a_menu():
    assert look(repeated(CARD), "department  NUMBER 7").best.rows[7]["title"] == "Department number 7"
    assert look(repeated(CARD), "velvet").best is None


@pytest.mark.parametrize(
    ("pager", "selector"),
    [
        ('<a rel="next nofollow" href="?page=2">2</a>', "a[rel~=next]"),
        ('<li class="next"><a href="?page=2">on</a></li>', ".next a"),
        ('<a aria-label="Next page" href="?page=2"></a>', 'a[aria-label="Next page"]'),
        ('<a href="?page=9">Last</a><a href="?page=2">Weiter »</a>', '//a[normalize-space()="Weiter »"]'),
        ('<b class="current">1</b><a href="?page=2">2</a><a href="?page=3">3</a>', ".current + a"),
        ('<a class="slider-next" href="/x">on</a><a class="next" href="#">Next</a>', None),
    ],
)
def test_the_next_page_is_found_by_a_selector_that_leads_there(pager, selector):
    found = look(repeated(CARD) + pager)
    onward = [request.url for request in scraped(found.response, found, found.best).requests]
    assert (found.next, onward) == (selector, ["https://shop.test/all?page=2"] * bool(selector))


def test_json_in_scripts_is_found_where_the_markup_is_empty():
    data = '{"shop": {"all-goods": [{"name": "Scarf", "price": 1}, {"name": "Tie", "price": 2}]}}'
    for script, path in [
        (f'<script id="__DATA__" type="application/json">{data}</script>', '__DATA__.shop."all-goods"'),
        (f"<script>var x = {{a: 1}}; window.state = {data}; go()</script>", 'state.shop."all-goods"'),
    ]:
        found = look(f"<div id=root></div>{script}<script src=app.js></script>")
        assert (found.best.each, found.needs_rendering) == (path, True)
        assert scraped(found.response, found, found.best).items[1] == {"name": "Tie", "price": 2}


_TAGS = st.sampled_from(
    ["div", "li", "a", "p", "h2", "span", "tr", "td", "table", "dt", "x:y", "time", "img"]
)
_ATTRIBUTES = st.sampled_from(
    [
        "",
        " class=item",
        " class='price md:x'",
        " class='a\"b 1x'",
        " href=/x{n}",
        " id=r{n}",
        " hidden",
        " src={n}",
    ]
)
_MARKUP = st.recursive(
    st.sampled_from(["{name}", "£{n}.00", "Size: {n}", "", "Jan {n}", "\x1b"]),
    lambda inner: st.builds("<{0}{1}>{2}{3}</{0}>".format, _TAGS, _ATTRIBUTES, inner, inner),
    max_leaves=8,
)


@settings(max_examples=150)
@given(_MARKUP, _MARKUP)
def test_scrape_gives_the_rows_of_every_suggestion_whatever_the_markup(one, other):
    response = make_response(repeated(one, NAMES[:4]) + repeated(other, NAMES[:3]))
    found = look_at(response, None, {})
    for suggestion in (*found.records, *found.tables):
        assert scraped(response, found, suggestion).items == suggestion.rows


@pytest.mark.parametrize("markup", ["", "plain text", "<div>" * 5000 + "deep", "<?xml version='1.0'?><a/>"])
def test_a_page_with_no_records_gives_none(markup):
    assert make_response(markup).records() == []


def test_a_response_gives_the_best_rows_of_a_page_or_of_json():
    assert [row["title"] for row in make_response(repeated(CARD)).records()] == NAMES
    assert make_response({"total": 1, "hits": [{"id": 7}]}).records() == [{"id": 7}]


def test_a_price_is_read_whether_or_not_it_is_reduced():
    full, reduced = "<b class=full-price>${n}0</b>", "<s class=was>$99</s> <b class=sale-price>${n}0</b>"
    cards = "".join(
        f"<li class=card><h3><a href=/p/{n}>{name}</a></h3>{(full, reduced)[n % 2].format(n=n)}"
        for n, name in enumerate(NAMES, 1)
    )
    assert [row["price"] for row in look(f"<ul>{cards}</ul>").best.rows] == [f"${n}0" for n in range(1, 7)]


def test_an_advertisement_in_a_grid_is_no_row_and_a_day_of_delivery_is_no_date():
    card = "<li><h3><a href=/p/{n}>{name}</a></h3><b class=price>${n}</b><p>Get it by Tue, Mar 1{n}</p>"
    cards = repeated(card, NAMES[:3]) + "<li><div>Free returns on all</div>" + repeated(card, NAMES[3:])
    rows = look(f"<ul id=results>{cards}</ul>").best.rows
    assert ([row["title"] for row in rows], "date" in rows[0]) == (NAMES, False)


def test_a_heading_before_each_record_is_its_title():
    entry = "<h2><a href=/j/{n}>{name}</a></h2><div class=job><b>Leeds {n}</b> <p>{name} is woven here by hand.</div>"
    rows = look(f"<main>{repeated(entry)}</main>").best.rows
    assert [(row["title"], row["url"][-1]) for row in rows] == list(zip(NAMES, "123456", strict=True))
