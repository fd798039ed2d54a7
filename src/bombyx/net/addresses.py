"""Telling public hosts from those on this machine or its networks."""

import asyncio
import ipaddress
import socket
import time
from functools import lru_cache

from bombyx.base.errors import HttpError, SkipRequest

Addresses = tuple[ipaddress.IPv4Address | ipaddress.IPv6Address, ...]

_KEEP_SECONDS = 60


@lru_cache(maxsize=1024)
def is_private(hostname: str) -> bool | None:
    """Whether the host is loopback, private or link-local. None for a name that only DNS can judge."""
    if f".{hostname}".rstrip(".").endswith(".localhost"):
        return True
    try:
        address = ipaddress.ip_address(hostname.strip("[]"))
    except ValueError:
        return None
    return not (getattr(address, "ipv4_mapped", None) or address).is_global


@lru_cache(maxsize=1024)
def is_loopback(hostname: str) -> bool:
    """Whether the host is this machine, by its name alone."""
    try:
        return ipaddress.ip_address(hostname.strip("[]")).is_loopback
    except ValueError:
        return f".{hostname}".rstrip(".").endswith(".localhost")


def no_address() -> HttpError:
    """The error for a name that does not resolve."""
    return HttpError("the host name does not resolve", "dns", transient=True, sent=False)


class PublicNames:
    """Resolves the names that must be public, and remembers each answer for a short while."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[float, Addresses]] = {}

    async def addresses(self, hostname: str) -> Addresses:
        """The name's addresses, or none for a public IP address. Raises `SkipRequest` if any is private."""
        if is_private(hostname) is False:
            return ()
        until, known = self._known.get(hostname, (0, ()))
        if time.monotonic() < until:
            return known
        try:
            found = await asyncio.to_thread(socket.getaddrinfo, hostname, None, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError):
            raise no_address() from None
        texts = dict.fromkeys(str(info[4][0]) for info in found)
        if any(map(is_private, texts)):
            raise SkipRequest("private_address")
        addresses = tuple(map(ipaddress.ip_address, texts))
        known = self._known.get(hostname, (0, ()))[1]
        if set(known) == set(addresses):  # another order is no reason for new connections
            addresses = known
        if len(self._known) > 10_000:
            self._known.clear()
        self._known[hostname] = (time.monotonic() + _KEEP_SECONDS, addresses)
        return addresses
