"""Crawler traps: links that make a URL grow without end, paths that breed URLs, and session ids."""

import re
import time
from collections import Counter
from collections.abc import Callable

from msgspec import Struct

from bombyx.base import urls
from bombyx.http.link_rules import without_tokens

_LOOP = 4
"""So many repeats make a loop. Three are still a real page, such as /new-york/new-york/new-york."""
_MAX_SEGMENTS = 32
_MAX_HOSTS = _MAX_PATHS = 500
_MAX_PARTS = 32

_MANY_URLS = 1000
_MANY_URLS_IF_COMBINED = 100
_MANY_COMBINATIONS = 6
_MANY_FAR_DATES = 50
_MAX_NAMED = 5

# The same few segments, twice or more in a row.
_RUN = re.compile(r"((?:/[^/]++){1,6}?)\1+(?![^/])")
_WORD = re.compile(r"[^\d/][^/]")
_ESCAPED_AGAIN = re.compile(r"%((?:25)+)")
_DATE = re.compile(r"/(19\d\d|2[01]\d\d)[/-](?:0?[1-9]|1[0-2])(?![^/-])")
_PAGE_FIELDS = frozenset(
    {"id", "title", "p", "page", "paged", "start", "offset", "cursor", "after", "t", "f"}
)
"""Fields that say which page is meant, or which part of a list, so that a `deny` had better spare them."""


class _Brood(Struct):
    """The new URLs that the pages of one path have led to on that same path."""

    size: int = 0
    combinations: set[frozenset[str]] = set()
    """The sets of field names in their queries."""


