"""Which currency a sign stands for."""

from __future__ import annotations

import re
from collections.abc import Iterable

_SIGNS = """
    €=EUR euro=EUR euros=EUR £=GBP ₹=INR ₩=KRW 원=KRW ₽=RUB руб=RUB ₺=TRY TL=TRY ₫=VND đ=VND ₪=ILS ฿=THB บาท=THB ₱=PHP
    ₴=UAH грн=UAH ₦=NGN ₸=KZT ৳=BDT zł=PLN Kč=CZK Ft=HUF lei=RON Lei=RON лв=BGN Rp=IDR RM=MYR KSh=KES Fr=CHF S/=PEN
    円=JPY د.إ=AED ر.س=SAR US$=USD U$S=USD CA$=CAD C$=CAD AU$=AUD A$=AUD NZ$=NZD HK$=HKD S$=SGD NT$=TWD MX$=MXN R$=BRL
    £GB=GBP $US=USD $CA=CAD $AU=AUD
"""
_SHARED_SIGNS = {
    "$": "USD CAD AUD NZD SGD HKD MXN ARS CLP COP TWD UYU",
    "¥": "JPY CNY",
    "￥": "JPY CNY",
    "元": "CNY TWD",
    "kr": "SEK NOK DKK ISK",
    "Kr": "SEK NOK DKK ISK",
    "Rs": "INR PKR LKR NPR",
    "R": "ZAR",
}
_MEANINGS = {sign: [code] for sign, code in (pair.split("=") for pair in _SIGNS.split())}
_MEANINGS |= {sign: codes.split() for sign, codes in _SHARED_SIGNS.items()}
_CODES = {code for codes in _MEANINGS.values() for code in codes}
_CODES |= set("BHD EGP JOD KWD MAD OMR QAR RSD TND".split())  # noqa: SIM905
_COUNTRY_OF = {"ja": "JP", "sv": "SE", "da": "DK", "nb": "NO", "nn": "NO", "no": "NO", "is": "IS"}

SIGN = "|".join(map(re.escape, sorted({*_MEANINGS, *_CODES} - {"R"}, key=lambda sign: (-len(sign), sign))))
"""A pattern for any currency's sign or code, but for the rand's, which after a number is just a letter."""


def codes_of(sign: str) -> list[str]:
    """The ISO 4217 codes that a sign may stand for. A code stands for itself."""
    return _MEANINGS.get(sign, [sign.upper()] if re.fullmatch("[A-Za-z]{3}", sign) else [])


def code_of(text: str | None) -> str | None:
    """The ISO 4217 code that structured data means, where it is a code or a sign with one meaning."""
    meanings = codes_of(text or "")
    return meanings[0] if len(meanings) == 1 else None


def meaning(sign: str, stated: Iterable[set[str]], host: str, language: str) -> str | None:
    """The code for a sign. "$" has many, so the codes that the page states decide, and then its country."""
    meanings = codes_of(sign)
    if len(meanings) == 1:
        return meanings[0]
    for codes in stated:
        if len(fitting := codes.intersection(meanings or codes)) == 1:
            return fitting.pop()
    # A code starts with its country's. Generic uses of .co outnumber Colombian ones.
    domain = "" if host.endswith(".co") and not host.endswith(".com.co") else host.rpartition(".")[2]
    countries = (domain, language.partition("-")[2], _COUNTRY_OF.get(language.lower(), ""))
    return next((code for country in countries for code in meanings if code[:2] == country.upper()), None)
