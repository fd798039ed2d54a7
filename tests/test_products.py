"""`response.product()`, on markup in the manner of the common shop systems."""

import json

import pytest

from bombyx import parse_html

MENU = """<header><p>Free shipping over $75</p><nav><a href="/sale">Under $20</a></nav>
<a href="/cart" class="minicart"><span class="price">$0.00</span></a></header>"""
BUY = "<button>Add to cart</button>"


def cards(count=4):
    return "".join(
        f'<li class="c"><a href="/p/{n}"><img src="{n}.jpg"><h3>Shade {n}</h3></a>'
        f'<span class="price">${n + 11}.00</span>{BUY}</li>'
        for n in range(count)
    )


def linked(*things):
    return "".join(f'<script type="application/ld+json">{json.dumps(thing)}</script>' for thing in things)


def lamp(price="40.00", **more):
    offer = {"@type": "Offer", "price": price, "priceCurrency": "USD"}
    return {"@type": "Product", "name": "Brass Lamp", "offers": offer, **more}


def product(shown="", head="", lang="en", url="https://shop.example/brass-lamp"):
    return parse_html(
        f'<html lang="{lang}"><title>Brass Lamp | Lumen</title>{head}<body>{MENU}'
        f"<main><div><h1>Brass Lamp</h1>{shown}</div><ul>{cards()}</ul></main>",
        url,
    ).product()


def test_every_field_comes_from_json_ld():
    thing = lamp(
        sku="BL-1",
        gtin13="4006381333931",
        brand={"@id": "#maker"},
        image=[{"@type": "ImageObject", "url": "/lamp.jpg"}],
        description="<p>Warm &amp;amp; bright</p>",
        aggregateRating={"ratingValue": "90", "bestRating": 100, "reviewCount": "1,204"},
    )
    thing["offers"] |= {
        "availability": "http://schema.org/InStock",
        "priceSpecification": {"priceType": "https://schema.org/StrikethroughPrice", "price": 55},
    }

    assert product(head=linked({"@graph": [thing, {"@id": "#maker", "name": "Lumen"}]})) == {
        "name": "Brass Lamp",
        "price": 40,
        "regular_price": 55,
        "currency": "USD",
        "availability": "InStock",
        "sku": "BL-1",
        "gtin": "4006381333931",
        "brand": "Lumen",
        "image": "https://shop.example/lamp.jpg",
        "description": "Warm & bright",
        "rating": 4.5,
        "review_count": 1204,
    }


def test_microdata_and_open_graph_are_joined():
    found = product(
        """<div itemscope itemtype="https://schema.org/Product"><meta itemprop="name" content="Brass Lamp">
        <div itemprop="offers" itemscope itemtype="https://schema.org/Offer"><meta itemprop="price" content="59,99">
        </div></div>""",
        '<meta property="product:price:currency" content="EUR">'
        '<meta property="og:availability" content="out of stock">',
        "de",
    )

    assert (found["price"], found["currency"], found["availability"]) == (59.99, "EUR", "OutOfStock")


