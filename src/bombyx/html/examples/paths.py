"""The selectors that may lead to a place, each with a cost: how likely it is to fail on another page."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from turbohtml import Element, Node, Text

from bombyx.base.errors import SelectorError
from bombyx.html.examples.places import Place, Specimen
from bombyx.html.records import hooks
from bombyx.html.records.fields import is_xpath
from bombyx.html.records.hooks import POSITION, Hook
from bombyx.html.records.outline import Box, words
from bombyx.html.tables import Table

FIRST_TEXT = "//text()[normalize-space()]"
_OUTSIDE = 9.0
"""The cost of reading a row's field from beyond the row's element."""
_NAME = re.compile(r"[a-z][a-z\d-]*")
_PLAIN_VALUE = re.compile(r"[A-Za-z][A-Za-z:._-]{1,40}")
_HEADING = re.compile(r"(?!column_\d)[\w :.,/#&()%?-]{1,60}")
_FOLDER = re.compile(r"(?<![/:])/[a-z][a-z_-]{1,15}(?:/|\.\w+\?)|[?&][a-z_-]{3,}=|^(?:mailto|tel):", re.I)
_CSS_PART = re.compile(
    r"(?P<join> > | )|(?P<tag>[\w-]+|\*)|\.(?P<class>[\w-]+)|#(?P<id>[\w-]+)|:nth-child\((?P<nth>\d+)\)"
    r'|\[(?P<name>[\w-]+)(?:(?P<how>[*^]?)="?(?P<value>[^"\]]*)"?)?\]|(?P<other>.)'
)


class Path(NamedTuple):
    """One way to read a field."""

    selector: str
    """CSS or XPath, for an element or a text node. Empty for the row's own element."""
    attribute: str | None
    mark: str
    cut: str
    """An XPath function of `{}`, where the value is a part of the text."""

    @property
    def source(self) -> str:
        """As `--field` takes it."""
        if self.cut:
            return self.cut.replace("{}", as_xpath(self.selector) or "", 1)
        if self.attribute is None:
            return self.selector
        return f"{self.selector}{'/' * is_xpath(self.selector)}@{self.attribute}"

    @property
    def is_typed(self) -> bool:
        """Whether it gives a number or a date."""
        return self.mark.startswith(":")

    def first_text(self) -> Path | None:
        """The path to the first text in its element, if it reads an element's whole text."""
        start = None if self.attribute or self.mark or self.cut else as_xpath(self.selector)
        return self._replace(selector=f"{start}{FIRST_TEXT}") if start else None

    def joined(self, other: Path) -> Path | None:
        """The path that takes either one's match, for a site whose pages differ."""
        if self[1:] != other[1:] or not (self.selector and other.selector):
            return None
        if not (is_xpath(self.selector) or is_xpath(other.selector) or self.cut):
            return self._replace(selector=f"{self.selector}, {other.selector}")
        sides = as_xpath(self.selector), as_xpath(other.selector)
        return self._replace(selector=f"({sides[0]} | {sides[1]})") if all(sides) else None


def as_xpath(selector: str) -> str | None:
    """The same selector in XPath, if it is one of the simple kinds that are made here."""
    if is_xpath(selector) or not selector:
        return selector or "."
    path = "." if selector.startswith(":scope") else "//*"
    for part in _CSS_PART.finditer(selector.removeprefix(":scope")):
        if part["other"]:
            return None
        if part["join"]:
            path += "//*" if part["join"] == " " else "/*"
        elif part["tag"]:
            path = path[:-1] + part["tag"]
        elif part["class"]:
            path += f'[has-class("{part["class"]}")]'
        elif part["nth"]:
            above, _, tag = path.rpartition("/")
            path = f"{above}/*[{part['nth']}]" + f"[self::{tag}]" * (tag != "*")
        elif part["id"] or part["how"] == "":
            path += f'[@{part["name"] or "id"}="{part["id"] or part["value"]}"]'
        elif part["how"]:
            path += (
                f'[{"contains" if part["how"] == "*" else "starts-with"}(@{part["name"]},"{part["value"]}")]'
            )
        else:
            path += f"[@{part['name']}]"
    return path


def _tag(node: Element) -> str:
    return node.tag if _NAME.fullmatch(node.tag) else "*"


@lru_cache(maxsize=64)
def _headings(node: Element) -> dict[Element, str]:
    """The heading above each of a table's cells."""
    with suppress(SelectorError):
        if (table := Table(node)).has_heading:
            columns = (zip(line, table.names, strict=False) for line in table.lines)
            return {cell: name for line in columns for cell, name in line if _HEADING.fullmatch(name)}
    return {}


def _own(box: Box) -> list[Hook]:
    """The simple selectors for a box: those of any record, and what its other attributes say that it is."""
    found = hooks.hooks(box)
    for name in ("name", "property", "rel", "data-label", "data-title", "data-th", "headers"):
        if _PLAIN_VALUE.fullmatch(value := box.node.attr(name) or ""):
            found.append((1.8, f'{_tag(box.node)}[{name}="{value}"]'))
    if (
        box.tag in ("td", "th")
        and (table := box.node.closest("table"))
        and (heading := _headings(table).get(box.node))
    ):
        found.append((2.0, f'{box.tag}:column("{heading}")'))
    if box.tag == "a":
        found += [(4.0, f'a[href*="{part}"]') for part in _FOLDER.findall(box.node.attr("href") or "")[:2]]
    return sorted(found)


