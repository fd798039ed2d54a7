"""What a heading, a price and a date look like."""

import re

HEADINGS = frozenset({"h1", "h2", "h3", "h4", "h5", "h6"})
_CURRENCY = (
    r"(?:[A-Z]{0,3}[$£€¥₹₩₽₺₫₪฿₱]|USD|EUR|GBP|CAD|AUD|CHF|SEK|NOK|DKK|PLN|INR|AED|Rs\.?|kr\.?|zł|Kč|円|元)"
)
PRICE = re.compile(rf"{_CURRENCY}\s?\d|\d\s?{_CURRENCY}(?!\w)")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
DATE = re.compile(
    rf"\b{_MONTH} \d{{1,4}}|\d(?:st|nd|rd|th|\.)? {_MONTH}\b|\b\d{{4}}[-/.]\d\d?[-/.]\d|\b\d\d?[-/.]\d\d?[-/.]\d\d"
    r"|\w ago\b|^\d\d?(?:[hdwy]|mo)$|\b(?:yesterday|today),? (?:at )?\d",
    re.I,
)