@pytest.mark.parametrize(
    ("shown", "price", "regular"),
    [
        ("<p>$1,299.00</p>", 1299, None),
        ("<p><del>$55.00</del> <ins>$40.00</ins></p>", 40, 55),
        ('<p><span style="text-decoration: line-through">$55</span> <b>$40</b></p>', 40, 55),
        ('<p><span class="x1">$55.00</span><span class="x2">$40.00</span></p>', 40, None),
        ("<p>List Price: $55.00</p><p>Our price: $40.00</p><p>You save: $15.00 (27%)</p>", 40, 55),
        ("<p>Was $55 Now $40</p>", 40, 55),
        ("<p>Save $15</p><p>$40</p><p>or 4 payments of $10.00</p>", 40, None),
        ("<p>$3.50/mo</p><p>$40</p>", 40, None),
        ("<p><span>$</span><b>40</b><sup>99</sup></p>", 40.99, None),
        ("<p><span>$</span><span>40<span>.</span></span><span>99</span></p>", 40.99, None),
        ("<p>$40</p><p>12</p><p>reviews</p>", 40, None),
        ("<p>$40.00 – $90.00</p>", 40, None),
        ('<p class="price">$40.00 <span class="unit">$0.40</span></p>', 40, None),
        ("<p>£40.00 <small>£8.00 per kg</small></p>", 40, None),
        ("<p>£40.00 ex VAT</p><p>£48.00 inc VAT</p>", 48, None),
        ('<p hidden>$99.00</p><p class="price">$40.00</p>', 40, None),
        ("<p>Shipping: $4.99</p><p>Price: $40.00</p>", 40, None),
        ("<p>Free shipping</p><p>$40.00</p>", 40, None),
        ("<p>$40.00</p><label>Gift wrap (+$5.00)</label>", 40, None),
        ('<p><i class="icon-rupee"></i><span class="price">1,29,900.00</span></p>', 129900, None),
        (
            '<div class="price"><div>Regular price <span class="price-item--regular">$40.00</span></div>'
            "<div>Regular price <s>$55.00</s> Sale price <span>$40.00</span></div></div>",
            40,
            55,
        ),
    ],
)
def test_the_price_is_read_from_what_the_page_shows(shown, price, regular):
    found = product(shown + BUY)

    assert (found["name"], found["price"], found["regular_price"]) == ("Brass Lamp", price, regular)


@pytest.mark.parametrize(
    ("shown", "lang", "host", "price", "currency"),
    [
        ("1.299,00 €", "de", "shop.example", 1299, "EUR"),
        ("1.299,- €", "de", "shop.example", 1299, "EUR"),
        ("1\u202f299<sup>€95</sup>", "fr", "shop.example", 1299.95, "EUR"),
        ("1\u202f299,95\xa0£GB", "fr", "shop.example", 1299.95, "GBP"),
        ("CHF 1’299.50", "de-CH", "shop.example", 1299.5, "CHF"),
        ("1 299 kr", "sv", "shop.example", 1299, "SEK"),
        ("1 299,99 zł", "pl", "shop.example", 1299.99, "PLN"),
        ("R$ 1.299,90", "pt-BR", "shop.example", 1299.9, "BRL"),
        ("¥1,299", "ja", "shop.example", 1299, "JPY"),
        ("税込1,299円", "ja", "shop.example", 1299, "JPY"),
        ("KWD 4.250", "en", "shop.example", 4.25, "KWD"),
        ("$1.299", "es", "shop.example.cl", 1299, "CLP"),
        ("$40.00 CAD", "en-US", "shop.example", 40, "CAD"),
        ("$40.00", "en-US", "shop.example.au", 40, "AUD"),
        ("$40.00", "en", "shop.example", 40, None),
    ],
)
def test_amounts_and_currencies_of_many_countries(shown, lang, host, price, currency):
    found = product(f'<p class="price">{shown}</p>', lang=lang, url=f"https://{host}/product/lamp")

    assert (found["price"], found["currency"]) == (price, currency)


def test_a_declared_price_that_is_crossed_out_is_the_regular_one():
    found = product(f'<p class="price"><s>$55.00</s> $40.00</p>{BUY}', linked(lamp("55")))

    assert (found["price"], found["regular_price"]) == (40, 55)


@pytest.mark.parametrize(
    "shown",
    [
        "<p>Spare bulb <b>$4.00</b></p>",
        "<p>Seconds on offer from $33</p><p>$40</p>",
        "<ul><li>With shade <b>$44</b></li><li>With stand <b>$48</b></li></ul>",
    ],
)
def test_a_declared_price_is_not_overruled_by_an_extra(shown):
    assert product(shown + BUY, linked(lamp()))["price"] == 40


def test_a_name_in_a_script_without_spaces_is_matched():
    page = f"<h1>真鍮のランプ卓上用</h1>{linked(lamp(name='真鍮のランプ'))}"

    assert parse_html(page).product()["price"] == 40


