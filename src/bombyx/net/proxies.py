"""Proxy URLs, and the usual environment variables."""

import ipaddress
import os
from contextlib import suppress

from bombyx.base import urls


def from_environment() -> dict[str, str]:
    """HTTP_PROXY, HTTPS_PROXY, ALL_PROXY and NO_PROXY, under "http", "https", "all" and "no"."""
    if not any(name.lower().endswith("_proxy") for name in os.environ):
        return {}
    import urllib.request  # slow to import, and most crawls have no use for it

    return urllib.request.getproxies_environment()


def _exempts(entry: str, url: str) -> bool:
    """Whether one NO_PROXY entry covers the URL. It is "*", an address, a range, or a domain and its hosts."""
    hostname = urls.hostname_of(url)
    with suppress(ValueError):
        return ipaddress.ip_address(hostname.strip("[]")) in ipaddress.ip_network(entry, strict=False)
    domain, port = entry, ""
    if ":" in entry and not entry.endswith("]"):
        domain, _, port = entry.rpartition(":")
    url_port = urls.host_of(url)[len(hostname) + 1 :] or ("443" if url.startswith("https:") else "80")
    is_within = domain == "*" or f".{hostname.rstrip('.')}".endswith(f".{domain.lstrip('*').strip('.')}")
    return is_within and port in ("", url_port)


def proxy_for(url: str, proxies: dict[str, str]) -> str | None:
    """The proxy for this URL among those of `from_environment`, or None to connect directly."""
    if any(_exempts(entry, url) for entry in proxies.get("no", "").lower().replace(",", " ").split()):
        return None
    return proxies.get(url.partition(":")[0]) or proxies.get("all")
