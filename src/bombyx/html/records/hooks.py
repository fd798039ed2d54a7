"""Writing selectors: short ones, on the names least likely to change when a site is next built."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import combinations
from typing import TypeVar

from turbohtml import Document

from bombyx.html.records.outline import Box, words

T = TypeVar("T")
Hook = tuple[float, str]
"""A selector, after its cost: about 1 for a name that says what the thing is, 6 for a generated one."""

NAMING_ATTRIBUTES = (
    "itemprop",
    "data-testid",
    "data-test",
    "data-test-id",
    "data-qa",
    "data-cy",
    "data-hook",
)
POSITION = 7.0
"""The cost of a step such as :nth-child(2)."""

_IDENTIFIER = re.compile(r"-?[^\W\d][\w-]*")
_MODULE_CLASS = re.compile(
    r"(_?[A-Za-z][A-Za-z_-]{3,}?(?:__|--|_|-))(?=[\w-]*\d|\w*[A-Z]\w*[A-Z])[\w-]{5,8}(?:_\d+)?"
)
"""A CSS module's class: a name that a person chose, and then a hash."""
_GENERATED = re.compile(
    r"^(?:css|sc|jsx|svelte|astro|emotion|styled|jss|ng|framer)-|\d{3}|\d[a-zA-Z]+\d|[a-zA-Z]\d+[a-zA-Z]|^_"
    r"|[A-Z]{2}[a-z]*[A-Z]|^[a-z]{1,2}[A-Z][a-zA-Z]{2,4}$|^[a-zA-Z]{1,3}\d+$|^(?=.{5,7}$)[a-z]*[A-Z][a-z]*[A-Z][a-z]*$"
)
_STATE = re.compile(
    r"\b(?:is|has|no|not|with|odd|even|first|last|active|current|selected|open|hidden|visible|show|loaded|lazy\w*"
    r"|animate\w*|fade|hover|instock|unread|status|bg)\b|^(?:category|tag|product cat|product tag) "
)
_LAYOUT = re.compile(
    r"(?:(?:u|tw|sm|md|lg|xl|xs|small|medium|large) )?"
    r"(?:[mp][trblxyse]?|[whdz]|col|cols|flex|grid|gap|space|font|f[sw]|bold|border|rounded|shadow|items|justify"
    r"|align|self|order|min|max|leading|tracking|overflow|relative|absolute|inline|float|pull|clearfix|clear|cursor"
    r"|transition|duration|opacity|object|aspect|truncate|line|uppercase|capitalize|underline|whitespace|break"
    r"|ease|shrink|grow|top|bottom|left|right|center|full|color|swiper|slick"
    r"|text(?= )|(?:group|block|row|small|large)$)\b"
)
_TELLING = re.compile(
    r"\b(?:product|item|card|post|result|comment|message|article|entry|listing|topic|thread|answer|title|name"
    r"|price|date|author|next)s?\b"
)
_MARK = re.compile(r"data-(?:[a-z]+-)*(?:id|sku|author)|itemscope|datetime")
"""The attributes that tell a record or a field by being there, whatever their value."""
_TELLING_TAGS = frozenset({"article", "main", "h1", "h2", "h3", "h4", "h5", "h6", "time", "img", "table"})


@lru_cache(maxsize=4096)
def class_hook(name: str) -> Hook | None:
    """How to select by this class, unless CSS would need escapes for it."""
    if not _IDENTIFIER.fullmatch(name):
        return None
    if module := _MODULE_CLASS.fullmatch(name):
        stem = module[1]
        if (
            len(stem) > 7
            and not _GENERATED.search(stem.lstrip("_"))
            and not name[len(stem) :].isdigit()
            and not _LAYOUT.match(words(stem))
        ):
            return 3.0, f'[class*="{stem}"]'
    said, length = words(name), len(name) / 50
    if _GENERATED.search(name):
        return 6 + length, f".{name}"
    if _STATE.search(said):
        return 8 + length, f".{name}"
    if (_LAYOUT.match(said) and not _TELLING.search(said)) or len(name) < 3 or name[-1].isdigit():
        return 4.5 + length, f".{name}"
    return (1 if _TELLING.search(said) else 1.5) + ("--" in name) + length, f".{name}"


def named_hooks(box: Box) -> list[Hook]:
    """The selectors that the box's classes and naming attributes offer."""
    if box.hooks is None:
        box.hooks = [hook for name in box.classes if (hook := class_hook(name))]
        for name in NAMING_ATTRIBUTES:
            if (
                (value := box.node.attr(name))
                and _IDENTIFIER.fullmatch(value)
                and not re.search(r"\d", value)
            ):
                box.hooks.append((1.4 + len(value) / 50, f"[{name}={value}]"))
    return box.hooks


