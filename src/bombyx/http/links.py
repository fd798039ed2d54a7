"""Requests that differ from a template in their URL alone, and are made only if someone looks at them."""

from __future__ import annotations

from collections import UserList
from typing import Any, SupportsIndex

from bombyx.http.request import Request


class Link(Request):
    """What `follow` returns for a usable URL. It becomes a plain request once looked at."""

    def __init__(self, template: Request, url: str) -> None:
        self.url = self._resolved = url
        self.referer = template.referer
        self._template = template

    def untouched_template(self) -> Request | None:
        """The template, unless an attribute has been set since."""
        is_same = (
            len(self.__dict__) == 4 and self.url is self._resolved and self.referer is self._template.referer
        )
        return self._template if is_same else None

    def _become_plain(self) -> None:
        own = self.__dict__
        del own["_resolved"]
        own.update(vars(own.pop("_template").replace()) | own)
        self.__class__ = Request  # type: ignore[assignment]

    def __getattr__(self, name: str) -> Any:
        self._become_plain()
        return getattr(self, name)

    def __eq__(self, other: object) -> bool:
        self._become_plain()
        return self == other

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        self._become_plain()
        return self.__reduce_ex__(protocol)


class Links(UserList[Request]):
    """A list of requests, as `follow_css` and `follow_links` return it.

    Most links of a page were seen before, so a list that is yielded untouched reaches the engine
    as bare URLs. The requests are only made for code that looks at them.
    """

    template: Request | None = None
    """What the requests share; None once they have been made."""
    urls: list[str]
    unusable = 0

    @classmethod
    def like(cls, template: Request, urls: list[str], unusable: int) -> Links:
        links = cls.__new__(cls)
        links.template, links.urls, links.unusable = template, urls, unusable
        return links

    def __getattr__(self, name: str) -> Any:
        if name != "data" or self.template is None:
            raise AttributeError(name)
        self.data = [self.template.replace(url) for url in self.urls]
        self.template = None
        return self.data

    def __copy__(self) -> Links:
        return self.copy()

    def __len__(self) -> int:
        return len(self.data if self.template is None else self.urls)

    def __iter__(self) -> Any:
        return iter(self.data)
