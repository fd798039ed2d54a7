"""Where a crawl may go."""

from collections.abc import Collection
from functools import lru_cache

from msgspec import Struct

from bombyx.base import urls
from bombyx.base.errors import ConfigError
from bombyx.job.job import Job
from bombyx.job.stores import Store
from bombyx.net.addresses import is_private
from bombyx.net.cookies import site_of

_ANYWHERE = "*"
"""In `allowed_domains`, it lets links go to any public host. The names beside it may be private ones."""


class Standing(Struct, frozen=True):
    """How an origin stands to what the user named."""

    offsite: bool
    private: bool
    """A private address that the user did not name."""
    origin_named: bool
    host_named: bool
    """The user named it, so its name need not resolve to a public address."""

    def rule_broken(self, on_site_only: bool = True) -> str | None:
        """The reason under which a request is skipped, if there is one."""
        return "offsite" if self.offsite and on_site_only else "private_address" if self.private else None


def _domain(given: str) -> str:
    if given == _ANYWHERE:
        return given
    text = str(given).strip().lstrip("*.")
    url = urls.normalize(text if "://" in text else f"http://{text}") or urls.normalize(f"http://[{text}]")
    if url is None or "," in text:
        raise ConfigError(
            f"allowed_domains holds {given!r}, which is no host name. Write it like 'example.com'."
        )
    return urls.hostname_of(url).rstrip(".")


def is_same_site(home: str, origin: str) -> bool:
    """Whether `origin` is on the domain and port of the origin `home`, and no less secure."""
    if origin == home or (home.startswith("https:") and not origin.startswith("https:")):
        return origin == home
    sites = {
        (site_of(name := urls.hostname_of(f"{each}/")), each.rpartition(name)[2]) for each in (home, origin)
    }
    return len(sites) == 1


def allowed_domains(given: Collection[str]) -> frozenset[str]:
    """The host names in a spider's `allowed_domains`, however they are written."""
    return frozenset(map(_domain, given.replace(",", " ").split() if isinstance(given, str) else given or ()))


class Scope:
    """Owns the origins that the user named: those with a start URL, and those within `allowed_domains`."""

    def __init__(self, job: Job, domains: frozenset[str]) -> None:
        self._domains = domains
        self._started: Store[bool] = job.store("start", bool)
        self.starts = job.state.first_sites
        self.standing = lru_cache(maxsize=2048)(self._standing)

    def add_start(self, url: str, is_crawled: bool = True) -> None:
        """Take this URL's origin as one that the user named: to crawl, or else only to log in at."""
        origin = urls.origin_of(url)
        if not self._started.get(origin):
            self._started.put(origin, True)
            self.standing.cache_clear()
        if (
            is_crawled
            and len(self.starts) < 2
            and not any(is_same_site(each, origin) for each in self.starts)
        ):
            self.starts.append(origin)

    def _standing(self, origin: str) -> Standing:
        hostname = urls.hostname_of(origin + "/")
        labels = hostname.rstrip(".").split(".")
        allowed = any(".".join(labels[start:]) in self._domains for start in range(len(labels)))
        named = allowed or bool(self._started.get(origin))
        # Another port may be another service. But a site at http://intranet may move to https://intranet.
        host_named = named or (
            origin == f"https://{hostname}" and bool(self._started.get(f"http://{hostname}"))
        )
        return Standing(
            offsite=bool(self._domains) and not allowed and _ANYWHERE not in self._domains,
            private=not host_named and bool(is_private(hostname)),
            origin_named=named,
            host_named=host_named,
        )
