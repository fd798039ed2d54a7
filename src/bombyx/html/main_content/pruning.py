"""The main content of a page: what is left when the blocks that score as furniture are cut away."""

from __future__ import annotations

import json
import math
from functools import cache
from pathlib import Path

from turbohtml import Document, Element

from bombyx.html.main_content.blocks import Block
from bombyx.html.main_content.features import Feature, Layout

WEIGHTS = Path(__file__).with_name("weights.json")
"""Written by benchmarks/fit_main_content.py, which must be run again when a feature changes."""
PRIOR = 3.0
"""The log-odds that a block is content, before any feature is weighed."""
_KEEP_FROM = 0.5
_TABLE_PARTS = "thead,tbody,tfoot,tr,td,th,caption"
_CONTAINERS = "main,[role=main],article"


@cache
def _weights() -> dict[Feature, float]:
    return {
        (name, *(int(value) if value.isdigit() else value for value in values.split())): tenths / 10
        for name, table in json.loads(WEIGHTS.read_bytes()).items()
        for values, tenths in table.items()
    }


def _furniture(layout: Layout) -> set[Block]:
    """A block's chance of being content is its own, times its parent's. So furniture is never looked into."""
    weight = _weights().get
    furniture: set[Block] = set()
    waiting = [(layout.root, 1.0)]
    while waiting:
        parent, inherited = waiting.pop()
        chances = {
            block: inherited / (1 + math.exp(-sum(filter(None, map(weight, features)), PRIOR)))
            for block, features in layout.suspects(parent)
        }
        for block in parent.parts:
            chance = chances.get(block, inherited)
            if chance < _KEEP_FROM:
                furniture.add(block)
            elif block.parts:
                waiting.append((block, chance))
    return furniture


def _spare(title: Block, furniture: set[Block]) -> None:
    """The headline stays, even where it stands among furniture."""
    block = next((block for block in furniture if block.holds(title)), None)
    while block is not None:
        furniture.remove(block)
        furniture.update(block.parts)
        block = next((part for part in block.parts if part.holds(title)), None)


def _container(root: Block, gone: set[Block]) -> Element:
    """The smallest element around all that is left, or the <main> or <article> on the way to it."""
    block = root
    while True:
        if marked := next((element for element in block.elements if element.matches(_CONTAINERS)), None):
            return marked
        left = [part for part in block.parts if part not in gone]
        if len(left) != 1 or block.has_own_text:
            outer = block.elements[-1]
            return (outer.closest("table") or outer) if outer.matches(_TABLE_PARTS) else outer
        block = left[0]


def main_content(document: Document) -> Element:
    """A copy of the element that holds the main content, without the furniture inside it."""
    layout = Layout(document)
    furniture = _furniture(layout)
    if sum(block.size for block in furniture) == layout.root.size:
        furniture.clear()  # nothing would be left, so the guess is wrong
    elif layout.title is not None:
        _spare(layout.title, furniture)
    for block in furniture:
        block.elements[-1].extract()
    container = _container(layout.root, furniture)
    for landmark in container.select("nav,aside,footer,body>header"):
        if not landmark.text.strip():
            landmark.extract()  # a logo or a row of icons, which has no text to be scored by
    return container