class Traps:
    """Owns what a run has learnt of its sites' traps. It is bounded, and a resume learns it anew.

    A trap shows in how a link relates to the page that it stands on. So each page is sized up once, and
    for the links of an ordinary page little is left to do.
    """

    def __init__(self, hint: Callable[[str, str], object]) -> None:
        self._hint = hint
        self._loops: dict[str, set[str]] = {}
        """By host, the runs of segments that were seen to loop."""
        self._broods: dict[str, _Brood] = {}
        self._named: set[str] = set()
        self._met_session_id = False
        self._year = time.gmtime().tm_year
        self._page = self._same_path = self._calendar = ""
        self._page_repeats = 0.0

    def refuses(self, url: str, page: str | None) -> bool:
        """Whether a new URL only takes further a loop that the `page` linking to it is already in."""
        if not page:
            return False
        if page != self._page:
            self._size_up(page)
        if (
            self._page_repeats >= _LOOP / 2
            and (repeats := self._repeats(url)) >= _LOOP
            and repeats > self._page_repeats
        ):
            self._hint(
                "repeating_path",
                f"URLs that repeat themselves were left out, such as {without_tokens(url)[:200]}. "
                "To take such a link, follow it with dont_filter=True.",
            )
            return True
        if url.startswith(self._same_path):
            self._count_query(url)
        if self._calendar and url.startswith(self._calendar):
            self._count_date()
        return False

    def note_session_ids(self, targets: list[str], keys: list[str], suffix: str) -> None:
        """Say so, once, if one of these URLs has lost a session id in its dedupe key, which ends in `suffix`."""
        if self._met_session_id or len("".join(targets)) + len(suffix) * len(keys) == len("".join(keys)):
            return
        for url, key in zip(targets, keys, strict=True):
            is_shorter = len(suffix) < len(key) < len(url) + len(suffix)
            if is_shorter and urls.canonical(url) != urls.respelled(url):
                self._met_session_id = True
                self._hint(
                    "session_id",
                    "URLs that differ only in what seems a session id were taken for one page, such as "
                    f"{without_tokens(url)[:200]}. To fetch each, follow them with dont_filter=True.",
                )
                return

    def _size_up(self, page: str) -> None:
        path = page.partition("?")[0]
        self._page, self._same_path, self._calendar, self._page_repeats = page, path + "?", "", 0
        if path.count("/") > 3 or path is not page:
            self._page_repeats = self._repeats(page)
            if (date := _DATE.search(path)) and int(date[1]) > self._year + 5:
                self._calendar = path[: date.start() + 1]

    def _repeats(self, url: str) -> float:
        """How far this URL has gone in any of the ways in which URLs grow, on a scale where `_LOOP` is too far."""
        path, query = urls.path_of(url), url.partition("#")[0].partition("?")[2]
        segments = path.split("/")
        repeats = len(segments) * _LOOP / _MAX_SEGMENTS
        if len(set(segments)) < len(segments) - path.endswith("/"):
            repeats = max(repeats, self._longest_run(url, path), Counter(segments).most_common(1)[0][1] / 2)
        if self._loops and (loops := self._loops.get(urls.host_of(url))):
            # Where several relative links loop, they do so in any order: /a/b/b/a is as bad as /a/a/a/a.
            spaced = path.replace("/", "//") + "/"
            repeats = max(repeats, sum(spaced.count(loop) for loop in loops))
        if query:
            fields = query.split("&")
            if len(set(fields)) < len(fields):
                repeats = max(repeats, Counter(fields).most_common(1)[0][1] / 2)
            # A link that carries its page's URL, as /login?next=/login%3Fnext%3D... does.
            escapes = map(len, _ESCAPED_AGAIN.findall(query) if "%25" in query else ())
            repeats = max(repeats, query.count("?") / 2, max(escapes, default=0) / 2)
        return repeats

    def _longest_run(self, url: str, path: str) -> float:
        """How often the same segments stand in a row. Those that come near the limit are remembered."""
        longest = 0.0
        for run in _RUN.finditer(path):
            # Numbers and single letters repeat in real paths, as in /tiles/0/0/0/0, so they count half.
            repeats = len(run[0]) / len(run[1]) / (1 if _WORD.search(run[1]) else 2)
            longest = max(longest, repeats)
            if repeats >= _LOOP - 1 and len(run[1]) < 200:
                loops = self._loops.setdefault(urls.host_of(url), set())
                if len(loops) < _MAX_PARTS:
                    loops.add(run[1].replace("/", "//")[1:] + "/")
                if len(self._loops) > _MAX_HOSTS:
                    del self._loops[next(iter(self._loops))]
        return longest

    def _brood(self, path: str) -> _Brood:
        """The brood of this path, with one more URL in it."""
        if (brood := self._broods.get(path)) is None:
            if len(self._broods) >= _MAX_PATHS:
                largest = sorted(self._broods.items(), key=lambda pair: -pair[1].size)
                self._broods = dict(largest[: _MAX_PATHS // 2])
            brood = self._broods[path] = _Brood()
        brood.size += 1
        return brood

    def _count_query(self, url: str) -> None:
        brood = self._brood(self._same_path)
        # A small brood keeps no names: most paths never have a large one.
        if not _MANY_URLS_IF_COMBINED // 2 < brood.size <= _MANY_URLS:
            return
        if len(brood.combinations) < _MAX_PARTS:
            fields = url.partition("#")[0].partition("?")[2].split("&")[:_MAX_PARTS]
            brood.combinations.add(frozenset(field.partition("=")[0][:50] for field in fields if field))
        is_combined = len(brood.combinations) >= _MANY_COMBINATIONS
        if brood.size == _MANY_URLS or (is_combined and brood.size % _MANY_URLS_IF_COMBINED == 0):
            path = urls.path_of(url)
            names = sorted(frozenset().union(*brood.combinations) - _PAGE_FIELDS)
            if names:
                self._name(path, rf"{_escaped(path)}\?(.*&)?({'|'.join(map(_escaped, names))})(=|&|$)")
            elif frozenset().union(*brood.combinations).isdisjoint(("id", "title", "t")):
                self._name(path, rf"{_escaped(path)}\?")

    def _count_date(self) -> None:
        if self._brood(self._calendar).size == _MANY_FAR_DATES:
            path = urls.path_of(self._calendar)
            self._name(path, rf"{_escaped(path)}\d{{4}}[/-]")

    def _name(self, path: str, deny: str) -> None:
        if path not in self._named and len(self._named) < _MAX_NAMED:
            self._named.add(path)
            self._hint(
                f"breeding {path}",
                f"The pages at {path} keep leading to new URLs there, perhaps without end. "
                f'If those are not wanted, give follow_links deny=r"{deny}"',
            )


def _escaped(text: str) -> str:
    """The text as a regular expression that is easy to read, which `re.escape` does not give."""
    return re.sub(r"[.^$*+?()\[\]{}|\\]", r"\\\g<0>", text)
