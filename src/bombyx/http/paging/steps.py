"""One page of a list: its rows, the ways to the next page, and the total that it states."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import msgspec

from bombyx.base import urls
from bombyx.base.errors import HttpError
from bombyx.html import pagers, totals
from bombyx.html.element import HtmlElement
from bombyx.html.records import json_data
from bombyx.html.totals import Total
from bombyx.http.paging.in_json import Change, Facts, asks_for_later

_LINK = re.compile(r"""<([^<>]*)>((?:[^,"<]|"[^"]*")*)""")
_REL_NEXT = re.compile(r""";\s*rel\s*=\s*(?:["'](?:[^"']*\s)?)?next(?![\w-])""", re.I)

Way = tuple[str, Any]
"""A URL, and the JSON body to send there, if any."""


class Step:
    """What one response says of its list.

    Args:
        response: An `HtmlResponse`, which this module lies below.
        rows: The list's elements or JSON values on this page, if the caller knows them.
        data: The JSON in which those values stand, if it has been read already.
    """

    def __init__(self, response: Any, rows: Sequence[Any] | None = None, data: Any = None) -> None:
        self.response, self.is_json = (
            response,
            not response.looks_like_html and "xml" not in response.content_type,
        )
        if data is None and (self.is_json or bytes(response._body[:1]) in (b"{", b"[")):
            data = document_of(response)
            self.is_json = data is not None
        self.facts: Facts | None = None
        self.is_whole_list = True
        """False if the rows were picked from the list by a filter, so that no total is theirs."""
        if data is not None:
            found, around = json_data.located(data, rows)
            self.facts, self.is_whole_list = Facts(around), rows is None or len(rows) == len(found)
            rows = found or rows or []
        self.rows = rows

    @cached_property
    def _link(self) -> tuple[Any, str] | None:
        return None if self.is_json else pagers.next_link(self.response._page)

    @cached_property
    def _header(self) -> list[tuple[str, str]]:
        return _LINK.findall(self.response.header("link") or "")

    def ways(self, before: int = 0) -> tuple[list[Way], bool]:
        """What may lead to the next page, likeliest first; and whether it is a failure if none does.

        `before` is how many rows earlier pages had.
        """
        response, facts = self.response, self.facts
        href = next((href for href, about in self._header if _REL_NEXT.search(about)), None)
        href = href or (self._link and self._link[1]) or (facts.link() if facts else None)
        if href:
            return [(response.urljoin(href), None)], False
        has_ended = any(re.search("prev|first|last", about) for _, about in self._header)
        if facts is None or has_ended or not (self.is_json or facts.is_paged()):
            return [], False
        changes, is_sure = facts.changes(self._asked, list(self.rows or ()), before)
        return [self._way(change) for change in changes], is_sure

    @cached_property
    def _body(self) -> dict[str, Any] | None:
        return body if type(body := self.response.request.json) is dict else None

    @cached_property
    def _asked(self) -> dict[str, Any]:
        """The request's parameters, in its URL or in its JSON."""
        variables = self._body and self._body.get("variables", self._body)
        query = parse_qsl(urlsplit(self.response.url).query, keep_blank_values=True)
        return dict(query) | (variables if type(variables) is dict else {})

    def is_first(self) -> bool:
        """Whether the request seems to be for the top of the list."""
        return (pagers.place_in_list(self.response.url) or 1) < 2 and not asks_for_later(self._asked)

    def _way(self, change: Change) -> Way:
        url, body = self.response.url, self._body
        if body is None or any(name in change for name, _ in parse_qsl(urlsplit(url).query)):
            return urls.with_params(url, change), body
        return url, body | (
            {"variables": (body["variables"] or {}) | change} if "variables" in body else change
        )

    def total(self, loosely: bool) -> Total | None:
        """What the page says of the list's length. `loosely` also takes what is less surely about these rows."""
        if not self.is_whole_list:
            return None
        if self.facts is not None:
            header = self.response.header("x-total-count") or self.response.header("x-wp-total") or ""
            stated = int(header) if header.isdecimal() else self.facts.total(loosely)
            if stated is not None:
                return Total(stated, self.facts.before())
        if self.is_json:
            return None
        first = self.rows[0] if self.rows else None
        if isinstance(first, HtmlElement) and (grid := first._node.closest("[aria-rowcount]")) is not None:
            return totals.of_grid(grid, len(self.rows or ()))
        return totals.in_text(self.response._page, (self.rows and len(self.rows)) or None, loosely)

    def identities(self) -> list[bytes]:
        """For each row, what tells it from the others: its text and its links, or its JSON."""
        return [
            pagers.identity(row._node).encode(errors="replace")
            if isinstance(row, HtmlElement)
            else _encoded(row)
            for row in self.rows or ()
        ]

    def content(self) -> bytes:
        """What tells the whole page from others, for when its rows cannot."""
        if self.is_json:
            return _encoded(self.rows) + (b"" if self.rows else bytes(self.response._body))
        return pagers.without_pager(self.response._page, self._link and self._link[0]).encode(
            errors="replace"
        )


def _encoded(value: Any) -> bytes:
    try:
        return msgspec.json.encode(value)
    except (TypeError, ValueError):
        return ascii(value).encode()


def document_of(response: Any) -> Any:
    """The JSON or JSONP that an answer is, or None."""
    try:
        return response.json()
    except HttpError:
        from bombyx.html.scripts.data import jsonp

        return jsonp(response.text)
