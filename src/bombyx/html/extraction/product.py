"""A page's own product."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any
from urllib.parse import parse_qsl

from bombyx.base import urls
from bombyx.html.extraction import currencies, offers
from bombyx.html.extraction.amounts import Amount
from bombyx.html.extraction.declared import Declared, Thing, plain
from bombyx.html.extraction.offers import Offer
from bombyx.html.extraction.prices import CERTAIN, LIKELY, ROW, SURE, Prices
from bombyx.html.extraction.shown import Shown, likeness, words
from bombyx.html.page import Page

FIELDS = (
    *("name", "price", "regular_price", "currency", "availability", "sku"),
    *("gtin", "brand", "image", "description", "rating", "review_count"),
)
_PRODUCT = re.compile(r"(?i)(?:Individual)?Product(?:Group|Model)?|Book|Vehicle|Car")
_OTHER_SUBJECT = re.compile(r"\w*(?:Article|Posting)|CollectionPage|SearchResultsPage|QAPage")
_PRODUCT_PATH = re.compile(r"/(?:products?|produkte?|produits?|productos?|prodotto|p|dp|pdp?|ip|itm|item)/.")
_CART_MARKUP = (
    "form[action*=cart],[name=add-to-cart],:is(button,input,a)"
    ":is([class*=tocart i],[class*=to-cart],[id*=tocart i],[id*=to-cart],[value*=cart i],[alt*=cart i])"
)
_MOST_OFFERS = 2000
_GTIN_NAMES = ("gtin", "gtin13", "gtin12", "gtin14", "gtin8", "isbn")
_GTIN = re.compile(r"\d{8}|\d{12,14}")
_CURRENCY_IN_SCRIPT = re.compile(r"""urrency(?:_?[cC]ode)?\\?["']?\s*[:=]\s*\\?["']([A-Z]{3})\b""")
_SKU = re.compile(
    r"\n(?:sku|(?:item|product) (?:code|no|number|id)|item ?#|artikelnummer|art\.-?nr|réf(?:érence)?)[.:# ]*\n?[:# ]*"
    r"((?=[\w./-]*\d)\w[\w./-]{2,40})\n",
    re.I,
)
_STOCK = re.compile(
    r"\n(?:availability:? ?)?(?:(?P<InStock>(?:\d+ )?in stock|auf lager|en stock|op voorraad)(?: \(\d+ available\))?"
    r"|(?P<OutOfStock>out of stock|sold out|(?:currently )?unavailable|ausverkauft"
    r"|rupture de stock|agotado))[.!]?(?=\n)",
    re.I,
)


def product(page: Page) -> dict[str, Any] | None:
    """The fields of the page's own product, or None if the page is no product's."""
    found = _Reader(page).read()
    # Recorded like a selector, so that a crawl says when it never finds one, or has stopped finding them.
    if found is None:
        page.usage.miss("product()", lambda: "")
    else:
        page.usage.matched.add("product()")
    return found


class _Reader:
    """Owns all that one page says of its product, and settles where the sources differ."""

    def __init__(self, page: Page) -> None:
        self._page = page
        self._declared = declared = Declared(page)
        self._shown = shown = Shown(page, declared)
        self._things = self._own(declared.things(_PRODUCT))
        self._in_metas = offers.of_metas(declared)
        every = (offer for thing in self._things for offer in offers.of_product(declared, thing))
        found = list(islice(every, _MOST_OFFERS))
        found = [offer for offer in found if offer.price is not None] or [
            (found[0] if found else self._in_metas)._replace(price=self._in_metas.price)
        ]
        self._offers = self._asked_for(found) or found
        self._prices = Prices(page, shown, self._offers)

    def _own(self, products: list[Thing]) -> list[Thing]:
        """Those of the declared products that the page is about. Several may describe the same one."""
        titles = [self._shown.title, *self._shown.titles]

        def fit(thing: Thing) -> float:
            names_this_page = plain(thing.get("url")) == self._page.url.partition("?")[0]
            return max(
                0.7 * names_this_page, *(likeness(plain(thing.get("name")), title) for title in titles)
            )

        best = max(products, key=fit, default=None)
        if best is None:
            return []
        name = words(plain(best.get("name")))
        same = [thing for thing in products if words(plain(thing.get("name"))) in (name, set())]
        if len(same) == len(products):
            return same if fit(best) > 0.2 or not name or not any(titles) else []
        return same if fit(best) >= 0.7 else []

    def _asked_for(self, found: list[Offer]) -> list[Offer]:
        """The offers of the variant that the page's URL picks, as with "?variant=12"."""
        asked = set(parse_qsl(self._page.url.partition("?")[2]))
        return [
            offer
            for offer in found
            if asked and (own := set(parse_qsl((offer.url or "").partition("?")[2]))) and own <= asked
        ]

    def _is_declared(self) -> bool:
        """Whether the structured data leaves no doubt that this is a product's page."""
        return any(offer.price or offer.availability for offer in self._offers) or any(
            thing.keys() & {"sku", "gtin", "gtin13", "hasVariant"} for thing in self._things
        )

    def _signs(self) -> int:
        """How many signs of a product's page there are, less those of a list or an article."""
        declared, buttons = self._declared, self._prices.buttons
        kind = (declared.meta("og:type") or "").lower()
        return (
            bool(self._things or "product" in kind.split("."))
            + bool(buttons or self._page.document.select_one(_CART_MARKUP))
            + bool(_PRODUCT_PATH.search(self._page.url) or self._near(_SKU))
            - (max(len(buttons), sum(each.is_neighbours for each in self._prices.all) // 2) >= 2 * ROW)
            - (kind == "article")
            - 2 * bool(declared.things(_OTHER_SUBJECT))
        )

    def _offer(self) -> tuple[Offer, Amount | None] | None:
        """The offer that holds, and where the page shows its price. None if the page is no product's."""
        best, is_declared = self._prices.best(), self._is_declared()
        offer, amount = self._settled(best)
        if is_declared and offer.price is not None:
            return offer, amount
        signs = 3 if is_declared else self._signs()
        if best is not None and best.peers >= ROW and best.weight > 0 and not is_declared:
            return None
        if amount is not None and signs >= 0 and amount.weight >= SURE + 1 - 2 * signs:
            return offer, amount
        if signs > 0 and offer.price is None and self._shown.title:
            from bombyx.html.extraction.scripted import in_scripts  # slow, so it is the last resort

            if found := in_scripts(self._page, self._shown.title):
                return offer._replace(price=found.price, currency=found.currency or offer.currency), None
        return (offer._replace(price=None), None) if signs > 1 else None

    def _settled(self, best: Amount | None) -> tuple[Offer, Amount | None]:
        """The offer that holds, and where the page shows its price.

        What a buyer sees beats what is declared, which is often the price before a sale or before tax.
        """
        if best and best.weight >= LIKELY and any(map(best.agrees_with, self._offers)):
            return self._offer_at(best.value), best
        stated = self._offer_at(
            min((offer.price for offer in self._offers), key=lambda price: price or math.inf)
        )
        if best and best.weight >= self._needed_against(stated, best):
            return stated._replace(price=best.value, regular_price=None), best
        return stated, next(
            (each for each in self._prices.all if each.agrees_with(stated) and not each.is_other), None
        )

    def _needed_against(self, stated: Offer, shown: Amount) -> float:
        """The weight from which a shown price is believed.

        It is higher for one option among several, and where no sale, tax or currency explains the gap.
        """
        if stated.price in (None, self._prices.former(shown)):
            return LIKELY
        is_near = 0.75 * shown.value <= (stated.price or 0) <= 2.5 * shown.value
        return SURE if shown.peers == 1 and (is_near or not shown.may_be_in(stated.currency)) else CERTAIN

    def _offer_at(self, price: float | None) -> Offer:
        """The offer at this price. If several sizes or colours share it, no one's SKU is the product's."""
        alike = [offer for offer in self._offers if offer.price == price]
        offer = next((each for each in alike if each.availability == "InStock"), alike[0])
        skus = {plain([thing.get("sku") for thing in each.things]) for each in alike}
        return offer if len(skus) == 1 else offer._replace(things=())

    def _currency(self, offer: Offer, amount: Amount | None) -> str | None:
        def stated() -> Iterator[set[str]]:
            yield set(filter(None, [offer.currency or self._in_metas.currency]))
            scripts = self._page.document.select("script")
            yield {code for script in scripts for code in _CURRENCY_IN_SCRIPT.findall(script.text)}

        host = urls.hostname_of(urls.normalize(self._page.url) or "http://unknown/")
        return currencies.meaning(amount.sign if amount else "", stated(), host, self._declared.language)

    def _near(self, pattern: re.Pattern[str]) -> list[re.Match[str]]:
        """What the page shows just after its headline, outside the boxes of other products."""
        shown = self._shown
        found = pattern.finditer(f"{shown.text}\n", max(shown.top - 100, 0), shown.top + 1500)
        return [
            each for each in found if self._prices.is_own(shown.elements[shown.line_at(each.start() + 1)])
        ]

    def _shown_stock(self) -> str | None:
        """Themes carry the words for both cases and hide one, so any disagreement leaves it unknown."""
        said = {found.lastgroup for found in self._near(_STOCK)}
        if len(said) != 1 or (said == {"OutOfStock"} and self._prices.buttons):
            return None
        return said.pop()

    def read(self) -> dict[str, Any] | None:
        if (settled := self._offer()) is None:
            return None
        declared, (offer, amount) = self._declared, settled
        things = [*offer.things, *self._things]

        def values(*names: str, among: list[Thing] = things) -> list[Any]:
            return [value for thing in among for name in names for value in declared.values(thing, name)]

        name, title = plain(values("name", among=self._things)), self._shown.title
        price = offer.price or None  # shops declare 0 for "ask us"
        regular = (amount and self._prices.former(amount)) or offer.regular_price
        gtins = (re.sub("[- ]", "", plain(each) or "") for each in values(*_GTIN_NAMES))
        images = [
            each.get("url") or each.get("contentUrl") if isinstance(each, dict) else each
            for each in values("image")
        ]
        image = plain(images) or declared.meta("og:image", "twitter:image")
        rated = next((each for each in values("aggregateRating") if isinstance(each, dict)), {})
        rating = offers.number(rated.get("ratingValue"), declared.language)
        scale = offers.number(rated.get("bestRating"), declared.language) or 5
        count = offers.number(rated.get("reviewCount") or rated.get("ratingCount"), "en")
        return {
            "name": title if self._shown.headline and likeness(name, title) >= 0.5 else name or title,
            "price": price,
            "regular_price": regular if price and regular and regular > price else None,
            "currency": price and self._currency(offer, amount),
            "availability": offer.availability or self._in_metas.availability or self._shown_stock(),
            "sku": plain(values("sku")) or next((found[1] for found in self._near(_SKU)), None),
            "gtin": next(filter(_GTIN.fullmatch, gtins), None),
            "brand": plain(values("brand", "manufacturer")) or declared.meta("product:brand", "og:brand"),
            "image": image and self._page.urljoin(image),
            "description": plain(values("description", among=self._things))
            or declared.meta("og:description", "description"),
            "rating": round(rating * 5 / scale, 2) if rating and rating <= scale else None,
            "review_count": None if count is None else int(count),
        }
