"""What an API's answer says of the list that it holds: where it goes on, and how long it is."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

from bombyx.html.records.json_data import is_link

Change = dict[str, Any]
"""The parameters that turn a request into that for the next page."""

_HOLDS_FACTS = re.compile(r"meta|pag|links|info|cursor|next|total|query|summary|header")
_NEXT = re.compile(r"(?:odata|hydra)?(?:links?)?next(?:page)?(?:url|uri|link|href|path)?")
_CURSOR = re.compile(
    r"next(?:page)?(?:cursor(?:mark)?|token|offset|number|num|start|key|id)|endcursor|after|cursor"
    r"|continuation(?:token)?|scrollid"
)
_RESUMES = re.compile(r"cursor|after|next|continu|pagetoken")
_HAS_MORE = re.compile(r"has(?:more|next)(?:page|pages|results|items)?|more(?:available|results)?")
_OFFSET = re.compile(r"offset|skip|start(?:at|index)?|from")
_PAGE = re.compile(r"(?:current)?page(?:number|num|no|index)?|p")
_PAGES = re.compile(r"totalpages?|lastpage|pagecount|(?:nb|num|numberof)?pages")
_TOTAL = re.compile(
    r"(?:hydra)?total(?:count|found|results?|items|elements|records|rows|hits|entries|size|products)"
    r"|numfound|nbhits|recordsfiltered|odatacount|filteredtablerowscount"
)
_MAYBE_TOTAL = re.compile("total|count")


def _plain(key: str) -> str:
    return re.sub(r"[^a-z]", "", key.lower())


class Facts:
    """The values around a list, nearest first. `around` are the objects that hold it, from the inside out."""

    def __init__(self, around: list[dict[str, Any]]) -> None:
        self._facts = [(_plain(key), key, value) for holder in around for key, value in _members(holder, 2)]

    def _find(self, name: re.Pattern[str], *kinds: type) -> tuple[str, Any] | None:
        found = ((key, value) for plain, key, value in self._facts if name.fullmatch(plain))
        return next(((key, value) for key, value in found if type(value) in kinds), None)

    def _number(self, name: re.Pattern[str]) -> tuple[str, int] | None:
        found = self._find(name, int, str)
        return (found[0], int(found[1])) if found and re.fullmatch(r"\d{1,15}", str(found[1])) else None

    def total(self, loosely: bool) -> int | None:
        """How many rows the list has. A bare "total" may be an order's, so it counts only `loosely`."""
        found = self._number(_TOTAL) or (loosely and self._number(_MAYBE_TOTAL))
        return found[1] if found else None

    def is_paged(self) -> bool:
        """Whether there is any word of more pages."""
        return bool(self._number(_PAGES) or self._has_more() or self.total(loosely=True))

    def before(self) -> int | None:
        """How many rows earlier pages have, if the answer says so."""
        offset = self._number(re.compile("offset|skip|start|startat"))
        return offset and offset[1]

    def link(self) -> str | None:
        """The next page's URL, whole or relative."""
        links = (value for plain, _, value in self._facts if _NEXT.fullmatch(plain) and is_link(value))
        return None if self._has_more() is False else next(links, None)

    def _has_more(self) -> bool | None:
        more, last = self._find(_HAS_MORE, bool), self._find(re.compile("(?:is)?last(?:page)?"), bool)
        return more[1] if more else last and not last[1]

    def changes(self, asked: Mapping[str, Any], rows: list[Any], before: int) -> tuple[list[Change], bool]:
        """The ways that may ask for the next page, likeliest first; and whether the answer says there is one.

        An answer seldom names the parameter that takes its cursor. `asked` are the request's own parameters,
        and `before` is how many rows earlier pages had.
        """
        if (has_more := self._has_more()) is False:
            return [], False
        if onward := self._find(re.compile("continue"), dict):  # MediaWiki's
            return [onward[1]], True
        cursor = self._find(_NEXT, str, int, type(None), bool) or self._find(_CURSOR, str, int, type(None))
        if cursor and cursor[1] and type(cursor[1]) is not bool:
            key, value = cursor
            own = re.sub(r"(?i)^(?:next|end)_?", "", key)
            usual = (
                ("page", "offset", "cursor")
                if type(value) is int
                else ("cursor", "after", "page", "pageToken")
            )
            return _each([own[:1].lower() + own[1:], *usual, key], value, asked), True
        if cursor and not cursor[1] and not has_more and _plain(cursor[0]).startswith(("next", "end")):
            return [], False
        return self._counted(asked, rows, before, bool(has_more or (cursor and cursor[1])))

    def _counted(
        self, asked: Mapping[str, Any], rows: list[Any], before: int, has_more: bool
    ) -> tuple[list[Change], bool]:
        """The same for an API that pages by offset or by number."""
        request = Facts([dict(asked)])
        offset = request._number(_OFFSET) or self._number(_OFFSET)
        page = request._number(_PAGE) or self._number(_PAGE)
        pages, total = self._number(_PAGES), self.total(loosely=True)
        if page is None and pages:  # Spring's is "number"
            page = ("page", (self._number(re.compile("number")) or ("", 1))[1])
        if page and offset and not request._number(_OFFSET) and (pages or request._number(_PAGE)):
            offset = None  # it only says where this page starts
        reached = (offset[1] if offset else before) + len(rows)
        if total == len(rows) and self._number(re.compile("count")) and not self._number(_TOTAL):
            total = None  # the count of this page alone
        if not rows or (not has_more and total is not None and reached >= total):
            return [], False
        if page and pages and not offset and max(page[1], 1) >= pages[1] and not has_more:
            return [], False
        is_sure = has_more or (total is not None and (bool(offset) or not page or page[1] < 2))
        if offset:
            return _each([offset[0], "offset", "skip", "start"], reached, asked), is_sure
        if page:
            is_sure = is_sure or bool(pages and (page[1] + 1 < pages[1] or not before))
            return _each([page[0], "page", "p"], page[1] + 1, asked), is_sure
        if not is_sure:
            return [], False
        last = rows[-1].get("id") if type(rows[-1]) is dict else None
        after = _each(["starting_after", "after"], last, asked) if last else []
        if after and after[0].keys() <= asked.keys():
            return after, True
        return [{"page": 2}, *_each(["offset", "skip", "start"], reached, asked), *after], True