def _between(box: Box, scope: Box) -> list[Box]:
    """The boxes around this one and inside the scope, nearest first."""
    return [outer for outer in box.ancestors() if outer.start > scope.start]


def _apart(box: Box, selector: str, around: list[Box], specimen: Specimen) -> Iterator[Hook]:
    """Selectors that pass over a look-alike just before the box, such as a price that is crossed out."""
    if ":column(" in selector:
        return
    near = around[min(2, len(around) - 1)] if around else box.parent
    other = specimen.box_of.get(near.node.select_one(selector)) if near else None  # type: ignore[arg-type]
    if other is None or other.holds(box):
        return
    for outer in (other, *other.ancestors()):
        if outer.holds(box):
            break
        for cost, name in sorted(hooks.hooks(outer))[:3]:
            if box.node.closest(name) is None:
                yield cost + 1, f"{selector}:not({name}{' *' * (outer is not other)})"
    if not any(type(node) is Element for node in box.node.next_siblings):
        yield POSITION - 2, f"{selector}:last-child"


def _by_hooks(box: Box, scope: Box, specimen: Specimen) -> Iterator[Hook]:
    around, every = _between(box, scope), _own(box)
    own = [*every[:4], *(hook for hook in every[4:] if hook[1] == box.tag or "[href" in hook[1])]
    own += [
        (cost + more, apart) for cost, name in own[:2] for more, apart in _apart(box, name, around, specimen)
    ]
    # On a whole page, a bare `span` may fit by luck.
    is_page = scope.parent is None
    yield from ((cost + 3 * (is_page and name.isalpha() and cost > 2), name) for cost, name in own)
    tags, steps, positions = "", hooks.step(box), 1
    for height, outer in enumerate(around[:12]):
        for cost, name in [hook for hook in _own(outer)[:2] if hook[0] < POSITION]:
            for more, inner in own:
                yield cost + more + height / 4, f"{name} {inner}"
                if height < 3:
                    yield cost + more + 0.3 + height / 2, f"{name} > {tags}{inner}"
            yield cost + POSITION + positions + height / 4, f"{name} > {steps}"
        if height < 4:  # one position, and a name below it
            for more, inner in own[:2]:
                yield POSITION + more + 1 + height / 4, f"{hooks.step(outer)} {inner}"
        is_alone = outer.parent is None or sum(other.tag == outer.tag for other in outer.parent.children) == 1
        tags = f"{_tag(outer.node)} > {tags}"
        steps, positions = (
            f"{_tag(outer.node) if is_alone else hooks.step(outer)} > {steps}",
            positions + 1 - is_alone,
        )
    if box.parent is not None:
        if not is_page:
            yield POSITION + 0.5, hooks.step(box)
        if len(around) <= 12:
            yield POSITION + positions + 1 + 3 * is_page, f":scope > {steps}"
        before = next((node for node in box.node.previous_siblings if type(node) is Element), None)
        if neighbour := specimen.box_of.get(before):  # type: ignore[arg-type]
            cost, name = _own(neighbour)[0]
            yield cost + 4.5, f"{name} + {_tag(box.node)}"


def _test(text: str, subject: str = "") -> str | None:
    """An XPath test for a label. One that would not survive being copied from a terminal is cut short."""
    label = re.sub(r"[ \t\r\n]+", " ", text).strip(" ")
    plain = max(re.split(r"[^\w :.,/#&()%?-]", label), key=len).strip()
    if not re.search(r"[^\W\d_]", plain):
        return None
    return (
        f'normalize-space({subject})="{label}"' if plain == label else f'contains({subject or "."},"{plain}")'
    )


def _texts_before(node: Node, scope: Box, specimen: Specimen) -> Iterator[tuple[Node, Node]]:
    """Each node with text that comes before this one, nearest first, and its sibling that holds this one."""
    while node != scope.node and node.parent is not None:
        for before in node.previous_siblings:
            box = specimen.box_of.get(before)  # type: ignore[call-overload]
            if (box and box.size) or (type(before) is Text and re.search(r"\w", before.data)):
                yield before, node
        node = node.parent


def _step_between(start: Node, end: Node, many: bool = False) -> str:
    """From a node to a later sibling."""
    kind = "text()" if type(end) is Text else _tag(end)  # type: ignore[arg-type]
    place = 1
    for node in start.next_siblings:
        if node == end:
            break
        place += type(node) is type(end) and (type(node) is Text or kind in ("*", node.tag))  # type: ignore[attr-defined]
    return f"following-sibling::{kind}" + f"[{place}]" * (not many)


def _text_step(node: Text) -> str:
    place = sum(type(other) is Text and bool(other.data.strip(" \t\r\n")) for other in node.previous_siblings)
    return "text()[normalize-space()]" + f"[{place + 1}]" * bool(place)


