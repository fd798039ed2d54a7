"""Choosing the fields of a group of records."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from itertools import islice

from turbohtml import Element

from bombyx.base.items import unique_name
from bombyx.html.records import hooks, names, parts, roles
from bombyx.html.records.outline import Box
from bombyx.html.records.parts import Part
from bombyx.html.records.values import HEADINGS

_MOST_FIELDS = 10
_IMAGE_SOURCES = ("data-src", "data-lazy-src", "data-original", "src")
_OWN_ID = re.compile(r"data-(?:(?:product|item|post|job|listing)-?)?(id|sku)")
_MAY_VARY_LATER = re.compile("stock|availab|status|brand|category|location")
"""Worth a field even where one page has the same value in every row."""


class _Columns:
    """Makes fields of parts. It owns the choices so far, so that no text is given twice."""

    def __init__(self, records: Sequence[Box], boxes: list[Box]) -> None:
        self._records = records
        self.parts = parts.lined_up(records, boxes)
        self.fields: dict[str, str] = {}
        self.taken: list[Part] = []

    def unused(self, name: str) -> str:
        return unique_name(name, [key.removesuffix("[]") for key in self.fields])

    def _is_new(self, part: Part) -> bool:
        texts = set(part.texts)
        return not any(
            (part.overlaps(other) and not (other.in_body and part.size > 2 * other.size))
            or _repeats(part, other)
            or len(texts.intersection(other.texts)) > 0.8 * len(texts)
            for other in self.taken
        )

    def _add(self, name: str, part: Part, attribute: str | None = None) -> bool:
        if (selector := parts.selector_for(part, self._records, self.parts)) is None:
            return False
        source = f"{selector}@{attribute}" if attribute else selector
        is_brittle = selector.startswith(":scope") and selector.count(">") > 3
        if source in self.fields.values() or (is_brittle and len(self.taken) > 2):
            return False
        self.fields[self.unused(name)] = source
        self.taken += [] if attribute else [part]
        return True

    def add_best(
        self, name: str, merit: Callable[[Part], float], attribute: str | None = None
    ) -> Part | None:
        """Make a field of the part with the most merit, if any has some."""
        merits = {part: found * part.share for part in self.parts if (found := merit(part)) > 0}
        ranked = (
            part for part in sorted(merits, key=lambda part: -merits[part]) if attribute or self._is_new(part)
        )
        return next((part for part in islice(ranked, 4) if self._add(name, part, attribute)), None)

    def complete_price(self, price: Part) -> None:
        """Shops give a reduced price other markup than a full one, so the field may need a second selector."""
        lacking = {record for record in self._records if record not in price.boxes}
        others = (part for part in self.parts if not lacking.isdisjoint(part.boxes) and roles.price(part) > 0)
        for other in sorted(others, key=lambda part: -roles.price(part))[:3]:
            if other.is_called(roles.OLD_PRICE, 3) or not (
                selector := parts.selector_for(other, self._records, self.parts)
            ):
                continue
            either = f"{self.fields['price']}, {selector}"
            if all(record.node.select_one(either) == box.node for record, box in price.boxes.items()):
                self.fields["price"] = either
                self.taken.append(other)
                return

    def add_image(self) -> None:
        pictures = [
            (round(part.variety(source), 1), part, source)
            for part in self.parts
            if part.first.tag == "img" and not part.in_body
            for source in _IMAGE_SOURCES
            if len(set(part.values(source))) > 1
        ]
        for variety, part, source in sorted(pictures, key=lambda picture: -picture[0])[:2]:
            if variety >= 0.3 and self._add("image", part, source):
                return

    def add_link_around(self) -> None:
        links = [box.node.closest("a[href]") for box in self._records]
        if None not in links and len(set(links)) == len(links):
            self.fields["url"] = "ancestor::a[1]/@href"

    def add_id(self) -> None:
        record = self.parts[0]
        for name in record.first.node.attrs:
            if (
                (found := _OWN_ID.fullmatch(name))
                and record.variety(name) == 1
                and found[1] not in self.fields
            ):
                self._add(found[1], record, name)

    def add_the_rest(self, is_post: bool) -> None:
        """Each remaining text that differs between records, in the order of the page."""
        for part in self.parts:
            if len(self.fields) >= _MOST_FIELDS:
                return
            if part.share < 0.4 or not part.is_text or part.is_called(roles.CONTROL, 3) or part.in_body:
                continue
            varies = len({text for text in part.texts if re.search(r"[\w★]", text)}) > 1 or part.is_called(
                _MAY_VARY_LATER
            )
            if varies and len(part.texts) >= 0.4 * len(self._records) and self._is_new(part):
                # In a rich record, what has no name is a counter or a button. In a plain one it is the data.
                name = names.name(part, self.fields)
                is_wanted = name or (len(self.taken) < 6 and not is_post)
                if is_wanted and not self._add_list(name or "item", part):
                    self._add(name or "text", part)

    def _add_list(self, name: str, part: Part) -> bool:
        """Make one field of a part that repeats within a record, as tags do."""
        if part.outer is None or part.size < 2:
            return False
        runs = [
            [other for other in box.parent.children if (other.tag, other.classes) == (box.tag, box.classes)]
            for box in part.boxes.values()
            if box.parent is not None
        ]
        is_list = part.first.tag in ("li", "a") or len({len(run) for run in runs}) > 1
        if not is_list or 3 * sum(len(run) > 1 for run in runs) < len(runs):
            return False
        for _, selector in parts.choices(part)[:20]:
            found = (record.node.select(selector) for record in part.boxes)
            if all(nodes == [box.node for box in run] for nodes, run in zip(found, runs, strict=True)):
                self.fields[self.unused(name if name.endswith(("s", "y")) else f"{name}s") + "[]"] = selector
                listed = {box for run in runs for box in run}
                self.taken += [other for other in self.parts if other.first in listed]
                return True
        return False


def _repeats(part: Part, other: Part) -> bool:
    """Whether it says what the other does in slightly other words, as "Price $ 79.00" does after "$79.00"."""
    if not 0 < part.size < other.size + 12 or other.size < 4:
        return False
    pairs = [(box, other.boxes[record]) for record, box in part.boxes.items() if record in other.boxes][:8]
    bare = [[re.sub(r"\W", "", box.node.text) for box in pair] for pair in pairs]
    return bool(bare) and all(len(theirs) > 2 and theirs in ours for ours, theirs in bare)


def _is_cut_short(title: Part, link: Part) -> bool:
    """Whether the page shows the start of each long title, and has the whole in the link's `title`."""
    has_dots = any(text.endswith(("...", "…")) for text in title.texts)
    return has_dots and link.overlaps(title) and len(link.values("title")) == len(link.boxes)


