"""Weighing each amount that a page shows, for being the price of the page's own product."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection
from itertools import islice

from turbohtml import Element

from bombyx.html.extraction.amounts import Amount, amounts
from bombyx.html.extraction.offers import Offer
from bombyx.html.extraction.shown import Shown, likeness, vocabulary
from bombyx.html.page import Page
from bombyx.html.text import MAYBE_HIDDEN, is_hidden

LIKELY, SURE, CERTAIN = 3.0, 6.0, 9.0
"""Weights. An amount that stands alone just after the headline has about 7, and 9 if it is called a price."""
ROW = 4
"""So many amounts in boxes of one kind are a list."""
_BOX = 400
"""The most characters in a box such as a card."""

_BUY = re.compile(
    r"\n(?:add to (?:my |shopping )?(?:cart|bag|basket|trolley)|buy(?: it)? now|pre-?order|in den warenkorb"
    r"|ajouter au panier|a[ñn]adir al? (?:la )?(?:carrito|cesta)|agregar al carrito|aggiungi al carrello|comprar\b"
    r"|adicionar ao carrinho|in (?:mijn )?winkel(?:wagen|mand)|toevoegen aan winkelwagen|(?:dodaj )?do koszyka"
    r"|(?:p[řr]idat )?do košíku|lägg i varukorg|læg i kurv|legg i handlekurv|sepete ekle|(?:добавить )?в корзину"
    r"|купить|カートに(?:入れる|追加)|加入购物车|장바구니)",
    re.I,
)
_CALLED_PRICE = re.compile(
    r"(?:price|preis|prix|precio|prezzo|preço|prijs|pris|cena|цена|価格|now|only)\W{0,3}\Z"
)
_CALLED_OLD = re.compile(
    r"(?:\b(?:was|rrp|msrp|uvp|statt|before|antes|avant|reg|orig|compare at|value|reduced from|au lieu de)"
    r"|(?:list|original|old|retail|previous|regular|normal) price(?: was)?|m\.r\.p)\W{0,3}\Z"
)
_FEE_BEFORE = re.compile(
    r"(?:(?:\b(?:over|above|under|below|up to|save|savings?|spend|earn|get|extra|worth|total|subtotal|deposit|fee"
    r"|(?:payments?|instal+ments?|orders?|purchases?) of|orders?|as low as|estimated|plans? (?:from|for)"
    r"|(?:used|new|refurbished|open.box|b-stock)\s(?:available )?(?:from|for)|sparen|économisez|ahorras?"
    r"|\d+ ?x(?: de)?)|\n(?:shipping|delivery|postage|versand\w*|livraison|env[ií]o))(?:\s?:)?\s?"
    r"|(?:shipping|delivery|livraison|versand)[^\n.,|]*|\+ ?|\n[-−])\Z"
)
_FEE_AFTER = re.compile(
    r"\+|\s?/\s?(?:\d+ ?)?(?:mo|wk|week|yr|year|k?g|m?l\b|oz|lb|fl|count|serving)|\s(?:per|pro|par|a) (?:month|week"
    r"|day|serving|k?g|lit|lb|oz|\d|monat|mois)|\s?off\b| (?:or more|and (?:over|above)|value|credit|gift|bonus"
    r"|in rewards|back|discount|savings?|shipping|delivery|rabatt)|\s?(?:[kmb]n?|[mb]illion)\b"
)
_EXTRA = re.compile(r"(?i)warranty|protection|insurance|gift wrap|installation|assembly|membership")
_WITHOUT_TAX = re.compile(
    r"(?i)\W{0,3}(?:ex(?:cl?)?(?:uding)?\.? (?:vat|tax|gst|btw)|ht\b|netto|zzgl\.? (?:\d+ ?% )?mwst)"
)
_RANGE = re.compile(r"\s*(?:[-–—~]|to|through|bis|à)\s*")
_NO_PAGE = re.compile(r"[#?]|javascript:|mailto:|tel:|$|.*\.(?:jpe?g|png|webp)\b")

# What elements are called. The first five count close to the amount, and the last anywhere on its branch.
_PRICE = vocabulary("price prices pricing preis prix precio prezzo preco prijs pris cena money amount cost")
_CURRENT = vocabulary("sale sales special final current now our new actual offer ins main primary")
_STRUCK = vocabulary("s del strike strikethrough striked struck through linethrough cross crossed slashed")
_OLD = vocabulary("old was compare original rrp msrp uvp before previous oldprice listprice wasprice")
_FEE = vocabulary(
    """save saving savings saved shipping delivery installment installments instalment financing finance monthly
    klarna afterpay affirm subscription subscribe unit total subtotal warranty protection coupon reward rewards
    option"""
)
_ELSEWHERE = vocabulary(
    """related recommended recommendations recommendation recs similar upsell upsells crosssell recently viewed also
    carousel slider swiper slick tile accessories accessory addon addons bundle bundles sponsored nav menu megamenu
    navigation footer minicart drawer modal dialog popup announcement banner review reviews comment comments"""
)


class Prices:
    """Owns the weighed amounts of one page. `all` has them in reading order."""

    def __init__(self, page: Page, shown: Shown, declared: Collection[Offer]) -> None:
        self._page, self._shown = page, shown
        self.all = amounts(shown, page.language)
        self.buttons = [found.start() for found in islice(_BUY.finditer(shown.text), 100)]
        """Where the text says "Add to cart"."""
        self._cards: dict[tuple[Element, bool], bool] = {}
        branches = [list(shown.branch(amount.element)) for amount in self.all]
        alike: dict[object, list[Amount]] = defaultdict(list)
        for amount, branch in zip(self.all, branches, strict=True):
            self._weigh_words(amount, branch)
            if branch and not amount.is_fee:
                kind = (
                    branch[-1].parent,
                    branch[0].attr("class"),
                    amount.is_old,
                    *(each.tag for each in branch),
                )
                alike[kind].append(amount)
        for peers in alike.values():
            for amount in peers:
                amount.peers = len({each.value for each in peers})
        for amount, branch in zip(self.all, branches, strict=True):
            self._weigh_place(amount, branch)
        self._compare(declared)

    def best(self) -> Amount | None:
        return max(self.all, key=lambda amount: amount.weight, default=None)

    def former(self, price: Amount) -> int | float | None:
        """The price before a sale, if one is marked as that beside this one."""
        twins = (
            each for each in self.all if each.value == price.value and abs(each.start - price.start) < 100
        )
        return next((old.value for each in twins if (old := self._beside(each)) and old.is_old), None)

    def is_own(self, element: Element) -> bool:
        """Whether the element is in sight, and outside the cards of other products."""
        branch = list(self._shown.branch(element))
        return not (any(self._is_card(each, True) for each in branch[:7]) or any(map(is_hidden, branch)))

    def _is_card(self, box: Element, is_repeated: bool) -> bool:
        """Whether this is a small box that leads to another page, by a title, or by a picture if it is one of many."""
        if (box, is_repeated) not in self._cards:
            hrefs: list[str | None] = []
            if len(box.select("a[href]")) < 12 and len(" ".join(box.text.split())) < _BOX:
                titles = box.select("a:is(:has(h2,h3,h4),h2 *,h3 *,h4 *,[class*=title],[class*=name])")
                hrefs = [link.attr("href") for link in titles + [box] * (box.tag == "a")]
                for link in box.select("a[href]:has(img)"):
                    href = link.attr("href")
                    is_titled = any(
                        each.attr("href") == href and each.text.strip() for each in box.select("a")
                    )
                    hrefs += [href] * (is_repeated or is_titled)
            self._cards[box, is_repeated] = any(map(self._leads_away, hrefs))
        return self._cards[box, is_repeated]

    def _leads_away(self, href: str | None) -> bool:
        if href is None or _NO_PAGE.match(href):
            return False
        return self._page.urljoin(href).partition("#")[0] != self._page.url

    def _weigh_words(self, amount: Amount, branch: list[Element]) -> None:
        """What the words and the markup just around the amount say."""
        shown, text = self._shown, self._shown.text
        close = [each for each in branch[:4] if len(each.text.strip()) < _BOX] or [amount.element]
        near = frozenset().union(*map(shown.names, close))
        own = frozenset().union(*(shown.names(each) for each in close if _has_one_number(each)))
        before = text[max(amount.start - 40, 0) : amount.start].lower()
        first, last = shown.line_at(amount.start), shown.line_at(amount.end - 1)
        amount.words_around = shown.starts[last + 1] - 1 - shown.starts[first] - (amount.end - amount.start)

        is_struck = bool(own & _STRUCK) or any("line-through" in (each.attr("style") or "") for each in close)
        amount.is_old = is_struck or bool(own & _OLD or _CALLED_OLD.search(before))
        amount.is_fee = bool(
            _FEE_BEFORE.search(before)
            or _FEE_AFTER.match(text[amount.end : amount.end + 30].lower())
            or own & {"save", "saving", "savings", "unit"}
        )
        evidence = (
            (2.0, near & _PRICE),
            (0.5, own & _CURRENT),
            (1.0, _CALLED_PRICE.search(before) and not amount.is_old),
            (1.0, amount.words_around < 8),
            (-2.5, amount.words_around > 50),
            (-8.0, is_struck),
            (-1.5, amount.is_old),
            (-7.0, amount.is_fee),
            (-2.0, near & _FEE),
            (
                -2.0,
                _EXTRA.search(text, max(shown.starts[max(first - 1, 0)], amount.start - 60), amount.start),
            ),
            (-3.0, _WITHOUT_TAX.match(text, amount.end)),
        )
        amount.weight += sum(weight for weight, holds in evidence if holds)

    def _weigh_place(self, amount: Amount, branch: list[Element]) -> None:
        """What its place on the page says."""
        shown = self._shown
        distance = amount.start - shown.top
        amount.is_neighbours = any(self._is_card(each, amount.peers > 1) for each in branch[:7])
        evidence = (
            (4.5 - 0.9 * math.log2(1 + max(distance, -3 * distance) / 150), True),
            (-0.7, distance < -50),
            (1.5, any(-150 < button - amount.end < 600 for button in self.buttons)),
            (2.0, abs(distance) > 600 and self._follows_name(shown.line_at(amount.start))),
            (-8.0, amount.is_neighbours),
            (-1.5, amount.peers >= ROW),
            (-2.5, any(shown.names(each) & _ELSEWHERE for each in branch)),
            (-3.0, amount.element == shown.headline),
            (-2.0, any(each.matches(MAYBE_HIDDEN) and is_hidden(each) for each in branch)),
        )
        amount.weight += sum(weight for weight, holds in evidence if holds)

    def _follows_name(self, line: int) -> bool:
        """Whether the product is named again just before this line, as it is in a box to buy it from."""
        lines = self._shown.lines[max(line - 3, 0) : line]
        return any(likeness(each, self._shown.title) >= 0.66 for each in lines if len(each) < 300)

    def _compare(self, declared: Collection[Offer]) -> None:
        """What the amounts say of one another, and what the structured data says of them."""
        own = [amount for amount in self.all if not amount.is_other]
        counts = Counter(amount.value for amount in own)
        after_headline = (each for each in own if each.start >= self._shown.top and each.weight >= LIKELY - 1)
        first = next(after_headline, None)
        for amount in own:
            amount.weight += 0.5 * (counts[amount.value] > 1) + 1.5 * (amount is first)
        for amount in self.all:
            amount.weight += 4.0 * any(map(amount.agrees_with, declared))
        for amount in own:
            # Of two prices side by side, the higher is the former one, whatever the style sheet calls it.
            if not amount.is_old and (higher := self._beside(amount)):
                amount.weight = max(amount.weight, higher.weight + 0.5)

    def _beside(self, amount: Amount) -> Amount | None:
        """A higher amount that stands right by this one, and may be the price before a sale."""
        text = self._shown.text
        if _WITHOUT_TAX.match(text, amount.end):
            return None
        for other in self.all:
            start, end = min(amount.end, other.end), max(amount.start, other.start)
            if (
                end - start < (60 if other.is_old else 4)
                and amount.value < other.value < amount.value * 10
                and other.sign == amount.sign
                and not other.is_other
                and (other.is_old or (amount.words_around < 8 and not _RANGE.fullmatch(text, start, end)))
            ):
                return other
        return None


def _has_one_number(element: Element) -> bool:
    return (
        len(set(re.findall(r"\d[\d.,]*", re.sub(r"\s(?=[.,\d])", "", " ".join(element.text.split()))))) <= 1
    )
