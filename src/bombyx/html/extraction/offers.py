"""The prices that a page states in its structured data."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from bombyx.html.extraction.currencies import code_of
from bombyx.html.extraction.declared import Declared, Thing, plain, short_name
from bombyx.html.values.numbers import number_in

_AVAILABILITY = {
    name.lower(): name
    for name in """BackOrder Discontinued InStock InStoreOnly LimitedAvailability MadeToOrder OnlineOnly OutOfStock
    PreOrder PreSale Reserved SoldOut""".split()  # noqa: SIM905
} | {"oos": "OutOfStock", "availablefororder": "BackOrder"}
_FORMER = frozenset({"ListPrice", "StrikethroughPrice", "MSRP", "SRP", "RegularPrice"})
_MACHINE_NUMBER = re.compile(r"\d+\.\d+")


class Offer(NamedTuple):
    """One way to buy the product."""

    price: int | float | None
    regular_price: int | float | None = None
    currency: str | None = None
    availability: str | None = None
    url: str | None = None
    things: tuple[Thing, ...] = ()
    """The offer and its variant, which may have their own SKU, GTIN and picture."""


def number(value: Any, language: str) -> int | float | None:
    """A number in structured data. A point is its decimal mark in any language, but sites also write "59,99"."""
    text = plain(value) or ""
    found = number_in(text, "en" if _MACHINE_NUMBER.fullmatch(text) else language)
    return round(found, 4) if found is not None and math.isfinite(found) and found >= 0 else None


def _availability(value: Any) -> str | None:
    return _AVAILABILITY.get(re.sub(r"[\W_]", "", short_name(plain(value))).lower())


def of_product(declared: Declared, product: Thing) -> Iterator[Offer]:
    """The offers of a product and of its variants."""
    for variant in (product, *declared.objects(product, "hasVariant")):
        stray = [variant] if "price" in variant else []
        for outer in declared.objects(variant, "offers") or stray:
            for offer in declared.objects(outer, "offers") or [outer]:
                yield _offer(declared, outer | offer, variant)


def _offer(declared: Declared, offer: Thing, variant: Thing) -> Offer:
    current, former = [offer], []
    for part in declared.objects(offer, "priceSpecification"):
        if short_name(plain(part.get("priceType"))) in _FORMER:
            former.append(part)
        elif not part.keys() & {"validForMemberTier", "billingDuration", "appliesToDeliveryMethod"}:
            current.append(part)

    def first(parts: list[Thing], *names: str) -> str | None:
        return plain([plain(part.get(name)) for part in parts for name in names])

    return Offer(
        number(first(current, "price", "lowPrice", "minPrice"), declared.language),
        number(first(former, "price"), declared.language),
        code_of(first(current, "priceCurrency")),
        _availability(offer.get("availability")),
        first([offer, variant], "url"),
        (offer, variant),
    )


def of_metas(declared: Declared) -> Offer:
    """The offer in Open Graph's tags."""
    price = number(declared.meta("product:price:amount", "og:price:amount"), declared.language)
    sale = number(declared.meta("product:sale_price:amount"), declared.language)
    former = declared.meta("product:original_price:amount", "og:price:standard_amount")
    return Offer(
        sale or price,
        price if sale else number(former, declared.language),
        code_of(declared.meta("product:price:currency", "og:price:currency")),
        _availability(declared.meta("product:availability", "og:availability")),
    )
