"""Proxy URLs, and the usual environment variables."""

from __future__ import annotations

import ipaddress
import os
from contextlib import suppress
from urllib.parse import urlsplit

from bombyx import urls

_SCHEMES = frozenset({"http", "https", "socks5", "socks5h"})


def proxy_url(text: str) -> str | None:
    """The proxy's URL in full, or None if it is no usable one."""
    url = text.strip() if "://" in text else f"http://{text.strip()}"
    try:
        parts = urlsplit(url)
        if parts.scheme not in _SCHEMES or not parts.hostname or parts.port == 0 or " " in url:
            return None
    except ValueError:
        return None
    # With "socks5h" the proxy resolves names, so that the hosts of a crawl do not leak to local DNS.
    return ("socks5h" if parts.scheme == "socks5" else parts.scheme) + url[len(parts.scheme) :]


def from_environment() -> dict[str, str]:
    """HTTP_PROXY, HTTPS_PROXY, ALL_PROXY and NO_PROXY, under "http", "https", "all" and "no"."""
    if not any(name.lower().endswith("_proxy") for name in os.environ):
        return {}
    import urllib.request  # slow to import, and most crawls have no use for it

    return urllib.request.getproxies_environment()


def proxy_for(url: str, proxies: dict[str, str]) -> str | None:
    import urllib.request

    for network in proxies.get("no", "").split(","):
        with suppress(ValueError):  # the standard library knows names there, but no address ranges
            address = ipaddress.ip_address(urls.hostname_of(url).strip("[]"))
            if address in ipaddress.ip_network(network.strip(), strict=False):
                return None
    if urllib.request.proxy_bypass_environment(urls.host_of(url), proxies):  # type: ignore[attr-defined]
        return None
    return proxies.get(url.partition(":")[0]) or proxies.get("all")
