"""A request as a job stores it. A change here is a new job format."""

from msgspec import Struct, msgpack


class Recipe(Struct, array_like=True, frozen=True, gc=False):
    """All of a request but its URL, with the parts that the coordinator needs left in the open."""

    fields: bytes = b""
    callback: str = ""
    errback: str = ""
    variant: str = ""
    """What the dedupe key has besides the URL; nothing for a plain GET."""
    is_get: bool = True
    dont_filter: bool = False
    priority: int = 0
    session: str | None = None
    proxy: str | None = None
    referer: str | None = None
    referrer_policy: str = ""
    ignores_robots: bool = False
    label: str = ""
    """As in `Steering`."""


class Entry(Struct, array_like=True, gc=False):
    """A request in the frontier."""

    rank: int
    """The priority, negated, so that the least (rank, id) goes first."""
    id: int
    url: str
    recipe: Recipe
    depth: int = 0
    """0 for a start request."""
    tries: int = 0
    """Retries that count against the `retries` setting."""
    excused: int = 0
    """Retries that were not held against it."""
    errback_done: bool = False
    """Its errback has run, and must not run again when the request is retried by hand."""
    only: list[int] | None = None
    """On a rerun for items that could not be encoded: their places among the page's items."""
    walls: int = 0
    """How often a wall has taken it, or may have. From 1 up, no cache answers for the site."""
    save_in: str = ""
    """For a download that is tried again: its folder. No callback runs."""
    way_on: int = 0
    """For how many pages in a row this has been the only way on. From 2 up, it is the next page of a list."""
    barren: int | None = None
    """On a second asking: the checksum of the page from which its callback took nothing at all."""


encode_entry = msgpack.Encoder().encode
decode_entry = msgpack.Decoder(Entry).decode
