"""What can be had from one page: its records, its tables and its next page."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import chain, islice
from typing import Any

from bombyx.base.errors import SelectorError
from bombyx.base.items import unique_name
from bombyx.html import tables
from bombyx.html.decoding import Source
from bombyx.html.element import HtmlElement
from bombyx.html.page import Page
from bombyx.html.records import columns, groups, hooks, json_data
from bombyx.html.records.fields import Field
from bombyx.html.records.outline import Box, outline
from bombyx.html.records.suggestion import Suggestion, squeezed
from bombyx.html.scripts.data import script_data
from bombyx.html.text import reader_text
from bombyx.html.usage import SelectorUsage

_FEW = 6
_SECOND_LOOKS = 4
"""How many doubtful groups are passed over in search of a sound one."""
_SETTINGS = "this list in a script may hold the site's settings, and not its content."


def in_json(document: Any, like: str | None = None) -> Iterator[Suggestion]:
    """The lists of objects in a JSON value, best first; with `like`, only those that hold that text."""
    return (found for found in json_data.lists(document) if not like or found.holds(like))


def better(shown: Suggestion | None, carried: Suggestion | None) -> Suggestion | None:
    """What the page shows, unless that is in doubt or only a part of what its scripts carry."""
    if shown is None or carried is None or carried.doubt:
        return shown or carried
    if shown.doubt:
        return carried
    titles = [row["title"] for row in shown.rows[:5] if row.get("title")]
    if len(carried.rows) >= 1.5 * len(shown.rows) and titles and all(map(carried.holds, titles)):
        return carried
    is_slight = len(shown.rows) <= _FEW and "price" not in shown.fields and shown.option == "each"
    return carried if is_slight and len(carried.rows) >= 3 * len(shown.rows) else shown


def _filled(found: Suggestion) -> set[str]:
    return {
        name
        for name in found.names
        if sum(bool(row.get(name)) for row in found.rows) >= 0.75 * len(found.rows)
    }


def _is_complete(found: Suggestion) -> bool:
    """Whether the rows have what a table, a post or an entry of a listing has."""
    full = _filled(found)
    return (
        found.option == "table"
        or {"author", "text"} <= full
        or ("title" in full and not full.isdisjoint(("url", "price")))
    )


def _doubt(found: Suggestion, records: Sequence[Box], page: Box) -> str | None:
    """Why these may not be the page's records, if there is a sign of it."""
    full = _filled(found)
    if records[0].weight < 0.3 and len(full) < 5 and "price" not in full:
        return "these rows stand in what seems to be a menu or a footer."
    if (
        len(records) <= _FEW
        and sum(box.size for box in records) < 0.1 * page.size
        and full.isdisjoint(("price", "author"))
    ):
        return "these few rows are a small part of the page. If its list is not here, try --like or --render."
    if found.option == "each" and (
        len(full) < 2 or (len(full) == 2 and full.isdisjoint(("title", "author", "price")))
    ):
        return "these rows have few fields in common, so they may be parts of the page's layout."
    return None