def test_a_neighbours_declared_product_is_passed_over():
    assert product(head=linked(lamp("12", name="Shade 1"), lamp(), lamp("13", name="Shade 2")))["price"] == 40


@pytest.mark.parametrize(
    "shown", ["<p>Sold out</p>", "<p><s>$55.00</s> Call us</p>", "<p>Delivery $4.99</p>"]
)
@pytest.mark.parametrize("declared", [None, "0"])
def test_a_product_with_no_price_is_given_no_other_amount(shown, declared):
    found = product(shown, linked(lamp(declared, sku="BL-1")))

    assert (found["name"], found["price"], found["currency"]) == ("Brass Lamp", None, None)


@pytest.mark.parametrize(
    ("query", "shown", "price", "sku"),
    [("?variant=2", "", 60, "L"), ("", '<p class="price">$60</p>', 60, "L"), ("", "", 40, "S")],
)
def test_the_variant_is_the_one_asked_for_or_shown_or_else_the_cheapest(query, shown, price, sku):
    variants = [
        {"@type": "Product", "sku": size, "offers": {"price": cost, "url": f"/brass-lamp?variant={number}"}}
        for number, size, cost in ((3, "M", 50), (1, "S", 40), (2, "L", 60))
    ]
    group = {"@type": "ProductGroup", "name": "Brass Lamp", "hasVariant": variants}

    found = product(shown, linked(group), url=f"https://shop.example/brass-lamp{query}")

    assert (found["price"], found["sku"]) == (price, sku)


@pytest.mark.parametrize(
    ("price", "expected"), [({"amount": "40.0", "currencyCode": "CAD"}, (40, "CAD")), (4000, (None, None))]
)
def test_a_scripts_price_is_read_unless_it_may_be_in_cents(price, expected):
    state = {
        "also": [{"title": "Shade", "price": "9.99"}],
        "product": {"title": "Brass Lamp", "price": price},
    }
    script = f'<script id="state" type="application/json">{json.dumps(state)}</script>'

    found = product(BUY, script, url="https://shop.example/products/lamp")

    assert (found["price"], found["currency"]) == expected


def test_stock_and_sku_are_read_from_the_page():
    found = product(f"<p>$40.00</p><p>3 in stock</p><p hidden>Sold out</p>{BUY}<p>SKU: <b>BL-1</b></p>")

    assert (found["availability"], found["sku"]) == ("InStock", "BL-1")


@pytest.mark.parametrize(
    "page",
    [
        "",
        f"<title>Lamps</title><h1>Lamps</h1><ul>{cards(12)}</ul>",
        f"<title>Lamps</title><h1>Lamps</h1><ul>{cards(2)}</ul>",
        f"<title>Lamps</title><h1>Lamps</h1>{linked(lamp(), lamp(name='Tin Lamp'))}",
        f"<title>Lamps</title><h1>Lamps</h1>{linked({'@type': 'ItemList', 'itemListElement': [lamp()]})}",
        "<h1>Why lamps cost $40</h1><p>A brass lamp cost $25 in 1990, and it has risen in each year since.</p>",
        f"<h1>Our story</h1>{linked(lamp())}",
        '<?xml version="1.0"?><rss><title>$40</title></rss>',
    ],
)
def test_a_page_that_is_no_products_gives_none(page):
    assert parse_html(page, "https://shop.example/lamps").product() is None


@pytest.mark.parametrize("odd", [None, [], [[]], {}, {"@id": []}, True, -1, 1e999, "", "n/a", [{"name": {}}]])
def test_odd_structured_data_raises_nothing_and_gives_no_price(odd):
    fields = "name offers sku gtin brand image aggregateRating hasVariant mainEntity @id description"
    inner = dict.fromkeys(["price", "priceCurrency", "priceSpecification", "availability", "url"], odd)
    things = {"@type": "Product", **dict.fromkeys(fields.split(), odd)}, lamp(offers=inner, sku="BL-1")

    assert product(head=linked(*things, {"@type": odd}))["price"] is None
