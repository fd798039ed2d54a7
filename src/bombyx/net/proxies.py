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


def proxy_for(url: str, proxies: dict[str, str]) -> str | None:
    """The proxy for this URL among those of `from_environment`, or None to connect directly."""
    import urllib.request

    for network in proxies.get("no", "").split(","):
        with suppress(ValueError):  # urllib matches names in NO_PROXY, but not ranges such as 10.0.0.0/8
            address = ipaddress.ip_address(urls.hostname_of(url).strip("[]"))
            if address in ipaddress.ip_network(network.strip(), strict=False):
                return None
    if urllib.request.proxy_bypass_environment(urls.host_of(url), proxies):  # type: ignore[attr-defined]
        return None
    return proxies.get(url.partition(":")[0]) or proxies.get("all")
