"""How the engine is to send a request, for code that does some of its work by itself, as Scrapy's middlewares do."""

from collections.abc import Mapping
from typing import Any, Self

from msgspec import Struct

from bombyx import meta_keys


class Steering(Struct, frozen=True):
    """Only `ignores_robots` and `label` are kept while a request is queued. A middleware sets the rest for each try."""

    ignores_robots: bool = False
    """Its own URL is fetched whatever robots.txt says. Its redirects are judged as usual."""
    label: str = ""
    """What kind of page it is, where its callback does not say."""
    uses_jar: bool = True
    """If not, it sends none of the session's cookies, and keeps none of the answer's."""
    set_cookies: tuple[str, ...] = ()
    """Set-Cookie lines for the session's jar to take first."""
    follows_redirects: bool = False
    """Its callback follows the redirects in `allow_status`, so they may lead to a gate."""
    is_direct: bool = False
    """No proxy of the settings or the environment applies."""

    @classmethod
    def from_meta(cls, meta: Mapping[str, Any]) -> Self:
        """What a spider has asked for with the keys in `meta_keys`."""
        return cls(
            ignores_robots=bool(meta.get(meta_keys.IGNORE_ROBOTS)),
            uses_jar=not meta.get(meta_keys.NO_COOKIE_JAR),
            set_cookies=tuple(meta.get(meta_keys.SET_COOKIES) or ()),
            follows_redirects=bool(meta.get(meta_keys.OWN_REDIRECTS)),
        )


AS_USUAL = Steering()
