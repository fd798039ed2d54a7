"""The URL of a table: libpq's, with `table=` among its parameters."""

import re
from typing import NamedTuple
from urllib.parse import unquote

from bombyx.base.errors import ConfigError

_URL = re.compile(r"\w+://(?:(?P<user>[^@/]*)@)?(?P<place>[^@?]*)(?:\?(?P<query>.*))?", re.S)


class Address(NamedTuple):
    """Where the rows go."""

    url: str
    """For libpq. It may hold a password."""
    table: tuple[str, ...]
    """The table's name, after its schema's if that was given."""
    shown: str
    secrets: tuple[str, ...]

    def __repr__(self) -> str:
        return self.shown

    def masked(self, text: str) -> str:
        """The text without the URL's secrets. libpq quotes the URL in some of its errors."""
        for secret in self.secrets:
            text = text.replace(secret, "***").replace(unquote(secret), "***")
        return text


def address_from(url: str) -> Address:
    """Raises ConfigError, which never quotes the URL."""
    parts = _URL.fullmatch(url)
    if parts is None:  # libpq would take part of the password for the host, and show it
        raise ConfigError("cannot read the PostgreSQL URL. In its password, write @ as %40 and / as %2F.")
    given = [pair.partition("=") for pair in (parts["query"] or "").split("&") if pair]
    name = next((unquote(value) for key, _, value in given if key == "table"), "items")
    table = tuple(name.split(".", 1))
    if not all(0 < len(part.encode()) < 64 and part.isprintable() for part in table):
        raise ConfigError(f"a PostgreSQL table is NAME or SCHEMA.NAME, each of 1 to 63 bytes, not {name!r}.")
    secrets = [
        (parts["user"] or "").partition(":")[2],
        *(value for key, _, value in given if "password" in key),
    ]
    rest = "&".join("".join(pair) for pair in given if pair[0] != "table")
    return Address(
        url[: parts.end("place")] + f"?{rest}" * bool(rest),
        table,
        f"postgresql://{parts['place']}?table={name}",
        tuple(filter(None, secrets)),
    )