class Survey:
    """Looks for data in one page. It owns the outline that every search shares.

    It has a tree of its own, so that the selectors it tries stay out of a crawl's report.
    """

    def __init__(self, body: bytes, content_type: str, url: str) -> None:
        self._page = Page(Source(body, content_type), SelectorUsage(reports=False), url)
        self._boxes = outline(self._page.document)

    def records(self, like: str | None = None) -> Iterator[Suggestion]:
        """The page's repeating records, best first; with `like`, only those that hold that text."""
        holding = self._holding(like) if like else []
        if like and not holding:
            return
        box_of = {box.node: box for box in self._boxes}
        ranking = groups.Ranking(self._boxes, holding)

        def taken() -> Iterator[tuple[groups.Group, Suggestion]]:
            while cuts := ranking.take():
                each = self._selector([cut.members for cut in cuts])
                # From here on the selector says what the rows are, so that it gives the same ones when it is run.
                if records := [box_of[node] for node in self._page.document.select(each) if node in box_of]:
                    found = self._of_table(each, records) or self._with_leads(
                        self._read(each, self._fields(records)), records
                    )
                    yield (
                        cuts[0],
                        found if like else replace(found, doubt=_doubt(found, records, self._boxes[0])),
                    )

        for group, found in islice(candidates := taken(), 1):
            chosen = [(group, found)]
            # A page's sections look like records, and may hold the real ones. So may a list with no links.
            least = 0.1 if found.doubt else 1 if like or _is_complete(found) else 0.35
            for _ in range(_SECOND_LOOKS):
                if (
                    least == 1
                    or ranking.best_score < least * group.score
                    or not (other := next(candidates, None))
                ):
                    break
                if (
                    not other[1].doubt
                    and _is_complete(other[1])
                    and len(other[1].rows) >= least * len(found.rows)
                ):
                    chosen.insert(0, other)
                    break
                if not group.holds(other[0]) and not other[0].holds(group) and len(chosen) < 2:
                    chosen.append(other)
            for group, found in chosen:
                ranking.drop_repeats(group)
                yield found
        for group, found in candidates:
            ranking.drop_repeats(group)
            yield found

    def tables(self, like: str | None = None) -> Iterator[Suggestion]:
        """Each table of data, in the order of the page."""
        for box in self._boxes:
            if _is_table(box) and (table := self._table(box)) and (not like or table.holds(like)):
                yield table

    @cached_property
    def scripts(self) -> dict[str, Any]:
        """The JSON that the page carries, by name."""
        return {} if self._page.is_xml else script_data(self._page.document)[0]

    def in_scripts(self, like: str | None = None) -> Iterator[Suggestion]:
        """The lists of objects in that JSON, best first."""
        found = [each for each in in_json(self.scripts, like) if len(each.rows) > 1]
        judged = [
            each if like or json_data.is_content(each) else replace(each, doubt=_SETTINGS) for each in found
        ]
        yield from sorted(judged, key=lambda each: bool(each.doubt))

    def best(self, like: str | None = None) -> Suggestion | None:
        """The best records, or the first table; or the best list in the scripts, where that is better."""
        shown = next(chain(self.records(like), self.tables(like)), None)
        return better(shown, next(self.in_scripts(like), None))

    def _fields(self, records: Sequence[Box]) -> dict[str, str]:
        fields = columns.fields_of(records, self._boxes)
        before = columns.fields_before(records)
        if "title" in before and re.fullmatch(r"h\d.*", fields.get("title", "")):
            before = {}  # it has a heading of its own
        fields = before | fields | before
        for name, source in columns.fields_beside(records, self._boxes).items():
            if source not in fields.values():
                fields[unique_name(name, [key.removesuffix("[]") for key in fields])] = source
        return fields

    def _with_leads(self, found: Suggestion, records: Sequence[Box]) -> Suggestion:
        """The same with the few records that stand apart, as a blog's latest post does, if they read alike."""
        if not {"title", "url"} <= found.fields.keys():
            return found
        known, links = {box.node for box in records}, {row["url"] for row in found.rows}
        inner = [box.children[0] for box in records if len(box.children) == 1]
        hooked = hooks.shared_hooks(records) + (
            hooks.shared_hooks(inner) if len(inner) == len(records) else []
        )
        for cost, each in hooked:
            nodes = self._page.document.select(each) if cost < 2 else []
            others = [node for node in nodes if node not in known and node.parent not in known]
            if 0 < len(others) == len(nodes) - len(known) <= 3 and not any(
                node.select_one(each) for node in others
            ):
                wider = self._read(each, found.fields)
                more = [row for row in wider.rows if row.get("url") not in links]
                are_alike = (
                    row.get("title") and row.get("url") and 2 * sum(map(bool, row.values())) > len(row)
                    for row in more
                )
                if len(more) == len(others) and all(are_alike):
                    return wider
        return found

    def _selector(self, cuts: Sequence[Sequence[Box]]) -> str:
        best = hooks.selector_for(cuts[0], self._page.document)
        for members in cuts[1:]:
            if best[0] > 2:
                best = min(best, hooks.selector_for(members, self._page.document))
        return best[1]

    def _holding(self, text: str) -> list[Box]:
        """The innermost boxes whose text holds `text`, whatever its case and spacing."""
        wanted, found = squeezed(text), []
        level = self._boxes[:1]
        while level:
            box = level.pop()
            inner = [child for child in box.children if wanted in squeezed(child.node.text)]
            level += inner
            if not inner and wanted in squeezed(reader_text(box.node)):
                found.append(box)
        return found

    def _read(self, each: str, fields: dict[str, str]) -> Suggestion:
        parsed = [Field.parse(f"{name}={source}") for name, source in fields.items()]
        elements = [HtmlElement(node, self._page) for node in self._page.document.select(each)]
        rows = [
            {field.name: field.read(element, self._page.urljoin) for field in parsed} for element in elements
        ]
        # Fields are chosen on a sample. One that turns out to be nearly empty is only in the way.
        rare = [field.name for field in parsed if 5 * sum(bool(row[field.name]) for row in rows) < len(rows)]
        if 0 < len(rare) < len(fields):
            return self._read(
                each, {name: source for name, source in fields.items() if name.removesuffix("[]") not in rare}
            )
        return Suggestion(each, fields, rows)

    def _table(self, box: Box) -> Suggestion | None:
        if tables.is_for_data(box.node):
            with suppress(SelectorError):
                table = HtmlElement(box.node, self._page)._table()
                # With one row and no plain headings, a table is there for layout.
                if len(table.names) > 1 and len(table.lines) > (not table.has_heading):
                    selector = self._selector([[box]])
                    found = (HtmlElement(node, self._page) for node in self._page.document.select(selector))
                    return Suggestion(
                        selector, {}, [row for each in found for row in each.table(True)], "table"
                    )
        return None

    def _of_table(self, each: str, records: Sequence[Box]) -> Suggestion | None:
        """For the rows of a table with headings, columns that the headings name, wherever they may move to."""
        holder = next(filter(_is_table, records[0].ancestors()), None)
        if holder is None or not holder.holds(records[-1]) or not records[0].node.matches("tr, [role=row]"):
            return None
        table = self._table(holder)
        return table if table and "column_2" not in table.names else None


def _is_table(box: Box) -> bool:
    return box.tag == "table" or box.node.attr("role") in ("table", "grid", "treegrid")
