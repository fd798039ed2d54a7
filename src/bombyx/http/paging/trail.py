"""What the pages of one list have given so far. It travels in each request, so it lasts across workers and runs."""

from __future__ import annotations

from hashlib import blake2b

from msgspec import Struct, structs

from bombyx import meta_keys
from bombyx.base import urls
from bombyx.base.errors import SelectorError
from bombyx.http.link_rules import without_tokens
from bombyx.http.links import add_up, hint, leave_out, notes
from bombyx.http.paging.steps import Step, Way
from bombyx.http.request import Request, RequestFields

_MARK = 8
_REMEMBERED = 2000 * _MARK
"""The marks of so many rows, and of so many pages, go along. Each request stays small, however long the list."""
_MOST_EMPTY = 50
"""An API's cursor may pass empty pages, but not for ever."""
_REPEATED = (
    "Some rows came on two pages, so the list moved while it was read and may have hidden others. "
    "Sort it by something that is unique. To keep each row once, set --key."
)


class Trail(Struct):
    """The state of one list. Jobs store its fields by their order."""

    pages: bytes = b""
    rows: bytes = b""
    distinct: int = 0
    seen: int = 0
    """How many rows its pages had, repeats included."""
    empty: int = 0
    total: int | None = None
    is_from_the_top: bool = True
    reported: tuple[int, int] = (0, 0)
    """What the crawl has been told so far: the rows stated, and those got."""
    other_ways: list[Way] = []
    """What is left to try, if the way that led here was a guess and gives the last page again."""
    must_go_on: bool = False

    @classmethod
    def of(cls, request: Request) -> Trail:
        """The trail that led to this request, or a new one."""
        return cls(*request.meta.get(meta_keys.PAGING, ()))

    def pass_to(self, request: Request) -> Request:
        """Have the request carry this trail."""
        request.meta[meta_keys.PAGING] = list(structs.astuple(self))
        return request

    def enter(self, step: Step, loosely: bool = True) -> bool:
        """Count a page in. Returns False, and counts nothing, if the list has had it already."""
        identities = step.identities()
        marks = [_mark(identity) for identity in identities]
        # A few short values, or the same one over and over, may rightly come again on another page.
        are_telling = len(set(marks)) > 0.8 * len(marks) and (
            sum(map(len, identities)) > 40 or len(marks) > 2
        )
        page = _mark(b"".join(sorted(marks)) if are_telling else step.content())
        if step.rows != [] and page in self.pages:
            return False
        # As whole numbers, since a search of the bytes for each mark would be slow.
        ours, earlier = (memoryview(each).cast("Q") for each in (b"".join(marks), self.rows))
        repeated = len(set(ours).intersection(earlier)) if are_telling else 0
        if repeated:
            add_up("repeated_rows", repeated)
            hint("repeated_rows", _REPEATED)
        stated = step.total(loosely) if self.total is not None or not self.pages else None
        if not self.pages:
            self.is_from_the_top = step.is_first() and not (stated and (stated.before or 0) > 1)
        if stated:
            # A list may shrink or grow while it is read.
            self.total = stated.rows if self.total is None else min(stated.rows, self.total)
        count = len(marks) if step.rows is not None else (stated and stated.here) or 0
        if step.rows is None and not (stated and stated.before is not None):
            self.is_from_the_top = False  # nothing says how many this page has
        self.distinct, self.seen = self.distinct + count - repeated, self.seen + count
        self.empty = self.empty + 1 if step.rows == [] else 0
        self.pages = self.pages[:_MARK] + self.pages[_MARK:][-_REMEMBERED:] + page
        self.rows = (self.rows + b"".join(marks))[-_REMEMBERED:]
        return True

    def has_run_dry(self, step: Step) -> bool:
        """Whether empty pages have ended the list."""
        return self.empty > _MOST_EMPTY * step.is_json

    def report(self, url: str, has_ended: bool, insists: bool) -> None:
        """Tell the crawl how many rows are stated and how many have come, of which it keeps the sums.

        With `insists` the list is owed from its first page on, so one whose next page never comes falls short.
        Without, it is judged only if it ends, since a spider may stop early on purpose.
        """
        if self.total is None or not (has_ended or insists):
            return
        # Rows from the middle of a list make up for a list that ran into them, and stopped at a duplicate.
        stated, got = (
            (self.total, min(self.distinct, self.total)) if self.is_from_the_top else (0, self.distinct)
        )
        add_up("_stated_rows", stated - self.reported[0])
        add_up("_listed_rows", got - self.reported[1])
        self.reported = stated, got
        if has_ended and got < stated:
            hint(
                "short_list",
                f"A list ends at {without_tokens(url)[:200]}, with {got:,} of its {stated:,} rows.",
            )


def _mark(identity: bytes) -> bytes:
    return blake2b(identity, digest_size=_MARK).digest()


def drop_repeat() -> None:
    """Have the crawl leave out this page's items, as an earlier page gave them."""
    leave_out("repeated_page")
    if noted := notes.get(None):
        noted.is_repeat = True


def next_request(step: Step, fields: RequestFields, insists: bool = False) -> Request | None:
    """Count the page in, and give the request for the next one. `insists` is as for `Trail.report`."""
    response = step.response
    trail = Trail.of(response.request)
    before = trail.seen
    if trail.enter(step):
        ways, trail.must_go_on = step.ways(before)
        if trail.has_run_dry(step):
            ways = []
    else:
        drop_repeat()
        ways = trail.other_ways
        if trail.must_go_on and not ways:
            raise SelectorError(
                "this API says that it has more, and gives the same rows however the next page is asked for. "
                "Name the parameter that takes its cursor or page, as in --follow cursor=next or Request(params=...)."
            )
    trail.report(response.url, not ways, insists)
    if not ways:
        return None
    (url, body), *trail.other_ways = ways
    source = response.request
    if urls.origin_of(url) == urls.origin_of(source.url):  # an API's key goes to no other site
        fields.setdefault("headers", source.headers)
    if body is not None:
        fields |= {"method": source.method, "json": body}
    if trail.must_go_on and step.rows and (url, body) == (response.url, source.json):
        fields["dont_filter"] = True  # a cursor that does not move must not pass for the end
    return trail.pass_to(response.follow(url, **fields))
