"""What can be had from one page: its records, its tables and the lists in its scripts."""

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
from bombyx.html.records.fields import Field, is_xpath
from bombyx.html.records.outline import Box, outline
from bombyx.html.records.suggestion import Suggestion, squeezed
from bombyx.html.scripts.data import script_data
from bombyx.html.text import reader_text
from bombyx.html.usage import SelectorUsage

MOST = 5
"""How many suggestions of each kind are weighed."""
_FEW = 6
"""So many rows may be a strip of teasers, and not the page's list."""
_SECOND_LOOKS = 4
"""How many of the next groups are tried, when the one with the best score gives poor rows."""
_SETTINGS = "this list in a script may hold the site's settings, and not its content."

_Candidate = tuple[groups.Group, Suggestion]


def in_json(document: Any, like: str | None = None) -> Iterator[Suggestion]:
    """The lists of objects in a JSON value, best first; with `like`, only those that hold that text."""
    return (found for found in json_data.lists(document) if not like or found.holds(like))


def better(shown: Suggestion | None, carried: Sequence[Suggestion]) -> Suggestion | None:
    """What the page shows, unless that is in doubt or only a part of a list that its scripts carry."""
    sound = [each for each in carried if not each.doubt]
    if shown is None or not sound:
        return shown or next(iter(carried), None)
    if shown.doubt:
        return sound[0]
    titles = [row["title"] for row in shown.rows[:5] if row.get("title")]
    if titles and any(len(each.rows) >= 1.5 * len(shown.rows) for each in sound):
        # A longer list with the same titles may be the whole catalogue, so the shortest is the page's own.
        same = (
            each for each in sorted(sound, key=lambda each: len(each.rows)) if all(map(each.holds, titles))
        )
        if own := next(same, None):
            return own if len(own.rows) >= 1.5 * len(shown.rows) else shown
    is_slight = len(shown.rows) <= _FEW and "price" not in shown.fields and shown.option == "each"
    return sound[0] if is_slight and len(sound[0].rows) >= 3 * len(shown.rows) else shown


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
        self._box_of = {box.node: box for box in self._boxes}

    def records(self, like: str | None = None) -> Iterator[Suggestion]:
        """The page's repeating records, best first; with `like`, only those that hold that text."""
        holding = self._holding(like) if like else []
        if like and not holding:
            return
        ranking = groups.Ranking(self._boxes, holding)
        if (top := self._take(ranking)) is None:
            return
        for group, found in chain(
            [top] if like else self._reconsidered(top, ranking), iter(lambda: self._take(ranking), None)
        ):
            ranking.drop_repeats(group)
            yield replace(found, doubt=None) if like else found

    def _take(self, ranking: groups.Ranking) -> _Candidate | None:
        """The best group that is left, and its rows."""
        while cuts := ranking.take():
            each = self._selector([cut.members for cut in cuts])
            # From here on the selector says what the rows are, so that it gives the same ones when it is run.
            nodes = self._page.document.select(each)
            if records := [self._box_of[node] for node in nodes if node in self._box_of]:
                found = self._of_table(each, records) or self._with_leads(
                    self._without_blanks(self._read(each, self._fields(records))), records
                )
                return cuts[0], replace(found, doubt=_doubt(found, records, self._boxes[0]))
        return None

    def _reconsidered(self, top: _Candidate, ranking: groups.Ranking) -> list[_Candidate]:
        """The group with the best score, behind a lesser one if only that has complete rows.

        A page's sections score well, as they are large and alike, and the real records may lie in one of them.
        """
        group, found = top
        if _is_complete(found) and not found.doubt:
            return [top]
        least, apart = 0.1 if found.doubt else 0.35, list[_Candidate]()
        for _ in range(_SECOND_LOOKS):
            if ranking.best_score < least * group.score or not (other := self._take(ranking)):
                break
            rival, its = other
            if not its.doubt and _is_complete(its) and len(its.rows) >= least * len(found.rows):
                return [other, top, *apart[:1]]
            if not group.holds(rival) and not rival.holds(group):
                apart.append(other)
        return [top, *apart[:1]]

    def _without_blanks(self, found: Suggestion) -> Suggestion:
        """The same without the members that give no value at all, such as an advertisement in a grid."""
        filled = [row for row in found.rows if any(row.values())]
        if len(filled) < len(found.rows):
            for source in filter(None, map(found.fields.get, ("title", "url"))):
                if (selector := Field("", source).selector) and not is_xpath(selector):
                    narrower = self._read(
                        f"{found.each}:has({selector.removeprefix(':scope ')})", found.fields
                    )
                    if narrower.rows == filled:
                        return narrower
        return found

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
        return better(shown, list(islice(self.in_scripts(like), MOST)))

    def _fields(self, records: Sequence[Box]) -> dict[str, str]:
        fields = columns.fields_of(records, self._boxes)
        before = columns.fields_before(records)
        if "title" in before and re.fullmatch(r"h\d.*", fields.get("title", "")):
            before = {}  # it has a heading of its own
        if "title" in before and "url" not in before and "description" in fields:
            fields.pop("url", None)  # under a heading that is no link, a link is just a part of the text
        fields = before | {name: source for name, source in fields.items() if name not in before}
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
        names = [name for name in (table.names if table else ()) if not name.endswith("_url")]
        return table if 2 * sum(name.startswith("column_") for name in names) < len(names) else None


def _is_table(box: Box) -> bool:
    return box.tag == "table" or box.node.attr("role") in ("table", "grid", "treegrid")