def fields_of(records: Sequence[Box], boxes: list[Box]) -> dict[str, str]:
    """Each field's name and source, as `--field` takes them."""
    columns = _Columns(hooks.sample(records, 24), boxes)
    record = columns.parts[0]
    longest = max(
        (part for part in columns.parts if part.is_text), key=lambda part: part.size, default=record
    )
    post = longest if columns.add_best("author", roles.author) and longest.size > 80 else None
    title = columns.add_best("title", lambda part: roles.title(part, post))
    if price := columns.add_best("price", roles.price):
        columns.complete_price(price)
    date = columns.add_best("date", roles.date)
    if date and len(date.values("datetime")) == len(date.boxes):
        columns.fields["date"] += "@datetime"
    body, shortest = ("description", 60) if title else ("text", 25)
    if not columns.add_best(body, lambda part: roles.body(part, shortest)):
        columns.add_best(body, lambda part: roles.scattered_body(part, record))
    is_post = post is not None and title is None
    link = columns.add_best("url", lambda part: roles.link(part, title or date, is_post), "href")
    if title and link and _is_cut_short(title, link):
        columns.fields["title"] = columns.fields["url"].removesuffix("href") + "title"
    if not link and not is_post:
        columns.add_link_around()
    columns.add_image()
    if link and not title and not is_post:
        columns.add_best("title", roles.picture_title, "alt")
    columns.add_id()
    columns.add_the_rest(is_post)
    has_loose_text = (
        2 * sum(box.own > 5 for box in record.boxes) > len(record.boxes) and record not in columns.taken
    )
    if has_loose_text or not columns.taken:
        columns.fields[columns.unused("text")] = ""
    return {name: columns.fields[name] for name in roles.KNOWN if name in columns.fields} | columns.fields


def fields_before(records: Sequence[Box]) -> dict[str, str]:
    """The title and the link of records that each stand after a heading or a <dt> of their own."""
    path = ""  # up through as many as three wrappers
    while path != "../" * 3 and all(box.parent and box.parent.children == [box] for box in records):
        records, path = [box.parent for box in records if box.parent], path + "../"
    heads = [box.node.xpath_one("preceding-sibling::*[1]") for box in records]
    tags = {head.tag if isinstance(head, Element) else "" for head in heads}
    if (
        len(records) < 3
        or len(tags) > 1
        or (tag := tags.pop()) not in ("dt", *HEADINGS)
        or tag == records[0].tag
    ):
        return {}
    path += f"preceding-sibling::{tag}[1]"
    found = {} if tag == "dt" else {"title": path}
    is_linked = all(isinstance(head, Element) and head.select_one("a[href]") is not None for head in heads)
    return found | ({"url": f"{path}//a/@href"} if is_linked else {})


def fields_beside(records: Sequence[Box], boxes: list[Box]) -> dict[str, str]:
    """The fields of the element after each record, where that is its second half, as a <dd> is of a <dt>."""
    halves = [boxes[box.end] for box in records if box.parent and box.end < box.parent.end]
    if records[0].tag not in ("tr", "dt", *HEADINGS) or len(halves) < max(len(records), 3):
        return {}
    are_alike = len({(half.tag, *half.classes) for half in halves}) == 1 and halves[0].tag.isalnum()
    if not are_alike or not set(records).isdisjoint(halves) or not all(half.size for half in halves):
        return {}
    found = {}
    for name, source in fields_of(halves, boxes).items():  # CSS cannot look sideways, so these become XPath
        if "[" not in name and (simple := re.fullmatch(r"(\w*)(?:\.([\w-]+))?(@[\w-]+)?", source)):
            tag, class_name, attribute = simple.groups("")
            below = f'//{tag or "*"}[has-class("{class_name}")]' if class_name else tag and f"//{tag}"
            found[name] = f"following-sibling::{halves[0].tag}[1]{below}{attribute and '/'}{attribute}"
    return found