def _below(holder: Node, place: Place) -> Iterator[Hook]:
    """The ways down to a place from a node that holds it."""
    if holder == place.node:
        yield 0, ""
        return
    tail = f"/{_text_step(place.node)}" if place.node else ""
    if holder == place.box.node:
        yield 0, tail
        return
    for cost, name in [*_own(place.box)[:2], (2.0, _tag(place.box.node))]:
        if path := as_xpath(name):
            yield cost / 2, path + tail


def _is_label(node: Node) -> bool:
    return type(node) is Element and node.matches("th, dt, label, td:first-child:nth-last-child(2)")


def _by_label(place: Place, scope: Box, specimen: Specimen, name: str) -> Iterator[Hook]:
    """Selectors that start from the words before the value, as a reader does."""
    found = islice(_texts_before(place.node or place.box.node, scope, specimen), 3)
    for distance, (label, holder) in enumerate(found):
        if len(text := label.text.strip()) > 60 or (test := _test(label.text)) is None:
            continue
        tag = "text()" if type(label) is Text else _tag(label)  # type: ignore[arg-type]
        is_label = text.endswith(":") or said(text, name) or _is_label(label)
        cost = (1.8 if is_label else 4.0) + 4 * distance + 4 * bool(re.search(r"\d", text))
        step = _step_between(label, holder, place.mark == "[]" and holder == place.box.node)
        for more, below in _below(holder, place):
            yield cost + more, f"//{tag}[{test}]/{step}{below}"


def _from_outside(place: Place, row: Box) -> Iterator[Hook]:
    """Selectors for what belongs to a row but stands beyond it: its second half, or the heading above it."""
    for holder in (place.box, *place.box.ancestors()):
        if holder.parent is row.parent and holder.start > row.start:
            step = _step_between(row.node, holder.node)
            yield from ((_OUTSIDE + more, step + below) for more, below in _below(holder.node, place))
    if place.box.start < row.start and place.node is None:
        axis = "ancestor" if place.box.holds(row) else "preceding"
        for cost, name in _own(place.box)[:2]:
            if path := as_xpath(name):
                yield _OUTSIDE + cost, f"{axis}::{path[2:]}[1]"


def _cuts(place: Place) -> Iterator[Hook]:
    """XPath functions that leave the value of a longer text, by the words on either side of it."""
    before, after = " ".join(place.before.split()), " ".join(place.after.split())
    starts = dict.fromkeys([before, before.rpartition(" ")[2]])
    ends = dict.fromkeys(
        [" ".join(after.split()[:2]), after.partition(" ")[0], after[:1] * (not after[:1].isalnum())]
    )
    for start in starts:
        for end in (end for end in ends if bool(end) == bool(after)):
            if len(start) > 40 or not (start + end).isprintable() or re.search(r'["{}]', start + end):
                continue
            text = "normalize-space({})"
            text = f'substring-after({text},"{start + " " * place.before.endswith(" ")}")' if start else text
            text = f'substring-before({text},"{" " * place.after.startswith(" ") + end}")' if end else text
            yield 3 + 2 * bool(end) - min(len(start + end), 10) / 20, text


def said(text: str, name: str) -> int:
    """How many words of a column's name a label or a selector has."""
    return len({word for word in words(name).split() if len(word) > 2}.intersection(words(text).split()))


def paths(place: Place, scope: Box, specimen: Specimen, name: str) -> Iterator[tuple[float, Path]]:
    """The paths from a page's root, or from a row's element, that may give what the place holds."""
    box = place.box
    if scope.parent is not None and not scope.holds(box):
        found = list(_from_outside(place, scope))
    else:
        found = [(1.5, "")] if box is scope else list(_by_hooks(box, scope, specimen))
        if place.node is not None:
            step = _text_step(place.node)
            found = [
                (cost + (4 if step[-2].isdigit() else 1.5), f"{start}/{step}")
                for cost, selector in sorted(found)[:25]
                if (start := as_xpath(selector))
            ]
        found += _by_label(place, scope, specimen, name)
    cuts: list[Hook] = [(0, "")]
    if place.before or place.after:
        found, cuts = [hook for hook in sorted(found)[:25] if as_xpath(hook[1])], list(_cuts(place))
        if place.before.strip() and (test := _test(place.before)) and len(place.before.strip()) < 40:
            label = re.search('"(.*)"', test)[0]  # type: ignore[index]
            found.append(
                (1.0 if place.before.rstrip().endswith(":") else 3.5, f"//text()[contains(.,{label})]")
            )
    elif place.node is not None and place.mark == "":
        cuts.append((0.1, "normalize-space({})"))
    remoteness = specimen.remoteness(place)
    if place.mark.startswith(":"):  # the more words around a number, the sooner one of them is a number too
        remoteness += min(len(place.text.strip()) / 25, 3)
    for cost, selector in found:
        for more, cut in cuts:
            if selector or place.mark != "[]":
                yield cost + more + remoteness, Path(selector, place.attribute, place.mark, cut)