def asks_for_later(asked: Mapping[str, Any]) -> bool:
    """Whether a request's parameters hold a cursor, an offset or a page past the first."""
    given = (_plain(name) for name, value in asked.items() if value not in (None, "", "*", 0, "0", 1, "1"))
    return any(_OFFSET.fullmatch(name) or _PAGE.fullmatch(name) or _RESUMES.search(name) for name in given)


def _each(names: list[str], value: Any, asked: Mapping[str, Any]) -> list[Change]:
    """The value under each name; or under the one that the request has already."""
    known = [
        name for name in names if name in asked and (name != "page" or not _is_other_kind(asked[name], value))
    ]
    return [{name: value} for name in known[:1] or dict.fromkeys(filter(None, names))]


def _is_other_kind(one: Any, other: Any) -> bool:
    return str(one).isdecimal() != str(other).isdecimal()


def _members(holder: dict[str, Any], depth: int) -> Iterator[tuple[str, Any]]:
    """An object's members, and then those of the objects in it that are about paging."""
    yield from holder.items()
    for key, value in holder.items():
        if depth and _HOLDS_FACTS.search(key.lower()):
            if type(value) is dict:
                if inner := value.get("href") or value.get("url") or value.get("link") or value.get("value"):
                    yield key, inner
                yield from _members(value, depth - 1)
            elif type(value) is list:  # as in "links": [{"rel": "next", "href": ...}]
                links = (link for link in value[:20] if type(link) is dict)
                yield from (
                    (str(link.get("rel") or link.get("relation")), link.get("href") or link.get("url"))
                    for link in links
                )
