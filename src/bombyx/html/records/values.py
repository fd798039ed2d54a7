"""What a heading, a price and a date look like."""

import re

from bombyx.html.values.numbers import CURRENCY

HEADINGS = frozenset({"h1", "h2", "h3", "h4", "h5", "h6"})
PRICE = re.compile(rf"(?:[$£€¥]|(?<![A-Za-z]){CURRENCY})\s?\d|\d\s?{CURRENCY}(?!\w)")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
DATE = re.compile(
    rf"\b{_MONTH} \d{{1,4}}|\d(?:st|nd|rd|th|\.)? {_MONTH}\b|\b\d{{4}}[-/.]\d\d?[-/.]\d|\b\d\d?[-/.]\d\d?[-/.]\d\d"
    r"|\w ago\b|^\d\d?(?:[hdwy]|mo)$|\b(?:yesterday|today),? (?:at )?\d",
    re.I,
)
