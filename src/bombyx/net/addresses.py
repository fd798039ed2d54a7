"""Telling public hosts from those on this machine or its networks."""

import asyncio
import ipaddress
import socket
from functools import lru_cache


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


async def resolves_to_private(hostname: str) -> bool:
    """Whether any address of this name is private. Raises OSError if the name does not resolve."""
    found = await asyncio.get_running_loop().getaddrinfo(hostname, None, type=socket.SOCK_STREAM)
    return any(is_private(str(info[4][0])) for info in found)