def hooks(box: Box) -> list[Hook]:
    """Every simple selector that matches the box."""
    found = list(named_hooks(box))
    if not _IDENTIFIER.fullmatch(box.tag):
        return found or [(POSITION, "*")]
    found += [(cost + 0.3, box.tag + selector) for cost, selector in found]
    found.append((1.2 if box.tag in _TELLING_TAGS or "-" in box.tag else 2.6, box.tag))
    if (name := box.node.attr("id")) and _IDENTIFIER.fullmatch(name):
        if stem := re.fullmatch(r"([A-Za-z][A-Za-z_-]{2,})\d+", name):
            found.append((3.2, f'{box.tag}[id^="{stem[1]}"]'))
        found.append(
            (9 if _GENERATED.search(name) or re.search(r"\d", name) else 1.2 + len(name) / 50, f"#{name}")
        )
    found += [
        (3.4 + len(name) / 50, f"{box.tag}[{name}]") for name in box.node.attrs if _MARK.fullmatch(name)
    ]
    return found


def shared_hooks(boxes: Sequence[Box], most: int = 6) -> list[Hook]:
    """The cheapest simple selectors that match every one of the boxes."""
    shared = set(hooks(boxes[0])).intersection(*map(hooks, sample(boxes, 60)))
    classes = sorted(hook for hook in shared if hook[1][0] == ".")[:4]
    pairs = [(a[0] + b[0], a[1] + b[1]) for a, b in combinations(classes, 2)]
    tags = [hook for hook in shared if hook[1] == boxes[0].tag]
    return sorted({*sorted([*shared, *pairs])[:most], *tags}) or [(POSITION, "*")]


def sample(things: Sequence[T], most: int) -> Sequence[T]:
    """Up to `most` of them, spread evenly from the first to the last."""
    if len(things) <= most:
        return things
    return [things[place * (len(things) - 1) // (most - 1)] for place in range(most)]


def step(box: Box) -> str:
    """The box by its place among its parent's children."""
    place = 1 + sum(hasattr(sibling, "tag") for sibling in box.node.previous_siblings)
    return f"{box.tag if _IDENTIFIER.fullmatch(box.tag) else ''}:nth-child({place})"


def _choices(boxes: Sequence[Box]) -> Iterator[Hook]:
    own = shared_hooks(boxes)
    # A bare `li` or `div` may fit this page by luck, and would match anything on the next.
    yield from ((cost + 3 * (selector.isalpha() and cost > 2), selector) for cost, selector in own)
    around, path = boxes, ""
    for height in range(10):
        around = list(dict.fromkeys(box.parent for box in around if box.parent))
        if not around:
            break
        outer = shared_hooks(around, 3)
        for cost, scope in outer:
            for own_cost, selector in own:
                total = cost + own_cost + height / 10
                if height and scope != "div":
                    yield total, f"{scope} {selector}"
                if height < 4:
                    yield total + height, f"{scope} > {path}{selector}"
        path = f"{min(outer, key=lambda hook: hook[0] + len(hook[1]) / 5)[1]} > {path}"


def _marks(boxes: Sequence[Box]) -> list[Hook]:
    """Selectors for what every one of the boxes holds, to tell them from look-alikes."""
    first, some = boxes[0], sample(boxes, 30)
    inside = list(first.children)
    for box in inside:
        inside += box.children if len(inside) < 40 else ()
    offered = sorted({hook for box in inside[:40] for hook in hooks(box)})[:40]
    # A class may be on all of these by chance, as "on-sale" can be, and would then lose rows of the next page.
    offered = sorted(
        (cost if mark in _TELLING_TAGS or mark == "a" else cost + 4, mark) for cost, mark in offered
    )
    return [hook for hook in offered if all(box.node.select_one(hook[1]) for box in some)][:5]


def selector_for(boxes: Sequence[Box], document: Document) -> Hook:
    """The cheapest selector for these boxes. It may match a few more, where leaving them out would cost much."""
    wanted = {box.node for box in boxes}
    best = (float("inf"), "")

    def consider(choices: list[Hook]) -> None:
        nonlocal best
        for cost, selector in choices:
            if cost >= best[0]:
                return
            found = document.select(selector)
            wrong = len(wanted.symmetric_difference(found))
            best = min(best, (cost + (wrong and 6 + 60 * wrong / len(wanted)), selector))

    consider(sorted(set(_choices(boxes)))[:80])
    if best[0] > POSITION:
        bases = [*shared_hooks(boxes, 2), (5, best[1])]
        bases.append(by_position := _by_position(boxes, document))
        marked = [(a + b + 2, f"{base}:has({mark})") for b, mark in _marks(boxes) for a, base in bases]
        consider(sorted([by_position, *marked]))
    return best


def _by_position(boxes: Sequence[Box], document: Document) -> Hook:
    """The last resort: steps down from the nearest ancestor that has a name of its own."""
    first, last = boxes[0], boxes[-1]
    cost, path = shared_hooks(boxes)[0] if len(boxes) > 1 else (POSITION, step(first))
    for box in first.ancestors():
        if not box.holds(last):
            path = f"{box.tag if _IDENTIFIER.fullmatch(box.tag) else '*'} > {path}"
            continue
        for own_cost, selector in sorted(hooks(box))[:3]:
            if len(document.select(selector)) == 1:
                return cost + own_cost + POSITION, f"{selector} > {path}"
        cost, path = cost + 1, f"{step(box)} > {path}"
    return cost + POSITION, path
