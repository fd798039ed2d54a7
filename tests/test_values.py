"""Numbers and dates, as pages write them."""

from html import escape

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bombyx import parse_html


def paragraph(text, language):
    return parse_html(f'<html lang="{language}"><p>{escape(text)}</p>').select_first("p")


@pytest.mark.parametrize(
    ("text", "language", "number"),
    [
        ("£1,003.25", "", 1003.25),
        ("1.250,00 €", "", 1250.0),
        ("1.250 €", "en", 1250),
        ("1 250,5 kr", "sv", 1250.5),
        ("CHF 1’250.50", "", 1250.5),
        ("$19^99", "", 19.99),
        ("$3.459", "en-US", 3.459),
        ("3.142", "en", 3.142),
        ("3.142", "de", 3142),
        ("3,142", "", 3142),
        ("3,142", "fr", 3.142),
        ("0.125", "de", 0.125),
        ("-$5.50", "", -5.5),
        ("$-5", "", -5),
        ("−3,2 %", "", -3.2),
        ("Scarf - £5", "", 5),
        ("SKU-123", "", 123),
        ("50% off: $20", "", 20),
        ("1.2k views", "", 1200),
        ("(108)", "", 108),
        ("1.5e3", "", 1500.0),
        ("10^6", "", None),
        ("Call us", "", None),
        ("Free", "", 0),
        ("Free delivery", "", None),
        ("Rating - 4.5", "en", 4.5),
        ("$1.2m", "en", 1_200_000),
        ("$1.5 million", "en", 1_500_000),
        ("1,2 Mio. €", "de", 1_200_000),
        ("3.5万円", "ja", 35_000),
        ("₹2.5 crore", "en-IN", 25_000_000),
        ("₹1,23,456", "en-IN", 123_456),
        ("1,2 Billion", "de", None),
        ("R$ 5 mil", "pt-BR", None),
        ("3万5000円", "ja", None),
        ("1.2m", "en", None),
        ("1.2 m", "en", 1.2),
        ("85 m²", "de", 85),
        ("€1.739", "en", 1.739),
        ("€1.739", "", None),
        ("1,739 €", "de", 1.739),
        ("1.739 €", "de", 1739),
        ("KWD 4.250", "en", 4.25),
        ("Rp 15.000", "en", 15_000),
        ("$1,299", "de", 1299),
        ("12,- €", "de", 12),
        ("$.99", "en", 0.99),
        ("Rs.499", "en", 499),
        ("１，２００円", "ja", 1200),
        ("4.5 out of 5 stars, 120 ratings", "en", 4.5),
        ("4.5/5 (120)", "en", 4.5),
        ("In stock (22 available)", "en", 22),
        ("A4 paper, 500 sheets", "en", 500),
        ("2 for $5", "en", 5),
        ("Was $30, now $20", "en", None),
        ("$10 - $20", "en", None),
        ("$10-20", "en", None),
        ("10–20 €", "de", None),
        ("($1,200)", "en", None),
        ("1½ cups", "en", None),
        ("½", "en", None),
        ("1/2", "en", None),
        ("12:30", "en", None),
        ("2026-03-03", "en", None),
        ("1.2.3", "en", None),
    ],
)
def test_a_number_is_the_one_a_person_reads_or_none(text, language, number):
    assert repr(paragraph(text, language).number()) == repr(number)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(
    st.integers(0, 10**11), st.sampled_from([("en", "$", ",."), ("de", "€ ", ".,"), ("fr", "", "\u202f,")])
)
def test_an_amount_comes_back_as_it_was_written(cents, style):
    language, currency, marks = style
    text = currency + f"{cents / 100:,.2f}".translate(str.maketrans(",.", marks))
    assert paragraph(text, language).number() == cents / 100


@pytest.mark.parametrize(
    ("text", "language", "date"),
    [
        ("3. März 2026", "de", "2026-03-03"),
        ("Posted on Tuesday, March 3rd, 2026 by Ann", "en", "2026-03-03"),
        ("le 1er février 2026", "fr-FR", "2026-02-01"),
        ("3 de marzo de 2026", "es", "2026-03-03"),
        ("5 марта 2026 г.", "ru", "2026-03-05"),
        ("2026年3月4日", "ja", "2026-03-04"),
        ("2026. március 4.", "hu", "2026-03-04"),
        ("04-Mar-2026", "", "2026-03-04"),
        ("Sept. 4, 2026 at 2:30 pm", "en", "2026-09-04T14:30:00"),
        ("Wed, 04 Mar 2026 09:15:02 GMT", "de", "2026-03-04T09:15:02+00:00"),
        ("2026-03-04T09:15:02.5-05:00", "", "2026-03-04T09:15:02-05:00"),
        ("03/04/2026", "en-US", "2026-03-04"),
        ("03/04/2026", "en-GB", "2026-04-03"),
        ("03.04.26", "de", "2026-04-03"),
        ("13/04/2026", "", "2026-04-13"),
        ("03/04/2026", "en", None),
        ("03/04/2026", "", None),
        ("13/04/26", "", None),
        ("31 February 2026", "en", None),
        ("3–5 March 2026", "en", None),
        ("28 February to 5 March 2026", "en", None),
        ("1 March 2026, updated 5 March 2026", "en", None),
        ("March 2026", "en", None),
        ("March 3", "en", None),
        ("3 days ago", "en", None),
        ("12 comments 2026", "en", None),
    ],
)
def test_a_date_is_read_in_the_pages_language_or_is_none(text, language, date):
    assert paragraph(text, language).date() == date


def test_markup_settles_a_value_and_what_cannot_be_read_is_counted():
    page = parse_html(
        """<html lang=en><p id=a><del>$30</del> $20</p><p id=b>Posted <time datetime=2026-03-04>today</time></p>
        <p id=c lang=de>1.250</p><p id=d>Call us</p><p id=e></p>"""
    )
    assert [page.number_from(f"#{name}") for name in "acdez"] == [20, 1250, None, None, None]
    assert [page.date_from(f"#{name}") for name in "bd"] == ["2026-03-04", None]
    assert page.unreadable == {"number": 1, "date": 1}
