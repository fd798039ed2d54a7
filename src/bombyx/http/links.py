"""The requests for many links at once, and the count of the links that were left out."""

from collections import UserList
from contextvars import ContextVar
from functools import cached_property
from typing import Any, Self

from bombyx.http.request import Request

left_out: ContextVar[dict[str, int]] = ContextVar("left_out")
"""How many links the running callback has left out, by reason. The engine sets it for each callback.

So they are counted whichever response they stood on, and whatever becomes of the list of the others.
"""


def leave_out(reason: str, count: int = 1) -> None:
    """Count links for which no request is made. Outside a callback, nobody is counting."""
    if count:
        counts = left_out.get({})
        counts[reason] = counts.get(reason, 0) + count


class Links(UserList[Request]):
    """A list of requests, as `follow_css` and `follow_links` return it.

    Most links of a page were seen before, so a list that is yielded untouched reaches the engine
    as bare URLs. The requests are only made for code that looks at them.
    """

    template: Request | None = None
    """What the requests share; None once they have been made."""
    urls: list[str]

    @classmethod
    def like(cls, template: Request, urls: list[str], unusable: int) -> Self:
        """A copy of `template` for each of the normalized `urls`. `unusable` more links had no URL."""
        leave_out("unusable_link", unusable)
        links = cls.__new__(cls)
        links.template, links.urls = template, urls
        return links

    @cached_property
    def data(self) -> list[Request]:  # type: ignore[override]
        """The requests, as a plain list."""
        template, self.template = self.template, None
        return [template.replace(url) for url in self.urls] if template else []

    def __copy__(self) -> Self:
        return self.copy()

    def __len__(self) -> int:
        return len(self.data if self.template is None else self.urls)

    def __iter__(self) -> Any:
        return iter(self.data)
