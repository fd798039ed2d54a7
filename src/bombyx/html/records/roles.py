"""What a part of a record is. Each role gives a part a merit, which is 0 if the part cannot have that role."""

from __future__ import annotations

import re
from statistics import fmean

from bombyx.html.records.parts import Part
from bombyx.html.records.values import DATE, HEADINGS, PRICE

KNOWN = ("title", "url", "image", "price", "author", "date")
"""The names that are given by what a part is, and never by its class alone. Fields come in this order."""

CONTROL = re.compile(
    r"\b(?:btn|button|sr only|visually ?hidden|screen reader|tooltip|dropdown|menu|share|popup)\b"
)
_TITLE = re.compile(r"\b(?:title|name|headline|heading|subject)\b")
_PERSON = re.compile(r"\b(?:author|\w*user ?name|\w*user|byline|poster|creator|member)\b")
_ABOUT_A_PERSON = re.compile("title|rank|badge|avatar|status|role")
_PROFILE = re.compile(r"(?i)/(?:u|users?|members?|profiles?|authors?|people)[/.?]|/@")
_COUNT_OR_LABELLED = re.compile(r"^[\d\W]+k?(?: |$)|: ")
_COUNT = re.compile(r"^\(?\d")
_REVIEWS = re.compile(r"(?i)\d.* (?:reviews|ratings|comments|replies)\b")
_PRICE_NAME = re.compile(r"\bprices?\b")
OLD_PRICE = re.compile(
    r"\b(?:old|was|compare|original|before|strike\w*|through|rrp|msrp|savings?|unit)\b|^(?:del|s)\b"
)
_OTHER_DATE = re.compile(r"\b(?:edit|join)")
_DELIVERY = re.compile(r"\b(?:shipping|delivery)\b")
_DEADLINE = re.compile(r"(?i)\b(?:get it|arrives|delivery|ships|offer ends)\b")


def title(part: Part, post: Part | None) -> float:
    """`post` is the long text of records that have an author. Those seldom have a title, and have much like one."""
    first, variety = part.first, part.variety() if 2 < part.size < 250 and part.share >= 0.6 else 0
    if variety < (0.8 if post else 0.5) or not _reads_as_a_title(part):
        return 0
    if part.is_one_of_many or (
        part.in_body and (post is not None or not (first.tag in HEADINGS or part.leads))
    ):
        return 0
    merit = 3.0 * (first.tag in HEADINGS)
    if part.is_text or (first.tag == "a" and first.end - first.start < 5):
        is_linked = first.linked > 0 or any(outer.tag == "a" for outer in first.ancestors()[:8])
        merit += 2.5 * part.is_called(_TITLE, 2) + 0.8 * is_linked + 0.3 * (first.tag in ("b", "strong"))
    is_doubtful = part.is_called(CONTROL) or (post is not None and (part.size < 30 or part.follows(post)))
    if not merit or (merit < 2 and (is_doubtful or part.reads_as(_COUNT, 15) or part.reads_as(_REVIEWS, 40))):
        return 0
    return (merit + min(part.size, 40) / 40) * variety


def _reads_as_a_title(part: Part) -> bool:
    if part.is_called(_PERSON) or "date" in part.names.split() or part.texts[0].startswith("http"):
        return False
    has_words = fmean([re.search(r"[^\W\d]{2}", text) is not None for text in part.texts]) > 0.5
    labels = {text.partition(": ")[0].lower() for text in part.texts}
    is_labelled = len(labels) == 1 and part.first.tag not in HEADINGS and labels.isdisjoint(("title", "name"))
    return has_words and not (
        is_labelled or author(part) or part.reads_as(DATE, 32) or part.reads_as(PRICE, 20)
    )


def picture_title(part: Part) -> float:
    """A record with no title in its text often has one in its picture's `alt`."""
    return part.variety("alt") > 0.8 if part.first.tag == "img" and not part.in_body else 0


def author(part: Part) -> float:
    if not 1 < part.size < 40 or not part.is_text or part.in_body or _ABOUT_A_PERSON.search(part.names):
        return 0
    links = [box.node.closest("a") or box.node.select_one("a") for box in part.boxes.values()]
    is_profile = fmean([bool(link and _PROFILE.search(link.attr("href") or "")) for link in links]) > 0.5
    if not (is_profile or part.is_called(_PERSON, 3)):
        return 0
    is_button = part.is_called(CONTROL, 3) and len(set(part.texts)) == 1
    if is_button or part.reads_as(DATE, 40) or part.reads_as(_COUNT_OR_LABELLED, 40):
        return 0
    merit = 1 + part.is_called(_PERSON) + any(links) + is_profile + ("name" in part.names)
    return merit * (0.3 + part.variety())


def price(part: Part) -> float:
    is_named = part.is_called(_PRICE_NAME, 3)
    if not part.reads_as(PRICE, 60 if is_named else 25) or part.in_body:
        return 0
    single = fmean([len(PRICE.findall(text)) == 1 for text in part.texts])
    # Where the cents stand apart, as in <b>$99</b><sup>.99</sup>, the part with both is the price.
    cents = fmean([re.search(r"\d[.,^]\d\d\b", text) is not None for text in part.texts])
    merit = (1 + is_named + single + cents) * (0.3 if part.is_called(OLD_PRICE, 3) else 1)
    return merit * (len(part.texts) / len(part.boxes) - part.size / 100)


def date(part: Part) -> float:
    is_time = part.first.tag == "time" and not part.first.node.matches("[datetime^=P]")  # that is a duration
    if part.share < 0.5 or not (is_time or part.reads_as(DATE, 45)) or not part.texts:
        return 0
    if part.in_body or part.is_called(_DELIVERY, 3) or part.reads_as(_DEADLINE, 45):
        return 0
    merit = (1 + is_time + ("date" in part.names) / 2) * (0.2 + part.variety())
    is_other = part.is_called(_PERSON, 4) or part.is_called(_OTHER_DATE, 3) or "Join" in part.texts[0]
    return merit * (0.3 if is_other else 1) - part.size / 1000


def link(part: Part, anchor: Part | None, is_post: bool) -> float:
    """The record's own link: that of its `anchor`, which is its title or its date, or else one that varies."""
    if part.first.tag != "a" or (variety := part.variety("href")) < 0.5:
        return 0
    if anchor is not None and part.overlaps(anchor):  # of "maker / model", the longer link
        is_to_a_part = fmean(["#" in href for href in part.values("href")])
        return 10 * variety + fmean([len(href) for href in part.values("href")]) / 1000 - is_to_a_part
    if part.in_body:
        return 0.1 * variety if anchor is not None and anchor.in_body else 0
    return 0 if is_post or part.is_called(_PERSON, 3) else variety


def body(part: Part, shortest: int) -> float:
    if part.size < shortest or not part.is_text or part.is_called(CONTROL) or part.in_body:
        return 0
    length = sum(map(len, part.texts)) / len(part.boxes)
    return length * part.variety() * (0.1 if "signature" in part.names else 1)


def scattered_body(part: Part, record: Part) -> float:
    """A long text that is cut into so many small elements that no one of them stands out."""
    prose = fmean([box.size - box.linked for box in part.boxes.values()])
    return (
        float(prose**0.1 / part.size**0.2)
        if prose > max(200, 0.5 * record.size) and part is not record
        else 0
    )
