"""What a page declares about itself, in JSON-LD, Microdata and <meta> tags, read as one vocabulary."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from html import unescape
from typing import Any

from bombyx.base.errors import SelectorError
from bombyx.html import data, microdata
from bombyx.html.page import Page

Thing = dict[str, Any]
"""A schema.org object."""

_TAG = re.compile(r"</?[a-zA-Z][^<>]*>")
_HOLDERS = ("mainEntity", "mainEntityOfPage", "object")
"""The properties under which a page or an action names its subject. A list's members are not the subject."""


def listed(value: Any) -> list[Any]:
    """The values of a property, which may have none, one or many."""
    return [each for each in (value if isinstance(value, list) else [value]) if each is not None]


def plain(value: Any) -> str | None:
    """A property's first value as text, without the markup and escapes that sites leave in it."""
    for each in listed(value):
        if isinstance(each, dict):
            each = each.get("name") or each.get("@value")
        if type(each) in (str, int, float) and (
            text := " ".join(_TAG.sub(" ", unescape(unescape(str(each)))).split())
        ):
            return text
    return None


def short_name(value: Any) -> str:
    """The "InStock" of "https://schema.org/InStock" or "schema:InStock"."""
    return str(value).rstrip("/").rpartition("/")[2].rpartition(":")[2]


class Declared:
    """Owns one page's structured data."""

    def __init__(self, page: Page) -> None:
        document = page.document
        self._things = data.json_ld(document)[0]
        with suppress(SelectorError):  # Microdata past its limits is one source fewer
            self._things += microdata.items(document, page.urljoin)
        self._things += [
            held
            for thing in self._things
            for name in _HOLDERS
            for held in listed(thing.get(name))
            if isinstance(held, dict)
        ]
        self._by_id = {key: thing for thing in reversed(self._things) if (key := plain(thing.get("@id")))}
        self._metas: dict[str, list[str]] = {}
        for meta in document.select("meta[content]"):
            is_loose = meta.matches("head>[itemprop]")
            for name in filter(None, map(meta.attr, ("property", "name", *["itemprop"] * is_loose))):
                self._metas.setdefault(name.lower(), []).append(meta.attr("content") or "")
        self.language = page.language.replace("_", "-")

    def meta(self, *names: str) -> str | None:
        """The content of the first of these <meta> tags that the page has."""
        return plain([content for name in names for content in self.metas(name)])

    def metas(self, name: str) -> list[str]:
        return self._metas.get(name, [])

    def things(self, kind: re.Pattern[str]) -> list[Thing]:
        """The page's own objects whose type matches."""
        return [
            thing
            for thing in self._things
            if any(kind.fullmatch(short_name(name)) for name in listed(thing.get("@type")))
        ]

    def values(self, thing: Thing, name: str) -> Iterator[Any]:
        """A property's values, with each reference by "@id" replaced by what it names."""
        for value in listed(thing.get(name)):
            is_object = isinstance(value, dict)
            target = self._by_id.get(plain(value.get("@id") if is_object else value) or "")
            yield value if target is None else (target | value if is_object else target)

    def objects(self, thing: Thing, name: str) -> list[Thing]:
        """Those of a property's values that are objects."""
        return [value for value in self.values(thing, name) if isinstance(value, dict)]
